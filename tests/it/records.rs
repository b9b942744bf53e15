//! A stored record that cannot be read is unknown, never empty.

use crate::support::*;

/// Cuts the end off the text at a JSON pointer's last key, and returns the patch that mends it.
async fn damage(world: &World, target: &str, map: &[&str], key: &str) -> String {
    let object = world.get(target).await;
    let found = map.iter().fold(&object, |value, step| &value[step]).as_object().unwrap();
    let (key, text) = found.iter().find(|(name, _)| name.starts_with(key)).unwrap();
    let patch = |text: &str| map.iter().rev().fold(json!({key: text}), |inner, step| json!({*step: inner})).to_string();
    let text = text.as_str().unwrap();
    world.patch(target, &patch(&text[..text.len() - 1])).await;
    patch(text)
}

const ANNOTATIONS: &[&str] = &["metadata", "annotations"];

#[tokio::test]
async fn a_damaged_memory_stops_its_parent_and_runs_nothing_again() {
    let world = World::with(&format!("{ONE_CHILD}\n        ownership: Once")).await;
    let _engine = world.start_with_thing("{value: 1}").await;
    world.delete("ConfigMap/a").await;
    world.gone("ConfigMap/a").await;
    world.take_writes().await;
    let mend = damage(&world, "Thing/a", ANNOTATIONS, "evenkeel.dev/memory").await;
    assert!(world.is("Thing/a", "Stalled=True/DamagedRecord").await.contains("evenkeel.dev/memory."));
    world.patch("Thing/a", &mend).await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.take_writes().await, ["PATCH things/a/status"; 2]);
}

#[tokio::test]
async fn a_damaged_record_of_a_patch_leaves_the_target_as_it_is() {
    let world =
        World::with(&format!("{ONE_CHILD}\n        ownership: Patch\n        when: parent.spec.value == 1")).await;
    world.config_map("a", "{value: before}").await;
    let _engine = world.start_with_thing("{value: 1}").await;
    let mend = damage(&world, "ConfigMap/a", ANNOTATIONS, "evenkeel.dev/undo").await;
    world.thing("a", "{value: 2}").await;
    world.is("Thing/a", "Stalled=True/DamagedRecord").await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "1");
    world.patch("ConfigMap/a", &mend).await;
    world.field("ConfigMap/a", "/data/value", "before").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("ConfigMap/a").await["metadata"]["annotations"], Value::Null);
}

#[tokio::test]
async fn a_damaged_ledger_is_set_aside_and_reported_until_someone_has_looked() {
    let world = World::with(ONE_CHILD).await;
    drop(world.start_with_thing("{value: 1}").await);
    damage(&world, "ConfigMap/evenkeel.$ID", &["data"], "").await;
    assert!(world.command(&["release", &world.id]).await.exits(1).stderr.contains("cannot be read"));
    let engine = world.start().await;
    assert!(engine.logs("is damaged").await.contains("WARN"));
    world.is("Thing/a", "Ready").await;
    world.wait("ConfigMap/evenkeel.$ID", |ledger| ledger["data"]["damaged"].to_string().contains("ConfigMap")).await;
    world.restart_quietly(engine, 1).await.logs("is damaged").await;
}
