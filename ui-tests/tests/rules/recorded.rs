//! What is recorded once, for the device to run, can have no effect on the host.

mod common;
use common::*;

struct Schedule(u32);

impl Schedule {
    fn round(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

#[gpu_pipeline]
fn changed_on_each_trip(gpu: &Gpu, flag: &mut D, schedule: &mut Schedule) -> Result<()> {
    let s = gpu.stream();
    //+ let by = schedule.round();
    while s.test(&flag) {
        s.launch(bump(&mut flag, schedule.round()), 1); //-
        //+ s.launch(bump(&mut flag, by), 1);
    }
    Ok(())
}

#[gpu_pipeline]
fn moved_though_not_taken(gpu: &Gpu, flag: &mut D, name: String) -> Result<()> {
    let s = gpu.stream();
    if s.test(&flag) {
        let _held = name; //-
        //+ let _held = &name;
        s.fill(&mut flag, 0);
    }
    Ok(())
}

#[gpu_pipeline]
fn dropped_in_a_graph(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    #[graph]
    for _ in 0..8 {
        let mut pair = (gpu.alloc::<u32>(4), 1); //-
        s.copy(&x, &mut pair.0); //-
        //+ let mut copy = gpu.alloc::<u32>(4);
        //+ s.copy(&x, &mut copy);
    }
    Ok(())
}

#[gpu_pipeline] //-
//+ #[gpu_pipeline(recordable)]
fn clear(gpu: &Gpu, flag: &mut D) -> Result<()> {
    gpu.stream().fill(&mut flag, 0);
    Ok(())
}

#[gpu_pipeline]
fn run_in_a_graph(gpu: &Gpu, flag: &mut D) -> Result<()> {
    let s = gpu.stream();
    #[graph]
    while s.test(&flag) {
        s.run(clear(gpu, &mut flag));
    }
    Ok(())
}

#[gpu_pipeline(recordable)] //-
//+ #[gpu_pipeline]
fn with_a_result(gpu: &Gpu) -> Result<D> {
    Ok(gpu.zeros(1))
}

fn main() {}
