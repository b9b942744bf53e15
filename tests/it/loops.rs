//! Loops that run through several parents or definitions.

use crate::support::*;

/// Each parent's ConfigMap counts one further than that of another.
const COUNTER: &str = "
    inputs: [{id: other, apiVersion: v1, kind: ConfigMap, name: '${{ parent.spec.other }}'}]
    children:
      - id: config
        object:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: $NAME}
          data: {count: '${{ (inputs.other.data.count | default(0) | int) + 1 }}'}";

/// Each parent makes `width` more, down to a depth.
const TREE: &str = "
    children:
      - id: next
        forEach: range(parent.spec.width if parent.spec.depth > 0 else 0)
        readyWhen: 'true'
        object:
          apiVersion: tests.io/v1
          kind: Thing
          metadata: {name: '${{ parent.metadata.name }}${{ item }}'}
          spec: {width: '${{ parent.spec.width }}', depth: '${{ parent.spec.depth - 1 }}'}";

async fn count(world: &World, name: &str) -> u32 {
    world.get(&format!("ConfigMap/{name}")).await["data"]["count"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn parents_that_feed_each_other_are_slowed_and_name_the_loop() {
    let world = World::new().await;
    let gadgets = things("$ID-gadgets", COUNTER).replace("kind: Thing", "kind: Gadget");
    world.write("rules.yaml", &format!("{}---\n{gadgets}", things("$ID", COUNTER)));
    let _engine = world.start_with_thing("{other: b}").await;
    world.apply("{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: b}, spec: {other: a}}").await;
    let told = world.is("Thing/a", "Contested").await;
    for part in ["a loop", "$ID/a (by $ID)", "$ID/b (by $ID-gadgets)"] {
        assert!(told.contains(&world.localise(part)), "{told}");
    }
    world.quiet().await;
    assert!((20..40).contains(&count(&world, "a").await));

    world.thing("a", "{other: nobody}").await;
    world.field("ConfigMap/b", "/data/count", "2").await;
}

#[tokio::test]
async fn a_loop_is_slowed_though_the_garbage_collector_finishes_its_deletes() {
    let replaced = "onImmutable: RecreateKeepingDependents\n        object:\n          immutable: true";
    let world = World::with(&COUNTER.replace("object:", replaced)).await;
    let _engine = world.start_with_thing("{other: b}").await;
    world.thing("b", "{other: a}").await;
    assert!(world.is("Thing/a", "Contested").await.contains("a loop"));
}

#[tokio::test]
async fn parents_that_make_parents_are_slowed_only_if_there_is_no_end() {
    let world = World::with(TREE).await;
    let engine = world.start().await;
    world.thing("tree", "{width: 3, depth: 3}").await;
    engine.metric("evenkeel_parents ready", |count| count == 40.0).await;
    assert_eq!(engine.lines_with("a loop"), [""; 0]);

    world.thing("line", "{width: 1, depth: 1000000}").await;
    assert!(world.is("Thing/line", "Contested").await.contains("go on making parents"));
    world.quiet().await;
    assert!((50..70).contains(&(world.list("Thing", "").await.len() - 40)));
}
