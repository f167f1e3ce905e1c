//! Other ways to make or use a list of streams or events, which are spelt again as those the proof follows.
//!
//! | Written | Becomes |
//! |---|---|
//! | `let mut all: Vec<Stream> = Vec::new()` | `let mut all = identity::<Vec<()>>(Vec::new())`, since the list will hold only tokens |
//! | `list.iter().map(\|_\| gpu.stream()).collect()` | `(&list).iter()`, which plainly keeps the list's length |
//! | `let ends = all.iter().map(\|s\| s.record()).collect()` | `Vec::new()`, and a loop of `push` |
//! | `(0..n).map(\|_\| gpu.event()).collect()` | `vec![gpu.event(); n]` |
//! | `(0..n).map(\|_\| vec![gpu.event(); m]).collect()` | `vec![vec![gpu.event(); m]; n]` |
//! | `let all: [_; N] = array::from_fn(\|_\| gpu.event())` | `[gpu.event(); N]`, or a `Vec` if `N` is not visible |
//! | `for e in done.iter().flatten() { .. }` | `for it in done.iter() { if let Some(e) = it { .. } }` |

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, ExprForLoop, ExprMethodCall, Ident, Local, Pat, Stmt, Type, parse_quote_spanned,
};

use super::facts::{Facts, Handle, Repeated};
use super::for_each::{as_loop_body, is_standard_iterator};
use super::syntax::form::{
    Verb, call_of, count, has_macro, literal, mapped, method_of, untyped, whole,
};
use super::syntax::names::{Binding, BindingId, TAG, bare, hide, mentions, variable};
use super::syntax::path::Path;
use super::syntax::text::Extent;

/// Returns whether it has changed anything.
pub fn spell_as_followed(body: &mut Block, facts: &Facts, bindings: &mut Vec<Binding>) -> bool {
    let mut search = Search { facts, bindings, has_found: false };
    search.visit_block_mut(body);
    search.has_found
}

struct Search<'a> {
    facts: &'a Facts,
    bindings: &'a mut Vec<Binding>,
    has_found: bool,
}

/// The value of a plain `let`.
fn value(local: &Local) -> Option<&Expr> {
    let init = local.init.as_ref().filter(|it| it.diverge.is_none() && local.attrs.is_empty())?;
    Some(&init.expr)
}

