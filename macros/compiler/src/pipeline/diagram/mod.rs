//! Draws a pipeline's proven order: a lane for each stream, and an arrow for each wait.

mod order;
mod render;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::names::untagged;
use super::outline::Outline;
use super::verdict::Verdict;

#[derive(Default)]
struct Diagram {
    lanes: Vec<String>,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

struct Node {
    lane: usize,
    text: String,
}

struct Edge {
    from: usize,
    to: usize,
    kind: Kind,
    /// The event, and the buffers that need the order.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// One lane's own order.
    Lane,
    Wait,
    /// A wait for an earlier trip of a loop.
    LaterTrip,
}

/// The constant that `diagram = NAME` declares.
pub fn constant(
    name: &Ident,
    function: &syn::ItemFn,
    outline: &Outline,
    verdict: &Verdict,
) -> TokenStream {
    let diagram = order::draw(outline, verdict.schedule.as_ref());
    let (mermaid, dot) = (render::mermaid(&diagram), render::dot(&diagram));
    let (visibility, doc) =
        (&function.vis, format!("The proven order of `{}`.", untagged(&function.sig.ident)));
    quote! {
        #[doc = #doc]
        #visibility const #name: ::gpu_pipeline::Diagram = ::gpu_pipeline::__private::diagram(#mermaid, #dot);
    }
}
