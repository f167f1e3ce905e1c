//! When a kernel may be placed on the device while the one before it is still running.
//!
//! That hides the time that a launch takes. But an early kernel lets the next be early too, so they
//! pile up behind a slow one, and their waiting blocks shut other streams out. So the pile is kept
//! small, except in a graph whose kernels have been measured to be brief.
//!
//! On a stream, a generated kernel lets the next be placed only once it is running itself. Every small
//! launch there can then be early, which also takes the driver a sixth less time.

use super::command::KernelCall;
use super::context::Context;
use super::function::Origin;
use crate::kernel::launch::Shape;

/// The share of the device that waiting blocks may take.
const MOST_WAITING: f32 = 1.0 / 12.0;

/// A larger grid lets nothing be placed until it is nearly over: see `prologue.cuh`.
const MOST_YIELDING_BLOCKS: u64 = 1024;

/// A multiprocessor holds no more blocks than if they had this many threads.
const FEWEST_THREADS: u64 = 64;

/// A kernel that has been launched.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    call: KernelCall,
    /// The share of the device that its blocks take.
    share: f32,
    /// The share of the device that it and the early kernels before it may take while they wait.
    waiting: f32,
    pub is_early: bool,
}

impl Placed {
    /// One that starts when all before it has finished.
    pub fn in_turn(call: KernelCall, context: &Context) -> Self {
        Self { call, share: share(&call, context), waiting: 0.0, is_early: false }
    }

    /// One that depends on `before` alone, and is early if that is safe and harms no other stream.
    pub fn after(before: &Self, call: KernelCall, context: &Context) -> Self {
        let in_turn = Self::in_turn(call, context);
        if !before.can_lead(&call) {
            return in_turn;
        }
        let is_brief =
            matches!(before.call.function.origin, Origin::Helper) && before.waiting == 0.0;
        let leaves_no_room = !is_small(before.call.shape) || before.share > 0.9;
        let waiting = if is_brief || leaves_no_room { 0.0 } else { before.waiting + in_turn.share };
        if waiting <= MOST_WAITING { Self { waiting, is_early: true, ..in_turn } } else { in_turn }
    }

    /// The same for a launch on a stream.
    pub fn on_stream_after(before: &Self, call: KernelCall, context: &Context) -> Self {
        match &before.call.function.origin {
            // However many blocks wait behind a brief kernel that is running, they do not wait long.
            Origin::Generated(program) if program.is_brief && before.can_lead(&call) => {
                Self { is_early: true, ..Self::in_turn(call, context) }
            }
            Origin::Generated(_) => Self::after(&Self { waiting: 0.0, ..*before }, call, context),
            _ => Self::after(before, call, context),
        }
    }

    /// The same for a kernel that depends on several.
    pub fn after_all(before: &[Self], call: KernelCall, context: &Context) -> Self {
        let placements = before.iter().map(|before| Self::after(before, call, context));
        let worst = placements
            .reduce(|a, b| if !a.is_early || b.is_early && a.waiting > b.waiting { a } else { b });
        worst.unwrap_or_else(|| Self::in_turn(call, context))
    }

    /// Both kernels must wait before any conflicting access and on every path, which also keeps the order
    /// transitive.
    pub fn can_lead(&self, call: &KernelCall) -> bool {
        self.call.function.cooperates() && call.function.cooperates()
    }
}

/// Whether a launch lets the next be placed as soon as it has started.
pub(super) fn is_small(shape: Shape) -> bool {
    shape.block_count() <= MOST_YIELDING_BLOCKS
}

/// How much of the device a launch's blocks take.
fn share(call: &KernelCall, context: &Context) -> f32 {
    let threads = (call.shape.block_size() as u64).max(FEWEST_THREADS);
    let shared = u64::from(call.shape.shared_bytes + call.function.static_shared_bytes);
    let all_shared = u64::from(context.limits.shared_bytes) * context.multiprocessors;
    let by_threads = threads as f32 / context.resident_threads as f32;
    call.shape.block_count() as f32 * by_threads.max(shared as f32 / all_shared as f32)
}
