//! Writes random programs in the test notation, one statement to a line.

use std::fmt::Write;

use fastrand::Rng;

/// The names of the streams, by id.
pub const STREAMS: [&str; 4] = ["s[0]", "s[1]", "s[2]", "t"];

struct Writer {
    rng: Rng,
    text: String,
    /// Only steps on one stream, and no waits.
    is_sequential: bool,
    /// Each program draws on only a few buffers and idioms, so that its statements interact.
    buffers: Vec<u8>,
    idioms: Vec<u8>,
    period: u32,
    /// The loop variables in scope.
    counters: Vec<String>,
    labels: Vec<String>,
    lines_left: u32,
}

pub fn program(seed: u64, is_sequential: bool) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut writer = Writer {
        buffers: (0..rng.u8(1..=if is_sequential { 6 } else { 3 })).map(|_| rng.u8(..10)).collect(),
        idioms: (0..3).map(|_| rng.u8(..12)).collect(),
        period: rng.u32(2..=3),
        lines_left: rng.u32(4..20),
        rng,
        text: String::new(),
        is_sequential,
        counters: Vec::new(),
        labels: Vec::new(),
    };
    if !is_sequential {
        writer.line("streams(s[3], t[1]); events(e[3]);");
    }
    writer.line("dev(u, v[3]); host(h, g[3]); let k = 0; let cur = 0; let at = 0; let j = any();");
    while writer.lines_left > 0 {
        writer.stmt(0);
    }
    if !is_sequential && writer.rng.bool() {
        writer.line("gpu.sync();");
    }
    writer.text
}

impl Writer {
    fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn any_of<T: ToString>(&mut self, choices: &[T]) -> String {
        choices[self.rng.usize(..choices.len())].to_string()
    }

    fn idiom(&mut self) -> u8 {
        self.idioms[self.rng.usize(..self.idioms.len())]
    }

    fn counter(&mut self) -> String {
        match (self.idiom(), self.counters.clone().as_slice()) {
            (0, _) => "k".into(),
            (1, _) => "j".into(),
            (_, []) => self.any_of(&["m", "0", "1"]),
            (2, all) => self.any_of(all),
            (_, [.., innermost]) => innermost.clone(),
        }
    }

    fn slot(&mut self) -> String {
        let (i, period) = (self.counter(), self.period);
        match (self.idiom(), self.rng.u8(..8)) {
            (3, 0..4) => "cur".into(),
            (3, 4 | 5) => "1 - cur".into(),
            (4, 0..3) => format!("{i} % {}", 5 - period),
            (5, 0 | 1) => format!("(max({i}, 1) - 1) % {period}"),
            (_, 0..5) => format!("{i} % {period}"),
            (_, 5 | 6) => format!("({i} + {}) % {period}", self.rng.u8(1..3)),
            _ => self.rng.u32(..period).to_string(),
        }
    }

    fn range(&mut self) -> String {
        let i = self.counter();
        match self.idiom() {
            ..3 => self.any_of(&["0..n / 2", "n / 2..n", "n / 2..", "0..n"]),
            3 | 4 => self.any_of(&["0..1", "1..n - 1", "n - 1..n", "0..2", "2..4"]),
            5 => self.any_of(&["0..j", "j..n", "j..x.len()", "0..u.len() / 2", "z % 2 + 1..3"]),
            6 => self.any_of(&["at..at + j", "0..at", "at..min(at + j, n)", "at..at + 1"]),
            7 | 8 => self.any_of(&[
                format!("{i} * q..({i} + 1) * q"),
                format!("{i} * q..min(({i} + 1) * q, n)"),
            ]),
            _ => self.any_of(&[
                format!("{i}..{i} + 1"),
                format!("{i} + 1..{i} + 2"),
                format!("0..{i}"),
            ]),
        }
    }

    fn buffer(&mut self) -> String {
        match self.buffers[self.rng.usize(..self.buffers.len())] {
            0 | 1 => self.any_of(&["x", "y"]),
            2 => "u".into(),
            3 => format!("v[{}]", self.slot()),
            4 | 5 => format!("b[{}]", self.slot()),
            6 => "h".into(),
            7 => format!("g[{}]", self.slot()),
            8 => format!("list[{} + {}]", self.counter(), self.rng.u8(..3)),
            _ => self.any_of(&["w.left", "w.right", "x"]),
        }
    }

    fn place(&mut self) -> String {
        let buffer = self.buffer();
        let is_part = self.idioms[0].is_multiple_of(2) && self.rng.u8(..4) > 0;
        if is_part { format!("{buffer}[{}]", self.range()) } else { buffer }
    }

    fn access(&mut self) -> String {
        let place = self.place();
        let may_be_unwritten = place.starts_with(['u', 'v']);
        format!(
            "{}({place})",
            self.any_of(if may_be_unwritten { &["r", "w", "w"] } else { &["r", "w", "rw"] })
        )
    }

    fn stream(&mut self) -> String {
        match (self.is_sequential, self.rng.u8(..8)) {
            (true, _) => "s".into(),
            (_, ..2) if self.idioms[1].is_multiple_of(2) => format!("s[{}]", self.slot()),
            (_, 2) => self.any_of(&STREAMS),
            _ => self.any_of(&STREAMS[..2]),
        }
    }

    fn event(&mut self) -> String {
        if self.idioms[2].is_multiple_of(2) {
            format!("e[{}]", self.slot())
        } else {
            self.any_of(&["ea", "eb"])
        }
    }

