//! Evaluates a statement's operands in Rust's order, before the code that uses them.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};

use super::Emitter;
use crate::pipeline::syntax::names::private;

/// Values that are evaluated in order, each into a variable, as the arguments of a call would be.
#[derive(Default)]
pub struct Sequence {
    names: Vec<Ident>,
    /// The parts of a tuple, and a pattern for each.
    values: Vec<TokenStream>,
    patterns: Vec<TokenStream>,
}

impl Sequence {
    /// Every value is in the scrutinee of a `match`, where its temporaries live as long as the
    /// statement. In a `let` or an arm they would not.
    pub fn around(self, code: TokenStream) -> TokenStream {
        let Self { values, patterns, .. } = self;
        if values.is_empty() {
            code
        } else {
            quote!(match (#(#values,)*) { (#(#patterns,)*) => #code })
        }
    }

    fn push(&mut self, name: &Ident, value: TokenStream) {
        self.names.push(name.clone());
        self.patterns.push(name.to_token_stream());
        self.values.push(value);
    }

    /// Adds a value that may name the earlier ones.
    fn derive(&mut self, name: &Ident, value: &TokenStream) {
        let (earlier, last) = (std::mem::take(self), private("derived"));
        self.names.clone_from(&earlier.names);
        // If a later operand leaves, a tuple drops its first part first, and a call its last operand.
        let backwards = Vec::from_iter(self.names.iter().rev());
        self.values.push(earlier.around(quote!({ let #last = #value; (#last, #(#backwards,)*) })));
        self.patterns.push(quote!((#name, #(#backwards,)*)));
        self.names.push(name.clone());
    }
}

impl Emitter<'_> {
    pub(super) fn hold(&mut self, sequence: &mut Sequence, value: TokenStream) -> TokenStream {
        let name = self.fresh_name("value");
        sequence.push(&name, value);
        name.into_token_stream()
    }

    /// The same for a check of the macro's own, on values that are held already.
    pub(super) fn hold_derived(
        &mut self,
        sequence: &mut Sequence,
        value: &TokenStream,
    ) -> TokenStream {
        let name = self.fresh_name("value");
        sequence.derive(&name, value);
        name.into_token_stream()
    }
}
