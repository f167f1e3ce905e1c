//! `assert!`, `panic!`, `println!` and their kin, and `matches!`.

use gpu_pipeline_ir::{Math, Piece, tree};
use proc_macro2::Span;
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Ident, Lit, LitStr, Macro, Pat, Token};

use super::{
    Body, Code, error, fallible, generated, operation, runtime, split_all, unparenthesised,
};
use crate::kernel::grouping;

const OTHER_MACRO: &str = "the only macros in a kernel are the standard `matches!`, `assert!`, `panic!`, `println!` and their kin";

impl Body {
    pub(super) fn macro_call(&mut self, call: &Macro) -> syn::Result<Code> {
        let names: Vec<&Ident> = call.path.segments.iter().map(|segment| &segment.ident).collect();
        let ident = match names[..] {
            [only] => only,
            [root, last] if root == "std" || root == "core" => last,
            _ => return error(&call.path, OTHER_MACRO),
        };
        let (name, at) = (ident.to_string(), call.path.span());
        let (code, least_arguments) = match name.strip_prefix("debug_").unwrap_or(&name) {
            "assert" => (self.assertion(call, &name, None)?, quote!(true)),
            "assert_eq" => (self.assertion(call, &name, Some(Math::Eq))?, quote!((), ())),
            "assert_ne" => (self.assertion(call, &name, Some(Math::Ne))?, quote!((), ())),
            "panic" | "unreachable" | "todo" | "unimplemented" => {
                (self.panic(call, &name), quote!())
            }
            "matches" => (self.value(&as_match(call)?)?, quote!((), _)),
            "print" | "println" => (self.print(call, name == "println")?, quote!("")),
            _ => return error(&call.path, OTHER_MACRO),
        };
        if names.len() == 1 {
            // rustc calls the name ambiguous unless it means the macro that the glob brings.
            let rt = runtime(at);
            self.imports.extend(quote_spanned! {generated(at)=>
                if false {
                    #[allow(unused_imports)]
                    use #rt::standard_macros::*;
                    #ident!(#least_arguments);
                }
            });
        }
        Ok(code)
    }

