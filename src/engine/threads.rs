//! Keeps long work from holding up the rest.
//!
//! The engine runs on one thread: a usual plan takes less CPU than waking a second thread for it does. Long plans leave
//! that thread, and the election never runs on it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::{Semaphore, SemaphorePermit},
};

const LONG: Duration = Duration::from_millis(5);
/// Each plan may hold large values, so more cores than this stay unused.
const MAX_LONG_PLANS: usize = 4;

/// Whether the last plan, of a parent or of a definition, was long.
#[derive(Default)]
pub struct Pace(AtomicBool);

pub struct Planners(Semaphore);

/// The right to run one plan.
pub struct Turn<'a>(Option<SemaphorePermit<'a>>);

impl Planners {
    pub fn new() -> Self {
        Self(Semaphore::new(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_LONG_PLANS))))
    }

    pub async fn turn(&self, paces: [&Pace; 2]) -> Turn<'_> {
        let expects_long = paces.iter().any(|pace| pace.0.load(Ordering::Relaxed));
        Turn(if expects_long { self.0.acquire().await.ok() } else { None })
    }
}

impl Turn<'_> {
    pub fn run<T>(self, paces: [&Pace; 2], plan: impl FnOnce() -> T) -> T {
        let started = cpu_time();
        let outcome = if self.0.is_some() { tokio::task::block_in_place(plan) } else { plan() };
        let was_long = cpu_time().saturating_sub(started) > LONG;
        paces.iter().for_each(|pace| pace.0.store(was_long, Ordering::Relaxed));
        outcome
    }
}

/// Of this thread. On a busy node, the time that has passed says little about a plan.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// A runtime with a thread of its own. Unlike a bare one, it may be dropped in a task.
pub struct Aside {
    runtime: Option<Runtime>,
    pub handle: Handle,
}

impl Aside {
    pub fn start() -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Aside {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_during_a_plan_that_follows_a_long_one() {
        let heard = tokio::spawn(async {
            let (planners, definition, [first, second]) = (Planners::new(), Pace::default(), Default::default());
            let paces = [&definition, &first];
            planners.turn(paces).await.run(paces, || {
                let started = cpu_time();
                while cpu_time() < started + 2 * LONG {}
            });
            let (paces, (tell, hear)) = ([&definition, &second], std::sync::mpsc::channel());
            let turn = planners.turn(paces).await;
            tokio::spawn(async move { tell.send(()) });
            turn.run(paces, || hear.recv_timeout(Duration::from_secs(20)))
        });
        assert_eq!(heard.await.unwrap(), Ok(()));
    }
}
