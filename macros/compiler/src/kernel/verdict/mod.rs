//! The faults between threads that a kernel's source alone shows.
//!
//! The macro knows no launch. So it reports a fault only if the first block has it whatever the
//! grid, the arguments and the data, given only that the buffers which the grid indexes are long.
//! A race between two blocks is left to each launch whose source shows that it has several.

mod blocks;
mod guesses;
mod lengths;

pub(crate) use blocks::marked_grid;
use gpu_pipeline_ir::{self as ir, Op, Position};
use gpu_pipeline_prover::{
    Doubt, Finding, Launch, Line, Range, Shape, Threads, Verdict, judge, quantities,
};
use guesses::Guesses;
pub(super) use guesses::evaluate;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

use super::options::Options;
use super::outline::Outline;
use super::signature::{Function, passed};
use super::{Errors, body, generated};

/// The block of a grid that is given as one, two or three numbers of threads.
const DEFAULT_BLOCKS: [[u32; 3]; 3] = [[256, 1, 1], [32, 8, 1], [32, 4, 2]];

/// The lengths of a long buffer.
const LONG: Range = Range::new(1 << 30, i32::MAX as i128);

/// An error, if rustc agrees with what the macro guessed.
pub(super) enum Refusal {
    /// An item that fails to compile.
    OfKernel(TokenStream),
    /// A race in the default block, or between two blocks: the run time's type that says so, and its
    /// constant arguments.
    OfLaunch { ty: TokenStream, race: TokenStream },
}

