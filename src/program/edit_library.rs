//! The versions of a library that a test's `edit` makes.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    Program,
    edit::{Version, patch_entry},
    library::{self, Libraries, Library},
};
use crate::{
    definition::{Files, Finding, Level, Place, Role, TestEdit},
    model::FieldPath,
};

/// The documents of the libraries at some step of a test, by name.
pub struct Shelf<'a> {
    in_files: BTreeMap<&'a str, &'a Value>,
    edited: BTreeMap<&'a str, Value>,
}

impl<'a> Shelf<'a> {
    pub fn new(files: &'a Files) -> Self {
        let in_files = files.with_role(Role::Library).map(|document| (document.name(), &*document.value)).collect();
        Self { in_files, edited: BTreeMap::new() }
    }

    /// Edits one library, and links each definition again. One that this breaks becomes `None`.
    pub fn edit(
        &mut self,
        name: &str,
        edit: &TestEdit,
        versions: &mut [Option<Version>],
        at: &FieldPath,
    ) -> Vec<Finding> {
        let Some((&name, &in_files)) = self.in_files.get_key_value(name) else {
            let finding = Finding::error(&at.join("library"), format!("there is no library `{name}`"));
            return vec![finding.suggest(name, self.in_files.keys())];
        };
        let others = [("definition", &edit.definition), ("rename", &edit.rename)].into_iter();
        let others = others.filter(|(_, given)| given.is_some());
        let mut findings: Vec<_> = others
            .map(|(key, _)| Finding::error(Place::key(&at.join(key)), format!("`{key}` does not go with `library`")))
            .collect();
        let before = self.edited.get(name).unwrap_or(in_files);
        let document = patched(if edit.restore { in_files } else { before }, edit, at, &mut findings);
        if document == *before && findings.is_empty() {
            findings.push(Finding::error(at, "this edit changes nothing").level(Level::Warning));
        }
        self.edited.insert(name, document);

        let read = |name: &str| Arc::new(Library::read(self.edited.get(name).unwrap_or(self.in_files[name])));
        let libraries: Arc<Libraries> = Arc::new(self.in_files.keys().map(|name| read(name)).collect());
        let mut found: Vec<_> =
            library::check(&read(name), &libraries).into_iter().map(|it| it.into_finding()).collect();
        // Each definition would only repeat the library's own errors.
        let is_sound = found.iter().all(|finding| finding.level < Level::Error);
        for slot in versions {
            *slot = slot.take().filter(|_| is_sound).and_then(|version| {
                let built = Program::build(&version.document, &libraries, &version.texts, &version.catalog);
                let of_definition =
                    |it: Finding| Finding { message: format!("{} (in {})", it.message, version.program.name), ..it };
                found.extend(built.plain_findings().into_iter().map(of_definition));
                let spec = Arc::new(built.document["spec"].clone());
                Some(Version { spec, program: built.program?, libraries: libraries.clone(), ..version })
            });
        }
        let errors = found.into_iter().filter(|finding| finding.level == Level::Error);
        findings.extend(errors.map(|error| Finding {
            message: format!("after this edit, {}: {}", error.place.path, error.message),
            place: at.into(),
            ..error
        }));
        findings
    }
}

/// A map in the place of a group's `children` patches them by id.
fn patched(document: &Value, edit: &TestEdit, at: &FieldPath, findings: &mut Vec<Finding>) -> Value {
    let mut spec = edit.replace.clone().map_or_else(|| document["spec"].clone(), Value::from);
    let mut patch = Value::from(edit.patch.clone().unwrap_or_default());
    for (name, group) in patch.get_mut("groups").and_then(Value::as_object_mut).into_iter().flatten() {
        let (Some(by_id), path) = (group["children"].as_object(), ["groups", name, "children"]) else { continue };
        let mut entries = FieldPath::keys(&path).get(&spec).cloned().unwrap_or_default();
        let at = path.into_iter().fold(at.join("patch"), |at, key| at.join(key));
        findings.extend(by_id.iter().filter_map(|(id, patch)| patch_entry(&mut entries, id, patch, &at).err()));
        group["children"] = entries;
    }
    json_patch::merge(&mut spec, &patch);
    let mut document = document.clone();
    document["spec"] = spec;
    document
}
