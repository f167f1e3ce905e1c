//! The part of a kernel or helper that its callers see.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, FnArg, GenericParam, Ident, Pat, Safety, Token, Type, Visibility};

use super::{Errors, generated, grouping, nesting, runtime};

/// A function, whose body is parsed later so that an error there spares the signature.
pub(super) struct Function {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: syn::Signature,
    body: Option<TokenTree>,
}

impl Function {
    pub fn new(item: TokenStream) -> syn::Result<Self> {
        let mut head: Vec<TokenTree> = item.into_iter().collect();
        let body = head.pop_if(|last| {
            matches!(last, TokenTree::Group(group)
                if matches!(group.delimiter(), Delimiter::Brace | Delimiter::None))
        });
        let head = head.into_iter().collect();
        nesting::check(&head)?;
        let mut function = Self { body, ..syn::parse2(head)? };
        grouping::keep_in_signature(&mut function.signature);
        Ok(function)
    }

    pub fn has_body(&self) -> bool {
        self.body.is_some()
    }

    pub fn body(&self) -> syn::Result<Block> {
        let Some(body) = &self.body else {
            return super::error(&self.signature.ident, "this function needs a body");
        };
        let body = body.to_token_stream();
        nesting::check(&body)?;
        let mut block = syn::parse2(body)?;
        grouping::keep_in_block(&mut block);
        Ok(block)
    }

    pub fn unsafety(&self) -> Option<Token![unsafe]> {
        if let Safety::Unsafe(token) = self.signature.safety { Some(token) } else { None }
    }

    /// Checks what neither kernels nor helpers can have, and returns the parameters.
    pub fn parameters(&self, errors: &mut Errors) -> Vec<Parameter> {
        let signature = &self.signature;
        let qualifiers = [
            signature.constness.map(ToTokens::into_token_stream),
            signature.asyncness.map(ToTokens::into_token_stream),
            signature.abi.as_ref().map(ToTokens::into_token_stream),
            signature.variadic.as_ref().map(ToTokens::into_token_stream),
        ];
        for qualifier in qualifiers.into_iter().flatten() {
            errors.refuse(qualifier, "a function that runs on a GPU cannot have this; remove it");
        }
        for lifetime in signature.generics.lifetimes() {
            errors.refuse(lifetime, "a function that runs on a GPU names no lifetimes; remove it");
        }
        signature
            .inputs
            .iter()
            .enumerate()
            .map(|(n, input)| Parameter::new(n, input, errors))
            .collect()
    }

    /// The type and const parameters, each followed by a comma.
    pub fn generics(&self) -> TokenStream {
        let all = self.signature.generics.params.iter();
        let kept = all.filter(|parameter| !matches!(parameter, GenericParam::Lifetime(_)));
        quote!(#(#kept,)*)
    }
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let (visibility, signature) = (input.parse()?, input.parse()?);
        input.parse::<Option<Token![;]>>()?;
        Ok(Self { attributes, visibility, signature, body: None })
    }
}

/// What a reference allows. The names are those of the runtime's marker types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    ReadWrite,
}

/// A type as the user wrote it, split at an outer reference.
#[derive(Clone)]
pub(super) enum Declared {
    Value(Type),
    /// `&T` or `&mut T`.
    Ref(Type, Access),
    /// `&[T]` or `&mut [T]`.
    Slice(Type, Access),
    /// `Option<&[T]>` or `Option<&mut [T]>`.
    Optional(Type, Access),
}

impl Declared {
    pub fn new(ty: &Type) -> Self {
        if let Some(Self::Slice(item, access)) = option_content(ty).map(Self::new) {
            return Self::Optional(item, access);
        }
        let Type::Reference(reference) = ungrouped(ty) else { return Self::Value(ty.clone()) };
        let access = if reference.mutability.is_some() { Access::ReadWrite } else { Access::Read };
        match ungrouped(&reference.elem) {
            Type::Slice(slice) => Self::Slice((*slice.elem).clone(), access),
            target => Self::Ref(target.clone(), access),
        }
    }

    /// The value's, target's or element's type.
    pub fn inner(&self) -> &Type {
        let (Self::Value(ty) | Self::Ref(ty, _) | Self::Slice(ty, _) | Self::Optional(ty, _)) =
            self;
        ty
    }

