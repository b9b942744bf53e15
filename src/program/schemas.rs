//! Whether a program that was written for one schema of its parents still sees the same under another.

use serde_json::Value;

use super::Program;

impl Program {
    /// Whether the other's CRD hides a field of the parents, or gives one another default. If only one of them has a
    /// CRD, that is not known, and so it may.
    pub fn is_misled_by(&self, other: &Self) -> bool {
        fn schema(crd: &Value) -> &Value {
            &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        }
        match (&self.parent.crd, &other.parent.crd) {
            (Some(ours), Some(theirs)) => !reads_alike(schema(ours), schema(theirs)),
            (ours, theirs) => ours.is_some() != theirs.is_some(),
        }
    }
}

fn reads_alike(old: &Value, new: &Value) -> bool {
    const KEEPS_ALL: &str = "x-kubernetes-preserve-unknown-fields";
    let mut fields =
        [old, new].into_iter().filter_map(|schema| schema["properties"].as_object()).flat_map(|all| all.keys());
    let is_kept = |key: &String| match (old["properties"].get(key), new["properties"].get(key)) {
        (Some(old), Some(new)) => reads_alike(old, new),
        (None, Some(new)) => old[KEEPS_ALL] != true && new.get("default").is_none(),
        _ => false,
    };
    let inner = ["items", "additionalProperties"];
    old == new
        || old["default"] == new["default"]
            && (old[KEEPS_ALL] != true || new[KEEPS_ALL] == true)
            && fields.all(is_kept)
            && inner.iter().all(|key| old[key].is_null() || !new[key].is_null() && reads_alike(&old[key], &new[key]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{model::names, program::Catalog};

    #[test]
    fn a_schema_that_only_one_revision_has_may_mislead() {
        let program = |crd: Value| {
            let spec = json!({"parent": {"apiVersion": "example.com/v1", "kind": "Site", "crd": crd}});
            let document = json!({"apiVersion": names::API_VERSION, "kind": "Reconciler", "metadata": {"name": "a"}, "spec": spec});
            Program::compile(&document, &Catalog::default()).0.unwrap()
        };
        let (with, without) = (program(json!({})), program(Value::Null));
        let pairs = [(&with, &with), (&without, &without), (&with, &without), (&without, &with)];
        assert_eq!(pairs.map(|(ours, theirs)| ours.is_misled_by(theirs)), [false, false, true, true]);
    }

    #[test]
    fn only_a_lost_field_or_another_default_changes_what_is_read() {
        let list_of = |fields: Value| json!({"properties": {"list": {"items": {"properties": fields}}}});
        let old = list_of(json!({"a": {"type": "string"}}));
        let edits = [
            (json!({"a": {"type": "string", "maxLength": 3}, "b": {"type": "string"}}), true),
            (json!({"a": {"type": "string", "default": "x"}}), false),
            (json!({"a": {"type": "string"}, "b": {"default": "x"}}), false),
            (json!({"b": {"type": "string"}}), false),
        ];
        for (fields, is_alike) in edits {
            assert_eq!(reads_alike(&old, &list_of(fields.clone())), is_alike, "{fields}");
        }
        assert!(!reads_alike(&json!({"x-kubernetes-preserve-unknown-fields": true}), &old));
    }
}
