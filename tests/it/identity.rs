//! Whose rights the engine uses, and what it says when it has none.

use crate::support::*;

const READS_A_SECRET: &str = "
    inputs: [{id: secret, apiVersion: v1, kind: Secret, name: shared}]
    children:
      - id: copy
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {type: '${{ inputs.secret.type }}'}}";

/// Binds each role among `rbac`'s output to an account, in this namespace or everywhere.
async fn grant(world: &World, role: &str, account: &str, binding: &str) {
    world.apply(role).await;
    let role = parse(role);
    let (kind, name) = (&role["kind"], &role["metadata"]["name"]);
    world.apply(&format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: {binding}, metadata: {{name: {name}}}, \
        roleRef: {{kind: {kind}, name: {name}}}, subjects: [{{kind: ServiceAccount, namespace: $ID, name: {account}}}]}}")).await;
}

#[tokio::test]
async fn a_service_account_limits_a_definition_and_shares_no_cache() {
    let world = World::with(&format!("{READS_A_SECRET}\n    serviceAccount: {{namespace: $ID, name: tenant}}")).await;
    world.write("trusted.yaml", &things("$ID-trusted", READS_A_SECRET).replace("Thing", "Gadget"));
    world.write("crd.yaml", &[crd("tests.io", "Thing", ANYTHING), crd("tests.io", "Gadget", ANYTHING)].join("\n---\n"));
    let roles = run(&["rbac", world.rules()]).await.exits(0).stdout;
    let (engines, tenants) = roles.split_once("---\n").unwrap();
    grant(&world, &engines.replace("aggregate-to-engine", "unused"), "engine", "ClusterRoleBinding").await;
    grant(&world, &tenants.replace("- secrets", "- nothing"), "tenant", "RoleBinding").await;
    world.act_as("engine").await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: shared}}").await;
    let engine = world.start().await;
    world.apply("{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: trusted}}").await;
    world.is("Gadget/trusted", "Ready").await;
    world.thing("a", "{}").await;
    assert!(world.is("Thing/a", "Ready=False/Forbidden").await.contains(":tenant\" cannot list resource \"secrets\""));
    assert!(world.get("ConfigMap/a").await.is_null());
    grant(&world, tenants, "tenant", "RoleBinding").await;
    world.is("Thing/a", "Ready").await;

    drop(engine);
    let engine = world.start_with(&["--require-service-account"]).await;
    assert!(engine.logs("runs only definitions that set spec.serviceAccount").await.contains("-trusted"));
    engine.metric("evenkeel_definition_ready", |count| count == 1.0).await;
}

#[tokio::test]
async fn one_namespace_runs_on_a_role() {
    let world = World::with(READS_A_SECRET).await;
    let role = run(&["rbac", world.rules(), "--namespace", &world.id]).await.exits(0).stdout;
    grant(&world, &role, "engine", "RoleBinding").await;
    world.act_as("engine").await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: shared}}").await;
    let can_read =
        async || world.kubectl("auth can-i list secrets --as=system:serviceaccount:$ID:engine").await.code == Some(0);
    eventually("the Role is in force", async || can_read().await.then_some(())).await;
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Ready").await;
    assert!(world.proxy.requests().borrow().iter().all(|request| request.code != Some(403)));
}

#[tokio::test]
async fn each_reason_for_not_reaching_the_cluster_is_one_line_that_says_what_to_do() {
    let world = World::with(ONE_CHILD).await;
    let mut command = binary();
    command.env_remove("KUBECONFIG").env("HOME", world.rules()).args(["run", world.rules()]);
    let mut outputs = vec![(execute(command).await, "no kubeconfig found: pass --kubeconfig")];
    let (_socket, closed) = tunnel::closed_port();
    for (url, token, line) in [
        (format!("https://{closed}"), "any", "check that the cluster is up"),
        (world.sandbox.url(), "wrong", "does not accept these credentials: log in again"),
    ] {
        std::fs::write(&world.proxy.kubeconfig, world.sandbox.kubeconfig_for(&url, token)).unwrap();
        outputs.push((world.command(&["run", world.rules()]).await, line));
    }
    for (output, line) in outputs {
        let output = output.exits(1);
        assert!(output.stderr.contains(line) && output.stderr.lines().count() == 1, "{}", output.stderr);
    }
    world.act_as("nobody").await;
    let mut engine = world.start().await;
    assert!(engine.logs("cannot keep the ledger").await.contains("`evenkeel rbac` prints the role to grant"));
    engine.signal("INT");
    assert_eq!(engine.exit_code().await, Some(0));
}

#[tokio::test]
async fn where_accounts_are_required_a_parent_is_deleted_only_with_its_accounts_right() {
    let world = World::new().await;
    let definition = things("$ID", "\nserviceAccount: {namespace: $ID, name: tenant}");
    world.write("rules.yaml", &definition.replace("kind: Thing,", "kind: Thing, deleteWhen: parent.spec.expired,"));
    let role = |verbs: &str| {
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: tenant}}, \
             rules: [{{apiGroups: [tests.io], resources: [things], verbs: [get, list, watch, {verbs}]}}]}}"
        )
    };
    grant(&world, &role("patch"), "tenant", "RoleBinding").await;
    let _engine = world.start_with(&["--require-service-account"]).await;
    world.thing("a", "{expired: true}").await;
    assert!(world.is("Thing/a", "Reconciled=False/DeleteFailed").await.contains(":tenant\" cannot delete"));
    world.apply(&role("delete")).await;
    world.gone("Thing/a").await;
}
