//! Parents with more children, or larger ones, than an annotation can name or memory can hold as trees.

use crate::support::*;

/// A `Thing` whose own annotation leaves the engine 2 KiB, which a few dozen names would overflow.
async fn crowded_thing(world: &World, count: usize) {
    let metadata = json!({"name": "a", "annotations": {"filler": "x".repeat(254 << 10)}});
    let thing = json!({"apiVersion": "tests.io/v1", "kind": "Thing", "metadata": metadata, "spec": {"count": count}});
    world.apply(&thing.to_string()).await;
}

fn numbered(data: &str, more: &str) -> String {
    format!(
        "
    inputs: [{{id: source, apiVersion: v1, kind: ConfigMap, name: source}}]
    children:
      - id: maps
        forEach: range(parent.spec.count)
        object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: 'map-${{{{ item }}}}'}}, data: {data}}}
        {more}"
    )
}

#[tokio::test]
async fn once_children_that_the_parent_cannot_name_are_not_made_again() {
    let world = World::with(&numbered("{a: b}", "ownership: Once")).await;
    let engine = world.start().await;
    crowded_thing(&world, 50).await;
    world.is("Thing/a", "Ready").await;
    let engine = world.restart_quietly(engine, 1).await;
    world.delete("ConfigMap/map-7").await;
    world.gone("ConfigMap/map-7").await;
    let _engine = world.restart_quietly(engine, 1).await;
    crowded_thing(&world, 51).await;
    world.is("Thing/a", "Ready").await;
    world.exists("ConfigMap/map-50").await;
    assert_eq!(world.get("ConfigMap/map-7").await, Value::Null);
}

#[tokio::test]
async fn patches_that_the_parent_cannot_name_are_withdrawn_after_a_restart() {
    let world = World::with(&numbered("{a: ours}", "ownership: Patch")).await;
    for index in 0..50 {
        world.config_map(&format!("map-{index}"), "{a: theirs}").await;
    }
    let patched = async || world.list("ConfigMap", "").await.iter().filter(|map| map["data"]["a"] == "ours").count();
    let engine = world.start().await;
    crowded_thing(&world, 50).await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(patched().await, 50);
    drop(world.restart_quietly(engine, 1).await);
    crowded_thing(&world, 40).await;
    let engine = world.start().await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(patched().await, 40);
    drop(engine);
    world.delete("Thing/a").await;
    let _engine = world.start().await;
    world.gone("Thing/a").await;
    assert_eq!(patched().await, 0);
    assert_eq!(world.get("ConfigMap/map-45").await["data"]["a"], "theirs");
}

/// Only the first few stay whole. Beyond 16, their existence is confirmed by a list.
#[tokio::test]
async fn folded_children_are_read_corrected_and_pruned_like_any_other() {
    let status = "\n    status: {fields: {names: '${{ children.maps | map(attribute=\"metadata.name\") | list }}'}}";
    let world = World::with(&numbered("'${{ inputs.source.data }}'", status)).await;
    let bulk = "a".repeat(100_000);
    world.config_map("source", &format!("{{bulk: {bulk}}}")).await;
    let engine = world.start_with_thing("{count: 18}").await;
    assert_eq!(world.get("Thing/a").await["status"]["names"][9], "map-9");
    let _engine = world.restart_quietly(engine, 1).await;
    world.patch("ConfigMap/map-9", "{data: {bulk: changed}}").await;
    world.field("ConfigMap/map-9", "/data/bulk", bulk).await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/map-9"]);
    world.thing("a", "{count: 17}").await;
    world.gone("ConfigMap/map-17").await;
    assert_eq!(world.take_writes().await, ["DELETE configmaps/map-17", "PATCH things/a/status"]);
}
