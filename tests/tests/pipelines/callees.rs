//! `run` calls the function that a plain call would, with arguments of the same types and values.

use std::any::type_name;
use std::collections::HashMap;
use std::panic::Location;

use crate::common::*;

#[derive(Clone, Copy)]
struct Layer;

impl Layer {
    fn update(&mut self, _: &Gpu) -> Result<&'static str> {
        Ok("own")
    }

    fn apply(&self, _: &Gpu) -> Result<&'static str> {
        Ok("own")
    }
}

trait Rival: Sized {
    fn update(&self, _: &Gpu) -> Result<&'static str> {
        Ok("trait")
    }

    fn apply(self, _: &Gpu) -> Result<&'static str> {
        Ok("trait")
    }
}

impl Rival for Layer {}

#[test]
fn a_method_is_looked_for_from_the_type_of_its_receiver() -> Result<()> {
    #[gpu_pipeline]
    fn call(gpu: &Gpu, one: &mut Layer, all: &HashMap<u32, Layer>) -> Result<[&'static str; 3]> {
        let s = gpu.stream();
        let through_reference = s.run(one.update(gpu));
        let on_place = s.run((*one).update(gpu));
        let on_entry = s.run(all[&1].apply(gpu));
        Ok([through_reference, on_place, on_entry])
    }
    let (gpu, one, all) = (&Gpu::new()?, &mut Layer, &HashMap::from([(1, Layer)]));
    let plain = [one.update(gpu)?, (*one).update(gpu)?, all[&1].apply(gpu)?];
    assert_eq!((call(gpu, one, all)?, plain), (plain, ["own", "trait", "trait"]));
    assert_eq!(Layer::apply(one, gpu)?, "own");
    Ok(())
}

impl Layer {
    fn boxed(&self) -> Box<u8> {
        Box::new(0)
    }

    fn find(&self, _: u32) -> &u32 {
        &0
    }
}

fn type_of<T>(_: &Gpu, _: T) -> Result<&'static str> {
    Ok(type_name::<T>())
}

#[test]
fn a_lookup_is_passed_with_its_own_type() -> Result<()> {
    #[gpu_pipeline]
    fn call(gpu: &Gpu, layer: &Layer, all: &mut HashMap<u32, u8>) -> Result<[&'static str; 2]> {
        let s = gpu.stream();
        let place = s.run(type_of(gpu, &all[&1]));
        let value = s.run(type_of(gpu, &mut layer.boxed()));
        Ok([place, value])
    }
    let types = call(&Gpu::new()?, &Layer, &mut HashMap::from([(1, 0)]))?;
    assert_eq!(types, [type_name::<&u8>(), type_name::<&mut Box<u8>>()]);
    Ok(())
}

fn first<T>(_: &Gpu, first: u32, _: T) -> Result<u32> {
    Ok(first)
}

#[test]
fn a_variable_that_a_macro_declares_anew_is_read_in_its_turn() -> Result<()> {
    macro_rules! mutable {
        ($name:ident) => {
            let mut $name = $name + 1;
        };
    }
    #[gpu_pipeline]
    fn call(gpu: &Gpu, layer: &Layer, value: u32) -> Result<[u32; 3]> {
        let s = gpu.stream();
        mutable!(value);
        let before_value = s.run(first(gpu, value, std::mem::replace(&mut value, 2)));
        let before_lookup = s.run(first(gpu, value, &layer.find(std::mem::replace(&mut value, 3))));
        Ok([before_value, before_lookup, value])
    }
    assert_eq!(call(&Gpu::new()?, &Layer, 0)?, [1, 2, 3]);
    Ok(())
}

#[track_caller]
fn callers_line(_: &Gpu) -> Result<u32> {
    Ok(Location::caller().line())
}

#[test]
fn a_callee_sees_the_line_of_its_call() -> Result<()> {
    #[gpu_pipeline]
    fn call(gpu: &Gpu) -> Result<u32> {
        let s = gpu.stream();
        let earlier = s.run(callers_line(gpu));
        let later = s.run(callers_line(gpu));
        Ok(later - earlier)
    }
    assert_eq!(call(&Gpu::new()?)?, 1);
    Ok(())
}
