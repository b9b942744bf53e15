//! An entry gets a new id, or moves to another definition.

use futures::StreamExt;

use super::{ALL, Scene, old};
use crate::support::*;

#[tokio::test]
async fn new_ids_change_nothing_but_the_records() {
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    let target = History::of(world, "ConfigMap/target").await;
    world.write("rules.yaml", &old(&ALL.replace("id: ", "id: new_")));
    for child in super::CHILDREN {
        world.wait(child, |child| child["metadata"]["annotations"].to_string().contains("new_")).await;
    }
    world.assert_kept(&scene.uids).await;
    target.assert_always(world, "ours").await;
    assert_eq!(world.get("Deployment/a").await["spec"], scene.pods);
    assert_eq!(world.get("Secret/a").await["data"]["value"], "Zmlyc3Q=");
    assert!(world.get("Job/a").await.is_null());
    let _engine = world.restart_quietly(engine, 1).await;
    world.delete("Thing/a").await;
    scene.assert_cleaned_up().await;
}

#[tokio::test]
async fn a_new_name_or_id_does_not_undo_what_a_webhook_did_at_creation() {
    let spec = "
    children:
      - {id: first, onImmutable: Recreate, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: true, data: {value: ours}}}";
    let world = World::new().await;
    let client = webhook::serve(|_| json!([{"op": "add", "path": "/data/value", "value": "mutated"}]));
    let configuration = format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: $ID}}, webhooks: [{{
            name: a.tests.io, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {client}, timeoutSeconds: 30,
            namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $ID}}}},
            objectSelector: {{matchExpressions: [{{key: evenkeel.dev/parent, operator: Exists}}]}},
            rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}}]}}]}}"
    );
    world.apply(&configuration).await;
    let probe = parse(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe, labels: {evenkeel.dev/parent: none}}, data: {a: b}}",
    );
    eventually("the webhook is in force", async || {
        let answer = world.apply_value(&kube::api::PatchParams::apply("probe").dry_run(), &probe).await.ok()?;
        (answer.data["data"]["value"] == "mutated").then_some(())
    })
    .await;
    world.write("rules.yaml", &old(spec));
    let _engine = world.start_with_thing("{}").await;
    let child = world.uids(&["ConfigMap/a"]).await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "mutated");
    let renamed = spec.replace("first", "second");
    for (definition, sign) in [(old(&renamed), "second"), (super::new(&renamed), "new")] {
        world.write("rules.yaml", &definition);
        world.wait("ConfigMap/a", |child| child["metadata"]["annotations"].to_string().contains(sign)).await;
        world.assert_kept(&child).await;
        world.is("Thing/a", "Ready").await;
    }
}

/// Every state of a patched ConfigMap.
struct History(futures::stream::BoxStream<'static, Value>, &'static str);

impl History {
    async fn of(world: &World, target: &'static str) -> Self {
        let mut states = world.states(target);
        states.next().await;
        Self(states, target)
    }

    async fn assert_always(mut self, world: &World, value: &str) {
        let last = world.get(self.1).await["metadata"]["resourceVersion"].take();
        while let Some(state) = self.0.next().await {
            assert_eq!(state["data"]["value"], value);
            if state["metadata"]["resourceVersion"] == last {
                return;
            }
        }
    }
}

const MOVING: &str = "
    children:
      - {id: full, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: full}, data: {value: '${{ parent.spec.value }}'}}}
      - {id: password, ownership: CreateOnly, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {value: '${{ parent.spec.value }}'}}}
      - {id: gone, ownership: Once, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: gone}}}
      - {id: ran, ownership: Once, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: ran}}}
      - {id: note, ownership: Patch, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: {value: ours}}}";
const MOVED: [&str; 3] = ["ConfigMap/full", "Secret/a", "ConfigMap/ran"];

/// The giver and the taker in one file. Only the giver writes the status.
fn both(giver: &str, taker: &str) -> String {
    format!("{}---\n{}", things("$ID-giver", giver), things("$ID-taker", taker).replace("  status: {}\n", ""))
}

