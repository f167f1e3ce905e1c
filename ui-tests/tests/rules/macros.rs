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

mod bits {
    pub trait Bits {
        fn is_empty(&self) -> bool;
    }

    pub trait Blocks {
        fn div_ceil(self, size: usize) -> usize;
    }

    impl Blocks for &usize {
        fn div_ceil(self, size: usize) -> usize {
            self / size + 1
        }
    }

    pub trait Next {
        fn clone(self) -> Self;
    }

    impl Next for std::ops::Range<usize> {
        fn clone(self) -> Self {
            self.end..self.end + 1
        }
    }

    impl Bits for [u32; 2] {
        fn is_empty(&self) -> bool {
            *self == [0; 2]
        }
    }
}

#[gpu_pipeline]
fn tested_beside_a_trait(gpu: &Gpu, x: &mut D, mask: [u32; 2]) -> Result<()> {
    use bits::Bits; //-
    let s = gpu.stream();
    if !mask.is_empty() {
        s.copy(&mask, &mut x);
    }
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn indexed_beside_traits(gpu: &Gpu, x: &mut D, sizes: &[usize]) -> Result<()> {
    use bits::{Blocks, Next}; //-
    let (s, range) = (gpu.stream(), 0..1);
    s.fill(&mut x[..sizes.first().unwrap().div_ceil(2)], 1);
    s.fill(&mut x[range.clone()], 1);
    Ok(())
}

struct Cache(Option<D>);

impl std::ops::Deref for Cache {
    type Target = Option<D>;

    fn deref(&self) -> &Option<D> {
        &self.0
    }
}

impl std::ops::DerefMut for Cache {
    fn deref_mut(&mut self) -> &mut Option<D> {
        &mut self.0
    }
}

#[gpu_pipeline]
fn made_through_a_wrapper(gpu: &Gpu, mut cache: Cache, cell: &std::cell::RefCell<Option<D>>) -> Result<()> {
    cache.get_or_insert_with(|| gpu.zeros::<u32>(2)); //-
    //+ (*cache).get_or_insert_with(|| gpu.zeros::<u32>(2));
    cell.borrow_mut().get_or_insert_with(|| gpu.zeros::<u32>(2));
    Ok(())
}

fn main() {}
