//! The CustomResourceDefinition that `parent.crd` describes, and the mistakes for which the API server would refuse it.
//!
//! Most of those do not stop `run`: where someone else has made the CRD, `parent.crd` is never sent.

mod columns;
mod defaults;
mod dialect;
mod generate;
mod keywords;
mod names;
mod omitted;
mod parts;
mod pattern;
mod rules;
mod scale;
mod structure;

#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use serde_json::Value;

use self::parts::{Part, Parts};
pub use self::{columns::ready_column, generate::generate, omitted::blocks_without_default};
use crate::{
    definition::{self as written, Finding, Level, ParentCrd},
    model::{FieldPath, KindName, Step},
};

/// The CRD of a definition's `parent.crd`, which the rest of the definition is checked against.
pub struct ParentSchema {
    pub crd: Value,
    written: ParentCrd,
    parts: OnceCell<Parts>,
}

impl ParentSchema {
    pub fn of(document: &Value) -> Option<Self> {
        let parent = serde_json::from_value::<written::Parent>(document["spec"]["parent"].clone()).ok()?;
        let status = serde_json::from_value::<written::Status>(document["spec"]["status"].clone()).ok();
        let (name, written) = (KindName::new(&parent.api_version, &parent.kind), parent.crd?);
        Some(Self { crd: generate(&name, &written, status.as_ref()), written, parts: OnceCell::new() })
    }

    /// Where the definition has what lies at these steps of the CRD's schema.
    pub fn source(&self, steps: &[Step]) -> Option<FieldPath> {
        let parts = self.parts.get_or_init(|| Parts::read(&self.written, &FieldPath::keys(&["spec", "parent", "crd"])));
        let [_, Step::Key(top), below @ ..] = steps else { return None };
        if top == "spec" { &parts.spec } else { &parts.status }.as_ref()?.source(below)
    }
}

/// `at` is the place of `parent`.
pub fn check(
    kind: &KindName,
    crd: &ParentCrd,
    status_rules: Option<&written::Status>,
    generated: &Value,
    at: &FieldPath,
) -> Vec<Finding> {
    let root = &generated["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let Parts { spec, status, mut findings } = Parts::read(crd, &at.join("crd"));
    // What is made of a notation with mistakes would only show them again.
    let is_readable = findings.iter().all(|finding| finding.level == Level::Warning);
    names::check(kind, crd, at, &mut findings);
    if !is_readable {
        return findings;
    }
    let at = at.join("crd");
    for (key, part) in [("spec", &spec), ("status", &status)] {
        findings.extend(part.iter().flat_map(|part| check_part(part, &root["properties"][key])));
    }
    let is_unobserved = !root["properties"]["status"]["default"]["observedGeneration"].is_null();
    if let Some(status) = status.filter(|_| generate::writes_generation(status_rules) && !is_unobserved) {
        let message = "this status has no default, so `helm --wait` and Flux take a new parent for ready";
        findings.push(Finding::error(&status.at, message).level(Level::Warning).hint(match status.is_short() {
            true => "give each required field a default, and a status with rules `$markers: default={…}`",
            false => "give it a `default` that meets its schema, with `observedGeneration: -1`",
        }));
    }
    findings.extend(columns::check(&crd.columns, root, &at.join("columns")));
    findings.extend(rules::check_root(&crd.validations, root, &at.join("validations")));
    findings.extend(crd.scale.iter().flat_map(|written| scale::check(written, root, status_rules, &at.join("scale"))));
    findings
}

/// `schema` is the part as it stands in the CRD. What was added to it has moved nothing, so the places are the same.
fn check_part(part: &Part, schema: &Value) -> Vec<Finding> {
    let mut findings = structure::check(schema, &part.at);
    // A default cannot be judged by a schema that makes no sense.
    if findings.is_empty() {
        findings = defaults::check(schema, &part.at);
    }
    if part.schema.get("type").is_some_and(|name| name != "object") {
        findings.insert(0, Finding::error(&part.at.join("type"), "this must be `object`"));
    }
    if part.is_short() {
        rules::check_within(schema, &part.at, true, &mut findings);
    }
    findings.into_iter().map(|finding| part.locate(finding)).collect()
}
