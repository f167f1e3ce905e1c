//! Refuses a trait's method that the expansion could replace with an integer's own.
//!
//! After `let i = 0`, Rust does not know the type of `i`, so it looks for `i.pow(2)` in traits alone.
//! If an index depends on `i`, the expansion makes it a `usize` at once, whose own `pow` comes first.
//! So where a receiver has no visible type, rustc is asked to confirm that no trait in scope gives
//! integers such a method.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Span};
use quote::ToTokens;
use rustc_hash::FxHashSet;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, Lit, Macro, Pat};

use super::facts::Facts;
use super::syntax::declarations::Declarations;
use super::syntax::form::{Term, is_comparison, method_of, pairs, results};
use super::syntax::macros;
use super::syntax::names::{BindingId, bare, each_ident, hide, mentions, untagged, variable};

/// The methods that a `usize` has of its own.
const OWN_METHODS: &str = "
    abs_diff borrowing_sub carrying_add carrying_mul carrying_mul_add cast_signed checked_add
    checked_add_signed checked_div checked_div_euclid checked_ilog checked_ilog10 checked_ilog2
    checked_mul checked_neg checked_next_multiple_of checked_next_power_of_two checked_pow checked_rem
    checked_rem_euclid checked_shl checked_shr checked_signed_diff checked_sub checked_sub_signed
    count_ones count_zeros div_ceil div_euclid ilog ilog10 ilog2 is_multiple_of is_power_of_two isqrt
    leading_ones leading_zeros midpoint next_multiple_of next_power_of_two overflowing_add
    overflowing_add_signed overflowing_div overflowing_div_euclid overflowing_mul overflowing_neg
    overflowing_pow overflowing_rem overflowing_rem_euclid overflowing_shl overflowing_shr
    overflowing_sub overflowing_sub_signed pow rem_euclid reverse_bits rotate_left rotate_right
    saturating_add saturating_add_signed saturating_div saturating_mul saturating_pow saturating_sub
    saturating_sub_signed strict_add strict_add_signed strict_div strict_div_euclid strict_mul
    strict_neg strict_pow strict_rem strict_rem_euclid strict_shl strict_shr strict_sub
    strict_sub_signed swap_bytes to_be to_be_bytes to_le to_le_bytes to_ne_bytes trailing_ones
    trailing_zeros unbounded_shl unbounded_shr unchecked_add unchecked_mul unchecked_shl unchecked_shr
    unchecked_sub wrapping_add wrapping_add_signed wrapping_div wrapping_div_euclid wrapping_mul
    wrapping_neg wrapping_pow wrapping_rem wrapping_rem_euclid wrapping_shl wrapping_shr wrapping_sub
    wrapping_sub_signed";

fn is_own_method(name: &str) -> bool {
    OWN_METHODS.split_whitespace().any(|it| it == name)
}

/// Puts the questions for rustc at the start of the blocks whose traits they are about.
pub fn ask_about_traits(body: &mut Block, facts: &Facts) {
    let mut typed = Typed(facts.parameters.keys().copied().collect());
    typed.visit_block_mut(body);
    let has_untyped_index = !facts.index_inputs.is_subset(&typed.0);
    let mut search = Search { typed, has_untyped_index, methods: BTreeMap::new() };
    visit_mut::visit_block_mut(&mut search, body);
    search.ask(body);
}

/// The variables whose types are visibly known from their declarations on.
struct Typed(FxHashSet<BindingId>);

