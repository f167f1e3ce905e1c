//! The items of a `for` loop, as functions of the trip's number.

use super::Modeller;
use super::handles::Ring;
use super::lists::List;
use super::numbers::{Bounds, ONE, ZERO, and, binary, div_ceil, plus};
use super::target::Target;
use crate::order::ir::{self, Cond, Operator, StreamId};
use crate::pipeline::syntax::alias::Take;
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::syntax::source::Adaptor;
use crate::pipeline::tree::{Chunk, Items, Number, Visit};

pub enum Trips<'t> {
    /// `start + position`, while that is below `end`.
    Numbers {
        variable: Option<BindingId>,
        start: ir::Expr,
        end: Option<ir::Expr>,
    },
    /// Ranges of `size` that tile `0..len`: a variable's value, or windows on a list.
    Tiles {
        of: Tiled<'t>,
        len: ir::Expr,
        size: ir::Expr,
    },
    Elements {
        list: Target,
        len: ir::Expr,
        aliases: &'t [(BindingId, Take)],
    },
    /// The streams of a pool.
    Pooled {
        variable: Option<BindingId>,
        stream: StreamId,
        len: ir::Expr,
    },
    /// The elements of a ring.
    Handles {
        variable: Option<BindingId>,
        ring: Ring,
        len: ir::Expr,
    },
    /// The events of a list, or the rows of a grid.
    Listed {
        variable: Option<BindingId>,
        list: List,
        len: ir::Expr,
    },
    Zip(Box<Self>, Box<Self>),
    /// The inner items, of which there are `len`, again and again.
    Cycle {
        inner: Box<Self>,
        len: ir::Expr,
    },
    /// The inner items at `offset + position * stride`, or backwards from `offset`.
    Mapped {
        inner: Box<Self>,
        offset: ir::Expr,
        stride: ir::Expr,
        len: Option<ir::Expr>,
        is_reversed: bool,
    },
    Opaque {
        is_slight: bool,
    },
}

pub enum Tiled<'t> {
    Range(Option<BindingId>),
    List(Target, &'t [(BindingId, Take)]),
}

fn times(a: &ir::Expr, b: &ir::Expr) -> ir::Expr {
    binary(Operator::Mul, a.clone(), b.clone())
}

impl Trips<'_> {
    /// Whether there is an item at a position, given that there were all those before it.
    pub fn guard(&self, position: &ir::Expr) -> Cond {
        let below = |len| Cond::Less(position.clone(), len);
        match self {
            Self::Numbers { start, end: Some(end), .. } => {
                Cond::Less(binary(Operator::Add, start.clone(), position.clone()), end.clone())
            }
            Self::Numbers { end: None, .. } => Cond::Const(true),
            Self::Tiles { len, size, .. } => Cond::Less(times(position, size), len.clone()),
            Self::Elements { len, .. }
            | Self::Handles { len, .. }
            | Self::Listed { len, .. }
            | Self::Pooled { len, .. } => below(len.clone()),
            Self::Zip(a, b) => and(a.guard(position), b.guard(position)),
            Self::Mapped { is_reversed: true, len, .. } => len.clone().map_or(Cond::Unknown, below),
            Self::Mapped { inner, len, .. } => and(
                inner.guard(&self.inner_position(position)),
                len.clone().map_or(Cond::Const(true), below),
            ),
            Self::Cycle { len, .. } => Cond::Less(ZERO, len.clone()),
            Self::Opaque { .. } => Cond::Unknown,
        }
    }

    fn inner_position(&self, position: &ir::Expr) -> ir::Expr {
        let Self::Mapped { offset, stride, is_reversed, .. } = self else {
            return position.clone();
        };
        binary(
            if *is_reversed { Operator::Sub } else { Operator::Add },
            offset.clone(),
            times(position, stride),
        )
    }

    /// The number of items, if that is positive; it may be negative where there are none.
    fn len(&self) -> Option<ir::Expr> {
        let least = |a: ir::Expr, b| binary(Operator::Min, a, b);
        match self {
            Self::Numbers { start, end, .. } => {
                Some(binary(Operator::Sub, end.clone()?, start.clone()))
            }
            Self::Tiles { len, size, .. } => Some(div_ceil(len.clone(), size.clone())),
            Self::Elements { len, .. }
            | Self::Handles { len, .. }
            | Self::Listed { len, .. }
            | Self::Pooled { len, .. } => Some(len.clone()),
            Self::Zip(a, b) if matches!(**a, Self::Numbers { end: None, .. }) => b.len(),
            Self::Zip(a, b) => Some(least(a.len()?, b.len()?)),
            Self::Mapped { is_reversed: true, len, .. } => len.clone(),
            Self::Mapped { inner, offset, stride, len, .. } => {
                let rest = binary(Operator::Sub, inner.len()?, offset.clone());
                let all = if *stride == ONE { rest } else { div_ceil(rest, stride.clone()) };
                Some(len.iter().cloned().fold(all, least))
            }
            Self::Opaque { .. } | Self::Cycle { .. } => None,
        }
    }

    pub fn runs_host_code(&self) -> bool {
        match self {
            Self::Opaque { is_slight } => !is_slight,
            Self::Zip(a, b) => a.runs_host_code() || b.runs_host_code(),
            Self::Mapped { inner, .. } | Self::Cycle { inner, .. } => inner.runs_host_code(),
            _ => false,
        }
    }
}

