//! Finds the function's `Gpu`s: its `&Gpu` parameters, or else the fields that it uses as one.

use rustc_hash::FxHashMap;
use syn::visit::{self, Visit};
use syn::{Expr, ItemFn, Pat};

use super::Facts;
use crate::pipeline::syntax::form::{Verb, whole};
use crate::pipeline::syntax::names::{Binding, BindingId, bare, untagged, variable};
use crate::pipeline::syntax::path::{Hop, Path, unmarked};

pub struct GpuSource {
    /// The parameter that is the `Gpu`, or holds it.
    pub parameter: BindingId,
    pub fields: Vec<String>,
    /// How it is written.
    pub expr: Expr,
}

pub fn find(facts: &mut Facts, function: &ItemFn, bindings: &[Binding]) {
    let mut parameters: Vec<_> =
        facts.parameters.iter().filter(|(_, it)| it.is_gpu).map(|(id, _)| *id).collect();
    parameters.sort();
    for parameter in parameters {
        let name = bindings[parameter.0].tagged(parameter);
        facts.gpus.push(GpuSource {
            parameter,
            fields: Vec::new(),
            expr: syn::parse_quote!(#name),
        });
    }
    if facts.gpus.is_empty() {
        let mut search = Search { facts, bindings, borrowed: FxHashMap::default() };
        search.visit_block(&function.block);
    }
}

impl Facts {
    /// Which of the function's `Gpu`s an expression names.
    pub fn gpu(&self, expr: &Expr) -> Option<usize> {
        if let Some(id) = variable(expr) {
            let is_it = |gpu: &GpuSource| gpu.parameter == id && gpu.fields.is_empty();
            return self.gpu_aliases.get(&id).copied().or_else(|| self.gpus.iter().position(is_it));
        }
        let path = fields_of(expr)?;
        let is_it =
            |gpu: &GpuSource| gpu.parameter == path.base && gpu.fields == path.leading_fields();
        self.gpus.iter().position(is_it)
    }

    pub fn is_gpu_variable(&self, id: BindingId) -> bool {
        self.gpu_aliases.contains_key(&id)
            || self.gpus.iter().any(|it| it.parameter == id && it.fields.is_empty())
    }
}

fn fields_of(expr: &Expr) -> Option<Path<'_>> {
    Path::of(expr).filter(|path| path.hops.iter().all(|hop| matches!(hop, Hop::Field(_))))
}

struct Search<'a> {
    facts: &'a mut Facts,
    bindings: &'a [Binding],
    /// The variables that are given a field, as in `let gpu = &self.gpu`.
    borrowed: FxHashMap<BindingId, Expr>,
}

impl Search<'_> {
    /// Takes the receiver of a `Gpu`'s method for a `Gpu`, if it is a parameter's field.
    fn note(&mut self, receiver: &Expr, verb: Verb) {
        let alias = variable(receiver).filter(|id| self.borrowed.contains_key(id));
        let written = alias.map_or(receiver, |id| &self.borrowed[&id]);
        let Some(path) =
            fields_of(written).filter(|it| self.facts.parameters.contains_key(&it.base))
        else {
            return;
        };
        let fields = path.leading_fields();
        // Other types have methods such as `alloc` and `copy` too.
        let is_likely = matches!(verb, Verb::Stream | Verb::StreamWith)
            || fields.last().is_some_and(|it| it == "gpu");
        if fields.is_empty() || !is_likely {
            return;
        }
        if self.facts.gpu(written).is_none() {
            self.facts.gpus.push(GpuSource { parameter: path.base, fields, expr: written.clone() });
        }
        let index = self.facts.gpu(written);
        self.facts.gpu_aliases.extend(alias.zip(index));
    }
}

impl<'ast> Visit<'ast> for Search<'_> {
    fn visit_item(&mut self, _: &'ast syn::Item) {}

    fn visit_local(&mut self, local: &'ast syn::Local) {
        visit::visit_local(self, local);
        if let (Some(init), Pat::Struct(pattern)) = (&local.init, &local.pat) {
            let owner = unmarked(&init.expr);
            let owner = match bare(owner) {
                Expr::Unary(it) if matches!(it.op, syn::UnOp::Deref(_)) => &it.expr,
                other => other,
            };
            for syn::FieldPat { member, pat, .. } in &pattern.fields {
                if let Some(id) = whole(pat).filter(|id| !self.bindings[id.0].changeable) {
                    let mut member = member.clone();
                    if let syn::Member::Named(name) = &mut member {
                        *name = syn::Ident::new_raw(&untagged(name), name.span());
                    }
                    self.borrowed.insert(id, syn::parse_quote!(#owner.#member));
                }
            }
        }
        if let (Some(id), Some(init)) = (whole(&local.pat), &local.init)
            && !self.bindings[id.0].changeable
        {
            let place = match crate::pipeline::syntax::form::method_of(&init.expr, "clone", 0) {
                Some(call) => &*call.receiver,
                None => unmarked(&init.expr),
            };
            self.borrowed.extend(fields_of(place).map(|_| (id, place.clone())));
        }
    }

    fn visit_expr_method_call(&mut self, call: &'ast syn::ExprMethodCall) {
        if let Some(verb) = Verb::named(&call.method.to_string()) {
            self.note(&call.receiver, verb);
        }
        visit::visit_expr_method_call(self, call);
    }
}
