//! Takes over objects that are set up as Kyverno leaves them: made by a plain create, with its labels.

use super::{import, kyverno::policy, managers};
use crate::support::*;

/// For a Policy with these rules in the test's namespace.
async fn write_imported(world: &World, rules: &[&str]) {
    let source = policy(rules[0]).replace("ClusterPolicy", "Policy").replace("{name: p}", "{name: p, namespace: $ID}");
    let others = rules[1..].iter().enumerate().map(|(at, rule)| format!("  - {{name: r{at}, {rule}}}\n"));
    let source = source + &others.collect::<Vec<_>>().concat();
    world.write("rules.yaml", &import(&world.localise(&source)).await.exits(0).stdout);
}

/// With the definition for a rule that gives each Thing with the label `wanted` a ConfigMap.
async fn installation(synchronize: bool) -> World {
    let world = World::new().await;
    let resources = "kinds: [tests.io/v1/Thing], selector: {matchLabels: {wanted: 'yes'}}";
    let target = "apiVersion: v1, kind: ConfigMap, name: '{{request.name}}', namespace: '{{request.namespace}}'";
    let rule = format!(
        "match: {{resources: {{{resources}}}}}, generate: {{synchronize: {synchronize}, {target}, data: {{data: {{a: b}}}}}}"
    );
    write_imported(&world, &[&rule]).await;
    for name in ["a", "b"] {
        world
            .apply(&format!(
                "{{apiVersion: tests.io/v1, kind: Thing, metadata: {{name: {name}, labels: {{wanted: 'yes'}}}}}}"
            ))
            .await;
    }
    let uid = &world.get("Thing/a").await["metadata"]["uid"];
    let labels = json!({
        "app.kubernetes.io/managed-by": "kyverno", "generate.kyverno.io/policy-name": "p", "generate.kyverno.io/trigger-uid": uid,
    });
    let maps = kube::Api::<k8s_openapi::api::core::v1::ConfigMap>::namespaced(world.kube.clone(), &world.id);
    let parameters =
        kube::api::PostParams { field_manager: Some("background-controller".into()), ..Default::default() };
    // The second is where the child of `b` belongs, but was made for `a`.
    for name in ["a", "b"] {
        let map = json!({"metadata": {"name": name, "labels": labels}, "data": {"a": "b", "old": "x"}});
        maps.create(&parameters, &serde_json::from_value(map).unwrap()).await.unwrap();
    }
    world.patch("ConfigMap/a", "{data: {theirs: kept}}").await;
    world
}

fn is_taken_over(map: &Value) -> bool {
    let labels = &map["metadata"]["labels"];
    labels["evenkeel.dev/parent"].is_string() && !labels.to_string().contains("kyverno")
}

#[tokio::test]
async fn a_synchronised_object_is_adopted_with_its_fields_and_goes_when_the_trigger_stops_matching() {
    let world = installation(true).await;
    let uids = world.uids(&["ConfigMap/a", "ConfigMap/b"]).await;
    let engine = world.start().await;
    let map = world.wait("ConfigMap/a", is_taken_over).await;
    assert_eq!(map["data"], json!({"a": "b", "theirs": "kept"}));
    assert!(!managers(&map).contains(&"background-controller"), "{map:#}");
    world.assert_kept(&uids).await;
    let _engine = world.restart_quietly(engine, 2).await;

    for name in ["Thing/a", "Thing/b"] {
        world.patch(name, "{metadata: {labels: {wanted: null}}}").await;
    }
    world.gone("ConfigMap/a").await;
    world.assert_kept(&uids[1..]).await;
    assert_eq!(managers(&world.get("ConfigMap/b").await), ["background-controller"]);
}

#[tokio::test]
async fn an_object_without_synchronize_keeps_its_content_and_outlives_its_trigger() {
    let world = installation(false).await;
    let uids = world.uids(&["ConfigMap/a"]).await;
    let _engine = world.start().await;
    let map = world.wait("ConfigMap/a", is_taken_over).await;
    assert_eq!(map["data"], json!({"a": "b", "old": "x", "theirs": "kept"}));
    assert_eq!(map["metadata"]["ownerReferences"], Value::Null);
    world.patch("Thing/a", "{metadata: {labels: {wanted: null}}}").await;
    world.quiet().await;
    world.delete("Thing/a").await;
    world.assert_kept(&uids).await;
}

const WANTED_THINGS: &str =
    "match: {resources: {kinds: [tests.io/v1/Thing], selector: {matchLabels: {wanted: 'yes'}}}}";
const THING: &str = "{apiVersion: tests.io/v1, kind: Thing, metadata: {name: a, labels: {wanted: 'yes'}}}";
const SETTINGS: &str = "context: [{name: cfg, configMap: {namespace: $ID, name: cfg}}]";

