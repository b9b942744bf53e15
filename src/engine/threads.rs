//! Keeps long work from holding up the rest.
//!
//! The engine runs on one thread: a usual plan takes less CPU than waking a second thread for it does. Long plans leave
//! that thread, and the election never runs on it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::{Semaphore, SemaphorePermit},
};

const LONG: Duration = Duration::from_millis(5);
/// For one definition. Each plan may hold large values, so more cores than this stay unused.
const MAX_LONG_PLANS: usize = 4;

/// The turns for long plans that any definition may use beside its own.
pub struct Planners(Semaphore);

/// A definition's own turn. A plan cannot be interrupted, so waiting for another definition's could take seconds. The
/// operating system shares the cores between those that run.
pub struct Lane(Semaphore);

impl Default for Lane {
    fn default() -> Self {
        Self(Semaphore::new(1))
    }
}

/// The right to run one long plan.
pub struct Turn<'a> {
    _permit: Option<SemaphorePermit<'a>>,
}

impl Planners {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
        Self(Semaphore::new(cores.min(MAX_LONG_PLANS) - 1))
    }

    pub async fn turn<'a>(&'a self, own: &'a Lane) -> Turn<'a> {
        let permit = tokio::select! {
            biased;
            own = own.0.acquire() => own,
            spare = self.0.acquire() => spare,
        };
        Turn { _permit: permit.ok() }
    }
}

impl Turn<'_> {
    /// Another thread takes over the other tasks meanwhile.
    pub fn run<T>(self, plan: impl FnOnce() -> T) -> T {
        tokio::task::block_in_place(plan)
    }
}

/// The outcome of the work, and whether it was long.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let started = cpu_time();
    (work(), cpu_time().saturating_sub(started) > LONG)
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
    async fn other_tasks_run_during_a_long_plan() {
        let heard = tokio::spawn(async {
            let (planners, (tell, hear)) = (Planners::new(), std::sync::mpsc::channel());
            let lane = Lane::default();
            let turn = planners.turn(&lane).await;
            tokio::spawn(async move { tell.send(()) });
            turn.run(|| hear.recv_timeout(Duration::from_secs(20)))
        });
        assert_eq!(heard.await.unwrap(), Ok(()));
    }

    #[test]
    fn a_definition_that_holds_every_turn_it_can_get_leaves_another_its_own() {
        use futures::FutureExt;
        let (planners, greedy, other) = (Planners::new(), Lane::default(), Lane::default());
        let held: Vec<_> = std::iter::from_fn(|| planners.turn(&greedy).now_or_never()).collect();
        assert!((1..=MAX_LONG_PLANS).contains(&held.len()));
        assert!(planners.turn(&other).now_or_never().is_some());
    }
}
