//! Guarantees 11 to 14 and 16: it owns an object or leaves it, and never deletes in doubt.

use kube::api::{DeleteParams, PatchParams};

use crate::support::*;

#[tokio::test]
async fn an_edit_is_put_back_a_foreign_key_stays_and_a_deleted_child_returns() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start().await;
    world.thing("a", "{value: ours}").await;
    world.is("Thing/a", "Ready").await;
    world.take_writes().await;
    world.patch("ConfigMap/a", "{data: {value: edited, theirs: kept}}").await;
    let repaired = world.field("ConfigMap/a", "/data/value", "ours").await;
    assert_eq!(repaired["data"]["theirs"], "kept");
    world.delete("ConfigMap/a").await;
    world
        .wait("ConfigMap/a", |child| child.is_object() && child["metadata"]["uid"] != repaired["metadata"]["uid"])
        .await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/a"; 2]);

    for (patch, pointer) in [
        ("labels: {evenkeel.dev/bucket: null}", "labels/evenkeel.dev~1bucket"),
        ("annotations: null", "annotations/evenkeel.dev~1owner"),
        ("ownerReferences: null", "ownerReferences"),
    ] {
        world.patch("ConfigMap/a", &format!("{{metadata: {{{patch}}}}}")).await;
        world.wait("ConfigMap/a", |child| child["metadata"].pointer(&format!("/{pointer}")).is_some()).await;
    }
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_strangers_object_is_left_alone_even_with_copies_of_our_metadata() {
    let world = World::with(ONE_CHILD).await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: theirs}}").await;
    let stranger = world.get("ConfigMap/a").await;
    let engine = world.start().await;
    world.thing("a", "{value: ours}").await;
    world.is("Thing/a", "Reconciled=False/NotOwned").await;
    let engine = world.restart_quietly(engine, 1).await;
    assert_eq!(world.get("ConfigMap/a").await, stranger);
    world.delete("ConfigMap/a").await;
    let child = world.field("ConfigMap/a", "/data/value", "ours").await;
    world.is("Thing/a", "Ready").await;

    drop(engine);
    world.delete("ConfigMap/a").await;
    for name in ["a", "copy"] {
        let metadata = json!({"name": name, "labels": child["metadata"]["labels"], "annotations": child["metadata"]["annotations"]});
        world
            .apply_value(
                &PatchParams::apply("copier"),
                &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            )
            .await
            .unwrap();
    }
    world.take_requests();
    let _engine = world.start().await;
    world.is("Thing/a", "Reconciled=False/NotOwned").await;
    assert_eq!(world.take_writes().await, ["PATCH things/a/status"]);
}

#[tokio::test]
async fn two_parents_or_definitions_never_take_from_each_other() {
    let spec = "
        children:
          - id: shared
            adopt: true
            when: parent.spec.wants == 'object'
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {by: $NAME}}
          - id: field
            ownership: Patch
            when: parent.spec.wants == 'field'
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: {by: $NAME}}";
    let world = World::with(spec).await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: target}}").await;
    let engine = world.start().await;
    for (wants, child) in [("object", "ConfigMap/shared"), ("field", "ConfigMap/target")] {
        world.thing(&format!("first-{wants}"), &format!("{{wants: {wants}}}")).await;
        world.is(&format!("Thing/first-{wants}"), "Ready").await;
        world.thing(&format!("second-{wants}"), &format!("{{wants: {wants}}}")).await;
        world.is(&format!("Thing/second-{wants}"), "Reconciled=False/NotOwned").await;
        assert_eq!(world.get(child).await["data"]["by"], format!("first-{wants}"));
        world.delete(&format!("Thing/first-{wants}")).await;
        world.field(child, "/data/by", format!("second-{wants}")).await;
    }
    world.is("Thing/second-field", "Ready").await;
    world.write(
        "rival.yaml",
        &things("$ID-rival", "\nstatus: {conditions: [{type: Ready, cases: [{status: false}]}], builtin: []}"),
    );
    engine.logs("status.conditions.Ready is written by the definition").await;
    world.quiet().await;
    assert!(has_condition(&world.get("Thing/second-field").await, "Ready"));
}

