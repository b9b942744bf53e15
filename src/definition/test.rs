//! The `Test` document.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ApiVersion, Expression, Finding};
use crate::model::{FieldPath, time};

/// Steps to run against the definitions beside it, on a real API server.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Test {
    /// The version of the format.
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    /// Always `Test`.
    #[serde(rename = "kind")]
    _kind: TestKind,
    /// The test's name.
    #[serde(rename = "metadata")]
    _metadata: ObjectMeta,
    /// What the test does.
    pub spec: TestSpec,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
enum TestKind {
    Test,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TestSpec {
    /// The steps, in order. After each one the operator must go quiet.
    pub steps: Vec<TestStep>,
    /// How long a step may take to meet its expectations. The default is `60s`.
    pub timeout: Option<String>,
}

/// Does `apply`, `patch`, `patchStatus`, `delete` and `advance` in that order, then waits for the expectations.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(not(feature = "sandbox"), expect(dead_code, reason = "without the sandbox, tests are only checked"))]
pub struct TestStep {
    /// Shown when the step fails.
    pub name: Option<String>,
    /// Objects to create or update by server-side apply. The namespace defaults to `default`.
    #[serde(default)]
    pub apply: Vec<TestObject>,
    /// Merge patches: `null` removes a key.
    #[serde(default)]
    pub patch: Vec<TestObject>,
    /// Merge patches of the status subresource.
    #[serde(default)]
    pub patch_status: Vec<TestObject>,
    /// Objects to delete in the background.
    #[serde(default)]
    pub delete: Vec<TestObject>,
    /// The field manager of this step's writes. The default is `test`.
    pub manager: Option<String>,
    /// Stops the engine before this step's writes, and starts it again after them.
    #[serde(default)]
    pub restart: bool,
    /// Moves the engine's clock forward, as in `2h`.
    pub advance: Option<String>,
    /// Objects that must exist with at least these fields. Conditions match by type, and `null` means absent.
    #[serde(default)]
    pub expect: Vec<TestObject>,
    /// Objects that must not exist.
    #[serde(default)]
    pub expect_absent: Vec<TestObject>,
}

/// A Kubernetes object, or as much of one as the step needs.
#[derive(Clone, Debug, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestObject {
    /// The group and version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// At least the name.
    pub metadata: TestMetadata,
    /// In `expect`: an expression that must be true of `self`, the object, and `before`, the object before this step.
    #[serde(rename = "$assert", skip_serializing)]
    pub assert: Option<Expression>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, serde::Serialize, JsonSchema)]
pub struct TestMetadata {
    /// The object's name. Except in `apply`, it may be a glob such as `backup-*`.
    pub name: String,
    /// The default is `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Test {
    pub fn mistakes(&self) -> Vec<Finding> {
        let (at, steps) = (FieldPath::keys(&["spec", "steps"]), &self.spec.steps);
        let advances = steps.iter().enumerate().map(|(index, step)| (at.join(index).join("advance"), &step.advance));
        let durations = advances.chain([(FieldPath::keys(&["spec", "timeout"]), &self.spec.timeout)]);
        let mut findings: Vec<_> = durations
            .filter_map(|(at, text)| Some(Finding::error(&at, time::parse_duration(text.as_ref()?).err()?)))
            .collect();
        if steps.iter().all(|step| step.expect.is_empty() && step.expect_absent.is_empty()) {
            findings.push(
                Finding::error(&at, "this test expects nothing").hint("add `expect` or `expectAbsent` to a step"),
            );
        }
        findings
    }
}
