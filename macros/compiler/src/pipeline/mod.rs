//! `#[gpu_pipeline]`: from a function's source to checked calls of the run time.
//!
//! ```text
//! tokens ─ syntax ─▶ facts ─ build ─▶ Tree ─ model ─▶ Program ─ order ─▶ Report
//!                                      │                                   │
//!                                      └───────────── plan ◀───────────────┘
//!                                                      │
//!                                                    Draft ─ audit ─▶ Plan ─ emit ─▶ tokens
//! ```

mod build;
mod closures;
mod companion;
mod diagram;
mod emit;
mod facts;
mod for_each;
mod lists;
mod model;
mod naming;
mod options;
mod plan;
mod report;
mod signature;
mod syntax;
mod tree;
mod untyped;

use proc_macro2::TokenStream;
use rustc_hash::FxHashSet;
use syn::ItemFn;

use self::build::{Subject, Trust};
use self::companion::Companion;
use self::facts::Facts;
use self::options::Options;
use self::plan::{Cost, Draft, Plan};
use self::report::Refusal;
pub use self::report::{Advice, Code, Finding, Position};
use self::syntax::glance::Glance;
use self::syntax::names::{Binding, BindingId};
use self::syntax::verbatim::Originals;
use self::syntax::{attributes, groups, resolve, shadowing, text, visible};
use crate::order::Limit;

/// Expands `#[gpu_pipeline(arguments)] item`. A rejected function keeps its signature, so that its
/// callers get no errors of their own.
pub fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let code = |(resolved, draft): (Resolved, Draft)| {
        let mut code = emit::function(&resolved, &resolved.audit(&draft)?);
        let diagram =
            |name| diagram::constant(name, &resolved.function, &draft.model, resolved.options.auto);
        code.extend(resolved.options.diagram.as_ref().map(diagram));
        Ok(code)
    };
    compile(arguments, &item).and_then(code).unwrap_or_else(|refusal| {
        let error = refusal.to_compile_error();
        parse(item).map_or(error.clone(), |(function, _)| emit::stand_in(&function, error))
    })
}

/// What [`expand`] would have rustc report, as data.
pub fn diagnose(arguments: TokenStream, item: TokenStream) -> Vec<Finding> {
    let findings = |(resolved, draft): (Resolved, Draft)| {
        resolved.audit(&draft)?;
        Ok(draft.findings)
    };
    compile(arguments, &item)
        .and_then(findings)
        .unwrap_or_else(|refusal| vec![Finding::refusal(&refusal)])
}

/// An error means that there is no verdict.
fn compile(arguments: TokenStream, item: &TokenStream) -> Result<(Resolved, Draft), Refusal> {
    let attempt = |unfollowed: &[BindingId]| {
        let mut resolved = Resolved::new(arguments.clone(), item, unfollowed)?;
        let draft = resolved.best_draft().map_err(|limit| resolved.too_large(limit))?;
        Ok::<_, Refusal>((resolved, draft))
    };
    let (mut resolved, mut draft) = attempt(&[])?;
    // Only `build` finds out which loops it can follow. The borrows of the others are untraced.
    if !draft.tree.tables.lost_aliases.is_empty() {
        (resolved, draft) = attempt(&draft.tree.tables.lost_aliases)?;
    }
    Ok((resolved, draft))
}

fn parse(item: TokenStream) -> Result<(ItemFn, Glance), Refusal> {
    crate::nesting::check(&item).map_err(|error| Refusal::unsupported(error.span(), &error))?;
    let glance = Glance::of(item.clone());
    if let Some(span) = glance.reserved {
        return Err(Refusal::unsupported(span, "the macro reserves this name; choose another"));
    }
    let item = if glance.has_invisible_groups { groups::make_visible(item) } else { item };
    syn::parse2(item).map(|function| (function, glance)).map_err(|error| {
        Refusal::unsupported(error.span(), format!("a pipeline is a function with a body: {error}"))
    })
}

/// A function whose variables are told apart, and known for what they are to the proof.
struct Resolved {
    function: ItemFn,
    options: Options,
    companion: Companion,
    bindings: Vec<Binding>,
    facts: Facts,
    /// The variables that the proof depends on. Only the expansion may name them, unless they are `visible`.
    hidden: FxHashSet<BindingId>,
    visible: FxHashSet<BindingId>,
    has_unknown_code: bool,
    /// See [`Subject::macros_are_expressions`].
    macros_are_expressions: bool,
    originals: Originals,
    has_attributes: bool,
    /// The function has `#[allow(needless_sync)]`.
    may_be_needless: bool,
}

