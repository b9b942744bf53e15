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
        for (index, entry) in items(&spec[list]).iter().enumerate() {
            for (key, matters) in [("forEach", true), ("selector", false), ("object", false)] {
                visit(&entry[key], &at.join(list).join(index).join(key), matters, &mut found);
            }
        }
    }
    found
}

/// A null matters where expressions can read it, or where it takes away a merged key. Rendering drops any other too.
fn visit(template: &Value, at: &FieldPath, matters: bool, found: &mut Vec<Finding>) {
    for (index, item) in items(template).iter().enumerate() {
        visit(item, &at.join(index), matters, found);
    }
    let Some(map) = template.as_object() else { return };
    let has_own_keys =
        map.keys().any(|key| !matches!(key.as_str(), "$if" | "$then" | "$else" | "$for" | "$do" | "$onError"));
    let matters = matters || has_own_keys && ["$merge", "$if", "$for"].iter().any(|key| map.contains_key(*key));
    for (key, inner) in map {
        if inner.is_null() && key != "$else" && (matters || key == "$then" || key == "$do") {
            let message = format!("`kubectl apply` drops `{key}` for being null, so it counts only in a file");
            let finding = Finding::error(Place::key(&at.join(key)), message).level(Level::Warning);
            found.push(finding.hint("give it a value, leave it out, or write `${{ none }}`"));
        } else if inner.is_object() || inner.is_array() {
            visit(inner, &at.join(key), matters, found);
        }
    }
}