#[tokio::test]
async fn ignored_fields_are_never_reverted_reset_or_a_cause_of_a_write() {
    let world = World::with(
        "
        children:
          - id: app
            readyWhen: true
            ignore: [spec.replicas, '{.spec.template.spec.containers[*].image}']
            object:
              apiVersion: apps/v1
              kind: Deployment
              metadata: {name: $NAME, labels: {version: '${{ parent.spec.version }}'}}
              spec:
                paused: true
                replicas: ${{ parent.spec.replicas }}
                selector: {matchLabels: {app: a}}
                template:
                  metadata: {labels: {app: a}}
                  spec:
                    containers:
                      - {$for: name in parent.spec.containers, $do: {name: '${{ name }}', image: first}}
          - id: role
            ignore: ['$.rules[*].resourceNames']
            object:
              apiVersion: rbac.authorization.k8s.io/v1
              kind: Role
              metadata: {name: $NAME}
              rules: [{apiGroups: [''], resources: [pods], verbs: ['v${{ parent.spec.version }}']}]",
    )
    .await;
    let engine = world.start().await;
    world.thing("a", "{version: 1, replicas: 3, containers: [one]}").await;
    world.is("Thing/a", "Ready").await;
    world.thing("a", "{version: 2, replicas: 3, containers: [one]}").await;
    assert_eq!(
        world.field("Deployment/a", "/metadata/labels/version", "2").await["spec"]["replicas"],
        3,
        "leaving it out would reset it"
    );
    world.is("Thing/a", "Ready").await;
    world.take_writes().await;

    let theirs = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 5, template: {spec: {containers: [{name: one, image: theirs}]}}}}";
    world.apply_as("scaler", theirs).await;
    world
        .patch("Role/a", "{rules: [{apiGroups: [''], resources: [pods], verbs: [v2], resourceNames: [theirs]}]}")
        .await;
    world.thing("a", "{version: 2, replicas: 4, containers: [one]}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.take_writes().await, ["PATCH things/a/status"]);

    world.thing("a", "{version: 3, replicas: 4, containers: [new, one]}").await;
    let app = world.field("Deployment/a", "/metadata/labels/version", "3").await;
    let images: Vec<_> = app["spec"]["template"]["spec"]["containers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["image"].clone())
        .collect();
    assert_eq!((&app["spec"]["replicas"], json!(images)), (&json!(5), json!(["first", "theirs"])));
    assert_eq!(world.field("Role/a", "/rules/0/verbs/0", "v3").await["rules"][0]["resourceNames"], json!(["theirs"]));
    world
        .apply_value(&PatchParams::apply("scaler"), &parse(&theirs.replace('5', "6")))
        .await
        .expect("an unforced apply still works");
    world.is("Thing/a", "Ready").await;
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn doubt_never_deletes() {
    let spec = "
        inputs:
          - {id: list, apiVersion: v1, kind: ConfigMap, name: list}
          - {id: accounts, apiVersion: v1, kind: ServiceAccount, selector: {matchLabels: {wanted: 'true'}}}
        preconditions: [{require: parent.spec.open, reason: Closed}]
        children:
          - id: named
            forEach: inputs.list.data.names | fromjson
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item }}'}}
          - id: switched
            when: parent.spec.switch
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: switched}}
          - id: perAccount
            forEach: inputs.accounts | default([])
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: 'for-${{ item.metadata.name }}'}}";
    let world = World::with(spec).await;
    let list = "{apiVersion: v1, kind: ConfigMap, metadata: {name: list}, data: {names: '[\"one\"]'}}";
    world.apply(list).await;
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: x, labels: {wanted: 'true'}}}").await;
    let engine = world.start().await;
    world.thing("a", "{open: true, switch: true}").await;
    world.is("Thing/a", "Ready").await;

    world.patch("ConfigMap/list", "{data: {names: 'not json'}}").await;
    world.is("Thing/a", "Reconciled=False/RenderError").await;
    world.delete("ConfigMap/list").await;
    assert!(world.is("Thing/a", "Reconciled=False/Waiting").await.contains("inputs.list.data.names is missing"));
    world.apply(list).await;
    for (spec, reason) in [
        ("{open: true}", "RenderError"),
        ("{open: true, switch: 'false'}", "RenderError"),
        ("{open: false, switch: false}", "Closed"),
        ("{switch: false}", "Closed"),
    ] {
        world.thing("a", spec).await;
        world.is("Thing/a", &format!("Reconciled=False/{reason}")).await;
    }
    world.thing("a", "{open: true, switch: true}").await;
    world.is("Thing/a", "Ready").await;

    drop(engine);
    world.fail("serviceaccounts", Fault::Refuse(403), usize::MAX);
    let engine = world.start().await;
    world.is("Thing/a", "Reconciled=False/Forbidden").await;
    world.proxy.heal();
    world.is("Thing/a", "Ready").await;
    // An entry under a new id, which does not render yet, is still the same object.
    world.define(&spec.replace("id: switched", "id: renamed").replace("parent.spec.switch", "parent.spec.typo"));
    world.is("Thing/a", "Reconciled=False/RenderError").await;
    world.write("rules.yaml", "{ not yaml");
    engine.logs("invalid edit").await;
    std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    engine.logs("the definition is removed").await;
    assert_eq!(world.take_writes().await.iter().filter(|write| write.starts_with("DELETE")).count(), 0);
    assert_eq!(world.list("ConfigMap", "evenkeel.dev/parent").await.len(), 3);
}

