//! Inside a kernel: this thread's block. On the host these functions panic.

use crate::kernel::Data;

builtins! {
    /// This block's number in the launch, with `x` changing fastest.
    fn index() -> usize;
    /// This block's `(x, y)`: CUDA's `blockIdx`.
    fn index_2d() -> (usize, usize);
    /// This block's `(x, y, z)`.
    fn index_3d() -> (usize, usize, usize);
    /// The number of blocks.
    fn count() -> usize;
    /// The launch's width and height in blocks: CUDA's `gridDim`.
    fn count_2d() -> (usize, usize);
    /// The launch's width, height and depth in blocks.
    fn count_3d() -> (usize, usize, usize);
    /// The number of threads in a block.
    fn size() -> usize;
    /// A block's width and height: CUDA's `blockDim`.
    fn size_2d() -> (usize, usize);
    /// A block's width, height and depth.
    fn size_3d() -> (usize, usize, usize);
    /// Waits for every thread of the block, and makes their writes visible. All of them must reach
    /// this same call; the CPU back end reports it if they do not.
    fn sync();
    /// A variable that the block's threads share. Each call in the source is one variable, which
    /// starts as garbage. A kernel has at most 48 KiB of them.
    fn shared<T: Data>() -> &'static mut T;
    /// The memory that [`Grid::shared`](crate::Grid::shared) gives each block, which starts as
    /// garbage. Every call returns the same memory.
    fn dynamic_shared<T: Data>() -> &'static mut [T];
}
