//! What one plan comes to.

use std::{collections::HashSet, time::Duration};

use super::action::Action;
use crate::{
    model::{Object, ObjectRef},
    plan::{
        desire::Templates,
        loss::Loss,
        problem::{Class, Problem, Reason, list},
        remove::{Kept, Removal},
        secrets::Secrets,
    },
};

#[derive(Debug, Default)]
pub struct Plan {
    /// To be sent now. They are independent of each other.
    pub actions: Vec<Action>,
    /// The removals that wait for other writes to go first.
    pub later: Vec<Removal>,
    pub kept: Vec<Kept>,
    /// All that the parent is to lose, now or later.
    pub losses: Vec<Loss>,
    /// How many children and patches a living parent has. `None` if the plan did not come to judge what it loses.
    pub owned: Option<u64>,
    pub children: Vec<ChildReport>,
    pub problems: Vec<Problem>,
    /// What the status cannot say.
    pub warnings: Vec<String>,
    /// Some read is not answered yet, so the plan has no actions.
    pub pending: bool,
    /// A write has to wait for the next pass.
    pub again: bool,
    /// A write waits for its backoff, and is not reported yet.
    pub retrying: bool,
    /// Whether the object exists and is one of the definition's parents. One that has opted out is until its cleanup ends.
    pub is_selected: bool,
    /// It has stopped matching under `onUnselect: Delete`, so it wants nothing.
    pub has_opted_out: bool,
    pub paused: bool,
    pub contested: Vec<String>,
    /// Why each item that a loop goes on without has failed.
    pub skipped: Vec<String>,
    pub wake: Option<Duration>,
}

/// How a parent is doing, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    Progressing,
    Error,
    Stalled,
    Paused,
}

impl Health {
    pub const ALL: [Self; 5] = [Self::Ready, Self::Progressing, Self::Error, Self::Stalled, Self::Paused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Progressing => "progressing",
            Self::Error => "error",
            Self::Stalled => "stalled",
            Self::Paused => "paused",
        }
    }
}

impl Plan {
    pub fn is_ready(&self) -> bool {
        self.problems.is_empty() && self.unready().next().is_none()
    }

    /// Whether the outcome of every write is in.
    pub fn is_settled(&self) -> bool {
        self.actions.is_empty() && !self.again && !self.retrying
    }

    pub(in crate::plan) fn mask(&mut self, secrets: &Secrets) {
        let problems = self.problems.iter_mut().map(|problem| &mut problem.message);
        let children = self.children.iter_mut().flat_map(|child| child.cause.iter_mut().chain([&mut child.message]));
        let kept = self.kept.iter_mut().map(|kept| &mut kept.why);
        let others = [&mut self.contested, &mut self.skipped, &mut self.warnings].into_iter().flatten();
        secrets.mask(problems.chain(children).chain(kept).chain(others));
    }

    /// Adds the items that templates have skipped since this was last called. One that several loops meet counts once.
    pub(in crate::plan) fn note_skips(&mut self, templates: &Templates<'_, '_>) {
        self.skipped.extend(templates.skips.take_unreported().iter().map(ToString::to_string));
        let mut seen = HashSet::new();
        self.skipped.retain(|message| seen.insert(message.clone()));
    }

    pub fn unready(&self) -> impl Iterator<Item = &ChildReport> {
        self.children.iter().filter(|child| !child.state.is_satisfied())
    }

    /// Those that give a cause come first, since a message has room for only a few.
    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        self.causes().chain(self.unready().filter(|child| child.cause.is_none()).filter_map(ChildReport::shortfall))
    }

    pub fn causes(&self) -> impl Iterator<Item = String> {
        self.unready().filter(|child| child.cause.is_some()).filter_map(ChildReport::shortfall)
    }

    pub fn health(&self) -> Health {
        match self.problems.iter().map(|problem| problem.class).max() {
            _ if self.paused => Health::Paused,
            Some(Class::Stalled) => Health::Stalled,
            Some(Class::Error) => Health::Error,
            _ if self.children.iter().any(|child| child.state == ChildState::Failed) => Health::Stalled,
            _ if self.is_ready() => Health::Ready,
            _ => Health::Progressing,
        }
    }

    /// What keeps the parent from being ready, other than a child's ordinary progress.
    pub fn worst(&self) -> Option<Problem> {
        self.summary(|_| true).or_else(|| self.failed_children())
    }

    /// The same, and where something waits, with what the children say that it may be waiting for.
    pub fn worst_with_causes(&self) -> Option<Problem> {
        let mut worst = self.worst()?;
        let causes = list(self.failed_children().map(|failed| failed.message).into_iter().chain(self.causes()));
        if worst.class == Class::Blocked && !causes.is_empty() {
            worst.message = format!("{}; {causes}", worst.message);
        }
        Some(worst)
    }

    /// The worst problems, as one.
    pub fn summary(&self, wanted: impl Fn(Class) -> bool) -> Option<Problem> {
        let mut problems: Vec<_> = self.problems.iter().filter(|problem| wanted(problem.class)).collect();
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.class));
        let first = *problems.first()?;
        Some(Problem::new(
            first.class,
            first.reason.clone(),
            list(problems.iter().map(|problem| problem.message.as_str())),
        ))
    }

    pub fn failed_children(&self) -> Option<Problem> {
        let failed = self.children.iter().filter(|child| child.state == ChildState::Failed);
        let messages: Vec<_> =
            failed.filter_map(|child| Some(format!("{} failed: {}", child.object.as_ref()?, child.message))).collect();
        (!messages.is_empty()).then(|| Problem::stalled(Reason::ChildFailed, list(messages)))
    }
}

#[derive(Clone, Debug)]
pub struct ChildReport {
    pub id: String,
    pub position: usize,
    pub object: Option<ObjectRef>,
    /// As rendered, with the cluster's values at ignored paths.
    pub desired: Option<Object>,
    pub state: ChildState,
    pub message: String,
    /// Why it is not ready yet, in its own words. Ordinary progress has none, or each of its steps would cost a write.
    pub cause: Option<String>,
    /// The reason of the problem that blocks it, if that is its own.
    pub reason: Option<Reason>,
}

impl ChildReport {
    /// For one that is not ready.
    pub fn shortfall(&self) -> Option<String> {
        let cause = self.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        Some(format!("{} is not ready{cause}", self.object.as_ref()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildState {
    Ready,
    NotReady,
    /// It will not become ready without help.
    Failed,
    /// A write is under way.
    Changing,
    /// It is not as rendered, and the plan has a problem that says why.
    Blocked,
    /// It fails, and its entry goes on without it.
    Skipped,
    NotWanted,
    Retired,
}

impl ChildState {
    pub fn is_satisfied(self) -> bool {
        matches!(self, Self::Ready | Self::Skipped | Self::NotWanted | Self::Retired)
    }
}
