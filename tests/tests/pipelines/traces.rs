//! A step's operands are coerced and dropped when those of a plain call are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;

use gpu_pipeline::{InOut, Launch};

use crate::common::*;

thread_local!(static TRACE: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });

fn note(event: &'static str) -> u32 {
    TRACE.with_borrow_mut(|trace| trace.push(event));
    0
}

fn trace() -> String {
    TRACE.take().join(" ")
}

/// Notes its name when it is dropped.
struct Loud(&'static str);

impl Loud {
    fn zero(&self) -> u32 {
        0
    }
}

impl Drop for Loud {
    fn drop(&mut self) {
        note(self.0);
    }
}

/// Notes each coercion.
struct Boxed(u32);

impl Deref for Boxed {
    type Target = u32;

    fn deref(&self) -> &u32 {
        note("deref");
        &self.0
    }
}

type Map = HashMap<u32, Device<u32>>;

fn map(gpu: &Gpu) -> Result<Map> {
    Ok(HashMap::from([(0, gpu.zeros(1)?)]))
}

fn call<A, B>(_: &Gpu, _: A, _: B) -> Result<u32> {
    Ok(note("call"))
}

#[test]
fn temporaries_of_a_step_with_a_lookup_last_for_the_statement() -> Result<()> {
    fn owner(_: &Device<u32>, gpu: Gpu) -> (Device<u32>, Loud) {
        (gpu.zeros(1).unwrap(), Loud("owner"))
    }

    fn replace<T>(_: &Gpu, _: T, _: u32) -> Result<Loud> {
        Ok(Loud("new"))
    }

    #[gpu_pipeline]
    fn steps(gpu: &Gpu, map: &Map, other: Gpu) -> Result<(u32, u32)> {
        let s = gpu.stream();
        let (_, _) =
            (s.run(call(gpu, &map[&Loud("key").zero()], Loud("value").zero())), note("next"));
        assert_eq!(trace(), "call next value key");
        let [_, _] =
            [s.run(call(gpu, &map[&Loud("a").zero()], &map[&Loud("b").zero()])), note("next")];
        assert_eq!(trace(), "call next b a");
        let (_, _) = (s.run(call(gpu, &owner(&map[&0], other).0, 0)), note("next"));
        assert_eq!(trace(), "call next owner");
        let mut _kept = Loud("old");
        _kept = s.run(replace(gpu, &map[&0], Loud("value").zero()));
        assert_eq!(trace(), "old value");
        Ok((s.run(call(gpu, &map[&0], Loud("value").zero())), note("next")))
    }

    let gpu = Gpu::new()?;
    steps(&gpu, &map(&gpu)?, gpu.clone())?;
    assert_eq!(trace(), "call next value new");
    Ok(())
}

#[test]
fn temporaries_of_a_step_on_a_new_stream_last_for_the_statement() -> Result<()> {
    #[gpu_pipeline]
    fn step(gpu: &Gpu, x: &Device<u32>) -> Result<()> {
        let (_, _) = (gpu.stream().run(call(gpu, &x, Loud("value").zero())), note("next"));
        Ok(())
    }

    let gpu = Gpu::new()?;
    step(&gpu, &gpu.zeros(1)?)?;
    assert_eq!(trace(), "call next value");
    Ok(())
}

#[test]
fn temporaries_of_an_extension_last_for_the_statement() -> Result<()> {
    #[gpu_pipeline]
    fn grow(gpu: &Gpu, list: &mut Vec<Device<u32>>) -> Result<()> {
        let _ = (list.extend((Loud("start").zero()..2).map(|_| gpu.zeros(1))), note("next"));
        Ok(())
    }

    let mut list = Vec::new();
    grow(&Gpu::new()?, &mut list)?;
    assert_eq!((list.len(), trace().as_str()), (2, "next start"));
    Ok(())
}

#[test]
fn a_lookup_that_leaves_drops_the_arguments_before_it() -> Result<()> {
    fn find(map: &Map, key: u32) -> Result<&Device<u32>> {
        map.get(&key).ok_or_else(|| Gpu::cpu().zeros::<u32>(usize::MAX).unwrap_err())
    }

    fn count(_: &Gpu, calls: &mut u32, _: Loud, _: &Device<u32>) -> Result<()> {
        *calls += 1;
        Ok(())
    }

    #[gpu_pipeline]
    fn step(gpu: &Gpu, map: &Map, key: u32) -> Result<u32> {
        let (s, mut calls) = (gpu.stream(), 0);
        let (argument, _local, counter) = (Loud("argument"), Loud("local"), &mut calls);
        s.run(count(gpu, counter, argument, &find(map, key)?));
        Ok(*counter)
    }

    let gpu = Gpu::new()?;
    for (key, calls) in [(0, Some(1)), (1, None)] {
        assert_eq!(step(&gpu, &map(&gpu)?, key).ok(), calls);
        assert_eq!(trace(), "argument local");
    }
    Ok(())
}

#[test]
fn an_argument_is_coerced_before_the_next_is_evaluated() -> Result<()> {
    struct Layer;

    impl Layer {
        fn add(&self, _: &Gpu, a: &u32, b: u32) -> Result<u32> {
            Ok(a + b)
        }
    }

    fn add<T: From<u32>>(_: &Gpu, a: &u32, b: u32) -> Result<T> {
        Ok(T::from(a + b))
    }

    fn wrapper<'a>(x: InOut<'a, u32>, a: &u32, b: u32) -> Launch<'a> {
        bump(x, a + b)
    }

    #[gpu_pipeline]
    fn steps(gpu: &Gpu, layer: &Layer, boxed: &Boxed, x: &mut Device<u32>) -> Result<u64> {
        let (s, pair) = (gpu.stream(), (boxed, 0));
        let first: u64 = s.run(add(gpu, boxed, note("later")));
        let second = s.run(layer.add(gpu, std::convert::identity(boxed), note("later")));
        s.launch(wrapper(&mut x, pair.0, note("later")), 1);
        Ok(first + u64::from(second))
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(1)?;
    assert_eq!((steps(&gpu, &Layer, &Boxed(3), &mut x)?, x.to_vec()?), (6, vec![3]));
    assert_eq!(trace(), "deref later deref later deref later");
    Ok(())
}

