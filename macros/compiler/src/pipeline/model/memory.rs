//! Places, and the lives of the buffers in them.

use std::collections::BTreeSet;

use super::control::Owned;
use super::numbers::{Bounds, ZERO};
use super::outline::{Mention, Swap};
use super::target::{Target, root_id};
use super::{Destination, Modeller};
use crate::order::ir::{self, Access, AccessId, FieldId, Memory, Mode, Op};
use crate::pipeline::syntax::alias::Take;
use crate::pipeline::syntax::form::Verb;
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{
    Act, Allocation, Hop, How, Key, Place, Rename, Replacement, Scrutinee, Use,
};

/// An allocation whose lengths have been evaluated.
pub enum Made {
    Buffer { len: ir::Expr, is_written: bool },
    Literal(Vec<(Option<String>, Made)>),
    Other,
}

impl Modeller<'_> {
    pub(super) fn parameters(&mut self) {
        let mut parameters: Vec<_> = self.facts.parameters.iter().collect();
        parameters.sort_by_key(|(id, _)| **id);
        for (id, parameter) in
            parameters.into_iter().filter(|(id, _)| self.facts.roots.contains_key(id))
        {
            let target = Target::whole(*id);
            if parameter.out {
                self.push(Op::Declare { place: target.place(), len: None, written: false });
            }
            self.targets.insert(*id, target);
        }
    }

    /// Evaluates a place. With `is_lasting`, the target stays true however variables change later.
    pub(super) fn target(&mut self, place: &Place, is_lasting: bool) -> Target {
        // An alias is missing only where its declaration was refused.
        let mut target =
            self.targets.get(&place.base).cloned().unwrap_or_else(|| Target::whole(place.root));
        let keep = |this: &mut Self, value| if is_lasting { this.snapshot(value) } else { value };
        for hop in &place.hops {
            target = match hop {
                Hop::Deref => target,
                Hop::Field(field) => self.field(target, field.name.clone()),
                Hop::Element(index, _) => {
                    let index = self.number(index);
                    target.element(keep(self, index))
                }
                Hop::Range(range, _) => {
                    let Bounds { start, end } = self.bounds(range);
                    let bounds =
                        Bounds { start: keep(self, start), end: end.map(|end| keep(self, end)) };
                    let mut narrowed = target.narrow(bounds);
                    narrowed.window = narrowed
                        .window
                        .map(|(start, end)| (keep(self, start), end.map(|end| keep(self, end))));
                    narrowed
                }
            };
        }
        target
    }

    fn field(&mut self, target: Target, name: String) -> Target {
        let next = FieldId(self.fields.len() as u32);
        target.field(*self.fields.entry(name.clone()).or_insert(next), name)
    }

    /// Makes some variables name parts of a place.
    pub(super) fn alias(&mut self, aliases: &[(BindingId, Take)], of: &Target) {
        for (id, take) in aliases {
            let target = match take {
                Take::Whole => of.clone(),
                Take::Field(name) => self.field(of.clone(), name.clone()),
                Take::Element(at) => of.clone().element(ir::Expr::Const(*at as i64)),
            };
            self.targets.insert(*id, target);
        }
    }

    pub(super) fn scrutinee(&mut self, Scrutinee { place, aliases, mode, .. }: &Scrutinee) {
        let target = self.target(place, true);
        self.alias(aliases, &target);
        if let Some(mode) = mode {
            let access = self.access(&target, *mode, How::Host, place.text.clone(), place.at);
            let site = self.push(Op::Host(vec![access]));
            self.described(site).is_inert = *mode == Mode::Read;
        }
    }

    fn memory_of(&self, target: &Target) -> Option<Memory> {
        self.tree.tables.memory_of(target.root, &target.shape)
    }

    pub(super) fn access(
        &mut self,
        target: &Target,
        mode: Mode,
        how: How,
        name: String,
        extent: Extent,
    ) -> Access {
        let shape = (target.root, target.shape.clone());
        let mention = Mention {
            name,
            extent,
            mode,
            how,
            shape,
            argument: None,
            is_for_method: false,
            may_be_atomic: false,
            through: None,
        };
        Access {
            id: self.mention(mention),
            place: target.place(),
            mode,
            memory: self.memory_of(target),
            through: None,
        }
    }

    pub(super) fn mention(&mut self, mention: Mention) -> AccessId {
        self.model.mentions.push(mention);
        AccessId(self.model.mentions.len() as u32 - 1)
    }

    pub(super) fn used(&mut self, Use { place, mode, how, .. }: &Use) -> Access {
        let target = self.target(place, false);
        self.access(&target, *mode, *how, place.text.clone(), place.at)
    }

    /// The root that stands for memory that is reached by references and by no variable: by those
    /// of one family, or by those of all the families that are not apart.
    fn untraced_root(&self, family: Option<&BindingId>) -> BindingId {
        BindingId(self.bindings.len() + family.map_or(0, |it| it.0 + 1))
    }

    /// Host code's use of whatever untraced references may lead to.
    pub(super) fn anything_untraced(&mut self) -> Vec<Access> {
        let families = BTreeSet::from_iter(self.facts.apart.values().map(Some).chain([None]));
        let used = |family| {
            let (target, at) = (Target::whole(self.untraced_root(family)), self.here.at);
            Access {
                memory: Some(Memory::Device),
                ..self.access(&target, Mode::Update, How::Host, "a borrowed buffer".to_owned(), at)
            }
        };
        families.into_iter().map(used).collect()
    }

    /// The further accesses that a step makes if the root of `access` turns out to be a reference.
    pub(super) fn through_reference(&mut self, access: &Access) -> Vec<Access> {
        let mention = self.model.mention(access.id).clone();
        let variable = mention.shape.0;
        let Some(sources) = self.facts.untraced.get(&variable) else { return Vec::new() };
        // Which part is written is not known, so none counts as written for certain.
        let mode = if access.mode == Mode::Read { Mode::Read } else { Mode::Update };
        let roots: Vec<_> = sources
            .iter()
            .copied()
            .chain([self.untraced_root(self.facts.apart.get(&variable))])
            .collect();
        let indirect = |root| Access {
            id: self.mention(Mention { through: Some(variable), ..mention.clone() }),
            place: Target::whole(root).place(),
            mode,
            memory: Some(Memory::Device),
            through: Some(root_id(variable)),
        };
        roots.into_iter().map(indirect).collect()
    }

    /// A variable gets buffers that the pipeline did not allocate.
    pub(super) fn receive(&mut self, id: BindingId) {
        self.push(Op::Declare { place: Target::whole(id).place(), len: None, written: true });
        self.targets.insert(id, Target::whole(id));
    }

    pub(super) fn own_root(&mut self, id: BindingId) {
        if !self.targets.contains_key(&id) {
            self.receive(id);
        }
        // Unwinding must drain the streams before it frees host memory, or runs a destructor.
        let is_on_device = |shape: &Vec<_>| {
            self.tree.tables.memory.get(&(id, shape.clone())) == Some(&Memory::Device)
        };
        let is_guarded = !self.facts.roots[&id].keys().all(is_on_device);
        if is_guarded {
            self.need(Act::Guard(id));
        }
        self.own(Owned::Root { id, is_guarded: is_guarded && self.is_reachable });
    }

    pub(super) fn made(&mut self, allocation: &Allocation) -> Made {
        match allocation {
            Allocation::Buffer { verb, len, .. } => {
                Made::Buffer { len: self.fixed_number(len), is_written: *verb != Verb::Alloc }
            }
            Allocation::Literal(_, parts) => Made::Literal(
                parts.iter().map(|(name, part)| (name.clone(), self.made(part))).collect(),
            ),
            Allocation::Other(value) => {
                self.expr(value, &Destination::Plain);
                Made::Other
            }
        }
    }

    pub(super) fn declare(&mut self, target: &Target, made: Made) {
        match made {
            Made::Buffer { len, is_written } => {
                _ = self.push(Op::Declare {
                    place: target.place(),
                    len: Some(len),
                    written: is_written,
                })
            }
            Made::Literal(parts) => {
                let is_list = parts.iter().all(|(name, _)| name.is_none());
                let len = is_list.then_some(ir::Expr::Const(parts.len() as i64));
                self.push(Op::Declare { place: target.place(), len, written: true });
                for (at, (name, part)) in (0..).zip(parts) {
                    let inner = match name {
                        Some(name) => self.field(target.clone(), name),
                        None => target.clone().element(ir::Expr::Const(at)),
                    };
                    self.declare(&inner, part);
                }
            }
            Made::Other => {}
        }
    }

    /// Ends a buffer's life.
    pub(super) fn release(&mut self, target: &Target, name: String, at: Extent) {
        let access = self.access(target, Mode::Update, How::Freed, name, at);
        self.push(Op::Release(access));
        if self.may_outlive_its_name(target) {
            self.need(Act::Expose);
        }
    }

    /// Whether a destructor, or another owner of an `Arc`, could use a buffer after its release.
    pub(super) fn may_outlive_its_name(&self, target: &Target) -> bool {
        // Only what the pipeline allocates is known to be a bare buffer, or a bare list of them.
        self.memory_of(&target.clone().element(ZERO)).is_none()
    }

    pub(super) fn rename(&mut self, rename: &Rename) {
        match rename {
            Rename::Events(handle, value) if handle.is_listed() => {
                self.assign_in_list(handle, value)
            }
            Rename::Push(list, _, event) => self.push_event(*list, event),
            Rename::Events(handle, value) => {
                let ring = self.fixed_ring(handle);
                self.expr(value, &Destination::Events(ring.events()));
            }
            Rename::Replace(place, replacement, gap) => self.replace(place, replacement, *gap),
            Rename::Drop(_, place) => {
                let target = self.target(place, false);
                self.release(&target, place.text.clone(), place.at);
            }
            Rename::PushStream(list, _) => self.push_stream(*list),
            Rename::DropHandle(_, id, _) => self.close(*id),
            Rename::SwapNumbers(_, [(a, _), (b, _)]) => {
                let [first, second] = [a, b].map(|id| {
                    let value = ir::Expr::Var(self.variable(&Key::of(*id)));
                    self.snapshot(value)
                });
                self.set(*a, Some(second));
                self.set(*b, Some(first));
            }
            Rename::SwapEvents(_, [a, b]) => {
                let pairs = self.ring(a).events().into_iter().zip(self.ring(b).events());
                self.push(Op::Assign(
                    pairs.flat_map(|(a, b)| [(a.clone(), Some(b.clone())), (b, Some(a))]).collect(),
                ));
            }
            Rename::Swap(places, _) => {
                let (a, b) = (self.target(&places[0], false), self.target(&places[1], false));
                self.swap([&a, &b]);
            }
            Rename::AssumeDisjoint(_, places) => {
                let (a, b) = (self.target(&places[0], false), self.target(&places[1], false));
                self.push(Op::AssumeDisjoint(a.place(), b.place()));
            }
        }
    }

    /// `place = value`. Rust evaluates the value first.
    fn replace(
        &mut self,
        place: &Place,
        replacement: &Replacement,
        gap: crate::pipeline::tree::GapId,
    ) {
        let find = |this: &mut Self| {
            this.gap(gap);
            this.target(place, true)
        };
        match replacement {
            // The buffer takes another name, as in a swap, so it may be busy.
            Replacement::Moved(from) => {
                let (from, target) = (self.target(from, false), find(self));
                self.release(&target, place.text.clone(), place.at);
                self.swap([&target, &from]);
            }
            Replacement::Allocated(allocation) => {
                let (made, target) = (self.made(allocation), find(self));
                self.release(&target, place.text.clone(), place.at);
                self.declare(&target, made);
            }
            Replacement::Computed(value) => {
                let (stream, target) = (self.run_for_result(value), find(self));
                let access =
                    self.access(&target, Mode::Write, How::Host, place.text.clone(), place.at);
                self.push(Op::Host(vec![access]));
                self.push(Op::Declare { place: target.place(), len: None, written: true });
                self.leave_busy(stream.as_ref(), &target, place.text.clone());
            }
        }
    }

    fn swap(&mut self, targets: [&Target; 2]) {
        let site = self.push(Op::Swap(targets[0].place(), targets[1].place()));
        let parameters = targets.map(|it| self.facts.parameters.get(&it.root));
        let has_field = targets.iter().any(|it| it.is_field());
        self.model.swaps.push(Swap {
            site,
            roots: targets.map(|it| it.root),
            is_exposed: has_field || parameters.iter().any(Option::is_some),
            has_out: parameters.iter().flatten().any(|it| it.out),
            has_field,
        });
    }
}
