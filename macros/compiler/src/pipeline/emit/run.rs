//! The arguments of `run`, which are references, and what the run time is told of them.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::Emitter;
use super::places::Written;
use super::steps::buffers;
use super::views::borrow;
use crate::order::ir::Mode;
use crate::order::report::Proviso;
use crate::pipeline::companion;
use crate::pipeline::facts::callee::Callee;
use crate::pipeline::syntax::names::{callee_of, hide, placed, private};
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{Buffer, Place, Role, Rule, Step};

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
            lends.extend(quote_spanned!(span=> ::gpu_pipeline::check_no_borrow!(#rule, #whole);));
        }
        lends.extend(self.provisos(buffer, &quote!(__rt::side_of!(#rule, #whole))));
        let Role::Reference(position) = buffer.role else {
            // Rust looks for the method from the type of a reference, and not of what it points to.
            let place = if buffer.is_reference_variable {
                buffer.place.name.to_token_stream()
            } else {
                self.as_written(buffer).unwrap_or_else(|| written.native())
            };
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

        let mut reference = match self.as_written(buffer) {
            Some(operand) if buffer.mode == Mode::Read => quote_spanned!(hide(span)=> &#operand),
            Some(operand) => quote_spanned!(hide(span)=> &mut #operand),
            None => borrow(buffer, written),
        };
        let text = Literal::string(&buffer.place.text);
        let part = if buffer.mode == Mode::Read { "part" } else { "part_mut" };
        for range in &written.ranges {
            let (window, name) = (self.fresh_name("window"), self.fresh_name("range"));
            let (start, part) = (buffer.place.at.start, Ident::new(part, span));
            let whole = placed(start, &reference);
            let room = placed(start, &quote!(&mut #window));
            lends.extend(quote!(let mut #window = __rt::Window::default();));
            lends.extend(
                quote_spanned!(start=> let #name = __rt::#part(#whole, #range, #room, #text)?;),
            );
            windows.push((window, text.clone()));
            reference = name.into_token_stream();
        }
        if !is_detached(step, buffer) {
            return quote_spanned!(hide(span)=> (#reference));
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

    /// An operand that `naming` has given a variable, with the type that it had in place.
    fn as_written(&self, buffer: &Buffer) -> Option<TokenStream> {
        let Place { base, name, hops, .. } = &buffer.place;
        let star = self.bindings[base.0].borrows_place.then(|| quote!(*));
        (self.is_named(*base) && hops.is_empty())
            .then(|| quote_spanned!(hide(buffer.span)=> (#star #name)))
    }
}

/// rustc cannot tell two elements of one list apart, so `run` frees them from their borrow. The proof
/// can.
pub(super) fn is_detached(step: &Step, buffer: &Buffer) -> bool {
    let is_sibling = |it: &&Buffer| it.place.base == buffer.place.base && it.is_element();
    buffer.is_element() && buffers(step).filter(is_sibling).count() > 1
}

/// Stops a body that is being recorded, unless the callee will stop before its first effect.
pub(super) fn may_run(step: &Step, places: &[(usize, &Buffer, Written)]) -> TokenStream {
    let ([call, found], span) = (["call", "companion"].map(private), hide(callee_span(step)));
    let check = |is_inert: &TokenStream| quote_spanned!(callee_span(step)=> __rt::may_go_on(#call, #is_inert)?;);
    let (companion, require, is_recordable) = match companion(step, places) {
        Some(companion) if step.callee.is_some() => {
            let callee = callee_of(&step.callee_value);
            (companion, "require_recordable", quote!(__rt::is_recordable_function(#found, #callee)))
        }
        Some(companion) => {
            let has_receiver = matches!(step.companion, Callee::Method(_));
            (
                companion,
                "require_companion",
                quote!(__rt::is_recordable_method(#found, #has_receiver)),
            )
        }
        None => return check(&quote!(!#call.is_in_body())),
    };
    let requirement = step.must_be_recorded.then(|| {
        let (require, found) = (Ident::new(require, span), placed(callee_span(step), &found));
        quote_spanned!(callee_span(step)=> __rt::#require(#found);)
    });
    // On the way to the callee, a user's `Deref` could run.
    let wholes = places.iter().filter(|(.., written)| written.ranges.is_empty());
    let are_plain =
        wholes.map(|(.., Written { typed, .. })| quote!(__rt::ask!(sliced.has_fields, #typed)));
    let check = check(&quote!(#is_recordable #(&& #are_plain)*));
    // Only the run time orders steps on such buffers, and within a body it must be told to.
    let has_unseen_buffers = step.has_unseen_buffers
        || places.iter().any(|(_, buffer, written)| may_borrow(buffer, written));
    let order = has_unseen_buffers.then(|| quote_spanned!(span=> #call.expose()?;));
    quote_spanned! {span=>
        let #found = #companion;
        #requirement
        if #call.is_in_body() {
            #check
            #order
        }
    }
}

fn callee_span(step: &Step) -> Span {
    match (&step.companion, &step.callee) {
        (Callee::OfSelf(name) | Callee::Method(name), _) => name.span(),
        (_, Some(path)) => Extent::of(path).start,
        _ => step.method.name.span(),
    }
}

/// The callee's companion, or what stands in for it.
fn companion(step: &Step, places: &[(usize, &Buffer, Written)]) -> Option<TokenStream> {
    match &step.companion {
        // The name may also be a module's, or nothing's. Then the outer imports stand in.
        Callee::Free => step.callee.as_ref().map(|path| {
            quote!({
                #[allow(unused_imports)]
                use __rt::no_companion::*;
                {
                    #[allow(unused_imports)]
                    use {#path as Callee, Callee::*};
                    __Recordable
                }
            })
        }),
        Callee::OfSelf(method) => {
            let name = companion::name(method);
            Some(quote!(::gpu_pipeline::check_callee!(#name, type Self)))
        }
        Callee::Method(method) => {
            let is_receiver = |(at, _, it): &&(usize, _, Written)| *at == 0 && it.ranges.is_empty();
            let (_, receiver, Written { typed, .. }) = places.iter().find(is_receiver)?;
            let mark = match (receiver.role, receiver.mode) {
                (Role::Receiver, _) => quote!(),
                (_, Mode::Read) => quote!(&),
                _ => quote!(&mut),
            };
            let name = companion::name(method);
            let check = |receiver| quote!(::gpu_pipeline::check_callee!(#name, #method, #receiver));
            let found = check(quote!(#mark #typed));
            if receiver.role == Role::Receiver && receiver.is_reference_variable {
                // A trait's method for the reference itself would come first.
                let on_reference = check(receiver.place.name.to_token_stream());
                return Some(quote!(__rt::second(#on_reference, #found)));
            }
            Some(found)
        }
        Callee::Unknown => None,
    }
}

/// Whether an argument of `run` is a local that could hold a reference to another variable's buffer.
fn may_borrow(buffer: &Buffer, written: &Written) -> bool {
    !matches!(written.rule, Rule::Parameter | Rule::Holder) && buffer.place.memory.is_none()
}

/// Tells the run time of one argument of `run`: see its `Marked`.
pub(super) fn marked(step: &Step, buffer: &Buffer, written: &Written) -> TokenStream {
    let Written { code, ranges, .. } = written;
    let whole = quote!(__rt::inspect!(marked, #code));
    let marked = match buffer.mode {
        // Another argument may share the buffer, and give the callee more of it.
        Mode::Read if step.has_unseen_buffers => quote!(__rt::Marked::Nothing),
        Mode::Read => quote!(#whole.shared()),
        _ if ranges.is_empty() => whole,
        _ => quote!(#whole.ranged()),
    };
    // For a range, rustc confirms that there is no such reference.
    if may_borrow(buffer, written) && ranges.is_empty() {
        return quote!(if __rt::inspect!(is_whole, #code) { #marked } else { __rt::Marked::Anything });
    }
    marked
}
