//! `#[gpu_pipeline]`: from a function's source to checked calls of the run time.
//!
//! `resolve` makes each variable unique, `survey` finds what each is, `lower` makes the
//! checker's program, `verdict` has it checked, and `lower` runs again to write the code.

mod alias;
mod depths;
mod diagnostic;
mod diagram;
mod finding;
mod form;
mod function;
mod lower;
mod macros;
mod message;
mod misplaced;
mod names;
mod near_miss;
mod options;
mod outline;
mod parameter;
mod path;
mod purity;
mod resolve;
mod segment;
mod source;
mod survey;
mod text;
mod uses;
mod verdict;

use proc_macro2::TokenStream;
use quote::quote;
use rustc_hash::FxHashSet;
use syn::ItemFn;

pub use self::finding::{Advice, Finding, Position};
use self::lower::{Keys, Subject, Trust, lower};
use self::message::Wording;
use self::options::Options;
use self::outline::Outline;
use self::survey::Survey;
use self::verdict::{Outcome, Verdict};
use crate::order::Limit;

/// Expands `#[gpu_pipeline(arguments)] item`. A rejected function keeps its signature, so that its
/// callers get no errors of their own.
pub fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    compile(arguments, item).0
}

/// What [`expand`] would have rustc report, as data.
pub fn diagnose(arguments: TokenStream, item: TokenStream) -> Vec<Finding> {
    compile(arguments, item).1
}

fn compile(arguments: TokenStream, item: TokenStream) -> (TokenStream, Vec<Finding>) {
    let function = match parse(item) {
        Ok(function) => function,
        Err(error) => return (error.to_compile_error(), vec![Finding::refusal(&error)]),
    };
    let options = crate::nesting::check(&arguments).and_then(|()| Options::parse(arguments));
    options.and_then(|options| expand_function(function.clone(), &options)).unwrap_or_else(
        |error| {
            (
                function::with_body(function, &error.to_compile_error()),
                vec![Finding::refusal(&error)],
            )
        },
    )
}

fn parse(item: TokenStream) -> syn::Result<ItemFn> {
    crate::nesting::check(&item)
        .map_err(|error| syn::Error::new(error.span(), format!("[unsupported] {error}")))?;
    let mut reserved = None;
    names::each_ident(item.clone(), &mut |ident| {
        let name = ident.to_string();
        reserved = reserved.or((name.contains(names::TAG) || name == "__rt").then(|| ident.span()));
    });
    if let Some(span) = reserved {
        return Err(syn::Error::new(
            span,
            "[unsupported] the macro reserves this name; choose another",
        ));
    }
    syn::parse2(item).map_err(|error| {
        syn::Error::new(
            error.span(),
            format!("[unsupported] a pipeline is a function with a body: {error}"),
        )
    })
}

fn expand_function(
    mut function: ItemFn,
    options: &Options,
) -> syn::Result<(TokenStream, Vec<Finding>)> {
    let may_be_needless =
        function.attrs.iter_mut().map(lower::take_allowance).fold(false, |a, b| a | b);
    let mut draft = function.clone();
    let bindings = resolve::resolve(&mut draft, &FxHashSet::default());
    let survey = Survey::of(&draft, &bindings);
    let too_large = |limit: Limit| {
        let message = format!(
            "[unsupported] this pipeline is too large to check: {limit}; split it with `run`"
        );
        syn::Error::new_spanned(&draft.sig.ident, message)
    };
    if survey.steps > Limit::STEPS {
        return Err(too_large(Limit::Steps));
    }
    let hidden = survey.hidden();
    resolve::resolve(&mut function, &hidden);
    function::validate(&draft, &survey, &bindings)?;

    let body = &function.block;
    let subject = Subject {
        body,
        bindings: &bindings,
        survey: &survey,
        options,
        trust: Trust::Little,
        may_be_needless,
    };
    let Attempt { subject, mut keys, outline, outcome } =
        Attempt::best(subject).map_err(too_large)?;
    let gpus: Vec<_> =
        function::gpus(&survey).into_iter().map(|id| bindings[id.0].tagged(id)).collect();
    let wording =
        Wording { outline: &outline, gpu: &names::untagged(&gpus[0]), is_auto: options.auto };
    let verdict = Verdict::new(outcome, &wording);
    let (written, code) = lower(subject, &mut keys, Some(&verdict));
    assert_eq!(
        written.sites.len(),
        outline.sites.len(),
        "the code is not the program that was checked"
    );

    let opening = function::opening(&function, &gpus, options, &outline, &verdict);
    let companion = function::companion(&function, &survey);
    let diagram =
        options.diagram.as_ref().map(|name| diagram::constant(name, &function, &outline, &verdict));
    let function = function::with_body(function.clone(), &quote!(#opening #code));
    let refusals = outline.refusals.iter().map(|refusal| Finding::refusal(&refusal.error));
    let code = names::restore(quote!(#function #companion #diagram), &bindings, &hidden);
    Ok((code, refusals.chain(verdict.findings).collect()))
}

/// A pipeline, lowered and checked at one level of trust.
struct Attempt<'a> {
    subject: Subject<'a>,
    keys: Keys,
    outline: Outline,
    outcome: Outcome,
}

impl<'a> Attempt<'a> {
    /// Trusts more only where that helps, since each trusted type is one more that rustc may refuse.
    fn best(subject: Subject<'a>) -> Result<Self, Limit> {
        let first = Self::new(subject)?;
        let cost = |attempt: &Self| {
            (attempt.outline.refusals.len(), attempt.outcome.faults(), attempt.outcome.waits())
        };
        if !first.outline.could_trust_more || cost(&first) == (0, (0, 0), 0) {
            return Ok(first);
        }
        Ok(match Self::new(Subject { trust: Trust::Much, ..subject }) {
            Ok(second) if cost(&second) < cost(&first) => second,
            _ => first,
        })
    }

    fn new(subject: Subject<'a>) -> Result<Self, Limit> {
        let mut keys = Keys::default();
        let outline = loop {
            let known = keys.count();
            let (outline, _) = lower(subject, &mut keys, None);
            if keys.count() == known {
                break outline;
            }
        };
        let outcome = Outcome::of(&outline, subject.options.auto)?;
        Ok(Self { subject, keys, outline, outcome })
    }
}
