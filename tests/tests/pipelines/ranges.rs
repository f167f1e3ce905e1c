//! Parts of one buffer on different streams.

use crate::common::*;

#[gpu_pipeline]
fn halves(gpu: &Gpu, n: usize) -> Result<Device<u32>> {
    let (left, right) = (gpu.stream(), gpu.stream());
    let mut x = gpu.alloc::<u32>(n);
    let half = n / 2;
    left.fill(&mut x[..half], 1);
    right.fill(&mut x[half..], 2);
    left.wait(right.record());
    left.launch(bump(&mut x, 10), n);
    Ok(x)
}

#[gpu_pipeline]
fn edges_and_interior(gpu: &Gpu, n: usize) -> Result<Device<u32>> {
    let (edge, inner) = (gpu.stream(), gpu.stream());
    let mut x = gpu.alloc::<u32>(n);
    let [top, middle, bottom] = split(n, [1, n - 1]);
    edge.fill(&mut x[top], 1);
    inner.fill(&mut x[middle], 2);
    edge.fill(&mut x[bottom], 3);
    Ok(x)
}

#[gpu_pipeline]
fn rows(gpu: &Gpu, width: usize, height: usize) -> Result<Device<u32>> {
    let streams = [gpu.stream(), gpu.stream()];
    let mut x = gpu.alloc::<u32>(width * height);
    for row in 0..height {
        let cells = row * width..(row + 1) * width;
        streams[row % 2].fill(&mut x[cells], row as u32);
    }
    Ok(x)
}

#[test]
fn writes_that_together_cover_a_buffer_make_it_written() {
    for gpu in gpus() {
        assert_eq!(halves(&gpu, 5).unwrap().to_vec().unwrap(), [11, 11, 12, 12, 12]);
        assert_eq!(edges_and_interior(&gpu, 4).unwrap().to_vec().unwrap(), [1, 2, 2, 3]);
        assert_eq!(rows(&gpu, 2, 3).unwrap().to_vec().unwrap(), [0, 0, 1, 1, 2, 2]);
        assert!(edges_and_interior(&gpu, 1).unwrap_err().to_string().contains("cuts must rise"));
    }
}

#[gpu_pipeline]
fn packed(gpu: &Gpu, lens: &[usize], x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    let mut offset = 0;
    for len in lens {
        s.launch(bump(&mut x[offset..offset + len], 1), *len);
        offset += len;
    }
    Ok(())
}

#[gpu_pipeline]
fn pieces(gpu: &Gpu, host: &[u32], sum: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    let mut x = gpu.alloc::<u32>(2);
    for piece in host.chunks(2) {
        s.copy(&piece, &mut x);
        s.launch(gather(&x, &mut sum), 2);
    }
    s.sync();
    Ok(())
}

#[test]
fn running_offsets_and_sub_slices() {
    for gpu in gpus() {
        let mut x = gpu.upload(&[0; 4]).unwrap();
        packed(&gpu, &[1, 2], &mut x).unwrap();
        assert_eq!(x.to_vec().unwrap(), [1, 1, 1, 0]);
        let mut sum = gpu.upload(&[0; 2]).unwrap();
        pieces(&gpu, &ramp(6), &mut sum).unwrap();
        assert_eq!(sum.to_vec().unwrap(), [6, 9]);
    }
}

#[gpu_pipeline]
fn host_half(gpu: &Gpu, host: &mut Pinned<u32>) -> Result<()> {
    let (s, half) = (gpu.stream(), host.len() / 2);
    s.fill(&mut host[..half], 1);
    for i in half..host.len() {
        host[i] = 2;
    }
    s.sync();
    Ok(())
}

#[test]
fn the_host_writes_one_half_while_a_step_writes_the_other() {
    for gpu in gpus() {
        let mut host = gpu.pin(&[0; 4]).unwrap();
        host_half(&gpu, &mut host).unwrap();
        assert_eq!(host[..], [1, 1, 2, 2]);
    }
}

#[gpu_pipeline]
fn after_a_sizeless_range(
    gpu: &Gpu,
    x: &mut Device<u32>,
    nothing: &mut Device<()>,
    (i, j): (usize, usize),
) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    let unit = ();
    a.fill(&mut nothing[i..j], unit);
    a.fill(&mut x[..i], 1);
    b.fill(&mut x[j..], 2);
    Ok(())
}

#[test]
fn a_range_that_cannot_be_checked_proves_nothing() -> Result<()> {
    let gpu = Gpu::new()?;
    let error = after_a_sizeless_range(&gpu, &mut gpu.zeros(4)?, &mut gpu.zeros(4)?, (3, 1));
    assert!(error.unwrap_err().to_string().contains("elements that have no size"));
    Ok(())
}

#[gpu_pipeline]
fn bounded_by_functions(gpu: &Gpu, n: usize, cut: usize) -> Result<Device<u32>> {
    let (a, b) = (gpu.stream(), gpu.stream());
    let mut x = gpu.alloc::<u32>(n);
    a.fill(&mut x[..std::cmp::min(cut, n)], 1);
    b.fill(&mut x[usize::min(n, cut)..], 2);
    Ok(x)
}

#[test]
fn min_is_followed_as_a_function_too() -> Result<()> {
    for gpu in gpus() {
        assert_eq!(bounded_by_functions(&gpu, 3, 1)?.to_vec()?, [1, 2, 2]);
        assert_eq!(bounded_by_functions(&gpu, 3, 5)?.to_vec()?, [1; 3]);
    }
    Ok(())
}
