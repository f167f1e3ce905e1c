//! Puts the checker's findings into the user's words.

use std::fmt::Display;

use super::Code;
use super::diagnostic::Diagnostic;
use super::finding::{Advice, Finding, Position};
use super::near_miss::near_miss;
use crate::order::ir::{Mode, StreamId};
use crate::order::report::{Earlier, Fault, FaultKind, Fix, Needless, Proviso, Turn};
use crate::pipeline::model::{Mention, Model, Site};
use crate::pipeline::tree::{self, How};

pub struct Wording<'a> {
    pub model: &'a Model,
    /// The name of the function's first `&Gpu`.
    pub gpu: &'a str,
    /// The streams are the macro's, and so have no names.
    pub is_auto: bool,
}

fn verb(mode: Mode) -> &'static str {
    if mode == Mode::Read { "reads" } else { "writes" }
}

impl Wording<'_> {
    /// `reference` is the variable that makes it a fault, if it turns out to be a reference.
    pub fn fault(&self, fault: &Fault, reference: Option<String>) -> Diagnostic {
        let site = self.model.site(fault.site);
        let mention = fault.access.map(|access| self.model.mention(access));
        let mut diagnostic = match (&fault.earlier, mention) {
            (Some(earlier), _) => self.conflict(fault, earlier, mention),
            (None, Some(mention)) => self.unwritten(fault, site, mention),
            (None, None) => Diagnostic {
                code: Code::UnwrittenRead,
                headline: "this reads memory that nothing has written".to_owned(),
                label: String::new(),
                notes: Vec::new(),
                advice: None,
                at: site.extent,
                other: None,
            },
        };
        if let Some(name) = reference {
            let note = format!(
                "`{name}` is a reference that the proof cannot trace, so it may be any buffer that it could have \
                 come from, and the two may be the same"
            );
            diagnostic.notes.insert(0, note);
        }
        let turns: Vec<_> = fault.path.iter().map(|turn| self.turn(*turn)).collect();
        if !turns.is_empty() {
            diagnostic.notes.insert(0, format!("this happens when {}", turns.join(", and ")));
        }
        diagnostic
    }

    fn turn(&self, turn: Turn) -> String {
        match turn {
            Turn::Branch(site, is_taken) => {
                let line = self.model.site(site).extent.line();
                format!("the branch on line {line} is {}taken", if is_taken { "" } else { "not " })
            }
            Turn::NoTrips(label) => {
                format!("the loop on line {} makes no trip", self.model.label(label).line())
            }
        }
    }

    /// "kernel `blur` on stream `work`".
    fn step(&self, site: &Site) -> String {
        match &site.stream {
            Some(stream) => format!("{} on stream `{stream}`", site.action),
            None => site.action.clone(),
        }
    }

    fn unwritten(&self, fault: &Fault, site: &Site, mention: &Mention) -> Diagnostic {
        let Mention { name, how, .. } = mention;
        let gpu = self.gpu;
        let headline = match how {
            How::Step => format!("{} reads `{name}` before all of it is written", self.step(site)),
            How::Returned | How::Pending => {
                format!("`{name}` is returned before all of it is written")
            }
            How::Promised => format!("the function returns before all of `{name}` is written"),
            _ => format!("host code uses `{name}` before all of it is written"),
        };
        let mut notes = vec![format!(
            "first write it with a copy, a fill or a kernel's `#[out]` parameter{}",
            if *how == How::Promised {
                String::new()
            } else {
                format!(", or make it with `{gpu}.zeros`")
            }
        )];
        if mention.is_for_method {
            notes.push("a method cannot tell its caller which parameters are `#[out]`; a free function can".to_owned());
        } else if fault.unless == Some(Proviso::OutParameter) {
            notes.push(
                "`&mut` reads and writes; if this only writes, mark its parameter `#[out]`"
                    .to_owned(),
            );
        }
        Diagnostic {
            code: Code::UnwrittenRead,
            headline,
            label: format!("`{name}` may be unwritten here"),
            at: if *how == How::Promised { site.extent } else { mention.extent },
            other: (*how == How::Promised).then_some((mention.extent, "the_parameter")),
            advice: None,
            notes,
        }
    }

    fn conflict(&self, fault: &Fault, earlier: &Earlier, mention: Option<&Mention>) -> Diagnostic {
        let (site, first_site) = (self.model.site(fault.site), self.model.site(earlier.site));
        let first = self.model.mention(earlier.access);
        let doing = if first.mode == Mode::Read { "reading" } else { "writing" };
        let it = match mention {
            Some(mention) if mention.name == first.name => "it".to_owned(),
            _ => format!("`{}`", first.name),
        };
        let is_one_step = fault.site == earlier.site && fault.fix.is_none();
        let deed = self.deed(fault, site, mention);
        let mut headline = match is_one_step {
            true => format!("{deed}, and another of its arguments {} {it}", verb(first.mode)),
            false => format!("{deed} while {} may still be {doing} {it}", self.step(first_site)),
        };
        let mut notes = Vec::new();
        if let Some(closed) = earlier.closed.filter(|_| fault.kind == FaultKind::Undrained) {
            headline.push_str("; dropping a stream does not wait");
            let (stream, line) =
                (self.stream(earlier.stream), self.model.site(closed).extent.line());
            notes.push(format!("`{stream}` is dropped on line {line}, and its work goes on"));
        }
        if !is_one_step {
            notes.insert(0, self.when(earlier, first));
            notes.extend(near_miss(self.model, fault, earlier).filter(|_| !self.is_auto));
        }
        if fault.unproved && fault.unless != Some(Proviso::Owned) {
            let name = mention.map_or("", |mention| &mention.name);
            notes.push(format!(
                "`{name}` and `{}` cannot be proved disjoint, so they count as overlapping",
                first.name
            ));
        }
        let advice = self.advice(fault, earlier);
        notes.push(advice.as_ref().map_or_else(|| SEPARATE.to_owned(), ToString::to_string));
        notes.extend(alternative(mention, first, self.stream(earlier.stream)));
        Diagnostic {
            code: code(fault, mention),
            headline,
            label: match is_one_step {
                true => "the threads of one step run in no order".to_owned(),
                false => format!("nothing orders this after line {}", first.extent.line()),
            },
            notes,
            advice,
            at: mention.map_or(site.extent, |mention| mention.extent),
            other: Some((
                first.extent,
                if is_one_step { "the_other_argument" } else { "the_earlier_access" },
            )),
        }
    }

    /// What the faulting statement does.
    fn deed(&self, fault: &Fault, site: &Site, mention: Option<&Mention>) -> String {
        let Some(Mention { name, how, mode, .. }) = mention else {
            return "the function returns".to_owned();
        };
        match how {
            How::Step if fault.kind == FaultKind::HostAccess => {
                format!("{} is given `{name}`", site.action)
            }
            How::Step => format!("{} {} `{name}`", self.step(site), verb(*mode)),
            How::Host if *mode == Mode::Read && fault.unless.is_none() => {
                format!("host code reads `{name}`")
            }
            How::Host => format!("host code uses `{name}`"),
            How::Captured => format!("`{name}` enters a closure"),
            How::InMacro => format!("a macro is given `{name}`"),
            How::Freed if site.position == tree::Position::ScopeEnd => {
                format!("the end of its scope frees `{name}`")
            }
            How::Freed => format!("`{name}` is freed"),
            How::Pending => format!("`{name}` is handed to `pending` on another stream"),
            How::Returned | How::Promised => format!("the function returns `{name}`"),
        }
    }

    fn when(&self, earlier: &Earlier, first: &Mention) -> String {
        let trips = earlier.trips_ago.map(|(label, trips)| {
            let line = self.model.label(label).line();
            match trips {
                1 => format!(", on the previous trip of the loop on line {line}"),
                _ => format!(", {trips} trips earlier in the loop on line {line}"),
            }
        });
        let noun = if first.mode == Mode::Read { "read" } else { "write" };
        format!("the {noun} is on line {}{}", first.extent.line(), trips.unwrap_or_default())
    }

    fn stream(&self, id: StreamId) -> String {
        if self.is_auto { self.gpu.to_owned() } else { self.model.stream(id).to_string() }
    }

    fn advice(&self, fault: &Fault, earlier: &Earlier) -> Option<Advice> {
        let site = self.model.site(fault.site);
        let first = self.stream(earlier.stream);
        // On other trips, the earlier step is on other streams of its ring.
        let written = self.model.site(earlier.site).stream.as_ref();
        let rotates = written.is_some_and(|it| it.ends_with(']') && *it != first);
        let can_name = self.is_auto || !(rotates || self.model.stream(earlier.stream).shadowed);
        let (text, site) = match (fault.fix?, &site.stream) {
            // A stream that is made in place cannot wait first.
            (Fix::Wait, Some(stream)) if can_name && !stream.ends_with(')') => {
                (format!("{stream}.wait({first}.record());"), site)
            }
            (Fix::SyncStream, _) if can_name => (format!("{first}.sync();"), site),
            (Fix::SyncBeforeClose(close), _) if can_name => {
                (format!("{first}.sync();"), self.model.site(close))
            }
            _ => (format!("{}.sync();", self.gpu), site),
        };
        let position = match site.position {
            tree::Position::Statement => Position::Before,
            tree::Position::ScopeEnd => Position::BeforeBrace,
            tree::Position::LoopCondition => Position::BeforeEachTest,
        };
        Some(Advice { text, line: site.extent.line(), position })
    }

    pub fn needless(&self, needless: &Needless) -> Finding {
        let wait = |(waiter, waited): &(StreamId, StreamId)| {
            format!("{}.wait({}.record());", self.stream(*waiter), self.stream(*waited))
        };
        let text = needless.instead.iter().map(wait).collect::<Vec<_>>().join(" ");
        let advice = match text.as_str() {
            "" if self.model.streams.len() == 1 => "the steps of one stream already run in order, and no host code needs this wait; remove it".to_owned(),
"" => "this wait orders nothing that needs it; remove it".to_owned(),
            _ => format!("the host need not wait here; write `{text}` in its place"),
        };
        let line = self.model.site(needless.site).extent.line();
        Finding {
            kind: Code::NeedlessSync,
            headline: format!(
                "{} {advice}, or mark it `#[allow(needless_sync)]`",
                Code::NeedlessSync
            ),
            notes: Vec::new(),
            line,
            advice: Some(Advice { text, line, position: Position::Instead }),
            unless: None,
        }
    }
}

