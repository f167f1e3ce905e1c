//! Fused and widened launches give the bits and the faults of plain ones, which the CPU back end runs.

use std::ops::Range;

use gpu_pipeline::__private::cuda::{open_fusing_without, open_measuring_without};
use gpu_pipeline::kernel::bf16;
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Element, Result};
use gpu_pipeline_kernels as library;

/// Enough elements to be widened, and no whole number of packs or blocks.
const N: usize = 4099;

#[gpu_kernel]
fn blend(x: &[f32], y: &mut [f32], a: f32) {
    let i = thread::index();
    if i < y.len() {
        y[i] = a * x[i] + 0.5 * y[i];
    }
}

#[gpu_kernel]
fn root(x: &[f32], #[out] y: &mut [f32]) {
    let i = thread::index();
    let Some(&value) = x.get(i) else { return };
    y[i] = value.abs().sqrt() + (i % 7) as f32;
}

/// It keeps some elements as they are, and takes its count as an argument.
#[gpu_kernel]
fn raise(x: &[f32], y: &mut [f32], n: u32) {
    let i = thread::index();
    if i < n as usize && x[i] > 0.25 {
        y[i] = x[i] / x.len() as f32;
    }
}

#[gpu_kernel]
fn times_first(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    if i < y.len() {
        y[i] *= x[0].clamp(-1.0, 1.0);
    }
}

/// These two only look pointwise.
#[gpu_kernel]
fn neighbour(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    if i < y.len() {
        y[i] += x[(i + 1) % x.len()];
    }
}

#[gpu_kernel]
fn fussy(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    if i < y.len() {
        assert!(i != N - 1);
        y[i] -= x[i];
    }
}

/// One launch of a generated chain.
#[derive(Clone, Debug)]
struct Link {
    kernel: u8,
    /// Whether it writes the first buffer and reads the second, or the other way round.
    is_backwards: bool,
    from: Range<usize>,
    to: Range<usize>,
    threads: usize,
}

#[derive(Clone, Copy, Debug)]
struct Links(&'static [Link]);

/// Most links fit the one before. The rest are shifted, shorter, misaligned, or fail.
fn chain(random: &mut fastrand::Rng) -> Vec<Link> {
    let start = random.choice([0, 0, 1, 4]).unwrap();
    let usual = start..start + random.choice([N, N, 300]).unwrap();
    let mut range = || match random.u8(..16) {
        0 => usual.start + 1..usual.end + 1,
        1 => usual.start..usual.end - 1,
        _ => usual.clone(),
    };
    let ranges: Vec<_> = (0..5).map(|_| (range(), range())).collect();
    let links = ranges.into_iter().take(random.usize(2..=5)).map(|(from, to)| Link {
        kernel: random.choice([0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 5]).unwrap(),
        is_backwards: random.bool(),
        threads: if random.u8(..16) == 0 { 256 } else { to.len() },
        from,
        to,
    });
    let links: Vec<Link> = links.collect();
    std::iter::repeat_n(links, random.choice([1, 1, 3]).unwrap()).flatten().collect()
}

#[gpu_pipeline]
fn run_link(gpu: &Gpu, link: &'static Link, x: &Device<f32>, y: &mut Device<f32>) -> Result<()> {
    let (a, b, c, d) = (link.from.start, link.from.end, link.to.start, link.to.end);
    let (kernel, threads) = (link.kernel, link.threads);
    let s = gpu.stream();
    match kernel {
        0 => s.launch(blend(&x[a..b], &mut y[c..d], 0.75), threads),
        1 => s.launch(root(&x[a..b], &mut y[c..d]), threads),
        2 => s.launch(raise(&x[a..b], &mut y[c..d], (d - c) as u32), threads),
        3 => s.launch(times_first(&x[a..b], &mut y[c..d]), threads),
        4 => s.launch(neighbour(&x[a..b], &mut y[c..d]), threads),
        _ => s.launch(fussy(&x[a..b], &mut y[c..d]), threads),
    }
    Ok(())
}

/// The host code here comes before the callee's first step, so the chain stays one segment.
#[gpu_pipeline]
fn turn_link(
    gpu: &Gpu,
    links: Links,
    n: usize,
    x: &mut Device<f32>,
    y: &mut Device<f32>,
) -> Result<()> {
    let link = &links.0[n];
    let s = gpu.stream();
    if link.is_backwards {
        s.run(run_link(gpu, link, &y, &mut x));
    } else {
        s.run(run_link(gpu, link, &x, &mut y));
    }
    Ok(())
}

#[gpu_pipeline]
fn run_chain(gpu: &Gpu, links: Links, x: &mut Device<f32>, y: &mut Device<f32>) -> Result<()> {
    let (s, count) = (gpu.stream(), links.0.len());
    for n in 0..count {
        s.run(turn_link(gpu, links, n, &mut x, &mut y));
    }
    Ok(())
}

fn noise(seed: u64, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.f32() * 2.0 - 0.5).collect()
}

