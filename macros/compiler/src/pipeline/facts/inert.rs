//! Host code that provably has no effect, and so may be part of a body that stays on the device.
//!
//! The host runs such a body once, however often the device does. Its spelling cannot show that
//! this is harmless, since any operator or method may be a user's. So the code is rewritten to
//! compile only if each operand is one of the library's scalars: `a * b.sqrt()` becomes
//! `scalar(a) * float(b).sqrt()`.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Stmt, UnOp};

use super::Facts;
use super::effort::INTEGER_METHODS;
use crate::pipeline::syntax::form::{is_assignment, length, spell_out};
use crate::pipeline::syntax::names::{bare, hide, private};
use crate::pipeline::syntax::parameter::is_number_type;
use crate::pipeline::syntax::path::Path;

/// Methods that integers and floats both have.
const COMMON_METHODS: &[&str] = &["abs", "clamp", "max", "min", "rem_euclid"];
const MORE_INTEGER_METHODS: &[&str] = &["is_multiple_of", "next_multiple_of", "next_power_of_two"];
const FLOAT_METHODS: &[&str] = &[
    "ceil",
    "cos",
    "exp",
    "floor",
    "is_finite",
    "is_nan",
    "ln",
    "log2",
    "mul_add",
    "powf",
    "powi",
    "recip",
    "round",
    "sin",
    "sqrt",
    "tan",
    "tanh",
    "to_bits",
];

/// Those of all these that can panic, each with its variant of the run time's `Partial`.
const PARTIAL_METHODS: &[(&str, &str)] = &[
    ("abs", "Abs"),
    ("clamp", "Clamp"),
    ("div_ceil", "Divide"),
    ("ilog2", "Log"),
    ("next_multiple_of", "NextMultiple"),
    ("next_power_of_two", "NextPower"),
    ("pow", "Power"),
    ("rem_euclid", "Divide"),
];

/// The kind of number that has a method of this name, as the run time's function that confirms it.
pub fn number_class(method: &str) -> Option<&'static str> {
    let is_in = |names: &[&str]| names.contains(&method);
    if is_in(COMMON_METHODS) {
        Some("number")
    } else if is_in(INTEGER_METHODS) || is_in(MORE_INTEGER_METHODS) {
        Some("integer")
    } else {
        is_in(FLOAT_METHODS).then_some("float")
    }
}

