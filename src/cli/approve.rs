use serde_json::json;

use super::{
    Outcome, exit_code, output,
    status::{self, Source},
};
use crate::{
    cluster::{Connection, Target, Write},
    engine::{ledger, source, standing::APPROVE_KEY},
    model::{
        ShortDigest,
        names::{self, Slug},
    },
};

#[derive(clap::Args)]
#[command(after_help = "`evenkeel status NAME` shows the hash, and what it stands for. It approves nothing later.")]
pub struct Args {
    /// The definition's name
    name: String,
    /// The hash of what waits for approval
    hash: ShortDigest,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { name, hash, target }: Args) -> Outcome {
    let (connection, hash) = (Connection::open(&target).await?, hash.to_string());
    let definition = status::find(&connection, &name).await?;
    let change = definition.standing.pending_change.as_deref().unwrap_or("a change");
    match &definition.standing.pending_approval {
        None => return Err(format!("nothing of {name} waits for approval").into()),
        // Without the right hash, so that nobody copies it unread.
        Some(pending) if *pending != hash => {
            let advice = "`evenkeel status` shows it with its hash";
            return Err(format!("{hash} is not what {name} waits for, which is: {change}; {advice}").into());
        }
        Some(_) if definition.ready.is_none() => {
            return Err(format!("{name} has been edited since it asked for {hash}; wait for its new status").into());
        }
        Some(_) => {}
    }
    let (kind, object, patch) = match definition.source {
        Source::Reconciler => {
            let kind = source::cluster::kind();
            (kind.clone(), kind.object(None, &name), json!({"metadata": {"annotations": {names::APPROVE: hash}}}))
        }
        Source::File => {
            let state = ledger::kind().object(definition.found_in.as_deref(), &Slug::new(&name).state());
            ((*ledger::kind()).clone(), state, json!({"data": {APPROVE_KEY: hash}}))
        }
    };
    let written = connection.api.write(&kind, &object, names::COMMAND_MANAGER, Write::Patch(&patch)).await;
    written.map_err(|failure| format!("cannot put the approval on {object}: {failure}"))?;
    output::styled(&(output::plain(format!("{name}: approved {hash}: {change}")) + "\n")).and(exit_code(true))
}
