//! Random calls with failing launches, against a model in which each read gives the right value or
//! the error of a launch that it depends on.
//!
//! Calls repeat their structure, so that on CUDA they become graphs. They nest by `run` and plainly,
//! hand busy buffers to other threads, and leave `Pending`s that are waited for much later.

use std::collections::BTreeSet;

use fastrand::Rng;
use gpu_pipeline::__private::cuda::{open_measuring_without, open_without};
use gpu_pipeline::__private::{Buffer, Call, FromExclusive, FromShared};
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Error, ErrorKind, Event, In, InOut, Pending, Result, Stream};

use crate::unchecked::{INFO, copy, fill};

const LEN: usize = 40;
const BUFFERS: usize = 6;

/// A launch fails by indexing this far out of bounds, plus its number.
const FIRST_FAULT: usize = 1000;

#[gpu_kernel]
fn blend(from: &[u32], to: &mut [u32], probe: usize) {
    let i = thread::index();
    if i < to.len() {
        let index = if i == 7 { probe } else { i };
        to[i] = to[i].wrapping_mul(3).wrapping_add(from[index]);
    }
}

#[gpu_kernel]
fn count_down(left: &mut [u32]) {
    if thread::index() == 0 {
        left[0] -= 1;
    }
}

/// The numbers of some failing launches.
type Causes = BTreeSet<usize>;

/// What a buffer should hold: `value` in every element, unless it has `causes`.
#[derive(Clone, Default)]
struct Expected {
    value: u32,
    causes: Causes,
}

struct Download {
    pending: Pending<Pinned<u32>>,
    expected: Expected,
    /// Those of its call's earlier steps, which it may report too.
    also_allowed: Causes,
}

struct World<'g> {
    gpu: &'g Gpu,
    buffers: Vec<Device<u32>>,
    expected: Vec<Expected>,
    downloads: Vec<Download>,
    /// Picks what fails. The structure of a call has a generator of its own.
    luck: Rng,
    launches: usize,
    /// The launches that failed on healthy input, and whose errors have not been seen.
    unheard: Causes,
}

/// One call, and the events after each buffer's last write and later reads in it.
struct Frame<'c> {
    call: &'c Call<'c>,
    streams: Vec<Stream<'c>>,
    writes: Vec<Option<Event<'c>>>,
    reads: Vec<Vec<Event<'c>>>,
}

impl<'c> Frame<'c> {
    /// Runs a step on a stream, between the waits and records that it needs.
    fn ordered(
        &mut self,
        stream: usize,
        (reads, writes): (&[usize], &[usize]),
        step: impl FnOnce(&Stream<'c>) -> Result<()>,
    ) -> Result<()> {
        let stream = &self.streams[stream];
        let mut events =
            Vec::from_iter(reads.iter().chain(writes).filter_map(|&it| self.writes[it]));
        writes.iter().for_each(|&it| events.append(&mut self.reads[it]));
        events.into_iter().try_for_each(|event| stream.wait(event))?;
        step(stream)?;
        let after = stream.record();
        reads.iter().for_each(|&it| self.reads[it].push(after));
        writes.iter().for_each(|&it| self.writes[it] = Some(after));
        Ok(())
    }
}

impl World<'_> {
    /// `met` gathers the causes of the call's doomed steps.
    fn call(&mut self, shape: &mut Rng, depth: u32, met: &mut Causes) -> Result<()> {
        // SAFETY: `ordered` orders every step, and buffers are exposed before host code gets them.
        let call = unsafe { Call::enter(&[self.gpu], &INFO)? };
        let streams =
            (0..shape.u16(1..4)).map(|i| call.scope(0).stream(i)).collect::<Result<_>>()?;
        let (writes, reads) = (vec![None; BUFFERS], vec![Vec::new(); BUFFERS]);
        let mut frame = Frame { call: &call, streams, writes, reads };
        for _ in 0..shape.usize(2..14) {
            self.step(&mut frame, shape, depth, met)?;
        }
        call.finish()
    }

