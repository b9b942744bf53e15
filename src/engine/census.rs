//! How each parent of a definition came out of its last pass. The dispatcher keeps this, and the governor asks for it.

use std::{collections::HashSet, sync::Arc};

use super::lineup::Lineup;
use crate::{
    cluster::Key,
    model::{self, Object, ShortDigest},
    plan::{ChildState, Class, Health, Loss, Plan, Problem, Reason},
    program::Program,
};

/// Enough to tell what is wrong. Several such messages share one condition.
const MESSAGE_CHARS: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub health: Health,
    pub is_leaving: bool,
    /// Its children and patches that exist, if the plan has counted them.
    pub children: Option<u64>,
    /// `None` for a parent that is ready and has nothing to lose, as nearly all are.
    pub detail: Option<Arc<Detail>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub reason: String,
    pub message: String,
    pub losses: Vec<Loss>,
    /// It may have more to lose than it can tell, as while it is paused or lacks an input.
    pub is_unsure: bool,
}

/// The plan's health, unless the definition has its own rule for `Ready`: that is what people go by.
pub fn health(program: &Program, plan: &Plan, parent: &Object) -> Health {
    let has_rule =
        |name: &str| program.status.iter().flat_map(|status| &status.conditions).any(|rule| rule.r#type == name);
    let holds = |name: &str| model::condition(parent, name).is_some_and(|condition| condition["status"] == "True");
    match plan.health() {
        // The rules no longer run for it.
        health if plan.has_opted_out => health,
        Health::Ready | Health::Progressing if has_rule("Stalled") && holds("Stalled") => Health::Stalled,
        Health::Ready | Health::Progressing if has_rule("Ready") && plan.problems.is_empty() => {
            if holds("Ready") {
                Health::Ready
            } else {
                Health::Progressing
            }
        }
        other => other,
    }
}

pub fn shortened(message: &str) -> String {
    message.chars().take(MESSAGE_CHARS).collect()
}

impl Account {
    /// `foreseen` is what the parent will lose once a rollout reaches it.
    pub fn of(program: &Program, plan: &Plan, parent: &Object, foreseen: Vec<Loss>) -> Self {
        let not_due = foreseen.into_iter().map(|loss| Loss { is_due: false, ..loss });
        let mut seen = HashSet::new();
        let losses = Vec::from_iter(plan.losses.iter().cloned().chain(not_due).filter(|loss| seen.insert(loss.key)));
        let health = health(program, plan, parent);
        let detail = (health != Health::Ready || !losses.is_empty()).then(|| {
            let (reason, message) = trouble(health, plan, parent);
            let is_unsure = !parent.is_terminating() && is_unsure(plan);
            Arc::new(Detail { reason, message: shortened(&message), losses, is_unsure })
        });
        Self { health, is_leaving: parent.is_terminating(), children: plan.owned, detail }
    }

    /// Of a parent that has no plan.
    pub fn failing(reason: &str, message: &str) -> Self {
        let detail = Detail { reason: reason.to_owned(), message: shortened(message), losses: vec![], is_unsure: true };
        Self { health: Health::Error, is_leaving: false, children: None, detail: Some(detail.into()) }
    }

    pub fn losses(&self) -> &[Loss] {
        self.detail.as_ref().map_or(&[], |detail| &detail.losses)
    }
}

/// Trouble with a child that does render, such as a refused write, hides no loss.
fn is_unsure(plan: &Plan) -> bool {
    let hides = |reason: &Reason| {
        matches!(reason, Reason::RenderError | Reason::ReadFailed | Reason::Forbidden | Reason::Timeout)
    };
    let lost: HashSet<_> = plan.losses.iter().map(|loss| &loss.object).collect();
    plan.owned.is_none()
        || plan.problems.iter().any(|problem| hides(&problem.reason))
        || plan.children.iter().any(|child| child.state == ChildState::Blocked && child.desired.is_none())
        || plan.kept.iter().any(|kept| !lost.contains(&kept.object))
}

fn trouble(health: Health, plan: &Plan, parent: &Object) -> (String, String) {
    match (health, plan.worst_with_causes(), plan.shortfalls().next()) {
        (Health::Ready, ..) => Default::default(),
        (Health::Paused, ..) => ("Paused".to_owned(), String::new()),
        (_, Some(problem), _) => (problem.reason.to_string(), problem.message),
        (Health::Progressing, _, Some(shortfall)) => ("Progressing".to_owned(), shortfall),
        _ => {
            let own = model::condition(parent, if health == Health::Stalled { "Stalled" } else { "Ready" });
            let text = |key: &str| own.and_then(|condition| condition[key].as_str());
            (text("reason").unwrap_or("Progressing").to_owned(), text("message").unwrap_or_default().to_owned())
        }
    }
}

/// What a rollout has done to a parent, as far as this process has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Exposure {
    #[default]
    None,
    /// It was ready when it moved, and its first pass under the new revision has not ended.
    Entered,
    /// That pass has changed something. The survey may not know it as ready, or at all.
    Touched,
    /// It may have moved before this process began.
    Forgotten,
    /// It did, and the two revisions differ about it.
    Inferred,
}

