//! What becomes of a panic. Work that serves one parent, definition or watch is begun again, and a panic anywhere else
//! ends the process. So no task, not even a library's, can die unnoticed.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;

use super::{Stats, backoff};

tokio::task_local! {
    /// Set while something is there to catch a panic.
    static IS_CAUGHT: ();
}

#[derive(Clone, Copy)]
pub enum Task {
    Watch,
    Definition,
    Dispatcher,
}

impl Task {
    fn name(self) -> &'static str {
        match self {
            Self::Watch => "watch",
            Self::Definition => "definition",
            Self::Dispatcher => "dispatcher",
        }
    }
}

/// A crash is safe at any point, and a standby or a restart then takes over.
pub fn exit_on_uncaught_panic() {
    std::panic::set_hook(Box::new(|panic| {
        // The message may quote an object, and so a Secret.
        let place = panic.location().map(ToString::to_string);
        if IS_CAUGHT.try_with(|()| ()).is_ok() {
            tracing::error!(place, "a task panicked; please report this");
        } else {
            tracing::error!(place, "the engine panicked and exits; please report this");
            std::process::exit(1);
        }
    }));
}

/// `None` if the work panicked.
pub async fn caught<T>(work: impl Future<Output = T>) -> Option<T> {
    IS_CAUGHT.scope((), AssertUnwindSafe(work).catch_unwind()).await.ok()
}

/// The same for work that does not wait. Another thread takes over the other tasks meanwhile.
pub fn caught_aside<T>(work: impl FnOnce() -> T) -> Option<T> {
    tokio::task::block_in_place(|| IS_CAUGHT.sync_scope((), || std::panic::catch_unwind(AssertUnwindSafe(work)).ok()))
}

/// Runs the work to its end, and starts it anew after each panic.
pub async fn restarting<F: Future<Output = ()>>(task: Task, stats: Stats, mut start: impl FnMut() -> F) {
    // An alert on an increase would miss the first panic if the series began with it.
    let restarts = stats.restarts.get_or_create(&[("task", task.name())]).clone();
    for panics in 1.. {
        if caught(open_to_faults(task, start())).await.is_some() {
            return;
        }
        restarts.inc();
        tokio::time::sleep(backoff(Duration::from_millis(200), Duration::from_secs(60), panics)).await;
    }
}

/// Lets the project's own tests break a task, with a file in the directory that this variable names: `panic-TASK`, or
/// `freeze-TASK`, which holds the thread until it is removed. A build without the sandbox has no such door.
pub async fn open_to_faults<T>(task: Task, work: impl Future<Output = T>) -> T {
    const POLL: Duration = Duration::from_millis(50);
    let directory = std::env::var_os("EVENKEEL_TEST_FAULTS").filter(|_| cfg!(feature = "sandbox"));
    let mut work = std::pin::pin!(work);
    let Some(directory) = directory.map(std::path::PathBuf::from) else { return work.await };
    let file = |fault: &str| directory.join(format!("{fault}-{}", task.name()));
    loop {
        if let Ok(outcome) = tokio::time::timeout(POLL, &mut work).await {
            return outcome;
        }
        assert!(std::fs::remove_file(file("panic")).is_err(), "a test asked for this panic");
        while file("freeze").exists() {
            std::thread::sleep(POLL);
        }
    }
}
