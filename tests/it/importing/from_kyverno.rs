//! Takes over objects that are set up as Kyverno leaves them: made by a plain create, with its labels.

use super::{import, kyverno::policy, managers};
use crate::support::*;

/// With the definition for a rule that gives each Thing with the label `wanted` a ConfigMap.
async fn installation(synchronize: bool) -> World {
    let world = World::new().await;
    let resources = "kinds: [tests.io/v1/Thing], selector: {matchLabels: {wanted: 'yes'}}";
    let target = "apiVersion: v1, kind: ConfigMap, name: '{{request.name}}', namespace: '{{request.namespace}}'";
    let rule = format!(
        "match: {{resources: {{{resources}}}}}, generate: {{synchronize: {synchronize}, {target}, data: {{data: {{a: b}}}}}}"
    );
    let source = policy(&rule).replace("ClusterPolicy", "Policy").replace("{name: p}", "{name: p, namespace: $ID}");
    world.write("rules.yaml", &import(&world.localise(&source)).await.exits(0).stdout);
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
