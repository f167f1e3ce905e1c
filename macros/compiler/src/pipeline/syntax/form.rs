//! Recognises the expressions that mean something to the proof.

use syn::visit::Visit;
use syn::{BinOp, Expr, ExprCall, ExprMethodCall, Lit, Pat, Stmt};

use super::macros;
use super::names::{BindingId, bare, binding_of, field_name, hide, untagged, variable};
use super::path::{Hop, Path};
use crate::order::ir::Operator;

/// A method of the pipeline language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Stream,
    StreamWith,
    Event,
    Alloc,
    Zeros,
    Pinned,
    Sync,
    Copy,
    Copy2d,
    Fill,
    Launch,
    Run,
    Call,
    Test,
    Record,
    Wait,
    /// `wait`, for what is no event.
    WaitPending,
    Pending,
    Timestamp,
    IsReady,
}

/// Each verb, with its name and its arguments.
const VERBS: &[(Verb, &str, &[&str])] = &[
    (Verb::Stream, "stream", &[]),
    (Verb::StreamWith, "stream_with", &["priority"]),
    (Verb::Event, "event", &[]),
    (Verb::Alloc, "alloc", &["len"]),
    (Verb::Zeros, "zeros", &["len"]),
    (Verb::Pinned, "pinned", &["len"]),
    (Verb::Sync, "sync", &[]),
    (Verb::Copy, "copy", &["&from", "&mut to"]),
    (Verb::Copy2d, "copy_2d", &["&from", "&mut to", "layout"]),
    (Verb::Fill, "fill", &["&mut buffer", "value"]),
    (Verb::Launch, "launch", &["kernel(..)", "grid"]),
    (Verb::Run, "run", &["pipeline(gpu, ..)"]),
    (Verb::Call, "call", &["function(..)"]),
    (Verb::Test, "test", &["&flag"]),
    (Verb::Record, "record", &[]),
    (Verb::Wait, "wait", &["event"]),
    (Verb::WaitPending, "wait", &["event"]),
    (Verb::Pending, "pending", &["buffer"]),
    (Verb::Timestamp, "timestamp", &[]),
    (Verb::IsReady, "is_ready", &[]),
];

impl Verb {
    pub fn named(name: &str) -> Option<Self> {
        VERBS.iter().find(|(_, known, _)| *known == name).map(|(verb, ..)| *verb)
    }

    /// The names of a stream's methods.
    pub fn of_streams() -> impl Iterator<Item = &'static str> {
        VERBS
            .iter()
            .filter(|(verb, ..)| {
                !verb.creates() && !matches!(verb, Verb::IsReady | Verb::WaitPending)
            })
            .map(|(_, name, _)| *name)
    }

    pub fn arguments(self) -> &'static [&'static str] {
        VERBS.iter().find(|(verb, ..)| *verb == self).map_or(&[], |(.., arguments)| arguments)
    }

    /// Only a `Gpu` has it.
    pub fn creates(self) -> bool {
        matches!(self, Self::Stream | Self::StreamWith | Self::Event) || self.allocates()
    }

    pub fn allocates(self) -> bool {
        matches!(self, Self::Alloc | Self::Zeros | Self::Pinned)
    }

    /// It queues work on buffers.
    pub fn is_step(self) -> bool {
        matches!(
            self,
            Self::Copy | Self::Copy2d | Self::Fill | Self::Launch | Self::Run | Self::Call
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    Gpu(usize),
    Stream,
    Event,
}

/// A call of a [`Verb`].
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub verb: Verb,
    pub receiver: Receiver,
    pub call: &'a ExprMethodCall,
}

/// A call of a function whose path ends in `name`, with `arity` arguments.
pub fn call_of<'a>(expr: &'a Expr, name: &str, arity: usize) -> Option<&'a ExprCall> {
    let Expr::Call(call) = bare(expr) else { return None };
    let Expr::Path(function) = bare(&call.func) else { return None };
    let last = function.path.segments.last()?;
    (last.ident == name && call.args.len() == arity).then_some(call)
}