impl Typed {
    fn is_typed(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Lit(it) => !matches!(&it.lit, Lit::Int(int) if int.suffix().is_empty()),
            Expr::Cast(it) => is_complete(&it.ty),
            Expr::Path(path) => match variable(expr) {
                Some(id) => self.0.contains(&id),
                // A variant, such as `None`, may be of a generic type.
                None => {
                    let name = path.path.segments.last().map(|it| it.ident.to_string());
                    matches!(Term::of(expr), Term::Constant(_))
                        && name.is_some_and(|it| !it.contains(char::is_lowercase))
                }
            },
            Expr::Field(it) => self.is_typed(&it.base),
            Expr::Index(it) => self.is_typed(&it.expr),
            Expr::Reference(it) => self.is_typed(&it.expr),
            Expr::Try(it) => self.is_typed(&it.expr),
            Expr::Unary(it) => self.is_typed(&it.expr),
            Expr::Binary(it) if matches!(it.op, BinOp::Shl(_) | BinOp::Shr(_)) => {
                self.is_typed(&it.left)
            }
            Expr::Binary(it) => {
                is_comparison(it.op) || self.is_typed(&it.left) || self.is_typed(&it.right)
            }
            Expr::Range(it) => it.start.iter().chain(&it.end).any(|end| self.is_typed(end)),
            Expr::Block(_) | Expr::If(_) | Expr::Match(_) => {
                results(expr).into_iter().any(|it| self.is_typed(it))
            }
            Expr::MethodCall(_) if method_of(expr, "len", 0).is_some() => true,
            // Any other method may be generic, and give the type of an argument.
            Expr::MethodCall(call) => {
                let name = call.method.to_string();
                let is_fixed = is_own_method(&name) || ["max", "min", "step_by"].contains(&&*name);
                self.is_typed(&call.receiver)
                    && (is_fixed || call.args.iter().all(|it| self.is_typed(it)))
            }
            _ => false,
        }
    }

    fn bind(&mut self, pattern: &Pat, value: &Expr) {
        if let Some(parts) = pairs(pattern, value) {
            parts.into_iter().for_each(|(pattern, value)| self.bind(pattern, value));
        } else if self.is_typed(value) {
            let pattern = if let Pat::Guard(guarded) = pattern { &guarded.pat } else { pattern };
            self.0.extend(mentions(pattern));
        }
    }
}

/// Whether a type leaves nothing to be inferred.
fn is_complete(ty: &syn::Type) -> bool {
    let mut has_blank = false;
    each_ident(ty.to_token_stream(), &mut |word| has_blank |= word == "_");
    !has_blank
}

impl VisitMut for Typed {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_pat_type_mut(&mut self, pattern: &mut syn::PatType) {
        if is_complete(&pattern.ty) {
            self.0.extend(mentions(&pattern.pat));
        }
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        visit_mut::visit_local_mut(self, local);
        local.init.iter().for_each(|init| self.bind(&local.pat, &init.expr));
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match &*expr {
            Expr::ForLoop(it) => self.bind(&it.pat, &it.expr),
            Expr::Let(it) => self.bind(&it.pat, &it.expr),
            Expr::Match(it) => it.arms.iter().for_each(|arm| self.bind(&arm.pat, &it.expr)),
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

struct Search {
    typed: Typed,
    /// The expansion may give some variable its type sooner than Rust would.
    has_untyped_index: bool,
    /// The methods to ask about in this block, each with the place of a call.
    methods: BTreeMap<String, Span>,
}

impl Search {
    fn ask(&mut self, block: &mut Block) {
        let Some(first) = self.methods.values().next().copied() else { return };
        let methods = std::mem::take(&mut self.methods);
        let methods = methods.iter().map(|(name, span)| Ident::new(name, hide(*span)));
        let question = syn::parse_quote_spanned! {hide(first)=>
            const _: () = ::gpu_pipeline::check_no_trait_has!(#(#methods)*);
        };
        block.stmts.insert(0, question);
    }
}

impl VisitMut for Search {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        let Declarations { has_items, has_macros } = Declarations::of(&block.stmts);
        // Only such a block can have other traits in scope than the one around it.
        if !(has_items || has_macros) {
            return visit_mut::visit_block_mut(self, block);
        }
        let outer = std::mem::take(&mut self.methods);
        visit_mut::visit_block_mut(self, block);
        self.ask(block);
        self.methods = outer;
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut syn::ExprMethodCall) {
        visit_mut::visit_expr_method_call_mut(self, call);
        let name = untagged(&call.method);
        // The proof follows these two, even on a literal.
        let is_followed = name == "div_ceil" || name == "saturating_sub";
        if (is_followed || self.has_untyped_index && is_own_method(&name))
            && !self.typed.is_typed(&call.receiver)
        {
            self.methods.entry(name).or_insert(call.method.span());
        }
    }

    fn visit_macro_mut(&mut self, mac: &mut Macro) {
        if let Some(mut arguments) = macros::standard(mac).and_then(|_| macros::arguments(mac)) {
            arguments.exprs.iter_mut().for_each(|it| self.visit_expr_mut(it));
            mac.tokens = arguments.into_token_stream();
        } else if self.has_untyped_index
            && !macros::is_format_string(mac)
            && macros::given(mac.tokens.clone()).iter().any(|id| !self.typed.0.contains(id))
        {
            // The macro may call any method.
            for name in OWN_METHODS.split_whitespace() {
                self.methods.entry(name.to_owned()).or_insert(mac.bang_token.span);
            }
        }
    }
}
