//! Statements that change what a name means: assignment, `swap`, `drop` and `assume_disjoint`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall};

use super::declare::define;
use super::place::typed;
use super::{Builder, Want};
use crate::order::ir::Memory;
use crate::pipeline::facts::effort::host_parts;
use crate::pipeline::report::Code;
use crate::pipeline::syntax::form::{
    self, Function, Term, Verb, call_of, literal_parts, method_of,
};
use crate::pipeline::syntax::names::{BindingId, bare, mentions, private, variable};
use crate::pipeline::syntax::path::{Mark, Path};
use crate::pipeline::syntax::text::text;
use crate::pipeline::syntax::uses::Usage;
use crate::pipeline::tree::{
    self, Definition, Hop, Place, Rename, Replacement, SwapForm, Template,
};

fn renaming(rename: Rename) -> tree::Expr {
    tree::Expr::Rename(Box::new(rename))
}

fn is_destructuring(target: &Expr) -> bool {
    matches!(
        bare(target),
        Expr::Array(_) | Expr::Call(_) | Expr::Infer(_) | Expr::Struct(_) | Expr::Tuple(_)
    )
}

/// Makes a pattern of an assignment's target, and gives `stores` a statement for each place in it.
fn name_parts(target: &mut Expr, stores: &mut Vec<TokenStream>) {
    match target {
        Expr::Array(it) => it.elems.iter_mut().for_each(|part| name_parts(part, stores)),
        Expr::Tuple(it) => it.elems.iter_mut().for_each(|part| name_parts(part, stores)),
        Expr::Call(it) => it.args.iter_mut().for_each(|part| name_parts(part, stores)),
        Expr::Struct(it) => {
            for field in &mut it.fields {
                form::spell_out(field);
                name_parts(&mut field.expr, stores);
            }
        }
        Expr::Paren(it) => name_parts(&mut it.expr, stores),
        Expr::Group(it) => name_parts(&mut it.expr, stores),
        Expr::Infer(_) | Expr::Range(syn::ExprRange { start: None, end: None, .. }) => {}
        place => {
            let name = private(&format!("part_{}", stores.len()));
            stores.push(quote!((#place) = #name;));
            *place = syn::parse_quote!(#name);
        }
    }
}

impl Builder<'_> {
    /// Builds a statement of one of these kinds, if it concerns the proof.
    pub(super) fn rename(&mut self, expr: &Expr) -> Option<tree::Expr> {
        match bare(expr) {
            Expr::Assign(assign) => self.assign(expr, &assign.left, &assign.right),
            Expr::Binary(binary) if form::is_assignment(binary.op) => self.update(binary),
            Expr::MethodCall(call) if let Some((list, event)) = self.facts.pushed_event(expr) => {
                let name = self
                    .any_handle(&call.receiver)
                    .filter(|_| self.is_listed(&call.receiver))?
                    .name;
                Some(self.evaluating(&[event], |this| {
                    renaming(Rename::Push(list, name, this.events(event)))
                }))
            }
            Expr::MethodCall(call) if let Some(list) = self.facts.pushed_stream(expr) => {
                self.facts.growing.get(&list)?;
                let name = self.handle(&call.receiver)?.name;
                Some(self.anchored(&[], &[], |_| renaming(Rename::PushStream(list, name))))
            }
            Expr::MethodCall(_) => self.swap_elements(expr, method_of(expr, "swap", 2)?),
            Expr::Call(call) if call_of(expr, "swap", 2).is_some() => self.swap(expr, call),
            Expr::Call(call) if call_of(expr, "drop", 1).is_some() => self.drop(call),
            _ => Some(self.assume_disjoint(form::assumption(expr)?)),
        }
    }

    fn changeable_number(&self, expr: &Expr) -> Option<BindingId> {
        let is_number =
            |id: &BindingId| self.facts.numbers.contains_key(id) && !self.facts.ranges.contains(id);
        variable(expr).filter(|id| is_number(id) && self.follows(*id) && self.is_changeable(*id))
    }

    /// A path to something that holds whole buffers.
    pub(super) fn buffers<'e>(&self, expr: &'e Expr) -> Option<Path<'e>> {
        let path = Path::of(expr).filter(|path| self.holds_buffers(path.base))?;
        let (root, shape) = self.facts.shape(&path);
        let has_range = path.indices().any(|index| self.facts.is_range(index));
        // A buffer's elements may be buffers too, but to move one is to copy its memory.
        let is_whole = !has_range && !self.facts.is_within_buffer(&path);
        (self.facts.leads_to_leaf(root, &shape) && is_whole).then_some(path)
    }

    fn assign(&mut self, all: &Expr, target: &Expr, value: &Expr) -> Option<tree::Expr> {
        if let (Expr::Tuple(targets), Expr::Tuple(values)) = (bare(target), bare(value)) {
            return self.crossed(targets, values).or_else(|| self.assign_numbers(targets, values));
        }
        if self.facts.handle(target).is_some_and(|handle| !handle.is_stream)
            && Path::of(target).is_some()
        {
            return Some(self.assign_events(target, value));
        }
        let is_structured = self.is_structured(value);
        if self.buffers(target).is_some() && !is_structured {
            return self.replace(all, target, value);
        }
        let is_followed = |id: &BindingId| {
            let is_flag = self.facts.flags.contains(id)
                && !self.facts.numbers.contains_key(id)
                && !self.facts.ranges.contains(id);
            self.changeable_number(target).is_some()
                || is_flag && !is_structured && self.follows(*id) && self.is_changeable(*id)
        };
        if let Some(id) = variable(target).filter(is_followed) {
            let build = |this: &mut Self| match this.followed_value(id, value) {
                Some(definition) => definition.within(|hole| quote!(#target = #hole)),
                None => unreachable!("the variable is followed"),
            };
            return Some(if is_structured {
                build(self)
            } else {
                self.evaluating(&[value], build)
            });
        }
        if !is_structured {
            return None;
        }
        // Rust evaluates the value first, and then the place.
        if is_destructuring(target) {
            return Some(self.destructure(target, value));
        }
        let held = private("value");
        let parts = vec![
            self.value(value, Want::Plain),
            self.plain_host(&syn::parse_quote!(#target = #held)),
        ];
        let [value, store] = [0, 1].map(Template::hole);
        Some(tree::Expr::Compound(Template(quote!(match (#value) { #held => #store })), parts))
    }

    /// `(a, _) = value` is `{ let (part, _) = value; a = part; }`, as Rust itself spells it.
    fn destructure(&mut self, target: &Expr, value: &Expr) -> tree::Expr {
        let (mut pattern, mut stores) = (target.clone(), Vec::new());
        name_parts(&mut pattern, &mut stores);
        let parts = vec![
            self.value(value, Want::Plain),
            self.plain_host(&syn::parse_quote!({ #(#stores)* })),
        ];
        let [value, store] = [0, 1].map(Template::hole);
        tree::Expr::Compound(Template(quote!({ let #pattern = #value; #store })), parts)
    }

    fn assign_events(&mut self, target: &Expr, value: &Expr) -> tree::Expr {
        let indices = host_parts(self.facts, target);
        let is_structured = self.is_structured(value);
        // The proof must know the slot before it follows the value, and Rust finds it afterwards.
        let may_move = |index: &&Expr| {
            self.facts.has_commands(index) || is_structured && !self.never_changes(index)
        };
        if indices.iter().any(may_move) {
            return tree::Expr::Refused(self.refuse(
                Code::Unsupported,
                target,
                "compute this index with `let` first",
            ));
        }
        let parts = if is_structured { vec![target] } else { vec![target, value] };
        self.evaluating(&parts, |this| {
            let Some(handle) = this.handle(target) else {
                let message =
                    "a whole list of events cannot be replaced; declare a new one with `let`";
                return tree::Expr::Refused(this.refuse(Code::Escape, target, message));
            };
            let value = if is_structured {
                this.value(value, Want::Events)
            } else {
                tree::Expr::Events(this.events(value))
            };
            renaming(Rename::Events(handle, value))
        })
    }

    /// Whether a number is the same wherever in its statement it is evaluated.
    fn never_changes(&self, number: &Expr) -> bool {
        match Term::of(number) {
            Term::Literal(_) | Term::Constant(_) => true,
            Term::Variable(id) => !self.is_changeable(id),
            Term::Binary(_, a, b) => self.never_changes(a) && self.never_changes(b),
            Term::Length(path, _) => self.fixed_len(&path).is_some(),
            Term::Cast(_) | Term::Field(_) | Term::Opaque => false,
        }
    }

    /// `(a, b) = (b, a + b)`.
    fn assign_numbers(
        &mut self,
        targets: &syn::ExprTuple,
        values: &syn::ExprTuple,
    ) -> Option<tree::Expr> {
        let ids: Vec<_> =
            targets.elems.iter().map(|it| self.changeable_number(it)).collect::<Option<_>>()?;
        if ids.len() != values.elems.len() {
            return None;
        }
        Some(self.evaluating(&Vec::from_iter(&values.elems), |this| {
            let number = |(id, value): (BindingId, &Expr)| {
                (id, this.stored_number(value, this.facts.numbers[&id]))
            };
            let numbers = ids.into_iter().zip(&values.elems).map(number).collect();
            define(Definition::Numbers(numbers)).within(|hole| quote!(#targets = #hole))
        }))
    }

    /// `k += 1`.
    fn update(&mut self, binary: &syn::ExprBinary) -> Option<tree::Expr> {
        let (target, value) = (&binary.left, &binary.right);
        let id = self.changeable_number(target)?;
        // Rust reads the variable after the right side, which as host code may change it.
        if mentions(value).contains(&id) && !self.is_known(value) {
            return None;
        }
        let is_usize = self.facts.numbers[&id];
        let function =
            form::function(binary).filter(|it| is_usize || matches!(it, Function::Exact(_)))?;
        Some(self.evaluating(&[value], |this| {
            let number = tree::Expr::Number(this.arithmetic(function, target, value, is_usize));
            define(Definition::Number(id, number)).within(|hole| quote!(#target = #hole))
        }))
    }

    /// `x = value`, where `x` holds buffers.
    fn replace(&mut self, all: &Expr, target: &Expr, value: &Expr) -> Option<tree::Expr> {
        if variable(target).is_some_and(|id| self.facts.reference(id).is_some()) {
            return None;
        }
        let path = Path::of(target)?;
        let (root, mut shape) = self.facts.shape(&path);
        let is_traced = !self.facts.untraced.contains_key(&root);
        let is_own_device_buffer = |id: &BindingId| {
            let is_owner = self.facts.reference(*id).is_none() && self.holds_buffers(*id);
            is_owner && *id != path.base && self.memory_of(*id, &[]) == Some(Memory::Device)
        };
        let is_moved = is_traced
            && self.facts.is_buffer(root, &shape)
            && variable(value).filter(is_own_device_buffer).is_some();
        let is_allocated =
            self.allocates(value) && (path.hops.is_empty() || self.is_allocation_or_list(value));
        let mut host = if is_moved { Vec::new() } else { host_parts(self.facts, value) };
        host.extend(path.indices());

        Some(self.anchored(&[(all, Usage::Value)], &host, |this| {
            let replacement = match this.facts.command(value) {
                _ if is_moved && let Some(place) = this.place(value) => Replacement::Moved(place),
                _ if is_allocated => {
                    Replacement::Allocated(this.allocation(root, &mut shape, value))
                }
                Some(command) if command.verb == Verb::Run => {
                    Replacement::Computed(this.command(command))
                }
                _ => Replacement::Computed(tree::Expr::Host(this.host(value))),
            };
            if is_moved || is_allocated {
                this.tables.replaced.insert(root);
            }
            let gap = this.gap();
            let Some(place) = this.place(target) else {
                return tree::Expr::Refused(this.refuse_place(target));
            };
            this.may_repoint(&place);
            renaming(Rename::Replace(place, replacement, gap))
        }))
    }

    /// Whether a value is an allocation, or a list of values that are.
    fn is_allocation_or_list(&self, value: &Expr) -> bool {
        let is_listed = |(name, part): &(Option<String>, Expr)| {
            name.is_none() && self.is_allocation_or_list(part)
        };
        self.facts.command(value).is_some()
            || literal_parts(value).is_some_and(|parts| parts.iter().all(is_listed))
    }

    fn drop(&mut self, call: &ExprCall) -> Option<tree::Expr> {
        let (function, argument) = (call.func.to_token_stream(), &call.args[0]);
        let path = Path::of(argument)?;
        if path.hops.is_empty() && self.facts.handles.contains_key(&path.base) {
            self.tables.lasting_streams.remove(&path.base);
            let dropped = Rename::DropHandle(function, path.base, typed(&path, argument).name);
            return Some(self.anchored(&[], &[], |_| renaming(dropped)));
        }
        let is_reference = path.hops.is_empty() && self.facts.reference(path.base).is_some();
        if self.buffers(argument).is_none() || path.indices().next().is_some() || is_reference {
            return None;
        }
        let place = self.place(argument)?;
        Some(self.anchored(&[(argument, Usage::Value)], &[], |this| {
            this.may_repoint(&place);
            renaming(Rename::Drop(function, place))
        }))
    }

    fn swap(&mut self, all: &Expr, call: &ExprCall) -> Option<tree::Expr> {
        let (a, b) =
            (self.facts.swap_operand(&call.args[0])?, self.facts.swap_operand(&call.args[1])?);
        let function = call.func.to_token_stream();
        if let Some((first, second)) = self.changeable_number(a).zip(self.changeable_number(b)) {
            let numbers =
                [(first, a), (second, b)].map(|(id, name)| (id, syn::parse_quote!(#name)));
            return Some(
                self.anchored(&[], &[], |_| renaming(Rename::SwapNumbers(function, numbers))),
            );
        }
        if [a, b]
            .iter()
            .all(|it| self.facts.handle(it).is_some_and(|it| !it.is_stream) && !self.is_listed(it))
        {
            return Some(self.evaluating(&[a, b], |this| match (this.handle(a), this.handle(b)) {
                (Some(a), Some(b)) => renaming(Rename::SwapEvents(function, [a, b])),
                _ => tree::Expr::Host(this.host(all)),
            }));
        }
        self.buffers(a).and(self.buffers(b))?;
        // Two `mut` variables that hold references exchange those, as in plain Rust.
        let repoints = call.args.iter().all(|operand| {
            let id = Mark::of(operand).and_then(|mark| variable(mark.place));
            id.is_some_and(|id| self.facts.reference(id).is_some() && self.is_changeable(id))
        });
        Some(self.exchange(all, [a, b], SwapForm::Function { function, repoints }))
    }

    /// `ring.swap(i, j)`.
    fn swap_elements(&mut self, all: &Expr, call: &syn::ExprMethodCall) -> Option<tree::Expr> {
        let [a, b] = [0, 1].map(|at| form::element(&call.receiver, &call.args[at]));
        let list = self
            .buffers(&call.receiver)
            .and(self.buffers(&a))
            .and(self.buffers(&b))
            .and(Path::of(&call.receiver))?;
        if list.indices().next().is_some() || !self.facts.has_free_len(&list) {
            return None;
        }
        Some(self.exchange(all, [&a, &b], SwapForm::Elements(call.method.span())))
    }

    /// `(a, b) = (b, a)`, where both own buffers.
    fn crossed(&mut self, targets: &syn::ExprTuple, values: &syn::ExprTuple) -> Option<tree::Expr> {
        let owner = |expr| variable(expr).filter(|id| self.facts.reference(*id).is_none());
        let names: Vec<_> =
            targets.elems.iter().chain(&values.elems).map(owner).collect::<Option<_>>()?;
        if targets.elems.len() != 2 || !matches!(names[..], [a, b, c, d] if (a, b) == (d, c)) {
            return None;
        }
        let [a, b] = [&targets.elems[0], &targets.elems[1]];
        self.buffers(a).and(self.buffers(b))?;
        Some(self.exchange(
            &syn::parse_quote_spanned!(values.span()=> #targets = #values),
            [a, b],
            SwapForm::Crossed,
        ))
    }

    fn exchange(&mut self, all: &Expr, operands: [&Expr; 2], form: SwapForm) -> tree::Expr {
        let paths: Vec<_> = operands.into_iter().filter_map(Path::of).collect();
        let indices: Vec<_> = paths.iter().flat_map(Path::indices).collect();
        self.anchored(&[(all, Usage::Value)], &indices, |this| {
            let has_range =
                |place: &Place| place.hops.iter().any(|hop| matches!(hop, Hop::Range(..)));
            let [Some(a), Some(b)] =
                operands.map(|operand| this.place(operand).filter(|it| !has_range(it)))
            else {
                let message = format!(
                    "`swap` takes whole buffers, not `{}`; swap those, or copy the ranges",
                    text(operands[0])
                );
                return tree::Expr::Refused(this.refuse(Code::Unsupported, all, message));
            };
            for place in [&a, &b] {
                this.may_repoint(place);
                this.tables.replaced.insert(place.root);
            }
            renaming(Rename::Swap(Box::new([a, b]), form))
        })
    }

    fn assume_disjoint(&mut self, call: &ExprCall) -> tree::Expr {
        let [Some(a), Some(b)] = [0, 1].map(|at| Mark::of(&call.args[at]).filter(|it| !it.mutable))
        else {
            return tree::Expr::Refused(self.refuse(
                Code::Unsupported,
                call,
                "write `assume_disjoint(&x[a], &x[b])`",
            ));
        };
        self.evaluating(&[&call.args[0], &call.args[1]], |this| {
            match [a.place, b.place].map(|it| this.place(it).ok_or(it)) {
                [Ok(a), Ok(b)] => {
                    renaming(Rename::AssumeDisjoint(call.func.to_token_stream(), Box::new([a, b])))
                }
                [Err(place), _] | [_, Err(place)] => tree::Expr::Refused(this.refuse_place(place)),
            }
        })
    }
}
