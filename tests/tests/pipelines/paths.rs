//! What the macro adds to a statement runs on every path that the proof counts on, and changes
//! nothing that host code can see.

#![allow(clippy::mutable_key_type, reason = "a key notes when it is hashed")]

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use crate::common::*;

#[gpu_pipeline]
fn sevens(gpu: &Gpu, x: &mut Device<u32>) -> Result<Option<u32>> {
    let s = gpu.stream();
    s.fill(&mut x, 7);
    Ok(None)
}

#[gpu_pipeline(auto)]
fn past_an_exit(
    gpu: &Gpu,
    x: &mut Device<u32>,
    y: &mut Device<u32>,
    n: Option<usize>,
) -> Result<()> {
    gpu.fill(&mut y, 1);
    gpu.fill(&mut x, 7);
    gpu.launch(
        gather(&x, &mut y),
        match n {
            Some(n) => n,
            None => return Ok(()),
        },
    );
    Ok(())
}

#[gpu_pipeline(auto)]
fn in_let_else(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>) -> Result<()> {
    gpu.fill(&mut y, 1);
    let Some(_) = gpu.run(sevens(gpu, &mut x[..2])) else {
        gpu.launch(gather(&x[..2], &mut y), 2);
        return Ok(());
    };
    Ok(())
}

#[gpu_pipeline]
fn read_past_an_exit(gpu: &Gpu, x: &mut Device<u32>, leaves: bool) -> Result<(u32, u32)> {
    let s = gpu.stream();
    s.fill(&mut x, 7);
    Ok((1 + if leaves { return Ok((0, 0)) } else { 0 }, x.to_vec().unwrap()[0]))
}

#[gpu_pipeline]
fn read_past_a_run(gpu: &Gpu, x: &mut Device<u32>, runs: bool) -> Result<(bool, u32)> {
    let s = gpu.stream();
    Ok((runs && s.run(sevens(gpu, &mut x[..1])).is_none(), x.to_vec().unwrap()[0]))
}

#[test]
fn order_holds_whichever_part_of_a_statement_runs() -> Result<()> {
    for gpu in gpus() {
        let (mut x, mut y) = (gpu.zeros(2)?, gpu.zeros(2)?);
        past_an_exit(&gpu, &mut x, &mut y, Some(2))?;
        assert_eq!(y.to_vec()?, [8, 8]);
        in_let_else(&gpu, &mut gpu.zeros(4)?, &mut y)?;
        assert_eq!(y.to_vec()?, [8, 8]);
        assert_eq!(read_past_an_exit(&gpu, &mut gpu.zeros(2)?, false)?, (1, 7));
        assert_eq!(read_past_a_run(&gpu, &mut gpu.zeros(2)?, true)?, (true, 7));
    }
    Ok(())
}

#[gpu_pipeline]
fn backwards(gpu: &Gpu, x: &Device<u32>) -> Result<u32> {
    let s = gpu.stream();
    let mut hosts = [gpu.pinned::<u32>(4), gpu.pinned::<u32>(4)];
    for (host, _) in hosts.iter_mut().zip([1, 2]).rev() {
        s.copy(&x[..1], &mut host[..1]);
    }
    Ok(hosts[1][0])
}

#[gpu_pipeline]
#[allow(clippy::toplevel_ref_arg)]
fn repointed(gpu: &Gpu, given: &[Pinned<u32>], x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    let mut own = gpu.pinned::<u32>(2);
    let ref mut from = &given[0];
    *from = &own;
    s.copy(&from, &mut x);
    own[0] = 9;
    Ok(())
}

#[test]
fn a_borrow_that_the_proof_cannot_follow_is_untraced() -> Result<()> {
    for gpu in gpus() {
        let mut x = gpu.upload(&[7, 7])?;
        assert_eq!(backwards(&gpu, &x)?, 7);
        repointed(&gpu, &[gpu.pinned(2)?], &mut x)?;
        assert_eq!(x.to_vec()?, [0, 0]);
    }
    Ok(())
}

/// Notes when it is dropped or hashed.
#[derive(Eq)]
struct Noisy<'a>(&'a RefCell<String>);

impl Noisy<'_> {
    fn note(&self, event: char) -> u32 {
        self.0.borrow_mut().push(event);
        1
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.note('d');
    }
}

impl Hash for Noisy<'_> {
    fn hash<H: Hasher>(&self, _: &mut H) {
        self.note('h');
    }
}

impl PartialEq for Noisy<'_> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[gpu_pipeline]
fn holding(gpu: &Gpu, x: &mut Device<u32>, log: &RefCell<String>) -> Result<()> {
    let s = gpu.stream();
    s.fill(&mut x, 1);
    let (_held, _event) = ([&Noisy(log)], s.record());
    s.fill(&mut x, 2);
    let (_event, _kept, ()) = (s.record(), &Noisy(log).note('a'), log.borrow_mut().push('b'));
    log.borrow_mut().push('c');
    Ok(())
}

