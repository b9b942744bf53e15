use std::{fmt, time::Duration};

/// Why a request failed, in the engine's one vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The object is not as it was last seen: it changed, or is already there.
    Conflict,
    NotFound,
    /// A 5xx, a timeout or a broken connection. A write may have committed.
    Uncertain,
    Throttled(Duration),
    Unauthorized,
    Forbidden,
    /// The server will never accept this object.
    Invalid,
    /// The object may be valid, but an update cannot get there.
    Immutable,
    NamespaceMissing,
    NamespaceTerminating,
    NotServed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: Cause,
    /// Stable between attempts, so that it can stand in a condition.
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn needs_a_person(&self) -> bool {
        matches!(self.cause, Cause::Forbidden | Cause::Invalid | Cause::Immutable)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.cause, Cause::NotFound | Cause::NotServed | Cause::NamespaceMissing)
    }

    /// Whether the cached object can no longer be trusted.
    pub fn needs_fresh_read(&self) -> bool {
        matches!(self.cause, Cause::Conflict | Cause::NotFound | Cause::Uncertain)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Why something is neither known to exist nor known to be absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The answer is on its way.
    Pending,
    Failed(Failure),
}

/// An observation: present, absent, or in doubt.
pub type Seen<T> = Result<Option<T>, Doubt>;
