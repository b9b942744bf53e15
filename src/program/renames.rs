//! `previousNames`, and its mistakes.

use serde_json::Value;

use crate::{
    definition::{Finding, Level},
    model::{FieldPath, items, names},
};

/// Each costs every pass a look, and every start a request.
const MAX_NAMES: usize = 16;

/// A name that the definition had before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreviousName {
    pub name: String,
    pub slug: names::Slug,
}

fn place() -> FieldPath {
    FieldPath::keys(&["spec", "previousNames"])
}

pub(super) fn build(own: &str, written: &[String], findings: &mut Vec<Finding>) -> Vec<PreviousName> {
    if written.len() > MAX_NAMES {
        let finding = Finding::error(&place(), format!("more than the limit of {MAX_NAMES} names"));
        findings.push(finding.hint("remove those that are taken over"));
    }
    let mut built = Vec::<PreviousName>::new();
    for (index, name) in written.iter().enumerate().take(MAX_NAMES) {
        let error = |message: String| Finding::error(&place().join(index), message);
        if !names::is_subdomain(name) {
            let finding = error(format!("`{name}` is not the name of a definition"));
            findings.push(finding.hint("a name has lower-case letters, digits, `-` and `.`"));
        } else if name == own {
            findings.push(error(format!("`{name}` is the definition's own name")).hint("list the name that it had"));
        } else if built.iter().any(|earlier| earlier.name == *name) {
            findings.push(error(format!("`{name}` is listed twice")));
        } else {
            built.push(PreviousName { name: name.clone(), slug: names::Slug::new(name) });
        }
    }
    built
}

/// The names in a spec that may not be valid.
pub fn written_previous_names(spec: &Value) -> impl Iterator<Item = &str> {
    items(&spec["previousNames"]).iter().filter_map(Value::as_str)
}

/// What one definition's names have to do with the others among the files. The engine waits in these cases, so they do
/// not stop a run.
pub(super) fn clashes(document: &Value, all: &[&Value]) -> Vec<Finding> {
    let name_of = |document: &Value| document["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let lists = |document: &Value, name: &str| written_previous_names(&document["spec"]).any(|one| one == name);
    let (own, mut findings) = (name_of(document), vec![]);
    for (index, name) in written_previous_names(&document["spec"]).enumerate().take(MAX_NAMES) {
        let suspect = |message| Finding::error(&place().join(index), message).level(Level::Suspect);
        let mut others = all.iter().filter(|other| name_of(other) != own);
        if others.clone().any(|other| name_of(other) == name) {
            let finding = suspect(format!("`{name}` is still defined among the files"));
            findings.push(finding.hint(format!("remove it; `{own}` takes nothing over until then")));
        } else if let Some(rival) = others.find(|other| lists(other, name) && !lists(document, &name_of(other))) {
            let finding = suspect(format!("`{}` also has the previous name `{name}`", name_of(rival)));
            findings.push(finding.hint("only one definition can take over; move entries to the other afterwards"));
        }
    }
    findings
}
