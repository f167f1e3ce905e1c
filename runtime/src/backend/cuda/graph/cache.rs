//! A lane's memory of the segments that it has seen, by structure, and its choice for each.
//!
//! An executable graph never overlaps itself. A lane's launches of one are on the same streams and
//! so in order anyway, which is why each lane has its own.

use rustc_hash::FxHashMap;

use super::credit::Credit;
use super::pace::{Gauge, Pace, Timing, USUAL_LAUNCH};
use super::plan::{Piece, Reach, plan};
use super::replay::{Replayer, Terms};
use crate::backend::Issued;
use crate::backend::cuda::command::{Action, Commands, Fit, Summary, Test};
use crate::backend::cuda::issue::{Halt, Issuer};
use crate::segment::{Replay, StreamIndex};

const MOST_ENTRIES: usize = 256;
/// Graph nodes and remembered commands together.
const MOST_SIZE: usize = 32_768;

/// The seconds that a lane can have in hand for building graphs, and for timing segments that are
/// not in one.
const MOST_BUILD_CREDIT: f32 = 20e-3;
const MOST_TIMING_CREDIT: f32 = 1e-3;

/// A segment may never come again, so it is timed at first sight only if that adds less than this.
const FIRST_TIMING_SHARE: f32 = 0.1;

/// A segment is frequent if it comes again within this many.
const FREQUENT_WITHIN: u64 = 16;

pub(in crate::backend::cuda) struct Cache {
    entries: FxHashMap<Box<[u64]>, Entry>,
    credits: Credits,
    time: u64,
    size: usize,
}

struct Credits {
    builds: Credit,
    timings: Credit,
}

struct Entry {
    streams: Vec<StreamIndex>,
    /// Whether its latest issue launched a graph.
    is_replayed: bool,
    is_frequent: bool,
    /// Whether it has records or waits. If not, no graph of it adds any order.
    has_order: bool,
    gauge: Gauge,
    /// Each run is an index of `replayers`, which plans share.
    plans: Vec<(Reach, Vec<Piece<usize>>)>,
    replayers: Vec<Replayer>,
    used: u64,
    size: usize,
}

impl Default for Cache {
    fn default() -> Self {
        let (builds, timings) = (Credit::new(MOST_BUILD_CREDIT), Credit::new(MOST_TIMING_CREDIT));
        let credits = Credits { builds, timings };
        Self { entries: FxHashMap::default(), credits, time: 0, size: 0 }
    }
}

impl Cache {
    /// Issues all of a segment's commands, through graphs where that pays.
    ///
    /// # Safety
    ///
    /// As for [`Issuer::issue`].
    pub unsafe fn issue(
        &mut self,
        commands: &mut Commands,
        replay: Replay,
        issuer: &mut Issuer,
    ) -> Result<Issued, Halt> {
        issuer.queues.is_quick = false;
        if matches!(replay, Replay::Never | Replay::Into(_)) {
            // SAFETY: the caller's promise.
            return unsafe { issuer.issue_all(commands) }
                .map(|()| Issued::Streams("graphs are off"));
        }
        let Summary { weight, nodes, .. } = commands.summary();
        self.credits.builds.allow_for(weight * USUAL_LAUNCH);
        self.credits.timings.allow_for(weight * USUAL_LAUNCH);
        // Even one kernel starts sooner from a graph, which counts only if the host waits for it.
        let fewest = if commands.is_awaited && issuer.queues.are_all_idle() { 1 } else { 2 };
        if commands.list.is_empty() || nodes < fewest && replay == Replay::IfItPays {
            // SAFETY: the caller's promise.
            unsafe { issuer.issue_all(commands) }?;
            return Ok(Issued::Streams("too few that a graph can hold"));
        }
        let is_forced = replay == Replay::Always;
        let manner = u64::from(is_forced) | u64::from(commands.is_short_wait()) << 1;
        commands.find_structure([manner, issuer.queues.priorities()]);
        self.time += 1;
        let key = &commands.structure[..];
        let entry = match self.entries.get_mut(key) {
            Some(entry) => entry,
            None => self.entries.entry(key.into()).or_insert(Entry::new(commands)),
        };
        entry.is_frequent = self.time - entry.used <= FREQUENT_WITHIN;
        // SAFETY: the caller's promise, and the commands have the entry's structure.
        let issued = unsafe { entry.issue_timed(commands, is_forced, &mut self.credits, issuer) };
        let size =
            commands.structure.len() + entry.replayers.iter().map(Replayer::nodes).sum::<usize>();
        self.size = self.size + size - entry.size;
        (entry.size, entry.used) = (size, self.time);
        self.evict();
        issued
    }

