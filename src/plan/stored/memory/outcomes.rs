//! How each `Once` child ended.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::fingerprints::{Fingerprint, Fingerprints};
use crate::model::{ObjectRef, record};

/// How many outcomes are kept beyond those of the `Once` children that are still rendered.
const FORMER_OUTCOMES: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    object: ObjectRef,
    ready: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Outcomes {
    /// The turn in which each was recorded, and whether it became ready.
    named: HashMap<ObjectRef, (usize, bool)>,
    /// Older than any of those, and in no known order.
    earlier: Fingerprints,
    turns: usize,
}

impl PartialEq for Outcomes {
    fn eq(&self, other: &Self) -> bool {
        self.named == other.named && self.earlier == other.earlier
    }
}

impl Outcomes {
    pub(super) fn new(named: Vec<Outcome>, earlier: Fingerprints) -> Self {
        let mut outcomes = Self { earlier, ..Self::default() };
        named.iter().for_each(|outcome| outcomes.push(&outcome.object, outcome.ready));
        outcomes
    }

    /// Whether the child became ready, if its outcome is known.
    pub fn get(&self, object: &ObjectRef) -> Option<bool> {
        match self.named.get(object) {
            Some((_, ready)) => Some(*ready),
            None if self.earlier.is_empty() => None,
            None => self.earlier.0.get(&Fingerprint::of(object)).copied(),
        }
    }

    pub fn record(&mut self, object: &ObjectRef, ready: bool) {
        if self.get(object) != Some(ready) {
            self.push(object, ready);
        }
    }

    /// Adds the outcomes that are not known yet.
    pub(super) fn absorb(&mut self, other: &Self) {
        let mut named: Vec<_> = other.named.iter().filter(|(object, _)| self.get(object).is_none()).collect();
        named.sort_unstable_by_key(|(_, (turn, _))| *turn);
        other
            .earlier
            .0
            .iter()
            .for_each(|(fingerprint, ready)| _ = self.earlier.0.entry(*fingerprint).or_insert(*ready));
        named.into_iter().for_each(|(object, (_, ready))| self.push(object, *ready));
    }

    fn push(&mut self, object: &ObjectRef, ready: bool) {
        self.forget(object);
        self.named.insert(object.clone(), (self.turns, ready));
        self.turns += 1;
    }

    pub(super) fn forget(&mut self, object: &ObjectRef) {
        self.named.remove(object);
        if !self.earlier.is_empty() {
            self.earlier.0.remove(&Fingerprint::of(object));
        }
    }

    pub fn forget_oldest<'a>(&mut self, rendered: impl Iterator<Item = &'a ObjectRef>) {
        let rendered: HashSet<_> = rendered.collect();
        let former = self.named.iter().filter(|(object, _)| !rendered.contains(object));
        let mut turns: Vec<_> = former.map(|(_, (turn, _))| *turn).collect();
        turns.sort_unstable();
        let first_kept = turns.get(turns.len().saturating_sub(FORMER_OUTCOMES)).copied().unwrap_or(0);
        self.named.retain(|object, (turn, _)| *turn >= first_kept || rendered.contains(object));
        if !self.earlier.is_empty() {
            let rendered: HashSet<_> = rendered.into_iter().map(Fingerprint::of).collect();
            let mut places = turns.len()..FORMER_OUTCOMES;
            self.earlier.0.retain(|fingerprint, _| rendered.contains(fingerprint) || places.next().is_some());
        }
    }

    /// Those to store by name, oldest first and in at most so many bytes, and the fingerprints of the others. Once
    /// there are fingerprints, only the newest keep their names, and with them the order in which to forget them.
    pub(super) fn split(&self, bytes: usize) -> (Vec<Outcome>, Fingerprints) {
        let mut named: Vec<_> = self.named.iter().collect();
        named.sort_unstable_by_key(|(_, (turn, _))| *turn);
        let mut named: Vec<_> =
            named.into_iter().map(|(object, (_, ready))| Outcome { object: object.clone(), ready: *ready }).collect();
        let sizes = named.iter().rev().scan(0, |sum, outcome| {
            *sum += record::write(outcome).len() + 1;
            Some(*sum)
        });
        let fitting = sizes.take_while(|sum| *sum <= bytes).count();
        let kept =
            if fitting == named.len() && self.earlier.is_empty() { fitting } else { fitting.min(FORMER_OUTCOMES) };
        let mut earlier = self.earlier.clone();
        earlier.0.extend(named.drain(..named.len() - kept).map(|one| (Fingerprint::of(&one.object), one.ready)));
        (named, earlier)
    }
}
