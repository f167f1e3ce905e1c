//! The last pass over the expansion, which undoes `resolve`.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::quote;
use rustc_hash::FxHashSet;

use super::names::{Binding, BindingId, TAG, hide, mentions, regroup, split_tag, untagged};
use super::verbatim::{Originals, is_call, is_quoted};

/// `CAPTURES!("{x}", x)` stands for a format string that captures `x`.
pub const CAPTURES: &str = "captures__gp_";
/// `UNSHADOWED!(3 5)` starts a block that may have items, which must not take those variables' names.
pub const UNSHADOWED: &str = "unshadowed__gp_";
/// `OUT_OF_REACH! { 3 5 }` comes before the definition of a macro that names those variables.
pub const OUT_OF_REACH: &str = "out_of_reach__gp_";
/// Stands for the absolute path of the run time's hidden module.
pub const RUN_TIME: &str = "__rt";

/// Gives the user's variables their names back, and names the expansion's own.
pub fn restore(
    tokens: TokenStream,
    bindings: &[Binding],
    followed: &FxHashSet<BindingId>,
    visible: &FxHashSet<BindingId>,
    originals: &Originals,
) -> TokenStream {
    let hidden = &(followed - visible);
    let taken = hidden.iter().map(|id| untagged(&bindings[id.0].name)).collect();
    let run_time = quote!(::gpu_pipeline::__private).into_iter().collect();
    Restorer { bindings, followed, hidden, originals, taken, run_time }.tokens(tokens, false)
}

struct Restorer<'a> {
    bindings: &'a [Binding],
    /// The variables that the proof depends on, and those of them that are not visible.
    followed: &'a FxHashSet<BindingId>,
    hidden: &'a FxHashSet<BindingId>,
    originals: &'a Originals,
    /// The names of the hidden variables, which share one hygiene with the expansion's own.
    taken: FxHashSet<String>,
    /// What [`RUN_TIME`] stands for.
    run_time: Vec<TokenTree>,
}

impl Restorer<'_> {
    fn tokens(&self, tokens: TokenStream, is_in_macro: bool) -> TokenStream {
        let mut restored = Vec::new();
        let mut tokens = tokens.into_iter();
        while let Some(token) = tokens.next() {
            let ident = match token {
                TokenTree::Ident(ident) => ident,
                TokenTree::Group(group) => {
                    let is_in_macro = is_in_macro || is_call(&restored);
                    restored.push(self.group(&group, is_in_macro, is_quoted(&restored)));
                    continue;
                }
                other => {
                    restored.push(other);
                    continue;
                }
            };
            let word = ident.to_string();
            match word.as_str() {
                RUN_TIME => {
                    for token in &self.run_time {
                        let mut token = token.clone();
                        token.set_span(ident.span());
                        restored.push(token);
                    }
                }
                CAPTURES | OUT_OF_REACH | UNSHADOWED => {
                    let Some(TokenTree::Group(arguments)) = tokens.nth(1) else { continue };
                    match word.as_str() {
                        CAPTURES => restored.extend(self.format_string(&arguments)),
                        OUT_OF_REACH => restored.extend(self.out_of_reach(&arguments)),
                        _ => restored.extend(self.unshadowed(&arguments)),
                    }
                }
                _ => restored.push(self.name(ident, &word).into()),
            }
        }
        restored.into_iter().collect()
    }

    fn group(&self, group: &Group, is_in_macro: bool, is_quoted: bool) -> TokenTree {
        let restored = regroup(group, self.tokens(group.stream(), is_in_macro));
        if let TokenTree::Group(same) = &restored
            && is_in_macro
            && let Some(original) = self.originals.find(same)
            && (is_quoted || !mentions(group).iter().any(|id| self.hidden.contains(id)))
        {
            return original.into();
        }
        restored
    }

    fn name(&self, ident: Ident, word: &str) -> Ident {
        if let Some(id) = split_tag(word).1 {
            let mut name = self.bindings[id.0].name.clone();
            name.set_span(if self.hidden.contains(&id) {
                hide(ident.span())
            } else {
                ident.span()
            });
            return name;
        }
        let Some(mut own) = word.strip_suffix(TAG).map(str::to_owned) else { return ident };
        while self.taken.contains(&own) {
            own.push('_');
        }
        Ident::new(&own, ident.span())
    }

    /// A format string finds variables by its own hygiene.
    fn format_string(&self, arguments: &Group) -> Option<TokenTree> {
        fn hidden(token: TokenTree) -> TokenTree {
            match token {
                TokenTree::Group(group) => {
                    regroup(&group, group.stream().into_iter().map(hidden).collect())
                }
                mut literal => {
                    literal.set_span(hide(literal.span()));
                    literal
                }
            }
        }
        let string = arguments.stream().into_iter().next()?;
        let captures_hidden = mentions(arguments).iter().any(|id| self.hidden.contains(id));
        Some(if captures_hidden { hidden(string) } else { string })
    }

    /// Variables that no code can use, for a macro to find in place of the hidden ones. It could
    /// otherwise find a function of the same name.
    fn out_of_reach(&self, arguments: &Group) -> TokenStream {
        let names = ids(arguments)
            .filter(|id| self.hidden.contains(id))
            .map(|id| &self.bindings[id.0].name);
        quote!(#(#[allow(unused, nonstandard_style, clippy::all, clippy::pedantic)] let #names: ::gpu_pipeline::__private::PassItToTheMacro;)*)
    }

    /// A constant expression that compiles only if no constant or static in scope has a hidden
    /// variable's name. No hygiene hides those, and an import or a derive can bring one in unseen.
    fn unshadowed(&self, arguments: &Group) -> TokenStream {
        let names = ids(arguments)
            .filter(|id| self.followed.contains(id))
            .map(|id| &self.bindings[id.0].name);
        quote!({ #(#[allow(unused, nonstandard_style, clippy::all, clippy::pedantic)] let #names @ () = ();)* })
    }
}

/// The variables that a marker lists by their numbers.
fn ids(arguments: &Group) -> impl Iterator<Item = BindingId> {
    let number = |token: TokenTree| token.to_string().trim_end_matches("usize").parse().ok();
    arguments.stream().into_iter().filter_map(number).map(BindingId)
}