    fn step(
        &mut self,
        frame: &mut Frame<'_>,
        shape: &mut Rng,
        depth: u32,
        met: &mut Causes,
    ) -> Result<()> {
        let (stream, from) = (shape.usize(..frame.streams.len()), shape.usize(..BUFFERS));
        let to = (from + shape.usize(1..BUFFERS)) % BUFFERS;
        match shape.usize(..40) {
            0..8 => {
                self.expected[to] = Expected { value: self.luck.u32(..), causes: Causes::new() };
                let (buffer, value) = (&mut self.buffers[to], self.expected[to].value);
                // SAFETY: `ordered` orders it.
                frame.ordered(stream, (&[], &[to]), |s| unsafe { fill(s, buffer, value) })
            }
            8..12 => {
                self.expected[to] = self.expected[from].clone();
                met.extend(&self.expected[to].causes);
                let [source, target] = self.buffers.get_disjoint_mut([from, to]).unwrap();
                // SAFETY: `ordered` orders it.
                frame.ordered(stream, (&[from], &[to]), |s| unsafe { copy(s, source, target) })
            }
            12..26 => frame.ordered(stream, (&[from], &[to]), |s| self.blend(s, from, to, 1, met)),
            26..28 => self.device_loop(frame, (stream, shape.u32(..4)), (from, to), met),
            28..30 => {
                let is_zeros = shape.bool();
                let scope = frame.call.scope(0);
                self.buffers[to] = if is_zeros { scope.zeros(LEN) } else { scope.alloc(LEN) }?;
                (self.expected[to], frame.writes[to]) = (Expected::default(), None);
                frame.reads[to].clear();
                Ok(())
            }
            30..32 => self.download(frame, stream, from, met),
            32 => self.download_and_wait(frame, stream, from, met),
            33 => {
                frame.call.expose()?;
                std::thread::scope(|scope| scope.spawn(|| self.read(from)).join().unwrap());
                Ok(())
            }
            34..36 if depth < 2 => {
                let all = Vec::from_iter(0..BUFFERS);
                frame.ordered(stream, (&[], &all), |s| {
                    s.run("", &[], || self.call(shape, depth + 1, met))
                })
            }
            36..38 if depth < 2 => {
                frame.call.delegate()?;
                self.call_and_check(shape, depth + 1);
                Ok(())
            }
            38 if depth < 2 => {
                frame.call.expose()?;
                let call = || self.call_and_check(shape, depth + 1);
                std::thread::scope(|scope| scope.spawn(call).join().unwrap());
                Ok(())
            }
            _ => frame.call.flush(),
        }
    }

    /// Launches the kernel, for a step that will run this many `times`.
    fn blend(
        &mut self,
        s: &Stream<'_>,
        from: usize,
        to: usize,
        times: u32,
        met: &mut Causes,
    ) -> Result<()> {
        let (source, target) = (self.expected[from].clone(), &mut self.expected[to]);
        target.causes.extend(source.causes);
        self.launches += 1;
        let fails = self.luck.usize(..12) == 0;
        if fails && times > 0 {
            if target.causes.is_empty() {
                self.unheard.insert(self.launches);
            }
            target.causes.insert(self.launches);
        }
        (0..times)
            .for_each(|_| target.value = target.value.wrapping_mul(3).wrapping_add(source.value));
        met.extend(&target.causes);

        let probe = if fails { FIRST_FAULT + self.launches } else { 7 };
        let (from, to) = (self.buffers[from].region("from"), self.buffers[to].region_mut("to"));
        // SAFETY: the caller orders it.
        unsafe { s.launch(blend(In::from_shared(&from), InOut::from_exclusive(&to), probe), LEN) }
    }

    fn device_loop(
        &mut self,
        frame: &mut Frame<'_>,
        (stream, trips): (usize, u32),
        (from, to): (usize, usize),
        met: &mut Causes,
    ) -> Result<()> {
        let mut left = frame.call.scope(0).alloc::<u32>(1)?;
        // SAFETY: `ordered` orders it, and `left` is used on one stream.
        frame.ordered(stream, (&[from], &[to]), |s| unsafe {
            fill(s, &mut left, trips)?;
            let left = left.region_mut("left");
            s.begin_while(In::from_shared(&left))?;
            self.blend(s, from, to, trips, met)?;
            s.launch(count_down(InOut::from_exclusive(&left)), 1)?;
            s.end_test()
        })
    }

    fn download(
        &mut self,
        frame: &mut Frame<'_>,
        stream: usize,
        from: usize,
        met: &mut Causes,
    ) -> Result<()> {
        let (mut host, expected) = (frame.call.scope(0).pinned(LEN)?, self.expected[from].clone());
        met.extend(&expected.causes);
        // SAFETY: `ordered` orders it, and the `Pending` keeps the host's memory.
        frame.ordered(stream, (&[from], &[]), |s| unsafe {
            copy(s, &self.buffers[from], &mut host)
        })?;
        let pending = frame.streams[stream].pending(host)?;
        self.downloads.push(Download { pending, expected, also_allowed: met.clone() });
        Ok(())
    }

