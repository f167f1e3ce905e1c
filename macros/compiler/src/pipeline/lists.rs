//! Other ways to make a list of streams or events, which are spelt again as those the proof follows.
//!
//! | Written | Becomes |
//! |---|---|
//! | `let mut all = Vec::new(); for _ in 0..n { all.push(gpu.stream()); }` | `(0..n).map(\|_\| gpu.stream()).collect()` |
//! | `(0..n).map(\|_\| gpu.event()).collect()` | `vec![gpu.event(); n]` |
//! | `(0..n).map(\|_\| vec![gpu.event(); m]).collect()` | `vec![vec![gpu.event(); m]; n]` |
//! | `let all: [_; N] = array::from_fn(\|_\| gpu.event())` | `[gpu.event(); N]`, or a `Vec` if `N` is not visible |

use quote::quote_spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Local, Pat, Stmt, Type, parse_quote_spanned};

use super::facts::{Facts, Repeated};
use super::syntax::form::{Verb, call_of, literal, method_of, untyped, whole};
use super::syntax::names::{Binding, BindingId, bare, hide, mentions, variable};
use super::syntax::text::Extent;

/// Returns whether it has changed anything.
pub fn spell_as_followed(body: &mut Block, facts: &Facts, bindings: &mut [Binding]) -> bool {
    let mut search = Search { facts, bindings, has_found: false };
    search.visit_block_mut(body);
    search.has_found
}

struct Search<'a> {
    facts: &'a Facts,
    bindings: &'a mut [Binding],
    has_found: bool,
}

/// The value of a plain `let`.
fn value(local: &Local) -> Option<&Expr> {
    let init = local.init.as_ref().filter(|it| it.diverge.is_none() && local.attrs.is_empty())?;
    Some(&init.expr)
}

/// The type that a pattern declares a list to have, with `()` for its items.
fn list_of_units(pattern: &Pat) -> Type {
    let Pat::Type(typed) = pattern else { return syn::parse_quote!(::std::vec::Vec<()>) };
    let mut list = (*typed.ty).clone();
    if let Type::Path(name) = &mut list
        && let Some(last) = name.path.segments.last_mut()
    {
        last.arguments =
            syn::PathArguments::AngleBracketed(parse_quote_spanned!(last.ident.span()=> <()>));
    }
    list
}

