//! A parent is ready only when its children are fit to build on, and says what they say is wrong.

use crate::support::*;

const POD: &str = "{restartPolicy: Never, containers: [{name: app, image: 'app:pending'}]}";
const DEPENDENT: &str = "{id: dependent, dependsOn: [base], object: {apiVersion: v1, kind: ConfigMap, metadata: {name: dependent}, \
    data: {version: '${{ parent.spec.version }}'}}}";

#[tokio::test]
async fn a_failed_pod_is_not_ready_and_tells_why() {
    let pod = format!("{{id: base, object: {{apiVersion: v1, kind: Pod, metadata: {{name: base}}, spec: {POD}}}}}");
    let world = World::with(&format!("children: [{pod}, {DEPENDENT}]")).await;
    world.exists("ServiceAccount/default").await;
    let _engine = world.start().await;
    world.thing("a", "{version: 1}").await;
    world.exists("Pod/base").await;
    let container = "{name: app, image: app, imageID: '', ready: false, restartCount: 0, state: {terminated: {exitCode: 137, reason: OOMKilled}}}";
    world.patch("Pod/base", &format!("{{status: {{phase: Failed, containerStatuses: [{container}]}}}}")).await;
    let cause = "base failed: container app exited with 137: OOMKilled";
    assert!(world.is("Thing/a", "Stalled=True/ChildFailed").await.ends_with(cause));
    assert!(world.is("Thing/a", "Ready=False").await.ends_with(cause));
    world.quiet().await;
    assert!(world.get("ConfigMap/dependent").await.is_null());
}

#[tokio::test]
async fn a_verdict_about_an_older_spec_does_not_count_and_a_current_cause_is_passed_on() {
    let base = "{id: base, object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: base}, spec: '${{ parent.spec }}'}}";
    let world = World::with(&format!("children: [{base}, {DEPENDENT}]")).await;
    let say =
        async |condition: &str| world.patch("Gadget/base", &format!("{{status: {{conditions: [{condition}]}}}}")).await;
    let engine = world.start_with_thing("{version: 1}").await;
    say("{type: Ready, status: 'True', observedGeneration: 1}").await;
    world.thing("a", "{version: 2}").await;
    assert_eq!(world.is("Thing/a", "Ready=False/Waiting").await, "dependent waits for base to be ready");

    say("{type: Ready, status: 'False', observedGeneration: 2, reason: NoDisk, message: the pool is full}").await;
    let expected = format!(
        "dependent waits for base to be ready; Gadget {}/base is not ready: NoDisk: the pool is full",
        world.id
    );
    world.wait("Thing/a", |parent| condition(parent, "Ready")["message"] == expected).await;
    let _engine = world.restart_quietly(engine, 1).await;
    assert_eq!(world.get("ConfigMap/dependent").await["data"]["version"], "1");

    say("{type: Ready, status: 'True', observedGeneration: 2}").await;
    world.field("ConfigMap/dependent", "/data/version", "2").await;
}

#[tokio::test]
async fn the_default_status_leaves_what_kubernetes_writes_and_takes_back_none_of_it() {
    let world = World::new().await;
    let define = |status: &str| {
        let definition = things("$ID", &format!("children: []\nstatus: {status}"));
        world.write("rules.yaml", &definition.replace("tests.io/v1, kind: Thing", "v1, kind: Pod"));
    };
    world.exists("ServiceAccount/default").await;
    let pod = async |name: &str| {
        world.apply(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {POD}}}")).await;
    };
    define("{builtin: [observedGeneration, Reconciled, Ready]}");
    let checked = run(&["check", world.rules()]).await.exits(0);
    assert!((checked.stdout + &checked.stderr).contains("overwrites the `Ready` that Kubernetes itself writes"));
    let engine = world.start().await;
    pod("earlier").await;
    world.is("Pod/earlier", "Ready").await;

    world.quiet().await;
    define("{}");
    engine.logs_times("reconciling Pod", 2).await;
    pod("later").await;
    world.is("Pod/later", "Reconciled").await;
    let _engine = world.restart_quietly(engine, 2).await;
    let later = world.get("Pod/later").await;
    assert_eq!((condition(&later, "Ready"), &later["status"]["observedGeneration"]), (&Value::Null, &Value::Null));
    assert!(has_condition(&world.get("Pod/earlier").await, "Ready"));

    std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    let released = world.wait("Pod/earlier", |pod| has_condition(pod, "Reconciled=Unknown/Released")).await;
    assert!(has_condition(&released, "Ready"));
}
