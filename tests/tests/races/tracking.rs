//! Faults that depend on data, which only the CPU back end's tracking can find.

use gpu_pipeline::prelude::*;

use crate::launching::{caught, right};

const RACE: &str = "[thread-race]";

#[gpu_kernel]
fn scatter(places: &[u32], y: &mut [u32]) {
    let i = thread::index();
    y[places[i] as usize] = i as u32;
}
const SCATTER_LINE: u32 = line!() - 2;

#[test]
fn two_writes_to_one_element_race() {
    let line = format!("tracking.rs:{SCATTER_LINE}");
    let parts = [RACE, "element 2 of `y`", "thread 1 of block 0", "thread 0 of block 1", &line];
    caught(scatter, &[0, 2, 2, 1], 4, Grid::new(2, 2), &parts);
    assert_eq!(right(scatter, &[3, 2, 0, 1], 4, Grid::new(2, 2)), [2, 3, 1, 0]);
}

#[gpu_kernel]
fn mark(places: &[u32], y: &mut [u32]) {
    y[places[thread::index()] as usize] = 1;
}

#[test]
fn writes_of_one_value_do_not_race() {
    assert_eq!(right(mark, &[0, 2, 2, 0], 3, Grid::new(2, 2)), [1, 0, 1]);
}

#[gpu_kernel]
fn count(is_atomic: &[u32], y: &mut [u32]) {
    if is_atomic[thread::index()] == 1 {
        atomic::add(&mut y[0], 1);
    } else {
        y[0] += 1;
    }
}

#[test]
fn an_atomic_races_with_a_plain_access() {
    caught(count, &[1, 1, 0, 1], 1, Grid::new(2, 2), &[RACE]);
    assert_eq!(right(count, &[1; 4], 1, Grid::new(2, 2)), [4]);
}

#[gpu_kernel]
fn set_to_one(how: &[u32], y: &mut [u32]) {
    let (at, how) = (how[0] as usize, how[1 + block::index()]);
    match how {
        1 => y[at] = 2,
        2 => y[1] = y[at],
        _ => {}
    }
    y[at] = 1;
}

#[test]
fn what_a_thread_did_before_a_write_of_the_same_value_still_races() {
    assert_eq!(right(set_to_one, &[0, 0, 0], 2, Grid::new(2, 1)), [1, 0]);
    caught(set_to_one, &[0, 1, 0], 2, Grid::new(2, 1), &[RACE]);
    caught(set_to_one, &[0, 2, 0], 2, Grid::new(2, 1), &[RACE, "reads"]);
}

#[gpu_kernel(block = 32)]
fn follow_neighbour(written: &[u32], y: &mut [u32]) {
    let (pairs, t) = (block::shared::<[[u32; 2]; 32]>(), thread::local());
    pairs[t] = [0, 0];
    block::sync();
    if let Some([0, _]) = pairs.get(t + 1) {
        pairs[t][written[0] as usize] = 1;
        y[t] = 1;
    }
}

#[test]
fn a_pattern_reads_what_it_tests_through_a_reference() {
    caught(follow_neighbour, &[0], 32, Grid::blocks(1), &[RACE]);
    assert_eq!(right(follow_neighbour, &[1], 32, Grid::blocks(1))[30..], [1, 0]);
}

/// Each thread writes the second of its pair, while its neighbour matches that pair. The first of
/// each pair is `x[0]`, and the second is needed only if that is not zero.
macro_rules! second_is_not_needed {
    ($($name:ident: |$pair:ident| $value:expr;)*) => {$(
        #[test]
        fn $name() {
            #[gpu_kernel(block = 2)]
            fn by_data(x: &[u32], y: &mut [u32]) {
                let (pairs, t) = (block::shared::<[[u32; 2]; 2]>(), thread::local());
                pairs[t] = [x[0], 1];
                block::sync();
                pairs[t][1] = 2;
                let $pair = &pairs[1 - t];
                y[t] = $value;
            }
            assert_eq!(right(by_data, &[0], 2, Grid::blocks(1)), [7, 7]);
            caught(by_data, &[1], 2, Grid::blocks(1), &[RACE]);
        }
    )*};
}

second_is_not_needed! {
    by_an_arm_that_is_not_reached: |pair| match pair { [0, _] => 7, [_, 1] => 1, _ => 2 };
    by_a_later_arm_of_a_place: |pair| match *pair { [0, _] => 7, [_, 1] => 1, [a, b] => a + b };
    after_a_part_that_differs: |pair| if let [1, 1] = *pair { 1 } else { 7 };
    after_an_alternative_that_matches: |pair| 7 * matches!(*pair, [0, _] | [_, 1]) as u32;
    by_a_pattern_that_fails: |pair| if let [1, b] = *pair && b > 0 { b } else { 7 };
    by_a_let_that_fails: |pair| 'found: { let &[1, b] = pair else { break 'found 7 }; b };
    after_a_guard_that_fails: |pair| match *pair { [a, b] if a > 0 => b, _ => 7 };
    by_a_guard_that_stops_early: |pair| match pair { &[a, b] if a > 0 && b > 5 => 1, _ => 7 };
    by_a_whole_that_is_not_bound: |pair| match *pair { all @ [1, _] => all[0], _ => 7 };
    within_an_option: |pair| match Some(pair) { Some(&[0, _]) => 7, Some([_, 1]) => 1, _ => 2 };
    by_a_typed_let: |pair| { let [a, _]: [u32; 2] = *pair; if a == 0 { 7 } else { pair[1] } };
    by_a_let_of_a_reference: |pair| { let (&[a, _], n) = (pair, 7); if a == 0 { n } else { pair[1] } };
}