    /// For a reference, its type in the runtime and the trait of what coerces to it, with the
    /// generic arguments that follow the lifetime in both.
    pub fn reference(&self) -> Option<[TokenStream; 3]> {
        let (name, ty, access) = match self {
            Self::Value(_) | Self::Optional(..) => return None,
            Self::Ref(ty, access) => ("Ref", ty, access),
            Self::Slice(ty, access) => ("Slice", ty, access),
        };
        let (rt, span) = (runtime(ty.span()), generated(ty.span()));
        let [name, coercion, access] =
            [name.into(), format!("As{name}"), format!("{access:?}")].map(|s| Ident::new(&s, span));
        Some([quote!(#rt::#name), quote!(#rt::#coercion), quote!(#ty, #rt::#access)])
    }

    /// The type that a body sees.
    pub fn in_body(&self) -> TokenStream {
        self.living(&quote!('_))
    }

    /// The type of a `let`, which may have references within it, as in `Option<&f32>`.
    pub fn of_variable(&self) -> TokenStream {
        let Self::Value(ty) = self else { return self.in_body() };
        let mut ty = ty.clone();
        InnerReferences.visit_type_mut(&mut ty);
        ty.into_token_stream()
    }

    /// The type that a body sees, with this lifetime if it has one.
    pub fn living(&self, lifetime: &TokenStream) -> TokenStream {
        match (self, self.reference()) {
            (Self::Optional(item, access), _) => {
                let slice = Self::Slice(item.clone(), *access).living(lifetime);
                quote!(::core::option::Option<#slice>)
            }
            (_, Some([name, _, arguments])) => quote!(#name<#lifetime, #arguments>),
            (_, None) => self.inner().to_token_stream(),
        }
    }
}

/// Replaces each reference in a type by the run time's.
struct InnerReferences;

impl VisitMut for InnerReferences {
    fn visit_expr_mut(&mut self, _: &mut syn::Expr) {}

    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        if let Type::Reference(_) = ty {
            *ty = Type::Verbatim(Declared::new(ty).in_body());
        }
    }
}

/// The `T` of a type that is spelt `Option<T>`.
fn option_content(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let syn::PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    if let syn::GenericArgument::Type(content) = list.args.first()? { Some(content) } else { None }
}

pub(super) fn ungrouped(mut ty: &Type) -> &Type {
    loop {
        ty = match ty {
            Type::Group(group) => &group.elem,
            Type::Paren(paren) => &paren.elem,
            _ => return ty,
        };
    }
}

#[derive(Clone)]
pub(super) struct Parameter {
    /// Its name in the generated signature.
    pub name: Ident,
    /// What the body binds. For `self` it is a stand-in, since only a signature can bind `self`.
    pub pattern: Pat,
    pub declared: Declared,
    pub is_receiver: bool,
    /// It is marked `#[atomic]`.
    pub is_atomic: bool,
}

impl Parameter {
    fn new(position: usize, input: &FnArg, errors: &mut Errors) -> Self {
        let typed = match input {
            FnArg::Typed(typed) => typed,
            FnArg::Receiver(receiver) => return Self::receiver(receiver, errors),
        };
        let (mut declared, mut is_atomic) = (Declared::new(&typed.ty), false);
        for attribute in &typed.attrs {
            match (&attribute.meta, &mut declared) {
                (
                    syn::Meta::Path(path),
                    Declared::Slice(_, access)
                    | Declared::Ref(_, access)
                    | Declared::Optional(_, access),
                ) if path.is_ident("out") && *access != Access::Read => {
                    *access = Access::Write;
                }
                (meta, _) if meta.path().is_ident("out") => {
                    errors.refuse(attribute, "`#[out]` goes on a `&mut [T]` parameter");
                }
                (syn::Meta::Path(path), Declared::Slice(_, Access::ReadWrite))
                    if path.is_ident("atomic") && typed.attrs.len() == 1 =>
                {
                    is_atomic = true
                }
                (meta, _) if meta.path().is_ident("atomic") => {
                    errors.refuse(attribute, "`#[atomic]` goes alone on a `&mut [T]` parameter");
                }
                _ => errors.refuse(
                    attribute,
                    "the attributes of a parameter are `#[out]` and `#[atomic]`",
                ),
            }
        }
        if let Type::ImplTrait(_) = ungrouped(declared.inner()) {
            errors.refuse(&typed.ty, "name this type with a type parameter");
        }
        let name = match &*typed.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument{position}", span = Span::mixed_site()),
        };
        Self { name, pattern: (*typed.pat).clone(), declared, is_receiver: false, is_atomic }
    }

    fn receiver(receiver: &syn::Receiver, errors: &mut Errors) -> Self {
        if !matches!(receiver.kind, syn::ReceiverKind::Value) {
            errors.refuse(receiver, "a `#[gpu_fn]` method takes `self` by value");
        }
        let (span, mutability) = (receiver.self_token.span, receiver.mutability);
        let this = self_stand_in(span);
        Self {
            name: Ident::new("self", span),
            pattern: syn::parse_quote!(#mutability #this),
            declared: Declared::Value(Type::Verbatim(quote_spanned!(span=> Self))),
            is_receiver: true,
            is_atomic: false,
        }
    }
}

/// A kernel's parameters as a launch passes them, where an optional buffer is a buffer and a `bool`,
/// and the statements that make the `Option`s from those.
pub(super) fn passed(parameters: &[Parameter]) -> (Vec<Parameter>, Vec<syn::Stmt>) {
    let (mut passed, mut statements) = (Vec::new(), Vec::new());
    for (n, parameter) in parameters.iter().enumerate() {
        let Parameter { name, pattern, declared: Declared::Optional(item, access), .. } = parameter
        else {
            passed.push(parameter.clone());
            continue;
        };
        let span = generated(name.span());
        let is_given = format_ident!("__is_given{n}", span = span);
        let plain = |name: &Ident, declared| Parameter {
            name: name.clone(),
            pattern: syn::parse_quote!(#name),
            declared,
            is_receiver: false,
            is_atomic: false,
        };
        passed.push(plain(name, Declared::Slice(item.clone(), *access)));
        passed.push(plain(&is_given, Declared::Value(syn::parse_quote!(bool))));
        statements.push(syn::parse_quote_spanned! {span=>
            let #pattern = if #is_given { ::core::option::Option::Some(#name) } else { ::core::option::Option::None };
        });
    }
    (passed, statements)
}

/// The variable that a body has in place of `self`.
pub(super) fn self_stand_in(at: Span) -> Ident {
    Ident::new("__self", generated(at))
}