/// A call of the method `name`, with `arity` arguments.
pub fn method_of<'a>(expr: &'a Expr, name: &str, arity: usize) -> Option<&'a ExprMethodCall> {
    let Expr::MethodCall(call) = bare(expr) else { return None };
    (call.method == name && call.args.len() == arity && call.turbofish.is_none()).then_some(call)
}

/// The call in `unsafe { assume_disjoint(a, b) }`.
pub fn assumption(expr: &Expr) -> Option<&ExprCall> {
    call_of(expr, "assume_disjoint", 2)
}

/// An integer literal's value.
pub fn literal(expr: &Expr) -> Option<i64> {
    let Expr::Lit(syn::ExprLit { lit: Lit::Int(int), .. }) = bare(expr) else { return None };
    (!int.suffix().starts_with('f')).then(|| int.base10_parse().ok()).flatten()
}

/// A `bool` literal's value.
pub fn boolean(expr: &Expr) -> Option<bool> {
    let Expr::Lit(syn::ExprLit { lit: Lit::Bool(value), .. }) = bare(expr) else { return None };
    Some(value.value)
}

/// The top of an integer expression.
pub enum Term<'a> {
    Literal(i64),
    Variable(BindingId),
    /// A constant or a const generic.
    Constant(&'a syn::ExprPath),
    Binary(Function, &'a Expr, &'a Expr),
    /// `a as usize`.
    Cast(&'a Expr),
    /// `path.len()`.
    Length(Path<'a>, &'a Expr),
    /// `variable.field`, to any depth.
    Field(Path<'a>),
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Exact(Operator),
    DivCeil,
    SaturatingSub,
    /// `a & (n - 1)`, for a literal power of two `n`.
    Mask(i64),
    /// `a ^ 1`.
    Toggle,
}

impl<'a> Term<'a> {
    pub fn of(expr: &'a Expr) -> Self {
        let expr = bare(expr);
        if let Some(value) = literal(expr) {
            return Self::Literal(value);
        }
        match expr {
            Expr::Path(_) if let Some(id) = variable(expr) => Self::Variable(id),
            // An unknown name in lower case is likely a variable that a macro declared.
            Expr::Path(path)
                if path
                    .path
                    .get_ident()
                    .is_some_and(|it| it.to_string().starts_with(char::is_lowercase)) =>
            {
                Self::Opaque
            }
            Expr::Path(path) => Self::Constant(path),
            Expr::Binary(binary) if !is_assignment(binary.op) => function(binary)
                .map_or(Self::Opaque, |it| Self::Binary(it, &binary.left, &binary.right)),
            Expr::Cast(cast) if matches!(&*cast.ty, syn::Type::Path(ty) if ty.path.is_ident("usize")) => {
                Self::Cast(&cast.expr)
            }
            Expr::Field(_) => Path::of(expr)
                .filter(|path| path.hops.iter().all(|hop| matches!(hop, Hop::Field(_))))
                .map_or(Self::Opaque, Self::Field),
            Expr::MethodCall(call) if call.turbofish.is_none() => Self::method(call),
            Expr::Call(call) if call.args.len() == 2 => Self::function(call),
            _ => Self::Opaque,
        }
    }

    fn function(call: &'a ExprCall) -> Self {
        let path = super::text::text(&call.func);
        let operator = match path.trim_start_matches("::") {
            "usize::min" | "std::cmp::min" | "core::cmp::min" => Operator::Min,
            "usize::max" | "std::cmp::max" | "core::cmp::max" => Operator::Max,
            _ => return Self::Opaque,
        };
        // The function may be what tells rustc the type of an operand such as `n.into()`.
        if call.args.iter().any(|operand| {
            matches!(bare(operand), Expr::MethodCall(_))
                && matches!(Self::of(operand), Self::Opaque)
        }) {
            return Self::Opaque;
        }
        Self::Binary(Function::Exact(operator), &call.args[0], &call.args[1])
    }

    fn method(call: &'a ExprMethodCall) -> Self {
        let function = match (call.method.to_string().as_str(), call.args.len()) {
            ("len", 0) => {
                let path = Path::of(&call.receiver);
                return path.map_or(Self::Opaque, |path| Self::Length(path, &call.receiver));
            }
            ("min", 1) => Function::Exact(Operator::Min),
            ("max", 1) => Function::Exact(Operator::Max),
            ("div_ceil", 1) => Function::DivCeil,
            ("saturating_sub", 1) => Function::SaturatingSub,
            _ => return Self::Opaque,
        };
        Self::Binary(function, &call.receiver, &call.args[0])
    }
}

/// What a binary operator, or its assigning form, computes.
pub fn function(binary: &syn::ExprBinary) -> Option<Function> {
    Some(match binary.op {
        BinOp::Add(_) | BinOp::AddAssign(_) => Function::Exact(Operator::Add),
        BinOp::Sub(_) | BinOp::SubAssign(_) => Function::Exact(Operator::Sub),
        BinOp::Mul(_) | BinOp::MulAssign(_) => Function::Exact(Operator::Mul),
        BinOp::Div(_) | BinOp::DivAssign(_) => Function::Exact(Operator::Div),
        BinOp::Rem(_) | BinOp::RemAssign(_) => Function::Exact(Operator::Rem),
        BinOp::BitAnd(_) | BinOp::BitAndAssign(_) => {
            let modulus = literal(&binary.right)?.checked_add(1)?;
            (modulus.count_ones() == 1).then_some(Function::Mask(modulus))?
        }
        BinOp::BitXor(_) | BinOp::BitXorAssign(_) => {
            (literal(&binary.right)? == 1).then_some(Function::Toggle)?
        }
        _ => return None,
    })
}

pub fn is_assignment(op: BinOp) -> bool {
    use BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

pub fn is_comparison(op: BinOp) -> bool {
    use BinOp::*;
    matches!(op, Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_))
}

/// A pattern without its parentheses and its type, and whether it had a type.
pub fn untyped(pattern: &Pat) -> (&Pat, bool) {
    match pattern {
        Pat::Type(typed) => (untyped(&typed.pat).0, true),
        Pat::Paren(paren) => untyped(&paren.pat),
        _ => (pattern, false),
    }
}

/// The variable that a pattern is, if it takes the whole value.
pub fn whole(pattern: &Pat) -> Option<BindingId> {
    match untyped(pattern).0 {
        Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
            binding_of(&name.ident)
        }
        _ => None,
    }
}

/// The parts of `let (a, b) = (x, y)` or `let [a, b] = [x, y]`.
pub fn pairs<'a>(pattern: &'a Pat, value: &'a Expr) -> Option<Vec<(&'a Pat, &'a Expr)>> {
    let (patterns, values) = match (untyped(pattern).0, bare(value)) {
        (Pat::Tuple(pattern), Expr::Tuple(value)) => (&pattern.elems, &value.elems),
        (Pat::Slice(pattern), Expr::Array(value)) => (&pattern.elems, &value.elems),
        _ => return None,
    };
    (patterns.len() == values.len() && !patterns.iter().any(is_rest))
        .then(|| patterns.iter().zip(values).collect())
}

