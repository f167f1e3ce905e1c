//! Translates a function's body into Rust and into an IR tree at once, so that the two cannot drift.

mod attributes;
mod builtin;
mod call;
mod chain;
mod closure;
mod control;
mod expression;
mod guard;
mod helper;
mod holes;
mod loops;
mod macros;
mod method;
mod names;
mod operator;
mod partial;
mod pattern;
mod place;
mod references;
mod statement;
mod view;

use gpu_pipeline_ir::tree::{self, Routine, Tree};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, Type};

use super::outline::Sketch;
use super::signature::{Declared, Function, Parameter};
use super::{Errors, error, generated, runtime};
use holes::Holes;
use names::Names;
pub(super) use operator::operator_named;
use pattern::Matching;
pub(super) use place::member_name;

/// A function's body, in the pieces that kernels and helpers arrange differently.
pub(super) struct Translation {
    /// What the two closures capture.
    pub declarations: TokenStream,
    /// What each parameter binds.
    pub patterns: Vec<TokenStream>,
    /// The body, given `__thread`, ending in its `Outcome`.
    pub statements: TokenStream,
    /// A closure that gives a `Source` the function's tree and fills its holes.
    pub describe: TokenStream,
    /// Whether the statements contain `.await`.
    pub waits: bool,
    /// Whether they name a barrier or a warp operation, and not only helpers that may.
    pub meets: bool,
    /// The first built-in that it calls which needs a launch.
    pub builtin: Option<String>,
    /// The function as far as the macro can see it.
    pub sketch: Sketch,
}

