//! Quick fixes for "did you mean". A word may need quotes or brackets in its place, so each way to write it is tried.

use std::{ops::Range, sync::Arc};

use gen_lsp_types as lsp;

use super::{buffer::Buffer, workspace::Workspace};
use crate::{
    definition::{Files, Source, yaml},
    model::names,
    program::Part,
    typing,
};

/// Each try checks the file.
const MAX_FIXES: usize = 4;

pub fn offer(workspace: &Workspace, buffer: &Buffer, shown: Vec<&lsp::Diagnostic>) -> Vec<lsp::CodeAction> {
    let fixable = shown.into_iter().filter_map(|it| Some((it, serde_json::from_value(it.data.clone()?).ok()?)));
    let actions = fixable.take(MAX_FIXES).filter_map(|(diagnostic, (written, meant)): (_, (String, String))| {
        let span = buffer.offset(diagnostic.range.start)..buffer.offset(diagnostic.range.end);
        let starts = buffer.text().get(span.clone())?.match_indices(&written).map(|(start, _)| span.start + start);
        let edits = starts.take(MAX_FIXES).flat_map(|start| ways(buffer, start..start + written.len(), &meant));
        let mut edits: Vec<_> = edits.collect();
        // Among equals the first is taken, which is the plainest.
        let (place, new_text) = match edits.len() {
            0 | 1 => edits.pop()?,
            _ => {
                let scored =
                    edits.into_iter().map(|(at, text)| (findings_after(workspace, buffer, &at, &text), (at, text)));
                let (left, best) = scored.min_by_key(|(left, _)| *left)?;
                (left < findings_after(workspace, buffer, &(0..0), "")).then_some(best)?
            }
        };
        let changes = [(buffer.uri.clone(), vec![lsp::TextEdit { range: buffer.range(&place), new_text }])];
        Some(lsp::CodeAction {
            title: format!("Change to `{meant}`"),
            kind: Some(lsp::CodeActionKind::QuickFix),
            diagnostics: Some(vec![diagnostic.clone()]),
            is_preferred: Some(true),
            edit: Some(lsp::WorkspaceEdit { changes: Some(changes.into()), ..Default::default() }),
            ..Default::default()
        })
    });
    actions.collect()
}

fn ways(buffer: &Buffer, word: Range<usize>, meant: &str) -> Vec<(Range<usize>, String)> {
    let quoted = Some(yaml::to_string(&meant).trim_end().to_owned()).filter(|quoted| quoted != meant);
    let needs_brackets = buffer.text()[..word.start].ends_with('.') && !names::is_identifier(meant);
    let in_brackets = needs_brackets.then(|| (word.start - 1..word.end, buffer.subscript(word.start, meant)));
    [meant.to_owned()].into_iter().chain(quoted).map(|text| (word.clone(), text)).chain(in_brackets).collect()
}

fn findings_after(workspace: &Workspace, buffer: &Buffer, place: &Range<usize>, new: &str) -> usize {
    let mut text = buffer.text().to_owned();
    text.replace_range(place.clone(), new);
    let source = Arc::new(Source::new(buffer.name().to_owned(), text));
    let own = Files::of(&source, None);
    if !own.diagnostics.is_empty() {
        return usize::MAX;
    }
    let files = workspace.files_with(|other| (other.name() == buffer.name()).then(|| own.clone()));
    typing::check(files, Part::Only(&[source]), &workspace.schemas, workspace.brake).diagnostics.len()
}
