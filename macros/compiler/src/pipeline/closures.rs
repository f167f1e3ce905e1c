//! Buffers that a closure makes: `(0..n).map(|_| gpu.zeros(len)).collect()`.
//!
//! In the pipeline's own code `gpu.zeros` gives a buffer, and the macro supplies the `?`. In a
//! closure it is the `Gpu`'s ordinary method, which gives a `Result`. For a few standard functions
//! the macro supplies the `?` there too: the closure returns a `Result`, and goes to a twin of the
//! function that stops at the first error.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprClosure, Stmt};

use super::facts::Facts;
use super::syntax::form::{Term, Verb, any_part, call_of, method_of};
use super::syntax::names::{hide, private};
use super::syntax::text::Extent;

/// Methods whose one argument makes a value. The run time has a twin of each.
const MAKERS: &[&str] = &["get_or_insert_with", "or_insert_with", "unwrap_or_else"];

/// Words that show a statement to deal with a `Result` itself.
const FALLIBLE: &[&str] = &["Err", "Ok", "Result", "expect", "map_err", "ok", "unwrap"];

/// Returns whether it has changed anything.
pub fn supply_checks(body: &mut Block, facts: &Facts) -> bool {
    if !facts.has_closures {
        return false;
    }
    let mut search =
        Search { facts, expects_result: false, in_maker: false, extends: false, has_found: false };
    for stmt in std::mem::take(&mut body.stmts) {
        search.expects_result = matches!(&stmt, Stmt::Expr(tail, None) if is_whole_result(tail));
        search.statement(stmt, body);
    }
    search.has_found
}

/// Whether the function's `Result` comes straight from a call.
fn is_whole_result(value: &Expr) -> bool {
    matches!(value, Expr::MethodCall(_) | Expr::Call(_)) && call_of(value, "Ok", 1).is_none()
}

fn names_result(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => FALLIBLE.iter().any(|it| word == it),
        TokenTree::Punct(punct) => punct.as_char() == '?',
        TokenTree::Group(group) => names_result(group.stream()),
        TokenTree::Literal(_) => false,
    })
}

/// Whether a value is an array's literal, or a constant, which is seldom anything else with a `map`.
fn is_array_value(value: &Expr) -> bool {
    matches!(value, Expr::Array(_) | Expr::Repeat(_))
        || matches!(Term::of(value), Term::Constant(_))
}

/// The closure of `items.map(closure).collect()`, of `[..].map(closure)`, of `from_fn(closure)` or of one of [`MAKERS`].
fn maker(expr: &mut Expr) -> Option<&mut ExprClosure> {
    let is_array = call_of(expr, "from_fn", 1).is_some_and(|call| {
        let Expr::Path(function) = &*call.func else { return false };
        function.path.segments.iter().all(|it| it.ident != "iter" && it.arguments.is_none())
    });
    let is_method = MAKERS.iter().any(|name| method_of(expr, name, 1).is_some());
    let argument = match expr {
        Expr::Call(call) if is_array => call.args.first_mut()?,
        Expr::MethodCall(call) => match &mut *call.receiver {
            receiver if call.method == "map" && is_array_value(receiver) => {
                call.args.first_mut()?
            }
            _ if is_method => call.args.first_mut()?,
            Expr::MethodCall(map) if call.method == "collect" && map.method == "map" => {
                map.args.first_mut()?
            }
            _ => return None,
        },
        _ => return None,
    };
    if let Expr::Closure(closure) = argument { Some(closure) } else { None }
}

