//! A buffer as a step's argument: its address, and what the verdict needs of its type.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::places::{Written, is_reference};
use super::{Emitter, on_host};
use crate::order::ir::{Memory, Mode};
use crate::order::report::Proviso;
use crate::pipeline::syntax::names::{hide, placed, private};
use crate::pipeline::tree::{Buffer, Place, Rule};

impl Emitter<'_> {
    /// Takes a buffer's address, and returns the variable that holds it.
    pub(super) fn lend(
        &mut self,
        place: &Place,
        written: &Written,
        borrowed: &TokenStream,
        is_exclusive: bool,
        checks: &[&str],
        lends: &mut TokenStream,
    ) -> Ident {
        self.require_boxed(place, written);
        let (start, span) = (place.at.start, hide(place.at.start));
        let (rule, call, text) = (written.rule(), private("call"), Literal::string(&place.text));
        let function = Ident::new(if is_exclusive { "lend_mut" } else { "lend" }, span);
        let (checks, ranges) =
            (checks.iter().map(|check| Ident::new(check, span)), &written.ranges);
        let lent =
            quote_spanned!(span=> __rt::#rule::#function(#call, #borrowed, #text) #(.#checks())*);
        let mut lent = match &written.selector {
            Some(index) => quote_spanned!(start=> __rt::Narrowing::narrow(&#index, #lent)?),
            None => lent,
        };
        for range in ranges {
            lent.extend(quote_spanned!(start=> .range(#range)?));
        }
        let name = self.fresh_name("buffer");
        lends.extend(quote!(let #name = #lent;));
        name
    }

    /// `waits` gets a variable that says whether the host must wait for the step, if it may have to.
    pub(super) fn view(
        &mut self,
        buffer: &Buffer,
        written: &Written,
        lends: &mut TokenStream,
        waits: &mut Vec<Ident>,
        may_be_temporary: bool,
    ) -> TokenStream {
        let checks: &[&str] = match (buffer.memory, buffer.must_be_mapped) {
            (Some(Memory::Device), _) if buffer.place.memory == buffer.memory => &[],
            (Some(Memory::Device), _) => &["on_device"],
            (Some(Memory::Host), true) => &["mapped", "on_host"],
            (Some(Memory::Host), false) => &["on_host"],
            (None, true) => &["mapped"],
            (None, false) => &[],
        };
        let is_exclusive = buffer.mode != Mode::Read;
        let (place, borrowed) = (&buffer.place, borrow(buffer, written));
        // Tokens of one hygiene make one span, so that rustc points at the argument.
        let span = hide(buffer.place.at.start);
        let verb = if is_exclusive { "write" } else { "read" };
        let module = match written.rule {
            Rule::Parameter => Some("parameter"),
            Rule::Local => Some("local"),
            Rule::Untraced | Rule::Holder => None,
        };
        if let Some(module) = module
            && may_be_temporary
            && self.needs_no_variable(buffer, written)
        {
            self.require_boxed(place, written);
            let function = Ident::new(&[&[verb], checks].concat().join("_"), span);
            let (module, call, text) =
                (Ident::new(module, span), private("call"), Literal::string(&place.text));
            return quote_spanned!(span=> __rt::#module::#function(#call, #borrowed, #text, &mut __rt::Empty));
        }
        let mut name = self.lend(place, written, &borrowed, is_exclusive, checks, lends);
        let mut side = quote!(__rt::side_of_lent(&#name));
        if buffer.is_untraced {
            let answer = placed(hide(buffer.span), &is_reference(buffer.place.root));
            let [seen, wait] = ["_side", "_must_wait"].map(|it| self.fresh_name(it));
            let may_wait = if buffer.must_be_mapped { quote!(__rt::No) } else { quote!(__rt::Yes) };
            let traceable = quote_spanned!(hide(buffer.span)=> __rt::traceable(#answer, #may_wait, #side, &mut #wait));
            lends.extend(quote!(let mut #wait = false; let #seen = #traceable;));
            side = seen.into_token_stream();
            // Ordinary memory is not mapped.
            if !buffer.must_be_mapped && buffer.memory != Some(Memory::Device) {
                waits.push(wait);
            }
        }
        lends.extend(self.provisos(buffer, &side));

        name.set_span(span);
        let function = Ident::new(verb, span);
        let mut view = quote_spanned!(span=> __rt::#function(&#name));
        if let Some(diagnostic) = self.tree.additions.atomics.get(&buffer.id) {
            // With a second type to choose from, rustc infers the answer from the kernel alone.
            let answer = self.fresh_name("is_atomic");
            let check =
                diagnostic.unless_one_of(&[quote!(Atomic), quote!(Mixed)], &quote!(#answer));
            lends.extend(quote!(let #answer = ::core::marker::PhantomData; #check));
            view = quote_spanned!(span=> __rt::updating(#answer, #view));
        }
        self.asked(buffer, Proviso::OutParameter)
            .fold(view, |view, diagnostic| diagnostic.unless_out(&view))
    }

    /// Whether taking a buffer's address cannot fail, and nothing more is asked about it.
    fn needs_no_variable(&self, buffer: &Buffer, written: &Written) -> bool {
        let additions = &self.tree.additions;
        written.ranges.is_empty()
            && written.selector.is_none()
            && !buffer.is_untraced
            && !self.sided.contains(&buffer.id)
            && !additions.provisos.contains_key(&buffer.id)
            && !additions.atomics.contains_key(&buffer.id)
    }

    pub(super) fn asked(
        &self,
        buffer: &Buffer,
        proviso: Proviso,
    ) -> impl Iterator<Item = &crate::pipeline::report::Diagnostic> {
        let asked = self.tree.additions.provisos.get(&buffer.id).into_iter().flatten();
        asked.filter(move |(it, _)| *it == proviso).map(|(_, diagnostic)| diagnostic)
    }

    /// States what the verdict needs of an argument's type. `side` is a `PhantomData` of its side.
    pub(super) fn provisos(&self, buffer: &Buffer, side: &TokenStream) -> TokenStream {
        let mut code = TokenStream::new();
        if self.sided.contains(&buffer.id) {
            let flag = on_host(buffer.id);
            code.extend(quote!(#flag = __rt::Sided::on_host(#side);));
        }
        let sides = |names: &[&str]| {
            names
                .iter()
                .map(|it| Ident::new(it, buffer.span))
                .map(|it| quote!(side::#it))
                .collect::<Vec<_>>()
        };
        for (proviso, diagnostic) in
            self.tree.additions.provisos.get(&buffer.id).into_iter().flatten()
        {
            code.extend(match proviso {
                Proviso::OnDevice => diagnostic.unless_one_of(&sides(&["Device", "Frozen"]), side),
                Proviso::OnHost => {
                    diagnostic.unless_one_of(&sides(&["Pinned", "Frozen", "Pageable"]), side)
                }
                Proviso::Owned => diagnostic.unless_one_of(
                    &[quote!(No)],
                    &is_reference(buffer.place.root).into_token_stream(),
                ),
                Proviso::OutParameter | Proviso::Atomic => continue,
            });
        }
        code
    }
}

/// Borrows a buffer as its mark says.
pub(super) fn borrow(buffer: &Buffer, written: &Written) -> TokenStream {
    let (span, code) = (hide(buffer.span), &written.code);
    match buffer.mode {
        Mode::Read => quote_spanned!(span=> &#code),
        _ if buffer.is_reborrow => quote_spanned!(span=> &mut *#code),
        _ => quote_spanned!(span=> &mut #code),
    }
}
