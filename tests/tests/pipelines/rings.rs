//! Rings of buffers, events and streams.

use std::mem::swap;

use crate::common::*;

#[gpu_pipeline]
fn streamed(gpu: &Gpu, items: impl Iterator<Item = u32>) -> Result<Vec<u32>> {
    let (up, work, down) = (gpu.stream(), gpu.stream(), gpu.stream());
    let mut input = [gpu.pinned::<u32>(4), gpu.pinned::<u32>(4), gpu.pinned::<u32>(4)];
    let mut output = [gpu.pinned::<u32>(4), gpu.pinned::<u32>(4), gpu.pinned::<u32>(4)];
    let mut x = [gpu.alloc::<u32>(4), gpu.alloc::<u32>(4), gpu.alloc::<u32>(4)];
    let mut done = [gpu.event(); 3];
    let (mut results, mut count) = (Vec::new(), 0_usize);
    for (i, item) in items.enumerate() {
        let k = i % 3;
        if i >= 3 {
            done[k].sync();
            results.push(output[k][0]);
        }
        input[k].fill(item);
        up.copy(&input[k], &mut x[k]);
        work.wait(up.record());
        work.launch(bump(&mut x[k], 100), 4);
        down.wait(work.record());
        down.copy(&x[k], &mut output[k]);
        done[k] = down.record();
        count += 1;
    }
    down.sync();
    for i in count.saturating_sub(3)..count {
        results.push(output[i % 3][0]);
    }
    Ok(results)
}

#[test]
fn three_slots_over_an_iterator_of_unknown_length() {
    for gpu in gpus() {
        for len in [0, 1, 3, 8] {
            assert_eq!(streamed(&gpu, 0..len).unwrap(), Vec::from_iter(100..100 + len));
        }
    }
}

#[gpu_pipeline(diagram = PREFETCHED)]
fn prefetched(gpu: &Gpu, weights: &[Pinned<u32>], sum: &mut Device<u32>) -> Result<()> {
    let n = weights.len();
    if n == 0 {
        return Ok(());
    }
    let (load, work) = (gpu.stream(), gpu.stream());
    let mut w = [gpu.alloc::<u32>(sum.len()), gpu.alloc::<u32>(sum.len())];
    let (mut loaded, mut used) = ([gpu.event(); 2], [gpu.event(); 2]);
    load.copy(&weights[0], &mut w[0]);
    loaded[0] = load.record();
    for i in 0..n {
        let (this, next) = (i % 2, (i + 1) % 2);
        if i + 1 < n {
            load.wait(used[next]);
            load.copy(&weights[i + 1], &mut w[next]);
            loaded[next] = load.record();
        }
        work.wait(loaded[this]);
        work.launch(gather(&w[this], &mut sum), sum.len());
        used[this] = work.record();
    }
    load.sync();
    Ok(())
}

#[test]
fn a_prologue_and_a_guarded_prefetch() {
    for gpu in gpus() {
        let weights: Vec<_> = (1..=5).map(|k| gpu.pin(&[k; 3]).unwrap()).collect();
        let mut sum = gpu.upload(&[0; 3]).unwrap();
        prefetched(&gpu, &weights, &mut sum).unwrap();
        assert_eq!(sum.to_vec().unwrap(), [15; 3]);
    }
}

#[test]
fn the_diagram_has_lanes_events_and_the_wait_for_an_earlier_trip() {
    let (mermaid, dot) = (PREFETCHED.mermaid(), PREFETCHED.dot());
    for lane in ["stream load", "stream work", "host"] {
        assert!(mermaid.contains(&format!("[\"{lane}\"]")) && dot.contains(&format!("\"{lane}\"")));
    }
    assert!(mermaid.contains("n1 ==>|\"w[this] (loaded)\"| n3"), "{mermaid}");
    assert!(mermaid.contains("n3 -.->|\"w[next] (used)\"| n2"), "{mermaid}");
    assert!(dot.contains("n3 -> n2 [label=\"w[next] (used)\", style=dashed"), "{dot}");
}

#[gpu_pipeline]
fn ping_pong(gpu: &Gpu, a: &mut Device<u32>, trips: u32) -> Result<Vec<u32>> {
    let (s, n) = (gpu.stream(), a.len());
    let mut b = gpu.alloc::<u32>(n);
    for _ in 0..trips {
        s.launch(plus(&a, &mut b, 1), n);
        swap(&mut a, &mut b);
    }
    let mut ring = [gpu.alloc::<u32>(n), gpu.alloc::<u32>(n)];
    s.copy(&a, &mut ring[0]);
    for i in 0..trips as usize {
        s.launch(plus(&ring[i % 2], &mut ring[(i + 1) % 2], 10), n);
    }
    let mut out = vec![0; n];
    s.copy(&ring[trips as usize % 2], &mut out);
    s.sync();
    Ok(out)
}

#[gpu_pipeline]
fn toggled(gpu: &Gpu, ring: &mut [Device<u32>; 2], trips: usize) -> Result<usize> {
    let s = gpu.stream();
    let mut current = 0;
    let mut left = trips;
    while left > 0 {
        s.launch(plus(&ring[current], &mut ring[1 - current], 1), 2);
        current = 1 - current;
        left -= 1;
    }
    for _ in 0..2 {
        s.launch(plus(&ring[current], &mut ring[current ^ 1], 1), 2);
        ring.swap(0, 1);
    }
    Ok(current)
}

#[test]
fn ping_pong_by_swap_by_parity_and_by_toggle() {
    for gpu in gpus() {
        for trips in [0, 1, 4] {
            let mut a = gpu.upload(&[0; 2]).unwrap();
            assert_eq!(ping_pong(&gpu, &mut a, trips).unwrap(), [11 * trips; 2]);
            assert_eq!(a.to_vec().unwrap(), [trips; 2]);
            let mut ring = [gpu.upload(&[0; 2]).unwrap(), gpu.upload(&[0; 2]).unwrap()];
            let current = toggled(&gpu, &mut ring, trips as usize).unwrap();
            assert_eq!(ring[current].to_vec().unwrap(), [trips + 2; 2]);
        }
    }
}

#[gpu_pipeline]
fn dealt(gpu: &Gpu, host: &mut Pinned<u32>, size: usize) -> Result<()> {
    let streams = [gpu.stream(), gpu.stream(), gpu.stream()];
    let mut x = gpu.alloc::<u32>(host.len());
    for (i, c) in chunks(host.len(), size).enumerate() {
        let s = &streams[i % 3];
        s.copy(&host[c], &mut x[c]);
        s.launch(bump(&mut x[c], 1), c.len());
        s.copy(&x[c], &mut host[c]);
    }
    for s in &streams {
        s.sync();
    }
    Ok(())
}

#[test]
fn chunks_dealt_to_a_ring_of_streams() {
    for gpu in gpus() {
        let mut host = gpu.pin(&ramp(23)).unwrap();
        dealt(&gpu, &mut host, 4).unwrap();
        assert_eq!(host[..], ramp(24)[1..]);
        assert!(dealt(&gpu, &mut host, 0).unwrap_err().to_string().contains("at least 1"));
    }
}
