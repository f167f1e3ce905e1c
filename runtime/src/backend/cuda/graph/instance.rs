//! One executable graph, and the driver calls that build and patch it.

use std::ptr;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::blueprint::{Blueprint, Kind, Node, Role};
use crate::backend::cuda::command::{Action, Command, Commands, KernelCall, Test, Transfer};
use crate::backend::cuda::context::Context;
use crate::backend::cuda::driver::{Handle, cu, sys};
use crate::backend::cuda::early::{Placed, is_small};
use crate::backend::cuda::fence::EventFence;
use crate::backend::cuda::foreign::Captured;
use crate::backend::cuda::function::Origin;
use crate::backend::cuda::handles::Event;
use crate::backend::cuda::helpers::Helper;
use crate::backend::cuda::issue::Issuer;
use crate::backend::cuda::reporting::FAILED_OFFSET;
use crate::base::error::Result;
use crate::kernel::launch::Shape;
use crate::kernel::program::Reporter;
use crate::segment::StreamIndex;

const ONE_THREAD: Shape = Shape { blocks: [1; 3], threads: [1; 3], shared_bytes: 0 };

pub(super) struct Instance {
    context: &'static Context,
    /// A patch names a node of the graph that the executable was made from, so both are kept.
    graph: Handle<sys::CUgraph_st>,
    executable: Handle<sys::CUgraphExec_st>,
    launcher: Launcher,
    /// Whether its kernels are known to be brief, so that any number may be placed early.
    is_brief: bool,
    /// Whether that made a difference, or would have.
    pub depends_on_pace: bool,
    /// Whether it ends by setting the signal of the stream that launches it.
    signals: bool,
    leaves: Vec<Leaf>,
    /// The nodes of its timestamps, each with the index of its slot.
    timestamps: Vec<(Handle<sys::CUgraphNode_st>, usize)>,
    /// The handle of each test's conditional node.
    conditions: FxHashMap<usize, sys::CUgraphConditionalHandle>,
}

/// Who launches a graph, which decides how its kernels report their faults.
#[derive(Clone, Copy)]
pub(super) enum Launcher {
    Stream(StreamIndex),
    User(Reporter),
}

/// A kernel or copy node.
struct Leaf {
    raw: Handle<sys::CUgraphNode_st>,
    command: usize,
    role: Role,
}

/// A leaf's arguments.
enum Work {
    Kernel(KernelCall, SmallVec<[u64; 24]>),
    Copy(Transfer),
    Call(Captured),
}

impl Instance {
    /// One with no graph of its own yet.
    pub fn empty(context: &'static Context, launcher: Launcher, is_brief: bool) -> Self {
        Self {
            context,
            graph: Handle::null(),
            executable: Handle::null(),
            launcher,
            is_brief,
            depends_on_pace: false,
            signals: false,
            leaves: Vec::new(),
            timestamps: Vec::new(),
            conditions: FxHashMap::default(),
        }
    }

    pub fn build(
        blueprint: &Blueprint,
        (origin, is_brief): (StreamIndex, bool),
        commands: &Commands,
        issuer: &mut Issuer,
    ) -> Result<Self> {
        let mut instance = Self::empty(issuer.context, Launcher::Stream(origin), is_brief);
        // SAFETY: it writes one handle.
        unsafe { cu!(cuGraphCreate(&mut instance.graph.0, 0)) }?;
        let ends = instance.add_nodes(instance.graph.0, &[], blueprint, commands, issuer)?;
        instance.signals = issuer.features.signal
            && commands.is_short_wait()
            && ends.len() == 1
            && blueprint.nodes.last().is_some_and(|node| can_lead_signal(node, commands));
        if instance.signals {
            let flag = issuer.queues.signal_address(origin)?;
            add_kernel(
                instance.graph.0,
                &ends,
                true,
                &instance.helper_call(Helper::Signal)?,
                &[flag],
            )?;
        }
        // SAFETY: the graph is alive, and it writes one handle.
        unsafe {
            cu!(cuGraphInstantiateWithFlags(&mut instance.executable.0, instance.graph.0, 0))
        }?;
        Ok(instance)
    }

