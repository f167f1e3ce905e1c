//! One look at every token of a function, which spares most functions several more.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};

use super::names::TAG;
use super::restore::RUN_TIME;

#[derive(Clone, Copy, Default)]
pub struct Glance {
    /// The first name that the macro keeps for itself.
    pub reserved: Option<Span>,
    /// A macro has written the function, with a `$e` or its kind.
    pub has_invisible_groups: bool,
    /// There is a `!`.
    pub may_call_macros: bool,
    /// There is a `Self`.
    pub names_self: bool,
    /// There is a `#` in the body.
    pub may_have_attributes: bool,
}

impl Glance {
    pub fn of(function: TokenStream) -> Self {
        let mut glance = Self::default();
        for token in function {
            // The body is the last token.
            glance.may_have_attributes = false;
            glance.note(token);
        }
        glance
    }

    fn note(&mut self, token: TokenTree) {
        match token {
            TokenTree::Group(group) => {
                self.has_invisible_groups |= matches!(group.delimiter(), Delimiter::None);
                for token in group.stream() {
                    self.note(token);
                }
            }
            TokenTree::Ident(ident) => {
                let name = ident.to_string();
                self.names_self |= name == "Self";
                if name.contains(TAG) || name == RUN_TIME {
                    self.reserved.get_or_insert(ident.span());
                }
            }
            TokenTree::Punct(punct) => match punct.as_char() {
                '!' => self.may_call_macros = true,
                '#' => self.may_have_attributes = true,
                _ => {}
            },
            TokenTree::Literal(_) => {}
        }
    }
}