#[tokio::test]
async fn a_delete_never_hits_an_object_that_took_the_childs_name() {
    let world = World::with(&format!("{ONE_CHILD}\n        when: parent.spec.value == 1")).await;
    let _engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    world.proxy.set_lag("configmaps", PATIENCE * 2);
    world.delete("ConfigMap/a").await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: theirs}}").await;
    world.thing("a", "{value: 2}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(
        world
            .take_requests()
            .iter()
            .filter(|request| request.method == "DELETE")
            .map(|request| request.code)
            .collect::<Vec<_>>(),
        [Some(409)]
    );
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "theirs");
}

#[tokio::test]
async fn what_is_no_longer_rendered_is_pruned_even_if_its_kind_was_dropped_meanwhile() {
    let account = "
      - id: accounts
        forEach: parent.spec.accounts
        object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: '${{ item }}'}}";
    let world = World::with(&format!("{ONE_CHILD}{account}")).await;
    let engine = world.start().await;
    world.thing("a", "{value: 1, accounts: [one, two]}").await;
    world.is("Thing/a", "Ready").await;
    world.take_writes().await;
    world.thing("a", "{value: 1, accounts: [two]}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.take_writes().await, ["DELETE serviceaccounts/one", "PATCH things/a/status"]);
    drop(engine);
    world.define(ONE_CHILD);
    let engine = world.start().await;
    world.gone("ServiceAccount/two").await;
    let _engine = world.restart_quietly(engine, 1).await;
    world.delete("Thing/a").await;
    world.gone("ConfigMap/a").await;
}

const CHAIN: &str = "
    inputs: [{id: source, apiVersion: v1, kind: ConfigMap, name: source}]
    children:
      - id: base
        object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}
      - id: middle
        dependsOn: [base]
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $ID, namespace: default}, data: '${{ inputs.source.data }}'}
      - id: top
        dependsOn: [middle]
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: top}}";

async fn chain() -> (World, Engine) {
    let world = World::with(CHAIN).await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {a: b}}").await;
    let engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Ready").await;
    world.take_writes().await;
    (world, engine)
}

#[tokio::test]
async fn deleting_a_parent_removes_far_children_in_reverse_order_without_rendering() {
    let (world, _engine) = chain().await;
    world.patch("ConfigMap/top", "{metadata: {finalizers: [tests.io/hold]}}").await;
    world.delete("ConfigMap/source").await;
    world.delete("Thing/a").await;
    assert!(world.is("Thing/a", "Ready=False/Terminating").await.contains("/top to be deleted"));
    world.patch("ConfigMap/default/$ID", "{data: {a: edited}}").await;
    world.quiet().await;
    world.patch("ConfigMap/top", "{metadata: {finalizers: null}}").await;
    world.gone("Thing/a").await;
    let writes: Vec<_> = world.take_writes().await.into_iter().filter(|write| !write.contains("things")).collect();
    assert_eq!(
        writes,
        ["DELETE configmaps/top", "DELETE configmaps/$ID", "DELETE clusterroles/$ID"]
            .map(|write| world.localise(write))
    );
}

#[tokio::test]
async fn orphaning_a_parent_keeps_its_children_even_if_the_engine_hears_of_it_late() {
    let (world, _engine) = chain().await;
    world.proxy.set_lag("things", std::time::Duration::from_secs(3));
    world.try_delete("Thing/a", &DeleteParams::orphan()).await.unwrap();
    world.gone("Thing/a").await;
    assert!(world.take_writes().await.iter().all(|write| write == "PATCH things/a"));
    let top = world.get("ConfigMap/top").await;
    assert!(top.is_object() && top["metadata"]["ownerReferences"].is_null());
}

#[tokio::test]
async fn a_child_that_cannot_be_read_is_not_missing_to_those_that_read_it() {
    let world = World::with(&format!("{ONE_CHILD}
      - {{id: dependent, when: children.config is defined, object: {{apiVersion: v1, kind: Secret, metadata: {{name: x}}}}}}")).await;
    let engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    drop(engine);
    world.proxy.set_rule(|request| request.path.ends_with("/configmaps").then_some(Fault::Refuse(403)));
    world.take_requests();
    let _engine = world.start().await;
    world.is("Thing/a", "Ready=False/Forbidden").await;
    assert_eq!(world.take_writes().await, ["PATCH things/a/status"]);
}
