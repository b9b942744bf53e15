//! Warning Events, for what a parent's status cannot say.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::Shared;
use crate::{
    cluster::Write,
    model::{Digest, Failure, Object, builtin, names, time},
};

/// The limit for the whole process: one a second, after a burst of 25, which is also client-go's burst.
const SPACING: Duration = Duration::from_secs(1);
const BURST: u32 = 25;

/// When the Events so far would have ended, had they been evenly spaced.
#[derive(Default)]
pub struct Limiter(Mutex<Option<Instant>>);

impl Limiter {
    fn allows(&self, now: Instant) -> bool {
        let mut clock = self.0.lock();
        let next = clock.map_or(now, |clock| clock.max(now)) + SPACING;
        let allowed = next <= now + SPACING * BURST;
        *clock = if allowed { Some(next) } else { *clock };
        allowed
    }
}

/// The Event's name follows from what it says, so a restart does not repeat it. One over the limit is only logged.
pub async fn warn(
    shared: &Shared,
    definition: &str,
    parent: &Object,
    reason: &str,
    message: &str,
) -> Result<(), Failure> {
    if !shared.event_limiter.allows(Instant::now()) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_one_a_second() {
        let (limiter, now) = (Limiter::default(), Instant::now());
        assert_eq!((0..100).filter(|_| limiter.allows(now)).count(), 25);
        assert_eq!((0..100).filter(|_| limiter.allows(now + 3 * SPACING)).count(), 3);
    }
}
