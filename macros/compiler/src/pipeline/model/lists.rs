//! `Vec`s of events, and grids of such `Vec`s.

use super::handles::Ring;
use super::numbers::{ZERO, not, plus};
use super::{Destination, Modeller};
use crate::order::ir::{self, Cond, EventId, Op, Slot, VarId};
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::tree::{Events, Expr, Handle, Key, KeyPart, Number};

/// A list or a grid, or a row or an element of one.
#[derive(Clone)]
pub struct List {
    /// Stands for the whole list or grid.
    id: EventId,
    /// The length of each level of the whole, from the outermost.
    lens: Vec<ir::Expr>,
    /// The way from the whole to this part.
    indices: Vec<ir::Expr>,
}

impl List {
    fn element(mut self, index: ir::Expr) -> Self {
        self.indices.push(index);
        self
    }

    /// How many items it has, unless it is one event.
    pub fn len(&self) -> Option<ir::Expr> {
        self.lens.get(self.indices.len()).cloned()
    }
}

impl Modeller<'_> {
    /// Declares a list whose events are all `event`. `lens` starts with the innermost, and a list
    /// with none is empty.
    pub(super) fn declare_list(
        &mut self,
        variable: BindingId,
        event: Option<&Events>,
        lens: &[&Number],
    ) {
        let whole = self.new_events(&self.bindings[variable.0].shown(), 1);
        match event {
            Some(event) => self.assign_events(&whole.events(), event),
            None => _ = self.push(Op::Assign(vec![(Slot::one(whole.first_event()), None)])),
        }
        let mut lens = Vec::from_iter(lens.iter().map(|len| self.fixed_number(len)));
        // The outermost has a variable, since `push` changes it.
        let outermost = lens.pop().unwrap_or(ZERO);
        lens.push(ir::Expr::Var(self.set_len(variable, outermost)));
        lens.reverse();
        self.lists.insert(variable, List { id: whole.first_event(), lens, indices: Vec::new() });
    }

    /// Sets what `list.len()` gives, and returns the variable that holds it.
    pub(super) fn set_len(&mut self, list: BindingId, len: ir::Expr) -> VarId {
        self.values.defined.insert(list);
        let variable = self.variable(&Key::of(list).then(KeyPart::Length));
        self.push(Op::Let(variable, Some(len)));
        variable
    }

    /// The list that a variable names, or a stand-in if its declaration was refused.
    fn named_list(&mut self, variable: BindingId) -> List {
        self.lists.get(&variable).cloned().unwrap_or_else(|| List {
            id: self.new_events("", 1).first_event(),
            lens: Vec::new(),
            indices: Vec::new(),
        })
    }

    /// The part of a list that a handle names. The run time checks its indices.
    pub(super) fn list(&mut self, handle: &Handle) -> List {
        let part = self.unchecked_list(handle);
        self.check_indices(&part);
        part
    }

    fn unchecked_list(&mut self, handle: &Handle) -> List {
        let list = self.named_list(handle.variable);
        let indices = handle.indices.iter().map(|(index, _)| self.fixed_number(index));
        indices.fold(list, List::element)
    }

    fn check_indices(&mut self, part: &List) {
        for (index, len) in part.indices.iter().zip(&part.lens) {
            self.fail_if(not(Cond::Less(index.clone(), len.clone())));
        }
    }

    /// A copy of one event of a list.
    pub(super) fn load(&mut self, place: &List) -> Ring {
        let copy = self.new_events(&self.model.events[place.id.0 as usize].clone(), 1);
        self.push(Op::Load {
            to: copy.first_event(),
            list: place.id,
            indices: place.indices.clone(),
        });
        copy
    }

    /// Puts the event that `value` evaluates in a list.
    pub(super) fn store(
        &mut self,
        place: &List,
        value: impl FnOnce(&mut Self, Vec<Slot<EventId>>),
    ) {
        let event = self.new_events("", 1);
        value(self, event.events());
        let List { id, lens, indices } = place.clone();
        self.push(Op::Store { list: id, indices, lens, from: event.first_event() });
    }

    /// `list[index] = value`.
    pub(super) fn assign_in_list(&mut self, handle: &Handle, value: &Expr) {
        let place = self.unchecked_list(handle);
        self.store(&place, |this, to| {
            this.expr(value, &Destination::Events(to));
            this.check_indices(&place);
        });
    }

    /// `list.push(event)`.
    pub(super) fn push_event(&mut self, variable: BindingId, event: &Events) {
        let list = self.named_list(variable);
        let len = list.len().unwrap_or(ZERO);
        let place = list.element(self.snapshot(len.clone()));
        self.store(&place, |this, to| {
            this.assign_events(&to, event);
            this.set_len(variable, plus(len, 1));
        });
    }

    /// Gives a loop's variable its item of a list: an event, or a row of a grid.
    pub(super) fn take_from_list(&mut self, variable: BindingId, list: &List, position: ir::Expr) {
        let item = list.clone().element(position);
        if let Some(len) = item.len() {
            self.set_len(variable, len);
            self.lists.insert(variable, item);
        } else {
            let event = self.load(&item);
            self.rings.insert(variable, event);
        }
    }
}
