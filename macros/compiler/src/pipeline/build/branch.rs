//! `if`, `match`, assertions, and tests on the device.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit::Visit;
use syn::{BinOp, Expr, ExprIf, ExprMatch, Lit, Pat};

use super::statement::CONDITIONAL;
use super::{Builder, Want};
use crate::pipeline::facts::effort::host_parts;
use crate::pipeline::facts::segment::{final_test, has_run};
use crate::pipeline::report::Code;
use crate::pipeline::syntax::form::pattern_literal;
use crate::pipeline::syntax::macros;
use crate::pipeline::syntax::names::{bare, hide, is_cfg, mentions};
use crate::pipeline::syntax::path::Path;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::syntax::uses::{Usage, matched};
use crate::pipeline::tree::{
    self, Arm, Assert, Block, Condition, DeviceTest, If, Match, Matches, NumberType, TestForm,
};

/// The patterns of the `let`s in a condition.
fn patterns(condition: &Expr) -> Vec<&Pat> {
    match condition {
        Expr::Let(test) => vec![&test.pat],
        Expr::Binary(it) if matches!(it.op, BinOp::And(_)) => {
            [patterns(&it.left), patterns(&it.right)].concat()
        }
        _ => Vec::new(),
    }
}

impl Builder<'_> {
    /// A block that holds one expression.
    pub(super) fn block_of(&mut self, expr: &Expr, want: Want, patterns: &[&Pat]) -> Block {
        match expr {
            Expr::Block(it) if it.label.is_none() && it.attrs.is_empty() => {
                self.block(&it.block, want, patterns)
            }
            _ => {
                let braces = syn::token::Brace(hide(Extent::of(expr).end));
                self.statements(&[syn::Stmt::Expr(expr.clone(), None)], braces, want, patterns)
            }
        }
    }

    fn otherwise(&mut self, branch: &ExprIf, want: Want) -> Option<Block> {
        branch.else_branch.as_ref().map(|(_, expr)| self.block_of(expr, want, &[]))
    }

    pub(super) fn branch(&mut self, branch: &ExprIf, want: Want) -> tree::Expr {
        self.evaluating(&[&branch.cond], |this| {
            let condition = this.condition(&branch.cond);
            let then = this.block(&branch.then_branch, want, &patterns(&branch.cond));
            let otherwise = this.otherwise(branch, want);
            tree::Expr::If(Box::new(If {
                keyword: branch.if_token.span,
                condition,
                then,
                otherwise,
            }))
        })
    }

    /// An `if` or a loop of which `Segment::stays_on_device` holds.
    pub(super) fn device_test(&mut self, expr: &Expr) -> tree::Expr {
        let (condition, stmts, braces) = match expr {
            Expr::If(it) => (&*it.cond, &it.then_branch.stmts[..], it.then_branch.brace_token),
            Expr::While(it) => (&*it.cond, &it.body.stmts[..], it.body.brace_token),
            Expr::Loop(it) if let Some((rest, test)) = final_test(it) => {
                (test, rest, it.body.brace_token)
            }
            _ => return self.plain_host(expr),
        };
        let Some(command) = self.facts.command(condition) else { return self.plain_host(expr) };
        // A body with a `run` may well need the host, so it is not refused for its types.
        let is_guarded = has_run(self.facts, expr);
        let build = |this: &mut Self| {
            let (label, gaps) = (this.label(), [this.gap(), this.gap(), this.gap()]);
            let test = match this.step(command) {
                Ok(step) => step,
                Err(refusal) => return tree::Expr::Refused(refusal),
            };
            let within = &mut this.here.within;
            (within.device_test, within.guarded_test, within.guarded) =
                (!is_guarded, is_guarded, is_guarded);
            let body = this.statements(stmts, braces, Want::Plain, &[]);
            let form = match expr {
                Expr::If(branch) => {
                    TestForm::If { otherwise: this.otherwise(branch, Want::Plain).map(Box::new) }
                }
                Expr::While(_) => TestForm::While,
                _ => TestForm::DoWhile,
            };
            tree::Expr::DeviceTest(Box::new(DeviceTest {
                label,
                test,
                gaps,
                at: Extent::of(condition),
                form,
                body,
                is_guarded,
            }))
        };
        self.with(
            |here| here.within.device_test = true,
            |this| this.anchored(&[(condition, Usage::Value)], &[], build),
        )
    }

    pub(super) fn choice(&mut self, choice: &ExprMatch, want: Want) -> tree::Expr {
        if let Some(arm) = choice.arms.iter().find(|arm| arm.attrs.iter().any(is_cfg)) {
            return tree::Expr::Refused(self.refuse(Code::Unsupported, arm, CONDITIONAL));
        }
        let (heads, guards): (Vec<&Pat>, Vec<Option<&Expr>>) = (choice.arms.iter())
            .map(|arm| match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            })
            .unzip();
        for (pattern, guard) in heads.iter().zip(&guards) {
            let Some(guard) = guard.filter(|_| has_alternatives(pattern)) else { continue };
            if self.facts.has_commands(guard)
                || mentions(guard).iter().any(|id| self.facts.handles.contains_key(id))
            {
                let message = "Rust may evaluate this guard once for each alternative of its pattern; give each alternative an arm of its own";
                return tree::Expr::Refused(self.refuse(Code::Unsupported, guard, message));
            }
        }
        // No step comes between the guards, so the proof takes them all with the scrutinee.
        let mut uses: Vec<_> =
            guards.iter().flatten().map(|guard| (*guard, Usage::Value)).collect();
        uses.push((&choice.expr, matched(heads.iter().copied())));
        let host: Vec<_> = uses.iter().flat_map(|(part, _)| host_parts(self.facts, part)).collect();
        self.anchored(&uses, &host, |this| {
            let scrutinee = this.tested(&choice.expr, &heads);
            let scrutinee = this.after_checks(scrutinee, &heads);
            let conditions: Vec<_> =
                guards.iter().map(|guard| guard.map(|it| this.condition(it))).collect();
            let mut arms = Vec::new();
            for (((arm, pattern), guard), written) in
                choice.arms.iter().zip(&heads).zip(conditions).zip(&guards)
            {
                let attributes = &arm.attrs;
                let declared = [vec![*pattern], written.map(patterns).unwrap_or_default()].concat();
                let body = this.block_of(&arm.body, want, &declared);
                arms.push(Arm {
                    head: quote!(#(#attributes)* #pattern),
                    matches: matches(pattern),
                    guard,
                    body,
                });
            }
            tree::Expr::Match(Box::new(Match { keyword: choice.match_token.span, scrutinee, arms }))
        })
    }

    /// What a `match` looks at.
    fn tested(&mut self, scrutinee: &Expr, patterns: &[&Pat]) -> tree::Expr {
        let is_plain = patterns.iter().all(|it| matches!(it, Pat::Lit(_) | Pat::Wild(_)));
        let literal = patterns.iter().find_map(|pattern| pattern_literal(pattern));
        match literal.filter(|_| is_plain && !matches!(bare(scrutinee), Expr::Let(_))) {
            Some(Lit::Int(_)) => {
                let mut number = self.number(scrutinee, false);
                // A literal pattern also matches through `&mut`, behind which the value can change.
                if Path::of(scrutinee).is_some() {
                    number.confirm = number.confirm.or(Some(NumberType::Integer));
                }
                tree::Expr::Number(number)
            }
            Some(Lit::Bool(_)) => tree::Expr::Condition(Box::new(self.condition(scrutinee))),
            _ => self.scrutinee(scrutinee, patterns),
        }
    }

    /// An assertion tells the proof its claim, where that is one that it can use.
    pub(super) fn assertion(&mut self, invocation: &syn::ExprMacro) -> Option<tree::Expr> {
        let (whole, mac) = (Expr::Macro(invocation.clone()), &invocation.mac);
        let claim = macros::asserted(&whole)?;
        if !self.trusts_macro(mac) || self.facts.has_commands(&claim) {
            return None;
        }
        let name = mac.path.segments.last()?.ident.clone();
        let is_pair = name != "assert";
        let arguments = macros::arguments(mac)?.exprs;
        let message = arguments.get(1 + usize::from(is_pair)..).filter(|it| !it.is_empty());
        let message: Option<Expr> =
            message.map(|parts| syn::parse_quote!(std::format_args!(#(#parts),*)));
        let host: Vec<_> = message.iter().chain([&claim]).collect();
        Some(self.anchored(&[(&whole, Usage::Value)], &host, |this| {
            let followed = match &claim {
                Expr::Binary(pair) if is_pair => this.integer_comparison(pair),
                _ => Some(this.condition(&claim)),
            };
            let Some(condition) = followed else { return tree::Expr::Host(this.host(&whole)) };
            let text =
                if is_pair { TokenStream::new() } else { macros::failure_message(&claim, mac) };
            let message = message.as_ref().map(|it| this.host(it));
            let claim: Condition = condition;
            tree::Expr::Assert(Box::new(Assert { name, claim, is_pair, message, text }))
        }))
    }
}

fn has_alternatives(pattern: &Pat) -> bool {
    struct Search(bool);

    impl Visit<'_> for Search {
        fn visit_pat_or(&mut self, _: &syn::PatOr) {
            self.0 = true;
        }
    }

    let mut search = Search(false);
    search.visit_pat(pattern);
    search.0
}

fn matches(pattern: &Pat) -> Matches {
    match pattern_literal(pattern) {
        Some(Lit::Int(int)) => int.base10_parse().map_or(Matches::Unknown, Matches::Integer),
        Some(Lit::Bool(truth)) => Matches::Truth(truth.value),
        _ if matches!(pattern, Pat::Wild(_)) => Matches::Anything,
        _ => Matches::Unknown,
    }
}
