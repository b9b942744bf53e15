//! Why a parent, or a definition, is not as it should be.

use std::fmt;

use crate::template::{Fault, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// It waits for something that may happen by itself.
    Blocked,
    /// It failed, and is tried again.
    Error,
    /// Only a person can fix it.
    Stalled,
}

/// The `reason` of a condition. Each variant's name is what users see, so none may be renamed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    ApplyFailed,
    AwaitingApproval,
    BrakeTripped,
    ChildFailed,
    Contested,
    CrdTimeout,
    DamagedRecord,
    DeleteFailed,
    Forbidden,
    Immutable,
    Invalid,
    InvalidDefinition,
    ItemFailed,
    KindNotServed,
    NamespaceMissing,
    NamespaceTerminating,
    NotOwned,
    PreconditionFailed,
    ReadFailed,
    Released,
    RenderError,
    Retrying,
    RolledBack,
    RollingOut,
    RolloutHalted,
    RolloutRefused,
    ServiceAccountRequired,
    Terminating,
    Timeout,
    UnsafeCrdChange,
    Waiting,
    WaitingForCrds,
    WaitingForEngine,
    /// The word that a precondition gives.
    Custom(String),
}

impl Reason {
    /// Those that the engine gives, or once gave, in a parent's `Stalled`, `Contested` or `Skipped`.
    pub(super) const ALARMS: [Self; 10] = [
        Self::ChildFailed,
        Self::Contested,
        Self::DamagedRecord,
        Self::DeleteFailed,
        Self::Forbidden,
        Self::Immutable,
        Self::Invalid,
        Self::ItemFailed,
        Self::NotOwned,
        Self::RenderError,
    ];

    pub(super) fn is_of(&self, condition: &serde_json::Value) -> bool {
        condition["reason"] == self.to_string()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Custom(word) => f.write_str(word),
            builtin => write!(f, "{builtin:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub class: Class,
    pub reason: Reason,
    pub message: String,
    /// The fault behind it, so that one which several stages meet is reported once.
    pub(super) fault: Option<Box<Fault>>,
}

impl Problem {
    pub fn new(class: Class, reason: Reason, message: impl Into<String>) -> Self {
        Self { class, reason, message: message.into(), fault: None }
    }

    pub(super) fn waiting(message: impl Into<String>) -> Self {
        Self::new(Class::Blocked, Reason::Waiting, message)
    }

    pub(super) fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Class::Stalled, reason, message)
    }

    /// `may_arrive` decides for a missing value that was not to come from the parent.
    pub(super) fn of_fault(subject: &str, fault: &Fault, may_arrive: bool) -> Self {
        let (class, reason) = match fault {
            Fault::Missing { origin: Origin::ParentStatus, .. } => (Class::Blocked, Reason::Waiting),
            Fault::Missing { origin: Origin::Elsewhere, .. } if may_arrive => (Class::Blocked, Reason::Waiting),
            Fault::Missing { .. } | Fault::Invalid(_) => (Class::Stalled, Reason::RenderError),
            Fault::Unreadable { is_forbidden: true, .. } => (Class::Error, Reason::Forbidden),
            Fault::Unreadable { .. } => (Class::Error, Reason::ReadFailed),
        };
        Self { class, reason, message: format!("{subject}: {fault}"), fault: Some(Box::new(fault.clone())) }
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