impl Modeller<'_> {
    /// Evaluates a loop's header.
    pub(super) fn trips<'t>(&mut self, items: &'t Items) -> Trips<'t> {
        match items {
            Items::Range { variable, start, end, is_closed, .. } => Trips::Numbers {
                variable: *variable,
                start: self.fixed_number(start),
                end: end.as_ref().map(|end| plus(self.fixed_number(end), (*is_closed).into())),
            },
            Items::Chunks { variable, len, size, .. } => {
                let (len, size) = (self.fixed_number(len), self.size(size));
                self.fail_if(and(Cond::Less(size.clone(), ONE), Cond::Less(ZERO, len.clone())));
                Trips::Tiles { of: Tiled::Range(*variable), len, size }
            }
            Items::Elements { list, size, aliases, .. } => {
                let list = self.target(list, true);
                // The body may point the list's name elsewhere.
                let len = self.snapshot(list.len());
                let Some(size) = size else { return Trips::Elements { list, len, aliases } };
                let size = self.size(size);
                self.fail_if(Cond::Less(size.clone(), ONE));
                Trips::Tiles { len, of: Tiled::List(list, aliases), size }
            }
            Items::Counted { list, len, .. } => {
                self.host(list);
                let end = match len {
                    Some(len) => self.fixed_number(len),
                    None => self.unknown(true),
                };
                Trips::Numbers { variable: None, start: ZERO, end: Some(end) }
            }
            Items::Handles { variable, ring, visit: Visit::List { .. } } => {
                let list = self.list(ring);
                let len = list.len().unwrap_or_else(|| self.unknown(true));
                Trips::Listed { variable: *variable, list, len: self.snapshot(len) }
            }
            Items::Handles { variable, ring, visit: Visit::Pool }
                if let Some(&pool) = self.pools.get(&ring.variable) =>
            {
                let len = self.snapshot(ir::Expr::Var(pool.len));
                Trips::Pooled { variable: *variable, stream: pool.one, len }
            }
            // One trip stands for all of them.
            Items::Handles { variable, ring, visit: Visit::WholePool { forks } }
                if let Some(&pool) = self.pools.get(&ring.variable) =>
            {
                let ring = Ring::of_pool(if *forks { pool.every } else { pool.all }, None);
                Trips::Handles { variable: *variable, ring, len: ONE }
            }
            Items::Handles { variable, ring: written, visit } => {
                let mut ring = self.fixed_ring(written);
                let len = ir::Expr::Const(ring.len as i64);
                if matches!(visit, Visit::ByValue) && !written.is_stream {
                    ring = self.copied(&ring);
                }
                Trips::Handles { variable: *variable, ring, len }
            }
            Items::Zip(a, b, _) => Trips::Zip(Box::new(self.trips(a)), Box::new(self.trips(b))),
            Items::Enumerate(variable, inner, _) => {
                let counter = Trips::Numbers { variable: *variable, start: ZERO, end: None };
                Trips::Zip(Box::new(counter), Box::new(self.trips(inner)))
            }
            Items::Cycle(inner, _) => {
                let inner = Box::new(self.trips(inner));
                let len = inner.len().unwrap_or_else(|| self.unknown(true));
                Trips::Cycle { inner, len: self.snapshot(len) }
            }
            Items::Rev(inner, _) => {
                let inner = Box::new(self.trips(inner));
                let len = inner.len().unwrap_or_else(|| self.unknown(true));
                let len = self.snapshot(len);
                Trips::Mapped {
                    inner,
                    offset: plus(len.clone(), -1),
                    stride: ONE,
                    len: Some(len),
                    is_reversed: true,
                }
            }
            Items::Adapted(adaptor, inner, count, _) => {
                let (inner, count) = (Box::new(self.trips(inner)), self.fixed_number(count));
                let (offset, stride, len) = match adaptor {
                    Adaptor::Skip => (count, ONE, None),
                    Adaptor::Take => (ZERO, ONE, Some(count)),
                    Adaptor::StepBy => {
                        self.fail_if(Cond::Less(count.clone(), ONE));
                        (ZERO, count, None)
                    }
                };
                Trips::Mapped { inner, offset, stride, len, is_reversed: false }
            }
            Items::Opaque { code, is_slight } => {
                self.host(code);
                Trips::Opaque { is_slight: *is_slight }
            }
        }
    }

    /// The size of a tile. The solver does best with a difference if it has a variable of its own.
    fn size(&mut self, size: &Number) -> ir::Expr {
        let value = self.fixed_number(size);
        if self.is_natural(&value) {
            return value;
        }
        let id = self.new_variable(true, true);
        self.push(ir::Op::Let(id, Some(value)));
        ir::Expr::Var(id)
    }

    /// Gives values to the variables of the item at a position.
    pub(super) fn take_item(&mut self, trips: &Trips, position: ir::Expr) {
        match trips {
            Trips::Numbers { variable: Some(id), start, .. } => {
                self.set(*id, Some(binary(Operator::Add, start.clone(), position)))
            }
            Trips::Tiles { of, len, size } => {
                self.fail_if(Cond::Less(size.clone(), ONE));
                let end =
                    binary(Operator::Min, times(&plus(position.clone(), 1), size), len.clone());
                let bounds = Bounds { start: times(&position, size), end: Some(end) };
                match of {
                    Tiled::Range(id) => self
                        .values
                        .ranges
                        .extend(id.map(|variable| (Chunk { variable, part: None }, bounds))),
                    Tiled::List(list, aliases) => self.alias(aliases, &list.clone().narrow(bounds)),
                }
            }
            Trips::Elements { list, aliases, .. } => {
                self.alias(aliases, &list.clone().element(position))
            }
            Trips::Handles { variable: Some(id), ring, .. } => {
                self.rings.insert(*id, ring.clone().element(position, ring.len));
            }
            Trips::Pooled { variable: Some(id), stream, .. } => {
                self.rings.insert(*id, Ring::of_pool(*stream, Some(position)));
            }
            Trips::Listed { variable: Some(id), list, .. } => {
                self.take_from_list(*id, list, position)
            }
            Trips::Zip(a, b) => {
                self.take_item(a, position.clone());
                self.take_item(b, position);
            }
            Trips::Cycle { inner, len } => {
                self.take_item(inner, binary(Operator::Rem, position, len.clone()))
            }
            Trips::Mapped { inner, .. } => self.take_item(inner, trips.inner_position(&position)),
            Trips::Numbers { .. }
            | Trips::Handles { .. }
            | Trips::Pooled { .. }
            | Trips::Listed { .. }
            | Trips::Opaque { .. } => {}
        }
    }
}
