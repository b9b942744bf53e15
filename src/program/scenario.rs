//! Reads a `Test` document, whose `$assert` expressions and edits need the compiler.

use std::path::{Path, PathBuf};

pub use super::edit::Version;
use super::{edit_library::Shelf, load::Rules};
use crate::{
    definition::{Diagnostic, Document, Files, Finding, Level, Role, Test, TestStep, schema, typed},
    model::FieldPath,
    template::Compiler,
};

/// A test with the definitions that it runs.
#[derive(Clone)]
#[cfg_attr(not(feature = "sandbox"), expect(dead_code, reason = "without the sandbox, tests are only checked"))]
pub struct Scenario {
    pub test: Test,
    /// The nearest directory, going up from the test, that has a definition in it or below it.
    pub home: PathBuf,
    pub in_files: Vec<Version>,
    /// For each step that edits, the definitions afterwards, in the same order.
    pub edited: Vec<Option<Vec<Version>>>,
}

pub fn is_under(document: &Document, directory: &Path) -> bool {
    Path::new(&document.source.name).starts_with(directory)
}

/// See [`Scenario::home`].
pub fn home<'a>(test: &'a Document, files: &Files) -> &'a Path {
    let has_definition = |directory: &&Path| files.with_role(Role::Reconciler).any(|it| is_under(it, directory));
    test.directory().ancestors().find(has_definition).unwrap_or(Path::new(""))
}

/// The scenario, unless the test or one of its definitions has an error.
pub fn read(document: &Document, rules: &Rules) -> (Option<Scenario>, Vec<Diagnostic>) {
    let mut typed = typed::<Test>(&document.value, &schema::TEST);
    let steps = typed.value.iter().flat_map(|test| test.spec.steps.iter().enumerate());
    let assertions = steps.flat_map(|(index, step)| check_assertions(step, &step_path(index)));
    typed.extend(assertions.chain(typed.value.iter().flat_map(Test::mistakes)).collect());

    let home = home(document, &rules.files).to_owned();
    let in_files = rules.definitions.iter().filter(|loaded| is_under(&loaded.document, &home)).map(|loaded| {
        Some(Version {
            document: (*loaded.document.value).clone(),
            spec: loaded.linked["spec"].clone().into(),
            libraries: rules.libraries.clone(),
            texts: rules.files.texts_of(&loaded.document),
            program: loaded.program.clone()?,
            catalog: loaded.catalog.clone(),
        })
    });
    let (in_files, mut findings) = (in_files.collect::<Option<Vec<_>>>(), vec![]);
    let scenario = typed.value.take().zip(in_files).map(|(test, in_files)| {
        let edited = follow_edits(&test, &in_files, Shelf::new(&rules.files), &mut findings);
        Scenario { test, home, in_files, edited }
    });
    typed.extend(findings);
    let is_sound = typed.findings.iter().all(|finding| finding.level < Level::Error);
    (scenario.filter(|_| is_sound), document.locate_all(typed.findings))
}

fn step_path(index: usize) -> FieldPath {
    FieldPath::keys(&["spec", "steps"]).join(index)
}

/// The position of the definition that has this name in the files. The only one needs no name.
pub fn position(in_files: &[Version], name: Option<&str>, at: &FieldPath) -> Result<usize, Finding> {
    let names = || in_files.iter().map(|version| version.program.name.as_str());
    match name {
        None if in_files.len() == 1 => Ok(0),
        None => {
            let finding = Finding::error(at, format!("this test has {} definitions beside it", in_files.len()));
            Err(finding.hint("name one under `definition`"))
        }
        Some(name) => names().position(|known| known == name).ok_or_else(|| {
            let message = format!("no definition beside this test is called `{name}`");
            Finding::error(&at.join("definition"), message).suggest(name, names())
        }),
    }
}

fn follow_edits(
    test: &Test,
    in_files: &[Version],
    mut shelf: Shelf<'_>,
    findings: &mut Vec<Finding>,
) -> Vec<Option<Vec<Version>>> {
    // One that an edit has broken is `None`, since all that follows would be the same mistake again.
    let (mut current, mut edited) = (Vec::from_iter(in_files.iter().cloned().map(Some)), vec![]);
    for (index, step) in test.spec.steps.iter().enumerate() {
        for (number, edit) in step.edit.iter().enumerate() {
            let at = step_path(index).join("edit").join(number);
            if let Some(name) = &edit.library {
                findings.extend(shelf.edit(name, edit, &mut current, &at));
                continue;
            }
            let Ok(slot) = position(in_files, edit.definition.as_deref(), &at).map_err(|it| findings.push(it)) else {
                continue;
            };
            if let Some(version) = current[slot].take() {
                let (next, found) = version.edited(edit, &in_files[slot], &at);
                current[slot] = next;
                findings.extend(found);
            }
        }
        let versions = (!step.edit.is_empty()).then(|| Vec::from_iter(current.iter().flatten().cloned()));
        let mut names = std::collections::BTreeSet::new();
        if let Some(twin) = versions.iter().flatten().find(|version| !names.insert(&version.program.name)) {
            let message = format!("two definitions would be called `{}`", twin.program.name);
            findings.push(Finding::error(&step_path(index).join("edit"), message));
        }
        edited.push(versions);
        findings.extend(step.expect_definition.iter().enumerate().filter_map(|(number, wanted)| {
            let at = step_path(index).join("expectDefinition").join(number);
            position(in_files, wanted.definition.as_deref(), &at).err()
        }));
    }
    edited
}

fn check_assertions(step: &TestStep, at: &FieldPath) -> Vec<Finding> {
    const NAMES: [&str; 2] = ["self", "before"];
    let mut compiler = Compiler::default();
    let lists = [
        ("apply", &step.apply),
        ("patch", &step.patch),
        ("patchStatus", &step.patch_status),
        ("delete", &step.delete),
        ("expectAbsent", &step.expect_absent),
        ("expect", &step.expect),
    ];
    for (key, objects) in lists {
        for (index, assertion) in
            objects.iter().enumerate().filter_map(|(index, object)| Some((index, object.assert.as_ref()?)))
        {
            let at = at.join(key).join(index).join("$assert");
            let unknown = compiler
                .expression(assertion, &at)
                .uses
                .reads
                .into_iter()
                .filter(|read| !NAMES.contains(&read.root.as_str()));
            compiler.findings.extend(unknown.map(|read| {
                Finding::error(read.place, format!("unknown name `{}`", read.root)).suggest(&read.root, NAMES)
            }));
            compiler
                .findings
                .extend((key != "expect").then(|| Finding::error(&at, "`$assert` counts only under `expect`")));
        }
    }
    compiler.findings
}
