//! The fast paths, each of which has a slower one to fall back on.

use std::env;

use super::context::Context;
use crate::base::error::{Error, ErrorKind, Result};

const VARIABLE: &str = "GPU_PIPELINE_DISABLE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Features {
    pub graphs: bool,
    /// Programmatic dependent launch in streams.
    pub pdl: bool,
    /// The same between the nodes of a graph.
    pub pdl_edges: bool,
    pub conditionals: bool,
    /// Conditional nodes with two bodies.
    pub otherwise: bool,
    pub unroll: bool,
    /// Fills and small copies done by kernels.
    pub helpers: bool,
    pub staging: bool,
    /// Copies straight from one card to another.
    pub peers: bool,
    /// Pointwise launches whose lengths fit run without checks. The next two build on that.
    pub bounds: bool,
    pub widen: bool,
    pub fuse: bool,
    /// Loads before the wait for the previous kernel.
    pub hoist: bool,
    /// A block's threads make one addition to a counter.
    pub gather: bool,
    /// Work that repeats is recorded or lowered only once.
    pub repeat: bool,
    /// The host watches a flag for the end of a short graph.
    pub signal: bool,
    /// On only in the project's tests, which must not depend on when a fused kernel is ready.
    pub waits_for_fusion: bool,
    /// Off only in the project's tests, where every segment that repeats then becomes a graph.
    pub timing: bool,
}

impl Features {
    const ALL: Self = Self {
        graphs: true,
        pdl: true,
        pdl_edges: true,
        conditionals: true,
        otherwise: true,
        unroll: true,
        helpers: true,
        staging: true,
        peers: true,
        bounds: true,
        widen: true,
        fuse: true,
        hoist: true,
        gather: true,
        repeat: true,
        signal: true,
        waits_for_fusion: false,
        timing: true,
    };

    /// All but those that the environment or `others` lists.
    pub fn from_environment(others: &str) -> Result<Self> {
        Self::without(&format!("{},{others}", env::var_os(VARIABLE).unwrap_or_default().display()))
    }

    /// All but those in a list with commas.
    fn without(names: &str) -> Result<Self> {
        let mut features = Self::ALL;
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            *match name.to_ascii_lowercase().as_str() {
                "graphs" => &mut features.graphs,
                "pdl" => &mut features.pdl,
                "conditional" => &mut features.conditionals,
                "unroll" => &mut features.unroll,
                "helpers" => &mut features.helpers,
                "staging" => &mut features.staging,
                "peers" => &mut features.peers,
                "bounds" => &mut features.bounds,
                "widen" => &mut features.widen,
                "fuse" => &mut features.fuse,
                "hoist" => &mut features.hoist,
                "gather" => &mut features.gather,
                "repeat" => &mut features.repeat,
                "signal" => &mut features.signal,
                _ => return Err(unknown(name)),
            } = false;
        }
        Ok(features)
    }

    /// Those of them that the device and its driver have.
    pub fn on(mut self, context: &Context) -> Self {
        self.pdl &= context.architecture >= 90;
        self.hoist &= self.pdl;
        self.gather &= context.architecture >= 70;
        self.pdl_edges &= self.pdl && context.driver_version >= 12_030;
        self.signal &= self.pdl_edges && self.helpers;
        self.conditionals &= self.helpers && context.driver_version >= 12_040;
        self.otherwise &= context.driver_version >= 12_080;
        self
    }
}

fn unknown(name: &str) -> Error {
    let message = format!(
        "{VARIABLE} names {name:?}; list any of graphs, pdl, conditional, unroll, helpers, staging, \
         peers, bounds, widen, fuse, hoist, gather, repeat and signal, with commas between them"
    );
    Error::new(ErrorKind::Setup, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_turns_off_just_what_it_names() {
        assert_eq!(Features::without("").unwrap(), Features::ALL);
        let expected = Features { pdl: false, staging: false, ..Features::ALL };
        assert_eq!(Features::without(" PDL, staging,").unwrap(), expected);
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_choices() {
        let message = Features::without("pdl,grpahs").unwrap_err().to_string();
        assert!(message.contains("\"grpahs\"") && message.contains("graphs, pdl"), "{message}");
    }
}
