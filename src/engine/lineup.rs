//! Which revision each parent of a definition runs, and what it may remove.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;

use super::definition::Running;
use crate::{
    model::{ObjectRef, ShortDigest, ShortDigests},
    plan::{Loss, LossKind, Withheld},
};

/// How a rollout and the brake know a parent. It stays the same when the definition is renamed.
pub fn parent_tag(namespace: Option<&str>, name: &str) -> ShortDigest {
    ShortDigest::of(&(namespace, name))
}

/// The affected parents of a rollout.
#[derive(Debug, Default, PartialEq)]
pub struct Waves {
    pub members: HashMap<ShortDigest, Member>,
    /// The step that moves every other parent too.
    pub last: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    /// The step that moves it.
    pub wave: usize,
    pub was_ready: bool,
}

/// The losses that the brake lets go. `None` is a definition without a brake.
pub type Permits = Option<Arc<ShortDigests>>;

pub struct Lineup {
    /// What the supervisor runs. In a rollout it may be no parent's revision.
    pub lead: Running,
    pub stable: Running,
    pub staged: Option<Staged>,
    /// They change without a new lineup, which would cost a pass over every parent.
    pub permits: Arc<Mutex<Permits>>,
    /// The members that were written for a schema under which the parents read differently.
    misled: Vec<ShortDigest>,
    is_superseded: AtomicBool,
}

/// A rollout that has moved some parents, or will.
#[derive(Clone)]
pub struct Staged {
    pub next: Running,
    pub waves: Arc<Waves>,
    pub step: usize,
}

/// Where a parent stands in a rollout that may yet go either way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stance {
    Waiting,
    Unsoaked,
}

impl Lineup {
    pub fn new(lead: Running, stable: Running, staged: Option<Staged>, permits: Arc<Mutex<Permits>>) -> Self {
        let members = [&stable].into_iter().chain(staged.as_ref().map(|staged| &staged.next));
        let programs = members.map(|member| &member.revision.program);
        let misled =
            programs.filter(|program| program.is_misled_by(&lead.revision.program)).map(|program| program.revision);
        Self { misled: misled.collect(), lead, stable, staged, permits, is_superseded: AtomicBool::new(false) }
    }

    /// The CRD follows the newest revision. What an earlier one calls unwanted may be only that edit's doing.
    pub fn is_misled(&self, member: &Running) -> bool {
        self.misled.contains(&member.revision.program.revision)
    }

    pub fn members(&self) -> impl Iterator<Item = &Running> {
        [&self.stable].into_iter().chain(self.staged.as_ref().map(|staged| &staged.next))
    }

    /// The parent's revision, and the other one if that has a say in what the parent removes.
    pub fn place(&self, parent: ShortDigest) -> (&Running, Option<(Stance, &Running)>) {
        let Some(Staged { next, waves, step }) = &self.staged else { return (&self.stable, None) };
        let member = waves.members.get(&parent);
        match member.map_or(waves.last, |member| member.wave) {
            wave if wave < *step => (next, None),
            wave if wave == *step => (next, Some((Stance::Unsoaked, &self.stable))),
            _ => (&self.stable, member.map(|_| (Stance::Waiting, next))),
        }
    }

    /// Whether the parent runs a revision that may yet be rolled back.
    pub fn is_on_trial(&self, parent: ShortDigest) -> bool {
        self.staged.as_ref().is_some_and(|Staged { waves, step, .. }| {
            waves.members.get(&parent).map_or(waves.last, |member| member.wave) <= *step
        })
    }

    /// Whether the parent would run just as under the other.
    pub fn treats_alike(&self, other: &Self, parent: ShortDigest) -> bool {
        let part = |lineup: &Self| {
            let (own, other) = lineup.place(parent);
            let [lead, own] = [&lineup.lead, own].map(|running| Arc::as_ptr(&running.revision));
            (lead, own, lineup.is_on_trial(parent), other.map(|(stance, other)| (stance, Arc::as_ptr(&other.revision))))
        };
        part(self) == part(other)
    }

    /// Whether every parent would run just as under the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let parts = |lineup: &Self| {
            let revisions = lineup.members().chain([&lineup.lead]).map(|member| Arc::as_ptr(&member.revision));
            (Vec::from_iter(revisions), lineup.staged.as_ref().map(|staged| (Arc::as_ptr(&staged.waves), staged.step)))
        };
        parts(self) == parts(other)
    }

    /// The passes that still run under it remove nothing more, since its successor may want what they would remove.
    pub fn supersede(&self) {
        self.is_superseded.store(true, Ordering::Relaxed);
    }

    /// Also from the moment that the supervisor has a newer version.
    pub fn is_superseded(&self) -> bool {
        self.is_superseded.load(Ordering::Relaxed) || self.lead.revision.is_superseded()
    }
}

/// What the other revision of a rollout would do with a parent's objects.
#[derive(Default)]
pub struct Opinion {
    pub wants: HashSet<ObjectRef>,
    pub drops: HashSet<ShortDigest>,
}

/// What one pass may remove.
#[derive(Default)]
pub struct Clearance {
    pub permits: Permits,
    pub is_on_trial: bool,
    pub is_misled: bool,
    /// Without an opinion, it is not known yet what the other revision would do.
    pub rollout: Option<(Stance, Option<Opinion>)>,
}

impl Clearance {
    pub fn withholds(&self, loss: &Loss) -> Option<Withheld> {
        if self.is_misled {
            return Some(Withheld::SchemaChanged);
        }
        // A child that waits to be replaced is not ready, so its step could never soak.
        let by_rollout = match self.rollout.as_ref().filter(|_| loss.kind != LossKind::Replace) {
            Some((Stance::Unsoaked, stable)) => {
                stable.as_ref().is_none_or(|stable| !stable.drops.contains(&loss.key)).then_some(Withheld::Unsoaked)
            }
            Some((Stance::Waiting, next)) => {
                let is_wanted = next.as_ref().is_none_or(|next| next.wants.contains(&loss.object));
                is_wanted.then_some(Withheld::WantedByNextRevision)
            }
            None => None,
        };
        let is_braked = loss.weight > 0 && self.permits.as_ref().is_some_and(|granted| !granted.0.contains(&loss.key));
        by_rollout.or(is_braked.then_some(Withheld::Brake))
    }
}
