//! Ways to name a buffer or a stream that come naturally, and whose meaning depends on a type.

use std::collections::BTreeMap;
use std::ops::{Deref, Index, IndexMut, Range};

use crate::common::*;

struct Tape {
    nodes: Vec<Device<u32>>,
}

impl Tape {
    fn value(&self, at: usize) -> &Device<u32> {
        &self.nodes[at]
    }

    fn last(&mut self) -> &mut Device<u32> {
        self.nodes.last_mut().unwrap()
    }

    fn rate(&self) -> u16 {
        50 * self.nodes.len() as u16
    }
}

#[test]
fn a_getter_gives_a_kernel_a_buffer_or_a_number() -> Result<()> {
    #[gpu_pipeline]
    fn sum(gpu: &Gpu, tape: &mut Tape, total: &mut Device<u32>) -> Result<()> {
        let (s, t) = (gpu.stream(), gpu.stream());
        t.fill(&mut tape.nodes[0], 1);
        s.launch(gather(tape.value(0), &mut total), 1);
        let rate = tape.rate().into();
        t.launch(bump(tape.last(), rate), 1);
        let found = tape.value(1);
        s.launch(gather(found, &mut total), 1);
        t.fill(&mut tape.nodes[1], 0);
        Ok(())
    }

    for gpu in gpus() {
        let (mut tape, mut total) =
            (Tape { nodes: vec![gpu.zeros(1)?, gpu.upload(&[10])?] }, gpu.zeros(1)?);
        sum(&gpu, &mut tape, &mut total)?;
        assert_eq!(total.to_vec()?, [111]);
    }
    Ok(())
}

