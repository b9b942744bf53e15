//! A definition or an entry gets another name, and nothing is deleted or run again.

mod commands;
mod entries;
mod orders;

use crate::support::*;

/// Something of all that a definition stores under its name.
const ALL: &str = "
    children:
      - id: web
        readyWhen: true
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: $NAME}
          spec:
            selector: {matchLabels: {app: web}}
            template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web, ports: [{containerPort: 80}]}]}}
      - id: seed
        ownership: Once
        readyWhen: true
        object:
          apiVersion: batch/v1
          kind: Job
          metadata: {name: $NAME}
          spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}}
      - id: password
        ownership: CreateOnly
        object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {value: '${{ parent.spec.value }}'}}
      - {id: note, ownership: Patch, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: {value: ours, added: ours}}}
      - {id: key, ownership: Patch, object: {apiVersion: v1, kind: Secret, metadata: {name: target}, stringData: {value: ours}}}
      - {id: stays, ownership: Patch, onDelete: Orphan, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: kept}, data: {value: ours}}}
      - {id: own, ownership: Patch, object: {apiVersion: tests.io/v1, kind: Thing, metadata: {name: $NAME, labels: {seen: 'true'}}}}
    beforeDelete:
      - {id: bye, onDelete: Orphan, readyWhen: self.data.done is defined, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: bye}}}";

const CHILDREN: [&str; 2] = ["Deployment/a", "Secret/a"];
const MARKED: [&str; 6] =
    ["Thing/a", "Deployment/a", "Secret/a", "ConfigMap/target", "Secret/target", "ConfigMap/kept"];

fn old(spec: &str) -> String {
    things("$ID-old", spec)
}

fn new(spec: &str) -> String {
    things("$ID-new", &format!("{spec}\n    previousNames: [$ID-old]"))
}

async fn belongs_to(world: &World, child: &str, definition: &str) {
    world.field(child, "/metadata/labels/evenkeel.dev~1definition", format!("{}-{definition}", world.id)).await;
}

struct Scene {
    world: World,
    uids: Vec<(&'static str, Value)>,
    pods: Value,
}

impl Scene {
    /// The parent `a` is ready under the old name. Its Job has run and is gone, and its password would now render otherwise.
    async fn new(flags: &[&str]) -> (Self, Engine) {
        let world = World::new().await;
        world.write("rules.yaml", &old(ALL));
        world.config_map("target", "{value: theirs}").await;
        world.config_map("kept", "{value: theirs}").await;
        world.apply("{apiVersion: v1, kind: Secret, metadata: {name: target}, stringData: {value: theirs}}").await;
        let engine = world.start_with(flags).await;
        world.thing("a", "{value: first}").await;
        world.is("Thing/a", "Ready").await;
        world.thing("a", "{value: second}").await;
        world.is("Thing/a", "Ready").await;
        world.delete("Job/a").await;
        world.gone("Job/a").await;
        let (uids, pods) = (world.uids(&CHILDREN).await, world.get("Deployment/a").await["spec"].take());
        world.take_writes().await;
        (Self { world, uids, pods }, engine)
    }

    /// The witness keeps its name, and the memory says whose it was.
    async fn traces(&self) -> Vec<&str> {
        let (old, mut found) = (self.world.localise("$ID-old"), vec![]);
        for target in MARKED {
            let text = self.world.get(target).await["metadata"].to_string().replace(&format!(r#"Of\":\"{old}"#), "");
            found.extend(text.contains(&old).then_some(target));
        }
        found
    }

    async fn assert_taken_over(&self) {
        let world = &self.world;
        eventually("no trace is left", async || self.traces().await.is_empty().then_some(())).await;
        world.is("Thing/a", "Ready").await;
        world.assert_kept(&self.uids).await;
        assert_eq!(world.get("Deployment/a").await["spec"], self.pods);
        assert_eq!(world.get("Secret/a").await["data"]["value"], "Zmlyc3Q=");
        assert_eq!(world.get("ConfigMap/target").await["data"], json!({"value": "ours", "added": "ours"}));
        let parent = world.get("Thing/a").await;
        assert_eq!(parent["metadata"]["finalizers"], json!([world.localise("evenkeel.dev/$ID-new")]));
        assert_eq!(parent["metadata"]["labels"]["seen"], "true");
        assert!(world.get("Job/a").await.is_null());
        assert!(world.proxy.requests().borrow().iter().all(|request| request.method != "DELETE"));
    }

    /// Lets the `beforeDelete` child of the deleted parent finish.
    async fn assert_cleaned_up(&self) {
        let world = &self.world;
        let hook = world.uids(&["ConfigMap/bye"]).await;
        world.assert_kept(&self.uids).await;
        world.patch("ConfigMap/bye", "{data: {done: 'true'}}").await;
        for target in ["Thing/a", "Deployment/a", "Secret/a"] {
            world.gone(target).await;
        }
        world.assert_kept(&hook).await;
        for (target, data) in [("ConfigMap/target", "theirs"), ("Secret/target", "dGhlaXJz")] {
            let object = world.get(target).await;
            assert_eq!(object["data"], json!({"value": data}));
            assert!(!object["metadata"].to_string().contains("evenkeel"), "{object}");
        }
        assert_eq!(world.get("ConfigMap/kept").await["data"]["value"], "ours");
    }

    async fn release_for_the_rules(&self) {
        self.world.command(&["release", &self.world.localise("$ID-old"), "--for", self.world.rules()]).await.exits(0);
    }
}
