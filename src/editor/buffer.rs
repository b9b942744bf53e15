//! One file of the workspace: its text, its documents, and the way between bytes and an editor's positions.

use std::{cell::OnceCell, io::Read, ops::Range, path::PathBuf, sync::Arc};

use gen_lsp_types::{self as lsp, Uri};
use line_index::{LineCol, LineIndex, TextSize, WideEncoding, WideLineCol};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::mend;
use crate::{
    definition::{Files, Reading, Source},
    model::{FieldPath, names},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// The path as it is spelled, or for a buffer that is no file its address.
pub fn name_of(uri: &Uri) -> String {
    uri.0
        .strip_prefix("file://")
        .map_or_else(|| uri.0.clone(), |path| percent_decode_str(path).decode_utf8_lossy().into())
}

pub fn path_of(uri: &Uri) -> Option<PathBuf> {
    uri.0.starts_with("file:///").then(|| name_of(uri).into())
}

/// A kustomization or a script may name it too, but not at the start of a document.
fn names_our_format(text: &str) -> bool {
    let is_at_top = |line: &str| line.trim_start_matches(['\u{feff}', '{', '"']).starts_with("apiVersion");
    text.lines().any(|line| is_at_top(line) && line.contains(names::PREFIX))
}

pub struct Buffer {
    pub uri: Uri,
    /// Its line ends are `\n`, which moves no line or column.
    pub reading: Reading,
    /// `None` unless the editor has it open.
    pub version: Option<i32>,
    /// A byte order mark that the editor has sent counts as a column.
    has_mark: bool,
    /// This holds also of an open text that cannot be read as a file.
    pub names_our_format: bool,
    parsed: OnceCell<Files>,
    mended: OnceCell<Files>,
    index: OnceCell<LineIndex>,
}

impl Buffer {
    fn new(uri: Uri, reading: Reading) -> Self {
        let (parsed, mended, index) = Default::default();
        let names_our_format = names_our_format(&reading.source.text);
        Self { uri, reading, version: None, has_mark: false, names_our_format, parsed, mended, index }
    }

    pub fn on_disk(name: String, bytes: std::io::Result<impl Read>) -> Self {
        Self::new(Uri(format!("file://{}", utf8_percent_encode(&name, ESCAPED))), Reading::of(name, bytes))
    }

    pub fn open(name: String, uri: Uri, version: i32, text: &str) -> Self {
        let reading = Reading::of(name, Ok(text.as_bytes()));
        let (has_mark, names_our_format) = (text.starts_with('\u{feff}'), names_our_format(text));
        Self { version: Some(version), has_mark, names_our_format, ..Self::new(uri, reading) }
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.reading.source
    }

    pub fn name(&self) -> &str {
        &self.source().name
    }

    pub fn text(&self) -> &str {
        &self.source().text
    }

    /// As `check` reads it.
    pub fn parsed(&self) -> &Files {
        self.parsed.get_or_init(|| self.reading.parse())
    }

    pub fn is_broken(&self) -> bool {
        !self.parsed().diagnostics.is_empty()
    }

    /// The same, unless it is broken.
    pub fn mended(&self) -> &Files {
        if !self.is_broken() {
            return self.parsed();
        }
        self.mended.get_or_init(|| mend::parse(self.name(), self.text().to_owned(), None).unwrap_or_default())
    }

    /// `['key']`, with the quotes that YAML leaves alone at this place.
    pub fn subscript(&self, offset: usize, key: &str) -> String {
        let before = &self.text()[mend::line_at(self.text(), offset).start..offset];
        if mend::closers(before).starts_with('\'') {
            format!("[{}]", Value::from(key))
        } else {
            format!("['{}']", FieldPath::escape(key))
        }
    }

    fn index(&self) -> &LineIndex {
        self.index.get_or_init(|| LineIndex::new(self.text()))
    }

    fn shift(&self, line: u32) -> u32 {
        (self.has_mark && line == 0).into()
    }

    /// A position past the end of its line or of the file means that end.
    pub fn offset(&self, position: lsp::Position) -> usize {
        let (text, line) = (self.text(), position.line);
        let Some(start) = self.index().offset(LineCol { line, col: 0 }) else { return text.len() };
        let bytes = mend::line_at(text, start.into());
        let wide =
            WideLineCol { line, col: position.character.saturating_sub(self.shift(line)).min(bytes.len() as u32) };
        let column = self.index().to_utf8(WideEncoding::Utf16, wide).map_or(0, |place| place.col as usize);
        text.floor_char_boundary((bytes.start + column).min(bytes.end))
    }

    pub fn position(&self, offset: usize) -> lsp::Position {
        let place = self.index().try_line_col(TextSize::new(self.text().floor_char_boundary(offset) as u32));
        let wide = place.and_then(|place| self.index().to_wide(WideEncoding::Utf16, place));
        wide.map(|it| lsp::Position { line: it.line, character: it.col + self.shift(it.line) }).unwrap_or_default()
    }

    pub fn range(&self, span: &Range<usize>) -> lsp::Range {
        lsp::Range { start: self.position(span.start), end: self.position(span.end) }
    }
}