impl Resolved {
    fn new(
        arguments: TokenStream,
        item: &TokenStream,
        unfollowed: &[BindingId],
    ) -> Result<Self, Refusal> {
        let (mut function, glance) = parse(item.clone())?;
        crate::nesting::check(&arguments)
            .map_err(|error| Refusal::unsupported(error.span(), &error))?;
        let options = Options::parse(arguments)?;
        let mut resolution = resolve::resolve(&mut function);
        for id in unfollowed {
            resolution.bindings.get_mut(id.0).into_iter().for_each(|it| it.is_unfollowed = true);
        }
        let mut facts = Facts::of(&function, &resolution.bindings, options.auto);
        if lists::spell_as_followed(&mut function.block, &facts, &mut resolution.bindings) {
            facts = Facts::of(&function, &resolution.bindings, options.auto);
        }
        if for_each::spell_as_loops(&mut function.block, &facts) {
            facts = Facts::of(&function, &resolution.bindings, options.auto);
        }
        let calls_twins = closures::supply_checks(&mut function.block, &facts);
        if naming::name_operands(&mut function.block, &facts, &mut resolution.bindings)
            || calls_twins
        {
            facts =
                Facts { calls_twins, ..Facts::of(&function, &resolution.bindings, options.auto) };
        }
        untyped::ask_about_traits(&mut function.block, &facts);
        let hidden = shadowing::close_over(facts.hidden(), &resolution);
        let allowances: Vec<_> =
            function.attrs.iter_mut().map(attributes::take_allowance).collect();
        let (has_attributes, may_be_needless) =
            (glance.may_have_attributes, allowances.contains(&true));
        let resolved = Self {
            companion: Companion::of(&function, glance, &options, &facts)?,
            function,
            options,
            bindings: resolution.bindings,
            facts,
            hidden,
            visible: FxHashSet::default(),
            macros_are_expressions: false,
            has_unknown_code: resolution.has_unknown_code,
            originals: if glance.may_call_macros {
                Originals::of(item.clone())
            } else {
                Originals::default()
            },
            has_attributes,
            may_be_needless,
        };

        if resolved.facts.steps > Limit::STEPS {
            return Err(resolved.too_large(Limit::Steps));
        }
        signature::validate(&resolved.function, &resolved.facts, &resolved.bindings)?;
        shadowing::refuse_conditional(&resolved.bindings, &resolved.hidden)?;
        Ok(resolved)
    }

    fn audit<'d>(&self, draft: &'d Draft) -> Result<Plan<'d>, Refusal> {
        plan::audit(draft, &self.facts, &self.bindings).map_err(|objection| {
            let message = format!(
                "the macro's audit does not pass its own output for this function ({objection:?}); that is a \
                 fault of gpu-pipeline, so please report it"
            );
            Refusal::unsupported(self.function.sig.ident.span(), message)
        })
    }

    fn too_large(&self, limit: Limit) -> Refusal {
        let message = format!("this pipeline is too large to check: {limit}; split it with `run`");
        Refusal::unsupported(self.function.sig.ident.span(), message)
    }

    /// The draft at one level of trust, and the next level that would give another.
    fn draft(&self, trust: Trust, bindings: &[Binding]) -> (Result<Draft, Limit>, Option<Trust>) {
        let Self { function, facts, has_attributes, may_be_needless, .. } = self;
        let (has_attributes, may_be_needless) = (*has_attributes, *may_be_needless);
        let tracks_caller = function.attrs.iter().any(|it| it.path().is_ident("track_caller"));
        let (tree, wanted) = build::build(
            Subject {
                body: &function.block,
                bindings,
                facts,
                visible: &self.visible,
                macros_are_expressions: self.macros_are_expressions,
                may_be_needless,
                has_attributes,
                tracks_caller,
                is_recordable: self.companion.is_recordable(),
            },
            trust,
        );
        (plan::draft(tree, facts, bindings, &text::text(&facts.gpus[0].expr)), wanted)
    }

    /// Assumes more only where that gives a better verdict. Leaves `self` as that draft took it.
    fn best_draft(&mut self) -> Result<Draft, Limit> {
        let mut best = self.least_trusting()?;
        if best.0.tree.tables.has_leaks && best.0.cost().of_errors() > Cost::default() {
            self.macros_are_expressions = true;
            match self.least_trusting() {
                Ok(other) if other.0.cost().of_errors() < best.0.cost().of_errors() => best = other,
                _ => self.macros_are_expressions = false,
            }
        }
        let (best, trust) = best;
        self.bindings = build::bindings_at(trust, &self.bindings, &self.facts);
        Ok(self.with_visible(&best, trust).unwrap_or(best))
    }

    /// The draft at the least trust that gives the best verdict.
    fn least_trusting(&self) -> Result<(Draft, Trust), Limit> {
        let bindings = build::bindings_at(Trust::Little, &self.bindings, &self.facts);
        let (first, mut wanted) = self.draft(Trust::Little, &bindings);
        let (mut best, mut level) = (first?, Trust::Little);
        while let Some(trust) = wanted.filter(|_| best.cost() > Cost::default()) {
            let (draft, next) = self.draft(trust, &self.bindings);
            if let Some(better) = draft.ok().filter(|it| it.cost() < best.cost()) {
                (best, level) = (better, trust);
            }
            wanted = next;
        }
        Ok((best, level))
    }

    /// The same draft with the variables that macros are given left visible, if its verdict is no worse.
    fn with_visible(&mut self, draft: &Draft, trust: Trust) -> Option<Draft> {
        let shown = &draft.tree.tables.shown;
        if shown.is_empty() || self.has_unknown_code || draft.is_rejected() {
            return None;
        }
        let is_candidate =
            |id: &BindingId| self.hidden.contains(id) && !self.facts.handles.contains_key(id);
        let candidates = shown.iter().copied().filter(is_candidate);
        self.visible = visible::choose(candidates, &self.bindings, &self.function.block);
        if self.visible.is_empty() {
            return None;
        }
        let other = self.draft(trust, &self.bindings).0.ok().filter(|it| it.cost() <= draft.cost());
        if other.is_none() {
            self.visible.clear();
        }
        other
    }
}
