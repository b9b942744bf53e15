//! The writes of the engine that led to a change, back to the last change from outside.

use std::sync::Arc;

use crate::model::{Digest, ObjectRef};

/// How many writes are remembered. A longer circle is only noticed by its depth.
const MAX_HOPS: usize = 128;
const MAX_NAMED: usize = 5;
/// What it adds to a parent's score to write an object again as a result of having written it.
pub const REPEAT: u32 = 10;

#[derive(Debug)]
pub struct Hop {
    pub writer: Digest,
    pub definition: Arc<str>,
    pub object: ObjectRef,
    /// How much this writer has had to do with the chain so far.
    pub score: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The latest last.
    hops: Arc<[Arc<Hop>]>,
    pub depth: u32,
}

impl Lineage {
    /// The hop brings the score that it would add if its object were new to the chain.
    pub fn then(&self, mut hop: Hop) -> Self {
        let is_repeat = self.hops.iter().any(|earlier| earlier.writer == hop.writer && earlier.object == hop.object);
        let added = if is_repeat { REPEAT } else { hop.score };
        hop.score = self.last_of(hop.writer).map_or(0, |earlier| earlier.score).saturating_add(added);
        let kept = &self.hops[self.hops.len().saturating_sub(MAX_HOPS - 1)..];
        Self { hops: kept.iter().cloned().chain([Arc::new(hop)]).collect(), depth: self.depth.saturating_add(1) }
    }

    pub fn last_of(&self, writer: Digest) -> Option<&Hop> {
        self.hops.iter().rfind(|hop| hop.writer == writer).map(Arc::as_ref)
    }

    /// Names the writes since this parent's last.
    pub fn describe(&self, parent: Digest) -> String {
        let circle = &self.hops[self.hops.iter().rposition(|hop| hop.writer == parent).unwrap_or(0)..];
        let mut names: Vec<_> =
            circle.iter().take(MAX_NAMED).map(|hop| format!("{} (by {})", hop.object, hop.definition)).collect();
        names.extend((circle.len() > MAX_NAMED).then(|| "more".to_owned()));
        format!(
            "a loop: each of these writes calls for the next, and the last for the first again: {}; this parent is \
             slowed to one round a minute",
            names.join(" -> ")
        )
    }
}
