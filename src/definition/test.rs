//! The `Test` document.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ApiVersion, Expression, Finding, Phase};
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

/// Does `edit`, `apply`, `patch`, `patchStatus`, `delete`, `advance` and `approve` in that order, then waits for the
/// expectations.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(not(feature = "sandbox"), expect(dead_code, reason = "without the sandbox, tests are only checked"))]
pub struct TestStep {
    /// Shown when the step fails.
    pub name: Option<String>,
    /// Edits of the definitions, which take effect together. The engine starts with those of the first step.
    #[serde(default)]
    pub edit: Vec<TestEdit>,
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
    /// Waits until a definition has something to approve, and approves that.
    #[serde(default)]
    pub approve: bool,
    /// Objects that must exist with at least these fields. Conditions match by type, and `null` means absent.
    #[serde(default)]
    pub expect: Vec<TestObject>,
    /// Objects that must not exist.
    #[serde(default)]
    pub expect_absent: Vec<TestObject>,
    /// How definitions must stand.
    #[serde(default)]
    pub expect_definition: Vec<TestStanding>,
}

/// Does `restore`, `replace`, `patch` and `rename` in that order, to what earlier steps have left of a definition.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TestEdit {
    /// The name that the definition has in the files. It is needed only among several.
    pub definition: Option<String>,
    /// Edits this library instead, and so each definition that uses it.
    pub library: Option<String>,
    /// Goes back to the definition as it is in the files.
    #[serde(default)]
    pub restore: bool,
    /// A whole new `spec`.
    pub replace: Option<Map<String, Value>>,
    /// A merge patch of the `spec`. A map in the place of `inputs`, `children` or `beforeDelete` patches entries by id.
    pub patch: Option<Map<String, Value>>,
    /// A new `metadata.name`.
    pub rename: Option<String>,
}

/// Only what is given is compared.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TestStanding {
    /// The name that the definition has in the files. It is needed only among several.
    pub definition: Option<String>,
    /// Whether it is Ready.
    pub ready: Option<bool>,
    /// Why it is not Ready, as in `RolloutHalted`.
    pub reason: Option<String>,
    /// The phase of its rollout.
    pub rollout: Option<Phase>,
    /// How many of the affected parents run the new revision.
    pub moved: Option<u64>,
    /// Whether the brake holds deletes back.
    pub brake_tripped: Option<bool>,
    /// Whether something waits for an approval.
    pub awaits_approval: Option<bool>,
    /// For a definition without a parent: fields and conditions that its status must have, matched as in `expect`.
    pub result: Option<Map<String, Value>>,
}

impl TestStanding {
    fn is_empty(&self) -> bool {
        let Self { definition: _, ready, reason, rollout, moved, brake_tripped, awaits_approval, result } = self;
        ready.or(*brake_tripped).or(*awaits_approval).is_none()
            && reason.is_none()
            && rollout.is_none()
            && moved.is_none()
            && result.as_ref().is_none_or(Map::is_empty)
    }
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
        for (index, step) in steps.iter().enumerate() {
            let empty = step.expect_definition.iter().enumerate().filter(|(_, wanted)| wanted.is_empty());
            findings.extend(empty.map(|(number, _)| {
                Finding::error(&at.join(index).join("expectDefinition").join(number), "this expects nothing")
                    .hint("add a key such as `ready`, `rollout` or `brakeTripped`")
            }));
        }
        let expects_nothing = |step: &TestStep| {
            step.expect.is_empty() && step.expect_absent.is_empty() && step.expect_definition.is_empty()
        };
        if steps.iter().all(expects_nothing) {
            findings.push(
                Finding::error(&at, "this test expects nothing").hint("add `expect` or `expectAbsent` to a step"),
            );
        }
        findings
    }
}