/// Calls the twin of the function that [`maker`] has found.
fn call_twin(expr: &Expr) -> Expr {
    let span = hide(Extent::of(expr).end);
    match expr {
        Expr::Call(syn::ExprCall { attrs, func, args, .. }) => {
            syn::parse_quote_spanned!(span=> #(#attrs)* __rt::make_array(|it| #func(it), #args)?)
        }
        Expr::MethodCall(syn::ExprMethodCall { attrs, receiver, method, args, .. })
            if method == "map" =>
        {
            syn::parse_quote_spanned!(span=> #(#attrs)* __rt::map_array(#receiver, #args)?)
        }
        Expr::MethodCall(call) => {
            let twin = Ident::new(&format!("{}_checked", call.method), hide(call.method.span()));
            let twin = syn::ExprMethodCall { method: twin, ..call.clone() };
            syn::parse_quote_spanned!(span=> #twin?)
        }
        _ => expr.clone(),
    }
}

struct Search<'a> {
    facts: &'a Facts,
    expects_result: bool,
    /// The innermost closure is one that now returns a `Result`.
    in_maker: bool,
    /// The innermost statement or closure has an `extend` that needs a variable for its failure.
    extends: bool,
    has_found: bool,
}

impl Search<'_> {
    /// Visits some code, and returns the declaration that must come before it. In a scope of its own,
    /// an `extend` would drop its temporaries early.
    fn declaring(&mut self, visit: impl FnOnce(&mut Self)) -> Option<Stmt> {
        let (outer, failure) = (std::mem::take(&mut self.extends), private("_failure"));
        visit(self);
        let extends = std::mem::replace(&mut self.extends, outer);
        extends.then(|| syn::parse_quote!(let mut #failure = ::core::result::Result::Ok(());))
    }

    /// Rewrites a statement, and adds it to a block.
    fn statement(&mut self, mut stmt: Stmt, block: &mut Block) {
        block.stmts.extend(self.declaring(|this| this.visit_stmt_mut(&mut stmt)));
        block.stmts.push(stmt);
    }

    /// The same for `list.extend(items.map(closure))`, whose items end at the first error.
    fn rewrite_extension(&mut self, expr: &mut Expr) -> bool {
        let Expr::MethodCall(call) = expr else { return false };
        let Some(items) = call.args.first_mut().filter(|_| call.method == "extend") else {
            return false;
        };
        if method_of(items, "map", 1).is_none() {
            return false;
        }
        let mut collected = syn::parse_quote_spanned!(hide(call.method.span())=> #items.collect::<::std::vec::Vec<_>>());
        if !self.rewrite_call(&mut collected) {
            return false;
        }
        let Expr::Try(twin) = collected else { return false };
        let Expr::MethodCall(syn::ExprMethodCall { receiver: results, .. }) = *twin.expr else {
            return false;
        };
        let (span, failure) = (hide(call.method.span()), private("_failure"));
        *items = syn::parse_quote_spanned!(span=> __rt::until_failure(#results, &mut #failure));
        let attributes = std::mem::take(&mut call.attrs);
        *expr = syn::parse_quote_spanned! {span=>
            #(#attributes)*
            __rt::first(#call, ::core::mem::replace(&mut #failure, ::core::result::Result::Ok(()))?)
        };
        self.extends = true;
        true
    }

    /// Rewrites a call that takes a closure which makes buffers. Returns whether it was one.
    fn rewrite_call(&mut self, expr: &mut Expr) -> bool {
        let facts = self.facts;
        let makes = |part: &Expr| facts.command(part).is_some_and(|it| it.verb.allocates());
        let is_plain = |closure: &mut ExprClosure| {
            any_part(&closure.body, makes)
                && !any_part(&closure.body, |part| matches!(part, Expr::Return(_)))
                && !names_result(closure.to_token_stream())
                && matches!(closure.output, syn::ReturnType::Default)
        };
        if self.expects_result || !maker(expr).is_some_and(is_plain) {
            return false;
        }
        if matches!(&*expr, Expr::MethodCall(call) if names_result(call.turbofish.to_token_stream()))
        {
            return false;
        }
        let Some(ExprClosure { body, .. }) = maker(expr) else { return false };
        let outer = std::mem::replace(&mut self.in_maker, true);
        let declaration = self.declaring(|this| this.visit_expr_mut(body));
        self.in_maker = outer;
        let span = hide(Extent::of(body).start);
        *body = syn::parse_quote_spanned!(span=> __rt::made(#body));
        if let Some(declaration) = declaration {
            *body = syn::parse_quote_spanned!(span=> { #declaration #body });
        }
        (*expr, self.has_found) = (call_twin(expr), true);
        true
    }
}

impl VisitMut for Search<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    // No `?` can leave these.
    fn visit_expr_closure_mut(&mut self, _: &mut ExprClosure) {}
    fn visit_expr_async_mut(&mut self, _: &mut syn::ExprAsync) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        std::mem::take(&mut block.stmts).into_iter().for_each(|stmt| self.statement(stmt, block));
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        let outer = self.expects_result;
        self.expects_result |= names_result(local.pat.to_token_stream());
        visit_mut::visit_local_mut(self, local);
        self.expects_result = outer;
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if self.rewrite_call(expr) || self.rewrite_extension(expr) {
            return;
        }
        let (outer, verb) = (self.expects_result, self.facts.command(expr).map(|it| it.verb));
        self.expects_result |= match &*expr {
            Expr::Return(exit) => exit.expr.as_deref().is_some_and(is_whole_result),
            Expr::Try(tried) => {
                matches!(&*tried.expr, Expr::MethodCall(it) if it.method == "collect")
            }
            Expr::MethodCall(call) => FALLIBLE.iter().any(|it| call.method == it),
            _ => false,
        };
        visit_mut::visit_expr_mut(self, expr);
        self.expects_result = outer;
        if let (Some(verb), Expr::MethodCall(call)) = (verb, &mut *expr)
            && verb.allocates()
            && self.in_maker
        {
            if verb == Verb::Alloc {
                call.method = Ident::new("zeros", call.method.span());
            }
            *expr = syn::parse_quote_spanned!(hide(call.method.span())=> #call?);
        }
    }
}
