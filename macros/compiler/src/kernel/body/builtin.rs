//! The functions of `thread`, `block`, `warp` and `atomic`, which the IR's table lists.

use gpu_pipeline_ir::{self as ir, Builtin, Filling, tree};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{ExprCall, ExprPath, GenericArgument, Ident, PathArguments, PathSegment};

use super::call::check_count;
use super::{Body, Code, error, fallible, generated, operation, runtime, split_all, thread};
use crate::kernel::outline::spelt_type;

impl Body {
    /// Nothing if the path is within the user's crate, whose modules may have these names.
    pub(super) fn builtin(
        &mut self,
        module: &str,
        function: &PathSegment,
        path: &ExprPath,
        call: &ExprCall,
    ) -> syn::Result<Option<Code>> {
        let (ident, at) = (&function.ident, function.ident.span());
        let root = path.path.segments.first().map(|first| first.ident.to_string());
        if matches!(root.as_deref(), Some("crate" | "self" | "super")) {
            return Ok(None);
        }
        if Builtin::is_helper(module, &ident.to_string()) {
            self.imports.extend(mention(module, ident, path));
            let module = Ident::new(module, generated(at));
            let path =
                syn::parse_quote_spanned!(generated(at)=> ::gpu_pipeline::#module::#function);
            return self.helper_call(path, call).map(Some);
        }
        let Some(builtin) = Builtin::named(module, &ident.to_string()) else {
            return error(
                ident,
                format!(
                    "the built-in module `{module}` has no function `{ident}`; to call a module of \
                     your own, start its path with `crate`, `self` or `super`"
                ),
            );
        };
        check_count(ident, call.args.len(), builtin.arguments())?;
        self.imports.extend(mention(module, ident, path));
        if !matches!(builtin, Builtin::Atomic(_)) {
            self.builtin.get_or_insert_with(|| format!("{module}::{ident}"));
        }
        if let Builtin::Shared | Builtin::DynamicShared = builtin {
            return self.shared(builtin, function).map(Some);
        }
        if !function.arguments.is_none() {
            return error(&function.arguments, "leave this function's type to inference");
        }
        let (mut arguments, operands) = split_all(self.arguments(&call.args)?);
        if !matches!(builtin, Builtin::Atomic(_)) {
            arguments.insert(0, thread(at));
        }
        let mut site = None;
        if let Builtin::Atomic(_) | Builtin::Barrier | Builtin::Warp(_) = builtin {
            let new = self.holes.site(at, "");
            arguments.push(new.rust);
            site = Some(new.tree);
        }
        let rust = match builtin {
            Builtin::Position(position, Some(2)) => {
                let xyz =
                    operation(&Builtin::Position(position, Some(3)).function(), at, &arguments);
                operation("xy", at, &[xyz])
            }
            Builtin::Barrier | Builtin::Warp(_) => {
                self.meets = true;
                self.awaited(&operation(&builtin.function(), at, &arguments), at)
            }
            _ => operation(&builtin.function(), at, &arguments),
        };
        Ok(Some(Code { rust, tree: tree::Expr::Builtin { builtin, operands, hole: None, site } }))
    }

    fn shared(&mut self, builtin: Builtin, function: &PathSegment) -> syn::Result<Code> {
        let at = function.ident.span();
        let (span, rt) = (generated(at), runtime(at));
        let (ty, seen) = match &function.arguments {
            PathArguments::None => (quote!(_), ir::Type::Unknown),
            PathArguments::AngleBracketed(list)
                if let [GenericArgument::Type(ty)] = list.args.iter().collect::<Vec<_>>()[..] =>
            {
                (quote!(#ty), spelt_type(ty))
            }
            other => return error(other, "give one type, as in `block::shared::<[f32; 256]>()`"),
        };
        let (slot, hole) = self.holes.slot("ty", at, None, Filling::Type(seen));
        let (rust_site, site) = self.holes.site(at, "").split();
        let rust = if builtin == Builtin::Shared {
            fallible(
                &quote_spanned!(span=> #rt::block_shared::<#ty>(__thread, #slot, #rust_site)),
                at,
            )
        } else {
            quote_spanned!(span=> #rt::block_dynamic_shared::<#ty>(__thread, #slot))
        };
        let (operands, hole, site) = (Vec::new(), Some(hole), Some(site));
        Ok(Code { rust, tree: tree::Expr::Builtin { builtin, operands, hole, site } })
    }
}

/// Imports that give an editor the function's documentation, and keep the user's own import in use.
/// The user's `thread` may be the standard library's, so nothing is looked up in it.
fn mention(module: &str, function: &Ident, path: &ExprPath) -> TokenStream {
    let module = Ident::new(module, Span::call_site());
    let first = path
        .path
        .segments
        .first()
        .filter(|first| first.ident == module && path.path.leading_colon.is_none());
    let first = first.map(|first| &first.ident).into_iter();
    quote! {
        #[allow(unused_imports)]
        use {::gpu_pipeline::#module::#function as _, #(#first as _)*};
    }
}
