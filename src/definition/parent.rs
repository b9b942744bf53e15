//! The `parent` of a `Reconciler`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{crd::ParentCrd, expression::Expression};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parent {
    /// The group and version, such as `example.com/v1`.
    pub api_version: String,
    /// Any kind: built in or custom, namespaced or not.
    pub kind: String,
    /// Only objects with these labels are parents.
    pub selector: Option<LabelSelector>,
    /// Only objects in these namespaces are parents.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Only objects for which this is true are parents. It may read nothing but `parent`.
    pub when: Option<Expression>,
    /// What happens to the children and patches of a parent that stops matching. The default is `Release`.
    pub on_unselect: Option<OnUnselect>,
    /// The engine makes and updates this CRD. It never deletes it, nor takes over one that it did not make.
    pub crd: Option<ParentCrd>,
    /// Deletes the parent itself once this is true.
    pub delete_when: Option<Expression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnUnselect {
    /// They stay, and are no longer looked after.
    Release,
    /// The children are deleted and the patches withdrawn, unless their `onDelete` is `Orphan`.
    Delete,
}
