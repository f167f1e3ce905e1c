//! Faults that the prover finds before a launch runs. Each correct twin is marked `proved`.

use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

use crate::launching::{caught, right};

const RACE: &str = "[thread-race]";
const UNWRITTEN: &str = "[unwritten-read]";

#[gpu_kernel(proved)]
fn rows<const STRIDE: usize>(width: &[u32], y: &mut [u32]) {
    let (column, row) = thread::index_2d();
    if column < width.len() && row * STRIDE + column < y.len() {
        y[row * STRIDE + column] = row as u32;
    }
}

#[test]
fn a_condition_is_tested_at_each_launch() {
    let grid = Grid::covering((4, 2));
    assert_eq!(right(rows::<3>, &[0; 3], 6, grid), [0, 0, 0, 1, 1, 1]);
    caught(rows::<3>, &[0; 4], 6, grid, &[RACE, "of `y`", "verdicts.rs:15"]);
    assert_eq!(right(rows::<3>, &[0; 2], 6, grid), [0, 0, 0, 1, 1, 0]);
}

#[gpu_kernel(proved)]
fn count(x: &[u32], y: &mut [u32]) {
    if thread::local() == 0 {
        y[0] += x[0];
    }
}

#[test]
fn no_barrier_orders_two_blocks() {
    assert_eq!(right(count, &[5], 1, Grid::blocks(1)), [5]);
    caught(count, &[5], 1, Grid::blocks(2), &[RACE, "block 0", "block 1", "`atomic::add`"]);
}

#[gpu_fn]
fn reversed<const WAITS: bool>(value: u32) -> u32 {
    let values = block::shared::<[u32; 64]>();
    values[thread::local()] = value;
    if WAITS {
        block::sync();
    }
    values[63 - thread::local()]
}

#[gpu_kernel(block = 64, proved)]
fn reverse<const WAITS: bool>(x: &[u32], y: &mut [u32]) {
    let i = thread::index();
    if i < x.len() {
        y[i] = reversed::<WAITS>(x[i]);
    }
}

#[test]
fn the_proof_follows_helpers_and_generics() {
    let (x, grid) = (Vec::from_iter(0..64), Grid::blocks(1));
    assert_eq!(right(reverse::<true>, &x, 64, grid)[..2], [63, 62]);
    caught(reverse::<false>, &x, 64, grid, &[RACE, "`values`", "`block::sync()`"]);
    caught(reverse::<true>, &x[..60], 64, grid, &["[divergent-barrier]"]);
}

#[gpu_kernel(block = 32, proved)]
fn mirror(x: &[u32], y: &mut [u32]) {
    let (values, t) = (block::shared::<[u32; 32]>(), thread::local());
    if t < x.len() {
        values[t] = x[t];
    }
    block::sync();
    y[t] = values[31 - t];
}

#[test]
fn a_short_block_leaves_shared_memory_unwritten() {
    assert_eq!(right(mirror, &[7; 32], 32, Grid::blocks(1)), [7; 32]);
    caught(mirror, &[7; 31], 32, Grid::blocks(1), &[UNWRITTEN, "element 31 of `values`"]);
}

#[gpu_kernel(proved)]
fn scatter(places: &[u32], y: &mut [u32], offset: usize) {
    y[places[thread::index()] as usize + offset] += 1;
}

#[gpu_pipeline]
fn scattered(gpu: &Gpu, places: &Device<u32>) -> Result<Device<u32>> {
    let (s, mut y) = (gpu.stream(), gpu.zeros::<u32>(2));
    s.launch(scatter(&places, &mut y, 0), Grid::new(1, places.len()));
    Ok(y)
}

#[test]
fn a_kernel_that_is_marked_proved_cannot_be_unknown() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_eq!(scattered(&gpu, &gpu.upload(&[1])?)?.to_vec()?, [0, 1]);
    let message = scattered(&gpu, &gpu.upload(&[0, 1])?).unwrap_err().to_string();
    assert!(message.contains("[unproved]") && message.contains("depends on data"), "{message}");
    Ok(())
}

#[gpu_kernel(block = 4, proved)]
fn ones(#[out] y: &mut [u32], step: usize) {
    let i = thread::index() * step;
    if i < y.len() {
        y[i] = 1;
    }
}

#[gpu_kernel(block = 1)]
fn pick(x: &[u32], place: &[u32], y: &mut [u32]) {
    y[place[block::index()] as usize] = x[place[block::index()] as usize];
}

#[gpu_pipeline]
fn make_ones(gpu: &Gpu, len: usize, step: usize, blocks: usize) -> Result<Device<u32>> {
    let (s, mut y) = (gpu.stream(), gpu.alloc::<u32>(len));
    s.launch(ones(&mut y, step), Grid::blocks(blocks));
    Ok(y)
}

