//! An edit reaches a few parents, deletes nothing, and undoes itself.

use crate::support::{fleet::*, *};

const GATED: &str =
    "rollout: {steps: [{selector: {matchLabels: {tier: canary}}}, {percent: 30}, {approve: true}], soak: 0s}";
const SOAKING: &str = "rollout: {steps: [{selector: {matchLabels: {tier: canary}}}], soak: 1h}";

async fn moved(world: &World, version: &str, count: usize) -> Value {
    let status =
        world.standing(|status| status["rollout"]["moved"] == count && status["rollout"]["phase"] != "Complete").await;
    eventually("they have moved", async || (world.on_version(version).await.len() == count).then_some(())).await;
    world.quiet().await;
    status
}

#[tokio::test]
async fn an_edit_goes_step_by_step_while_the_others_keep_their_own_revision() {
    let world = World::with(&app("one", GATED)).await;
    let engine = world.start_fleet(10).await;
    world.define(&app("two", GATED));
    let status = world.stands("AwaitingApproval").await;
    let expected =
        json!({"affected": 10, "changed": 10, "created": 0, "deleted": 0, "moved": 3, "step": 3, "steps": 4});
    assert!(expected.as_object().unwrap().iter().all(|(key, value)| status["rollout"][key] == *value), "{status:#}");
    let first = world.on_version("two").await;
    assert!(first.len() == 3 && first.contains(&"p0".to_owned()), "{first:?}");

    let waiting = world.on_version("one").await.remove(0);
    world.patch(&format!("Thing/{waiting}"), "{spec: {value: b, tier: iron}}").await;
    assert_eq!(world.field(&format!("ConfigMap/{waiting}"), "/data/value", "b").await["data"]["version"], "one");
    world.gone(&format!("ConfigMap/{waiting}-data")).await;
    world.thing("new", "{value: a, tier: gold}").await;
    assert_eq!(world.exists("ConfigMap/new").await["data"]["version"], "one");
    world.standing(|status| status["parents"]["ready"] == 11).await;

    let _engine = world.restart_quietly(engine, 11).await;
    world.approve(&json!({"pendingApproval": "0123456789ab"})).await;
    world.quiet().await;
    assert_eq!(world.on_version("two").await, first);
    world.approve(&status).await;
    let done = world.stands("Running").await;
    assert_eq!(
        (&done["revisions"]["stable"], world.on_version("two").await.len()),
        (&status["rollout"]["revision"], 11)
    );

    // The approval that is still there counts for no later rollout.
    world.define(&app("three", GATED));
    assert_ne!(world.stands("AwaitingApproval").await["pendingApproval"], status["pendingApproval"]);
    world.take_writes().await;
    world.assert_silent().await;
}

#[tokio::test]
async fn a_misspelt_condition_deletes_nothing_before_the_soak_and_a_revert_is_immediate() {
    let world = World::with(&app("one", SOAKING)).await;
    let _engine = world.start_fleet(4).await;
    let data = world.data_uids().await;
    world.define(&misspelt(&app("two", SOAKING)));
    assert_eq!(moved(&world, "two", 1).await["rollout"]["deleted"], 4);
    world.is("Thing/p0", "Ready").await;
    world.define(&app("one", SOAKING));
    assert_eq!(world.stands("Running").await["rollout"], Value::Null);
    world.field("ConfigMap/p0", "/data/version", "one").await;
    assert_eq!(world.data_uids().await, data);

    // What the parent's owner no longer wants goes under either revision.
    world.define(&misspelt(&app("two", SOAKING)));
    let revision = moved(&world, "two", 1).await["rollout"]["revision"].take();
    world.patch("Thing/p0", "{spec: {tier: iron}}").await;
    world.gone("ConfigMap/p0-data").await;
    world.define(&misspelt(&app("two", &SOAKING.replace("1h", "0s"))));
    assert_eq!(world.stands("Running").await["revisions"]["stable"], revision);
    world.until_data_left(0).await;
}