/// All that is known of how one parent is doing.
#[derive(Default)]
pub struct Dossier {
    pub account: Option<Account>,
    exposure: Exposure,
    /// No census is complete until it has had a pass under the current lineup.
    pub is_awaited: bool,
}

impl Dossier {
    pub fn new(is_awaited: bool) -> Self {
        Self { is_awaited, account: None, exposure: if is_awaited { Exposure::Forgotten } else { Exposure::None } }
    }

    /// The parent is to have a pass under another lineup.
    pub fn begin(&mut self, was_on_trial: bool, is_on_trial: bool) {
        let is_ready = self.account.as_ref().is_some_and(|account| account.health == Health::Ready);
        self.is_awaited = true;
        self.exposure = match (was_on_trial, is_on_trial) {
            (true, true) => self.exposure,
            (false, true) if is_ready => Exposure::Entered,
            _ => Exposure::None,
        };
    }

    pub fn note_write(&mut self) {
        if self.exposure == Exposure::Entered {
            self.exposure = Exposure::Touched;
        }
    }

    /// `is_current` says that the pass ran under the current lineup.
    pub fn conclude(&mut self, account: Option<Account>, is_current: bool, is_affected: bool) {
        let counted = self.account.as_ref().and_then(|earlier| earlier.children);
        self.account = account.map(|account| Account { children: account.children.or(counted), ..account });
        self.is_awaited &= !is_current;
        if is_current && self.exposure == Exposure::Entered {
            let is_unharmed = self.account.as_ref().is_none_or(|account| account.health == Health::Ready);
            self.exposure = if is_unharmed { Exposure::None } else { Exposure::Touched };
        } else if is_current && self.exposure == Exposure::Forgotten {
            self.exposure = if is_affected { Exposure::Inferred } else { Exposure::None };
        }
    }

    /// Whether a rollout's step is judged by it. Someone has paused or deleted the others on purpose.
    fn is_watched(&self, id: ShortDigest, lineup: &Lineup) -> bool {
        let member = lineup.staged.as_ref().and_then(|staged| staged.waves.members.get(&id));
        let was_ready = member.map_or(self.exposure == Exposure::Inferred, |member| member.was_ready);
        lineup.is_on_trial(id)
            && (was_ready || self.exposure == Exposure::Touched)
            && self.account.as_ref().is_some_and(|account| !account.is_leaving && account.health != Health::Paused)
    }
}

/// It exists only once every parent has had a pass under the definition's current lineup.
#[derive(Debug, Default)]
pub struct Census {
    pub ready: u64,
    pub children: u64,
    /// How many parents a rollout's step is judged by, and how many of those its survey does not list.
    pub watched: u64,
    pub unlisted: u64,
    /// The parents that have a [`Detail`], in the order of their names.
    pub notable: Vec<Notable>,
    /// Passes run or wait, so more may be about to change.
    pub is_busy: bool,
}

#[derive(Debug)]
pub struct Notable {
    pub id: ShortDigest,
    pub key: Key,
    pub health: Health,
    pub is_watched: bool,
    pub detail: Arc<Detail>,
}

impl Census {
    pub fn of<'a>(
        parents: impl Iterator<Item = (ShortDigest, &'a Key, &'a Dossier)>,
        lineup: &Lineup,
        is_busy: bool,
    ) -> Self {
        let mut census = Self { is_busy, ..Self::default() };
        for (id, key, dossier) in parents {
            let (Some(account), is_watched) = (&dossier.account, dossier.is_watched(id, lineup)) else { continue };
            census.ready += u64::from(account.health == Health::Ready);
            census.children += account.children.unwrap_or(0);
            census.watched += u64::from(is_watched);
            census.unlisted +=
                u64::from(is_watched && lineup.staged.iter().all(|staged| !staged.waves.members.contains_key(&id)));
            let notable = |detail| Notable { id, key: key.clone(), health: account.health, is_watched, detail };
            census.notable.extend(account.detail.clone().map(notable));
        }
        census.notable.sort_by(|one, other| one.key.cmp(&other.key));
        census
    }
}

impl Notable {
    /// Why it is not ready. One that is paused is as someone wants it.
    pub fn problem(&self) -> Option<Problem> {
        let class = match self.health {
            Health::Ready | Health::Paused => return None,
            Health::Progressing => Class::Blocked,
            Health::Error => Class::Error,
            Health::Stalled => Class::Stalled,
        };
        Some(Problem::new(class, Reason::Custom(self.detail.reason.clone()), &self.detail.message))
    }

    pub fn name(&self) -> String {
        let name = self.key.name();
        self.key.namespace().map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
    }
}
