//! Refuses input that would overflow the stack of a recursive parser or translator.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// The most brackets, operators and keywords that may be open at one token.
pub(crate) const LIMIT: usize = 256;

/// A bracket costs a parser about as much stack as this many operators.
const BRACKET: usize = 4;

/// Keywords that can start or continue an expression around another.
const NESTING_WORDS: [&str; 12] = [
    "if", "match", "while", "for", "return", "break", "yield", "become", "let", "as", "dyn", "impl",
];

/// One bracket's tokens, and what is open in it.
struct Level {
    tokens: std::iter::Peekable<proc_macro2::token_stream::IntoIter>,
    outside: usize,
    /// Ends at a comma.
    operators: usize,
    /// `<` and `|`, which may enclose commas.
    lists: usize,
}

impl Level {
    fn new(tokens: TokenStream, outside: usize) -> Self {
        Self { tokens: tokens.into_iter().peekable(), outside, operators: 0, lists: 0 }
    }

    fn depth(&self) -> usize {
        self.outside + self.operators + self.lists
    }

    fn close(&mut self) {
        (self.operators, self.lists) = (0, 0);
    }

    /// Whether the token after a closing brace starts a new statement or arm.
    fn starts_afresh(&mut self) -> bool {
        match self.tokens.peek() {
            Some(TokenTree::Ident(word)) => word != "else" && word != "as" && word != "in",
            Some(TokenTree::Punct(punct)) => matches!(punct.as_char(), '#' | '\''),
            Some(TokenTree::Group(group)) => group.delimiter() == Delimiter::Brace,
            _ => true,
        }
    }

    fn punctuation(&mut self, punct: &proc_macro2::Punct) {
        let arrow =
            matches!(self.tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == '>');
        match punct.as_char() {
            ';' => self.close(),
            '=' if arrow && punct.spacing() == Spacing::Joint => self.close(),
            ',' => self.operators = 0,
            '<' | '|' => self.lists += 1,
            ':' | '\'' => {}
            // An attribute does not nest what follows it.
            '#' => self.operators = self.operators.saturating_sub(1),
            _ => self.operators += 1,
        }
    }
}

/// An upper bound on the depth of the syntax tree, found without recursion.
pub(crate) fn check(tokens: &TokenStream) -> syn::Result<()> {
    let mut levels = vec![Level::new(tokens.clone(), 0)];
    while let Some(level) = levels.last_mut() {
        let Some(token) = level.tokens.next() else {
            levels.pop();
            continue;
        };
        match &token {
            TokenTree::Punct(punct) => level.punctuation(punct),
            TokenTree::Ident(word) if NESTING_WORDS.contains(&word.to_string().as_str()) => {
                level.operators += 2;
            }
            TokenTree::Group(group) => {
                let inner = Level::new(group.stream(), level.depth() + BRACKET);
                match group.delimiter() {
                    Delimiter::Brace if level.starts_afresh() => level.close(),
                    Delimiter::Brace => {}
                    _ => level.operators += 1,
                }
                levels.push(inner);
            }
            _ => {}
        }
        if levels.last().is_some_and(|level| level.depth() > LIMIT) {
            let message = format!(
                "this is nested too deeply: the limit is {LIMIT} open operators, with a bracket \
                 counting as {BRACKET}; split it with `let`"
            );
            return Err(syn::Error::new(token.span(), message));
        }
    }
    Ok(())
}
