//! How a definition is doing: a Reconciler's status, the metrics, and `status`, `approve` and `rollback`.

use std::time::{Duration, Instant};

use futures::StreamExt;

use super::{alone, start_on_reconcilers};
use crate::support::{fleet::*, *};

const RECONCILER: &str = "Reconciler/$ID";
const GUARDS: &str = "rollout: {steps: [{percent: 25}, {approve: true}], soak: 0s}\n    brake: {maxDeletes: 1}";

/// A parent is ready once its spec says so, and does not render without a value.
const GATED: &str = "
    children:
      - id: config
        readyWhen: parent.spec.ready | default(false)
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {value: '${{ parent.spec.value }}'}}";

async fn status(world: &World, arguments: &[&str]) -> Value {
    let output = world.command(&[&["status", "-o", "json"], arguments].concat()).await.exits(0);
    serde_json::from_str(&output.stdout).unwrap()
}

/// `evenkeel status --watch`, with its lines as those of an engine.
fn watch(world: &World, arguments: &[&str]) -> Engine {
    let mut command = binary();
    command.args(["status", "--watch", "-n", &world.id, "--kubeconfig"]).arg(&world.proxy.kubeconfig).args(arguments);
    Engine::of(command)
}

fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn a_definition_from_a_file_without_a_state_is_shown_by_its_ledger_and_its_parents() {
    let world = World::with(GATED).await;
    let id = world.id.clone();
    let unknown = world.command(&["status", &id]).await.exits(1).stderr;
    assert!(unknown.contains(&format!("no record of such a definition in the namespace {id}")), "{unknown}");
    assert!(world.command(&["status"]).await.exits(0).stdout.contains("There is no Reconciler"));
    let _engine = world.start().await;
    for (name, spec, state) in
        [("a", "{value: 1, ready: true}", "Ready"), ("b", "{value: 1}", "Ready=False"), ("c", "{}", "Stalled")]
    {
        world.thing(name, spec).await;
        world.is(&format!("Thing/{name}"), state).await;
    }
    let table = rows(&world.command(&["status"]).await.exits(0).stdout);
    assert_eq!(table[1..], [format!("{id} File Thing Unknown 1/3 1 1 -")]);
    let shown = status(&world, &[&id, "--watch-namespace", &id]).await;
    assert_eq!(shown["ready"], Value::Null);
    assert_eq!(
        shown["parents"]["reasons"][1],
        json!({"reason": "RenderError", "count": 1, "names": [format!("{id}/c")]})
    );
    assert!(world.command(&["approve", &id, "0123456789ab"]).await.exits(1).stderr.contains("nothing of"));
    assert!(world.command(&["approve", &id, "yes"]).await.exits(2).stderr.contains("12 hexadecimal digits"));
    assert!(world.command(&["rollback", &id]).await.exits(1).stderr.contains("has no open rollout"));

    world.fail("GET things", Fault::Refuse(403), 1);
    let blind = status(&world, &[]).await;
    assert_eq!(blind["definitions"][0]["parents"], Value::Null);
    assert!(blind["gaps"][0].as_str().unwrap().starts_with("cannot count the parents of the kind Thing"), "{blind}");

    let mut watching = watch(&world, &[]);
    watching.logs("Unknown; 1 of 3 ready, 1 progressing, 1 failing").await;
    world.take_requests();
    world.thing("c", "{value: 1, ready: true}").await;
    watching.logs("2 of 3 ready, 1 progressing").await;
    assert!(world.take_requests().iter().all(|request| describe(request) != "GET things"), "it lists only once");
    std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    watching.logs(&format!("{id}: removed")).await;
    watching.signal("INT");
    assert_eq!(watching.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_reconciler_shows_that_none_of_its_parents_is_ready_and_writes_that_seldom() {
    let (world, _turn) = alone().await;
    for number in 0..100 {
        world.thing(&format!("p{number}"), if number == 7 { "{}" } else { "{value: 1}" }).await;
    }
    world.apply(&things("$ID", GATED)).await;
    let engine = start_on_reconcilers(&world).await;
    let shown = world.field(RECONCILER, "/status/parents/progressing", 99).await["status"]["parents"].take();
    assert_eq!([&shown["total"], &shown["ready"], &shown["failing"]], [100, 0, 1]);
    assert_eq!(shown["reasons"][1], json!({"reason": "RenderError", "count": 1, "names": [world.localise("$ID/p7")]}));
    let table = rows(&world.kubectl("get reconcilers").await.exits(0).stdout);
    assert_eq!(table[0], "NAME PARENT READY REASON PARENTS PARENTS-READY PROGRESSING FAILING ROLLOUT AGE");
    assert!(table[1].starts_with(&world.localise("$ID Thing True Running 100 0 99 1 ")), "{table:?}");
    let table = rows(&world.command(&["status"]).await.exits(0).stdout);
    assert!(table[1].starts_with(&world.localise("$ID Reconciler Thing Running 0/100 99 1 ")), "{table:?}");

    world.take_writes().await;
    let began = Instant::now();
    for number in 0..100 {
        world.thing(&format!("p{number}"), "{value: 1, ready: true}").await;
        tokio::time::sleep(Duration::from_millis(60)).await;
    }
    world.field(RECONCILER, "/status/parents/ready", 100).await;
    let allowed = 1 + began.elapsed().as_secs() as usize / 5;
    let writes = world.take_writes().await.iter().filter(|write| write.contains("reconcilers")).count();
    assert!(writes <= allowed, "{writes} writes in {:?}", began.elapsed());

    // Longer than the time between two writes.
    let outlast_a_write = async || tokio::time::sleep(Duration::from_secs(5)).await;
    outlast_a_write().await;
    world.assert_silent().await;
    drop(engine);
    let engine = start_on_reconcilers(&world).await;
    engine.metric("evenkeel_parents", |count| count == 100.0).await;
    outlast_a_write().await;
    assert_eq!(world.take_writes().await, [""; 0]);
}

/// Takes a fleet of four through an approval, a rollback and a trip of the brake, with the commands alone.
async fn steer(world: &World, engine: &Engine, define: impl AsyncFn(&str)) {
    let (id, watching) = (world.id.as_str(), watch(world, &[&world.id, "-o", "json"]));
    let until = async |reason: &str| {
        let look = async || {
            let last = serde_json::from_str::<Value>(watching.lines_with("").last()?).unwrap();
            (last["reason"] == reason).then_some(last)
        };
        eventually(reason, look).await
    };
    let is_on = async |series: &str, on: bool| engine.metric(series, |sum| sum == f64::from(u8::from(on))).await;
    define(&app("two", GUARDS)).await;
    let first = until("AwaitingApproval").await;
    let hash = first["pendingApproval"].as_str().unwrap();
    let page = world.command(&["status", id]).await.exits(0).stdout;
    assert!(
        page.contains("-] 1 of 4 affected parents moved") && page.contains(&format!("approve {id} {hash}")),
        "{page}"
    );
    is_on("evenkeel_approval_pending", true).await;

    assert!(world.command(&["approve", id, "0123456789ab"]).await.exits(1).stderr.contains("is not what"));
    let writes = world.take_requests().into_iter().filter(|request| request.query.contains("evenkeel-command"));
    assert_eq!(writes.count(), 0);
    assert!(
        world.command(&["rollback", id]).await.exits(0).stdout.contains(first["revisions"]["stable"].as_str().unwrap())
    );
    assert_eq!(until("RolledBack").await["stalled"], true);
    is_on("evenkeel_rollout RolledBack", true).await;
    is_on("evenkeel_approval_pending", false).await;
    assert!(world.command(&["rollback", id]).await.exits(1).stderr.contains("rolled back already"));
    assert!(world.command(&["approve", id, hash]).await.exits(1).stderr.contains("nothing of"));

    let approve = async |status: Value| {
        world.command(&["approve", id, status["pendingApproval"].as_str().unwrap()]).await.exits(0).stdout
    };
    define(&app("three", GUARDS)).await;
    assert!(approve(until("AwaitingApproval").await).await.contains("towards 3 more parents"));
    assert_eq!(until("Running").await["rollout"]["phase"], "Complete");
    assert_eq!(world.on_version("three").await.len(), 4);
    assert!(world.command(&["rollback", id]).await.exits(1).stderr.contains("revert the spec"));

    is_on("evenkeel_brake_tripped", false).await;
    define(&misspelt(&app("three", "brake: {maxDeletes: 1}"))).await;
    let tripped = until("BrakeTripped").await;
    is_on("evenkeel_brake_tripped", true).await;
    is_on("evenkeel_rollout", false).await;
    assert!(approve(tripped).await.contains("delete 4 objects"));
    world.until_data_left(0).await;
    is_on("evenkeel_brake_tripped", false).await;
}

#[tokio::test]
async fn the_commands_steer_a_definition_from_a_file() {
    let world = World::with(&app("one", GUARDS)).await;
    let engine = world.start_fleet(4).await;
    steer(&world, &engine, async |spec| world.define(spec)).await;
}

#[tokio::test]
async fn the_commands_steer_a_reconciler_which_is_ready_only_when_its_rollout_is_complete() {
    let (world, _turn) = alone().await;
    world.add_fleet(4).await;
    world.apply(&things("$ID", &app("one", GUARDS))).await;
    let engine = start_on_reconcilers(&world).await;
    world.field(RECONCILER, "/status/parents/ready", 4).await;
    let mut states = world.states(RECONCILER);
    let mut seen = vec![states.next().await.unwrap()];
    steer(&world, &engine, async |spec| world.apply(&things("$ID", spec)).await).await;
    while !(seen[seen.len() - 1]["metadata"]["generation"] == 4 && has_condition(&seen[seen.len() - 1], "Ready")) {
        seen.push(tokio::time::timeout(PATIENCE, states.next()).await.unwrap().unwrap());
    }
    // The second generation was rolled back, and the last is ready only at the end.
    for ready in seen[..seen.len() - 1].iter().filter(|state| has_condition(state, "Ready")) {
        let (generation, phase) = (&ready["metadata"]["generation"], &ready["status"]["rollout"]["phase"]);
        assert!(generation == 1 || generation == 3 && phase == "Complete", "{ready:#}");
    }
    assert!(seen.iter().any(|state| has_condition(state, "Stalled=True/BrakeTripped")));
    assert_eq!(status(&world, &[&world.id]).await["source"], "Reconciler");

    // In the middle of a rollout a restart writes nothing, not even beside an edit that cannot run.
    world.apply(&things("$ID", &misspelt(&app("four", GUARDS)))).await;
    world.is(RECONCILER, "Ready=False/AwaitingApproval").await;
    let mut engine = engine;
    for spec in [misspelt(&app("four", GUARDS)), app("four", GUARDS).replace("spec.value", "spec.value | uper")] {
        world.apply(&things("$ID", &spec)).await;
        world.is(RECONCILER, "Ready=False").await;
        world.field(RECONCILER, "/status/parents/ready", 4).await;
        world.take_writes().await;
        drop(engine);
        engine = start_on_reconcilers(&world).await;
        engine.metric("evenkeel_parents", |count| count == 4.0).await;
        assert_eq!(world.take_writes().await, [""; 0], "{spec}");
    }
    world.apply(&things("$ID", &misspelt(&app("four", GUARDS)))).await;
    world.is(RECONCILER, "Ready=False/AwaitingApproval").await;
    // It needs no --namespace, since the status says where the engine keeps its state.
    run(&["rollback", &world.id, "--kubeconfig", world.proxy.kubeconfig.to_str().unwrap()]).await.exits(0);
    world.is(RECONCILER, "Stalled=True/RolledBack").await;
    world.delete(RECONCILER).await;
    eventually("its series are gone", async || {
        (!engine.http("/metrics").await.1.contains("evenkeel_rollout{")).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_crd_that_drops_the_counts_costs_no_write_for_each_change_of_them() {
    let (world, _turn) = alone().await;
    let current = run(&["crd"]).await.exits(0).stdout;
    let mut released = parse(current.split("\n---\n").next().unwrap());
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    let known = ["conditions", "observedGeneration", "lastGoodSpec"];
    released.pointer_mut(fields).unwrap().as_object_mut().unwrap().retain(|field, _| known.contains(&field.as_str()));
    world.install_crd(&released.to_string()).await;
    world.apply(&things("$ID", GATED)).await;
    // The server takes a moment to use the schema.
    eventually("the server drops the counts", async || {
        let stored = world.patch(RECONCILER, "{status: {parents: {total: 1}}}").await;
        stored["status"]["parents"].is_null().then_some(())
    })
    .await;
    let engine = start_on_reconcilers(&world).await;
    engine.logs("parents").await;
    world.is(RECONCILER, "Ready").await;
    world.take_writes().await;
    world.thing("a", "{value: 1, ready: true}").await;
    world.is("Thing/a", "Ready").await;
    // The new count would be due within five seconds.
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/a", "PATCH things/a/status"]);
    world.install_crd(&current).await;
    world.field(RECONCILER, "/status/parents/ready", 1).await;
}
