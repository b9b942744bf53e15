//! The budget and the clock of one plan's templates.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use jiff::Timestamp;
use minijinja::{Error, ErrorKind, State};
use parking_lot::Mutex;

use super::Fault;

/// The work that one parent's templates may do in one plan, in steps or 64-byte pieces of data.
const MAX_WORK: u64 = 20_000_000;

/// What all evaluations of one plan share: the time, the next wake-up and the work done.
#[derive(Debug)]
pub struct Run {
    pub now: Timestamp,
    wake: Mutex<Option<Timestamp>>,
    work: AtomicU64,
    limit: u64,
}

impl minijinja::value::Object for Run {}

impl Run {
    pub fn new(now: Timestamp) -> Arc<Self> {
        Self::with_limit(now, MAX_WORK)
    }

    pub fn with_limit(now: Timestamp, limit: u64) -> Arc<Self> {
        Arc::new(Self { now, wake: Mutex::new(None), work: AtomicU64::new(0), limit })
    }

    pub fn is_spent(&self) -> bool {
        self.work() > self.limit
    }

    pub fn work(&self) -> u64 {
        self.work.load(Ordering::Relaxed)
    }

    /// Notes a moment at which a result changes with time alone.
    pub fn wake_at(&self, moment: Timestamp) {
        let mut wake = self.wake.lock();
        *wake = Some(wake.map_or(moment, |earlier| earlier.min(moment)));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        *self.wake.lock()
    }

    pub fn charge(&self, work: u64) -> Result<(), Fault> {
        if self.work.fetch_add(work, Ordering::Relaxed) + work > self.limit {
            return Err(Fault::Invalid(format!(
                "the templates exceed the limit of {} steps for one parent",
                self.limit
            )));
        }
        Ok(())
    }
}

pub fn run(state: &State) -> Result<Arc<Run>, Error> {
    state.lookup("_run").and_then(|run| run.downcast_object()).ok_or_else(|| Error::from(ErrorKind::InvalidOperation))
}

/// Charges for a string that a helper is about to make.
pub fn charge_text(state: &State, bytes: usize) -> Result<(), Error> {
    state.consume_fuel(bytes as u64 / 64)
}
