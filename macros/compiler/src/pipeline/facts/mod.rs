//! Finds out what each variable is to the proof, before the tree is built.

pub mod alike;
mod buffers;
pub mod callee;
mod collect;
mod depths;
pub mod effects;
pub mod effort;
mod events;
mod gpus;
pub mod inert;
mod numbers;
mod pools;
pub mod recordable;
pub mod segment;
mod spelling;
mod untraced;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use syn::{Expr, ItemFn};

use self::depths::Depths;
pub use self::events::Repeated;
pub use self::gpus::GpuSource;
pub use self::numbers::comparison_text;
use crate::pipeline::syntax::form::{
    Command, Receiver, Term, Verb, any_part, call_of, is_key, method_of, results,
};
use crate::pipeline::syntax::names::{Binding, BindingId, bare, mentions, variable};
use crate::pipeline::syntax::parameter::{Parameter, parameters};
use crate::pipeline::syntax::path::{Hop, Mark, Path, Segment, Shape, may_overlap};
use crate::pipeline::tree::{Key, KeyPart, Length};

#[derive(Default)]
pub struct Facts {
    /// The macro picks the streams.
    pub is_auto: bool,
    pub parameters: FxHashMap<BindingId, Parameter>,
    pub gpus: Vec<GpuSource>,
    /// The variables that are another name for one of `gpus`.
    pub gpu_aliases: FxHashMap<BindingId, usize>,
    /// How many steps the source has.
    pub steps: usize,
    pub depths: Depths,
    /// The lengths of the variables that are visibly arrays.
    pub arrays: FxHashMap<BindingId, i64>,
    /// Streams and events.
    pub handles: FxHashMap<BindingId, Handle>,
    /// The lists of streams that are made whole, each with the length that it seems to have.
    pub counted: FxHashMap<BindingId, Expr>,
    /// The lists that streams are pushed on, each with the first `gpu.stream()` that is.
    pub growing: FxHashMap<BindingId, Expr>,
    /// For each variable that steps reach memory through, the ways that they take.
    pub roots: FxHashMap<BindingId, BTreeMap<Shape, Leaf>>,
    pub aliases: FxHashMap<BindingId, Alias>,
    /// The `mut` parameters that are references, and so can be pointed elsewhere.
    pub pointers: FxHashSet<BindingId>,
    /// The variables that only steps use, so that nothing can notice when they are dropped.
    pub temporaries: FxHashSet<BindingId>,
    /// The variables that an `if` or a `match` picks among to write.
    pub picked: FxHashSet<BindingId>,
    pub has_closures: bool,
    /// `closures` has rewritten some call.
    pub calls_twins: bool,
    /// The variables that seem to be collections other than lists, such as maps.
    pub others: FxHashSet<BindingId>,
    /// The items of loops that seem to be references. As an index, one can only be a map's key.
    pub lent_items: FxHashSet<BindingId>,
    /// The untraced roots that seem to be lists or tuples of references.
    pub holders: FxHashSet<BindingId>,
    /// The roots that take part in a `swap`.
    pub swapped: FxHashSet<BindingId>,
    /// The variables that a `let` gives the result of a call.
    pub results: FxHashSet<BindingId>,
    /// Those that it gives a literal, a cast, or what an operator computes.
    pub computed: FxHashSet<BindingId>,
    /// Variables that hold a range.
    pub ranges: FxHashSet<BindingId>,
    /// Variables that hold the array that `split` returns.
    pub splits: FxHashSet<BindingId>,
    /// The variables that an index depends on, and whether each is known to be a `usize`.
    pub numbers: FxHashMap<BindingId, bool>,
    /// Every variable that is named in what the proof takes for a `usize`.
    pub index_inputs: FxHashSet<BindingId>,
    /// The fields that an index depends on.
    pub number_fields: FxHashSet<Key>,
    /// Variables that are integers because they count.
    pub counters: FxHashSet<BindingId>,
    /// Variables that are tested as `bool`s.
    pub flags: FxHashSet<BindingId>,
    /// Every variable whose value or fields the proof may reason about.
    pub watched: FxHashSet<BindingId>,
    /// The lengths that an index or a test depends on.
    pub lengths: FxHashSet<Key>,
    /// The values that are tested, and need be no integers.
    pub tested: FxHashSet<Key>,
    /// The comparisons that are written more than once.
    pub repeated: FxHashSet<String>,
    /// The local roots that may be references, each with the roots that it could have come from.
    pub untraced: FxHashMap<BindingId, Vec<BindingId>>,
    /// Those of them that can be no untraced variable of another family, each with its family's first member.
    pub apart: BTreeMap<BindingId, BindingId>,
    /// Every variable that one of those could have come from.
    pub lenders: FxHashSet<BindingId>,
}

