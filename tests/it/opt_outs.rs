//! `onUnselect: Delete`.

use crate::{
    commands::Folder,
    support::{fleet::*, *},
};

const MEMORY: &str = "/metadata/annotations/evenkeel.dev~1memory.";

/// Over the things that are not labelled `out`.
fn cleaning(name: &str, spec: &str) -> String {
    let selector = "selector: {matchExpressions: [{key: out, operator: DoesNotExist}]}";
    things(name, spec).replace("namespaces: [$ID]", &format!("namespaces: [$ID], {selector}, onUnselect: Delete"))
}

async fn opt_out(world: &World, name: &str) {
    world.patch(&format!("Thing/{name}"), "{metadata: {labels: {out: 'yes'}}}").await;
}

async fn is_released(world: &World, name: &str) {
    let is_free = |thing: &Value| thing["metadata"]["finalizers"].is_null();
    world
        .wait(&format!("Thing/{name}"), |thing| is_free(thing) && has_condition(thing, "Ready=Unknown/Released"))
        .await;
}

#[tokio::test]
async fn check_refuses_to_delete_children_past_before_delete() {
    let rules = cleaning("a", &ONE_CHILD.replace("children", "beforeDelete")).replace("$NAME", "a").replace("$ID", "a");
    let report = Folder::new().with("rules.yaml", rules).run("check .").await.exits(1).stdout;
    assert!(report.contains("without `beforeDelete`") && report.contains("1 error"), "{report}");
}

#[tokio::test]
async fn a_built_in_parent_that_opts_out_while_the_engine_is_down_is_cleaned_up_after_in_order() {
    let rules = "apiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nmetadata: {name: $ID}\nspec:
  parent: {apiVersion: v1, kind: ServiceAccount, selector: {matchLabels: {for: $ID}}, onUnselect: Delete}
  children:
    - {id: base, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}}}
    - {id: top, dependsOn: [base], object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}
    - {id: own, ownership: Patch, object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: $NAME, labels: {tier: ours}}}}";
    let world = World::new().await;
    let opt_out =
        async |name: &str| world.patch(&format!("ServiceAccount/{name}"), "{metadata: {labels: {for: null}}}").await;
    world.write("rules.yaml", &rules.replace("Delete", "Release"));
    for name in ["early", "late", "last"] {
        let metadata = format!("{{name: {name}, labels: {{for: $ID, tier: theirs}}}}");
        world.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {metadata}}}")).await;
    }
    let engine = world.start().await;
    let uids = world.uids(&["Secret/early", "ConfigMap/early", "Secret/last"]).await;
    opt_out("early").await;
    world.field("ServiceAccount/early", "/metadata/finalizers", Value::Null).await;
    world.write("rules.yaml", rules);
    let memory = format!("{MEMORY}{}", world.id);
    for name in ["late", "last"] {
        world.wait(&format!("ServiceAccount/{name}"), |parent| parent.pointer(&memory).is_some()).await;
    }
    world.exists("Secret/late").await;
    world.patch("Secret/late", "{metadata: {finalizers: [example.com/slow]}}").await;
    drop(engine);

    opt_out("late").await;
    let diff = world.command(&["diff", world.rules(), "--fail-on-delete"]).await.exits(1).stdout;
    assert!(diff.contains("no longer selected") && !diff.contains("early"), "{diff}");
    let engine = world.start().await;
    world.wait("Secret/late", |secret| secret["metadata"]["deletionTimestamp"].is_string()).await;
    world.field("ServiceAccount/late", "/metadata/labels/tier", "theirs").await;
    world.assert_kept(&world.uids(&["ConfigMap/late"]).await).await;
    let explained = world.command(&["explain", "serviceaccount/late", world.rules()]).await.exits(0).stdout;
    assert!(explained.contains("cleans up after it") && explained.contains("has yet to go"), "{explained}");
    world.patch("Secret/late", "{metadata: {finalizers: null}}").await;
    world.gone("ConfigMap/late").await;
    let parent = world.field("ServiceAccount/late", "/metadata/finalizers", Value::Null).await;
    assert_eq!(parent["metadata"]["annotations"], Value::Null);
    let engine = world.restart_quietly(engine, 1).await;

    // A stand-in waits, and removing the definition then lets go without a delete.
    world.write("rules.yaml", &rules.replace("dependsOn", "dependsON"));
    engine.logs("invalid edit").await;
    world.quiet().await;
    opt_out("last").await;
    engine.logs("the newest one cannot run yet").await;
    world.write("rules.yaml", &things("$ID-other", ONE_CHILD));
    world.field("ServiceAccount/last", "/metadata/finalizers", Value::Null).await;
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn a_misspelt_selector_gets_past_neither_the_soak_nor_the_brake() {
    let guards =
        "rollout: {steps: [{selector: {matchLabels: {tier: canary}}}], soak: 1h}\n    brake: {maxDeletes: 50%}";
    let (world, rules) = (World::new().await, cleaning("$ID", &app("one", guards)));
    world.write("rules.yaml", &rules);
    let _engine = world.start_fleet(3).await;
    let (data, misspelt) = (world.data_uids().await, rules.replace("DoesNotExist", "Exists"));
    world.write("rules.yaml", &misspelt);
    let status = world.stands("BrakeTripped").await;
    assert_eq!([&status["brake"]["waiting"], &status["brake"]["limit"], &status["rollout"]["deleted"]], [6, 3, 6]);
    world.approve(&status).await;
    world.stands("RollingOut").await;
    world.is("Thing/p0", "Ready=Unknown/Released").await;
    world.quiet().await;
    assert_eq!((world.data_uids().await, world.on_version("one").await.len()), (data.clone(), 3));

    world.write("rules.yaml", &rules);
    world.stands("Running").await;
    world.is("Thing/p0", "Ready").await;
    assert_eq!(world.data_uids().await, data);
    world.write("rules.yaml", &misspelt.replace("1h", "0s"));
    world.approve(&world.stands("BrakeTripped").await).await;
    world.until_data_left(0).await;
    world.standing(|status| status["rollout"]["phase"] == "Complete").await;
    is_released(&world, "p2").await;
}