    fn cond(&mut self) -> String {
        let (i, small) = (self.counter(), self.rng.u8(..4));
        match self.idiom().wrapping_add(self.rng.u8(..2)) {
            0 | 1 => "any()".into(),
            2..5 => self.any_of(&["c", "!c", "d"]),
            5 => format!("{i} {} {small}", self.any_of(&["==", "!="])),
            6 | 7 => format!("{i} {} {small}", self.any_of(&[">=", "<", ">"])),
            8 => format!("{i} + {small} {} m", self.any_of(&["<", "=="])),
            9 => format!("{i} % {} == {}", self.period, small % 2),
            10 => self.any_of(&["m > 0", "m > 2", "cur == 0", "z < 0", "j < m"]),
            _ => format!(
                "{} {} {i} > {small}",
                self.any_of(&["c", "any()"]),
                self.any_of(&["&&", "||"])
            ),
        }
    }

    fn block(&mut self, head: &str, depth: u32, longest: u32) {
        self.line(head);
        (0..self.rng.u32(1..=longest)).for_each(|_| self.stmt(depth + 1));
        self.line("}");
    }

    fn repeat(&mut self, depth: u32) {
        let (i, label) = (format!("i{depth}"), format!("'l{}", self.text.len()));
        let range = self.any_of(&[
            "0..m",
            "0..m",
            "0..m",
            "1..m",
            "0..n",
            "(0..m).rev()",
            "0..3",
            "0..any()",
            "(0..n).step_by(2)",
        ]);
        let is_counted = self.rng.u8(..6) > 0;
        let head = match self.rng.u8(..4) {
            _ if is_counted => format!("{label}: for {i} in {range} {{"),
            0 => format!("{label}: while k < m {{\nk = k + 1;"),
            1 => format!("{label}: while at < n {{\nat = at + 1 + j;"),
            _ => format!("{label}: while any() {{"),
        };
        self.counters.extend(is_counted.then_some(i));
        self.labels.push(label);
        self.block(&head, depth, 8);
        self.labels.pop();
        self.counters.truncate(self.counters.len() - usize::from(is_counted));
    }

    fn stmt(&mut self, depth: u32) {
        self.lines_left = self.lines_left.saturating_sub(1);
        let may_nest = depth < 3 && self.lines_left > 0;
        let line = match self.rng.u8(..26) {
            ..4 if may_nest && self.labels.len() < 2 && (depth == 0 || self.rng.bool()) => {
                return self.repeat(depth);
            }
            4..7 if may_nest => {
                let head = format!("if {} {{", self.cond());
                self.block(&head, depth, 3);
                return if self.rng.u8(..3) == 0 {
                    self.block("else {", depth, 2)
                };
            }
            7..16 if !self.is_sequential => self.wait(),
            16 => format!(
                "cpu({});",
                self.access()
                    .replace("rw(", "r(")
                    .replace("w(", if self.idioms[0] == 0 { "w(" } else { "r(" })
            ),
            17 if self.buffers.iter().any(|kind| (6..8).contains(kind)) => {
                self.any_of(&["cpu(w(h[0..n]));", "cpu(r(h));", "cpu(w(g[0][0..n]));"])
            }
            18 | 19 => self.change(),
            20 => self.jump(),
            21 if self.idiom() == 11 => format!(
                "{}.run({});",
                self.stream(),
                self.access().replace("rw(", "r(").replace("w(", "r(")
            ),
            _ => {
                let second = if self.rng.u8(..4) == 0 {
                    format!(", r({})", self.place())
                } else {
                    String::new()
                };
                format!("{}.k({}{second});", self.stream(), self.access())
            }
        };
        self.line(&line);
    }

    fn wait(&mut self) -> String {
        match self.rng.u8(..20) {
            ..6 => format!("{} = {}.record();", self.event(), self.stream()),
            6..12 => format!("{}.wait({});", self.stream(), self.event()),
            12..15 => format!("{}.wait({}.record());", self.stream(), self.stream()),
            15 | 16 => format!("{}.sync();", self.stream()),
            17 => format!("{}.sync();", self.event()),
            18 => self.any_of(&["(ea, eb) = (eb, ea);", "ea = eb;", "ea = none;", "e[0] = e[1];"]),
            _ => self.any_of(&["gpu.sync();", "close(t); open(t);"]),
        }
    }

    fn change(&mut self) -> String {
        match self.idiom() {
            0 => self.any_of(&[
                "k = k + 1;",
                "k = k + 1;",
                "k = (k + 1) % 3;",
                "k = 0;",
                "k = k + 2;",
            ]),
            1 => self.any_of(&["j = any();", "j = j + 1;", "j = j / 2;", "z = z - 1;"]),
            2 => self.any_of(&["decide(c);", "decide(d);"]),
            3 => "cur = 1 - cur;".into(),
            4 | 5 => self.any_of(&["swap(x, y);", "swap(x, u);", "swap(w.left, w.right);"]),
            6 => {
                self.any_of(&["at = at + j;", "at = min(at + j, n);", "at = at + 1;", "j = any();"])
            }
            7 => format!("swap(b[{}], b[{}]);", self.slot(), self.slot()),
            8 => format!("swap(x, list[{}]);", self.counter()),
            9 => self.any_of(&["free(u); dev(u);", "free(h); host(h);", "free(u); dev(u(j));"]),
            10 => format!("disjoint(x[0..j], x[{}]);", self.any_of(&["n / 2..n", "at..at + j"])),
            _ => self.any_of(&["k = k + 1;", "swap(x, y);"]),
        }
    }

    fn jump(&mut self) -> String {
        let jump = match (self.labels.clone().as_slice(), self.rng.u8(..6)) {
            ([], _) | (_, 0) => self.any_of(&["ok()", "fail()"]),
            (labels, _) => {
                format!("{} {}", self.any_of(&["break", "continue"]), self.any_of(labels))
            }
        };
        format!("if {} {{\n{jump};\n}}", self.cond())
    }
}
