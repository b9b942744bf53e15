use std::{collections::HashSet, fmt, ops::Range, sync::Arc};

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
    pub fix: Option<Box<Fix>>,
}

/// A misspelt word, and the one that was most likely meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fix {
    pub written: String,
    pub meant: String,
}

impl Fix {
    fn new(written: &str, meant: &str) -> Box<Self> {
        Box::new(Self { written: written.into(), meant: meant.into() })
    }
}

/// Hints at the nearest of `known`, or else lists them.
fn suggestion<S: AsRef<str>>(written: &str, known: impl IntoIterator<Item = S>) -> (Option<String>, Option<Box<Fix>>) {
    const LISTED: usize = 16;
    let known: Vec<S> = known.into_iter().collect();
    let names: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    match did_you_mean(written, &names) {
        Some(meant) => (Some(format!("did you mean `{meant}`?")), Some(Fix::new(written, meant))),
        None if names.is_empty() || names.len() > LISTED => (None, None),
        None => (Some(format!("expected one of: {}", names.join(", "))), None),
    }
}

impl Finding {
    pub fn error(place: impl Into<Place>, message: impl Into<String>) -> Self {
        Self { level: Level::Error, place: place.into(), message: message.into(), hint: None, fix: None }
    }

    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn suggest<S: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = S>) -> Self {
        let (hint, fix) = suggestion(written, known);
        Self { hint: hint.or(self.hint), fix, ..self }
    }

    /// Says that `meant` should stand in the place of `written`.
    pub fn correct(self, written: &str, meant: &str) -> Self {
        Self { fix: Some(Fix::new(written, meant)), ..self.hint(format!("did you mean `{meant}`?")) }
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
    pub fix: Option<Box<Fix>>,
    /// For a mistake in a library, the way there from a definition. The innermost comes first.
    pub calls: Vec<Location>,
}

/// Some bytes of a file.
#[derive(Clone, Debug)]
pub struct Location {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.span == other.span && self.source.name == other.source.name
    }
}

impl Location {
    pub fn text(&self) -> &str {
        self.source.text.get(self.span.clone()).unwrap_or_default()
    }

    /// The last place in it where a word stands, which leaves out quotes and what comes before the word.
    pub fn find(&self, word: &str) -> Option<Self> {
        let start = self.span.start + self.text().rfind(word)?;
        Some(Self { source: self.source.clone(), span: start..start + word.len() })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name)?;
        self.source.position(self.span.start).iter().try_for_each(|(line, column)| write!(f, ":{line}:{column}"))
    }
}

impl Diagnostic {
    pub fn error(source: &Arc<Source>, span: Option<Range<usize>>, message: impl Into<String>) -> Self {
        let (source, message) = (source.clone(), message.into());
        Self { level: Level::Error, source, span, message, hint: None, fix: None, calls: vec![] }
    }

    pub fn at(location: &Location, level: Level, message: impl Into<String>) -> Self {
        Self { level, ..Self::error(&location.source, Some(location.span.clone()), message) }
    }

    pub fn suggest<S: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = S>) -> Self {
        let (hint, fix) = suggestion(written, known);
        Self { hint: hint.or(self.hint), fix, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Sorts by file and line, and drops repeats. Of a mistake in a library the first report stays, which has a call if
    /// any definition makes one.
    pub fn put_in_order(all: &mut Vec<Self>) {
        all.sort_by_key(|it| (it.source.name.clone(), it.span.as_ref().map(|span| span.start)));
        let mut told = HashSet::new();
        all.retain(|it| told.insert((it.source.name.clone(), it.span.clone(), it.message.clone())));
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
        self.calls.iter().try_for_each(|call| write!(f, ", used at {call}"))
    }
}