#[test]
fn an_output_is_filled_or_zeroed_or_its_grid_is_refused() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_eq!(make_ones(&gpu, 6, 1, 2)?.to_vec()?, [1; 6]);
    assert_eq!(make_ones(&gpu, 6, 2, 1)?.to_vec()?, [1, 0, 1, 0, 1, 0]);
    assert_eq!(make_ones(&gpu, 6, 1, 0)?.to_vec()?, [0; 6]);
    let message = make_ones(&gpu, 6, 1, 1).unwrap_err().to_string();
    assert!(message.contains(UNWRITTEN) && message.contains("grid is too small"), "{message}");
    Ok(())
}

#[gpu_kernel(block = 1)]
fn mark(places: &[u32], #[out] y: &mut [u32]) {
    y[places[block::index()] as usize] = block::index() as u32;
}

#[gpu_pipeline]
fn mark_and_pick(gpu: &Gpu, marked: &Device<u32>, picked: &Device<u32>) -> Result<Device<u32>> {
    let (s, mut x, mut y) = (gpu.stream(), gpu.alloc::<u32>(3), gpu.zeros::<u32>(3));
    s.launch(mark(&marked, &mut x), Grid::blocks(2));
    s.launch(pick(&x, &picked, &mut y), Grid::blocks(2));
    Ok(y)
}

#[test]
fn a_tracked_launch_cannot_read_what_a_tracked_one_left_unwritten() -> Result<()> {
    let gpu = Gpu::cpu();
    let run = |picked| mark_and_pick(&gpu, &gpu.upload(&[0, 2])?, &gpu.upload(picked)?)?.to_vec();
    assert_eq!(run(&[2, 0])?, [0, 0, 1]);
    let message = run(&[2, 1]).unwrap_err().to_string();
    assert!(message.contains(UNWRITTEN) && message.contains("element 1 of `x`"), "{message}");
    Ok(())
}

const WIDTH: usize = 71;

#[gpu_kernel(block = 256, proved)]
fn patches(_: &[u32], y: &mut [u32]) {
    let (down, across) = (thread::local() / 16, thread::local() % 16);
    for i in 0..8 {
        for j in 0..8 {
            let row = block::index() * 128 + i / 4 * 64 + down * 4 + i % 4;
            let column = j / 4 * 64 + across * 4 + j % 4;
            if row < y.len() / WIDTH && column < WIDTH {
                y[row * WIDTH + column] += 1;
            }
        }
    }
}

#[test]
fn tiles_of_a_matrix_of_odd_width_are_proved() {
    assert_eq!(right(patches, &[], 320 * WIDTH, Grid::blocks(3)), [1; 320 * WIDTH]);
}

#[gpu_kernel]
fn bump(y: &mut [u32]) {
    y[0] += 1;
}

#[gpu_pipeline]
fn bump_counted(gpu: &Gpu, count: &Device<u32>) -> Result<Device<u32>> {
    let (s, mut y) = (gpu.stream(), gpu.zeros::<u32>(1));
    s.launch(bump(&mut y), Grid::counted_by(&count));
    Ok(y)
}

#[test]
fn a_count_on_the_device_may_be_one() -> Result<()> {
    let gpu = Gpu::cpu();
    let run = |count| bump_counted(&gpu, &gpu.upload(&[count])?)?.to_vec();
    assert_eq!(run(1)?, [1]);
    assert!(run(2).unwrap_err().to_string().contains(RACE));
    Ok(())
}

#[gpu_kernel(block = 2, proved)]
fn spread(y: &mut [u32], stride: u32, seed: u32) {
    y[thread::local() * stride as usize] += seed;
}

#[gpu_pipeline]
fn spread_once(gpu: &Gpu, stride: u32, seed: u32) -> Result<Device<u32>> {
    let (s, mut y) = (gpu.stream(), gpu.zeros::<u32>(9));
    s.launch(spread(&mut y, stride, seed), 2);
    Ok(y)
}

#[test]
fn earlier_proofs_do_not_cover_a_launch_that_races() -> Result<()> {
    let gpu = Gpu::new()?;
    for stride in (1..9).chain([1; 3]) {
        assert_eq!(spread_once(&gpu, stride, 3 * stride)?.to_vec()?[stride as usize], 3 * stride);
    }
    assert!(spread_once(&gpu, 0, 3).unwrap_err().to_string().contains(RACE));
    Ok(())
}

#[gpu_kernel(block = 1, proved)]
fn narrow_index(y: &mut [u32]) {
    y[thread::index() as u32 as usize] += 1;
}

#[gpu_pipeline]
fn narrow_counted(gpu: &Gpu, count: &Device<u32>, times: usize) -> Result<Device<u32>> {
    let (s, mut y) = (gpu.stream(), gpu.zeros::<u32>(2));
    s.launch(narrow_index(&mut y), Grid::counted_by(&count).times(times));
    Ok(y)
}

