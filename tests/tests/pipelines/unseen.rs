//! Code that runs where the proof does not see it: destructors, macros and closures.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, mpsc};

use crate::common::*;

const TOO_MANY: usize = 1 << 60;

#[test]
fn a_failure_in_a_closure_ends_its_statement() -> Result<()> {
    macro_rules! done {
        ($value:expr) => {
            return Ok($value)
        };
    }

    #[gpu_pipeline]
    fn cached(gpu: &Gpu, cache: &mut HashMap<usize, Device<u32>>, len: usize) -> Result<()> {
        let s = gpu.stream();
        let entry = cache.entry(len).or_insert_with(|| gpu.zeros::<u32>(len));
        s.fill(&mut entry, 1);
        Ok(())
    }

    #[gpu_pipeline]
    fn several(gpu: &Gpu, len: usize) -> Result<Vec<Device<u32>>> {
        let made = (0..2).map(|_| gpu.zeros::<u32>(len)).collect();
        done!(made)
    }

    let (gpu, mut cache) = (Gpu::new()?, HashMap::new());
    assert!(cached(&gpu, &mut cache, TOO_MANY).is_err() && cache.is_empty());
    assert!(several(&gpu, TOO_MANY).is_err());
    assert_eq!(several(&gpu, 1)?.len(), 2);
    Ok(())
}

#[test]
fn a_device_loop_swaps_references_and_not_what_they_refer_to() -> Result<()> {
    struct Pair<'a> {
        from: &'a mut Device<u32>,
        to: &'a mut Device<u32>,
    }

    #[gpu_pipeline]
    fn relax(gpu: &Gpu, pair: &mut Pair<'_>, go: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        while s.test(&go) {
            s.launch(plus(&pair.from, &mut pair.to, 1), 1);
            s.launch(count_down(&mut go), 1);
            std::mem::swap(&mut pair.from, &mut pair.to);
        }
        Ok(())
    }

    for gpu in gpus() {
        let (mut x, mut y) = (gpu.zeros(1)?, gpu.zeros(1)?);
        relax(&gpu, &mut Pair { from: &mut x, to: &mut y }, &mut gpu.upload(&[3])?)?;
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![2], vec![3]));
    }
    Ok(())
}

#[test]
fn a_function_that_is_named_like_a_constructor_sees_finished_buffers() -> Result<()> {
    #[allow(non_snake_case)]
    fn Read(x: Device<u32>) -> Vec<u32> {
        x.to_vec().unwrap()
    }

    #[gpu_pipeline]
    fn ones(gpu: &Gpu) -> Result<Vec<u32>> {
        let s = gpu.stream();
        let mut x = gpu.alloc::<u32>(1);
        s.fill(&mut x, 1);
        Ok(Read(x))
    }

    for gpu in gpus() {
        assert_eq!(ones(&gpu)?, [1]);
    }
    Ok(())
}

#[test]
fn a_part_of_a_result_that_is_dropped_sees_finished_buffers() -> Result<()> {
    struct Job {
        out: Device<u32>,
        report: mpsc::Sender<Result<Vec<u32>>>,
    }

    impl Drop for Job {
        fn drop(&mut self) {
            self.report.send(self.out.to_vec()).unwrap();
        }
    }

    type Failure = Box<dyn std::error::Error>;

    #[gpu_pipeline]
    fn start(gpu: &Gpu, mut job: Job, id: Option<u32>) -> std::result::Result<(Job, u32), Failure> {
        let s = gpu.stream();
        s.fill(&mut job.out, 1);
        Ok((job, if let Some(id) = id { id } else { return Err("no id".into()) }))
    }

    for gpu in gpus() {
        let (report, reports) = mpsc::channel();
        assert!(start(&gpu, Job { out: gpu.zeros(1)?, report }, None).is_err());
        assert_eq!(reports.recv().unwrap()?, [1]);
    }
    Ok(())
}

#[test]
fn an_argument_of_run_is_read_before_a_later_one_changes_it() -> Result<()> {
    fn first(_: &Gpu, state: (bool, u8), _: u32) -> Result<bool> {
        Ok(state.0)
    }

    #[gpu_pipeline]
    fn seen(gpu: &Gpu) -> Result<bool> {
        let s = gpu.stream();
        let mut state = (false, 0);
        macro_rules! next {
            () => {{
                state.0 = true;
                u32::from(state.0)
            }};
        }
        let seen = s.run(first(gpu, state, next!()));
        Ok(seen)
    }

    assert!(!seen(&Gpu::new()?)?);
    Ok(())
}

