//! Loops, and what `for` loops over.

use gpu_pipeline_ir::tree::{self, Sequence};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprForLoop, ExprLoop, ExprMethodCall, ExprRange, ExprWhile, Label};

use super::names::TargetKind;
use super::{
    Body, Code, Dual, Matching, attributes, error, fallible, generated, operation, unparenthesised,
};

impl Body {
    /// `label head { trip }`. A loop that has waited since `waits` also numbers its trips, so that
    /// the CPU can tell a barrier's trips apart.
    fn repeat(
        &self,
        label: Option<&Label>,
        head: &TokenStream,
        trip: &TokenStream,
        waits: usize,
    ) -> TokenStream {
        if self.waits == waits {
            return quote_spanned!(Span::mixed_site()=> #label #head { #trip });
        }
        quote_spanned! {Span::mixed_site()=> {
            let mut __trips = 0;
            #label #head {
                __trips += 1;
                let __thread = __thread.on_trip(__trips);
                #trip
            }
        }}
    }

    pub(super) fn endless_loop(&mut self, endless: &ExprLoop) -> syn::Result<Code> {
        let ExprLoop { attrs, label, loop_token, body: block } = endless;
        let (unroll, waits) = (attributes::unrolling(attrs)?, self.waits);
        let (block, target) =
            self.as_target(label.as_ref(), TargetKind::Loop, |body| body.block(block));
        let (trip, body) = block.boxed();
        let rust = self.repeat(label.as_ref(), &quote!(#loop_token), &trip, waits);
        Ok(Code { rust, tree: tree::Expr::Loop { target, condition: None, body, unroll } })
    }

    pub(super) fn while_loop(&mut self, repeat: &ExprWhile) -> syn::Result<Code> {
        let ExprWhile { attrs, label, while_token, cond, body: block } = repeat;
        let (unroll, waits) = (attributes::unrolling(attrs)?, self.waits);
        let (parts, target) =
            self.as_target(label.as_ref(), TargetKind::Loop, |body| body.guarded(cond, block));
        let (condition, block) = parts?;
        let ((test, condition), (trip, body)) = (condition.boxed(), block.boxed());
        let span = generated(while_token.span);
        // The condition is a part of the trip.
        let (head, trip) = if self.waits == waits {
            (quote!(#while_token #test), trip)
        } else {
            (quote_spanned!(span=> loop), quote_spanned!(span=> if #test #trip else { break }))
        };
        let rust = self.repeat(label.as_ref(), &head, &trip, waits);
        Ok(Code {
            rust,
            tree: tree::Expr::Loop { target, condition: Some(condition), body, unroll },
        })
    }

    pub(super) fn for_loop(&mut self, each: &ExprForLoop) -> syn::Result<Code> {
        if let Some(plain) = self.without_closures(each)? {
            return self.flow(&plain);
        }
        let ExprForLoop { attrs, label, for_token, pat, expr, body: block, .. } = each;
        let (items, sequence) = self.sequence(expr)?.boxed();
        let (unroll, waits) = (attributes::unrolling(attrs)?, self.waits);
        let (parts, target) = self.as_target(label.as_ref(), TargetKind::Loop, |body| {
            let mut matching = Matching::new(false);
            matching.may_bind_references = !matches!(unparenthesised(expr), Expr::Range(_));
            matching.depth = body.depth_in_items(&sequence);
            let pattern = body.irrefutable(pat, &mut matching)?;
            let loads = body.bind(&pattern.tree, matching);
            syn::Result::Ok((pattern, loads, body.block(block)))
        });
        let (Dual { rust: binding, tree: pattern }, loads, block) = parts?;
        let (trip, body) = block.boxed();
        let head = quote_spanned!(generated(for_token.span)=> #for_token #binding in #items);
        let rust = self.repeat(label.as_ref(), &head, &quote!(#loads #trip), waits);
        Ok(Code { rust, tree: tree::Expr::For { target, pattern, sequence, body, unroll } })
    }

    fn sequence(&mut self, expr: &Expr) -> syn::Result<Dual<Sequence>> {
        match unparenthesised(expr) {
            Expr::Range(range) => self.numbers(range),
            Expr::MethodCall(call) if super::chain::is_stage(&call.method) => error(
                &call.method,
                format!("in a kernel, `{}` goes after `rev`, `step_by` and `zip`", call.method),
            ),
            Expr::MethodCall(call) if is_adapter(&call.method) => self.adapter(call),
            collection => Ok(items(self.coerced(collection)?, collection.span())),
        }
    }

    fn numbers(&mut self, range: &ExprRange) -> syn::Result<Dual<Sequence>> {
        let Some(start) = &range.start else { return error(range, "this range needs a start") };
        let (first, start) = self.value(start)?.split();
        let (last, end) =
            range.end.as_ref().map(|e| self.value(e)).transpose()?.map(Code::split).unzip();
        let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
        let name = match end {
            None => "numbers_from",
            Some(_) if inclusive => "numbers_through",
            Some(_) => "numbers",
        };
        let bounds: Vec<TokenStream> = [first].into_iter().chain(last).collect();
        let rust = operation(name, range.limits.span(), &bounds);
        Ok(Dual { rust, tree: Sequence::Numbers { start, end, inclusive } })
    }

    fn adapter(&mut self, call: &ExprMethodCall) -> syn::Result<Dual<Sequence>> {
        let (name, at) = (call.method.to_string(), call.method.span());
        let takes_one = matches!(&*name, "step_by" | "take" | "skip" | "zip");
        super::call::check_count(&call.method, call.args.len(), usize::from(takes_one))?;
        match &*name {
            "iter" | "iter_mut" => {
                return Ok(items(self.reference(&call.receiver, name == "iter_mut", at)?, at));
            }
            "into_iter" => return self.sequence(&call.receiver),
            _ => {}
        }
        let (first, inner) = self.sequence(&call.receiver)?.boxed();
        let (rust, tree) = match &*name {
            "rev" => (operation(&name, at, &[first]), Sequence::Rev { inner }),
            "enumerate" => (operation(&name, at, &[first]), Sequence::Enumerate { inner }),
            "zip" => {
                let (other, second) = self.sequence(&call.args[0])?.boxed();
                (operation(&name, at, &[first, other]), Sequence::Zip { first: inner, second })
            }
            "take" | "skip" => {
                let (rust, count) = self.value(&call.args[0])?.split();
                let tree = if name == "take" {
                    Sequence::Take { inner, count }
                } else {
                    Sequence::Skip { inner, count }
                };
                (operation(&name, at, &[first, rust]), tree)
            }
            "step_by" => {
                let (rust, step) = self.value(&call.args[0])?.split();
                let (rust_site, site) = self.holes.site(at, "").split();
                let call = operation(&name, at, &[first, rust, rust_site]);
                (fallible(&call, at), Sequence::StepBy { inner, step, site })
            }
            _ => {
                let (rust_site, site) = self.holes.site(at, "").split();
                (operation("loaded", at, &[first, rust_site]), Sequence::Copied { inner, site })
            }
        };
        Ok(Dual { rust, tree })
    }
}

fn items(all: Code, at: Span) -> Dual<Sequence> {
    Dual { rust: operation("items", at, &[all.rust]), tree: Sequence::Items { all: all.tree } }
}

/// Whether this method makes a sequence that can give any of its items.
pub(super) fn is_adapter(method: &syn::Ident) -> bool {
    let methods = "iter iter_mut into_iter copied cloned rev step_by take skip enumerate zip";
    methods.split(' ').any(|name| method == name)
}
