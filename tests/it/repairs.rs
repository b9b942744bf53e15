//! Drift that an apply alone cannot undo, because the server refuses another writer's field beside ours.

use crate::support::*;

fn one_child(options: &str, object: &str) -> String {
    format!("\nchildren: [{{id: child, readyWhen: true, {options} object: {object}}}]")
}

const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{name: web, port: 80}]}}";

fn ports(service: &Value) -> Vec<i64> {
    let ports = service["spec"]["ports"].as_array().into_iter().flatten();
    ports.filter_map(|port| port["port"].as_i64()).collect()
}

#[tokio::test]
async fn a_changed_list_key_is_put_back_and_the_items_beside_it_stay() {
    let world = World::with(&one_child("", &SERVICE.replace("80", "'${{ parent.spec.port }}'"))).await;
    let engine = world.start_with_thing("{port: 80}").await;
    let service = world.uids(&["Service/a"]).await;
    world.patch("Service/a", "{spec: {ports: [{name: web, port: 81}, {name: theirs, port: 90}]}}").await;
    world.wait("Service/a", |service| ports(service) == [80, 90]).await;
    let _engine = world.restart_quietly(engine, 1).await;

    // The port is the template's again, so it goes when the template names another.
    world.thing("a", "{port: 82}").await;
    world.is("Thing/a", "Ready").await;
    let mut found = ports(&world.get("Service/a").await);
    found.sort_unstable();
    assert_eq!(found, [82, 90]);
    world.assert_kept(&service).await;
}

#[tokio::test]
async fn swapped_members_of_unions_are_put_back_and_nothing_else_is_removed() {
    let spec = |strategy: &str, source: &str, handler: &str, env: &str| {
        format!(
            "{{replicas: 0, strategy: {strategy}, selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, \
             spec: {{volumes: [{{name: v, {source}}}], containers: [{{name: m, image: x, livenessProbe: {{{handler}}}, env: [{env}]}}]}}}}}}"
        )
    };
    let rendered =
        spec("{type: Recreate}", "emptyDir: {}", "tcpSocket: {port: 1}", "{name: A, value: '${{ parent.spec.a }}'}");
    let object = format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: a}}, spec: {rendered}}}");
    let world = World::with(&one_child("", &object)).await;
    let engine = world.start_with_thing("{a: one}").await;
    let deployment = world.uids(&["Deployment/a"]).await;

    drop(engine);
    let env = "{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B, value: theirs}";
    let handler = "exec: {command: [x]}, periodSeconds: 77";
    let swapped = spec("{type: RollingUpdate, rollingUpdate: {maxSurge: 3}}", "secret: {secretName: s}", handler, env);
    world.patch("Deployment/a", &format!("{{spec: {swapped}}}")).await;
    world.thing("a", "{a: two}").await;
    let diff = world.command(&["diff", world.rules()]).await.exits(1).stdout;
    let is_removed = |text: &str| diff.lines().any(|line| line.starts_with('-') && line.contains(text));
    assert!(is_removed("valueFrom") && !is_removed("theirs"), "{diff}");
    let engine = world.start().await;
    world.is("Thing/a", "Ready").await;

    let found = &world.get("Deployment/a").await["spec"];
    let (pod, container) = (&found["template"]["spec"], &found["template"]["spec"]["containers"][0]);
    assert_eq!(found["strategy"], json!({"type": "Recreate"}));
    assert_eq!(pod["volumes"], json!([{"name": "v", "emptyDir": {}}]));
    assert_eq!(container["env"], json!([{"name": "A", "value": "two"}, {"name": "B", "value": "theirs"}]));
    let probe = ["tcpSocket", "exec", "periodSeconds"].map(|key| &container["livenessProbe"][key]);
    assert_eq!(json!(probe), json!([{"port": 1}, null, 77]));
    world.assert_kept(&deployment).await;
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_union_of_a_crd_a_node_port_and_a_key_that_moved_are_put_back_too() {
    let world = World::with(
        "
        children:
          - {id: disk, object: {apiVersion: example.com/v1, kind: Disk, metadata: {name: a}, spec: {local: x}}}
          - {id: config, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}}
          - id: service
            object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: NodePort, ports: [{name: web, port: 80, nodePort: 30021}]}}",
    )
    .await;
    let union = "spec: {type: object, oneOf: [{required: [local]}, {required: [remote]}], \
        properties: {local: {type: string}, remote: {type: string}, note: {type: string}}}";
    world.install_crd(&crd("example.com", "Disk", ANYTHING).replace(&format!("spec: {ANYTHING}"), union)).await;
    let _engine = world.start_with_thing("{}").await;
    world.patch("Disk/a", "{spec: {local: null, remote: z, note: theirs}}").await;
    world.patch("ConfigMap/a", "{data: null, binaryData: {a: YQ==, theirs: YQ==}}").await;
    world.patch("Service/a", "{spec: {ports: [{name: other, port: 81, nodePort: 30021}]}}").await;
    world.field("Disk/a", "/spec", json!({"local": "x", "note": "theirs"})).await;
    assert_eq!(world.field("ConfigMap/a", "/data/a", "b").await["binaryData"], json!({"theirs": "YQ=="}));
    world.wait("Service/a", |service| ports(service) == [80]).await;
}