#[test]
fn a_step_through_an_untraced_reference_is_ordered_with_all_else() -> Result<()> {
    fn pick(x: &mut Device<u32>) -> &mut Device<u32> {
        x
    }

    #[gpu_pipeline]
    fn past_a_guard(
        gpu: &Gpu,
        spare: &mut Device<u32>,
        locks: [&Mutex<Device<u32>>; 2],
    ) -> Result<Vec<u32>> {
        let s = gpu.stream();
        let mut found = pick(spare);
        s.fill(&mut found, 2);
        {
            let mut guard = locks[0].lock().unwrap();
            found = pick(&mut guard);
            s.fill(&mut found, 1);
        }
        let seen = locks[1].lock().unwrap().to_vec().unwrap();
        Ok(seen)
    }

    #[gpu_pipeline]
    fn through_a_macro(
        gpu: &Gpu,
        x: &mut Device<u32>,
        y: &mut Device<u32>,
        key: u32,
    ) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        let table = BTreeMap::from([(0, &*x)]);
        macro_rules! look_up {
            ($key:expr) => {
                table.get(&$key).copied()
            };
        }
        let found = look_up!(key).unwrap();
        a.copy(&found, &mut y);
        b.fill(&mut x, 7);
        Ok(())
    }

    for gpu in gpus() {
        let (lock, mut x, mut y) = (Mutex::new(gpu.zeros(1)?), gpu.zeros(1)?, gpu.zeros(1)?);
        assert_eq!(past_a_guard(&gpu, &mut x, [&lock; 2])?, [1]);
        through_a_macro(&gpu, &mut x, &mut y, 0)?;
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![7], vec![2]));
    }
    Ok(())
}

#[gpu_pipeline]
fn add_one(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(bump(&mut x, 1), x.len());
    Ok(())
}

#[test]
fn a_callee_may_use_buffers_that_no_mark_shows() -> Result<()> {
    struct Layer(RefCell<Device<u32>>);

    impl Layer {
        fn forward(&self, gpu: &Gpu) -> Result<()> {
            add_one(gpu, &mut self.0.borrow_mut())
        }
    }

    #[gpu_pipeline]
    fn both(gpu: &Gpu, layer: &Layer, x: &mut Device<u32>, y: &mut Device<u32>) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        a.run(layer.forward(gpu));
        b.run(layer.forward(gpu));
        let mut captures = |gpu: &Gpu| add_one(gpu, x);
        a.run(captures(gpu));
        b.copy(&x, &mut y);
        Ok(())
    }

    for gpu in gpus() {
        let (layer, mut y) = (Layer(gpu.zeros(1)?.into()), gpu.zeros(1)?);
        both(&gpu, &layer, &mut gpu.zeros(1)?, &mut y)?;
        assert_eq!((layer.0.borrow().to_vec()?, y.to_vec()?), (vec![2], vec![1]));
    }
    Ok(())
}

#[test]
fn a_function_between_run_and_a_pipeline_may_find_a_buffer_in_a_static() -> Result<()> {
    static COUNT: Mutex<Option<Device<u32>>> = Mutex::new(None);

    fn count(gpu: &Gpu, _: &Device<u32>) -> Result<()> {
        add_one(gpu, COUNT.lock().unwrap().as_mut().unwrap())
    }

    #[gpu_pipeline]
    fn twice(gpu: &Gpu, x: &Device<u32>) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        a.run(count(gpu, &x));
        b.run(count(gpu, &x));
        Ok(())
    }

    for gpu in gpus() {
        *COUNT.lock().unwrap() = Some(gpu.zeros(1)?);
        twice(&gpu, &gpu.zeros(1)?)?;
        assert_eq!(COUNT.lock().unwrap().take().unwrap().to_vec()?, [2]);
    }
    Ok(())
}

#[test]
fn host_code_follows_a_run_in_the_same_statement() -> Result<()> {
    #[gpu_pipeline]
    fn moved(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>) -> Result<Device<u32>> {
        let (a, b) = (gpu.stream(), gpu.stream());
        let mut seen = gpu.alloc::<u32>(1);
        let _both = (a.run(add_one(gpu, &mut x)), std::mem::swap(x, y));
        b.copy(&y, &mut seen);
        Ok(seen)
    }

    for gpu in gpus() {
        assert_eq!(moved(&gpu, &mut gpu.zeros(1)?, &mut gpu.zeros(1)?)?.to_vec()?, [1]);
    }
    Ok(())
}

