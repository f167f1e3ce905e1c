//! Makes rustc print a message that points at two places, always or depending on a type.
//!
//! Each is an unmet trait bound whose text is the message. The argument that fails the bound has
//! the span of the fault, and the bound has that of the earlier access.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::Code;
use super::finding::Advice;
use crate::pipeline::syntax::names::{callee_of, hide};
use crate::pipeline::syntax::text::Extent;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub code: Code,
    pub headline: String,
    pub label: String,
    pub notes: Vec<String>,
    /// The line that removes the fault.
    pub advice: Option<Advice>,
    pub at: Extent,
    /// The other place, and a name for it, which rustc prints.
    pub other: Option<(Extent, &'static str)>,
}

/// Braces would be read as placeholders.
fn verbatim(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

impl Diagnostic {
    /// The headline, after its code.
    pub fn title(&self) -> String {
        format!("{} {}", self.code, self.headline)
    }

    /// The name of the trait. rustc prints it, and with no path if no other item has that name.
    fn proved(&self) -> Ident {
        format_ident!("ProvedOnLine{}", self.at.line())
    }

    /// The trait, with the message. `generics` go between its angle brackets.
    fn declaration(&self, generics: &TokenStream) -> TokenStream {
        let (message, label) = (verbatim(&self.title()), verbatim(&self.label));
        let notes = self.notes.iter().map(|note| verbatim(note));
        let proved = self.proved();
        quote! {
            #[diagnostic::on_unimplemented(message = #message, label = #label #(, note = #notes)*)]
            trait #proved<#generics> {}
        }
    }

    /// The name of a function that has the bound, and the bound.
    fn bound(&self, generics: &TokenStream) -> (Ident, TokenStream) {
        let (other, name) = self.other.unwrap_or((self.at, "the_proof"));
        let (mut proved, close) = (self.proved(), quote_spanned!(other.end=> >));
        proved.set_span(other.start);
        let function = format_ident!("{name}_for_line_{}", self.at.line());
        (function, quote_spanned!(other.start=> #proved<#generics #close))
    }

    /// For a trait with no parameters: its declaration and name, and then what [`Self::bound`] gives.
    fn parts(&self) -> (TokenStream, Ident, (Ident, TokenStream)) {
        let none = TokenStream::new();
        (self.declaration(&none), self.proved(), self.bound(&none))
    }

    /// Wraps an expression in tokens that span the fault.
    fn spanning(&self, value: &TokenStream) -> TokenStream {
        let inner = quote_spanned!(self.at.end=> (#value));
        quote_spanned!(self.at.start=> &#inner)
    }

    /// An item that never compiles.
    pub fn always(&self) -> TokenStream {
        if self.other.is_none() {
            let lines = [self.title()].into_iter().chain(self.notes.iter().cloned());
            let message = lines.collect::<Vec<_>>().join("\nnote: ");
            return syn::Error::new_spanned(self.spanning(&TokenStream::new()), message)
                .into_compile_error();
        }
        // rustc names the trait in a line of help, unless the type that fails is a parameter. It then
        // suggests a bound on that parameter, unless the bound would have to name a closure.
        let closure = quote!(Closure);
        let (declaration, proved, (function, bound)) =
            (self.declaration(&closure), self.proved(), self.bound(&closure));
        let close = quote_spanned!(self.at.end=> >);
        let argument = quote_spanned!(self.at.start=> T<#close);
        quote! {
            const _: () = {
                #declaration
                #[diagnostic::do_not_recommend]
                impl<Closure> #proved<Closure> for u8 {}
                fn #function<T: #bound, Closure>(_: Closure) {}
                fn _fail<T>() { #function::<#argument, _>(|| ()); }
            };
        }
    }

    /// A statement that compiles only if `side`, a `PhantomData`, is of one of the run time's `types`.
    pub fn unless_one_of(&self, types: &[TokenStream], side: &TokenStream) -> TokenStream {
        let (declaration, proved, (function, bound)) = self.parts();

        let argument = self.spanning(side);
        quote! {{
            #declaration
            #(
                #[diagnostic::do_not_recommend]
                impl #proved for &::core::marker::PhantomData<__rt::#types> {}
            )*
            fn #function<T: #bound>(_: T) {}
            #[allow(unused_parens, clippy::all)]
            #function(#argument);
        }}
    }

    /// `view`, if the parameter that takes it is `#[out]`.
    pub fn unless_out(&self, view: &TokenStream) -> TokenStream {
        let (declaration, proved, (function, bound)) = self.parts();
        let span = hide(self.at.start);
        let function_at = Ident::new(&function.to_string(), span);
        let arguments = quote_spanned!(span=> (#view));
        quote! {{
            #declaration
            #[diagnostic::do_not_recommend]
            impl<T> #proved for __rt::Out<'_, T> {}
            // With a second implementation, the parameter's type is not inferred from the first.
            #[diagnostic::do_not_recommend]
            impl #proved for () {}
            fn #function<T: #bound>(view: T) -> T { view }
            #function_at #arguments
        }}
    }

    /// A statement that compiles only if a pipeline's parameter at `position` is `#[out]`.
    pub fn unless_promised(&self, callee: Option<&TokenStream>, position: &Literal) -> TokenStream {
        let Some(callee) = callee else { return self.always() };
        let (declaration, proved, (function, bound)) = self.parts();
        let (name, value) = (Ident::new("Callee", self.at.start), callee_of(callee));

        let check = quote_spanned!(self.at.start=> __rt::check_companion::<#name>(::core::any::type_name_of_val(#value))?;);
        // The import brings the function's companion type if it has one; the glob's stands in if not.
        quote! {{
            #[allow(unused_imports)]
            use { __rt::no_out_parameter::*, #callee as Callee };
            #declaration
            #[diagnostic::do_not_recommend]
            impl<T: __rt::OutAt<#position>> #proved for T {}
            fn #function<T: #bound>() {}
            #function::<#name>();
            #check
        }}
    }
}

/// A statement that makes rustc warn at `at`.
pub fn warning(message: &str, at: Extent) -> TokenStream {
    let name = Ident::new("NEEDLESS_SYNC", at.start);
    let path = quote_spanned!(at.start=> Warning::);
    quote! {{
        enum Warning {}
        impl Warning {
            #[deprecated(note = #message)]
            const NEEDLESS_SYNC: () = ();
        }
        #[allow(clippy::let_unit_value)]
        let () = #path #name;
    }}
}
