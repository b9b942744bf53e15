//! The `parent.crd` of a `Reconciler`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParentCrd {
    /// The OpenAPI v3 schema of `spec`. Without it, any spec is accepted.
    pub spec: Option<Map<String, Value>>,
    /// The OpenAPI v3 schema of `status`, to which conditions are added. Without it, any field is kept.
    pub status: Option<Map<String, Value>>,
    /// Whether parents live in namespaces. The default is `Namespaced`.
    pub scope: Option<Scope>,
    /// The resource name. The default is the kind's English plural in lower case.
    pub plural: Option<String>,
    /// Other names for kubectl.
    #[serde(default)]
    pub short_names: Vec<String>,
    /// Columns for `kubectl get`, between Reason and Age.
    #[serde(default)]
    pub columns: Vec<Column>,
    /// More versions to serve with the same schema. That of `parent.apiVersion` is always served, and is the stored one.
    #[serde(default)]
    pub versions: Vec<CrdVersion>,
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

#[derive(Clone, Copy, Debug, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    String,
    Integer,
    Number,
    Boolean,
    Date,
}
