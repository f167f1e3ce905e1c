//! The arguments of `run`, which are references, and what the run time is told of them.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::Emitter;
use super::places::Written;
use super::steps::buffers;
use super::views::borrow;
use crate::order::ir::Mode;
use crate::order::report::Proviso;
use crate::pipeline::syntax::names::{hide, private};
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{Buffer, Role, Rule, Step};

impl Emitter<'_> {
    /// An argument of `run`, or what its method is called on. `windows` gets the variable that holds
    /// each of its ranges.
    pub(super) fn reference(
        &mut self,
        step: &Step,
        buffer: &Buffer,
        written: &Written,
        stream: &TokenStream,
        lends: &mut TokenStream,
        windows: &mut Vec<(Ident, Literal)>,
    ) -> TokenStream {
        self.require("can_be_passed", written);
        let (rule, whole, span) = (written.rule(), &written.code, buffer.span);
        if may_borrow(buffer, written) && !written.ranges.is_empty() {
            lends.extend(quote_spanned!(span=> __rt::unborrowed!(#rule, #whole);));
        }
        lends.extend(self.provisos(buffer, &quote!(__rt::side_of!(#rule, #whole))));
        let Role::Reference(position) = buffer.role else {
            let place = written.native();
            // Through `&`, rustc refuses any write.
            return if buffer.mode == Mode::Read {
                quote_spanned!(hide(span)=> (*&#place))
            } else {
                place
            };
        };
        for diagnostic in self.asked(buffer, Proviso::OutParameter) {
            lends.extend(
                diagnostic
                    .unless_promised(step.callee.as_ref(), &Literal::usize_unsuffixed(position)),
            );
        }

        let (mut reference, text) = (borrow(buffer, written), Literal::string(&buffer.place.text));
        let part = if buffer.mode == Mode::Read { "part" } else { "part_mut" };
        for range in &written.ranges {
            let (window, name) = (self.fresh_name("window"), self.fresh_name("range"));
            let (start, part) = (buffer.place.at.start, Ident::new(part, span));
            lends.extend(quote!(let mut #window = __rt::Window::default();));
            lends.extend(quote_spanned!(start=> let #name = __rt::#part(#reference, #range, &mut #window, #text)?;));
            windows.push((window, text.clone()));
            reference = name.into_token_stream();
        }
        if !is_detached(step, buffer) {
            return quote!((#reference));
        }
        let (name, step_long) = (self.fresh_name("element"), self.fresh_name("step"));
        let detach = if buffer.mode == Mode::Read { quote!(detach) } else { quote!(detach_mut) };
        lends.extend(quote! {
            let (#name, #step_long) = (#reference, ());
            let #name = unsafe { __rt::#detach(#name, &#step_long) };
        });
        if let Some((window, _)) = windows.last().filter(|_| !written.ranges.is_empty()) {
            lends.extend(quote_spanned!(span=> __rt::Window::share(&#window, #stream)?;));
        }
        name.into_token_stream()
    }
}

/// rustc cannot tell two elements of one list apart, so `run` frees them from their borrow. The proof
/// can.
pub(super) fn is_detached(step: &Step, buffer: &Buffer) -> bool {
    let is_sibling = |it: &&Buffer| it.place.base == buffer.place.base && it.is_element();
    buffer.is_element() && buffers(step).filter(is_sibling).count() > 1
}

/// Asks the type with the callee's name, before the call, whether it can be recorded.
pub(super) fn may_run(
    step: &Step,
    path: &TokenStream,
    places: &[(usize, &Buffer, Written)],
) -> TokenStream {
    let ([call, callee], span) = (["call", "callee"].map(private), Extent::of(path).start);
    // The name may also be a module's, or nothing's. Then the outer imports stand in.
    let variant = quote!({
        #[allow(unused_imports)]
        use __rt::no_companion::*;
        {
            #[allow(unused_imports)]
            use {#path as Callee, Callee::*};
            __Recordable
        }
    });
    // On the way to the callee, a user's `Deref` could run.
    let are_plain = places.iter().map(|(_, _, Written { typed, ranges, .. })| {
        if ranges.is_empty() { quote!(__rt::ask!(has_fields, #typed)) } else { quote!(false) }
    });
    let name = private("variant");
    let requirement = step
        .must_be_recorded
        .then(|| quote_spanned!(span=> __rt::require_recordable(__rt::first(#name, ()));));
    quote_spanned! {span=>
        let #name = #variant;
        #requirement
        __rt::may_run(#call, #name, #callee, true #(&& #are_plain)*)?;
    }
}

/// Whether an argument of `run` is a local that could hold a reference to another variable's buffer.
fn may_borrow(buffer: &Buffer, written: &Written) -> bool {
    !matches!(written.rule, Rule::Parameter | Rule::Holder) && buffer.place.memory.is_none()
}

/// Tells the run time of one argument of `run`: see its `Marked`.
pub(super) fn marked(step: &Step, buffer: &Buffer, written: &Written) -> TokenStream {
    let Written { code, ranges, .. } = written;
    let whole = quote!(__rt::marked!(#code));
    let marked = match buffer.mode {
        // Another argument may share the buffer, and give the callee more of it.
        Mode::Read if step.has_unseen_buffers => quote!(__rt::Marked::Nothing),
        Mode::Read => quote!(#whole.shared()),
        _ if ranges.is_empty() => whole,
        _ => quote!(#whole.ranged()),
    };
    // For a range, rustc confirms that there is no such reference.
    if may_borrow(buffer, written) && ranges.is_empty() {
        return quote!(if __rt::is_whole!(#code) { #marked } else { __rt::Marked::Anything });
    }
    marked
}