    /// A fault quotes the source, and formats nothing.
    fn panic(&mut self, call: &Macro, name: &str) -> Code {
        let at = call.path.span();
        let (rust_site, site) = self.holes.site(at, &format!("{name}!({})", call.tokens)).split();
        let fault = operation("panic", at, &[rust_site]);
        Code {
            rust: quote_spanned!(generated(at)=> ({ return ::core::result::Result::Err(#fault) })),
            tree: tree::Expr::Assert { holds: tree::Expr::Truth { truth: false }.into(), site },
        }
    }

    fn assertion(
        &mut self,
        call: &Macro,
        name: &str,
        comparison: Option<Math>,
    ) -> syn::Result<Code> {
        let (arguments, at) = (arguments(call)?, call.path.span());
        let holds = match (comparison, &arguments[..]) {
            (None, [condition, ..]) => self.value(condition)?,
            (Some(math), [left, right, ..]) => {
                let operands = self.values([left, right])?;
                self.math(math, at, operands)
            }
            _ => return error(call, "this assertion lacks an argument"),
        };
        let (rust, holds) = holds.boxed();
        let (rust_site, site) = self.holes.site(at, &format!("{name}!({})", call.tokens)).split();
        let rust = fallible(&operation("check", at, &[rust, rust_site]), at);
        // As in a release build, a debug assertion is only type-checked.
        if name.starts_with("debug_") {
            let rust = quote_spanned!(generated(at)=> (if false { #rust }));
            return Ok(Code { rust, tree: tree::Expr::UNIT });
        }
        Ok(Code { rust, tree: tree::Expr::Assert { holds, site } })
    }

    fn print(&mut self, call: &Macro, ends_line: bool) -> syn::Result<Code> {
        let (arguments, at) = (arguments(call)?, call.path.span());
        let format = match arguments.first().map(unparenthesised) {
            None => LitStr::new("", at),
            Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(format), .. })) => format.clone(),
            Some(other) => return error(other, "the format is a string literal"),
        };
        let mut format = Format::new(&format, arguments.get(1..).unwrap_or_default())?;
        if ends_line {
            format.text("\n");
        }
        let values = format.values.iter().map(|value| self.number(value));
        let (rust, values) = split_all(values.collect::<syn::Result<_>>()?);
        let names: Vec<Ident> = rust.iter().map(|_| self.fresh_ident(at)).collect();
        let (Format { pieces, rust: text, .. }, rt) = (format, runtime(at));
        let rust = quote_spanned! {generated(at)=>
            (match (#(#rt::printable(#rust),)*) { (#(#names,)*) => ::std::print!(#text, #(#names),*) })
        };
        Ok(Code { rust, tree: tree::Expr::Print { pieces, values } })
    }
}

/// The `match` that a call of `matches!` stands for.
fn as_match(call: &Macro) -> syn::Result<Expr> {
    let (value, pattern, guard) = call.parse_body_with(|input: ParseStream<'_>| {
        let value: Expr = input.parse()?;
        input.parse::<Token![,]>()?;
        let pattern = Pat::parse_multi_with_leading_vert(input)?;
        let has_guard = input.parse::<Option<Token![if]>>()?.is_some();
        let guard = has_guard.then(|| input.parse::<Expr>()).transpose()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((value, pattern, guard))
    })?;
    let guard = guard.into_iter();
    let mut choice = syn::parse2(quote_spanned! {generated(call.path.span())=>
        match (#value) { #pattern #(if #guard)* => true, _ => false }
    })?;
    grouping::keep_in_expr(&mut choice);
    Ok(choice)
}

fn arguments(call: &Macro) -> syn::Result<Vec<Expr>> {
    let mut arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
    arguments.iter_mut().for_each(grouping::keep_in_expr);
    Ok(arguments.into_iter().collect())
}

/// A format string, with a value for each of its placeholders in turn.
#[derive(Default)]
struct Format {
    pieces: Vec<Piece>,
    /// The same pieces for Rust's `print!`.
    rust: String,
    values: Vec<Expr>,
}

impl Format {
    /// CUDA's `printf` takes no more.
    const MOST_VALUES: usize = 16;

    fn new(literal: &LitStr, arguments: &[Expr]) -> syn::Result<Self> {
        let (mut format, mut arguments) = (Self::default(), arguments.iter());
        let (whole, at) = (literal.value(), literal.span());
        let mut rest = whole.as_str();
        while let Some(brace) = rest.find(['{', '}']) {
            format.text(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                format.text(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let placeholder = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (inside, after) = placeholder.ok_or_else(|| unknown_format(at))?;
            let (name, spec) = inside.split_once(':').unwrap_or((inside, ""));
            format.values.push(if name.is_empty() {
                arguments
                    .next()
                    .ok_or_else(|| syn::Error::new(at, "this lacks an argument"))?
                    .clone()
            } else {
                let mut name: Ident = syn::parse_str(name).map_err(|_| unknown_format(at))?;
                name.set_span(at);
                syn::parse_quote!(#name)
            });
            format.pieces.push(number(spec).ok_or_else(|| unknown_format(at))?);
            format.rust += &format!("{{:{spec}}}");
            rest = after;
        }
        format.text(rest);
        if let Some(extra) = arguments.next() {
            return error(extra, "the format has no `{}` for this argument");
        }
        if format.values.len() > Self::MOST_VALUES {
            return error(
                literal,
                format!("a kernel prints at most {} values at once", Self::MOST_VALUES),
            );
        }
        Ok(format)
    }

    fn text(&mut self, text: &str) {
        self.pieces.push(Piece::Text { text: text.into() });
        self.rust += &text.replace('{', "{{").replace('}', "}}");
    }
}

/// What follows the colon of a placeholder: `[0][width][.precision][x|?]`.
fn number(spec: &str) -> Option<Piece> {
    let digits = spec.strip_suffix(['x', '?']).unwrap_or(spec);
    let (width, precision) = digits.split_once('.').map_or((digits, None), |(a, b)| (a, Some(b)));
    let count =
        |text: &str| text.parse::<u8>().ok().filter(|_| !text.starts_with('+')).map(usize::from);
    Some(Piece::Number {
        zeros: width.starts_with('0'),
        width: if width.is_empty() { 0 } else { count(width)? },
        precision: match precision {
            Some(digits) => Some(count(digits)?),
            None => None,
        },
        hexadecimal: spec.ends_with('x'),
    })
}

fn unknown_format(at: Span) -> syn::Error {
    let advice = "a kernel's placeholders are like `{}`, `{name}`, `{:?}`, `{:8.3}` and `{:08x}`";
    syn::Error::new(at, advice)
}
