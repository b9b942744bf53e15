//! The writes of the engine that led to a change, back to the last change from outside.

use std::sync::Arc;

use crate::model::{Digest, ObjectRef};

/// How many writes are remembered. A longer circle is only noticed by its depth.
const MAX_HOPS: usize = 128;
const MAX_NAMED: usize = 5;
/// What it adds to a parent's score to write an object again as a result of having written it.
pub const REPEAT: u32 = 10;

/// How much one writer has had to do with a chain.
#[derive(Clone, Copy, Debug, Default)]
struct Score {
    for_new_objects: u32,
    for_repeats: u32,
}

#[derive(Debug)]
pub struct Write {
    pub writer: Digest,
    pub definition: Arc<str>,
    pub object: ObjectRef,
}

#[derive(Debug)]
struct Hop {
    write: Write,
    score: Score,
    is_writers_first: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The latest last.
    hops: Arc<[Arc<Hop>]>,
    pub depth: u32,
}

impl Lineage {
    /// `price` is what the write adds to the score if its object is new to the chain.
    pub fn then(&self, write: Write, price: u32) -> Self {
        let earlier = self.score(write.writer);
        let mut score = earlier.unwrap_or_default();
        if self.hops.iter().any(|hop| hop.write.writer == write.writer && hop.write.object == write.object) {
            score.for_repeats = score.for_repeats.saturating_add(REPEAT);
        } else {
            score.for_new_objects = score.for_new_objects.saturating_add(price);
        }
        let hop = Hop { write, score, is_writers_first: earlier.is_none() };
        let kept = &self.hops[self.hops.len().saturating_sub(MAX_HOPS - 1)..];
        Self { hops: kept.iter().cloned().chain([Arc::new(hop)]).collect(), depth: self.depth.saturating_add(1) }
    }

    /// The writer's last write, and all that followed it.
    fn since(&self, writer: Digest) -> Option<&[Arc<Hop>]> {
        Some(&self.hops[self.hops.iter().rposition(|hop| hop.write.writer == writer)?..])
    }

    /// A round that takes in a new parent is progress, as when a rollout hands the turn from one to the next.
    fn score(&self, writer: Digest) -> Option<Score> {
        let (own, others) = self.since(writer)?.split_first()?;
        let has_progressed = others.iter().any(|hop| hop.is_writers_first);
        Some(if has_progressed { Score { for_repeats: 0, ..own.score } } else { own.score })
    }

    pub fn score_of(&self, writer: Digest) -> u32 {
        self.score(writer).map_or(0, |score| score.for_new_objects.saturating_add(score.for_repeats))
    }

    pub fn last_object_of(&self, writer: Digest) -> Option<&ObjectRef> {
        Some(&self.since(writer)?.first()?.write.object)
    }

    /// Names the writes since this parent's last.
    pub fn describe(&self, parent: Digest) -> String {
        let circle = self.since(parent).unwrap_or(&self.hops);
        let writes = circle.iter().take(MAX_NAMED).map(|hop| &hop.write);
        let mut names: Vec<_> = writes.map(|write| format!("{} (by {})", write.object, write.definition)).collect();
        names.extend((circle.len() > MAX_NAMED).then(|| "more".to_owned()));
        format!(
            "a loop: each of these writes calls for the next, and the last for the first again: {}; this parent is \
             slowed to one round a minute",
            names.join(" -> ")
        )
    }
}
