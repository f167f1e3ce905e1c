//! The attributes of statements.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Block, Expr, Stmt};

use super::names::{is_cfg, names_cfg};
use super::text::text;

/// A statement's attributes, sorted.
#[derive(Default)]
pub struct Attributes {
    /// Those that are rustc's business.
    pub kept: TokenStream,
    pub graph: Option<Attribute>,
    pub may_be_needless: bool,
    /// One of them is `#[cfg]`.
    pub is_conditional: bool,
}

impl Attributes {
    /// Takes the attributes off a statement, if it has any.
    pub fn detach(stmt: &Stmt) -> Option<(Self, Stmt)> {
        split(stmt).map(|(written, stmt)| (Self::sort(written), stmt))
    }

    fn sort(written: Vec<Attribute>) -> Self {
        let mut sorted = Self::default();
        for mut attribute in written {
            sorted.may_be_needless |= take_allowance(&mut attribute);
            sorted.is_conditional |= is_cfg(&attribute);
            if attribute.path().is_ident("graph") {
                sorted.graph = Some(attribute);
            } else {
                attribute.to_tokens(&mut sorted.kept);
            }
        }
        sorted
    }
}

/// syn hangs a statement's attributes on its leftmost operand, so they are found among its tokens.
fn split(stmt: &Stmt) -> Option<(Vec<Attribute>, Stmt)> {
    let tokens = stmt.to_token_stream();
    let first = tokens.clone().into_iter().next();
    matches!(first, Some(TokenTree::Punct(it)) if it.as_char() == '#').then_some(())?;
    let parse =
        |input: ParseStream| Ok((Attribute::parse_outer(input)?, Block::parse_within(input)?));
    let (attributes, stmts) = parse.parse2(tokens).ok()?;
    let [stmt] = <[Stmt; 1]>::try_from(stmts).ok()?;
    Some((attributes, stmt))
}

/// Takes `needless_sync` out of an `#[allow(..)]`, since rustc knows no such lint. Returns whether
/// it was there.
pub fn take_allowance(attribute: &mut Attribute) -> bool {
    let syn::Meta::List(list) = &mut attribute.meta else { return false };
    let parser = syn::punctuated::Punctuated::<syn::Meta, syn::Token![,]>::parse_terminated;
    let Some(lints) = list.parse_args_with(parser).ok().filter(|_| list.path.is_ident("allow"))
    else {
        return false;
    };
    let is_ours = |lint: &syn::Meta| {
        ["needless_sync", "gpu_pipeline::needless_sync"].contains(&text(lint).as_str())
    };
    let is_allowed = lints.iter().any(is_ours);
    if is_allowed {
        // An empty list would draw a warning.
        let others = lints.iter().filter(|lint| !is_ours(lint));
        list.tokens = quote!(unused_attributes #(, #others)*);
    }
    is_allowed
}

/// A `#![cfg]` at the start of an expression's braces.
pub fn inner_cfg(expr: &Expr) -> Option<&Attribute> {
    let attributes = match expr {
        Expr::Block(it) => &it.attrs,
        Expr::Unsafe(it) => &it.attrs,
        Expr::Loop(it) => &it.attrs,
        Expr::While(it) => &it.attrs,
        Expr::ForLoop(it) => &it.attrs,
        Expr::Match(it) => &it.attrs,
        _ => return None,
    };
    attributes.iter().find(|attribute| is_cfg(attribute))
}

/// Whether there is a `#[cfg]` anywhere among the tokens.
pub fn has_cfg(tokens: TokenStream) -> bool {
    let mut after_hash = false;
    tokens.into_iter().any(|token| {
        let is_hash = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '#');
        let is_attribute = std::mem::replace(&mut after_hash, is_hash);
        let TokenTree::Group(group) = token else { return false };
        let is_cfg = || {
            let name = group.stream().into_iter().next();
            matches!(name, Some(TokenTree::Ident(name)) if names_cfg(&name))
        };
        (is_attribute && group.delimiter() == Delimiter::Bracket && is_cfg())
            || has_cfg(group.stream())
    })
}

/// Whether a name is that of an attribute of rustc's, or of a tool's, which adds no code.
pub fn is_built_in(name: &str) -> bool {
    const LINTS: &[&str] = &["allow", "deny", "expect", "forbid", "warn"];
    const OTHERS: &[&str] =
        &["cfg", "cold", "deprecated", "doc", "inline", "must_use", "rustfmt", "track_caller"];
    LINTS.contains(&name) || OTHERS.contains(&name)
}

/// An `#[allow]` for each lint that some attributes allow or expect.
pub fn allowances(attributes: &TokenStream) -> TokenStream {
    let attributes = Attribute::parse_outer.parse2(attributes.clone()).unwrap_or_default();
    let lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
    let lints = lists.filter(|it| it.path.is_ident("allow") || it.path.is_ident("expect"));
    let lints = lints.map(|it| &it.tokens);
    quote!(#(#[allow(#lints)])*)
}
