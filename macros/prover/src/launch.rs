//! The launches that a verdict is about.

use gpu_pipeline_ir::{Kernel, Scalar, Type};

use crate::term::Range;

/// The most items of an array whose values are followed one by one.
pub(crate) const MOST_PARTS: usize = 64;

/// One launch, or all those whose quantities lie in some ranges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// All that is not a quantity.
    pub shape: Shape,
    /// The number of blocks along x, and then the kernel's [`quantities`].
    pub quantities: Vec<Range>,
    /// How the quantities are known to compare.
    pub order: Vec<AtMost>,
}

/// `less <= more * times`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the formula names each field")]
pub struct AtMost {
    pub less: Measure,
    pub more: Measure,
    pub times: i128,
}

/// The part of a launch's dimensions that a proof always takes as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The size of a block.
    pub block: [u32; 3],
    /// The numbers of blocks along y and z.
    pub layers: [u32; 2],
    /// The bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// Which of the grid's threads are meant.
    pub threads: Threads,
}

/// Which of a grid's threads a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Threads {
    /// All of them.
    All,
    /// As many as a count on the device says.
    Counted,
    /// Those of the first block, which every launch has.
    FirstBlock,
    /// Those of the first two blocks along x.
    FirstTwoBlocks,
}

/// A number that belongs to a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    /// One of [`Launch::quantities`].
    Quantity(usize),
    /// The number of threads.
    Threads,
}

/// A buffer's length, or an integer within a value that a launch gives its kernel.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    /// The number of its parameter.
    pub parameter: usize,
    /// Where it starts within a value, in bytes. A length has none.
    pub offset: Option<u64>,
    /// Its type.
    pub scalar: Scalar,
}

impl Quantity {
    /// The values that it can have. No memory holds more than 2^48 elements.
    pub fn range(&self) -> Range {
        let of_type = self.offset.and(Range::of(self.scalar));
        of_type.unwrap_or(Range::new(0, 1 << 48))
    }
}

/// The quantities of a kernel's parameters, in order.
pub fn quantities(kernel: &Kernel) -> Vec<Quantity> {
    let mut all = Vec::new();
    for (number, parameter) in kernel.parameters.iter().enumerate() {
        match parameter.access {
            Some(_) => {
                all.push(Quantity { parameter: number, offset: None, scalar: Scalar::Usize })
            }
            None => add_integers(&parameter.ty, number, 0, &mut all),
        }
    }
    all
}

fn add_integers(ty: &Type, parameter: usize, mut offset: u64, all: &mut Vec<Quantity>) {
    if let Some(scalar) = ty.scalar().filter(|&scalar| Range::of(scalar).is_some()) {
        all.push(Quantity { parameter, offset: Some(offset), scalar });
    }
    for part in parts_of_argument(ty).unwrap_or_default() {
        add_integers(part, parameter, offset, all);
        offset += part.layout().map_or(0, |(size, _)| size);
    }
}

/// The types of the parts of a small struct or array.
pub(crate) fn parts_of_argument(ty: &Type) -> Option<Vec<&Type>> {
    let (size, _) = ty.layout()?;
    let is_small = size <= 256 && ty.part(MOST_PARTS).is_none() && ty.scalar().is_none();
    is_small.then(|| (0..).map_while(|n| ty.part(n)).collect())
}
