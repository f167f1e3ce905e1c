//! `#[gpu_pipeline(auto)]`.

use crate::common::*;

#[gpu_pipeline(auto, diagram = DIAMOND)]
fn diamond(gpu: &Gpu, input: &[u32], trips: usize) -> Result<Vec<u32>> {
    let n = input.len();
    let (mut x, mut a, mut b) = (gpu.alloc::<u32>(n), gpu.alloc::<u32>(n), gpu.alloc::<u32>(n));
    let mut firsts = Vec::new();
    gpu.copy(&input, &mut x);
    for trip in 0..trips {
        gpu.launch(plus(&x, &mut a, 1), n);
        gpu.launch(plus(&x, &mut b, 2), n);
        gpu.launch(gather(&a, &mut x), n);
        gpu.launch(gather(&b, &mut x), n);
        if trip % 2 == 1 {
            let mut host = vec![0; n];
            gpu.copy(&x, &mut host);
            firsts.push(host[0]);
        }
    }
    Ok(firsts)
}

#[test]
fn a_diamond_in_a_loop_with_host_reads() {
    for gpu in gpus() {
        assert_eq!(diamond(&gpu, &[0, 5], 4).unwrap(), [12, 120]);
    }
}

#[test]
fn the_diagram_shows_the_streams_that_the_macro_chose() {
    assert!(
        DIAMOND.dot().contains("stream 1") && DIAMOND.dot().contains("style=bold"),
        "{}",
        DIAMOND.dot()
    );
}

struct State {
    lanes: Vec<Device<u32>>,
    flag: Device<u32>,
    out: Pinned<u32>,
}

impl State {
    #[gpu_pipeline(auto)]
    fn step(&mut self, gpu: &Gpu, mode: u8) -> Result<()> {
        for lane in &mut self.lanes {
            gpu.launch(bump(&mut lane, 1), 1);
        }
        while gpu.test(&self.flag) {
            gpu.launch(bump(&mut self.lanes[0], 10), 1);
            gpu.launch(bump(&mut self.lanes[1], 20), 1);
            gpu.launch(count_down(&mut self.flag), 1);
        }
        match mode {
            0 => gpu.copy(&self.lanes[0], &mut self.out),
            1 => gpu.copy(&self.lanes[1], &mut self.out),
            _ => gpu.fill(&mut self.out, 7),
        }
        Ok(())
    }
}

#[test]
fn types_decide_whether_the_host_waits() {
    for gpu in gpus() {
        for (mode, value) in [(0, 31), (1, 61), (2, 7)] {
            let lanes = (0..3).map(|_| gpu.upload(&[0]).unwrap()).collect();
            let (flag, out) = (gpu.upload(&[3]).unwrap(), gpu.pin(&[0]).unwrap());
            let mut state = State { lanes, flag, out };
            state.step(&gpu, mode).unwrap();
            assert_eq!(state.out[0], value);
        }
    }
}
