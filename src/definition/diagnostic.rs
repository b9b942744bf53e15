use std::{fmt, ops::Range, sync::Arc};

use super::Source;
use crate::model::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Level {
    /// Probably not what the author meant.
    Warning,
    /// Fails `check`, but does not stop `run`: the cluster may know better, or the engine contains the harm.
    Suspect,
    Error,
}

/// Which part of a YAML node a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub path: FieldPath,
    /// The map key rather than its value.
    pub key: bool,
    /// Bytes inside the string.
    pub within: Option<Range<usize>>,
}

impl Place {
    pub fn value(path: &FieldPath) -> Self {
        Self { path: path.clone(), key: false, within: None }
    }

    pub fn key(path: &FieldPath) -> Self {
        Self { key: true, ..Self::value(path) }
    }

    pub fn within(&self, range: Range<usize>) -> Self {
        Self { within: Some(range), ..self.clone() }
    }
}

impl From<&FieldPath> for Place {
    fn from(path: &FieldPath) -> Self {
        Self::value(path)
    }
}

/// A mistake in a document, located by field path, so that it also serves for documents from a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub level: Level,
    pub place: Place,
    pub message: String,
    pub hint: Option<String>,
}

impl Finding {
    pub fn error(place: impl Into<Place>, message: impl Into<String>) -> Self {
        Self { level: Level::Error, place: place.into(), message: message.into(), hint: None }
    }

    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the nearest of `known`, or else lists them.
    pub fn suggest<S: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = S>) -> Self {
        const LISTED: usize = 16;
        let known: Vec<S> = known.into_iter().collect();
        let names: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        match did_you_mean(written, &names) {
            Some(nearest) => self.hint(format!("did you mean `{nearest}`?")),
            None if names.is_empty() || names.len() > LISTED => self,
            None => self.hint(format!("expected one of: {}", names.join(", "))),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place.path, self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

pub fn did_you_mean<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    const LONGEST_WORD: usize = 100;
    const MOST_COMPARED: usize = 500;
    let written = written.to_lowercase().chars().take(LONGEST_WORD).collect::<String>();
    let allowed = (written.len() / 3).max(1);
    let similar = known.iter().filter(|name| name.len().abs_diff(written.len()) <= 4 * allowed).take(MOST_COMPARED);
    let distances = similar.map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), *name));
    distances.filter(|(distance, _)| *distance <= allowed).min().map(|(_, name)| name)
}

/// A mistake in a file, located by byte.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub level: Level,
    pub source: Arc<Source>,
    /// `None` is the file as a whole.
    pub span: Option<Range<usize>>,
    pub message: String,
    pub hint: Option<String>,
    /// For a mistake in a library, the way there from a definition. The innermost comes first.
    pub calls: Vec<CallSite>,
}

/// Where a library, or a piece of one, is used.
#[derive(Clone, Debug)]
pub struct CallSite {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl fmt::Display for CallSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "used at {}", self.source.name)?;
        self.source.position(self.span.start).iter().try_for_each(|(line, column)| write!(f, ":{line}:{column}"))
    }
}

impl Diagnostic {
    pub fn error(source: &Arc<Source>, span: Option<Range<usize>>, message: impl Into<String>) -> Self {
        Self { level: Level::Error, source: source.clone(), span, message: message.into(), hint: None, calls: vec![] }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The line and column, both from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.source.position(self.span.as_ref()?.start)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name)?;
        self.position().iter().try_for_each(|(line, column)| write!(f, ":{line}:{column}"))?;
        write!(f, ": {}", self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))?;
        self.calls.iter().try_for_each(|call| write!(f, ", {call}"))
    }
}