/// A buffer's bytes, or the place of the fault that spoils it. Any of the failing threads may report.
fn outcome<T: Element>(buffer: &Device<T>) -> Result<Vec<u8>, String> {
    let bytes = buffer.to_vec().map(|items| bytemuck::cast_slice(&items).to_vec());
    bytes.map_err(|error| error.to_string().split(": ").next().unwrap().to_owned())
}

#[test]
#[ignore = "needs a GPU"]
fn generated_chains_agree_with_plain_launches() -> Result<()> {
    let chains = std::env::var("CHAINS").map_or(30, |count| count.parse().unwrap());
    let switches = ["", "widen", "fuse", "bounds"];
    let gpus: Vec<Gpu> = switches.map(open_fusing_without).into_iter().collect::<Result<_>>()?;
    let mut faults = 0;
    for seed in 0..chains {
        let links = Links(chain(&mut fastrand::Rng::with_seed(seed)).leak());
        let run = |gpu: &Gpu| {
            let [mut x, mut y] = [1, 2].map(|seed| gpu.upload(&noise(seed, N + 8)).unwrap());
            let is_refused = run_chain(gpu, links, &mut x, &mut y).is_err();
            let outcomes = (is_refused, outcome(&x), outcome(&y));
            _ = gpu.wait_idle();
            outcomes
        };
        let expected = run(&Gpu::cpu());
        faults += u64::from(expected.1.is_err() || expected.2.is_err());
        for (gpu, switch) in gpus.iter().zip(switches) {
            assert!(run(gpu) == expected, "seed {seed}, without {switch:?}: {links:?}");
        }
    }
    let fused: Vec<u64> = gpus.iter().map(|gpu| gpu.stats().fused_launches).collect();
    assert!(fused[0] > fused[2] && fused[2] > 0 && fused[3] == 0, "{fused:?}");
    assert!(faults > 0 && faults < chains * 2 / 3, "{faults} chains had a fault");
    Ok(())
}

/// Runs `test` on the CPU and then three times on a GPU, and gives how many launches a call fuses.
#[track_caller]
fn fused_launches<T: PartialEq>(test: impl Fn(&Gpu) -> Result<T>) -> Result<u64> {
    let (expected, gpu) = (test(&Gpu::cpu())?, open_fusing_without("")?);
    for _ in 0..3 {
        assert!(test(&gpu)? == expected);
    }
    Ok(gpu.stats().fused_launches / 3)
}