pub fn is_rest(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(name) => name.subpat.as_ref().is_some_and(|(_, inner)| is_rest(inner)),
        _ => matches!(pattern, Pat::Rest(_)),
    }
}

/// The expressions that could be the value of an `if`, a `match` or a block.
pub fn results(expr: &Expr) -> Vec<&Expr> {
    fn of_block(block: &syn::Block) -> Vec<&Expr> {
        match block.stmts.last() {
            Some(Stmt::Expr(tail, None)) => results(tail),
            _ => Vec::new(),
        }
    }
    match bare(expr) {
        Expr::If(branch) => {
            let otherwise = branch.else_branch.iter().flat_map(|(_, expr)| results(expr));
            of_block(&branch.then_branch).into_iter().chain(otherwise).collect()
        }
        Expr::Match(choice) => choice.arms.iter().flat_map(|arm| results(&arm.body)).collect(),
        Expr::Block(block) => of_block(&block.block),
        other => vec![other],
    }
}

/// Whether a call builds a tuple struct or a variant, going by its capital letter.
pub fn is_constructor(call: &ExprCall) -> bool {
    let Expr::Path(function) = bare(&call.func) else { return false };
    let last = function.path.segments.last().map(|segment| segment.ident.to_string());
    variable(&call.func).is_none() && last.is_some_and(|name| name.starts_with(char::is_uppercase))
}

