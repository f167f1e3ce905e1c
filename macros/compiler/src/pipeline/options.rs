//! The arguments of `#[gpu_pipeline(..)]`.

use proc_macro2::{Ident, TokenStream};
use syn::parse::Parser;

use super::report::Refusal;

#[derive(Default)]
pub struct Options {
    /// The macro picks the streams and the waits.
    pub auto: bool,
    /// No graphs.
    pub eager: bool,
    /// `run` may call it in a body that stays on the device.
    pub recordable: bool,
    /// The name of a constant that holds the proven order.
    pub diagram: Option<Ident>,
}

impl Options {
    pub fn parse(arguments: TokenStream) -> Result<Self, Refusal> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            if meta.path.is_ident("auto") {
                options.auto = true;
            } else if meta.path.is_ident("eager") {
                options.eager = true;
            } else if meta.path.is_ident("recordable") {
                options.recordable = true;
            } else if meta.path.is_ident("diagram") {
                options.diagram = Some(meta.value()?.parse()?);
            } else {
                return Err(meta.error("unknown option"));
            }
            Ok(())
        });
        match parser.parse2(arguments) {
            Ok(()) => Ok(options),
            Err(error) => Err(Refusal::unsupported(
                error.span(),
                "the options of `gpu_pipeline` are `auto`, `eager`, `recordable` and \
                 `diagram = NAME`",
            )),
        }
    }
}
