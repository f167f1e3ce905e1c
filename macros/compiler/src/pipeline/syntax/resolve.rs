//! Follows Rust's scopes, to tag each use of a variable with the variable that it means.

use std::collections::BTreeSet;
use std::ops::Range;

use proc_macro2::{Ident, LineColumn, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use rustc_hash::FxHashMap;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, FnArg, Item, ItemFn, Macro, Member, Pat, Stmt};

use super::declarations::Declarations;
use super::macros;
use super::names::{
    Binding, BindingId, TAG, binding_of, each_ident, is_cfg, mentions, regroup, untagged,
};
use super::restore::{CAPTURES, OUT_OF_REACH, UNSHADOWED};

pub struct Resolution {
    pub bindings: Vec<Binding>,
    /// For each format string, the variables that it captures.
    pub captures: Vec<Vec<BindingId>>,
    /// Some pattern is a macro, or some item has an attribute, which could expand to statements.
    pub has_unknown_code: bool,
}

/// Tags the variables of `function`.
pub fn resolve(function: &mut ItemFn) -> Resolution {
    let mut resolver = Resolver { text: Some(own_text(function)), ..Resolver::default() };
    for input in &mut function.sig.inputs {
        match input {
            FnArg::Receiver(receiver) => {
                let name = Ident::new("self", receiver.self_token.span);
                resolver.declare(&name, receiver.mutability.is_some(), false);
            }
            FnArg::Typed(typed) => {
                resolver.under_cfg = typed.attrs.iter().any(is_cfg);
                resolver.bind(&mut typed.pat);
            }
        }
    }
    resolver.visit_block_mut(&mut function.block);
    Resolution {
        bindings: resolver.bindings,
        captures: resolver.captures,
        has_unknown_code: resolver.has_unknown_code,
    }
}

/// A file, and a stretch of it whose words all have one hygiene. That is the body, with the parameters if
/// it is written straight after them, since a macro may get one from its caller and not the other.
fn own_text(function: &ItemFn) -> (String, Range<LineColumn>) {
    let (parameters, body) =
        (function.sig.paren_token.span.join(), function.block.brace_token.span.join());
    let output = function.sig.output.to_token_stream().into_iter().map(|it| it.span());
    let spans = Vec::from_iter([parameters].into_iter().chain(output).chain([body]));
    let is_joined = spans.windows(2).all(|pair| {
        let (end, start) = (pair[0].end(), pair[1].start());
        end.line == start.line && end.column.abs_diff(start.column) <= 1
    });
    (body.file(), if is_joined { parameters } else { body }.start()..body.end())
}

#[derive(Default)]
struct Resolver {
    bindings: Vec<Binding>,
    captures: Vec<Vec<BindingId>>,
    /// For each name, the variables in scope that have it, innermost last.
    visible: FxHashMap<String, Vec<BindingId>>,
    /// See [`own_text`].
    text: Option<(String, Range<LineColumn>)>,
    /// The variables that are declared outside that text, and have no use in it so far.
    distant: BTreeSet<BindingId>,
    /// The names of the variables in scope, in order.
    declared: Vec<String>,
    /// This is within the arguments of a macro that could print them.
    is_verbatim: bool,
    under_cfg: bool,
    has_unknown_code: bool,
}

