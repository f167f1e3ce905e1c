//! The last word on a tree, before it becomes code.
//!
//! The audit takes nothing from the phases before it but the tree and the checker's report. It
//! makes the model again, from the tree as it will be emitted, and demands that
//!
//! 1. this is the very program that was checked;
//! 2. each fault in the report is an error, or a question to rustc at the argument that decides it;
//! 3. each gap holds all that the model and the report need there, in an order that is safe;
//! 4. no node hides a use of memory, and no body for the device has an effect (`survey`).

use super::proof::Discharge;
use super::{Draft, survey};
use crate::pipeline::facts::Facts;
use crate::pipeline::model::model;
use crate::pipeline::syntax::names::Binding;
use crate::pipeline::tree::{Act, Tree};

/// A tree that has passed the audit.
pub struct Plan<'d>(&'d Tree);

impl Plan<'_> {
    pub fn tree(&self) -> &Tree {
        self.0
    }
}

/// Why a tree did not pass. Each is a fault of the macro, and none of the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    /// The tree does not mean the program that was checked.
    Unchecked,
    /// Nothing keeps a fault from happening.
    OpenFault,
    MissingAct,
    /// Something that can fail comes after a guard is disarmed.
    MisplacedAct,
    /// Code names a buffer, a stream or an event that the model does not see it use.
    HiddenUse,
    /// A body that stays on the device holds something that the host must do.
    EffectOnDevice,
}

pub fn audit<'d>(
    draft: &'d Draft,
    facts: &Facts,
    bindings: &[Binding],
) -> Result<Plan<'d>, Objection> {
    let (tree, proof) = (&draft.tree, &draft.proof);
    let (additions, model) = (&tree.additions, model(tree, facts, bindings));
    // Such a function never runs, and its code is only there for rustc's other messages.
    if draft.is_rejected() {
        return Ok(Plan(tree));
    }
    if !proof.is_of(&model) {
        return Err(Objection::Unchecked);
    }

    let is_discharged = |fault| match Discharge::of(fault, &model, facts, bindings) {
        Discharge::Reject => false,
        Discharge::Zero(roots) => roots.iter().all(|root| additions.zeroed.contains(root)),
        Discharge::Ask { argument, proviso, .. } => additions
            .provisos
            .get(&argument)
            .is_some_and(|asked| asked.iter().any(|(it, _)| *it == proviso)),
    };
    if !proof.report.faults.iter().all(is_discharged)
        || !proof.swapped_unwritten(&model).iter().all(|root| additions.zeroed.contains(root))
        || !proof.swaps_out_into_field(&model).is_empty()
    {
        return Err(Objection::OpenFault);
    }

    let mut needs =
        proof.exposures(&model).map(|gap| (gap, Act::Expose)).chain(model.needs.iter().cloned());
    if !needs.all(|(gap, act)| additions.gaps[gap.0].contains(&act)) {
        return Err(Objection::MissingAct);
    }
    let is_unasked = |(gap, act): (usize, &Act)| {
        matches!(act, Act::Disarm(_) | Act::Discard(_) | Act::Finish)
            && !model.needs.iter().any(|(at, it)| at.0 == gap && it == act)
    };
    let mut acts = additions
        .gaps
        .iter()
        .enumerate()
        .flat_map(|(gap, acts)| acts.iter().map(move |act| (gap, act)));
    if acts.any(is_unasked) || !additions.gaps.iter().all(|acts| acts.is_sorted_by_key(Act::stage))
    {
        return Err(Objection::MisplacedAct);
    }

    survey::inspect(tree, facts)?;
    Ok(Plan(tree))
}
