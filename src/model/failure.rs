use std::{fmt, time::Duration};

/// Stands for what someone else has said of an object that may hold a Secret's value.
pub const WORDS_LEFT_OUT: &str = "(the rest may quote a Secret, and is left out)";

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
    pub detail: Detail,
    /// The message without the parts that may repeat the object's values, if it has any.
    pub without_values: Option<Box<str>>,
}

/// A warning that came with the answer to a write.
pub struct Remark {
    pub text: String,
    /// As for a [`Failure`].
    pub without_values: Option<String>,
}

/// What a refusal says beyond its cause. Decisions read this, and never the message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    None,
    /// A create found the name taken. The server checks that last, so all else about the object was accepted.
    AlreadyExists,
    /// RBAC refused the request, rather than admission.
    MissingRight,
    /// A quota is used up, but not overdrawn. The server checks quotas after all other admission.
    QuotaFull,
    /// A webhook or a policy has looked at the object, and will not have it.
    Denied,
    /// The object's `managedFields` name a version that its CRD no longer has.
    RetiredVersion,
    /// The server has failed, and says when to come back.
    RetryAfter(Duration),
    /// The server's own validation refused these fields. A policy's or a webhook's refusal never has this detail.
    Fields(Vec<FieldError>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// The keys that lead to the field, as far as the first list.
    pub keys: Vec<String>,
    pub flaw: Flaw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Immutable,
    /// A node port or an address that some Service holds.
    Allocated,
    /// It cannot stand beside another field or item, whatever their values: a duplicate, or one of a union.
    Excluded,
    /// It takes too many bytes.
    TooLong,
    Other,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), detail: Detail::None, without_values: None }
    }

    /// The same failure, for an object that may hold a Secret's value.
    pub fn discreet(&self) -> Self {
        Self { message: self.without_values.as_deref().unwrap_or(&self.message).to_owned(), ..self.clone() }
    }

    /// Whether the server has refused, rather than failed. Asking again at once would not help.
    pub fn needs_a_person(&self) -> bool {
        matches!(self.cause, Cause::Forbidden | Cause::Invalid | Cause::Immutable)
    }

    /// Whether it is a verdict on the object itself. A right, room in a quota or a service account may yet arrive.
    pub fn is_final(&self) -> bool {
        self.needs_a_person() && (self.cause != Cause::Forbidden || self.detail == Detail::Denied)
    }

    /// Whether the server's own validation has refused the object, and for no immutable field.
    pub fn is_of_fields(&self) -> bool {
        self.cause == Cause::Invalid && matches!(self.detail, Detail::Fields(_))
    }

    /// How long the server wants to be left alone.
    pub fn retry_after(&self) -> Duration {
        match (self.cause, &self.detail) {
            (Cause::Throttled(asked), _) | (_, &Detail::RetryAfter(asked)) => asked,
            _ => Duration::ZERO,
        }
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

/// One observation. It has no default and no `ok()`, so that what is unknown cannot slip into being absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen<T> {
    Present(T),
    Absent,
    Unknown(Doubt),
}

impl<T> Seen<T> {
    pub fn known(self) -> Result<Option<T>, Doubt> {
        match self {
            Self::Present(found) => Ok(Some(found)),
            Self::Absent => Ok(None),
            Self::Unknown(doubt) => Err(doubt),
        }
    }
}

impl<T> From<Option<T>> for Seen<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Absent, Self::Present)
    }
}

impl<T> From<Result<Option<T>, Doubt>> for Seen<T> {
    fn from(read: Result<Option<T>, Doubt>) -> Self {
        read.map_or_else(Self::Unknown, Self::from)
    }
}
