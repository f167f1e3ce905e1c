//! The properties that the macro must have, and a tally of them over many programs.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::panic::catch_unwind;

use gpu_pipeline_compiler::pipeline::Finding;

use crate::checker::{Report, expands, follow, names_reference};
use crate::generate::lines;
use crate::{Bounds, Program, Specimen, Verdict, family, without_streams};

/// A way for the macro to fall short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    /// It panics.
    Panic,
    /// It accepts a faulty program.
    Miss,
    /// It rejects a sound program.
    FalseRejection,
    /// It rejects a program that has no race, but that [crashes](Program::crashes).
    CrashRejection,
    /// An error is still there once the suggested line is added.
    UselessAdvice,
    /// Doing what `[needless-sync]` says makes a sound program faulty.
    HarmfulWarning,
    /// Under `auto`, it accepts a faulty program.
    AutoMiss,
    /// Under `auto`, it rejects a sound program.
    AutoRejection,
}

fn verdict(source: &str, bounds: Bounds) -> Verdict {
    Program::read(source).map_or(Verdict::Pointless, |program| program.judge(bounds))
}

fn is_faulty(source: &str) -> bool {
    matches!(verdict(source, Bounds::USUAL), Verdict::Faulty(_))
}

/// Whether rustc, too, would accept a faulty program that the macro has. It does not if a step's
/// arguments overlap and one is a reference, since the expansion borrows them all at once.
fn is_miss(source: &str) -> bool {
    let Verdict::Faulty(faults) = verdict(source, Bounds::USUAL) else { return true };
    let line = |number: usize| source.lines().nth(number - 1).unwrap_or_default();
    !faults.iter().all(|it| it.is_within_step && names_reference(line(it.line)))
}

fn is_sound(source: &str) -> bool {
    [Bounds::USUAL, Bounds::WIDE].iter().all(|it| matches!(verdict(source, *it), Verdict::Sound))
}

fn survives_its_advice(source: &str, error: &Finding) -> bool {
    let is_same = |other: &Finding| {
        (other.line, &other.headline, other.notes.iter().find(|note| note.starts_with("the ")))
            == (
                error.line,
                &error.headline,
                error.notes.iter().find(|note| note.starts_with("the ")),
            )
    };
    let mended = error.advice.as_ref().map(|advice| follow(source, advice));
    mended.is_some_and(|mended| {
        Program::read(&mended).is_none() || Report::of("", &mended).errors.iter().any(is_same)
    })
}

/// Follows the warnings one more at a time, since a user may heed them all in one edit.
fn harms(source: &str, warnings: &[Finding]) -> bool {
    let mut edited = source.to_owned();
    warnings.iter().filter_map(|warning| warning.advice.as_ref()).any(|advice| {
        edited = follow(&edited, advice);
        is_faulty(&edited) || Program::read(&edited).is_none()
    })
}

impl Lapse {
    fn arguments(self) -> &'static str {
        if matches!(self, Self::AutoMiss | Self::AutoRejection) { "auto" } else { "" }
    }

    fn shows_in(self, source: &str) -> bool {
        let Some(program) = Program::read(source) else { return false };
        let Ok(Report { errors, warnings }) = catch_unwind(|| Report::of(self.arguments(), source))
        else {
            return self == Self::Panic;
        };
        match self {
            Self::Panic => !expands("", source) || !expands("auto", source),
            Self::Miss | Self::AutoMiss => {
                errors.is_empty() && is_faulty(source) && is_miss(source)
            }
            Self::AutoRejection => !errors.is_empty() && is_sound(source),
            Self::FalseRejection | Self::CrashRejection => {
                !errors.is_empty()
                    && program.crashes() == (self == Self::CrashRejection)
                    && is_sound(source)
            }
            Self::UselessAdvice => errors.iter().any(|error| survives_its_advice(source, error)),
            Self::HarmfulWarning => errors.is_empty() && harms(source, &warnings),
        }
    }

    /// A smallest program that still shows this, and what each side says of it.
    pub fn explain(self, source: &str) -> String {
        let source = shrink(source, |smaller| self.shows_in(smaller));
        let numbered = source.lines().zip(1..).map(|(line, number)| format!("{number:3} {line}\n"));
        let mut text = format!("{self:?}\n{}", String::from_iter(numbered));
        if let Ok(Report { errors, warnings }) =
            catch_unwind(|| Report::of(self.arguments(), &source))
        {
            for Finding { line, headline, advice, .. } in errors.iter().chain(&warnings) {
                let advice = advice.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
                text += &format!("macro, line {line}: {headline}{advice}\n");
            }
        }
        text + &format!("oracle: {:?}\n", verdict(&source, Bounds::USUAL))
    }
}

/// Removes statements, blocks and the braces of blocks for as long as the rest `shows` something.
fn shrink(source: &str, shows: impl Fn(&str) -> bool) -> String {
    let mut kept: Vec<_> = source.lines().collect();
    loop {
        let before = kept.len();
        for at in (1..before - 2).rev() {
            let cuts = match kept[at].trim() {
                line if line.starts_with('}') => vec![],
                line if line.ends_with('{') => {
                    let end = lines::closing(&kept, at).unwrap_or(at);
                    vec![Vec::from_iter(at..=end), vec![at, end]]
                }
                _ => vec![vec![at]],
            };
            let mut smaller = cuts.iter().map(|cut| {
                let rest = kept.iter().enumerate().filter(|(at, _)| !cut.contains(at));
                rest.map(|(_, line)| *line).collect::<Vec<_>>()
            });
            if let Some(smaller) = smaller.find(|rest| shows(&lines::join(rest))) {
                kept = smaller;
            }
        }
        if kept.len() == before {
            return lines::join(kept);
        }
    }
}

