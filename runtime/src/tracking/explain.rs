//! `GPU_PIPELINE_EXPLAIN`: says by source line what ran as a graph, what ended one, and where the host
//! waited. Each thing is said once, on standard error, when it first happens.

use std::io::Write;
use std::panic::Location;
use std::sync::Mutex;

use rustc_hash::FxHashSet;

use crate::backend::Issued;
use crate::base::lock::lock;
use crate::segment::{Op, Segment};

type Site = &'static Location<'static>;

/// Why a segment was submitted when it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ending {
    HostCode,
    HostWait,
    /// The call returns, or gives a `Pending`.
    Return,
    Chunk,
    GraphStart,
    GraphEnd,
    Eager,
    /// The call needs a fence after the steps.
    Needed,
    /// Someone else does.
    Requested,
    Failure,
}

impl Ending {
    fn words(self) -> &'static str {
        match self {
            Self::HostCode => "host code",
            Self::HostWait => "a wait of the host",
            Self::Return => "the pipeline's result",
            Self::Chunk => "the length of the loop",
            Self::GraphStart => "the start of a `#[graph]`",
            Self::GraphEnd => "the end of a `#[graph]`",
            Self::Eager => "`eager`",
            Self::Needed | Self::Requested => "another use of their buffers",
            Self::Failure => "an error",
        }
    }
}

/// The lines of a segment's first and last steps, and their number.
#[derive(Clone, Copy)]
pub(crate) struct Stretch(Site, Site, usize);

impl Stretch {
    /// Nothing if it has only records and waits.
    pub fn of(segment: &Segment) -> Option<Self> {
        let is_shown = |op: &Op| op.is_work() || matches!(op, Op::Timestamp(_));
        let mut sites = segment.steps.iter().filter(|it| is_shown(&it.op)).map(|it| it.site);
        let repeated = segment.repeats.iter().map(|repeat| {
            repeat.times
                * segment.steps[repeat.trip.clone()].iter().filter(|it| is_shown(&it.op)).count()
        });
        let (count, first) = (sites.clone().count() + repeated.sum::<usize>(), sites.next()?);
        Some(Self(first, sites.next_back().unwrap_or(first), count))
    }
}

#[derive(Default)]
pub(crate) struct Explainer {
    /// What has been said, without its numbers of steps, so that it cannot grow for ever.
    said: Mutex<FxHashSet<String>>,
}

impl Explainer {
    pub fn segment(
        &self,
        Stretch(first, last, steps): Stretch,
        issued: Issued,
        end: (Ending, Site),
    ) {
        let how = match issued {
            Issued::Graph => "as a graph".to_owned(),
            Issued::Partly => "partly as graphs".to_owned(),
            Issued::Streams(reason) => format!("on streams ({reason})"),
        };
        let (first, last, at, by) = (line(first), line(last), line(end.1), end.0.words());
        let fact = format!("up to {last} ran {how}, ended by {by} at {at}");
        let steps = if steps == 1 { "1 step".to_owned() } else { format!("{steps} steps") };
        self.say_once(format!("{first} {fact}"), || format!("{first}: {steps} {fact}"));
    }

    pub fn host_wait(&self, site: Site) {
        let text = format!("{}: the host waited", line(site));
        self.say_once(text.clone(), || text);
    }

    pub fn host_takes_over(&self, site: Site) {
        let text = format!("{}: this may have an effect, so the host reads the flag", line(site));
        self.say_once(text.clone(), || text);
    }

    fn say_once(&self, key: String, text: impl FnOnce() -> String) {
        if lock(&self.said).insert(key) {
            // A closed standard error is no reason to stop the program.
            writeln!(std::io::stderr(), "gpu-pipeline: {}", text()).ok();
        }
    }
}

fn line(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}
