//! Numbers, ranges and conditions.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{quote, quote_spanned};

use super::Emitter;
use super::sequence::Sequence;
use crate::order::ir::Operator;
use crate::pipeline::syntax::form::Function;
use crate::pipeline::syntax::names::{hide, private};
use crate::pipeline::syntax::text::{Extent, text};
use crate::pipeline::tree::{
    Comparison, Condition, Number, NumberKind, NumberType, Operand, Range,
};

/// A name that the proof knows as no variable could be one that a macro declared, so rustc confirms
/// it to be constant.
fn constant(path: &TokenStream) -> TokenStream {
    quote!((const { #path }))
}

/// The variable that keeps the value of a constant that a macro could declare anew.
pub(super) fn first_value(constant: usize) -> Ident {
    private(&format!("constant_{constant}"))
}

fn operator(comparison: Comparison, span: Span) -> TokenStream {
    match comparison {
        Comparison::Equal => quote_spanned!(span=> ==),
        Comparison::NotEqual => quote_spanned!(span=> !=),
        Comparison::Less => quote_spanned!(span=> <),
        Comparison::AtMost => quote_spanned!(span=> <=),
        Comparison::Greater => quote_spanned!(span=> >),
        Comparison::AtLeast => quote_spanned!(span=> >=),
    }
}

fn arithmetic(
    function: Function,
    [a, b]: [TokenStream; 2],
    is_usize: bool,
    span: Span,
) -> TokenStream {
    let ty = is_usize.then(|| quote_spanned!(span=> ::<usize>));
    let exact = |name| {
        let name = Ident::new(name, span);
        quote_spanned!(span=> __rt::#name #ty(#a, #b))
    };
    let checked = |name| {
        let call = exact(name);
        quote_spanned!(span=> #call?)
    };
    match function {
        Function::Exact(Operator::Add) => checked("add"),
        Function::Exact(Operator::Sub) => checked("sub"),
        Function::Exact(Operator::Mul) => checked("mul"),
        Function::Exact(Operator::Div) => checked("div"),
        Function::Exact(Operator::Rem) => checked("rem"),
        Function::Exact(Operator::Min) => exact("min"),
        Function::Exact(Operator::Max) => exact("max"),
        Function::DivCeil => quote_spanned!(span=> __rt::div_ceil(#a, #b)?),
        Function::SaturatingSub => quote_spanned!(span=> __rt::saturating_sub(#a, #b)),
        Function::Mask(_) => quote!((__rt::integer::<usize>(#a) & #b)),
        Function::Toggle => quote!((__rt::integer::<usize>(#a) ^ 1)),
    }
}

impl Emitter<'_> {
    pub(super) fn number(&mut self, number: &Number) -> TokenStream {
        let (span, hidden) = (number.span, hide(number.span));
        let mut confirm = number.confirm;
        let code = match &number.kind {
            NumberKind::Guessed(value, path) => {
                let value = Literal::i64_unsuffixed(*value);
                quote_spanned!(span=> __rt::depth::<#value, _>([(); #path]))
            }
            NumberKind::Constant(index, path) => {
                // If the proof takes it for a `usize` anywhere, it does so everywhere.
                if self.tree.tables.constants[*index] && confirm != Some(NumberType::Natural) {
                    confirm = Some(NumberType::Usize);
                }
                let value = constant(path);
                if self.tree.tables.doubted_constants.contains(index) {
                    let (first, name) = (first_value(*index), text(path));
                    quote_spanned!(span=> __rt::same_constant(&#first, #value, #name)?)
                } else {
                    value
                }
            }
            NumberKind::Value(key, path) if self.tree.tables.bare_integers.contains(key) => {
                let value = self.plain(path);
                quote_spanned!(hidden=> __rt::bare(#value))
            }
            NumberKind::Value(_, path) => self.plain(path),
            NumberKind::ListLength(_, path) => {
                self.require_standard_of("len", path);
                let list = self.plain(path);
                quote_spanned!(hidden=> __rt::len(&#list))
            }
            NumberKind::FixedLength(_, list) => {
                self.require_standard("len", list, Extent::at(span));
                quote_spanned!(hidden=> __rt::len(&#list))
            }
            NumberKind::Literal(_, code) | NumberKind::ChunkPart(_, _, code) => code.clone(),
            NumberKind::Length(place) => {
                let list = self.passing(place);
                self.require_standard("len", &list.typed, list.at);
                let list = list.native();
                quote_spanned!(hidden=> __rt::len(&#list))
            }
            NumberKind::Binary { function, operands, is_usize } => arithmetic(
                *function,
                [self.receiver(*function, &operands[0]), self.number(&operands[1])],
                *is_usize,
                span,
            ),
            NumberKind::Cast { value, is_index } => {
                let (function, value) = (
                    Ident::new(if *is_index { "to_usize" } else { "as_usize" }, span),
                    self.number(value),
                );
                quote_spanned!(span=> __rt::#function(#value)?)
            }
            NumberKind::Unknown(host, _) => self.host(host),
        };
        match confirm {
            None => code,
            Some(NumberType::Integer) => quote_spanned!(hidden=> __rt::integer(#code)),
            Some(NumberType::Usize) => quote_spanned!(hidden=> __rt::integer::<usize>(#code)),
            Some(NumberType::Natural) => quote_spanned!(hidden=> __rt::natural(#code)),
        }
    }

    /// The first operand of a function. If it is a reference, or Rust does not know its type yet, a
    /// trait's method would come before the integer's own.
    fn receiver(&mut self, function: Function, number: &Number) -> TokenStream {
        let (code, at) = (self.number(number), Extent::at(number.span));
        let method = match function {
            Function::DivCeil => "div_ceil",
            Function::SaturatingSub => "saturating_sub",
            // `min` and `max` are a trait's even for a reference, so Rust itself refuses a rival.
            _ => return code,
        };
        match &number.kind {
            NumberKind::Value(_, path) => self.require_standard_of(method, path),
            NumberKind::Constant(_, path) => self.require_standard(method, path, at),
            NumberKind::Unknown(..) => {
                let value = self.fresh_name("value");
                let (check, ()) =
                    self.apart(|this| this.require_standard(method, &quote!(#value), at));
                return quote!(match (#code) { #value => { #check #value } });
            }
            _ => {}
        }
        code
    }

    pub(super) fn range(&mut self, range: &Range) -> TokenStream {
        match range {
            Range::Ends { start, end, is_closed, span } => {
                let [start, end] = [start, end].map(|it| it.as_ref().map(|it| self.number(it)));
                if *is_closed {
                    quote_spanned!(*span=> #start..=#end)
                } else {
                    quote_spanned!(*span=> #start..#end)
                }
            }
            Range::Kept(_, code) | Range::Fixed(_, code) if code.is_cloned => {
                let range = &code.tokens;
                self.require_standard("clone", range, Extent::of(range));
                quote_spanned!(Extent::of(range).start=> __rt::cloned_bounds(&#range))
            }
            Range::Kept(_, code) | Range::Fixed(_, code) => code.tokens.clone(),
            Range::Unknown(host) => self.host(host),
        }
    }

    pub(super) fn condition(&mut self, condition: &Condition) -> TokenStream {
        match condition {
            Condition::Literal(value, span) => {
                quote::ToTokens::into_token_stream(syn::LitBool::new(*value, *span))
            }
            Condition::Parenthesised(inner) => {
                let inner = self.condition(inner);
                quote!((#inner))
            }
            Condition::Empty(list, test) => {
                self.require_standard_of("is_empty", list);
                let test = self.condition(test);
                quote!((#test))
            }
            Condition::Not(inner) => {
                let inner = self.truth(inner);
                quote!(!#inner)
            }
            Condition::And(sides) => {
                let (a, b) = (self.condition(&sides[0]), self.later_condition(&sides[1]));
                quote!(#a && #b)
            }
            Condition::Or(sides) => {
                let (a, b) = (self.condition(&sides[0]), self.condition(&sides[1]));
                quote!(#a || #b)
            }
            Condition::Compare(comparison, sides) => {
                let (a, op, b) = (
                    self.number(&sides[0]),
                    operator(*comparison, sides[0].span),
                    self.number(&sides[1]),
                );
                quote!(#a #op #b)
            }
            Condition::Variable(_, name, _) => quote!(#name),
            Condition::Flag(_, operand) => self.operand(operand),
            Condition::Repeated(_, comparison, sides) => {
                let (a, b) = (self.operand(&sides[0]), self.operand(&sides[1]));
                let (first, op) = (Extent::of(&a).start, operator(*comparison, Span::call_site()));
                let [a, b] = [(a, first), (b.clone(), Extent::of(&b).start)]
                    .map(|(it, at)| quote_spanned!(hide(at)=> __rt::primitive(#it)));
                quote!(#a #op #b)
            }
            Condition::Ready(event, span) => {
                let event = self.events(event);
                quote_spanned!(*span=> __rt::Event::is_ready(#event)?)
            }
            Condition::Present(test) => {
                let (head, mut sequence) = (&test.head, Sequence::default());
                let place = self.stored_handle(&test.place, &mut sequence);
                if test.is_taken {
                    let (name, indices) =
                        (&test.place.name, test.place.indices.iter().map(|_| quote!([0])));
                    self.require_standard(
                        "take",
                        &quote!(#name #(#indices)*),
                        Extent::at(name.span()),
                    );
                }
                let value = sequence.around(match (test.is_taken, test.is_borrowed) {
                    (true, _) => quote!(::core::option::Option::take(&mut #place)),
                    (false, true) => quote!(__rt::optional(&#place)),
                    (false, false) => quote!(*__rt::optional(&#place)),
                });
                quote!(#head = (#value))
            }
            Condition::Let(keyword, pattern, value) => {
                let value = self.expr(value);
                quote_spanned!(*keyword=> let #pattern = #value)
            }
            Condition::Unknown(value) => self.expr(value),
        }
    }

    /// A condition where Rust would take other types than `bool`, and give them any meaning.
    pub(super) fn truth(&mut self, condition: &Condition) -> TokenStream {
        let code = self.condition(condition);
        match condition {
            Condition::Parenthesised(inner)
                if matches!(
                    **inner,
                    Condition::Variable(..) | Condition::Flag(..) | Condition::Parenthesised(_)
                ) =>
            {
                quote!(__rt::primitive(#code))
            }
            Condition::Variable(..) | Condition::Flag(..) => {
                quote_spanned!(hide(Extent::of(&code).start)=> __rt::primitive(#code))
            }
            _ => code,
        }
    }

    /// A condition that may name the variables of an earlier pattern, and so keeps its own prelude.
    pub(super) fn later_condition(&mut self, condition: &Condition) -> TokenStream {
        match self.apart(|this| this.condition(condition)) {
            (prelude, code) if prelude.is_empty() => code,
            (prelude, code) if matches!(condition, Condition::Or(_)) => {
                quote!(({ #prelude #code }))
            }
            (prelude, code) => quote!(({ #prelude true }) && #code),
        }
    }

    fn operand(&mut self, operand: &Operand) -> TokenStream {
        match operand {
            Operand::Literal(code) => code.clone(),
            Operand::Constant(path) => constant(path),
            Operand::Value(path) => self.plain(path),
        }
    }
}
