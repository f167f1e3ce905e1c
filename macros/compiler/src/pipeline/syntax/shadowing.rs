//! Where rustc could take a hidden variable's name for something else than the proof does.
//!
//! Names are resolved here by their text. rustc also heeds `#[cfg]`, and the hygiene of any macro
//! that wrote the pipeline.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{Binding, BindingId};
use super::resolve::Resolution;
use crate::pipeline::report::{Code, Refusal};

/// The variables that one shadows, the nearest first.
fn shadowed<'b>(bindings: &'b [Binding], by: &Binding) -> impl Iterator<Item = BindingId> + 'b {
    std::iter::successors(by.shadows, |id| bindings[id.0].shadows)
}

fn each_hidden<'b>(
    bindings: &'b [Binding],
    hidden: &'b FxHashSet<BindingId>,
) -> impl Iterator<Item = &'b Binding> {
    (0..bindings.len()).filter(|id| hidden.contains(&BindingId(*id))).map(|id| &bindings[id])
}

/// Hides whatever else must be hidden along with some variables.
///
/// Code that the proof does not see would take a hidden variable's name for a visible one that it
/// shadows. And a format string has one hygiene for all the variables that it captures.
pub fn close_over(
    mut hidden: FxHashSet<BindingId>,
    resolution: &Resolution,
) -> FxHashSet<BindingId> {
    let mut companions: FxHashMap<BindingId, Vec<&[BindingId]>> = FxHashMap::default();
    for captured in &resolution.captures {
        captured.iter().for_each(|id| companions.entry(*id).or_default().push(captured));
    }
    let mut pending: Vec<_> = hidden.iter().copied().collect();
    while let Some(id) = pending.pop() {
        let beside = companions.remove(&id).into_iter().flatten().flatten().copied();
        pending.extend(
            beside.chain(resolution.bindings[id.0].shadows).filter(|it| hidden.insert(*it)),
        );
    }
    hidden
}

/// Refuses a hidden variable whose removal would give its uses to another hidden one.
pub fn refuse_conditional(
    bindings: &[Binding],
    hidden: &FxHashSet<BindingId>,
) -> Result<(), Refusal> {
    let is_ambiguous = |inner: &&Binding| {
        inner.is_conditional && shadowed(bindings, inner).any(|id| hidden.contains(&id))
    };
    match each_hidden(bindings, hidden).find(is_ambiguous) {
        Some(Binding { name, .. }) => Err(Refusal::new(
            Code::Unsupported,
            name,
            format!(
                "`#[cfg]` or a macro decides which `{name}` a later one means; rename this one"
            ),
        )),
        None => Ok(()),
    }
}

/// Items that compile only if each hidden variable really shadows those that it seems to, and is
/// what its uses mean. So must any variable that seems to shadow a `visible` one.
pub fn hygiene_checks(
    bindings: &[Binding],
    hidden: &FxHashSet<BindingId>,
    visible: &FxHashSet<BindingId>,
) -> TokenStream {
    // All that are linked by shadowing must have the hygiene of the first.
    let (mut firsts, mut others) = (FxHashMap::default(), BTreeMap::<_, BTreeSet<_>>::new());
    // The variables that are not hidden, and seem to shadow a visible one.
    let mut covered = FxHashSet::default();
    for (inner, binding) in (0..).map(BindingId).zip(bindings) {
        if !hidden.contains(&inner)
            && !binding.shadows.is_some_and(|it| visible.contains(&it) || covered.contains(&it))
        {
            continue;
        }
        if !hidden.contains(&inner) {
            covered.insert(inner);
        }
        if !binding.distant_uses.is_empty() && binding.shadows.is_none() {
            others.entry(inner).or_default().insert(inner);
        }
        for outer in shadowed(bindings, binding) {
            let first = firsts.get(&outer).copied().unwrap_or(outer);
            let first = *firsts.entry(inner).or_insert(first);
            others.entry(first).or_default().extend([inner, outer]);
            // An earlier hidden one answers for those before it.
            if hidden.contains(&outer) {
                break;
            }
        }
    }
    let check = |(first, others): (BindingId, BTreeSet<BindingId>)| {
        let declarations = others.iter().filter(|id| **id != first).map(|id| &bindings[id.0].name);
        let declarations = Vec::from_iter(declarations);
        let uses = others.iter().flat_map(|id| &bindings[id.0].distant_uses);
        let ask = |names: &[&Ident]| {
            let (span, names) = (names.first()?.span(), paired(names));
            Some(quote_spanned!(span=> __rt::shadows(#names);))
        };
        let uses = TokenStream::from_iter(
            ask(&declarations).into_iter().chain(uses.filter_map(|it| ask(&[it]))),
        );
        let first = &bindings[first.0].name;
        // The user may have forbidden the lint, so it is allowed only where it would be drawn.
        let text = first.to_string();
        let style = (text.contains(char::is_uppercase) || text.contains("__"))
            .then(|| quote!(nonstandard_style,));
        // A name of another hygiene finds the function, and not the variable.
        quote! {
            #[allow(#style clippy::all, clippy::pedantic)]
            const _: () = { fn #first() -> bool { false } let _ = #first; let #first = (); #uses };
        }
    };
    others.into_iter().map(check).collect()
}

/// Some names as a balanced tree of pairs, which has few types for rustc to check.
fn paired(names: &[&Ident]) -> TokenStream {
    if let [name] = names {
        return quote!(#name);
    }
    let (first, second) = names.split_at(names.len() / 2);
    let (first, second) = (paired(first), paired(second));
    quote!((#first, #second))
}
