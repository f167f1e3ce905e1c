//! NCCL with two ranks. Each is a child process, and they talk over the loopback interface.
//!
//! NCCL refuses two ranks on one card, unless `NCCL_HOSTID` makes them seem to be on two machines.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, io};

use gpu_pipeline::nccl::{self, Communicator, Id, Reduce};

use crate::collectives::everything;
use crate::common::*;

const PATIENCE: Duration = Duration::from_secs(8);

/// Runs the calling test again in a process for each rank, where this runs the rank's script.
fn as_ranks(test: &str, scripts: &[fn(&Gpu, Result<Communicator>)]) {
    if let (Ok(rank), Some(folder)) = (env::var("TEST_RANK"), env::var_os("TEST_FOLDER")) {
        let (gpu, rank) = (Gpu::cuda(0).unwrap(), rank.parse().unwrap());
        let id = share_id(&gpu, rank, Path::new(&folder));
        return scripts[rank](&gpu, Communicator::new(&gpu, id, rank, 2, PATIENCE));
    }
    let folder = tempfile::tempdir().unwrap();
    let start = |rank: usize| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", &format!("peers::{test}"), "--ignored", "--nocapture"]);
        command.env("TEST_RANK", rank.to_string()).env("TEST_FOLDER", folder.path());
        command.env("NCCL_HOSTID", format!("rank{rank}")).env("NCCL_SOCKET_IFNAME", "lo");
        command.env("NCCL_IB_DISABLE", "1").env("NCCL_RAS_ENABLE", "0");
        command.stdin(Stdio::piped()).spawn().unwrap()
    };
    let mut children: Vec<_> = (0..scripts.len()).map(start).collect();
    let statuses: Vec<_> = children.iter_mut().map(|child| child.wait().unwrap()).collect();
    assert!(statuses.iter().all(|status| status.success()), "{statuses:?}");
}

fn share_id(gpu: &Gpu, rank: usize, folder: &Path) -> Id {
    if rank == 0 {
        fs::write(folder.join("draft"), Id::new(gpu).unwrap().to_bytes()).unwrap();
        fs::rename(folder.join("draft"), folder.join("id")).unwrap();
    }
    let look = |_| fs::read(folder.join("id")).map_err(|_| std::thread::sleep(PATIENCE / 100)).ok();
    Id::from_bytes((0..1000).find_map(look).unwrap().try_into().unwrap())
}

/// Returns when the ranks before this one have ended.
fn outlive_the_others() {
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

#[gpu_pipeline]
fn hand_over(gpu: &Gpu, group: &mut Communicator, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    if group.rank() == 0 {
        s.call(nccl::send(&mut group, &x, 1));
    } else {
        s.call(nccl::receive(&mut group, &mut x, 0));
    }
    Ok(())
}

#[gpu_pipeline]
fn greatest(gpu: &Gpu, group: &mut Communicator, x: &mut Device<f32>) -> Result<()> {
    let s = gpu.stream();
    s.call(nccl::all_reduce(&mut group, &mut x, Reduce::Max));
    Ok(())
}

fn greatest_rank(gpu: &Gpu, group: &mut Communicator) -> Result<Vec<f32>> {
    let mut x = gpu.upload(&[group.rank() as f32])?;
    greatest(gpu, group, &mut x)?;
    x.to_vec()
}

#[test]
#[ignore = "needs a GPU"]
fn two_ranks_agree() {
    let script: fn(&Gpu, Result<Communicator>) = |gpu, group| {
        let mut group = group.unwrap();
        let mut x = gpu.upload(&[10 + 90 * group.rank() as u32]).unwrap();
        for _ in 0..3 {
            let sum = (10 + 2) + (100 + 2) + (10 + 1);
            let passed = everything(gpu, &mut group, &x).unwrap();
            assert_eq!(passed.to_vec().unwrap(), [sum + 10, sum + 100]);
        }
        hand_over(gpu, &mut group, &mut x).unwrap();
        assert_eq!(x.to_vec().unwrap(), [10]);
        assert_eq!(greatest_rank(gpu, &mut group).unwrap(), [1.0]);
    };
    as_ranks("two_ranks_agree", &[script, script]);
}

fn survive(gpu: &Gpu, group: Result<Communicator>) {
    let mut group = group.unwrap();
    assert_eq!(greatest_rank(gpu, &mut group).unwrap(), [1.0]);
    for _ in 0..2 {
        assert_fails(greatest_rank(gpu, &mut group), ErrorKind::Device, "was aborted");
    }
    drop(group);
    let mut group = Communicator::new(gpu, Id::new(gpu).unwrap(), 0, 1, PATIENCE).unwrap();
    assert_eq!(greatest_rank(gpu, &mut group).unwrap(), [0.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_peer_that_is_stuck_aborts_the_communicator() {
    let stick: fn(&Gpu, Result<Communicator>) = |gpu, group| {
        let mut group = group.unwrap();
        assert_eq!(greatest_rank(gpu, &mut group).unwrap(), [1.0]);
        outlive_the_others();
    };
    as_ranks("a_peer_that_is_stuck_aborts_the_communicator", &[survive, stick]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_peer_that_dies_aborts_the_communicator() {
    let die: fn(&Gpu, Result<Communicator>) = |gpu, group| {
        let mut group = group.unwrap();
        assert_eq!(greatest_rank(gpu, &mut group).unwrap(), [1.0]);
        std::thread::sleep(PATIENCE / 8);
        std::process::exit(0);
    };
    as_ranks("a_peer_that_dies_aborts_the_communicator", &[survive, die]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_peer_that_never_comes_is_an_error() {
    let wait: fn(&Gpu, Result<Communicator>) =
        |_, group| assert_fails(group, ErrorKind::Device, "did not answer within 8s");
    as_ranks("a_peer_that_never_comes_is_an_error", &[wait]);
}
