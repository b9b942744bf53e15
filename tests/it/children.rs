//! The keys of the format, on a real API server.

use crate::support::*;

const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: 'job-${{ parent.spec.version }}'}, spec: {ttlSecondsAfterFinished: 0, \
    backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: '${{ parent.spec.image }}'}]}}}}";

async fn finish_pods(world: &World) {
    let pod = eventually("a pod", async || {
        world.list("Pod", "").await.into_iter().find(|pod| pod["status"]["phase"] == "Pending")
    })
    .await;
    world.patch(&format!("Pod/{}", pod["metadata"]["name"].as_str().unwrap()), "{status: {phase: Succeeded}}").await;
}

#[tokio::test]
async fn inputs_are_found_by_name_selector_and_for_each_and_followed() {
    let world = World::with("
        allowNamespaces: [$ID-*]
        inputs:
          - {id: one, apiVersion: v1, kind: Secret, name: '${{ parent.spec.name }}', namespace: '${{ parent.spec.from | default(none) }}'}
          - {id: some, apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {team: $NAME}}}
          - {id: each, forEach: parent.spec.refs, group: '${{ item.group }}', kind: '${{ item.kind }}', name: x}
          - {id: absent, optional: true, apiVersion: example.com/v1, kind: Nothing, selector: {}}
        status:
          fields:
            one: ${{ inputs.one.type }}
            some: ${{ inputs.some | map(attribute='metadata.name') }}
            each: ${{ inputs.each | map('kstatus') | map(attribute='status') }}
            absent: ${{ inputs.absent is defined }}").await;
    let _engine = world.start().await;
    world.thing("a", "{name: s, refs: [{group: '', kind: ServiceAccount}, {group: example.com, kind: Late}]}").await;
    let status = &world.field("Thing/a", "/status/each", json!(["NotFound", "NotFound"])).await["status"];
    assert_eq!([&status["one"], &status["some"], &status["absent"]], [&Value::Null, &json!([]), &json!(false)]);

    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: s}}").await;
    world.field("Thing/a", "/status/one", "Opaque").await;
    for (name, team) in [("z", "a"), ("b", "a"), ("c", "other")] {
        world
            .apply(&format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{team: {team}}}}}}}"
            ))
            .await;
    }
    world.field("Thing/a", "/status/some", json!(["b", "z"])).await;
    world.patch("ConfigMap/z", "{metadata: {labels: {team: other}}}").await;
    world.field("Thing/a", "/status/some", json!(["b"])).await;
    world.install_crd(&crd("example.com", "Late", ANYTHING)).await;
    world.apply("{apiVersion: example.com/v1, kind: Late, metadata: {name: x}}").await;
    world.field("Thing/a", "/status/each", json!(["NotFound", "Current"])).await;

    world.patch("Thing/a", "{spec: {from: kube-system}}").await;
    assert!(world.is("Thing/a", "Reconciled=False/RenderError").await.contains("allowNamespaces"));
    assert_eq!(world.get("Thing/a").await["status"]["one"], "Opaque", "a rule that fails keeps its value");
    world.patch("Thing/a", "{spec: {from: $ID-allowed}}").await;
    world.field("Thing/a", "/status/one", Value::Null).await;
}

#[tokio::test]
async fn many_inputs_by_name_share_one_watch_and_are_all_followed() {
    let world = World::with(
        "
        inputs: [{id: each, forEach: range(60), apiVersion: v1, kind: Secret, name: 's${{ item }}'}]
        status:
          fields: {found: '${{ inputs.each | reject(\"none\") | length }}'}",
    )
    .await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: s58}}").await;
    let engine = world.start().await;
    world.thing("a", "{}").await;
    world.field("Thing/a", "/status/found", 1).await;
    for name in ["s0", "s59", "unrelated"] {
        world.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}")).await;
    }
    world.field("Thing/a", "/status/found", 3).await;
    world.delete("Secret/s58").await;
    world.field("Thing/a", "/status/found", 2).await;
    assert_eq!(
        engine.metric("evenkeel_watches", |_| true).await,
        32.0 + 1.0 + 1.0,
        "by name, the shared one, and the parents"
    );
    world.delete("Thing/a").await;
    engine.metric("evenkeel_watches", |count| count == 1.0).await;
}

