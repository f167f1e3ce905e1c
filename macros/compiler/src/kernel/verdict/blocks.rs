//! Races between blocks. A kernel that has one is still correct in a single block, so it is an error
//! only where the kernel's source shows the race and the launch's source shows several blocks.

use gpu_pipeline_ir::{self as ir, Op, Position};
use gpu_pipeline_prover::{
    Finding, Launch, Range, Shape, Threads, quantities, race_between_blocks,
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::guesses::{Guesses, evaluate};
use crate::kernel::{generated, runtime};

/// The element and the sites of a race that the first two blocks have, whatever the arguments, the
/// lengths and the data. Only a kernel that asks for its block's number is meant for several.
pub(super) fn race_between_two(kernel: &ir::Kernel, block: [u32; 3]) -> Option<(u64, [usize; 2])> {
    if !kernel.any(&kernel.body, &|it| matches!(it.op, Op::Position(Position::BlockIndex, _))) {
        return None;
    }
    let arguments = quantities(kernel).into_iter().map(|quantity| quantity.range());
    let launch = Launch {
        shape: Shape { block, layers: [1, 1], shared_bytes: 0, threads: Threads::FirstTwoBlocks },
        quantities: [Range::new(2, i32::MAX.into())].into_iter().chain(arguments).collect(),
        order: Vec::new(),
    };
    match race_between_blocks(kernel, &launch)? {
        Finding::Race { first, second, element, .. } => Some((element, [first.site, second.site])),
        _ => None,
    }
}

/// The code of a launch's grid. If it is `written` as `Grid::blocks(n)` or `Grid::new(n, ..)` with a
/// constant `n` above one, its type says so.
pub(crate) fn marked_grid(written: &Expr, code: TokenStream) -> TokenStream {
    let Some(count) = block_count(written) else { return code };
    let (at, mut guesses) = (written.span(), Guesses::new(count.span()));
    let guess = syn::parse2(guesses.fill_in(count.to_token_stream())).ok();
    if guess.and_then(|count| evaluate(&count)).is_none_or(|count| count < 2) {
        return code;
    }
    let (rt, is_right) = (runtime(at), guesses.are_right().unwrap_or(true.into_token_stream()));
    quote_spanned!(generated(at)=> #rt::SeveralBlocks::<_, { #is_right }>(#code))
}

fn block_count(grid: &Expr) -> Option<&Expr> {
    let Expr::Call(call) = grid else { return None };
    let Expr::Path(function) = &*call.func else { return None };
    let mut names = function.path.segments.iter().rev().map(|segment| &segment.ident);
    let (name, owner) = (names.next()?, names.next()?);
    call.args.first().filter(|_| owner == "Grid" && (name == "blocks" || name == "new"))
}
