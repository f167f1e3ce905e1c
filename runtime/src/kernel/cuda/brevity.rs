//! Whether a thread of a kernel ends within microseconds, whatever its arguments and its data.

use gpu_pipeline_ir::{For, Kernel, Statement};

/// The most statements that a brief thread runs.
const MOST_STATEMENTS: u128 = 1000;

pub(super) fn is_brief(kernel: &Kernel) -> bool {
    most_statements(kernel, &kernel.body).is_some()
}

/// Nothing if there may be too many.
fn most_statements(kernel: &Kernel, body: &[Statement]) -> Option<u128> {
    let mut total = 0;
    for statement in body {
        let trips = match statement {
            Statement::Loop(..) => return None,
            Statement::For(For { start, end, .. }) => {
                kernel.integer(*end)?.abs_diff(kernel.integer(*start)?).min(MOST_STATEMENTS) + 1
            }
            _ => 1,
        };
        let inner = statement.bodies().map(|inner| most_statements(kernel, inner));
        total += 1 + trips * inner.sum::<Option<u128>>()?;
    }
    (total <= MOST_STATEMENTS).then_some(total)
}