#[tokio::test]
async fn a_child_waits_for_what_it_depends_on_and_stays_when_that_falters() {
    let world = World::with("
        children:
          - id: app
            dependsOn: [base]
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {value: '${{ parent.spec.value }}', uid: '${{ children.base.metadata.uid }}'}}
          - id: base
            readyWhen: self.status.up
            object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: base}}").await;
    let _engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    assert_eq!(world.is("Thing/a", "Ready=False/Waiting").await, "app waits for base to be ready");
    assert!(world.get("ConfigMap/app").await.is_null());
    let base = world.patch("Gadget/base", "{status: {up: true}}").await;
    world.field("ConfigMap/app", "/data/uid", base["metadata"]["uid"].clone()).await;
    world.patch("Gadget/base", "{status: {up: false}}").await;
    world.is("Thing/a", "Ready=False/Progressing").await;
    world.thing("a", "{value: 2}").await;
    world.is("Thing/a", "Ready=False/Waiting").await;
    assert_eq!(world.get("ConfigMap/app").await["data"]["value"], "1");
}

#[tokio::test]
async fn create_only_is_never_changed_and_an_orphan_outlives_its_parent() {
    let world = World::with("
        children:
          - id: password
            ownership: CreateOnly
            onDelete: Orphan
            when: parent.spec.wanted
            object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {password: '${{ random_string(20) }}'}}").await;
    let engine = world.start().await;
    world.thing("a", "{wanted: true}").await;
    let first = world.exists("Secret/a").await;
    world.is("Thing/a", "Ready").await;
    let _engine = world.restart_quietly(engine, 1).await;
    world.patch("Secret/a", "{metadata: {labels: {evenkeel.dev/definition: null}}}").await;
    assert_eq!(
        world.field("Secret/a", "/metadata/labels/evenkeel.dev~1definition", world.id.clone()).await["data"],
        first["data"]
    );
    world.delete("Secret/a").await;
    let second = world.wait("Secret/a", |secret| secret.is_object() && secret["data"] != first["data"]).await;

    world.thing("a", "{wanted: false}").await;
    world.is("Thing/a", "Ready").await;
    world.delete("Thing/a").await;
    world.thing("a", "{wanted: true}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("Secret/a").await, second);
}

#[tokio::test]
async fn once_runs_once_for_each_name_even_if_it_ends_while_the_engine_is_down() {
    let world = World::with(&format!("\nchildren: [{{id: job, ownership: Once, object: {JOB}}}]")).await;
    let engine = world.start().await;
    world.thing("a", "{version: 1, image: 'x:pending'}").await;
    world.is("Thing/a", "Ready=False/Progressing").await;
    drop(engine);
    finish_pods(&world).await;
    world.wait("Job/job-1", |job| job["metadata"]["deletionTimestamp"].is_string()).await;
    let engine = world.start().await;
    world.gone("Job/job-1").await;
    world.is("Thing/a", "Ready").await;
    let _engine = world.restart_quietly(engine, 1).await;

    world.thing("a", "{version: 2, image: 'x:failing'}").await;
    world.is("Thing/a", "Stalled=True/ChildFailed").await;
    world.gone("Job/job-2").await;
    world.thing("a", "{version: 3, image: 'x:pending'}").await;
    world.exists("Job/job-3").await;
    world.delete("Thing/a").await;
    world.gone("Job/job-3").await;
}

#[tokio::test]
async fn a_patch_manages_only_its_fields_and_withdraws_them() {
    let world = World::with(
        "
        children:
          - id: there
            ownership: Patch
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ parent.spec.target }}'}, data: {ours: set}}
          - id: here
            ownership: Patch
            when: parent.spec.target == 'one'
            object: {apiVersion: tests.io/v1, kind: Thing, metadata: {name: $NAME, labels: {ours: set}}}",
    )
    .await;
    let engine = world.start().await;
    world.thing("a", "{target: one}").await;
    assert!(world.is("Thing/a", "Reconciled=False/Waiting").await.contains("does not exist"));
    for name in ["one", "two"] {
        world
            .apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{theirs: kept}}}}"))
            .await;
    }
    world.field("ConfigMap/one", "/data", json!({"ours": "set", "theirs": "kept"})).await;
    world.field("Thing/a", "/metadata/labels/ours", "set").await;
    world.is("Thing/a", "Ready").await;
    drop(world.restart_quietly(engine, 1).await);

    world.thing("a", "{target: two}").await;
    let _engine = world.start().await;
    assert_eq!(
        world.field("ConfigMap/one", "/data", json!({"theirs": "kept"})).await["metadata"]["annotations"],
        Value::Null
    );
    world.field("Thing/a", "/metadata/labels", Value::Null).await;
    world.field("ConfigMap/two", "/data/ours", "set").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    assert_eq!(world.get("ConfigMap/two").await["data"], json!({"theirs": "kept"}));
}

