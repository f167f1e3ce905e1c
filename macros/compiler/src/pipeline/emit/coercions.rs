//! Coerces a step's values when Rust would: each before the next argument is evaluated.
//!
//! The values are evaluated ahead of the call, where rustc would not know the parameters' types. So a
//! copy of the step in dead code comes first, with a stand-in for each value, and finds those types.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::{Emitter, preceded_by};
use crate::pipeline::syntax::names::hide;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::Template;

/// The values of one step, each with the variable that carries its parameter's type.
#[derive(Default)]
pub(super) struct Coercions(Vec<(Ident, TokenStream)>);

fn coerced(ty: &Ident, value: &TokenStream) -> TokenStream {
    let (span, mut ty) = (hide(Extent::of(value).start), ty.clone());
    ty.set_span(span);
    quote_spanned!(span=> #ty.coerce(#value))
}

impl Emitter<'_> {
    fn inferred_type(&mut self) -> Ident {
        let ty = self.fresh_name("type_of");
        self.declarations.extend(quote!(let #ty = __rt::TypeOf::INFERRED;));
        ty
    }

    /// Returns a hole for the value, which [`Self::with_coercions`] fills.
    pub(super) fn coerce_early(&mut self, all: &mut Coercions, value: TokenStream) -> TokenStream {
        all.0.push((self.inferred_type(), value));
        Template::hole(all.0.len() - 1).into_token_stream()
    }

    pub(super) fn with_coercions(&mut self, all: Coercions, step: TokenStream) -> TokenStream {
        if all.0.is_empty() {
            return step;
        }
        let (stand_ins, values): (Vec<_>, Vec<_>) =
            all.0.iter().map(|(ty, value)| (quote!(#ty.any()), coerced(ty, value))).unzip();
        // The use of the result may be what decides a generic argument.
        let (step, result) = (Template(step), self.inferred_type());
        let [copy, step] = [stand_ins, values].map(|it| coerced(&result, &step.fill(&it)));
        preceded_by(&quote!(__rt::types! { let _ = #copy; }), step)
    }

    /// For a variable that is coerced only after later arguments have run code. `checks`, which come
    /// after the call, have rustc confirm that this makes no difference.
    pub(super) fn coerce_late(
        &mut self,
        variable: &TokenStream,
        value: &TokenStream,
        checks: &mut TokenStream,
    ) -> TokenStream {
        let (ty, span) = (self.inferred_type(), Extent::of(variable).start);
        checks.extend(quote_spanned!(span=> ::gpu_pipeline::check_coercion!(#variable, #ty);));
        coerced(&ty, value)
    }
}
