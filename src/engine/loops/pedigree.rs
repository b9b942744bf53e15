//! The ancestors of a parent that the engine itself made.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::Digest;

/// So many levels of parents under one definition are a tree, however wide.
const FREE_LEVELS: u32 = 5;
/// Each deeper parent costs its family this much time for each of its ancestors.
const COST: Duration = Duration::from_millis(250);
const MAX_COST: Duration = Duration::from_secs(60);
/// How far a family may be ahead of its time. It pays for a line of 50 parents, or for 280 on the sixth level.
const CREDIT: Duration = Duration::from_secs(350);

#[derive(Clone)]
pub struct Pedigree {
    /// The ancestor that the engine did not make.
    pub founder: Digest,
    /// How many of the line, this parent included, belong to each definition.
    levels: BTreeMap<Arc<str>, u32>,
    /// When the family will have paid for all its members.
    paid_at: Arc<Mutex<Instant>>,
}

impl Pedigree {
    pub fn founded_by(founder: Digest, definition: &Arc<str>, now: Instant) -> Self {
        Self { founder, levels: [(definition.clone(), 1)].into(), paid_at: Arc::new(Mutex::new(now)) }
    }

    /// That of a parent which this one has made, and until when it must wait for its first pass.
    pub fn offspring(&self, definition: &Arc<str>, now: Instant) -> (Self, Option<Instant>) {
        let (mut next, ancestors) = (self.clone(), self.levels.values().sum::<u32>());
        let levels = next.levels.entry(definition.clone()).or_default();
        *levels += 1;
        if *levels <= FREE_LEVELS {
            return (next, None);
        }
        let mut paid_at = self.paid_at.lock();
        *paid_at = now.max(*paid_at) + MAX_COST.min(COST * ancestors);
        let debt = (*paid_at - now).checked_sub(CREDIT);
        (next, debt.map(|debt| now + debt))
    }

    pub fn describe(&self) -> String {
        let recurring = self.levels.iter().filter(|(_, levels)| **levels > 1).map(|(name, _)| &**name);
        format!(
            "a loop: the parents that this one made go on making parents, under {}; the new ones are slowed",
            recurring.collect::<Vec<_>>().join(" and ")
        )
    }
}
