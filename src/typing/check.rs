//! All that `check` and an editor report: what the compiler finds, and beyond that what the types show.

use std::collections::HashMap;

use super::{
    checker::{Certainty, Checker},
    facts::Fact,
    project::Project,
    schema::Schemas,
};
use crate::{
    definition::{Diagnostic, Document, Files, Role},
    program::{Part, Rules, lack_of_brake, scenario},
};

/// Whether the engine gives a brake to each definition that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DefaultBrake {
    #[default]
    Absent,
    Present,
}

fn analyse<'a>(project: &'a Project<'a>, document: &'a Document, facts: Option<Vec<Fact>>) -> Checker<'a> {
    let mut checker = Checker::new(project, document, facts);
    checker.format();
    match (document.role, document.written().get("spec")) {
        (Role::Reconciler, Some(spec)) => checker.definition(spec),
        (Role::Library, Some(spec)) => checker.library(document.name(), spec),
        (Role::Test, Some(spec)) => checker.test_document(spec),
        _ if project.is_sample(document) => checker.sample(document.written(), project.may_be_patch(document)),
        (Role::Object | Role::Other, _) => checker.at_most(Certainty::Quiet, |it| it.sample(document.written(), true)),
        _ => {}
    }
    checker
}

/// They may also lie in the libraries that it calls.
pub fn facts<'a>(project: &'a Project<'a>, document: &'a Document) -> Vec<Fact> {
    analyse(project, document, Some(vec![])).facts.unwrap_or_default()
}

/// With every finding about that part among the diagnostics.
pub fn check(files: Files, part: Part<'_>, schemas: &Schemas, brake: DefaultBrake) -> Rules {
    let mut rules = Rules::load_part(files, part, Some(&schemas.pulled));
    let mut more = vec![];
    // Going without a brake is a choice, so the other commands do not repeat this.
    for loaded in rules.definitions.iter().filter(|_| brake == DefaultBrake::Absent) {
        let finding = loaded.program.as_ref().and_then(|program| lack_of_brake(program, &loaded.linked));
        more.extend(finding.into_iter().flat_map(|finding| rules.locate(loaded, finding)));
    }
    let chosen = || rules.files.documents.iter().filter(|document| part.has(&document.source));
    more.extend(chosen().filter(|it| it.role == Role::Test).flat_map(|test| scenario::read(test, &rules).1));

    let project = Project::new(&rules.files, schemas);
    let typed = chosen().filter(|it| project.is_ours(it)).flat_map(|it| analyse(&project, it, None).diagnostics);
    let typed = not_yet_told(typed.collect(), rules.diagnostics.iter().chain(&more));
    rules.diagnostics.extend(more.into_iter().chain(typed).chain(schemas.pulled.failures()));
    Diagnostic::put_in_order(&mut rules.diagnostics);
    rules
}

/// The compiler sees the plainest mistakes too, since `run` warns of them. A place gets only the gravest word.
fn not_yet_told<'a>(mut typed: Vec<Diagnostic>, told: impl Iterator<Item = &'a Diagnostic>) -> Vec<Diagnostic> {
    let mut by_line = HashMap::<_, Vec<_>>::new();
    let line = |it: &Diagnostic| (it.source.name.clone(), it.position().map(|(line, _)| line));
    told.for_each(|it| by_line.entry(line(it)).or_default().extend(it.span.clone().map(|span| (span, it.level))));
    typed.sort_by_key(|it| std::cmp::Reverse(it.level));
    typed.retain(|it| {
        let Some(own) = &it.span else { return true };
        let mut others = by_line.get(&line(it)).into_iter().flatten().take(100);
        !others.any(|(span, level)| *level >= it.level && span.start < own.end && own.start < span.end)
    });
    typed
}
