//! What can be learnt about a custom kind without the right to read its CRD.

use serde_json::Value;

use super::{Api, OpenApi};
use crate::model::{Failure, Kind, builtin, items};

/// The server's own groups of which the table of built-in kinds has none.
const OTHER_OWN_GROUPS: [&str; 4] =
    ["events.k8s.io", "internal.apiserver.k8s.io", "resource.k8s.io", "storagemigration.k8s.io"];

/// Projects such as the Gateway API have CRDs under `k8s.io` too.
pub fn is_custom(group: &str) -> bool {
    let is_built_in = builtin::names().any(|(api_version, _)| api_version.split('/').next() == Some(group));
    group.contains('.') && !is_built_in && !OTHER_OWN_GROUPS.contains(&group)
}

/// The kind's schema from the server's OpenAPI documents.
pub async fn schema(api: &Api, kind: &Kind) -> Result<Option<Value>, Failure> {
    let document = OpenApi::get(api, &kind.api_version()).await?;
    let is_the_kind = |named: &Value| named["group"] == *kind.id.group && named["kind"] == *kind.id.kind;
    let mut schemas = document.into_iter().flat_map(|document| document.components.schemas.into_values());
    Ok(schemas.find(|schema| items(&schema["x-kubernetes-group-version-kind"]).iter().any(is_the_kind)))
}