#[gpu_kernel(block = 1)]
fn guard_writes(written: &[u32], y: &mut [u32]) {
    let pairs = block::shared::<[[u32; 2]; 2]>();
    *pairs = [[0, 0], [0, 0]];
    y[0] = match pairs[0] {
        _ if {
            pairs[written[0] as usize][0] = 1;
            false
        } =>
        {
            1
        }
        [0, _] => 2,
        _ => 3,
    };
}

#[test]
fn a_guard_cannot_change_what_a_later_arm_tests() {
    caught(guard_writes, &[0], 1, Grid::blocks(1), &["a guard that changes the matched value"]);
    assert_eq!(right(guard_writes, &[1], 1, Grid::blocks(1)), [2]);
}

const NOTHING: u32 = 0;
const WARP_SYNC: u32 = 1;
const BLOCK_SYNC: u32 = 2;

#[gpu_kernel(block = 64)]
fn exchange(how: &[u32], y: &mut [u32]) {
    let (values, t) = (block::shared::<[u32; 64]>(), thread::local());
    values[t] = t as u32;
    match how[0] {
        WARP_SYNC => warp::sync(),
        BLOCK_SYNC => block::sync(),
        _ => {}
    }
    y[t] = values[t ^ how[1] as usize];
}

#[test]
fn a_warp_operation_orders_a_warp_and_a_barrier_a_block() {
    let grid = Grid::blocks(1);
    caught(exchange, &[NOTHING, 1], 64, grid, &[RACE, "`values`", "`warp::sync()`"]);
    assert_eq!(right(exchange, &[WARP_SYNC, 1], 64, grid)[..2], [1, 0]);
    caught(exchange, &[WARP_SYNC, 32], 64, grid, &[RACE, "`block::sync()`"]);
    assert_eq!(right(exchange, &[BLOCK_SYNC, 32], 64, grid)[..2], [32, 33]);
}

#[gpu_kernel(block = 32)]
fn first_few(how_many: &[u32], y: &mut [u32]) {
    let (values, t) = (block::shared::<[u32; 32]>(), thread::local());
    if t < how_many[block::index()] as usize {
        values[t] = 7;
    }
    block::sync();
    y[thread::index()] = values[31 - t];
}

#[test]
fn each_block_finds_its_shared_memory_unwritten() {
    let parts = ["[unwritten-read]", "element 31 of `values`", "thread 0 of block 1"];
    caught(first_few, &[32, 31], 64, Grid::blocks(2), &parts);
    assert_eq!(right(first_few, &[32, 32], 64, Grid::blocks(2)), [7; 64]);
}

#[gpu_kernel(block = 32)]
fn last_block_adds(has_fence: &[u32], y: &mut [u32]) {
    if thread::local() != 0 {
        return;
    }
    y[2 + block::index()] = 5;
    if has_fence[0] == 1 {
        atomic::fence();
    }
    if atomic::add(&mut y[0], 1) as usize == block::count() - 1 {
        if has_fence[1] == 1 {
            atomic::fence();
        }
        for other in 0..block::count() {
            y[1] += y[2 + other];
        }
    }
}

#[test]
fn handing_over_takes_a_fence_on_each_side_of_the_atomic() {
    caught(last_block_adds, &[0, 1], 6, Grid::blocks(4), &[RACE, "`atomic::fence()`"]);
    caught(last_block_adds, &[1, 0], 6, Grid::blocks(4), &[RACE, "`atomic::fence()`"]);
    assert_eq!(right(last_block_adds, &[1, 1], 6, Grid::blocks(4))[..2], [4, 20]);
}

#[gpu_kernel(block = 2)]
fn wait_on_trip(trips: &[u32], y: &mut [u32]) {
    for trip in 0..2 {
        if trips[thread::local()] == trip {
            block::sync();
        }
    }
    y[thread::local()] = 1;
}

#[test]
fn threads_must_reach_a_barrier_on_the_same_trip() {
    caught(wait_on_trip, &[0, 1], 2, Grid::blocks(1), &["divergent barrier"]);
    assert_eq!(right(wait_on_trip, &[1, 1], 2, Grid::blocks(1)), [1, 1]);
}

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Pair {
    left: u32,
    right: u32,
}

#[gpu_kernel(block = 2)]
fn halves(is_left: &[u32], y: &mut [u32]) {
    let (pair, t) = (block::shared::<Pair>(), thread::local());
    if is_left[t] == 1 {
        pair.left = t as u32;
    } else {
        pair.right = t as u32;
    }
    block::sync();
    y[t] = pair.left + pair.right;
}

#[test]
fn the_fields_of_a_struct_are_apart() {
    caught(halves, &[1, 1], 2, Grid::blocks(1), &[RACE]);
    assert_eq!(right(halves, &[1, 0], 2, Grid::blocks(1)), [1, 1]);
}
