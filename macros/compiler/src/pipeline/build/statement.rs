//! Blocks and statements: decides which the proof looks into, and which are plain host code.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, Expr, Pat};

use super::declare::declared;
use super::{Builder, Trust, Want};
use crate::pipeline::facts::effort::host_parts;
use crate::pipeline::facts::segment::Segment;
use crate::pipeline::report::Code;
use crate::pipeline::syntax::attributes::{Attributes, has_cfg, inner_cfg};
use crate::pipeline::syntax::declarations::Declarations;
use crate::pipeline::syntax::form::{self, Verb, any_part};
use crate::pipeline::syntax::macros::{self, Standard};
use crate::pipeline::syntax::names::{BindingId, bare, is_cfg, mentions};
use crate::pipeline::syntax::path::Path;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::syntax::uses::Usage;
use crate::pipeline::tree::{self, Block, Graph, Position, Stmt, StmtKind};

const GRAPH_PLACE: &str = "`#[graph]` goes on a loop or a block, and takes no arguments";
pub const CONDITIONAL: &str = "the proof must hold of the code that is compiled, so `#[cfg]` can apply \
                               only to plain host code; write `if cfg!(..) { .. }`";

impl Builder<'_> {
    /// Builds a block, in whose scope the variables of `patterns` are.
    pub(super) fn block(&mut self, block: &syn::Block, want: Want, patterns: &[&Pat]) -> Block {
        self.statements(&block.stmts, block.brace_token, want, patterns)
    }

    pub(super) fn statements(
        &mut self,
        written: &[syn::Stmt],
        braces: syn::token::Brace,
        want: Want,
        patterns: &[&Pat],
    ) -> Block {
        let outer = self.here;
        self.enter_scope(Declarations::of(written));
        let (older, leaked) = (self.visible_here(), self.known.leaked.len());
        let entry = self.bind(patterns);
        let (mut stmts, mut tail) = (Vec::new(), None);
        for (at, stmt) in written.iter().enumerate() {
            let is_last = at + 1 == written.len();
            match stmt {
                syn::Stmt::Expr(_, None)
                | syn::Stmt::Macro(syn::StmtMacro { semi_token: None, .. })
                    if is_last =>
                {
                    tail = Some(self.statement(stmt, want, None));
                }
                _ => stmts.push(self.statement(stmt, Want::Plain, Some(&written[at + 1..]))),
            }
        }
        let own = self.visible_here().into_iter().filter(|id| !older.contains(id));
        self.known.ended.extend(own);
        self.known.leaked.truncate(leaked);
        self.here = outer;
        let (closing_brace, braces) = (braces.span.close(), braces.span.join());
        Block { braces, closing_brace, entry, stmts, tail, close: self.gap() }
    }

    /// `rest` is what follows in the block, unless this is its tail.
    fn statement(&mut self, stmt: &syn::Stmt, want: Want, rest: Option<&[syn::Stmt]>) -> Stmt {
        if let syn::Stmt::Item(item) = stmt {
            let kind = StmtKind::Item(item.to_token_stream());
            return Stmt { at: self.here.at, attributes: TokenStream::new(), is_inert: None, kind };
        }
        let detached = self.has_attributes.then(|| Attributes::detach(stmt)).flatten();
        let none = Attributes::default();
        let (attributes, stmt) =
            detached.as_ref().map_or((&none, stmt), |(attributes, stmt)| (attributes, stmt));
        let (at, is_inert) = (head(stmt), self.inertness(stmt, attributes, want));
        let enter = |here: &mut super::Here| {
            (here.at, here.position) = (at, Position::Statement);
            here.may_be_needless |= attributes.may_be_needless;
        };
        let kind = self.with(enter, |this| match stmt {
            syn::Stmt::Local(local) => this.let_statement(local, attributes),
            syn::Stmt::Expr(expr, semicolon) => {
                StmtKind::Expr(this.attributed(expr, attributes, want), semicolon.map(|it| it.span))
            }
            syn::Stmt::Macro(invocation) => {
                match rest.filter(|_| this.is_opaque(&invocation.mac)) {
                    Some(rest) if attributes.graph.is_none() => {
                        this.macro_statement(invocation, attributes, rest)
                    }
                    _ => {
                        let value =
                            this.attributed(&macros::expression(invocation), attributes, want);
                        StmtKind::Expr(value, rest.map(|_| at.end))
                    }
                }
            }
            syn::Stmt::Item(item) => StmtKind::Item(item.to_token_stream()),
        });
        self.with_swap_confirmed(
            stmt,
            Stmt { at, attributes: attributes.kept.clone(), is_inert, kind },
        )
    }

    fn is_opaque(&mut self, mac: &syn::Macro) -> bool {
        match macros::standard(mac) {
            Some(Standard::Diverging) => false,
            Some(_) => !self.trusts_macro(mac),
            None => true,
        }
    }

    /// A macro of which nothing is known. It may declare variables, so it gets no block of its own.
    fn macro_statement(
        &mut self,
        stmt: &syn::StmtMacro,
        attributes: &Attributes,
        rest: &[syn::Stmt],
    ) -> StmtKind {
        let mut given = macros::given(stmt.mac.tokens.clone());
        given.sort();
        given.dedup();
        let is_relied_on = |this: &Self, id: &BindingId| {
            this.holds_buffers(*id) || this.facts.is_gpu_variable(*id)
        };
        let (mut keeps, values): (Vec<_>, Vec<_>) =
            given.into_iter().partition(|id| is_relied_on(self, id));
        let (may_shadow, fixed): (Vec<_>, Vec<_>) = values
            .into_iter()
            .filter(|id| self.follows(*id))
            .partition(|id| self.is_changeable(*id));
        if !may_shadow.is_empty() {
            self.trusts(Trust::Macros);
        }
        keeps.extend(fixed);
        let is_followed = |id: &BindingId| is_relied_on(self, id) || self.follows(*id);
        let unseen = self.visible_here().into_iter().filter(is_followed);
        keeps.extend(Vec::from_iter(
            unseen.filter(|id| !keeps.contains(id) && !may_shadow.contains(id)),
        ));
        keeps.retain(|id| rest.iter().any(|later| mentions(later).contains(id)));

        let invocation = macros::expression(stmt);
        let host = self.with(
            |here| here.within.conditional |= attributes.is_conditional,
            |this| this.plain_host(&invocation),
        );
        let leaks = self.leaks(&stmt.mac);
        let is_expression = self.macros_are_expressions && !leaks.is_empty();
        if !is_expression {
            self.tables.has_leaks |= !leaks.is_empty();
            self.known.leaked.extend(leaks);
        }
        StmtKind::InPlace {
            host,
            is_expression,
            may_shadow,
            keeps: keeps.into_iter().map(|id| self.name(id)).collect(),
        }
    }

    /// The variables among a macro's arguments that the proof must see each later use of. The macro
    /// could put their names in another that it defines.
    fn leaks(&self, mac: &syn::Macro) -> Vec<BindingId> {
        let is_fixed = |id: &BindingId| {
            !self.is_changeable(*id)
                && (self.facts.numbers.contains_key(id)
                    || self.facts.flags.contains(id)
                    || self.facts.reference(*id) == Some(false))
        };
        let mut named = mentions(&mac.tokens);
        named.retain(|id| self.holds_buffers(*id) || self.follows(*id) && !is_fixed(id));
        named
    }

    fn let_statement(&mut self, local: &syn::Local, attributes: &Attributes) -> StmtKind {
        let value = local.init.as_ref().map(|init| &*init.expr);
        let unstructured = value.filter(|it| self.has_attributes && !self.is_structured(it));
        if attributes.is_conditional || self.has_cfg(&unstructured) || self.has_cfg(&local.pat) {
            return self.conditional_let(local, value);
        }
        if let Some(graph) = &attributes.graph {
            self.refuse(Code::Unsupported, graph, GRAPH_PLACE);
        }
        StmtKind::Let(Box::new(self.local(local)))
    }

    /// A `let` under `#[cfg]`. It can be host code, whose accesses count whether or not it is there.
    fn conditional_let(&mut self, local: &syn::Local, value: Option<&Expr>) -> StmtKind {
        let is_followed =
            |id| self.facts.roots.contains_key(id) || self.facts.aliases.contains_key(id);
        if declared(&local.pat).iter().any(is_followed)
            || value.is_some_and(|it| self.facts.has_commands(it))
        {
            let (pattern, refusal) =
                (&local.pat, self.refuse(Code::Unsupported, local, CONDITIONAL));
            let code = tree::Expr::Refused(refusal).within(|hole| quote!(let #pattern = #hole));
            return StmtKind::InPlace {
                host: code,
                is_expression: false,
                may_shadow: Vec::new(),
                keeps: Vec::new(),
            };
        }
        let whole: Expr = syn::parse_quote!({ #local });
        let host = self.anchored(&[(&whole, Usage::Value)], &[&whole], |this| {
            let mut host =
                this.with(|here| here.within.conditional = true, |this| this.host(&whole));
            // Without the braces and the semicolon.
            if let Some(TokenTree::Group(braces)) = host.code.0.clone().into_iter().next() {
                let mut tokens: Vec<_> = braces.stream().into_iter().collect();
                tokens.pop();
                host.code.0 = tokens.into_iter().collect();
            }
            tree::Expr::Host(host)
        });
        StmtKind::InPlace { host, is_expression: false, may_shadow: Vec::new(), keeps: Vec::new() }
    }

    fn attributed(&mut self, expr: &Expr, attributes: &Attributes, want: Want) -> tree::Expr {
        if attributes.is_conditional {
            if self.facts.has_commands(expr) || want != Want::Plain {
                return tree::Expr::Refused(self.refuse(Code::Unsupported, expr, CONDITIONAL));
            }
            return self.with(|here| here.within.conditional = true, |this| this.plain_host(expr));
        }
        match &attributes.graph {
            Some(attribute) => self.graph(attribute, expr, want),
            None => self.value(expr, want),
        }
    }

    fn graph(&mut self, attribute: &Attribute, expr: &Expr, want: Want) -> tree::Expr {
        let is_region =
            matches!(expr, Expr::Block(_) | Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_));
        if !is_region || !matches!(attribute.meta, syn::Meta::Path(_)) {
            self.refuse(Code::Unsupported, attribute, GRAPH_PLACE);
        } else if let Err((obstacle, reason)) = Segment::graph(self.facts, expr) {
            let message = format!(
                "this keeps the `#[graph]` on line {} from being one graph, because {reason}; move it \
                 out, or remove the attribute",
                Extent::of(attribute).line()
            );
            let refusal = self.refuse(Code::Unsupported, &obstacle, message);
            self.tables.refusals[refusal].lost = Some(Default::default());
        } else if !self.here.within.graph && !self.here.within.device_test {
            return self.anchored(&[], &[], |this| {
                let label = this.label();
                let body = this
                    .with(|here| here.within.graph = true, |this| this.value(expr, Want::Plain));
                tree::Expr::Graph(Box::new(Graph { label, body }))
            });
        }
        self.value(expr, want)
    }

    /// Whether there is a `#[cfg]` anywhere in some syntax.
    pub(super) fn has_cfg(&self, syntax: &impl ToTokens) -> bool {
        self.has_attributes && has_cfg(syntax.to_token_stream())
    }

    /// Whether the proof follows the control flow of an expression, in place of taking it as one
    /// piece of host code.
    pub(super) fn is_structured(&mut self, expr: &Expr) -> bool {
        let facts = self.facts;
        match bare(expr) {
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => {
                let touches = |part: &Expr| {
                    Path::of(part)
                        .is_some_and(|it| self.holds_buffers(it.base) && facts.touches(&it))
                };
                self.here.within.device_test
                    || facts.has_commands(expr)
                    || any_part(expr, touches) && self.trusts(Trust::Types)
            }
            Expr::Match(choice) if choice.arms.iter().any(|arm| arm.attrs.iter().any(is_cfg)) => {
                facts.has_commands(expr)
            }
            Expr::If(_) | Expr::Match(_) | Expr::Block(_) | Expr::Unsafe(_) => {
                let matters = |id: &BindingId| {
                    self.holds_buffers(*id) || (self.follows(*id) && self.is_changeable(*id))
                };
                self.here.within.device_test
                    || facts.has_commands(expr)
                    || any_part(expr, |part| {
                        is_exit(part) || is_panic(part) || macros::asserted(part).is_some()
                    })
                    || mentions(expr).iter().any(matters)
            }
            _ => false,
        }
    }

    /// Builds an expression that is a statement, or the last of a block.
    pub(super) fn value(&mut self, expr: &Expr, want: Want) -> tree::Expr {
        let is_structured = self.is_structured(expr);
        let is_followed = want != Want::Plain || is_structured;
        let inner = bare(expr);
        if let Some(attribute) = inner_cfg(inner).filter(|_| is_followed) {
            return tree::Expr::Refused(self.refuse(Code::Unsupported, attribute, CONDITIONAL));
        }
        let within = self.here.within;
        let is_demanded = within.graph || within.device_test || within.guarded_test;
        match inner {
            Expr::If(_) | Expr::While(_) | Expr::Loop(_)
                if want == Want::Plain
                    && Segment::stays_on_device(self.facts, inner, is_demanded) =>
            {
                self.device_test(inner)
            }
            Expr::If(branch) if is_followed => self.branch(branch, want),
            Expr::Match(choice) if is_followed => self.choice(choice, want),
            Expr::Block(block) if is_followed => self.labelled(block, want),
            Expr::Unsafe(block) if is_followed => {
                let (keyword, body) = (block.unsafe_token, self.block(&block.block, want, &[]));
                tree::Expr::Unsafe(keyword.span, Box::new(body))
            }
            Expr::Loop(repeat) if is_followed => self.endless(repeat, want),
            Expr::While(repeat) if is_structured => self.conditional_loop(repeat),
            Expr::ForLoop(repeat) if is_structured => self.counted_loop(repeat),
            _ if is_exit(inner) => self.exit(inner),
            _ if is_panic(inner) => tree::Expr::Panic(Box::new(self.plain_host(inner))),
            Expr::Macro(invocation)
                if want == Want::Plain
                    && let Some(assertion) = self.assertion(invocation) =>
            {
                assertion
            }
            _ if self.has_cfg(expr) && self.facts.has_commands(expr) => {
                tree::Expr::Refused(self.refuse(Code::Unsupported, expr, CONDITIONAL))
            }
            _ => self.leaf_value(expr, want),
        }
    }

    fn leaf_value(&mut self, expr: &Expr, want: Want) -> tree::Expr {
        match want {
            Want::Plain => self.simple(expr),
            Want::Outcome => self.outcome(expr),
            Want::Events => self.evaluating(&[expr], |this| tree::Expr::Events(this.events(expr))),
            Want::Number { is_usize } => self
                .evaluating(&[expr], |this| tree::Expr::Number(this.stored_number(expr, is_usize))),
        }
    }

    /// Builds a statement that evaluates these, which may be commands or marked places.
    pub(super) fn evaluating(
        &mut self,
        parts: &[&Expr],
        build: impl FnOnce(&mut Self) -> tree::Expr,
    ) -> tree::Expr {
        let host: Vec<_> = parts.iter().flat_map(|part| host_parts(self.facts, part)).collect();
        let uses: Vec<_> = parts.iter().map(|part| (*part, Usage::Value)).collect();
        self.anchored(&uses, &host, build)
    }

    /// A statement that is all host code.
    pub(super) fn plain_host(&mut self, expr: &Expr) -> tree::Expr {
        // The change of a scalar takes no time.
        let host = match bare(expr) {
            Expr::Assign(it) => vec![&*it.left, &*it.right],
            Expr::Binary(it) if form::is_assignment(it.op) => vec![&*it.left, &*it.right],
            _ => vec![expr],
        };
        self.anchored(&[(expr, Usage::Value)], &host, |this| tree::Expr::Host(this.host(expr)))
    }

    /// A statement with no control flow that the proof follows.
    fn simple(&mut self, expr: &Expr) -> tree::Expr {
        match self.facts.command(expr) {
            Some(command) if stands_alone(command.verb) => {
                self.evaluating(&[expr], |this| this.command(command))
            }
            Some(command) if command.verb == Verb::Record => {
                self.evaluating(&[expr], |this| tree::Expr::Events(this.events(expr)))
            }
            _ if !self.has_cfg(expr)
                && let Some(renaming) = self.rename(expr) =>
            {
                renaming
            }
            _ => self.plain_host(expr),
        }
    }
}

/// What a message points at for a statement: all of it, or the keyword of a long one.
fn head(stmt: &syn::Stmt) -> Extent {
    match stmt {
        syn::Stmt::Expr(
            expr @ (Expr::If(_)
            | Expr::Match(_)
            | Expr::ForLoop(_)
            | Expr::While(_)
            | Expr::Loop(_)),
            _,
        ) => Extent::at(Extent::of(expr).start),
        syn::Stmt::Expr(expr, _) => Extent::of_expr(expr),
        syn::Stmt::Local(local) if local.attrs.is_empty() => {
            Extent { start: local.let_token.span, end: local.semi_token.span }
        }
        syn::Stmt::Macro(invocation) => Extent::of(&invocation.mac),
        other => Extent::of(other),
    }
}

/// Whether a command may stand where its result is not followed.
pub fn stands_alone(verb: Verb) -> bool {
    verb.is_step()
        || matches!(
            verb,
            Verb::Sync
                | Verb::Wait
                | Verb::WaitPending
                | Verb::Test
                | Verb::Timestamp
                | Verb::Pending
        )
}

pub fn is_exit(expr: &Expr) -> bool {
    matches!(expr, Expr::Return(_) | Expr::Break(_) | Expr::Continue(_))
}

pub fn is_panic(expr: &Expr) -> bool {
    matches!(expr, Expr::Macro(it) if macros::standard(&it.mac) == Some(Standard::Diverging))
}
