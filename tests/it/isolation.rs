//! One definition's trouble is no other's, and no task dies unnoticed.

use std::fs;

use crate::support::*;

/// Over the things with this `team` label.
fn of_team(team: &str, spec: &str) -> String {
    let selector = format!("namespaces: [$ID], selector: {{matchLabels: {{team: {team}}}}}");
    things(&format!("$ID-{team}"), spec).replace("namespaces: [$ID]", &selector)
}

async fn thing_of(world: &World, team: &str, name: &str) {
    let metadata = format!("{{name: {team}-{name}, labels: {{team: {team}}}}}");
    world.apply(&format!("{{apiVersion: tests.io/v1, kind: Thing, metadata: {metadata}, spec: {{value: v}}}}")).await;
}

#[tokio::test]
async fn definitions_whose_writes_hang_or_are_throttled_hold_up_no_other() {
    let world = World::new().await;
    world.write(
        "rules.yaml",
        &["hung", "stuck", "throttled", "sound"].map(|team| of_team(team, ONE_CHILD)).join("---\n"),
    );
    world.proxy.set_rule(|request| match request.path.split_once("/configmaps/")?.1.split('-').next()? {
        "hung" | "stuck" => Some(Fault::Hang),
        "throttled" => Some(Fault::Refuse(429)),
        _ => None,
    });
    let engine = world.start_with(&["--concurrency=2"]).await;
    for (team, fault) in [("hung", Fault::Hang), ("stuck", Fault::Hang), ("throttled", Fault::Refuse(429))] {
        for name in ["a", "b", "c"] {
            thing_of(&world, team, name).await;
        }
        world.requests_until(|all| all.iter().any(|one| one.path.contains(team) && one.fault == Some(fault))).await;
    }
    thing_of(&world, "sound", "a").await;
    world.is("Thing/sound-a", "Ready").await;

    // No pass that hangs has had to end for it.
    let metrics = engine.http("/metrics").await.1;
    let mut ended = metrics.lines().filter(|line| line.starts_with("evenkeel_reconciles_total"));
    assert_eq!(ended.find(|line| (line.contains("-hung") || line.contains("-stuck")) && line.contains("retry")), None);
}

async fn start_open_to_faults(world: &World) -> (Engine, tempfile::TempDir) {
    let (faults, mut command) = (tempfile::tempdir().unwrap(), binary());
    command.env("EVENKEEL_TEST_FAULTS", faults.path()).args(["run", world.rules(), "--reconcile-timeout=5s"]);
    command.args(["--log-format=json", "--listen=127.0.0.1:0", "-n", &world.id, "--kubeconfig"]);
    command.arg(&world.proxy.kubeconfig);
    let engine = Engine::of(command);
    world.thing("a", "{value: first}").await;
    world.is("Thing/a", "Ready").await;
    (engine, faults)
}

#[tokio::test]
async fn a_watch_or_a_definition_that_panics_is_begun_again_and_any_other_panic_ends_the_process() {
    let world = World::with(ONE_CHILD).await;
    let (mut engine, faults) = start_open_to_faults(&world).await;
    let uid = world.get("ConfigMap/a").await["metadata"]["uid"].clone();
    for (task, panics) in [("watch", 1.0), ("watch", 2.0), ("watch", 3.0), ("definition", 1.0)] {
        fs::write(faults.path().join(format!("panic-{task}")), "").unwrap();
        engine.metric(&format!("evenkeel_task_restarts_total {task}"), |count| count == panics).await;
    }

    // The edit needs the definition's task, and the two changes after it each need a watch.
    let holds = async |key: &str, value: &str| {
        eventually(value, async || (world.get("ConfigMap/a").await["data"][key] == value).then_some(())).await;
    };
    world.define(&ONE_CHILD.replace("{value:", "{edited:"));
    holds("edited", "first").await;
    world.thing("a", "{value: second}").await;
    holds("edited", "second").await;
    world.config_map("a", "{edited: drifted}").await;
    holds("edited", "second").await;
    world.assert_kept(&[("ConfigMap/a", uid)]).await;

    fs::write(faults.path().join("panic-dispatcher"), "").unwrap();
    assert_eq!(engine.exit_code().await, Some(1));
    engine.logs("the engine panicked and exits").await;
}

#[tokio::test]
async fn healthz_fails_while_the_engine_stands_still() {
    let world = World::with(ONE_CHILD).await;
    let (engine, faults) = start_open_to_faults(&world).await;
    let answers = async |code| {
        eventually("/healthz", async || Some(engine.http("/healthz").await).filter(|answer| answer.0 == code)).await.1
    };
    fs::write(faults.path().join("freeze-dispatcher"), "").unwrap();
    assert!(answers(503).await.starts_with("the engine has stood still"));
    fs::remove_file(faults.path().join("freeze-dispatcher")).unwrap();
    assert_eq!(answers(200).await, "ok\n");
}
