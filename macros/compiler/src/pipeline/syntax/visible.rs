//! Which variables can keep the user's own hygiene, for the sake of a macro that is given them.
//!
//! To hide a name, the expansion must rebuild the brackets that it stands in, and `stringify!` then
//! shows other spacing: `h [0]`. So such a variable is left *visible* if the proof can afford it.
//! Any macro in its scope could then name it unseen, and counts as a use of all of it.

use rustc_hash::FxHashSet;

use super::names::{Binding, BindingId, untagged};

/// Those of the `hidden` variables that can be visible, for the sake of the `shown` ones.
/// `captures` has the variables of each format string.
pub fn choose(
    shown: &[BindingId],
    hidden: &FxHashSet<BindingId>,
    bindings: &[Binding],
    captures: &[Vec<BindingId>],
    must_hide: impl Fn(BindingId) -> bool,
) -> FxHashSet<BindingId> {
    // Variables of one name must have one hygiene to shadow each other, so the choice is of names.
    let name = |id: &BindingId| untagged(&bindings[id.0].name);
    let mut names: FxHashSet<_> = shown.iter().map(name).collect();
    for id in hidden {
        let Binding { obscured, is_conditional, .. } = bindings[id.0];
        if obscured || is_conditional || must_hide(*id) {
            names.remove(&name(id));
        }
    }
    // A format string has one hygiene for all that it captures.
    let mut strings = Vec::from_iter(captures);
    loop {
        let stays_hidden = |id: &BindingId| hidden.contains(id) && !names.contains(&name(id));
        let mixed = Vec::from_iter(strings.extract_if(.., |it| it.iter().any(stays_hidden)));
        if mixed.is_empty() {
            return hidden.iter().copied().filter(|id| names.contains(&name(id))).collect();
        }
        mixed.into_iter().flatten().for_each(|id| _ = names.remove(&name(id)));
    }
}
