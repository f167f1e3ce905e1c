//! What the spelling of a parameter's type suggests.
//!
//! A spelling proves nothing, since any name can be shadowed: each conclusion drawn from one is
//! either confirmed by rustc in the expansion, or only makes the proof stricter.

use quote::ToTokens;
use rustc_hash::FxHashMap;
use syn::{FnArg, GenericArgument, Pat, PathArguments, ReceiverKind, Signature, Type};

use super::names::{BindingId, binding_of, is_cfg, mentions};
use crate::order::ir::Memory;

#[derive(Clone, Default)]
pub struct Parameter {
    /// Its place in the signature.
    pub position: usize,
    /// The type is `&T` (`false`) or `&mut T` (`true`).
    pub reference: Option<bool>,
    /// The type is `&Gpu`.
    pub is_gpu: bool,
    /// It is a variable of a pattern, and so may have a shorter lifetime than the call.
    pub is_part: bool,
    /// It is marked `#[out]`.
    pub out: bool,
    /// The last segment of the type's name, behind any references.
    pub type_name: String,
    /// The type is `Option<&T>` (`false`) or `Option<&mut T>` (`true`).
    pub optional_reference: Option<bool>,
    /// The literal length of its array type.
    pub array: Option<i64>,
    /// Where its buffers are.
    pub memory: Option<Memory>,
}

const UNSIGNED: &[&str] = &["u8", "u16", "u32", "u64", "u128", "usize"];
const SIGNED: &[&str] = &["i8", "i16", "i32", "i64", "i128", "isize"];

pub fn is_number_type(name: &str) -> bool {
    UNSIGNED.contains(&name) || SIGNED.contains(&name) || ["f32", "f64"].contains(&name)
}

impl Parameter {
    pub fn is_integer(&self) -> bool {
        let name = self.type_name.as_str();
        self.reference.is_none() && (UNSIGNED.contains(&name) || SIGNED.contains(&name))
    }

    pub fn is_number(&self) -> bool {
        self.reference.is_none() && is_number_type(&self.type_name)
    }

    pub fn is_unsigned(&self) -> bool {
        self.reference.is_none() && UNSIGNED.contains(&self.type_name.as_str())
    }

    pub fn is_buffer(&self) -> bool {
        self.type_name == "Device" || self.type_name == "Pinned"
    }

    /// Whether its type is spelt like none of the standard library's lists and pointers, and like no buffer.
    pub fn has_users_type(&self) -> bool {
        const KNOWN: &[&str] =
            &["[]", "Arc", "Box", "Device", "Frozen", "Pinned", "Rc", "Vec", "VecDeque"];
        !self.is_part && !KNOWN.contains(&self.type_name.as_str())
    }

    pub fn is_range(&self) -> bool {
        self.type_name == "Chunk" || self.type_name == "Range"
    }
}

pub fn parameters(signature: &Signature) -> FxHashMap<BindingId, Parameter> {
    let mut found = FxHashMap::default();

    for (position, input) in signature.inputs.iter().enumerate() {
        let plain = Parameter { position, ..Parameter::default() };
        match input {
            FnArg::Receiver(receiver) => {
                let reference = match &receiver.kind {
                    ReceiverKind::Reference(_, _, mutability) => Some(mutability.is_some()),
                    ReceiverKind::Typed(_, ty) => reference(ty),
                    _ => None,
                };
                // A receiver is the first parameter, and so the first variable.
                found.insert(BindingId(0), Parameter { reference, ..plain });
            }
            FnArg::Typed(typed) => match &*typed.pat {
                Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                    let (type_name, argument) = head(&typed.ty);
                    let reference = reference(&typed.ty);
                    let parameter = Parameter {
                        is_gpu: type_name == "Gpu" && reference == Some(false),
                        out: typed.attrs.iter().any(|it| it.path().is_ident("out")),
                        optional_reference: argument
                            .filter(|_| type_name == "Option" && reference.is_none())
                            .and_then(self::reference),
                        array: array_len(&typed.ty),
                        memory: memory(&typed.ty),
                        reference,
                        type_name,
                        position,
                        is_part: false,
                    };
                    // Under `#[cfg]`, another parameter of this name may be the one that is compiled.
                    let parameter = match typed.attrs.iter().any(is_cfg) {
                        true => Parameter { is_gpu: parameter.is_gpu, out: parameter.out, ..plain },
                        false => parameter,
                    };
                    found.extend(binding_of(&name.ident).map(|id| (id, parameter)));
                }
                pattern => {
                    let ids = mentions(&pattern.to_token_stream());
                    found.extend(
                        ids.into_iter()
                            .map(|id| (id, Parameter { is_part: true, ..plain.clone() })),
                    );
                }
            },
        }
    }
    found
}

fn reference(ty: &Type) -> Option<bool> {
    match ty {
        Type::Reference(reference) => Some(reference.mutability.is_some()),
        Type::Group(group) => reference(&group.elem),
        Type::Paren(paren) => reference(&paren.elem),
        _ => None,
    }
}

fn array_len(ty: &Type) -> Option<i64> {
    match ty {
        Type::Reference(reference) => array_len(&reference.elem),
        Type::Array(array) => super::form::literal(&array.len),
        _ => None,
    }
}

/// A type's name and its first type argument. A slice or an array is named `[]`.
fn head(ty: &Type) -> (String, Option<&Type>) {
    match ty {
        Type::Reference(reference) => head(&reference.elem),
        Type::Group(group) => head(&group.elem),
        Type::Paren(paren) => head(&paren.elem),
        Type::Slice(slice) => ("[]".to_owned(), Some(&slice.elem)),
        Type::Array(array) => ("[]".to_owned(), Some(&array.elem)),
        Type::Path(path) => {
            let Some(last) = path.path.segments.last() else { return Default::default() };
            let argument = match &last.arguments {
                PathArguments::AngleBracketed(list) => match list.args.first() {
                    Some(GenericArgument::Type(ty)) => Some(ty),
                    _ => None,
                },
                _ => None,
            };
            (last.ident.to_string(), argument)
        }
        _ => Default::default(),
    }
}

/// The type of the items of an array, a slice or a `Vec`.
pub fn item_type(ty: &Type) -> Option<&Type> {
    let (name, item) = head(ty);
    item.filter(|_| matches!(name.as_str(), "[]" | "Vec" | "VecDeque"))
}

fn memory(ty: &Type) -> Option<Memory> {
    let (name, argument) = head(ty);
    match name.as_str() {
        "Device" => Some(Memory::Device),
        "Pinned" => Some(Memory::Host),
        "[]" | "Vec" if is_number_type(&head(argument?).0) => Some(Memory::Host),
        "[]" | "Vec" | "Box" | "Arc" | "Option" => memory(argument?),
        _ => None,
    }
}