#[test]
fn temporaries_in_a_tuple_live_as_long_as_in_rust() -> Result<()> {
    let (gpu, log) = (Gpu::new()?, RefCell::default());
    holding(&gpu, &mut gpu.zeros(1)?, &log)?;
    assert_eq!(log.take(), "abdcd");
    Ok(())
}

fn page(at: usize) -> std::ops::Range<usize> {
    at..at + 1
}

type Table<'a> = HashMap<Noisy<'a>, Device<u32>>;

/// Makes one of five steps, each with `at` in an operand that comes before a lookup of `key`.
#[gpu_pipeline]
fn looking_up<'a>(
    gpu: &Gpu,
    list: &[Device<u32>],
    table: &mut Table<'a>,
    key: &Noisy<'a>,
    step: u8,
    at: usize,
) -> Result<()> {
    let ring = [gpu.stream()];
    let (range, found) = (at..at + 1, page(at));
    match step {
        0 => ring[0].copy(&list[at], &mut table.get_mut(key).unwrap()),
        1 => ring[0].copy(&list[0][range], &mut table.get_mut(key).unwrap()),
        2 => ring[0].copy(&list[0][at..at + 1], &mut table.get_mut(key).unwrap()),
        3 => ring[at].copy(&list[0], &mut table.get_mut(key).unwrap()),
        _ => ring[0].launch(plus(&list[0][found], &mut table.get_mut(key).unwrap(), 0), 1),
    }
    Ok(())
}

#[gpu_pipeline]
fn filling(gpu: &Gpu, x: &mut Device<u32>, key: &Noisy, step: u8, at: usize) -> Result<()> {
    let s = gpu.stream();
    match step {
        0 => s.fill(&mut x[page(at)], key.note('v')),
        _ => s.fill(&mut x[..1][at..at + 1], key.note('v')),
    }
    Ok(())
}

#[test]
fn a_bad_index_or_range_fails_before_later_operands_run() -> Result<()> {
    let (gpu, log) = (Gpu::new()?, RefCell::default());
    let (mut list, key) = ([gpu.upload(&[5])?], Noisy(&log));
    let mut table = Table::from([(Noisy(&log), gpu.zeros(1)?)]);
    log.take();
    for step in 0..5 {
        assert!(looking_up(&gpu, &list, &mut table, &key, step, 1).is_err());
        assert_eq!(log.take(), "", "{step}");
        looking_up(&gpu, &list, &mut table, &key, step, 0)?;
        assert_eq!(log.take(), "h", "{step}");
    }
    for step in 0..2 {
        assert!(filling(&gpu, &mut list[0], &key, step, 1).is_err());
        filling(&gpu, &mut list[0], &key, step, 0)?;
        assert_eq!(log.take(), "v", "{step}");
    }
    Ok(())
}

const AT: usize = 0;

macro_rules! place {
    ($name:ident = $value:expr) => {
        const $name: usize = $value;
    };
}

#[gpu_pipeline]
fn placed(gpu: &Gpu, x: &Device<u32>, host: &mut Pinned<u32>, moves: bool) -> Result<u32> {
    let s = gpu.stream();
    if moves {
        place!(AT = 2);
        s.copy(&x, &mut host[AT..AT + 2]);
    } else {
        place!(_OTHER = 2);
        s.copy(&x, &mut host[AT..AT + 2]);
    }
    let beside = host[AT + 2];
    s.sync();
    Ok(beside)
}

macro_rules! using {
    ($value:tt as $name:ident, $body:expr) => {{
        let $name = $value;
        $body
    }};
}

#[gpu_pipeline]
fn rebound(gpu: &Gpu, x: &mut Device<u32>, n: usize) -> Result<usize> {
    let s = gpu.stream();
    s.fill(&mut x[..n], 1);
    Ok(using!(100 as n, n + 1))
}

#[test]
fn a_name_that_a_macro_declares_is_not_taken_for_the_old_one() -> Result<()> {
    let gpu = Gpu::new()?;
    let (mut x, mut host) = (gpu.upload(&[7, 7])?, gpu.pinned(4)?);
    assert_eq!(placed(&gpu, &x, &mut host, false)?, 0);
    let error = placed(&gpu, &x, &mut host, true).unwrap_err();
    assert!(error.to_string().contains("a macro declares another `AT`"), "{error}");
    assert_eq!(rebound(&gpu, &mut x, 2)?, 101);
    Ok(())
}

