//! `if`, `match` and `let … else`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprIf, ExprMatch, Lit, Pat};

use super::Lowering;
use super::condition::{and, not};
use super::statement::Destination;
use crate::order::ir::{self, Cond, Op, SiteId};
use crate::pipeline::form::pattern_literal;
use crate::pipeline::names::{bare, hide, is_cfg};
use crate::pipeline::path::Path;
use crate::pipeline::purity::host_parts;
use crate::pipeline::segment::Segment;
use crate::pipeline::text::Extent;
use crate::pipeline::uses::{Usage, matched};

/// A `match` is a chain of branches, and a longer one than this is a tree of them.
const LONGEST_CHAIN: usize = 8;

/// One way through a branch.
pub struct Arm {
    pub body: Vec<ir::Stmt>,
    pub code: TokenStream,
    is_reachable: bool,
    has_unsent_steps: bool,
}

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

/// A block that holds one expression.
pub fn block_of(expr: &Expr) -> syn::Block {
    match expr {
        Expr::Block(block) if block.label.is_none() && block.attrs.is_empty() => {
            block.block.clone()
        }
        _ => syn::Block {
            brace_token: syn::token::Brace(Extent::of(expr).end),
            stmts: vec![syn::Stmt::Expr(expr.clone(), None)],
        },
    }
}