/// Counts of distinct programs.
#[derive(Default)]
pub struct Tally {
    /// Programs with no fault on any path.
    pub sound: usize,
    /// Those of them that [crash](Program::crashes).
    pub crashing: usize,
    /// Programs with a fault.
    pub faulty: usize,
    /// Suggested lines that were added.
    pub suggestions: usize,
    /// `[needless-sync]` warnings that were heeded.
    pub warnings: usize,
    /// Programs that were also given to `auto`, without their streams.
    pub scheduled: usize,
    /// Each lapse, with its family's seed and the program.
    pub lapses: Vec<(Lapse, u64, String)>,
    seen: HashSet<u64>,
    hasher: RandomState,
}

impl Tally {
    /// Compares verdicts on a family's new programs and, if `is_thorough`, tries the rest of the
    /// properties too.
    pub fn add_family(&mut self, seed: u64, is_thorough: bool) {
        for specimen in family(seed) {
            if !self.seen.insert(self.hasher.hash_one(&specimen.source)) {
                continue;
            }
            let source = &specimen.source;
            let lapse = match catch_unwind(|| Report::of("", source)) {
                Ok(_) if is_thorough && !expands("", source) => Some(Lapse::Panic),
                Ok(report) => self
                    .compare(&specimen, &report)
                    .or_else(|| is_thorough.then(|| self.try_advice(source, &report))?),
                Err(_) => Some(Lapse::Panic),
            };
            self.lapses.extend(lapse.map(|lapse| (lapse, seed, source.clone())));
            if is_thorough && let Some(source) = without_streams(source) {
                self.try_auto(seed, source);
            }
        }
    }

    fn compare(&mut self, specimen: &Specimen, report: &Report) -> Option<Lapse> {
        let is_accepted = report.errors.is_empty();
        let is_sound = specimen.is_sound
            && (is_accepted || !matches!(specimen.program.judge(Bounds::WIDE), Verdict::Faulty(_)));
        *(if is_sound { &mut self.sound } else { &mut self.faulty }) += 1;
        let crashes = is_sound && specimen.program.crashes();
        self.crashing += usize::from(crashes);
        match (is_accepted, is_sound) {
            (true, false) => is_miss(&specimen.source).then_some(Lapse::Miss),
            (false, true) if crashes => Some(Lapse::CrashRejection),
            (false, true) => Some(Lapse::FalseRejection),
            _ => None,
        }
    }

    fn try_advice(&mut self, source: &str, Report { errors, warnings }: &Report) -> Option<Lapse> {
        if errors.is_empty() {
            self.warnings += warnings.len();
            return harms(source, warnings).then_some(Lapse::HarmfulWarning);
        }
        self.suggestions += errors.iter().filter(|error| error.advice.is_some()).count();
        errors
            .iter()
            .any(|error| survives_its_advice(source, error))
            .then_some(Lapse::UselessAdvice)
    }

    fn try_auto(&mut self, seed: u64, source: String) {
        if self.seen.insert(self.hasher.hash_one(&source)) {
            self.scheduled += 1;
            let is_accepted = Report::of("auto", &source).errors.is_empty();
            let lapse = match is_accepted {
                _ if !expands("auto", &source) => Some(Lapse::Panic),
                true => (is_faulty(&source) && is_miss(&source)).then_some(Lapse::AutoMiss),
                false => is_sound(&source).then_some(Lapse::AutoRejection),
            };
            self.lapses.extend(lapse.map(|lapse| (lapse, seed, source)));
        }
    }

    /// How many programs were compared.
    pub fn programs(&self) -> usize {
        self.sound + self.faulty
    }

    /// How often the macro fell short in this way.
    pub fn count(&self, lapse: Lapse) -> usize {
        self.lapses.iter().filter(|(it, ..)| *it == lapse).count()
    }

    /// The share of sound programs that were accepted, whether or not they crash.
    pub fn acceptance(&self) -> f64 {
        let rejected = self.count(Lapse::FalseRejection) + self.count(Lapse::CrashRejection);
        1.0 - rejected as f64 / self.sound as f64
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sound, faulty, suggestions, warnings, scheduled, .. } = self;
        let count = |lapse| self.count(lapse);
        writeln!(f, "{} programs, {} panics", self.programs(), count(Lapse::Panic))?;
        writeln!(f, "  {faulty} faulty, {} missed", count(Lapse::Miss))?;
        let (working, crashing) = (count(Lapse::FalseRejection), count(Lapse::CrashRejection));
        let (rejected, share) = (working + crashing, 100.0 * self.acceptance());
        writeln!(f, "  {sound} sound, {rejected} rejected ({share:.2}% accepted)")?;
        writeln!(f, "    of which {} crash, {crashing} rejected", self.crashing)?;
        writeln!(f, "  {suggestions} suggested lines, {} useless", count(Lapse::UselessAdvice))?;
        writeln!(f, "  {warnings} warnings heeded, {} harmful", count(Lapse::HarmfulWarning))?;
        let (missed, rejected) = (count(Lapse::AutoMiss), count(Lapse::AutoRejection));
        write!(f, "  {scheduled} under auto, {missed} missed, {rejected} wrongly rejected")
    }
}