/// The call `Grid::counted_by(&count)` at the start of a grid's chain of methods.
pub fn counted_by(grid: &Expr) -> Option<&ExprCall> {
    match bare(grid) {
        Expr::MethodCall(call) => counted_by(&call.receiver),
        other => call_of(other, "counted_by", 1),
    }
}

pub fn is_none(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Path(path) if path.path.is_ident("None"))
}

/// Whether evaluating an expression only gathers values, borrows and closures.
pub fn only_gathers(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) | Expr::Closure(_) => true,
        // A borrow of anything else makes a temporary.
        Expr::Reference(it) => {
            variable(&it.expr).is_some() || matches!(bare(&it.expr), Expr::Lit(_))
        }
        Expr::Tuple(it) => it.elems.iter().all(only_gathers),
        Expr::Range(it) => it.start.iter().chain(&it.end).all(|end| only_gathers(end)),
        other => call_of(other, "Some", 1).is_some_and(|call| only_gathers(&call.args[0])),
    }
}

/// Whether a `let` with this value may keep a temporary alive for as long as its variables.
pub fn borrows_temporary(value: &Expr) -> bool {
    match bare(value) {
        Expr::Reference(it) => Path::of(&it.expr).is_none(),
        // `pin!` does, for one.
        Expr::Macro(it) => {
            macros::standard(&it.mac).is_none() || it.mac.path.is_ident("format_args")
        }
        Expr::Array(it) => it.elems.iter().any(borrows_temporary),
        Expr::Tuple(it) => it.elems.iter().any(borrows_temporary),
        Expr::Struct(it) => it.fields.iter().any(|field| borrows_temporary(&field.expr)),
        Expr::Call(call) => is_constructor(call) && call.args.iter().any(borrows_temporary),
        Expr::Cast(it) => borrows_temporary(&it.expr),
        Expr::Block(_) | Expr::If(_) | Expr::Match(_) => {
            results(value).into_iter().any(borrows_temporary)
        }
        _ => false,
    }
}

/// Whether an expression calls a macro, which may use variables that it is not given.
pub fn has_macro(expr: &Expr) -> bool {
    struct Search(bool);

    impl syn::visit::Visit<'_> for Search {
        fn visit_macro(&mut self, _: &syn::Macro) {
            self.0 = true;
        }
    }

    let mut search = Search(false);
    syn::visit::Visit::visit_expr(&mut search, expr);
    search.0
}

/// Whether the code around an expression may be left while that is being evaluated.
pub fn may_leave(expr: &Expr) -> bool {
    let leaves = |part: &Expr| {
        matches!(part, Expr::Try(_) | Expr::Return(_) | Expr::Break(_) | Expr::Continue(_))
    };
    has_macro(expr) || any_part(expr, leaves)
}

/// Whether an index is visibly no list's: a reference, a string, a tuple, an array or a variant.
pub fn is_key(index: &Expr) -> bool {
    match bare(index) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Str(_)),
        Expr::Path(path) => is_variant(path),
        other => matches!(other, Expr::Reference(_) | Expr::Tuple(_) | Expr::Array(_)),
    }
}

/// Whether a path is spelt like `Mode::Fast`, and so not like a constant or a variable.
pub fn is_variant(path: &syn::ExprPath) -> bool {
    let name = path.path.segments.last().map(|it| it.ident.to_string()).unwrap_or_default();
    path.path.segments.len() > 1
        && name.starts_with(char::is_uppercase)
        && name.contains(char::is_lowercase)
}

