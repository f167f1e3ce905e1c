//! Pipelines that are built from methods and from other pipelines.

use std::ops::Range;

use gpu_pipeline::{ErrorKind, Frozen, Pending};

use crate::common::*;

trait Stage {
    fn apply(&self, gpu: &Gpu, x: &Device<u32>) -> Result<Device<u32>>;
}

struct Layer {
    bias: Device<u32>,
    step: u32,
}

impl Layer {
    fn new(gpu: &Gpu, bias: u32) -> Result<Self> {
        Ok(Self { bias: gpu.upload(&[bias; 4])?, step: 1 })
    }

    #[gpu_pipeline]
    fn write(&self, gpu: &Gpu, #[out] y: &mut Device<u32>) -> Result<()> {
        gpu.stream().launch(plus(&self.bias, &mut y, self.step), 4);
        Ok(())
    }

    #[gpu_pipeline]
    fn ones(gpu: &Gpu, #[out] y: &mut Device<u32>) -> Result<Option<Self>> {
        gpu.stream().fill(&mut y, 1);
        Ok(None)
    }
}

impl Stage for Layer {
    #[gpu_pipeline]
    fn apply(&self, gpu: &Gpu, x: &Device<u32>) -> Result<Device<u32>> {
        let s = gpu.stream();
        let mut y = gpu.alloc::<u32>(x.len());
        s.launch(plus(&x, &mut y, 0), y.len());
        s.launch(gather(&self.bias, &mut y), y.len());
        Ok(y)
    }
}

#[test]
fn run_takes_methods_trait_objects_and_associated_functions() -> Result<()> {
    #[gpu_pipeline]
    fn model(gpu: &Gpu, first: &mut Layer, rest: &[Box<dyn Stage>]) -> Result<Device<u32>> {
        let (s, t) = (gpu.stream(), gpu.stream());
        let (mut x, mut ones) = (gpu.alloc::<u32>(4), gpu.alloc::<u32>(4));
        s.run(first.write(gpu, &mut x));
        first.step += 1;
        s.run(Layer::ones(gpu, &mut ones));
        for stage in rest {
            x = s.run(stage.apply(gpu, &x));
        }
        t.wait(s.record());
        t.launch(gather(&ones, &mut x), 4);
        Ok(x)
    }

    for gpu in gpus() {
        let mut first = Layer::new(&gpu, 10)?;
        let rest: [Box<dyn Stage>; 2] =
            [Box::new(Layer::new(&gpu, 100)?), Box::new(Layer::new(&gpu, 1000)?)];
        assert_eq!(model(&gpu, &mut first, &rest)?.to_vec()?, [1112; 4]);
        assert_eq!(first.step, 2);
    }
    Ok(())
}

#[test]
fn run_works_under_graph_under_auto_and_in_a_tested_loop() -> Result<()> {
    #[gpu_pipeline]
    fn add(gpu: &Gpu, x: &mut Device<u32>, k: u32) -> Result<()> {
        gpu.stream().launch(bump(&mut x, k), 4);
        Ok(())
    }

    #[gpu_pipeline]
    fn looped(gpu: &Gpu, x: &mut Device<u32>, left: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        #[graph]
        for k in 0..3 {
            s.run(add(gpu, &mut x, k));
        }
        while s.test(&left) {
            s.run(add(gpu, &mut x, 10));
            s.launch(count_down(&mut left), 1);
        }
        Ok(())
    }

    #[gpu_pipeline(auto)]
    fn scheduled(gpu: &Gpu, layer: &Layer, x: &mut Device<u32>) -> Result<Device<u32>> {
        gpu.run(add(gpu, &mut x, 100));
        let mut y = gpu.run(layer.apply(gpu, &x));
        gpu.launch(gather(&x, &mut y), 4);
        Ok(y)
    }

    for gpu in gpus() {
        let mut x = gpu.zeros(4)?;
        looped(&gpu, &mut x, &mut gpu.upload(&[2])?)?;
        assert_eq!(scheduled(&gpu, &Layer::new(&gpu, 1)?, &mut x)?.to_vec()?, [247; 4]);
    }
    Ok(())
}

struct Model {
    gpu: Gpu,
    layers: Vec<Layer>,
}

impl Model {
    #[gpu_pipeline]
    fn forward(&self, x: &Device<u32>) -> Result<Device<u32>> {
        let s = self.gpu.stream();
        let mut hidden = self.layers[0].apply(&self.gpu, x)?;
        s.launch(bump(&mut hidden, 1), 4);
        self.layers[1].apply(&self.gpu, &hidden)
    }
}

