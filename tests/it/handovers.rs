//! A change of `ownership`, `onDelete` or parent leaves the object itself as it is.

use crate::support::*;

/// `sign` shows that a definition with it is running.
fn with_sign(spec: &str) -> String {
    format!("{spec}\n      - {{id: sign, object: {{apiVersion: v1, kind: Secret, metadata: {{name: sign}}}}}}")
}

#[tokio::test]
async fn a_child_that_becomes_a_patch_keeps_its_fields_and_outlives_the_parent() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start_with_thing("{value: made}").await;
    let child = world.uids(&["ConfigMap/a"]).await;
    world.define(&with_sign(&format!("{}\n        ownership: Patch", ONE_CHILD.replace("{value:", "{note:"))));
    world.field("ConfigMap/a", "/data", json!({"value": "made", "note": "made"})).await;
    world.exists("Secret/sign").await;
    world.delete("Thing/a").await;
    world.gone("Secret/sign").await;
    world.assert_kept(&child).await;
    let left = world.get("ConfigMap/a").await;
    assert_eq!((&left["data"], &left["metadata"]["labels"]), (&json!({"value": "made"}), &Value::Null));
}

#[tokio::test]
async fn orphan_counts_at_once_also_for_a_child_that_is_off_or_does_not_render() {
    let spec = "
    children:
      - {id: switched, onDelete: Delete, when: true, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: switched}}}
      - {id: broken, onDelete: Delete, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: broken}, data: '${{ parent.spec }}'}}";
    let world = World::with(spec).await;
    let _engine = world.start_with_thing("{a: b}").await;
    let children = world.uids(&["ConfigMap/switched", "ConfigMap/broken"]).await;
    let edited = spec.replace(": Delete", ": Orphan").replace("true", "false").replace("spec }}", "spec.typo }}");
    world.define(&with_sign(&edited));
    world.exists("Secret/sign").await;
    world.assert_kept(&children).await;
    world.delete("Thing/a").await;
    world.gone("Secret/sign").await;
    world.assert_kept(&children).await;
}

#[tokio::test]
async fn neither_the_parent_nor_an_input_is_ever_adopted() {
    let world = World::with(
        "
        inputs: [{id: source, apiVersion: v1, kind: ConfigMap, name: source}]
        children:
          - id: twin
            adopt: true
            when: parent.spec.twin is defined
            object: {apiVersion: tests.io/v1, kind: Thing, metadata: {name: '${{ parent.spec.twin }}'}, spec: {}}
          - id: copy
            adopt: true
            when: parent.spec.copy is defined
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ parent.spec.copy }}'}, data: '${{ inputs.source.data }}'}",
    )
    .await;
    world.config_map("source", "{a: b}").await;
    let _engine = world.start().await;
    world.thing("a", "{twin: a, copy: source}").await;
    let objects = world.uids(&["Thing/a", "ConfigMap/source"]).await;
    let message = world.is("Thing/a", "Stalled=True/NotOwned").await;
    assert!(
        message.contains("is the parent itself") && message.contains("one of the definition's inputs"),
        "{message}"
    );
    world.thing("a", "{twin: b, copy: copy}").await;
    world.is("Thing/a", "Ready").await;
    world.assert_kept(&objects).await;
    assert_eq!(world.get("ConfigMap/source").await["metadata"]["labels"], Value::Null);
}

#[tokio::test]
async fn an_object_passes_to_the_parent_that_waits_for_it_when_its_holder_drops_it_or_goes() {
    let world = World::with(
        "
        children:
          - id: each
            forEach: parent.spec.names
            adopt: true
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item }}'}, data: {holder: $NAME}}",
    )
    .await;
    let engine = world.start_with_thing("{names: [dropped, left]}").await;
    let children = world.uids(&["ConfigMap/dropped", "ConfigMap/left"]).await;
    world.thing("b", "{names: [dropped, left]}").await;
    world.is("Thing/b", "Reconciled=False/NotOwned").await;
    let engine = world.restart_quietly(engine, 2).await;
    world.thing("a", "{names: [left]}").await;
    world.field("ConfigMap/dropped", "/data/holder", "b").await;

    // The garbage collector must not take it either, however long the engine is down.
    drop(engine);
    world.delete("Thing/a").await;
    world.field("ConfigMap/left", "/metadata/ownerReferences/0/name", "b").await;
    let _engine = world.start().await;
    world.is("Thing/b", "Ready").await;
    world.assert_kept(&children).await;
    assert!(!world.get("ConfigMap/left").await["metadata"]["labels"].to_string().contains("wanted-by"));
    world.delete("Thing/b").await;
    world.gone("ConfigMap/dropped").await;
    world.gone("ConfigMap/left").await;
}
