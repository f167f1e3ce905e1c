//! Reported bugs to do with the host: its waits, its memory and its frees.
//! Each is a model-made reduction. `build/cases.rs` explains the comments.

// The twin is sound too, because a device buffer's memory is not reused before its last step.
// <https://github.com/deepspeedai/DeepSpeed/pull/7965>
// twin: compiles
fn temporary_freed_while_busy(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let compute = gpu.stream();
    let reducer = gpu.stream();
    let mut temporary = gpu.alloc::<u32>(n);
    let mut gradient = gpu.alloc::<u32>(n);
    compute.launch(produce(&mut temporary, 5), n);
    let ready = compute.record();
    reducer.wait(ready);
    reducer.launch(update(&mut temporary, 1), n);
    reducer.copy(&temporary, &mut gradient);
    reducer.record().sync(); // fix
    drop(temporary);
    reducer.copy(&gradient, &mut output);
    reducer.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// The host reads the previous trip's download without waiting for it.
// <https://github.com/vllm-project/vllm/pull/36013>
// twin: host-access
fn counts_read_a_trip_later(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let s = gpu.stream();
    let mut counts = gpu.alloc::<u32>(n);
    let mut total = 0;
    s.fill(&mut counts, 1);
    let mut copied = s.record(); // fix
    for _ in 0..trips {
        copied.sync(); // fix
        total = digest(total, &output);
        s.launch(update(&mut counts, 2), n);
        s.copy(&counts, &mut output);
        copied = s.record(); // fix
    }
    s.sync();
    gpu.sync();
    Ok(total)
}

// The host changes the last element of a buffer that is being uploaded.
// <https://github.com/chelsea0x3b/cudarc/issues/340>
// twin: host-access
fn edited_during_its_upload(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let s = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut source = gpu.pinned::<u32>(n);
    source.fill(4);
    s.copy(&source, &mut a);
    s.sync(); // fix
    source[n - 1..n].fill(5);
    s.copy(&a, &mut output);
    s.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// The host prepares a batch in the memory from which the last one is still being copied.
// <https://github.com/ggml-org/llama.cpp/pull/8897>
// twin: host-access
fn next_batch_overwrites_the_input(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    state: &mut Device<u32>,
) -> Result<u32> {
    let s = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut batch = gpu.pinned::<u32>(n);
    for i in 0..trips {
        batch.fill(i as u32);
        s.copy(&batch, &mut a);
        s.sync(); // fix
        s.launch(map(&a, &mut state, 1), n);
    }
    s.sync();
    gpu.sync();
    Ok(0)
}

// The twin is only slower: it blocks the host between steps of one stream.
// <https://github.com/luminal-ai/luminal/pull/322>
// twin: needless-sync
fn sync_that_orders_nothing(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let s = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut b = gpu.alloc::<u32>(n);
    let mut c = gpu.alloc::<u32>(n);
    s.launch(produce(&mut a, 5), n);
    s.copy(&a, &mut b);
    // was: s.sync();
    s.launch(map(&b, &mut c, 1), n);
    s.copy(&c, &mut output);
    s.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// The loader gets its device buffer back while the copy out of it is only queued.
// <https://github.com/BVLC/caffe/pull/2998>
// twin: write-after-read
fn loader_refills_too_soon(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    state: &mut Device<u32>,
) -> Result<u32> {
    let main = gpu.stream();
    let loader = gpu.stream();
    let mut prefetched = gpu.alloc::<u32>(n);
    let mut batch = gpu.pinned::<u32>(n);
    for i in 0..trips {
        batch.fill(i as u32);
        loader.copy(&batch, &mut prefetched);
        loader.sync();
        main.copy(&prefetched, &mut state);
        main.sync(); // fix
        main.launch(update(&mut state, 4), n);
    }
    gpu.sync();
    Ok(0)
}

// Pinned memory is given back before the stream has read it.
// <https://github.com/NVIDIA/cudf/issues/22284>
// twin: host-access
fn staging_freed_during_its_upload(gpu: &Gpu, n: usize, state: &mut Device<u32>) -> Result<u32> {
    let s = gpu.stream();
    let mut values = gpu.alloc::<u32>(n);
    let mut staging = gpu.pinned::<u32>(n);
    staging.fill(6);
    s.copy(&staging, &mut values);
    s.sync(); // fix
    drop(staging);
    s.launch(map(&values, &mut state, 1), n);
    s.sync();
    gpu.sync();
    Ok(0)
}
