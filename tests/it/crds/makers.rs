//! Edits reach the CRD after a restore or a rename, and never one that someone else keeps.

use kube::api::{Api, PatchParams, PostParams};

use super::{CRD, site, sites};
use crate::support::*;

const SHORT_NAMES: &str = "/spec/names/shortNames";
const SIZE: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/type";

fn definition(name: &str, short_names: &str, fields: &str) -> String {
    let crd = format!("{{shortNames: [{short_names}], spec: {{properties: {{value: {{type: string}}, {fields}}}}}}}");
    sites("v1", &crd, ONE_CHILD).replace("{name: $ID}", &format!("{{name: $ID-{name}}}"))
}

async fn start(world: &World, definition: &str) -> Engine {
    world.write("rules.yaml", definition);
    let engine = world.start().await;
    engine.logs("reconciling").await;
    engine
}

/// The CRD of the definition `old`, as a backup has it. It is gone from the cluster.
async fn backup(world: &World) -> Value {
    drop(start(world, &definition("old", "$ID", "")).await);
    let mut crd = world.get(CRD).await;
    let metadata = &crd["metadata"];
    crd["metadata"] =
        json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    world.delete(CRD).await;
    world.gone(CRD).await;
    crd
}

async fn create(world: &World, crd: &Value, manager: &str) {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
    let parameters = PostParams { field_manager: Some(manager.into()), ..PostParams::default() };
    let crds = Api::<CustomResourceDefinition>::all(world.kube.clone());
    crds.create(&parameters, &serde_json::from_value(crd.clone()).unwrap()).await.unwrap();
    world.is(CRD, "Established").await;
}

#[tokio::test]
async fn edits_reach_a_restored_crd_under_the_guard() {
    let world = World::new().await;
    let crd = backup(&world).await;
    create(&world, &crd, "velero").await;
    let restored = world.get(CRD).await;
    let engine = start(&world, &definition("old", "$ID", "")).await;
    assert_eq!(world.get(CRD).await, restored, "a restore alone needs no write");

    world.write("rules.yaml", &definition("old", "$ID", "size: {type: integer}"));
    world.field(CRD, SIZE, "integer").await;
    // The restore still shares them.
    world.write("rules.yaml", &definition("old", "", "size: {type: integer}"));
    world.field(CRD, SHORT_NAMES, Value::Null).await;
    site(&world, "a", "{value: x}").await;
    eventually("the field is there", async || {
        world.patch("Site/a", "{spec: {size: 1}}").await["spec"]["size"].as_i64()
    })
    .await;
    world.is("Site/a", "Ready").await;
    let engine = world.restart_quietly(engine, 1).await;

    world.patch(CRD, "{metadata: {managedFields: [{}]}}").await;
    world.write("rules.yaml", &definition("old", "", ""));
    engine.logs("spec.size would be erased").await;
    world.patch("Site/a", "{spec: {size: null}}").await;
    world.field(CRD, SIZE, Value::Null).await;
}

#[tokio::test]
async fn a_copy_that_another_tool_applies_is_left_to_it() {
    let world = World::new().await;
    let crd = backup(&world).await;
    world.apply_value(&PatchParams::apply("kustomize-controller"), &crd).await.unwrap();
    world.is(CRD, "Established").await;
    let theirs = world.get(CRD).await;
    start(&world, &definition("old", "", "size: {type: integer}")).await.logs("made by someone else").await;
    assert_eq!(world.get(CRD).await, theirs);
}

#[tokio::test]
async fn a_copy_that_kubectl_applies_is_a_restore_only_if_it_is_unchanged() {
    for is_changed in [false, true] {
        let world = World::new().await;
        let mut crd = backup(&world).await;
        if is_changed {
            crd["spec"]["names"]["categories"] = json!(["all-of-ours"]);
        }
        world.apply_value(&PatchParams::apply("kubectl"), &crd).await.unwrap();
        world.is(CRD, "Established").await;
        let engine = start(&world, &definition("old", "$ID", "size: {type: integer}")).await;
        if is_changed {
            engine.logs("made by someone else").await;
            assert_eq!(world.get(CRD).await.pointer(SIZE), None);
        } else {
            world.field(CRD, SIZE, "integer").await;
        }
    }
}

#[tokio::test]
async fn a_new_name_gets_the_crd_once_the_old_one_is_known_to_have_ended() {
    let world = World::new().await;
    let engine = start(&world, &definition("old", "$ID", "")).await;
    world.write("new.yaml", &definition("new", "", "size: {type: integer}"));
    engine.logs("made by someone else").await;
    assert_eq!(world.get(CRD).await.pointer(SIZE), None);
    std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    assert_eq!(world.field(CRD, SIZE, "integer").await.pointer(SHORT_NAMES), None);

    // The next name comes with a restore into a new cluster, which has lost the ledger.
    drop(engine);
    std::fs::remove_file(world.directory.path().join("new.yaml")).unwrap();
    for ledger in world.list("ConfigMap", "evenkeel.dev/definition=$ID-new").await {
        world.delete(&format!("ConfigMap/{}", ledger["metadata"]["name"].as_str().unwrap())).await;
    }
    world.patch(CRD, "{metadata: {managedFields: [{}]}}").await;
    let third = definition("third", "", "size: {type: string}");
    let engine = start(&world, &third).await;
    engine.logs(&world.localise("is left to the definition $ID-new")).await;
    assert_eq!(world.get(CRD).await.pointer(SIZE).unwrap(), "integer");
    world.write("rules.yaml", &format!("{third}  previousNames: [$ID-new]\n"));
    world.field(CRD, SIZE, "string").await;
}
