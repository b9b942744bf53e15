//! How each parent of a definition came out of its last pass. The dispatcher keeps this, and the governor asks for it.

use std::{collections::HashSet, sync::Arc};

use crate::{
    cluster::Key,
    model::{self, Object, ShortDigest},
    plan::{Health, Loss, Plan},
    program::Program,
};

/// Enough to tell what is wrong. Several such messages share one condition.
const MESSAGE_CHARS: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub health: Health,
    /// Its children and patches that exist.
    pub children: u64,
    /// `None` for a parent that is ready and has nothing to lose, as nearly all are.
    pub detail: Option<Arc<Detail>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub reason: String,
    pub message: String,
    pub losses: Vec<Loss>,
}

/// The plan's health, unless the definition has its own rule for `Ready`: that is what people go by.
pub fn health(program: &Program, plan: &Plan, parent: &Object) -> Health {
    let has_rule =
        |name: &str| program.status.iter().flat_map(|status| &status.conditions).any(|rule| rule.r#type == name);
    let holds = |name: &str| model::condition(parent, name).is_some_and(|condition| condition["status"] == "True");
    match plan.health() {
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
    pub fn of(program: &Program, plan: &Plan, parent: &Object, foreseen: Vec<Loss>, earlier: Option<&Self>) -> Self {
        // A loss that this plan could not judge is not undone, or a pause would take the brake off.
        let kept: HashSet<_> = plan.kept.iter().map(|kept| &kept.object).collect();
        let unjudged = earlier.into_iter().flat_map(Self::losses);
        let unjudged = unjudged.filter(|loss| plan.owned.is_none() || kept.contains(&loss.object)).cloned();
        let not_due = foreseen.into_iter().chain(unjudged).map(|loss| Loss { is_due: false, ..loss });
        let mut seen = HashSet::new();
        let losses = Vec::from_iter(plan.losses.iter().cloned().chain(not_due).filter(|loss| seen.insert(loss.key)));

        let health = health(program, plan, parent);
        let children = plan.owned.or(earlier.map(|earlier| earlier.children)).unwrap_or(0);
        let detail = (health != Health::Ready || !losses.is_empty()).then(|| {
            let (reason, message) = trouble(health, plan, parent);
            Arc::new(Detail { reason, message: shortened(&message), losses })
        });
        Self { health, children, detail }
    }

    /// Of a parent that has no plan.
    pub fn failing(reason: &str, message: &str) -> Self {
        let detail = Detail { reason: reason.to_owned(), message: shortened(message), losses: vec![] };
        Self { health: Health::Error, children: 0, detail: Some(detail.into()) }
    }

    pub fn losses(&self) -> &[Loss] {
        self.detail.as_ref().map_or(&[], |detail| &detail.losses)
    }
}

fn trouble(health: Health, plan: &Plan, parent: &Object) -> (String, String) {
    let unready = plan.unready().find_map(|child| child.object.as_ref());
    match (health, plan.worst(), unready) {
        (Health::Ready, ..) => Default::default(),
        (Health::Paused, ..) => ("Paused".to_owned(), String::new()),
        (_, Some(problem), _) => (problem.reason.to_string(), problem.message),
        (Health::Progressing, _, Some(child)) => ("Progressing".to_owned(), format!("{child} is not ready")),
        _ => {
            let own = model::condition(parent, if health == Health::Stalled { "Stalled" } else { "Ready" });
            let text = |key: &str| own.and_then(|condition| condition[key].as_str());
            (text("reason").unwrap_or("Progressing").to_owned(), text("message").unwrap_or_default().to_owned())
        }
    }
}

/// It exists only once every parent has had a pass under the definition's current lineup.
#[derive(Debug, Default)]
pub struct Census {
    pub ready: u64,
    pub children: u64,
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
    pub detail: Arc<Detail>,
}

impl Census {
    pub fn of<'a>(parents: impl Iterator<Item = (ShortDigest, &'a Key, &'a Account)>, is_busy: bool) -> Self {
        let mut census = Self { is_busy, ..Self::default() };
        for (id, key, account) in parents {
            census.ready += u64::from(account.health == Health::Ready);
            census.children += account.children;
            let notable = |detail| Notable { id, key: key.clone(), health: account.health, detail };
            census.notable.extend(account.detail.clone().map(notable));
        }
        census.notable.sort_by(|one, other| one.key.cmp(&other.key));
        census
    }
}

impl Notable {
    pub fn name(&self) -> String {
        let name = self.key.name();
        self.key.namespace().map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
    }
}
