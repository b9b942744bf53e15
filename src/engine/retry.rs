//! The one place where a failure becomes a delay.

use std::time::Duration;

use crate::{
    cluster::backoff,
    model::{Cause, Failure},
};

/// `failures` counts this one too.
pub fn delay(failure: &Failure, failures: u32) -> Duration {
    const MINUTE: Duration = Duration::from_secs(60);
    match failure.cause {
        // A fresh read nearly always settles these.
        Cause::Conflict | Cause::NotFound => backoff(Duration::from_millis(5), MINUTE, failures),
        Cause::Throttled(asked) => backoff(Duration::from_millis(200), MINUTE, failures) + asked,
        // The fix, such as a new role, is nothing that the engine watches.
        _ if failure.needs_a_person() => backoff(Duration::from_secs(5), 5 * MINUTE, failures),
        _ => backoff(Duration::from_millis(200), MINUTE, failures),
    }
}
