//! What runs after a bad edit, and what it may delete.

use super::{FAR_CHILD, alone, start_on_reconcilers};
use crate::support::*;

const KEEPS_RUNNING: &str = "the last good version keeps running";

fn misspelt(spec: &str) -> String {
    spec.replace("ConfigMap", "ConfigMpa")
}

async fn assert_served(world: &World, value: &str) {
    world.patch("Thing/a", &format!("{{spec: {{value: {value}}}}}")).await;
    world.field("ConfigMap/a", "/data/value", value).await;
}

#[tokio::test]
async fn after_any_bad_edit_the_last_good_version_runs_and_removes_nothing() {
    let extra = "
      - {id: extra, when: parent.spec.extra, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}}";
    let good = format!("{ONE_CHILD}{extra}");
    let world = World::with(&good).await;
    let engine = world.start_with_thing("{value: first, extra: true}").await;
    let uids = world.uids(&["ConfigMap/a", "ConfigMap/extra"]).await;
    world.fail("secrets", Fault::Refuse(403), usize::MAX);
    // Each also changes the child, which shows which version has written it.
    let edited = good.replace("{value:", "{edited: x, value:");
    let edits = [
        ("ConfigMpa", things("$ID", &misspelt(&edited))),
        ("Thnig", things("$ID", &edited).replace("Thing", "Thnig")),
        ("Noed", things("$ID", &format!("{edited}\n    inputs: [{{id: x, apiVersion: v1, kind: Noed, name: x}}]"))),
        (
            "watch secrets",
            things("$ID", &edited.replace("ConfigMap, metadata: {name: extra", "Secret, metadata: {name: extra")),
        ),
        ("watch configmaps", things("$ID", &format!("{edited}\n    serviceAccount: {{namespace: $ID, name: nobody}}"))),
        ("objekt", things("$ID", &edited.replace("object:", "objekt:"))),
    ];
    for (number, (mistake, definition)) in edits.iter().enumerate() {
        world.write("rules.yaml", definition);
        let is_told = || engine.lines_with(KEEPS_RUNNING).iter().any(|line| line.contains(mistake));
        eventually(mistake, async || is_told().then_some(())).await;
        world.patch("Thing/a", "{spec: {extra: false}}").await;
        assert_served(&world, &format!("v{number}")).await;
        assert!(world.is("Thing/a", "Ready=False/Waiting").await.contains("the newest one cannot run yet"));
        assert_eq!(world.get("ConfigMap/a").await["data"]["edited"], Value::Null, "{mistake}");
    }
    world.assert_kept(&uids).await;
    let ledger = world.get("ConfigMap/evenkeel.$ID").await["data"].to_string();
    assert!(["ConfigMpa", "Thnig", "Secret", "nobody"].iter().all(|word| !ledger.contains(word)), "{ledger}");

    // The edit that was only waiting for its rights takes over by itself.
    world.write("rules.yaml", &edits[3].1);
    engine.logs_times("cannot watch secrets", 2).await;
    world.proxy.heal();
    world.field("ConfigMap/a", "/data/edited", "x").await;
    world.gone("ConfigMap/extra").await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_deleted_parent_goes_under_the_last_good_version_but_for_what_the_newer_one_would_keep() {
    let good = format!("{ONE_CHILD}{FAR_CHILD}").replace("name: $ID", "name: '$ID-${{ parent.metadata.name }}'");
    let world = World::with(&good).await;
    let engine = world.start_with_thing("{value: 1}").await;
    for name in ["b", "c"] {
        world.thing(name, "{value: 1}").await;
        world.is(&format!("Thing/{name}"), "Ready").await;
    }
    world.define(&misspelt(&good));
    engine.logs(KEEPS_RUNNING).await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    world.gone("ClusterRole/$ID-a").await;

    let hook = "\n    beforeDelete: [{id: backup, object: {apiVersion: batch/v1, kind: Jbo, metadata: {name: x}}}]";
    world.define(&format!("{good}{hook}"));
    engine.logs("Jbo").await;
    world.delete("Thing/b").await;
    assert!(world.is("Thing/b", "Ready=False/Waiting").await.contains("may add to beforeDelete"));
    assert!(world.get("ClusterRole/$ID-b").await.is_object());
    world.patch("Thing/b", "{metadata: {annotations: {evenkeel.dev/skip-before-delete: 'true'}}}").await;
    world.gone("Thing/b").await;
    world.gone("ClusterRole/$ID-b").await;

    world.define(&good.replace("id: far,", "id: far, onDelete: Orphan, mistake: 1,"));
    world.wait("ClusterRole/$ID-c", |role| role["metadata"]["annotations"].to_string().contains("orphan")).await;
    let uids = world.uids(&["ClusterRole/$ID-c"]).await;
    world.delete("Thing/c").await;
    world.gone("Thing/c").await;
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn the_last_good_version_of_a_reconciler_outlasts_a_restart() {
    let (world, _turn) = alone().await;
    world.apply(&things("$ID", ONE_CHILD)).await;
    let mut engine = start_on_reconcilers(&world).await;
    world.is("Reconciler/$ID", "Ready").await;
    world.thing("a", "{value: first}").await;
    world.is("Thing/a", "Ready").await;
    let invalid = ONE_CHILD.replace("value }}", "value | }}");
    for (spec, reason) in [(invalid.clone(), "InvalidDefinition"), (misspelt(ONE_CHILD), "WaitingForCrds")] {
        // The engine never sees the edit arrive, and the ledger is no help.
        drop(engine);
        world.apply(&things("$ID", &spec)).await;
        world.delete("ConfigMap/evenkeel.$ID").await;
        engine = start_on_reconcilers(&world).await;
        assert_served(&world, reason).await;
        world.is("Reconciler/$ID", &format!("Ready=False/{reason}")).await;
    }
    world.quiet().await;
    world.field("Reconciler/$ID", "/status/parents/ready", 1).await;
    world.take_writes().await;
    drop(engine);
    let _engine = start_on_reconcilers(&world).await;
    assert_eq!(world.take_writes().await, [""; 0]);

    let large = format!("{ONE_CHILD}\n    vars: {{padding: {}}}", "x".repeat(300_000));
    world.apply(&things("$ID", &large)).await;
    assert!(world.is("Reconciler/$ID", "Ready").await.contains("not kept as the last good version"));
    assert_eq!(world.get("Reconciler/$ID").await["status"]["lastGoodSpec"], Value::Null);
    world.apply(&things("$ID", &invalid)).await;
    world.is("Reconciler/$ID", "Ready=False/InvalidDefinition").await;
    assert_served(&world, "remembered").await;
}

#[tokio::test]
async fn a_reconciler_crd_without_room_for_the_last_good_version_causes_no_loop() {
    let (world, _turn) = alone().await;
    let current = run(&["crd"]).await.exits(0).stdout;
    world.install_crd(&current.replace("lastGoodSpec", "somethingElse")).await;
    world.apply(&things("$ID", ONE_CHILD)).await;
    let engine = start_on_reconcilers(&world).await;
    engine.logs("until `evenkeel crd` is applied again").await;
    world.is("Reconciler/$ID", "Ready").await;
    world.field("Reconciler/$ID", "/status/parents/total", 0).await;
    let writes = world.take_writes().await;
    // The counts may come in a write of their own.
    assert!(writes.iter().filter(|write| write.ends_with("/status")).count() <= 2, "{writes:?}");
    world.install_crd(&current).await;
    world.wait("Reconciler/$ID", |reconciler| reconciler["status"]["lastGoodSpec"].is_string()).await;
}

#[tokio::test]
async fn a_crd_that_the_server_refuses_holds_the_edit_back_on_every_shard_and_standby() {
    let world = World::new().await;
    let define = |crd: &str, spec: &str| {
        let parent = format!("example.com/v1, kind: Site, crd: {crd}");
        world.write("rules.yaml", &things("$ID", spec).replace("tests.io/v1, kind: Thing", &parent));
    };
    define("{}", ONE_CHILD);
    let mut leader = world.start_with(&["--shard=0/2"]).await;
    leader.logs("reconciling").await;
    let others = [world.start_with(&["--shard=0/2"]).await, world.start_with(&["--shard=1/2"]).await];
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let assert_all_served = async |value: &str| {
        for name in names {
            let site = format!("apiVersion: example.com/v1, kind: Site, metadata: {{name: {name}}}");
            world.apply(&format!("{{{site}, spec: {{value: {value}}}}}")).await;
            world.field(&format!("ConfigMap/{name}"), "/data/value", value).await;
        }
    };
    assert_all_served("first").await;

    define("{scope: Cluster}", "\n    children: []");
    for engine in &others {
        engine.logs("waiting for the leader to write the CRD").await;
    }
    leader.signal("TERM");
    leader.exit_code().await;
    others[0].logs("field is immutable").await;
    assert_all_served("second").await;

    define("{shortNames: [$ID]}", "\n    children: []");
    for name in names {
        world.gone(&format!("ConfigMap/{name}")).await;
    }
}
