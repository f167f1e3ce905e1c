//! What a statement's host code may change.

use syn::Expr;

use super::Lowering;
use super::variables::Change;
use crate::pipeline::names::{BindingId, variable};
use crate::pipeline::path::{Path, Shape};
use crate::pipeline::purity::INTEGER_METHODS;
use crate::pipeline::survey::Survey;
use crate::pipeline::uses::{Context, Usage, Uses};

/// Finds what host code may change. A borrow counts when it is taken: rustc lets nothing read the
/// value again until the borrow has ended.
pub(super) struct Changes<'l, 'a> {
    pub lowering: &'l Lowering<'a>,
    pub found: Vec<Change>,
}

impl Changes<'_, '_> {
    fn note(&mut self, id: BindingId, fields: Vec<String>, is_below: bool) {
        let is_changeable = self.lowering.bindings[id.0].changeable;
        if self.lowering.follows(id)
            && (is_changeable || self.lowering.survey.reference(id) != Some(false))
        {
            let is_below = is_below || (fields.is_empty() && !is_changeable);
            self.found.push(Change { key: (id, fields), is_below });
        }
    }
}

impl Uses for Changes<'_, '_> {
    fn place(&mut self, expr: &mut Expr, usage: Usage, context: &Context) {
        let Some(path) = Path::of(expr) else { return };
        for index in path.indices() {
            self.walk(&mut index.clone(), Usage::Value, context);
        }
        let fields = path.leading_fields();
        match usage {
            _ if context.in_macro => self.note(path.base, Vec::new(), false),
            Usage::Shared => {}
            // The call is rewritten to one that rustc confirms to be a list's.
            Usage::Method(name)
                if (name == "len" || name == "is_empty") && self.lowering.follows_length(&path) => {
            }
            Usage::Method(name) => {
                let is_integer = !self.lowering.is_tested(&(path.base, fields.clone()));
                self.note(
                    path.base,
                    fields,
                    is_integer && INTEGER_METHODS.contains(&name.as_str()),
                );
            }
            Usage::Value => self.note(path.base, fields, true),
            Usage::Exclusive => self.note(path.base, fields, false),
        }
    }

    fn token(&mut self, name: &Expr, _: &Context) {
        variable(name).into_iter().for_each(|id| self.note(id, Vec::new(), false));
    }
}

/// Finds the places whose lengths host code may change.
pub struct Resizes<'a> {
    pub survey: &'a Survey,
    pub found: Vec<(BindingId, Shape)>,
}

impl Uses for Resizes<'_> {
    fn place(&mut self, expr: &mut Expr, usage: Usage, context: &Context) {
        let Some(path) = Path::of(expr) else { return };
        for index in path.indices() {
            self.walk(&mut index.clone(), Usage::Value, context);
        }
        // A range has its list's shape, but cannot change that list's length.
        let is_part = path.indices().last().is_some_and(|index| self.survey.is_range(index));
        let only_reads = match &usage {
            Usage::Shared => !context.in_macro,
            Usage::Method(name) => name == "len" || name == "is_empty",
            Usage::Value | Usage::Exclusive => false,
        };
        if !only_reads && !is_part {
            self.found.push(self.survey.shape(&path));
        }
    }

    fn token(&mut self, name: &Expr, context: &Context) {
        self.place(&mut name.clone(), Usage::Exclusive, context);
    }
}
