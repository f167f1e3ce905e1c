//! `thread`, `block`, `warp` and `atomic` on the CPU.

#![allow(missing_docs, reason = "`a_b` is the public function `a::b`")]

use gpu_pipeline_prover::Action;

use super::WARP;
use super::block::{Thread, Wait};
use crate::kernel::fault::{Outcome, Site};
use crate::kernel::lang::integer::IntegerOps;
use crate::kernel::lang::number::{Atomic, NumberOps};
use crate::kernel::lang::reference::{Readable, Ref, Writable, load_as, store_unwatched};

type Xyz = (usize, usize, usize);

#[inline(always)]
fn each_axis(along: impl Fn(usize) -> usize) -> Xyz {
    (along(0), along(1), along(2))
}

#[inline(always)]
pub fn xy((x, y, _): Xyz) -> (usize, usize) {
    (x, y)
}

macro_rules! places {
    ($t:ident: $($name:ident -> $output:ty = $value:expr;)*) => {$(
        #[inline(always)]
        pub fn $name($t: Thread) -> $output {
            $value
        }
    )*};
}

places! { t:
    thread_index -> usize = t.index;
    thread_count -> usize = t.block().threads;
    thread_rank -> usize = t.rank();
    block_index -> usize = t.block().index.get();
    block_count -> usize = t.block().counts.iter().product();
    block_size -> usize = t.block().size();
    warp_lane -> usize = t.rank() % WARP;
    warp_index -> usize = t.rank() / WARP;
    thread_index_3d -> Xyz = each_axis(|n| t.block().origin.get()[n] + t.local[n]);
    thread_count_3d -> Xyz = each_axis(|n| t.block().counts[n] * t.block().sizes[n]);
    thread_local_3d -> Xyz = t.local.into();
    block_index_3d -> Xyz = t.block().place.get().into();
    block_count_3d -> Xyz = t.block().counts.into();
    block_size_3d -> Xyz = t.block().sizes.into();
}

#[inline]
pub fn block_sync(thread: Thread, site: &'static Site) -> impl Future<Output = Outcome<()>> {
    thread.wait(Wait::Barrier(thread.meeting(site)))
}

pub async fn warp_sync(thread: Thread, site: &'static Site) -> Outcome<()> {
    thread.offer(0u8, site).await
}

macro_rules! shuffles {
    ($($name:ident($lane:ident, $n:ident) = $from:expr;)*) => {$(
        pub async fn $name<T: NumberOps>(
            thread: Thread,
            value: T,
            $n: usize,
            site: &'static Site,
        ) -> Outcome<T> {
            thread.offer(value, site).await?;
            let $lane = warp_lane(thread);
            Ok(thread.offered($from))
        }
    )*};
}

shuffles! {
    warp_shuffle(_lane, n) = n % WARP;
    warp_shuffle_xor(lane, n) = (lane ^ n) % WARP;
    warp_shuffle_up(lane, n) = lane.checked_sub(n).unwrap_or(lane);
    warp_shuffle_down(lane, n) = if n < WARP - lane { lane + n } else { lane };
}

/// Combines the lanes' values in the order of a GPU's butterfly, so that floats round alike.
fn butterfly<T: NumberOps>(thread: Thread, combine: fn(T, T) -> T) -> T {
    let mut values: [T; WARP] = std::array::from_fn(|lane| thread.offered(lane));
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            values[lane] = combine(values[lane], values[lane + half]);
        }
    }
    values[0]
}

macro_rules! reductions {
    ($($name:ident $combine:ident,)*) => {$(
        pub async fn $name<T: NumberOps>(thread: Thread, value: T, site: &'static Site) -> Outcome<T> {
            thread.offer(value, site).await?;
            // Lane 0 resumes first, and leaves the result where the others look.
            if warp_lane(thread) == 0 {
                thread.publish(butterfly(thread, T::$combine));
            }
            Ok(thread.offered(0))
        }
    )*};
}

reductions! {
    warp_sum add,
    warp_min min,
    warp_max max,
}

pub async fn warp_ballot(thread: Thread, vote: bool, site: &'static Site) -> Outcome<u32> {
    warp_sum(thread, u32::from(vote) << warp_lane(thread), site).await
}

pub async fn warp_any(thread: Thread, vote: bool, site: &'static Site) -> Outcome<bool> {
    Ok(warp_ballot(thread, vote, site).await? != 0)
}

pub async fn warp_all(thread: Thread, vote: bool, site: &'static Site) -> Outcome<bool> {
    Ok(warp_ballot(thread, vote, site).await? == u32::MAX)
}

// A launch's threads take turns and switch only where they wait, so plain accesses are atomic.
macro_rules! atomics {
    ($old:ident, $value:ident: $($name:ident$(<$bound:ident>)? = $new:expr;)*) => {$(
        #[inline(always)]
        pub fn $name<T: Atomic $(+ $bound)?, A: Readable + Writable>(
            place: Ref<'_, T, A>,
            $value: T,
            site: &'static Site,
        ) -> T {
            let $old = load_as(place, Action::AtomicUpdate, site);
            store_unwatched(place, $new);
            $old
        }
    )*};
}

atomics! { old, value:
    atomic_add = T::add(old, value);
    atomic_sub = T::sub(old, value);
    atomic_min = T::min(old, value);
    atomic_max = T::max(old, value);
    atomic_swap = value;
    atomic_and<IntegerOps> = old & value;
    atomic_or<IntegerOps> = old | value;
    atomic_xor<IntegerOps> = old ^ value;
}

#[inline(always)]
pub fn atomic_compare_and_swap<T: Atomic, A: Readable + Writable>(
    place: Ref<'_, T, A>,
    expected: T,
    value: T,
    site: &'static Site,
) -> T {
    let old = load_as(place, Action::AtomicUpdate, site);
    if bytemuck::bytes_of(&old) == bytemuck::bytes_of(&expected) {
        store_unwatched(place, value);
    }
    old
}

#[inline(always)]
pub fn atomic_load<T: Atomic, A: Readable>(place: Ref<'_, T, A>, site: &'static Site) -> T {
    load_as(place, Action::AtomicLoad, site)
}

#[inline(always)]
pub fn atomic_store<T: Atomic, A: Writable>(place: Ref<'_, T, A>, value: T, site: &'static Site) {
    load_as(place, Action::AtomicStore, site);
    store_unwatched(place, value);
}

#[inline(always)]
pub fn atomic_fence(thread: Thread) {
    thread.block().track(|tracker| tracker.pass_fence());
}
