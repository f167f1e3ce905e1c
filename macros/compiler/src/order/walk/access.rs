//! Checks each use of memory against the accesses that may be unfinished.

use std::rc::Rc;

use super::waits::finish;
use super::{Here, Purpose, Walker};
use crate::order::ir::{Access, AccessId, Memory, Mode, Slot, StreamId};
use crate::order::math::{Atom, Facts, Term};
use crate::order::report::{Earlier, Fault, FaultKind, Fix, Proviso};
use crate::order::state::{Holder, Mark, MarkId, Origin, Region, Route, Segment, World};

/// The later of two accesses.
pub struct Use<'a> {
    pub here: Here,
    /// A return has none.
    pub access: Option<AccessId>,
    pub mode: Mode,
    pub region: &'a Region,
    pub stream: Option<StreamId>,
}

/// Who must be ordered after an earlier access, unless a proviso holds.
#[derive(Clone, Copy)]
pub struct Duty {
    pub holder: Holder,
    pub unless: Option<Proviso>,
    /// The run time can supply the order, so its absence is an exposure and no fault.
    pub is_deferred: bool,
}

impl Duty {
    /// The duty of `holder` if the memory is on one `side`, or `None` if it is known not to be.
    pub fn if_on(side: Memory, memory: Option<Memory>, holder: Holder) -> Option<Self> {
        let otherwise = if side == Memory::Host { Proviso::OnDevice } else { Proviso::OnHost };
        match memory {
            None => Self::unless(otherwise, holder),
            Some(memory) => Self::always(holder).filter(|_| memory == side),
        }
    }

    fn always(holder: Holder) -> Option<Self> {
        Some(Self { holder, unless: None, is_deferred: false })
    }

    fn unless(proviso: Proviso, holder: Holder) -> Option<Self> {
        Some(Self { holder, unless: Some(proviso), is_deferred: false })
    }

    /// The host's duty towards memory that may be on the device.
    fn deferred(memory: Option<Memory>) -> Option<Self> {
        let duty = Self { holder: Holder::Host, unless: None, is_deferred: true };
        (memory != Some(Memory::Host)).then_some(duty)
    }
}

