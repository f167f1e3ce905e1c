//! Gives every variable of a function a name of its own, and afterwards gives the user's back.
//!
//! In between, a variable is spelt `x__gp_7`, so that no later phase needs to know about scopes.
//! The variables that the proof depends on come back *hidden*: with a hygiene that only this
//! macro's output shares. A use that this module missed then fails to compile.

use proc_macro2::{Group, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::ToTokens;
use rustc_hash::{FxHashMap, FxHashSet};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, FnArg, Item, ItemFn, Macro, Member, Pat, Stmt};

use super::macros;

/// Separates a variable's name from its number.
pub const TAG: &str = "__gp_";

/// One variable of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BindingId(pub usize);

pub struct Binding {
    /// As the user declared it.
    pub name: Ident,
    /// It is `mut`, or is declared without a value.
    pub changeable: bool,
    /// It is declared with `ref`.
    pub by_ref: bool,
    /// Code that the macro cannot read may name it, or `#[cfg]` may change what its name means.
    pub obscured: bool,
    /// A later variable has the same name.
    pub shadowed: bool,
}

impl Binding {
    /// The variable as the phases between [`resolve`] and [`restore`] spell it.
    pub fn tagged(&self, id: BindingId) -> Ident {
        Ident::new(&format!("{}{TAG}{}", untagged(&self.name), id.0), self.name.span())
    }
}

/// The variable that an identifier stands for.
pub fn binding_of(ident: &Ident) -> Option<BindingId> {
    split_tag(&ident.to_string()).1
}

/// A word without its tag, and the variable that the tag names.
pub fn split_tag(word: &str) -> (&str, Option<BindingId>) {
    let digits = word.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (stem, number) = word.split_at(word.len() - digits);
    match (stem.strip_suffix(TAG), number.parse()) {
        (Some(name), Ok(number)) => (name, Some(BindingId(number))),
        _ => (word, None),
    }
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
    attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr")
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

/// Tags the variables of `function`. A format string cannot capture a hidden variable, so each
/// such capture gets a visible reference, which the proof sees as a read.
pub fn resolve(function: &mut ItemFn, hidden: &FxHashSet<BindingId>) -> Vec<Binding> {
    let mut resolver = Resolver {
        bindings: Vec::new(),
        visible: FxHashMap::default(),
        declared: Vec::new(),
        hidden,
        under_cfg: false,
    };
    for input in &mut function.sig.inputs {
        match input {
            FnArg::Receiver(receiver) => {
                let name = Ident::new("self", receiver.self_token.span);
                let id = resolver.declare(&name, receiver.mutability.is_some(), false);
                if hidden.contains(&id) {
                    receiver.self_token.span = hide(receiver.self_token.span);
                }
            }
            FnArg::Typed(typed) => {
                resolver.under_cfg = typed.attrs.iter().any(is_cfg);
                resolver.bind(&mut typed.pat);
            }
        }
    }
    resolver.visit_block_mut(&mut function.block);
    resolver.bindings
}

/// Undoes [`resolve`], and names the expansion's own variables, which end in a bare tag.
pub fn restore(
    tokens: TokenStream,
    bindings: &[Binding],
    hidden: &FxHashSet<BindingId>,
) -> TokenStream {
    let taken: FxHashSet<_> = hidden.iter().map(|id| untagged(&bindings[id.0].name)).collect();
    map_idents(tokens, &|ident| {
        let word = ident.to_string();
        if let Some(id) = split_tag(&word).1 {
            let mut name = bindings[id.0].name.clone();
            name.set_span(if hidden.contains(&id) { hide(ident.span()) } else { ident.span() });
            return name.into();
        }
        let Some(mut own) = word.strip_suffix(TAG).map(str::to_owned) else { return ident.into() };
        // They share one hygiene with the hidden variables.
        while taken.contains(&own) {
            own.push('_');
        }
        Ident::new(&own, ident.span()).into()
    })
}

/// Replaces every identifier among the tokens.
pub fn map_idents(tokens: TokenStream, map: &impl Fn(Ident) -> TokenTree) -> TokenStream {
    let map_one = |token| match token {
        TokenTree::Group(group) => regroup(&group, map_idents(group.stream(), map)),
        TokenTree::Ident(ident) => map(ident),
        other => other,
    };
    tokens.into_iter().map(map_one).collect()
}

/// The same place in the source, with this macro's own hygiene.
pub fn hide(span: Span) -> Span {
    span.resolved_at(Span::mixed_site())
}

fn regroup(like: &Group, tokens: TokenStream) -> TokenTree {
    let mut group = Group::new(like.delimiter(), tokens);
    group.set_span(like.span());
    group.into()
}

struct Resolver<'a> {
    bindings: Vec<Binding>,
    /// For each name, the variables in scope that have it, innermost last.
    visible: FxHashMap<String, Vec<BindingId>>,
    /// The names of the variables in scope, in order.
    declared: Vec<String>,
    hidden: &'a FxHashSet<BindingId>,
    under_cfg: bool,
}

