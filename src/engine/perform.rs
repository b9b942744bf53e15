//! Sends the planner's requests.

use serde_json::Value;

use crate::{
    cluster::{Answer, Api, Write},
    model::{Failure, Kind, ObjectRef},
    plan::{Action, Op, Repair, Request, Target, Trial},
};

/// Returns the object as it now is, or `None` if it is gone. A trial says nothing about the object.
pub async fn perform(api: &Api, action: &Action) -> Result<Option<Answer>, Failure> {
    let Target { kind, object, manager, .. } = action.target();
    match action.request() {
        Request::Write(op) => write(api, kind, object, manager, op).await,
        Request::Delete(deletion) => {
            let (uid, resource_version) = (Some(deletion.uid()), Some(deletion.resource_version()));
            let delete = Write::Delete { uid, resource_version, propagation: deletion.propagation() };
            api.write(kind, object, manager, delete).await
        }
    }
}

pub async fn write(
    api: &Api,
    kind: &Kind,
    object: &ObjectRef,
    manager: &str,
    op: &Op,
) -> Result<Option<Answer>, Failure> {
    let write = match op {
        Op::Create(body) | Op::Apply(body) => Write::Apply(&body.open()),
        Op::Post(body) => Write::Post(body),
        Op::Amend(patch) => Write::Patch(patch),
        Op::Status(patch) | Op::TargetStatus(patch) => Write::PatchStatus(patch),
        Op::ClaimStatus(body) => Write::ApplyStatus(body),
        Op::Repair(repair) => Write::Patch(&narrow_down(&api.dry(), kind, object, manager, repair).await?),
        Op::Trial(trial) => return try_out(&api.dry(), kind, object, manager, trial).await.map(|()| None),
    };
    api.write(kind, object, manager, write).await
}

/// The patch that removes no more than the server insists on.
async fn narrow_down(
    dry: &Api,
    kind: &Kind,
    object: &ObjectRef,
    manager: &str,
    repair: &Repair,
) -> Result<Value, Failure> {
    let mut search = repair.search();
    while let Some(patch) = search.dry_run() {
        search.learn(dry.write(kind, object, manager, Write::Patch(&patch)).await.map(drop))?;
    }
    Ok(search.finish())
}

async fn try_out(dry: &Api, kind: &Kind, object: &ObjectRef, manager: &str, trial: &Trial) -> Result<(), Failure> {
    let mut outcome = dry.write(kind, object, manager, Write::Post(&trial.body)).await;
    if let Some(body) = outcome.as_ref().err().and_then(|failure| trial.second_try(failure)) {
        outcome = dry.write(kind, object, manager, Write::Post(body)).await;
    }
    outcome.err().filter(|failure| !trial.passes_despite(failure)).map_or(Ok(()), Err)
}