/// Any number of streams take turns on this many, which is as many as the hardware has queues.
pub const POOL: usize = 8;

/// A stream or event, or a ring of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle {
    pub is_stream: bool,
    pub ring: Option<Length>,
    /// The length of each element, if the elements are rings themselves.
    pub row: Option<Length>,
}

impl Handle {
    pub fn lone(is_stream: bool) -> Self {
        Self { is_stream, ring: None, row: None }
    }

    pub const EVENT_LIST: Self = Self { is_stream: false, ring: Some(Length::List), row: None };

    pub const STREAM_LIST: Self =
        Self { is_stream: true, ring: Some(Length::Pool(POOL)), row: None };

    /// Whether it is a `Vec` of events, or a grid of such `Vec`s.
    pub fn is_list(self) -> bool {
        self.ring == Some(Length::List)
    }

    pub fn element(self) -> Option<Self> {
        self.ring.map(|_| Self { ring: self.row, row: None, ..self })
    }

    /// How many streams or events it is to the proof.
    pub fn count(self) -> usize {
        let len = |level| match level {
            Some(Length::Fixed(len) | Length::Pool(len)) => len,
            Some(Length::List) | None => 1,
        };
        len(self.ring).saturating_mul(len(self.row))
    }
}

/// What a step finds at the end of a path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leaf {
    /// Anything that holds buffers, as `run` takes.
    Whole,
    Buffer,
}

#[derive(Clone)]
pub struct Alias {
    pub root: BindingId,
    pub shape: Shape,
    /// The variable that it is borrowed through.
    pub parent: BindingId,
    /// Nothing can be written through it.
    pub shared: bool,
    /// Only the spelling of a parameter's type says that it is a reference.
    pub is_presumed: bool,
}

impl Facts {
    pub fn of(function: &ItemFn, bindings: &[Binding], is_auto: bool) -> Self {
        let mut facts = Self { is_auto, parameters: parameters(&function.sig), ..Self::default() };
        facts.depths = Depths::of(function);
        facts.arrays.extend(facts.parameters.iter().filter_map(|(id, it)| Some((*id, it.array?))));
        let ranges = facts.parameters.iter().filter(|(_, parameter)| parameter.is_range());
        facts.ranges = ranges.map(|(id, _)| *id).collect();
        let references = facts.parameters.iter().filter(|(_, it)| it.reference.is_some());
        facts.pointers =
            references.map(|(id, _)| *id).filter(|id| bindings[id.0].changeable).collect();
        gpus::find(&mut facts, function, bindings);
        let mut notes = collect::collect(&mut facts, &function.block, bindings);
        // A list of streams may have to be found before the events that are recorded on them.
        for _ in 0..2 {
            if notes.has_late_handles {
                facts.steps = 0;
                notes = collect::collect(&mut facts, &function.block, bindings);
            }
        }
        buffers::find(&mut facts, &notes);
        buffers::find_temporaries(&mut facts, &notes, bindings);
        numbers::find(&mut facts, &notes, bindings);
        untraced::find(&mut facts, &notes, &function.block, bindings);
        facts
    }

    /// The variables that only the expansion may name.
    pub fn hidden(&self) -> FxHashSet<BindingId> {
        let memory = self.roots.keys().chain(self.aliases.keys());
        memory.chain(self.handles.keys()).chain(&self.watched).copied().collect()
    }

    /// The key of a path's leading fields.
    pub fn key(path: &Path) -> Key {
        Key {
            variable: path.base,
            path: path.leading_fields().into_iter().map(KeyPart::Field).collect(),
        }
    }

