//! Behaviour of the API server that breaks naive operators.

use crate::support::*;

/// A definition whose children are the objects in its parent's spec.
fn passthrough(kinds: &[(&str, &str)]) -> String {
    let entries = kinds.iter().map(|(api_version, kind)| {
        format!("  - {{id: {kind}, forEach: 'parent.spec.{kind} | default([])', readyWhen: true, object: {{apiVersion: {api_version}, kind: {kind}, $merge: item}}}}\n")
    });
    format!("\nchildren:\n{}", entries.collect::<String>())
}

const KINDS: [(&str, &str); 11] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
    ("networking.k8s.io/v1", "NetworkPolicy"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("tests.io/v1", "Gadget"),
];

fn deployment(spec: &str, container: &str) -> String {
    format!(
        "Deployment: [{{metadata: {{name: app}}, spec: {{replicas: 0, {spec} selector: {{matchLabels: {{a: b}}}}, template: \
         {{metadata: {{labels: {{a: b}}, creationTimestamp: null}}, spec: {{hostNetwork: false, nodeSelector: {{}}, tolerations: [], \
         containers: [{{name: main, image: x, {container}}}]}}}}}}}}]"
    )
}

async fn start(spec: &str) -> (World, Engine) {
    let world = World::with(&passthrough(&KINDS)).await;
    let engine = world.start().await;
    world.thing("a", spec).await;
    world.is("Thing/a", "Ready").await;
    (world, engine)
}

#[tokio::test]
async fn what_the_server_normalises_is_no_difference() {
    let app = deployment(
        "paused: false, minReadySeconds: 0,",
        "args: [], env: [{name: A, value: ''}, {name: B, value: 7}], volumeMounts: [], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], \
         resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {}}",
    );
    let (world, engine) = start(&format!("{{{app},
        ConfigMap: [{{metadata: {{name: empty, labels: {{}}, finalizers: []}}, data: {{}}}}, {{metadata: {{name: text}}, data: {{a: TEXT, b: true}}}}],
        Secret: [{{metadata: {{name: s}}, stringData: {{a: 424242, empty: ''}}}}],
        Service: [{{metadata: {{name: dns}}, spec: {{clusterIP: '', ports: [{{name: t, port: 53}}, {{name: u, port: 53, protocol: UDP}}]}}, status: {{loadBalancer: {{}}}}}}],
        StatefulSet: [{{metadata: {{name: db}}, spec: {{replicas: 0, selector: {{matchLabels: {{a: c}}}}, template: {{metadata: {{labels: {{a: c}}}}, spec: {{containers: [{{name: m, image: x}}]}}}},
            volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 0.5Gi}}}}}}}}]}}}}],
        NetworkPolicy: [{{metadata: {{name: deny}}, spec: {{podSelector: {{matchLabels: {{}}}}, ingress: [], egress: [{{to: [], ports: [{{port: 1}}]}}]}}}}],
        ClusterRole: [{{metadata: {{name: $ID}}, rules: [], aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}}}]}}}}],
        RoleBinding: [{{metadata: {{name: b}}, roleRef: {{kind: Role, name: r}}, subjects: [{{kind: User, name: u}}]}}, {{metadata: {{name: c}}, roleRef: {{kind: Role, name: r}}, subjects: []}}],
        ValidatingWebhookConfiguration: [{{metadata: {{name: $ID}}, webhooks: [{{name: a.tests.io, sideEffects: None, admissionReviewVersions: [v1], matchConditions: [],
            namespaceSelector: {{matchLabels: {{}}}}, clientConfig: {{caBundle: '', service: {{namespace: a, name: b}}}}, rules: [{{apiGroups: [none.tests.io], apiVersions: [v1], resources: [x], operations: [CREATE]}}]}}]}}],
        Gadget: [{{metadata: {{name: g, annotations: {{}}}}, spec: {{float: 1.0, map: {{}}, list: []}}}}]}}")).await;
    assert_eq!(world.take_writes().await.len(), 1 + 12 + 1);
    world
        .patch(
            "Thing/a",
            r#"{spec: {ConfigMap: [{metadata: {name: text}, data: {a: "\u0085\u2028\u007f <&> 😀", b: true}}]}}"#,
        )
        .await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("ConfigMap/text").await["data"], json!({"a": "\u{85}\u{2028}\u{7f} <&> 😀", "b": "true"}));
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn drift_that_leaves_ownership_unchanged_or_hides_in_an_empty_value_is_repaired() {
    let app = deployment("", "env: [{name: A, value: a}, {name: B, value: b}]");
    let (world, _engine) = start(&format!("{{{app}, Secret: [{{metadata: {{name: s}}, stringData: {{a: one}}}}], Gadget: [{{metadata: {{name: g}}, spec: {{image: {{tag: one}}}}}}],
        Service: [{{metadata: {{name: s}}, spec: {{selector: {{a: b}}, ports: [{{port: 1}}]}}}}],
        NetworkPolicy: [{{metadata: {{name: deny}}, spec: {{podSelector: {{}}, ingress: []}}}}]}}")).await;
    world.apply_as("rival", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: two}}").await;
    world.field("Secret/s", "/data/a", "b25l").await;
    for edit in ["two", "null"] {
        world.patch("Gadget/g", &format!("{{spec: {{image: {{tag: {edit}}}}}}}")).await;
        world.field("Gadget/g", "/spec/image/tag", "one").await;
    }
    world.patch("NetworkPolicy/deny", "{spec: {ingress: [{}]}}").await;
    world.field("NetworkPolicy/deny", "/spec/ingress", Value::Null).await;
    world.patch("NetworkPolicy/deny", "{spec: {podSelector: {matchLabels: {only: some}}}}").await;
    world.field("NetworkPolicy/deny", "/spec/podSelector", json!({})).await;
    world.patch("Service/s", "{spec: {selector: {extra: key}}}").await;
    world.field("Service/s", "/spec/selector", json!({"a": "b"})).await;
    let reordered = "[{name: B, value: b}, {name: THEIRS, value: t}, {name: A, value: a}]";
    world
        .patch(
            "Deployment/app",
            &format!("{{spec: {{template: {{spec: {{containers: [{{name: main, image: x, env: {reordered}}}]}}}}}}}}"),
        )
        .await;
    world
        .wait("Deployment/app", |app| {
            let names: Vec<_> = app["spec"]["template"]["spec"]["containers"][0]["env"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["name"].as_str().unwrap())
                .collect();
            names.len() == 3 && names.iter().position(|name| *name == "A") < names.iter().position(|name| *name == "B")
        })
        .await;
    assert!(world.take_writes().await.len() < 20);
}