/// Items under which a number's method of this name compiles only if it is the number's own.
pub fn own_method(method: &Ident, arguments: usize) -> TokenStream {
    // An integer has these from `Ord`, so Rust itself refuses a rival.
    let is_ordering = ["clamp", "max", "min"].iter().any(|it| method == it);
    let numbers = if is_ordering { quote!(floats) } else { quote!(numbers) };
    let parameters = (0..arguments).map(|_| quote!(, _: impl ::core::marker::Sized));
    let signature = quote!(#method(self #(#parameters)*));
    quote_spanned!(hide(method.span())=> ::gpu_pipeline::check_own_method!(#numbers, #signature);)
}

/// Whether the floats have a method of this name that gives a float, and never panics.
pub fn gives_float(method: &str) -> bool {
    let gives_other = ["is_finite", "is_nan", "to_bits"].contains(&method);
    method == "abs" || FLOAT_METHODS.contains(&method) && !gives_other
}

pub fn is_inert(facts: &Facts, expr: &Expr) -> bool {
    confirmed(facts, expr).is_some()
}

/// An expression that is rewritten, and what else rustc must confirm for it to have no effect.
pub struct Confirmed {
    pub value: Expr,
    /// There must be no user's `Deref` or `Index` on these.
    pub paths: Vec<Expr>,
    /// The lists whose `len` or `is_empty` must be the standard one.
    pub measured: Vec<(&'static str, Expr)>,
}

/// `None` if the expression may have an effect.
pub fn confirmed(facts: &Facts, expr: &Expr) -> Option<Confirmed> {
    let (mut value, mut rewriter) =
        (expr.clone(), Rewriter { facts, paths: Vec::new(), measured: Vec::new() });
    rewriter.value(&mut value)?;
    Some(Confirmed { value, paths: rewriter.paths, measured: rewriter.measured })
}

struct Rewriter<'a> {
    facts: &'a Facts,
    paths: Vec<Expr>,
    measured: Vec<(&'static str, Expr)>,
}

/// Passes an expression through one of the run time's identity functions.
fn wrap(function: &str, expr: &mut Expr) {
    let span = hide(expr.span());
    let function = Ident::new(function, span);
    let argument = bare(expr);
    *expr = syn::parse_quote_spanned!(span=> __rt::#function(#argument));
}

fn confirm_scalar(expr: &mut Expr) {
    if !matches!(bare(expr), Expr::Lit(_)) {
        wrap("scalar", expr);
    }
}

/// The first character of an operator, by which the run time knows it.
pub fn sign(op: BinOp) -> Option<char> {
    op.to_token_stream().to_string().chars().next()
}

/// An operator that could overflow, in a form that does not panic while the body is only recorded.
fn without_panic(binary: &syn::ExprBinary) -> Option<Expr> {
    use BinOp::{Add, Div, Mul, Rem, Shl, Shr, Sub};
    let syn::ExprBinary { left, op, right, .. } = binary;
    let is_literal = |side: &Expr| matches!(bare(side), Expr::Lit(_));
    if !matches!(op, Add(_) | Sub(_) | Mul(_) | Div(_) | Rem(_) | Shl(_) | Shr(_))
        || is_literal(left) && is_literal(right)
    {
        return None;
    }
    let sign = sign(*op)?;
    let [call, a, b] = ["call", "a", "b"].map(private);
    Some(syn::parse_quote_spanned! {hide(op.span())=>
        __rt::operate(#call, #sign, #left, #right, |#a, #b| #a #op #b)?
    })
}

/// The same for a call of a number's method.
fn with_check(written: &syn::ExprMethodCall, partial: &str) -> Expr {
    let syn::ExprMethodCall { receiver, method, args, .. } = written;
    let (call, span) = (private("call"), hide(method.span()));
    let (this, partial) = (private("a"), Ident::new(partial, span));
    let names: Vec<_> = (0..args.len()).map(|at| private(&format!("b_{at}"))).collect();
    syn::parse_quote_spanned! {span=>
        (match (#receiver, #args) {
            (#this, #(#names),*) => {
                __rt::Partial::check(__rt::Partial::#partial, #call, &[&#this #(, &#names)*])?;
                #this.#method(#(#names),*)
            }
        })
    }
}

impl Rewriter<'_> {
    fn values<'e>(&mut self, parts: impl IntoIterator<Item = &'e mut Expr>) -> Option<()> {
        parts.into_iter().try_for_each(|part| self.value(part))
    }

    fn scalar(&mut self, expr: &mut Expr) -> Option<()> {
        self.operand(expr).map(|()| confirm_scalar(expr))
    }

    /// A value that its caller will have rustc confirm to be a scalar.
    fn operand(&mut self, expr: &mut Expr) -> Option<()> {
        // `Mode::Fast` is a variant, whose comparison is a user's code.
        if let Expr::Path(path) = bare(expr)
            && let Some(last) = path.path.segments.last().map(|it| it.ident.to_string())
            && last.starts_with(char::is_uppercase)
            && last.contains(char::is_lowercase)
        {
            return None;
        }
        self.value(expr)
    }

    /// A path, which is neither read nor moved.
    fn place(&mut self, expr: &mut Expr) -> Option<()> {
        self.paths.push(expr.clone());
        self.indices(expr)
    }

    fn indices(&mut self, expr: &mut Expr) -> Option<()> {
        match expr {
            Expr::Index(it) if matches!(bare(&it.index), Expr::Range(_)) => {
                self.indices(&mut it.expr)?;
                self.value(&mut it.index)?;
                let (call, range, len) = (private("call"), &it.index, length(&it.expr));
                *it.index = syn::parse_quote_spanned!(hide(range.span())=> __rt::range_in_bounds(#call, #range, #len)?);
                Some(())
            }
            Expr::Index(it) => {
                self.indices(&mut it.expr)?;
                self.scalar(&mut it.index)?;
                let (call, index, len) = (private("call"), &it.index, length(&it.expr));
                *it.index = syn::parse_quote_spanned!(hide(index.span())=> __rt::in_bounds(#call, #index, #len)?);
                Some(())
            }
            Expr::Field(it) => self.indices(&mut it.base),
            Expr::Unary(it) => self.indices(&mut it.expr),
            Expr::Paren(it) => self.indices(&mut it.expr),
            Expr::Group(it) => self.indices(&mut it.expr),
            _ => Some(()),
        }
    }

    fn value(&mut self, expr: &mut Expr) -> Option<()> {
        if let Some(path) = Path::of(expr) {
            // What is in a buffer changes from trip to trip.
            if self.facts.touches(&path) {
                return None;
            }
            let is_reborrow = path.hops.is_empty() && self.facts.reference(path.base).is_some();
            self.place(expr)?;
            if !is_reborrow {
                *expr = syn::parse_quote_spanned!(hide(expr.span())=> (*&#expr));
            }
            return Some(());
        }
        match expr {
            Expr::Lit(_) => {}
            Expr::Path(_) => wrap("copied", expr),
            Expr::Paren(it) => self.value(&mut it.expr)?,
            Expr::Group(it) => self.value(&mut it.expr)?,
            Expr::Let(it)
                if Path::of(&it.expr).is_some_and(|path| {
                    path.hops.is_empty() && self.facts.reference(path.base).is_some()
                }) => {}
            Expr::Let(it) => self.value(&mut it.expr)?,
            Expr::Reference(it) if Path::of(&it.expr).is_some() => self.place(&mut it.expr)?,
            Expr::Unary(it)
                if matches!(it.op, UnOp::Neg(_)) && !matches!(bare(&it.expr), Expr::Lit(_)) =>
            {
                self.operand(&mut it.expr)?;
                let (call, operand) = (private("call"), &it.expr);
                *it.expr = syn::parse_quote_spanned!(hide(operand.span())=> __rt::negatable(#call, #operand)?);
            }
            Expr::Unary(it) if !matches!(it.op, UnOp::Deref(_)) => self.scalar(&mut it.expr)?,
            Expr::Cast(it) => self.value(&mut it.expr)?,
            Expr::Binary(it) if matches!(it.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.values([&mut *it.left, &mut *it.right])?
            }
            Expr::Binary(it) if !is_assignment(it.op) => {
                self.operand(&mut it.left)?;
                self.operand(&mut it.right)?;
                match without_panic(it) {
                    Some(checked) => *expr = checked,
                    None => [&mut *it.left, &mut *it.right].into_iter().for_each(confirm_scalar),
                }
            }
            Expr::Range(it) => {
                it.start.iter_mut().chain(&mut it.end).try_for_each(|end| self.scalar(end))?
            }
            Expr::Array(it) => self.values(&mut it.elems)?,
            Expr::Tuple(it) => self.values(&mut it.elems)?,
            Expr::Repeat(it) => self.value(&mut it.expr)?,
            Expr::Struct(it) if it.rest.is_none() => {
                it.fields.iter_mut().for_each(spell_out);
                self.values(it.fields.iter_mut().map(|field| &mut field.expr))?;
                wrap("copied", expr);
            }
            Expr::Block(it) => self.block(&mut it.block)?,
            Expr::If(it) => {
                self.value(&mut it.cond)?;
                self.block(&mut it.then_branch)?;
                self.value(&mut it.else_branch.as_mut()?.1)?;
            }
            Expr::Call(call) => self.function(call)?,
            Expr::MethodCall(_) => self.method(expr)?,
            _ => return None,
        }
        Some(())
    }

    fn block(&mut self, block: &mut syn::Block) -> Option<()> {
        let [Stmt::Expr(value, None)] = &mut block.stmts[..] else { return None };
        self.value(value)
    }

    /// A function of a number type or of `Grid`, which rustc confirms to be the one that it seems.
    fn function(&mut self, call: &mut syn::ExprCall) -> Option<()> {
        let Expr::Path(written) = bare(&call.func) else { return None };
        let mut segments = written.path.segments.iter().rev().map(|it| &it.ident);
        let (name, owner) = (segments.next()?, segments.next()?);
        let span = hide(written.span());
        let meant: Expr = match (owner.to_string().as_str(), name.to_string().as_str()) {
            ("Grid", "new" | "blocks" | "covering") => {
                call.func = syn::parse_quote_spanned!(span=> (*__rt::same(&::gpu_pipeline::Grid::#name, &#written)));
                return self.values(&mut call.args);
            }
            ("f16" | "bf16", "from_f32" | "from_f64" | "from_bits") => {
                syn::parse_quote_spanned!(span=> __rt::#owner::#name)
            }
            ("cmp", "min" | "max") => syn::parse_quote_spanned!(span=> ::core::cmp::#name),
            (number, "from" | "min" | "max") if is_number_type(number) => {
                syn::parse_quote_spanned!(span=> ::core::primitive::#owner::#name)
            }
            _ => return None,
        };
        call.func = syn::parse_quote_spanned!(span=> (*__rt::same(&#meant, &#written)));
        call.args.iter_mut().try_for_each(|argument| self.scalar(argument))
    }

    fn method(&mut self, expr: &mut Expr) -> Option<()> {
        let Expr::MethodCall(call) = expr else { return None };
        let name = call.method.to_string();
        let class = match name.as_str() {
            "len" | "is_empty" | "clone" if call.args.is_empty() => return self.inspection(expr),
            // `Grid`'s own methods come before any trait's.
            "block" | "shared" => {
                self.value(&mut call.receiver)?;
                wrap("grid", &mut call.receiver);
                return self.values(&mut call.args);
            }
            _ => number_class(&name)?,
        };
        // With the receiver's kind of span, so that rustc points an error here and not at the attribute.
        call.method.set_span(hide(call.method.span()));
        let method = call.method.clone();
        let declaration = own_method(&method, call.args.len());
        self.value(&mut call.receiver)?;
        wrap(class, &mut call.receiver);
        call.args.iter_mut().try_for_each(|argument| self.scalar(argument))?;
        if let Some((_, partial)) = PARTIAL_METHODS.iter().find(|(known, _)| *known == name) {
            *expr = with_check(call, partial);
        }
        *expr = syn::parse_quote_spanned!(method.span()=> ({ #declaration #expr }));
        Some(())
    }

    /// `list.len()`, `list.is_empty()` or `range.clone()`.
    fn inspection(&mut self, expr: &mut Expr) -> Option<()> {
        let Expr::MethodCall(call) = expr else { return None };
        let path = Path::of(&call.receiver)?;
        let (is_used, has_free_len) = (self.facts.touches(&path), self.facts.has_free_len(&path));
        // The walk of host code has rustc confirm these.
        let is_known = has_free_len || self.facts.fixed_len(&path).is_some();
        let method = ["len", "is_empty"].into_iter().find(|it| call.method == it);
        self.measured.extend(method.map(|method| (method, (*call.receiver).clone())));
        self.place(&mut call.receiver)?;
        let (span, receiver) = (hide(call.receiver.span()), &call.receiver);
        *expr = match call.method.to_string().as_str() {
            "len" | "is_empty" if is_known => return Some(()),
            _ if is_used => return None,
            "len" => syn::parse_quote_spanned!(span=> __rt::len(&#receiver)),
            "is_empty" => syn::parse_quote_spanned!(span=> (__rt::len(&#receiver) == 0)),
            _ => syn::parse_quote_spanned!(span=> __rt::cloned_range(&#receiver)),
        };
        Some(())
    }
}
