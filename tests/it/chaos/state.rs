//! Compares the end of one run with that of another.

use std::collections::BTreeMap;

use crate::support::*;

/// What must not depend on how it came about, with the test's own names taken out.
pub async fn snapshot(world: &World, kinds: &[&str]) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    for kind in kinds {
        for mut object in world.list(kind, "").await {
            let metadata = object["metadata"].take();
            let name = metadata["name"].as_str().unwrap();
            if name.starts_with("evenkeel.") || metadata["namespace"].is_null() && !name.contains(&world.id) {
                continue;
            }
            object["metadata"] = json!([
                metadata["finalizers"],
                metadata["deletionTimestamp"].is_string(),
                metadata["ownerReferences"][0]["name"]
            ]);
            if matches!(*kind, "Deployment" | "Service") {
                object["status"].take();
                ["clusterIP", "clusterIPs"].iter().for_each(|key| _ = object["spec"][key].take());
            }
            if let Some(conditions) = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
                conditions.iter_mut().for_each(|condition| _ = condition["lastTransitionTime"].take());
                conditions.sort_by_key(|condition| condition["type"].to_string());
            }
            let anonymous = |text: String| text.replace(&world.id, "ID");
            state.insert(
                anonymous(format!("{kind}/{name}")),
                serde_json::from_str(&anonymous(object.to_string())).unwrap(),
            );
        }
    }
    state
}

pub async fn converge_on(world: &World, kinds: &[&str], expected: &BTreeMap<String, Value>, context: &str) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        world.quiet().await;
        let found = snapshot(world, kinds).await;
        let Some(name) = expected.keys().chain(found.keys()).find(|name| expected.get(*name) != found.get(*name))
        else {
            return;
        };
        assert!(
            tokio::time::Instant::now() < deadline,
            "{context}: {name} is {}, not {}",
            json!(found.get(name)),
            json!(expected.get(name))
        );
    }
}
