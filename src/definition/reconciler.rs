//! The `Reconciler` document. Its doc comments are the text that editors and `kubectl explain` show.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    child::{Child, OnError},
    crd::ParentCrd,
    expression::{Expression, Items, MapTemplate},
    linking::{GroupCall, TextFile},
    parent::Parent,
    safeguards::{Brake, Rollout},
};
use crate::model::Predecessor;

/// Describes one operator: the kind to watch, the children to own, and how to compute status.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reconciler {
    /// The version of the format.
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    /// Always `Reconciler`.
    #[serde(rename = "kind")]
    _kind: ReconcilerKind,
    /// The name is the definition's identity. To change it, list the old one in `spec.previousNames`.
    pub metadata: ObjectMeta,
    /// What the operator does.
    pub spec: Spec,
    /// Written by the engine when the definition lives in a cluster.
    #[serde(rename = "status")]
    _status: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub enum ApiVersion {
    #[serde(rename = "evenkeel.dev/v1alpha1")]
    V1alpha1,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
enum ReconcilerKind {
    Reconciler,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    /// The objects to reconcile. Templates read each one as `parent`. Without it, the definition runs once for the cluster.
    pub parent: Option<Parent>,
    /// The libraries whose templates and groups `$use` can name. Without this key, `$use` is an ordinary key.
    #[serde(default, rename = "libraries")]
    _libraries: Vec<String>,
    /// Plain texts. Templates read them as `files.<name>`.
    #[serde(default)]
    pub files: BTreeMap<String, TextFile>,
    /// The calls of groups that `evenkeel build` has replaced by their entries. It is not written by hand.
    #[serde(default)]
    pub calls: Vec<GroupCall>,
    /// Objects that are watched and never written. Templates read them as `inputs.<id>`.
    #[serde(default)]
    pub inputs: Vec<Input>,
    /// Named templates, read as `vars.<name>`. They can read anything that is visible where they are used.
    #[serde(default)]
    pub vars: BTreeMap<String, Value>,
    /// While one of these fails, no child is created, changed or deleted.
    #[serde(default)]
    pub preconditions: Vec<Precondition>,
    /// The objects that each parent owns. Templates read the live ones as `children.<id>`.
    #[serde(default)]
    pub children: Vec<Child>,
    /// Children that are made when the parent is deleted, and must be ready before any other child goes.
    #[serde(default)]
    pub before_delete: Vec<Child>,
    /// How to compute the parent's status. Without this key or `parent.crd`, status is left to someone else. Without a
    /// parent, it is shown in the `status.result` of the definition.
    pub status: Option<Status>,
    /// Globs. A templated namespace must be the parent's own or match one of these.
    #[serde(default)]
    pub allow_namespaces: Vec<String>,
    /// Inputs and children are read and written as this account.
    pub service_account: Option<ServiceAccount>,
    /// Names that this definition had. It takes over their children, finalizers and memory once they are removed.
    #[serde(default)]
    pub previous_names: Vec<String>,
    /// Adopts what this tool made for each parent, and the CRD that kro made. Stop the tool first.
    pub take_over_from: Option<Predecessor>,
    /// Only the engine that is run with this `--class` runs the definition. The default is the engine without one.
    pub class: Option<String>,
    /// Stops reconciling every parent. For one parent, annotate it with `evenkeel.dev/paused: "true"`.
    #[serde(default)]
    pub suspend: bool,
    /// Brings an edit of this spec to a few parents first, and stops if they fail.
    pub rollout: Option<Rollout>,
    /// Holds deletes back for an approval when there would be too many.
    pub brake: Option<Brake>,
}

impl Spec {
    pub fn parent_crd(&self) -> Option<&ParentCrd> {
        self.parent.as_ref()?.crd.as_ref()
    }

    /// Where nobody else would write a status, there is one without the key.
    pub fn status_or_default(&self) -> Option<Status> {
        self.status.clone().or_else(|| (self.parent.is_none() || self.parent_crd().is_some()).then(Status::default))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Input {
    /// Templates read the input as `inputs.<id>`.
    pub id: String,
    /// The group and version. It may be a template.
    pub api_version: Option<String>,
    /// Instead of `apiVersion`: the group, at its preferred version. The core group is `""`.
    pub group: Option<String>,
    /// The kind. It may be a template.
    pub kind: String,
    /// The default is the parent's own. A literal `'*'` is every namespace.
    pub namespace: Option<String>,
    /// Reads one object. It is undefined while the object is missing.
    pub name: Option<String>,
    /// Reads a list, sorted by namespace and name: `matchLabels` and `matchExpressions`, or `{}` for all.
    pub selector: Option<MapTemplate>,
    /// Gives one entry for each `item`, with `none` where the object or its kind is missing.
    pub for_each: Option<Items>,
    /// With `Skip`, an item of `forEach` that fails gives `none` too, and is reported. The default is `Fail`.
    pub on_error: Option<OnError>,
    /// Lets the definition start while the kind is not served. The input is then undefined.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Precondition {
    /// What must be true. A missing value counts as not met.
    pub require: Expression,
    /// The CamelCase reason of `Reconciled=False`. The default is `PreconditionFailed`.
    pub reason: Option<String>,
    /// The message of `Reconciled=False`. It may be a template.
    pub message: Option<String>,
    /// Leaves status unwritten too.
    #[serde(default)]
    pub hold_status: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Status {
    /// A template of fields under `.status`. A field that reads something missing is left out.
    pub fields: Option<MapTemplate>,
    /// Conditions to compute. A type here replaces the built-in one.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// Which built-in parts to write. The default is all that Kubernetes does not itself write on the parent's kind.
    pub builtin: Option<Vec<Builtin>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Builtin {
    /// The generation that the status describes.
    #[serde(rename = "observedGeneration")]
    ObservedGeneration,
    /// Every child is as rendered.
    Reconciled,
    /// Reconciled, and every wanted child is ready.
    Ready,
    /// Present while only a person can fix something.
    Stalled,
    /// Present while another manager keeps changing an owned field.
    Contested,
    /// Present while a loop goes on without an item.
    Skipped,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Condition {
    /// The condition's type, such as `Available`.
    pub r#type: String,
    /// Removes the condition while this is true.
    pub remove_when: Option<Expression>,
    /// The first case that matches wins. No match gives `Unknown`.
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    /// When the case matches. Without it, it always does.
    pub when: Option<Expression>,
    /// `True`, `False`, `Unknown`, a boolean, or a template that gives one of them.
    pub status: Expression,
    /// A CamelCase word. It may be a template. The default is the condition's type.
    pub reason: Option<String>,
    /// Text for people. It may be a template.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccount {
    /// The account's namespace.
    pub namespace: String,
    /// The account's name.
    pub name: String,
}
