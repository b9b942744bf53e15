//! What reaches a child, and that it causes no write afterwards.

use crate::support::*;

const PASSED_ON: &str = "
    children:
      - id: gadget
        object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: $NAME}, spec: '${{ parent.spec }}'}";

#[tokio::test]
async fn numbers_arrive_with_every_digit() {
    let world = World::with(PASSED_ON).await;
    let spec = "{list: [0.1, 51.248178375505404, 0.9762511659324217, 1.0715660391465826e-75, 6.02214076e23, 9007199254740993, 1e19]}";
    let engine = world.start_with_thing(spec).await;
    let (sent, found) = (world.get("Thing/a").await["spec"].take(), world.get("Gadget/a").await["spec"].take());
    assert_eq!((&found, &found["list"][1]), (&sent, &json!(51.248178375505404)));
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn wrapped_base64_and_other_spellings_of_a_quantity_are_no_difference() {
    let world = World::with(
        "
        children:
          - {id: secret, object: {apiVersion: v1, kind: Secret, metadata: {name: a}, data: '${{ parent.spec }}'}}
          - {id: config, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, binaryData: '${{ parent.spec }}'}}
          - {id: patch, ownership: Patch, object: {apiVersion: v1, kind: Secret, metadata: {name: theirs}, data: '${{ parent.spec }}'}}
          - {id: quota, object: {apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {requests.storage: 4.1M}}}}
          - id: hook
            object:
              apiVersion: admissionregistration.k8s.io/v1
              kind: ValidatingWebhookConfiguration
              metadata: {name: $ID}
              webhooks:
                - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1],
                   clientConfig: {service: {namespace: $ID, name: none}, caBundle: '${{ parent.spec.wrapped }}'}}",
    )
    .await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: theirs}, data: {wrapped: b2xk}}").await;
    let engine = world.start_with_thing(r#"{wrapped: "YWJj\r\nZGVm\n", spare: YR==, empty: "\n"}"#).await;
    assert_eq!(world.get("Secret/a").await["data"], json!({"wrapped": "YWJjZGVm", "spare": "YQ==", "empty": ""}));

    // A field that we no longer own is compared by value, as after a restore from a backup.
    drop(engine);
    let hook = "ValidatingWebhookConfiguration/$ID";
    for (target, field) in [("ConfigMap/a", "f:binaryData"), ("ResourceQuota/a", "f:spec"), (hook, "f:webhooks")] {
        let mut entries = world.get(target).await["metadata"]["managedFields"].as_array().unwrap().clone();
        let ours = entries.iter_mut().find(|entry| entry["operation"] == "Apply").unwrap();
        let mut theirs = ours.clone();
        theirs["fieldsV1"] = json!({field: ours["fieldsV1"].as_object_mut().unwrap().remove(field).unwrap()});
        theirs["manager"] = "restore".into();
        entries.push(theirs);
        world.patch(target, &json!({"metadata": {"managedFields": entries}}).to_string()).await;
    }
    world.take_requests();
    let engine = world.start().await;
    engine.metric("evenkeel_parents ready", |count| count == 1.0).await;
    assert_eq!(world.take_writes().await, [""; 0]);

    world.patch("ConfigMap/a", "{binaryData: {wrapped: YWJj}}").await;
    world.field("ConfigMap/a", "/binaryData/wrapped", "YWJjZGVm").await;
    world.delete("Thing/a").await;
    world.field("Secret/theirs", "/data", json!({"wrapped": "b2xk"})).await;
    world.gone(hook).await;
}

