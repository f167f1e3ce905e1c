//! What the checker says of a model, and what each of its findings calls for.

use std::collections::{BTreeMap, BTreeSet};

use crate::order::ir::{AccessId, Program, SiteId};
use crate::order::report::{Fault, Proviso, Report};
use crate::order::schedule::{check_variants, without_waits};
use crate::order::{self, Limit};
use crate::pipeline::facts::Facts;
use crate::pipeline::model::Model;
use crate::pipeline::model::outline::Swap;
use crate::pipeline::syntax::names::{Binding, BindingId};
use crate::pipeline::tree::{ArgumentId, GapId};

/// A report, with exactly what it is a report of.
pub struct Proof {
    program: Program,
    conditional_waits: Vec<(SiteId, Vec<ArgumentId>)>,
    pub report: Report,
}

impl Proof {
    pub fn of(model: &Model, is_auto: bool) -> Result<Self, Limit> {
        let report = if is_auto { check_scheduled(model)? } else { order::check(&model.program)? };
        Ok(Self {
            program: model.program.clone(),
            conditional_waits: model.conditional_waits.clone(),
            report,
        })
    }

    pub fn is_of(&self, model: &Model) -> bool {
        self.program == model.program && self.conditional_waits == model.conditional_waits
    }

    /// The gaps before host code that may be given a busy device buffer.
    pub fn exposures(&self, model: &Model) -> impl Iterator<Item = GapId> {
        let sites = self.report.exposures.iter().map(|site| model.site(*site));
        sites.filter(|site| !site.is_inert).map(|site| site.before)
    }

    fn unwritten_swaps<'m>(&self, model: &'m Model) -> Vec<&'m Swap> {
        model.swaps.iter().filter(|swap| self.report.unwritten_swaps.contains(&swap.site)).collect()
    }

    /// The variables whose unwritten memory a swap could show to code that the proof does not see.
    pub fn swapped_unwritten(&self, model: &Model) -> Vec<BindingId> {
        let swaps = self.unwritten_swaps(model);
        let is_exposed = swaps.iter().any(|swap| swap.is_exposed);
        swaps.iter().filter(|_| is_exposed).flat_map(|swap| swap.roots).collect()
    }

    /// The swaps that could do so with an `#[out]` parameter, which cannot be zeroed.
    pub fn swaps_out_into_field(&self, model: &Model) -> Vec<SiteId> {
        let swaps = self.unwritten_swaps(model);
        let moves_out = swaps.iter().any(|swap| swap.has_out);
        swaps.iter().filter(|swap| moves_out && swap.has_field).map(|swap| swap.site).collect()
    }
}

/// Checks a program for every way that its conditional host waits could be switched on.
fn check_scheduled(model: &Model) -> Result<Report, Limit> {
    let mut waits_of: BTreeMap<ArgumentId, BTreeSet<SiteId>> = BTreeMap::new();
    for (site, arguments) in &model.conditional_waits {
        arguments
            .iter()
            .for_each(|argument| _ = waits_of.entry(*argument).or_default().insert(*site));
    }
    let mut groups: BTreeMap<&BTreeSet<SiteId>, BTreeSet<AccessId>> = BTreeMap::new();
    for (id, mention) in (0..).zip(&model.mentions) {
        if let Some(waits) = mention.argument.and_then(|it| waits_of.get(&it)) {
            groups.entry(waits).or_default().insert(AccessId(id));
        }
    }
    let all: BTreeSet<_> = model.conditional_waits.iter().map(|(site, _)| *site).collect();
    let variant = |(on, accesses)| (without_waits(&model.program, &(&all - on)), accesses);
    let variants: Vec<_> = groups.into_iter().map(variant).collect();
    check_variants(&without_waits(&model.program, &all), &variants)
}

/// What keeps a fault from happening.
pub enum Discharge {
    /// The function does not compile.
    Reject,
    /// It compiles only if the proviso holds of the type of a step's argument, which makes `access`.
    Ask { argument: ArgumentId, proviso: Proviso, access: AccessId },
    /// The variable's memory is zeros from the start.
    Zero(Vec<BindingId>),
}

impl Discharge {
    pub fn of(fault: &Fault, model: &Model, facts: &Facts, bindings: &[Binding]) -> Self {
        let Some(proviso) = fault.unless else { return Self::Reject };
        let earlier = fault.earlier.as_ref().map(|earlier| earlier.access);
        let access = match proviso {
            Proviso::OutParameter => fault.access,
            Proviso::Atomic => None,
            Proviso::OnDevice | Proviso::OnHost => earlier,
            // Either variable would do, if both may be references. One that is `mut` is the likelier owner.
            Proviso::Owned => {
                let variable = |access: &AccessId| model.mention(*access).through;
                let candidates =
                    earlier.into_iter().chain(fault.access).filter(|it| variable(it).is_some());
                candidates.max_by_key(|it| variable(it).map(|id| bindings[id.0].changeable))
            }
        };
        let Some((access, mention)) = access.map(|access| (access, model.mention(access))) else {
            return Self::Reject;
        };
        let root = mention.shape.0;
        match mention.argument {
            // A method has no type of its name to say which parameters are `#[out]`.
            _ if proviso == Proviso::OutParameter && mention.is_for_method => {
                let (parameters, own): (Vec<_>, _) = swapped_with(root, model)
                    .into_iter()
                    .partition(|id| facts.parameters.contains_key(id));
                // Any other parameter comes written.
                if parameters.iter().any(|id| facts.parameters[id].out) {
                    Self::Reject
                } else {
                    Self::Zero(own)
                }
            }
            Some(argument) => Self::Ask { argument, proviso, access },
            None => Self::Reject,
        }
    }
}

/// A variable, and all whose buffers it may get by swaps.
fn swapped_with(root: BindingId, model: &Model) -> Vec<BindingId> {
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&known) = found.get(next) {
        let swaps = model.swaps.iter().filter(|swap| swap.roots.contains(&known));
        for other in swaps.flat_map(|swap| swap.roots) {
            if !found.contains(&other) {
                found.push(other);
            }
        }
        next += 1;
    }
    found
}
