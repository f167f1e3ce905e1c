//! Streams and events whose number is known only at run time, and steps that need no order.

use crate::common::*;

fn tiles(gpu: &Gpu, count: usize) -> Result<Vec<Device<u32>>> {
    (0..count).map(|_| gpu.zeros(2)).collect()
}

fn firsts(tiles: &[Device<u32>]) -> Result<Vec<u32>> {
    tiles.iter().map(|tile| Ok(tile.to_vec()?[0])).collect()
}

#[test]
fn any_number_of_streams_take_turns_and_are_joined() -> Result<()> {
    #[gpu_pipeline]
    fn spread(gpu: &Gpu, parts: &mut [Device<u32>], count: usize) -> Result<Device<u32>> {
        let (main, mut sum) = (gpu.stream(), gpu.zeros::<u32>(2));
        let streams: Vec<_> = (0..count).map(|_| gpu.stream()).collect();
        let more: [_; 3] = std::array::from_fn(|_| gpu.stream());
        for (i, part) in parts.iter_mut().enumerate() {
            streams[i % count].fill(&mut part, i as u32);
        }
        for s in &streams {
            main.wait(s.record());
        }
        for s in &more {
            s.wait(main.record());
        }
        for (part, s) in parts.iter_mut().zip(more.iter().cycle()) {
            s.launch(bump(&mut part, 1), 2);
        }
        for s in &more {
            main.wait(s.record());
        }
        for part in parts.iter() {
            main.launch(gather(&part, &mut sum), 2);
        }
        Ok(sum)
    }

    for (gpu, count) in gpus().zip(1..) {
        assert_eq!(spread(&gpu, &mut tiles(&gpu, 20)?, count)?.to_vec()?, [210; 2]);
    }
    Ok(())
}

#[test]
fn each_pass_finds_a_part_on_the_stream_that_had_it() -> Result<()> {
    #[gpu_pipeline]
    fn breadth_first(gpu: &Gpu, parts: &mut [Device<u32>], count: usize) -> Result<Vec<u32>> {
        let (main, mut seed) = (gpu.stream(), gpu.alloc::<u32>(1));
        let mut out = gpu.pinned::<u32>(parts.len());
        let streams: Vec<_> = (0..count).map(|_| gpu.stream()).collect();
        main.fill(&mut seed, 100);
        let ready = main.record();
        for i in 0..streams.len() {
            streams[i].wait(ready);
        }
        for i in 0..parts.len() {
            streams[i % count].copy(&seed, &mut parts[i][..1]);
        }
        for i in 0..parts.len() {
            streams[i % count].launch(bump(&mut parts[i], i as u32), 2);
        }
        for i in 0..parts.len() {
            streams[i % count].copy(&parts[i][..1], &mut out[i..=i]);
        }
        for i in 0..count {
            streams[i].sync();
        }
        Ok(out.to_vec())
    }

    for (gpu, count) in gpus().zip([3, 1, 11].into_iter().cycle()) {
        let sums = breadth_first(&gpu, &mut tiles(&gpu, 20)?, count)?;
        assert_eq!(sums, Vec::from_iter(100..120));
    }
    Ok(())
}

#[test]
fn an_event_for_each_tile() -> Result<()> {
    #[gpu_pipeline]
    fn relay(gpu: &Gpu, a: &mut [Device<u32>], b: &mut [Device<u32>]) -> Result<Vec<u32>> {
        let (first, second, down) = (gpu.stream(), gpu.stream(), gpu.stream());
        let (mut filled, mut added) = (vec![gpu.event(); a.len()], Vec::new());
        let mut seen = gpu.pinned::<u32>(a.len());
        for i in 0..a.len() {
            first.fill(&mut a[i], i as u32);
            filled[i] = first.record();
        }
        for i in 0..a.len() {
            second.wait(filled[i]);
            second.launch(plus(&a[i], &mut b[i], 10), 2);
            added.push(second.record());
        }
        for (i, event) in added.iter().enumerate() {
            down.wait(event);
            down.copy(&b[i][..1], &mut seen[i..i + 1]);
        }
        down.sync();
        Ok(seen.to_vec())
    }

    for (gpu, count) in gpus().zip(0..) {
        let seen = relay(&gpu, &mut tiles(&gpu, count)?, &mut tiles(&gpu, count)?)?;
        assert_eq!(seen, Vec::from_iter(10..10 + count as u32));
    }
    Ok(())
}

