use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Lets writes through until a deadline. It closes by itself, so a leader that is cut off or frozen stops in time.
#[derive(Clone, Debug, Default)]
pub struct Gate(Option<Arc<Mutex<Instant>>>);

impl Gate {
    pub fn closed() -> Self {
        Self(Some(Arc::new(Mutex::new(Instant::now()))))
    }

    pub fn open_until(&self, deadline: Instant) {
        self.0.iter().for_each(|until| *until.lock() = deadline);
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.as_ref().map(|until| *until.lock())
    }

    pub fn is_open(&self) -> bool {
        self.deadline().is_none_or(|deadline| Instant::now() < deadline)
    }

    pub async fn closing(&self) {
        while self.is_open() {
            match self.deadline() {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        }
    }
}
