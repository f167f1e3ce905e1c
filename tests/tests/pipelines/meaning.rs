//! Host code means what it means in plain Rust.

use crate::common::*;

macro_rules! sum {
    ($i:pat, $range:expr, $term:expr) => {
        $range.map(|$i| $term).sum::<u32>()
    };
}

#[gpu_pipeline]
fn summed(gpu: &Gpu, x: &Device<u32>, host: &mut Pinned<u32>, i: usize) -> Result<[u32; 3]> {
    let s = gpu.stream();
    s.copy(&x, &mut host);
    s.sync();
    Ok([host[i], sum!(i, 0..4, host[i]), sum!(k, 1..4, host[k])])
}

#[test]
fn a_macro_can_bind_an_index() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_eq!(summed(&gpu, &gpu.upload(&[1, 2, 3, 4])?, &mut gpu.pinned(4)?, 0)?, [1, 10, 9]);
    Ok(())
}

fn advance(k: &mut usize) -> usize {
    *k += 1;
    *k
}

#[gpu_pipeline]
fn replaced(gpu: &Gpu, other: &[Gpu], list: &mut [Device<u32>]) -> Result<()> {
    let s = gpu.stream();
    let mut k = 0;
    s.fill(&mut list[0], 1);
    s.sync();
    list[k] = other[0].zeros(advance(&mut k))?;
    list[k] = gpu.zeros::<u32>(advance(&mut k));
    Ok(())
}

#[test]
fn a_value_is_computed_before_the_index_that_it_is_stored_at() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut list = [gpu.zeros(7)?, gpu.zeros(7)?, gpu.zeros(7)?];
    replaced(&gpu, std::slice::from_ref(&gpu), &mut list)?;
    assert_eq!(list.map(|buffer| buffer.len()), [7, 1, 2]);
    Ok(())
}

struct Job {
    id: usize,
    next: usize,
    out: gpu_pipeline::Pending<Pinned<u32>>,
    name: String,
    measure: Box<dyn Fn(&str) -> usize>,
}

#[gpu_pipeline]
fn started(gpu: &Gpu, mut out: Pinned<u32>, name: String, mut id: usize) -> Result<Job> {
    let s = gpu.stream();
    s.fill(&mut out, 3);
    Ok(Job {
        id,
        next: advance(&mut id),
        out: s.pending(out),
        name,
        measure: Box::new(|text| text.len()),
    })
}

#[test]
fn fields_beside_a_pending_one_are_evaluated_once_and_in_order() -> Result<()> {
    let gpu = Gpu::new()?;
    let Job { id, next, out, name, measure } = started(&gpu, gpu.pinned(1)?, "a job".into(), 0)?;
    assert_eq!((id, next, out.wait()?[0], measure(&name)), (0, 1, 3, 5));
    Ok(())
}

macro_rules! log {
    ($lines:expr, $($format:tt)*) => {
        $lines.push(format!($($format)*))
    };
}

#[gpu_pipeline]
fn logged(gpu: &Gpu, list: &mut [Device<u32>], first: u16, most: u64) -> Result<Vec<String>> {
    let (s, mut lines) = (gpu.stream(), Vec::new());
    let end = std::cmp::min(most.try_into().unwrap(), list.len());
    for i in first.into()..end {
        s.fill(&mut list[i], 1);
        log!(lines, "buffer {} has {}", i, list[i].len());
    }
    Ok(lines)
}

#[test]
fn a_log_names_a_busy_buffers_length_and_bounds_are_inferred() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut list = [gpu.zeros(1)?, gpu.zeros(5)?, gpu.zeros(1)?];
    assert_eq!(logged(&gpu, &mut list, 1, 2)?, ["buffer 1 has 5"]);
    Ok(())
}

#[gpu_pipeline]
fn if_present(gpu: &Gpu, list: &mut [Option<Device<u32>>], i: usize) -> Result<bool> {
    let s = gpu.stream();
    if i < list.len()
        && let Some(ref mut x) = list[i]
    {
        s.fill(&mut x, 1);
        return Ok(true);
    }
    Ok(false)
}

#[test]
fn an_index_is_checked_after_the_condition_that_guards_it() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut list = [Some(gpu.zeros(1)?), None];
    let found = [0, 1, 2].map(|i| if_present(&gpu, &mut list, i).unwrap());
    assert_eq!(found, [true, false, false]);
    Ok(())
}

#[gpu_pipeline]
fn filled_after_a_header(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    let mut k = 0usize;
    k += advance(&mut k);
    s.fill(&mut x[k..], 1);
    Ok(())
}

#[test]
fn a_sum_reads_its_variable_after_its_right_side() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(3)?;
    filled_after_a_header(&gpu, &mut x)?;
    assert_eq!(x.to_vec()?, [0, 0, 1]);
    Ok(())
}

#[test]
fn a_macros_expression_keeps_its_grouping() -> Result<()> {
    macro_rules! pipeline {
        ($size:expr) => {
            #[gpu_pipeline]
            fn doubled(gpu: &Gpu) -> Result<Device<u32>> {
                let mut x = gpu.alloc::<u32>($size * 2);
                gpu.stream().fill(&mut x, $size * 2);
                Ok(x)
            }
        };
    }
    pipeline!(1 + 2);

    assert_eq!(doubled(&Gpu::cpu())?.to_vec()?, [6; 6]);
    Ok(())
}

