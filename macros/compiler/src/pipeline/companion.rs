//! The hidden item beside a pipeline, which tells its callers about it before they call it.

use proc_macro2::{Ident, Span};
use quote::{ToTokens, format_ident};
use syn::{FnArg, ItemFn, ReturnType, Type, Visibility};

use super::facts::Facts;
use super::options::Options;
use super::report::{Code, Refusal};
use super::syntax::attributes::is_built_in;
use super::syntax::enclosing::Enclosing;
use super::syntax::glance::Glance;
use super::syntax::names::{each_ident, untagged};

pub enum Companion {
    None,
    /// A type with a free function's name, which `use` imports with it. It says which parameters are
    /// `#[out]`, and has the [`result`] if the function can be recorded.
    Type {
        outs: Vec<usize>,
        result: Option<Type>,
    },
    /// A method beside an associated function that can be recorded: see the run time's `Companion`.
    Method {
        takes: Ident,
        result: Type,
    },
}

impl Companion {
    pub fn of(
        function: &ItemFn,
        glance: Glance,
        options: &Options,
        facts: &Facts,
    ) -> Result<Self, Refusal> {
        let enclosing = Enclosing::of(&function.sig.ident);
        let mut outs: Vec<_> =
            facts.parameters.values().filter(|it| it.out).map(|it| it.position).collect();
        outs.sort_unstable();
        let result = result(function).filter(|_| !has_macro_attribute(function));
        let is_method = function.sig.receiver().is_some() || glance.names_self;
        let companion = if is_method || enclosing != Enclosing::Unknown {
            // Only an `impl` of no trait holds items with a visibility.
            let is_visible = !matches!(function.vis, Visibility::Inherited);
            let is_own = enclosing == Enclosing::OwnImpl
                || is_visible && (function.sig.receiver().is_some() || names_self(&function.sig))
                || options.recordable && enclosing == Enclosing::Unknown;
            match (takes(function), result) {
                (Some(takes), Some(result)) if is_own => Self::Method { takes, result },
                _ => Self::None,
            }
        } else if options.recordable || !outs.is_empty() {
            Self::Type { outs, result }
        } else {
            Self::None
        };
        if options.recordable && !companion.is_recordable() {
            let message = "`recordable` goes on a function that is no trait's, returns \
                           `Result<T>`, takes any `self` by reference, and has no other macro \
                           after this one; remove the option";
            return Err(Refusal::new(Code::Unsupported, &function.sig.ident, message));
        }
        Ok(companion)
    }

    /// Whether `run` may call the function while a body is being recorded.
    pub fn is_recordable(&self) -> bool {
        matches!(self, Self::Type { result: Some(_), .. } | Self::Method { .. })
    }
}

/// The name of the companion of a method.
pub fn name(method: &Ident) -> Ident {
    format_ident!("__recordable_{}", untagged(method), span = Span::call_site())
}

fn names_self(syntax: &impl ToTokens) -> bool {
    let mut found = false;
    each_ident(syntax.to_token_stream(), &mut |ident| found |= ident == "Self");
    found
}

/// Such a macro runs after this one, and may add code with effects.
fn has_macro_attribute(function: &ItemFn) -> bool {
    let first = |it: &syn::Attribute| it.path().segments.first().map(|it| it.ident.to_string());
    !function.attrs.iter().filter_map(first).all(|name| is_built_in(&name))
}

/// The run time's name for how a function takes `self`, unless that is by value.
fn takes(function: &ItemFn) -> Option<Ident> {
    let name = match function.sig.inputs.first() {
        Some(FnArg::Receiver(receiver)) => match &receiver.kind {
            syn::ReceiverKind::Reference(_, _, None) => "Shared",
            syn::ReceiverKind::Reference(_, _, Some(_)) => "Exclusive",
            _ => return None,
        },
        _ => "Direct",
    };
    Some(Ident::new(name, Span::call_site()))
}

/// `Result<()>`, for a function that is spelt to return `Result<T>`. The run time asks whether its
/// error is the library's, since making a user's could have effects.
fn result(function: &ItemFn) -> Option<Type> {
    let ReturnType::Type(_, result) = &function.sig.output else { return None };
    let Type::Path(mut path) = (**result).clone() else { return None };
    let is_plain = path.qself.is_none()
        && path.path.segments.iter().rev().skip(1).all(|it| it.arguments.is_none())
        && !function.sig.generics.type_params().any(|it| it.ident == path.path.segments[0].ident);
    let last = path.path.segments.last_mut().filter(|it| is_plain && it.ident == "Result")?;
    let syn::PathArguments::AngleBracketed(list) = &mut last.arguments else { return None };
    let [syn::GenericArgument::Type(value)] = &mut Vec::from_iter(&mut list.args)[..] else {
        return None;
    };
    *value = syn::parse_quote!(());
    Some(Type::Path(path))
}
