//! The versions of a definition that a test's `edit` makes.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Catalog, Program, crd::ParentSchema, library::Libraries};
use crate::{
    definition::{Finding, Level, Place, TestEdit, Texts},
    model::{FieldPath, Step, items},
};

/// The lists of a spec whose entries a patch can name by their ids.
const LISTS: [&str; 3] = ["inputs", "children", "beforeDelete"];

/// A definition as it is written at some step of a test.
#[derive(Clone)]
pub struct Version {
    pub document: Value,
    /// The linked spec, which is the one that the engine gets.
    #[cfg_attr(not(feature = "sandbox"), expect(dead_code, reason = "without the sandbox, tests are only checked"))]
    pub spec: Arc<Value>,
    pub libraries: Arc<Libraries>,
    pub texts: Arc<Texts>,
    pub program: Arc<Program>,
    /// With the CRD of this version's own `parent.crd`.
    pub catalog: Catalog,
}

impl Version {
    /// The next version, unless a finding is an error. The findings are placed in the test, which has the edit `at`.
    pub fn edited(&self, edit: &TestEdit, in_files: &Self, at: &FieldPath) -> (Option<Self>, Vec<Finding>) {
        let (mut document, mut findings) = (if edit.restore { in_files } else { self }.document.clone(), vec![]);
        if let Some(spec) = &edit.replace {
            document["spec"] = spec.clone().into();
        }
        for (key, patch) in edit.patch.iter().flatten() {
            match patch.as_object().filter(|_| LISTS.contains(&key.as_str())) {
                Some(by_id) => findings.extend(by_id.iter().filter_map(|(id, patch)| {
                    patch_entry(&mut document["spec"][key], id, patch, &at.join("patch").join(key)).err()
                })),
                None => json_patch::merge(&mut document["spec"], &json!({key: patch})),
            }
        }
        if let Some(name) = &edit.rename {
            document["metadata"]["name"] = name.as_str().into();
        }
        if document == self.document && findings.is_empty() {
            findings.push(Finding::error(at, "this edit changes nothing").level(Level::Warning));
        }
        let mut catalog = in_files.catalog.clone();
        // A mistake in it is reported with the definition's.
        ParentSchema::of(&document).map(|schema| catalog.prefer(&schema.crd));
        let (libraries, texts) = (self.libraries.clone(), self.texts.clone());
        let built = Program::build(&document, &libraries, &texts, &catalog);
        let found = built.plain_findings();
        // What the earlier version had too has been reported there.
        let known = Program::build(&self.document, &libraries, &texts, &self.catalog).plain_findings();
        let is_new = |finding: &Finding| known.iter().all(|old| old.message != finding.message);
        let found = found.into_iter().filter(|finding| finding.level == Level::Error || is_new(finding));
        findings.extend(found.map(|finding| placed(finding, edit, &document, at)));
        let spec = Arc::new(built.document["spec"].clone());
        let program = built.program.filter(|_| findings.iter().all(|finding| finding.level < Level::Error));
        (program.map(|program| Self { document, spec, libraries, texts, program, catalog }), findings)
    }
}

/// Merges into the entry with this id, adds it, or for `null` removes it.
pub(super) fn patch_entry(list: &mut Value, id: &str, patch: &Value, at: &FieldPath) -> Result<(), Finding> {
    let mut entries = items(list).to_vec();
    match (entries.iter().position(|entry| entry["id"] == id), patch) {
        (Some(position), Value::Null) => _ = entries.remove(position),
        (None, Value::Null) => {
            let finding = Finding::error(Place::key(&at.join(id)), format!("no entry has the id `{id}`"));
            return Err(finding.suggest(id, entries.iter().filter_map(|entry| entry["id"].as_str())));
        }
        (Some(position), Value::Object(_)) => json_patch::merge(&mut entries[position], patch),
        (None, Value::Object(_)) => {
            let mut entry = json!({"id": id});
            json_patch::merge(&mut entry, patch);
            entries.push(entry);
        }
        _ => return Err(Finding::error(&at.join(id), "expected a patch of this entry, or `null` to remove it")),
    }
    *list = entries.into();
    Ok(())
}

/// Moves a finding from the edited definition to the part of the edit that wrote that place, or else to the edit.
fn placed(finding: Finding, edit: &TestEdit, document: &Value, at: &FieldPath) -> Finding {
    let path = &finding.place.path;
    let within_spec = path.0.strip_prefix(&["spec".into()]);
    let written = |key: &str, part: &Option<serde_json::Map<String, Value>>| {
        let (part, mut steps) = (Value::from(part.clone()?), within_spec?.to_vec());
        if let [Step::Key(list), entry @ Step::Index(_), ..] = &mut steps[..]
            && part[&*list].is_object()
        {
            *entry = entry.get(&document["spec"][&*list])?["id"].as_str()?.into();
        }
        FieldPath(steps.clone()).get(&part).map(|_| FieldPath([at.join(key).0, steps].concat()))
    };
    let renamed = edit.rename.as_ref().filter(|_| *path == FieldPath::keys(&["metadata", "name"]));
    let own = written("patch", &edit.patch).or_else(|| written("replace", &edit.replace));
    match own.or(renamed.map(|_| at.join("rename"))) {
        Some(path) => Finding { place: Place { path, ..finding.place }, ..finding },
        None => {
            Finding { message: format!("after this edit, {path}: {}", finding.message), place: at.into(), ..finding }
        }
    }
}