impl Search<'_> {
    fn is_made(&self, expr: &Expr, verb: Verb) -> bool {
        self.facts.command(expr).is_some_and(|it| it.verb == verb && it.call.args.is_empty())
    }

    /// Whether this is `vec![gpu.event(); len]`, with a length that is the same whenever it is read.
    fn is_row(&self, expr: &Expr) -> bool {
        Repeated::of(expr).is_some_and(|row| {
            let is_fixed = |id: BindingId| !self.bindings[id.0].changeable;
            let is_plain = |len| variable(len).is_some_and(is_fixed) || literal(len).is_some();
            self.is_made(&row.value, Verb::Event)
                && matches!(&row.levels[..], [(_, len)] if is_plain(len))
        })
    }

    /// The `gpu.event()` in `|_| gpu.event()`, or the row of them that a closure makes.
    fn made_event<'e>(&self, maker: &'e Expr) -> Option<&'e Expr> {
        let Expr::Closure(closure) = bare(maker) else { return None };
        let ignores = matches!(Vec::from_iter(&closure.inputs)[..], [Pat::Wild(_)]);
        Some(&*closure.body)
            .filter(|body| ignores && (self.is_made(body, Verb::Event) || self.is_row(body)))
    }

    fn pushed_streams(&mut self, first: &Stmt, second: &Stmt) -> Option<[Stmt; 2]> {
        let (Stmt::Local(local), Stmt::Expr(Expr::ForLoop(repeat), _)) = (first, second) else {
            return None;
        };
        let (id, empty) = (whole(&local.pat)?, value(local)?);
        let [Stmt::Expr(push, _)] = &repeat.body.stmts[..] else { return None };
        let push = method_of(push, "push", 1)?;
        let is_it = variable(&push.receiver) == Some(id)
            && self.is_made(&push.args[0], Verb::Stream)
            && matches!((&*repeat.pat, bare(&repeat.expr)), (Pat::Wild(_), Expr::Range(_)))
            && !mentions(&repeat.expr).contains(&id)
            && repeat.attrs.is_empty()
            && push.attrs.is_empty();
        let Pat::Ident(name) = untyped(&local.pat).0 else { return None };
        if !is_it {
            return None;
        }
        self.bindings[id.0].changeable = false;
        let (name, range, stream) = (&name.ident, &repeat.expr, &push.args[0]);
        let span = hide(push.method.span());
        let ty = list_of_units(&local.pat);
        // They stay two statements, so that the first one's temporaries end before the second.
        Some([
            parse_quote_spanned!(span=> __rt::no_streams::<#ty>(#empty);),
            parse_quote_spanned!(span=> let #name: ::std::vec::Vec<_> = (#range).map(|_| #stream).collect();),
        ])
    }

    fn collected_events(&self, local: &Local) -> Option<Stmt> {
        let collect = method_of_any_type(value(local)?, "collect")?;
        let map = method_of(&collect.receiver, "map", 1)?;
        let (event, Expr::Range(range)) = (self.made_event(&map.args[0])?, bare(&map.receiver))
        else {
            return None;
        };
        let is_count = range.start.as_deref().and_then(literal) == Some(0)
            && matches!(range.limits, syn::RangeLimits::HalfOpen(_));
        let len = range.end.as_ref().filter(|_| is_count)?;
        // The type moves from `collect` to the `let`, where rustc confirms it.
        let pattern = &local.pat;
        let ty = collect.turbofish.iter().flat_map(|it| &it.args).filter(|_| !untyped(pattern).1);
        let span = hide(collect.method.span());
        syn::parse2(quote_spanned!(span=> let #pattern #(: #ty)* = ::std::vec![#event; #len];)).ok()
    }

    fn array_of_events(&self, local: &Local) -> Option<[Stmt; 2]> {
        let call = call_of(value(local)?, "from_fn", 1)?;
        let (event, Pat::Type(typed)) = (self.made_event(&call.args[0])?, &local.pat) else {
            return None;
        };
        let Type::Array(syn::TypeArray { len, .. }) = &*typed.ty else { return None };
        let (span, function, name) = (hide(Extent::of(call).start), &call.func, &typed.pat);
        let confirmation = parse_quote_spanned! {span=>
            const _: fn() = || _ = __rt::same(&::core::array::from_fn::<(), 0, fn(usize)>, &#function);
        };
        let definition = match self.facts.depths.value(len).filter(|_| !self.is_row(event)) {
            Some(_) => parse_quote_spanned!(span=> let #typed = [#event; #len];),
            None => parse_quote_spanned!(span=> let #name = ::std::vec![#event; #len];),
        };
        Some([confirmation, definition])
    }
}

/// A call of a method with no arguments, which may have a turbofish.
fn method_of_any_type<'e>(expr: &'e Expr, name: &str) -> Option<&'e syn::ExprMethodCall> {
    let Expr::MethodCall(call) = bare(expr) else { return None };
    Some(call).filter(|it| it.method == name && it.args.is_empty())
}

impl VisitMut for Search<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_closure_mut(&mut self, _: &mut syn::ExprClosure) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        visit_mut::visit_block_mut(self, block);
        let mut at = 0;
        while let [first, rest @ ..] = &block.stmts[at..] {
            let (count, new) = match first {
                _ if let Some(new) = rest.first().and_then(|it| self.pushed_streams(first, it)) => {
                    (2, new.into())
                }
                Stmt::Local(local) if let Some(new) = self.collected_events(local) => {
                    (1, vec![new])
                }
                Stmt::Local(local) if let Some(new) = self.array_of_events(local) => {
                    (1, new.into())
                }
                _ => (0, Vec::new()),
            };
            self.has_found |= count > 0;
            block.stmts.splice(at..at + count, new);
            at += 1;
        }
    }
}