impl Lowering<'_> {
    /// Lowers one of several ways on from here.
    pub(super) fn arm(&mut self, lower: impl FnOnce(&mut Self) -> TokenStream) -> Arm {
        let before = (self.is_reachable, self.has_unsent_steps);
        let (body, _, code) = self.nested(|this| this.enclosed(lower));
        let arm = Arm {
            body,
            code,
            is_reachable: self.is_reachable,
            has_unsent_steps: self.has_unsent_steps,
        };
        (self.is_reachable, self.has_unsent_steps) = before;
        arm
    }

    fn rejoin<'r>(&mut self, arms: impl IntoIterator<Item = &'r Arm> + Clone) {
        self.is_reachable = arms.clone().into_iter().any(|arm| arm.is_reachable);
        self.has_unsent_steps = arms.into_iter().any(|arm| arm.has_unsent_steps);
    }

    fn join(&mut self, site: SiteId, cond: Cond, then: Arm, otherwise: Arm) -> [TokenStream; 2] {
        self.rejoin([&then, &otherwise]);
        self.out.push(ir::Stmt {
            site,
            op: Op::If { cond, then: then.body, otherwise: otherwise.body },
        });
        [then.code, otherwise.code]
    }

    fn otherwise(&mut self, branch: &ExprIf, destination: &Destination) -> Arm {
        self.arm(|this| match &branch.else_branch {
            Some((_, expr)) => this.block(&block_of(expr), destination, |_| TokenStream::new()),
            None => TokenStream::new(),
        })
    }

    pub(super) fn branch(&mut self, branch: &ExprIf, destination: &Destination) -> TokenStream {
        let whole = Expr::If(branch.clone());
        if matches!(destination, Destination::Plain) && Segment::is_device_test(self.survey, &whole)
        {
            return self.device_branch(branch);
        }
        let tests = patterns(&branch.cond);
        self.begin(&[&branch.cond], &host_parts(self.survey, &branch.cond));
        let (cond, test) = self.condition(&branch.cond);
        let site = self.site();
        let then = self.arm(|this| {
            this.block(&branch.then_branch, destination, |this| {
                tests.iter().map(|it| this.bind_pattern(it)).collect()
            })
        });
        let otherwise = self.otherwise(branch, destination);
        let [then, otherwise] = self.join(site, cond, then, otherwise);
        let (keyword, otherwise) =
            (branch.if_token, (!otherwise.is_empty()).then(|| quote!(else #otherwise)));
        Self::followed_by(quote!(#keyword #test #then #otherwise), &self.after(site))
    }

    /// `if s.test(&flag)` with no trip to the host: both bodies are recorded.
    fn device_branch(&mut self, branch: &ExprIf) -> TokenStream {
        let (begin, stream) = self.open_test(&branch.cond, "begin_if");
        let site = self.site();
        self.outline.tests.push(site);
        let outer = std::mem::replace(&mut self.within.device_test, true);
        let then = self.arm(|this| {
            this.block(&branch.then_branch, &Destination::Plain, |_| TokenStream::new())
        });
        let otherwise = self.otherwise(branch, &Destination::Plain);
        self.within.device_test = outer;
        let [then, otherwise] = self.join(site, Cond::Unknown, then, otherwise);
        let otherwise =
            (!otherwise.is_empty()).then(|| quote!(__rt::Stream::begin_else(#stream)?; #otherwise));
        let after = self.after(site);
        quote!({ #begin #then #otherwise __rt::Stream::end_test(#stream)?; #after })
    }

    /// Lowers the test of a body that is recorded. Returns the code that opens the body, and the
    /// stream.
    pub(super) fn open_test(
        &mut self,
        condition: &Expr,
        method: &str,
    ) -> (TokenStream, TokenStream) {
        self.begin(&[condition], &[]);
        let Some(command) = self.survey.command(condition) else { return Default::default() };
        let stream = self.fresh_name("stream");
        let opened =
            self.validate(command).and_then(|_| self.step(command, Some((method, &stream))));
        let code = opened.unwrap_or_else(|error| {
            self.prelude.extend(quote!(let #stream = #error;));
            error
        });
        (quote!(#code;), quote!(#stream))
    }

    /// The `else` of a `let`, which rustc confirms never to go on.
    pub(super) fn diverging(&mut self, block: &Expr) -> TokenStream {
        let site = self.site();
        let then = self.arm(|this| {
            let code = this.block(&block_of(block), &Destination::Plain, |_| TokenStream::new());
            this.fail();
            code
        });
        let otherwise = self.arm(|_| TokenStream::new());
        let [code, _] = self.join(site, Cond::Unknown, then, otherwise);
        code
    }

    pub(super) fn choice(&mut self, choice: &ExprMatch, destination: &Destination) -> TokenStream {
        if let Some(arm) = choice.arms.iter().find(|arm| arm.attrs.iter().any(is_cfg)) {
            return self.refuse(arm, super::statement::CONDITIONAL);
        }
        let (patterns, guards): (Vec<&Pat>, Vec<Option<&Expr>>) = (choice.arms.iter())
            .map(|arm| match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            })
            .unzip();
        // No step comes between the guards, so the proof takes them all with the scrutinee.
        let host: Vec<_> = guards.iter().flatten().copied().chain([&*choice.expr]).collect();
        self.begin(&[], &host);
        let usage = matched(patterns.iter().copied());
        self.note_changes(
            guards.iter().flatten().map(|it| (*it, Usage::Value)).chain([(&*choice.expr, usage)]),
        );
        let (conditions, scrutinee) = self.tests(&choice.expr, &patterns);
        let mut tests = Vec::new();
        let mut heads = Vec::new();
        for ((pattern, guard), matches) in patterns.iter().zip(guards).zip(conditions) {
            let (holds, code) = guard.map(|guard| self.condition(guard)).unzip();
            tests.push(and(matches, holds.unwrap_or(Cond::Const(true))));
            heads.push(code.map_or_else(|| quote!(#pattern), |guard| quote!(#pattern if #guard)));
        }
        let mut lowered = Vec::new();
        let is_chain = choice.arms.len() <= LONGEST_CHAIN;
        let arms: Vec<_> = choice
            .arms
            .iter()
            .zip(tests)
            .map(|(arm, test)| (arm, if is_chain { test } else { Cond::Unknown }))
            .collect();
        self.arms(&arms, is_chain, destination, &mut lowered);
        let arms = choice.arms.iter().zip(heads).zip(lowered).map(|((arm, head), body)| {
            let attributes = &arm.attrs;
            quote!(#(#attributes)* #head => #body)
        });
        let keyword = choice.match_token;
        quote!(#keyword #scrutinee { #(#arms)* })
    }

    /// When each pattern matches, as far as the proof can tell, and the scrutinee's code.
    fn tests(&mut self, scrutinee: &Expr, patterns: &[&Pat]) -> (Vec<Cond>, TokenStream) {
        let kind = patterns.iter().find_map(|pattern| pattern_literal(pattern));
        let is_plain = patterns.iter().all(|it| matches!(it, Pat::Lit(_) | Pat::Wild(_)));
        // A literal pattern also matches through `&mut`, behind which the value can change.
        let confirmed = |kind, code| match Path::of(scrutinee) {
            Some(_) => quote_spanned!(hide(scrutinee.span())=> __rt::#kind(#code)),
            None => code,
        };
        let (number, truth, code) =
            match kind.filter(|_| is_plain && !matches!(bare(scrutinee), Expr::Let(_))) {
                Some(Lit::Int(_)) => {
                    let (number, code) = self.number(scrutinee, false);
                    (Some(number), None, confirmed(quote!(integer), code))
                }
                Some(Lit::Bool(_)) => {
                    let (truth, code) = self.condition(scrutinee);
                    (None, Some(truth), confirmed(quote!(primitive), code))
                }
                _ => (None, None, self.scrutinee(scrutinee, patterns)),
            };
        let test = |pattern: &&Pat| match (pattern_literal(pattern), &number, &truth) {
            (Some(Lit::Int(int)), Some(number), _) => int
                .base10_parse()
                .map_or(Cond::Unknown, |it| Cond::Equal(number.clone(), ir::Expr::Const(it))),
            (Some(Lit::Bool(it)), _, Some(truth)) => {
                if it.value {
                    truth.clone()
                } else {
                    not(truth.clone())
                }
            }
            _ if matches!(pattern, Pat::Wild(_)) => Cond::Const(true),
            _ => Cond::Unknown,
        };
        (patterns.iter().map(test).collect(), code)
    }

    /// Lowers arms as nested branches. The last is taken when no other is.
    fn arms(
        &mut self,
        arms: &[(&syn::Arm, Cond)],
        is_chain: bool,
        destination: &Destination,
        codes: &mut Vec<TokenStream>,
    ) {
        let (first, rest) = match arms {
            [] => return self.fail(),
            [(arm, _)] => {
                let enter = |this: &mut Self| this.bind_pattern(&arm.pat);
                return codes.push(self.block(&block_of(&arm.body), destination, enter));
            }
            _ => arms.split_at(if is_chain { 1 } else { arms.len() / 2 }),
        };
        // What the verdict puts around an inner branch goes around each of its arms.
        let start = codes.len();
        let (before, site) = self.apart(Self::site);
        let [then, otherwise] = [first, rest].map(|part| {
            self.arm(|this| {
                this.arms(part, is_chain, destination, codes);
                TokenStream::new()
            })
        });
        self.join(site, first[0].1.clone(), then, otherwise);
        let after = self.after(site);
        for code in codes[start..].iter_mut().filter(|_| !before.is_empty() || !after.is_empty()) {
            let body = Self::followed_by(std::mem::take(code), &after);
            *code = quote!({ #before #body });
        }
    }
}
