use std::fmt;

/// Why a template gave no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Something that does not exist was read. `default` and `is defined` catch this, and only this.
    Missing {
        path: String,
        origin: Origin,
        detail: Option<String>,
    },
    /// The cluster could not be asked.
    Unreadable {
        message: String,
        is_forbidden: bool,
    },
    Invalid(String),
}

/// What a missing value was to come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// What the parent's author writes.
    Parent,
    ParentStatus,
    Elsewhere,
}

impl Fault {
    pub fn missing(path: impl Into<String>) -> Self {
        Self::Missing { path: path.into(), origin: Origin::Elsewhere, detail: None }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing { .. })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing { path, detail: None, .. } => write!(f, "{path} is missing"),
            Self::Missing { path, detail: Some(detail), .. } => write!(f, "{path} is missing ({detail})"),
            Self::Unreadable { message, .. } | Self::Invalid(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for minijinja::Error {
    fn from(fault: Fault) -> Self {
        Self::from(minijinja::ErrorKind::InvalidOperation).with_source(fault)
    }
}

/// Like [`Iterator::any`], for a question that can fail.
pub fn any<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(T) -> Result<bool, Fault>) -> Result<bool, Fault> {
    items.into_iter().map(holds).find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false))
}

/// Like [`Iterator::all`], for a question that can fail.
pub fn all<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(T) -> Result<bool, Fault>) -> Result<bool, Fault> {
    items.into_iter().map(holds).find(|answer| !matches!(answer, Ok(true))).unwrap_or(Ok(true))
}