impl Resolver {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let depth = self.declared.len();
        visit(self);
        for name in self.declared.split_off(depth) {
            self.visible.entry(name).or_default().pop();
        }
    }

    fn is_distant(&self, name: &Ident) -> bool {
        let span = name.span();
        self.text
            .as_ref()
            .is_none_or(|(file, range)| !range.contains(&span.start()) || span.file() != *file)
    }

    fn lookup(&self, name: &str) -> Option<BindingId> {
        self.visible.get(name)?.last().copied()
    }

    fn declare(&mut self, ident: &Ident, changeable: bool, by_ref: bool) -> BindingId {
        let (id, name) = (BindingId(self.bindings.len()), untagged(ident));
        let obscured = self.under_cfg;
        self.distant.extend(self.is_distant(ident).then_some(id));
        let shadows = self.lookup(&name);
        if let Some(earlier) = shadows {
            self.bindings[earlier.0].shadowed = true;
            self.bindings[earlier.0].obscured |= obscured;
        }
        self.bindings.push(Binding {
            name: ident.clone(),
            changeable,
            by_ref,
            is_unfollowed: false,
            obscured,
            shadowed: false,
            may_be_redeclared: false,
            shadows,
            is_conditional: self.under_cfg,
            mentions: 0,
            distant_uses: Vec::new(),
            stands_for: None,
            borrows_place: false,
            overtakes: Vec::new(),
        });
        self.visible.entry(name.clone()).or_default().push(id);
        self.declared.push(name);
        id
    }

    fn tag(&mut self, ident: &mut Ident) {
        let name = untagged(ident);
        if let Some(id) = self.lookup(&name) {
            // One use in the function's own text answers for them all.
            if name != "self" && (self.is_distant(ident) || self.distant.remove(&id)) {
                let mut written = self.bindings[id.0].name.clone();
                written.set_span(ident.span());
                self.bindings[id.0].distant_uses.push(written);
            }
            self.bindings[id.0].mentions += 1;
            *ident = Ident::new(&format!("{name}{TAG}{}", id.0), ident.span());
        }
    }

    fn bind(&mut self, pattern: &mut Pat) {
        let first = self.bindings.len();
        Binder { resolver: self, first }.visit_pat_mut(pattern);
        self.under_cfg = false;
    }

    fn obscure(&mut self, tokens: TokenStream) {
        self.named_by(tokens).into_iter().for_each(|id| self.bindings[id.0].obscured = true);
    }

    /// The marker that goes before a statement, if that defines a macro which may name variables.
    fn before_definition(&self, stmt: &Stmt) -> Option<Stmt> {
        let Stmt::Item(Item::Macro(definition)) = stmt else { return None };
        let mut named = self.named_by(definition.mac.tokens.clone());
        named.retain(|id| self.bindings[id.0].name != "self");
        if named.is_empty() || self.is_verbatim {
            return None;
        }
        let (marker, ids) =
            (Ident::new(OUT_OF_REACH, Span::call_site()), named.iter().map(|id| id.0));
        Some(Stmt::Item(Item::Verbatim(quote!(#marker! { #(#ids)* }))))
    }

    /// The variables that tokens of unknown grammar may name.
    fn named_by(&self, tokens: TokenStream) -> BTreeSet<BindingId> {
        let mut names = Vec::new();
        macros::captures(tokens.clone(), &mut names);
        each_ident(tokens, &mut |ident| names.push((untagged(ident), ident.span())));
        names.iter().filter_map(|(name, _)| self.lookup(name)).collect()
    }

    /// Tags whatever could be a variable in tokens of unknown grammar.
    fn tag_tokens(&mut self, tokens: TokenStream) -> TokenStream {
        let mut tokens: Vec<_> = tokens.into_iter().collect();
        for at in 0..tokens.len() {
            let is_other_name = is_other_name(&tokens, at);
            match &mut tokens[at] {
                TokenTree::Ident(ident) if !is_other_name => self.tag(ident),
                TokenTree::Group(group) => {
                    tokens[at] = regroup(group, self.tag_tokens(group.stream()));
                }
                literal @ TokenTree::Literal(_) => {
                    if let Some(marked) = self.mark_captures(literal.to_token_stream(), &[]) {
                        *literal =
                            proc_macro2::Group::new(proc_macro2::Delimiter::None, marked).into();
                    }
                }
                _ => {}
            }
        }
        tokens.into_iter().collect()
    }

    /// Tags a macro's arguments.
    fn invocation(&mut self, mac: &mut Macro) {
        let Some(mut arguments) = macros::arguments(mac) else {
            mac.tokens = self.tag_tokens(mac.tokens.clone());
            return;
        };
        let standard = macros::standard(mac);
        let formats = standard.is_some_and(|it| it != macros::Standard::Vec);
        let was_verbatim = self.is_verbatim;
        self.is_verbatim |= standard.is_none();
        let mut named = Vec::new();
        for argument in &mut arguments.exprs {
            match macros::named_argument(argument).filter(|_| formats) {
                Some((name, value)) => {
                    named.push(name);
                    self.visit_expr_mut(value);
                }
                None => self.visit_expr_mut(argument),
            }
        }
        for argument in &mut arguments.exprs {
            if matches!(super::names::bare(argument), Expr::Lit(_))
                && let Some(marked) = self.mark_captures(argument.to_token_stream(), &named)
            {
                *argument = Expr::Verbatim(marked);
            }
        }
        self.is_verbatim = was_verbatim;
        mac.tokens = arguments.into_token_stream();
        if standard.is_none() {
            mac.tokens = self.tag_rest(mac.tokens.clone());
        }
    }

    /// A macro's grammar is its own, so what has been read as a type or a field may declare or use a
    /// variable. It must have the hygiene of the other names like it.
    fn tag_rest(&mut self, tokens: TokenStream) -> TokenStream {
        let mut tokens = Vec::from_iter(tokens);
        for at in 0..tokens.len() {
            let is_other_name = is_other_name(&tokens, at);
            match &mut tokens[at] {
                TokenTree::Ident(ident) if !is_other_name && binding_of(ident).is_none() => {
                    self.tag(ident)
                }
                TokenTree::Group(group) => {
                    tokens[at] = regroup(group, self.tag_rest(group.stream()))
                }
                _ => {}
            }
        }
        tokens.into_iter().collect()
    }

    /// If a literal would capture variables as a format string, spells them out beside it, so that
    /// later phases see them.
    fn mark_captures(&mut self, literal: TokenStream, named: &[String]) -> Option<TokenStream> {
        let mut names = Vec::new();
        macros::captures(literal.clone(), &mut names);
        let span = names.first()?.1;
        let unnamed = names.iter().filter(|(name, _)| !named.contains(name));
        let ids: Vec<_> = unnamed.filter_map(|(name, _)| self.lookup(name)).collect();
        if ids.is_empty() {
            return None;
        }
        let variables = ids.iter().map(|id| {
            let mut variable = self.bindings[id.0].tagged(*id);
            variable.set_span(span);
            variable
        });
        let marker = Ident::new(CAPTURES, span);
        let marked = quote_spanned!(span=> #marker!(#literal #(, #variables)*));
        ids.iter().for_each(|id| self.bindings[id.0].mentions += 1);
        self.captures.push(ids);
        Some(marked)
    }
}

/// Whether the name at a position is visibly a field, a label, a macro or part of a longer path.
fn is_other_name(tokens: &[TokenTree], at: usize) -> bool {
    let punct = |at: usize| match tokens.get(at) {
        Some(TokenTree::Punct(punct)) => Some((punct.as_char(), punct.spacing())),
        _ => None,
    };
    let behind = |back| at.checked_sub(back).and_then(punct);
    let follows_other = match (behind(2), behind(1)) {
        (Some(('.', Spacing::Joint)), Some(('.', _))) => false,
        (Some((':', Spacing::Joint)), Some((':', _))) | (_, Some(('.' | '\'', _))) => true,
        _ => false,
    };
    follows_other
        || matches!(
            (punct(at + 1), punct(at + 2)),
            (Some((':', Spacing::Joint)), Some((':', _))) | (Some(('!', _)), None)
        )
}

impl VisitMut for Resolver {
    fn visit_block_mut(&mut self, block: &mut Block) {
        let known = self.bindings.len();
        self.scoped(|this| {
            for mut stmt in std::mem::take(&mut block.stmts) {
                block.stmts.extend(this.before_definition(&stmt));
                this.visit_stmt_mut(&mut stmt);
                block.stmts.push(stmt);
            }
        });
        let Declarations { has_items, has_macros } = Declarations::of(&block.stmts);
        if !self.is_verbatim && (has_items || has_macros) {
            let mut outer: Vec<_> = mentions(block).into_iter().map(|id| id.0).collect();
            outer.retain(|id| *id < known && self.bindings[*id].name != "self");
            outer.sort_unstable();
            outer.dedup();
            let marker = Ident::new(UNSHADOWED, Span::call_site());
            if !outer.is_empty() {
                block.stmts.insert(0, syn::parse_quote!(const _: () = #marker!(#(#outer)*);));
            }
        }
    }

    fn visit_stmt_macro_mut(&mut self, stmt: &mut syn::StmtMacro) {
        self.invocation(&mut stmt.mac);
        for id in macros::given(stmt.mac.tokens.clone()) {
            self.bindings[id.0].may_be_redeclared = true;
        }
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        let first = item.to_token_stream().into_iter().next();
        self.has_unknown_code |= matches!(first, Some(TokenTree::Punct(_)));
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
            Expr::Path(path)
                if path.qself.is_none()
                    && path.path.leading_colon.is_none()
                    && path.path.segments.len() == 1
                    && path.path.segments[0].arguments.is_empty() =>
            {
                let name = &mut path.path.segments[0];
                self.tag(&mut name.ident);
                // `x::<>` is `x`.
                if binding_of(&name.ident).is_some() {
                    name.arguments = syn::PathArguments::None;
                }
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
            Expr::Macro(invocation) => self.invocation(&mut invocation.mac),
            Expr::Verbatim(tokens) => *tokens = self.tag_tokens(tokens.clone()),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

/// Declares the variables of one pattern.
struct Binder<'r> {
    resolver: &'r mut Resolver,
    /// The first variable that this pattern declares. Its alternatives share their variables.
    first: usize,
}

impl Binder<'_> {
    /// Notes that a pattern of unknown grammar may or may not declare anew each variable that it names.
    fn may_declare(&mut self, tokens: TokenStream) {
        let resolver = &mut *self.resolver;
        resolver.has_unknown_code = true;
        resolver.obscure(tokens.clone());
        let outer = std::mem::replace(&mut resolver.under_cfg, true);
        each_ident(tokens, &mut |name| {
            if resolver.lookup(&untagged(name)).is_some_and(|id| id.0 < self.first) {
                resolver.declare(name, true, false);
            }
        });
        resolver.under_cfg = outer;
    }
}

impl VisitMut for Binder<'_> {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Guard(guarded) => {
                self.visit_pat_mut(&mut guarded.pat);
                self.resolver.visit_expr_mut(&mut guarded.guard);
            }
            Pat::Macro(invocation) => self.may_declare(invocation.mac.tokens.clone()),
            Pat::Verbatim(tokens) => self.may_declare(tokens.clone()),
            _ => visit_mut::visit_pat_mut(self, pattern),
        }
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        if pattern.ident == "None" && pattern.subpat.is_none() {
            return;
        }
        pattern.attrs.iter_mut().for_each(|attribute| self.visit_attribute_mut(attribute));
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