#[tokio::test]
async fn adoption_takes_over_what_an_earlier_tool_left() {
    let spec = format!("{ONE_CHILD}\n        adopt: true\n        ignore: [$.data.ignored]");
    let world = World::with(&spec).await;
    world
        .apply_as(
            "helm",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: old, dropped: old, ignored: old}}",
        )
        .await;
    let uid = world.patch("ConfigMap/a", "{data: {foreign: kept}}").await["metadata"]["uid"].clone();
    let engine = world.start().await;
    world.thing("a", "{value: new}").await;
    world.is("Thing/a", "Ready").await;
    let child = world.get("ConfigMap/a").await;
    assert_eq!(
        (&child["data"], &child["metadata"]["uid"]),
        (&json!({"value": "new", "ignored": "old", "foreign": "kept"}), &uid)
    );

    world.write("rules.yaml", &things("$ID-renamed", &spec));
    world.field("ConfigMap/a", "/metadata/labels/evenkeel.dev~1definition", world.localise("$ID-renamed")).await;
    world.thing("a", "{value: newer}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("ConfigMap/a").await["metadata"]["uid"], uid);
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn an_immutable_change_is_reported_or_after_a_dry_run_replaced() {
    let spec = "
        children:
          - id: config
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, immutable: true, data: '${{ parent.spec }}'}";
    let world = World::with(spec).await;
    let _engine = world.start().await;
    world.thing("a", "{value: one}").await;
    world.is("Thing/a", "Ready").await;
    world.thing("a", "{value: two}").await;
    assert!(world.is("Thing/a", "Stalled=True/Immutable").await.contains("onImmutable: Recreate"));
    world.define(&format!("{spec}\n            onImmutable: Recreate"));
    let replaced = world.field("ConfigMap/a", "/data/value", "two").await;
    world.is("Thing/a", "Ready").await;
    world.thing("a", "{'bad key': three}").await;
    world.is("Thing/a", "Stalled=True/Invalid").await;
    assert_eq!(world.get("ConfigMap/a").await, replaced);
    assert_eq!(world.take_writes().await.iter().filter(|write| write.starts_with("DELETE")).count(), 1);
}

#[tokio::test]
async fn before_delete_must_be_ready_before_any_child_goes_unless_it_is_skipped() {
    let world =
        World::with(&format!("{ONE_CHILD}\n    beforeDelete: [{{id: backup, ownership: Once, object: {JOB}}}]")).await;
    let _engine = world.start().await;
    for (name, version) in [("a", 1), ("skipped", 2), ("with-namespace", 3)] {
        world.thing(name, &format!("{{value: 1, version: {version}, image: 'x:pending'}}")).await;
        world.is(&format!("Thing/{name}"), "Ready").await;
    }
    assert!(world.list("Job", "").await.is_empty());
    world.delete("Thing/a").await;
    assert!(world.is("Thing/a", "Ready=False/Terminating").await.contains("beforeDelete backup"));
    assert!(world.get("ConfigMap/a").await.is_object());
    finish_pods(&world).await;
    for target in ["Thing/a", "ConfigMap/a", "Job/job-1"] {
        world.gone(target).await;
    }
    world.delete("Thing/skipped").await;
    world.exists("Job/job-2").await;
    world.patch("Thing/skipped", "{metadata: {annotations: {evenkeel.dev/skip-before-delete: 'true'}}}").await;
    world.gone("Thing/skipped").await;
    world.gone("Job/job-2").await;
    world.delete("Namespace/$ID").await;
    world.gone("Thing/with-namespace").await;
}

#[tokio::test]
async fn a_parent_expires_by_itself_when_the_time_has_come() {
    let world = World::new().await;
    let expiry = "kind: Thing, deleteWhen: 'elapsed(parent.metadata.creationTimestamp, parent.spec.ttl)',";
    world.write("rules.yaml", &things("$ID", ONE_CHILD).replace("kind: Thing,", expiry));
    let _engine = world.start().await;
    for (name, spec) in [("brief", "{value: 1, ttl: 4s}"), ("lasting", "{value: 1, ttl: 7d}"), ("unsaid", "{value: 1}")]
    {
        world.thing(name, spec).await;
    }
    world.gone("Thing/brief").await;
    world.is("Thing/lasting", "Ready").await;
    world.is("Thing/unsaid", "Ready").await;
}

