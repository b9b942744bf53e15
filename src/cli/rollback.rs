use serde_json::json;

use super::{Outcome, exit_code, output, status};
use crate::{
    cluster::{Connection, Target, Write},
    engine::{
        ledger,
        standing::{Phase, ROLLBACK_KEY, Rollout, Standing},
    },
    model::names::{self, Slug},
};

#[derive(clap::Args)]
#[command(after_help = "The spec is not edited. The definition is Stalled until the spec is reverted or edited again.")]
pub struct Args {
    /// The definition's name
    name: String,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { name, target }: Args) -> Outcome {
    let connection = Connection::open(&target).await?;
    let definition = status::find(&connection, &name).await?;
    let Standing { rollout: Some(rollout), revisions: Some(revisions), .. } = &definition.standing else {
        return Err(format!("{name} has no open rollout").into());
    };
    let Rollout { revision, id, phase, .. } = rollout;
    let why_not = match phase {
        Phase::Planning | Phase::Progressing | Phase::AwaitingApproval | Phase::Halted => None,
        Phase::Refused if rollout.moved > 0 => None,
        Phase::Refused => Some("was refused, so no parent has moved"),
        Phase::RolledBack => Some("is rolled back already"),
        Phase::Complete => Some("is complete; to undo it, revert the spec"),
    };
    if let Some(why) = why_not {
        return Err(format!("{name} has no open rollout: that of {revision} {why}").into());
    }
    let namespace = definition.found_in.as_ref().unwrap_or(&revisions.namespace);
    let state = ledger::kind().object(Some(namespace), &Slug::new(&name).state());
    let patch = json!({"data": {ROLLBACK_KEY: id}});
    let written = connection.api.write(&ledger::kind(), &state, names::COMMAND_MANAGER, Write::Patch(&patch)).await;
    written.map_err(|failure| format!("cannot put the request in {state}: {failure}"))?;
    let done = format!("{name}: asked the engine to roll back from {revision} to {}", revisions.stable);
    output::styled(&(output::plain(done) + "\n")).and(exit_code(true))
}
