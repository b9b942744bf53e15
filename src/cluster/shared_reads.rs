//! Lets callers that need the same fresh read at the same time share one request.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

/// The last answer, and the turn at which its request began.
type Slot<T> = tokio::sync::Mutex<Option<(u64, T)>>;

pub struct SharedReads<K, T> {
    slots: Mutex<HashMap<K, Weak<Slot<T>>>>,
    turns: AtomicU64,
}

impl<K, T> Default for SharedReads<K, T> {
    fn default() -> Self {
        Self { slots: Mutex::default(), turns: AtomicU64::new(0) }
    }
}

impl<K: Eq + Hash, T: Clone> SharedReads<K, T> {
    /// The answer to a request that began after this call. One that was already under way may be out of date, so those
    /// who arrive meanwhile share the next.
    pub async fn read(&self, key: K, request: impl Future<Output = T>) -> T {
        let asked = self.turns.fetch_add(1, Ordering::Relaxed);
        let slot = {
            let mut slots = self.slots.lock();
            slots.retain(|_, slot| slot.strong_count() > 0);
            slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let slot = Arc::default();
                slots.insert(key, Arc::downgrade(&slot));
                slot
            })
        };
        let mut last = slot.lock().await;
        match &*last {
            Some((began, answer)) if *began > asked => answer.clone(),
            _ => {
                let began = self.turns.fetch_add(1, Ordering::Relaxed);
                last.insert((began, request.await)).1.clone()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_arrive_during_a_request_share_the_next_one() {
        let (reads, requests) = (SharedReads::default(), AtomicU64::new(0));
        let request = || async {
            let number = requests.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
            number
        };
        assert_eq!(futures::future::join_all((0..4).map(|_| reads.read("key", request()))).await, [0, 1, 1, 1]);
        assert_eq!(reads.read("key", request()).await, 2);
    }
}
