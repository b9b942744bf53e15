//! The `Library` document.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{child::Child, reconciler::ApiVersion};

/// Templates and groups of children that definitions share.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Library {
    /// The version of the format.
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    /// Always `Library`.
    #[serde(rename = "kind")]
    _kind: LibraryKind,
    /// Definitions list the name under `libraries`.
    #[serde(rename = "metadata")]
    _metadata: ObjectMeta,
    /// What the library offers.
    pub spec: LibrarySpec,
    /// It is not read.
    #[serde(rename = "status")]
    _status: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
enum LibraryKind {
    Library,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LibrarySpec {
    /// The other libraries that this one uses.
    #[serde(default)]
    pub libraries: Vec<String>,
    /// `{$use: LIBRARY.NAME, $with: {...}}` puts one of these in the place of any node of a template.
    #[serde(default)]
    pub templates: BTreeMap<String, SharedTemplate>,
    /// The same in `children` or `beforeDelete` puts the entries of one of these there.
    #[serde(default)]
    pub groups: BTreeMap<String, SharedGroup>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SharedTemplate {
    /// What a call may pass, in the short schema notation: `app: string | required=true`.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// Any template. It can read only `params`.
    pub template: Value,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SharedGroup {
    /// What a call may pass, in the short schema notation: `app: string | required=true`.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// Entries as in a definition. They can read only `params`, and each other as `children.<id>`.
    #[schemars(with = "Vec<Child>")]
    pub children: Vec<Value>,
}
