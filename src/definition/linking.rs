//! The keys with which a definition takes in groups and files, as they are written and as linking leaves them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::expression::Expression;

/// An entry of `children` or `beforeDelete` that stands for the entries of a group.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GroupUse {
    /// In place of `object`: a library's group, as `LIBRARY.NAME`. An `id` beside it becomes a prefix of the group's ids.
    #[serde(rename = "$use")]
    pub name: String,
    /// The values for the params of the group that `$use` names. They are templates.
    #[serde(rename = "$with", default)]
    pub with: Map<String, Value>,
    pub id: Option<String>,
    pub when: Option<Expression>,
    #[serde(default)]
    pub depends_on: Vec<String>,
}

/// What is left of a call of a group once its entries stand among the others.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupCall {
    /// The group, as messages name it.
    pub group: String,
    /// The ids of the entries that read these params.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<String>,
    /// What the call has put before each id. The entries read each other without it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    /// The group's params, in the short schema notation.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Value>,
    /// The values for the params. They are templates.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub with: Map<String, Value>,
    /// The entries exist only while this is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Expression>,
    /// The position, from 0, of the earlier call whose group has made this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<usize>,
}

/// A text, or the file that holds it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextFile {
    /// A file within RULES, relative to the definition's own. A definition in a cluster has `text` instead.
    pub path: Option<String>,
    /// The text itself, which `evenkeel build` puts in the place of `path`.
    pub text: Option<String>,
}
