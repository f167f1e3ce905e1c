//! Moves a kernel's wait for the launch before it past its first arithmetic, and its first loads.
//!
//! The host tells each launch which of its buffers no running kernel writes. Before a thread first
//! touches a buffer it *settles* it: it waits unless that buffer is one of those. Before any other
//! effect, and before it ends or faults, it waits in any case. So no launch finishes before an
//! earlier one, and the order stays transitive.
//!
//! Only a kernel that fixes its block is likely to be tuned enough to gain from early loads. Any other
//! waits before its first load or loop, and so has just its indices and their checks ready. It obeys
//! its guard only before its first effect or loop, so that its loads do not wait for that of the guard.

use std::ptr;

use gpu_pipeline_ir::{Kernel, Memory, Op, Statement, Unroll, Value};
use rustc_hash::FxHashMap;

/// A bit for each buffer, in the order of the signature.
type Needs = u32;

/// No host says that all of these are quiet.
const EVERYTHING: Needs = Needs::MAX;

/// Every buffer, but not the guard. `launch.cuh` has the same number.
const ALL_BUFFERS: Needs = EVERYTHING >> 1;

/// What a thread settles before each statement.
#[derive(Default)]
pub(super) struct Settlements {
    before: FxHashMap<*const Statement, Needs>,
    /// What it settles first.
    first: Option<Needs>,
}

impl Settlements {
    /// Nothing is settled if nothing can go ahead of the wait, which then comes first as usual.
    pub fn new(kernel: &Kernel) -> Self {
        let mut settlements = Self::default();
        settlements.place(kernel, &kernel.body, 0, false);
        let is_in_vain = kernel.block.is_some() && settlements.first_loads().is_none();
        if is_in_vain { Self::default() } else { settlements }
    }

    pub fn is_empty(&self) -> bool {
        self.before.is_empty()
    }

    /// The buffers that a thread loads from first, if it can do that ahead of the wait.
    pub fn first_loads(&self) -> Option<Needs> {
        self.first.filter(|&needs| needs < ALL_BUFFERS)
    }

    pub fn before(&self, statement: &Statement) -> Option<Needs> {
        self.before.get(&ptr::from_ref(statement)).copied()
    }

    fn place(&mut self, kernel: &Kernel, body: &[Statement], mut settled: Needs, is_in_loop: bool) {
        for statement in body {
            let needs = needs(kernel, statement);
            let missing = needs & !settled;
            // A wait in a loop keeps its trips from overlapping, unless they do not anyway.
            let is_loop = matches!(statement, Statement::Loop(..) | Statement::For(_));
            let may_enter = match statement {
                Statement::Run(_) | Statement::For(_) => false,
                Statement::Loop(_, unroll) => {
                    *unroll == Unroll::By(1) && !is_in_loop && kernel.block.is_some()
                }
                _ => true,
            };
            if may_enter && missing.count_ones() > 1 {
                statement
                    .bodies()
                    .for_each(|inner| self.place(kernel, inner, settled, is_in_loop || is_loop));
            } else if missing != 0 {
                self.before.insert(statement, needs);
                self.first.get_or_insert(needs);
                settled |= needs;
            }
        }
    }
}

fn needs(kernel: &Kernel, statement: &Statement) -> Needs {
    let needs = match statement {
        Statement::Run(value) => instruction_needs(kernel, *value),
        // A launch that its guard turns off must not spend long before it finds that out.
        Statement::Loop(..) | Statement::For(_) if kernel.block.is_none() => EVERYTHING,
        _ => statement.bodies().flatten().fold(0, |all, inner| all | needs(kernel, inner)),
    };
    if needs != 0 && kernel.block.is_none() { needs | ALL_BUFFERS } else { needs }
}

fn instruction_needs(kernel: &Kernel, value: Value) -> Needs {
    let op = &kernel[value].op;
    if !matches!(op, Op::Load | Op::Store) {
        return if op.has_effect() { EVERYTHING } else { 0 };
    }
    match kernel.memory(kernel[value].operands[0]) {
        Memory::Local | Memory::Table | Memory::Shared => 0,
        Memory::Buffer(n) if *op == Op::Load => {
            1 << kernel.parameters[..n].iter().filter(|it| it.access.is_some()).count()
        }
        Memory::Buffer(_) | Memory::Any => EVERYTHING,
    }
}
