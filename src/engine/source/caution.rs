//! What a version that still runs takes over from a newer one that does not run yet.

use serde_json::Value;

use crate::model::items;

fn has_id(spec: &Value, list: &str, entry: &Value) -> bool {
    items(&spec[list]).iter().any(|other| other["id"] == entry["id"])
}

/// Whether the newer spec has a `beforeDelete` entry that the good one lacks, or a call that may hold one.
pub fn adds_before_delete(good: &Value, newer: &Value) -> bool {
    items(&newer["beforeDelete"]).iter().any(|entry| !has_id(good, "beforeDelete", entry))
}

/// The good spec, with the parts of a newer one that only ever keep more: `suspend`, `onDelete: Orphan`, and a child
/// that it hands over by a `Patch`. The newer one may be anything at all, so it is read as plain JSON.
pub fn with_caution_of(good: &Value, newer: &Value) -> Value {
    let mut spec = good.clone();
    if newer["suspend"] == true && spec.is_object() {
        spec["suspend"] = true.into();
    }
    for list in ["children", "beforeDelete"] {
        for entry in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let is_successor = |other: &&Value| {
                let may_be_renamed = !has_id(newer, list, entry) && !has_id(good, list, other);
                // The kind of a template that could not be linked is unknown.
                let kind = &other["object"]["kind"];
                other["id"] == entry["id"] || may_be_renamed && (kind.is_null() || *kind == entry["object"]["kind"])
            };
            let keeps = |other: &Value| {
                other["onDelete"] == "Orphan" || other["ownership"] == "Patch" && entry["ownership"] != "Patch"
            };
            if items(&newer[list]).iter().filter(is_successor).any(keeps) {
                entry["onDelete"] = "Orphan".into();
            }
        }
    }
    spec
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_keeps_more_is_taken_from_a_newer_spec() {
        let entry =
            |id: &str, kind: &str, on_delete: &str| json!({"id": id, "onDelete": on_delete, "object": {"kind": kind}});
        let spec = |entries: &[Value]| json!({"children": entries});
        let good = spec(&[entry("a", "Secret", "Delete"), entry("b", "Job", "Delete"), entry("c", "Pod", "Orphan")]);
        let orphans = |newer: Value| {
            let cautious = with_caution_of(&good, &newer);
            let kept = items(&cautious["children"]).iter().filter(|entry| entry["onDelete"] == "Orphan");
            kept.map(|entry| entry["id"].as_str().unwrap()).collect::<String>()
        };
        assert_eq!(orphans(spec(&[entry("a", "Secert", "Orphan"), entry("c", "Pod", "Delete")])), "ac");
        assert_eq!(orphans(spec(&[entry("renamed", "Job", "Orphan")])), "bc");
        assert_eq!(orphans(spec(&[entry("b", "Job", "Delete"), entry("added", "Job", "Orphan")])), "c");
        assert_eq!(orphans(spec(&[json!({"id": "renamed", "onDelete": "Orphan"})])), "abc");
        assert_eq!(orphans(spec(&[json!({"id": "b", "ownership": "Patch"})])), "bc");
        for nonsense in [json!(null), json!([1]), json!({"children": "a"}), json!({"children": [7], "suspend": false})]
        {
            assert_eq!(with_caution_of(&good, &nonsense), good);
        }
        assert_eq!(with_caution_of(&good, &json!({"suspend": true}))["suspend"], true);
    }
}