    fn download_and_wait(
        &mut self,
        frame: &mut Frame<'_>,
        stream: usize,
        from: usize,
        met: &mut Causes,
    ) -> Result<()> {
        let (mut host, expected) = (frame.call.scope(0).pinned(LEN)?, &self.expected[from]);
        // SAFETY: `ordered` orders it, and the call keeps the host's memory until it has finished.
        frame.ordered(stream, (&[from], &[]), |s| unsafe {
            copy(s, &self.buffers[from], &mut host)
        })?;
        met.extend(&expected.causes);
        frame.streams[stream].sync()?;
        assert!(expected.causes.is_empty(), "a wait missed one of {:?}", expected.causes);
        assert_eq!(host[..], [expected.value; LEN]);
        Ok(())
    }

    /// A call fails only with a fault that its own steps have met.
    fn call_and_check(&mut self, shape: &mut Rng, depth: u32) {
        let mut met = Causes::new();
        if let Err(error) = self.call(shape, depth, &mut met) {
            self.hear(&error, &met);
        }
    }

    fn read(&mut self, buffer: usize) {
        let expected = self.expected[buffer].clone();
        self.compare(self.buffers[buffer].to_vec(), &expected, &Causes::new());
    }

    fn finish_download(&mut self, index: usize) {
        let Download { pending, expected, also_allowed } = self.downloads.swap_remove(index);
        self.compare(pending.wait().map(Pinned::into_vec), &expected, &also_allowed);
    }

    fn compare(&mut self, found: Result<Vec<u32>>, expected: &Expected, also_allowed: &Causes) {
        match found {
            Ok(values) => {
                assert!(expected.causes.is_empty(), "a read missed one of {:?}", expected.causes);
                assert_eq!(values, [expected.value; LEN]);
            }
            Err(error) => self.hear(&error, &(&expected.causes | also_allowed)),
        }
    }

    fn hear(&mut self, error: &Error, allowed: &Causes) {
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Kernel, "{message}");
        for after in message.split("index ").skip(1) {
            let launch = after.split(' ').next().unwrap().parse::<usize>().unwrap() - FIRST_FAULT;
            assert!(allowed.contains(&launch), "not one of {allowed:?}: {message}");
            self.unheard.remove(&launch);
        }
        if message.ends_with(" more") {
            self.unheard.retain(|launch| !allowed.contains(launch));
        }
    }
}

/// Returns the world with all of its buffers read.
fn run_world(gpu: &Gpu, seed: u64) -> World<'_> {
    let mut world = World {
        gpu,
        buffers: (0..BUFFERS).map(|_| gpu.zeros(LEN).unwrap()).collect(),
        expected: vec![Expected::default(); BUFFERS],
        downloads: Vec::new(),
        luck: Rng::with_seed(seed),
        launches: 0,
        unheard: Causes::new(),
    };
    for _ in 0..24 {
        let mut shape = Rng::with_seed(4 * seed + world.luck.u64(..4));
        world.call_and_check(&mut shape, 0);
        match (world.luck.usize(..6), world.luck.usize(..BUFFERS)) {
            (0, buffer) => world.read(buffer),
            (1, _) if !world.downloads.is_empty() => world.finish_download(0),
            _ => {}
        }
    }
    while !world.downloads.is_empty() {
        world.finish_download(0);
    }
    // A second read gives what the first gave.
    (0..2 * BUFFERS).for_each(|buffer| world.read(buffer % BUFFERS));
    world
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("MODEL_SEEDS").map_or(30, |seeds| seeds.parse().unwrap())
}

fn check_alone(gpu: &Gpu, seed: u64) {
    println!("seed {seed}");
    let mut world = run_world(gpu, seed);
    let unheard = world.unheard.clone();
    if let Err(error) = gpu.wait_idle() {
        world.hear(&error, &(1..=world.launches).collect());
    }
    assert!(world.unheard.is_empty(), "of {unheard:?}, {:?} were lost", world.unheard);
    gpu.wait_idle().unwrap();
}

fn check_together(gpu: &Gpu) {
    std::thread::scope(|scope| {
        for thread in 0..3 {
            scope.spawn(move || {
                seeds().skip(thread).step_by(3).for_each(|seed| drop(run_world(gpu, seed)))
            });
        }
    });
}

#[test]
fn faults_follow_data_under_many_cpu_schedules() {
    seeds().for_each(|seed| check_alone(&Gpu::cpu_with_seed(seed), seed));
}

#[test]
fn threads_that_share_a_gpu_get_only_their_own_faults() {
    check_together(&Gpu::new().unwrap());
}

#[test]
#[ignore = "needs a GPU"]
fn faults_follow_data_through_graphs_and_streams() {
    let forced = ["", "graphs", "conditional"].map(|features| open_without(features).unwrap());
    for gpu in forced.iter().chain([&open_measuring_without("").unwrap()]) {
        seeds().for_each(|seed| check_alone(gpu, seed));
        check_together(gpu);
    }
    assert!(forced[0].stats().graph_replays > 100, "{:?}", forced[0].stats());
}
