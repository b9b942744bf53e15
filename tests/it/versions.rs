//! Kinds with several versions, and versions that a CRD has retired.

use crate::support::*;

/// The CRD of `Disk`, whose first version is the stored one.
fn disks(versions: &[&str]) -> String {
    let version = |name: &&str| {
        format!(
            "{{name: {name}, served: true, storage: {}, schema: {{openAPIV3Schema: {ANYTHING}}}}}",
            *name == versions[0]
        )
    };
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: disks.example.com}}, spec: \
         {{group: example.com, scope: Namespaced, names: {{kind: Disk, plural: disks}}, versions: [{}]}}}}",
        versions.iter().map(version).collect::<Vec<_>>().join(", ")
    )
}

const DISKS: &str = "
    children:
      - {id: own, object: {apiVersion: example.com/v1, kind: Disk, metadata: {name: own}, spec: {a: '${{ parent.spec.a }}'}}}
      - id: patch
        ownership: Patch
        object: {apiVersion: example.com/v1, kind: Disk, metadata: {name: theirs}, spec: {a: '${{ parent.spec.a }}'}}";

/// Has someone write both objects through two old versions, and retires those.
async fn retire(world: &World) -> Engine {
    world.install_crd(&disks(&["v1", "v1beta1", "v1beta2"])).await;
    world.apply("{apiVersion: example.com/v1, kind: Disk, metadata: {name: theirs}, spec: {b: 1}}").await;
    let engine = world.start_with_thing("{a: 0}").await;
    for (name, version) in [("own", "v1beta1"), ("own", "v1beta2"), ("theirs", "v1beta1")] {
        let patch = json!({"spec": {version: "stays"}});
        world.patch_through(&format!("example.com/{version}/Disk/{name}"), "old", &patch).await;
    }
    world.apply(&disks(&["v1"])).await;
    let probe =
        parse(&world.localise("{apiVersion: example.com/v1, kind: Disk, metadata: {name: theirs}, spec: {c: 1}}"));
    let dry = kube::api::PatchParams::apply("probe").dry_run();
    eventually("the server knows of it", async || world.apply_value(&dry, &probe).await.err()).await;
    engine
}

async fn assert_updated(world: &World) {
    world.thing("a", "{a: 1}").await;
    world.field("Disk/own", "/spec", json!({"a": 1, "v1beta1": "stays", "v1beta2": "stays"})).await;
    world.field("Disk/theirs", "/spec", json!({"a": 1, "b": 1, "v1beta1": "stays"})).await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_retired_version_neither_blocks_updates_nor_costs_a_child_its_proof() {
    let world = World::with(DISKS).await;
    let engine = retire(&world).await;
    world.wait("Disk/own", |disk| !disk["metadata"]["managedFields"].to_string().contains("/v1beta")).await;
    world.patch("Disk/own", "{metadata: {labels: {seen: 'true'}}}").await;
    assert_updated(&world).await;
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn an_engine_that_may_not_read_crds_learns_of_a_retired_version_from_the_refusal() {
    let world = World::with(DISKS).await;
    world.fail("customresourcedefinitions", Fault::Refuse(403), usize::MAX);
    let _engine = retire(&world).await;
    assert_updated(&world).await;
}

#[tokio::test]
async fn two_versions_of_one_kind_each_keep_their_own_fields_and_are_no_leftovers_of_the_other() {
    let metrics = "[{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}]";
    let entry = |name: &str, version: &str, options: &str, more: &str| {
        format!(
            "  - {{id: {name}, readyWhen: true, {options} object: {{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler, \
             metadata: {{name: {name}}}, spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: x}}, {more} \
             maxReplicas: '${{{{ parent.spec.max }}}}'}}}}}}\n"
        )
    };
    let old = entry("old", "v1", "", "");
    let new = |options: &str| entry("new", "v2", options, &format!("metrics: {metrics},"));
    let world = World::with(&format!("\nchildren:\n{old}{}", new("ignore: [spec.metrics],"))).await;
    let scalers = async || {
        let list = parse(&world.kubectl("get hpa.v2.autoscaling -o json").await.exits(0).stdout);
        let scalers = list["items"].as_array().unwrap().iter();
        scalers.map(|one| (one["metadata"]["uid"].clone(), one["spec"]["metrics"].clone())).collect::<Vec<_>>()
    };
    let engine = world.start_with_thing("{max: 3}").await;
    let made = scalers().await;
    assert_eq!((made.len(), &made[0].1), (2, &parse(metrics)));
    let _engine = world.restart_quietly(engine, 1).await;
    world.thing("a", "{max: 4}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(scalers().await, made);

    // An orphan is marked by an apply that repeats all that the engine owns of it, which only its own version can say.
    world.take_writes().await;
    let status = "status: {fields: {metrics: '${{ children.new.spec.metrics }}'}}";
    world.define(&format!("\nchildren:\n{old}{}{status}", new("when: false, onDelete: Orphan,")));
    world
        .requests_until(|requests| requests.iter().any(|one| describe(one) == "PATCH horizontalpodautoscalers/new"))
        .await;
    world.quiet().await;
    assert_eq!(scalers().await, made);
    assert_eq!(world.get("Thing/a").await["status"]["metrics"], parse(metrics));
}

#[tokio::test]
async fn a_patch_is_withdrawn_through_the_version_that_applied_it() {
    let world = World::with(
        "
        children:
          - id: old
            ownership: Patch
            readyWhen: true
            object: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 9}}
          - id: new
            ownership: Patch
            readyWhen: true
            when: parent.spec.wanted
            object:
              apiVersion: autoscaling/v2
              kind: HorizontalPodAutoscaler
              metadata: {name: b}
              spec: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}",
    )
    .await;
    for name in ["a", "b"] {
        let spec = "{scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}, maxReplicas: 3, \
            behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}";
        let scaler = format!(
            "{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: {name}}}, spec: {spec}}}"
        );
        world.write(".scaler", &parse(&scaler).to_string());
        world.kubectl(&format!("create -f {}/.scaler", world.rules())).await.exits(0);
    }
    let window = async || {
        let get = "get hpa.v2.autoscaling b -o jsonpath={.spec.behavior.scaleDown.stabilizationWindowSeconds}";
        world.kubectl(get).await.exits(0).stdout
    };
    let engine = world.start_with_thing("{wanted: true}").await;
    assert_eq!(window().await, "7");
    world.thing("a", "{wanted: false}").await;
    world.is("Thing/a", "Ready").await;
    world.restart_quietly(engine, 1).await;
    assert_eq!(window().await, "60");
}
