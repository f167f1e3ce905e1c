//! Blocks, branches and loops.

use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Lifetime;

use super::{Emitter, Parts, call, followed_by, places};
use crate::order::ir::LabelId;
use crate::pipeline::syntax::attributes::allowances;
use crate::pipeline::syntax::names::{BindingId, hide, placed, private};
use crate::pipeline::syntax::source::Adaptor;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{
    Assert, Binds, Block, Comparison, Condition, DeviceTest, Expr, Graph, If, Items, Jump,
    Labelled, Let, Loop, Match, Node, Stmt, StmtKind, TestForm, Visit, confirm_standard,
};

/// A label that no macro can name.
fn lifetime(stem: &str, label: LabelId) -> Lifetime {
    Lifetime::new(&format!("'{stem}_{}", label.0), Span::mixed_site())
}

/// The method that goes through a list in this way.
fn list_method(in_pieces: bool, is_exclusive: bool) -> &'static str {
    match (in_pieces, is_exclusive) {
        (false, false) => "iter",
        (false, true) => "iter_mut",
        (true, false) => "chunks",
        (true, true) => "chunks_mut",
    }
}

/// Statements that the user's code may never reach, though the proof cannot tell.
fn quietly(statements: TokenStream) -> TokenStream {
    if statements.is_empty() {
        statements
    } else {
        quote!(#[allow(unreachable_code)] { #statements };)
    }
}

/// Stops a body that is being recorded, unless the statement has no effect on the host.
pub(super) fn may_go_on(stmt: &Stmt) -> TokenStream {
    let (Some(is_inert), call) = (&stmt.is_inert, private("call")) else {
        return TokenStream::new();
    };
    // The check names the statement's constants and fields, which may be deprecated.
    let allowances = allowances(&stmt.attributes);
    let check = quote_spanned!(stmt.at.start=> __rt::may_go_on(#call, #is_inert));
    quote_spanned!(hide(stmt.at.start)=> #allowances if #call.is_in_body() { #check?; })
}

impl Emitter<'_> {
    pub(super) fn block(&mut self, block: &Block) -> TokenStream {
        let mut group = Group::new(Delimiter::Brace, self.statements(block));
        // A block's edition decides when the temporaries of its tail are dropped.
        group.set_span(block.braces);
        group.into_token_stream()
    }

    pub(super) fn statements(&mut self, block: &Block) -> TokenStream {
        // An item or a macro may bring a trait into scope, for all of the block.
        let may_import =
            |it: &Stmt| matches!(it.kind, StmtKind::Item(_) | StmtKind::InPlace { .. });
        if block.stmts.iter().any(may_import) {
            self.standard.clear();
        }
        let outer = std::mem::take(&mut self.declarations);
        let (_, code) = self.apart(|this| {
            let mut code = vec![this.binds(&block.entry)];
            for stmt in &block.stmts {
                let written = this.stmt(stmt);
                code.extend([may_go_on(stmt), std::mem::take(&mut this.declarations), written]);
            }
            code.extend(block.tail.as_ref().map(may_go_on));
            let tail = block.tail.as_ref().map(|tail| this.tail(tail));
            code.push(std::mem::take(&mut this.declarations));
            this.at = Extent::at(block.closing_brace);
            let close = this.gap(block.close);
            code.push(match tail {
                Some((attributes, Parts { before, value, mut after })) => {
                    after.extend(close);
                    let value = followed_by(value, &after);
                    if attributes.is_empty() {
                        quote!(#before #value)
                    } else {
                        quote_spanned!(block.braces=> #before #attributes { #value })
                    }
                }
                None => quietly(close),
            });
            code.into_iter().collect()
        });
        self.declarations = outer;
        code
    }

    pub(super) fn tail(&mut self, tail: &Stmt) -> (TokenStream, Parts) {
        self.at = tail.at;
        let StmtKind::Expr(value, _) = &tail.kind else { unreachable!("a tail is an expression") };
        (tail.attributes.clone(), self.parts(value))
    }

    fn stmt(&mut self, stmt: &Stmt) -> TokenStream {
        self.at = stmt.at;
        let attributes = &stmt.attributes;
        match &stmt.kind {
            StmtKind::Item(item) => item.clone(),
            StmtKind::Let(local) => self.local(local, attributes),
            StmtKind::Expr(expr, semicolon) => {
                let Parts { before, mut value, after } = self.parts(expr);
                if semicolon.is_none() {
                    // Rust would take it for the block's value if `#[cfg]` removed all that follows. Here it must be `()`.
                    value = quote!({ { #value } {} });
                }
                let (semicolon, after) =
                    (syn::Token![;](semicolon.unwrap_or_else(Span::mixed_site)), quietly(after));
                match attributes.is_empty() {
                    true if before.is_empty() && after.is_empty() => {
                        let mut code = value;
                        semicolon.to_tokens(&mut code);
                        code
                    }
                    true => quote!(#before #value #semicolon #after),
                    false => quote!(#before #attributes { #value #semicolon }; #after),
                }
            }
            StmtKind::InPlace { host, is_expression, keeps, .. } => {
                let Parts { before, mut value, after } = self.parts(host);
                if *is_expression {
                    value = quote_spanned!(hide(stmt.at.start)=> #[allow(semicolon_in_expressions_from_macros)] (#value));
                }
                // A macro's body names the variables of the place where it is defined.
                let olds: Vec<_> = keeps.iter().map(|_| self.fresh_name("old_variable")).collect();
                let check = |(name, old): (&Ident, &Ident)| {
                    let text = crate::pipeline::syntax::names::untagged(name);
                    quote_spanned!(stmt.at.start=> __rt::unshadowed(__rt::captures!(#old!(), #name), #text)?;)
                };
                let checks = quietly(keeps.iter().zip(&olds).map(check).chain([after]).collect());
                quote!(#before #(macro_rules! #olds { () => { #keeps } })* #attributes #value; #checks)
            }
        }
    }

    fn local(&mut self, local: &Let, attributes: &TokenStream) -> TokenStream {
        let (keyword, pattern) = (syn::Token![let](local.keyword), &local.pattern);
        let Some(value) = &local.value else {
            let binds = self.binds(&local.binds);
            return quote!(#attributes #keyword #pattern; #binds);
        };
        let Parts { before, value, after } = self.parts(value);
        let after = quietly(after);
        // The gap after the value is on both paths.
        let otherwise = local.otherwise.as_ref().map(|block| self.block(block));
        let otherwise = otherwise
            .map(|it| if after.is_empty() { it } else { quote!({ #after #it }) })
            .into_iter();
        // A value that ends in `}` cannot come before `else`.
        let value = if local.otherwise.is_some() { quote!((#value)) } else { value };
        let mut binds = self.binds(&local.binds);
        if local.keeps_temporaries {
            // If the expansion has cut a temporary's life short, rustc refuses these.
            let names = local.binds.variables.iter().map(|id| self.bindings[id.0].tagged(*id));
            binds.extend(quietly(quote!(#(let _ = &#names;)*)));
        }
        quote!(#before #attributes #keyword #pattern = #value #(else #otherwise)*; #after #binds)
    }

    fn binds(&mut self, binds: &Binds) -> TokenStream {
        let mut code = TokenStream::new();
        for id in &binds.variables {
            let name = self.bindings[id.0].tagged(*id);
            if self.tree.tables.lasting_streams.contains(id) {
                code.extend(quote!(let #name = &#name;));
            } else if let Some((answer, value)) = self.reference_answer(*id) {
                code.extend(quote!(let #answer = #value;));
            }
            code.extend(self.alias_check(*id));
        }
        code.extend(self.gap(binds.gap));
        code
    }

    /// For an untraced variable: the one whose type says whether it is a reference, and its value.
    pub(super) fn reference_answer(&self, id: BindingId) -> Option<(Ident, TokenStream)> {
        let name = self.bindings[id.0].tagged(id);
        let value = if self.facts.holders.contains(&id) {
            quote!(::core::marker::PhantomData::<__rt::Yes>)
        } else {
            self.facts.untraced.contains_key(&id).then(|| quote!(__rt::refers!(#name)))?
        };
        Some((places::is_reference(id), value))
    }

    /// Has rustc confirm that a variable is a reference, if only a spelling says so.
    pub(super) fn alias_check(&self, id: BindingId) -> TokenStream {
        let Some(alias) = self.facts.aliases.get(&id).filter(|alias| alias.is_presumed) else {
            return TokenStream::new();
        };
        let name = self.bindings[id.0].tagged(id);
        let question = if alias.shared { "is_shared" } else { "is_reference" };
        let question = Ident::new(question, name.span());
        quote_spanned!(name.span()=> ::gpu_pipeline::check_type!(#question, #name);)
    }

    pub(super) fn branch(&mut self, branch: &If) -> TokenStream {
        let (condition, then) = (self.condition(&branch.condition), self.block(&branch.then));
        let otherwise = branch.otherwise.as_ref().map(|block| self.block(block)).into_iter();
        quote_spanned!(branch.keyword=> if #condition #then #(else #otherwise)*)
    }

    pub(super) fn choice(&mut self, choice: &Match) -> TokenStream {
        let scrutinee = self.expr(&choice.scrutinee);
        let mut arms = Vec::new();
        for arm in &choice.arms {
            let guard = arm.guard.as_ref().map(|guard| self.later_condition(guard)).into_iter();
            let (head, body) = (&arm.head, self.block(&arm.body));
            arms.push(quote!(#head #(if #guard)* => #body));
        }
        quote_spanned!(choice.keyword=> match #scrutinee { #(#arms)* })
    }

    pub(super) fn assert(
        &mut self,
        Assert { name, claim, is_pair, message, text }: &Assert,
    ) -> TokenStream {
        let claim = match claim {
            Condition::Compare(Comparison::Equal | Comparison::NotEqual, sides) if *is_pair => {
                let (a, b) = (self.number(&sides[0]), self.number(&sides[1]));
                quote!(#a, #b)
            }
            _ => self.condition(claim),
        };
        let message =
            message.as_ref().map(|it| self.host(it)).map_or(text.clone(), |it| quote!("{}", #it));
        let (confirmation, message) =
            (confirm_standard(name), (!message.is_empty()).then_some(message).into_iter());
        let assertion = quote_spanned!(name.span()=> ::std::#name!(#claim #(, #message)*));
        quote!({ { #confirmation } #assertion })
    }

    pub(super) fn labelled(&mut self, Labelled { label, body }: &Labelled) -> TokenStream {
        let (label, body) = (lifetime("exit", *label), self.block(body));
        // A label would give the body's braces the macro's edition.
        quote!(#label: { #body })
    }

    pub(super) fn graph(&mut self, graph: &Graph) -> TokenStream {
        let [begin, end] = ["begin_graph", "end_graph"]
            .map(|method| call(self.at.start, method, &TokenStream::new()));
        let Parts { before, value, after } = self.parts(&graph.body);
        quote!({ #begin #before #value; #after #end })
    }

    /// A loop that lets the run time repeat a trip: see its `AlikeTrips`.
    fn repeat_alike(
        &mut self,
        repeat: &Loop,
        items: &Items,
        conditions: &[TokenStream],
    ) -> TokenStream {
        let (items, trips) = (self.items(items), self.fresh_name("trips"));
        self.alike = Some(trips.clone());
        let (top, body) = (self.gap(repeat.top), self.block(&repeat.body));
        self.alike = None;
        let (call, id) = (private("call"), Literal::u32_unsuffixed(repeat.label.0));
        let begin =
            quote_spanned!(self.at.start=> __rt::AlikeTrips::begin(&mut #trips, #call, #id)?);
        quote!(match __rt::AlikeTrips::new(#items, true #(&& #conditions)*) { mut #trips => while #begin { #top #body } })
    }

    pub(super) fn repeat(&mut self, repeat: &Loop) -> TokenStream {
        if let (Some(conditions), Some((_, items))) = (&repeat.alike, &repeat.header)
            && [Node::Gap(repeat.top), Node::Block(&repeat.body)]
                .into_iter()
                .all(|it| self.tree.adds_alike(it))
        {
            return self.repeat_alike(repeat, items, conditions);
        }
        let header = match &repeat.header {
            Some((pattern, items)) => {
                let items = self.items(items);
                quote_spanned!(repeat.keyword=> for #pattern in #items)
            }
            None => quote_spanned!(repeat.keyword=> loop),
        };
        let (trips, id) = (
            private(&format!("trips_{}", repeat.label.0)),
            Literal::u32_unsuffixed(repeat.label.0),
        );
        let trip = call(self.at.start, "trip", &quote!(#id, __rt::next_trip(&mut #trips)));
        self.prelude.extend(quote!(let mut #trips = 0;));
        self.counters.push(trips);
        let (top, body) = (self.gap(repeat.top), self.block(&repeat.body));
        self.counters.pop();
        // Every jump that the proof saw has a label. One without, hidden in a macro, is an error
        // inside a labelled block.
        let (label, fence) = (lifetime("exit", repeat.label), lifetime("trip", repeat.label));
        quote!(#label: #header { #trip #top #fence: { #body } })
    }

    pub(super) fn jump(&mut self, jump: &Jump) -> TokenStream {
        let (label, ending) = (lifetime("exit", jump.to), self.gap(jump.gap));
        let keyword = Ident::new(if jump.is_break { "break" } else { "continue" }, jump.keyword);
        match &jump.value {
            Some(value) => {
                let value = followed_by(self.expr(value), &ending);
                quote!(#keyword #label (#value))
            }
            None if ending.is_empty() => quote!(#keyword #label),
            None => quote!({ #ending #keyword #label }),
        }
    }

    /// The run time calls a closure for each pass through the body: see its `Control`.
    pub(super) fn device_test(&mut self, test: &DeviceTest) -> TokenStream {
        let was_recorded = std::mem::replace(&mut self.is_recorded, true);
        let [stream, control] = ["stream", "control"].map(|it| self.fresh_name(it));
        let (prelude, receiver) = self.apart(|this| this.stream_of(&test.test));
        let (requirements, look) = self.apart(|this| this.test(&test.test, &control));
        let [before, after, inside] = test.gaps.map(|gap| self.gap(gap));
        let (form, otherwise) = match &test.form {
            TestForm::If { otherwise: None } => (quote!(If), None),
            TestForm::If { otherwise: Some(block) } => (quote!(IfElse), Some(self.block(block))),
            TestForm::While => (quote!(While), None),
            TestForm::DoWhile => (quote!(DoWhile), None),
        };
        let (body, otherwise) = (self.block(&test.body), otherwise.into_iter());
        let (of_swaps, [swaps, undo]) = self.apart(|this| this.swaps(test, &control));
        self.is_recorded = was_recorded;
        let survey =
            (!swaps.is_empty()).then(|| quote!(if __rt::Control::must_survey(#control) { #swaps }));
        let passes = quote! {
            |#control| {
                #survey
                #undo
                if __rt::Control::must_test(#control) { #before #requirements #after #look; #inside }
                if __rt::Control::takes(#control, true) #body
                #(if __rt::Control::takes(#control, false) #otherwise)*
                ::core::result::Result::Ok(())
            }
        };
        let start = quote_spanned!(test.at.start=> __rt::Control::new(#stream, __rt::Form::#form));
        let mut run = quote_spanned!(test.at.start=> __rt::Control::run(#control, #passes));
        if !was_recorded && std::mem::take(&mut self.keeps_failure) {
            let [failure, outcome, error] = ["failure", "outcome", "error"].map(private);
            run = quote! {
                let mut #failure = ::core::option::Option::None;
                let #outcome = #run;
                if let ::core::option::Option::Some(#error) = #failure {
                    return ::core::result::Result::Err(#error);
                }
                #outcome
            };
        }
        let run = quote_spanned!(test.at.start=> #run?;);
        quote!({ #prelude #of_swaps let #stream = #receiver; let #control = #start; #run })
    }

    /// What tells the run time of a loop's swaps, and what undoes them when it asks.
    fn swaps(&mut self, test: &DeviceTest, control: &Ident) -> [TokenStream; 2] {
        let (mut swaps, mut undo) = (TokenStream::new(), TokenStream::new());
        for (number, (places, form)) in test.swaps().enumerate() {
            let [a, b] = places.each_ref().map(|place| {
                let code = self.passing(place).code;
                quote!(__rt::inspect!(swappable, #code))
            });
            let swap = self.swap(places, form);
            swaps.extend(quote!(__rt::Control::swaps(#control, [#a, #b]);));
            undo.extend(quote!(if __rt::Control::must_undo(#control, #number, #a) { #swap; }));
        }
        [swaps, undo]
    }

    /// An iterator, built by full paths.
    fn items(&mut self, items: &Items) -> TokenStream {
        let adapt = |span: &Span, name: &str, arguments: TokenStream| {
            let name = Ident::new(name, *span);
            quote_spanned!(*span=> ::core::iter::Iterator::#name(#arguments))
        };
        let iter = |name: &str, is_exclusive: bool, span: Span| {
            let name =
                Ident::new(&format!("{name}{}", if is_exclusive { "_mut" } else { "" }), span);
            (quote_spanned!(span=> __rt::#name), is_exclusive.then(|| quote_spanned!(span=> mut)))
        };
        match items {
            Items::Range { start: first, end, is_closed, is_usize, .. } => {
                let (span, mut start) = (first.span, self.number(first));
                // Only the uses of the variable say so, and a negative start would mislead the proof.
                if *is_usize {
                    start = quote_spanned!(span=> ::core::convert::identity::<usize>(#start));
                }
                match end.as_ref().map(|end| self.number(end)) {
                    Some(end) if *is_closed => quote_spanned!(span=> #start..=#end),
                    Some(end) => quote_spanned!(span=> #start..#end),
                    None => quote!(__rt::onwards(#start)),
                }
            }
            Items::Chunks { function, len, size, .. } => {
                let (len, size) = (self.number(len), self.number(size));
                quote_spanned!(Extent::of(function).start=> __rt::checked_chunks(__rt::same(&__rt::chunks, &#function), #len, #size)?)
            }
            Items::Elements { list, is_exclusive, size, aliases } => {
                let (span, place) = (list.at.start, self.lasting(list));
                self.require("is_list", &place);
                let mut item = place.clone();
                match size {
                    Some(_) => self.require_boxed(list, &place),
                    None => item.push_element(),
                }
                self.require_parts(&item, aliases);
                self.require_standard(
                    list_method(size.is_some(), *is_exclusive),
                    &place.typed,
                    list.at,
                );
                let (function, mutability) =
                    iter(if size.is_some() { "pieces" } else { "iter" }, *is_exclusive, span);
                let (place, size) =
                    (place.native(), size.as_ref().map(|size| self.number(size)).into_iter());
                quote_spanned!(span=> #function(&#mutability #place #(, __rt::stride(#size)?)*))
            }
            Items::Counted { list, typed, is_exclusive, .. } => {
                self.require_list(typed);
                self.require_standard_of(list_method(false, *is_exclusive), typed);
                let ((function, _), list) =
                    (iter("iter", *is_exclusive, typed.at.start), self.host(list));
                let list = placed(typed.at.start, &list);
                quote_spanned!(typed.at.start=> #function(#list))
            }
            Items::Handles { ring, visit, .. } => {
                let (span, code, pool) =
                    (ring.name.span(), self.handle(ring), self.ring_of_pool(ring.variable));
                let method =
                    list_method(false, matches!(visit, Visit::ByReference { is_exclusive: true }));
                self.require_standard(method, &ring.name.to_token_stream(), Extent::at(span));
                match visit {
                    Visit::ByValue if ring.is_stream => code,
                    Visit::List { is_borrowed: false } => code,
                    Visit::List { is_borrowed: true } => quote!(__rt::iter(&#code)),
                    Visit::ByValue => quote!(__rt::events(&#code)),
                    Visit::ByReference { is_exclusive } => {
                        let (function, mutability) = iter("iter", *is_exclusive, span);
                        quote!(#function(&#mutability #code))
                    }
                    Visit::Pool => quote!(__rt::turns(&#pool, __rt::len(&#code))),
                    Visit::WholePool { .. } => quote!(__rt::iter(&#pool)),
                }
            }
            // A user's iterator may have methods of its own with these names.
            Items::Zip(a, b, span) if matches!(**a, Items::Opaque { .. }) => {
                let (a, b) = (self.items(a), self.items(b));
                quote_spanned!(hide(*span)=> __rt::zipped((#a).zip(__rt::numbered(#b))))
            }
            Items::Enumerate(_, inner, span) if matches!(**inner, Items::Opaque { .. }) => {
                let inner = self.items(inner);
                quote_spanned!(hide(*span)=> __rt::enumerated((#inner).enumerate()))
            }
            Items::Zip(a, b, span) => {
                let (a, b) = (self.items(a), self.items(b));
                adapt(span, "zip", quote!(#a, #b))
            }
            Items::Enumerate(_, inner, span) => adapt(span, "enumerate", self.items(inner)),
            Items::Rev(inner, span) => adapt(span, "rev", self.items(inner)),
            Items::Cycle(inner, span) => adapt(span, "cycle", self.items(inner)),
            Items::Adapted(adaptor, inner, count, span) => {
                let (inner, count) = (self.items(inner), self.number(count));
                match adaptor {
                    Adaptor::Skip => adapt(span, "skip", quote!(#inner, #count)),
                    Adaptor::Take => adapt(span, "take", quote!(#inner, #count)),
                    Adaptor::StepBy => adapt(
                        span,
                        "step_by",
                        quote_spanned!(*span=> #inner, __rt::stride(#count)?),
                    ),
                }
            }
            Items::Opaque { code, .. } => self.host(code),
        }
    }
}

impl Expr {
    /// Whether the expression may make temporaries that must live as long as the statement around it.
    pub(super) fn is_one_piece(&self) -> bool {
        match self {
            Self::If(branch) => matches!(branch.condition, Condition::Let(..)),
            Self::Assert(_)
            | Self::Block(_)
            | Self::DeviceTest(_)
            | Self::Graph(_)
            | Self::Labelled(_)
            | Self::Loop(_) => false,
            _ => true,
        }
    }
}
