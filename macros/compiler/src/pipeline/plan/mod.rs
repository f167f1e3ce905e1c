//! Has a tree checked, and adds to it all that the verdict depends on.
//!
//! Nothing here is trusted. The result is only a [`Draft`], and code comes only from a [`Plan`],
//! which only [`audit`] can make.

mod atomics;
mod audit;
mod proof;
mod schedule;
mod survey;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashSet;

pub use self::audit::{Plan, audit};
use self::proof::{Discharge, Proof};
use super::facts::Facts;
use super::model::{Model, model};
use super::report::{Code, Diagnostic, Finding, Wording};
use super::syntax::names::Binding;
use super::tree::{Act, GapId, Tree};
use crate::order::ir::StreamId;
use crate::order::report::{Fault, FaultKind, Proviso};
use crate::order::{Limit, is_task_graph};

/// A tree with its verdict written in.
pub struct Draft {
    pub tree: Tree,
    pub model: Model,
    proof: Proof,
    /// All that is reported, as data.
    pub findings: Vec<Finding>,
}

/// How good a verdict is. Less is better, in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    refusals: usize,
    faults: usize,
    /// The arguments that race unless they are atomic.
    atomics: usize,
    /// The faults that types may or may not excuse.
    doubts: usize,
    /// What makes anything wait that the user did not ask to.
    waits: usize,
}

impl Cost {
    /// The part of it that may keep a program from compiling.
    pub fn of_errors(self) -> Self {
        Self { waits: 0, ..self }
    }
}

pub fn draft(
    mut tree: Tree,
    facts: &Facts,
    bindings: &[Binding],
    gpu: &str,
) -> Result<Draft, Limit> {
    let (model, proof) = prove(&mut tree, facts, bindings)?;
    let (model, proof) = atomics::excuse(&mut tree, (&model, &proof), facts, bindings, gpu)
        .unwrap_or((model, proof));
    let findings = tree.tables.refusals.iter().map(|it| Finding::refusal(&it.refusal)).collect();

    let mut writer = Writer {
        tree: &mut tree,
        wording: Wording { model: &model, gpu, is_auto: facts.is_auto },
        findings,
    };
    writer.faults(&proof, facts, bindings);
    writer.swaps(&proof);
    writer.atomics();
    writer.warnings(&proof);
    for (gap, act) in
        proof.exposures(&model).map(|gap| (gap, Act::Expose)).chain(model.needs.iter().cloned())
    {
        writer.add(gap, act);
    }
    let findings = writer.findings;
    tree.additions.gaps.iter_mut().for_each(|acts| acts.sort_by_key(Act::stage));
    Ok(Draft { tree, model, proof, findings })
}

/// Has the tree checked, after scheduling it if it is `auto`.
fn prove(tree: &mut Tree, facts: &Facts, bindings: &[Binding]) -> Result<(Model, Proof), Limit> {
    let mut first = model(tree, facts, bindings);
    tree.additions.is_coarse = is_task_graph(&first.program);
    first.program.is_coarse = tree.additions.is_coarse;
    if facts.is_auto {
        schedule::add(tree, &first)?;
        first = model(tree, facts, bindings);
    }
    let mut proof = Proof::of(&first, facts.is_auto)?;
    let is_conflict = |fault: &Fault| fault.access.is_some() && fault.fix.is_some();
    if tree.additions.is_coarse && !facts.is_auto && proof.report.faults.iter().any(is_conflict) {
        (tree.additions.is_coarse, first.program.is_coarse) = (false, false);
        proof = Proof::of(&first, false)?;
    }
    Ok((first, proof))
}

impl Draft {
    /// Whether it has an error, whatever the types are.
    pub fn is_rejected(&self) -> bool {
        !self.tree.tables.refusals.is_empty() || !self.tree.additions.errors.is_empty()
    }

    pub fn cost(&self) -> Cost {
        let faults = &self.proof.report.faults;
        // That a buffer left busy at a return is on the device is true of nearly every correct program.
        let is_doubtful = |it: &&Fault| {
            it.unless.is_some_and(|unless| unless != Proviso::OnDevice || it.access.is_some())
        };
        let is_wait =
            |act: &&Act| matches!(act, Act::Record { .. } | Act::Wait { .. } | Act::Sync { .. });
        Cost {
            refusals: self.tree.tables.refusals.len(),
            faults: faults.iter().filter(|it| it.unless.is_none()).count(),
            atomics: self.tree.additions.atomics.len(),
            doubts: faults.iter().filter(is_doubtful).count(),
            waits: self.tree.additions.gaps.iter().flatten().filter(is_wait).count()
                + self.proof.report.exposures.len(),
        }
    }
}

