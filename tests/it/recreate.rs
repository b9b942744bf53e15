//! `onImmutable: Recreate` deletes only for the template's own change, and only what it can make again.

use crate::support::*;

/// A spec with one child `a` that may be replaced.
fn replaceable(object: &str) -> String {
    format!("\nchildren:\n  - {{id: child, onImmutable: Recreate, readyWhen: true, object: {object}}}")
}

const FROZEN: &str = "{apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: '${{ parent.spec.value }}'}, \
    metadata: {name: a, labels: {tier: '${{ parent.spec.tier | default(1) }}'}}}";

#[tokio::test]
async fn a_policy_is_never_answered_with_a_delete_however_it_is_worded() {
    let world = World::with(
        "
        children:
          - {id: one, onImmutable: Recreate, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: '${{ parent.spec }}'}}
          - {id: two, onImmutable: Recreate, object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: a}, spec: '${{ parent.spec }}'}}",
    )
    .await;
    let _engine = world.start_with_thing("{value: one}").await;
    let children = world.uids(&["ConfigMap/a", "Gadget/a"]).await;
    let words = "data: Forbidden: field is immutable";
    world.enforce(world.policy("freeze", "UPDATE", "*", "request.resource.resource == 'things'", words)).await;
    world.thing("a", "{value: two}").await;
    assert_eq!(world.is("Thing/a", "Stalled=True/Invalid").await.matches(words).count(), 2);
    world.assert_kept(&children).await;
}

#[tokio::test]
async fn a_crds_own_rule_makes_a_field_immutable_only_if_it_forbids_every_change() {
    let world = World::with(&replaceable(
        "{apiVersion: example.com/v1, kind: Disk, metadata: {name: a}, spec: '${{ parent.spec }}'}",
    ))
    .await;
    let field =
        |rule| format!("{{type: integer, x-kubernetes-validations: [{{rule: self {rule} oldSelf, message: not so}}]}}");
    let spec = format!("spec: {{type: object, properties: {{zone: {}, size: {}}}}}", field("=="), field(">="));
    world.install_crd(&crd("example.com", "Disk", ANYTHING).replace(&format!("spec: {ANYTHING}"), &spec)).await;
    let _engine = world.start_with_thing("{zone: 1, size: 5}").await;
    let disk = world.uids(&["Disk/a"]).await;
    world.thing("a", "{zone: 1, size: 4}").await;
    world.is("Thing/a", "Stalled=True/Invalid").await;
    world.assert_kept(&disk).await;
    world.thing("a", "{zone: 2, size: 5}").await;
    world.field("Disk/a", "/spec/zone", 2).await;
}

#[tokio::test]
async fn a_claim_that_someone_enlarged_is_reported_and_stays() {
    let world = World::with(&replaceable(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: \
         {accessModes: [ReadWriteOnce], storageClassName: $ID, resources: {requests: {storage: 1Gi}}}}",
    ))
    .await;
    world.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $ID}, provisioner: tests.io/none, allowVolumeExpansion: true}").await;
    let _engine = world.start_with_thing("{}").await;
    let claim = world.uids(&["PersistentVolumeClaim/a"]).await;
    world.patch(claim[0].0, "{status: {phase: Bound, capacity: {storage: 1Gi}}}").await;
    let enlarge = async || world.try_patch(claim[0].0, "{spec: {resources: {requests: {storage: 5Gi}}}}").await.ok();
    eventually("the server knows that the class can grow", enlarge).await;
    world.is("Thing/a", "Stalled").await;
    world.assert_kept(&claim).await;
}

#[tokio::test]
async fn what_is_only_being_adopted_is_not_replaced() {
    let spec = replaceable("{apiVersion: v1, kind: Secret, metadata: {name: a}, type: Opaque}");
    let world = World::with(&spec.replace("id: child", "id: child, adopt: true")).await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: a}, type: tests.io/key, stringData: {a: b}}").await;
    let secret = world.uids(&["Secret/a"]).await;
    let _engine = world.start().await;
    world.thing("a", "{}").await;
    assert!(world.is("Thing/a", "Stalled=True/Immutable").await.contains("it is not this parent's yet"));
    world.assert_kept(&secret).await;
}

