//! What stored format 1 left in a cluster is taken over as it is.
//!
//! `released/stored.jsonl` holds the objects as a real API server gave them back, after the first release had run
//! `released/rules.yaml`. It must never be recorded again with a later release.

use std::collections::HashMap;

use kube::api::{DeleteParams, PatchParams};
use sha2::{Digest, Sha256};

use crate::support::*;

const HASH: &str = "evenkeel.dev/hash";

/// The stored hash of a child that has an owner reference, worked out as the first release did.
fn released_hash(object: &Value) -> String {
    let metadata = &object["metadata"];
    let mut applied = json!({"apiVersion": "v1", "kind": object["kind"], "metadata": {
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "labels": metadata["labels"],
        "annotations": {"evenkeel.dev/owner": metadata["annotations"]["evenkeel.dev/owner"]},
        "ownerReferences": metadata["ownerReferences"],
    }});
    if let Some(data) = object.get("data") {
        applied["data"] = data.clone();
    }
    format!(
        "1.{}",
        Sha256::digest(applied.to_string())[..16].iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    )
}

/// Only the server can choose a uid, so each one is replaced in the objects that follow, and in their hashes.
async fn restore(world: &World) {
    let mut uids = HashMap::<String, String>::new();
    for line in read("tests/it/released/stored.jsonl").lines() {
        let recorded: Value = serde_json::from_str(line).unwrap();
        let line = uids.iter().fold(line.to_owned(), |line, (old, new)| line.replace(old, new));
        let mut object: Value = serde_json::from_str(&line).unwrap();
        if recorded["metadata"]["ownerReferences"].is_array() && recorded["metadata"]["annotations"][HASH].is_string() {
            assert_eq!(recorded["metadata"]["annotations"][HASH], released_hash(&recorded));
            object["metadata"]["annotations"][HASH] = released_hash(&object).into();
        }
        let metadata = object["metadata"].as_object_mut().unwrap();
        let [uid, _, managed] = ["uid", "resourceVersion", "managedFields"].map(|key| metadata.remove(key).unwrap());
        let created = world.apply_value(&PatchParams::apply("restore"), &object).await.unwrap();
        let target = format!("{}/{}", object["kind"].as_str().unwrap(), created.metadata.name.unwrap());
        if object["status"].is_object() {
            world.patch(&target, &json!({"status": object["status"]}).to_string()).await;
        }
        let restored = world.patch(&target, &json!({"metadata": {"managedFields": managed}}).to_string()).await;
        assert_eq!(restored["metadata"]["managedFields"].as_array().unwrap().len(), managed.as_array().unwrap().len());
        uids.insert(uid.as_str().unwrap().to_owned(), created.metadata.uid.unwrap());
    }
}

#[tokio::test]
async fn what_the_first_release_stored_is_taken_over_pruned_and_finalized() {
    let world = World::named("released").await;
    restore(&world).await;
    let rules = read("tests/it/released/rules.yaml");
    world.write("rules.yaml", &rules);
    let engine = world.start().await;
    engine.metric("evenkeel_parents ready", |count| count == 2.0).await;
    world.quiet().await;
    let writes: Vec<_> = world.take_requests().iter().filter(|request| request.is_write()).map(describe).collect();
    // Only a parent with `beforeDelete` is touched: its child must no longer go under foreground deletion.
    assert_eq!(writes, ["POST leases", "PATCH things/hooks", "PATCH configmaps/data"]);
    let engine = world.restart_quietly(engine, 2).await;

    drop(engine);
    let without_a_kind: Vec<_> = rules.lines().filter(|line| !line.contains("id: dropped")).collect();
    world.write("rules.yaml", &without_a_kind.join("\n"));
    world.patch("Thing/plain", "{spec: {all: false, names: [one]}}").await;
    let _engine = world.start().await;
    for pruned in ["ConfigMap/two", "ConfigMap/adopted", "ServiceAccount/dropped"] {
        world.gone(pruned).await;
    }
    world.field("Thing/plain", "/metadata/labels/ours", Value::Null).await;
    world.is("Thing/plain", "Ready").await;
    assert!(world.get("ConfigMap/ran").await.is_null(), "what ran once does not run again");

    world.delete("Thing/plain").await;
    for target in ["Thing/plain", "ClusterRole/released", "ConfigMap/one", "ConfigMap/seed", "Secret/password"] {
        world.gone(target).await;
    }
    assert!(world.get("Secret/kept").await.is_object());
    let theirs = world.get("ConfigMap/theirs").await;
    assert_eq!((&theirs["data"], &theirs["metadata"]["annotations"]), (&json!({"theirs": "kept"}), &Value::Null));

    world.try_delete("Thing/hooks", &DeleteParams::foreground()).await.unwrap();
    world.exists("Gadget/backup").await;
    world.field("Thing/hooks", "/metadata/finalizers/1", Value::Null).await;
    assert!(world.get("ConfigMap/data").await.is_object());
    world.patch("Gadget/backup", "{status: {done: true}}").await;
    for target in ["Thing/hooks", "ConfigMap/data", "Gadget/backup"] {
        world.gone(target).await;
    }
}
