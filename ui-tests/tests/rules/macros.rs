//! What a macro or a coercion could do unseen.

mod common;
use common::*;

fn host() {}

#[gpu_pipeline]
fn named_by_a_definition(gpu: &Gpu, x: &D) -> Result<usize> {
    let s = gpu.stream();
    let mut host = [0u32; 4];
    macro_rules! bytes {
        () => { size_of_val(&host) }; //-
        ($list:ident) => { size_of_val(&$list) };
    }
    s.copy(&x, &mut host);
    s.sync();
    Ok(bytes!()) //-
    //+ Ok(bytes!(host))
}

macro_rules! rival {
    () => {
        trait Seven {
            fn len(&self) -> usize {
                7
            }
        }
        impl Seven for [u32; 4] {}
    };
}

#[gpu_pipeline]
fn measured_beside_a_trait(gpu: &Gpu, x: &D) -> Result<usize> {
    let s = gpu.stream();
    let mut list = [0u32; 4];
    s.copy(&x, &mut list);
    let len = usize::from({
        rival!(); //-
        println!();
        list.len()
    });
    s.sync();
    Ok(len)
}

struct Scale(u32);

const ONE: &Scale = &Scale(1);

impl std::ops::Deref for Scale {
    type Target = u32;

    fn deref(&self) -> &u32 {
        &self.0
    }
}

#[gpu_pipeline]
fn coerced(gpu: &Gpu, flag: &mut D, scale: &Scale) -> Result<()> {
    let s = gpu.stream();
    //+ let (first, second): (&u32, &u32) = (scale, ONE);
    while s.test(&flag) {
        let first = scale as &u32; //-
        let second: &u32 = ONE; //-
        s.fill(&mut flag, first * second);
    }
    Ok(())
}

fn main() {}
