//! What the proof takes from a spelling, rustc confirms. Nor does the expansion lend its `unsafe`.

mod common;
use common::*;

mod own {
    pub struct Gpu(pub gpu_pipeline::Gpu);
    pub struct Option<T>(pub T, pub &'static mut Vec<u32>);

    #[derive(Clone, Copy)]
    pub struct Counted(pub u32);

    impl std::ops::Add<u32> for Counted {
        type Output = u32;
        fn add(self, other: u32) -> u32 {
            println!("added");
            self.0 + other
        }
    }
}

#[gpu_pipeline]
fn another_gpu(gpu: &own::Gpu) -> Result<()> { //-
//+ fn another_gpu(gpu: &Gpu) -> Result<()> {
    gpu.sync();
    Ok(())
}

#[gpu_pipeline]
fn another_option(gpu: &Gpu, maybe: own::Option<&u32>, x: &mut D) -> Result<()> { //-
//+ fn another_option(gpu: &Gpu, maybe: Option<&Vec<u32>>, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let own::Option(_, values) = maybe; //-
    //+ let Some(values) = maybe else { return Ok(()) };
    s.copy(&values, &mut x);
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn reserved_name(gpu: &Gpu) -> Result<()> {
    mod __rt {} //-
    //+ mod rt {}
    Ok(())
}

#[gpu_pipeline]
fn operator_on_the_device(gpu: &Gpu, flag: &mut D, k: own::Counted) -> Result<()> {
    let s = gpu.stream();
    //+ let by = k + 1;
    while s.test(&flag) {
        s.launch(bump(&mut flag, k + 1), 1); //-
        //+ s.launch(bump(&mut flag, by), 1);
    }
    Ok(())
}

#[gpu_pipeline]
fn raw_pointer(gpu: &Gpu, all: *const usize, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.fill(&mut x[*all..], 1); //-
    //+ s.fill(&mut x[unsafe { *all }..], 1);
    Ok(())
}

#[gpu_pipeline]
fn each_use_answers_for_itself(gpu: &Gpu, w: gpu_pipeline::Frozen<u32>, x: &mut D, y: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.copy(&*w, &mut x); //-
    //+ a.copy(&w, &mut x);
    b.copy(&w, &mut y);
    Ok(())
}

fn keep<'a>(x: gpu_pipeline::InOut<'a, u32>, _: Option<&mut Option<gpu_pipeline::InOut<'a, u32>>>) -> gpu_pipeline::Launch<'a> {
    bump(x, 1)
}

#[gpu_pipeline]
fn view_that_outlives_its_step(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let mut kept = None; //-
    s.launch(keep(&mut x, Some(&mut kept)), 1); //-
    drop(kept); //-
    //+ s.launch(keep(&mut x, None), 1);
    Ok(())
}

fn main() {}

mod lists {
    use super::*;

    pub trait Reorder {
        fn swap(&mut self, _: usize, _: usize) {} //-
        //+ fn exchange(&mut self, _: usize, _: usize) {}
    }

    impl Reorder for Vec<D> {}

    #[gpu_pipeline]
    fn another_swap(gpu: &Gpu, list: &mut Vec<D>) -> Result<()> {
        gpu.stream().fill(&mut list[0], 1);
        list.swap(0, 1);
        Ok(())
    }
}

struct Context {
    gpu: Gpu,
}

struct Shared(Context);

impl std::ops::Deref for Shared {
    type Target = Context;
    fn deref(&self) -> &Context {
        &self.0
    }
}

#[gpu_pipeline]
fn gpu_behind_deref(shared: &Shared, x: &mut D) -> Result<()> { //-
//+ fn gpu_behind_deref(shared: &Context, x: &mut D) -> Result<()> {
    shared.gpu.stream().fill(&mut x, 1);
    Ok(())
}

macro_rules! leave {
    () => {
        return Ok(())
    };
}

#[track_caller] //-
#[gpu_pipeline]
fn tracked(gpu: &Gpu) -> Result<()> {
    leave!()
}

struct Tensor(D);

impl std::ops::Deref for Tensor {
    type Target = D;
    fn deref(&self) -> &D {
        &self.0
    }
}

#[gpu_pipeline]
fn buffer_behind_deref(gpu: &Gpu, tensor: &Tensor, y: &mut D) -> Result<()> {
    gpu.stream().copy(&tensor, &mut y); //-
    //+ let data: &Device<_> = &tensor;
    //+ gpu.stream().copy(&data, &mut y);
    Ok(())
}

#[gpu_pipeline]
fn borrowed_range(gpu: &Gpu, x: &mut D) -> Result<()> {
    let part = &mut x[1..]; //-
    gpu.stream().fill(&mut part, 1); //-
    //+ let part = 1..;
    //+ gpu.stream().fill(&mut x[part.clone()], 1);
    Ok(())
}
