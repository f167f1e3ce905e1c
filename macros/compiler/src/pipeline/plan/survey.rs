//! The part of the audit that reads the user's own tokens.

use proc_macro2::TokenStream;

use super::audit::Objection;
use crate::pipeline::facts::Facts;
use crate::pipeline::syntax::form::Verb;
use crate::pipeline::syntax::names::{BindingId, mentions};
use crate::pipeline::tree::{Act, Command, Expr, Host, Node, Rename, TestForm, Tree};

pub fn inspect(tree: &Tree, facts: &Facts) -> Result<(), Objection> {
    let mut inspector = Inspector { tree, facts, swaps: 0, objection: None };
    inspector.node(Node::Block(&tree.body), false);
    inspector.objection.map_or(Ok(()), Err)
}

struct Inspector<'a> {
    tree: &'a Tree,
    facts: &'a Facts,
    /// How many more swaps the run time has been told to expect.
    swaps: usize,
    objection: Option<Objection>,
}

impl Inspector<'_> {
    fn node(&mut self, node: Node, is_on_device: bool) {
        match node {
            Node::Host(host) => self.tokens(&host.code.0, |id| is_declared(host, id)),
            Node::Step(step) => {
                self.tokens(&step.code.0, |id| step.spared.contains(&id));
                if let Some((function, arguments)) = &step.work {
                    [function, &arguments.0].into_iter().for_each(|it| self.tokens(it, |_| false));
                }
            }
            Node::Expr(Expr::Compound(code, _)) => self.tokens(&code.0, |_| false),
            _ => {}
        }
        if let Node::Expr(Expr::DeviceTest(test)) = node
            && !is_on_device
            && !matches!(test.form, TestForm::If { .. })
        {
            self.swaps = test.swaps().count();
        }
        if is_on_device && !self.can_be_recorded(node) {
            self.objection = Some(Objection::EffectOnDevice);
        }
        let is_on_device =
            is_on_device || matches!(node, Node::Expr(Expr::DeviceTest(test)) if !test.is_guarded);
        node.each_child(&mut |child| self.node(child, is_on_device));
    }

    /// Demands that tokens name no buffer, stream or event but those that are accounted for.
    fn tokens(&mut self, tokens: &TokenStream, is_accounted: impl Fn(BindingId) -> bool) {
        let facts = self.facts;
        let matters = |id: &BindingId| {
            facts.roots.contains_key(id)
                || facts.aliases.contains_key(id)
                || facts.handles.contains_key(id)
        };
        if !mentions(tokens).into_iter().filter(matters).all(is_accounted) {
            self.objection = Some(Objection::HiddenUse);
        }
    }

    fn can_be_recorded(&mut self, node: Node) -> bool {
        match node {
            Node::Expr(Expr::Rename(rename)) => match **rename {
                Rename::Swap(..) if self.swaps > 0 => {
                    self.swaps -= 1;
                    true
                }
                Rename::Events(..) => true,
                _ => false,
            },
            Node::Host(host) => host.is_inert,
            Node::Gap(gap) => self.tree.additions.gaps[gap.0].iter().all(|act| {
                matches!(
                    act,
                    Act::Record { .. }
                        | Act::Wait { .. }
                        | Act::Warn(_)
                        | Act::Guard(_)
                        | Act::Disarm(_)
                )
            }),
            Node::Step(step) => step.verb != Verb::Run,
            Node::Expr(Expr::Command(command)) => {
                matches!(**command, Command::Step(_) | Command::Wait(..))
            }
            Node::Expr(expr) => !matches!(
                expr,
                Expr::Return(..) | Expr::Outcome(..) | Expr::Panic(_) | Expr::Assert(_)
            ),
            _ => true,
        }
    }
}

fn is_declared(host: &Host, id: BindingId) -> bool {
    host.spared.contains(&id) || host.uses.iter().any(|it| it.place.base == id)
}
