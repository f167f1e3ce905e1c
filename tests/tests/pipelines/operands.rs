//! Host code that the macro moves or calls by another name still runs as it does in Rust.

use std::cell::Cell;
use std::collections::HashMap;

use crate::common::*;

thread_local!(static TICKS: Cell<u32> = const { Cell::new(0) });

fn tick() -> u32 {
    TICKS.replace(TICKS.get() + 1)
}

fn found(x: &mut Device<u32>) -> &mut Device<u32> {
    tick();
    x
}

#[gpu_kernel]
fn digits(tens: u32, ones: u32, x: &mut [u32]) {
    if thread::index() == 0 {
        x[0] = tens * 10 + ones;
    }
}

#[test]
fn operands_before_a_lookup_keep_their_order() -> Result<()> {
    struct Page {
        number: u32,
    }

    struct Book([Page; 2]);

    impl std::ops::Deref for Book {
        type Target = Page;

        fn deref(&self) -> &Page {
            &self.0[TICKS.get() as usize]
        }
    }

    fn advance(n: &mut u32) -> u32 {
        *n += 1;
        *n
    }

    #[gpu_pipeline]
    fn counted(gpu: &Gpu, map: &mut HashMap<u32, Device<u32>>) -> Result<()> {
        let (s, mut n) = (gpu.stream(), 1);
        s.launch(digits(n, advance(&mut n), &mut map.get_mut(&0).unwrap()), 1);
        Ok(())
    }

    #[gpu_pipeline]
    fn paged(gpu: &Gpu, book: &Book, x: &mut Device<u32>) -> Result<()> {
        gpu.stream().launch(digits(book.number, 0, &mut found(x)), 1);
        Ok(())
    }

    #[gpu_pipeline]
    fn beyond(gpu: &Gpu, list: &[Device<u32>], x: &mut Device<u32>) -> Result<()> {
        gpu.stream().copy(&list[3], &mut found(x));
        Ok(())
    }

    #[gpu_pipeline]
    fn ranged(gpu: &Gpu, from: &Device<u32>, page: &Page, x: &mut Device<u32>) -> Result<()> {
        gpu.stream().copy(&from[page.number as usize..], &mut found(x));
        Ok(())
    }

    let gpu = Gpu::new()?;
    let (mut map, mut x) = (HashMap::from([(0, gpu.zeros(1)?)]), gpu.zeros(1)?);
    counted(&gpu, &mut map)?;
    assert_eq!(map[&0].to_vec()?, [12]);
    paged(&gpu, &Book([Page { number: 1 }, Page { number: 2 }]), &mut x)?;
    assert_eq!((x.to_vec()?, TICKS.take()), (vec![10], 1));
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| beyond(&gpu, &[], &mut x)));
    assert!(!matches!(outcome, Ok(Ok(()))) && TICKS.take() == 0);
    ranged(&gpu, &gpu.upload(&[4, 5])?, &Page { number: 1 }, &mut x)?;
    assert_eq!(x.to_vec()?, [5]);
    Ok(())
}

#[test]
fn a_closure_that_allocates_runs_only_when_it_is_called() -> Result<()> {
    struct Pair(Vec<Device<u32>>);

    impl Extend<Device<u32>> for Pair {
        fn extend<I: IntoIterator<Item = Device<u32>>>(&mut self, items: I) {
            self.0.extend(items.into_iter().take(2));
        }
    }

    #[gpu_pipeline]
    fn make(gpu: &Gpu, pair: &mut Pair, len: usize) -> Result<()> {
        pair.extend((0..5).map(|_| {
            tick();
            gpu.zeros::<u32>(len)
        }));
        Ok(())
    }

    let (gpu, mut pair) = (Gpu::new()?, Pair(Vec::new()));
    make(&gpu, &mut pair, 1)?;
    assert_eq!((pair.0.len(), TICKS.take()), (2, 2));
    assert!(make(&gpu, &mut pair, usize::MAX).is_err());
    assert_eq!((pair.0.len(), TICKS.take()), (2, 1));
    Ok(())
}

