//! The back end's own kernels, which are in `helpers.cu`.

use super::compile::{self, Binary, Platform, Source};
use crate::base::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Helper {
    Fill,
    Copy,
    Signal,
    Decide,
    Latch,
}

/// Conditions are a module of their own, which a driver without conditional nodes never loads.
pub(super) const MODULES: [&[Helper]; 2] =
    [&[Helper::Fill, Helper::Copy, Helper::Signal], &[Helper::Decide, Helper::Latch]];

impl Helper {
    /// Its module, and its place there.
    pub fn place(self) -> (usize, usize) {
        let find =
            |module: usize| Some((module, MODULES[module].iter().position(|&it| it == self)?));
        (0..MODULES.len()).find_map(find).expect("each helper is in a module")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fill => "fill",
            Self::Copy => "copy",
            Self::Signal => "set_signal",
            Self::Decide => "decide",
            Self::Latch => "latch",
        }
    }

    /// In bytes. A parameter of 16 is a guard: a flag's address, and that of its latch. One of 32
    /// is a reporter.
    pub fn parameters(self) -> &'static [usize] {
        match self {
            Self::Fill => &[8, 8, 8, 8, 8, 8, 16],
            Self::Copy => &[8, 8, 8, 8, 8, 8, 8, 16],
            Self::Signal => &[8],
            Self::Decide => &[8, 8, 32, 8, 8],
            Self::Latch => &[16],
        }
    }
}

/// Defines `GP_PROLOGUE`, with which every kernel that cooperates begins.
pub(super) fn with_prologue(text: &str) -> String {
    [include_str!("prologue.cuh"), text].concat()
}

/// Compiles the module that holds `member`.
pub(super) fn compile(member: Helper, platform: Platform) -> Result<Binary> {
    let options = Vec::from_iter(MODULES[1].contains(&member).then(|| "-DCONDITIONS".to_owned()));
    let text = &with_prologue(concat!(
        include_str!("../../kernel/cuda/fault.cuh"),
        include_str!("helpers.cu")
    ));
    let source =
        Source { name: "helpers", text, headers: &[], options: &options, expression: None };
    compile::compile(&source, platform)
}
