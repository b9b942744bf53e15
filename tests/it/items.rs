//! The items of a loop: rolling through them, skipping one that fails, and taking their kinds from data.

use crate::support::*;

const PODS: &str = "
    children:
      - id: pods
        forEach: parent.spec.names
        rolling: {maxUnavailable: 1}
        onImmutable: Recreate
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: '${{ item }}'}
          spec:
            automountServiceAccountToken: false
            containers: [{name: main, image: 'app:pending', args: ['${{ parent.spec.version }}']}]";

const READY: &str = "{status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}";

async fn waits_for(world: &World, pod: &str) {
    let awaited = format!("waits for Pod {}/{pod}", world.id);
    let says_so = |thing: &Value| {
        condition(thing, "Ready")["message"].as_str().is_some_and(|message| message.contains(&awaited))
            && thing["status"]["observedGeneration"] == thing["metadata"]["generation"]
    };
    world.wait("Thing/a", says_so).await;
}

async fn deletes(world: &World) -> Vec<String> {
    world.take_writes().await.into_iter().filter(|write| write.starts_with("DELETE")).collect()
}

#[tokio::test]
async fn pods_are_made_replaced_and_deleted_one_at_a_time_and_a_fix_gets_past_the_stuck_one() {
    let world = World::with(PODS).await;
    let engine = world.start().await;
    world.thing("a", "{names: [z, m, b], version: one}").await;
    for pod in ["z", "m"] {
        waits_for(&world, pod).await;
        assert_eq!(world.list("Pod", "").await.len(), if pod == "z" { 1 } else { 2 });
        world.patch(&format!("Pod/{pod}"), READY).await;
    }
    world.exists("Pod/b").await;
    world.patch("Pod/b", READY).await;
    world.is("Thing/a", "Ready").await;

    world.thing("a", "{names: [z, m, b], version: two}").await;
    world.field("Pod/z", "/spec/containers/0/args/0", "two").await;
    world.patch("Pod/z", READY).await;
    world.field("Pod/m", "/spec/containers/0/args/0", "two").await;
    waits_for(&world, "m").await;
    assert_eq!(deletes(&world).await, ["DELETE pods/z", "DELETE pods/m"]);
    let _engine = world.restart_quietly(engine, 1).await;

    // A preview looks past the turns, or it would hide what is still to be replaced.
    let diff = world.command(&["diff", world.rules(), "--fail-on-delete"]).await;
    assert!(diff.stdout.contains(&format!("Pod {}/b", world.id)), "{}", diff.stdout);
    world.take_requests();

    world.thing("a", "{names: [z, m, b], version: three}").await;
    for pod in ["Pod/m", "Pod/z", "Pod/b"] {
        world.field(pod, "/spec/containers/0/args/0", "three").await;
        world.patch(pod, READY).await;
    }
    world.is("Thing/a", "Ready").await;
    assert_eq!(deletes(&world).await, ["DELETE pods/m", "DELETE pods/z", "DELETE pods/b"]);

    world.patch("Pod/b", "{metadata: {finalizers: [tests.io/slow]}}").await;
    world.delete("Thing/a").await;
    world.wait("Pod/b", |pod| pod["metadata"]["deletionTimestamp"].is_string()).await;
    assert_eq!(deletes(&world).await, ["DELETE pods/b"]);
    world.patch("Pod/b", "{metadata: {finalizers: null}}").await;
    world.gone("Thing/a").await;
    assert_eq!(deletes(&world).await, ["DELETE pods/m", "DELETE pods/z"]);
}

#[tokio::test]
async fn a_bad_item_is_reported_keeps_what_it_had_and_holds_nobody() {
    let world = World::with(
        "
        inputs: [{id: tenants, apiVersion: tests.io/v1, kind: Gadget, selector: {}}]
        children:
          - id: each
            forEach: inputs.tenants
            onError: Skip
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item.spec.host }}'}}
          - id: all
            dependsOn: [each]
            object:
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: all}
              data:
                $for: tenant in inputs.tenants
                $onError: Skip
                $do: {'${{ tenant.metadata.name }}': '${{ tenant.spec.host }}'}",
    )
    .await;
    for name in ["ada", "bob", "cy", "dee"] {
        let spec = format!("spec: {{host: {name}-host}}");
        world.apply(&format!("{{apiVersion: tests.io/v1, kind: Gadget, metadata: {{name: {name}}}, {spec}}}")).await;
    }
    let engine = world.start_with_thing("{}").await;
    let kept = world.uids(&["ConfigMap/ada-host", "ConfigMap/bob-host"]).await;
    world.take_writes().await;

    world.patch("Gadget/ada", "{spec: {host: null}}").await;
    let message = world.is("Thing/a", "Skipped=True/ItemFailed").await;
    assert!(message.contains(&format!("in item `{}/ada` of inputs.tenants", world.id)), "{message}");
    assert_eq!(world.take_writes().await, ["PATCH things/a/status"]);

    // Only the server knows that this is no name for a ConfigMap.
    drop(engine);
    world.patch("Gadget/bob", "{spec: {host: Bob_Host}}").await;
    world.delete("Gadget/cy").await;
    let _engine = world.start().await;
    world.gone("ConfigMap/cy-host").await;
    world.field("ConfigMap/all", "/data", json!({"ada": "ada-host", "bob": "Bob_Host", "dee": "dee-host"})).await;
    let names_it = |thing: &Value| condition(thing, "Skipped")["message"].to_string().contains("Bob_Host");
    assert!(has_condition(&world.wait("Thing/a", names_it).await, "Ready"));
    world.assert_kept(&kept).await;

    world.delete("Gadget/ada").await;
    world.patch("Gadget/bob", "{spec: {host: bob-host}}").await;
    world.gone("ConfigMap/ada-host").await;
    world.wait("Thing/a", |thing| condition(thing, "Skipped").is_null()).await;
    world.field("ConfigMap/all", "/data", json!({"bob": "bob-host", "dee": "dee-host"})).await;
    world.assert_kept(&kept[1..]).await;
}

#[tokio::test]
async fn objects_from_data_may_be_of_the_listed_kinds_only() {
    let world = World::with(
        "
        children:
          - id: objects
            forEach: parent.spec.objects
            kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: ServiceAccount}]
            object: {$merge: item}",
    )
    .await;
    let objects = |kinds: &[&str]| {
        let objects: Vec<_> =
            kinds.iter().map(|kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}})).collect();
        json!({"objects": objects}).to_string()
    };
    let role = run(&["rbac", world.rules()]).await.exits(0).stdout;
    assert!(role.contains("serviceaccounts") && !role.contains("secrets"), "{role}");
    let engine = world.start_with_thing(&objects(&["ConfigMap", "ServiceAccount"])).await;
    let both = world.uids(&["ConfigMap/x", "ServiceAccount/x"]).await;
    let _engine = world.restart_quietly(engine, 1).await;

    world.thing("a", &objects(&["Secret", "ServiceAccount"])).await;
    assert!(world.is("Thing/a", "Stalled=True/RenderError").await.contains("Secret (v1) is not among"));
    world.assert_kept(&both).await;
    assert_eq!(world.get("Secret/x").await, Value::Null);

    world.thing("a", &objects(&["ServiceAccount"])).await;
    world.gone("ConfigMap/x").await;
    world.assert_kept(&both[1..]).await;
}