/// The lints that a generated function would otherwise draw on its user.
pub(super) fn lints() -> TokenStream {
    quote!(#[allow(unreachable_code, non_shorthand_field_patterns, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)])
}

/// The statements `first` come before those of the body.
pub(super) fn translate(
    function: &Function,
    parameters: &[Parameter],
    first: Vec<syn::Stmt>,
    output: Option<&Type>,
) -> syn::Result<Translation> {
    let mut block = function.body()?;
    block.stmts.splice(..0, first);
    let type_parameters = function.signature.generics.type_params().map(|p| p.ident.clone());
    let mut body = Body { type_parameters: type_parameters.collect(), ..Body::default() };
    attributes::check(&block, &mut body.errors);

    let target = body.names.enter_routine();
    let inputs = parameters.iter().map(|parameter| (&parameter.pattern, Some(&parameter.declared)));
    let (inputs, loads) = body.parameters(inputs)?;
    let (patterns, parameters) = inputs.into_iter().map(Dual::split).unzip();
    let Code { rust: block, tree } = body.block(&block);
    body.errors.finish()?;

    let (rt, output) = (runtime(Span::call_site()), output.map_or(quote!(()), |ty| quote!(#ty)));
    let take_mode = take_mode();
    let statements = quote_spanned! {Span::mixed_site()=>
        use #rt::Variable as _;
        if false {
            return #rt::outcome::<#output>();
        }
        #take_mode
        #loads
        // A loop's or branch's block goes inside another, after the loads for its pattern.
        #[allow(unused_braces)]
        let __result: #output = #block;
        ::core::result::Result::Ok(__result)
    };
    let main = Routine { parameters, target, body: tree };
    let closures = body.closures.into_iter().map(|closure| closure.routine).collect();
    let tree = Tree { variables: body.names.into_variables(), closures, main };
    let (declarations, describe, sketch) = body.holes.finish(tree);
    let (waits, meets, builtin) = (body.waits > 0, body.meets, body.builtin);
    Ok(Translation { declarations, patterns, statements, describe, waits, meets, builtin, sketch })
}

/// One piece of a body in both forms. The Rust needs no parentheses.
struct Dual<T> {
    rust: TokenStream,
    tree: T,
}

/// An expression.
type Code = Dual<tree::Expr>;

impl<T> Dual<T> {
    fn split(self) -> (TokenStream, T) {
        (self.rust, self.tree)
    }

    /// Like [`Self::split`], for a part of a larger node.
    fn boxed(self) -> (TokenStream, Box<T>) {
        (self.rust, Box::new(self.tree))
    }
}

fn split_all<T>(all: Vec<Dual<T>>) -> (Vec<TokenStream>, Vec<T>) {
    all.into_iter().map(Dual::split).unzip()
}

#[derive(Default)]
struct Body {
    errors: Errors,
    holes: Holes,
    names: Names,
    closures: Vec<closure::Closure>,
    type_parameters: Vec<Ident>,
    /// What starts the current block: the imports of its built-ins, and checks of what its names mean.
    imports: TokenStream,
    ids: usize,
    /// The number of calls so far that can suspend the thread.
    waits: usize,
    meets: bool,
    builtin: Option<String>,
}

impl Body {
    fn id(&mut self) -> usize {
        self.ids += 1;
        self.ids
    }

    fn fresh_ident(&mut self, at: Span) -> Ident {
        Ident::new(&format!("__t{}", self.id()), generated(at))
    }

    /// Translates something whose variables end with it.
    fn scoped<T>(&mut self, translate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.names.depth();
        let result = translate(self);
        self.names.leave_to(outer);
        result
    }

    /// Binds the parameters of a function or a closure, and gives the statements that complete that.
    fn parameters<'p>(
        &mut self,
        all: impl Iterator<Item = (&'p syn::Pat, Option<&'p Declared>)>,
    ) -> syn::Result<(Vec<Dual<tree::Pattern>>, TokenStream)> {
        let (mut patterns, mut loads) = (Vec::new(), TokenStream::new());
        for (pattern, declared) in all {
            let mut matching = Matching::new(false);
            matching.may_bind_references = matches!(declared, Some(Declared::Ref(..)));
            matching.depth = matching.may_bind_references.then_some(0);
            let mut pattern = self.irrefutable(pattern, &mut matching)?;
            loads.extend(self.bind(&pattern.tree, matching));
            if let Some(Declared::Slice(..)) = declared {
                pattern.tree = tree::Pattern::AsSlice { inner: pattern.tree.into() };
            }
            patterns.push(pattern);
        }
        Ok((patterns, loads))
    }

    /// Like [`fallible`], for a call that can suspend the thread.
    fn awaited(&mut self, call: &TokenStream, at: Span) -> TokenStream {
        self.waits += 1;
        let resumed = quote_spanned!(generated(at)=> (#call.await, __mode = __kept_mode).0);
        fallible(&resumed, at)
    }
}

/// Declares the run time's `Mode`, which loads and stores take, and which each wait renews.
fn take_mode() -> TokenStream {
    quote_spanned!(Span::mixed_site()=> let __kept_mode = __thread.mode; let mut __mode = __kept_mode;)
}

/// A call of the run time's function with this name.
fn operation(name: &str, at: Span, arguments: &[TokenStream]) -> TokenStream {
    let (rt, function) = (runtime(at), Ident::new(name, generated(at)));
    quote_spanned!(generated(at)=> #rt::#function(#(#arguments),*))
}

/// The value of a call that can fault. On the CPU, a fault is an `Err` to pass on.
fn fallible(call: &TokenStream, at: Span) -> TokenStream {
    // `?` would cost two calls in a debug build.
    quote_spanned! {generated(at)=>
        (match #call {
            ::core::result::Result::Ok(__value) => __value,
            ::core::result::Result::Err(__fault) => return ::core::result::Result::Err(__fault),
        })
    }
}

/// The running thread, which built-ins and helpers take first.
fn thread(at: Span) -> TokenStream {
    quote_spanned!(generated(at)=> __thread)
}

fn unparenthesised(mut expr: &syn::Expr) -> &syn::Expr {
    loop {
        expr = match expr {
            syn::Expr::Group(group) => &group.expr,
            syn::Expr::Paren(paren) => &paren.expr,
            _ => return expr,
        };
    }
}
