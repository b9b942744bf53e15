//! Sends the planner's writes.

use crate::{
    cluster::{Answer, Api, Write},
    model::{Cause, Failure, Kind, ObjectRef},
    plan::Op,
};

/// Returns the object as it now is, or `None` if it is gone.
pub async fn perform(
    api: &Api,
    kind: &Kind,
    object: &ObjectRef,
    manager: &str,
    op: &Op,
) -> Result<Option<Answer>, Failure> {
    let write = match op {
        Op::Create(body) | Op::Apply(body) => Write::Apply(body),
        Op::Amend(patch) => Write::Patch(patch),
        Op::Status(patch) => Write::PatchStatus(patch),
        Op::Delete { uid, resource_version, foreground } => {
            Write::Delete { uid: Some(uid), resource_version: resource_version.as_deref(), foreground: *foreground }
        }
        Op::Replace { body, uid } => {
            // The name is checked last, so "already exists" means that all else about the new object is valid.
            match api.dry().write(kind, object, manager, Write::Post(body)).await {
                Err(failure) if failure.cause != Cause::Conflict || !failure.message.contains("already exists") => {
                    return Err(failure);
                }
                _ => Write::Delete { uid: Some(uid), resource_version: None, foreground: false },
            }
        }
    };
    api.write(kind, object, manager, write).await
}
