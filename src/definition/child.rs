//! An entry of `children` or `beforeDelete`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    expression::{Expression, Items},
    safeguards::Amount,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Child {
    /// Templates read the live child as `children.<id>`.
    pub id: String,
    /// The object's template. `apiVersion` and `kind` are literal without `kinds`; the namespace defaults to the parent's own.
    pub object: Map<String, Value>,
    /// The kinds that the object may be. With this, its `apiVersion` and `kind` may come from templates.
    pub kinds: Option<Vec<AllowedKind>>,
    /// Makes one object for each `item` of a list or a map. The other keys are judged for each item.
    pub for_each: Option<Items>,
    /// Makes and changes the objects of `forEach` in order, each once the last is ready, and deletes them in reverse.
    pub rolling: Option<Rolling>,
    /// What an item of `forEach` that fails does to the others. The default is `Fail`.
    pub on_error: Option<OnError>,
    /// The child exists only while this is true.
    pub when: Option<Expression>,
    /// Retires the child: it is deleted in the foreground, and the parent stays Ready.
    pub delete_when: Option<Expression>,
    /// The ids of children that must be ready before this one is created or changed. It is deleted before them.
    #[serde(default)]
    pub depends_on: Vec<String>,
    /// When the child, read as `self`, is ready. The default is kstatus, made stricter for Jobs, failed Pods and outdated conditions.
    pub ready_when: Option<Expression>,
    /// JSONPaths of fields that take the template's value at creation, and are left to the cluster afterwards.
    #[serde(default)]
    pub ignore: Vec<Ignore>,
    /// How much of the object's life the engine manages. The default is `Full`.
    pub ownership: Option<Ownership>,
    /// Takes over an existing object that has no controller, with the fields that kubectl or Helm left.
    #[serde(default)]
    pub adopt: bool,
    /// What happens when the child is no longer wanted or its parent goes. The default is `Delete`.
    pub on_delete: Option<OnDelete>,
    /// What happens when a change touches an immutable field. The default is `Fail`.
    pub on_immutable: Option<OnImmutable>,
    /// Skips the child while the cluster does not serve its kind.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AllowedKind {
    /// The group and version, such as `apps/v1`.
    pub api_version: String,
    /// The kind, such as `Deployment`.
    pub kind: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rolling {
    /// How many objects may be unready at a time: a number, or a percentage of the items. The default is 1.
    pub max_unavailable: Option<Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnError {
    /// The parent is not Ready.
    Fail,
    /// The loop goes on without the item, and the parent reports it. What the item made before stays.
    Skip,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Ignore {
    Always(String),
    Conditional {
        /// A JSONPath, such as `$.spec.replicas`.
        path: String,
        /// The path is ignored only while this is true.
        when: Option<Expression>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Ownership {
    /// Created, corrected and deleted.
    Full,
    /// Never changed, and made again if lost.
    CreateOnly,
    /// Made once for each name. Its readiness is remembered after it is gone.
    Once,
    /// Someone else's object. Only these fields are managed, and later withdrawn.
    Patch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnDelete {
    /// The object is deleted.
    Delete,
    /// The object is kept.
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnImmutable {
    /// The parent reports it.
    Fail,
    /// The object is replaced, after a dry run shows that the new one is valid.
    Recreate,
    /// As `Recreate`, but what the object owns stays, such as a StatefulSet's Pods.
    RecreateKeepingDependents,
}