#[test]
fn a_body_that_never_runs_may_have_an_endless_loop_or_a_bad_index() -> Result<()> {
    #[gpu_pipeline]
    fn untaken(
        gpu: &Gpu,
        go: &Device<u32>,
        x: &mut Device<u32>,
        by: usize,
        values: &[u32],
    ) -> Result<()> {
        let s = gpu.stream();
        if s.test(&go) {
            let mut at = 0;
            while at < x.len() {
                s.fill(&mut x[at..at + by], 1);
                at += by;
            }
        }
        if s.test(&go) {
            s.fill(&mut x, values[0]);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    untaken(&gpu, &gpu.zeros(1)?, &mut gpu.zeros(4)?, if cfg!(miri) { 5 } else { 0 }, &[])
}

#[test]
fn a_device_loop_swaps_ranges() -> Result<()> {
    #[gpu_pipeline]
    fn relax(
        gpu: &Gpu,
        go: &mut Device<u32>,
        a: &mut Device<u32>,
        b: &mut Device<u32>,
    ) -> Result<()> {
        let s = gpu.stream();
        loop {
            s.launch(plus(&a, &mut b, 1), 1);
            std::mem::swap(a, b);
            s.launch(count_down(&mut go), 1);
            if !s.test(&go) {
                break;
            }
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn halves(gpu: &Gpu, go: &mut Device<u32>, x: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        s.run(relax(gpu, &mut go, &mut x[..1], &mut x[1..]));
        Ok(())
    }

    for gpu in gpus() {
        let mut x = gpu.upload(&[5, 0])?;
        halves(&gpu, &mut gpu.upload(&[2])?, &mut x)?;
        assert_eq!(x.to_vec()?, [7, 6]);
    }
    Ok(())
}

#[test]
fn parameters_and_arguments_are_dropped_in_rusts_order() -> Result<()> {
    struct Noisy<'a>(u32, &'a RefCell<Vec<u32>>);

    impl Drop for Noisy<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }

    macro_rules! nothing {
        () => {};
    }

    fn take(_: &Gpu, _: Noisy<'_>, _: u32) -> Result<()> {
        Ok(())
    }

    #[gpu_pipeline]
    fn drops(
        gpu: &Gpu,
        last: Noisy<'_>,
        _: Noisy<'_>,
        (_b, _a): (Noisy<'_>, Noisy<'_>),
        key: Option<u32>,
    ) -> Result<()> {
        let s = gpu.stream();
        for _ in 0..2 {
            let (moved, _kept) = (Noisy(1, last.1), Noisy(2, last.1));
            s.run(take(gpu, moved, if let Some(key) = key { key } else { break }));
        }
        nothing!();
        Ok(())
    }

    let log = RefCell::default();
    drops(&Gpu::new()?, Noisy(6, &log), Noisy(5, &log), (Noisy(4, &log), Noisy(3, &log)), None)?;
    assert_eq!(log.take(), [1, 2, 3, 4, 5, 6]);
    Ok(())
}

#[test]
#[allow(clippy::unit_arg)]
fn a_run_may_be_within_another_command() -> Result<()> {
    #[gpu_pipeline]
    fn add(gpu: &Gpu, x: &mut Device<u32>, by: u32) -> Result<()> {
        let s = gpu.stream();
        s.launch(bump(&mut x, by), 1);
        Ok(())
    }

    fn one((): ()) -> u32 {
        1
    }

    #[gpu_pipeline]
    fn nested(
        gpu: &Gpu,
        x: &mut Device<u32>,
        y: &mut Device<u32>,
        flag: &Device<u32>,
    ) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        let _both =
            (b.test(&flag[..one(a.run(add_one(gpu, &mut x))) as usize]), std::mem::swap(x, y));
        b.launch(bump(&mut y, 1), 1);
        gpu.sync();
        a.run(add(gpu, y, one(b.run(copy(gpu, &y, &mut x)))));
        Ok(())
    }

    #[gpu_pipeline]
    fn copy(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        s.copy(&x, &mut y);
        Ok(())
    }

    for gpu in gpus() {
        let (mut x, mut y) = (gpu.zeros(1)?, gpu.zeros(1)?);
        nested(&gpu, &mut x, &mut y, &gpu.zeros(1)?)?;
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![2], vec![3]));
    }
    Ok(())
}

