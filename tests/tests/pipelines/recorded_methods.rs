//! `run` of methods in a body that the device controls.

use std::cell::Cell;
use std::mem::swap;
use std::ops::Deref;

use crate::common::*;

thread_local!(static EFFECTS: Cell<u32> = const { Cell::new(0) });

fn effect() {
    EFFECTS.set(EFFECTS.get() + 1);
}

type Buffer = Device<u32>;

/// Adds its step to a buffer, and its bias if it has one.
struct Layer {
    bias: Option<Buffer>,
    step: u32,
    scratch: Buffer,
}

impl Layer {
    fn new(gpu: &Gpu, step: u32, bias: Option<u32>) -> Result<Self> {
        let bias = bias.map(|bias| gpu.upload(&[bias; 4])).transpose()?;
        Ok(Self { bias, step, scratch: gpu.zeros(4)? })
    }

    #[gpu_pipeline]
    fn forward(&self, gpu: &Gpu, x: &Buffer, #[out] y: &mut Buffer) -> Result<()> {
        let s = gpu.stream();
        s.launch(plus(&x, &mut y, self.step), x.len());
        if let Some(bias) = &self.bias {
            s.launch(gather(&bias, &mut y), Grid::blocks(y.len().div_ceil(32)).block(32));
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn apply(&self, gpu: &Gpu, x: &Buffer) -> Result<Buffer> {
        let s = gpu.stream();
        let mut y = gpu.alloc(x.len());
        s.run(Self::forward(self, gpu, &x, &mut y));
        Ok(y)
    }

    #[gpu_pipeline]
    fn update(&mut self, gpu: &Gpu, x: &mut Buffer, times: u32) -> Result<()> {
        let s = gpu.stream();
        s.launch(plus(&x, &mut self.scratch, self.step * times), 4);
        s.copy(&self.scratch, &mut x);
        Ok(())
    }

    #[gpu_pipeline]
    fn noisy(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()> {
        gpu.stream().run(self.forward(gpu, &x, &mut y));
        effect();
        Ok(())
    }

    fn wrapper(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()> {
        effect();
        self.forward(gpu, x, y)
    }
}

struct Stack {
    layers: Vec<Layer>,
}

impl Stack {
    #[gpu_pipeline]
    fn forward(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()> {
        let s = gpu.stream();
        let mut hidden = gpu.alloc(x.len());
        s.copy(&x, &mut hidden);
        for layer in &self.layers {
            hidden = s.run(layer.apply(gpu, &hidden));
        }
        s.copy(&hidden, &mut y);
        Ok(())
    }
}

/// What a loop has done: the first and last of `x`, its effects, and whether the host waited.
type Outcome = ([u32; 2], u32, bool);

/// Runs a loop of three trips, and of none, whose body takes `x` from zeros to something else.
macro_rules! check {
    ($(#[$attribute:meta])* <$($generic:ident: $bound:path)?> |$gpu:ident, $s:ident, $x:ident, $y:ident, $this:ident: $type:ty| $body:block, $value:expr, $expected:expr) => {{
        #[gpu_pipeline]
        fn repeat<$($generic: $bound)?>($gpu: &Gpu, go: &mut Buffer, $this: $type) -> Result<Buffer> {
            let $s = $gpu.stream();
            #[allow(unused_mut, unused_variables)]
            let (mut $x, mut $y) = ($gpu.zeros::<u32>(4), $gpu.zeros::<u32>(4));
            $(#[$attribute])*
            while $s.test(&go) {
                $body
                $s.launch(count_down(&mut go), 1);
            }
            Ok($x)
        }

        let expected: Outcome = $expected;
        for $gpu in gpus().take(4) {
            for (trips, expected) in [(3, expected), (0, ([0; 2], 0, expected.2))] {
                let mut go = $gpu.upload(&[trips])?;
                let waits = $gpu.stats().host_waits;
                let x = repeat(&$gpu, &mut go, $value)?;
                let has_waited = $gpu.stats().host_waits > waits;
                let x = x.to_vec()?;
                assert_eq!(([x[0], x[3]], EFFECTS.take(), has_waited), expected);
            }
        }
    }};
}

/// The same for a body that calls one method as `forward` is called.
macro_rules! check_method {
    ($(#[$attribute:meta])* <$($generic:ident: $bound:path)?> $method:ident of $type:ty, |$gpu:ident| $value:expr, $expected:expr) => {
        check!($(#[$attribute])* <$($generic: $bound)?> |$gpu, s, x, y, this: $type| {
            s.run(this.$method($gpu, &x, &mut y));
            s.copy(&y, &mut x);
        }, $value, $expected)
    };
}

#[test]
fn a_method_stays_on_the_device() -> Result<()> {
    check_method!(<> forward of &Layer, |gpu| &Layer::new(&gpu, 2, None)?, ([6; 2], 0, false));
    check_method!(<> forward of Box<Layer>, |gpu| Box::new(Layer::new(&gpu, 2, Some(10))?), ([36; 2], 0, false));
    check_method!(#[graph] <> forward of Layer, |gpu| Layer::new(&gpu, 2, None)?, ([6; 2], 0, false));
    check!(<> |gpu, s, x, y, layer: &mut Layer| {
        s.run(layer.update(gpu, &mut x, 5));
    }, &mut Layer::new(&gpu, 2, None)?, ([30; 2], 0, false));
    Ok(())
}

#[test]
fn a_callee_may_return_its_buffer() -> Result<()> {
    check!(<> |gpu, s, x, y, layer: &Layer| {
        let next = s.run(layer.apply(gpu, &x));
        s.copy(&next, &mut x);
    }, &Layer::new(&gpu, 2, Some(1))?, ([9; 2], 0, false));
    check!(#[graph] <> |gpu, s, x, y, layer: &Layer| {
        let next = s.run(layer.apply(gpu, &x));
        s.copy(&next, &mut x);
    }, &Layer::new(&gpu, 2, Some(1))?, ([9; 2], 0, false));
    check!(<> |gpu, s, x, y, layer: &Layer| {
        let mut next = s.run(layer.apply(gpu, &x));
        next = s.run(layer.apply(gpu, &next));
        s.copy(&next, &mut x);
    }, &Layer::new(&gpu, 2, Some(1))?, ([18; 2], 0, false));
    check!(#[graph] <> |gpu, s, x, y, layer: &Layer| {
        let mut next = s.run(layer.apply(gpu, &x));
        next = s.run(layer.apply(gpu, &next));
        s.copy(&next, &mut x);
    }, &Layer::new(&gpu, 2, Some(1))?, ([18; 2], 0, false));
    let stack = |gpu: &Gpu| -> Result<_> {
        Ok(Stack { layers: vec![Layer::new(gpu, 1, None)?, Layer::new(gpu, 10, Some(100))?] })
    };
    check_method!(<> forward of &Stack, |gpu| &stack(&gpu)?, ([333; 2], 0, false));
    Ok(())
}

#[test]
fn a_callee_may_take_ranges() -> Result<()> {
    check!(<> |gpu, s, x, y, layer: &Layer| {
        s.run(layer.forward(gpu, &x[..2], &mut y[2..]));
        s.run(layer.forward(gpu, &y[2..], &mut x[..2]));
    }, &Layer::new(&gpu, 2, None)?, ([12, 0], 0, false));
    Ok(())
}

#[test]
fn a_struct_runs_its_layers_with_a_swap() -> Result<()> {
    struct Solver {
        gpu: Gpu,
        layer: Layer,
        now: Buffer,
        next: Buffer,
        threads: usize,
    }

    impl Solver {
        #[gpu_pipeline]
        fn solve(&mut self, go: &mut Buffer) -> Result<()> {
            let s = self.gpu.stream();
            while s.test(&go) {
                s.run(self.layer.forward(&self.gpu, &self.now, &mut self.next));
                swap(&mut self.now, &mut self.next);
                s.launch(count_down(&mut go), self.threads / 4);
            }
            Ok(())
        }
    }

    for (gpu, trips) in gpus().zip(0..5) {
        let (layer, now, next) = (Layer::new(&gpu, 7, None)?, gpu.zeros(4)?, gpu.zeros(4)?);
        let mut solver = Solver { gpu: gpu.clone(), layer, now, next, threads: 4 };
        solver.solve(&mut gpu.upload(&[trips])?)?;
        assert_eq!(gpu.stats().host_waits, 0);
        assert_eq!(solver.now.to_vec()?, [7 * trips; 4]);
    }
    Ok(())
}

#[test]
fn runs_on_two_streams_keep_the_order_of_a_buffer_with_no_mark() -> Result<()> {
    #[gpu_pipeline]
    fn both(gpu: &Gpu, go: &mut Buffer, layers: &mut [Layer; 2], x: &mut Buffer) -> Result<()> {
        let (s, t) = (gpu.stream(), gpu.stream());
        let shown = std::convert::identity(x);
        while s.test(&go) {
            s.run(layers[0].update(gpu, shown, 1));
            t.run(layers[1].update(gpu, shown, 10));
            s.launch(count_down(&mut go), 1);
        }
        Ok(())
    }

    for gpu in gpus() {
        let mut layers = [Layer::new(&gpu, 1, None)?, Layer::new(&gpu, 1, None)?];
        let (mut go, mut x) = (gpu.upload(&[3])?, gpu.zeros(4)?);
        let waits = gpu.stats().host_waits;
        both(&gpu, &mut go, &mut layers, &mut x)?;
        assert_eq!(gpu.stats().host_waits, waits);
        assert_eq!(x.to_vec()?, [33; 4]);
    }
    Ok(())
}

/// It has the name of the pipeline that it wraps.
trait Forward {
    fn forward(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()>;
}

impl Forward for Layer {
    #[track_caller]
    fn forward(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()> {
        self.wrapper(gpu, x, y)
    }
}

#[test]
fn a_method_with_an_effect_runs_once_for_each_trip() -> Result<()> {
    let on_host = ([6; 2], 3, true);
    check_method!(<> noisy of &Layer, |gpu| &Layer::new(&gpu, 2, None)?, on_host);
    check_method!(<> wrapper of &Layer, |gpu| &Layer::new(&gpu, 2, None)?, on_host);
    check_method!(<> forward of &dyn Forward, |gpu| &Layer::new(&gpu, 2, None)?, on_host);
    check_method!(<L: Forward> forward of &L, |gpu| &Layer::new(&gpu, 2, None)?, on_host);
    Ok(())
}

struct Dropped {}

impl Drop for Dropped {
    fn drop(&mut self) {
        effect();
    }
}

const DROPPED: Dropped = Dropped {};

impl Layer {
    #[gpu_pipeline]
    fn add(&self, gpu: &Gpu, x: &mut Buffer, by: &u32, _: Option<&Buffer>) -> Result<()> {
        gpu.stream().launch(bump(&mut x, *by), 4);
        Ok(())
    }

    #[gpu_pipeline]
    fn take(&self, gpu: &Gpu, x: &mut Buffer, _: Dropped) -> Result<()> {
        gpu.stream().launch(bump(&mut x, 2), 4);
        Ok(())
    }
}

#[test]
fn what_an_argument_does_happens_once_for_each_trip() -> Result<()> {
    struct Noted(u32);

    impl Deref for Noted {
        type Target = u32;

        fn deref(&self) -> &u32 {
            effect();
            &self.0
        }
    }

    check!(<> |gpu, s, x, y, both: (&Layer, &u32)| {
        s.run(both.0.add(gpu, &mut x, both.1, None));
    }, (&Layer::new(&gpu, 0, None)?, &2), ([6; 2], 0, false));
    check!(<> |gpu, s, x, y, both: (&Layer, &Noted)| {
        s.run(both.0.add(gpu, &mut x, both.1, None));
    }, (&Layer::new(&gpu, 0, None)?, &Noted(2)), ([6; 2], 3, true));
    check!(<> |gpu, s, x, y, layer: &Layer| {
        s.run(layer.take(gpu, &mut x, DROPPED));
    }, &Layer::new(&gpu, 0, None)?, ([6; 2], 3, true));
    check!(<> |gpu, s, x, y, layer: &Layer| {
        s.run(layer.take(gpu, &mut x, Dropped {}));
    }, &Layer::new(&gpu, 0, None)?, ([6; 2], 3, true));
    Ok(())
}

#[test]
fn a_branch_may_give_its_callee_a_value() -> Result<()> {
    fn consume(gpu: &Gpu, layer: Layer, x: &mut Buffer) -> Result<()> {
        { layer }.update(gpu, x, 1)
    }

    #[gpu_pipeline]
    fn maybe(gpu: &Gpu, go: &Buffer, layer: Layer, x: &mut Buffer) -> Result<()> {
        let s = gpu.stream();
        if s.test(&go) {
            s.run(consume(gpu, layer, &mut x));
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(4)?;
    maybe(&gpu, &gpu.upload(&[1])?, Layer::new(&gpu, 5, None)?, &mut x)?;
    assert_eq!(x.to_vec()?, [5; 4]);
    Ok(())
}

#[test]
fn parameters_need_no_marks() -> Result<()> {
    #[gpu_pipeline]
    fn repeat(
        gpu: &Gpu,
        layer: &Layer,
        go: &mut Buffer,
        x: &mut Buffer,
        y: &mut Buffer,
    ) -> Result<()> {
        let s = gpu.stream();
        while s.test(go) {
            s.run(layer.forward(gpu, x, y));
            s.copy(y, x);
            s.launch(count_down(go), 1);
        }
        s.fill(go, 1);
        #[graph]
        while s.test(go) {
            s.run(layer.forward(gpu, x, y));
            s.copy(y, x);
            s.launch(count_down(go), 1);
        }
        Ok(())
    }

    for gpu in gpus() {
        let (layer, mut x, mut y) = (Layer::new(&gpu, 2, None)?, gpu.zeros(4)?, gpu.zeros(4)?);
        repeat(&gpu, &layer, &mut gpu.upload(&[3])?, &mut x, &mut y)?;
        assert_eq!((gpu.stats().host_waits, x.to_vec()?), (0, vec![8; 4]));
    }
    Ok(())
}

#[test]
fn auto_spreads_runs_in_a_loop_that_ends_with_its_test() -> Result<()> {
    #[gpu_pipeline(auto)]
    fn repeat(gpu: &Gpu, layer: &Layer, go: &mut Buffer, x: &mut Buffer) -> Result<()> {
        let (mut a, mut b) = (gpu.alloc(4), gpu.alloc(4));
        loop {
            gpu.run(layer.forward(gpu, &x, &mut a));
            gpu.launch(count_down(&mut go), 1);
            gpu.launch(plus(&x, &mut b, 1), 4);
            gpu.launch(gather(&a, &mut b), 4);
            gpu.copy(&b, &mut x);
            if !gpu.test(&go) {
                break;
            }
        }
        gpu.launch(gather(&a, &mut x), 4);
        Ok(())
    }

    for gpu in gpus() {
        let mut x = gpu.zeros(4)?;
        repeat(&gpu, &Layer::new(&gpu, 2, None)?, &mut gpu.upload(&[3])?, &mut x)?;
        assert_eq!((gpu.stats().host_waits, x.to_vec()?), (0, vec![21 + 11; 4]));
    }
    Ok(())
}

#[test]
fn a_method_may_read_a_packed_field_and_need_no_self() -> Result<()> {
    #[repr(C, packed)]
    struct Packed(u8, u32);

    impl Packed {
        #[gpu_pipeline]
        fn clear(gpu: &Gpu, #[out] x: &mut Buffer) -> Result<()> {
            gpu.stream().fill(&mut x, 0);
            Ok(())
        }

        #[gpu_pipeline]
        fn forward(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()> {
            let (s, step) = (gpu.stream(), self.1);
            s.run(Self::clear(gpu, &mut y));
            s.launch(plus(&x, &mut y, step + self.1 * self.0 as u32), 4);
            Ok(())
        }
    }

    check_method!(<> forward of &Packed, |gpu| &Packed(2, 1), ([9; 2], 0, false));
    Ok(())
}

#[test]
fn a_callee_that_swaps_does_so_only_if_it_runs() -> Result<()> {
    struct Pair(Buffer, Buffer);

    impl Pair {
        #[gpu_pipeline]
        fn relax(&mut self, gpu: &Gpu, more: &Buffer) -> Result<()> {
            let s = gpu.stream();
            loop {
                s.launch(plus(&self.0, &mut self.1, 1), 1);
                swap(&mut self.0, &mut self.1);
                if !s.test(&more) {
                    break;
                }
            }
            Ok(())
        }
    }

    #[gpu_pipeline]
    fn maybe(gpu: &Gpu, pair: &mut Pair, go: &Buffer, more: &Buffer) -> Result<()> {
        let s = gpu.stream();
        if s.test(&go) {
            s.run(pair.relax(gpu, &more));
        }
        Ok(())
    }

    for (gpu, (go, expected)) in gpus().zip([(0, [10, 500]), (1, [11, 10])]) {
        let mut pair = Pair(gpu.upload(&[10])?, gpu.upload(&[500])?);
        maybe(&gpu, &mut pair, &gpu.upload(&[go])?, &gpu.zeros(1)?)?;
        assert_eq!([pair.0.to_vec()?[0], pair.1.to_vec()?[0]], expected);
    }
    Ok(())
}

/// What makes a method recordable must not keep it from compiling.
#[forbid(non_snake_case, unused_imports)]
mod unusual {
    use super::{Buffer, Gpu, Result, gpu_pipeline};

    #[deprecated]
    const OLD: u32 = 1;

    #[repr(C, packed)]
    struct Header(u8, [u32; 2]);

    trait Shape {
        fn is_empty(&self) -> bool;
    }

    impl Shape for [usize; 2] {
        fn is_empty(&self) -> bool {
            self[0] * self[1] == 0
        }
    }

    impl Header {
        #[gpu_pipeline]
        fn set(&self, gpu: &Gpu, x: &mut Buffer, shape: [usize; 2]) -> Result<()> {
            #[expect(deprecated)]
            let old = OLD;
            let size = self.1[1] + self.0 as u32;
            let value = old + size + shape.is_empty() as u32;
            gpu.stream().fill(&mut x, value);
            Ok(())
        }
    }

    #[gpu_pipeline]
    fn maybe(gpu: &Gpu, header: &Header, go: &Buffer, x: &mut Buffer, name: String) -> Result<()> {
        let s = gpu.stream();
        if s.test(&go) {
            let _moved = name;
            s.run(header.set(gpu, &mut x, [3, 0]));
        }
        Ok(())
    }

    #[test]
    fn it_runs() -> Result<()> {
        let gpu = Gpu::new()?;
        let mut x = gpu.zeros(1)?;
        maybe(&gpu, &Header(0, [0, 10]), &gpu.upload(&[1])?, &mut x, String::new())?;
        assert_eq!(x.to_vec()?, [12]);
        Ok(())
    }
}

#[test]
fn a_body_and_its_callee_may_make_and_swap_buffers() -> Result<()> {
    struct Twice(Layer);

    impl Twice {
        #[gpu_pipeline]
        fn forward(&self, gpu: &Gpu, x: &Buffer, y: &mut Buffer) -> Result<()> {
            let s = gpu.stream();
            let (mut now, mut next) = (gpu.alloc::<u32>(4), gpu.alloc::<u32>(4));
            s.copy(&x, &mut now);
            for _ in 0..2 {
                s.run(self.0.forward(gpu, &now, &mut next));
                swap(&mut now, &mut next);
            }
            for part in chunks(now.len(), 3) {
                s.launch(plus(&now[part], &mut y[part], 0), part.len());
            }
            Ok(())
        }
    }

    check!(<> |gpu, s, x, y, twice: &Twice| {
        let mut next = gpu.alloc::<u32>(x.len());
        s.run(twice.forward(gpu, &x, &mut next));
        s.copy(&next, &mut x);
    }, &Twice(Layer::new(&gpu, 1, None)?), ([6; 2], 0, false));
    check!(#[graph] <> |gpu, s, x, y, twice: &Twice| {
        let mut next = gpu.zeros::<u32>(x.len());
        s.run(twice.forward(gpu, &x, &mut next));
        s.copy(&next, &mut x);
    }, &Twice(Layer::new(&gpu, 1, None)?), ([6; 2], 0, false));
    Ok(())
}

#[test]
fn a_swap_through_borrows_happens_once_for_each_trip() -> Result<()> {
    struct Pair(Buffer, Buffer);

    impl Pair {
        #[gpu_pipeline]
        fn step(&mut self, gpu: &Gpu) -> Result<()> {
            let mut now = &mut self.0;
            let mut next = &mut self.1;
            gpu.stream().launch(plus(&now, &mut next, 1), 1);
            swap::<Buffer>(&mut now, &mut next);
            Ok(())
        }

        #[gpu_pipeline]
        fn solve(&mut self, gpu: &Gpu, go: &mut Buffer) -> Result<()> {
            let s = gpu.stream();
            while s.test(&go) {
                s.run(self.step(gpu));
                s.launch(count_down(&mut go), 1);
            }
            Ok(())
        }
    }

    for (gpu, trips) in gpus().zip(0..4) {
        let mut pair = Pair(gpu.upload(&[10])?, gpu.upload(&[500])?);
        pair.solve(&gpu, &mut gpu.upload(&[trips])?)?;
        assert_eq!(pair.0.to_vec()?, [10 + trips]);
    }
    Ok(())
}