    /// Gives new arguments to the nodes of the `changed` commands, which are in order, and returns
    /// their number. Launches that are already queued keep the old ones.
    pub fn patch(
        &mut self,
        changed: &[usize],
        commands: &Commands,
        issuer: &mut Issuer,
    ) -> Result<u64> {
        let has_changed = |command| changed.binary_search(&command).is_ok();
        let mut patched = 0;
        for leaf in &self.leaves {
            let flag_changed = matches!(leaf.role, Role::Latching(test) if has_changed(test));
            if !flag_changed && !has_changed(leaf.command) {
                continue;
            }
            let (executable, node) = (self.executable.0, leaf.raw.0);
            match self.work(leaf.command, leaf.role, commands, issuer)? {
                // SAFETY: the node is of this executable's graph, and the arguments are copied.
                Work::Kernel(call, words) => with_parameters(&call, &words, |parameters| unsafe {
                    cu!(cuGraphExecKernelNodeSetParams_v2(executable, node, parameters))
                }),
                // SAFETY: as above.
                Work::Copy(transfer) => unsafe {
                    let (copy, context) = (transfer.describe(), self.context.raw());
                    cu!(cuGraphExecMemcpyNodeSetParams(executable, node, &copy, context))
                },
                // SAFETY: as above.
                Work::Call(captured) => unsafe { captured.replace(executable, node) },
            }?;
            patched += 1;
        }
        Ok(patched)
    }

    /// Launches it after the work of all of `streams`, and before their later work.
    ///
    /// # Safety
    ///
    /// Its arguments are those of commands that are safe to issue now.
    pub unsafe fn launch(
        &self,
        streams: &[StreamIndex],
        commands: &Commands,
        issuer: &mut Issuer,
    ) -> Result<()> {
        let (queues, origin, others) = (&mut issuer.queues, streams[0], &streams[1..]);
        let mut events = Vec::new();
        for (node, slot) in &self.timestamps {
            let event = Event::timed(self.context)?;
            // SAFETY: the node is of this executable's graph, and events are never destroyed.
            unsafe {
                cu!(cuGraphExecEventRecordNodeSetEvent(self.executable.0, node.0, event.raw()))
            }?;
            events.push((event, *slot));
        }
        others.iter().try_for_each(|&other| queues.join(origin, other))?;
        issuer.reporting.announce(origin, queues)?;
        let stream =
            if self.signals { queues.signalling_work(origin)? } else { queues.work(origin)? };
        // SAFETY: both handles are alive, and the caller vouches for the memory.
        unsafe { cu!(cuGraphLaunch(self.executable.0, stream.raw())) }?;
        others.iter().for_each(|&other| queues.delegate(other, origin));
        for (event, slot) in events {
            commands.time_slots[slot].get_or_init(|| EventFence::of_event(self.context, event));
        }
        Ok(())
    }

    /// In a graph of the user's, every launch has the same id, so each must first clear the mark that
    /// a failure of the last has left. Returns the nodes that the rest must follow.
    pub fn add_reset(
        &self,
        graph: sys::CUgraph,
        entry: Vec<sys::CUgraphNode>,
        commands: &Commands,
    ) -> Result<Vec<sys::CUgraphNode>> {
        let can_fail = |command: &Command| matches!(command.action, Action::Kernel(call) if matches!(call.function.origin, Origin::Generated(_)));
        let reads_mark = |it: &Command| can_fail(it) || matches!(it.action, Action::Test(_));
        let Launcher::User(reporter) = self.launcher else { return Ok(entry) };
        if !commands.list.iter().any(reads_mark) {
            return Ok(entry);
        }
        let call = self.helper_call(Helper::Fill)?;
        let words = [reporter.cell + FAILED_OFFSET, size_of::<u64>() as u64, 0, 0, 0, 0, 0, 0];
        Ok(vec![add_kernel(graph, &entry, false, &call, &words)?])
    }

    /// Adds a blueprint after the `entry` nodes, and returns the nodes that it ends in.
    pub fn add_nodes(
        &mut self,
        graph: sys::CUgraph,
        entry: &[sys::CUgraphNode],
        blueprint: &Blueprint,
        commands: &Commands,
        issuer: &mut Issuer,
    ) -> Result<Vec<sys::CUgraphNode>> {
        let mut added: Vec<(sys::CUgraphNode, Option<Placed>)> = Vec::new();
        for node in &blueprint.nodes {
            let mut after: SmallVec<[_; 4]> =
                node.after.iter().map(|&index| added[index].0).collect();
            if after.is_empty() {
                after.extend_from_slice(entry);
            }
            let role = match &node.kind {
                Kind::Leaf(role) => *role,
                Kind::Conditional(bodies) => {
                    let (raw, graphs) = self.add_conditional(graph, node, &after, commands)?;
                    for (graph, body) in graphs.into_iter().zip(bodies) {
                        self.add_nodes(graph, &[], body, commands, issuer)?;
                    }
                    added.push((raw, None));
                    continue;
                }
            };
            if let Action::Timestamp(slot) = commands.list[node.command].action {
                added.push((self.add_timestamp(graph, &after, slot)?, None));
                continue;
            }
            if role == Role::Decide {
                self.add_condition(graph, node.command)?;
            }
            let (raw, kernel) = match self.work(node.command, role, commands, issuer)? {
                Work::Copy(transfer) => (self.add_copy(graph, &after, &transfer)?, None),
                // SAFETY: the nodes are of this graph.
                Work::Call(captured) => (unsafe { captured.add_to(graph, &after) }?, None),
                Work::Kernel(call, words) => {
                    // An entry node is someone else's, and is waited for in full.
                    let before = node.after.iter().map(|&before| added[before].1);
                    let before = before.collect::<Option<SmallVec<[_; 4]>>>().unwrap_or_default();
                    let before = if issuer.features.pdl_edges { &before[..] } else { &[] };
                    let (placed, is_early) = self.place(call, before);
                    (add_kernel(graph, &after, is_early, &call, &words)?, Some(placed))
                }
            };
            self.leaves.push(Leaf { raw: Handle(raw), command: node.command, role });
            added.push((raw, kernel));
        }
        if added.is_empty() {
            // SAFETY: the graph is alive, and it writes one handle.
            unsafe { cu!(cuGraphAddEmptyNode(&mut ptr::null_mut(), graph, ptr::null(), 0)) }?;
        }
        let ends = blueprint.nodes.iter().zip(added).filter(|(node, _)| node.followers == 0);
        Ok(ends.map(|(_, (raw, _))| raw).collect())
    }

