//! Gives every variable of a function a name of its own, and afterwards gives the user's back.
//!
//! In between, a variable is spelt `x__gp_7`, so that no later phase needs to know about scopes.
//! The variables that the proof depends on come back *hidden*: with a hygiene that only this
//! macro's output shares. A use that this module missed then fails to compile.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;

use syn::{Attribute, Expr, Member};

use super::text::Extent;

/// Separates a variable's name from its number.
pub const TAG: &str = "__gp_";

/// One variable of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BindingId(pub usize);

#[derive(Clone)]
pub struct Binding {
    /// As the user declared it.
    pub name: Ident,
    /// It is `mut`, or is declared without a value.
    pub changeable: bool,
    /// It is declared with `ref`.
    pub by_ref: bool,
    /// The proof does not follow the pattern that declares it, so it is no visible borrow.
    pub is_unfollowed: bool,
    /// Code that the macro cannot read may name it, or `#[cfg]` may change what its name means.
    pub obscured: bool,
    /// A later variable has the same name.
    pub shadowed: bool,
    /// The variable that had its name before.
    pub shadows: Option<BindingId>,
    /// A macro in statement position is given it, and so could declare another of its name.
    pub may_be_redeclared: bool,
    /// `#[cfg]` may remove it, or a macro in a pattern may not declare it after all.
    pub is_conditional: bool,
    /// How often the source names it, its declaration included.
    pub mentions: usize,
    /// The uses of it that may have another hygiene, since it or they are written outside the function.
    pub distant_uses: Vec<Ident>,
    /// The macro has declared it, for this expression of the user's.
    pub stands_for: Option<String>,
    /// That expression is a place, and the variable borrows it.
    pub borrows_place: bool,
    /// The operands that Rust evaluates before that expression, and whose indices may be out of bounds.
    pub overtakes: Vec<Expr>,
}

impl Binding {
    /// What a message calls it.
    pub fn shown(&self) -> String {
        self.stands_for.clone().unwrap_or_else(|| self.name.to_string())
    }

    /// The text of a path that starts with it, as the user wrote that.
    pub fn shown_in(&self, text: String) -> String {
        match &self.stands_for {
            Some(written) => text.replacen(&self.name.to_string(), written, 1),
            None => text,
        }
    }

    /// The variable as the phases between `resolve` and `restore` spell it.
    pub fn tagged(&self, id: BindingId) -> Ident {
        Ident::new(&format!("{}{TAG}{}", untagged(&self.name), id.0), self.name.span())
    }
}

/// Whether a variable's name may mean something that can change. A macro may have declared the name anew,
/// or have given it a hygiene by which it means one that it seems to shadow.
pub fn may_change(bindings: &[Binding], id: BindingId) -> bool {
    let mut meanings = std::iter::successors(Some(id), |id| bindings[id.0].shadows);
    meanings.any(|id| bindings[id.0].changeable || bindings[id.0].may_be_redeclared)
}

/// The variable that an identifier stands for.
pub fn binding_of(ident: &Ident) -> Option<BindingId> {
    split_tag(&ident.to_string()).1
}

/// A word without its tag, and the variable that the tag names.
pub fn split_tag(word: &str) -> (&str, Option<BindingId>) {
    // This runs for every name, in a macro that is seldom optimised. So it is a plain loop.
    let (bytes, mut number, mut unit) = (word.as_bytes(), 0usize, 1usize);
    let mut end = bytes.len();
    while end > 0 && bytes[end - 1].is_ascii_digit() {
        number = number.wrapping_add(unit.wrapping_mul((bytes[end - 1] - b'0') as usize));
        (end, unit) = (end - 1, unit.wrapping_mul(10));
    }
    if end == bytes.len() || end < TAG.len() || bytes[end - TAG.len()..end] != *TAG.as_bytes() {
        return (word, None);
    }
    (&word[..end - TAG.len()], Some(BindingId(number)))
}

/// The variable that an expression is.
pub fn variable(expr: &Expr) -> Option<BindingId> {
    match bare(expr) {
        Expr::Path(path) if path.qself.is_none() => binding_of(path.path.get_ident()?),
        _ => None,
    }
}

/// An expression without its parentheses.
pub fn bare(mut expr: &Expr) -> &Expr {
    loop {
        expr = match expr {
            Expr::Paren(paren) if paren.attrs.is_empty() => &paren.expr,
            Expr::Group(group) if group.attrs.is_empty() => &group.expr,
            _ => return expr,
        };
    }
}

/// A field's name, as the user wrote it.
pub fn field_name(member: &Member) -> String {
    match member {
        Member::Named(ident) => untagged(ident),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

/// An identifier's text with no tag and no `r#`.
pub fn untagged(ident: &Ident) -> String {
    let text = ident.to_string();
    let name = split_tag(&text).0;
    name.strip_prefix("r#").unwrap_or(name).to_owned()
}

pub fn is_cfg(attribute: &Attribute) -> bool {
    attribute.path().get_ident().is_some_and(names_cfg)
}

pub fn names_cfg(name: &Ident) -> bool {
    matches!(untagged(name).as_str(), "cfg" | "cfg_attr")
}

/// Calls `visit` with every identifier among the tokens.
pub fn each_ident(tokens: TokenStream, visit: &mut impl FnMut(&Ident)) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => each_ident(group.stream(), visit),
            TokenTree::Ident(ident) => visit(&ident),
            _ => {}
        }
    }
}

/// The variables that some syntax names.
pub fn mentions(syntax: &impl ToTokens) -> Vec<BindingId> {
    let mut found = Vec::new();
    each_ident(syntax.to_token_stream(), &mut |ident| found.extend(binding_of(ident)));
    found
}

/// A variable of the expansion, which the user's code cannot name.
pub fn private(name: &str) -> Ident {
    Ident::new(&format!("{name}{TAG}"), Span::mixed_site())
}

/// The variable that stands for a step's function. It has that name's place and hygiene, so that
/// `#[track_caller]` sees the user's call.
pub fn callee_of(function: &impl ToTokens) -> Ident {
    Ident::new(&format!("callee{TAG}"), Extent::of(&function.to_token_stream()).start)
}

/// The same place in the source, with this macro's own hygiene.
pub fn hide(span: Span) -> Span {
    span.resolved_at(Span::mixed_site())
}

pub fn regroup(like: &Group, tokens: TokenStream) -> TokenTree {
    let mut group = Group::new(like.delimiter(), tokens);
    group.set_span(like.span());
    group.into()
}

/// A value that the macro has written, as an expression that rustc's messages place at `span`.
pub fn placed(span: Span, value: &impl ToTokens) -> TokenStream {
    quote::quote_spanned!(span=> __rt::first(#value, ()))
}
