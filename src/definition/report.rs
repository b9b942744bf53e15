//! Diagnostics as text for people, for scripts and for GitHub Actions.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level as Severity, Origin, Renderer, Snippet};
use serde::Serialize;

use super::{Diagnostic, Level, Source};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Github,
}

#[derive(Serialize)]
struct Entry<'a> {
    severity: &'static str,
    file: &'a str,
    line: Option<usize>,
    column: Option<usize>,
    message: &'a str,
    hint: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
struct Call<'a> {
    file: &'a str,
    line: usize,
    column: usize,
}

impl<'a> From<&'a Diagnostic> for Entry<'a> {
    fn from(diagnostic: &'a Diagnostic) -> Self {
        let (line, column) = diagnostic.position().unzip();
        Self {
            severity: if diagnostic.level == Level::Warning { "warning" } else { "error" },
            file: &diagnostic.source.name,
            line,
            column,
            message: &diagnostic.message,
            hint: diagnostic.hint.as_deref(),
            calls: Vec::from_iter(diagnostic.calls.iter().filter_map(|call| {
                let (line, column) = call.source.position(call.span.start)?;
                Some(Call { file: &call.source.name, line, column })
            })),
        }
    }
}

/// Text comes with ANSI colours, which `anstream` strips where they do not belong.
pub fn report(diagnostics: &[Diagnostic], format: Format) -> String {
    let entries = diagnostics.iter().map(Entry::from);
    match format {
        Format::Text => diagnostics.iter().map(text).collect(),
        Format::Json => serde_json::to_string_pretty(&entries.collect::<Vec<_>>()).unwrap_or_default() + "\n",
        Format::Github => entries.map(|entry| github(&entry)).collect(),
    }
}

fn text(diagnostic: &Diagnostic) -> String {
    let severity = if diagnostic.level == Level::Warning { Severity::WARNING } else { Severity::ERROR };
    let group = Group::with_title(severity.primary_title(&diagnostic.message));
    let group = with_place(group, &diagnostic.source, diagnostic.span.clone());
    let group = group.elements(diagnostic.hint.iter().map(|hint| Severity::HELP.message(hint)));
    let calls = diagnostic.calls.iter().map(|call| {
        with_place(
            Group::with_title(Severity::NOTE.secondary_title("used here")),
            &call.source,
            Some(call.span.clone()),
        )
    });
    Renderer::styled().render(&[group].into_iter().chain(calls).collect::<Vec<_>>()) + "\n\n"
}

fn with_place<'a>(group: Group<'a>, source: &'a Source, span: Option<Range<usize>>) -> Group<'a> {
    let (name, text) = (source.name.as_str(), source.text.as_str());
    let span = span.filter(|span| text.get(span.clone()).is_some());
    let Some(((line, column), span)) = span.and_then(|span| Some((source.position(span.start)?, span))) else {
        return group.element(Origin::path(name));
    };
    let (shown, starts_line) = line_around(text, span.start);
    let caret = AnnotationKind::Primary.span(span.start - shown.start..span.end.min(shown.end) - shown.start);
    let snippet = Snippet::source(&text[shown]).line_start(line).annotation(caret);
    if starts_line {
        group.element(snippet.path(name))
    } else {
        // The column of a snippet counts from its own start.
        group.element(Origin::path(name).line(line).char_column(column)).element(snippet)
    }
}

/// The line that holds a byte, or its nearest part if it is long, and whether that starts the line.
fn line_around(text: &str, offset: usize) -> (Range<usize>, bool) {
    const REACH: usize = 200;
    let (from, to) = (text.floor_char_boundary(offset.saturating_sub(REACH)), text.ceil_char_boundary(offset + REACH));
    let start = text[from..offset].rfind('\n').map(|newline| from + newline + 1);
    let end = offset + text[offset..to].lines().next().map_or(0, str::len);
    (start.unwrap_or(from)..end, start.is_some() || from == 0)
}

fn github(entry: &Entry<'_>) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = data(entry.file).replace(':', "%3A").replace(',', "%2C");
    let position = entry.line.zip(entry.column).map(|(line, column)| format!(",line={line},col={column}"));
    let calls = entry.calls.iter().map(|call| format!("used at {}:{}:{}", call.file, call.line, call.column));
    let lines = [entry.message].into_iter().chain(entry.hint).map(str::to_owned).chain(calls);
    let message = lines.collect::<Vec<_>>().join("\n");
    format!("::{} file={file}{}::{}\n", entry.severity, position.unwrap_or_default(), data(&message))
}
