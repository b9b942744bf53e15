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

/// A definition over `Gadget` objects.
fn gadgets(name: &str, spec: &str) -> String {
    things(name, spec).replace("kind: Thing", "kind: Gadget")
}

const GADGET: &str = "{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: b}, spec: {value: taken}}";

#[tokio::test]
async fn an_object_passes_to_a_parent_of_another_definition_without_the_firsts_fields() {
    let spec = ONE_CHILD.replace("$NAME", "shared");
    let world = World::with(&spec.replace(" data: {", " data: {old: field, ")).await;
    world.write("taker.yaml", &gadgets("$ID-taker", &format!("{spec}\n        adopt: true")));
    let _engine = world.start_with_thing("{value: made}").await;
    let child = world.uids(&["ConfigMap/shared"]).await;
    world.apply(GADGET).await;
    world.is("Gadget/b", "Reconciled=False/NotOwned").await;
    world.delete("Thing/a").await;
    world.field("ConfigMap/shared", "/data", json!({"value": "taken"})).await;
    world.assert_kept(&child).await;
}

#[tokio::test]
async fn an_object_passes_to_a_parent_in_another_namespace() {
    let world = World::new().await;
    let spec = format!("{}\n        adopt: true", ONE_CHILD.replace("$NAME", "shared, namespace: $ID"));
    world.write("rules.yaml", &things("$ID", &spec).replace("[$ID]", "[$ID, $ID-far]"));
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-far}}").await;
    let _engine = world.start_with_thing("{value: made}").await;
    let child = world.uids(&["ConfigMap/shared"]).await;
    world
        .apply("{apiVersion: tests.io/v1, kind: Thing, metadata: {name: b, namespace: $ID-far}, spec: {value: taken}}")
        .await;
    world.is("Thing/$ID-far/b", "Reconciled=False/NotOwned").await;
    world.wait("Thing/a", |holder| holder["metadata"]["finalizers"].is_array()).await;
    world.delete("Thing/a").await;
    world.field("ConfigMap/shared", "/data/value", "taken").await;
    world.assert_kept(&child).await;
}

/// A `Slice` is cluster-scoped, so it can own a Namespace.
fn define_for_slices(world: &World, spec: &str) {
    let parent = "{apiVersion: example.com/v1, kind: Slice}";
    world.write(
        "rules.yaml",
        &things("$ID", spec).replace("{apiVersion: tests.io/v1, kind: Thing, namespaces: [$ID]}", parent),
    );
}

#[tokio::test]
async fn a_namespace_that_holds_an_orphan_outlives_a_parent_that_could_own_it() {
    let world = World::new().await;
    let spec = "
    children:
      - {id: space, object: {apiVersion: v1, kind: Namespace, metadata: {name: $ID-own}}}
      - {id: sign, object: {apiVersion: v1, kind: Secret, metadata: {name: sign, namespace: $ID}}}
      - {id: data, onDelete: Orphan, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: data, namespace: $ID-own}}}";
    define_for_slices(&world, spec);
    world.install_crd(&crd("example.com", "Slice", ANYTHING).replace("Namespaced", "Cluster")).await;
    let engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Slice, metadata: {name: a}}").await;
    world.is("Slice/a", "Ready").await;
    let kept = world.uids(&["Namespace/$ID-own", "ConfigMap/$ID-own/data"]).await;
    let _engine = world.restart_quietly(engine, 1).await;
    world.delete("Slice/a").await;
    world.gone("Secret/sign").await;
    world.assert_kept(&kept).await;
}

#[tokio::test]
async fn a_namespace_outlives_its_parent_if_it_holds_a_child_that_is_handed_over() {
    let world = World::new().await;
    let spec = "
    children:
      - {id: space, when: parent.spec.first, object: {apiVersion: v1, kind: Namespace, metadata: {name: $ID-own}}}
      - {id: sign, when: parent.spec.first, object: {apiVersion: v1, kind: Secret, metadata: {name: sign, namespace: $ID}}}
      - {id: data, adopt: true, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: data, namespace: $ID-own}}}";
    define_for_slices(&world, spec);
    world.install_crd(&crd("example.com", "Slice", ANYTHING).replace("Namespaced", "Cluster")).await;
    let _engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Slice, metadata: {name: a}, spec: {first: true}}").await;
    world.is("Slice/a", "Ready").await;
    let kept = world.uids(&["Namespace/$ID-own", "ConfigMap/$ID-own/data"]).await;
    world.apply("{apiVersion: example.com/v1, kind: Slice, metadata: {name: b}, spec: {first: false}}").await;
    world.is("Slice/b", "Reconciled=False/NotOwned").await;
    world.wait("Namespace/$ID-own", |namespace| namespace["metadata"]["ownerReferences"].is_null()).await;
    world.delete("Slice/a").await;
    world.gone("Secret/sign").await;
    world.is("Slice/b", "Ready").await;
    world.assert_kept(&kept).await;
}

#[tokio::test]
async fn a_deleted_parent_still_hands_over_after_before_delete_has_left_the_definition() {
    let world = World::new().await;
    let children = "
    children:
      - {id: space, when: parent.spec.first, object: {apiVersion: v1, kind: Namespace, metadata: {name: $ID-own}}}
      - id: data
        adopt: true
        dependsOn: [space]
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: data, namespace: $ID-own}}
      - id: slow
        when: parent.spec.first
        dependsOn: [data]
        object: {apiVersion: v1, kind: Secret, metadata: {name: slow, namespace: $ID}}";
    let before_delete = "
    beforeDelete: [{id: bye, when: false, object: {apiVersion: v1, kind: Secret, metadata: {name: bye, namespace: $ID}}}]";
    define_for_slices(&world, &[children, before_delete].concat());
    world.install_crd(&crd("example.com", "Slice", ANYTHING).replace("Namespaced", "Cluster")).await;
    let engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Slice, metadata: {name: a}, spec: {first: true}}").await;
    world.is("Slice/a", "Ready").await;
    let kept = world.uids(&["Namespace/$ID-own", "ConfigMap/$ID-own/data"]).await;
    world.patch("Secret/slow", "{metadata: {finalizers: [example.com/slow]}}").await;
    world.delete("Slice/a").await;
    world.wait("Secret/slow", |secret| secret["metadata"]["deletionTimestamp"].is_string()).await;

    drop(engine);
    define_for_slices(&world, children);
    let _engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Slice, metadata: {name: b}, spec: {first: false}}").await;
    world.is("Slice/b", "Reconciled=False/NotOwned").await;
    world.patch("Secret/slow", "{metadata: {finalizers: null}}").await;
    world.gone("Slice/a").await;
    world.is("Slice/b", "Ready").await;
    world.assert_kept(&kept).await;
}

#[tokio::test]
async fn a_definition_that_turns_to_another_kind_frees_its_old_parents_and_keeps_their_children() {
    let spec = "
    children:
      - {id: base, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}
      - {id: top, dependsOn: [base], object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}}}";
    let world = World::with(spec).await;
    let _engine = world.start_with_thing("{}").await;
    let children = world.uids(&["Secret/a", "ConfigMap/a"]).await;
    assert!(world.get("Thing/a").await["metadata"]["finalizers"].is_array());
    world.apply(GADGET).await;
    world.write("rules.yaml", &gadgets("$ID", spec));
    world.is("Gadget/b", "Ready").await;
    world.assert_kept(&children).await;
    assert_eq!(world.get("Thing/a").await["metadata"]["finalizers"], Value::Null);
}