#[test]
fn macros_stay_in_place_and_stay_the_users() -> Result<()> {
    use std::cell::RefCell;

    struct Note<'a>(&'a RefCell<Vec<String>>, &'static str);

    impl Drop for Note<'_> {
        fn drop(&mut self) {
            self.0.borrow_mut().push(self.1.to_owned());
        }
    }

    macro_rules! span {
        ($log:ident) => {
            let _span = Note($log, "span ends");
        };
    }
    macro_rules! round_up {
        ($n:ident) => {
            let $n = $n.next_multiple_of(4);
        };
    }
    macro_rules! println {
        ($log:ident, $value:expr) => {
            $log.borrow_mut().push(format!("{} is {}", stringify!($value), $value))
        };
    }

    #[gpu_pipeline]
    fn logged(gpu: &Gpu, log: &RefCell<Vec<String>>, n: usize) -> Result<Device<u32>> {
        span!(log);
        round_up!(n);
        let mut x = gpu.alloc::<u32>(n);
        gpu.stream().fill(&mut x, Note(log, "temporary ends").1.len() as u32);
        println!(log, n);
        Ok(x)
    }

    let log = RefCell::default();
    assert_eq!(logged(&Gpu::cpu(), &log, 3)?.to_vec()?, [14; 4]);
    assert_eq!(log.into_inner(), ["temporary ends", "n is 4", "span ends"]);
    Ok(())
}

#[test]
fn what_looks_pure_runs_as_often_as_in_rust() -> Result<()> {
    use std::cell::Cell;

    fn next(counter: &Cell<u32>) -> u32 {
        counter.replace(counter.get() + 1)
    }

    #[gpu_pipeline]
    fn count(
        gpu: &Gpu,
        x: &mut Device<u32>,
        left: &mut Device<u32>,
        calls: &Cell<u32>,
    ) -> Result<()> {
        let s = gpu.stream();
        assert!((next(calls) as usize) < x.len());
        while s.test(&left) {
            s.launch(bump(&mut x, next(calls)), 1);
            s.launch(count_down(&mut left), 1);
        }
        if s.test(&left) {
            s.fill(&mut x, next(calls));
        }
        Ok(())
    }

    for gpu in gpus() {
        let (mut x, calls) = (gpu.zeros(1)?, Cell::new(0));
        count(&gpu, &mut x, &mut gpu.upload(&[3])?, &calls)?;
        assert_eq!((x.to_vec()?, calls.get()), (vec![6], 4));
    }
    Ok(())
}

#[test]
fn a_negative_cast_wraps() -> Result<()> {
    #[gpu_pipeline]
    fn mark(gpu: &Gpu, x: &mut Device<u32>, at: i32) -> Result<()> {
        if (at as usize) < x.len() {
            gpu.stream().fill(&mut x[at as usize..], 1);
        }
        Ok(())
    }

    let gpu = Gpu::cpu();
    let mut x = gpu.zeros(2)?;
    [-1, 1].into_iter().try_for_each(|at| mark(&gpu, &mut x, at))?;
    assert_eq!(x.to_vec()?, [0, 1]);
    Ok(())
}

#[test]
fn each_part_of_a_result_is_taken_in_its_turn_and_after_its_steps() -> Result<()> {
    #[gpu_pipeline(auto)]
    fn parts(gpu: &Gpu, x: &Device<u32>) -> Result<([u32; 2], u32)> {
        let mut seen = [0; 2];
        gpu.copy(&x, &mut seen);
        Ok((seen, {
            seen[0] = 9;
            seen[0] + u32::from(gpu.test(&x))
        }))
    }

    #[gpu_pipeline(auto)]
    fn whole(gpu: &Gpu, x: &Device<u32>) -> Result<[u32; 2]> {
        let mut seen = [0; 2];
        gpu.copy(&x, &mut seen);
        Ok(seen)
    }

    for gpu in gpus() {
        let x = gpu.upload(&[5, 6])?;
        assert_eq!((parts(&gpu, &x)?, whole(&gpu, &x)?), (([5, 6], 10), [5, 6]));
    }
    Ok(())
}

macro_rules! named {
    ($value:expr) => {
        format!("{} = {}", stringify!($value), $value)
    };
}

macro_rules! nothing {
    () => {};
}

#[gpu_pipeline]
#[rustfmt::skip]
fn quoted(gpu: &Gpu, x: &Device<u32>, host: &mut Vec<u32>, n: usize) -> Result<String> {
    let s = gpu.stream();
    s.copy(&x[..n], &mut host);
    s.sync();
    let first = &mut host[0];
    nothing!();
    *first += 1;
    Ok(named!(host[n-1]))
}

macro_rules! scaling {
    ($factor:expr) => {
        #[gpu_pipeline]
        fn scaled(gpu: &Gpu, x: &mut Device<u32>, n: usize) -> Result<String> {
            let s = gpu.stream();
            s.fill(&mut x[..n], 1);
            Ok(named!(n * $factor))
        }
    };
}

scaling!(1 + 2);

#[gpu_pipeline]
fn claiming(gpu: &Gpu, host: &Pinned<u32>, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.copy(&host, &mut x);
    assert!(host[0] > 0);
    s.sync();
    Ok(())
}

#[test]
fn a_macro_sees_the_text_of_a_followed_variable_as_it_is_written() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.upload(&[7])?;
    assert_eq!(quoted(&gpu, &x, &mut vec![0], 1)?, "host[n-1] = 8");
    assert_eq!(scaled(&gpu, &mut x, 1)?, "n * 1 + 2 = 3");

    let host = gpu.pinned(1)?;
    let claim = std::panic::AssertUnwindSafe(|| claiming(&gpu, &host, &mut x));
    let panic = std::panic::catch_unwind(claim).unwrap_err();
    let message = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    assert_eq!(message, Some("assertion failed: host[0] > 0"));
    Ok(())
}
