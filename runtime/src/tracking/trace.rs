//! `GPU_PIPELINE_TRACE`: a timeline of steps in the Chrome trace format, which Perfetto opens.
//!
//! A traced `Gpu` submits each step on its own, between two timestamps.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::backend::{Backend, Lane};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::unique_id;
use crate::base::lock::lock;
use crate::segment::fence::{Fence, TimeSlot};
use crate::segment::{Op, Replay, Segment, Step, StreamIndex};

/// With this many steps unwritten, the host waits for the oldest.
const MOST_UNWRITTEN: usize = 4096;

/// One step, as the timeline shows it.
#[derive(Debug)]
pub(crate) struct Span {
    pub name: String,
    pub pipeline: &'static str,
    pub stream: &'static str,
    pub site: &'static Location<'static>,
    /// The ids of its lane and its stream.
    pub queue: (u64, StreamIndex),
    pub start: Fence,
    pub end: Fence,
}

/// One `Gpu`'s part of the timeline, shown as a process with a thread for each stream.
pub(crate) struct Tracer {
    file: Arc<Mutex<TraceFile>>,
    process: u64,
    _origin_lane: Mutex<Box<dyn Lane>>,
    state: Mutex<State>,
}

struct State {
    origin: Origin,
    unwritten: VecDeque<Span>,
    /// The row of each lane, stream and stream name.
    rows: BTreeMap<((u64, StreamIndex), &'static str), usize>,
}

/// A device time, and the same moment in microseconds since the file was made.
struct Origin(Fence, f64);

impl Tracer {
    /// A tracer, if the environment asks for one.
    pub fn open(backend: &dyn Backend) -> Result<Option<Self>> {
        let path = std::env::var_os("GPU_PIPELINE_TRACE").filter(|path| !path.is_empty());
        let Some(path) = path else { return Ok(None) };
        let file = TraceFile::shared(Path::new(&path))?;
        let mut lane = backend.open()?;
        let slot = TimeSlot::default();
        let steps = vec![Step::new(0, Op::Timestamp(Arc::clone(&slot)), Location::caller())];
        let segment = Segment { steps, replay: Replay::Never, ..Segment::default() };
        // SAFETY: a timestamp touches no memory.
        unsafe { lane.submit(&segment, None) }.map_err(|refusal| refusal.error)?;
        let fence = Arc::clone(slot.get().expect("it has been submitted"));
        fence.wait()?;
        let origin = Origin(fence, lock(&file).made.elapsed().as_secs_f64() * 1e6);
        let process = unique_id();
        let name = Json(backend.name());
        lock(&file).append(&format!(
            r#"{{"ph":"M","name":"process_name","pid":{process},"args":{{"name":{name}}}}}"#
        ))?;
        let state = State { origin, unwritten: VecDeque::new(), rows: BTreeMap::new() };
        Ok(Some(Self { file, process, _origin_lane: lane.into(), state: state.into() }))
    }

    pub fn add(&self, span: Span) -> Result<()> {
        let mut state = lock(&self.state);
        state.unwritten.push_back(span);
        if state.unwritten.len() < MOST_UNWRITTEN {
            return Ok(());
        }
        state.unwritten[MOST_UNWRITTEN / 2].end.wait().ok();
        state.unwritten[0].end.wait().ok();
        drop(state);
        self.write_finished()
    }

    /// Writes the steps that have finished, without waiting for the others.
    pub fn write_finished(&self) -> Result<()> {
        let State { origin, unwritten, rows } = &mut *lock(&self.state);
        let mut events = Vec::new();
        unwritten.retain(|span| {
            if !(span.end.is_done() && span.start.is_done()) {
                return true;
            }
            let key = (span.queue, span.stream);
            let next = rows.len() + 1;
            let row = *rows.entry(key).or_insert_with(|| {
                events.push(self.name_row(next, span.stream));
                next
            });
            events.extend(self.describe(span, row, origin));
            false
        });
        if events.is_empty() { Ok(()) } else { lock(&self.file).append(&events.join(",\n")) }
    }

    fn name_row(&self, row: usize, stream: &str) -> String {
        let (pid, name) = (self.process, Json(stream));
        format!(
            r#"{{"ph":"M","name":"thread_name","pid":{pid},"tid":{row},"args":{{"name":{name}}}}}"#
        )
    }

    /// Nothing if the device has failed and cannot give times.
    fn describe(&self, span: &Span, row: usize, origin: &mut Origin) -> Option<String> {
        let start = span.start.seconds_since(&*origin.0).ok()? * 1e6 + origin.1;
        // CUDA gives an interval as an `f32`, so a long one loses its microseconds.
        if start - origin.1 > 1e6 {
            *origin = Origin(Arc::clone(&span.start), start);
        }
        let length = span.end.seconds_since(&*span.start).ok()? * 1e6;
        Some(format!(
            r#"{{"ph":"X","name":{},"pid":{},"tid":{row},"ts":{start:.3},"dur":{length:.3},"args":{{"pipeline":{},"source":{}}}}}"#,
            Json(&span.name),
            self.process,
            Json(span.pipeline),
            Json(&span.site.to_string()),
        ))
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        for span in &lock(&self.state).unwritten {
            span.end.wait().ok();
        }
        if let Err(error) = self.write_finished() {
            eprintln!("gpu-pipeline: {error}");
        }
    }
}

/// A JSON array that is complete after every write, so that a program may end at any time.
struct TraceFile {
    path: PathBuf,
    file: File,
    made: Instant,
    is_empty: bool,
}

impl TraceFile {
    const END: &str = "\n]\n";

    /// Every `Gpu` of the process writes to the same file.
    fn shared(path: &Path) -> Result<Arc<Mutex<Self>>> {
        static FILES: Mutex<BTreeMap<PathBuf, Arc<Mutex<TraceFile>>>> = Mutex::new(BTreeMap::new());
        let mut files = lock(&FILES);
        if let Some(file) = files.get(path) {
            return Ok(Arc::clone(file));
        }
        let file = File::create(path).map_err(|cause| unwritable(path, &cause))?;
        let file = Self { path: path.to_owned(), file, made: Instant::now(), is_empty: true };
        Ok(Arc::clone(files.entry(path.to_owned()).or_insert(Arc::new(file.into()))))
    }

    fn append(&mut self, events: &str) -> Result<()> {
        let opening = if std::mem::take(&mut self.is_empty) { "[\n" } else { ",\n" };
        let text = [opening, events, Self::END].concat();
        self.file
            .write_all(text.as_bytes())
            .and_then(|()| self.file.seek(SeekFrom::Current(-(Self::END.len() as i64))))
            .map(drop)
            .map_err(|cause| unwritable(&self.path, &cause))
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let message = format!(
        "cannot write the trace to {}: {cause}; set GPU_PIPELINE_TRACE to a file that can be \
         written, or unset it",
        path.display()
    );
    Error::new(ErrorKind::Setup, message)
}

/// Displays as a JSON string.
struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(f, "\\{character}")?,
                '\0'..' ' => write!(f, "\\u{:04x}", u32::from(character))?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('"')
    }
}