/// The one type that is written on a `let` or on its `collect`. It moves to a `let` of a `Vec`, where
/// rustc confirms it.
fn collected_type(local: &Local, collect: &ExprMethodCall) -> Option<TokenStream> {
    let declared =
        if let Pat::Type(it) = &local.pat { Some(it.ty.to_token_stream()) } else { None };
    let arguments = collect.turbofish.iter().flat_map(|it| &it.args);
    let mut written = declared.into_iter().chain(arguments.map(ToTokens::to_token_stream));
    let first = written.next()?;
    written.all(|other| other.to_string() == first.to_string()).then_some(first)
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

    /// Moves the type of a list that streams are pushed on to its empty value, with `()` for its items.
    fn move_type(&mut self, local: &mut Local) -> Option<()> {
        self.facts.growing.get(&whole(&local.pat)?)?;
        let (Pat::Type(typed), Some(init)) = (&local.pat, &mut local.init) else { return None };
        let (mut list, empty) = ((*typed.ty).clone(), &init.expr);
        if let Type::Path(name) = &mut list
            && let Some(last) = name.path.segments.last_mut()
        {
            last.arguments =
                syn::PathArguments::AngleBracketed(parse_quote_spanned!(last.ident.span()=> <()>));
        }
        let span = hide(typed.colon_token.span);
        *init.expr = parse_quote_spanned!(span=> ::core::convert::identity::<#list>(#empty));
        local.pat = (*typed.pat).clone();
        Some(())
    }

    /// Borrows the list in `list.iter().map(|_| gpu.stream()).collect()`.
    fn borrow_counted(&mut self, local: &mut Local) -> Option<()> {
        self.facts.counted.get(&whole(&local.pat)?)?;
        let Expr::MethodCall(collect) = &mut *local.init.as_mut()?.expr else { return None };
        let Expr::MethodCall(map) = &mut *collect.receiver else { return None };
        let Expr::MethodCall(iter) = &mut *map.receiver else { return None };
        let (list, span) = (&iter.receiver, hide(iter.method.span()));
        Path::of(list)?;
        *iter.receiver = parse_quote_spanned!(span=> (&#list));
        Some(())
    }

    fn recorded_events(&mut self, local: &Local) -> Option<[Stmt; 2]> {
        let (id, list) = (whole(&local.pat)?, value(local)?);
        let (collect, map) = mapped(list)?;
        let (items, (pattern, body)) = (&map.receiver, as_loop_body(&map.args[0])?);
        let (steps, event) = match bare(body) {
            Expr::Block(it) if it.label.is_none() && it.attrs.is_empty() => {
                let [steps @ .., Stmt::Expr(event, None)] = &it.block.stmts[..] else {
                    return None;
                };
                (steps, event)
            }
            event => (&[][..], event),
        };
        let is_stream = |id: &BindingId| self.facts.handles.get(id).is_some_and(|it| it.is_stream);
        // The list comes into scope ahead of the code that fills it.
        let is_namesake =
            |other: &BindingId| self.bindings[other.0].name == self.bindings[id.0].name;
        let Pat::Ident(name) = untyped(&local.pat).0 else { return None };
        if method_of(event, "record", 0).is_none()
            || !mentions(list).iter().any(is_stream)
            || !is_standard_iterator(self.facts, items)
            || has_macro(items)
            || mentions(list).iter().any(is_namesake)
        {
            return None;
        }
        let (name, ty, span) =
            (&name.ident, collected_type(local, collect)?, hide(collect.method.span()));
        let list = parse_quote_spanned!(span=> let mut #name: #ty = ::std::vec::Vec::new(););
        // A closure takes some patterns that a loop does not.
        let pushes =
            quote_spanned!(span=> for #pattern in (#items) { #(#steps)* #name.push(#event); });
        let pushes = syn::parse2(pushes).ok()?;
        self.bindings[id.0].changeable = true;
        Some([list, pushes])
    }

    /// Takes the `flatten` out of a loop over optional events.
    fn unflatten(&mut self, repeat: &mut ExprForLoop) -> Option<()> {
        let flatten = method_of(&repeat.expr, "flatten", 0)?;
        let list = self.facts.handle(&method_of(&flatten.receiver, "iter", 0)?.receiver)?;
        if list.element() != Some(Handle::lone(false)) {
            return None;
        }
        let (event, id) = (&self.bindings[whole(&repeat.pat)?.0], BindingId(self.bindings.len()));
        // No name of the user's holds the tag.
        let name = Ident::new(&format!("optional{TAG}n{}", id.0), event.name.span());
        let (stands_for, distant_uses) = (Some(event.shown()), Vec::new());
        let optional =
            Binding { name, stands_for, distant_uses, shadows: None, mentions: 2, ..event.clone() };
        let (name, span) = (optional.tagged(id), hide(flatten.method.span()));
        self.bindings.push(optional);
        let (pattern, body) = (&repeat.pat, &repeat.body);
        repeat.body = parse_quote_spanned!(span=> { if let Some(#pattern) = #name #body });
        (*repeat.pat, *repeat.expr) = (syn::parse_quote!(#name), (*flatten.receiver).clone());
        Some(())
    }

    fn collected_events(&self, local: &Local) -> Option<Stmt> {
        let (collect, map) = mapped(value(local)?)?;
        let (event, len) = (self.made_event(&map.args[0])?, count(&map.receiver)?);
        let (pattern, ty) = (untyped(&local.pat).0, collected_type(local, collect)?);
        let span = hide(collect.method.span());
        syn::parse2(quote_spanned!(span=> let #pattern: #ty = ::std::vec![#event; #len];)).ok()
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

impl VisitMut for Search<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_closure_mut(&mut self, _: &mut syn::ExprClosure) {}

    fn visit_expr_for_loop_mut(&mut self, repeat: &mut ExprForLoop) {
        self.has_found |= self.unflatten(repeat).is_some();
        visit_mut::visit_expr_for_loop_mut(self, repeat);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        self.has_found |= self.move_type(local).is_some();
        self.has_found |= self.borrow_counted(local).is_some();
        visit_mut::visit_local_mut(self, local);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        visit_mut::visit_block_mut(self, block);
        for stmt in std::mem::take(&mut block.stmts) {
            let new = match &stmt {
                Stmt::Local(local) if let Some(new) = self.collected_events(local) => vec![new],
                Stmt::Local(local) if let Some(new) = self.array_of_events(local) => new.into(),
                Stmt::Local(local) if let Some(new) = self.recorded_events(local) => new.into(),
                _ => {
                    block.stmts.push(stmt);
                    continue;
                }
            };
            block.stmts.extend(new);
            self.has_found = true;
        }
    }
}
