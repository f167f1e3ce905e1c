//! `#[gpu_pipeline]`: from a function's source to checked calls of the run time.
//!
//! [`names`] makes each variable unique, [`survey`] finds what each is, [`lower`] makes the
//! checker's program, [`verdict`] has it checked, and `lower` runs again to write the code.

mod alias;
mod diagnostic;
mod form;
mod function;
mod lower;
mod macros;
mod message;
mod names;
mod options;
mod outline;
mod parameter;
mod path;
mod purity;
mod source;
mod survey;
mod text;
mod uses;
mod verdict;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use rustc_hash::FxHashSet;
use syn::ItemFn;

use self::lower::{Keys, Subject, Trust, lower};
use self::message::Wording;
use self::options::Options;
use self::outline::Outline;
use self::survey::Survey;
use self::verdict::{Findings, Verdict};
use crate::order::Limit;

/// Expands `#[gpu_pipeline(arguments)] item`. A rejected function keeps its signature, so that its
/// callers get no errors of their own.
pub fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function = match parse(item.clone()) {
        Ok(function) => function,
        Err(error) => return error.into_compile_error(),
    };
    crate::nesting::check(&arguments)
        .and_then(|()| Options::parse(arguments))
        .and_then(|options| expand_function(function.clone(), &options))
        .unwrap_or_else(|error| function::with_body(function, &error.into_compile_error()))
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

fn expand_function(mut function: ItemFn, options: &Options) -> syn::Result<TokenStream> {
    let may_be_needless =
        function.attrs.iter_mut().map(lower::take_allowance).fold(false, |a, b| a | b);
    let mut draft = function.clone();
    let bindings = names::resolve(&mut draft, &FxHashSet::default());
    let survey = Survey::of(&draft, &bindings);
    let hidden = survey.hidden();
    names::resolve(&mut function, &hidden);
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
    let Attempt { subject, mut keys, outline, findings } =
        Attempt::best(subject).map_err(|limit| {
            let message = format!(
                "[unsupported] this pipeline is too large to check: {limit}; split it with `run`"
            );
            syn::Error::new_spanned(&function.sig.ident, message)
        })?;
    let gpus: Vec<_> =
        function::gpus(&survey).into_iter().map(|id| bindings[id.0].tagged(id)).collect();
    let wording =
        Wording { outline: &outline, gpu: &names::untagged(&gpus[0]), is_auto: options.auto };
    let verdict = Verdict::new(findings, &wording);
    let (written, code) = lower(subject, &mut keys, Some(&verdict));
    assert_eq!(
        written.sites.len(),
        outline.sites.len(),
        "the code is not the program that was checked"
    );

    let opening = function::opening(&function, &gpus, options, &outline, &verdict);
    let companion = function::companion(&function, &survey);
    let function = function::with_body(function.clone(), &quote!(#opening #code));
    Ok(names::restore(quote!(#function #companion), &bindings, &hidden).into_token_stream())
}

/// A pipeline, lowered and checked at one level of trust.
struct Attempt<'a> {
    subject: Subject<'a>,
    keys: Keys,
    outline: Outline,
    findings: Findings,
}

impl<'a> Attempt<'a> {
    /// Trusts more only where that helps, since each trusted type is one more that rustc may refuse.
    fn best(subject: Subject<'a>) -> Result<Self, Limit> {
        let first = Self::new(subject)?;
        let cost = |attempt: &Self| (attempt.findings.faults(), attempt.findings.waits());
        if !first.outline.could_trust_more || cost(&first) == ((0, 0), 0) {
            return Ok(first);
        }
        Ok(match Self::new(Subject { trust: Trust::Much, ..subject }) {
            Ok(second)
                if cost(&second) < cost(&first)
                    && second.outline.refusals.len() <= first.outline.refusals.len() =>
            {
                second
            }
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
        let findings = Findings::of(&outline, subject.options.auto)?;
        Ok(Self { subject, keys, outline, findings })
    }
}
