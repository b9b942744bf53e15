//! What one shard tells the first of its parents. It is a stored format, and the first shard has one of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::state::Trip;
use crate::{
    engine::{
        census::{Census, Notable},
        lineup::{Lineup, Stance},
        standing::{CommonReason, FailingParent, Parents},
    },
    model::{ShortDigest, ShortDigests},
    plan::{Health, Loss, LossKind},
};

/// How many parents or objects a status names.
pub const EXAMPLES: usize = 3;
/// How many losses all shards together list, so that these and their permits fit in one ConfigMap.
pub const MAX_LISTED: usize = 40_000;
/// How many of the parents that tripped the brake are remembered.
pub const MAX_LOSERS: usize = 5_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tally {
    /// Of the revisions and the step that the parents were counted under.
    pub under: ShortDigest,
    pub parents: Parents,
    pub children: u64,
    pub progress: Progress,
    pub demand: Demand,
}

/// Of the parents that have moved and were ready before, unless they are paused or deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Progress {
    pub watched: u64,
    pub unready: u64,
    /// Those of them that will not become ready by themselves.
    pub stalled: u64,
    /// Those of them that cannot be ready until the brake lets a child be replaced.
    pub braked: u64,
    pub examples: Vec<FailingParent>,
    /// Some parent of this step keeps an object until it has soaked, or is affected though no survey says so.
    pub has_more_at_stake: bool,
}

/// What the parents are to lose, with or without a permit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Demand {
    pub batches: Vec<Batch>,
    /// The weight of those for which there is no room in the batches.
    pub unlisted: u64,
    pub examples: Vec<String>,
    /// Some of the parents whose losses have no permit.
    pub losers: ShortDigests,
    /// How many of the parents that tripped the brake cannot tell now what they are to lose.
    pub unsure: u64,
    /// The requests of some parent fail, so it may have losses that do not show.
    pub has_gaps: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Batch {
    pub weight: u64,
    pub is_due: bool,
    pub losses: ShortDigests,
}

impl Tally {
    pub fn of(census: &Census, lineup: &Lineup, trip: Option<&Trip>, under: ShortDigest, shards: u16) -> Self {
        let demand = lineup.permits.lock().clone().map(|granted| demand(census, &granted, trip, shards.into()));
        let (parents, progress) = (parents(census), progress(census, lineup));
        Self { under, parents, children: census.children, progress, demand: demand.unwrap_or_default() }
    }

    pub fn add(&mut self, other: Self) {
        let (parents, progress, demand) = (&mut self.parents, &mut self.progress, &mut self.demand);
        parents.total += other.parents.total;
        parents.ready += other.parents.ready;
        parents.progressing += other.parents.progressing;
        parents.failing += other.parents.failing;
        parents.paused += other.parents.paused;
        parents.reasons = commonest(std::mem::take(&mut parents.reasons).into_iter().chain(other.parents.reasons));
        self.children += other.children;
        progress.unready += other.progress.unready;
        progress.stalled += other.progress.stalled;
        progress.braked += other.progress.braked;
        progress.watched += other.progress.watched;
        progress.has_more_at_stake |= other.progress.has_more_at_stake;
        fill_up(&mut progress.examples, other.progress.examples);
        demand.batches.extend(other.demand.batches);
        demand.unlisted += other.demand.unlisted;
        demand.losers.0.extend(other.demand.losers.0);
        demand.unsure += other.demand.unsure;
        demand.has_gaps |= other.demand.has_gaps;
        fill_up(&mut demand.examples, other.demand.examples);
    }
}

pub fn fill_up<T>(examples: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    examples.extend(more.into_iter().take(EXAMPLES.saturating_sub(examples.len())));
}

