//! Runs the planner on the samples, for the rendered children and for the value of one expression.

use std::sync::Arc;

use serde_json::Value;

use super::{
    buffer::Buffer,
    mend,
    workspace::{Workspace, documents_of},
};
use crate::{
    definition::{Document, Files, Level, Location, Role, yaml},
    plan::rehearsal::{Rehearsal, Remark},
    program::{Loaded, Part, Rules},
    template::{probe, syntax},
    typing::kind_named,
};

/// Of the definitions that use one library, and of the samples of one definition.
const MAX_TRIED: usize = 10;

/// The definitions that a file holds, or that use its library, or that lie beside it.
fn definitions_for<'a>(files: &'a Files, buffer: &Buffer) -> Vec<&'a Document> {
    let own: Vec<_> = documents_of(files, buffer).collect();
    if own.iter().any(|it| it.role == Role::Reconciler) {
        return own.into_iter().filter(|it| it.role == Role::Reconciler).collect();
    }
    let is_related = |definition: &&Document| {
        own.iter().any(|it| match it.role {
            Role::Library => definition.value["spec"]["libraries"].is_array(),
            _ => it.directory() == definition.directory() || is_parent_of(it, definition),
        })
    };
    let mut related: Vec<_> = files.with_role(Role::Reconciler).filter(is_related).collect();
    related.sort_by_key(|definition| !own.iter().any(|it| definition.source.text.contains(it.name())));
    related.into_iter().take(MAX_TRIED).collect()
}

fn is_parent_of(object: &Document, definition: &Document) -> bool {
    let parent = definition.written().at(&["spec", "parent"]).and_then(kind_named);
    parent.zip(kind_named(object.written())).is_some_and(|(parent, own)| parent.id == own.id)
}

/// The objects in and below the definition's directory, or without a parent there, also those of its parent's kind.
fn samples<'a>(files: &'a Files, definition: &Document) -> Vec<&'a Document> {
    let is_object = |it: &&Document| matches!(it.role, Role::Object | Role::Crd) && !it.name().is_empty();
    let all = files.documents.iter().filter(is_object);
    let (mut near, far): (Vec<_>, Vec<_>) = all.partition(|it| it.directory().starts_with(definition.directory()));
    if !near.iter().any(|it| is_parent_of(it, definition)) {
        near.extend(far.into_iter().filter(|it| is_parent_of(it, definition)));
    }
    near
}

/// Compiles one definition, and sets the stage for it.
fn stage(workspace: &Workspace, files: &Files, definition: &Document) -> Option<(Rules, usize, Rehearsal)> {
    let chosen = [definition.source.clone()];
    let rules = Rules::load_part(files.clone(), Part::Only(&chosen), Some(&workspace.schemas.pulled));
    let is_it = |loaded: &Loaded| Arc::ptr_eq(&loaded.document.value, &definition.value);
    let position = rules.definitions.iter().position(is_it)?;
    let objects = samples(files, definition).into_iter().map(|it| Value::clone(&it.value)).collect();
    let rehearsal =
        Rehearsal::new(rules.definitions[position].catalog.clone(), objects, "default", jiff::Timestamp::now());
    Some((rules, position, rehearsal))
}

fn comment(text: &str) -> String {
    text.split(char::is_control).filter(|line| !line.is_empty()).map(|line| format!("# {line}\n")).collect()
}

/// What `render` prints, with its notes and errors as comments.
pub fn render(workspace: &Workspace, buffer: &Buffer) -> String {
    if let Some(mistake) = buffer.parsed().diagnostics.first() {
        return comment(&format!("error: {mistake}"));
    }
    let (files, mut parts) = (workspace.files(), vec![]);
    for (rules, position, mut rehearsal) in
        definitions_for(&files, buffer).into_iter().filter_map(|it| stage(workspace, &files, it))
    {
        let Some(program) = &rules.definitions[position].program else {
            let errors = rules.diagnostics.iter().filter(|it| it.level == Level::Error);
            parts.push(errors.map(|error| comment(&format!("error: {error}"))).collect());
            continue;
        };
        let before = parts.len();
        for parent in rehearsal.candidates(program).into_iter().take(MAX_TRIED) {
            let Some(rendering) = rehearsal.render(program, &parent) else { continue };
            let mut head = comment(&format!("{} for {}", program.name, rendering.name));
            head.extend(rendering.remarks.iter().map(|remark| match remark {
                Remark::Note(text) => comment(&format!("note: {text}")),
                Remark::Error(text) => comment(&format!("error: {text}")),
            }));
            head.extend(rendering.result.map(|status| comment(&format!("result:\n{}", yaml::to_string(&status)))));
            parts.push(head + &rendering.objects.iter().map(yaml::object_to_string).collect::<Vec<_>>().join("---\n"));
        }
        if parts.len() == before {
            let kind = &program.parent.kind.id;
            parts.push(comment(&format!(
                "{} has no sample: put a {kind} that it selects in a file beside it",
                program.name
            )));
        }
    }
    if parts.is_empty() { comment("this file belongs to no definition") } else { parts.join("---\n") }
}

pub struct Seen {
    pub parent: String,
    /// The distinct ones, since a loop gives several. `None` is something missing.
    pub values: Vec<Option<Value>>,
}

/// What the expression gives for the first sample that gets as far as it, once that has converged.
pub fn values(workspace: &Workspace, expression: &Location) -> Option<Seen> {
    let (buffer, text) = (workspace.get(&expression.source.name)?, &expression.source.text);
    // The tree has no brackets of its own, so `(a + b) | abs` starts within them.
    let tokens = syntax::tokens(expression.text(), true);
    let count = |sign| tokens.iter().filter(|(_, span)| expression.text().get(span.clone()) == Some(sign)).count();
    let closed = count(")").saturating_sub(count("("));
    let start = (0..closed).try_fold(expression.span.start, |start, _| text[..start].rfind('('))?;
    let probed =
        [&text[..start], &probe::wrap(&text[start..expression.span.end]), &text[expression.span.end..]].concat();
    let mut own = mend::parse(buffer.name(), probed, Some(start));
    let files = workspace.files_with(|other| own.take_if(|_| other.name() == buffer.name()));
    probe::watch(|take| {
        definitions_for(&files, buffer).into_iter().find_map(|definition| {
            let (rules, position, mut rehearsal) = stage(workspace, &files, definition)?;
            let program = rules.definitions[position].program.as_ref()?;
            rehearsal.candidates(program).into_iter().take(MAX_TRIED).find_map(|parent| {
                take();
                let name = rehearsal.render(program, &parent)?.name;
                let on_the_way = take();
                rehearsal.render(program, &parent);
                let values = [take(), on_the_way].into_iter().find(|values| !values.is_empty())?;
                Some(Seen { parent: name, values })
            })
        })
    })
}