#[tokio::test]
async fn changes_that_a_plain_apply_cannot_make_still_land() {
    let service =
        |kind: &str| format!("Service: [{{metadata: {{name: s}}, spec: {{type: {kind}, ports: [{{port: 1}}]}}}}]");
    let before = [deployment("", "livenessProbe: {httpGet: {port: 1}}"), service("NodePort")].join(", ");
    let (world, engine) = start(&format!("{{{before}, Secret: [{{metadata: {{name: s}}, stringData: {{a: a, b: b}}}}], Gadget: [{{metadata: {{name: g}}, spec: {{map: {{k: v}}}}}}]}}")).await;
    let after =
        [deployment("strategy: {type: Recreate},", "livenessProbe: {tcpSocket: {port: 1}}"), service("ClusterIP")]
            .join(", ");
    world.thing("a", &format!("{{{after}, Secret: [{{metadata: {{name: s}}, stringData: {{a: a}}}}], Gadget: [{{metadata: {{name: g}}, spec: {{map: {{}}}}}}]}}")).await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("Deployment/app").await["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(world.get("Service/s").await["spec"]["type"], "ClusterIP");
    assert_eq!(world.get("Secret/s").await["data"], json!({"a": "YQ=="}));
    assert_eq!(world.get("Gadget/g").await["spec"], json!({"map": {}}));
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_refusal_is_named_for_what_it_is() {
    let (world, _engine) = start("{}").await;
    let job = |image: &str| {
        format!(
            "{{Job: [{{metadata: {{name: j}}, spec: {{suspend: true, template: {{spec: {{restartPolicy: Never, containers: [{{name: m, image: {image}}}]}}}}}}}}]}}"
        )
    };
    for (spec, expected, text) in [
        (format!("{{{}}}", deployment("", "env: [{name: A}, {name: A}]")), "Stalled=True/Invalid", "duplicate entries"),
        (format!("{{{}}}", deployment("replicaz: 1,", "")), "Stalled=True/Invalid", "replicaz"),
        (format!("{{{}}}", deployment("", "resources: {limits: {cpu: lots}}")), "Stalled=True/Invalid", "quantities"),
        (job("one"), "Ready", ""),
        (job("two"), "Stalled=True/Immutable", "spec.template: field is immutable"),
    ] {
        world.thing("a", &spec).await;
        let message = world.is("Thing/a", expected).await;
        assert!(message.contains(text) && message.len() < 400, "{message}");
    }
}

#[tokio::test]
async fn a_missing_or_terminating_namespace_is_waited_out() {
    let world = World::with(
        "\nchildren: [{id: far, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: x, namespace: $ID-far}}}]",
    )
    .await;
    let _engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Reconciled=False/NamespaceMissing").await;
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-far, finalizers: [tests.io/hold]}}").await;
    world.is("Thing/a", "Ready").await;
    world.delete("Namespace/$ID-far").await;
    world.is("Thing/a", "Reconciled=False/NamespaceTerminating").await;
}

