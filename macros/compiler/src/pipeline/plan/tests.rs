//! The audit must refuse each way in which a tree could be wrong.

use super::audit::Objection;
use super::{Draft, audit};
use crate::order::ir::Mode;
use crate::pipeline::Resolved;
use crate::pipeline::tree::{Act, Argument, Block, Command, Expr, Host, Step, StmtKind, Tree};

const PARAMETERS: &str =
    "gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>, h: &mut Pinned<u32>, state: &mut State";

/// Checks that a body passes as it is, and not once it is damaged.
#[track_caller]
fn check(options: &str, body: &str, damage: impl FnOnce(&mut Tree), expected: Objection) {
    let source = format!("fn f({PARAMETERS}) -> Result<()> {{ {body} Ok(()) }}");
    let mut resolved =
        Resolved::new(options.parse().unwrap(), &source.parse().unwrap(), &[]).unwrap();
    let mut draft = resolved.best_draft().unwrap();
    let objection = |draft: &Draft| audit(draft, &resolved.facts, &resolved.bindings).err();
    assert!(draft.findings.iter().all(|it| it.unless.is_some()), "{:?}", draft.findings);
    assert_eq!(objection(&draft), None);
    damage(&mut draft.tree);
    assert_eq!(objection(&draft), Some(expected));
}

fn statement(block: &mut Block, at: usize) -> &mut Expr {
    let StmtKind::Expr(Expr::Anchored(anchored), _) = &mut block.stmts[at].kind else {
        panic!("not an expression")
    };
    &mut anchored.value
}

fn step(tree: &mut Tree, at: usize) -> &mut Step {
    let Expr::Command(command) = statement(&mut tree.body, at) else { panic!("not a command") };
    let Command::Step(step) = &mut **command else { panic!("not a step") };
    step
}

fn host(tree: &mut Tree, at: usize) -> &mut Host {
    let Expr::Host(host) = statement(&mut tree.body, at) else { panic!("not host code") };
    host
}

fn without(is_it: impl Fn(&Act) -> bool) -> impl FnOnce(&mut Tree) {
    move |tree| tree.additions.gaps.iter_mut().for_each(|acts| acts.retain(|act| !is_it(act)))
}

const RELAY: &str = "let (a, b) = (gpu.stream(), gpu.stream()); a.fill(&mut x, 1); b.wait(a.record()); b.copy(&x, &mut y);";
const FORK: &str =
    "gpu.fill(&mut x, 1); gpu.fill(&mut y, 2); gpu.launch(add(&x, &y, &mut h), 1); show(h[0]);";
const DOWNLOAD: &str =
    "let s = gpu.stream(); let mut v = make(gpu); s.copy(&x, &mut v); s.sync(); show(v[0]);";

#[test]
fn a_statement_that_is_dropped_moved_or_changed_after_the_check() {
    check("", RELAY, |tree| drop(tree.body.stmts.remove(2)), Objection::Unchecked);
    check("", RELAY, |tree| tree.body.stmts.swap(1, 2), Objection::Unchecked);
    check(
        "",
        RELAY,
        |tree| step(tree, 1).stream = step(tree, 3).stream.clone(),
        Objection::Unchecked,
    );
    let weaken = |tree: &mut Tree| {
        let Argument::Buffer(buffer) = &mut step(tree, 1).arguments[0] else {
            panic!("not a buffer")
        };
        buffer.mode = Mode::Read;
    };
    check("", RELAY, weaken, Objection::Unchecked);
    check("", DOWNLOAD, |tree| host(tree, 4).uses.clear(), Objection::Unchecked);
}

#[test]
fn a_schedule_that_is_not_the_one_that_was_checked() {
    check("auto", FORK, without(|act| matches!(act, Act::Wait { .. })), Objection::Unchecked);
    check("auto", FORK, without(|act| matches!(act, Act::Record { .. })), Objection::Unchecked);
    check("auto", FORK, without(|act| matches!(act, Act::Sync { .. })), Objection::Unchecked);
    check(
        "auto",
        FORK,
        |tree| tree.additions.schedule.as_mut().unwrap().of_step.clear(),
        Objection::Unchecked,
    );
}

#[test]
fn a_question_that_rustc_is_not_asked() {
    let forget = |tree: &mut Tree| drop(tree.additions.provisos.pop_first());
    check(
        "",
        "let s = gpu.stream(); s.fill(&mut state.a, 1); s.fill(&mut state.b, 1);",
        forget,
        Objection::OpenFault,
    );
    check(
        "",
        "let s = gpu.stream(); let mut z = gpu.alloc(1); s.launch(k(&mut z), 1);",
        forget,
        Objection::OpenFault,
    );
}

#[test]
fn unwritten_memory_that_is_not_zeroed() {
    for body in [
        "let s = gpu.stream(); let mut z = gpu.alloc(1); swap(x, &mut z); s.fill(&mut x, 1);",
        "let s = gpu.stream(); let mut z = gpu.alloc(1); s.run(state.forward(gpu, &mut z));",
    ] {
        check("", body, |tree| tree.additions.zeroed.clear(), Objection::OpenFault);
    }
}

#[test]
fn a_missing_flush_guard_exposure_or_finish() {
    check("", DOWNLOAD, without(|act| *act == Act::Flush), Objection::MissingAct);
    check("", DOWNLOAD, without(|act| matches!(act, Act::Guard(_))), Objection::MissingAct);
    check("", DOWNLOAD, without(|act| *act == Act::Finish), Objection::MissingAct);
    let body = "let s = gpu.stream(); s.fill(&mut x, 1); keep(x);";
    check("", body, without(|act| *act == Act::Expose), Objection::MissingAct);
}

#[test]
fn a_call_that_finishes_early_or_a_guard_that_is_disarmed_too_soon() {
    check(
        "",
        DOWNLOAD,
        |tree| tree.additions.gaps[tree.body.entry.gap.0].push(Act::Finish),
        Objection::MisplacedAct,
    );
    let reverse = |tree: &mut Tree| tree.additions.gaps.iter_mut().for_each(|acts| acts.reverse());
    check("", &format!("{{ {DOWNLOAD} }}"), reverse, Objection::MisplacedAct);
}

#[test]
fn code_that_names_a_buffer_unseen() {
    let body = format!("{DOWNLOAD} show(1);");
    check("", &body, |tree| host(tree, 5).code = host(tree, 4).code.clone(), Objection::HiddenUse);
    check("", &body, |tree| step(tree, 2).code = host(tree, 4).code.clone(), Objection::HiddenUse);
}

#[test]
fn a_body_for_the_device_with_an_effect() {
    const BODY: &str = "let s = gpu.stream(); while s.test(&x) { s.fill(&mut y, state.a * 2); }";
    fn body(tree: &mut Tree) -> &mut Block {
        let Expr::DeviceTest(test) = statement(&mut tree.body, 1) else { panic!("not a test") };
        &mut test.body
    }
    let flush = |tree: &mut Tree| {
        let gap = body(tree).close;
        tree.additions.gaps[gap.0].push(Act::Flush);
    };
    check("", BODY, flush, Objection::EffectOnDevice);
    let unconfirm = |tree: &mut Tree| {
        let Expr::Command(command) = statement(body(tree), 0) else { panic!("not a command") };
        let Command::Step(step) = &mut **command else { panic!("not a step") };
        let Argument::Value { value: Expr::Host(value), .. } = &mut step.arguments[1] else {
            panic!("not a value")
        };
        value.is_inert = false;
    };
    check("", BODY, unconfirm, Objection::EffectOnDevice);
}