    /// Places a kernel that depends on these others, and tells whether it is early.
    fn place(&mut self, call: KernelCall, before: &[Placed]) -> (Placed, bool) {
        let placed = Placed::after_all(before, call, self.context);
        let can_be_early = !before.is_empty() && before.iter().all(|it| it.can_lead(&call));
        self.depends_on_pace |= can_be_early && !placed.is_early;
        (placed, placed.is_early || can_be_early && self.is_brief)
    }

    /// Each launch gives the node an event of its own.
    fn add_timestamp(
        &mut self,
        graph: sys::CUgraph,
        after: &[sys::CUgraphNode],
        slot: usize,
    ) -> Result<sys::CUgraphNode> {
        let (mut raw, event) = (ptr::null_mut(), Event::timed(self.context)?);
        // SAFETY: the nodes are of this graph, and it writes one handle.
        unsafe {
            cu!(cuGraphAddEventRecordNode(
                &mut raw,
                graph,
                first_of(after),
                after.len(),
                event.raw()
            ))
        }?;
        self.timestamps.push((Handle(raw), slot));
        Ok(raw)
    }

    fn helper_call(&self, helper: Helper) -> Result<KernelCall> {
        Ok(KernelCall { function: self.context.helper(helper)?, shape: ONE_THREAD, words: 0 })
    }

    fn add_condition(&mut self, graph: sys::CUgraph, test: usize) -> Result<()> {
        let handle = self.conditions.entry(test).or_default();
        // SAFETY: the graph is alive, and it writes one handle. A kernel sets the value before
        // each entry, so it needs no default.
        unsafe { cu!(cuGraphConditionalHandleCreate(handle, graph, self.context.raw(), 0, 0)) }
    }

    /// Returns the node and its empty bodies, which it owns.
    fn add_conditional(
        &self,
        graph: sys::CUgraph,
        node: &Node,
        after: &[sys::CUgraphNode],
        commands: &Commands,
    ) -> Result<(sys::CUgraphNode, Vec<sys::CUgraph>)> {
        use sys::{CU_GRAPH_COND_TYPE_IF, CU_GRAPH_COND_TYPE_WHILE};
        let test = test_of(commands, node.command);
        let size = 1 + usize::from(test.otherwise < test.end);
        let mut raw = ptr::null_mut();
        let mut parameters = sys::CUgraphNodeParams::new(sys::CUDA_CONDITIONAL_NODE_PARAMS {
            handle: self.conditions[&node.command],
            type_: if test.repeats { CU_GRAPH_COND_TYPE_WHILE } else { CU_GRAPH_COND_TYPE_IF },
            size: size as u32,
            phGraph_out: ptr::null_mut(),
            ctx: self.context.raw(),
        });
        // SAFETY: the nodes are of this graph. On success it points at an array of `size` graphs.
        unsafe {
            let (count, after) = (after.len(), first_of(after));
            cu!(cuGraphAddNode_v2(&mut raw, graph, after, ptr::null(), count, &mut parameters))?;
            let bodies = parameters.conditional.phGraph_out;
            Ok((raw, std::slice::from_raw_parts(bodies, size).to_vec()))
        }
    }

    fn add_copy(
        &self,
        graph: sys::CUgraph,
        after: &[sys::CUgraphNode],
        transfer: &Transfer,
    ) -> Result<sys::CUgraphNode> {
        let (mut raw, copy, context) = (ptr::null_mut(), transfer.describe(), self.context.raw());
        // SAFETY: the nodes are of this graph, and it writes one handle.
        unsafe {
            cu!(cuGraphAddMemcpyNode(&mut raw, graph, first_of(after), after.len(), &copy, context))
        }?;
        Ok(raw)
    }

