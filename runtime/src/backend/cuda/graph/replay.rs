//! The graphs of one run, and the choice between replaying, patching and building.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustc_hash::FxHasher;

use super::blueprint::Blueprint;
use super::credit::Credit;
use super::instance::Instance;
use super::pace::USUAL_LAUNCH;
use super::plan::Run;
use crate::backend::cuda::command::{Action, Commands, Fit, Transfer};
use crate::backend::cuda::driver;
use crate::backend::cuda::issue::Issuer;
use crate::base::error::Result;
use crate::segment::StreamIndex;

/// Enough for rings of two and of three together.
const MOST_VERSIONS: usize = 6;
/// A run gets no second graph that would take it past this many nodes.
const MOST_NODES: usize = 8192;

/// What a graph's launch costs, in plain launches. Behind unfinished work it costs more, for each of
/// its streams: they must meet first, and the device pauses between the two.
const LAUNCH_WEIGHT: f32 = 1.5;
const QUEUED_WEIGHT: f32 = 3.0;
/// The same for a graph of one kernel that the host waits for, up to the end of the wait.
const LONE_WEIGHT: f32 = 0.5;
/// Patches may take this share of what a graph saves. The rest goes towards builds.
const PATCH_SHARE: f32 = 0.85;
/// About what a build takes, in seconds: for any graph, and for each node.
const GRAPH_BUILD_TIME: f32 = 60e-6;
const NODE_BUILD_TIME: f32 = 8e-6;
/// A run may be built, whatever others have spent, once that would add no more than this share to its
/// own time on streams.
const OWN_BUILD_SHARE: f32 = 0.05;
/// A frequent run may be built on the lane's credit once a graph would have saved this share of the build.
/// So one that gains much is built at once, and one that gains little must first show that it keeps coming.
const MISSED_BUILD_SHARE: f32 = 0.25;
/// A run's credit for patches is at most the cost of issuing it on streams this many times.
const MOST_CREDIT_ISSUES: f32 = 16.0;

/// What the segment that a run is part of allows it.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// It is a graph whatever that costs.
    pub is_forced: bool,
    pub is_brief: bool,
    /// Whether the segment has come before, only a few segments ago.
    pub is_frequent: bool,
    /// Whether the lane had no unfinished work before the segment.
    pub was_idle: bool,
    /// The host's time for a plain launch, and the device's for one in a graph.
    pub launch_time: f32,
    pub graph_time: f32,
}

pub(super) struct Replayer {
    run: Run,
    streams: Vec<StreamIndex>,
    /// The commands that have arguments, bodies included.
    variables: Vec<usize>,
    blueprint: Blueprint,
    size: usize,
    /// What it costs to issue on streams, in launches.
    weight: f32,
    /// For patches. The lane's credit pays for builds.
    credit: Credit,
    /// The host's seconds on issuing it on streams, since its last build.
    time_on_streams: f32,
    /// The seconds that a graph has saved, or would have.
    savings: f32,
    /// On streams a test makes the host wait, and nobody knows for how many trips.
    has_test: bool,
    /// The pace that its graphs were built for.
    is_brief: bool,
    /// The most recently used is first.
    versions: Vec<Version>,
    /// Hashes of the latest arguments that no graph had.
    misses: VecDeque<u64>,
    /// The driver would not build it, so it runs on streams.
    refused: bool,
}

/// A graph, and the arguments that it holds for each variable.
struct Version {
    instance: Instance,
    arguments: Vec<(Action, Box<[u64]>)>,
    /// The id of the commands whose arguments it was last found to have, until it is patched.
    served: Option<u64>,
}

impl Replayer {
    pub fn new(commands: &Commands, run: Run) -> Self {
        let mut streams = Vec::new();
        for &index in &run {
            let stream = commands.list[index].stream;
            if !streams.contains(&stream) {
                streams.push(stream);
            }
        }
        let all = run.iter().flat_map(|&index| index..commands.end_of(index));
        let weight = commands.weight(all.clone());
        let variables =
            all.filter(|&index| commands.list[index].action.fit() != Fit::Order).collect();
        let blueprint = Blueprint::of(commands, &run);
        let has_test = run.iter().any(|&it| matches!(commands.list[it].action, Action::Test(_)));
        Self {
            run,
            streams,
            variables,
            size: blueprint.size(),
            blueprint,
            weight,
            credit: Credit::new(MOST_CREDIT_ISSUES * weight * USUAL_LAUNCH),
            time_on_streams: 0.0,
            savings: 0.0,
            has_test,
            is_brief: false,
            versions: Vec::new(),
            misses: VecDeque::new(),
            refused: false,
        }
    }