#[tokio::test]
async fn a_failing_canary_is_rolled_back_with_its_data_and_without_what_was_new() {
    let policy = "rollout: {steps: [{percent: 25}], soak: 0s, deadline: 2s, onFailure: Rollback}";
    let secret = "  - {id: added, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}\n    ";
    let world = World::with(&app("one", policy)).await;
    let engine = world.start_fleet(4).await;
    let data = world.data_uids().await;
    world.take_writes().await;
    world.define(&misspelt(&app("slow", &format!("{secret}{policy}"))));
    let status = world.stands("RolledBack").await;
    let canary = status["rollout"]["failing"][0]["name"].as_str().unwrap().split_once('/').unwrap().1;
    let cause = format!("{canary} (Progressing: ConfigMap {}/{canary} is not ready)", world.id);
    assert!(status["stalled"] == true && status["message"].as_str().unwrap().contains(&cause), "{status:#}");
    world.field(&format!("ConfigMap/{canary}"), "/data/version", "one").await;
    world.gone(&format!("Secret/{canary}")).await;
    world.standing(|status| status["parents"]["ready"] == 4).await;
    let writes = world.take_writes().await;
    assert!(
        writes.contains(&format!("DELETE secrets/{canary}")) && writes.iter().all(|write| write.contains(canary)),
        "{writes:?}"
    );
    assert_eq!(world.data_uids().await, data);
    world.restart_quietly(engine, 4).await;
}

#[tokio::test]
async fn a_halted_rollout_gives_way_to_the_next_edit_or_to_a_rollback_by_hand() {
    let policy = "rollout: {steps: [{percent: 25}, {approve: true}], soak: 0s}";
    let world = World::with(&app("one", policy)).await;
    let engine = world.start_fleet(4).await;
    // The server refuses this label, which stalls the parent at once.
    world.define(&app("two", policy).replace("role: config", "role: config, wrong: 'a b'"));
    let halted = world.stands("RolloutHalted").await;
    assert_eq!(
        (&halted["rollout"]["moved"], &halted["rollout"]["failing"][0]["reason"]),
        (&json!(1), &json!("Invalid"))
    );

    world.define(&app("three", policy));
    let status = world.stands("AwaitingApproval").await;
    let canary = halted["rollout"]["failing"][0]["name"].as_str().unwrap().split_once('/').unwrap().1;
    assert_eq!(world.on_version("three").await, [canary]);

    // An edit that cannot run leaves every parent where it is.
    world.write("rules.yaml", &things("$ID", &app("four", policy)).replace("object:", "objekt:"));
    engine.logs("invalid edit").await;
    world.patch(&format!("Thing/{canary}"), "{spec: {value: b}}").await;
    world.field(&format!("ConfigMap/{canary}"), "/data/value", "b").await;
    world.quiet().await;
    assert_eq!((world.on_version("three").await, world.on_version("one").await.len()), (vec![canary.to_owned()], 3));

    world.patch(STATE, &json!({"data": {"rollback": status["rollout"]["id"]}}).to_string()).await;
    world.field(&format!("ConfigMap/{canary}"), "/data/version", "one").await;
    world.define(&app("three", policy));
    assert!(world.stands("RolledBack").await["message"].as_str().unwrap().ends_with("by hand"));
}

#[tokio::test]
async fn a_revision_that_does_not_render_never_starts_and_a_fix_rolls_over_a_broken_fleet() {
    let policy = "rollout: {steps: [{percent: 50}], soak: 0s}";
    let world = World::with(&app("one", policy)).await;
    let _engine = world.start_fleet(4).await;
    world.take_writes().await;
    let broken = |guards| app("two", guards).replace("spec.value", "spec.vaule");
    world.define(&broken(policy));
    let status = world.stands("RolloutRefused").await;
    assert!(
        status["rollout"]["renderErrors"] == 4 && status["message"].as_str().unwrap().contains("vaule"),
        "{status:#}"
    );
    assert_eq!(world.take_writes().await, [""; 0]);

    world.define(&broken(""));
    for number in 0..4 {
        world.is(&format!("Thing/p{number}"), "Stalled").await;
    }
    // A definition from a file that has no guard leaves nothing stored.
    for name in [STATE, "ConfigMap/evenkeel-revisions.$ID"] {
        world.field(name, "/data", Value::Null).await;
    }
    world.define(&app("three", policy));
    assert_eq!(world.stands("Running").await["rollout"]["affected"], 4);
    assert_eq!(world.on_version("three").await.len(), 4);
}

