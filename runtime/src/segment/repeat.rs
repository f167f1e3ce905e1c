//! A trip of a loop that is recorded once and stands for many.

use std::ops::Range;

use super::{Op, Segment, Step};

/// Shorthand for a trip that runs several times in a row. No back end sees it.
///
/// Outside the trip, each of its records means that of its last run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repeat {
    /// Where the trip before it starts. The two have the same records, in the same order.
    pub before: usize,
    /// Its steps.
    pub trip: Range<usize>,
    /// How many more times it runs.
    pub times: usize,
}

impl Segment {
    /// The same steps with every repeat written out.
    pub fn unrolled(&self) -> Self {
        let mut writer = Writer { from: &self.steps, steps: Vec::new(), places: Vec::new() };
        writer.places.resize(self.steps.len(), 0);
        let mut next = 0;
        for repeat in &self.repeats {
            writer.copy(next..repeat.trip.start);
            writer.copy_early_runs(repeat);
            next = repeat.trip.start;
        }
        writer.copy(next..self.steps.len());
        Self { steps: writer.steps, repeats: Vec::new(), ..self.clone() }
    }

    /// Where a step, or its last run, is in the [unrolled](Self::unrolled) segment.
    #[inline]
    pub fn place_when_unrolled(&self, step: usize) -> usize {
        let earlier = self.repeats.iter().filter(|repeat| repeat.trip.start <= step);
        step + earlier.map(|repeat| repeat.times * repeat.trip.len()).sum::<usize>()
    }

    /// The indices of the records among some steps.
    pub fn records(&self, steps: Range<usize>) -> impl Iterator<Item = usize> {
        records(&self.steps, steps)
    }
}

fn records(steps: &[Step], range: Range<usize>) -> impl Iterator<Item = usize> {
    range.filter(|&index| matches!(steps[index].op, Op::Record))
}

struct Writer<'s> {
    from: &'s [Step],
    steps: Vec<Step>,
    /// For each record of `from`, where a wait now finds it in `steps`.
    places: Vec<u32>,
}

impl Writer<'_> {
    fn copy(&mut self, range: Range<usize>) {
        for index in range {
            let mut step = self.from[index].clone();
            if let Op::Wait(record) = &mut step.op {
                *record = self.places[*record as usize];
            }
            self.places[index] = self.steps.len() as u32;
            self.steps.push(step);
        }
    }

    /// Writes every run of a trip but the last.
    fn copy_early_runs(&mut self, Repeat { before, trip, times }: &Repeat) {
        // The trip's own ticks are those of its last run. The others come just before it.
        let steps = &self.from[trip.clone()];
        let tick_before = |step: &Step| {
            let first = steps.iter().find(|it| it.stream == step.stream && it.tick > 0);
            first.map_or(0, |first| first.tick - 1)
        };
        let ticks = Vec::from_iter(steps.iter().map(tick_before));
        let twins = records(self.from, *before..trip.start).zip(records(self.from, trip.clone()));
        let twins = Vec::from_iter(twins);
        for _ in 0..*times {
            let start = self.steps.len();
            self.copy(trip.clone());
            self.steps[start..].iter_mut().zip(&ticks).for_each(|(step, &tick)| step.tick = tick);
            // For the next run, this one is the trip before.
            for &(earlier, own) in &twins {
                self.places[earlier] = self.places[own];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;

    #[test]
    fn each_run_waits_for_its_own_records_and_for_those_of_the_run_before() {
        // Each trip waits for the last one's record and for its own. One more wait follows the loop.
        let ops = [Op::Record, Op::Wait(0), Op::Wait(0), Op::Record, Op::Wait(3), Op::Wait(3)];
        let segment = Segment {
            steps: ops.map(|op| Step::new(0, op, Location::caller())).into(),
            repeats: vec![Repeat { before: 0, trip: 2..5, times: 2 }],
            ..Segment::default()
        };
        let unrolled = segment.unrolled();
        let waits = unrolled.steps.iter().filter_map(|step| match step.op {
            Op::Wait(record) => Some(record),
            _ => None,
        });
        assert_eq!(Vec::from_iter(waits), [0, 0, 3, 3, 6, 6, 9, 9]);
        assert_eq!([1, 3, 5].map(|step| segment.place_when_unrolled(step)), [1, 9, 11]);
    }
}