#[test]
fn a_function_with_its_pipelines_name_may_use_a_static_or_leave_a_buffer_there() -> Result<()> {
    mod plain {
        use super::*;

        pub static KEPT: Mutex<Option<Device<u32>>> = Mutex::new(None);

        pub fn add_one(gpu: &Gpu, _: &Device<u32>) -> Result<()> {
            super::add_one(gpu, KEPT.lock().unwrap().as_mut().unwrap())
        }

        pub fn keep(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
            *KEPT.lock().unwrap() = Some(std::mem::replace(x, gpu.zeros(1)?));
            Ok(())
        }
    }

    #[gpu_pipeline]
    fn thrice(gpu: &Gpu, x: &mut Device<u32>, y: &Device<u32>) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        a.fill(&mut x, 10);
        a.run(plain::keep(gpu, &mut x));
        b.run(plain::add_one(gpu, &y));
        a.run(plain::add_one(gpu, &y));
        Ok(())
    }

    for gpu in gpus() {
        thrice(&gpu, &mut gpu.zeros(1)?, &gpu.zeros(1)?)?;
        assert_eq!(plain::KEPT.lock().unwrap().take().unwrap().to_vec()?, [12]);
    }
    Ok(())
}

#[test]
fn a_macro_in_the_body_changes_no_drop_and_no_caller() -> Result<()> {
    struct Noisy<'a>(u32, &'a RefCell<Vec<u32>>);

    impl Drop for Noisy<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }

    struct Three<'a>(Noisy<'a>, Noisy<'a>, Noisy<'a>);

    impl Three<'_> {
        #[gpu_pipeline]
        fn end(self, gpu: &Gpu, is_early: bool) -> Result<()> {
            assert!(matches!((&self.0, &self.1), (Noisy(1, _), Noisy(2, _))));
            if is_early {
                drop(self.2);
            }
            Ok(())
        }
    }

    #[track_caller]
    #[gpu_pipeline]
    fn line(gpu: &Gpu) -> Result<String> {
        Ok(format!("{}", std::panic::Location::caller().line()))
    }

    let (gpu, log) = (Gpu::new()?, RefCell::default());
    Three(Noisy(1, &log), Noisy(2, &log), Noisy(3, &log)).end(&gpu, false)?;
    assert_eq!(log.take(), [1, 2, 3]);
    assert_eq!(line(&gpu)?, line!().to_string());
    Ok(())
}

#[test]
fn the_temporaries_of_a_step_last_as_long_as_its_statement() -> Result<()> {
    struct Noisy<'a>(usize, &'a RefCell<Vec<usize>>);

    impl Drop for Noisy<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }

    impl Noisy<'_> {
        fn leave(self) -> usize {
            self.0
        }
    }

    fn nothing(_: &Gpu, _: usize, _: &Device<u32>, _: usize) -> Result<u32> {
        Ok(0)
    }

    #[gpu_pipeline]
    fn late(gpu: &Gpu, list: &[Device<u32>], log: &RefCell<Vec<usize>>) -> Result<()> {
        let s = gpu.stream();
        let _both = (
            s.run(nothing(gpu, Noisy(1, log).0, &list[Noisy(0, log).0], Noisy(2, log).0)),
            Noisy(9, log).leave(),
        );
        Ok(())
    }

    let (gpu, log) = (Gpu::new()?, RefCell::default());
    late(&gpu, &[gpu.zeros(1)?], &log)?;
    assert_eq!(log.take(), [9, 2, 0, 1]);
    Ok(())
}

#[test]
fn a_loop_that_only_swaps_is_ordered_at_run_time() -> Result<()> {
    #[gpu_pipeline]
    fn shuffle(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>, swaps: usize) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        a.fill(&mut x, 10);
        for _ in 0..swaps {
            std::mem::swap(x, y);
        }
        b.launch(bump(&mut y, 1), 1);
        Ok(())
    }

    for gpu in gpus() {
        let mut y = gpu.zeros(1)?;
        shuffle(&gpu, &mut gpu.zeros(1)?, &mut y, 3)?;
        assert_eq!(y.to_vec()?, [11]);
    }
    Ok(())
}
