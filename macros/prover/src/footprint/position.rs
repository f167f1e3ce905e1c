//! The variables that say where a thread is, and the quantities of its launch.

use gpu_pipeline_ir::{Axis, Kernel, Position};

use crate::launch::{Launch, Measure, Quantity, Shape, Threads, quantities};
use crate::term::{Point, Range, Term, Terms, Varies};
use crate::{Thread, WARP};

const LANES: i128 = WARP as i128;

pub(crate) struct Positions<'t> {
    terms: &'t Terms<'t>,
    pub shape: Shape,
    /// x, in two parts, then y and z. Where a row is whole warps, the first part is the lane.
    pub local: [Term<'t>; 4],
    pub block: [Term<'t>; 3],
    blocks: [Term<'t>; 3],
    thread_count: Term<'t>,
    quantities: Vec<(Quantity, Term<'t>)>,
    /// What holds for every thread of the launch.
    pub facts: Vec<Term<'t>>,
}

impl<'t> Positions<'t> {
    pub fn new(terms: &'t Terms<'t>, kernel: &Kernel, launch: &Launch) -> Self {
        let shape = launch.shape;
        let below = |count: i128, varies| terms.variable(Range::new(0, count - 1), varies);
        let values: Vec<_> =
            launch.quantities.iter().map(|&range| terms.variable(range, Varies::NEVER)).collect();
        let [x, y, z] = shape.block.map(i128::from);
        let local = if x % LANES == 0 {
            [(LANES, Varies::LANE), (x / LANES, Varies::WARP), (y, Varies::WARP), (z, Varies::WARP)]
        } else {
            [x, 1, y, z].map(|count| (count, Varies::THREAD))
        };
        let [down, deep] = shape.layers.map(|count| terms.constant(count.into()));
        let blocks = [values[0], down, deep];
        let block = blocks.map(|count| match shape.threads {
            Threads::FirstBlock => terms.constant(0),
            Threads::FirstTwoBlocks => below(count.range().high.min(2), Varies::BLOCK),
            _ => below(count.range().high, Varies::BLOCK),
        });
        let all = values[0] * down * deep * (x * y * z);
        let thread_count = match shape.threads {
            Threads::Counted => terms.variable(Range::new(1, all.range().high), Varies::NEVER),
            _ => all,
        };
        let measure = |measure| match measure {
            Measure::Quantity(number) => values[number],
            Measure::Threads => all,
        };
        let order =
            launch.order.iter().map(|it| measure(it.less).at_most(measure(it.more) * it.times));
        Self {
            terms,
            shape,
            local: local.map(|(count, varies)| below(count, varies)),
            block,
            blocks,
            thread_count,
            facts: terms.all(order.chain([block[0].below(blocks[0])])).conjuncts(),
            quantities: quantities(kernel).into_iter().zip(values[1..].iter().copied()).collect(),
        }
    }

    /// The length of a buffer, or the integer at an offset within a value.
    pub fn quantity(&self, parameter: usize, offset: Option<u64>) -> Option<Term<'t>> {
        let is_it = |own: &Quantity| (own.parameter, own.offset) == (parameter, offset);
        self.quantities.iter().find(|own| is_it(&own.0)).map(|own| own.1)
    }

    pub fn block_size(&self) -> i128 {
        self.shape.block.iter().map(|&size| i128::from(size)).product()
    }

    pub fn rank(&self) -> Term<'t> {
        self.get(Position::ThreadLocal, None)
    }

    pub fn warp(&self) -> Term<'t> {
        self.rank().quotient(LANES)
    }

    pub fn block_index(&self) -> Term<'t> {
        self.get(Position::BlockIndex, None)
    }

    pub fn get(&self, position: Position, axis: Option<Axis>) -> Term<'t> {
        let sizes = self.shape.block.map(|size| self.terms.constant(size.into()));
        let [lane, warps, y, z] = self.local;
        let place = |at: [Term<'t>; 3], [across, down, _]: [Term<'t>; 3]| match axis {
            Some(axis) => at[axis as usize],
            None => at[0] + across * (at[1] + down * at[2]),
        };
        let extent = |sizes: [Term<'t>; 3]| match axis {
            Some(axis) => sizes[axis as usize],
            None => sizes[0] * sizes[1] * sizes[2],
        };
        let local = || place([lane + warps * LANES, y, z], sizes);
        match position {
            Position::ThreadIndex => place(self.block, self.blocks) * extent(sizes) + local(),
            Position::ThreadCount if axis.is_none() => self.thread_count,
            Position::ThreadCount => extent(self.blocks) * extent(sizes),
            Position::ThreadLocal => local(),
            Position::BlockIndex => place(self.block, self.blocks),
            Position::BlockCount => extent(self.blocks),
            Position::BlockSize => extent(sizes),
            Position::WarpLane => local().remainder(LANES),
            Position::WarpIndex => local().quotient(LANES),
        }
    }

    /// The variables of the position and of `trips` that vary in these ways.
    pub fn variables(&self, trips: &[Term<'t>], varies: Varies) -> Vec<Term<'t>> {
        let all = self.local.iter().chain(&self.block).chain(trips);
        all.copied().filter(|variable| variable.varies().with(varies)).collect()
    }

    pub fn thread(&self, point: &mut Point<'t>) -> Option<Thread> {
        let (block, rank) = (point.value(self.block_index())?, point.value(self.rank())?);
        Some(Thread { block: block as u64, rank: rank as usize })
    }
}
