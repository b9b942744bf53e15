use std::time::Duration;

use serde_json::Value;

use super::{Action, Op};
use crate::{
    model::{Cause, Doubt, Failure, Object, ObjectRef},
    template::Fault,
};

#[derive(Debug, Default)]
pub struct Plan {
    /// Independent of each other.
    pub actions: Vec<Action>,
    pub children: Vec<ChildReport>,
    pub problems: Vec<Problem>,
    /// What the status cannot say.
    pub warnings: Vec<String>,
    /// Some read is not answered yet, so the plan is empty.
    pub pending: bool,
    /// A write has to wait for the next pass.
    pub again: bool,
    /// A write waits for its backoff, and is not reported yet.
    pub retrying: bool,
    /// Whether the object exists and is one of the definition's parents.
    pub is_selected: bool,
    pub paused: bool,
    pub contested: Vec<String>,
    pub wake: Option<Duration>,
}

impl Plan {
    pub fn is_ready(&self) -> bool {
        self.problems.is_empty() && self.unready().next().is_none()
    }

    pub fn unready(&self) -> impl Iterator<Item = &ChildReport> {
        self.children.iter().filter(|child| !child.state.is_satisfied())
    }

    /// What keeps the parent from being ready, other than a child's ordinary progress.
    pub fn worst(&self) -> Option<Problem> {
        self.summary(|_| true).or_else(|| super::conditions::failed_children(self))
    }

    /// The worst problems, as one.
    pub fn summary(&self, wanted: impl Fn(Class) -> bool) -> Option<Problem> {
        let mut problems: Vec<_> = self.problems.iter().filter(|problem| wanted(problem.class)).collect();
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.class));
        let first = *problems.first()?;
        Some(Problem { message: list(problems.iter().map(|problem| problem.message.as_str())), ..first.clone() })
    }
}

/// The first few of some messages.
pub fn list(messages: impl IntoIterator<Item: Into<String>>) -> String {
    const SHOWN: usize = 3;
    let mut seen = std::collections::HashSet::new();
    let messages: Vec<_> =
        messages.into_iter().map(Into::into).filter(|message: &String| seen.insert(message.clone())).collect();
    match messages.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{}; and {} more", shown.join("; "), rest.len()),
        _ => messages.join("; "),
    }
}

#[derive(Clone, Debug)]
pub struct ChildReport {
    pub id: String,
    pub position: usize,
    pub object: Option<ObjectRef>,
    /// As rendered, with the cluster's values at ignored paths.
    pub desired: Option<Value>,
    pub live: Option<Object>,
    pub state: ChildState,
    pub message: String,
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
    NotWanted,
    Retired,
}

impl ChildState {
    pub fn is_satisfied(self) -> bool {
        matches!(self, Self::Ready | Self::NotWanted | Self::Retired)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// It waits for something that may happen by itself.
    Blocked,
    /// It failed, and is tried again.
    Error,
    /// Only a person can fix it.
    Stalled,
}

/// Why a parent is not reconciled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub class: Class,
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(class: Class, reason: &str, message: impl Into<String>) -> Self {
        Self { class, reason: reason.to_owned(), message: message.into() }
    }

    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(Class::Blocked, "Waiting", message)
    }

    /// `may_arrive` decides for a missing value whose path does not show where it comes from.
    pub(super) fn of_fault(subject: &str, fault: &Fault, may_arrive: bool) -> Self {
        let message = format!("{subject}: {fault}");
        match fault {
            Fault::Missing { path, .. }
                if path.starts_with("parent.status") || may_arrive && !path.starts_with("parent") =>
            {
                Self::waiting(message)
            }
            Fault::Missing { .. } | Fault::Invalid(_) => Self::new(Class::Stalled, "RenderError", message),
            Fault::Unreadable { needs_a_person: true, .. } => Self::new(Class::Stalled, "Forbidden", message),
            Fault::Unreadable { .. } => Self::new(Class::Error, "ReadFailed", message),
        }
    }

    pub(super) fn of_failure(action: &Action, failure: &Failure) -> Self {
        let reason = match (failure.cause, &action.op) {
            (_, Op::Delete { .. }) => "DeleteFailed",
            (Cause::Forbidden | Cause::Unauthorized, _) => "Forbidden",
            (Cause::Invalid, _) => "Invalid",
            (Cause::Immutable, _) => "Immutable",
            (Cause::NamespaceMissing, _) => "NamespaceMissing",
            (Cause::NamespaceTerminating, _) => "NamespaceTerminating",
            (Cause::NotServed, _) => "KindNotServed",
            _ => "ApplyFailed",
        };
        let mut message = format!("cannot {} {}: {failure}", action.op.verb(), action.object);
        if let Some(rivals) = action.rivals.as_ref().filter(|rivals| !rivals.is_empty() && failure.needs_a_person()) {
            message += &format!(" (after a change by {})", rivals.join(", "));
        } else if failure.cause == Cause::Immutable {
            message += " (`onImmutable: Recreate` would replace it)";
        }
        Self::new(if failure.needs_a_person() { Class::Stalled } else { Class::Error }, reason, message)
    }
}

pub(super) fn unreadable(what: impl std::fmt::Display, doubt: &Doubt) -> Fault {
    match doubt {
        Doubt::Pending => Fault::Unreadable { message: format!("{what} is not read yet"), needs_a_person: false },
        Doubt::Failed(failure) => Fault::Unreadable {
            message: format!("cannot read {what}: {failure}"),
            needs_a_person: failure.needs_a_person(),
        },
    }
}
