//! Finds what the analysis knows about the place of the cursor, in text that may be half typed.

use super::{
    buffer::Buffer,
    mend::{self, LONE_WORD},
    workspace::{Workspace, documents_of},
};
use crate::{
    definition::{Document, Files, Role},
    typing::{self, Fact, Meaning, Project},
};

/// Stands for the word that is about to be typed. No real name ends like this.
pub const PLACEHOLDER: &str = "zq";

/// The document at this offset, if there is anything to say about it.
pub fn document_at<'a>(project: &Project<'a>, buffer: &Buffer, offset: usize) -> Option<&'a Document> {
    let all: Vec<_> = documents_of(project.files, buffer).collect();
    let document = *all.iter().rfind(|it| it.written().location().span.start <= offset).or(all.first())?;
    // A sample has no kind yet while that is being typed.
    let group = document.value["apiVersion"].as_str().and_then(|it| it.split_once('/')).map(|(group, _)| group);
    let is_begun = matches!(document.role, Role::Object | Role::Other)
        && (group.is_some_and(|group| project.has_parents_in(group)) || all.iter().any(|it| project.is_ours(it)));
    (is_begun || project.is_ours(document)).then_some(document)
}

/// The facts whose places hold the offset or end at it, the smallest first.
pub fn facts_at(project: &Project<'_>, buffer: &Buffer, offset: usize) -> Vec<Fact> {
    let mut facts = document_at(project, buffer, offset).map(|it| typing::facts(project, it)).unwrap_or_default();
    facts.retain(|fact| {
        fact.at.source.name == buffer.name() && (fact.at.span.start..=fact.at.span.end).contains(&offset)
    });
    facts.sort_by_key(|fact| (fact.at.span.end == offset, fact.at.span.len()));
    facts
}

/// Of those, the ones about the word there.
pub fn word_at(project: &Project<'_>, buffer: &Buffer, offset: usize) -> Vec<Fact> {
    let mut facts = facts_at(project, buffer, offset);
    facts.retain(|it| {
        !matches!(
            it.meaning,
            Meaning::Code { .. } | Meaning::Arguments(..) | Meaning::ComputedKey(_) | Meaning::UsedWhole(_)
        )
    });
    let smallest = facts.first().map(|fact| fact.at.span.clone());
    facts.retain(|fact| Some(&fact.at.span) == smallest.as_ref());
    facts
}

/// Tries the likely readings of the cursor's line with `typed` put in, until one gives an answer.
pub fn while_typing<T>(
    workspace: &Workspace,
    buffer: &Buffer,
    (offset, typed): (usize, &str),
    answer: impl Fn(&Project<'_>) -> Option<T>,
) -> Option<T> {
    let (text, line) = (buffer.text(), mend::line_at(buffer.text(), offset));
    let before = format!("{}{typed}", &text[line.start..offset]);
    let whole = format!("{before}{}", &text[offset..line.end]);
    let code = whole.split_once(" #").map_or(&*whole, |(code, _)| code);
    let as_key = (code.len() >= before.len() && LONE_WORD.is_match(code)).then(|| format!("{}:", code.trim_end()));
    let cut = Some(format!("{before}{}", mend::closers(&before))).filter(|cut| *cut != whole);
    let is_open = !mend::closers(&whole).is_empty();
    let readings = if is_open { [as_key, cut, Some(whole)] } else { [as_key, Some(whole), cut] };
    readings.into_iter().flatten().find_map(|reading| {
        let text = [&text[..line.start], &reading, &text[line.end..]].concat();
        let mut own: Option<Files> = Some(mend::parse(buffer.name(), text, Some(offset))?);
        let files = workspace.files_with(|other| own.take_if(|_| other.name() == buffer.name()));
        answer(&workspace.project(&files))
    })
}
