//! Reported bugs in which one stream does not wait for another.
//! Each is a model-made reduction. `build/cases.rs` explains the comments.

// A product starts on a second stream while the first is still making its operands.
// <https://github.com/pytorch/pytorch/pull/192141>
// twin: read-after-write
fn side_stream_inputs(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let main = gpu.stream();
    let side = gpu.stream();
    let mut x = gpu.alloc::<u32>(n);
    let mut w = gpu.alloc::<u32>(n);
    let mut y = gpu.alloc::<u32>(n);
    main.launch(produce(&mut x, 6), n);
    main.launch(produce(&mut w, 7), n);
    side.wait(main.record()); // fix
    side.launch(join(&x, &w, &mut y, 2), n);
    side.copy(&y, &mut output);
    side.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// Two streams each write half of a bucket, and its consumer waits for only the second.
// <https://github.com/deepspeedai/DeepSpeed/pull/8080>
// twin: write-after-write
fn bucket_with_two_producers(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let left = gpu.stream();
    let right = gpu.stream();
    let reducer = gpu.stream();
    let mut bucket = gpu.alloc::<u32>(n);
    left.launch(produce(&mut bucket[0..n / 2], 5), n);
    right.launch(produce(&mut bucket[n / 2..n], 6), n);
    let left_done = left.record(); // fix
    let right_done = right.record();
    reducer.wait(left_done); // fix
    reducer.wait(right_done);
    reducer.launch(update(&mut bucket, 4), n);
    reducer.copy(&bucket, &mut output);
    reducer.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// Nothing holds the producer back, so it can come round to a slot that is still in use.
// <https://github.com/deepspeedai/DeepSpeed/pull/5606>
// twin: write-after-write
fn double_buffer_lapped(gpu: &Gpu, n: usize, trips: usize, state: &mut Device<u32>) -> Result<u32> {
    let compute = gpu.stream();
    let reducer = gpu.stream();
    let mut slots = [gpu.alloc::<u32>(n), gpu.alloc::<u32>(n)];
    reducer.fill(&mut state, 0);
    for i in 0..trips {
        compute.launch(produce(&mut slots[i % 2], i as u32), n);
        let full = compute.record();
        reducer.wait(full);
        let previous = reducer.record(); // fix
        compute.wait(previous); // fix
        reducer.launch(update_two(&mut slots[i % 2], &mut state, 4), n);
    }
    gpu.sync();
    Ok(0)
}

// The second record replaces the first before anything has waited for it.
// <https://github.com/torch/cutorch/pull/222>
// twin: read-after-write
fn one_event_for_two_streams(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let first = gpu.stream();
    let second = gpu.stream();
    let last = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut b = gpu.alloc::<u32>(n);
    let mut c = gpu.alloc::<u32>(n);
    first.launch(produce(&mut a, 7), n);
    second.launch(produce(&mut b, 1), n);
    let mut barrier = first.record();
    last.wait(barrier); // fix
    barrier = second.record();
    last.wait(barrier);
    last.launch(join(&a, &b, &mut c, 6), n);
    last.copy(&c, &mut output);
    last.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// One branch moves an event to another stream, and it stops standing for the earlier work.
// <https://github.com/sgl-project/sglang/pull/30435>
// twin: read-after-write
fn recorded_again_in_a_branch(
    gpu: &Gpu,
    n: usize,
    warm: bool,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let scheduler = gpu.stream();
    let forward = gpu.stream();
    let down = gpu.stream();
    let mut tokens = gpu.alloc::<u32>(n);
    scheduler.fill(&mut tokens, 9);
    scheduler.sync();
    forward.launch(produce(&mut tokens[0..n / 2], 7), n);
    let mut published = forward.record();
    if warm {
        scheduler.launch(produce(&mut tokens[n / 2..n], 3), n);
        scheduler.wait(published); // fix
        published = scheduler.record();
    }
    down.wait(published);
    down.copy(&tokens, &mut output);
    down.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// Each trip edits a table that the previous trip's kernel may not have finished with.
// <https://github.com/sgl-project/sglang/pull/26380>
// twin: write-after-read
fn table_changed_under_its_reader(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    state: &mut Device<u32>,
) -> Result<u32> {
    let scheduler = gpu.stream();
    let forward = gpu.stream();
    let mut table = gpu.alloc::<u32>(n);
    scheduler.fill(&mut table, 1);
    for _ in 0..trips {
        let done = forward.record(); // fix
        scheduler.wait(done); // fix
        scheduler.launch(update(&mut table, 1), n);
        let ready = scheduler.record();
        forward.wait(ready);
        forward.launch(map(&table, &mut state, 4), n);
    }
    gpu.sync();
    Ok(0)
}

// The twin is only slower: its event also covers a kernel that never reads the table.
// <https://github.com/sgl-project/sglang/pull/28363>
// twin: compiles
fn event_later_than_needed(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    state: &mut Device<u32>,
) -> Result<u32> {
    let scheduler = gpu.stream();
    let forward = gpu.stream();
    let mut table = gpu.alloc::<u32>(n);
    let mut middle = gpu.alloc::<u32>(n);
    scheduler.fill(&mut table, 1);
    for _ in 0..trips {
        scheduler.launch(update(&mut table, 7), n);
        let ready = scheduler.record();
        forward.wait(ready);
        forward.launch(map(&table, &mut middle, 3), n);
        let read = forward.record(); // was: forward.launch(map(&middle, &mut state, 2), n);
        forward.launch(map(&middle, &mut state, 2), n); // was: let read = forward.record();
        scheduler.wait(read);
    }
    gpu.sync();
    Ok(0)
}

// A clear and an upload of one buffer are on different streams, and either may land last.
// <https://github.com/vllm-project/vllm/pull/50696>
// twin: write-after-write
fn zeroing_overtakes_a_load(
    gpu: &Gpu,
    n: usize,
    input: &Pinned<u32>,
    state: &mut Device<u32>,
) -> Result<u32> {
    let compute = gpu.stream();
    let transfer = gpu.stream();
    let mut cache = gpu.alloc::<u32>(n);
    compute.fill(&mut cache, 0);
    transfer.wait(compute.record()); // fix
    transfer.copy(&input, &mut cache);
    transfer.sync();
    compute.launch(map(&cache, &mut state, 1), n);
    compute.sync();
    gpu.sync();
    Ok(0)
}

// The next trip reads weights that this trip's prefetch is still replacing.
// <https://github.com/vllm-project/vllm/pull/51710>
// twin: read-after-write
fn prefetch_never_joined(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    input: &Pinned<u32>,
    state: &mut Device<u32>,
) -> Result<u32> {
    let main = gpu.stream();
    let loader = gpu.stream();
    let mut weights = gpu.alloc::<u32>(n);
    main.fill(&mut state, 1);
    main.copy(&input, &mut weights);
    for _ in 0..trips {
        main.launch(absorb(&weights, &mut state, 7), n);
        let fork = main.record();
        loader.wait(fork);
        loader.copy(&input, &mut weights);
        let joined = loader.record();
        main.wait(joined); // fix
    }
    main.sync();
    gpu.sync();
    Ok(0)
}

// A sum is used as soon as the kernel that adds to it has been issued.
// <https://github.com/EfficientMoE/MoE-Infinity/pull/197>
// twin: read-after-write
fn queued_is_not_finished(gpu: &Gpu, n: usize, state: &mut Device<u32>) -> Result<u32> {
    let caller = gpu.stream();
    let worker = gpu.stream();
    let mut x = gpu.alloc::<u32>(n);
    let mut sum = gpu.alloc::<u32>(n);
    caller.launch(produce(&mut x, 5), n);
    caller.fill(&mut sum, 0);
    let ready = caller.record();
    worker.wait(ready);
    worker.launch(absorb(&x, &mut sum, 2), n);
    caller.wait(worker.record()); // fix
    caller.launch(map(&sum, &mut state, 4), n);
    gpu.sync();
    Ok(0)
}

// The wait is there, but its event stands for nothing.
// <https://github.com/ROCm/rocm-systems/pull/5800>
// twin: write-after-write
fn event_never_recorded(gpu: &Gpu, n: usize, state: &mut Device<u32>) -> Result<u32> {
    let first = gpu.stream();
    let second = gpu.stream();
    let mut shared = gpu.alloc::<u32>(n);
    let mut a = gpu.alloc::<u32>(n);
    let mut done = gpu.event();
    first.fill(&mut shared, 1);
    first.launch(reduce(&mut shared, &mut a, 7), n);
    done = first.record(); // fix
    second.wait(done);
    second.launch(reduce(&mut shared, &mut state, 3), n);
    gpu.sync();
    Ok(0)
}

// A kernel starts on its own stream, as if the upload before it had blocked.
// <https://github.com/Rust-GPU/rust-cuda/issues/15>
// twin: read-after-write
fn upload_assumed_finished(
    gpu: &Gpu,
    n: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let null = gpu.stream();
    let work = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut c = gpu.alloc::<u32>(n);
    null.copy(&input, &mut a);
    work.wait(null.record()); // fix
    work.launch(map(&a, &mut c, 7), n);
    work.copy(&c, &mut output);
    work.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}