#[test]
fn a_grid_of_events() -> Result<()> {
    #[gpu_pipeline]
    fn wavefront(gpu: &Gpu, cells: &mut [[Device<u32>; 3]; 2]) -> Result<()> {
        let rows = [gpu.stream(), gpu.stream()];
        let mut done = [[gpu.event(); 3]; 2];
        for i in 0..2 {
            for j in 0..3 {
                if i > 0 {
                    rows[i].wait(done[i - 1][j]);
                    rows[i].launch(gather(&cells[i - 1][j], &mut cells[i][j]), 2);
                }
                rows[i].launch(bump(&mut cells[i][j], j as u32), 2);
                done[i][j] = rows[i].record();
            }
        }
        Ok(())
    }

    for gpu in gpus() {
        let mut cells = [(); 2].map(|()| [(); 3].map(|()| gpu.zeros(2).unwrap()));
        wavefront(&gpu, &mut cells)?;
        assert_eq!(firsts(&cells[1])?, [0, 2, 4]);
    }
    Ok(())
}

#[test]
fn a_grid_of_events_whose_size_is_known_only_at_run_time() -> Result<()> {
    #[gpu_pipeline]
    fn wavefront(gpu: &Gpu, cells: &mut [Vec<Device<u32>>], columns: usize) -> Result<Device<u32>> {
        let (lanes, last) = ([gpu.stream(), gpu.stream()], gpu.stream());
        let mut done: Vec<_> = (0..cells.len()).map(|_| vec![gpu.event(); columns]).collect();
        let mut sum = gpu.zeros::<u32>(2);
        for i in 0..cells.len() {
            let s = &lanes[i % 2];
            for j in 0..columns {
                if i > 0 {
                    s.wait(done[i - 1][j]);
                    s.launch(gather(&cells[i - 1][j], &mut cells[i][j]), 2);
                }
                s.launch(bump(&mut cells[i][j], j as u32), 2);
                done[i][j] = s.record();
            }
        }
        for row in &done {
            for event in row {
                last.wait(event);
            }
        }
        last.launch(gather(&cells[cells.len() - 1][columns - 1], &mut sum), 2);
        Ok(sum)
    }

    for (gpu, rows) in gpus().zip(1..) {
        let mut cells = (0..rows).map(|_| tiles(&gpu, 3)).collect::<Result<Vec<_>>>()?;
        assert_eq!(wavefront(&gpu, &mut cells, 3)?.to_vec()?, [2 * rows; 2]);
        assert_eq!(firsts(&cells[0])?, [0, 1, 2]);
    }
    Ok(())
}

#[test]
fn an_optional_event_is_polled_or_waited_for() -> Result<()> {
    #[gpu_pipeline]
    fn watch(gpu: &Gpu, x: &mut Device<u32>, frames: usize) -> Result<Vec<u32>> {
        let (s, mut preview) = (gpu.stream(), gpu.pinned::<u32>(2));
        let (mut copied, mut seen) = (None, Vec::new());
        for _ in 0..frames {
            s.launch(bump(&mut x, 1), 2);
            if let Some(event) = copied {
                if !event.is_ready() {
                    continue;
                }
                seen.push(preview[0]);
            }
            preview[0] = 0;
            s.copy(&x, &mut preview);
            copied = Some(s.record());
        }
        if let Some(event) = copied.take() {
            event.sync();
        }
        seen.push(preview[0]);
        Ok(seen)
    }

    for gpu in gpus() {
        let seen = watch(&gpu, &mut gpu.zeros(2)?, 50)?;
        assert!(seen[0] == 1 && seen.is_sorted_by(|a, b| a < b), "{seen:?}");
    }
    Ok(())
}

#[gpu_kernel]
fn tally(x: &[u32], #[atomic] bins: &mut [u32]) {
    if thread::index() < x.len() {
        atomic::add(&mut bins[x[thread::index()] as usize % bins.len()], 1);
    }
}

#[test]
fn several_streams_update_an_atomic_parameter_at_once() -> Result<()> {
    #[gpu_pipeline]
    fn count(gpu: &Gpu, x: &Device<u32>, size: usize, overlap: usize) -> Result<Device<u32>> {
        let (streams, mut bins) = ([gpu.stream(), gpu.stream()], gpu.zeros::<u32>(2));
        for (i, part) in chunks(x.len(), size - overlap + 1).enumerate() {
            streams[i % 2].launch(tally(&x[part], &mut bins), part.len());
        }
        Ok(bins)
    }

    for gpu in gpus() {
        assert_eq!(count(&gpu, &gpu.upload(&ramp(101))?, 20, 5)?.to_vec()?, [51, 50]);
    }
    Ok(())
}

