//! The kernel that stands for a run, and its arguments.

use std::ptr;

use gpu_pipeline_ir::{self as ir, Chain, Role};

use super::run::{Buffer, Consumer, Launch, Run};
use crate::backend::cuda::context::Context;
use crate::backend::cuda::function::Function;
use crate::base::error::Result;
use crate::kernel::grid::DEFAULT_BLOCKS;
use crate::kernel::launch::Shape;
use crate::kernel::program::{Program, Variant};
use crate::segment::Segment;

/// The most that one instruction loads.
const PACK_BYTES: u64 = 16;

/// Its tables are kept for the next run.
#[derive(Default)]
pub(super) struct Recipe {
    /// Equal for runs that the same kernel serves.
    pub key: Vec<u64>,
    /// The elements that a thread does.
    width: u64,
    variant: Variant,
    words: Vec<u64>,
}

impl Buffer {
    fn is_moved(&self) -> bool {
        self.usage.loads || self.usage.stores
    }

    fn item_bytes(&self) -> u64 {
        (self.addresses.end - self.addresses.start) / self.len
    }
}

impl Recipe {
    pub fn choose(&mut self, run: &Run, segment: &Segment, may_widen: bool) {
        self.width = if may_widen && run.consumer.is_none() { width(run) } else { 1 };
        self.variant =
            Variant { flat: true, default_block: true, unguarded: true, ..Variant::default() };
        self.key.clear();
        self.key.extend([self.width, run.stages.len() as u64]);
        for stage in &run.stages {
            self.key.push(ptr::from_ref(stage.form.linked).addr() as u64);
            self.key.extend(stage.buffers.iter().map(|&b| b as u64));
        }
        self.key.extend(run.buffers.iter().map(|it| u64::from(it.usage.stores)));
        for copies in [&run.uploads, &run.downloads] {
            self.key.extend(copies.as_flattened().iter().map(|&b| b as u64).chain([u64::MAX]));
        }
        if let Some((consumer, launch)) = consumer(run, segment) {
            self.variant = launch.kernel.variant(launch.shape, false, true);
            let linked = ptr::from_ref(consumer.linked).addr();
            self.key.extend([linked, consumer.parameter, consumer.buffer].map(|it| it as u64));
            self.key.extend([self.variant.flat, self.variant.default_block].map(u64::from));
        }
    }

    pub fn program(&self, run: &Run, segment: &Segment) -> Result<(Program, Variant)> {
        let stages = run.stages.iter().map(|stage| ir::Stage {
            pointwise: stage.form.pointwise,
            buffers: stage.buffers.to_vec(),
        });
        let buffers = run.buffers.iter().map(|buffer| buffer.usage).collect();
        let (uploads, downloads) = (&run.uploads[..], &run.downloads[..]);
        let chain = Chain { stages: stages.collect(), buffers, uploads, downloads };
        let program = match consumer(run, segment) {
            // It faults where the consumer would have, and under that name.
            Some((Consumer { linked, parameter, buffer, .. }, launch)) => Program::of(
                launch.kernel.name,
                &chain.feeding(buffer, &linked.ir, parameter),
                &linked.sites,
            ),
            None => Program::of("fused", &chain.kernel(self.width), &[]),
        };
        Ok((program?, self.variant))
    }

    /// Whether the device can launch the compiled kernel, which may need more registers than its parts.
    pub fn fits(
        &self,
        run: &Run,
        segment: &Segment,
        function: &Function,
        context: &Context,
    ) -> bool {
        let shape = self.shape(run, segment);
        shape.blocks[0] <= i32::MAX as u32 && function.admit(shape, context).is_ok()
    }

    fn shape(&self, run: &Run, segment: &Segment) -> Shape {
        if let Some((_, launch)) = consumer(run, segment) {
            return launch.shape;
        }
        let threads = DEFAULT_BLOCKS[0];
        let blocks = (run.n / self.width).max(1).div_ceil(threads[0].into());
        Shape {
            blocks: [u32::try_from(blocks).unwrap_or(u32::MAX), 1, 1],
            threads,
            shared_bytes: 0,
        }
    }

    /// The grid, and the words of the parameters that [`Chain`] lists.
    pub fn arguments(&mut self, run: &Run, segment: &Segment) -> (Shape, &[u64]) {
        let (shape, words) = (self.shape(run, segment), &mut self.words);
        words.clear();
        if let Some((_, launch)) = consumer(run, segment) {
            words.extend(launch.words);
        }
        for buffer in run.buffers.iter().filter(|buffer| buffer.usage.is_in_memory()) {
            words.extend([buffer.addresses.start, buffer.len]);
        }
        words.push(run.n);
        for stage in &run.stages {
            let launch = Launch::at(segment, stage.step).expect("a stage is a launch");
            let values =
                stage.form.arguments(launch.words).filter(|(_, role, _)| !Role::is_buffer(role));
            values.for_each(|(.., value)| words.extend(value));
        }
        if run.consumer.is_none() {
            words.push(run.trips);
        }
        for buffer in run.buffers.iter().filter(|buffer| self.width > 1 && buffer.is_moved()) {
            words.extend([buffer.addresses.start, buffer.len / self.width]);
        }
        (shape, words)
    }
}

fn consumer<'s>(run: &Run, segment: &'s Segment) -> Option<(Consumer, Launch<'s>)> {
    run.consumer.and_then(|consumer| Some((consumer, Launch::at(segment, consumer.step)?)))
}

/// As many elements as make a pack of the widest, if each buffer is aligned for that.
fn width(run: &Run) -> u64 {
    let own = || run.buffers.iter().filter(|buffer| !buffer.usage.is_common);
    let width = PACK_BYTES / own().map(Buffer::item_bytes).max().unwrap_or(PACK_BYTES);
    let is_aligned = |buffer: &Buffer| {
        let pack = width * buffer.item_bytes();
        pack.is_power_of_two()
            && (!buffer.is_moved() || buffer.addresses.start.is_multiple_of(pack))
    };
    if own().all(is_aligned) { width.max(1) } else { 1 }
}
