//! `#[gpu_kernel]`, `#[gpu_fn]`, `#[gpu_struct]` and `#[gpu_enum]`.
//!
//! One pass over a function writes it twice: as Rust over the runtime's kernel operations, which
//! rustc checks and the CPU back end runs, and as a tree of the IR. A macro cannot see types,
//! constants or helpers, so the tree has holes, which the runtime fills with what rustc inferred.

mod atomic;
mod body;
mod entry;
mod enumeration;
mod grouping;
mod helper;
mod options;
mod outline;
mod signature;
mod structure;
mod verdict;

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;

use crate::nesting;

pub use entry::expand_kernel;
pub use enumeration::expand_enum;
pub use helper::expand_helper;
pub use structure::expand_struct;
pub(crate) use verdict::marked_grid;
pub use verdict::outline;

/// A span that points at the user's token but has the macro's hygiene, so that the user's names
/// cannot collide with generated ones and the user's lints leave generated code alone.
fn generated(at: Span) -> Span {
    Span::mixed_site().located_at(at)
}

/// The path of the runtime's kernel operations.
fn runtime(at: Span) -> TokenStream {
    quote_spanned!(generated(at)=> ::gpu_pipeline::__private::kernel)
}

fn error<T>(tokens: impl quote::ToTokens, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}

/// Gathers independent errors, so that one build reports them all.
#[derive(Default)]
struct Errors(Option<syn::Error>);

impl Errors {
    fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.push(error)).ok()
    }

    fn push(&mut self, error: syn::Error) {
        match &mut self.0 {
            Some(earlier) => earlier.combine(error),
            None => self.0 = Some(error),
        }
    }

    fn refuse(&mut self, tokens: impl quote::ToTokens, message: impl std::fmt::Display) {
        self.push(syn::Error::new_spanned(tokens, message));
    }

    fn finish(self) -> syn::Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}