#[tokio::test]
async fn shards_leave_each_others_parents_alone_and_a_child_follows_its_parent_to_another_definition() {
    let (world, spec) = (World::new().await, app("one", ""));
    world.write("rules.yaml", &cleaning("$ID", &spec));
    world.write("other.yaml", &cleaning("$ID-other", ONE_CHILD).replace("DoesNotExist", "Exists"));
    world.add_fleet(6).await;
    let _shards = [world.start_with(&["--shard", "0/2"]).await, world.start_with(&["--shard", "1/2"]).await];
    for number in 0..6 {
        world.is(&format!("Thing/p{number}"), "Ready").await;
    }
    let uids = world.uids(&["ConfigMap/p0"]).await;
    opt_out(&world, "p0").await;
    world.field("ConfigMap/p0", "/metadata/labels/evenkeel.dev~1definition", format!("{}-other", world.id)).await;
    world.field("Thing/p0", "/metadata/finalizers", json!([format!("evenkeel.dev/{}-other", world.id)])).await;
    world.is("Thing/p0", "Ready").await;
    world.assert_kept(&uids).await;
    assert_eq!(world.data_uids().await.len(), 5);
}

#[tokio::test]
async fn an_account_cleans_up_in_a_namespace_that_its_definition_no_longer_watches() {
    let world = World::new().await;
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-far}}").await;
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID}, \
        subjects: [{kind: ServiceAccount, namespace: $ID, name: writer}], roleRef: {kind: ClusterRole, name: cluster-admin}}";
    world.apply(binding).await;
    let rules = cleaning("$ID", &format!("{ONE_CHILD}\n    serviceAccount: {{namespace: $ID, name: writer}}"));
    world.write("rules.yaml", &rules);
    let _engine = world.start_with_thing("{value: a}").await;
    world.write("rules.yaml", &rules.replace("[$ID]", "[$ID-far]"));
    world.gone("ConfigMap/a").await;
    is_released(&world, "a").await;
}