/// `list.len()`.
pub fn length(list: &Expr) -> Expr {
    syn::parse_quote_spanned!(syn::spanned::Spanned::span(list)=> (#list).len())
}

/// `list[index]`.
pub fn element(list: &Expr, index: &Expr) -> Expr {
    Expr::Index(syn::ExprIndex {
        attrs: Vec::new(),
        expr: Box::new(list.clone()),
        bracket_token: syn::token::Bracket(syn::spanned::Spanned::span(index)),
        index: Box::new(index.clone()),
    })
}

/// Whether `test` holds of an expression or of any within it, outside items and macros.
pub fn any_part(expr: &Expr, test: impl FnMut(&Expr) -> bool) -> bool {
    struct Search<F>(F, bool);
    impl<F: FnMut(&Expr) -> bool> Visit<'_> for Search<F> {
        fn visit_item(&mut self, _: &syn::Item) {}

        fn visit_expr(&mut self, expr: &Expr) {
            self.1 = self.1 || (self.0)(expr);
            if !self.1 {
                syn::visit::visit_expr(self, expr);
            }
        }
    }
    let mut search = Search(test, false);
    search.visit_expr(expr);
    search.1
}

/// Turns `S { x }` into `S { x: x }`, so that the value can be rewritten.
pub fn spell_out(field: &mut syn::FieldValue) {
    if let (None, syn::Member::Named(name)) = (field.colon_token, &mut field.member) {
        // With the macro's own name and brackets, it draws no lint.
        let (word, span) = (untagged(name), hide(name.span()));
        *name = match syn::parse_str::<syn::Ident>(&word) {
            Ok(_) => syn::Ident::new(&word, span),
            Err(_) => syn::Ident::new_raw(&word, span),
        };
        field.colon_token = Some(Default::default());
        let value = &field.expr;
        field.expr = syn::parse_quote_spanned!(span=> (#value));
    }
}

/// The literal that a pattern is.
pub fn pattern_literal(pattern: &Pat) -> Option<&Lit> {
    match pattern {
        Pat::Lit(literal) => Some(&literal.lit),
        _ => None,
    }
}

/// The parts of an array, `vec!`, tuple or struct literal, each with its field's name if it has one.
pub fn literal_parts(value: &Expr) -> Option<Vec<(Option<String>, Expr)>> {
    let unnamed = |part: &Expr| (None, part.clone());
    Some(match bare(value) {
        Expr::Array(array) => array.elems.iter().map(unnamed).collect(),
        Expr::Macro(list) if macros::standard(&list.mac) == Some(macros::Standard::Vec) => {
            macros::arguments(&list.mac)
                .filter(macros::Arguments::is_list)?
                .exprs
                .iter()
                .map(unnamed)
                .collect()
        }
        Expr::Tuple(tuple) => tuple
            .elems
            .iter()
            .enumerate()
            .map(|(at, it)| (Some(at.to_string()), it.clone()))
            .collect(),
        Expr::Struct(fields) if fields.rest.is_none() => {
            fields.fields.iter().map(|it| (Some(field_name(&it.member)), it.expr.clone())).collect()
        }
        _ => return None,
    })
}

/// The calls of `collect` and of `map` in `items.map(f).collect()`.
pub fn mapped(expr: &Expr) -> Option<(&ExprMethodCall, &ExprMethodCall)> {
    let Expr::MethodCall(call) = bare(expr) else { return None };
    let is_collected = call.method == "collect" && call.args.is_empty();
    Some((call, method_of(&call.receiver, "map", 1).filter(|_| is_collected)?))
}

/// The `n` of `0..n`.
pub fn count(expr: &Expr) -> Option<&Expr> {
    let Expr::Range(range) = bare(expr) else { return None };
    let is_count = range.start.as_deref().and_then(literal) == Some(0)
        && matches!(range.limits, syn::RangeLimits::HalfOpen(_));
    range.end.as_deref().filter(|_| is_count)
}