#[tokio::test]
async fn only_affected_parents_count_and_are_written_and_judging_reads_nothing() {
    let policy = "rollout: {steps: [{selector: {matchLabels: {tier: canary}}}], soak: 1h}";
    let world = World::with(&app("one", policy)).await;
    let _engine = world.start_fleet(6).await;
    world.take_writes().await;
    let some = |guards: &str| app("\"${{ 'two' if parent.metadata.name in ['p3', 'p4'] else 'one' }}\"", guards);
    world.define(&some(policy));
    // The canary is not touched, so one parent that is takes its place.
    assert_eq!(moved(&world, "two", 1).await["rollout"]["affected"], 2);
    world.define(&some(&policy.replace("1h", "0s")));
    world.stands("Running").await;
    world.quiet().await;
    let mut requests: Vec<_> = world.take_requests().iter().map(describe).collect();
    requests.retain(|request| !request.contains("configmaps/evenkeel"));
    requests.sort();
    assert_eq!(requests, ["PATCH configmaps/p3", "PATCH configmaps/p4"]);
}

#[tokio::test]
async fn records_that_are_lost_or_damaged_move_no_parent() {
    let world = World::with(&app("one", SOAKING)).await;
    let engine = world.start_fleet(3).await;
    world.define(&misspelt(&app("two", SOAKING)));
    moved(&world, "two", 1).await;
    for name in [STATE, "ConfigMap/evenkeel-revisions.$ID"] {
        world.delete(name).await;
        world.exists(name).await;
    }
    world.quiet().await;
    drop(engine);
    let state = world.get(STATE).await["data"]["state"].take();
    world.patch(STATE, "{data: {state: '{}'}}").await;
    let _engine = world.start().await;
    assert!(world.stands("DamagedRecord").await["message"].as_str().unwrap().contains("the key `state`"));
    world.patch(STATE, &json!({"data": {"state": state}}).to_string()).await;
    world.stands("RollingOut").await;
    world.quiet().await;
    assert_eq!((world.on_version("two").await, world.data_uids().await.len()), (vec!["p0".to_owned()], 3));
}

#[tokio::test]
async fn shards_agree_on_the_step_and_share_the_brake_across_a_change_of_leader() {
    let guards = "rollout: {steps: [{percent: 25}, {approve: true}], soak: 0s}\n    brake: {maxDeletes: 7}";
    let world = World::with(&app("one", guards)).await;
    world.add_fleet(8).await;
    let start = async |shard: &str| world.start_with(&["--shard", shard, "--lease-duration=8s"]).await;
    let (first, _second) = (start("0/2").await, start("1/2").await);
    world.standing(|status| status["ready"] == true && status["parents"]["ready"] == 8).await;
    world.define(&misspelt(&app("two", guards)));
    let status = world
        .standing(|status| status["rollout"]["phase"] == "AwaitingApproval" && status["brake"]["waiting"] == 8)
        .await;
    assert_eq!(status["reason"], "BrakeTripped");

    let standby = start("0/2").await;
    first.signal("TERM");
    standby.logs("leading").await;
    world.quiet().await;
    assert_eq!((world.on_version("two").await.len(), world.data_uids().await.len()), (2, 8));
    world.approve(&status).await;
    world.until_data_left(6).await;
    let status = world.stands("AwaitingApproval").await;
    world.quiet().await;
    assert_eq!(world.data_uids().await.len(), 6);
    world.approve(&status).await;
    world.stands("Running").await;
    world.until_data_left(0).await;

    // Once the guards are gone, no shard keeps them.
    world.define(&app("two", ""));
    world.field(STATE, "/data", Value::Null).await;
    world.until_data_left(8).await;
    world.define(&misspelt(&app("two", "")));
    world.until_data_left(0).await;
}

