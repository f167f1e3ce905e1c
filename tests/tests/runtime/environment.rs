//! The `GPU_PIPELINE_*` variables, each tried in a process of its own.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};
use serde_json::Value;

use crate::support::{add, assert_error, assert_works, in_own_process, start_summing};

#[test]
fn a_bad_value_is_an_error_that_gives_the_choices() {
    for (name, value, choices) in [
        ("GPU_PIPELINE_BACKEND", "opencl", "`cuda` or `cpu`"),
        ("GPU_PIPELINE_SEED", "-1", "whole number"),
        ("GPU_PIPELINE_EAGER", "yes", "`1` or `0`"),
        ("GPU_PIPELINE_TRACE", "no such folder/trace.json", "a file that can be written"),
    ] {
        in_own_process(&[(name, value)], || {
            let error = Gpu::new().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Setup);
            assert!(
                [name, value, choices].iter().all(|p| error.to_string().contains(p)),
                "{error}"
            );
            if name != "GPU_PIPELINE_BACKEND" {
                assert_error(Gpu::cpu().upload(&[1]), ErrorKind::Setup, &[name]);
                assert_error(order_of_streams(&Gpu::cpu()), ErrorKind::Setup, &[name]);
            }
        });
    }
}

#[test]
fn an_empty_value_counts_as_unset_and_line_ends_are_ignored() {
    let variables =
        [("GPU_PIPELINE_BACKEND", "cpu\r"), ("GPU_PIPELINE_SEED", ""), ("GPU_PIPELINE_TRACE", "")];
    in_own_process(&variables, || {
        let gpu = Gpu::new().unwrap();
        assert_eq!(gpu.name(), "CPU");
        assert_works(&gpu);
    });
}

/// The order in which three unordered streams ran.
#[gpu_pipeline]
fn order_of_streams(gpu: &Gpu) -> Result<[bool; 3]> {
    let (a, b, c) = (gpu.stream(), gpu.stream(), gpu.stream());
    let (mut x, mut y, mut z) = (gpu.zeros::<u32>(1), gpu.zeros::<u32>(1), gpu.zeros::<u32>(1));
    a.fill(&mut x, 1);
    b.fill(&mut y, 1);
    c.fill(&mut z, 1);
    let (first, second, third) = (a.timestamp(), b.timestamp(), c.timestamp());
    gpu.sync();
    let pairs = [(&first, &second), (&second, &third), (&first, &third)];
    Ok(pairs.map(|(earlier, later)| later.since(earlier).unwrap().is_zero()))
}

#[test]
fn seeds_give_different_schedules() {
    let orders = (0..64).map(|seed| order_of_streams(&Gpu::cpu_with_seed(seed)).unwrap());
    assert!(orders.collect::<std::collections::BTreeSet<_>>().len() >= 4);
}

#[gpu_pipeline]
fn ten_launches(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..10 {
        s.launch(add(&mut x, 1), 1);
    }
    Ok(())
}

#[test]
fn eager_submits_each_step_at_once_and_builds_no_graph() {
    in_own_process(&[("GPU_PIPELINE_EAGER", "1")], || {
        let (gpu, probe) = gpu_pipeline::__private::BackendProbe::attach(&Gpu::new().unwrap());
        let mut x = gpu.upload(&[0]).unwrap();
        (0..5).try_for_each(|_| ten_launches(&gpu, &mut x)).unwrap();
        assert_eq!((x.to_vec().unwrap(), gpu.stats().graph_builds), (vec![50], 0));
        assert!(probe.calls() >= 2 * 50);
    });
}

#[gpu_pipeline]
fn oddly_named(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    let größe = gpu.stream();
    größe.fill(&mut x["\"\\".len()..], 0);
    Ok(())
}

