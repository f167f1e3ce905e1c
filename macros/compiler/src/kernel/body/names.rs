//! What the names of variables and labels refer to.
//!
//! A `macro_rules!` macro can put two of one name in scope, and only rustc can tell which of them a
//! use means. So this guesses, and where there is a choice it has rustc confirm the guess.

use std::collections::HashMap;

use gpu_pipeline_ir::tree::{self, TargetId, VariableId};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Expr, Ident, Label, Lifetime};

use super::{Body, generated, unparenthesised};
use crate::kernel::signature::self_stand_in;

/// A variable in scope.
#[derive(Clone)]
pub(super) struct Variable {
    pub ident: Ident,
    pub id: VariableId,
    pub mutable: bool,
    /// Whether an operator should look through it, as Rust's do through `&f32`.
    pub may_be_reference: bool,
    /// The number of the closure that it holds.
    pub closure: Option<usize>,
}

/// Something around the current expression that can be left.
struct Target {
    id: TargetId,
    label: Option<Lifetime>,
    kind: TargetKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TargetKind {
    /// A function or a closure.
    Routine,
    Loop,
    Block,
}

#[derive(Default)]
pub(super) struct Names {
    /// All of the function's variables so far.
    all: Vec<tree::Variable>,
    /// For each that may hold a reference, the least depth of one.
    reference_depths: HashMap<VariableId, usize>,
    /// Innermost last, like the targets.
    in_scope: Vec<Variable>,
    targets: Vec<Target>,
    entered: usize,
}

impl Names {
    /// Numbers a new variable, which is not in scope yet.
    pub fn add(&mut self, ident: &Ident, mutable: bool) -> Variable {
        let (id, name) = (self.all.len(), ident.unraw().to_string());
        self.all.push(tree::Variable { name, mutable, borrowed: false });
        Variable { ident: ident.clone(), id, mutable, may_be_reference: false, closure: None }
    }

    pub fn bring_into_scope(&mut self, variable: Variable) {
        self.in_scope.push(variable);
    }

    pub fn note_borrow(&mut self, variable: VariableId) {
        self.all[variable].borrowed = true;
    }

    /// The variable gets a value that may hold a reference at some depth.
    pub fn note_reference(&mut self, variable: VariableId, depth: Option<usize>) {
        if let Some(least) = self.reference_depth(variable).into_iter().chain(depth).min() {
            self.reference_depths.insert(variable, least);
        }
    }

    pub fn reference_depth(&self, variable: VariableId) -> Option<usize> {
        self.reference_depths.get(&variable).copied()
    }

    pub fn in_scope(&self) -> &[Variable] {
        &self.in_scope
    }

    pub fn depth(&self) -> usize {
        self.in_scope.len()
    }

    pub fn leave_to(&mut self, depth: usize) {
        self.in_scope.truncate(depth);
    }

    pub fn into_variables(self) -> Vec<tree::Variable> {
        self.all
    }

    pub fn enter_routine(&mut self) -> TargetId {
        self.enter(None, TargetKind::Routine)
    }

    fn enter(&mut self, label: Option<Lifetime>, kind: TargetKind) -> TargetId {
        self.entered += 1;
        self.targets.push(Target { id: self.entered, label, kind });
        self.entered
    }

    /// What `return` leaves.
    pub fn routine(&self) -> TargetId {
        self.routine_targets()[0].id
    }

    /// The innermost function or closure, and the targets within it.
    fn routine_targets(&self) -> &[Target] {
        let start = self.targets.iter().rposition(|target| target.kind == TargetKind::Routine);
        &self.targets[start.expect("a body is within a function")..]
    }
}

impl Body {
    /// Translates something that `break` or `return` can leave.
    pub(super) fn as_target<T>(
        &mut self,
        label: Option<&Label>,
        kind: TargetKind,
        translate: impl FnOnce(&mut Self) -> T,
    ) -> (T, TargetId) {
        let id = self.names.enter(label.map(|label| label.name.clone()), kind);
        let translated = self.scoped(translate);
        self.names.targets.pop();
        (translated, id)
    }

    /// What `break` or `continue` refers to.
    pub(super) fn target(&mut self, label: Option<&Lifetime>, at: Span) -> syn::Result<TargetId> {
        let missing = || syn::Error::new(at, "there is no such loop around this");
        let targets = self.names.routine_targets().iter();
        let Some(used) = label else {
            let innermost = targets.rev().find(|target| target.kind == TargetKind::Loop);
            return innermost.map(|target| target.id).ok_or_else(missing);
        };
        let labelled = targets.filter_map(|target| Some((target.label.as_ref()?, target.id)));
        let named: Vec<_> = labelled.filter(|(label, _)| label.ident == used.ident).collect();
        let spans = named.iter().map(|(label, _)| label.ident.span());
        let (guess, is_sure) = guess(used.ident.span(), spans).ok_or_else(missing)?;
        if !is_sure {
            // Counts the blocks whose ends the jump reaches.
            let count = Ident::new("__count", generated(at));
            let nested = named.iter().rev().fold(
                quote!(break #used;),
                |inner, (label, _)| quote!(#label: { #inner } #count += 1;),
            );
            let found = quote!({ let mut #count = 0; #nested #count - 1 });
            self.imports.extend(confirmation(&found, guess, at));
        }
        Ok(named[guess].1)
    }

    /// The variable that an expression names, with the spelling of this use.
    pub(super) fn named_variable(&mut self, expr: &Expr) -> Option<Variable> {
        let Expr::Path(path) = unparenthesised(expr) else { return None };
        let ident = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let ident = if ident == "self" { self_stand_in(ident.span()) } else { ident.clone() };
        let (name, in_scope) = (ident.unraw(), self.names.in_scope.iter());
        let named: Vec<_> = in_scope.filter(|variable| variable.ident.unraw() == name).collect();
        let spans = named.iter().map(|variable| variable.ident.span());
        let (guess, is_sure) = guess(ident.span(), spans)?;
        if !is_sure {
            let (idents, numbers) = (named.iter().map(|variable| &variable.ident), 0..named.len());
            let found = quote!({ #(let #idents = #numbers;)* #ident });
            self.imports.extend(confirmation(&found, guess, ident.span()));
        }
        Some(Variable { ident, ..named[guess].clone() })
    }
}

/// Which of some declarations of one name a use means, and whether there can be no doubt.
fn guess(used: Span, declared: impl Iterator<Item = Span>) -> Option<(usize, bool)> {
    let declared: Vec<Span> = declared.collect();
    let innermost = declared.len().checked_sub(1)?;
    if innermost == 0 {
        return Some((0, true));
    }
    // A span's debug form starts with the number of the expansion that it comes from.
    let origin = |span: Span| {
        let text = format!("{span:?}");
        text.split_once(' ').filter(|_| text.starts_with('#')).map(|(mark, _)| mark.to_owned())
    };
    let own = origin(used);
    let alike = declared.iter().rposition(|&span| origin(span) == own);
    Some((alike.unwrap_or(innermost), own.is_some() && alike == Some(innermost)))
}

fn confirmation(found: &TokenStream, guess: usize, at: Span) -> TokenStream {
    quote_spanned! {generated(at)=>
        #[allow(unused, nonstandard_style, clippy::all, clippy::pedantic)]
        const _: () = ::core::assert!(
            #found == #guess,
            "macros have given two things in this kernel one name; rename one of them"
        );
    }
}
