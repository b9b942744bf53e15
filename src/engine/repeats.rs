//! Keeps the server's warnings from flooding the log.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::limiter::Limiter;
use crate::model::Digest;

const SAID_FOR: Duration = Duration::from_secs(3600);

/// What one definition has logged lately. A text that names its object is new every time, so there is a limit on the
/// rate as well, which also bounds what is remembered.
#[derive(Default)]
pub struct Repeats {
    said: Mutex<HashMap<Digest, Instant>>,
    limiter: Limiter,
}

impl Repeats {
    pub fn is_worth_saying(&self, what: Digest, now: Instant) -> bool {
        let (mut said, is_recent) = (self.said.lock(), |at: &Instant| now < *at + SAID_FOR);
        if said.get(&what).is_some_and(is_recent) || !self.limiter.allows(now) {
            return false;
        }
        said.retain(|_, at| is_recent(at));
        said.insert(what, now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_text_is_said_once_an_hour_and_many_take_bounded_memory() {
        let (same, distinct, start) = (Repeats::default(), Repeats::default(), Instant::now());
        let moments = || (0..10_000).map(|second| (second, start + Duration::from_secs(second)));
        assert_eq!(moments().filter(|(_, now)| same.is_worth_saying(Digest::default(), *now)).count(), 3);
        assert_eq!(moments().filter(|(number, _)| distinct.is_worth_saying(Digest::of(number), start)).count(), 25);
        assert!(distinct.is_worth_saying(Digest::of(&9_999), start + SAID_FOR));
        assert_eq!(distinct.said.lock().len(), 1);
    }
}
