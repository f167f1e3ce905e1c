//! Aliases that outlive what they were borrowed through.
//!
//! After `let w = &*p; p = q;` the alias `w` is still valid Rust, but no longer names what `p` does.
//! Where `p` owns its memory, rustc refuses such a use of `w` anyway.

use std::collections::{BTreeMap, BTreeSet};

use quote::ToTokens;
use syn::Expr;

use super::Lowering;
use super::exit::Frame;
use super::place::Target;
use crate::order::ir::LabelId;
use crate::pipeline::names::{BindingId, mentions};

#[derive(Default)]
pub struct Borrows {
    /// The aliases so far, each with the number of loops around the place where it was borrowed.
    depths: BTreeMap<BindingId, usize>,
    stale: BTreeSet<BindingId>,
}

impl Borrows {
    pub fn made(&mut self, alias: BindingId, depth: usize) {
        self.depths.insert(alias, depth);
    }
}

impl Lowering<'_> {
    /// The loops around this point, outermost first.
    pub(super) fn loops(&self) -> Vec<LabelId> {
        let label = |frame: &Frame| match frame {
            Frame::Exit(exit) if exit.is_loop => Some(exit.label),
            _ => None,
        };
        self.frames.iter().filter_map(label).collect()
    }

    /// Notes that host code may put something else in `target`, which is written as `place`.
    pub(super) fn may_repoint(&mut self, target: &Target, place: &impl ToTokens) {
        if self.borrows.depths.is_empty() {
            return;
        }
        let (aliases, written) = (&self.survey.aliases, mentions(place).first().copied());
        let loops = self.loops();
        for (id, depth) in &self.borrows.depths {
            let mut through = std::iter::successors(aliases.get(id), |it| aliases.get(&it.parent));
            let is_within = aliases.get(id).is_some_and(|it| it.shape.starts_with(&target.shape));
            if is_within && through.any(|alias| Some(alias.parent) == written) {
                self.borrows.stale.insert(*id);
                self.keys.repointed.extend(loops.get(*depth).map(|label| (label.0, *id)));
            }
        }
    }

    /// Starts a loop, whose later trips come after all of its body.
    pub(super) fn recall_repointed(&mut self, label: LabelId) {
        let repointed = self.keys.repointed.iter().filter(|(of, _)| *of == label.0);
        self.borrows.stale.extend(repointed.map(|(_, id)| *id));
    }

    pub(super) fn refuse_stale(&mut self, expr: &Expr) {
        let used = if self.borrows.stale.is_empty() { Vec::new() } else { mentions(expr) };
        if let Some(id) = used.into_iter().find(|id| self.borrows.stale.contains(id)) {
            let (name, parent) = (self.name_of(id), self.name_of(self.survey.aliases[&id].parent));
            let message = format!(
                "[escape] `{name}` was borrowed through `{parent}`, which may have been pointed \
                 elsewhere since; borrow it again after that change"
            );
            self.refuse(expr, message);
        }
    }
}
