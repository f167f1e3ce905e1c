//! Finds a kernel's counter: the one element that all of its threads add to, as when they append to a list.
//!
//! The device serves additions to one address in turn, about one a nanosecond, which is most of the time
//! of such a kernel. So the threads of a block add up their amounts first, and one of them makes the
//! addition for all. `gather.cuh` has the code.

use gpu_pipeline_ir::{Atomic, Kernel, Op, Scalar, Statement, Type, Value};

/// The addition that a block's threads can make together.
///
/// Each thread makes it at most once. The kernel has no other atomic and no fence, so nothing can tell
/// which thread has made it. One whose threads cooperate is taken to have seen to this itself.
pub(super) fn counter(kernel: &Kernel) -> Option<Value> {
    let cooperates = kernel.any(&kernel.body, &|it| {
        matches!(it.op, Op::Fence | Op::Barrier | Op::Warp(_) | Op::Shared(_) | Op::DynamicShared)
    });
    let mut atomics = Vec::new();
    collect_atomics(kernel, &kernel.body, false, &mut atomics);
    let [(addition, false)] = atomics[..] else { return None };
    let instruction = &kernel[addition];
    let is_counter = instruction.op == Op::Atomic(Atomic::Add)
        && matches!(instruction.ty, Type::Scalar(Scalar::U32 | Scalar::I32))
        && is_fixed_element(kernel, instruction.operands[0]);
    (is_counter && !cooperates).then_some(addition)
}

/// Each comes with whether it is in a loop.
fn collect_atomics(
    kernel: &Kernel,
    body: &[Statement],
    is_in_loop: bool,
    found: &mut Vec<(Value, bool)>,
) {
    for statement in body {
        if let Statement::Run(value) = *statement
            && let Op::Atomic(_) = kernel[value].op
        {
            found.push((value, is_in_loop));
        }
        let is_in_loop = is_in_loop || matches!(statement, Statement::Loop(..) | Statement::For(_));
        statement.bodies().for_each(|inner| collect_atomics(kernel, inner, is_in_loop, found));
    }
}

/// Whether a reference is to a parameter's element whose index is a constant.
fn is_fixed_element(kernel: &Kernel, reference: Value) -> bool {
    let (op, operands) = (&kernel[reference].op, &kernel[reference].operands);
    *op == Op::Element
        && matches!(kernel[operands[0]].op, Op::Parameter(_))
        && kernel.integer(operands[1]).is_some()
}