#[derive(Clone, Copy, Debug)]
enum Order {
    TakerFirst,
    AtOnce,
    /// By way of `onDelete: Orphan`.
    GiverFirst,
}

async fn moves(order: Order) {
    let world = World::new().await;
    world.write("rules.yaml", &both(MOVING, ""));
    world.config_map("target", "{value: theirs}").await;
    let engine = world.start_with_thing("{value: first}").await;
    world.thing("a", "{value: second}").await;
    world.is("Thing/a", "Ready").await;
    world.delete("ConfigMap/gone").await;
    world.gone("ConfigMap/gone").await;
    let (uids, target) = (world.uids(&MOVED).await, History::of(&world, "ConfigMap/target").await);
    let has = |text: &'static str| move |child: &Value| child["metadata"].to_string().contains(text);
    match order {
        Order::TakerFirst => {
            world.write("rules.yaml", &both(MOVING, MOVING));
            engine.logs("-giver, and is left alone").await;
            world.assert_kept(&uids).await;
        }
        // The taker's claims are slow to arrive.
        Order::AtOnce => world.proxy.set_rule({
            let mut refusals = 3;
            move |request| {
                let strikes = refusals > 0 && request.query.contains("taker") && describe(request) == "PATCH secrets/a";
                refusals -= usize::from(strikes);
                strikes.then_some(Fault::Refuse(500))
            }
        }),
        Order::GiverFirst => {
            world.write("rules.yaml", &both(&MOVING.replace(" object:", " onDelete: Orphan, object:"), ""));
            for child in MOVED.into_iter().chain(["ConfigMap/target"]) {
                world.wait(child, has("orphan")).await;
            }
            world.write("rules.yaml", &both("", ""));
            engine.logs_times("the files changed", 2).await;
            world.assert_kept(&uids).await;
        }
    }
    world.write("rules.yaml", &both("", MOVING));
    for child in MOVED {
        let is_takers =
            |child: &Value| child["metadata"]["labels"]["evenkeel.dev/definition"] == world.localise("$ID-taker");
        world.wait(child, |child| is_takers(child) && !has("wanted-by")(child)).await;
    }
    world.wait("ConfigMap/target", has("-taker/")).await;
    world.assert_kept(&uids).await;
    target.assert_always(&world, "ours").await;
    assert_eq!(world.get("Secret/a").await["data"]["value"], "Zmlyc3Q=");
    assert!(world.get("ConfigMap/gone").await.is_null());
    let _engine = world.restart_quietly(engine, 2).await;

    world.write("rules.yaml", &both("", &MOVING.replace("{value: ours}", "{value: edited}")));
    world.field("ConfigMap/target", "/data/value", "edited").await;
    world.delete("Thing/a").await;
    world.gone("Secret/a").await;
    world.field("ConfigMap/target", "/data/value", "theirs").await;
}

#[tokio::test]
async fn entries_move_to_a_definition_that_has_them_first() {
    moves(Order::TakerFirst).await;
}

#[tokio::test]
async fn entries_move_between_definitions_that_are_edited_at_once() {
    moves(Order::AtOnce).await;
}

#[tokio::test]
async fn entries_that_leave_as_orphans_move_to_a_definition_that_gets_them_later() {
    moves(Order::GiverFirst).await;
}

#[tokio::test]
async fn definitions_that_take_turns_at_one_name_still_get_a_new_object() {
    let entry = |mode: &str| {
        let object = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, immutable: true, data: {{mode: {mode}}}}}"
        );
        format!("\nchildren: [{{id: config, when: parent.spec.mode == '{mode}', object: {object}}}]")
    };
    let world = World::new().await;
    world.write("rules.yaml", &both(&entry("one"), ""));
    let _engine = world.start_with_thing("{mode: one}").await;
    world.write("rules.yaml", &both(&entry("one"), &entry("two").replace("parent.spec.mode == 'two'", "true")));
    world.wait("ConfigMap/a", |child| child["metadata"]["labels"].to_string().contains("wanted-by")).await;
    world.thing("a", "{mode: two}").await;
    world.field("ConfigMap/a", "/data/mode", "two").await;
}
