//! The `Reconciler` document. Its doc comments are the text that editors and `kubectl explain` show.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::safeguards::{Brake, Rollout};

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
    /// The objects to reconcile. Templates read each one as `parent`.
    pub parent: Parent,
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
    /// How to compute the parent's status. Without this key or `parent.crd`, status is left to someone else.
    pub status: Option<Status>,
    /// Globs. A templated namespace must be the parent's own or match one of these.
    #[serde(default)]
    pub allow_namespaces: Vec<String>,
    /// Inputs and children are read and written as this account.
    pub service_account: Option<ServiceAccount>,
    /// Names that this definition had. It takes over their children, finalizers and memory once they are removed.
    #[serde(default)]
    pub previous_names: Vec<String>,
    /// Stops reconciling every parent. For one parent, annotate it with `evenkeel.dev/paused: "true"`.
    #[serde(default)]
    pub suspend: bool,
    /// Brings an edit of this spec to a few parents first, and stops if they fail.
    pub rollout: Option<Rollout>,
    /// Holds deletes back for an approval when there would be too many.
    pub brake: Option<Brake>,
}

/// An expression such as `parent.spec.enabled`. `${{ }}` around it is accepted.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Expression {
    Text(String),
    Constant(bool),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parent {
    /// The group and version, such as `example.com/v1`.
    pub api_version: String,
    /// Any kind: built in or custom, namespaced or not.
    pub kind: String,
    /// Only objects with these labels are parents. One that stops matching is released, and its children stay.
    pub selector: Option<LabelSelector>,
    /// Only objects in these namespaces are parents.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Only objects for which this is true are parents. It may read nothing but `parent`.
    pub when: Option<Expression>,
    /// The engine makes and updates this CRD. It never deletes it, nor takes over one that it did not make.
    pub crd: Option<ParentCrd>,
    /// Deletes the parent itself once this is true.
    pub delete_when: Option<Expression>,
}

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

/// An expression that gives a list or a map, or a list written out.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Items {
    Text(String),
    List(Vec<Value>),
}

/// A map whose values may be templates, or one template that gives the whole map.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum MapTemplate {
    Map(Map<String, Value>),
    Text(String),
}

impl MapTemplate {
    pub fn to_value(&self) -> Value {
        match self {
            Self::Map(map) => map.clone().into(),
            Self::Text(text) => text.clone().into(),
        }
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Child {
    /// Templates read the live child as `children.<id>`.
    pub id: String,
    /// The object's template. `apiVersion` and `kind` are literal; the namespace defaults to the parent's own.
    pub object: Map<String, Value>,
    /// Makes one object for each `item` of a list or a map. The other keys are judged for each item.
    pub for_each: Option<Items>,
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
