//! Patterns.

use gpu_pipeline_ir::Math;
use gpu_pipeline_ir::tree::{Bound, Pattern, VariableId};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Lit, Pat, PatIdent, PatRange, PatStruct, Token};

use super::names::Variable;
use super::view::View;
use super::{Body, Dual, error, generated, member_name, operation, runtime, unparenthesised};

/// What a pattern needs besides itself.
#[derive(Default)]
pub(super) struct Matching {
    refutable: bool,
    pub may_bind_references: bool,
    /// The least depth at which the value may hold a reference.
    pub depth: Option<usize>,
    bindings: Vec<Variable>,
    /// The runtime's references do not match `&`, so such a pattern becomes a `let` that follows.
    pub loads: TokenStream,
    pub has_guard: bool,
    /// The variables of `&` patterns that stay references until the [guard](super::guard) passes.
    pub late: Vec<PatIdent>,
    /// Rust that tells the tracker what testing a `__view` reads.
    pub test: Option<TokenStream>,
    /// Expressions that tie the slots of constants.
    constants: Vec<TokenStream>,
}

impl Matching {
    pub fn new(refutable: bool) -> Self {
        // `Some(r)` may come from `get`.
        Self { refutable, may_bind_references: refutable, ..Self::default() }
    }

    pub fn is_refutable(&self) -> bool {
        self.refutable
    }

    /// Translates one side of a `|`.
    pub fn alternative<T>(
        &mut self,
        case: &Pat,
        translate: impl FnOnce(&mut Self) -> syn::Result<T>,
    ) -> syn::Result<T> {
        let mut own = Self::new(true);
        let translated = translate(&mut own)?;
        if !own.bindings.is_empty() || !own.loads.is_empty() {
            return error(case, "in a kernel, alternatives bind no variables; use two arms");
        }
        self.constants.extend(own.constants);
        Ok(translated)
    }