    /// Drops the eighth of the entries that were used longest ago, as often as it takes.
    fn evict(&mut self) {
        while self.entries.len() > MOST_ENTRIES || (self.size > MOST_SIZE && self.entries.len() > 1)
        {
            let mut times = Vec::from_iter(self.entries.values().map(|entry| entry.used));
            let last_to_go = *times.select_nth_unstable(self.entries.len() / 8).1;
            let evicted = self.entries.extract_if(|_, entry| entry.used <= last_to_go);
            self.size -= evicted.map(|(_, entry)| entry.size).sum::<usize>();
        }
    }
}

impl Entry {
    fn new(commands: &Commands) -> Self {
        let mut streams: Vec<_> = commands.list.iter().map(|command| command.stream).collect();
        streams.sort_unstable();
        streams.dedup();
        let has_order = commands.list.iter().any(|command| command.action.fit() == Fit::Order);
        let (gauge, plans, replayers) = Default::default();
        Self {
            streams,
            is_replayed: false,
            is_frequent: false,
            has_order,
            gauge,
            plans,
            replayers,
            used: 0,
            size: 0,
        }
    }

    /// # Safety
    ///
    /// As for [`Replayer::issue`].
    unsafe fn issue_timed(
        &mut self,
        commands: &mut Commands,
        is_forced: bool,
        credits: &mut Credits,
        issuer: &mut Issuer,
    ) -> Result<Issued, Halt> {
        let summary @ Summary { weight, size, .. } = commands.summary();
        let (is_new, is_due) = (self.used == 0, self.gauge.advance(size));
        let is_assumed_quick = !issuer.features.timing && !is_new;
        let pace = if is_assumed_quick { Some(Pace::Quick) } else { self.gauge.pace_at(size) };
        // Even a plan costs more than a rare segment's graphs would soon repay.
        let may_plan = self.is_frequent || !self.plans.is_empty() || credits.builds.has_surplus();
        let reach = if is_forced {
            Some(Reach::Forced)
        } else {
            self.reach(commands, pace.filter(|_| may_plan), issuer)
        };
        issuer.queues.is_quick = pace == Some(Pace::Quick);

        let cost = Timing::weight(self.streams.len());
        // One that is in a graph must be watched, and has saved more than that costs.
        let is_affordable = self.is_replayed
            || credits.timings.is_positive() && (!is_new || cost < FIRST_TIMING_SHARE * weight);
        let mut timing = None;
        if is_due && issuer.features.timing && is_affordable {
            if !self.is_replayed {
                credits.timings.add(-cost * USUAL_LAUNCH);
            }
            timing =
                Some(Timing::start(&self.streams, summary, &mut issuer.queues).map_err(Halt::all)?);
        }
        // SAFETY: the caller's promise.
        let issued = unsafe {
            match reach {
                Some(reach) => self.issue(commands, (reach, pace), &mut credits.builds, issuer)?,
                None => {
                    issuer.issue_all(commands)?;
                    Issued::Streams(match pace {
                        None => "not yet timed",
                        Some(Pace::Slow) => "too slow to gain from a graph",
                        Some(_) => "a graph would cost more than it saves",
                    })
                }
            }
        };
        self.is_replayed = !matches!(issued, Issued::Streams(_));
        if let Some(timing) = timing {
            let timing = timing.stop(&self.streams, self.is_replayed, &mut issuer.queues);
            self.gauge.expect(timing.map_err(Halt::none)?);
        }
        Ok(issued)
    }