    pub fn command<'a>(&self, expr: &'a Expr) -> Option<Command<'a>> {
        let Expr::MethodCall(call) = bare(expr) else { return None };
        let verb = Verb::named(&call.method.to_string())?;
        let receiver = match self.gpu(&call.receiver) {
            Some(gpu) => Receiver::Gpu(gpu),
            None => match self.handle(&call.receiver)? {
                Handle { ring: Some(_), .. } => return None,
                Handle { is_stream: true, .. } if !verb.creates() && verb != Verb::IsReady => {
                    Receiver::Stream
                }
                Handle { is_stream: false, .. } if matches!(verb, Verb::Sync | Verb::IsReady) => {
                    Receiver::Event
                }
                _ => return None,
            },
        };
        let is_no_event = |it: &Expr| self.handle(it).is_none() && !self.has_commands(it);
        let is_for_pending = verb == Verb::Wait && call.args.first().is_some_and(is_no_event);
        Some(Command {
            verb: if is_for_pending { Verb::WaitPending } else { verb },
            receiver,
            call,
        })
    }

    /// Whether an expression holds a command, or names a stream or an event.
    pub fn has_commands(&self, expr: &Expr) -> bool {
        any_part(expr, |part| {
            self.command(part).is_some()
                || variable(part).is_some_and(|id| self.handles.contains_key(&id))
        })
    }

    /// Whether all of the function's steps are sure to be on one stream.
    pub fn has_one_stream(&self) -> bool {
        let streams = self.handles.values().filter(|it| it.is_stream).map(|it| it.count());
        !self.is_auto && streams.sum::<usize>() <= 1
    }

    /// Whether an expression names no untraced variable.
    fn is_traced(&self, expr: &Expr) -> bool {
        mentions(expr).iter().all(|id| !self.untraced.contains_key(id))
    }

    /// The stream, event or ring that an expression evaluates to.
    pub fn handle(&self, expr: &Expr) -> Option<Handle> {
        let ring = |first: &Expr, len| match self.handle(first)? {
            one @ Handle { ring: None, .. } => {
                Some(Handle { ring: Some(Length::Fixed(len)), ..one })
            }
            Handle { is_stream: false, ring: row @ Some(Length::Fixed(_)), row: None } => {
                Some(Handle { is_stream: false, ring: Some(Length::Fixed(len)), row })
            }
            _ => None,
        };
        match bare(expr) {
            Expr::Path(_) => self.handles.get(&variable(expr)?).copied(),
            _ if self.pool(expr).is_some() => Some(Handle::STREAM_LIST),
            Expr::MethodCall(_) => match self.command(expr)?.verb {
                Verb::Stream | Verb::StreamWith => Some(Handle::lone(true)),
                Verb::Event | Verb::Record => Some(Handle::lone(false)),
                _ => None,
            },
            Expr::Call(_) => {
                let event = self.handle(&call_of(expr, "Some", 1)?.args[0]);
                event.filter(|it| *it == Handle::lone(false))
            }
            Expr::Macro(_) => {
                let list = Repeated::of(expr)?;
                list.handle().filter(|_| self.handle(&list.value) == Some(Handle::lone(false)))
            }
            Expr::Array(array) => ring(array.elems.first()?, array.elems.len()),
            Expr::Repeat(repeat) => {
                ring(&repeat.expr, self.depths.value(&repeat.len)?.try_into().ok()?)
            }
            Expr::Reference(reference) => self.handle(&reference.expr),
            Expr::If(_) | Expr::Match(_) | Expr::Block(_) => {
                results(expr).into_iter().find_map(|result| self.handle(result))
            }
            other => {
                let path = Path::of(other)?;
                let mut handle = *self.handles.get(&path.base)?;
                for hop in path.hops {
                    match hop {
                        Hop::Deref => {}
                        Hop::Index(index) if !self.is_range(index) => handle = handle.element()?,
                        _ => return None,
                    }
                }
                Some(handle)
            }
        }
    }

    /// Whether `map[key]` seems to look in a map.
    pub fn is_keyed(&self, map: &Expr, key: &Expr) -> bool {
        let is_reference = |id| self.parameters.get(&id).is_some_and(|it| it.reference.is_some());
        is_key(key)
            || variable(key).is_some_and(|id| is_reference(id) || self.lent_items.contains(&id))
            || variable(map).is_some_and(|id| self.others.contains(&id))
    }

    /// Whether only a function's signature says what a value is.
    pub fn is_result(&self, value: &Expr) -> bool {
        match (bare(value), Term::of(value)) {
            (_, Term::Variable(id)) => self.results.contains(&id),
            (Expr::Try(tried), _) => self.is_result(&tried.expr),
            (Expr::Call(_), Term::Opaque) => true,
            (Expr::MethodCall(call), Term::Opaque) => {
                !effort::is_number_method(&call.method.to_string())
            }
            _ => false,
        }
    }

    /// Whether a value with no mark may be a reference that host code has found.
    pub fn may_be_reference(&self, value: &Expr) -> bool {
        let is_local = |id: BindingId| {
            !(self.parameters.contains_key(&id)
                || self.computed.contains(&id)
                || self.counters.contains(&id)
                || self.numbers.contains_key(&id))
        };
        variable(value).map_or_else(|| self.is_result(value), is_local)
    }

    /// Whether an index is visibly a range.
    pub fn is_range(&self, index: &Expr) -> bool {
        match bare(index) {
            Expr::Range(_) => true,
            Expr::Index(part) => variable(&part.expr).is_some_and(|id| self.splits.contains(&id)),
            other => match method_of(other, "clone", 0) {
                // An integer is `Copy`, so nobody clones one.
                Some(_) => true,
                None => variable(other).is_some_and(|id| self.ranges.contains(&id)),
            },
        }
    }

    /// The segments that a path adds to its variable's own shape.
    pub fn segments(&self, path: &Path) -> Shape {
        let segment = |hop: &Hop| match hop {
            Hop::Field(member) => {
                Some(Segment::Field(crate::pipeline::syntax::names::field_name(member)))
            }
            Hop::Index(index) => (!self.is_range(index)).then_some(Segment::Element),
            Hop::Deref => None,
        };
        path.hops.iter().filter_map(segment).collect()
    }

    /// The variable that a path starts from once aliases are followed, and the way from there.
    pub fn shape(&self, path: &Path) -> (BindingId, Shape) {
        let segments = self.segments(path);
        match self.aliases.get(&path.base) {
            Some(alias) => (alias.root, [alias.shape.clone(), segments].concat()),
            None => (path.base, segments),
        }
    }

    fn any_leaf(&self, root: BindingId, test: impl Fn(&Shape, Leaf) -> bool) -> bool {
        let mut leaves = self.roots.get(&root).into_iter().flatten();
        leaves.any(|(shape, leaf)| test(shape, *leaf))
    }

    pub fn is_buffer(&self, root: BindingId, shape: &[Segment]) -> bool {
        self.roots.get(&root).and_then(|leaves| leaves.get(shape)) == Some(&Leaf::Buffer)
    }

    /// Whether this is passed whole, and no step's path looks into it.
    pub fn is_whole(&self, root: BindingId, shape: &[Segment]) -> bool {
        self.leads_to_leaf(root, shape)
            && !self.is_buffer(root, shape)
            && !self.any_leaf(root, |leaf, _| leaf.len() > shape.len() && leaf.starts_with(shape))
    }

    /// Whether a step's path goes through or ends at this one.
    pub fn leads_to_leaf(&self, root: BindingId, shape: &[Segment]) -> bool {
        self.any_leaf(root, |leaf, _| leaf.starts_with(shape))
    }

    /// Whether rustc confirms, at some step, that this is a buffer or a list.
    pub fn is_sequence(&self, root: BindingId, shape: &[Segment]) -> bool {
        self.is_buffer(root, shape)
            || self.leads_to_leaf(root, &[shape, &[Segment::Element]].concat())
    }

    /// Whether a path could overlap memory that some step uses.
    pub fn touches(&self, path: &Path) -> bool {
        let (root, shape) = self.shape(path);
        self.any_leaf(root, |leaf, _| may_overlap(leaf, &shape))
    }

    /// Whether a path ends among a buffer's elements, which are `Copy`.
    pub fn is_within_buffer(&self, path: &Path) -> bool {
        let (root, shape) = self.shape(path);
        (0..shape.len()).any(|len| self.is_buffer(root, &shape[..len]))
    }

    /// Whether `path.len()` reads no memory that a step uses.
    pub fn has_free_len(&self, path: &Path) -> bool {
        let (root, shape) = self.shape(path);
        self.is_sequence(root, &shape)
    }

    /// The length of a path that is a whole array or ring.
    pub fn fixed_len(&self, path: &Path) -> Option<i64> {
        let ring = self.handles.get(&path.base).and_then(|handle| handle.ring);
        let ring = if let Some(Length::Fixed(len)) = ring { Some(len as i64) } else { None };
        let len = ring.or(self.arrays.get(&path.base).copied());
        len.filter(|_| path.hops.is_empty())
    }

    /// Whether a variable is visibly a reference, and if so whether it is `&mut`.
    pub fn reference(&self, id: BindingId) -> Option<bool> {
        match self.aliases.get(&id) {
            Some(alias) => Some(!alias.shared),
            None => self.parameters.get(&id)?.reference,
        }
    }

    /// The place that an operand of `swap` names: `&mut x`, or a `&mut` parameter.
    pub fn swap_operand<'a>(&self, expr: &'a Expr) -> Option<&'a Expr> {
        match Mark::of(expr) {
            Some(mark) => Some(mark.place).filter(|it| mark.mutable && Path::of(it).is_some()),
            None => (self.reference(variable(expr)?) == Some(true)).then_some(expr),
        }
    }
}