#[test]
fn plain_calls_follow_their_buffers_and_the_gpu_is_a_field() -> Result<()> {
    for gpu in gpus() {
        let model = Model { layers: vec![Layer::new(&gpu, 10)?, Layer::new(&gpu, 100)?], gpu };
        let x = model.gpu.upload(&ramp(4))?;
        for _ in 0..3 {
            assert_eq!(model.forward(&x)?.to_vec()?, [111, 112, 113, 114]);
        }
        assert_eq!(model.gpu.stats().host_waits, 0);
    }
    Ok(())
}

#[test]
fn run_takes_whatever_a_plain_call_takes() -> Result<()> {
    #[gpu_pipeline]
    fn add(
        gpu: &Gpu,
        x: &mut Device<u32>,
        from: Option<&Device<u32>>,
        trips: Range<u32>,
        name: String,
    ) -> Result<usize> {
        let s = gpu.stream();
        if let Some(from) = from {
            s.launch(gather(&from, &mut x), 4);
        }
        for k in trips {
            s.launch(bump(&mut x, k), 4);
        }
        Ok(name.len())
    }

    #[gpu_pipeline]
    fn both(gpu: &Gpu, x: &mut Device<u32>, all: &mut [Device<u32>]) -> Result<usize> {
        let (s, t) = (gpu.stream(), gpu.stream());
        // Nothing but the buffers orders these, since no mark shows the proof what `add` uses.
        t.fill(&mut all[0], 7);
        let letters = s.run(add(gpu, x, all.first(), 1..3, "four".to_owned()));
        t.fill(&mut all[0], 1);
        t.launch(bump(&mut x, 100), 4);
        Ok(letters)
    }

    for gpu in gpus() {
        let mut x = gpu.zeros(4)?;
        assert_eq!(both(&gpu, &mut x, &mut [gpu.zeros(4)?])?, 4);
        assert_eq!(x.to_vec()?, [110; 4]);
    }
    Ok(())
}

#[gpu_pipeline]
fn shifted(gpu: &Gpu, x: &Device<u32>, #[out] y: &mut Device<u32>, k: u32) -> Result<Vec<u32>> {
    gpu.stream().launch(plus(&x, &mut y, k), y.len());
    y.to_vec()
}

#[test]
fn run_takes_ranges_of_a_device_buffer() -> Result<()> {
    #[gpu_pipeline]
    fn thirds(gpu: &Gpu, input: &Device<u32>) -> Result<(Device<u32>, Vec<u32>)> {
        let (s, t) = (gpu.stream(), gpu.stream());
        let mut arena = gpu.alloc::<u32>(6);
        s.run(shifted(gpu, &input[1..][..2], &mut arena[..2], 10));
        t.run(shifted(gpu, &input[..2], &mut arena[2..4], 20));
        t.wait(s.record());
        let seen = t.run(shifted(gpu, &arena[1..3], &mut arena[4..], 100));
        Ok((arena, seen))
    }

    for gpu in gpus() {
        let (arena, seen) = thirds(&gpu, &gpu.upload(&ramp(4))?)?;
        assert_eq!((arena.to_vec()?, seen), (vec![11, 12, 20, 21, 112, 120], vec![112, 120]));
        assert_eq!(thirds(&gpu, &gpu.zeros(2)?).unwrap_err().kind(), ErrorKind::Argument);
    }
    Ok(())
}

