//! Where Rust would call a user's method, the macro does not take it for the standard one.

mod common;
use common::*;

mod changed {
    use super::*;

    trait Advance {
        fn pow(&mut self, by: u32) -> usize;
    }

    impl Advance for usize {
        fn pow(&mut self, by: u32) -> usize {
            *self += by as usize;
            *self
        }
    }

    #[gpu_pipeline]
    fn index_with_no_type(gpu: &Gpu, x: &D, h: &mut [Pinned<u32>]) -> Result<u32> {
        let s = gpu.stream();
        let mut i = 0; //-
        //+ let mut i: usize = 0;
        let _ = i.pow(1);
        s.copy(&x, &mut h[i]);
        i += 1;
        let next = h[i][0];
        s.sync();
        Ok(next)
    }
}

mod replaced {
    use super::*;

    trait Constant {
        fn saturating_sub(self, other: usize) -> usize;
    }

    impl Constant for usize {
        fn saturating_sub(self, _: usize) -> usize {
            1
        }
    }

    #[gpu_pipeline]
    fn arithmetic_with_no_type(gpu: &Gpu, x: &mut [D]) -> Result<()> {
        let i = 0; //-
        //+ let i: usize = 0;
        gpu.stream().fill(&mut x[i.saturating_sub(1)], 1);
        Ok(())
    }
}

mod displaced {
    use super::*;

    trait Constant: Sized {
        fn div_ceil(self, _: usize) -> usize {
            0
        }

        fn pow(&self, _: u32) -> usize {
            0
        }
    }

    impl Constant for usize {}

    macro_rules! squared {
        ($number:ident) => {
            $number.pow(2)
        };
    }

    #[gpu_pipeline]
    fn sum(gpu: &Gpu, x: &mut [D]) -> Result<()> {
        let i = 0; //-
        //+ let i: usize = 0;
        gpu.stream().fill(&mut x[(i + 1).div_ceil(2)], 1);
        Ok(())
    }

    #[gpu_pipeline]
    fn literal(gpu: &Gpu, x: &mut [D]) -> Result<()> {
        gpu.stream().fill(&mut x[3.div_ceil(2)], 1); //-
        //+ gpu.stream().fill(&mut x[Constant::div_ceil(3usize, 2)], 1);
        Ok(())
    }