#[tokio::test]
async fn what_is_ignored_or_on_the_target_of_a_patch_is_not_removed() {
    for options in ["ignore: ['spec.ports[*].port'], adopt: true,", "ownership: Patch,"] {
        let world = World::with(&one_child(options, SERVICE)).await;
        world.apply(SERVICE).await;
        let _engine = world.start_with_thing("{}").await;
        world.patch("Service/a", "{spec: {ports: [{name: web, port: 81}]}}").await;
        assert!(world.is("Thing/a", "Stalled=True/Invalid").await.contains("after a change by rival"));
        assert_eq!(ports(&world.get("Service/a").await), [81]);
    }
}

#[tokio::test]
async fn a_template_that_is_invalid_by_itself_removes_nothing() {
    let world = World::with(&one_child("", &SERVICE.replace("80", "'${{ parent.spec.port }}'"))).await;
    let _engine = world.start_with_thing("{port: 80}").await;
    let before = world.patch("Service/a", "{spec: {ports: [{name: web, port: 80}, {name: theirs, port: 90}]}}").await;
    world.thing("a", "{port: 99999}").await;
    assert!(world.is("Thing/a", "Stalled=True/Invalid").await.contains("65535"));
    assert_eq!(world.get("Service/a").await, before);
}

#[tokio::test]
async fn repairs_are_slowed_like_any_other_fight() {
    let world = World::with(&one_child("", SERVICE)).await;
    let _engine = world.start_with_thing("{}").await;
    let swap = "{spec: {ports: [{name: web, port: 81}]}}";
    for _ in 0..5 {
        world.patch("Service/a", swap).await;
        let is_settled = |service: &Value| !service["metadata"]["managedFields"].to_string().contains("/repair");
        world.wait("Service/a", |service| ports(service) == [80] && is_settled(service)).await;
    }
    world.patch("Service/a", swap).await;
    assert!(world.is("Thing/a", "Contested").await.contains("the manager rival keeps changing spec.ports[0]"));
    assert_eq!(ports(&world.get("Service/a").await), [81]);
    assert!(!has_condition(&world.get("Thing/a").await, "Stalled"));
}

#[tokio::test]
async fn nothing_is_removed_to_make_room_in_an_object_that_would_be_too_large() {
    let config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {ours: '${{ parent.spec.text }}'}}";
    let world = World::with(&one_child("", config)).await;
    let _engine = world.start_with_thing("{text: x}").await;
    let large = "x".repeat(600_000);
    let before = world.patch("ConfigMap/a", &format!("{{data: {{theirs: {large}}}}}")).await;
    world.thing("a", &format!("{{text: {large}}}")).await;
    assert!(world.is("Thing/a", "Stalled=True/Invalid").await.contains("Too long"));
    assert!(world.get("ConfigMap/a").await == before);
}

#[tokio::test]
async fn a_rule_about_values_removes_what_displaced_ours_but_not_what_a_changed_template_is_at_odds_with() {
    let crew =
        "{apiVersion: example.com/v1, kind: Crew, metadata: {name: a}, spec: {seats: '${{ parent.spec.seats }}'}}";
    let world = World::with(&one_child("", crew)).await;
    let two_seats = "spec: {type: object, properties: {seats: {type: array, maxItems: 2, \
        x-kubernetes-list-type: set, items: {type: string}}}}";
    world.install_crd(&crd("example.com", "Crew", ANYTHING).replace(&format!("spec: {ANYTHING}"), two_seats)).await;
    let _engine = world.start_with_thing("{seats: [a, b]}").await;
    world.patch("Crew/a", "{spec: {seats: [a, theirs]}}").await;
    world.field("Crew/a", "/spec/seats", json!(["a", "b"])).await;

    world.thing("a", "{seats: [a]}").await;
    world.field("Crew/a", "/spec/seats", json!(["a"])).await;
    let before = world.patch("Crew/a", "{spec: {seats: [a, theirs]}}").await;
    world.thing("a", "{seats: [a, c]}").await;
    assert!(world.is("Thing/a", "Stalled=True/Invalid").await.contains("Too many"));
    assert_eq!(world.get("Crew/a").await, before);
}
