//! Edits of `parent.crd`.

mod columns;
mod guard;
mod makers;
mod refusals;
mod short;
mod unreconciled;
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

/// For each of these values of `parent`, the errors that `check` finds in a definition with it.
async fn errors_of_check(world: &World, parents: impl Iterator<Item = Value>) -> Vec<Vec<String>> {
    let definitions = parents.enumerate().map(|(index, parent)| {
        let metadata = json!({"name": format!("d{index}")});
        json!({"apiVersion": "evenkeel.dev/v1alpha1", "kind": "Reconciler", "metadata": metadata, "spec": {"parent": parent}})
    });
    let lines: Vec<_> = definitions.map(|definition| format!("--- {definition}\n")).collect();
    // A hidden file is no part of the rules that an engine runs.
    world.write(".checked.yaml", &lines.concat());
    let output = run(&["check", "--format=json", &format!("{}/.checked.yaml", world.rules())]).await;
    let mut errors = vec![vec![]; lines.len()];
    for finding in parse(&output.stdout).as_array().unwrap().iter().filter(|finding| finding["severity"] == "error") {
        errors[finding["line"].as_u64().unwrap() as usize - 1].push(finding["message"].as_str().unwrap().to_owned());
    }
    errors
}

/// From now on the binary has the role that `rbac` prints, as `edit` leaves it.
pub async fn limit_rights(world: &World, edit: impl Fn(&mut Value)) {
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