    pub fn run(&self) -> &[usize] {
        &self.run
    }

    /// The nodes of all of its graphs.
    pub fn nodes(&self) -> usize {
        self.size * self.versions.len()
    }

    /// Tells whether it launched a graph.
    ///
    /// # Safety
    ///
    /// As for [`Issuer::issue`], with commands of the structure that this was made from.
    pub unsafe fn issue(
        &mut self,
        commands: &mut Commands,
        terms: Terms,
        lanes_credit: &mut Credit,
        issuer: &mut Issuer,
    ) -> Result<bool> {
        let plain_time = self.weight * terms.launch_time;
        let graph_weight = match terms.was_idle {
            true if commands.is_one_node() => LONE_WEIGHT,
            true => LAUNCH_WEIGHT,
            false => QUEUED_WEIGHT * self.streams.len() as f32,
        };
        let saving = (plain_time - graph_weight * terms.launch_time).max(0.0);
        self.savings += saving;
        let gains = terms.is_forced || saving > 0.0;
        if !gains || !self.prepare(commands, terms, lanes_credit, issuer) {
            driver::check_alive()?;
            self.credit.allow_for(plain_time);
            let start = Instant::now();
            // SAFETY: the caller's promise.
            self.run.iter().try_for_each(|&index| unsafe { issuer.issue(commands, index) })?;
            self.time_on_streams += start.elapsed().as_secs_f32();
            return Ok(false);
        }
        let end = commands.end_of(self.run[self.run.len() - 1]);
        self.streams.iter().try_for_each(|&stream| issuer.await_fences(commands, stream, end))?;
        // SAFETY: the first version now holds the arguments of these commands.
        unsafe { self.versions[0].instance.launch(&self.streams, commands, issuer) }
            .map_err(|error| error.at(commands.list[self.run[0]].site))?;
        issuer.counters.graph_replays.fetch_add(1, Relaxed);

        // An idle device would have worked through plain launches while the host issued them, but
        // does nothing during a patch.
        let idling = if terms.was_idle { self.weight * terms.graph_time } else { 0.0 };
        self.credit.add(PATCH_SHARE * (saving - idling).max(0.0));
        lanes_credit.add((1.0 - PATCH_SHARE) * saving);
        Ok(true)
    }

    /// Puts a graph with the commands' arguments first, unless that cannot be afforded or the driver
    /// refuses.
    fn prepare(
        &mut self,
        commands: &Commands,
        terms: Terms,
        lanes_credit: &mut Credit,
        issuer: &mut Issuer,
    ) -> bool {
        let may_build = !self.refused && (terms.is_forced || self.can_pay(terms, lanes_credit));
        // A graph for slow kernels is only a little slower for brief ones, but not the other way round.
        if terms.is_brief != self.is_brief && (may_build || !terms.is_brief) {
            self.versions.retain(|version| !version.instance.depends_on_pace);
            self.is_brief = terms.is_brief;
        }
        let id = commands.summary.map(|summary| summary.id);
        let has_served = |version: &Version| id.is_some() && version.served == id;
        let is_current =
            |version: &Version| version.changes(&self.variables, commands).next().is_none();
        let served = self.versions.iter().position(has_served);
        if let Some(place) = served.or_else(|| self.versions.iter().position(is_current)) {
            self.versions[place].served = id;
            self.versions[..=place].rotate_right(1);
            return true;
        }
        // Arguments that have come back will come back again, and earn a graph of their own.
        let has_room =
            self.versions.len() < MOST_VERSIONS && self.nodes() + self.size <= MOST_NODES;
        let deserves_graph = may_build && has_room && self.note_miss(commands);
        if deserves_graph || self.versions.is_empty() {
            return may_build && self.build(commands, lanes_credit, issuer);
        }
        if !terms.is_forced && !self.credit.is_positive() {
            return false;
        }
        // If the driver cannot patch the graph, to build it again counts as a dear patch.
        let start = Instant::now();
        let is_ready = self.patch_nearest(commands, issuer)
            || may_build && self.build(commands, lanes_credit, issuer);
        self.credit.add(-start.elapsed().as_secs_f32());
        is_ready
    }

