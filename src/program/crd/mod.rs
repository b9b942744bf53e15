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
mod pattern;
mod structure;

#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::{columns::ready_column, generate::generate, omitted::blocks_without_default};
use crate::{
    definition::{self as written, Finding, Level, ParentCrd},
    model::{FieldPath, KindName},
};

/// `at` is the place of `parent`.
pub fn check(
    kind: &KindName,
    crd: &ParentCrd,
    rules: Option<&written::Status>,
    generated: &Value,
    at: &FieldPath,
) -> Vec<Finding> {
    let (mut findings, root) = (vec![], &generated["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    names::check(kind, crd, at, &mut findings);
    let at = at.join("crd");
    for (key, written) in [("spec", &crd.spec), ("status", &crd.status)] {
        let Some(written) = written else { continue };
        // What is added to a written schema moves nothing in it, so the places are the same in both.
        let (schema, at) = (&root["properties"][key], at.join(key));
        if written.get("type").is_some_and(|name| name != "object") {
            findings.push(Finding::error(&at.join("type"), "this must be `object`"));
        }
        let found = structure::check(schema, &at);
        // A default cannot be judged by a schema that makes no sense.
        findings.extend(if found.is_empty() { defaults::check(schema, &at) } else { found });
    }
    if generate::writes_generation(rules) && root["properties"]["status"]["default"]["observedGeneration"].is_null() {
        let message = "this status has no default, so `helm --wait` and Flux take a new parent for ready";
        let finding = Finding::error(&at.join("status"), message).level(Level::Warning);
        findings.push(finding.hint("give it a `default` that meets its schema, with `observedGeneration: -1`"));
    }
    findings.extend(columns::check(&crd.columns, root, &at.join("columns")));
    findings
}
