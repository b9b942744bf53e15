//! What each definition has to itself, so that no other can use it up.

use tokio::sync::Notify;

use super::{limiter::Limiter, repeats::Repeats, threads::Lane};
use crate::model::Digest;

pub struct Share {
    /// Its name in the queue.
    pub group: Digest,
    pub lane: Lane,
    pub events: Limiter,
    pub warnings: Repeats,
    /// Tells its governor that a parent has had a pass, or has gone.
    pub counted: Notify,
}

impl Share {
    pub fn of(definition: &str) -> Self {
        Self {
            group: Digest::of(&definition),
            lane: Lane::default(),
            events: Limiter::default(),
            warnings: Repeats::default(),
            counted: Notify::new(),
        }
    }
}