#[test]
fn a_closure_after_a_coerced_argument_keeps_its_signature() -> Result<()> {
    struct Layer;

    impl Layer {
        fn apply(&self, _: &Gpu, a: &u32, b: u32, f: impl Fn(u32) -> u32) -> Result<u32> {
            Ok(f(a + b))
        }
    }

    #[gpu_pipeline]
    fn step(gpu: &Gpu, layer: &Layer, boxed: &Boxed) -> Result<u32> {
        Ok(gpu.stream().run(layer.apply(gpu, boxed, note("later"), |sum| sum.pow(2))))
    }

    assert_eq!((step(&Gpu::new()?, &Layer, &Boxed(3))?, trace().as_str()), (9, "deref later"));
    Ok(())
}

#[test]
fn a_later_argument_can_read_what_an_earlier_one_borrows() -> Result<()> {
    fn push(_: &Gpu, list: &mut Vec<usize>, len: usize) -> Result<()> {
        list.push(len);
        Ok(())
    }

    fn named(_: &Gpu, name: &str, _: &Device<u32>) -> Result<usize> {
        Ok(name.len())
    }

    #[gpu_pipeline]
    fn steps(gpu: &Gpu, map: &Map, list: &mut Vec<usize>) -> Result<()> {
        let (s, name) = (gpu.stream(), &String::from("two"));
        s.run(push(gpu, list, list.len()));
        let len = s.run(named(gpu, name, &map[&0]));
        s.run(push(gpu, list, len + note("later") as usize));
        Ok(())
    }

    let (gpu, mut list) = (Gpu::new()?, Vec::new());
    steps(&gpu, &map(&gpu)?, &mut list)?;
    assert_eq!(list, [0, 3]);
    Ok(())
}

fn three<A, B, C>(_: &Gpu, _: A, _: B, _: C) -> Result<()> {
    Ok(())
}

fn four<A, B, C, D>(_: &Gpu, _: A, _: B, _: C, _: D) -> Result<()> {
    Ok(())
}

#[test]
fn operands_are_dropped_last_first_when_a_later_one_leaves() -> Result<()> {
    #[gpu_pipeline]
    fn leave(gpu: &Gpu, list: &[Device<u32>], stop: Option<u32>) -> Result<()> {
        let s = gpu.stream();
        for _ in 0..1 {
            s.run(four(
                gpu,
                Loud("a"),
                Loud("b"),
                &list[0],
                if stop.is_some() { break } else { 0 },
            ));
        }
        Ok(())
    }
    let gpu = Gpu::new()?;
    leave(&gpu, &[gpu.zeros(1)?], Some(0))?;
    assert_eq!(trace(), "b a");
    Ok(())
}

#[test]
fn a_moved_operand_is_dropped_first_when_a_lookup_panics() -> Result<()> {
    #[gpu_pipeline]
    fn miss(gpu: &Gpu, map: &Map) -> Result<()> {
        let s = gpu.stream();
        let moved = Loud("moved");
        let _local = Loud("local");
        s.run(three(gpu, moved, 0, &map[&1]));
        Ok(())
    }
    let gpu = Gpu::new()?;
    let map = map(&gpu)?;
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| miss(&gpu, &map))).is_err());
    assert_eq!(trace(), "moved local");
    Ok(())
}

#[test]
fn a_bad_range_stops_a_step_before_a_method_that_looks_harmless() -> Result<()> {
    struct Table;
    impl Table {
        fn get(&self, _: usize) -> u32 {
            note("get")
        }
    }
    #[gpu_pipeline]
    fn fill(gpu: &Gpu, x: &mut Device<u32>, end: usize, value: &Table) -> Result<()> {
        let s = gpu.stream();
        s.fill(&mut x[..end], value.get(0));
        Ok(())
    }
    let gpu = Gpu::new()?;
    assert!(fill(&gpu, &mut gpu.zeros(1)?, 2, &Table).is_err());
    assert_eq!(trace(), "");
    Ok(())
}

#[test]
fn a_collection_of_new_buffers_is_told_their_number() -> Result<()> {
    struct Hint(usize);
    impl<T> FromIterator<T> for Hint {
        fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
            Self(items.into_iter().size_hint().0)
        }
    }
    #[gpu_pipeline]
    fn hint(gpu: &Gpu) -> Result<usize> {
        let hint: Hint = (0..5).map(|_| gpu.zeros::<u32>(1)).collect();
        Ok(hint.0)
    }
    assert_eq!(hint(&Gpu::new()?)?, 5);
    Ok(())
}

#[test]
fn a_moved_operand_can_come_before_two_lookups() -> Result<()> {
    #[gpu_pipeline]
    fn pass(gpu: &Gpu, map: &Map) -> Result<()> {
        let s = gpu.stream();
        s.run(three(gpu, Loud("moved"), &map[&0], &[Loud("temporary")]));
        Ok(())
    }
    let gpu = Gpu::new()?;
    pass(&gpu, &map(&gpu)?)?;
    assert_eq!(trace(), "moved temporary");
    Ok(())
}
