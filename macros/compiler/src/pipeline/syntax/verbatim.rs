//! Gives a macro the user's very tokens, wherever the proof has no need to change them.
//!
//! A token that an attribute has taken apart loses its spacing, and the brackets around a `$e`, and
//! `stringify!` shows both. A group that is passed on whole keeps them.

use proc_macro2::{Delimiter, Group, LineColumn, TokenStream, TokenTree};
use rustc_hash::FxHashMap;

use super::groups::make_visible;

/// The groups in the function's macro calls, by their places and texts. `None` stands for several.
#[derive(Default)]
pub struct Originals(FxHashMap<LineColumn, FxHashMap<String, Option<Group>>>);

impl Originals {
    pub fn of(function: TokenStream) -> Self {
        let mut originals = Self::default();
        originals.collect(function, false);
        originals
    }

    fn collect(&mut self, tokens: TokenStream, is_in_macro: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        for (at, token) in tokens.iter().enumerate() {
            let TokenTree::Group(group) = token else { continue };
            let is_in_macro = is_in_macro || is_call(&tokens[..at]);
            if is_in_macro && group.delimiter() != Delimiter::None {
                let texts = self.0.entry(group.span().start()).or_default();
                let text = text(make_visible(group.stream()));
                texts
                    .entry(text)
                    .and_modify(|it| *it = None)
                    .or_insert_with(|| Some(group.clone()));
            }
            self.collect(group.stream(), is_in_macro);
        }
    }

    /// The user's own group, if this one has the same tokens.
    pub fn find(&self, group: &Group) -> Option<Group> {
        let original = self.0.get(&group.span().start())?.get(&text(group.stream()))?.as_ref()?;
        Some(original.clone()).filter(|it| it.delimiter() == group.delimiter())
    }
}

/// Whether a group after these tokens holds a macro's arguments.
pub fn is_call(before: &[TokenTree]) -> bool {
    const KEYWORDS: [&str; 7] = ["break", "else", "if", "in", "match", "return", "while"];
    matches!(before, [.., TokenTree::Ident(name), TokenTree::Punct(bang)]
        if bang.as_char() == '!' && !KEYWORDS.iter().any(|it| name == it))
}

/// Whether a group after these tokens is only turned into text, so that its names mean nothing.
pub fn is_quoted(before: &[TokenTree]) -> bool {
    matches!(before, [.., TokenTree::Ident(owner), _, _, TokenTree::Ident(name), TokenTree::Punct(_)]
        if name == "stringify" && owner == "core")
}

fn text(tokens: TokenStream) -> String {
    tokens.to_string().split_whitespace().collect()
}
