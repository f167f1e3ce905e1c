//! Plans and blueprints keep every order that a segment asks for. None of this needs a GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;

use super::blueprint::{Blueprint, Kind, Role};
use super::plan::{Piece, Reach, plan};
use crate::backend::cuda::command::{Action, Command, Commands, Test, Transfer};
use crate::memory::{Extent, Space};
use crate::segment::StreamIndex;

const WORD: Extent = Extent { address: 256, bytes: 4, space: Space::Device };
const BULK: Extent = Extent { bytes: 1 << 30, ..WORD };
const WORK: Action = Action::Transfer(Transfer { from: WORD, to: WORD, rows: None });
const HEAVY: Action = Action::Transfer(Transfer { from: BULK, to: BULK, rows: None });

fn commands(list: impl IntoIterator<Item = (StreamIndex, Action)>) -> Commands {
    let command = |(stream, action)| Command {
        purpose: crate::backend::cuda::command::Purpose::Steps(1),
        stream,
        site: Location::caller(),
        action,
        number: 0,
        owner: stream,
        repeats: 1.0,
    };
    Commands { list: list.into_iter().map(command).collect(), ..Commands::default() }
}

fn runs(commands: &Commands, reach: Reach) -> Vec<Vec<usize>> {
    let run = |piece| if let Piece::Run(run) = piece { Some(run) } else { None };
    plan(commands, reach, 0).into_iter().filter_map(run).collect()
}

/// Some work: a command's index, or all that came before the segment on a stream.
type Work = Result<usize, StreamIndex>;

/// What each stream, record and piece of work comes after, as plain sets.
#[derive(Default)]
struct Order {
    streams: BTreeMap<StreamIndex, BTreeSet<Work>>,
    commands: BTreeMap<usize, BTreeSet<Work>>,
}

impl Order {
    fn stream(&mut self, stream: StreamIndex) -> &mut BTreeSet<Work> {
        self.streams.entry(stream).or_insert_with(|| [Err(stream)].into())
    }

    fn issue(&mut self, commands: &Commands, index: usize) {
        let Command { stream, action, .. } = commands.list[index];
        let news = match action {
            Action::Wait(record) => self.commands[&record].clone(),
            Action::Record => BTreeSet::new(),
            _ => {
                assert!(!self.commands.contains_key(&index), "command {index} ran twice");
                [Ok(index)].into()
            }
        };
        self.stream(stream).extend(news);
        let earlier = self.stream(stream).clone();
        self.commands.insert(index, earlier);
    }

    fn launch(&mut self, commands: &Commands, run: &[usize]) {
        let streams: Vec<_> = run.iter().map(|&index| commands.list[index].stream).collect();
        let entry: BTreeSet<_> = streams.iter().flat_map(|&s| self.stream(s).clone()).collect();
        let (blueprint, mut exit) = (Blueprint::of(commands, run), entry.clone());
        for node in &blueprint.nodes {
            let direct = || node.after.iter().map(|&place| blueprint.nodes[place].command);
            let implied = |a, b| a != b && self.commands[&b].contains(&Ok(a));
            assert!(!direct().any(|a| direct().any(|b| implied(a, b))), "a needless edge");
            let mut earlier: BTreeSet<_> =
                direct().flat_map(|a| self.commands[&a].clone()).collect();
            earlier.extend(entry.iter().chain([&Ok(node.command)]));
            assert!(self.commands.insert(node.command, earlier).is_none());
            exit.insert(Ok(node.command));
        }
        streams.into_iter().for_each(|stream| *self.stream(stream) = exit.clone());
    }
}

fn random_commands(rng: &mut fastrand::Rng) -> Commands {
    let (mut list, mut records, streams) = (Vec::new(), Vec::new(), rng.u16(1..6));
    for index in 0..rng.usize(1..70) {
        let action =
            match (rng.u8(0..40), rng.choice(records.iter().rev().take(4).collect::<Vec<_>>())) {
                (0, _) => HEAVY,
                (1..10, Some(&record)) => Action::Wait(record),
                (10..20, _) => Action::Record,
                _ => WORK,
            };
        records.extend((action == Action::Record).then_some(index));
        list.push((rng.u16(0..streams), action));
    }
    commands(list)
}