    #[gpu_pipeline]
    fn counter(gpu: &Gpu, x: &mut [D]) -> Result<()> {
        let s = gpu.stream();
        for i in 0..2 { //-
        //+ for i in 0..2usize {
            let pair = (i, 0);
            println!("{}", pair.0.pow(2));
            s.fill(&mut x[i], 1);
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn count_of_events(gpu: &Gpu) -> Result<usize> {
        let n = 1 + 1; //-
        //+ let n = 1 + 1usize;
        let square = n.pow(2);
        let _done = vec![gpu.event(); n];
        Ok(square)
    }

    #[gpu_pipeline]
    fn in_a_macro(gpu: &Gpu, x: &mut [D]) -> Result<usize> {
        let i = 1 + 1; //-
        //+ let i: usize = 1 + 1;
        let square = squared!(i);
        gpu.stream().fill(&mut x[i], 1);
        Ok(square)
    }

    pub mod inner {
        pub trait Root {
            fn isqrt(self) -> usize;
        }

        impl Root for usize {
            fn isqrt(self) -> usize {
                0
            }
        }
    }

    #[gpu_pipeline]
    fn imported_in_a_block(gpu: &Gpu, x: &mut [D]) -> Result<()> {
        let i = 1 + 1;
        let root = {
            use inner::Root; //-
            i.isqrt() //-
            //+ inner::Root::isqrt(i)
        };
        gpu.stream().fill(&mut x[i], root as u32);
        Ok(())
    }
}

struct Setting(u32);

impl std::ops::Deref for Setting {
    type Target = u32;

    fn deref(&self) -> &u32 {
        &self.0
    }
}

fn configured<T>(_: &Gpu, _: &u32, _: T) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn coerced_after_its_use(gpu: &Gpu, setting: &Setting) -> Result<()> {
    //+ let setting: &u32 = setting;
    gpu.stream().run(configured(gpu, setting, setting.to_string()));
    Ok(())
}

#[gpu_pipeline]
fn coerced_after_a_lookup(gpu: &Gpu, setting: &Setting, list: &[D]) -> Result<()> {
    //+ let setting: &u32 = setting;
    gpu.stream().run(configured(gpu, setting, &list.first().unwrap()));
    Ok(())
}

#[gpu_pipeline]
fn no_method_of_its_own(gpu: &Gpu, flag: &D, x: &mut D, k: i32) -> Result<()> {
    let s = gpu.stream();
    if s.test(&flag) {
        s.fill(&mut x, k.div_ceil(2) as u32); //-
        //+ s.fill(&mut x, (k as u32).div_ceil(2));
    }
    Ok(())
}

struct Few<T>(Vec<T>);

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

#[gpu_pipeline]
fn streams_in_a_users_list(gpu: &Gpu, n: usize) -> Result<usize> {
    let mut all: Few<_> = Default::default(); //-
    //+ let mut all: Vec<_> = Default::default();
    for _ in 0..n {
        all.push(gpu.stream());
    }
    Ok(all.len())
}

#[gpu_pipeline]
fn for_each_of_a_ring(gpu: &Gpu) -> Result<()> {
    let ring = [gpu.stream(), gpu.stream()];
    ring.for_each(|s| s.sync()); //-
    //+ ring.iter().for_each(|s| s.sync());
    Ok(())
}

struct Sizes;

impl Sizes {
    fn map<T>(self, make: impl FnMut(usize) -> T) -> std::vec::IntoIter<T> {
        Vec::from_iter((1..3).map(make)).into_iter()
    }
}

#[gpu_pipeline]
fn buffers_from_a_users_map(gpu: &Gpu) -> Result<Vec<D>> {
    let all = Sizes.map(|len| gpu.zeros(len)).collect(); //-
    //+ let all = Sizes.map(|len| gpu.zeros(len)).collect::<Result<_>>()?;
    Ok(all)
}

#[gpu_pipeline]
fn events_in_a_users_collection(gpu: &Gpu, n: usize) -> Result<()> {
    let s = gpu.stream();
    let all: _ = (0..n).map(|_| s.record()).collect::<Few<_>>(); //-
    //+ let all = (0..n).map(|_| s.record()).collect::<Vec<_>,>();
    //+ all.iter().for_each(|event| event.sync());
    Ok(())
}

mod counted {
    use super::*;

    trait Endless: Sized {
        fn iter(self) -> std::ops::Range<u32> {
            0..9
        }
    }

    impl Endless for &Vec<u32> {}

    #[gpu_pipeline]
    fn streams_from_a_users_iter(gpu: &Gpu, sizes: &Vec<u32>) -> Result<usize> {
        let all: Vec<_> = sizes.iter().map(|_| gpu.stream()).collect(); //-
        //+ let all: Vec<_> = Endless::iter(sizes).map(|_| gpu.stream()).collect();
        Ok(all.len())
    }
}

#[derive(Clone, Copy)]
struct Count(u32);

impl Count {
    fn show(self, _: &Gpu, _: u32) -> Result<u32> {
        Ok(self.0)
    }
}

#[gpu_pipeline]
fn changed_receiver(gpu: &Gpu, mut count: Count) -> Result<u32> {
    let s = gpu.stream();
    let shown = s.run(count.show(gpu, std::mem::replace(&mut count.0, 1))); //-
    //+ let (copy, old) = (count, std::mem::replace(&mut count.0, 1));
    //+ let shown = s.run(copy.show(gpu, old));
    Ok(shown)
}

fn same(_: &Gpu, value: u32) -> Result<u32> {
    Ok(value)
}

#[gpu_pipeline]
fn steps_within_steps(gpu: &Gpu) -> Result<u32> {
    let s = gpu.stream();
    let one = s.run(same(gpu, s.run(same(gpu, s.run(same(gpu, s.run(same(gpu, s.run(same(gpu,
        s.run(same(gpu, 1)) //-
        //+ 1
    ))))))))));
    Ok(one)
}

fn main() {}
