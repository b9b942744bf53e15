//! The `parent.crd` of a `Reconciler`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParentCrd {
    /// The fields of `spec` in the short notation, such as `size: integer | default=3 minimum=1`.
    pub fields: Option<Map<String, Value>>,
    /// The fields of `status` in the short notation, to which conditions are added.
    pub status_fields: Option<Map<String, Value>>,
    /// Named types for `fields` and `statusFields`, in the same notation.
    #[serde(default)]
    pub types: Map<String, Value>,
    /// The OpenAPI v3 schema of `spec`, in place of `fields`. Without either, any spec is accepted.
    pub spec: Option<Map<String, Value>>,
    /// The OpenAPI v3 schema of `status`, in place of `statusFields`. Without either, any field is kept.
    pub status: Option<Map<String, Value>>,
    /// Whether parents live in namespaces. The default is `Namespaced`.
    pub scope: Option<Scope>,
    /// The resource name. The default is the kind's English plural in lower case.
    pub plural: Option<String>,
    /// Other names for kubectl.
    #[serde(default)]
    pub short_names: Vec<String>,
    /// Groups of kinds that `kubectl get` lists together, such as `all`.
    #[serde(default)]
    pub categories: Vec<String>,
    /// Lets `kubectl scale` and autoscalers set a number in the spec. `{}` takes the default paths.
    pub scale: Option<Scale>,
    /// CEL rules for the whole object, which the API server enforces. They see `self.spec` and `self.metadata.name`.
    #[serde(default)]
    pub validations: Vec<Validation>,
    /// Columns for `kubectl get`, between Reason and Age.
    #[serde(default)]
    pub columns: Vec<Column>,
    /// More versions to serve with the same schema. That of `parent.apiVersion` is always served, and is the stored one.
    #[serde(default)]
    pub versions: Vec<CrdVersion>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scale {
    /// The wanted number. The default is `.spec.replicas`.
    pub spec_replicas_path: Option<String>,
    /// The present number. The default is `.status.replicas`.
    pub status_replicas_path: Option<String>,
    /// The selector of the Pods as a string, such as `.status.selector`. A HorizontalPodAutoscaler needs it.
    pub label_selector_path: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Validation {
    /// CEL that must be true, such as `self.spec.min <= self.spec.max`. With `oldSelf`, it judges only updates.
    pub rule: String,
    /// What a refusal says, in one line.
    pub message: Option<String>,
    /// CEL that gives the message.
    pub message_expression: Option<String>,
    /// The reason of a refusal, for programs. The default is `FieldValueInvalid`.
    pub reason: Option<RefusalReason>,
    /// The field that a refusal names, such as `.spec.max`.
    pub field_path: Option<String>,
    /// Runs a rule with `oldSelf` at creation too, where that is an empty optional.
    pub optional_old_self: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum RefusalReason {
    #[serde(rename = "FieldValueInvalid")]
    Invalid,
    #[serde(rename = "FieldValueForbidden")]
    Forbidden,
    #[serde(rename = "FieldValueRequired")]
    Required,
    #[serde(rename = "FieldValueDuplicate")]
    Duplicate,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CrdVersion {
    /// Without the group, such as `v1alpha1`.
    pub name: String,
    /// Whether the server warns every client that uses it. The default is true if it has a `deprecationWarning`.
    pub deprecated: Option<bool>,
    /// The text of that warning, in place of the server's own.
    pub deprecation_warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Scope {
    Namespaced,
    Cluster,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Column {
    /// The heading. `Ready`, `Reason` or `Age` replaces the default column of that name.
    pub name: String,
    /// Where the value is, such as `.status.readyReplicas`.
    pub json_path: String,
    /// How kubectl prints the value. The default is `string`.
    pub r#type: Option<ColumnType>,
    /// What the column means.
    pub description: Option<String>,
    /// An OpenAPI format, such as `int32`.
    pub format: Option<String>,
    /// Above 0, the column shows only with `-o wide`.
    pub priority: Option<i32>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    String,
    Integer,
    Number,
    Boolean,
    Date,
}
