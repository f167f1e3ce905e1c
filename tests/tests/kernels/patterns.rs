//! A pattern looks through a reference, as in Rust.

use gpu_pipeline::prelude::*;

use crate::twins::same_as_rust;

const SEVEN: u32 = 7;

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Segment {
    ends: [u32; 2],
    weight: Weight,
}

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Weight(u32);

#[gpu_fn]
fn length(Segment { ends: [from, to], .. }: &Segment) -> u32 {
    to.abs_diff(*from)
}

same_as_rust! {
    an_element_is_taken_apart: |x| {
        let pairs = [[x, 1], [2, x * 3]];
        let Some([_, last]) = pairs.get(1) else { panic!() };
        let first = if let Some([a, b]) = pairs.get(x as usize % 3) { a + *b } else { 9 };
        (first * 1000 + last) as u64
    }
    parts_of_a_mutable_reference_are_written: |x| {
        let mut segments = [Segment { ends: [x, 5], weight: Weight(2) }; 3];
        for (n, Segment { ends: [_, to], weight: Weight(w) }) in segments.iter_mut().enumerate() {
            *to += n as u32;
            *w *= x;
        }
        let mut pair = (1u8, x);
        let (small, large) = &mut pair;
        (*small, *large) = (*large as u8, *small as u32);
        (length(&segments[2]) + segments[1].weight.0 * 1000) as u64 + ((pair.0 as u64) << 32)
    }
    arms_test_what_is_behind_a_reference: |x| {
        let rows = [[x % 9, x % 4], [x % 5, x % 11]];
        let arm = match rows.get(x as usize % 3) {
            Some([0, _] | [_, 0]) => 1,
            Some([a @ 1..=2, b]) if *b > 2 => 10 + a + b,
            Some(&[SEVEN, b]) => 100 + b,
            Some(whole @ [_, 1]) => 200 + whole[0],
            Some([..]) => 300,
            None => 400,
        };
        let last = match rows[0].get(x as usize % 3) { Some(&0) => 1, Some(2 | 3) => 2, _ => 3 };
        (arm * 10 + last) as u64
    }
    a_condition_follows_a_reference_pattern: |x| {
        let all = [x, x % 7];
        let arm = match all.get(x as usize % 3) { Some(&v) if v > 3 => v, Some(_) => 1, None => 2 };
        if let Some(&v) = all.get(x as usize % 4) && v % 2 == 1 { (arm + v) as u64 } else { 0 }
    }
    closures_of_chains_take_items_apart: |x| {
        let pairs = [[x, 1], [x % 3, 2], [5, x]];
        let sum: u32 = pairs.iter().filter(|[a, _]| *a > 1).map(|[a, b]| a * b).sum();
        let odd = pairs.iter().enumerate().filter(|(n, [_, b])| (*n as u32 + b) % 2 == 1).count();
        let found = match pairs.iter().find(|[a, b]| *a < *b) { Some([_, b]) => *b, None => 0 };
        sum as u64 + ((odd as u64) << 20) + ((found as u64) << 24)
    }
    a_constant_may_be_a_reference: |x| {
        const FACTORS: &[u32; 2] = &[3, 4];
        let [a, b] = FACTORS;
        (a * x + b) as u64
    }
    matches_is_a_match: |x| {
        let rows = [[x % 3, x % 5]];
        matches!(x % 7, 1 | 3..=4) as u64
            + 2 * matches!(rows.get(x as usize % 2), Some([1, b]) if *b > 1,) as u64
            + 4 * !matches!(rows[0], [_, 0]) as u64
    }
    an_array_is_assigned_item_by_item: |x| {
        let (mut a, mut b) = (x, [1, 2]);
        [a, b[1], _] = [b[1], a + b[0], 9];
        (a * 1000 + b[1]) as u64
    }
    the_content_of_a_borrowed_option_is_a_reference: |x| {
        let mut options = [Some([x, 1]), None, Some([2, 3])];
        if let Some(pair) = &mut options[x as usize % 3] {
            let moved = pair;
            moved[1] += 10;
        }
        for option in options.iter_mut() {
            if let Some([first, _]) = option { *first += 100; }
        }
        let mut sum = 0;
        for option in &options {
            sum = sum * 7 + match option { Some([a, 1]) => *a, Some(pair) => pair[1], None => 5 };
        }
        sum as u64
    }
    a_guard_and_its_arm_see_copies: |x| {
        let mut rows = [[x % 5, x % 3], [x % 2, 4]];
        let arm = match rows[x as usize % 2] {
            [mut a, b] if a > 2 && matches!(b, 0 | 1) => { a += b; rows[0][0] = 9; a }
            [a, b] if (0..b).any(|b| b == a) => 10 + b,
            all @ [0, _] if all[1] > 0 => 20 + all[1],
            [_, b] => 30 + b,
        };
        (arm + 100 * rows[0][0]) as u64
    }
    copied_options_cover_every_value: |x| {
        let rows = [[Some(x), None], [None, Some(x % 3)]];
        match rows[x as usize % 2] { [Some(a), _] => a as u64, [None, Some(b)] => 7 + b as u64, [None, None] => 0 }
    }
    a_guard_is_tried_for_each_alternative_of_a_place: |x| {
        let (rows, mut tries) = ([[x % 2, x % 3]], 0);
        let arm = match rows[0] { [0, _] | [_, 0] if { tries += 1; tries > 1 } => 10, _ => 20 };
        (arm + tries) as u64
    }
    a_reference_is_followed_through_variables: |x| {
        let pairs = [(x, Some(x % 3)), (4, None)];
        let mut best: Option<&(u32, Option<u32>)> = None;
        for pair in &pairs {
            if pair.0 > 3 { best = Some(pair); }
            if x % 2 == 0 { break; }
        }
        match best { Some((a, Some(1))) => *a as u64, Some((_, None)) => 1, Some(_) => 2, None => 3 }
    }
}