#[test]
fn lists_are_made_in_any_usual_way() -> Result<()> {
    #[gpu_pipeline]
    fn add_up<const N: usize>(
        gpu: &Gpu,
        tiles: &mut [Device<u32>; N],
        count: usize,
    ) -> Result<Device<u32>> {
        let (s, t, mut total) = (gpu.stream(), gpu.stream(), gpu.zeros::<u32>(2));
        let mut filled: [_; N] = std::array::from_fn(|_| gpu.event());
        let mut bumped = (0..N).map(|_| gpu.event()).collect::<Vec<_>>();
        for i in 0..N {
            s.fill(&mut tiles[i], 1);
            filled[i] = s.record();
        }
        for i in 0..N {
            t.wait(filled[i]);
            t.launch(bump(&mut tiles[i], 10), 2);
            bumped[i] = t.record();
        }
        for i in 0..N {
            s.wait(bumped[i]);
            s.launch(gather(&tiles[i], &mut total), 2);
        }
        let mut workers = Vec::with_capacity(count);
        for _ in 0..count {
            workers.push(gpu.stream());
        }
        for worker in &workers {
            worker.wait(s.record());
        }
        for (i, tile) in tiles.iter_mut().enumerate() {
            workers[i % count].launch(bump(&mut tile, 100), 2);
        }
        Ok(total)
    }

    for (gpu, count) in gpus().zip(1..) {
        let mut tiles = [gpu.zeros(2)?, gpu.zeros(2)?, gpu.zeros(2)?];
        assert_eq!(add_up(&gpu, &mut tiles, count)?.to_vec()?, [33; 2]);
        assert_eq!(tiles[2].to_vec()?, [111; 2]);
    }
    Ok(())
}

#[test]
fn streams_are_pushed_picked_and_joined_by_their_events() -> Result<()> {
    #[gpu_pipeline]
    fn add_up(gpu: &Gpu, tiles: &mut [Device<u32>], count: usize) -> Result<Device<u32>> {
        let (main, mut total) = (gpu.stream(), gpu.zeros::<u32>(2));
        let mut workers: Vec<gpu_pipeline::Stream<'_>> = Vec::new();
        let mut scratch = Vec::new();
        for _ in 0..count {
            workers.push(gpu.stream());
            scratch.push(gpu.zeros::<u32>(2));
        }
        for i in 0..tiles.len() {
            workers[i % count].fill(&mut scratch[i % count], i as u32);
            workers[i % count].copy(&scratch[i % count], &mut tiles[i]);
        }
        let ends: Vec<_> = workers.iter().map(|s| s.record()).collect();
        for end in ends {
            main.wait(end);
        }
        main.sync();
        let mut bumped = vec![None; tiles.len()];
        for i in 0..tiles.len() {
            let s = if i > 1 { &workers[i % workers.len()] } else { &main };
            s.launch(bump(&mut tiles[i], 10), 2);
            bumped[i] = Some(s.record());
        }
        for event in bumped.iter().flatten() {
            main.wait(*event);
        }
        for tile in tiles.iter() {
            main.launch(gather(&tile, &mut total), 2);
        }
        Ok(total)
    }

    for (gpu, count) in gpus().zip(1..) {
        assert_eq!(add_up(&gpu, &mut tiles(&gpu, 5)?, count)?.to_vec()?, [60; 2]);
    }
    Ok(())
}

#[test]
fn each_stream_of_a_ring_reads_its_neighbours_tile() -> Result<()> {
    #[gpu_pipeline]
    fn rotate(gpu: &Gpu, from: &mut [Device<u32>], to: &mut [Device<u32>]) -> Result<usize> {
        let n = from.len();
        let streams: Vec<_> = from.iter().map(|_| gpu.stream()).collect();
        let mut done: Vec<[_; 2]> = vec![[None; 2]; n];
        for d in 0..n {
            streams[d].fill(&mut from[d], d as u32);
            done[d][1] = Some(streams[d].record());
        }
        for d in 0..n {
            let right = (d + 1) % n;
            for event in &done[right] {
                if let Some(event) = event {
                    streams[d].wait(*event)
                }
            }
            streams[d].copy(&from[right], &mut to[d]);
        }
        Ok(done[0].len())
    }

    for (gpu, n) in gpus().zip(1..) {
        let mut to = tiles(&gpu, n)?;
        assert_eq!(rotate(&gpu, &mut tiles(&gpu, n)?, &mut to)?, 2);
        assert_eq!(firsts(&to)?, Vec::from_iter((1..n as u32).chain([0])));
    }
    Ok(())
}

#[test]
fn buffers_that_replace_has_moved_keep_their_order() -> Result<()> {
    #[gpu_pipeline]
    fn exchange(gpu: &Gpu, mut list: Vec<Device<u32>>, y: &mut Device<u32>) -> Result<Vec<u32>> {
        let (s, t) = (gpu.stream(), gpu.stream());
        s.fill(&mut list[0], 1);
        s.copy(&list[0], &mut y);
        let old = std::mem::take(&mut list);
        list.extend(old);
        t.launch(bump(&mut list[0], 10), 2);
        list[0].to_vec()
    }

    for gpu in gpus() {
        let mut y = gpu.zeros(2)?;
        assert_eq!(exchange(&gpu, tiles(&gpu, 1)?, &mut y)?, [11; 2]);
        assert_eq!(y.to_vec()?, [1; 2]);
    }
    Ok(())
}
