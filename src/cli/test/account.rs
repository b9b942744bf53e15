//! The engine's account under `--rbac`.

use std::time::Duration;

use k8s_openapi::api::{core::v1::ServiceAccount, rbac::v1::PolicyRule};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    cli::{Error, sandbox::User},
    model::names,
};

/// The API server learns of a new binding through a watch of its own.
const PROPAGATION: Duration = Duration::from_secs(30);

/// The Lease by which an engine learns of a definition that was renamed while it was down.
pub const REGISTER: &str = "evenkeel.test.register";

/// Makes a service account with these rights and the use of the register, and returns its token once they are in force.
pub async fn with_rights(user: &User, rules: &[PolicyRule]) -> Result<String, Error> {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": names::MANAGER});
    let subject = json!({"kind": "ServiceAccount", "namespace": "default", "name": names::MANAGER});
    let mut rules = Vec::from_iter(rules.iter().map(|rule| json!(rule)));
    // The register is made here, since the right to create one would hold for every Lease.
    rules.push(json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [REGISTER], "verbs": ["get", "patch"]}));
    for object in [
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": REGISTER}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": metadata, "rules": rules}),
        json!({"apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": metadata, "subjects": [subject], "roleRef": {"kind": "ClusterRole", "name": names::MANAGER}}),
    ] {
        user.apply(&object, "test").await?;
    }
    let (account, started) = (user.connection.impersonate("default", names::MANAGER)?, Instant::now());
    while account.get_json::<Value>("/api/v1/namespaces/default/events/any").await.is_err()
        && started.elapsed() < PROPAGATION
    {
        sleep(Duration::from_millis(20)).await;
    }
    let accounts = kube::Api::<ServiceAccount>::default_namespaced(user.connection.api.client());
    let request = accounts.create_token_request(names::MANAGER, &Default::default(), &Default::default()).await?;
    Ok(serde_json::to_value(request)?["status"]["token"].as_str().unwrap_or_default().to_owned())
}