impl Resolver<'_> {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let depth = self.declared.len();
        visit(self);
        for name in self.declared.split_off(depth) {
            self.visible.entry(name).or_default().pop();
        }
    }

    fn lookup(&self, name: &str) -> Option<BindingId> {
        self.visible.get(name)?.last().copied()
    }

    fn declare(&mut self, ident: &Ident, changeable: bool, by_ref: bool) -> BindingId {
        let (id, name) = (BindingId(self.bindings.len()), untagged(ident));
        let obscured = self.under_cfg;
        if let Some(earlier) = self.lookup(&name) {
            self.bindings[earlier.0].shadowed = true;
            self.bindings[earlier.0].obscured |= obscured;
        }
        self.bindings.push(Binding {
            name: ident.clone(),
            changeable,
            by_ref,
            obscured,
            shadowed: false,
        });
        self.visible.entry(name.clone()).or_default().push(id);
        self.declared.push(name);
        id
    }

    fn tag(&self, ident: &mut Ident) {
        let name = untagged(ident);
        if let Some(id) = self.lookup(&name) {
            *ident = Ident::new(&format!("{name}{TAG}{}", id.0), ident.span());
        }
    }

    fn bind(&mut self, pattern: &mut Pat) {
        let first = self.bindings.len();
        Binder { resolver: self, first }.visit_pat_mut(pattern);
        self.under_cfg = false;
    }

    fn obscure(&mut self, tokens: TokenStream) {
        let mut names = Vec::new();
        macros::captures(tokens.clone(), &mut names);
        each_ident(tokens, &mut |ident| names.push((untagged(ident), ident.span())));
        for (name, _) in names {
            if let Some(id) = self.lookup(&name) {
                self.bindings[id.0].obscured = true;
            }
        }
    }

    /// Tags whatever could be a variable in tokens of unknown grammar.
    fn tag_tokens(&self, tokens: TokenStream) -> TokenStream {
        let mut tokens: Vec<_> = tokens.into_iter().collect();
        let punct = |tokens: &[TokenTree], at: usize| match tokens.get(at) {
            Some(TokenTree::Punct(punct)) => Some((punct.as_char(), punct.spacing())),
            _ => None,
        };
        for at in 0..tokens.len() {
            let behind = |back| at.checked_sub(back).and_then(|at| punct(&tokens, at));
            let is_other_name = match (behind(2), behind(1)) {
                (Some(('.', Spacing::Joint)), Some(('.', _))) => false,
                (Some((':', Spacing::Joint)), Some((':', _))) | (_, Some(('.' | '\'', _))) => true,
                _ => false,
            } || matches!(
                (punct(&tokens, at + 1), punct(&tokens, at + 2)),
                (Some((':', Spacing::Joint)), Some((':', _))) | (Some(('!', _)), None)
            );
            match &mut tokens[at] {
                TokenTree::Ident(ident) if !is_other_name => self.tag(ident),
                TokenTree::Group(group) => {
                    tokens[at] = regroup(group, self.tag_tokens(group.stream()));
                }
                _ => {}
            }
        }
        tokens.into_iter().collect()
    }

    /// Tags a macro's arguments, and returns a `let` for each hidden variable that it captures.
    fn invocation(&mut self, mac: &mut Macro) -> Vec<Stmt> {
        let mut captures = Vec::new();
        if let Some(mut arguments) = macros::arguments(mac) {
            let formats = macros::standard(mac).is_some_and(|it| it != macros::Standard::Vec);
            let mut named = Vec::new();
            for argument in &mut arguments.exprs {
                if matches!(bare(argument), Expr::Lit(_)) {
                    macros::captures(argument.to_token_stream(), &mut captures);
                } else if formats && let Some((name, value)) = macros::named_argument(argument) {
                    named.push(name);
                    self.visit_expr_mut(value);
                } else {
                    self.visit_expr_mut(argument);
                }
            }
            captures.retain(|(name, _)| !named.contains(name));
            mac.tokens = arguments.into_token_stream();
        } else {
            macros::captures(mac.tokens.clone(), &mut captures);
            mac.tokens = self.tag_tokens(mac.tokens.clone());
        }
        captures.sort_by(|a, b| a.0.cmp(&b.0));
        captures.dedup_by(|a, b| a.0 == b.0);
        captures
            .into_iter()
            .filter_map(|(name, span)| self.capture(&name, span, mac.path.span()))
            .collect()
    }

    fn capture(&self, name: &str, span: Span, statement: Span) -> Option<Stmt> {
        let id = self.lookup(name).filter(|id| self.hidden.contains(id))?;
        let mut visible = self.bindings[id.0].name.clone();
        visible.set_span(span);
        let mut tagged = visible.clone();
        self.tag(&mut tagged);
        // `self` cannot be bound by `let`, so rustc refuses that capture.
        (name != "self").then(|| syn::parse_quote_spanned!(hide(statement)=> #[allow(unused)] let #visible = &#tagged;))
    }
}

impl VisitMut for Resolver<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        let last = block.stmts.len().saturating_sub(1);
        self.scoped(|this| {
            for (at, stmt) in block.stmts.iter_mut().enumerate() {
                // In its own block, a macro cannot declare a variable that shadows another.
                if let Stmt::Macro(syn::StmtMacro { attrs, mac, semi_token }) = stmt {
                    let semi = (semi_token.is_some() || at != last).then(|| quote::quote!(;));
                    let mut own: syn::ExprBlock = syn::parse_quote!({});
                    let mac = Expr::Macro(syn::ExprMacro { attrs: Vec::new(), mac: mac.clone() });
                    own.block.stmts.push(Stmt::Expr(mac, semi.map(|_| Default::default())));
                    own.attrs = std::mem::take(attrs);
                    *stmt = Stmt::Expr(Expr::Block(own), *semi_token);
                }
                this.visit_stmt_mut(stmt);
            }
        });
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition) = item {
            self.obscure(definition.mac.tokens.clone());
        }
    }

    fn visit_attribute_mut(&mut self, _: &mut Attribute) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        if let Some(init) = &mut local.init {
            self.visit_local_init_mut(init);
        }
        let first = self.bindings.len();
        self.under_cfg = local.attrs.iter().any(is_cfg);
        self.bind(&mut local.pat);
        for binding in &mut self.bindings[first..] {
            binding.changeable |= local.init.is_none();
        }
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.bind(&mut arm.pat);
            this.visit_expr_mut(&mut arm.body);
        });
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        self.visit_expr_mut(&mut field.expr);
        // The shorthand `S { x }` is printed from the member alone.
        if let (None, Member::Named(name)) = (field.colon_token, &mut field.member) {
            self.tag(name);
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(path) if path.qself.is_none() && path.path.get_ident().is_some() => {
                self.tag(&mut path.path.segments[0].ident);
            }
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&mut test.pat);
            }
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                if let Some((_, otherwise)) = &mut branch.else_branch {
                    self.visit_expr_mut(otherwise);
                }
            }
            Expr::While(repeat) => self.scoped(|this| this.visit_expr_while_mut(repeat)),
            Expr::ForLoop(repeat) => {
                self.visit_expr_mut(&mut repeat.expr);
                self.scoped(|this| {
                    this.bind(&mut repeat.pat);
                    this.visit_block_mut(&mut repeat.body);
                });
            }
            Expr::Closure(closure) => self.scoped(|this| {
                closure.inputs.iter_mut().for_each(|input| this.bind(input));
                this.visit_expr_mut(&mut closure.body);
            }),
            Expr::Macro(invocation) => {
                let mut stmts = self.invocation(&mut invocation.mac);
                if !stmts.is_empty() {
                    let mut own: syn::ExprBlock = syn::parse_quote!({});
                    own.attrs = std::mem::take(&mut invocation.attrs);
                    stmts.push(Stmt::Expr(expr.clone(), None));
                    own.block.stmts = stmts;
                    *expr = Expr::Block(own);
                }
            }
            Expr::Verbatim(tokens) => *tokens = self.tag_tokens(tokens.clone()),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

/// Declares the variables of one pattern.
struct Binder<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    /// The first variable that this pattern declares. Its alternatives share their variables.
    first: usize,
}

impl VisitMut for Binder<'_, '_> {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Guard(guarded) => {
                self.visit_pat_mut(&mut guarded.pat);
                self.resolver.visit_expr_mut(&mut guarded.guard);
            }
            Pat::Macro(invocation) => self.resolver.obscure(invocation.mac.tokens.clone()),
            Pat::Verbatim(tokens) => self.resolver.obscure(tokens.clone()),
            _ => visit_mut::visit_pat_mut(self, pattern),
        }
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        let known = self.resolver.lookup(&untagged(&pattern.ident));
        if known.is_none_or(|id| id.0 < self.first) {
            let by_ref = pattern.by_ref.is_some();
            self.resolver.declare(&pattern.ident, pattern.mutability.is_some() && !by_ref, by_ref);
        }
        self.resolver.tag(&mut pattern.ident);
        visit_mut::visit_pat_ident_mut(self, pattern);
    }

    // A `#[cfg]` on any part of a pattern makes the meaning of all its names uncertain.
    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        self.resolver.under_cfg |= is_cfg(attribute);
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
}