#[tokio::test]
async fn a_paused_or_unselected_parent_is_left_alone() {
    let world = World::new().await;
    let spec = format!(
        "{ONE_CHILD}\n      - {{id: far, object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: $ID, namespace: default}}}}}}"
    );
    world.write(
        "rules.yaml",
        &things("$ID", &spec).replace("kind: Thing,", "kind: Thing, selector: {matchLabels: {managed: 'true'}},"),
    );
    let engine = world.start().await;
    world
        .apply(
            "{apiVersion: tests.io/v1, kind: Thing, metadata: {name: a, labels: {managed: 'true'}}, spec: {value: 1}}",
        )
        .await;
    world.is("Thing/a", "Ready").await;
    world.take_writes().await;
    world.patch("Thing/a", "{metadata: {annotations: {evenkeel.dev/paused: 'true'}}, spec: {value: 2}}").await;
    engine.logs("parent is paused").await;
    world.assert_silent().await;
    world.patch("Thing/a", "{metadata: {annotations: null}}").await;
    world.field("ConfigMap/a", "/data/value", "2").await;
    world.is("Thing/a", "Ready").await;

    drop(engine);
    world.patch("Thing/a", "{metadata: {labels: null}, spec: {value: 3}}").await;
    world.take_requests();
    let _engine = world.start().await;
    world.field("Thing/a", "/metadata/finalizers", Value::Null).await;
    world.is("Thing/a", "Ready=Unknown/Released").await;
    assert_eq!(world.take_writes().await, ["PATCH things/a", "PATCH things/a/status"]);
}

#[tokio::test]
async fn status_that_the_definition_stops_producing_is_removed() {
    let world =
        World::with("\nstatus: {fields: {old: {a: 1, b: 2}, kept: 1}, conditions: [{type: Old, cases: []}]}").await;
    let _engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Old=Unknown").await;
    world.patch("Thing/a", "{status: {old: {theirs: 3}}}").await;
    world.define("\nstatus: {fields: {kept: 1}, builtin: [Ready]}");
    let status = &world.field("Thing/a", "/status/old", json!({"theirs": 3})).await["status"];
    assert_eq!(
        (status["conditions"].as_array().unwrap().len(), &status["observedGeneration"], &status["kept"]),
        (1, &Value::Null, &json!(1))
    );
}

#[tokio::test]
async fn without_status_a_problem_is_an_event_that_is_sent_again_only_before_it_expires() {
    let world = World::new().await;
    world.write("rules.yaml", &things("$ID", ONE_CHILD).replace("  status: {}\n", ""));
    let engine = world.start().await;
    world.fail("POST events", Fault::Refuse(500), 2);
    world.thing("a", "{}").await;
    let event = eventually("an Event", async || world.list("Event", "").await.pop()).await;
    assert_eq!((&event["reason"], &event["involvedObject"]["name"]), (&json!("RenderError"), &json!("a")));
    drop(world.restart_quietly(engine, 1).await);
    assert_eq!(world.get("Thing/a").await["status"], Value::Null);

    // It falls due a moment after the start, with nothing else to wake the parent.
    let first = format!("Event/{}", event["metadata"]["name"].as_str().unwrap());
    let sent = jiff::Timestamp::now() - std::time::Duration::from_secs(40 * 60 - 3);
    world.patch(&first, &format!("{{lastTimestamp: '{sent:.0}'}}")).await;
    let engine = world.start().await;
    let again = world.field(&format!("{first}.again"), "/count", 2).await;
    assert_eq!((&again["firstTimestamp"], &again["message"]), (&event["firstTimestamp"], &event["message"]));
    assert_eq!(world.take_writes().await, ["POST events"]);
    world.delete(&first).await;
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_generated_crd_follows_its_definition_and_a_foreign_one_is_left_alone() {
    let world = World::new().await;
    let definition = |kind: &str, properties: &str| {
        things(&format!("$ID-{}", kind.to_lowercase()), ONE_CHILD).replace(
            "tests.io/v1, kind: Thing,",
            &format!("example.com/v1, kind: {kind}, crd: {{spec: {{properties: {properties}}}}},"),
        )
    };
    world.install_crd(&crd("example.com", "Foreign", ANYTHING)).await;
    let foreign = world.get("CustomResourceDefinition/foreigns.example.com").await;
    world.write("foreign.yaml", &definition("Foreign", "{value: {type: string}}"));
    world.write("rules.yaml", &definition("Made", "{value: {type: string, default: first}}"));
    let engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Made, metadata: {name: a}}").await;
    world.field("ConfigMap/a", "/data/value", "first").await;
    world.write(
        "rules.yaml",
        &definition("Made", "{other: {type: string, default: second}}").replace("spec.value", "spec.other"),
    );
    world.field("ConfigMap/a", "/data/value", "second").await;
    world.is("Made/a", "Ready").await;
    world.restart_quietly(engine, 1).await;
    assert_eq!(world.get("CustomResourceDefinition/foreigns.example.com").await, foreign);
}
