//! Walks host code, and says how each place in it is used.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;

use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Macro, Pat, Stmt};

use super::form::{is_assignment, is_comparison};
use super::macros::{self, Standard};
use super::names::{binding_of, each_ident, untagged};
use super::path::Path;
use super::restore::CAPTURES;

#[derive(Clone, PartialEq, Eq)]
pub enum Usage {
    /// Copied, moved or reborrowed: only its type would tell.
    Value,
    Shared,
    /// Borrowed mutably, or assigned.
    Exclusive,
    /// The receiver of this method.
    Method(String),
}

/// What lies between a piece of host code and its statement.
#[derive(Clone, Default)]
pub struct Context {
    /// A closure or an `async` block.
    pub captured: bool,
    /// One of those with `move`.
    pub moved: bool,

    /// The labels of the loops and blocks, and whether each is a loop.
    pub targets: Vec<(Option<String>, bool)>,
    /// The statement could go on without having evaluated this, or evaluate it again.
    pub is_uncertain: bool,
    /// The left side of a destructuring assignment.
    assigned: bool,
}

impl Context {
    /// Whether the code runs in place, so that `?` and `return` leave the pipeline.
    pub fn is_direct(&self) -> bool {
        !self.captured
    }
}

pub trait Uses: Sized {
    /// Meets a place. It must walk those of the indices that it does not deal with.
    fn place(&mut self, expr: &mut Expr, usage: Usage, context: &Context);

    /// Meets a variable that a macro is given, and could do anything with.
    fn token(&mut self, name: &Expr, context: &Context);

    /// Whether a macro with a standard name may be taken for the standard one.
    fn trusts(&mut self, mac: &Macro) -> bool;

    /// The variables that a macro could name though it is not given them.
    fn within_reach(&self) -> Vec<Expr>;

    /// May deal with any expression first. Returns whether it has.
    fn intercept(&mut self, _: &mut Expr, _: &Context) -> bool {
        false
    }

    /// Follows the walk of a macro's arguments, which were taken apart if it `is_trusted`.
    fn invoked(&mut self, _: &mut Expr, _is_trusted: bool) {}

    fn walk(&mut self, expr: &mut Expr, usage: Usage, context: &Context) {
        if self.intercept(expr, context) {
            return;
        }
        if Path::of(expr).is_some() {
            let usage = if context.assigned { Usage::Exclusive } else { usage };
            return self.place(expr, usage, &Context { assigned: false, ..context.clone() });
        }
        let borrow = |mutable| if mutable { Usage::Exclusive } else { Usage::Shared };
        match expr {
            Expr::Paren(paren) => self.walk(&mut paren.expr, usage, context),
            Expr::Group(group) => self.walk(&mut group.expr, usage, context),
            Expr::Reference(it) => {
                self.walk(&mut it.expr, borrow(it.mutability.is_some()), context)
            }
            Expr::RawAddr(address) => self.walk(&mut address.expr, Usage::Exclusive, context),
            Expr::Assign(assign) => {
                let left = Context { assigned: true, ..context.clone() };
                self.walk(&mut assign.right, Usage::Value, context);
                self.walk(&mut assign.left, Usage::Exclusive, &left);
            }
            Expr::Binary(binary) if is_assignment(binary.op) => {
                // The operands' types decide which comes first, so an exit in one may skip the other.
                let context = &inside_unknown(context);
                self.walk(&mut binary.left, Usage::Exclusive, context);
                self.walk(&mut binary.right, Usage::Value, context);
            }
            Expr::Binary(binary) if is_comparison(binary.op) => {
                self.walk(&mut binary.left, Usage::Shared, context);
                self.walk(&mut binary.right, Usage::Shared, context);
            }
            Expr::MethodCall(call) => {
                self.walk(&mut call.receiver, Usage::Method(call.method.to_string()), context);
                call.args.iter_mut().for_each(|it| self.walk(it, Usage::Value, context));
            }
            Expr::Call(call) => {
                self.walk(&mut call.func, Usage::Exclusive, context);
                call.args.iter_mut().for_each(|it| self.walk(it, Usage::Value, context));
            }
            Expr::Let(test) => self.walk(&mut test.expr, matched([&*test.pat]), context),
            Expr::Match(choice) => {
                let usage = matched(choice.arms.iter().map(|arm| &arm.pat));
                self.walk(&mut choice.expr, usage, context);
                let mut parts = Parts { uses: self, context: &inside_unknown(context) };
                choice.arms.iter_mut().for_each(|arm| parts.visit_arm_mut(arm));
            }
            Expr::ForLoop(repeat) => {
                self.walk(&mut repeat.expr, Usage::Value, context);
                let context = &within(context, repeat.label.as_ref(), true);
                Parts { uses: self, context }.visit_block_mut(&mut repeat.body);
            }
            Expr::Macro(invocation) if macros::is_format_string(&invocation.mac) => {
                captured(self, invocation.mac.tokens.clone(), context);
            }
            Expr::Macro(invocation) => {
                let is_trusted = arguments(self, &mut invocation.mac, &inside_unknown(context));
                self.invoked(expr, is_trusted);
            }
            Expr::Verbatim(unknown) => tokens(self, unknown, context),
            _ => {
                let context = &inside(expr, context);
                visit_mut::visit_expr_mut(&mut Parts { uses: self, context }, expr);
            }
        }
    }
}

