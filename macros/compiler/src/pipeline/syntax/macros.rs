//! What is known of the macros that a pipeline's host code invokes.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::{Expr, Lit, Macro, Token};

use super::names::{BindingId, binding_of};
use super::restore::CAPTURES;

/// Standard macros whose arguments are ordinary expressions, evaluated in place.
const FORMATTING: &[&str] = &[
    "assert",
    "assert_eq",
    "assert_ne",
    "debug_assert",
    "debug_assert_eq",
    "debug_assert_ne",
    "eprint",
    "eprintln",
    "format",
    "format_args",
    "print",
    "println",
    "write",
    "writeln",
];

/// Formatting macros that never return.
const DIVERGING: &[&str] = &["panic", "todo", "unimplemented", "unreachable"];

/// A standard macro, going by its name. Where the proof relies on that, rustc confirms it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standard {
    /// Borrows the arguments after its format string.
    Formatting,
    /// The same, and panics.
    Diverging,
    /// `vec!`.
    Vec,
}

pub fn standard(mac: &Macro) -> Option<Standard> {
    let segments = &mac.path.segments;
    let from_std = match segments.len() {
        1 => true,
        2 => segments[0].ident == "std" || segments[0].ident == "core",
        _ => false,
    };
    let name = segments.last().filter(|_| from_std)?.ident.to_string();
    match name.as_str() {
        "vec" => Some(Standard::Vec),
        name if DIVERGING.contains(&name) => Some(Standard::Diverging),
        name if FORMATTING.contains(&name) => Some(Standard::Formatting),
        _ => None,
    }
}

/// Whether a macro may print the text of its arguments, going by its name.
pub fn may_show_text(mac: &Macro) -> bool {
    standard(mac).is_none()
        || mac.path.segments.last().is_some_and(|it| it.ident.to_string().ends_with("assert"))
}

/// Whether this stands for a format string, with the variables that it captures after it.
pub fn is_format_string(mac: &Macro) -> bool {
    mac.path.is_ident(CAPTURES)
}

/// The variables among a macro's tokens, without those that only a format string captures.
pub fn given(tokens: TokenStream) -> Vec<BindingId> {
    let mut found = Vec::new();
    let mut tokens = tokens.into_iter();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Ident(marker) if marker == CAPTURES => drop(tokens.nth(1)),
            TokenTree::Ident(name) => found.extend(binding_of(&name)),
            TokenTree::Group(group) => found.extend(given(group.stream())),
            _ => {}
        }
    }
    found
}

/// A macro's arguments, where they read as expressions separated by `,` or `;`.
pub struct Arguments {
    pub exprs: Vec<Expr>,
    separators: Vec<TokenTree>,
}

pub fn arguments(mac: &Macro) -> Option<Arguments> {
    let parse = |input: ParseStream| {
        let mut list = Arguments { exprs: Vec::new(), separators: Vec::new() };
        while !input.is_empty() {
            list.exprs.push(input.parse()?);
            if !input.peek(Token![,]) && !input.peek(Token![;]) {
                break;
            }
            list.separators.push(input.parse()?);
        }
        Ok(list)
    };
    mac.parse_body_with(parse).ok()
}

impl Arguments {
    /// Whether they are separated by commas alone.
    pub fn is_list(&self) -> bool {
        self.separators.iter().all(|separator| separator.to_string() == ",")
    }
}

impl ToTokens for Arguments {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        for (at, expr) in self.exprs.iter().enumerate() {
            expr.to_tokens(tokens);
            self.separators.get(at).to_tokens(tokens);
        }
    }
}

/// What holds after `assert!`, `assert_eq!` or `assert_ne!`.
pub fn asserted(expr: &Expr) -> Option<Expr> {
    let Expr::Macro(syn::ExprMacro { mac, .. }) = expr else { return None };
    let name = standard(mac).and(mac.path.segments.last())?.ident.to_string();
    let op = match name.as_str() {
        "assert" => return arguments(mac)?.exprs.into_iter().next(),
        "assert_eq" => syn::BinOp::Eq(Default::default()),
        "assert_ne" => syn::BinOp::Ne(Default::default()),
        _ => return None,
    };
    let mut sides = arguments(mac)?.exprs.into_iter().map(Box::new);
    Some(Expr::Binary(syn::ExprBinary {
        attrs: Vec::new(),
        left: sides.next()?,
        op,
        right: sides.next()?,
    }))
}

/// The arguments that make an `assert!` fail with its usual message for `claim`.
pub fn failure_message(claim: &Expr, assertion: &Macro) -> TokenStream {
    // By this span, `restore` finds the user's own tokens.
    let claim = quote::quote_spanned!(assertion.delimiter.span().join()=> (#claim));
    quote::quote!("{}", ::core::concat!("assertion failed: ", ::core::stringify! #claim))
}

/// A macro in statement position as an expression, which is how every later phase meets macros.
pub fn expression(stmt: &syn::StmtMacro) -> Expr {
    Expr::Macro(syn::ExprMacro { attrs: stmt.attrs.clone(), mac: stmt.mac.clone() })
}

/// The name and value of a format argument written `name = value`.
pub fn named_argument(argument: &mut Expr) -> Option<(String, &mut Expr)> {
    let Expr::Assign(assign) = argument else { return None };
    let Expr::Path(name) = &*assign.left else { return None };
    Some((name.path.get_ident()?.to_string(), &mut assign.right))
}

/// Every name that a string among the tokens would capture if it were a format string.
pub fn captures(tokens: TokenStream, found: &mut Vec<(String, Span)>) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => captures(group.stream(), found),
            TokenTree::Literal(literal) => {
                let span = literal.span();
                if let Lit::Str(text) = Lit::new(literal) {
                    found.extend(captured(&text.value()).into_iter().map(|name| (name, span)));
                }
            }
            _ => {}
        }
    }
}

fn captured(format: &str) -> Vec<String> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut names = Vec::new();
    let mut rest = format;
    while let Some((_, after)) = rest.split_once('{') {
        if let Some(after) = after.strip_prefix('{') {
            rest = after;
            continue;
        }
        let (value, after) = after.split_at(after.find([':', '}']).unwrap_or(after.len()));
        // Any character before an alignment is the fill, even a brace.
        let mut characters = after.chars();
        let has_fill = characters.next() == Some(':')
            && characters.nth(1).is_some_and(|it| "<^>".contains(it));
        let after = if has_fill { characters.as_str() } else { after };
        let Some((spec, after)) = after.split_once('}') else { break };
        rest = after;
        names.push(value.trim().to_owned());
        // A width or a precision is written `name$`.
        for before in spec.split_inclusive('$').filter_map(|part| part.strip_suffix('$')) {
            let name = before.rsplit(|c| !is_name(c)).next().unwrap_or_default();
            names.push(name.trim_start_matches('0').to_owned());
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_values_widths_and_precisions_but_not_escapes() {
        assert_eq!(super::captured("{{no}} {a:?} {b:>0w$.p$} {{{c}}}"), ["a", "b", "w", "p", "c"]);
        assert_eq!(super::captured("{a:{<w$} {b:}>1} {c}"), ["a", "w", "b", "c"]);
    }
}