impl Walker<'_> {
    pub(super) fn step(
        &mut self,
        here: Here,
        stream: &Slot<StreamId>,
        accesses: &[Access],
        is_run: bool,
        world: &mut World,
    ) -> Option<()> {
        let stream = self.stream(here, stream, world)?;
        let mut marks: Vec<(Origin, Region)> = Vec::with_capacity(accesses.len());
        for &Access { id: access, ref place, mode, memory, through } in accesses {
            self.references.extend(through);
            let route = through.map_or(Route::Direct, Route::Through);
            let region = self.region(place, world);
            self.note_range_checks(&region, world)?;
            let Here { site, position } = here;
            marks.push((
                Origin {
                    site,
                    position,
                    access,
                    mode,
                    memory,
                    stream,
                    is_run,
                    closed: None,
                    route,
                },
                region,
            ));
        }
        for (at, (origin, region)) in marks.iter().enumerate() {
            let using = Use {
                here,
                access: Some(origin.access),
                mode: origin.mode,
                region,
                stream: Some(stream),
            };
            // rustc keeps apart the arguments that are references, and they are to written memory.
            if origin.route == Route::Direct {
                self.check_arguments(&using, &marks[..at], world);
                self.check_written(&using, world);
            }
            self.check_step(&using, origin, world);
        }
        for (origin, mut region) in marks {
            if origin.mode != Mode::Read && origin.route == Route::Direct {
                self.write(&region, world);
            }
            if self.survey.program.is_coarse {
                let indices = region.path.iter_mut().filter(|it| !matches!(it, Segment::Field(_)));
                indices.for_each(|index| *index = Segment::ANY);
            }
            self.supersede(&origin, &region, world);
            let mark = Mark::new(Some(origin), region, Facts::default());
            let id = world.ledger.insert(Rc::new(mark), &[Holder::Stream(stream)]);
            self.remember_maker(stream, id, world);
        }
        Some(())
    }

    fn note_range_checks(&mut self, region: &Region, world: &mut World) -> Option<()> {
        for segment in &region.path {
            let mut least = Term::constant(0);
            for term in segment.terms() {
                Self::note(self.math.at_most(least, term), world)?;
                least = term;
            }
        }
        Some(())
    }

    /// The accesses of one step are simultaneous, so no wait can order them.
    fn check_arguments(&mut self, using: &Use, others: &[(Origin, Region)], world: &World) {
        for (origin, region) in others {
            if region.root == using.region.root
                && origin.route == Route::Direct
                && (origin.mode, using.mode) != (Mode::Read, Mode::Read)
            {
                let mark = Mark::new(Some(*origin), region.clone(), Facts::default());
                if self.overlaps(&mark, using.region, world) {
                    let fault = self.fault(race(origin.mode, using.mode), using, &mark, world);
                    self.faults.add(using.here.position, fault);
                }
            }
        }
    }

    fn check_step(&mut self, using: &Use, step: &Origin, world: &mut World) {
        let stream = Holder::Stream(step.stream);
        self.check_all(using, world, |earlier| {
            let memory = earlier.memory.or(step.memory);
            if earlier.mode == step.mode && matches!(step.mode, Mode::Read | Mode::Atomic) {
                [None, None]
            } else if (earlier.route, step.route) != (Route::Direct, Route::Direct) {
                let may_meet = earlier.route != step.route
                    && ![earlier.memory, step.memory].contains(&Some(Memory::Host));
                [Duty::unless(Proviso::Owned, stream).filter(|_| may_meet), None]
            } else if earlier.is_run {
                [Duty::if_on(Memory::Device, memory, stream), None]
            } else if step.is_run {
                let on_stream = Duty::always(stream).filter(|_| memory != Some(Memory::Host));
                [on_stream, Duty::if_on(Memory::Host, memory, Holder::Host)]
            } else {
                [Duty::always(stream), None]
            }
        });
    }

    pub(super) fn host(&mut self, here: Here, accesses: &[Access], world: &mut World) {
        let regions: Vec<_> =
            accesses.iter().map(|access| self.region(&access.place, world)).collect();
        for (access, region) in accesses.iter().zip(&regions) {
            let using =
                Use { here, access: Some(access.id), mode: access.mode, region, stream: None };
            self.check_written(&using, world);
            // A wait before host code that reads a device buffer is a fair thing to write.
            let judges_waits = matches!(self.purpose, Purpose::Needs(_));
            self.check_all(&using, world, |earlier| {
                let memory = earlier.memory.or(access.memory);
                if (earlier.mode, access.mode) == (Mode::Read, Mode::Read) {
                    [Duty::deferred(memory).filter(|_| judges_waits), None]
                } else {
                    let on_host = Duty::if_on(Memory::Host, memory, Holder::Host);
                    [on_host.filter(|_| !earlier.is_run), Duty::deferred(memory)]
                }
            });
        }
        for (access, region) in accesses.iter().zip(&regions) {
            if access.mode == Mode::Write {
                self.write(region, world);
            }
        }
    }

    /// Checks a use against every access to its root, under the duties that each gives rise to.
    pub(super) fn check_all(
        &mut self,
        using: &Use,
        world: &mut World,
        duties: impl Fn(&Origin) -> [Option<Duty>; 2],
    ) {
        for id in world.ledger.near(using.region) {
            self.math.spend(1);
            let Some(origin) = world.ledger.get(id).and_then(|mark| mark.origin) else { continue };
            for duty in duties(&origin).into_iter().flatten() {
                self.check(using, id, duty, world);
            }
        }
    }

    pub(super) fn check(&mut self, using: &Use, id: MarkId, duty: Duty, world: &mut World) {
        let is_ordered = world.ledger.is_after(duty.holder, id);
        let Some(mark) = world.ledger.get(id).cloned() else { return };
        let is_moot = match &self.purpose {
            Purpose::Faults => is_ordered,
            Purpose::Needs(needs) => is_ordered && needs.is_settled(&mark, duty.holder),
            Purpose::Dependences(_) => duty.is_deferred,
        };
        let Some(origin) = mark.origin.filter(|_| !is_moot) else { return };
        if !self.overlaps(&mark, using.region, world) {
            return;
        }
        let is_ordered = is_ordered || self.is_spanned(using, id, duty.holder, world);
        let is_finished = world.ledger.is_after(Holder::Host, id);
        match &mut self.purpose {
            Purpose::Faults if is_ordered => {}
            Purpose::Needs(needs) if is_ordered || is_finished => {
                needs.rely(&mark, duty.holder, [is_ordered, is_finished], duty.unless);
            }
            Purpose::Dependences(all) => all.note(using.here.site, &mark, duty.holder, duty.unless),
            _ if duty.is_deferred => _ = self.exposures.insert(using.here.site),
            _ => self.report(using, &mark, &origin, duty, world),
        }
    }

    /// Whether a pool's member is known to be after a mark, wherever that mark meets a use.
    fn is_spanned(&mut self, using: &Use, id: MarkId, holder: Holder, world: &World) -> bool {
        let (Holder::Stream(stream), Some(mark)) = (holder, world.ledger.get(id)) else {
            return false;
        };
        self.unspanned(stream, id, world).is_some_and(|parts| {
            let mut parts = parts.into_iter().map(|guard| Mark { guard, ..Mark::clone(mark) });
            parts.all(|part| !self.overlaps(&part, using.region, world))
        })
    }

    fn report(&mut self, using: &Use, mark: &Mark, origin: &Origin, duty: Duty, world: &mut World) {
        let (kind, fix) = match (duty.holder, origin.closed) {
            (Holder::Host, Some(site)) => (FaultKind::Undrained, Fix::SyncBeforeClose(site)),
            (Holder::Host, None) if using.access.is_none() => {
                (FaultKind::Undrained, Fix::SyncStream)
            }
            (Holder::Host, None) => (FaultKind::HostAccess, Fix::SyncStream),
            (_, closed) => {
                (race(origin.mode, using.mode), closed.map_or(Fix::Wait, Fix::SyncBeforeClose))
            }
        };
        let fault =
            Fault { unless: duty.unless, fix: Some(fix), ..self.fault(kind, using, mark, world) };
        self.faults.add(using.here.position, fault);
        if duty.unless.is_none() {
            self.gather(using.here, origin.stream, world);
            let stream = self.survey.program.pool(origin.stream).map_or(origin.stream, |it| it.all);
            apply_fix(duty.holder, &Origin { stream, ..*origin }, world);
        }
    }

    pub(super) fn overlaps(&mut self, mark: &Mark, region: &Region, world: &World) -> bool {
        self.math.spend(2);
        let math = &mut self.math;
        let Some(overlap) = mark.region.overlap(region, &mark.guard, math) else { return false };
        let is_vouched = |[a, b]: &[Region; 2]| {
            [[a, b], [b, a]].iter().any(|[a, b]| {
                a.contains(&mark.region, &world.facts, &mark.guard, math)
                    && b.contains(region, &world.facts, &mark.guard, math)
            })
        };
        !(mark.origin.is_some() && world.vouched.iter().any(is_vouched))
            && self.math.is_feasible(&world.facts, &overlap)
    }

    /// Describes a use that meets a mark, with no proviso and no fix.
    pub(super) fn fault(
        &mut self,
        kind: FaultKind,
        using: &Use,
        mark: &Mark,
        world: &World,
    ) -> Fault {
        let trips_ago = mark.age.filter(|age| using.here.position < age.until);
        let earlier = mark.origin.map(|Origin { site, access, stream, closed, .. }| Earlier {
            site,
            access,
            stream,
            closed,
            trips_ago: trips_ago.map(|age| (age.label, age.trips)),
        });
        Fault {
            kind,
            site: using.here.site,
            access: using.access,
            stream: using.stream,
            unproved: earlier.is_some() && !self.must_meet(mark, using.region, world),
            earlier,
            unless: None,
            path: mark.path(using.stream),
            fix: None,
        }
    }

    /// Whether a mark and a region overlap whenever neither is empty.
    fn must_meet(&mut self, mark: &Mark, region: &Region, world: &World) -> bool {
        let math = &mut self.math;
        let neither_empty = [&mark.region, region]
            .iter()
            .try_fold(mark.guard.clone(), |guard, r| r.overlap(r, &guard, math));
        let both = neither_empty.zip(mark.region.meeting(region));
        both.is_some_and(|(guard, meeting)| Region::all_hold(&meeting, &world.facts, &guard, math))
    }

    /// Drops the marks that a new one stands for: whatever conflicts with them conflicts with it,
    /// and whatever is ordered after it is ordered after them.
    fn supersede(&mut self, new: &Origin, region: &Region, world: &mut World) {
        let may_part = matches!(&self.purpose, Purpose::Dependences(all) if !all.is_serial);
        for id in world.ledger.near(region) {
            let Some(mark) = world.ledger.get(id) else { continue };
            let Some(old) = &mark.origin else { continue };
            let is_ordered = |holder| world.ledger.is_after(holder, id);
            let is_stronger = match new.mode {
                // Steps that are yet to be scheduled may not stay on one stream.
                Mode::Read if may_part => old.access == new.access,
                Mode::Read | Mode::Atomic => {
                    (old.mode, old.stream) == (new.mode, new.stream)
                        && is_ordered(Holder::Stream(new.stream))
                }
                _ => is_ordered(Holder::Stream(new.stream)) || is_ordered(Holder::Host),
            };
            let is_same_kind = (old.memory, old.is_run, old.route)
                == (new.memory, new.is_run, new.route)
                && (!new.is_run || mark.region.depth() == region.depth())
                && !matches!(
                    mark.region.path[region.depth().min(mark.region.path.len())..],
                    [Segment::Field(_), ..]
                );
            if is_stronger
                && is_same_kind
                && (region.plainly_contains(&mark.region)
                    || matches!(new.mode, Mode::Write | Mode::Update)
                        && self.contains_filed(region, mark, world))
            {
                world.ledger.remove(id);
            }
        }
    }

    /// Whether a region holds a mark that is filed in a list of events. A wait for one of those leaves
    /// a version whose guard may say so. Only linear regions are worth the solver's time.
    fn contains_filed(&mut self, region: &Region, mark: &Mark, world: &World) -> bool {
        mark.guard.bounds().iter().any(|bound| self.math.mentions(bound.form, Atom::is_cell))
            && region.terms().chain(mark.region.terms()).all(|term| self.math.is_linear(term.form))
            && region.contains(&mark.region, &world.facts, &mark.guard, &mut self.math)
    }
}

fn race(earlier: Mode, later: Mode) -> FaultKind {
    match (earlier, later) {
        (Mode::Read, _) => FaultKind::WriteAfterRead,
        (_, Mode::Read) => FaultKind::ReadAfterWrite,
        _ => FaultKind::WriteAfterWrite,
    }
}

/// Goes on as if the suggested line were there, so that one mistake gives one fault.
fn apply_fix(holder: Holder, origin: &Origin, world: &mut World) {
    let clock = match origin.closed {
        None => world.ledger.clock(Holder::Stream(origin.stream)),
        Some(_) => world.ledger.clock_of(|other| other.closed == origin.closed),
    };
    if holder == Holder::Host || origin.closed.is_some() {
        finish(&clock, world);
    } else {
        world.ledger.advance(holder, &clock);
    }
}