const SEPARATE: &str = "give the step separate buffers or ranges, or one `&mut` argument";

/// Another way out than the line to add.
fn alternative(mention: Option<&Mention>, first: &Mention, stream: impl Display) -> Option<String> {
    match mention {
        Some(Mention { how: How::InMacro, name, .. }) => Some(format!(
            "a macro could do anything with `{name}`; to only read it, bind the value with `let` first"
        )),
        Some(Mention { how: How::Host, name, shape: (_, shape), .. })
            if shape.len() < first.shape.1.len() =>
        {
            Some(format!(
                "a method or a function could use any part of `{name}`; name only the part that you need, or call it before the steps"
            ))
        }
        Some(_) => None,
        None if first.mode == Mode::Read => Some(format!(
            "to leave the upload in flight, keep `{}` in a `Frozen`, which `freeze()` makes of a \
             `Pinned`; or take the buffer by value, and return `Ok({stream}.pending(buffer))`",
            first.name
        )),
        None => Some(format!(
            "to leave the download in flight, take the buffer by value or make it here, and return \
             `Ok({stream}.pending(buffer))`"
        )),
    }
}

fn code(fault: &Fault, mention: Option<&Mention>) -> Code {
    match (fault.kind, mention.map(|it| it.how)) {
        (_, Some(How::Captured)) => Code::Escape,
        (_, Some(How::Pending)) | (FaultKind::Undrained, _) => Code::Undrained,
        (FaultKind::ReadAfterWrite, _) => Code::ReadAfterWrite,
        (FaultKind::WriteAfterRead, _) => Code::WriteAfterRead,
        (FaultKind::WriteAfterWrite, _) => Code::WriteAfterWrite,
        (FaultKind::UnwrittenRead, _) => Code::UnwrittenRead,
        (FaultKind::HostAccess, _) => Code::HostAccess,
    }
}