#[test]
fn a_counted_grid_is_judged_for_its_largest_count() -> Result<()> {
    let gpu = Gpu::new()?;
    let count = gpu.upload(&[1])?;
    assert_eq!(narrow_counted(&gpu, &count, 1)?.to_vec()?, [1, 0]);
    assert!(narrow_counted(&gpu, &count, 2).unwrap_err().to_string().contains("[unproved]"));
    Ok(())
}

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Rising(u8, u8, u16);

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Falling(u16, u8, u8);

#[gpu_kernel(block = 2)]
fn two_layouts(are_mixed: &[u32], y: &mut [u32]) {
    if thread::local() < are_mixed.len() {
        block::dynamic_shared::<Falling>()[0] = Falling(1, 2, 3);
    } else {
        block::dynamic_shared::<Rising>()[0] = Rising(1, 2, 3);
    }
    y[0] = 1;
}

#[test]
fn equal_fields_of_two_types_are_not_one_value() {
    let grid = Grid::blocks(1).shared::<u32>(1);
    assert_eq!(right(two_layouts, &[], 1, grid), [1]);
    caught(two_layouts, &[1], 1, grid, &[RACE]);
}

#[gpu_kernel(block = 2, proved)]
fn first_parts(_: &[u32], y: &mut [u32]) {
    let (t, tile) = (thread::local(), block::shared::<[[Rising; 2]; 2]>());
    tile[t][0].0 = t as u8 + 1;
    block::sync();
    let [Rising { 0: other, .. }, _] = tile[1 - t];
    let _ = tile[1 - t][1];
    tile[t][1].2 = 7;
    y[t] = match tile[t][0] {
        Rising(1, ..) => 10,
        Rising(own, _, _) if own > 1 => 20,
        _ => 0,
    } + other as u32;
    if let [Rising(2, ..), ..] = tile[t] {
        y[t] += 100;
    }
    for (n, &[Rising(a, ..), _]) in tile.iter().enumerate() {
        y[t] += 1000 * n as u32 * a as u32;
    }
    y[t] += tile.iter().filter(|&&[Rising(a, ..), _]| a > 0).count() as u32;
}

#[test]
fn a_pattern_reads_only_what_it_binds_or_tests() {
    assert_eq!(right(first_parts, &[], 2, Grid::blocks(1)), [2014, 2123]);
}

/// The second of each pair is being written, and the arm that tests it is reached unless `FIRST` is 0.
#[gpu_kernel(block = 2, proved)]
fn later_arm<const FIRST: u32>(_: &[u32], y: &mut [u32]) {
    let (t, pairs) = (thread::local(), block::shared::<[[u32; 2]; 2]>());
    pairs[t][1] = t as u32;
    let first = [FIRST];
    y[t] = match (first[0], &pairs[1 - t]) {
        (1, [_, 0]) => 1,
        (0, _) | (_, [_, 1]) => 7,
        (_, &[_, second]) => second,
    };
}

#[test]
fn the_prover_reads_no_part_that_a_match_does_not_need() {
    assert_eq!(right(later_arm::<0>, &[], 2, Grid::blocks(1)), [7, 7]);
    caught(later_arm::<1>, &[], 2, Grid::blocks(1), &[RACE]);
}

#[gpu_kernel(block = 4, proved)]
fn first_two(x: &[u32], y: &mut [u32]) {
    let (t, tile) = (thread::local(), block::shared::<[u32; 4]>());
    if t < 2 {
        tile[t] = 3;
    }
    block::sync();
    let dot = tile.iter().copied().zip(x.iter().copied()).map(|(a, b)| a * b).take(2).sum::<u32>();
    y[t] = dot + tile.iter().copied().map(|a| 2 * a).take(2).sum::<u32>();
}

#[test]
fn take_reads_no_more_than_it_gives() {
    assert_eq!(right(first_two, &[1, 2, 3, 4], 4, Grid::blocks(1)), [21; 4]);
}

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Pair(u32, u32);

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Triple(Pair, u32);

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper(Triple);

#[gpu_kernel(block = 2)]
fn race_if_unequal(x: &[Wrapper], y: &mut [u32]) {
    let (wrapper, triple) = (x[0], x[0].0);
    if wrapper.0.1 != triple.0.1 {
        y[0] = thread::local() as u32;
    }
}

#[gpu_pipeline]
fn compare_words(gpu: &Gpu, x: &Device<Wrapper>) -> Result<Device<u32>> {
    let (s, mut y) = (gpu.stream(), gpu.zeros::<u32>(1));
    s.launch(race_if_unequal(&x, &mut y), 2);
    Ok(y)
}

#[test]
fn a_struct_is_not_its_only_field() -> Result<()> {
    let gpu = Gpu::cpu();
    let run =
        |last| compare_words(&gpu, &gpu.upload(&[Wrapper(Triple(Pair(1, 2), last))])?)?.to_vec();
    assert_eq!(run(2)?, [0]);
    assert!(run(3).unwrap_err().to_string().contains(RACE));
    Ok(())
}