#[test]
fn a_plan_loses_no_order() {
    for seed in 0..600 {
        let commands = random_commands(&mut fastrand::Rng::with_seed(seed));
        let (mut asked, mut given) = (Order::default(), Order::default());
        (0..commands.list.len()).for_each(|index| asked.issue(&commands, index));
        let reach = [Reach::Stretches, Reach::Wide, Reach::Forced][seed as usize % 3];
        for piece in plan(&commands, reach, 0) {
            match piece {
                Piece::Plain(index) => given.issue(&commands, index),
                Piece::Run(run) => given.launch(&commands, &run),
            }
        }
        for (index, earlier) in asked.commands {
            if !matches!(commands.list[index].action, Action::Wait(_)) {
                assert!(earlier.is_subset(&given.commands[&index]), "seed {seed}, command {index}");
            }
        }
        for (stream, earlier) in asked.streams {
            assert!(earlier.is_subset(given.stream(stream)), "seed {seed}, stream {stream}");
        }
    }
}

/// An upload, three kernels and a download, each on its own stream.
fn stages(copy: Action) -> Commands {
    let up = [(0, copy), (0, Action::Record), (1, Action::Wait(1))];
    let down = [(1, Action::Record), (2, Action::Wait(6)), (2, copy)];
    commands([up, [(1, WORK); 3], down].concat())
}

#[test]
fn a_stretch_ends_at_each_record_and_must_be_long() {
    let commands =
        commands([&[(0, WORK); 12][..], &[(0, Action::Record)], &[(0, WORK); 11]].concat());
    assert_eq!(runs(&commands, Reach::Stretches), [Vec::from_iter(0..12)]);
    assert!(runs(&commands, Reach::Tests).is_empty());
}

#[test]
fn large_copies_stay_on_their_streams() {
    assert_eq!(runs(&stages(HEAVY), Reach::Wide), [[3, 4, 5]]);
}

#[test]
fn stages_are_one_graph_when_they_are_quick_or_the_user_asks() {
    let all = [Vec::from_iter(0..9)];
    assert_eq!(runs(&stages(WORK), Reach::Wide), all);
    assert_eq!(runs(&stages(HEAVY), Reach::Forced), all);
}

#[test]
fn a_fork_and_join_is_one_graph_unless_priorities_differ() {
    let fork = [(0, WORK), (0, Action::Record), (1, Action::Wait(1)), (0, WORK)];
    let join = [(1, WORK), (1, Action::Record), (0, Action::Wait(5)), (0, WORK)];
    let commands = commands([fork, join].concat());
    assert_eq!(runs(&commands, Reach::Wide), [Vec::from_iter(0..8)]);
    assert!(plan(&commands, Reach::Wide, 0b10).iter().all(|p| matches!(p, Piece::Plain(_))));
}

#[test]
fn streams_that_never_meet_get_a_graph_each() {
    let commands = commands([(0, WORK), (1, WORK), (0, WORK), (1, WORK)]);
    assert_eq!(runs(&commands, Reach::Wide), [[0, 2], [1, 3]]);
}

#[test]
fn an_unrolled_trip_starts_after_its_latch_and_all_of_the_last_trip() {
    let test = Test {
        flag: WORD,
        repeats: true,
        otherwise: 3,
        end: 3,
        on_device: true,
        trips: 2,
        first_latches: false,
        counter: 0,
    };
    let commands = commands([(0, Action::Test(test)), (0, WORK), (1, WORK)]);
    let blueprint = Blueprint::of(&commands, &[0]);
    let Kind::Conditional(bodies) = &blueprint.nodes[1].kind else { panic!("no loop") };
    let nodes = bodies[0].nodes.iter().map(|node| match node.kind {
        Kind::Leaf(role) => (role, node.after.to_vec()),
        Kind::Conditional(_) => panic!("a nested test"),
    });
    let expected = [
        (Role::Plain, vec![]),
        (Role::Plain, vec![]),
        (Role::Latch, vec![0, 1]),
        (Role::Guarded(0), vec![2]),
        (Role::Guarded(0), vec![2]),
        (Role::DecideAgain, vec![3, 4]),
    ];
    assert_eq!(Vec::from_iter(nodes), expected);
}