fn parents(census: &Census) -> Parents {
    let count = |wanted: &[Health]| census.notable.iter().filter(|one| wanted.contains(&one.health)).count() as u64;
    let (progressing, failing) = (count(&[Health::Progressing]), count(&[Health::Error, Health::Stalled]));
    let (ready, paused) = (census.ready, count(&[Health::Paused]));
    let unready = census.notable.iter().filter(|one| one.health != Health::Ready);
    let reasons = commonest(unready.map(|one| CommonReason {
        reason: one.detail.reason.clone(),
        count: 1,
        names: vec![one.name()],
    }));
    Parents { total: ready + progressing + failing + paused, ready, progressing, failing, paused, reasons }
}

fn commonest(reasons: impl Iterator<Item = CommonReason>) -> Vec<CommonReason> {
    let mut by_reason = BTreeMap::<_, CommonReason>::new();
    for CommonReason { reason, count, names } in reasons {
        let sum = by_reason.entry(reason.clone()).or_insert_with(|| CommonReason { reason, ..Default::default() });
        sum.count += count;
        fill_up(&mut sum.names, names);
    }
    let mut reasons = Vec::from_iter(by_reason.into_values());
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.count));
    reasons.truncate(EXAMPLES);
    reasons
}

fn progress(census: &Census, lineup: &Lineup) -> Progress {
    let mut unready: Vec<_> =
        census.notable.iter().filter(|one| one.is_watched && one.health != Health::Ready).collect();
    let is_braked = |one: &Notable| {
        one.health == Health::Progressing && one.detail.losses.iter().any(|loss| loss.kind == LossKind::Replace)
    };
    unready.sort_by_key(|one| (one.health != Health::Stalled, is_braked(one)));
    let example = |one: &&Notable| FailingParent {
        name: one.name(),
        reason: one.detail.reason.clone(),
        message: one.detail.message.clone(),
    };
    let is_unsoaked = |one: &Notable| matches!(lineup.place(one.id), (_, Some((Stance::Unsoaked, _))));
    Progress {
        watched: census.watched,
        unready: unready.len() as u64,
        stalled: unready.iter().filter(|one| one.health == Health::Stalled).count() as u64,
        braked: unready.iter().filter(|one| is_braked(one)).count() as u64,
        examples: unready.iter().take(EXAMPLES).map(example).collect(),
        has_more_at_stake: census.unlisted > 0
            || census.notable.iter().any(|one| !one.detail.losses.is_empty() && is_unsoaked(one)),
    }
}

fn demand(census: &Census, granted: &ShortDigests, trip: Option<&Trip>, shards: usize) -> Demand {
    let losses = census.notable.iter().flat_map(|one| &one.detail.losses).filter(|loss| loss.weight > 0);
    let is_granted = |loss: &Loss| granted.0.contains(&loss.key);
    let mut losses = Vec::from_iter(losses);
    let waiting = losses.iter().filter(|loss| !is_granted(loss));
    let examples = waiting.take(EXAMPLES).map(|loss| format!("{}: {}", loss.object, loss.reason)).collect();
    // A permit lapses unless its loss is listed.
    losses.sort_by_key(|loss| (!is_granted(loss), !loss.is_due));
    let (listed, unlisted) = losses.split_at((MAX_LISTED / shards).min(losses.len()));
    let mut batches = BTreeMap::<_, ShortDigests>::new();
    listed.iter().for_each(|loss| _ = batches.entry((loss.weight, loss.is_due)).or_default().0.insert(loss.key));
    let losers =
        census.notable.iter().filter(|one| one.detail.losses.iter().any(|loss| loss.weight > 0 && !is_granted(loss)));
    let tripped_it = |one: &Notable| trip.is_some_and(|trip| trip.losers.0.contains(&one.id));
    Demand {
        batches: batches.into_iter().map(|((weight, is_due), losses)| Batch { weight, is_due, losses }).collect(),
        unlisted: unlisted.iter().map(|loss| loss.weight).sum(),
        examples,
        losers: ShortDigests(losers.take(MAX_LOSERS / shards).map(|one| one.id).collect()),
        unsure: census.notable.iter().filter(|one| one.detail.is_unsure && tripped_it(one)).count() as u64,
        has_gaps: census.notable.iter().any(|one| one.health == Health::Error),
    }
}
