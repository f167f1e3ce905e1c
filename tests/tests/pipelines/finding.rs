//! Buffers that steps find through maps, getters and other references, or that host code moves.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::mpsc;

use gpu_pipeline::ErrorKind;

use crate::common::*;

struct Request {
    is_live: bool,
    prompt: Vec<u32>,
    state: Device<u32>,
}

fn request(gpu: &Gpu, value: u32) -> Result<Request> {
    Ok(Request { is_live: value > 0, prompt: vec![value; 2], state: gpu.zeros(2)? })
}

struct Arena(Vec<Device<u32>>);

impl Arena {
    fn slot(&mut self, id: usize) -> &mut Device<u32> {
        &mut self.0[id]
    }
}

#[test]
fn maps_and_getters() -> Result<()> {
    #[gpu_pipeline]
    fn look_up(
        gpu: &Gpu,
        weights: &BTreeMap<u32, Device<u32>>,
        caches: &mut HashMap<&str, Device<u32>>,
        arena: &mut Arena,
    ) -> Result<()> {
        let s = gpu.stream();
        let cache = caches.get_mut("k").unwrap();
        for key in 1..3 {
            s.launch(gather(&weights[&key], &mut cache), 2);
        }
        s.launch(plus(&caches["k"], &mut arena.slot(1), 1), 2);
        Ok(())
    }

    for gpu in gpus() {
        let weights = BTreeMap::from([(1, gpu.upload(&[1, 2])?), (2, gpu.upload(&[10, 20])?)]);
        let mut arena = Arena(vec![gpu.zeros(2)?, gpu.zeros(2)?]);
        look_up(&gpu, &weights, &mut HashMap::from([("k", gpu.zeros(2)?)]), &mut arena)?;
        assert_eq!((arena.0[0].to_vec()?, arena.0[1].to_vec()?), (vec![0, 0], vec![12, 23]));
    }
    Ok(())
}

#[test]
fn filters_queues_and_splits() -> Result<()> {
    #[gpu_pipeline]
    fn serve(gpu: &Gpu, queue: &mut VecDeque<Request>, levels: &mut [Device<u32>]) -> Result<()> {
        let s = gpu.stream();
        for request in queue.iter_mut().filter(|it| it.is_live) {
            s.copy(&request.prompt, &mut request.state);
            request.prompt.fill(0);
        }
        let (first, rest) = levels.split_first_mut().unwrap();
        for request in queue.iter() {
            s.launch(gather(&request.state, &mut first), 2);
        }
        s.launch(plus(&first, &mut rest[0], 1), 2);
        s.launch(gather(&queue[0].state, &mut rest[0]), 2);
        Ok(())
    }

    for gpu in gpus() {
        let mut queue = VecDeque::from([request(&gpu, 0)?, request(&gpu, 30)?]);
        queue.push_front(request(&gpu, 4)?);
        let mut levels = [gpu.zeros(2)?, gpu.zeros(2)?];
        serve(&gpu, &mut queue, &mut levels)?;
        assert_eq!(levels[1].to_vec()?, [39; 2]);
    }
    Ok(())
}

enum Bias {
    Zero,
    Of(Device<u32>),
}

#[test]
fn enums_channels_and_a_pick_of_two() -> Result<()> {
    #[gpu_pipeline]
    fn mix(gpu: &Gpu, biases: &[Bias], is_left: bool) -> Result<[Device<u32>; 2]> {
        let s = gpu.stream();
        let (mut left, mut right) = (gpu.alloc::<u32>(2), gpu.alloc::<u32>(2));
        let (sender, receiver) = mpsc::channel();
        for bias in biases {
            let mut made = gpu.zeros::<u32>(2);
            match bias {
                Bias::Zero => {}
                Bias::Of(values) => s.launch(plus(&values, &mut made, 1), 2),
            }
            sender.send(made).unwrap();
        }
        drop(sender);
        let sum = if is_left { &mut left } else { &mut right };
        s.fill(&mut sum, 100);
        for got in receiver.iter() {
            s.launch(gather(&got, &mut sum), 2);
        }
        Ok([left, right])
    }

    for gpu in gpus() {
        let [left, right] = mix(&gpu, &[Bias::Zero, Bias::Of(gpu.upload(&[1, 2])?)], false)?;
        assert_eq!((left.to_vec()?, right.to_vec()?), (vec![0, 0], vec![102, 103]));
    }
    Ok(())
}

#[test]
fn host_code_moves_and_drops_busy_buffers() -> Result<()> {
    #[gpu_pipeline]
    fn admit(gpu: &Gpu, pool: &mut Vec<Request>, values: &[u32]) -> Result<()> {
        let (up, work) = (gpu.stream(), gpu.stream());
        for &value in values {
            let (source, mut new) = (gpu.pinned::<u32>(2).freeze(), request(gpu, value)?);
            up.copy(&source, &mut new.state);
            up.launch(bump(&mut new.state, value), 2);
            drop(source);
            pool.push(new);
            pool.retain(|it| it.is_live);
        }
        for request in pool.iter_mut() {
            work.launch(bump(&mut request.state, 1), 2);
        }
        Ok(())
    }

    for gpu in gpus() {
        let mut pool = Vec::new();
        admit(&gpu, &mut pool, &[5, 0, 7])?;
        let states: Result<Vec<_>> = pool.iter().map(|it| it.state.to_vec()).collect();
        assert_eq!(states?, [[6; 2], [8; 2]]);
    }
    Ok(())
}

