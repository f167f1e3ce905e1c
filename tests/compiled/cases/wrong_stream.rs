//! Reported bugs in which a step or an event is on the wrong stream.
//! Each is a model-made reduction. `build/cases.rs` explains the comments.

// A kernel's scratch space is cleared on a stream other than the kernel's.
// <https://github.com/NVIDIA/cutlass/pull/214>
// twin: write-after-write
fn workspace_cleared_elsewhere(
    gpu: &Gpu,
    n: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let default = gpu.stream();
    let given = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut workspace = gpu.alloc::<u32>(n);
    let mut c = gpu.alloc::<u32>(n);
    given.copy(&input, &mut a);
    given.fill(&mut workspace, 0); // was: default.fill(&mut workspace, 0);
    given.launch(with_scratch(&a, &mut workspace, &mut c, 1), n);
    given.copy(&c, &mut output);
    given.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// A library's kernel is not on the stream that uses its result.
// <https://github.com/bheisler/RustaCUDA/issues/28>
// twin: write-after-write
fn library_on_its_own_stream(
    gpu: &Gpu,
    n: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let default = gpu.stream();
    let s = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut b = gpu.alloc::<u32>(n);
    s.copy(&input, &mut b);
    s.sync();
    s.launch(map(&b, &mut a, 7), n); // was: default.launch(map(&b, &mut a, 7), n);
    s.launch(update(&mut a, 1), n);
    s.copy(&a, &mut output);
    s.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// An upload comes after the event that its reader waits for.
// <https://github.com/lightseekorg/tokenspeed/pull/1450>
// twin: read-after-write
fn upload_after_the_fork(
    gpu: &Gpu,
    n: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let caller = gpu.stream();
    let writer = gpu.stream();
    let mut cache = gpu.alloc::<u32>(n);
    let mut table = gpu.alloc::<u32>(n);
    let mut packed = gpu.alloc::<u32>(n);
    caller.launch(produce(&mut cache, 6), n);
    let fork = caller.record();
    writer.wait(fork);
    writer.copy(&input, &mut table); // was: caller.copy(&input, &mut table);
    writer.launch(join(&cache, &table, &mut packed, 3), n);
    writer.copy(&packed, &mut output);
    writer.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// The download, and the wait for it, are on a stream that did none of the work.
// <https://github.com/pytorch/pytorch/issues/2702>
// twin: read-after-write
fn result_fetched_elsewhere(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let default = gpu.stream();
    let side = gpu.stream();
    let mut matrix = gpu.alloc::<u32>(n);
    let mut result = gpu.alloc::<u32>(n);
    let mut total = 0;
    side.fill(&mut matrix, 1);
    for _ in 0..trips {
        side.launch(update(&mut matrix, 1), n);
        side.launch(map(&matrix, &mut result, 2), n);
        side.copy(&result, &mut output); // was: default.copy(&result, &mut output);
        side.sync(); // was: default.sync();
        total = digest(total, &output);
    }
    gpu.sync();
    Ok(total)
}

// The consumer waits for a stream that is not the producer.
// <https://github.com/deepspeedai/DeepSpeed/pull/7898>
// twin: read-after-write
fn event_from_an_idle_stream(gpu: &Gpu, n: usize, state: &mut Device<u32>) -> Result<u32> {
    let default = gpu.stream();
    let backward = gpu.stream();
    let reducer = gpu.stream();
    let mut gradient = gpu.alloc::<u32>(n);
    backward.launch(produce(&mut gradient, 5), n);
    let ready = backward.record(); // was: let ready = default.record();
    reducer.wait(ready);
    reducer.copy(&gradient, &mut state);
    reducer.launch(update(&mut state, 2), n);
    gpu.sync();
    Ok(0)
}