#[tokio::test]
async fn only_a_change_of_the_trigger_deletes_what_a_precondition_let_through() {
    let world = World::new().await;
    let test = "preconditions: [{key: '{{cfg.data.open}}', operator: Equals, value: 'yes'}]";
    let generate = "generate: {synchronize: true, apiVersion: v1, kind: Secret, name: out, namespace: $ID, data: {}}";
    write_imported(&world, &[&format!("{WANTED_THINGS}, {SETTINGS}, {test}, {generate}")]).await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: cfg}, data: {open: 'yes'}}").await;
    world.apply(THING).await;
    let _engine = world.start().await;
    let uids = world.uids(&["Secret/out"]).await;
    world.patch("ConfigMap/cfg", "{data: {open: 'no'}}").await;
    world.assert_kept(&uids).await;
    world.patch("Thing/a", "{metadata: {labels: {wanted: null}}}").await;
    world.gone("Secret/out").await;
}

#[tokio::test]
async fn an_object_goes_from_one_rule_to_the_other_that_applies_and_stays_while_none_does() {
    let world = World::new().await;
    let rule = |tier| {
        let test = format!("preconditions: [{{key: '{{{{cfg.data.tier}}}}', operator: Equals, value: {tier}}}]");
        let target =
            format!("apiVersion: v1, kind: ConfigMap, name: out, namespace: $ID, data: {{data: {{a: {tier}}}}}");
        format!("{WANTED_THINGS}, {SETTINGS}, {test}, generate: {{synchronize: true, {target}}}")
    };
    write_imported(&world, &[&rule("gold"), &rule("basic")]).await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: cfg}, data: {tier: gold}}").await;
    world.apply(THING).await;
    let _engine = world.start().await;
    let uids = world.uids(&["ConfigMap/out"]).await;
    for (tier, content) in [("basic", "basic"), ("other", "basic"), ("gold", "gold")] {
        world.patch("ConfigMap/cfg", &format!("{{data: {{tier: {tier}}}}}")).await;
        world.field("ConfigMap/out", "/data/a", content).await;
        world.assert_kept(&uids).await;
    }
}

#[tokio::test]
async fn copies_stay_as_they_are_while_that_which_chooses_their_sources_is_missing() {
    let world = World::new().await;
    let tier = "\"{{ cfg.data.tier || 'basic' }}\"";
    let rule =
        |how: String| format!("{WANTED_THINGS}, {SETTINGS}, generate: {{synchronize: true, namespace: $ID, {how}}}");
    let one = rule(format!("apiVersion: v1, kind: Secret, name: copy, clone: {{namespace: $ID, name: {tier}}}"));
    let each = "{list: 'golden.items[].metadata.name', apiVersion: v1, kind: ServiceAccount, name: 'of-{{element}}', \
        namespace: $ID, data: {}}";
    let url = "/api/v1/namespaces/$ID/secrets?labelSelector=tier={{ cfg.data.tier || 'basic' }}";
    let context = SETTINGS.replace(']', &format!(", {{name: golden, apiCall: {{urlPath: \"{url}\"}}}}]"));
    let many = format!("{WANTED_THINGS}, {context}, generate: {{synchronize: true, foreach: [{each}]}}");
    write_imported(&world, &[&one, &many]).await;
    for object in [
        "kind: ConfigMap, metadata: {name: cfg}, data: {tier: gold}",
        "kind: Secret, metadata: {name: gold, labels: {tier: gold}}, data: {a: YQ==}",
        "kind: Secret, metadata: {name: basic}, data: {a: Yg==}",
    ] {
        world.apply(&format!("{{apiVersion: v1, {object}}}")).await;
    }
    world.apply(THING).await;
    let _engine = world.start().await;
    let uids = world.uids(&["Secret/copy", "ServiceAccount/of-gold"]).await;
    world.delete("ConfigMap/cfg").await;
    world.assert_kept(&uids).await;
    assert_eq!(world.get("Secret/copy").await["data"]["a"], "YQ==");
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: cfg}}").await;
    world.wait("Secret/copy", |copy| copy["data"]["a"] == "Yg==").await;
    world.gone("ServiceAccount/of-gold").await;
}

#[tokio::test]
async fn what_a_policy_generates_does_not_trigger_it() {
    let world = World::new().await;
    let target = "apiVersion: v1, kind: ConfigMap, name: '{{request.name}}-bak', namespace: $ID, data: {}";
    let rule = format!(
        "match: {{resources: {{kinds: [ConfigMap], names: ['a*']}}}}, generate: {{synchronize: true, {target}}}"
    );
    write_imported(&world, &[&rule]).await;
    for metadata in ["name: a", "name: a-old, labels: {generate.kyverno.io/policy-name: p}"] {
        world.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{{metadata}}}}}")).await;
    }
    let _engine = world.start().await;
    world.exists("ConfigMap/a-bak").await;
    world.quiet().await;
    world.gone("ConfigMap/a-bak-bak").await;
    world.gone("ConfigMap/a-old-bak").await;
}
