//! The schemas that the API server publishes, which every user may read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Api;
use crate::model::Failure;

/// What it publishes for one group and version.
#[derive(Debug, Deserialize)]
pub struct OpenApi {
    #[serde(default)]
    pub paths: BTreeMap<String, PathItem>,
    pub components: Components,
}

#[derive(Debug, Deserialize)]
pub struct Components {
    #[serde(default)]
    pub schemas: BTreeMap<String, Value>,
}

#[derive(Debug, Deserialize)]
pub struct PathItem {
    pub get: Option<Operation>,
}

#[derive(Debug, Deserialize)]
pub struct Operation {
    /// Its `group`, `version` and `kind`.
    #[serde(rename = "x-kubernetes-group-version-kind", default)]
    pub kind: Value,
}

impl OpenApi {
    /// Every `apiVersion` that has a document.
    pub async fn versions(api: &Api) -> Result<Vec<String>, Failure> {
        #[derive(Deserialize)]
        struct Index {
            paths: BTreeMap<String, serde::de::IgnoredAny>,
        }
        let paths = api.get_json::<Index>("/openapi/v3").await?.into_iter().flat_map(|index| index.paths.into_keys());
        let version = |path: String| {
            let named = path.strip_prefix("apis/").filter(|rest| rest.contains('/'));
            named.or(path.strip_prefix("api/")).map(str::to_owned)
        };
        Ok(paths.filter_map(version).collect())
    }

    /// The documents lag behind discovery.
    pub async fn get(api: &Api, api_version: &str) -> Result<Option<Self>, Failure> {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        api.get_json(&format!("/openapi/v3/{root}/{api_version}")).await
    }
}