#[gpu_pipeline(eager)]
fn blend_eagerly(gpu: &Gpu, x: &Device<f32>, y: &mut Device<f32>) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..50 {
        s.launch(blend(&x, &mut y, 0.1), x.len());
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_eager_pipeline_keeps_each_launch() -> Result<()> {
    let launches = fused_launches(|gpu| {
        let mut y = gpu.zeros(100)?;
        blend_eagerly(gpu, &gpu.upload(&noise(1, 100))?, &mut y)?;
        Ok(outcome(&y))
    })?;
    assert_eq!(launches, 0);
    Ok(())
}

#[gpu_pipeline(auto)]
fn descend(
    gpu: &Gpu,
    g: &Device<f32>,
    m: &mut Device<f32>,
    p: &mut Device<f32>,
    steps: usize,
) -> Result<()> {
    let n = g.len();
    let mut d = gpu.alloc::<f32>(n);
    for _ in 0..steps {
        gpu.launch(blend(&g, &mut m, 0.1), n);
        gpu.launch(root(&m, &mut d), n);
        gpu.launch(library::scale(&mut p, 0.99), n);
        gpu.launch(library::axpy(&d, &mut p, -0.01), n);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_loop_on_several_streams_is_fused_whole() -> Result<()> {
    for (n, steps) in [(N, 1), (N, 50), (100, 50)] {
        let launches = fused_launches(|gpu| {
            let (mut m, mut p) = (gpu.zeros(n)?, gpu.upload(&noise(2, n))?);
            descend(gpu, &gpu.upload(&noise(1, n))?, &mut m, &mut p, steps)?;
            Ok([outcome(&m), outcome(&p)])
        })?;
        assert_eq!(launches, 4 * steps as u64);
    }
    Ok(())
}

#[gpu_pipeline(auto)]
fn distance(
    gpu: &Gpu,
    x: &Device<f32>,
    y: &Device<f32>,
    #[out] total: &mut Device<f32>,
) -> Result<()> {
    let n = x.len();
    let (mut d, mut q) = (gpu.alloc::<f32>(n), gpu.alloc::<f32>(n));
    gpu.launch(library::subtract(&x, &y, &mut d), n);
    gpu.launch(library::multiply(&d, &d, &mut q), n);
    gpu.run(library::sum(gpu, &q, &mut total));
    Ok(())
}

#[gpu_pipeline(auto)]
fn nested_distance(
    gpu: &Gpu,
    x: &Device<f32>,
    y: &Device<f32>,
    #[out] total: &mut Device<f32>,
) -> Result<()> {
    gpu.run(distance(gpu, &x, &y, &mut total));
    Ok(())
}

#[gpu_pipeline(auto)]
fn distances(
    gpu: &Gpu,
    x: &Device<f32>,
    y: &Device<f32>,
    #[out] total: &mut Device<f32>,
) -> Result<Device<f32>> {
    let n = x.len();
    let (mut d, mut q) = (gpu.alloc::<f32>(n), gpu.alloc::<f32>(n));
    gpu.launch(library::subtract(&x, &y, &mut d), n);
    gpu.launch(library::multiply(&d, &d, &mut q), n);
    gpu.run(library::sum(gpu, &q, &mut total));
    Ok(q)
}

#[test]
#[ignore = "needs a GPU"]
fn a_reduction_computes_its_input_unless_that_is_read_again() -> Result<()> {
    let inputs = |gpu: &Gpu| {
        Ok::<_, gpu_pipeline::Error>((
            gpu.upload(&noise(1, N))?,
            gpu.upload(&noise(2, N))?,
            gpu.zeros(1)?,
        ))
    };
    let launches = fused_launches(|gpu| {
        let (x, y, mut total) = inputs(gpu)?;
        nested_distance(gpu, &x, &y, &mut total)?;
        Ok(outcome(&total))
    })?;
    assert_eq!(launches, 3);
    let launches = fused_launches(|gpu| {
        let (x, y, mut total) = inputs(gpu)?;
        let squares = distances(gpu, &x, &y, &mut total)?;
        Ok([outcome(&total), outcome(&squares)])
    })?;
    assert_eq!(launches, 2);
    Ok(())
}

#[gpu_pipeline]
fn read_elsewhere(
    gpu: &Gpu,
    x: &Device<f32>,
    y: &mut Device<f32>,
    z: &mut Device<f32>,
) -> Result<Vec<f32>> {
    let (s, other) = (gpu.stream(), gpu.stream());
    let (mut first, mut second, mut seen) =
        (gpu.alloc::<f32>(N), gpu.alloc::<f32>(N), vec![0.0; N]);
    s.launch(root(&x, &mut first), N);
    s.launch(root(&first, &mut second), N);
    s.launch(blend(&second, &mut y, 2.0), N);
    other.wait(s.record());
    other.launch(neighbour(&first, &mut z), N);
    s.copy(&second, &mut seen);
    s.sync();
    Ok(seen)
}

#[test]
#[ignore = "needs a GPU"]
fn a_temporary_that_the_host_or_another_stream_reads_is_stored() -> Result<()> {
    let launches = fused_launches(|gpu| {
        let (mut y, mut z) = (gpu.zeros(N)?, gpu.zeros(N)?);
        let seen = read_elsewhere(gpu, &gpu.upload(&noise(1, N))?, &mut y, &mut z)?;
        Ok((seen, outcome(&y), outcome(&z)))
    })?;
    assert_eq!(launches, 3);
    Ok(())
}

#[gpu_kernel]
fn pair_up(x: &[bf16], bytes: &[u8], #[out] pairs: &mut [[u16; 2]]) {
    let i = thread::index();
    if i < pairs.len() {
        pairs[i][0] = x[i].to_bits();
        pairs[i][1] = bytes[i].into();
    }
}

#[gpu_pipeline]
fn mix_sizes(gpu: &Gpu, x: &Device<f32>, #[out] pairs: &mut Device<[u16; 2]>) -> Result<()> {
    let s = gpu.stream();
    let (mut halves, mut bytes) = (gpu.alloc::<bf16>(N), gpu.alloc::<u8>(N));
    s.launch(library::convert::<f32, bf16>(&x, &mut halves), N);
    s.launch(library::convert::<bf16, u8>(&halves, &mut bytes), N);
    s.launch(pair_up(&halves, &bytes, &mut pairs), N);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn elements_may_differ_in_size() -> Result<()> {
    let launches = fused_launches(|gpu| {
        let mut pairs = gpu.zeros(N)?;
        mix_sizes(gpu, &gpu.upload(&noise(1, N))?, &mut pairs)?;
        Ok(outcome(&pairs))
    })?;
    assert_eq!(launches, 3);
    Ok(())
}

#[gpu_pipeline]
fn repeat_blend(gpu: &Gpu, x: &Device<f32>, y: &mut Device<f32>, times: usize) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..times {
        s.launch(blend(&x, &mut y, 0.125), y.len());
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_chain_is_compiled_in_the_background_once_it_repeats() -> Result<()> {
    let gpu = open_measuring_without("")?;
    let (x, mut y) = (gpu.upload(&[4.0; 100])?, gpu.upload(&[1.0; 100])?);
    repeat_blend(&gpu, &x, &mut y, 2)?;
    assert_eq!(gpu.stats().fused_launches, 0);
    let start = std::time::Instant::now();
    while gpu.stats().fused_launches == 0 {
        assert!(start.elapsed().as_secs() < 120, "the chain was never fused");
        repeat_blend(&gpu, &x, &mut y, 20)?;
        assert_eq!(y.to_vec()?, [1.0; 100]);
    }
    Ok(())
}

/// It is slow to write, so that a load which came too early would see the old value.
#[gpu_kernel(block = 32)]
fn slow_step(table: &[u32], from: &[u32], #[out] to: &mut [u32]) {
    let i = thread::index();
    let mut value = table[i] + from[(i + 1) % from.len()];
    for _ in 0..2000 {
        value = (value ^ (value >> 7)).wrapping_mul(0x9e37_79b1);
    }
    to[i] = value;
}

#[gpu_pipeline]
fn relay(
    gpu: &Gpu,
    table: &Device<u32>,
    a: &mut Device<u32>,
    b: &mut Device<u32>,
    c: &mut Device<u32>,
) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..6 {
        s.launch(slow_step(&table, &a, &mut b), 64);
        s.launch(slow_step(&table, &table, &mut c), 64);
        // What this loads first was written two launches ago.
        s.launch(slow_step(&b, &c, &mut a), 64);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn only_what_no_running_kernel_writes_is_loaded_early() -> Result<()> {
    let run = |gpu: &Gpu| {
        let table = gpu.upload(&Vec::from_iter(0..64))?;
        let (mut a, mut b, mut c) = (gpu.zeros(64)?, gpu.zeros(64)?, gpu.zeros(64)?);
        (0..4).try_for_each(|_| relay(gpu, &table, &mut a, &mut b, &mut c))?;
        a.to_vec()
    };
    let expected = run(&Gpu::cpu())?;
    for switch in ["", "graphs", "hoist"] {
        assert_eq!(run(&open_fusing_without(switch)?)?, expected, "without {switch:?}");
    }
    Ok(())
}