macro_rules! ensure {
    ($condition:expr) => {
        if !$condition {
            return Ok(0);
        }
    };
}

#[gpu_pipeline]
fn ensured(gpu: &Gpu, x: &Device<u32>, host: &mut Pinned<u32>, n: usize) -> Result<u32> {
    ensure!(host.len() == n);
    let s = gpu.stream();
    s.copy(&x, &mut host);
    ensure!(n > 0);
    s.sync();
    Ok(host[0])
}

#[test]
fn a_macro_may_follow_one_that_was_given_a_buffer() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_eq!(ensured(&gpu, &gpu.upload(&[7])?, &mut gpu.pinned(1)?, 1)?, 7);
    Ok(())
}

#[gpu_pipeline]
fn picking(gpu: &Gpu, x: &mut Device<u32>, count: &RefCell<usize>) -> Result<()> {
    let mut pool = Vec::with_capacity(*count.borrow_mut());
    for _ in 0..*count.borrow_mut() {
        pool.push(gpu.stream());
    }
    let s = if pool.len() > 1 { &pool[1] } else { &pool[0] };
    s.fill(&mut x, 1);
    Ok(())
}

#[test]
fn a_list_of_streams_is_made_and_indexed_as_in_rust() -> Result<()> {
    let gpu = Gpu::new()?;
    for count in [1, 2] {
        let mut x = gpu.zeros(1)?;
        picking(&gpu, &mut x, &RefCell::new(count))?;
        assert_eq!(x.to_vec()?, [1]);
    }
    Ok(())
}

struct Pair<'a> {
    kept: Noisy<'a>,
    count: u32,
}

#[gpu_pipeline]
fn destructuring(gpu: &Gpu, x: &mut Device<u32>, logs: &[RefCell<String>; 2]) -> Result<u32> {
    let s = gpu.stream();
    let (mut kept, mut count) = (Noisy(&logs[0]), 0);
    (kept, _) = {
        s.fill(&mut x, kept.note('a') + count);
        (Noisy(&logs[1]), Marker(&logs[0]))
    };
    Pair { kept, count } = {
        s.fill(&mut x, kept.note('b'));
        Pair { kept: Noisy(&logs[1]), count: 5 }
    };
    Ok(kept.note('c') + count)
}

struct Marker<'a>(&'a RefCell<String>);

impl Drop for Marker<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().push('m');
    }
}

#[test]
fn what_an_assignment_ignores_is_dropped_before_it_stores() -> Result<()> {
    let (gpu, logs) = (Gpu::new()?, Default::default());
    assert_eq!(destructuring(&gpu, &mut gpu.zeros(1)?, &logs)?, 6);
    assert_eq!(logs.map(RefCell::into_inner), ["amd", "bdcd"]);
    Ok(())
}

/// Gives a list a method with an adaptor's name.
trait Newest {
    fn take(&self, count: usize) -> std::slice::Iter<'_, Device<u32>>;
}

impl Newest for [Device<u32>] {
    fn take(&self, count: usize) -> std::slice::Iter<'_, Device<u32>> {
        self[self.len() - count..].iter()
    }
}

#[gpu_pipeline]
fn newest(
    gpu: &Gpu,
    list: &[Device<u32>],
    host: &mut Pinned<u32>,
    n: usize,
    cell: &RefCell<u32>,
) -> Result<bool> {
    let s = gpu.stream();
    let _line = format_args!("{} {}", n, cell.borrow_mut());
    for x in list.take(1) {
        s.copy(&x[..n], &mut host);
    }
    println!("{}", host.len());
    s.sync();
    Ok(cell.try_borrow().is_err())
}

#[test]
fn a_lists_own_adaptor_and_a_kept_format_mean_what_they_do_in_rust() -> Result<()> {
    let gpu = Gpu::new()?;
    let (list, mut host) = ([gpu.upload(&[1])?, gpu.upload(&[2])?], gpu.pinned(1)?);
    assert!(newest(&gpu, &list, &mut host, 1, &RefCell::new(0))?);
    assert_eq!(host[0], 2);
    Ok(())
}

#[gpu_pipeline]
fn with_attributes(
    gpu: &Gpu,
    _first: Noisy,
    #[cfg(test)] _second: Marker,
    #[cfg(not(test))] _absent: Marker,
    #[expect(unused_variables)] (third, _): (Noisy, u8),
) -> Result<u32> {
    gpu.sync();
    ensure!(true);
    Ok(1)
}

#[test]
fn parameters_with_attributes_are_dropped_in_rusts_order() -> Result<()> {
    let log = RefCell::default();
    with_attributes(&Gpu::new()?, Noisy(&log), Marker(&log), (Noisy(&log), 0))?;
    assert_eq!(log.take(), "dmd");
    Ok(())
}
