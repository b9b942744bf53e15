//! What the server keeps, or ignores, although it accepts the apply.

use crate::support::*;

/// A spec in which each parent's own spec is that of its Service.
fn services(keys: &str) -> String {
    format!(
        "\nchildren:\n  - {{id: service, {keys}, object: {{apiVersion: v1, kind: Service, metadata: {{name: $NAME}}, \
         spec: {{$merge: parent.spec, selector: {{app: a}}, ports: [{{port: 80}}]}}}}}}"
    )
}

const PLAIN: &str = "{type: ClusterIP}";
const HEADLESS: &str = "{type: ClusterIP, clusterIP: None}";

#[tokio::test]
async fn a_service_that_stays_headless_is_reported_until_someone_decides() {
    let world = World::with(&services("adopt: false")).await;
    let engine = world.start().await;
    let edits = [("a", HEADLESS, PLAIN), ("b", HEADLESS, "{type: ClusterIP, clusterIP: ''}"), ("c", PLAIN, HEADLESS)];
    for (name, before, after) in edits {
        world.thing(name, before).await;
        world.is(&format!("Thing/{name}"), "Ready").await;
        world.thing(name, after).await;
        let message = world.is(&format!("Thing/{name}"), "Stalled=True/Immutable").await;
        assert!(message.contains("spec.clusterIP") && message.contains("`onImmutable: Recreate` would"), "{message}");
    }
    world.thing("c", PLAIN).await;
    world.is("Thing/c", "Ready").await;
    let _engine = world.restart_quietly(engine, 3).await;
    assert!(world.command(&["diff", world.rules()]).await.exits(2).stderr.contains("cannot be given an address"));
    // The engine does not read a hidden file.
    world.write(".edit", &things("$ID", &services("onImmutable: Recreate")));
    let replaced = world.command(&["diff", &format!("{}/.edit", world.rules())]).await.exits(1).stdout;
    assert_eq!(replaced.matches("DELETE AND CREATE").count(), 2, "{replaced}");

    world.delete("Service/b").await;
    world.is("Thing/b", "Ready").await;
    assert_ne!(world.get("Service/b").await["spec"]["clusterIP"], "None");
    world.define(&services("ignore: [spec.clusterIP]"));
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("Service/a").await["spec"]["clusterIP"], "None");
}

#[tokio::test]
async fn a_headless_service_is_replaced_only_for_that_very_edit() {
    let world = World::with(&services("adopt: true, onImmutable: Recreate")).await;
    for name in ["adopted", "empty"] {
        let spec = "{clusterIP: None, selector: {app: a}}";
        let service = format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {spec}}}");
        world.apply_as("helm", &service).await;
    }
    let _engine = world.start().await;
    let (ready, stalled) = ("Ready", "Stalled=True/Immutable");
    for (name, before, after, verdict, is_replaced) in [
        ("dropped", HEADLESS, PLAIN, ready, true),
        ("both", "{type: ClusterIP, clusterIP: None, clusterIPs: [None]}", PLAIN, ready, true),
        ("added", PLAIN, HEADLESS, ready, true),
        ("more", HEADLESS, "{type: NodePort}", stalled, false),
        ("external", HEADLESS, "{type: ExternalName, externalName: a.b}", ready, false),
        ("adopted", PLAIN, "{sessionAffinity: ClientIP}", ready, false),
        (
            "empty",
            "{type: ClusterIP, clusterIP: ''}",
            "{type: ClusterIP, clusterIP: '', sessionAffinity: ClientIP}",
            ready,
            false,
        ),
        ("fixed", "{type: ClusterIP, clusterIP: 10.96.0.41}", PLAIN, ready, false),
    ] {
        let (parent, child) = (format!("Thing/{name}"), format!("Service/{name}"));
        world.thing(name, before).await;
        world.is(&parent, "Ready").await;
        let old = world.get(&child).await;
        world.thing(name, after).await;
        world.is(&parent, verdict).await;
        let new = world.get(&child).await;
        assert_eq!(old["metadata"]["uid"] != new["metadata"]["uid"], is_replaced, "{name}");
    }
}