#[tokio::test]
async fn a_null_is_sent_only_where_the_server_stores_it() {
    let world = World::with(
        "
        children:
          - id: release
            object: {apiVersion: example.com/v1, kind: Release, metadata: {name: a, labels: '${{ parent.spec.labels }}'}, spec: '${{ parent.spec }}'}
          - {id: config, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: '${{ parent.spec.labels }}'}}
        status:
          fields: {echo: '${{ parent.spec.free }}', merged: {$merge: parent.spec.labels}}",
    )
    .await;
    let untyped = "{x-kubernetes-preserve-unknown-fields: true}";
    let properties = format!(
        "{{type: object, properties: {{free: {ANYTHING}, untyped: {untyped}, strict: {{type: string}}, defaulted: {{type: string, default: d}}, \
         nullable: {{type: string, nullable: true, default: d}}, labels: {{type: object, additionalProperties: {{type: string}}}}, \
         map: {{type: object, additionalProperties: {untyped}}}, list: {{type: array, items: {untyped}}}, \
         choice: {{type: string, nullable: true, enum: [a]}}, union: {{type: object, oneOf: [{{required: [a]}}, {{required: [b]}}], \
           properties: {{a: {{type: string, nullable: true}}, b: {{type: string, nullable: true}}}}}}, \
         words: {{type: array, items: {{type: string}}}}, mixed: {{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {{known: {{type: string}}}}}}, \
         embedded: {{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}}}}}"
    );
    world.install_crd(&crd("example.com", "Release", "{type: object}").replace(ANYTHING, &properties)).await;
    let engine = world
        .start_with_thing(
            "{free: {a: null, list: [null, {b: null}], template: {metadata: {creationTimestamp: null}}}, untyped: null, strict: null, \
             defaulted: null, nullable: null, labels: {a: null, b: c}, map: {a: null, b: {c: null}}, list: [null], words: [null, a], \
             choice: null, union: {a: x, b: null}, mixed: {known: null, other: null}, embedded: {apiVersion: v1, kind: A, metadata: {name: a, labels: {a: null, b: c}}, a: null}}",
        )
        .await;
    let expected = "{free: {a: null, list: [null, {b: null}], template: {metadata: {}}}, defaulted: d, nullable: null, labels: {b: c}, \
        map: {b: {c: null}}, list: [null], words: [a], union: {a: x}, mixed: {other: null}, \
        embedded: {apiVersion: v1, kind: A, metadata: {name: a, labels: {b: c}}, a: null}}";
    let release = world.get("Release/a").await;
    assert_eq!((&release["spec"], release["metadata"]["labels"].get("a")), (&parse(expected), None));
    assert_eq!(world.get("ConfigMap/a").await["data"], json!({"b": "c"}));
    let status = world.get("Thing/a").await["status"].take();
    assert_eq!(
        (&status["echo"], &status["merged"]),
        (&parse("{list: [{}], template: {metadata: {}}}"), &json!({"b": "c"}))
    );
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_null_shows_in_a_diff_is_restored_after_drift_and_follows_the_parent() {
    // A map that an expression builds has no nulls, so this gives the child that earlier releases wrote.
    let without = PASSED_ON.replace("'${{ parent.spec }}'", "{limits: '${{ dict(parent.spec.limits) }}'}");
    let world = World::with(&without).await;
    drop(world.start_with_thing("{limits: {cpu: null, memory: 1}}").await);
    world.define(PASSED_ON);
    let diff = world.command(&["diff", world.rules()]).await.exits(1).stdout;
    assert!(diff.lines().any(|line| line.starts_with('+') && line.ends_with("cpu: null")), "{diff}");

    let engine = world.start().await;
    let has = async |spec: &str| _ = world.field("Gadget/a", "/spec", parse(spec)).await;
    for spec in ["{limits: {cpu: null, memory: 1}}", "{limits: {cpu: null}}"] {
        world.thing("a", spec).await;
        has(spec).await;
        // In a merge patch, a null removes the key.
        for drift in ["{spec: {limits: {cpu: 2}}}", "{spec: {limits: {cpu: null}}}"] {
            assert_ne!(world.patch("Gadget/a", drift).await["spec"], parse(spec));
            has(spec).await;
        }
    }
    world.apply_as("rival", "{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: a}, spec: {limits: null}}").await;
    has("{limits: {cpu: null}}").await;
    for spec in
        ["{limits: {}}", "{limits: null}", "{limits: {cpu: 1}}", "{limits: null}", "{other: 1}", "{other: null}"]
    {
        // An apply would leave a null in place of an emptied map.
        world.patch("Thing/a", "{spec: {limits: null, other: null, kept: 1}}").await;
        let spec = spec.replacen('{', "{kept: 1, ", 1);
        world.thing("a", &spec).await;
        has(&spec).await;
    }
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_patch_sets_nulls_and_gives_them_back() {
    let world = World::with(&PASSED_ON.replace("id: gadget", "id: gadget\n        ownership: Patch")).await;
    let before = "{limits: {cpu: 1, memory: null, disk: null, kept: 1}}";
    world.apply(&format!("{{apiVersion: tests.io/v1, kind: Gadget, metadata: {{name: a}}, spec: {before}}}")).await;
    let engine =
        world.start_with_thing("{limits: {cpu: null, memory: 2, disk: null, added: null}, more: {a: null}}").await;
    let patched = "{limits: {cpu: null, memory: 2, disk: null, added: null, kept: 1}, more: {a: null}}";
    assert_eq!(world.get("Gadget/a").await["spec"], parse(patched));
    let _engine = world.restart_quietly(engine, 1).await;

    world.patch("Thing/a", "{spec: {limits: {added: null}, more: {a: null}}}").await;
    world.field("Gadget/a", "/spec", parse("{limits: {cpu: null, memory: 2, disk: null, kept: 1}, more: {}}")).await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    assert_eq!(world.get("Gadget/a").await["spec"], parse(before));
}

#[tokio::test]
async fn neither_a_new_schema_nor_one_that_cannot_be_read_replaces_a_child_for_a_null() {
    let entry = "{id: disk, onImmutable: Recreate, object: {apiVersion: example.com/v1, kind: Disk, metadata: {name: a}, spec: '${{ parent.spec }}'}}";
    let world = World::with(&format!("children: [{entry}]")).await;
    let install = async |is_nullable: bool| {
        let text = |is_nullable: bool| format!("{{type: string, nullable: {is_nullable}}}");
        let (kept, later, earlier) = (text(true), text(is_nullable), text(!is_nullable));
        let fields = format!("{{kept: {kept}, later: {later}, list: {{type: array, items: {earlier}}}}}");
        let spec =
            format!("{{type: object, properties: {fields}, x-kubernetes-validations: [{{rule: self == oldSelf}}]}}");
        world.install_crd(&crd("example.com", "Disk", "{type: object}").replace(ANYTHING, &spec)).await;
    };
    install(false).await;
    drop(world.start_with_thing("{kept: null, later: null, list: [a, null]}").await);
    let uids = world.uids(&["Disk/a"]).await;

    // Without a watch of CRDs, the schema comes from the server's OpenAPI documents.
    world.proxy.set_rule(|request| request.path.starts_with("/openapi/").then_some(Fault::Refuse(500)));
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    assert!(world.is("Thing/a", "Reconciled=False/ReadFailed").await.contains("cannot be read yet"));
    world.proxy.set_rule(|_| None);
    world.is("Thing/a", "Ready").await;
    drop(engine);

    let _engine = world.start().await;
    install(true).await;
    assert!(world.is("Thing/a", "Stalled=True/Immutable").await.contains("only a null differs"));
    world.assert_kept(&uids).await;
}
