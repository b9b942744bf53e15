//! Edits of `parent.crd`.

mod guard;
mod versions;

use crate::support::*;

const CRD: &str = "CustomResourceDefinition/sites.example.com";

/// A definition over `Site` objects in this version, with this `crd`.
fn sites(version: &str, crd: &str, spec: &str) -> String {
    let parent = format!("example.com/{version}, kind: Site, crd: {crd}");
    things("$ID", spec).replace("tests.io/v1, kind: Thing", &parent)
}

async fn site(world: &World, name: &str, spec: &str) {
    world.apply(&format!("{{apiVersion: example.com/v1, kind: Site, metadata: {{name: {name}}}, spec: {spec}}}")).await;
}

/// From now on the binary has the role that `rbac` prints, as `edit` leaves it.
async fn limit_rights(world: &World, edit: impl Fn(&mut Value)) {
    let mut role = parse(&run(&["rbac", world.rules()]).await.exits(0).stdout);
    role["metadata"] = json!({"name": world.id});
    edit(&mut role);
    let role = role.to_string().replace(&world.group, "example.com");
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID}, \
        roleRef: {kind: ClusterRole, name: $ID}, subjects: [{kind: ServiceAccount, namespace: $ID, name: engine}]}";
    world.apply(&format!("{role}\n---\n{binding}")).await;
    world.act_as("engine").await;
    let question = "auth can-i list customresourcedefinitions -A --as=system:serviceaccount:$ID:engine";
    eventually("the role is in force", async || (world.kubectl(question).await.code == Some(0)).then_some(())).await;
}