struct Writer<'a> {
    tree: &'a mut Tree,
    wording: Wording<'a>,
    findings: Vec<Finding>,
}

impl Writer<'_> {
    fn add(&mut self, gap: GapId, act: Act) {
        let acts = &mut self.tree.additions.gaps[gap.0];
        if !acts.contains(&act) {
            acts.push(act);
        }
    }

    fn error(&mut self, diagnostic: Diagnostic) {
        self.findings.push(Finding::fault(&diagnostic, None));
        self.tree.additions.errors.push(diagnostic);
    }

    fn faults(&mut self, proof: &Proof, facts: &Facts, bindings: &[Binding]) {
        let model = self.wording.model;
        let mut worded = FxHashSet::default();
        for fault in &proof.report.faults {
            if follows_from_refusal(fault, self.tree, model) {
                continue;
            }
            match Discharge::of(fault, model, facts, bindings) {
                Discharge::Reject => self.error(self.wording.fault(fault, None)),
                Discharge::Zero(roots) => self.tree.additions.zeroed.extend(roots),
                Discharge::Ask { argument, proviso, access } => {
                    let asked = self.tree.additions.provisos.entry(argument).or_default();
                    if asked.iter().any(|(known, _)| *known == proviso) {
                        continue;
                    }
                    let mention = model.mention(access);
                    let diagnostic =
                        self.wording.fault(fault, mention.through.map(|id| bindings[id.0].shown()));
                    // Each argument answers for itself, but one place is worth only one finding.
                    if worded.insert((
                        fault.site,
                        proviso,
                        mention.name.clone(),
                        (proviso == Proviso::OutParameter).then_some(argument),
                    )) {
                        self.findings.push(Finding::fault(&diagnostic, Some(proviso)));
                    }
                    asked.push((proviso, diagnostic));
                }
            }
        }
    }

    /// Unwritten memory that a swap could leave where the proof does not see must be zeros.
    fn swaps(&mut self, proof: &Proof) {
        let model = self.wording.model;
        self.tree.additions.zeroed.extend(proof.swapped_unwritten(model));
        for site in proof.swaps_out_into_field(model) {
            self.error(Diagnostic {
                code: Code::UnwrittenRead,
                headline: "this swap may put an unwritten `#[out]` parameter in a field, where a destructor could read it".into(),
                label: String::new(),
                notes: vec!["write the parameter first, or copy to it instead".into()],
                advice: None,
                at: model.site(site).extent,
                other: None,
            });
        }
    }

    fn atomics(&mut self) {
        let mut worded = FxHashSet::default();
        for diagnostic in self.tree.additions.atomics.values() {
            if worded.insert((diagnostic.at.line(), &diagnostic.headline)) {
                self.findings.push(Finding::fault(diagnostic, Some(Proviso::Atomic)));
            }
        }
    }

    fn warnings(&mut self, proof: &Proof) {
        // Most arguments that would have to be atomic are not, and then the waits are needed.
        if !self.tree.tables.refusals.is_empty() || !self.tree.additions.atomics.is_empty() {
            return;
        }
        // Any wait may be there to pass that one on.
        if self.wording.model.waits_for_pending {
            return;
        }
        for needless in proof.report.needless.iter().filter(|it| it.if_on_device.is_empty()) {
            let site = self.wording.model.site(needless.site);
            if !site.may_be_needless {
                let finding = self.wording.needless(needless);
                self.add(site.before, Act::Warn(finding.headline.clone()));
                self.findings.push(finding);
            }
        }
    }
}

/// Whether a fault may be there only because a refused statement is missing from the program.
/// The refusal is an error already, so leaving the fault out accepts nothing.
fn follows_from_refusal(fault: &Fault, tree: &Tree, model: &Model) -> bool {
    if tree.tables.refusals.is_empty() {
        return false;
    }
    let is_on_later_trip =
        fault.earlier.as_ref().is_some_and(|earlier| earlier.trips_ago.is_some());
    let variable = |id: StreamId| model.streams.get(id.0 as usize).map(|stream| stream.variable);
    let streams = fault.stream.into_iter().chain(fault.earlier.as_ref().map(|it| it.stream));
    let involved: Vec<_> = match fault.kind {
        FaultKind::UnwrittenRead => {
            fault.access.map(|access| model.mention(access).shape.0).into_iter().collect()
        }
        _ => streams.filter_map(variable).collect(),
    };
    let mut before = tree
        .tables
        .refusals
        .iter()
        .filter(|it| is_on_later_trip || it.after <= model.site(fault.site).reached);
    before.any(|refused| {
        refused.lost.as_ref().is_none_or(|lost| involved.iter().any(|id| lost.contains(id)))
    })
}
