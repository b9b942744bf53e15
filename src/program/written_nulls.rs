//! `kubectl apply` drops each key whose value is null. This finds those that a definition would miss.

use serde_json::Value;

use crate::{
    definition::{Finding, Level, Place},
    model::{FieldPath, items},
};

pub fn warnings(document: &Value) -> Vec<Finding> {
    let (spec, at, mut found) = (&document["spec"], FieldPath::keys(&["spec"]), vec![]);
    visit(&spec["vars"], &at.join("vars"), true, &mut found);
    visit(&spec["status"]["fields"], &at.join("status").join("fields"), false, &mut found);
    for list in ["inputs", "children", "beforeDelete"] {
        visit_entries(&spec[list], &at.join(list), &mut found);
    }
    found
}

pub fn of_library(document: &Value) -> Vec<Finding> {
    let (pieces, mut found) = (|list: &str| document["spec"][list].as_object().into_iter().flatten(), vec![]);
    for (name, piece) in pieces("templates") {
        visit(&piece["template"], &FieldPath::keys(&["spec", "templates", name, "template"]), false, &mut found);
    }
    for (name, piece) in pieces("groups") {
        visit_entries(&piece["children"], &FieldPath::keys(&["spec", "groups", name, "children"]), &mut found);
    }
    found
}

fn visit_entries(list: &Value, at: &FieldPath, found: &mut Vec<Finding>) {
    for (index, entry) in items(list).iter().enumerate() {
        for (key, matters) in [("forEach", true), ("selector", false), ("object", false)] {
            visit(&entry[key], &at.join(index).join(key), matters, found);
        }
    }
}

/// A null matters where expressions can read it, or where it takes away a merged key. Rendering drops any other too.
fn visit(template: &Value, at: &FieldPath, matters: bool, found: &mut Vec<Finding>) {
    for (index, item) in items(template).iter().enumerate() {
        visit(item, &at.join(index), matters, found);
    }
    let Some(map) = template.as_object() else { return };
    let has_own_keys =
        map.keys().any(|key| !matches!(key.as_str(), "$if" | "$then" | "$else" | "$for" | "$do" | "$onError"));
    let matters = matters || has_own_keys && ["$merge", "$if", "$for", "$use"].iter().any(|key| map.contains_key(*key));
    // An argument that is null is not given, in a file as in a cluster.
    for (key, inner) in map.iter().filter(|(key, _)| *key != "$with" || !map.contains_key("$use")) {
        if inner.is_null() && key != "$else" && (matters || key == "$then" || key == "$do") {
            let message = format!("`kubectl apply` drops `{key}` for being null, so it counts only in a file");
            let finding = Finding::error(Place::key(&at.join(key)), message).level(Level::Warning);
            found.push(finding.hint("give it a value, leave it out, or write `${{ none }}`"));
        } else if inner.is_object() || inner.is_array() {
            visit(inner, &at.join(key), matters, found);
        }
    }
}
