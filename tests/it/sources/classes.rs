//! Two engines in a cluster, and definitions that move between them.

use super::{alone, start_on_reconcilers};
use crate::support::{fleet::*, *};

const BACKUP: &str =
    "beforeDelete: [{id: backup, onDelete: Orphan, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}]";
const DEFINITION: &str = "Reconciler/$ID";

fn spec(keys: &str) -> String {
    app("one", &format!("{BACKUP}\n    {}", keys.replace("; ", "\n    ")))
}

/// Without the engines' own records, and the status of definitions.
async fn writes_for_parents(world: &World) -> Vec<String> {
    let mut writes = world.take_writes().await;
    writes.retain(|write| !write.contains("leases") && !write.contains("reconcilers/"));
    writes
}

async fn is_registered(world: &World, register: &str, expected: bool) {
    world.wait(register, |lease| lease["metadata"]["annotations"].to_string().contains("holds.") == expected).await;
}

#[tokio::test]
async fn a_reconciler_moves_to_another_namespace_with_its_finalizers_and_its_brake() {
    let (world, _turn) = alone().await;
    let far = format!("{}-canary", world.id);
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-canary}}").await;
    let define = async |spec: String| world.apply(&things("$ID", &spec)).await;
    world.apply(&things("unrun", "\nclass: nobody")).await;
    define(spec("brake: {maxDeletes: 1}")).await;
    world.add_fleet(4).await;
    let usual = start_on_reconcilers(&world).await;
    world.field(DEFINITION, "/status/parents/ready", 4).await;
    let revision = world.get(DEFINITION).await["status"]["revisions"]["stable"].take();

    // An invalid edit moves nothing.
    define(spec("class: canary; brake: {maxDeletes: some}")).await;
    world.is(DEFINITION, "Stalled=True/InvalidDefinition").await;
    world.patch("Thing/p0", "{spec: {value: b}}").await;
    world.field("ConfigMap/p0", "/data/value", "b").await;
    let data = world.data_uids().await;
    world.take_writes().await;

    // This edit would delete all the data, and drops the brake on the way. Nobody runs it so far.
    define(misspelt(&spec("class: canary"))).await;
    assert!(world.is(DEFINITION, "Ready=False/WaitingForEngine").await.contains("class canary"));
    world.delete("Thing/p3").await;
    drop(usual);
    let usual = start_on_reconcilers(&world).await;
    assert_eq!(writes_for_parents(&world).await, [""; 0]);
    let table = world.command(&["status"]).await.exits(0).stdout;
    assert!(table.contains("Reconciler/canary") && table.contains("no engine of the class nobody"), "{table}");

    let canary = Engine::spawn(&world.proxy.kubeconfig, &far, &["--class=canary"]);
    world.is(DEFINITION, "Stalled=True/BrakeTripped").await;
    world.gone("Thing/p3").await;
    assert!(world.get("Secret/p3").await.is_object(), "beforeDelete has run");
    assert_eq!(world.get(DEFINITION).await["status"]["engine"], json!({"class": "canary", "namespace": far}));
    is_registered(&world, "Lease/evenkeel.reconcilers.register", false).await;
    assert_eq!(world.get(STATE).await["data"], Value::Null);
    let writes = writes_for_parents(&world).await;
    assert!(writes.iter().all(|write| write.contains("/p3")), "{writes:?}");
    assert!(world.command(&["release", &world.id]).await.exits(1).stderr.contains(&far));
    world.define(&spec(""));
    assert!(world.command(&["diff", world.rules()]).await.stderr.contains("from the class canary to default"));

    // The canary dies, and its records with it. The way back needs no answer from it, but it needs an approval.
    drop(canary);
    world.delete("ConfigMap/$ID-canary/evenkeel-state.$ID").await;
    define(spec("brake: {maxDeletes: 1}")).await;
    assert!(world.is(DEFINITION, "Ready=False/AwaitingApproval").await.contains("are gone"));
    let hash = world.get(DEFINITION).await["status"]["pendingApproval"].take();
    world.command(&["approve", &world.id, hash.as_str().unwrap()]).await.exits(0);
    world.is(DEFINITION, "Ready").await;
    assert_eq!(world.get(DEFINITION).await["status"]["revisions"]["stable"], revision);

    // The canary comes back to find it in its register, and releases nothing.
    let _canary = Engine::spawn(&world.proxy.kubeconfig, &far, &["--class=canary"]);
    is_registered(&world, "Lease/$ID-canary/evenkeel.reconcilers.canary.class.register", false).await;
    assert_eq!(writes_for_parents(&world).await, [""; 0]);
    assert_eq!(world.data_uids().await, data[..3]);
    assert_eq!(world.get("Reconciler/unrun").await["status"], json!({"observedGeneration": -1}));

    // One that is deleted before any engine has taken it is released by the one that had it.
    define(spec("class: misspelt")).await;
    world.is(DEFINITION, "Ready=False/WaitingForEngine").await;
    drop(usual);
    world.delete(DEFINITION).await;
    let _usual = start_on_reconcilers(&world).await;
    world.field("Thing/p0", "/metadata/finalizers", Value::Null).await;
}

#[tokio::test]
async fn a_file_moves_between_two_engines_of_one_namespace_in_the_middle_of_its_rollout() {
    let gated = |version, class: &str| {
        app(
            version,
            &format!("{BACKUP}\n    rollout: {{steps: [{{percent: 50}}, {{approve: true}}], soak: 0s}}\n    {class}"),
        )
    };
    let world = World::with(&gated("one", "")).await;
    world.add_fleet(2).await;
    let usual = world.start_with(&["--leader-elect"]).await;
    let canary = world.start_with(&["--leader-elect", "--class=canary"]).await;
    assert!(canary.logs("leading").await.contains("evenkeel.canary.class"));
    world.standing(|status| status["ready"] == true && status["parents"]["ready"] == 2).await;
    world.define(&gated("two", ""));
    let waiting = world.stands("AwaitingApproval").await;
    world.take_writes().await;

    world.define(&gated("two", "class: canary"));
    usual.logs("left to another class").await;
    canary.metric("evenkeel_parents ready", |count| count == 2.0).await;
    is_registered(&world, "Lease/evenkeel.register", false).await;
    is_registered(&world, "Lease/evenkeel.canary.class.register", true).await;
    assert_eq!((writes_for_parents(&world).await, world.on_version("two").await.len()), (vec![], 1));
    drop(usual);
    world.approve(&waiting).await;
    world.stands("Running").await;
    assert_eq!(world.on_version("two").await.len(), 2);
    let role = run(&["rbac", world.rules()]).await.exits(0).stdout;
    assert!(role.contains("class.evenkeel.dev/canary") && !role.contains("aggregate-to-engine"), "{role}");
}