    /// Whether a build can be afforded.
    fn can_pay(&self, terms: Terms, lanes_credit: &Credit) -> bool {
        let build_time = GRAPH_BUILD_TIME + self.size as f32 * NODE_BUILD_TIME;
        if self.time_on_streams * OWN_BUILD_SHARE > build_time {
            true
        } else if self.has_test {
            lanes_credit.is_positive()
        } else if terms.is_frequent {
            lanes_credit.is_positive() && self.savings > MISSED_BUILD_SHARE * build_time
        } else {
            // It is one of many, whose graphs would all be slow to repay their builds.
            lanes_credit.has_surplus() && self.savings > build_time
        }
    }

    /// Drops that version if the driver cannot patch it.
    fn patch_nearest(&mut self, commands: &Commands, issuer: &mut Issuer) -> bool {
        let Some((place, changed)) = self.nearest(commands) else { return false };
        self.versions[..=place].rotate_right(1);
        let is_pitched = |&place: &usize| {
            let action = commands.list[self.variables[place]].action;
            matches!(action, Action::Transfer(Transfer { rows: Some(_), .. }))
        };
        let is_patched =
            !changed.iter().any(is_pitched) && self.patch(&changed, commands, issuer).is_ok();
        if !is_patched {
            self.versions.remove(0);
        }
        is_patched
    }

    /// Whether these arguments were missed lately too.
    fn note_miss(&mut self, commands: &Commands) -> bool {
        let mut hasher = FxHasher::default();
        for &index in &self.variables {
            match &commands.list[index].action {
                action @ Action::Kernel(call) => {
                    (commands.parameters(action), call.shape.blocks).hash(&mut hasher);
                }
                Action::Transfer(copy) => {
                    (copy.from.address, copy.to.address, copy.to.bytes).hash(&mut hasher)
                }
                action @ Action::Call(_) => commands.parameters(action).hash(&mut hasher),
                Action::Test(test) => test.flag.address.hash(&mut hasher),
                _ => {}
            }
        }
        let (hash, seen) = (hasher.finish(), self.misses.contains(&hasher.finish()));
        self.misses.truncate(MOST_VERSIONS - 1);
        self.misses.push_front(hash);
        seen
    }

    /// The version with the fewest changed commands; of equals, the one used longest ago.
    fn nearest(&self, commands: &Commands) -> Option<(usize, Vec<usize>)> {
        let changes =
            |version: &Version| Vec::from_iter(version.changes(&self.variables, commands));
        self.versions.iter().map(changes).enumerate().rev().min_by_key(|(_, changed)| changed.len())
    }

    fn patch(&mut self, changed: &[usize], commands: &Commands, issuer: &mut Issuer) -> Result<()> {
        let Version { instance, arguments, served } = &mut self.versions[0];
        *served = None;
        let indices: Vec<_> = changed.iter().map(|&place| self.variables[place]).collect();
        let patched = instance.patch(&indices, commands, issuer)?;
        issuer.counters.graph_patches.fetch_add(patched, Relaxed);
        for (&place, index) in changed.iter().zip(indices) {
            let (action, words) = &mut arguments[place];
            *action = commands.list[index].action;
            words.copy_from_slice(commands.parameters(action));
        }
        Ok(())
    }

    fn build(
        &mut self,
        commands: &Commands,
        lanes_credit: &mut Credit,
        issuer: &mut Issuer,
    ) -> bool {
        self.time_on_streams = 0.0;
        let setting = (self.streams[0], self.is_brief);
        let built =
            lanes_credit.pay_for(|| Instance::build(&self.blueprint, setting, commands, issuer));
        let Ok(instance) = built else {
            self.refused = true;
            return false;
        };
        let actions = self.variables.iter().map(|&index| commands.list[index].action);
        let arguments =
            actions.map(|action| (action, commands.parameters(&action).into())).collect();
        self.versions.insert(0, Version { instance, arguments, served: None });
        issuer.counters.graph_builds.fetch_add(1, Relaxed);
        true
    }
}

impl Version {
    /// The places among `variables` of the commands whose arguments are not this graph's.
    fn changes(&self, variables: &[usize], commands: &Commands) -> impl Iterator<Item = usize> {
        let pairs = variables.iter().zip(&self.arguments).enumerate();
        pairs.filter_map(move |(place, (&index, (action, words)))| {
            let now = &commands.list[index].action;
            (now != action || *commands.parameters(now) != **words).then_some(place)
        })
    }
}
