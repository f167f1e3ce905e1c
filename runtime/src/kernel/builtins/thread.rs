//! Inside a kernel: where this thread is. On the host these functions panic.

builtins! {
    /// This thread's number in the launch, from 0 to [`count`]: the threads of block 0, then
    /// those of block 1, and so on.
    fn index() -> usize;
    /// This thread's `(x, y)` in the launch.
    fn index_2d() -> (usize, usize);
    /// This thread's `(x, y, z)` in the launch.
    fn index_3d() -> (usize, usize, usize);
    /// The number of threads that run: the stride of a grid-stride loop.
    fn count() -> usize;
    /// The launch's width and height in threads.
    fn count_2d() -> (usize, usize);
    /// The launch's width, height and depth in threads.
    fn count_3d() -> (usize, usize, usize);
    /// This thread's number in its block, with `x` changing fastest.
    fn local() -> usize;
    /// This thread's `(x, y)` in its block: CUDA's `threadIdx`.
    fn local_2d() -> (usize, usize);
    /// This thread's `(x, y, z)` in its block.
    fn local_3d() -> (usize, usize, usize);
}
