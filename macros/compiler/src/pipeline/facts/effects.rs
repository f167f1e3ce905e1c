//! Whether some host code has no effect, so that one run of it can stand for many, or for none.
//!
//! Spelling cannot show that, since any operator, index or field may run a user's code. So the
//! answer is a list of `bool`s, which the expansion evaluates in order. They compile for any types,
//! and where one is false, the code just runs each time that it is reached.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};
use syn::{BinOp, Expr, Lit, Stmt, UnOp};

use super::Facts;
use super::effort::{host_parts, is_grid};
use super::inert::{gives_float, sign};
use super::segment::calls_variable;
use crate::pipeline::syntax::form::{
    Command, Verb, any_part, counted_by, is_assignment, is_comparison, is_none, method_of,
};
use crate::pipeline::syntax::names::{bare, variable};
use crate::pipeline::syntax::parameter::is_number_type;
use crate::pipeline::syntax::path::{Hop, Mark, Path};
use crate::pipeline::syntax::text::text;

/// The methods of numbers that the run time's `Dry` has too, each with its number of arguments.
const DRY_METHODS: &[(&str, usize)] = &[
    ("clamp", 2),
    ("div_ceil", 1),
    ("max", 1),
    ("min", 1),
    ("next_multiple_of", 1),
    ("saturating_sub", 1),
];

/// Whether a panic counts as an effect.
#[derive(Clone, Copy)]
pub(super) enum Panics {
    /// The code is sure to run at least once.
    Allowed,
    Forbidden,
}

/// Looks for an effect. Each method says false if it finds one, and adds the conditions if not.
pub(super) struct Search<'a> {
    pub facts: &'a Facts,
    pub conditions: Vec<TokenStream>,
    panics: Panics,
}

/// A `bool` that says whether a function can be given a value, and drop it, with no effect.
pub(super) fn is_passable(value: &Expr) -> TokenStream {
    let is_constant = |path: &syn::ExprPath| {
        let name = path.path.segments.last().map(|it| it.ident.to_string());
        name.is_some_and(|it| !it.contains(char::is_lowercase))
    };
    let ask = || {
        let value = for_its_type(value);
        quote!(__rt::is_passable!(#value))
    };
    match bare(value) {
        _ if Path::of(value).is_some() => ask(),
        _ if is_none(value) => quote!(__rt::is_variant!(@none #value)),
        // A variant's type may be known only from where it stands.
        Expr::Path(path) if is_constant(path) => ask(),
        // If these have no effect, they give a number or a grid.
        Expr::Lit(_) | Expr::Unary(_) | Expr::Binary(_) | Expr::MethodCall(_) | Expr::Call(_) => {
            quote!(true)
        }
        Expr::Cast(it) if is_number_type(&text(&it.ty)) => quote!(true),
        _ => quote!(false),
    }
}

/// The arguments of a `run` that may be of any type: those with no mark that are no `Gpu`.
fn passed_values<'e>(facts: &Facts, run: Command<'e>) -> impl Iterator<Item = &'e Expr> {
    let arguments = match run.call.args.first().map(bare).filter(|_| run.verb == Verb::Run) {
        Some(Expr::Call(call)) => Some(&call.args),
        Some(Expr::MethodCall(call)) => Some(&call.args),
        _ => None,
    };
    let is_value = |it: &&Expr| Mark::of(it).is_none() && facts.gpu(it).is_none();
    arguments.into_iter().flatten().filter(is_value)
}

/// The host code in an expression, but for the references that a `run` only passes on.
pub fn evaluated_parts<'e>(facts: &Facts, expr: &'e Expr) -> Vec<&'e Expr> {
    let is_run = facts.command(expr).is_some_and(|it| it.verb == Verb::Run);
    let mut parts = host_parts(facts, expr);
    let is_reference = |part| variable(part).is_some_and(|id| facts.reference(id).is_some());
    parts.retain(|part| !(is_run && is_reference(part)));
    parts
}

/// Whether a place may be in a packed struct, where it cannot be borrowed.
fn may_be_packed(expr: &Expr) -> bool {
    Path::of(expr).is_some_and(|path| path.hops.iter().any(|hop| matches!(hop, Hop::Field(_))))
}

