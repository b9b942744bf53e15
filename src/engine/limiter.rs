//! Limits the rate of Events, and of logged warnings.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The limit for each definition: one a second, after a burst of 25, which is also client-go's burst.
const SPACING: Duration = Duration::from_secs(1);
const BURST: u32 = 25;

/// When the Events so far would have ended, had they been evenly spaced.
#[derive(Default)]
pub struct Limiter(Mutex<Option<Instant>>);

impl Limiter {
    pub fn allows(&self, now: Instant) -> bool {
        let mut clock = self.0.lock();
        let next = clock.map_or(now, |clock| clock.max(now)) + SPACING;
        let allowed = next <= now + SPACING * BURST;
        *clock = if allowed { Some(next) } else { *clock };
        allowed
    }

    /// Takes the next free moment, however far off that is.
    pub fn reserve(&self, now: Instant) -> Instant {
        let mut clock = self.0.lock();
        let next = clock.map_or(now, |clock| clock.max(now)) + SPACING;
        *clock = Some(next);
        now + (next - now).saturating_sub(SPACING * BURST)
    }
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
