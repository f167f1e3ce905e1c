//! Places: variables, their fields and elements, and what references point to.
//!
//! In Rust a place is a reference, so `p[i].x` is a chain of calls that ends in a load or a store.
//! The reference's type carries its access, which is how rustc finds every read of an `#[out]`
//! parameter.

use gpu_pipeline_ir::Math;
use gpu_pipeline_ir::tree::{self, Assignee, VariableId};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, ExprBinary, ExprIndex, ExprReference, Ident, Member, RangeLimits, UnOp};

use super::{Body, Code, Dual, error, fallible, generated, operation, runtime, unparenthesised};

/// A reference to a place.
pub(super) struct Place {
    pub rust: TokenStream,
    pub tree: tree::Place,
    pub root: Root,
}

/// What a place is a part of.
pub(super) struct Root {
    /// For messages.
    pub name: String,
    variable: Option<VariableId>,
    /// For a place to be written, the operands to evaluate before its variable is borrowed: they
    /// may read it, as in `a[a.len() - 1] = 0`.
    operands: Option<Vec<(Ident, TokenStream)>>,
}

impl Root {
    /// Wraps an expression that uses the place.
    pub fn around(&self, rust: TokenStream) -> TokenStream {
        let operands = self.operands.iter().flatten().rev();
        operands.fold(
            rust,
            |rust, (name, value)| quote_spanned!(name.span()=> (match #value { #name => #rust })),
        )
    }
}

impl Body {
    fn place(&mut self, expr: &Expr, written: bool) -> syn::Result<Place> {
        match unparenthesised(expr) {
            Expr::Index(index) => self.element(index, written),
            Expr::Field(field) => {
                let (Place { rust, tree, root }, member) =
                    (self.place(&field.base, written)?, &field.member);
                let (span, rt) = (generated(member.span()), runtime(member.span()));
                let rust = quote_spanned!(span=> #rt::field(#rust, |__whole| &__whole.#member));
                let tree = tree::Place::Field { whole: tree.into(), name: member_name(member) };
                Ok(Place { rust, tree, root })
            }
            root => self.root(root, written),
        }
    }

    /// A place whose address is needed.
    pub(super) fn borrowed_place(&mut self, expr: &Expr, written: bool) -> syn::Result<Place> {
        let place = self.place(expr, written)?;
        if let Some(variable) = place.root.variable {
            self.names.note_borrow(variable);
        }
        Ok(place)
    }

    fn root(&mut self, expr: &Expr, written: bool) -> syn::Result<Place> {
        let (at, name) = match expr {
            Expr::Path(path) => (path.span(), path.to_token_stream().to_string().replace(' ', "")),
            Expr::MethodCall(call) => (call.method.span(), "this array or slice".into()),
            _ => (expr.span(), "this array or slice".into()),
        };
        let span = generated(at);
        let borrow = Ident::new(if written { "gpu_borrow_mut" } else { "gpu_borrow" }, span);
        let mut root = Root { name, variable: None, operands: written.then(Vec::new) };
        let (rust, place) = match (expr, self.named_variable(expr)) {
            (_, Some(variable)) if variable.closure.is_none() => {
                root.variable = Some(variable.id);
                let (ident, variable) = (variable.ident, variable.id);
                (quote_spanned!(span=> #ident.#borrow()), tree::Place::Variable { variable })
            }
            (Expr::Path(path), None) if !self.is_generic(path) => {
                let (rust, hole) = self.holes.constant_place(expr).split();
                (rust, tree::Place::Constant { hole })
            }
            (Expr::Unary(unary), None) if matches!(unary.op, UnOp::Deref(_)) => {
                let (rust, value) = self.operand(&mut root, &unary.expr)?.split();
                (operation("deref", at, &[rust]), tree::Place::Temporary { value })
            }
            _ => {
                let (rust, value) = self.operand(&mut root, expr)?.split();
                (quote_spanned!(span=> ({ #rust }).#borrow()), tree::Place::Temporary { value })
            }
        };
        Ok(Place { rust, tree: tree::Place::Through { place: place.into() }, root })
    }

    /// rustc does not let a constant be borrowed for ever if its type is a parameter.
    fn is_generic(&self, path: &syn::ExprPath) -> bool {
        let first = path.path.segments.first();
        path.qself.is_some()
            || first.is_some_and(|first| self.type_parameters.contains(&first.ident))
    }

    /// A value that is used together with a place.
    pub(super) fn operand(&mut self, root: &mut Root, expr: &Expr) -> syn::Result<Code> {
        let Code { rust, tree } = self.value(expr)?;
        let Some(operands) = &mut root.operands else { return Ok(Code { rust, tree }) };
        let name = self.fresh_ident(expr.span());
        operands.push((name.clone(), rust));
        Ok(Code { rust: name.into_token_stream(), tree })
    }

    fn element(&mut self, index: &ExprIndex, written: bool) -> syn::Result<Place> {
        let Place { rust, tree, mut root } = self.borrowed_place(&index.expr, written)?;
        let (at, items, mut arguments) = (index.bracket_token.span.join(), tree.into(), vec![rust]);
        let (rust_site, site) = self.holes.site(at, &root.name).split();
        let mut operand = |expr: &Expr, arguments: &mut Vec<TokenStream>| {
            let Code { rust, tree } = self.operand(&mut root, expr)?;
            arguments.push(rust);
            syn::Result::Ok(tree)
        };
        let (name, tree) = match unparenthesised(&index.index) {
            Expr::Range(range) => {
                if range.start.is_none() {
                    arguments.push(quote!(0));
                }
                let [start, end] = [&range.start, &range.end]
                    .map(|bound| bound.as_ref().map(|bound| operand(bound, &mut arguments)));
                let (start, end) = (start.transpose()?, end.transpose()?);
                let inclusive = matches!(range.limits, RangeLimits::Closed(_));
                let name = match end {
                    None => "range_from",
                    Some(_) if inclusive => "range_through",
                    Some(_) => "range",
                };
                (name, tree::Place::Range { items, start, end, inclusive, site })
            }
            single => {
                let index = operand(single, &mut arguments)?;
                ("index", tree::Place::Element { items, index, site })
            }
        };
        arguments.push(rust_site);
        Ok(Place { rust: fallible(&operation(name, at, &arguments), at), tree, root })
    }

    pub(super) fn load(&mut self, place: &Expr, at: Span) -> syn::Result<Code> {
        let rt = runtime(at);
        self.read(place, &quote_spanned!(generated(at)=> #rt::load), at)
    }

    /// Reads a place with the runtime's `load`, or another function like it.
    pub(super) fn read(&mut self, expr: &Expr, load: &TokenStream, at: Span) -> syn::Result<Code> {
        let Place { rust, tree, root } = self.place(expr, false)?;
        let (rust_site, site) = self.holes.site(at, &root.name).split();
        let rust = quote_spanned!(generated(at)=> #load(#rust, #rust_site, __mode));
        Ok(Code { rust, tree: tree::Expr::Read { place: tree.into(), site } })
    }

    /// `&place` or `&mut place`. Of a variable that holds a reference, `&r` is `r` itself, which
    /// reads the same. But `&mut r` points to the variable, which could be changed through it.
    pub(super) fn borrow(&mut self, reference: &ExprReference) -> syn::Result<Code> {
        let (at, mutable) = (reference.and_token.span, reference.mutability.is_some());
        match self.named_variable(&reference.expr) {
            Some(variable) if mutable && variable.closure.is_none() => {
                let (ident, rt) = (variable.ident, runtime(at));
                let place = tree::Place::Variable { variable: variable.id }.into();
                let rust =
                    quote_spanned!(generated(at)=> #rt::Variable::gpu_borrow_mut(&mut #ident));
                Ok(Code { rust, tree: tree::Expr::Borrow { place } })
            }
            _ => self.reference(&reference.expr, mutable, at),
        }
    }

    /// A value where Rust coerces references, so that `&mut r` stands for `&mut *r`.
    pub(super) fn coerced(&mut self, expr: &Expr) -> syn::Result<Code> {
        let Expr::Reference(reference) = unparenthesised(expr) else { return self.value(expr) };
        self.reference(&reference.expr, reference.mutability.is_some(), reference.and_token.span)
    }

    /// A reference to a place, or to what it points to if it is a variable that holds a reference.
    pub(super) fn reference(&mut self, expr: &Expr, mutable: bool, at: Span) -> syn::Result<Code> {
        let Place { rust, tree, root } = self.borrowed_place(expr, mutable)?;
        let rust = root.around(operation(if mutable { "lend" } else { "share" }, at, &[rust]));
        Ok(Code { rust, tree: tree::Expr::Borrow { place: tree.into() } })
    }

    /// As in Rust, the right side is evaluated first.
    pub(super) fn assignment(&mut self, left: &Expr, right: &Expr) -> syn::Result<Code> {
        let (rust, value) = self.value(right)?.boxed();
        let held = self.fresh_ident(right.span());
        let (store, assignee) = self.store(left, &held)?.boxed();
        if let Assignee::Place { place: tree::Place::Variable { variable }, .. } = *assignee {
            self.names.note_reference(variable, self.reference_depth(&value));
        }
        let rust = quote_spanned!(held.span()=> (match #rust { #held => #store }));
        Ok(Code { rust, tree: tree::Expr::Assign { assignee, value } })
    }

    fn store(&mut self, left: &Expr, value: &Ident) -> syn::Result<Dual<Assignee>> {
        let (span, rt) = (generated(left.span()), runtime(left.span()));
        if let Some(variable) = self.named_variable(left) {
            let (ident, place) = (variable.ident, tree::Place::Variable { variable: variable.id });
            let rust = quote_spanned!(span=> #ident = #value);
            return Ok(Dual { rust, tree: Assignee::Place { place, site: None } });
        }
        match unparenthesised(left) {
            Expr::Infer(_) => Ok(Dual { rust: quote!(()), tree: Assignee::Ignored }),
            whole @ (Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. })) => {
                let names: Vec<Ident> =
                    elems.iter().map(|part| self.fresh_ident(part.span())).collect();
                let pattern = match whole {
                    Expr::Array(_) => quote_spanned!(span=> [#(#names),*]),
                    _ => quote_spanned!(span=> (#(#names,)*)),
                };
                let stores = elems.iter().zip(&names).map(|(left, name)| self.store(left, name));
                let (stores, parts) = super::split_all(stores.collect::<syn::Result<_>>()?);
                let rust = quote_spanned!(span=> { let #pattern = #value; #(#stores;)* });
                Ok(Dual { rust, tree: Assignee::Tuple { parts } })
            }
            _ => {
                let Place { rust, tree: place, root } = self.assigned(left)?;
                let (rust_site, site) = self.holes.site(left.span(), &root.name).split();
                let rust = root
                    .around(quote_spanned!(span=> #rt::store(#rust, #value, #rust_site, __mode)));
                Ok(Dual { rust, tree: Assignee::Place { place, site: Some(site) } })
            }
        }
    }

    fn assigned(&mut self, left: &Expr) -> syn::Result<Place> {
        match unparenthesised(left) {
            Expr::Index(_) | Expr::Field(_) | Expr::Path(_) => self.place(left, true),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => self.place(left, true),
            _ => error(
                left,
                "a kernel assigns to a variable, a field, an element, `*r` or a tuple or array of these",
            ),
        }
    }

    /// `left op= right`.
    pub(super) fn compound(&mut self, math: Math, binary: &ExprBinary) -> syn::Result<Code> {
        let (at, span) = (binary.op.span(), generated(binary.op.span()));
        let (right, value) = self.number(&binary.right)?.boxed();
        let held = self.fresh_ident(binary.right.span());
        let compute = |old: TokenStream, site: &TokenStream| {
            super::method::math_call(math, None, at, vec![old, held.to_token_stream()], Some(site))
        };
        let (update, place, site) = if let Some(variable) = self.named_variable(&binary.left) {
            let (ident, (rust_site, site)) = (variable.ident, self.holes.site(at, "").split());
            let new = compute(ident.to_token_stream(), &rust_site);
            let place = tree::Place::Variable { variable: variable.id };
            (quote_spanned!(span=> #ident = #new), place, site)
        } else {
            let (Place { rust, tree, root }, rt) = (self.assigned(&binary.left)?, runtime(at));
            let (rust_site, site) = self.holes.site(at, &root.name).split();
            let new =
                compute(quote_spanned!(span=> #rt::load(__place, #rust_site, __mode)), &rust_site);
            let update = quote_spanned!(span=> match #rust { __place => #rt::store(__place, #new, #rust_site, __mode) });
            (root.around(update), tree, site)
        };
        let rust = quote_spanned!(span=> (match #right { #held => #update }));
        Ok(Code { rust, tree: tree::Expr::Update { math, place: place.into(), value, site } })
    }
}

/// A field's name, as the IR has it.
pub(in crate::kernel) fn member_name(member: &Member) -> String {
    match member {
        Member::Named(ident) => ident.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}
