//! Lets answers and events gather while parents queue, as a network card coalesces its interrupts.
//!
//! Waking for each one alone costs a context switch and cold caches. The pause is a small share of what a request takes,
//! so it cannot cost much speed, and there is none once the queue is empty.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

const MAX_PAUSE: Duration = Duration::from_millis(2);
const SHARE_OF_A_REQUEST: u32 = 8;

/// The runtime's hook is set before there is an engine, and a process has only one that uses it.
static PAUSE_NANOS: AtomicU32 = AtomicU32::new(0);

/// For the engine's thread, when it has run out of work.
pub fn pause() {
    std::thread::sleep(Duration::from_nanos(PAUSE_NANOS.load(Ordering::Relaxed).into()));
}

/// A request took this long while parents queued.
pub(super) fn follow(request: Duration) {
    PAUSE_NANOS.store((request / SHARE_OF_A_REQUEST).min(MAX_PAUSE).subsec_nanos(), Ordering::Relaxed);
}

pub(super) fn stop() {
    follow(Duration::ZERO);
}
