//! What keeps the cost of a large cluster down. The figures are the benchmark's.

use crate::support::*;

#[tokio::test]
async fn only_a_field_that_was_read_wakes_the_parent() {
    let world = World::with(
        "
        inputs:
          - {id: named, apiVersion: v1, kind: ConfigMap, name: named}
          - {id: listed, apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {role: source}}}
        vars: {sources: '${{ inputs.listed }}'}
        children:
          - id: config
            object:
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: $NAME}
              data:
                chosen: ${{ inputs.named.data[inputs.named.data.choice] | default('nothing') }}
                hosts: ${{ vars.sources | map(attribute='data.host') | join(',') }}",
    )
    .await;
    world.config_map("named", "{choice: x, x: one, z: two}").await;
    for (name, role) in [("first", "source"), ("second", "none")] {
        world.config_map(name, &format!("{{host: {name}}}")).await;
        world.patch(&format!("ConfigMap/{name}"), &format!("{{metadata: {{labels: {{role: {role}}}}}}}")).await;
    }
    // Other tests' Things would cost passes too.
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Ready").await;
    world.quiet().await;
    let passes = engine.metric("evenkeel_reconciles_total", |_| true).await;
    world.patch("ConfigMap/named", "{data: {z: unread}}").await;
    world.patch("ConfigMap/first", "{data: {note: unread}, metadata: {labels: {other: unread}}}").await;
    world.quiet().await;
    assert_eq!(engine.metric("evenkeel_reconciles_total", |_| true).await, passes);

    for (input, patch, key, value) in [
        ("named", "{data: {choice: z}}", "chosen", "unread"),
        ("named", "{data: {z: null}}", "chosen", "nothing"),
        ("named", "{data: {z: back}}", "chosen", "back"),
        ("first", "{data: {host: moved}}", "hosts", "moved"),
        ("second", "{metadata: {labels: {role: source}}}", "hosts", "moved,second"),
        ("first", "{metadata: {labels: {role: none}}}", "hosts", "second"),
    ] {
        world.patch(&format!("ConfigMap/{input}"), patch).await;
        world.field("ConfigMap/a", &format!("/data/{key}"), value).await;
    }
}

#[tokio::test]
async fn a_page_of_large_objects_is_asked_for_again_in_parts() {
    let world = World::new().await;
    world.install_crd(&crd("example.com", "Bulk", ANYTHING)).await;
    for number in 0..14 {
        let (metadata, spec) =
            (json!({"name": format!("b{number}")}), json!({"value": "v", "bulk": "x".repeat(1 << 20)}));
        let bulk =
            json!({"apiVersion": world.localise("example.com/v1"), "kind": "Bulk", "metadata": metadata, "spec": spec});
        world.apply_value(&kube::api::PatchParams::apply("test"), &bulk).await.unwrap();
    }
    let rules = things("$ID", ONE_CHILD).replace("tests.io/v1, kind: Thing", "example.com/v1, kind: Bulk");
    world.write("rules.yaml", &rules.replace("  status: {}\n", ""));
    let engine = world.start().await;
    engine.metric("evenkeel_parents ready", |count| count == 14.0).await;
    let requests = world.take_requests();
    let lists = requests.iter().filter(|request| request.path.ends_with("/bulks"));
    let limits: Vec<_> =
        lists.filter_map(|list| list.query.split('&').find_map(|pair| pair.strip_prefix("limit="))).collect();
    assert_eq!(limits, ["500", "63", "8", "8"]);
}