#[test]
fn buffers_are_made_in_branches_and_closures() -> Result<()> {
    #[gpu_pipeline]
    fn make(gpu: &Gpu, spare: &mut Vec<Device<u32>>, len: usize) -> Result<Vec<Device<u32>>> {
        let s = gpu.stream();
        let mut all: Vec<_> = (0..2).map(|_| gpu.zeros::<u32>(len)).collect();
        let tried = (0..1).map(|_| gpu.zeros::<u32>(len)).collect::<Result<Vec<_>>>()?;
        let mut slot = if spare.is_empty() { gpu.alloc::<u32>(len) } else { spare.remove(0) };
        s.launch(plus(&tried[0], &mut slot, 3), len);
        s.launch(gather(&slot, &mut all[1]), len);
        spare.push(gpu.alloc(len));
        Ok(all)
    }

    for gpu in gpus() {
        let mut spare = Vec::new();
        assert_eq!(make(&gpu, &mut spare, 2)?[1].to_vec()?, [3; 2]);
        assert_eq!(spare[0].to_vec()?, [0; 2]);
        assert_eq!(make(&gpu, &mut spare, usize::MAX).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!(spare.len(), 1);
    }
    Ok(())
}

#[test]
fn ordinary_memory_that_a_method_lends_is_copied_at_once() -> Result<()> {
    #[gpu_pipeline]
    fn echo(gpu: &Gpu, mut text: String) -> Result<Vec<u8>> {
        let (s, mut bytes) = (gpu.stream(), vec![0; text.len() + 1]);
        let mut x = gpu.alloc::<u8>(text.len());
        s.copy(&text.as_bytes(), &mut x);
        text.make_ascii_uppercase();
        let (_, rest) = bytes.split_first_mut().unwrap();
        s.copy(&x, &mut rest);
        Ok(bytes)
    }

    for gpu in gpus() {
        assert_eq!(echo(&gpu, "ab".to_owned())?, b"\0ab");
    }
    Ok(())
}

struct Tape {
    gpu: Gpu,
    values: Vec<Device<u32>>,
    named: HashMap<String, Device<u32>>,
}

impl Tape {
    fn value(&self, at: usize) -> &Device<u32> {
        &self.values[at]
    }

    #[gpu_pipeline]
    fn total(&self, name: &str, sum: &mut Device<u32>, last: &Device<u32>) -> Result<()> {
        let s = self.gpu.stream();
        s.copy(self.value(0), sum);
        s.launch(gather(&self.named[name], sum), 2);
        let mut longest: Vec<_> = self.values.iter().collect();
        longest.sort_by_key(|it| std::cmp::Reverse(it.len()));
        for value in longest.iter().take(1) {
            s.launch(gather(&value, sum), 2);
        }
        s.launch(gather(&longest[1], sum), 2);
        s.launch(gather(last, sum), 2);
        Ok(())
    }

    #[gpu_pipeline]
    fn relax(&mut self, kept: &mut Option<Device<u32>>) -> Result<()> {
        let Self { gpu, values, .. } = self;
        let s = gpu.stream();
        let scratch = kept.get_or_insert_with(|| gpu.zeros::<u32>(2));
        let (mut from, mut to) = (&mut values[0], &mut *scratch);
        for _ in 0..3 {
            s.launch(plus(&from, &mut to, 1), 2);
            std::mem::swap(&mut from, &mut to);
        }
        s.copy(&scratch, &mut values[0]);
        Ok(())
    }
}

#[test]
fn references_are_listed_swapped_and_passed_without_a_mark() -> Result<()> {
    for gpu in gpus() {
        let values = vec![gpu.upload(&[1, 2])?, gpu.upload(&[10, 20, 30])?];
        let named = HashMap::from([("bias".to_owned(), gpu.upload(&[100; 2])?)]);
        let (mut sum, last) = (gpu.zeros(2)?, gpu.upload(&[1000; 2])?);
        let mut tape = Tape { gpu, values, named };
        tape.relax(&mut None)?;
        tape.total("bias", &mut sum, &last)?;
        assert_eq!(sum.to_vec()?, [1118, 1130]);
    }
    Ok(())
}

#[test]
fn an_array_in_place_is_copied_at_once() -> Result<()> {
    #[gpu_pipeline]
    fn upload(gpu: &Gpu, x: &mut Device<u32>, last: u32) -> Result<()> {
        let s = gpu.stream();
        s.copy(&[7; 2], &mut x[..2]);
        s.copy(&[last - 1, last], &mut x[2..]);
        Ok(())
    }
    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(4)?;
    upload(&gpu, &mut x, 9)?;
    assert_eq!(x.to_vec()?, [7, 7, 8, 9]);
    Ok(())
}

#[test]
fn a_loops_reference_is_a_key_of_a_map_in_a_field() -> Result<()> {
    struct Server {
        running: std::collections::BTreeMap<u64, Device<u32>>,
    }
    #[gpu_pipeline]
    fn gather(gpu: &Gpu, server: &Server, ids: &[u64], out: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        for id in ids {
            s.copy(&server.running[id], &mut out[..1]);
        }
        for (row, id) in ids.iter().enumerate() {
            let state = &server.running[id];
            s.copy(&state, &mut out[row + 1..row + 2]);
        }
        for id in server.running.keys() {
            s.copy(&server.running[id], &mut out[3..]);
        }
        Ok(())
    }
    let gpu = Gpu::new()?;
    let server = Server { running: [(7, gpu.upload(&[70])?), (9, gpu.upload(&[90])?)].into() };
    let mut out = gpu.zeros(4)?;
    gather(&gpu, &server, &[9, 7], &mut out)?;
    assert_eq!(out.to_vec()?, [70, 90, 70, 90]);
    Ok(())
}