/// An expression of the same type, which dead code can borrow.
fn for_its_type(expr: &Expr) -> TokenStream {
    if may_be_packed(expr) { quote!(*__rt::field(&raw const #expr)) } else { quote!(#expr) }
}

/// The run time's `Dry` for what is in a place, or for its length.
fn read(question: &TokenStream, place: &Expr) -> TokenStream {
    let raw = may_be_packed(place).then(|| quote!(raw const));
    quote!(__rt::dry!(#question, &#raw #place))
}

/// A `bool` that says whether Rust knows which type of number an operand is, and not just that it
/// is an integer or a float.
fn is_typed(operand: &Expr) -> TokenStream {
    match bare(operand) {
        Expr::Lit(it) => (!it.lit.suffix().is_empty()).to_token_stream(),
        Expr::Cast(_) => quote!(true),
        Expr::Unary(it) if !matches!(it.op, UnOp::Deref(_)) => is_typed(&it.expr),
        Expr::Binary(it) if matches!(it.op, BinOp::Shl(_) | BinOp::Shr(_)) => is_typed(&it.left),
        Expr::Binary(it) => {
            let (left, right) = (is_typed(&it.left), is_typed(&it.right));
            quote!((#left || #right))
        }
        Expr::MethodCall(call) if call.method == "len" => quote!(true),
        Expr::MethodCall(call) => is_typed(&call.receiver),
        _ => {
            let place = for_its_type(operand);
            quote!(__rt::is_typed!(#place))
        }
    }
}

/// The one expression in a block.
fn only_value(block: &syn::Block) -> Option<&Expr> {
    if let [Stmt::Expr(value, None)] = &block.stmts[..] { Some(value) } else { None }
}

impl<'a> Search<'a> {
    pub fn new(facts: &'a Facts, panics: Panics) -> Self {
        Self { facts, conditions: Vec::new(), panics }
    }

    /// A command, if it and those in its arguments have verbs that are allowed.
    pub fn command(&mut self, expr: &Expr, is_allowed: fn(Verb) -> bool) -> bool {
        let facts = self.facts;
        let Some(command) = facts.command(expr) else { return false };
        let is_barred = |part: &Expr| {
            let Some(command) = facts.command(part) else { return false };
            self.conditions.extend(passed_values(facts, command).map(is_passable));
            !is_allowed(command.verb) || calls_variable(command)
        };
        let mut counted = command.call.args.iter().filter(|it| counted_by(it).is_some());
        !any_part(expr, is_barred) && counted.all(|grid| self.grid(grid)) && self.parts(expr)
    }

    /// The host code in a command, a marked place, a stream or an event.
    pub fn parts(&mut self, expr: &Expr) -> bool {
        evaluated_parts(self.facts, expr).into_iter().all(|part| self.value(part))
    }

    /// A value that is only passed on.
    pub fn value(&mut self, expr: &Expr) -> bool {
        if let Some(path) = Path::of(expr) {
            // What is in a buffer changes from trip to trip.
            return !self.facts.touches(&path) && self.place(expr);
        }
        match bare(expr) {
            Expr::Lit(_) | Expr::Path(_) => true,
            Expr::Field(_) | Expr::Index(_) => self.place(expr),
            Expr::Range(it) => it.start.iter().chain(&it.end).all(|end| self.value(end)),
            Expr::Tuple(it) => it.elems.iter().all(|part| self.value(part)),
            Expr::Struct(it) => {
                it.rest.is_none() && it.fields.iter().all(|it| self.value(&it.expr))
            }
            Expr::Block(it) => only_value(&it.block).is_some_and(|value| self.number(value)),
            Expr::If(it) => {
                self.value(&it.cond)
                    && only_value(&it.then_branch).is_some_and(|value| self.number(value))
                    && it.else_branch.as_ref().is_some_and(|(_, otherwise)| self.value(otherwise))
            }
            _ if is_grid(expr) => counted_by(expr).is_none() && self.grid(expr),
            _ => self.number(expr),
        }
    }

    /// A value that must be a scalar.
    fn number(&mut self, expr: &Expr) -> bool {
        self.dry(expr).is_some_and(|dry| self.require(&quote!(#dry.compare(__rt::Dry::BOOL))))
    }

    /// `target += value` and its kind.
    pub fn update(&mut self, update: &syn::ExprBinary) -> bool {
        self.operation(update).is_some_and(|dry| self.require(&dry))
    }

    /// The way to a place, which is not read.
    pub fn place(&mut self, place: &Expr) -> bool {
        match bare(place) {
            Expr::Path(_) if let Some(id) = variable(place) => {
                !self.facts.handles.contains_key(&id)
            }
            // To use a constant makes a value, which is then dropped.
            Expr::Path(_) => {
                self.conditions.push(is_passable(place));
                true
            }
            Expr::Field(it) => {
                self.place(&it.base) && self.ask(&quote!(wrapper.has_fields), &it.base)
            }
            Expr::Unary(it) if matches!(it.op, UnOp::Deref(_)) => {
                self.place(&it.expr) && self.ask(&quote!(has_fields), &it.expr)
            }
            Expr::Index(it) => {
                let list = &it.expr;
                self.place(list)
                    && self.ask(&quote!(sliced.is_list), list)
                    && self.dry(&it.index).is_some_and(|index| {
                        let len = read(&quote!(dry_len), list);
                        // A later condition may read the element, even if no trip does.
                        self.conditions.push(quote!(#len.index(#index).is_harmless()));
                        true
                    })
            }
            _ => false,
        }
    }

    fn ask(&mut self, question: &TokenStream, of: &Expr) -> bool {
        let of = for_its_type(of);
        self.conditions.push(quote!(__rt::ask!(#question, #of)));
        true
    }

    fn require(&mut self, dry: &TokenStream) -> bool {
        self.conditions.push(match self.panics {
            Panics::Allowed => quote!(#dry.has_no_effect()),
            Panics::Forbidden => quote!(#dry.is_harmless()),
        });
        true
    }

    /// The run time's `Dry` for an operand. It may be evaluated once the conditions so far hold.
    fn dry(&mut self, expr: &Expr) -> Option<TokenStream> {
        let read = || read(&quote!(dry), expr);
        if Path::of(expr).is_some() {
            return self.value(expr).then(read);
        }
        Some(match bare(expr) {
            Expr::Lit(it) => dry_literal(&it.lit)?,
            Expr::Field(_) | Expr::Index(_) => self.place(expr).then(read)?,
            Expr::Path(_) => self.ask(&quote!(is_scalar), expr).then(read)?,
            Expr::Cast(it) if is_number_type(&text(&it.ty)) => {
                let (operand, ty) = (self.dry(&it.expr)?, &it.ty);
                quote!(#operand.cast::<#ty>())
            }
            Expr::Unary(it) => match (it.op, self.dry(&it.expr)?) {
                (UnOp::Not(_), operand) => quote!(#operand.invert()),
                (UnOp::Neg(_), operand) => quote!(#operand.negate()),
                _ => return None,
            },
            Expr::Binary(it) if !is_assignment(it.op) => self.operation(it)?,
            Expr::MethodCall(call) if call.turbofish.is_none() => self.method(expr, call)?,
            _ => return None,
        })
    }

    fn operation(&mut self, binary: &syn::ExprBinary) -> Option<TokenStream> {
        let (left, right) = (self.dry(&binary.left)?, self.dry(&binary.right)?);
        if is_comparison(binary.op) || matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) {
            return Some(quote!(#left.compare(#right)));
        }
        let sign = sign(binary.op)?;
        Some(quote!(#left.operate(#sign, #right)))
    }

    fn method(&mut self, expr: &Expr, call: &syn::ExprMethodCall) -> Option<TokenStream> {
        if method_of(expr, "len", 0).is_some() {
            return self.length(call);
        }
        if method_of(expr, "is_empty", 0).is_some() {
            return self.length(call).map(|len| quote!(#len.compare(__rt::Dry::literal(0))));
        }
        let (method, receiver) = (&call.method, self.dry(&call.receiver)?);
        let is_typed = is_typed(&call.receiver);
        let receiver = quote!(#receiver.as_receiver(#is_typed));
        let arguments: Vec<_> = call.args.iter().map(|it| self.dry(it)).collect::<Option<_>>()?;
        let name = method.to_string();
        if DRY_METHODS.contains(&(&name, arguments.len())) {
            Some(quote!(__rt::Dry::#method(#receiver #(, #arguments)*)))
        } else if gives_float(&name) {
            Some(quote!(#receiver.float_method(&[#(#arguments),*])))
        } else {
            None
        }
    }

    fn length(&mut self, call: &syn::ExprMethodCall) -> Option<TokenStream> {
        let (list, path) = (&call.receiver, Path::of(&call.receiver)?);
        if !self.place(list) {
            return None;
        }
        // For a buffer or a list of them, the walk of host code has rustc confirm the method.
        if !self.facts.has_free_len(&path) {
            let list = for_its_type(list);
            self.conditions.push(quote!(
                ({
                    use __rt::Probing as _;
                    __rt::probe!(#list).has_own_len()
                })
            ));
        }
        Some(read(&quote!(dry_len), list))
    }

    /// `Grid::blocks(n).block(size)` and the like. A type's own functions come before any trait's.
    fn grid(&mut self, expr: &Expr) -> bool {
        let is_counted = counted_by(expr).is_some();
        let (is_grid, arguments) = match bare(expr) {
            Expr::MethodCall(call) => {
                let names = ["block", "shared", "times", "at_most"];
                let known = if is_counted { &names[..] } else { &names[..2] };
                (known.iter().any(|it| call.method == it) && self.grid(&call.receiver), &call.args)
            }
            Expr::Call(call) if let Expr::Path(function) = bare(&call.func) => {
                let names: Vec<_> = function.path.segments.iter().map(|it| &it.ident).collect();
                let [owner, name] = names[..] else { return false };
                let is_known = owner == "Grid"
                    && ["new", "blocks", "covering", "counted_by"].iter().any(|it| name == it);
                let owner = syn::parse_quote!(::core::marker::PhantomData::<#owner>);
                (is_known && self.ask(&quote!(is_grid), &owner), &call.args)
            }
            _ => return false,
        };
        // Those of a counted grid are among its step's own parts.
        is_grid && (is_counted || arguments.iter().all(|it| self.value(it)))
    }
}

fn dry_literal(literal: &Lit) -> Option<TokenStream> {
    match literal {
        Lit::Int(int) => {
            let value = Literal::i128_unsuffixed(int.base10_parse().ok()?);
            let ty = syn::parse_str::<syn::Ident>(int.suffix()).ok().into_iter();
            Some(quote!(__rt::Dry::literal(#value) #(.cast::<::core::primitive::#ty>())*))
        }
        Lit::Float(_) => Some(quote!(__rt::Dry::FLOAT)),
        Lit::Bool(_) => Some(quote!(__rt::Dry::BOOL)),
        _ => None,
    }
}
