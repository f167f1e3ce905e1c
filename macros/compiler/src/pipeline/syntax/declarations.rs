//! Whether a block may give a name another meaning, without a variable.

use syn::visit::{self, Visit};
use syn::{Block, Expr, Item, Stmt};

#[derive(Clone, Copy, Default)]
pub struct Declarations {
    pub has_items: bool,
    /// It has a macro as a statement, which may expand to items.
    pub has_macros: bool,
}

impl Declarations {
    /// Those of one block's statements.
    pub fn of(stmts: &[Stmt]) -> Self {
        let mut found = Self::default();
        found.note(stmts);
        found
    }

    /// Those of every block within an expression.
    pub fn within(expr: &Expr) -> Self {
        let mut found = Self::default();
        found.visit_expr(expr);
        found
    }

    fn note(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Item(item) => self.has_items |= !is_check(item),
                Stmt::Macro(_) => self.has_macros = true,
                Stmt::Local(_) | Stmt::Expr(..) => {}
            }
        }
    }
}

/// Whether an item is a `const _`, which names nothing. The macro's own checks are such.
fn is_check(item: &Item) -> bool {
    matches!(item, Item::Const(it) if it.ident == "_")
}

impl Visit<'_> for Declarations {
    fn visit_block(&mut self, block: &Block) {
        self.note(&block.stmts);
        visit::visit_block(self, block);
    }

    fn visit_macro(&mut self, mac: &syn::Macro) {
        let arguments = super::macros::standard(mac).and_then(|_| super::macros::arguments(mac));
        arguments.iter().flat_map(|it| &it.exprs).for_each(|it| self.visit_expr(it));
    }
}