/// `condition` is a constant `bool`, unless nothing was guessed.
fn of_kernel(message: &str, span: Span, condition: Option<TokenStream>) -> Refusal {
    let Some(condition) = condition else {
        return Refusal::OfKernel(syn::Error::new(span, message).into_compile_error());
    };
    let message = message.replace('{', "{{").replace('}', "}}");
    Refusal::OfKernel(quote_spanned! {generated(span)=>
        const _: () = {
            #[diagnostic::on_unimplemented(message = #message, label = "here")]
            trait __Accepted {}
            struct __Kernel<const IS_FAULTY: bool>;
            #[diagnostic::do_not_recommend]
            impl __Accepted for __Kernel<false> {}
            let _: &dyn __Accepted = &__Kernel::<{ #condition }>;
        };
    })
}

/// A kernel's IR as far as its source shows it, if the source is well formed.
pub fn outline(item: TokenStream) -> Option<ir::Kernel> {
    Some(outline_of(&Function::new(item).ok()?, None)?.ir)
}

fn outline_of(function: &Function, block: Option<[u32; 3]>) -> Option<Outline> {
    let (parameters, first) = passed(&function.parameters(&mut Errors::default()));
    body::translate(function, &parameters, first, None).ok()?.sketch.outline(&parameters, block)
}

/// What is wrong with the kernel that has this attribute and item. `plain` is its outline with no
/// constant guessed.
pub(super) fn refusal(
    attribute: TokenStream,
    item: TokenStream,
    function: &Function,
    plain: Outline,
) -> Option<Refusal> {
    let name = &function.signature.ident;
    let mut guesses = Guesses::new(name.span());
    let options = Options::new(guesses.fill_in(attribute)).ok()?;
    let block = options.spelt_block();
    let is_unseen = |it: &ir::Instruction| matches!(it.op, Op::Unseen(_) | Op::Shared(_));
    let may_guess = plain.ir.any(&plain.ir.body, &is_unseen)
        && !declares_names(function.body().ok()?.to_token_stream());
    let filled = may_guess.then(|| Function::new(guesses.fill_in(item)).ok()).flatten();
    let Outline { ir, sites } =
        filled.and_then(|function| outline_of(&function, block)).unwrap_or(plain);
    if ir.any(&ir.body, &depends_on_the_grid) {
        return None;
    }
    let rank = rank(&ir);
    let size = if options.key("block").is_some() { block? } else { DEFAULT_BLOCKS[rank - 1] };
    let (file, condition) = (name.span().file(), guesses.are_right());
    let line = |site: usize| Line {
        file: &file,
        number: sites[site].0.start().line as u32,
        name: &sites[site].1,
    };
    match judge(&ir, &first_block(&ir, size)).verdict {
        Verdict::Refuted(finding) if block.is_some() => {
            let message = finding.message(&name.to_string(), line);
            Some(of_kernel(&message, sites[site_of(finding)].0, condition))
        }
        Verdict::Refuted(Finding::Race { first, second, element, .. }) => {
            let condition = condition.unwrap_or(quote!(true));
            let accesses = [first, second].map(|access| {
                let (thread, line) = (access.thread.rank, line(access.site).number);
                quote!(#thread, #line)
            });
            let rank = quote!({ if #condition { #rank } else { 4 } });
            Some(Refusal::OfLaunch {
                ty: quote!(Racy),
                race: quote!(#rank, #element, #(#accesses),*),
            })
        }
        Verdict::Unknown(doubt @ Doubt::Race { sites: [_, site], is_on_data: true })
            if options.key("proved").is_some()
                && is_seen_whole(&ir)
                && !is_proved_once(&ir, size) =>
        {
            Some(of_kernel(&doubt.message(&name.to_string(), line), sites[site].0, condition))
        }
        _ if block.is_some() => {
            let (element, sites) = blocks::race_between_two(&ir, size)?;
            let lines = sites.map(|site| line(site).number);
            let condition = condition.unwrap_or(quote!(true));
            let race = quote!({ #condition }, #element, #(#lines),*);
            Some(Refusal::OfLaunch { ty: quote!(RacyBlocks), race })
        }
        _ => None,
    }
}

/// The first block of any launch.
fn first_block(kernel: &ir::Kernel, block: [u32; 3]) -> Launch {
    let is_long = lengths::long_buffers(kernel);
    let arguments = quantities(kernel)
        .into_iter()
        .map(|quantity| if is_long[quantity.parameter] { LONG } else { quantity.range() });
    Launch {
        shape: Shape { block, layers: [1, 1], shared_bytes: 0, threads: Threads::FirstBlock },
        quantities: [Range::new(1, i32::MAX.into())].into_iter().chain(arguments).collect(),
        order: Vec::new(),
    }
}

/// Whether one launch is proved. Its sizes may bound an index that depends on data.
fn is_proved_once(kernel: &ir::Kernel, block: [u32; 3]) -> bool {
    let lengths = quantities(kernel).into_iter().map(|_| Range::only(1 << 16));
    let launch = Launch {
        shape: Shape { block, layers: [1, 1], shared_bytes: 0, threads: Threads::All },
        quantities: [Range::only(1)].into_iter().chain(lengths).collect(),
        order: Vec::new(),
    };
    judge(kernel, &launch).verdict == Verdict::Proved
}

/// The number of dimensions that a kernel is written for.
fn rank(kernel: &ir::Kernel) -> usize {
    let uses = |axis| {
        kernel.any(&kernel.body, &|it| matches!(it.op, Op::Position(_, Some(own)) if own == axis))
    };
    if uses(ir::Axis::Z) { 3 } else { 1 + usize::from(uses(ir::Axis::Y)) }
}

fn site_of(finding: Finding) -> usize {
    match finding {
        Finding::Race { second: access, .. } | Finding::Unwritten { read: access, .. } => {
            access.site
        }
        Finding::Divergence { site, .. } | Finding::ShortGrid { site, .. } => site,
    }
}

/// Whether an instruction gives what the stand-in launch cannot leave open.
fn depends_on_the_grid(instruction: &ir::Instruction) -> bool {
    let is_layers = |axis| axis != ir::Axis::X;
    match instruction.op {
        Op::Position(Position::BlockCount | Position::ThreadCount, Some(axis)) => is_layers(axis),
        ref op => *op == Op::DynamicShared,
    }
}

/// Whether a launch would tell the prover little more than the source has.
fn is_seen_whole(kernel: &ir::Kernel) -> bool {
    let is_hidden = |it: &ir::Instruction| match it.op {
        Op::Math(_) | Op::Convert(_) | Op::Unseen(_) => it.ty == ir::Type::Unknown,
        ref op => matches!(op, Op::Call | Op::Opaque),
    };
    !kernel.any(&kernel.body, &is_hidden) && quantities(kernel).iter().all(|it| it.offset.is_none())
}

/// Whether a body has items, which may give a constant's name another meaning.
fn declares_names(body: TokenStream) -> bool {
    body.into_iter().any(|token| match token {
        TokenTree::Group(group) => declares_names(group.stream()),
        TokenTree::Ident(word) => {
            ["const", "static", "use", "mod"].iter().any(|keyword| word == keyword)
        }
        _ => false,
    })
}