#[tokio::test]
async fn a_rename_gets_no_edit_past_the_rollout_and_loses_nothing_that_the_canary_has_made() {
    let added = format!(
        "  - {{id: added, object: {{apiVersion: v1, kind: Secret, metadata: {{name: $NAME}}}}}}\n    {SOAKING}"
    );
    let world = World::new().await;
    world.write("rules.yaml", &things("$ID-old", &app("one", SOAKING)));
    world.add_fleet(3).await;
    let _engine = world.start().await;
    world.is("Thing/p2", "Ready").await;
    world.write("rules.yaml", &things("$ID-old", &misspelt(&app("two", &added))));
    let uids = world.uids(&["Secret/p0", "ConfigMap/p0-data", "ConfigMap/p1-data", "ConfigMap/p2-data"]).await;

    world.define(&misspelt(&app("two", &format!("{added}\n    previousNames: [$ID-old]"))));
    moved(&world, "two", 1).await;
    world.field("ConfigMap/p2-data", "/metadata/labels/evenkeel.dev~1definition", world.id.as_str()).await;
    world.assert_kept(&uids).await;
    assert_eq!(world.on_version("two").await, ["p0"]);

    // The first name's own state is the older one by now.
    let status = world.stands("RollingOut").await;
    world.patch(STATE, &json!({"data": {"rollback": status["rollout"]["id"]}}).to_string()).await;
    world.field("ConfigMap/p0", "/data/version", "one").await;
    world
        .write("rules.yaml", &things("$ID-old", &misspelt(&app("two", &format!("{added}\n    previousNames: [$ID]")))));
    for name in ["p0", "p1", "p2"] {
        world
            .field(&format!("ConfigMap/{name}"), "/metadata/labels/evenkeel.dev~1definition", world.localise("$ID-old"))
            .await;
    }
    world.assert_kept(&uids[1..]).await;
    assert_eq!(world.on_version("one").await.len(), 3);
}

#[tokio::test]
async fn a_refused_edit_leaves_the_moved_parents_alone_and_a_rollback_gives_back_what_was_adopted() {
    let policy = "rollout: {steps: [{selector: {matchLabels: {tier: canary}}}, {approve: true}], soak: 0s}";
    let added = format!(
        "  - {{id: theirs, adopt: true, object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: '${{{{ parent.metadata.name }}}}-theirs'}}}}}}\n    {policy}"
    );
    let world = World::with(&app("one", policy)).await;
    let _engine = world.start_fleet(2).await;
    world.config_map("p0-theirs", "{mine: x}").await;
    let uids = world.uids(&["ConfigMap/p0-theirs"]).await;
    world.define(&app("two", &added));
    world.stands("AwaitingApproval").await;
    world.define(&app("three", &added).replace("spec.value", "spec.vaule"));
    let refused = world.stands("RolloutRefused").await;
    assert!(refused["message"].as_str().unwrap().ends_with("keeps its 1 parent"), "{refused:#}");
    world.quiet().await;
    assert_eq!(world.on_version("two").await, ["p0"]);

    world.patch(STATE, &json!({"data": {"rollback": refused["rollout"]["id"]}}).to_string()).await;
    world.field("ConfigMap/p0", "/data/version", "one").await;
    world.assert_kept(&uids).await;

    // Once the revision is the stable one, the object is a child like any other.
    world.define(&app("two", &added));
    world.approve(&world.stands("AwaitingApproval").await).await;
    world.field("ConfigMap/p0-theirs", "/metadata/ownerReferences/0/name", "p0").await;
}

