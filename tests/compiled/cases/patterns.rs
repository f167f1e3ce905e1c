//! Correct patterns from published programs.
//! Each is a model-made reduction. `build/cases.rs` explains the comments.

// The shape of `simpleStreams` in NVIDIA's CUDA samples.
fn a_slice_for_each_stream(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let setup = gpu.stream();
    let low = gpu.stream();
    let high = gpu.stream();
    let mut a = gpu.alloc::<u32>(n);
    let mut constants = gpu.alloc::<u32>(n);
    setup.copy(&input, &mut constants);
    setup.fill(&mut a, 0);
    gpu.sync();
    for _ in 0..trips {
        low.launch(absorb(&constants, &mut a[0..n / 2], 3), n);
        high.launch(absorb(&constants, &mut a[n / 2..n], 4), n);
        low.copy(&a[0..n / 2], &mut output[0..n / 2]);
        high.copy(&a[n / 2..n], &mut output[n / 2..n]);
    }
    gpu.sync();
    Ok(digest(0, &output))
}

// The shape of `concurrentKernels` in NVIDIA's CUDA samples.
fn fan_in(gpu: &Gpu, n: usize, output: &mut Pinned<u32>) -> Result<u32> {
    let first = gpu.stream();
    let second = gpu.stream();
    let third = gpu.stream();
    let sum = gpu.stream();
    let mut parts = gpu.alloc::<u32>(n);
    first.launch(produce(&mut parts[0..1], 6), n);
    let first_done = first.record();
    sum.wait(first_done);
    second.launch(produce(&mut parts[1..2], 2), n);
    let second_done = second.record();
    sum.wait(second_done);
    third.launch(produce(&mut parts[2..3], 5), n);
    let third_done = third.record();
    sum.wait(third_done);
    sum.launch(update(&mut parts[0..3], 1), n);
    sum.copy(&parts[0..1], &mut output[0..1]);
    sum.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// The shape of `simpleCudaGraphs` in NVIDIA's CUDA samples.
fn fork_and_join(
    gpu: &Gpu,
    n: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let main = gpu.stream();
    let left = gpu.stream();
    let right = gpu.stream();
    let mut x = gpu.alloc::<u32>(n);
    let mut partial = gpu.alloc::<u32>(n);
    let mut result = gpu.alloc::<u32>(n);
    let fork = main.record();
    left.wait(fork);
    right.wait(fork);
    main.copy(&input, &mut x);
    left.fill(&mut partial, 0);
    let left_done = left.record();
    right.fill(&mut result, 0);
    let right_done = right.record();
    main.wait(left_done);
    main.launch(map(&x, &mut partial, 2), n);
    main.wait(right_done);
    main.launch(map(&partial, &mut result, 4), n);
    main.copy(&result, &mut output);
    main.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}

// The shape of `conjugateGradientCudaGraphs` in NVIDIA's CUDA samples: only a host wait links the
// two streams.
fn solver_changes_stream(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    input: &Pinned<u32>,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let setup = gpu.stream();
    let rounds = gpu.stream();
    let mut matrix = gpu.alloc::<u32>(n);
    let mut x = gpu.alloc::<u32>(n);
    let mut r = gpu.alloc::<u32>(n);
    let mut p = gpu.alloc::<u32>(n);
    let mut dot = gpu.alloc::<u32>(n);
    let mut norm = gpu.pinned::<u32>(n);
    setup.copy(&input, &mut matrix);
    setup.launch(produce_two(&mut x, &mut r, 3), n);
    setup.launch(first_round(&matrix, &mut x, &mut r, &mut p, &mut dot, 4), n);
    setup.copy(&dot, &mut norm);
    setup.sync();
    let mut total = digest(0, &norm);
    for _ in 0..trips {
        rounds.launch(blend(&dot, &r, &mut p, 2), n);
        rounds.launch(next_round(&matrix, &p, &mut x, &mut r, &mut dot, 3), n);
        rounds.copy(&dot, &mut norm);
        rounds.sync();
        total = digest(total, &norm);
    }
    rounds.copy(&x, &mut output);
    rounds.sync();
    total = digest(total, &output);
    gpu.sync();
    Ok(total)
}

// The shape of vLLM's weight offloading, with an event for each slot.
fn weights_two_layers_ahead(
    gpu: &Gpu,
    n: usize,
    state: &mut Device<u32>,
    frames: &mut [Pinned<u32>],
) -> Result<u32> {
    let compute = gpu.stream();
    let loader = gpu.stream();
    let mut weights = [gpu.alloc::<u32>(n), gpu.alloc::<u32>(n)];
    let mut loaded = [gpu.event(); 2];
    compute.fill(&mut state, 1);
    loader.copy(&frames[0], &mut weights[0]);
    loaded[0] = loader.record();
    loader.copy(&frames[1], &mut weights[1]);
    loaded[1] = loader.record();
    for i in 0..frames.len() - 2 {
        compute.wait(loaded[i % 2]);
        compute.launch(absorb(&weights[i % 2], &mut state, 5), n);
        let fork = compute.record();
        loader.wait(fork);
        loader.copy(&frames[i + 2], &mut weights[i % 2]);
        loaded[i % 2] = loader.record();
    }
    gpu.sync();
    Ok(0)
}

// The shape of the overlapped Jacobi solver in NVIDIA's multi-GPU programming models, on one rank
// whose edges wrap round.
fn halo_beside_the_interior(
    gpu: &Gpu,
    n: usize,
    trips: usize,
    output: &mut Pinned<u32>,
) -> Result<u32> {
    let inner = gpu.stream();
    let edge = gpu.stream();
    let mut a = [gpu.alloc::<u32>(n), gpu.alloc::<u32>(n)];
    inner.fill(&mut a[0], 1);
    inner.fill(&mut a[1], 2);
    for i in 0..trips {
        let go = inner.record();
        edge.wait(go);
        edge.launch(map(&a[i % 2][0..3], &mut a[(i + 1) % 2][1..2], 2), n);
        edge.launch(map(&a[i % 2][n - 3..n], &mut a[(i + 1) % 2][n - 2..n - 1], 3), n);
        inner.launch(map(&a[i % 2][1..n - 1], &mut a[(i + 1) % 2][2..n - 2], 4), n);
        edge.copy(&a[(i + 1) % 2][n - 2..n - 1], &mut a[(i + 1) % 2][0..1]);
        edge.copy(&a[(i + 1) % 2][1..2], &mut a[(i + 1) % 2][n - 1..n]);
        let pushed = edge.record();
        inner.wait(pushed);
    }
    inner.copy(&a[0], &mut output);
    inner.sync();
    let total = digest(0, &output);
    gpu.sync();
    Ok(total)
}
