//! Too many deletes wait for a person.

use crate::support::{fleet::*, *};

const THIRD: &str = "brake: {maxDeletes: 30%}";

#[tokio::test]
async fn a_misspelt_condition_deletes_no_claim_until_exactly_that_is_approved() {
    let claims = |guards| {
        let claim =
            "kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        app("one", guards)
            .replace("kind: ConfigMap, metadata: {name: '${{", &format!("{claim}, metadata: {{name: '${{{{"))
    };
    let world = World::with(&claims(THIRD)).await;
    let engine = world.start_fleet(6).await;
    world.take_writes().await;
    world.define(&misspelt(&claims(THIRD)));
    let status = world.stands("BrakeTripped").await;
    assert_eq!([&status["brake"]["waiting"], &status["brake"]["limit"], &status["brake"]["deleted"]], [6, 3, 0]);
    assert!(status["message"].as_str().unwrap().contains("p0-data: `when` of the child data is false"), "{status:#}");

    // Creates and updates go on, and so does the cleanup of a parent that someone deletes.
    world.patch("Thing/p1", "{spec: {value: b}}").await;
    world.field("ConfigMap/p1", "/data/value", "b").await;
    world.thing("new", "{value: a, tier: iron}").await;
    world.standing(|status| status["parents"]["total"] == 7 && status["parents"]["ready"] != 0).await;
    assert!(world.take_writes().await.iter().all(|write| !write.starts_with("DELETE")));
    world.delete("Thing/p5").await;
    let fewer = world.standing(|status| status["brake"]["waiting"] == 5 && status["parents"]["total"] == 6).await;

    // Neither a looser brake, nor a restart, nor the approval of another set takes it off.
    world.define(&misspelt(&claims("brake: {maxDeletes: 100%}")));
    engine.logs_times("the files changed", 2).await;
    world.approve(&status).await;
    let _engine = world.restart_quietly(engine, 6).await;
    let annotation = format!("name: $ID, annotations: {{evenkeel.dev/approve: {}}}", fewer["pendingApproval"]);
    world.write("rules.yaml", &things("$ID", &misspelt(&claims(THIRD))).replacen("name: $ID", &annotation, 1));
    world.stands("Running").await;
    assert_eq!(world.take_writes().await.iter().filter(|write| write.starts_with("DELETE persistent")).count(), 5);
}

#[tokio::test]
async fn an_edit_that_replaces_the_children_and_drops_the_brake_is_judged_by_the_old_one() {
    let ordered = app("one", "brake: {maxDeletes: 5}").replace("id: data\n", "id: data\n        dependsOn: [config]\n");
    let world = World::with(&ordered).await;
    drop(world.start_fleet(4).await);
    let data = world.data_uids().await;
    // The first wave of four would fit, and only then would the others go.
    world.define("children: [{id: other, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}]");
    let _engine = world.start().await;
    assert_eq!(world.stands("BrakeTripped").await["brake"]["waiting"], 8);
    world.exists("Secret/p3").await;
    world.quiet().await;
    assert_eq!((world.data_uids().await, world.on_version("one").await.len()), (data, 4));
    world.define(&ordered);
    world.stands("Running").await;
    world.gone("Secret/p3").await;
}

#[tokio::test]
async fn of_what_parents_cause_no_more_than_the_limit_goes_and_a_pause_undoes_nothing() {
    let world = World::with(&app("one", "brake: {maxDeletes: 2}")).await;
    let engine = world.start_fleet(4).await;
    for name in ["p0", "p1"] {
        world.patch(&format!("Thing/{name}"), "{spec: {tier: iron}}").await;
        world.gone(&format!("ConfigMap/{name}-data")).await;
    }
    world.quiet().await;
    drop(engine);
    let engine = world.start().await;
    world.patch("Thing/p2", "{spec: {tier: iron}}").await;
    let status = world.stands("BrakeTripped").await;
    assert_eq!([&status["brake"]["waiting"], &status["brake"]["deleted"]], [1, 2]);
    world.patch("Thing/p2", "{metadata: {annotations: {evenkeel.dev/paused: 'true'}}}").await;
    assert_eq!(world.standing(|status| status["parents"]["paused"] == 1).await["reason"], "BrakeTripped");
    let _engine = world.restart_quietly(engine, 4).await;
    world.patch("Thing/p2", "{metadata: {annotations: null}, spec: {tier: gold}}").await;
    world.stands("Running").await;
    assert_eq!(world.data_uids().await.len(), 2);
}