#[tokio::test]
async fn a_lost_canary_is_replaced_and_a_parent_that_came_meanwhile_is_watched_too() {
    let world = World::with(&app("one", SOAKING)).await;
    let _engine = world.start_fleet(3).await;
    let edit = |policy: &str| app("\"${{ 'slow' if parent.metadata.name == 'new' else 'two' }}\"", policy);
    world.define(&misspelt(&edit(SOAKING)));
    let first = moved(&world, "two", 1).await;
    world.delete("Thing/p0").await;
    world.standing(|status| status["rollout"]["id"] != first["rollout"]["id"] && status["rollout"]["step"] == 1).await;
    world.thing("new", "{value: a, tier: gold}").await;
    world.standing(|status| status["parents"]["ready"] == 3 && status["parents"]["total"] == 3).await;
    assert_eq!(
        [world.get("ConfigMap/p1").await, world.get("ConfigMap/p2").await]
            .iter()
            .filter(|it| it["data"]["version"] == "two")
            .count(),
        1
    );

    let uids = world.uids(&["ConfigMap/new-data"]).await;
    world.define(&misspelt(&edit(&SOAKING.replace("1h", "0s, deadline: 2s"))));
    assert_eq!(world.stands("RolloutHalted").await["rollout"]["failing"][0]["name"], format!("{}/new", world.id));
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn reverting_a_wrong_expiry_deletes_no_parent_whether_or_not_it_had_become_stable() {
    let guards = "rollout: {steps: [{percent: 25}, {percent: 75}], soak: 0s}\n    brake: {maxDeletes: 2}";
    let world = World::with(&app("one", guards)).await;
    let _engine = world.start_fleet(4).await;
    let uids = world.uids(&["Thing/p0", "Thing/p1", "Thing/p2", "Thing/p3"]).await;
    let expiring = |guards| things("$ID", &app("one", guards)).replace("[$ID]", "[$ID], deleteWhen: true");
    for (guards, step) in [(guards, json!(3)), ("brake: {maxDeletes: 2}", Value::Null)] {
        world.write("rules.yaml", &expiring(guards));
        world.standing(|status| status["brake"]["waiting"] == 8 && status["rollout"]["step"] == step).await;
        world.assert_kept(&uids).await;
        assert_ne!(world.stands("BrakeTripped").await["rollout"]["phase"], "Complete");
        world.define(&app(
            "one",
            "rollout: {steps: [{percent: 25}, {percent: 75}], soak: 0s}\n    brake: {maxDeletes: 2}",
        ));
        world.stands("Running").await;
        world.assert_kept(&uids).await;
    }
}

#[tokio::test]
async fn a_new_default_deletes_nothing_beyond_the_step_and_a_revert_that_the_guard_holds_moves_the_canary_back() {
    let sites = |version: &str, fields: &str| {
        let parent =
            format!("example.com/v1, kind: Site, crd: {{spec: {{properties: {{value: {{type: string}}{fields}}}}}}}");
        let spec = app(version, "rollout: {steps: [{percent: 1}], soak: 1h}");
        let spec = spec.replace("parent.spec.tier ==", "parent.spec['tier'] | default('gold') ==");
        things("$ID", &spec).replace("tests.io/v1, kind: Thing", &parent)
    };
    let world = World::new().await;
    world.write("rules.yaml", &sites("one", ", tier: {type: string}"));
    let engine = world.start().await;
    engine.logs("reconciling").await;
    for name in ["a", "b", "c"] {
        world
            .apply(&format!(
                "{{apiVersion: example.com/v1, kind: Site, metadata: {{name: {name}}}, spec: {{value: a}}}}"
            ))
            .await;
    }
    let uids = world.uids(&["ConfigMap/a-data", "ConfigMap/b-data", "ConfigMap/c-data"]).await;
    world.write("rules.yaml", &sites("one", ", tier: {type: string, default: Gold}"));
    assert_eq!(world.standing(|status| status["rollout"]["moved"] == 1).await["rollout"]["deleted"], 3);
    world.assert_kept(&uids).await;

    world.write("rules.yaml", &sites("two", ", tier: {type: string}, added: {type: string}"));
    eventually("the canary has moved", async || (world.on_version("two").await.len() == 1).then_some(())).await;
    world.patch("Site/a", "{spec: {added: x}}").await;
    world.write("rules.yaml", &sites("one", ", tier: {type: string}"));
    world.stands("UnsafeCrdChange").await;
    eventually("the canary is back", async || (world.on_version("one").await.len() == 3).then_some(())).await;
    world.assert_kept(&uids).await;
}