/// How matching against these patterns uses a place.
pub fn matched<'a>(patterns: impl IntoIterator<Item = &'a Pat>) -> Usage {
    let mut may_write = false;
    for pattern in patterns {
        let tokens = pattern.to_token_stream();
        may_write |= tokens.to_string().contains('!');
        each_ident(tokens, &mut |ident| may_write |= ident == "ref");
    }
    if may_write { Usage::Exclusive } else { Usage::Value }
}

fn within(context: &Context, label: Option<&syn::Label>, is_loop: bool) -> Context {
    let mut context = inside_unknown(context);
    context.targets.push((label.map(|label| untagged(&label.name.ident)), is_loop));
    context
}

fn inside_unknown(context: &Context) -> Context {
    Context { is_uncertain: true, ..context.clone() }
}

fn inside(expr: &Expr, context: &Context) -> Context {
    let captured =
        |moves| Context { captured: true, moved: context.moved || moves, ..context.clone() };
    match expr {
        Expr::Closure(closure) => captured(closure.capture.is_some()),
        Expr::Async(block) => captured(block.capture.is_some()),
        Expr::Const(_) | Expr::TryBlock(_) => captured(false),
        Expr::Loop(repeat) => within(context, repeat.label.as_ref(), true),
        Expr::While(repeat) => within(context, repeat.label.as_ref(), true),
        Expr::Block(block) => within(context, block.label.as_ref(), false),
        Expr::Array(_) | Expr::Field(_) | Expr::Struct(_) | Expr::Try(_) | Expr::Tuple(_) => {
            context.clone()
        }
        _ => inside_unknown(context),
    }
}

/// Meets the variables among tokens of unknown grammar.
fn tokens(uses: &mut impl Uses, unknown: &TokenStream, context: &Context) {
    let mut unknown = unknown.clone().into_iter();
    while let Some(token) = unknown.next() {
        match token {
            TokenTree::Ident(marker) if marker == CAPTURES => {
                captured(uses, unknown.nth(1).into_token_stream(), context);
            }
            TokenTree::Ident(name) if binding_of(&name).is_some() => {
                uses.token(&syn::parse_quote!(#name), context);
            }
            TokenTree::Group(group) => tokens(uses, &group.stream(), context),
            _ => {}
        }
    }
}

/// Meets the variables that a format string captures, which it can only read.
fn captured(uses: &mut impl Uses, string: TokenStream, context: &Context) {
    each_ident(string, &mut |name| {
        if binding_of(name).is_some() {
            uses.place(&mut syn::parse_quote!(#name), Usage::Shared, context);
        }
    });
}

/// Walks a macro's arguments. Returns whether it took them for those of a standard macro.
fn arguments(uses: &mut impl Uses, mac: &mut Macro, context: &Context) -> bool {
    let standard = macros::standard(mac).filter(|_| uses.trusts(mac));
    let Some((standard, mut list)) = standard.and_then(|it| Some((it, macros::arguments(mac)?)))
    else {
        tokens(uses, &mac.tokens, context);
        uses.within_reach().iter().for_each(|name| uses.token(name, context));
        return false;
    };
    let name = mac.path.segments.last().map(|it| it.ident.to_string()).unwrap_or_default();
    // With no message, an assertion shows its own text, which the walk may rewrite.
    let claim = (name.ends_with("assert") && list.exprs.len() == 1).then(|| list.exprs[0].clone());
    for (at, argument) in list.exprs.iter_mut().enumerate() {
        match standard {
            Standard::Vec => uses.walk(argument, Usage::Value, context),
            _ if at == 0 && name.starts_with("write") => {
                uses.walk(argument, Usage::Exclusive, context);
            }
            _ if at == 0 && !name.ends_with("_eq") && !name.ends_with("_ne") => {
                uses.walk(argument, Usage::Value, context);
            }
            _ => match macros::named_argument(argument) {
                Some((_, value)) => uses.walk(value, Usage::Shared, context),
                None => uses.walk(argument, Usage::Shared, context),
            },
        }
    }
    mac.tokens = match claim {
        Some(claim) => {
            let (walked, message) = (&list.exprs[0], macros::failure_message(&claim, mac));
            quote::quote!(#walked, #message)
        }
        None => list.into_token_stream(),
    };
    true
}

/// Hands each direct part of some syntax back to [`Uses::walk`].
struct Parts<'a, U> {
    uses: &'a mut U,
    context: &'a Context,
}

impl<U: Uses> VisitMut for Parts<'_, U> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.uses.walk(expr, Usage::Value, self.context);
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        self.visit_expr_mut(&mut field.expr);
        // Shorthand is printed without its value.
        if !matches!(field.expr, Expr::Path(_)) {
            field.colon_token = Some(Default::default());
        }
    }

    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        if let Stmt::Macro(invocation) = stmt {
            *stmt = Stmt::Expr(macros::expression(invocation), invocation.semi_token);
        }
        visit_mut::visit_stmt_mut(self, stmt);
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        let Some(init) = &mut local.init else { return };
        self.uses.walk(&mut init.expr, matched([&local.pat]), self.context);
        if let Some((_, otherwise)) = &mut init.diverge {
            self.visit_expr_mut(otherwise);
        }
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
}