#[test]
fn a_trace_has_each_step_with_its_stream_times_and_source() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let traced = in_own_process(&[("GPU_PIPELINE_TRACE", path.to_str().unwrap())], || {
        for gpu in [Gpu::new().unwrap(), Gpu::new().unwrap()] {
            let mut x = gpu.upload(&[1; 4096]).unwrap();
            start_summing(&gpu, &x, &x).unwrap();
            oddly_named(&gpu, &mut x).unwrap();
        }
    });
    if traced.is_none() {
        return;
    }
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let named = |start: &'static str| {
        events.iter().filter(move |event| event["name"].as_str().unwrap().starts_with(start))
    };
    let row = |step: &Value| {
        let is_row = |row: &&Value| row["pid"] == step["pid"] && row["tid"] == step["tid"];
        named("thread_name").find(is_row).unwrap()["args"]["name"].clone()
    };
    let number = |step: &Value, key: &str| step[key].as_f64().unwrap();
    assert_eq!([named("process_name").count(), named("sum").count()], [2, 2]);
    for (copy, sum) in named("copy b to copy").zip(named("sum")) {
        assert_eq!([row(copy), row(sum)], ["first", "second"]);
        // CUDA's clock gives about a microsecond.
        assert!(number(copy, "ts") + number(copy, "dur") <= number(sum, "ts") + 2.0);
        assert!(number(sum, "dur") > 0.0);
        assert_eq!(sum["args"]["pipeline"], "start_summing");
        assert!(sum["args"]["source"].as_str().unwrap().contains("support.rs:"));
    }
    assert_eq!(named("fill x").map(row).collect::<Vec<_>>(), ["größe"; 2]);
}

#[gpu_pipeline]
fn add_twice_and_wait(gpu: &Gpu, x: &mut Device<u32>, out: &mut [u32]) -> Result<u32> {
    let s = gpu.stream();
    s.launch(add(&mut x, 1), 1);
    s.launch(add(&mut x, 1), 1);
    std::thread::yield_now();
    s.copy(&x, &mut out);
    s.sync();
    Ok(line!())
}

#[test]
fn explain_says_each_thing_once_by_source_line() {
    let run = || {
        let gpu = Gpu::cpu();
        let mut x = gpu.upload(&[0]).unwrap();
        (0..3).map(|_| add_twice_and_wait(&gpu, &mut x, &mut [0]).unwrap()).last().unwrap()
    };
    let Some(output) = in_own_process(&[("GPU_PIPELINE_EXPLAIN", "1")], || _ = run()) else {
        return;
    };
    let end = run();
    let at = |above: u32| format!("{}:{}", file!(), end - above);
    let how = "ran on streams (the CPU back end builds no graphs), ended by";
    let expected = [
        format!("{}: 2 steps up to {} {how} host code at {}", at(5), at(4), at(3)),
        format!("{}: 1 step up to {} {how} a wait of the host at {}", at(2), at(2), at(1)),
        format!("{}: the host waited", at(1)),
    ];
    let printed = String::from_utf8_lossy(&output.stderr);
    let lines = printed.lines().filter_map(|line| line.strip_prefix("gpu-pipeline: "));
    assert_eq!(Vec::from_iter(lines), expected);
}

struct Checked;

impl Checked {
    const LINE: u32 = line!() + 4;

    #[gpu_pipeline]
    fn clear(&self, gpu: &Gpu, flag: &mut Device<u32>) -> Result<()> {
        assert_eq!(flag.len(), 1);
        gpu.stream().fill(&mut flag, 0);
        Ok(())
    }

    #[gpu_pipeline]
    fn repeat(&self, gpu: &Gpu, flag: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        while s.test(&flag) {
            s.run(self.clear(gpu, &mut flag));
        }
        Ok(())
    }
}

#[test]
fn explain_names_the_statement_that_keeps_a_loop_from_the_device() {
    let run = || {
        let gpu = Gpu::cpu();
        Checked.repeat(&gpu, &mut gpu.upload(&[1]).unwrap()).unwrap();
    };
    let Some(output) = in_own_process(&[("GPU_PIPELINE_EXPLAIN", "1")], run) else { return };
    let expected = format!("{}:{}: this may have an effect", file!(), Checked::LINE);
    assert!(String::from_utf8_lossy(&output.stderr).contains(&expected));
}