    /// How far its graphs may reach this time, if it is to have any.
    fn reach(&self, commands: &Commands, pace: Option<Pace>, issuer: &mut Issuer) -> Option<Reach> {
        let is_test = |action| matches!(action, Action::Test(Test { on_device: true, .. }));
        let is_loop = |action| is_test(action) && matches!(action, Action::Test(it) if it.repeats);
        let mut actions = commands.list.iter().map(|command| command.action);
        match pace {
            // One graph would also hold all of its streams behind any slow work on one of them.
            Some(Pace::Quick) if !self.has_order || issuer.follows_only_quick_work(commands) => {
                Some(Reach::Wide)
            }
            Some(Pace::Quick | Pace::Brief) if commands.has_tasks => Some(Reach::Wide),
            Some(Pace::Quick | Pace::Brief) => Some(Reach::Stretches),
            // A loop repeats within its first run.
            _ if self.used == 0 => actions.any(is_loop).then_some(Reach::Tests),
            _ => actions.any(is_test).then_some(Reach::Tests),
        }
    }

    /// # Safety
    ///
    /// As for [`Replayer::issue`].
    unsafe fn issue(
        &mut self,
        commands: &mut Commands,
        (reach, pace): (Reach, Option<Pace>),
        credit: &mut Credit,
        issuer: &mut Issuer,
    ) -> Result<Issued, Halt> {
        let known = self.plans.iter().position(|(of, _)| *of == reach);
        let index =
            known.unwrap_or_else(|| credit.pay_for(|| self.add_plan(commands, reach, issuer)));
        let terms = Terms {
            is_forced: reach == Reach::Forced || !issuer.features.timing,
            is_brief: !issuer.features.timing || pace.is_some_and(|it| it <= Pace::Brief),
            is_frequent: self.is_frequent,
            was_idle: issuer.queues.are_all_idle(),
            launch_time: self.gauge.launch_time,
            graph_time: self.gauge.graph_time,
        };
        let (pieces, mut has_graph, mut has_other_work) = (&self.plans[index].1, false, false);
        for (place, piece) in pieces.iter().enumerate() {
            // SAFETY: the caller's promise, and a plan keeps every order that the commands have.
            let issued = unsafe {
                match *piece {
                    Piece::Plain(index) => issuer.issue(commands, index).map(|()| false),
                    Piece::Run(run) => self.replayers[run].issue(commands, terms, credit, issuer),
                }
            };
            let is_graph = issued.map_err(|error| {
                let first = |piece: &Piece<usize>| match *piece {
                    Piece::Plain(index) => index,
                    Piece::Run(run) => self.replayers[run].run()[0],
                };
                let command = pieces[place..].iter().map(first).min().unwrap_or(0);
                Halt { error, command }
            })?;
            let is_order =
                matches!(*piece, Piece::Plain(at) if commands.list[at].action.fit() == Fit::Order);
            has_graph |= is_graph;
            has_other_work |= !is_graph && !is_order;
        }
        Ok(match (has_graph, has_other_work) {
            (true, false) => Issued::Graph,
            (true, true) => Issued::Partly,
            _ if pieces.iter().any(|it| matches!(it, Piece::Run(_))) => {
                Issued::Streams("a graph would cost more than it saves")
            }
            _ => Issued::Streams("a graph would hold up their events or other streams"),
        })
    }

    fn add_plan(&mut self, commands: &Commands, reach: Reach, issuer: &Issuer) -> usize {
        let mut pieces = Vec::new();
        for piece in plan(commands, reach, issuer.queues.priorities()) {
            pieces.push(match piece {
                Piece::Plain(index) => Piece::Plain(index),
                Piece::Run(run) => {
                    let known = self.replayers.iter().position(|it| it.run() == run);
                    Piece::Run(known.unwrap_or_else(|| {
                        self.replayers.push(Replayer::new(commands, run));
                        self.replayers.len() - 1
                    }))
                }
            });
        }
        self.plans.push((reach, pieces));
        self.plans.len() - 1
    }
}
