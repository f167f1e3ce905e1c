//! What a pipeline's signature must be.

use quote::ToTokens;
use syn::{FnArg, ItemFn, ReturnType};

use super::facts::Facts;
use super::report::{Code, Refusal};
use super::syntax::names::{Binding, is_cfg};

/// Refuses a signature that the macro cannot take.
pub fn validate(function: &ItemFn, facts: &Facts, bindings: &[Binding]) -> Result<(), Refusal> {
    let signature = &function.sig;
    let refuse =
        |at: &dyn ToTokens, message: &str| Err(Refusal::new(Code::Unsupported, &at, message));
    if let Some(keyword) = &signature.asyncness {
        let message = "a pipeline cannot be `async`, since a future can be forgotten while steps \
                       run; return `Ok(s.pending(out))` from a plain `fn`, and `.await` that";
        return refuse(keyword, message);
    }
    if let Some(keyword) = &signature.constness {
        return refuse(keyword, "a pipeline cannot be `const`; remove the keyword");
    }
    if let Some(gpu) =
        facts.gpus.iter().find(|it| it.fields.is_empty() && bindings[it.parameter.0].changeable)
    {
        return refuse(
            &gpu.expr,
            "a pipeline's steps stay on the `Gpu`s that it starts with, so this cannot be `mut`; choose the `Gpu` in the caller",
        );
    }
    if facts.gpus.is_empty() {
        return refuse(
            &signature.ident,
            "a pipeline needs a parameter whose type is spelt `&Gpu`, or a field of one as in `self.gpu.stream()`",
        );
    }
    if matches!(signature.output, ReturnType::Default) {
        let message = "a pipeline's steps can fail, so it must return a `Result`: add \
                       `-> gpu_pipeline::Result<()>`";
        return refuse(&signature.ident, message);
    }
    let mut may_shift = false;
    for (position, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(typed) = input else { continue };
        may_shift |= typed.attrs.iter().any(is_cfg);
        let is_out = typed.attrs.iter().any(|it| it.path().is_ident("out"));
        if is_out && may_shift {
            return refuse(typed, "`#[out]` parameters must come before any with `#[cfg]`");
        }
        let is_sound = facts.parameters.iter().any(|(id, it)| {
            it.position == position
                && it.out
                && it.reference == Some(true)
                && !bindings[id.0].changeable
        });
        if is_out && !is_sound {
            return refuse(typed, "`#[out]` goes on a parameter written `name: &mut Type`");
        }
    }
    Ok(())
}