#[tokio::test]
async fn recreates_withdrawals_and_expiries_count_too() {
    let spec = |value: &str, extra: &str| {
        format!(
            "
            brake: {{maxDeletes: 2}}
            children:
              - id: frozen
                onImmutable: Recreate
                object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: $NAME}}, immutable: true, data: {{value: {value}}}}}
              {extra}"
        )
    };
    let patch = "- {id: note, ownership: Patch, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {'${{ parent.metadata.name }}': x}}}";
    let world = World::with(&spec("one", patch)).await;
    world.config_map("shared", "{}").await;
    let _engine = world.start_fleet(3).await;
    let uids = world.uids(&["ConfigMap/p0", "ConfigMap/p1", "ConfigMap/p2", "Thing/p0", "Thing/p1"]).await;
    let expiring = things("$ID", &spec("one", patch))
        .replace("namespaces: [$ID]", "namespaces: [$ID], deleteWhen: parent.metadata.name != 'p2'");
    let edits = [
        (things("$ID", &spec("one", "")), 3, "has left the definition"),
        (expiring, 4, "`parent.deleteWhen` is true"),
        (things("$ID", &spec("two", patch)), 3, "immutable"),
    ];
    for (edit, waiting, reason) in edits {
        world.write("rules.yaml", &edit);
        let is_it = |status: &Value| status["brake"]["examples"][0].as_str().is_some_and(|text| text.contains(reason));
        assert_eq!(world.standing(is_it).await["brake"]["waiting"], waiting, "{reason}");
        world.assert_kept(&uids).await;
        assert_eq!(world.get("ConfigMap/shared").await["data"].as_object().unwrap().len(), 3);
    }
    assert!(world.is("Thing/p0", "Ready=False/Waiting").await.contains("the brake"));
    world.approve(&world.stands("BrakeTripped").await).await;
    for name in ["p0", "p1", "p2"] {
        world.field(&format!("ConfigMap/{name}"), "/data/value", "two").await;
    }
}

#[tokio::test]
async fn a_default_brake_stores_no_spec_and_one_that_cannot_be_stored_lets_nothing_go() {
    let world = World::with(&app("one", "")).await;
    world.add_fleet(2).await;
    let engine = world.start_with(&["--default-brake", "1"]).await;
    world.standing(|status| status["ready"] == true && status["parents"]["ready"] == 2).await;
    assert_eq!(world.get("ConfigMap/evenkeel-revisions.$ID").await, Value::Null);
    world.fail("PATCH configmaps/evenkeel-state", Fault::Refuse(403), usize::MAX);
    world.patch("Thing/p0", "{spec: {tier: iron}}").await;
    engine.logs("cannot write ConfigMap").await;
    assert_eq!(world.data_uids().await.len(), 2);
    world.proxy.heal();
    world.gone("ConfigMap/p0-data").await;
    world.define(&misspelt(&app("one", "")));
    world.stands("BrakeTripped").await;
}

/// Runs an engine that may not read the input, until it has counted its parents as failing.
async fn run_blind(world: &World) {
    world.fail("secrets", Fault::Refuse(403), usize::MAX);
    let engine = world.start().await;
    engine.metric("evenkeel_parents error", |count| count == 3.0).await;
    world.quiet().await;
    drop(engine);
    world.proxy.heal();
}

async fn fleet_with_an_input() -> (World, Engine, impl Fn(&str) -> String) {
    let spec = |guards: &str| {
        let input = "\n    inputs: [{id: tiers, apiVersion: v1, kind: Secret, name: tiers}]";
        format!("{input}{}", app("one", guards).replace("when: ", "when: inputs.tiers.type != '' and "))
    };
    let world = World::with(&spec("brake: {maxDeletes: 1}")).await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: tiers}}").await;
    let engine = world.start_fleet(3).await;
    world.until_data_left(3).await;
    (world, engine, spec)
}

#[tokio::test]
async fn an_edit_that_drops_the_brake_is_judged_by_it_though_reads_fail_at_first() {
    let (world, engine, spec) = fleet_with_an_input().await;
    drop(engine);
    world.define(&misspelt(&spec("")));
    run_blind(&world).await;
    let engine = world.start().await;
    engine.metric("evenkeel_parents", |count| count == 3.0).await;
    world.quiet().await;
    assert_eq!(world.data_uids().await.len(), 3);
    world.stands("BrakeTripped").await;
}

#[tokio::test]
async fn an_approval_outlasts_reads_that_fail() {
    let (world, engine, spec) = fleet_with_an_input().await;
    world.fail("DELETE", Fault::Refuse(500), usize::MAX);
    world.define(&misspelt(&spec("brake: {maxDeletes: 1}")));
    world.approve(&world.standing(|status| status["brake"]["waiting"] == 3).await).await;
    world.requests_until(|requests| requests.iter().any(|request| request.method == "DELETE")).await;
    drop(engine);
    run_blind(&world).await;
    let _engine = world.start().await;
    world.until_data_left(0).await;
}