#[tokio::test]
async fn the_dry_run_has_the_ignored_fields_and_the_metadata_of_what_will_be_created() {
    let world =
        World::with(&replaceable(FROZEN).replace("id: child", "id: child, ignore: [metadata.labels.tier]")).await;
    let _engine = world.start_with_thing("{value: one}").await;
    let child = world.uids(&["ConfigMap/a"]).await;
    world.thing("a", "{value: two, tier: not a label}").await;
    assert!(world.is("Thing/a", "Stalled=True/Invalid").await.contains("not a label"));
    let has_no_hash = "!has(object.metadata.annotations) || !('evenkeel.dev/hash' in object.metadata.annotations)";
    world.enforce(world.policy("plain", "CREATE", "configmaps", has_no_hash, "no hashes here")).await;
    world.thing("a", "{value: three}").await;
    assert!(world.is("Thing/a", "Stalled=True/Invalid").await.contains("no hashes here"));
    world.assert_kept(&child).await;
}

#[tokio::test]
async fn the_old_objects_own_node_port_and_quota_do_not_stand_in_the_way() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: NodePort, \
        clusterIP: '10.96.0.${{ parent.spec.address }}', ports: [{port: 80, nodePort: '${{ parent.spec.port }}'}]}}";
    let world = World::with(&replaceable(service)).await;
    // The server allocates the lowest addresses and ports by itself only when it has no others.
    let theirs = service.replace("name: a", "name: theirs").replace("'${{ parent.spec.port }}'", "30012");
    world.apply(&theirs.replace("${{ parent.spec.address }}", "20")).await;
    let _engine = world.start_with_thing("{address: 21, port: 30011}").await;
    let child = world.uids(&["Service/a"]).await;
    world.thing("a", "{address: 22, port: 30012}").await;
    world.is("Thing/a", "Stalled").await;
    world.assert_kept(&child).await;

    world.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {services: 2}}}").await;
    world.field("ResourceQuota/full", "/status/used/services", "2").await;
    world.thing("a", "{address: 22, port: 30011}").await;
    world.field("Service/a", "/spec/clusterIP", "10.96.0.22").await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn the_new_object_is_made_even_if_its_input_is_lost_after_the_delete() {
    let spec = replaceable(&FROZEN.replace("parent.spec.value", "inputs.source.data.a"));
    let world =
        World::with(&format!("{spec}\ninputs: [{{id: source, apiVersion: v1, kind: ConfigMap, name: source}}]")).await;
    world.config_map("source", "{a: one}").await;
    let _engine = world.start_with_thing("{}").await;
    let mut is_deleted = false;
    world.proxy.set_rule(move |request| {
        let is_create = is_deleted && describe(request) == "PATCH configmaps/a";
        is_deleted |= request.method == "DELETE";
        is_create.then_some(Fault::Refuse(500))
    });
    world.config_map("source", "{a: two}").await;
    world.gone("ConfigMap/a").await;
    world.delete("ConfigMap/source").await;
    world.wait("Thing/a", |thing| condition(thing, "Reconciled").to_string().contains("is missing")).await;
    world.proxy.heal();
    world.field("ConfigMap/a", "/data/a", "two").await;
}

#[tokio::test]
async fn a_stateful_set_is_replaced_without_losing_its_pods() {
    let set = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {replicas: 1, \
        podManagementPolicy: '${{ parent.spec.policy }}', selector: {matchLabels: {app: a}}, \
        template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: app}]}}}}";
    let world = World::with(&replaceable(set).replace("Recreate", "RecreateKeepingDependents")).await;
    let engine = world.start_with_thing("{policy: OrderedReady}").await;
    let pod = world.uids(&["Pod/a-0"]).await;
    world.thing("a", "{policy: Parallel}").await;
    let replaced = world.field("StatefulSet/a", "/spec/podManagementPolicy", "Parallel").await;
    world.field("Pod/a-0", "/metadata/ownerReferences/0/uid", replaced["metadata"]["uid"].clone()).await;
    world.is("Thing/a", "Ready").await;
    world.assert_kept(&pod).await;
    engine.logs("the template changed spec.podManagementPolicy, which is immutable").await;
}