#[test]
fn a_function_gives_an_index_or_a_range() -> Result<()> {
    struct Cache {
        arena: Device<u32>,
        rows: Vec<Device<u32>>,
    }

    fn page(index: usize) -> Range<usize> {
        2 * index..2 * index + 2
    }

    fn row(index: usize) -> usize {
        index / 2
    }

    #[gpu_pipeline]
    fn store(gpu: &Gpu, cache: &mut Cache, index: usize) -> Result<()> {
        let s = gpu.stream();
        s.copy(&cache.rows[row(index)], &mut cache.arena[page(index)]);
        let first = page(0);
        s.fill(&mut cache.arena[first], 9);
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut cache = Cache { arena: gpu.zeros(5)?, rows: vec![gpu.upload(&[1, 2])?] };
    store(&gpu, &mut cache, 1)?;
    assert_eq!(cache.arena.to_vec()?, [9, 9, 1, 2, 0]);
    assert!(store(&gpu, &mut cache, 2).is_err());
    Ok(())
}

struct Tensor {
    data: Device<u32>,
}

impl Deref for Tensor {
    type Target = Device<u32>;

    fn deref(&self) -> &Device<u32> {
        &self.data
    }
}

impl Tensor {
    #[gpu_pipeline]
    fn plus(&self, gpu: &Gpu, other: &Tensor) -> Result<Tensor> {
        let (s, mut data) = (gpu.stream(), gpu.zeros::<u32>(self.len()));
        s.launch(gather(&self.data, &mut data), 1);
        s.launch(gather(&other.data, &mut data), 1);
        Ok(Tensor { data })
    }
}

#[test]
fn a_tensor_with_deref_is_added_to_itself() -> Result<()> {
    #[gpu_pipeline]
    fn eightfold(gpu: &Gpu, mut x: Tensor) -> Result<Tensor> {
        let s = gpu.stream();
        for _ in 0..3 {
            x = s.run(x.plus(gpu, &x));
        }
        Ok(x)
    }

    for gpu in gpus() {
        assert_eq!(eightfold(&gpu, Tensor { data: gpu.upload(&[1])? })?.to_vec()?, [8]);
    }
    Ok(())
}

#[test]
fn a_users_index_finds_a_buffer() -> Result<()> {
    struct Reversed([Device<u32>; 2]);

    impl Index<usize> for Reversed {
        type Output = Device<u32>;

        fn index(&self, at: usize) -> &Device<u32> {
            &self.0[1 - at]
        }
    }

    impl IndexMut<usize> for Reversed {
        fn index_mut(&mut self, at: usize) -> &mut Device<u32> {
            &mut self.0[1 - at]
        }
    }

    #[gpu_pipeline]
    fn number(gpu: &Gpu, field: &mut Reversed) -> Result<()> {
        let (s, len) = (gpu.stream(), field[0].len());
        for at in 0..2 {
            s.launch(bump(&mut field[at], at as u32), len);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut field = Reversed([gpu.zeros(1)?, gpu.zeros(1)?]);
    number(&gpu, &mut field)?;
    assert_eq!((field.0[0].to_vec()?, field.0[1].to_vec()?), (vec![1], vec![0]));
    Ok(())
}

#[test]
fn a_download_goes_to_host_memory_that_a_call_lends() -> Result<()> {
    #[gpu_pipeline]
    fn read(
        gpu: &Gpu,
        x: &Device<u32>,
        outputs: &mut BTreeMap<u32, Pinned<u32>>,
    ) -> Result<[u32; 2]> {
        let (s, mut root) = (gpu.stream(), 0);
        s.copy(&x[1..], std::slice::from_mut(&mut root));
        let out = outputs.get_mut(&7).unwrap();
        s.copy(&x, &mut out);
        Ok([root, out[0]])
    }

    for gpu in gpus() {
        assert_eq!(
            read(&gpu, &gpu.upload(&[1, 2])?, &mut BTreeMap::from([(7, gpu.pin(&[0; 2])?)]))?,
            [2, 1]
        );
    }
    Ok(())
}

#[test]
fn a_buffer_is_borrowed_before_a_later_lookup_points_it_elsewhere() -> Result<()> {
    struct Cursor<'a> {
        now: &'a Tensor,
        next: &'a Tensor,
        out: Option<&'a mut Device<u32>>,
    }

    impl<'a> Cursor<'a> {
        fn advance(&mut self) -> &'a mut Device<u32> {
            self.now = self.next;
            self.out.take().unwrap()
        }
    }

    #[gpu_pipeline]
    fn first(gpu: &Gpu, cursor: &mut Cursor<'_>) -> Result<()> {
        gpu.stream().copy(&cursor.now.data[..1], &mut cursor.advance());
        Ok(())
    }

    let gpu = Gpu::new()?;
    let (now, next, mut out) =
        (Tensor { data: gpu.upload(&[1])? }, Tensor { data: gpu.upload(&[2])? }, gpu.zeros(1)?);
    first(&gpu, &mut Cursor { now: &now, next: &next, out: Some(&mut out) })?;
    assert_eq!(out.to_vec()?, [1]);
    Ok(())
}

#[test]
fn a_branch_picks_a_stream_and_for_each_waits_for_all() -> Result<()> {
    #[gpu_pipeline]
    fn pick(gpu: &Gpu, x: &mut Device<u32>, out: &mut Pinned<u32>, level: u32) -> Result<u32> {
        let (fast, slow) = (gpu.stream(), [gpu.stream(), gpu.stream()]);
        let s = match level {
            0 => &fast,
            1 => &slow[0],
            _ => &slow[1],
        };
        s.launch(bump(&mut x, level), 1);
        s.copy(&x, &mut out);
        fast.sync();
        slow.iter().for_each(|stream| stream.sync());
        Ok(out[0])
    }

    for gpu in gpus() {
        for level in 0..3 {
            assert_eq!(pick(&gpu, &mut gpu.upload(&[1])?, &mut gpu.pin(&[0])?, level)?, 1 + level);
        }
    }
    Ok(())
}

#[test]
fn a_macro_gets_the_users_own_tokens() -> Result<()> {
    macro_rules! shown {
        ($value:expr) => {
            format!("{} = {}", stringify!($value), $value)
        };
    }

    macro_rules! twins {
        ($sum:expr, $($attribute:meta)?) => {{
            $(#[$attribute])?
            fn show(_gpu: &Gpu, list: [u32; 1]) -> Result<[String; 2]> {
                Ok([shown!(list[0].pow(2)), shown!($sum * 2)])
            }
            show(&Gpu::new()?, [3])?
        }};
    }

    let [first, second] = twins!(1 + 2, gpu_pipeline);
    assert!(first.ends_with('9') && second.ends_with('6'));
    assert_eq!([first, second], twins!(1 + 2,));
    Ok(())
}

#[test]
fn closures_make_buffers_and_compute_ranges_in_a_graph() -> Result<()> {
    #[gpu_pipeline]
    fn table(gpu: &Gpu) -> Result<Vec<Device<u32>>> {
        let s = gpu.stream();
        let [mut first, second] = [4, 1].map(|len| gpu.zeros::<u32>(len));
        let cell = |row: usize| 2 * row..2 * row + 1;
        #[graph]
        for row in 0..2 {
            s.fill(&mut first[cell(row)], 7);
        }
        let mut all = vec![first, second];
        all.extend((2..4).map(|len| gpu.zeros::<u32>(len)));
        Ok(all)
    }

    let all = table(&Gpu::new()?)?;
    assert_eq!(all[0].to_vec()?, [7, 0, 7, 0]);
    assert_eq!(Vec::from_iter(all.iter().map(Device::len)), [4, 1, 2, 3]);
    Ok(())
}

#[test]
fn run_takes_a_local_that_borrows_buffers() -> Result<()> {
    struct Inputs<'a> {
        all: &'a Device<u32>,
    }

    fn pack(all: &Device<u32>) -> Inputs<'_> {
        Inputs { all }
    }

    #[gpu_pipeline]
    fn add(gpu: &Gpu, inputs: &Inputs<'_>, _: &Device<u32>, sum: &mut Device<u32>) -> Result<()> {
        gpu.stream().launch(gather(&inputs.all, &mut sum), 2);
        Ok(())
    }

    #[gpu_pipeline]
    fn infer(gpu: &Gpu, x: &mut Device<u32>, sum: &mut Device<u32>) -> Result<()> {
        let (s, t) = (gpu.stream(), gpu.stream());
        t.fill(&mut x[1..], 1);
        let inputs = pack(x);
        s.run(add(gpu, &inputs, &x[..1], &mut sum));
        t.fill(&mut x[1..], 2);
        Ok(())
    }

    for gpu in gpus() {
        let mut sum = gpu.zeros(2)?;
        infer(&gpu, &mut gpu.zeros(2)?, &mut sum)?;
        assert_eq!(sum.to_vec()?, [0, 1]);
    }
    Ok(())
}

#[test]
fn a_parameters_pattern_gives_references() -> Result<()> {
    #[gpu_pipeline]
    fn relay(gpu: &Gpu, [x, y]: &mut [Device<u32>; 2]) -> Result<()> {
        let s = gpu.stream();
        s.fill(&mut x, 1);
        s.launch(plus(&x, &mut y, 1), 1);
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut pair = [gpu.zeros(1)?, gpu.zeros(1)?];
    relay(&gpu, &mut pair)?;
    assert_eq!(pair[1].to_vec()?, [2]);
    Ok(())
}
