//! Whether the engine makes progress, for `/healthz`. Trouble that a restart cannot cure, such as a server that does not
//! answer, must not show here.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A pass that has timed out still writes its status and an Event, and each of those requests may hang.
const AFTER_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Pulse {
    reconcile_timeout: Duration,
    last: Mutex<Beat>,
}

struct Beat {
    at: Instant,
    /// Since when passes have been running without any of them ending.
    waiting_since: Option<Instant>,
}

impl Pulse {
    pub fn new(reconcile_timeout: Duration) -> Self {
        Self { reconcile_timeout, last: Mutex::new(Beat { at: Instant::now(), waiting_since: None }) }
    }

    fn patience(&self) -> Duration {
        self.reconcile_timeout.clamp(Duration::from_secs(5), Duration::from_secs(60))
    }

    /// How often the dispatcher must call [`Self::beat`].
    pub fn interval(&self) -> Duration {
        self.patience() / 5
    }

    pub fn beat(&self, at: Instant, waiting_since: Option<Instant>) {
        *self.last.lock() = Beat { at, waiting_since };
    }

    pub fn check(&self, now: Instant) -> Result<(), String> {
        let Beat { at, waiting_since } = *self.last.lock();
        match waiting_since.map(|since| now - since) {
            _ if now - at > self.patience() => Err(format!("the engine has stood still for {}s", (now - at).as_secs())),
            Some(waited) if waited > self.reconcile_timeout + AFTER_TIMEOUT => {
                Err(format!("no pass has ended for {}s", waited.as_secs()))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_fails_without_beats_and_when_passes_outlive_every_deadline() {
        let (pulse, start) = (Pulse::new(Duration::from_secs(300)), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        pulse.beat(start, None);
        assert_eq!(pulse.check(after(60)), Ok(()));
        assert_eq!(pulse.check(after(61)), Err("the engine has stood still for 61s".into()));
        pulse.beat(after(480), Some(start));
        assert_eq!(pulse.check(after(480)), Ok(()));
        assert_eq!(pulse.check(after(481)), Err("no pass has ended for 481s".into()));
    }
}