#[tokio::test]
async fn a_parent_without_a_status_subresource_settles_too() {
    let world = World::new().await;
    world.install_crd(&crd("example.com", "Flat", ANYTHING).replace("subresources: {status: {}},", "")).await;
    world.write(
        "rules.yaml",
        &things("$ID", ONE_CHILD).replace("tests.io/v1, kind: Thing", "example.com/v1, kind: Flat"),
    );
    world.apply("{apiVersion: example.com/v1, kind: Flat, metadata: {name: a}, spec: {value: 1}}").await;
    let _engine = world.start().await;
    world.is("Flat/a", "Ready").await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/a", "PATCH flats/a"]);
}

#[tokio::test]
async fn a_stale_parent_is_never_brought_back_nor_confused_with_its_successor() {
    let world = World::with(&format!("{ONE_CHILD}\n        dependsOn: [first]\n      - {{id: first, when: false, object: {{apiVersion: v1, kind: Secret, metadata: {{name: x}}}}}}")).await;
    let _engine = world.start().await;
    world.proxy.set_lag("things", std::time::Duration::from_secs(2));
    world.thing("gone", "{value: 1}").await;
    world.delete("Thing/gone").await;
    world.thing("again", "{value: 1}").await;
    world.delete("Thing/again").await;
    world.thing("again", "{value: 2}").await;
    world.is("Thing/again", "Ready").await;
    assert_eq!(world.get("ConfigMap/again").await["data"]["value"], "2");
    assert!(world.get("Thing/gone").await.is_null() && world.get("ConfigMap/gone").await.is_null());
}

#[tokio::test]
async fn what_a_webhook_rewrites_stamps_or_strips_causes_no_loop() {
    let world = World::with(&passthrough(&KINDS[..1])).await;
    let client = webhook::serve(|object| {
        let mut patch = json!([
            {"op": "add", "path": "/data/rewritten", "value": "by the webhook"},
            {"op": "add", "path": "/data/stamp", "value": fastrand::u64(..).to_string()},
        ]);
        let doomed = [
            ("/data/removed", true),
            ("/metadata/annotations/evenkeel.dev~1hash", object["metadata"]["name"] == "stripped"),
        ];
        let doomed = doomed.into_iter().filter(|(path, applies)| *applies && object.pointer(path).is_some());
        patch.as_array_mut().unwrap().extend(doomed.map(|(path, _)| json!({"op": "remove", "path": path})));
        patch
    });
    world.apply(&format!("{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: $ID}}, webhooks: [{{
        name: a.tests.io, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {client}, timeoutSeconds: 30,
        namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $ID}}}},
        objectSelector: {{matchExpressions: [{{key: evenkeel.dev/parent, operator: Exists}}]}},
        rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}}]}}]}}")).await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: probe, labels: {evenkeel.dev/parent: none}}, data: {a: b}}").await;
    eventually("the webhook is in force", async || {
        world.patch("ConfigMap/probe", "{data: {a: c}}").await["data"]["stamp"].is_string().then_some(())
    })
    .await;

    let engine = world.start().await;
    let child = |name: &str| {
        format!("{{ConfigMap: [{{metadata: {{name: {name}}}, data: {{rewritten: ours, removed: ours}}}}]}}")
    };
    world.thing("a", &child("a")).await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["rewritten"], "by the webhook");
    assert_eq!(world.take_writes().await, ["PATCH configmaps/a", "PATCH things/a/status"]);
    let _engine = world.restart_quietly(engine, 1).await;

    world.thing("b", &child("stripped")).await;
    world.is("Thing/b", "Ready").await;
    world.patch("Thing/b", "{metadata: {labels: {another: pass}}}").await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/stripped", "PATCH things/b/status"]);
}

#[tokio::test]
async fn foreground_deletion_gets_no_child_made_again_and_a_controlled_object_is_not_adopted() {
    let world = World::with(&format!("{ONE_CHILD}\n        adopt: true")).await;
    let _engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    let owner = world.patch("Thing/a", "{metadata: {finalizers: [tests.io/hold]}}").await["metadata"]["uid"].take();
    let reference = format!("{{apiVersion: tests.io/v1, kind: Thing, name: a, uid: {owner}, controller: true}}");
    world
        .apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: b, ownerReferences: [{reference}]}}}}"))
        .await;
    world.thing("b", "{value: 1}").await;
    assert!(world.is("Thing/b", "Reconciled=False/NotOwned").await.contains("is controlled by Thing a"));
    world.delete("Thing/b").await;
    world.take_writes().await;

    world.proxy.set_lag("things", std::time::Duration::from_secs(3));
    world.try_delete("Thing/a", &kube::api::DeleteParams::foreground()).await.unwrap();
    // The collector may take its finalizer off the parent before it looks at a child that does not block the deletion.
    // It then leaves the child for as long as the parent is held, so the test does its part.
    world.try_delete("ConfigMap/a", &kube::api::DeleteParams::background()).await.ok();
    world.gone("ConfigMap/a").await;
    world.requests_until(|requests| requests.iter().any(|request| describe(request) == "GET things/a")).await;
    assert!(world.take_writes().await.iter().all(|write| write != "PATCH configmaps/a"));
}