#[test]
fn an_iterators_own_zip_is_called() -> Result<()> {
    struct Sevens;

    impl Sevens {
        fn zip<I: Iterator>(self, other: I) -> impl Iterator<Item = (u32, I::Item)> {
            std::iter::repeat(7).zip(other)
        }
    }

    #[gpu_pipeline]
    fn set(gpu: &Gpu, list: &mut [Device<u32>]) -> Result<()> {
        let s = gpu.stream();
        for (value, x) in Sevens.zip(list.iter_mut()) {
            s.fill(&mut x, value);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut list = [gpu.zeros(1)?];
    set(&gpu, &mut list)?;
    assert_eq!(list[0].to_vec()?, [7]);
    Ok(())
}

#[test]
fn a_users_method_that_is_spelt_like_a_numbers_runs_on_every_trip() -> Result<()> {
    struct Clock;

    impl Clock {
        fn max(&self, _: u32) -> u32 {
            tick()
        }
    }

    trait Ticking {
        fn saturating_sub(self, other: f32) -> u32;
    }

    impl Ticking for f32 {
        fn saturating_sub(self, _: f32) -> u32 {
            tick()
        }
    }

    #[gpu_pipeline]
    fn count(gpu: &Gpu, x: &mut Device<u32>, clock: &Clock, a: f32) -> Result<()> {
        let s = gpu.stream();
        for _ in 0..20 {
            s.launch(bump(&mut x, (clock as &Clock).max(1)), 1);
        }
        for _ in 0..20 {
            s.launch(bump(&mut x, a.saturating_sub(a)), 1);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    for _ in 0..12 {
        count(&gpu, &mut gpu.zeros(1)?, &Clock, 1.0)?;
        assert_eq!(TICKS.take(), 40);
    }
    Ok(())
}

#[test]
fn a_trait_for_integers_leaves_typed_indices_and_other_numbers_alone() -> Result<()> {
    trait Seven {
        fn pow(self, by: u32) -> Self;
    }

    impl Seven for usize {
        fn pow(self, _: u32) -> usize {
            7
        }
    }

    #[gpu_pipeline]
    fn set(gpu: &Gpu, list: &mut [Device<u32>]) -> Result<usize> {
        let (s, open) = (gpu.stream(), 3);
        for i in 0..list.len() {
            s.fill(&mut list[i], (i + 2).pow(2) as u32);
        }
        Ok(open.pow(2))
    }

    let gpu = Gpu::new()?;
    let mut list = [gpu.zeros(1)?];
    assert_eq!((set(&gpu, &mut list)?, list[0].to_vec()?), (7, vec![4]));
    Ok(())
}

#[test]
fn a_parameter_with_a_field_has_its_own_index() -> Result<()> {
    struct Reversed([Device<u32>; 2]);

    impl std::ops::Index<usize> for Reversed {
        type Output = Device<u32>;

        fn index(&self, at: usize) -> &Device<u32> {
            &self.0[1 - at]
        }
    }

    #[gpu_pipeline(auto)]
    fn read(gpu: &Gpu, pair: &mut Reversed, y: &mut Device<u32>) -> Result<()> {
        gpu.fill(&mut pair.0[1], 5);
        gpu.copy(&pair[0], &mut y);
        Ok(())
    }

    for gpu in gpus() {
        let mut y = gpu.zeros(1)?;
        read(&gpu, &mut Reversed([gpu.zeros(1)?, gpu.zeros(1)?]), &mut y)?;
        assert_eq!(y.to_vec()?, [5]);
    }
    Ok(())
}

#[test]
fn a_loop_goes_through_a_map_in_a_field() -> Result<()> {
    struct Tables {
        by_key: HashMap<u32, Device<u32>>,
    }

    #[gpu_pipeline]
    fn total(gpu: &Gpu, tables: &mut Tables, y: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        for (key, table) in &mut tables.by_key {
            s.launch(bump(&mut table, *key), 1);
            s.launch(gather(&table, &mut y), 1);
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn overlapped(
        gpu: &Gpu,
        tables: &Tables,
        y: &mut Device<u32>,
        z: &mut Device<u32>,
    ) -> Result<()> {
        let (s, t) = (gpu.stream(), gpu.stream());
        t.fill(&mut z, 1);
        for table in tables.by_key.values() {
            s.launch(gather(&table, &mut y), 1);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let by_key = HashMap::from([(1, gpu.upload(&[10])?), (2, gpu.upload(&[20])?)]);
    let (mut tables, mut y) = (Tables { by_key }, gpu.zeros(1)?);
    total(&gpu, &mut tables, &mut y)?;
    overlapped(&gpu, &tables, &mut y, &mut gpu.zeros(1)?)?;
    assert_eq!(y.to_vec()?, [66]);
    Ok(())
}

#[test]
fn a_bad_range_fails_before_a_later_value_is_computed() -> Result<()> {
    #[gpu_pipeline]
    fn add(gpu: &Gpu, x: &mut Device<u32>, end: usize) -> Result<()> {
        let s = gpu.stream();
        s.launch(bump(&mut x[..end], tick()), 4);
        s.fill(&mut x[..end + 1], tick());
        Ok(())
    }

    let gpu = Gpu::new()?;
    for (end, ticks) in [(9, 0), (4, 1), (3, 2)] {
        TICKS.set(0);
        assert_eq!(add(&gpu, &mut gpu.zeros(4)?, end).is_ok(), end == 3);
        assert_eq!(TICKS.get(), ticks);
    }
    Ok(())
}

#[test]
fn a_field_is_read_before_a_users_index_runs() -> Result<()> {
    struct Reading {
        digit: u32,
    }
    struct Meter;
    struct Table(Device<u32>);

    impl std::ops::Deref for Meter {
        type Target = Reading;

        fn deref(&self) -> &Reading {
            if TICKS.get() == 0 { &Reading { digit: 1 } } else { &Reading { digit: 2 } }
        }
    }

    impl std::ops::Index<(u8, u8)> for Table {
        type Output = Device<u32>;

        fn index(&self, _: (u8, u8)) -> &Device<u32> {
            &self.0
        }
    }

    impl std::ops::IndexMut<(u8, u8)> for Table {
        fn index_mut(&mut self, _: (u8, u8)) -> &mut Device<u32> {
            found(&mut self.0)
        }
    }

    #[gpu_pipeline]
    fn write(gpu: &Gpu, meter: &Meter, table: &mut Table) -> Result<()> {
        gpu.stream().launch(digits(meter.digit, 0, &mut table[(0, 0)]), 1);
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut table = Table(gpu.zeros(1)?);
    TICKS.set(0);
    write(&gpu, &Meter, &mut table)?;
    assert_eq!(table.0.to_vec()?, [10]);
    Ok(())
}
