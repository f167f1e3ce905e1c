//! What `run` calls, as far as its spelling shows.

use proc_macro2::Ident;
use syn::Expr;

use crate::pipeline::syntax::form::Command;
use crate::pipeline::syntax::names::{bare, variable};

/// Where the callee's companion would be, if it has one.
#[derive(Clone, Debug, Default)]
pub enum Callee {
    /// It is a free function.
    Free,
    /// `Self::name(..)`.
    OfSelf(Ident),
    /// `receiver.name(..)`.
    Method(Ident),
    /// A variable, or a function of something that may be a type or a trait.
    #[default]
    Unknown,
}

impl Callee {
    pub fn of(run: Command) -> Self {
        let function = match run.call.args.first().map(bare) {
            Some(Expr::MethodCall(call)) => return Self::Method(call.method.clone()),
            Some(Expr::Call(call)) => bare(&call.func),
            _ => return Self::Unknown,
        };
        let Expr::Path(path) = function else { return Self::Unknown };
        // The name before an associated function's is a type's, and so has a capital.
        let is_type = |name: &Ident| name.to_string().starts_with(char::is_uppercase);
        match Vec::from_iter(path.path.segments.iter().map(|it| &it.ident))[..] {
            _ if path.qself.is_some() || variable(function).is_some() => Self::Unknown,
            [owner, name] if owner == "Self" => Self::OfSelf(name.clone()),
            [.., owner, _] if is_type(owner) => Self::Unknown,
            _ => Self::Free,
        }
    }
}
