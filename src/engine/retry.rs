//! The one place where a failure becomes a delay.

use std::time::Duration;

use crate::{
    cluster::backoff,
    model::{Cause, Failure},
};

/// A step of a definition's start that failed, and is tried again.
pub struct Setback {
    pub step: String,
    pub failure: Failure,
}

pub fn during(step: impl Into<String>) -> impl FnOnce(Failure) -> Setback {
    |failure| Setback { step: step.into(), failure }
}

pub async fn sleep_until(deadline: Option<tokio::time::Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// `failures` counts this one too.
pub fn delay(failure: &Failure, failures: u32) -> Duration {
    const MINUTE: Duration = Duration::from_secs(60);
    match failure.cause {
        // A fresh read nearly always settles these.
        Cause::Conflict | Cause::NotFound => backoff(Duration::from_millis(5), MINUTE, failures),
        _ if failure.is_final() => backoff(Duration::from_secs(5), 5 * MINUTE, failures),
        // The engine watches neither roles nor quotas, so only trying shows that the way is free.
        Cause::Forbidden => backoff(Duration::from_millis(500), MINUTE / 2, failures),
        _ => backoff(Duration::from_millis(200), MINUTE, failures) + failure.retry_after(),
    }
}
