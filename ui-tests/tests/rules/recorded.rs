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
fn with_its_own_error(gpu: &Gpu) -> std::result::Result<D, Box<dyn std::error::Error>> {
    Ok(gpu.zeros(1))
}

struct Layer;

impl Layer {
    #[gpu_pipeline]
    fn clear(&self, gpu: &Gpu, flag: &mut D) -> Result<()> {
        gpu.stream().fill(&mut flag, 0);
        Ok(())
    }
}

trait Clear {
    fn clear(&self, gpu: &Gpu, flag: &mut D) -> Result<()>;
}

#[gpu_pipeline]
fn a_trait_in_a_graph(
    gpu: &Gpu,
    flag: &mut D,
    layer: &dyn Clear, //-
    //+ layer: &Layer,
) -> Result<()> {
    let s = gpu.stream();
    #[graph]
    while s.test(&flag) {
        s.run(layer.clear(gpu, &mut flag));
    }
    Ok(())
}

#[gpu_pipeline]
fn a_path_in_a_graph(gpu: &Gpu, flag: &mut D, layer: &Layer) -> Result<()> {
    let s = gpu.stream();
    #[graph]
    while s.test(&flag) {
        s.run(Layer::clear(&layer, gpu, &mut flag)); //-
        //+ s.run(layer.clear(gpu, &mut flag));
    }
    Ok(())
}

trait Pointer {
    fn clear(&self, gpu: &Gpu, flag: &mut D) -> Result<()>; //-
    //+ fn clear_all(&self, gpu: &Gpu, flag: &mut D) -> Result<()>;
}

impl Pointer for Box<Layer> {
    fn clear(&self, _: &Gpu, _: &mut D) -> Result<()> { //-
    //+ fn clear_all(&self, _: &Gpu, _: &mut D) -> Result<()> {
        Ok(())
    }
}

#[gpu_pipeline]
fn a_trait_comes_first(gpu: &Gpu, flag: &mut D, layer: Box<Layer>) -> Result<()> {
    let s = gpu.stream();
    while s.test(&flag) {
        s.run(layer.clear(gpu, &mut flag));
    }
    Ok(())
}

#[gpu_pipeline]
fn a_call_beside_a_run(gpu: &Gpu, flag: &mut D, layer: &Layer, small: u8) -> Result<()> {
    let s = gpu.stream();
    //+ let value = u32::from(small);
    #[graph]
    while s.test(&flag) {
        let value = u32::from(small); //-
        s.fill(&mut flag, value);
        s.run(layer.clear(gpu, &mut flag));
    }
    Ok(())
}

fn main() {}