    fn work(
        &self,
        index: usize,
        role: Role,
        commands: &Commands,
        issuer: &mut Issuer,
    ) -> Result<Work> {
        let flag = |test| test_of(commands, test).flag.address;
        let Command { owner, number, .. } = commands.list[index];
        let reporter = match self.launcher {
            Launcher::Stream(origin) => issuer.reporting.in_graph(owner, number, origin)?,
            Launcher::User(reporter) => reporter,
        };
        let mut latch = |test: usize| issuer.reporting.cell(commands.list[test].stream);
        let helper =
            |helper, words: &[u64]| Ok(Work::Kernel(self.helper_call(helper)?, words.into()));
        let (guard, latch) = match role {
            Role::Plain => (0, 0),
            Role::Guarded(test) => (latch(test)?, 0),
            Role::Latching(test) => (flag(test), latch(test)?),
            Role::Latch => return helper(Helper::Latch, &[flag(index), latch(index)?]),
            Role::Decide | Role::DecideAgain => {
                let Test { trips, counter, .. } = test_of(commands, index);
                let trips = if role == Role::Decide { 0 } else { trips.into() };
                let (condition, counting) =
                    ([self.conditions[&index], flag(index)], [trips, counter]);
                return helper(
                    Helper::Decide,
                    &[&condition[..], &reporter.words(), &counting].concat(),
                );
            }
        };
        match &commands.list[index].action {
            action @ Action::Kernel(call) => {
                let mut words = SmallVec::from(commands.parameters(action));
                call.function.set_reporter(&mut words, reporter);
                call.function.set_guard(&mut words, guard, latch);
                Ok(Work::Kernel(*call, words))
            }
            action @ Action::Call(call) => {
                // SAFETY: graphs are built and patched only while their commands are submitted.
                unsafe { issuer.capture(*call, commands.parameters(action)) }.map(Work::Call)
            }
            Action::Transfer(transfer) => Ok(Work::Copy(*transfer)),
            action => unreachable!("{action:?} is never planned as a node"),
        }
    }
}

/// Whether a kernel after this node would be placed while it runs, and so would end with it.
fn can_lead_signal(node: &Node, commands: &Commands) -> bool {
    matches!(commands.list[node.command].action,
        Action::Kernel(call) if call.function.cooperates() && is_small(call.shape))
}

fn add_kernel(
    graph: sys::CUgraph,
    after: &[sys::CUgraphNode],
    is_early: bool,
    call: &KernelCall,
    words: &[u64],
) -> Result<sys::CUgraphNode> {
    let (mut raw, in_full) = (ptr::null_mut(), if is_early { &[] } else { after });
    // SAFETY: the nodes are of this graph, the arguments are copied, and it writes one handle.
    with_parameters(call, words, |parameters| unsafe {
        cu!(cuGraphAddKernelNode_v2(&mut raw, graph, first_of(in_full), in_full.len(), parameters))
    })?;
    for before in &after[in_full.len()..] {
        let edge = sys::CUgraphEdgeData {
            from_port: sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
            to_port: 0,
            type_: sys::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
            reserved: [0; 5],
        };
        // SAFETY: both are kernel nodes of this graph.
        unsafe { cu!(cuGraphAddDependencies_v2(graph, before, &raw, &edge, 1)) }?;
    }
    Ok(raw)
}

fn with_parameters(
    call: &KernelCall,
    words: &[u64],
    action: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> Result<()>,
) -> Result<()> {
    let (Shape { blocks, threads, shared_bytes }, mut pointers) = (call.shape, SmallVec::new());
    call.function.point_at(words, &mut pointers);
    action(&sys::CUDA_KERNEL_NODE_PARAMS {
        func: call.function.raw(),
        gridDimX: blocks[0],
        gridDimY: blocks[1],
        gridDimZ: blocks[2],
        blockDimX: threads[0],
        blockDimY: threads[1],
        blockDimZ: threads[2],
        sharedMemBytes: shared_bytes,
        kernelParams: pointers.as_mut_ptr(),
        extra: ptr::null_mut(),
        kern: ptr::null_mut(),
        ctx: ptr::null_mut(),
    })
}

/// The driver wants null for an empty list.
fn first_of(nodes: &[sys::CUgraphNode]) -> *const sys::CUgraphNode {
    nodes.first().map_or(ptr::null(), |_| nodes.as_ptr())
}

fn test_of(commands: &Commands, index: usize) -> Test {
    match commands.list[index].action {
        Action::Test(test) => test,
        action => unreachable!("{action:?} is not a test"),
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: neither handle is used again, and the driver lets a running graph finish.
        self.context.clean_up(|| unsafe {
            if !self.executable.0.is_null() {
                let _ = cu!(cuGraphExecDestroy(self.executable.0));
            }
            if self.graph.0.is_null() { Ok(()) } else { cu!(cuGraphDestroy(self.graph.0)) }
        });
    }
}