#[tokio::test]
async fn a_dropped_service_account_or_family_policy_goes() {
    let pods = "{id: pods, readyWhen: true, object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: \
        {replicas: 0, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, \
        spec: {$merge: parent.spec.pod, containers: [{name: app, image: app}]}}}}}";
    let service = services("adopt: false").replace("parent.spec", "parent.spec.service");
    let world = World::with(&format!("{service}\n  - {pods}")).await;
    let engine =
        world.start_with_thing("{pod: {serviceAccountName: admin}, service: {ipFamilyPolicy: PreferDualStack}}").await;
    for (pod, account) in [
        ("{}", Value::Null),
        ("{serviceAccount: one}", json!("one")),
        ("{serviceAccount: two}", json!("two")),
        ("{serviceAccount: two, hostname: b}", json!("two")),
        ("{}", Value::Null),
        ("{serviceAccountName: default}", json!("default")),
        ("{}", json!("default")),
    ] {
        world.thing("a", &format!("{{pod: {pod}, service: {{}}}}")).await;
        world.is("Thing/a", "Ready").await;
        assert_eq!(world.get("Deployment/a").await["spec"]["template"]["spec"]["serviceAccountName"], account, "{pod}");
    }
    assert_eq!(world.get("Service/a").await["spec"]["ipFamilyPolicy"], "SingleStack");
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_status_that_a_patch_only_copies_is_reported_and_stops_nothing() {
    let patch = |id: &str, kind: &str| {
        format!(
            "{{id: {id}, ownership: Patch, when: parent.spec.wanted, readyWhen: true, object: {{{kind}, \
             metadata: {{name: theirs}}, spec: {{{id}: 1}}, $merge: \"dict(status=dict(seen=1))\"}}}}"
        )
    };
    let (gadget, plain) = ("apiVersion: tests.io/v1, kind: Gadget", "apiVersion: example.com/v1, kind: Plain");
    let full = format!("{{id: full, object: {{{gadget}, metadata: {{name: ours}}, status: {{seen: 1}}}}}}");
    let (children, last) = ([patch("one", gadget), patch("two", plain), full].join(", "), patch("last", gadget));
    let last = last.replace("when: parent.spec.wanted, ", "");
    let world = World::with(&format!("\nchildren: [{children}]\nbeforeDelete: [{last}]")).await;
    world.install_crd(&crd("example.com", "Plain", ANYTHING).replace("subresources: {status: {}}, ", "")).await;
    for kind in [gadget, plain] {
        world.apply(&format!("{{{kind}, metadata: {{name: theirs}}, spec: {{own: 1}}}}")).await;
    }
    assert!(!run(&["rbac", world.rules()]).await.exits(0).stdout.contains("gadgets/status"));
    let _engine = world.start().await;
    world.thing("a", "{wanted: true}").await;
    let expected = "child one: the `status` of Gadget $ID/theirs is not written, since it comes only from `$merge` \
        (write the key `status` out, or leave it out with `omit`)";
    assert_eq!(world.is("Thing/a", "Stalled=True/Invalid").await, world.localise(expected));
    assert_eq!(world.get("Gadget/theirs").await["spec"]["one"], 1);
    assert_eq!(world.get("Plain/theirs").await["status"]["seen"], 1);
    world.patch("Gadget/theirs", "{status: {seen: 1}}").await;
    world.is("Thing/a", "Ready").await;
    world.patch("Gadget/theirs", "{status: {seen: 2}}").await;
    world.is("Thing/a", "Stalled").await;

    world.thing("a", "{wanted: false}").await;
    world.field("Gadget/theirs", "/spec", json!({"own": 1})).await;
    world.is("Thing/a", "Ready").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
}