#[test]
fn a_callee_may_replace_a_range_but_not_keep_it() -> Result<()> {
    #[gpu_pipeline]
    fn renew(gpu: &Gpu, x: &mut Device<u32>, kept: &mut Vec<Device<u32>>) -> Result<()> {
        let mut next = gpu.alloc::<u32>(x.len());
        gpu.stream().launch(plus(&x, &mut next, 10), x.len());
        let old = std::mem::replace(x, next);
        if kept.capacity() > 0 {
            kept.push(old);
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn tail(gpu: &Gpu, x: &mut Device<u32>, kept: &mut Vec<Device<u32>>) -> Result<()> {
        gpu.stream().run(renew(gpu, &mut x[2..], kept));
        Ok(())
    }

    for gpu in gpus() {
        let mut x = gpu.upload(&ramp(4))?;
        tail(&gpu, &mut x, &mut Vec::new())?;
        assert_eq!(x.to_vec()?, [0, 1, 12, 13]);

        let mut kept = Vec::with_capacity(1);
        assert!(tail(&gpu, &mut x, &mut kept).unwrap_err().to_string().contains("has kept it"));
        assert!(x.to_vec().is_err() && kept[0].to_vec().is_err());
    }
    Ok(())
}

struct Loader {
    weights: Frozen<u32>,
    on_device: Device<u32>,
    upload: Option<Pending<Pinned<u32>>>,
}

impl Loader {
    #[gpu_pipeline]
    fn prefetch(&mut self, gpu: &Gpu, batch: Pinned<u32>, to: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        s.copy(&self.weights, &mut self.on_device);
        s.copy(&batch, &mut to);
        self.upload = Some(s.pending(batch));
        Ok(())
    }

    #[gpu_pipeline]
    fn compute(&mut self, gpu: &Gpu, x: &mut Device<u32>) -> Result<Pinned<u32>> {
        gpu.stream().launch(gather(&self.on_device, &mut x), 4);
        self.upload.take().expect("there was a prefetch").wait()
    }
}

#[test]
fn a_method_leaves_frozen_weights_in_flight_for_another_stream() -> Result<()> {
    struct Group {
        host: gpu_pipeline::Frozen<u32>,
        device: Device<u32>,
    }

    impl Group {
        #[gpu_pipeline]
        fn upload(&mut self, gpu: &Gpu) -> Result<()> {
            gpu.stream().copy(&self.host, &mut self.device);
            Ok(())
        }
    }

    #[gpu_pipeline]
    fn forward(gpu: &Gpu, groups: &mut [Group], x: &mut Device<u32>) -> Result<()> {
        let (main, transfer) = (gpu.stream(), gpu.stream());
        for group in groups.iter_mut() {
            transfer.run(group.upload(gpu));
            main.wait(transfer.record());
            main.launch(gather(&group.device, &mut x), 4);
        }
        Ok(())
    }

    for gpu in gpus() {
        let group = |w| Ok(Group { host: gpu.pin(&[w; 4])?.freeze(), device: gpu.zeros(4)? });
        let mut groups = [2, 3, 5].map(group).into_iter().collect::<Result<Vec<_>>>()?;
        let (mut x, waits) = (gpu.zeros(4)?, gpu.stats().host_waits);
        forward(&gpu, &mut groups, &mut x)?;
        assert_eq!(gpu.stats().host_waits, waits);
        assert_eq!(x.to_vec()?, [10; 4]);
    }
    Ok(())
}

#[test]
fn a_struct_keeps_uploads_in_flight_from_call_to_call() -> Result<()> {
    for gpu in gpus() {
        let (weights, mut x) = (gpu.pin(&[10; 4])?.freeze(), gpu.zeros(4)?);
        let mut loader = Loader { weights, on_device: gpu.zeros(4)?, upload: None };
        loader.prefetch(&gpu, gpu.pin(&ramp(4))?, &mut x)?;
        assert_eq!(loader.compute(&gpu, &mut x)?[..], ramp(4));
        assert_eq!(x.to_vec()?, [10, 11, 12, 13]);
    }
    Ok(())
}

#[test]
fn runs_on_different_ranges_do_not_wait_for_each_other() -> Result<()> {
    #[gpu_pipeline]
    fn add(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
        gpu.stream().launch(gather(&x, &mut y), y.len());
        Ok(())
    }

    #[gpu_pipeline]
    fn twice(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        s.run(add(gpu, &x, &mut y));
        s.run(add(gpu, &x, &mut y));
        Ok(())
    }

    #[gpu_pipeline]
    fn pieces(
        gpu: &Gpu,
        x: &mut Device<u32>,
        y: &mut Device<u32>,
        z: &mut Device<u32>,
    ) -> Result<()> {
        let streams = [gpu.stream(), gpu.stream()];
        for (i, part) in chunks(x.len(), 2).enumerate() {
            let s = &streams[i % 2];
            s.fill(&mut x[part], 1);
            s.run(twice(gpu, &x[part], &mut y[part]));
            s.run(add(gpu, &y[part], &mut z[part]));
        }
        Ok(())
    }

    for gpu in gpus() {
        let [mut x, mut y, mut z] = [(); 3].map(|()| gpu.upload(&[0; 8]).unwrap());
        let before = gpu.stats().waits;
        pieces(&gpu, &mut x, &mut y, &mut z)?;
        assert_eq!(gpu.stats().waits, before);
        assert_eq!(z.to_vec()?, [2; 8]);
    }
    Ok(())
}
