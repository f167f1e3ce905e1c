//! Segments as part of a graph that the caller is capturing.
//!
//! Their nodes go straight into that graph, and no stream of the lane takes part. So the lane's
//! events are never captured ones, and what the lane believes to have finished stays true.

use super::blueprint::Blueprint;
use super::instance::{Instance, Launcher};
use crate::backend::cuda::command::{Action, Command, Commands, Fit};
use crate::backend::cuda::driver::sys;
use crate::backend::cuda::handles::Cell;
use crate::backend::cuda::issue::Issuer;
use crate::backend::cuda::outside::{Frontier, keep_with_graph};
use crate::base::error::{Error, ErrorKind, Result};

/// Adds all of the commands to the graph that `stream` is capturing, after all that it has so far.
pub(in crate::backend::cuda) fn add_to_capture(
    stream: sys::CUstream,
    commands: &mut Commands,
    issuer: &mut Issuer,
) -> Result<()> {
    // The innermost obstacle is the one to name, and it comes after its test.
    if let Some(command) = commands.list.iter().rfind(|it| is_obstacle(it.action)) {
        return Err(obstacle(command));
    }
    for command in &mut commands.list {
        if let Action::Test(test) = &mut command.action {
            // An unrolled loop would share the lane's latch with pipelines that run beside it.
            (test.trips, test.first_latches, test.counter) = (1, false, 0);
        }
    }
    // A graph cannot wait for work outside it, so the host does.
    for stream in issuer.queues.indices() {
        issuer.sync(stream)?;
    }
    commands.awaits.iter().flatten().try_for_each(|(_, fence)| fence.wait())?;
    let is_member = |&index: &usize| !matches!(commands.list[index].action, Action::WaitEarlier);
    let run: Vec<_> = commands.outermost(0..commands.list.len()).filter(is_member).collect();
    let blueprint = Blueprint::of(commands, &run);
    if blueprint.nodes.is_empty() {
        return Ok(());
    }
    let Frontier { graph, nodes } = Frontier::expect(stream)?;
    let cell = Cell::on_device(issuer.context)?;
    let reporter = issuer.reporting.in_capture(&cell);
    keep_with_graph(graph, Box::new(cell))?;
    let mut builder = Instance::empty(issuer.context, Launcher::User(reporter), false);
    let entry = builder.add_reset(graph, nodes, commands)?;
    Frontier::advance(stream, &mut builder.add_nodes(graph, &entry, &blueprint, commands, issuer)?)
}

fn is_obstacle(action: Action) -> bool {
    action.fit() == Fit::Never || matches!(action, Action::Timestamp(_))
}

fn obstacle(command: &Command) -> Error {
    let reason = match command.action {
        Action::Call(call) => format!("`{}` is not declared `capture`", call.function.name),
        Action::Test(_) => "this driver cannot run the test on the device".to_owned(),
        Action::Timestamp(_) => "a timestamp stands for one moment".to_owned(),
        Action::Memset(_) => "a fill needs NVRTC to be part of a graph".to_owned(),
        _ => "it uses ordinary host memory".to_owned(),
    };
    let message = format!(
        "this step cannot join the graph that the caller's stream is capturing: {reason}; run it \
         outside the capture"
    );
    Error::new(ErrorKind::Argument, message).at(command.site)
}
