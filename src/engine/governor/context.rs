//! What a governor holds between its turns.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::oneshot, time::Instant};

use super::{cast::Cast, decide::Decider, records::Records, tally::Tally, waves::Survey};
use crate::{
    engine::{
        anchor::Anchor,
        census::Census,
        definition::Running,
        lineup::{Lineup, Permits, Waves},
        retry::Setback,
        share::Share,
        shared::Shared,
        standing::Parents,
    },
    model::{ShortDigest, record::Damage},
    plan::Problem,
    program::{Brake, Program},
};

/// The least time between two changes of the numbers that people see.
pub const SHOW_EVERY: Duration = Duration::from_secs(5);

/// What the dispatcher is to do about the definition.
pub enum Order {
    Run(Arc<Lineup>),
    /// The parents' kind is no longer served.
    Stop,
    /// The brake's permits have changed.
    WakeLosers,
    Count(oneshot::Sender<Option<Census>>),
    Exit(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Files,
    Cluster,
}

/// Why a turn could not be finished.
pub enum Obstacle {
    Setback(Setback),
    Damage(Damage),
}

impl From<Setback> for Obstacle {
    fn from(setback: Setback) -> Self {
        Self::Setback(setback)
    }
}

pub struct Governor {
    pub(super) shared: Arc<Shared>,
    pub(super) share: Arc<Share>,
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) tell: Box<dyn Fn(Order) + Send + Sync>,
    pub(super) records: Records,
    pub(super) decider: Decider,
    pub(super) cast: Cast,
    /// What the supervisor runs.
    pub(super) lead: Option<Running>,
    pub(super) lineup: Option<Arc<Lineup>>,
    pub(super) permits: Arc<Mutex<Permits>>,
    /// The revision that it last ran without a rollout, with its spec.
    pub(super) last_ran: Option<(ShortDigest, Arc<Value>)>,
    /// Of the rollout with this id.
    pub(super) waves: Option<(ShortDigest, Arc<Waves>)>,
    pub(super) survey: Option<(ShortDigest, Surveying)>,
    /// This shard's, as last written.
    pub(super) tally: Option<Tally>,
    /// This shard's parents, and those of all shards.
    pub(super) own_parents: Shown,
    pub(super) all_parents: Shown,
    /// Without a parent: the lineup that its last pass ran under, and why that left it unready.
    pub(super) verdict: Option<(Weak<Lineup>, Option<Problem>)>,
    pub(super) gathering_since: Option<Instant>,
    pub(super) next_count: Instant,
    pub(super) awaits_census: bool,
    pub(super) wake_at: Option<Instant>,
    pub(super) failures: u32,
    /// A role from before these records existed must not stop a definition that has no use for them.
    pub(super) has_no_rights: bool,
    pub(super) has_sought_inheritance: bool,
}

pub enum Surveying {
    UnderWay(Mutex<BoxFuture<'static, Survey>>),
    Done(Survey),
}

/// Numbers that change no more often than [`SHOW_EVERY`].
#[derive(Default)]
pub struct Shown(Option<(Parents, Instant)>);

impl Shown {
    /// Returns when to offer them again, if it is too early.
    pub fn offer(&mut self, parents: &Parents) -> Option<Instant> {
        match &self.0 {
            Some((shown, _)) if shown == parents => {}
            Some((_, at)) if at.elapsed() < SHOW_EVERY => return Some(*at + SHOW_EVERY),
            _ => self.0 = Some((parents.clone(), Instant::now())),
        }
        None
    }

    pub fn get(&self) -> Option<Parents> {
        self.0.as_ref().map(|(parents, _)| parents.clone())
    }
}

impl Governor {
    pub(super) fn wake_by(&mut self, moment: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(moment).min();
    }

    pub(super) fn brake_of(&self, program: &Program) -> Option<Brake> {
        program.brake.or(self.shared.settings.default_brake)
    }

    /// Whether a decision rests on the records.
    pub(super) fn is_guarded(&self) -> bool {
        let has_guards = |program: &Program| program.rollout.is_some() || self.brake_of(program).is_some();
        self.lead.as_ref().is_some_and(|lead| has_guards(&lead.revision.program)) || self.permits.lock().is_some()
    }

    pub(super) fn is_counting(&self) -> bool {
        self.lineup.is_some() && (self.origin == Origin::Cluster || self.is_guarded() || self.anchor().is_some())
    }

    pub(super) fn anchor(&self) -> Option<&Anchor> {
        self.lead.as_ref()?.definition.anchor.as_ref()
    }

    pub(super) fn request(&self, key: &str) -> Option<ShortDigest> {
        self.records.small.get(key)?.trim().parse().ok()
    }
}