    /// The matched value, after the pattern's constants.
    pub fn with_constants(&self, value: TokenStream) -> TokenStream {
        let constants = &self.constants;
        if constants.is_empty() { value } else { quote!(({ #(#constants;)* #value })) }
    }
}

impl Body {
    /// Brings a pattern's variables into scope, and returns the Rust statements that complete it.
    pub(super) fn bind(&mut self, pattern: &Pattern, matching: Matching) -> TokenStream {
        self.note_references(pattern, matching.depth);
        let may_be_reference = matching.may_bind_references;
        for variable in matching.bindings {
            self.names.bring_into_scope(Variable { may_be_reference, ..variable });
        }
        matching.loads
    }

    pub(super) fn pattern(
        &mut self,
        pattern: &Pat,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let equal = |bound| Pattern::Compare { tests: vec![(Math::Eq, bound)] };
        let tree = match pattern {
            Pat::Wild(_) => Pattern::Any,
            Pat::Ident(binding) if !(matching.refutable && is_constant(binding)) => {
                return self.binding(binding, matching);
            }
            Pat::Paren(paren) => {
                let Dual { rust, tree } = self.pattern(&paren.pat, matching)?;
                return Ok(Dual { rust: quote!((#rust)), tree });
            }
            Pat::Tuple(tuple) => {
                let Dual { rust, tree } = self.parts(&tuple.elems, matching)?;
                return Ok(Dual { rust: quote_spanned!(tuple.paren_token.span=> (#rust)), tree });
            }
            Pat::Slice(array) => {
                let Dual { rust, tree } = self.parts(&array.elems, matching)?;
                return Ok(Dual { rust: quote_spanned!(array.bracket_token.span=> [#rust]), tree });
            }
            Pat::TupleStruct(tuple) => return self.tuple_struct(tuple, matching),
            Pat::Struct(structure) => return self.fields(structure, matching),
            Pat::Reference(reference) => return self.behind(reference, matching),
            Pat::Or(cases) => self.alternatives(cases, matching)?,
            Pat::Range(range) => self.within(range, matching)?,
            Pat::Lit(literal) => equal(literal_bound(&literal.lit, false)?),
            Pat::Ident(PatIdent { ident, .. }) if ident == "None" => Pattern::None,
            Pat::Path(path) if is_none(&path.path) => Pattern::None,
            Pat::Ident(_) | Pat::Path(_) => equal(self.constant_bound(pattern, matching)),
            _ => return error(pattern, "a kernel cannot use this kind of pattern"),
        };
        Ok(Dual { rust: pattern.to_token_stream(), tree })
    }

    /// A pattern that always matches, and so can leave its view to a `let` that follows.
    pub(super) fn irrefutable(
        &mut self,
        pattern: &Pat,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        if !View::is_needed(pattern, matching.depth, false) {
            return self.pattern(pattern, matching);
        }
        matching.may_bind_references = true;
        let (mut view, at) = (View::default(), pattern.span());
        let Dual { rust, tree } = self.pattern_for(Some(&mut view), pattern, matching)?;
        let held = self.fresh_ident(at).into_token_stream();
        let (value, loads) = (matching.with_constants(view.of(&held, at)), &matching.loads);
        matching.loads = quote_spanned!(generated(at)=> let #rust = #value; #loads);
        matching.constants.clear();
        Ok(Dual { rust: held, tree })
    }

    /// The variable of a binding, without what follows its `@`.
    pub(super) fn new_variable(
        &mut self,
        binding: &PatIdent,
        matching: &mut Matching,
    ) -> syn::Result<Dual<VariableId>> {
        let PatIdent { by_ref, mutability, ident, .. } = binding;
        if let Some(by_ref) = by_ref {
            return error(by_ref, "a kernel's patterns bind by value; remove `ref`");
        }
        let new = self.names.add(ident, mutability.is_some());
        let tree = new.id;
        matching.bindings.push(new);
        Ok(Dual { rust: quote!(#mutability #ident), tree })
    }

    fn binding(
        &mut self,
        binding: &PatIdent,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let (name, variable) = self.new_variable(binding, matching)?.split();
        let (rust, inner) = match &binding.subpat {
            Some((_, inner)) => {
                let (rust, inner) = self.pattern(inner, matching)?.boxed();
                (quote!(@ #rust), inner)
            }
            // With `@`, rustc refuses a name that is really a constant.
            None if matching.refutable => (quote!(@ _), Pattern::Any.into()),
            None => (quote!(), Pattern::Any.into()),
        };
        Ok(Dual { rust: quote!(#name #rust), tree: Pattern::Bind { variable, inner } })
    }

    fn parts(
        &mut self,
        parts: &Punctuated<Pat, Token![,]>,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let (mut rust, mut fields) = (TokenStream::new(), Vec::new());
        for (n, pattern) in listed(parts)?.into_iter().enumerate() {
            let Dual { rust: part, tree } = self.pattern(pattern, matching)?;
            rust.extend(quote!(#part,));
            fields.push((n.to_string(), tree));
        }
        if let Some(Pat::Rest(rest)) = parts.last() {
            rest.to_tokens(&mut rust);
        }
        Ok(Dual { rust, tree: Pattern::Fields { fields } })
    }

    fn tuple_struct(
        &mut self,
        tuple: &syn::PatTupleStruct,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let (path, Dual { rust, mut tree }) = (&tuple.path, self.parts(&tuple.elems, matching)?);
        match &mut tree {
            Pattern::Fields { fields } if is_some(path) => {
                let content = fields.pop().map_or(Pattern::Any, |(_, content)| content);
                tree = Pattern::Some { content: content.into() };
            }
            Pattern::Fields { fields } => self.confirm_struct(path, fields.len()),
            _ => {}
        }
        Ok(Dual { rust: quote_spanned!(tuple.paren_token.span=> #path(#rust)), tree })
    }

    fn fields(
        &mut self,
        structure: &PatStruct,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let PatStruct { path, rest, .. } = structure;
        self.confirm_struct(path, structure.fields.len());
        let (mut rust, mut fields) = (TokenStream::new(), Vec::new());
        for syn::FieldPat { member, pat, .. } in &structure.fields {
            let Dual { rust: pattern, tree } = self.pattern(pat, matching)?;
            rust.extend(quote!(#member: #pattern,));
            fields.push((member_name(member), tree));
        }
        let rust = quote_spanned!(generated(path.span())=> #path { #rust #rest });
        Ok(Dual { rust, tree: Pattern::Fields { fields } })
    }

    fn behind(
        &mut self,
        reference: &syn::PatReference,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let at = reference.and_token.span;
        let (rt, held, mut inner) = (runtime(at), self.fresh_ident(at), Matching::new(false));
        let (pattern, target) = self.pattern(&reference.pat, &mut inner)?.boxed();
        let (rust_site, site) = self.holes.site(at, "").split();
        matching.bindings.extend(inner.bindings);
        matching.loads.extend(
            quote_spanned!(generated(at)=> let #pattern = #rt::load(#held, #rust_site, __mode);),
        );
        matching.loads.extend(inner.loads);
        Ok(Dual { rust: held.into_token_stream(), tree: Pattern::Behind { target, site } })
    }

    fn alternatives(
        &mut self,
        cases: &syn::PatOr,
        matching: &mut Matching,
    ) -> syn::Result<Pattern> {
        let mut alternatives = Vec::new();
        for case in &cases.cases {
            alternatives.push(matching.alternative(case, |own| self.pattern(case, own))?.tree);
        }
        Ok(Pattern::Either { alternatives })
    }

    fn within(&mut self, range: &PatRange, matching: &mut Matching) -> syn::Result<Pattern> {
        let is_closed = matches!(range.limits, syn::RangeLimits::Closed(_));
        let below = if is_closed { Math::Le } else { Math::Lt };
        let mut tests = Vec::new();
        for (bound, math) in [(&range.start, Math::Ge), (&range.end, below)] {
            let Some(bound) = bound else { continue };
            let bound = match unparenthesised(bound) {
                Expr::Lit(literal) => literal_bound(&literal.lit, false)?,
                Expr::Unary(negated) if let Expr::Lit(literal) = &*negated.expr => {
                    literal_bound(&literal.lit, true)?
                }
                constant => self.constant_bound(constant, matching),
            };
            tests.push((math, bound));
        }
        Ok(Pattern::Compare { tests })
    }

    /// A constant in a pattern. rustc refuses one that a GPU cannot compare.
    fn constant_bound(&mut self, constant: &impl ToTokens, matching: &mut Matching) -> Bound {
        let (rust, hole) = self.holes.constant(constant).split();
        matching.constants.push(operation("matchable", constant.span(), &[rust]));
        Bound::Constant { hole }
    }
}

/// The items of a tuple's or an array's pattern, without a last `..`.
pub(super) fn listed(items: &Punctuated<Pat, Token![,]>) -> syn::Result<Vec<&Pat>> {
    let mut items = Vec::from_iter(items);
    items.pop_if(|last| matches!(last, Pat::Rest(_)));
    for item in &items {
        match item {
            Pat::Rest(rest) => return error(rest, "in a kernel, `..` comes last in a pattern"),
            Pat::Ident(PatIdent { subpat: Some((_, rest)), .. })
                if matches!(**rest, Pat::Rest(_)) =>
            {
                return error(item, "a kernel cannot bind the rest of an array; use `&x[n..]`");
            }
            _ => {}
        }
    }
    Ok(items)
}

/// The patterns directly within one.
pub(super) fn within(pattern: &Pat) -> Vec<&Pat> {
    match pattern {
        Pat::Ident(PatIdent { subpat: Some((_, pat)), .. })
        | Pat::Paren(syn::PatParen { pat, .. })
        | Pat::Reference(syn::PatReference { pat, .. }) => vec![pat],
        Pat::Tuple(syn::PatTuple { elems, .. })
        | Pat::Slice(syn::PatSlice { elems, .. })
        | Pat::TupleStruct(syn::PatTupleStruct { elems, .. }) => elems.iter().collect(),
        Pat::Struct(structure) => structure.fields.iter().map(|field| &*field.pat).collect(),
        Pat::Or(or) => or.cases.iter().collect(),
        _ => Vec::new(),
    }
}

/// Whether a pattern tests its value.
pub(super) fn can_fail(pattern: &Pat) -> bool {
    match pattern {
        Pat::Lit(_) | Pat::Range(_) | Pat::Path(_) => true,
        Pat::Ident(binding) if is_constant(binding) => true,
        Pat::TupleStruct(tuple) if is_some(&tuple.path) => true,
        _ => within(pattern).into_iter().any(can_fail),
    }
}

/// Only name resolution can tell a constant from a new variable, so this goes by convention.
pub(super) fn is_constant(binding: &PatIdent) -> bool {
    let PatIdent { by_ref, mutability, ident, subpat, .. } = binding;
    let bare = by_ref.is_none() && mutability.is_none() && subpat.is_none();
    bare && ident.to_string().starts_with(char::is_uppercase)
}

/// Any other type's `None` is a constant like the rest.
pub(super) fn is_none(path: &syn::Path) -> bool {
    let owner = path.segments.iter().nth_back(1);
    ends_in(path, "None") && owner.is_none_or(|owner| owner.ident == "Option")
}

pub(super) fn is_some(path: &syn::Path) -> bool {
    ends_in(path, "Some")
}

fn ends_in(path: &syn::Path, name: &str) -> bool {
    path.segments.last().is_some_and(|last| last.ident == name)
}

fn literal_bound(literal: &Lit, negated: bool) -> syn::Result<Bound> {
    let number = match literal {
        Lit::Bool(truth) => Some(truth.value.into()),
        Lit::Byte(byte) => Some(byte.value().into()),
        Lit::Int(integer) if !integer.suffix().starts_with('f') => {
            integer.base10_parse::<i128>().ok()
        }
        _ => {
            let advice = "a kernel matches integers and `bool`; compare others in a guard";
            return error(literal, advice);
        }
    };
    match number.map(|number| (number < 0, usize::try_from(number.unsigned_abs()))) {
        Some((negative, Ok(magnitude))) => {
            Ok(Bound::Literal { negative: negative != negated, magnitude })
        }
        _ => error(literal, "name a number of more than 64 bits with a `const` to match it"),
    }
}
