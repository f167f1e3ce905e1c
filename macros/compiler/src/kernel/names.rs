//! C++ names for Rust's. None can be a keyword, a macro or a name in the runtime's library.

use std::fmt::Write;

use syn::ext::IdentExt;
use syn::{Ident, Member};

/// The readable part of a name. A numbered suffix makes it unique.
pub(super) fn hint(ident: &Ident) -> String {
    let name = ident.unraw().to_string().to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let hint = words.collect::<Vec<_>>().join("_");
    if hint.starts_with(|c: char| c.is_ascii_alphabetic()) { hint } else { format!("v{hint}") }
}

/// A field's name, which its struct and its uses must arrive at separately.
pub(super) fn field(member: &Member) -> String {
    let name = match member {
        Member::Named(ident) => ident.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    };
    name.chars().fold(String::from("m_"), |mut escaped, c| {
        match c {
            'a'..='z' | 'A'..='Y' | '0'..='9' | '_' => escaped.push(c),
            _ => _ = write!(escaped, "Z{:x}Z", u32::from(c)),
        }
        escaped
    })
}
