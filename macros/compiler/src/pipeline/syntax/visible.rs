//! Which variables can keep the user's own hygiene, for the sake of a macro that is given them.
//!
//! To hide a name, the expansion must rebuild the brackets that it stands in, and `stringify!` then
//! shows other spacing: `h [0]`. So such a variable is left *visible* if the proof can afford it.
//! Any macro in its scope could then name it unseen, and counts as a use of all of it.
//!
//! rustc no longer refuses a use of a visible variable that the resolver has missed or misread. So there
//! must be no room for one: every word of the body that is spelt like it has been taken for that variable.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use rustc_hash::FxHashSet;
use syn::{Block, Lit};

use super::names::{Binding, BindingId, binding_of, untagged};

/// Those of the `candidates` that can be visible.
pub fn choose(
    candidates: impl Iterator<Item = BindingId>,
    bindings: &[Binding],
    body: &Block,
) -> FxHashSet<BindingId> {
    let is_beyond_doubt = |&id: &BindingId| {
        let (binding, name) = (&bindings[id.0], untagged(&bindings[id.0].name));
        !(binding.obscured || binding.is_conditional || binding.shadowed)
            && binding.shadows.is_none()
            && !has_other_mention(body.to_token_stream(), id, &name)
    };
    let candidates: FxHashSet<_> = candidates.collect();
    candidates.into_iter().filter(is_beyond_doubt).collect()
}

/// Whether the variable's name is there as anything but that variable, or may be in a format string.
fn has_other_mention(tokens: TokenStream, id: BindingId, name: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => has_other_mention(group.stream(), id, name),
        TokenTree::Ident(ident) => untagged(&ident) == name && binding_of(&ident) != Some(id),
        TokenTree::Literal(literal) => match Lit::new(literal) {
            Lit::Str(text) => may_capture(&text.value(), name),
            _ => false,
        },
        TokenTree::Punct(_) => false,
    })
}

fn may_capture(text: &str, name: &str) -> bool {
    text.split_once('{').is_some_and(|(_, rest)| rest.contains(name))
}
