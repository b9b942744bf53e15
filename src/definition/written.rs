//! Goes through a document as it is written, for work that needs the place of every part.

use std::{ops::Range, sync::Arc};

use serde_json::Value;

use super::{
    Location, Source,
    source::Alignment,
    yaml::{Content, Entry, Node},
};
use crate::model::{FieldPath, Step};

/// One node of a document.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    source: &'a Arc<Source>,
    node: &'a Node,
    /// The entry of which it is the value.
    entry: Option<&'a Entry>,
}

impl<'a> Written<'a> {
    pub(super) fn root(source: &'a Arc<Source>, node: &'a Node) -> Self {
        Self { source, node, entry: None }
    }

    fn all_entries(self) -> &'a [Entry] {
        if let Content::Map { entries, .. } = &self.node.content { entries } else { &[] }
    }

    fn value_of(self, entry: &'a Entry) -> Self {
        Self { node: &entry.value, entry: Some(entry), ..self }
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let entries = self.all_entries();
        entries.binary_search_by(|entry| entry.key.as_str().cmp(key)).ok().map(|index| self.value_of(&entries[index]))
    }

    /// For a key of the format, which counts as left out if it is `null`.
    pub fn given(self, key: &str) -> Option<Self> {
        self.get(key).filter(|value| value.scalar() != Some(&Value::Null))
    }

    pub fn at(self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn follow(self, path: &FieldPath) -> Option<Self> {
        path.0.iter().try_fold(self, |node, step| match step {
            Step::Key(key) => node.get(key),
            Step::Index(index) => node.items().nth(*index),
        })
    }

    /// The values of a map, sorted by their keys.
    pub fn entries(self) -> impl Iterator<Item = Self> {
        self.all_entries().iter().map(move |entry| self.value_of(entry))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = if let Content::List(items) = &self.node.content { &items[..] } else { &[] };
        items.iter().map(move |node| Self { node, entry: None, ..self })
    }

    /// The items of the list under this key, if there is one.
    pub fn items_of(self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(key).into_iter().flat_map(Self::items)
    }

    /// The values of the map under this key, if there is one.
    pub fn entries_of(self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(key).into_iter().flat_map(Self::entries)
    }

    /// It is empty for an item of a list.
    pub fn key(self) -> &'a str {
        self.entry.map_or("", |entry| &entry.key)
    }

    pub fn scalar(self) -> Option<&'a Value> {
        if let Content::Scalar { value, .. } = &self.node.content { Some(value) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        self.scalar()?.as_str()
    }

    pub fn text_of(self, key: &str) -> Option<&'a str> {
        self.get(key)?.text()
    }

    pub fn is_map(self) -> bool {
        matches!(self.node.content, Content::Map { .. })
    }

    pub fn to_json(self) -> Value {
        self.node.to_json()
    }

    fn located(self, span: &Range<usize>) -> Location {
        Location { source: self.source.clone(), span: span.clone() }
    }

    /// Where a message about it points: at a scalar itself, and at the key of anything else.
    pub fn location(self) -> Location {
        match (&self.node.content, self.entry) {
            (Content::Scalar { .. }, _) if !self.node.span.is_empty() => self.located(&self.node.span),
            (_, Some(entry)) => self.located(&entry.key_span),
            (Content::Map { first_key: Some(first_key), .. }, None) => self.located(first_key),
            (_, None) => self.located(&self.node.span),
        }
    }

    pub fn key_location(self) -> Location {
        self.entry.map_or_else(|| self.location(), |entry| self.located(&entry.key_span))
    }

    /// From its key to its last scalar. What an alias brings from further up is left out.
    pub fn extent(self) -> Location {
        let own = self.key_location().span;
        let ends = self.entries().chain(self.items()).map(|inner| inner.extent().span.end);
        self.located(&(own.start..ends.chain([own.end, self.location().span.end]).max().unwrap_or(own.end)))
    }

    pub fn string(self) -> Option<WrittenText<'a>> {
        Some(self.with_text(self.text()?, &self.node.span))
    }

    pub fn key_string(self) -> Option<WrittenText<'a>> {
        self.entry.map(|entry| self.with_text(&entry.key, &entry.key_span))
    }

    fn with_text(self, text: &'a str, span: &Range<usize>) -> WrittenText<'a> {
        let written = self.source.text.get(span.clone()).unwrap_or_default();
        WrittenText::new(text, written, self.located(span))
    }
}

/// A string, with the way from each of its pieces to the file.
pub struct WrittenText<'a> {
    pub text: &'a str,
    pub location: Location,
    /// `None` if it is written just as it reads.
    alignment: Option<Alignment<'a>>,
}

impl<'a> WrittenText<'a> {
    pub fn new(text: &'a str, written: &'a str, location: Location) -> Self {
        Self { text, location, alignment: (written != text).then(|| Alignment::new(written, text)) }
    }

    /// Where a piece is written, or its first line. A piece that cannot be found gives the whole string.
    pub fn locate(&self, piece: &Range<usize>) -> Location {
        self.try_locate(piece).unwrap_or_else(|| self.location.clone())
    }

    pub fn try_locate(&self, piece: &Range<usize>) -> Option<Location> {
        let piece = piece.start..piece.end.min(self.text.len());
        self.text.get(piece.clone())?;
        let inner = self.alignment.as_ref().map_or(Some(piece.clone()), |alignment| alignment.find(piece))?;
        let start = self.location.span.start;
        Some(Location { source: self.location.source.clone(), span: start + inner.start..start + inner.end })
    }

    /// Where a piece is written, from its first character to its last.
    pub fn locate_whole(&self, piece: &Range<usize>) -> Option<Location> {
        let end = piece.end.min(self.text.len());
        let last = self.try_locate(&(self.text.floor_char_boundary(end.checked_sub(1)?)..end))?;
        let first = self.try_locate(&(piece.start..self.text.ceil_char_boundary(piece.start + 1)))?;
        Some(Location { span: first.span.start..last.span.end, ..first })
    }
}
