//! The last version of a definition that ran, and how it stands in for a newer one that cannot.

use std::sync::Arc;

use serde_json::Value;

use super::candidate::Candidate;
use crate::{
    engine::source::{self, Written},
    model::{Digest, items},
    program::{Program, Successor},
};

pub struct LastGood {
    /// As JSON.
    pub spec: Arc<str>,
    program: Arc<Program>,
}

impl LastGood {
    pub fn new(spec: &Value, program: &Arc<Program>) -> Self {
        Self { spec: spec.to_string().into(), program: program.clone() }
    }

    pub fn restore(name: &str, spec: Arc<str>, written: &Written) -> Option<Self> {
        let program = serde_json::from_str(&spec).ok().and_then(|spec: Value| {
            if spec == *written.spec { written.program.clone() } else { source::compile(name, &spec) }
        });
        if program.is_none() {
            tracing::warn!(definition = name, "the stored last good version cannot be used");
        }
        Some(Self { spec, program: program? })
    }

    pub fn digest(&self) -> Digest {
        self.program.digest
    }

    /// `None` if it is the newest version itself.
    pub fn stand_in_for(&self, written: &Written) -> Option<Candidate> {
        if written.program.as_ref().is_some_and(|newest| newest.digest == self.digest()) {
            return None;
        }
        let good: Value = serde_json::from_str(&self.spec).unwrap_or_default();
        let cautious = Some(with_caution_of(&good, &written.spec)).filter(|cautious| *cautious != good);
        let cautious = cautious.and_then(|spec| source::compile(&self.program.name, &spec));
        let mut candidate = Candidate::new(cautious.unwrap_or_else(|| self.program.clone()));
        let adds_before_delete =
            items(&written.spec["beforeDelete"]).iter().any(|entry| !has_id(&good, "beforeDelete", entry));
        candidate.successor = Some(Successor { adds_before_delete });
        (candidate.recorded_as, candidate.has_started) = (self.digest(), true);
        Some(candidate)
    }
}

fn has_id(spec: &Value, list: &str, entry: &Value) -> bool {
    items(&spec[list]).iter().any(|other| other["id"] == entry["id"])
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
                other["id"] == entry["id"] || may_be_renamed && other["object"]["kind"] == entry["object"]["kind"]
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
        assert_eq!(orphans(spec(&[json!({"id": "b", "ownership": "Patch"})])), "bc");
        for nonsense in [json!(null), json!([1]), json!({"children": "a"}), json!({"children": [7], "suspend": false})]
        {
            assert_eq!(with_caution_of(&good, &nonsense), good);
        }
        assert_eq!(with_caution_of(&good, &json!({"suspend": true}))["suspend"], true);
    }
}
