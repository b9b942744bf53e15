//! Warning Events, for what a parent's status cannot say.

use k8s_openapi::api::core::v1::Event;
use serde_json::json;
use tokio::time::Instant;

use super::{share::Share, shared::Shared};
use crate::{
    cluster::Write,
    model::{Digest, Failure, Object, builtin, names, time},
};

/// The Event's name follows from what it says, so a restart does not repeat it. One over the limit is only logged.
pub async fn warn(
    shared: &Shared,
    share: &Share,
    definition: &str,
    parent: &Object,
    reason: &str,
    message: &str,
) -> Result<(), Failure> {
    if !share.events.allows(Instant::now()) {
        return Ok(());
    }
    let (api, kind) = (&shared.connection.api, builtin::of::<Event>());
    let name = format!("evenkeel.{}", Digest::of(&(definition, parent.uid(), reason, message)));
    let event = kind.object(Some(parent.namespace().unwrap_or("default")), &name);
    if api.get(&kind, &event).await?.is_some() {
        return Ok(());
    }
    let now = time::format(jiff::Timestamp::now());
    let body = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "labels": {names::DEFINITION_LABEL: names::Slug::new(definition).as_str()}},
        "involvedObject": {
            "apiVersion": parent["apiVersion"],
            "kind": parent["kind"],
            "namespace": parent.namespace(),
            "name": parent.name(),
            "uid": parent.uid(),
        },
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": names::MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    api.write(&kind, &event, names::MANAGER, Write::Post(&body)).await.map(drop)
}
