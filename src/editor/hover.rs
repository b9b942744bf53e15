//! What to show for the word under the cursor.

use gen_lsp_types as lsp;
use serde_json::Value;

use super::{buffer::Buffer, cursor, preview, workspace::Workspace};
use crate::{
    definition::{Location, yaml},
    typing::{self, Meaning, Mention, Project, Type, Usage},
};

const SHOWN_LINES: usize = 40;
const SHOWN_COLUMNS: usize = 200;

/// A block of code that no text can break out of.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(3.max(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0)));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// A description is prose, in which only the marks of code are meant as Markdown.
fn prose(text: &str) -> String {
    let escape = |c: char| if "\\<>[]*_#&!|~".contains(c) { format!("\\{c}") } else { c.to_string() };
    let parts = text.split('`').enumerate().map(|(index, part)| match index % 2 {
        1 if !part.contains('\n') && text.matches('`').count().is_multiple_of(2) => format!("`{part}`"),
        _ => part.chars().map(escape).collect(),
    });
    parts.collect()
}

fn shown(value: &Value) -> String {
    let text = yaml::to_string(value);
    let cut = |line: &str| match line.char_indices().nth(SHOWN_COLUMNS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    };
    let more = text.lines().nth(SHOWN_LINES).map(|_| "…".to_owned());
    fenced("yaml", &text.lines().take(SHOWN_LINES).map(cut).chain(more).collect::<Vec<_>>().join("\n"))
}

pub fn hover(workspace: &Workspace, buffer: &Buffer, offset: usize) -> Option<lsp::Hover> {
    let files = workspace.files();
    let project = workspace.project(&files);
    let facts = cursor::word_at(&project, buffer, offset);
    let mentions = facts.iter().filter_map(|it| if let Meaning::Name(it) = &it.meaning { Some(it) } else { None });
    let best = mentions.max_by_key(|it| (!matches!(it.of, Type::Unknown), it.field().is_some()));
    let (mut parts, read) = match best.filter(|it| it.field().is_some() || !matches!(it.usage, Usage::Key(_))) {
        Some(mention) => {
            (of_name(mention), mention.read.clone().or_else(|| first_read(&project, buffer, mention, offset)))
        }
        None => facts.iter().find_map(|fact| of_other(&fact.meaning, &fact.at))?,
    };
    if let Some(seen) = read.and_then(|read| preview::values(workspace, &read)) {
        let values = seen.values.iter().map(|value| value.as_ref().map_or_else(|| "It is missing.".into(), shown));
        parts.extend([format!("For {}:", prose(&seen.parent))].into_iter().chain(values));
    }
    let contents = lsp::MarkupContent { kind: lsp::MarkupKind::Markdown, value: parts.join("\n\n") };
    Some(lsp::Hover { contents: lsp::Contents::MarkupContent(contents), range: Some(buffer.range(&facts[0].at.span)) })
}

fn of_name(mention: &Mention) -> Vec<String> {
    let mut parts = vec![fenced("text", &format!("{}: {}", mention.name, mention.of.notation(2)))];
    if let Some(field) = mention.field() {
        parts.extend(field.description.as_deref().map(prose));
        parts.extend(field.is_required.then(|| "It is required.".to_owned()));
        parts.extend(field.may_stall.then(|| "It may be left out.".to_owned()));
        parts.extend(field.default.iter().flat_map(|default| ["By default:".to_owned(), shown(default)]));
    }
    parts
}

fn of_other(meaning: &Meaning, at: &Location) -> Option<(Vec<String>, Option<Location>)> {
    match meaning {
        Meaning::Operation { role, signature: Some(signature), call } => {
            let mut parts = vec![fenced("text", &signature.label(*role)), prose(signature.description)];
            let known = call.iter().filter(|call| !matches!(call.of, Type::Unknown));
            parts.extend(known.map(|call| format!("Here it gives:\n\n{}", fenced("text", &call.of.notation(2)))));
            Some((parts, call.as_ref().map(|call| call.at.clone())))
        }
        Meaning::Value(wanted @ Type::Choice(choices)) => {
            let own = choices.values.iter().find(|(name, _)| name == at.text().trim_matches(['"', '\'']));
            let description = own.and_then(|(_, description)| description.as_deref()).map(prose);
            Some(([fenced("text", &wanted.notation(0))].into_iter().chain(description).collect(), None))
        }
        _ => None,
    }
}

/// A declaration has the value of a place that reads it.
fn first_read(project: &Project<'_>, buffer: &Buffer, declaration: &Mention, offset: usize) -> Option<Location> {
    let declared =
        declaration.declarations().find(|at| at.source.name == buffer.name() && at.span.contains(&offset))?;
    typing::facts(project, cursor::document_at(project, buffer, offset)?).into_iter().find_map(|fact| {
        match fact.meaning {
            Meaning::Name(mention) if mention.declarations().any(|at| at == declared) => mention.read,
            _ => None,
        }
    })
}
