use super::state::{converge_on, snapshot};
use crate::support::{fleet::*, *};

const LIFE: &str = "
    children:
      - {id: role, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}}
      - {id: seed, ownership: Once, object: {apiVersion: v1, kind: Secret, metadata: {name: 'seed-${{ parent.spec.version }}'}}}
      - id: config
        dependsOn: [role, seed]
        onImmutable: Recreate
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, immutable: true, data: {version: '${{ parent.spec.version }}'}}
      - {id: adopted, adopt: true, dependsOn: [config], object: {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {a: ours}}}
      - {id: note, ownership: Patch, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: 'target-${{ parent.spec.version }}'}, data: {a: ours}}}
    beforeDelete:
      - {id: backup, onDelete: Orphan, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: backup}, data: '${{ children.config.data }}'}}";

#[tokio::test]
async fn a_crash_after_every_write_of_a_parents_life_changes_nothing() {
    const KINDS: [&str; 4] = ["Thing", "ConfigMap", "Secret", "ClusterRole"];
    let (steady, crashing) = (World::with(LIFE).await, World::with(LIFE).await);
    let _engine = steady.start().await;
    let mut crashes = 0;
    for version in [Some(1), Some(2), None] {
        for world in [&steady, &crashing] {
            if version == Some(1) {
                world
                    .apply_as(
                        "helm",
                        "{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {old: field}}",
                    )
                    .await;
            }
            match version {
                Some(version) => {
                    world
                        .apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: target-{version}}}}}"))
                        .await;
                    world.thing("a", &format!("{{version: {version}}}")).await;
                }
                None => world.delete("Thing/a").await,
            }
        }
        let has_arrived =
            |thing: &Value| if version.is_some() { has_condition(thing, "Ready") } else { thing.is_null() };
        steady.wait("Thing/a", has_arrived).await;
        // Each engine lives until one write has been stored, and never hears the answer.
        while !has_arrived(&crashing.get("Thing/a").await) {
            let config = crashing.get("ConfigMap/config").await;
            let (mut has_written, is_stale) = (false, version == Some(2) && config["data"]["version"] == "1");
            let has_witness = !crashing.list("Lease", "").await.is_empty();
            crashing.proxy.set_rule(move |request| {
                // A replacement needs the answers to its update and its dry run, which are both refused.
                let is_refused_anyway = request.query.contains("dryRun")
                    || is_stale && describe(request) == "PATCH configmaps/config"
                    || has_witness && describe(request) == "POST leases";
                let is_fatal = request.is_write() && !is_refused_anyway;
                is_fatal.then(|| if std::mem::replace(&mut has_written, true) { Fault::Hang } else { Fault::HangAfter })
            });
            crashing.take_requests();
            let _engine = crashing.spawn(&[]);
            crashing
                .requests_until(|requests| {
                    requests.iter().any(|request| request.is_write() && request.code.is_some_and(|code| code < 300))
                })
                .await;
            crashes += 1;
            assert!(crashes < 60, "it makes no progress");
        }
        if version.is_none() {
            steady.gone("ConfigMap/config").await;
            steady.gone("Secret/seed-2").await;
        }
        converge_on(&crashing, &KINDS, &snapshot(&steady, &KINDS).await, &format!("version {version:?}")).await;
    }
    assert!(crashes >= 25, "only {crashes} writes");
    assert_eq!(crashing.get("ConfigMap/backup").await["data"]["version"], "2");
}

/// Starts one engine after another, each of which dies with its first write, until the definition has this status.
/// After every write, at most `moved` may have left the version `one`, and at least `kept` must have their data.
async fn crash_until(world: &World, (moved, kept): (usize, usize), has_arrived: impl Fn(&Value) -> bool) -> Value {
    for _ in 0..60 {
        let (configs, data) =
            (world.list("ConfigMap", "role=config").await, world.list("ConfigMap", "role=data").await);
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
        let on_new: Vec<_> = configs.iter().filter(|config| config["data"]["version"] != "one").map(name).collect();
        let status = status_in(&world.get(STATE).await);
        let is_in_step = on_new.len() <= moved && on_new.first().is_none_or(|first| first == "p0");
        assert!(is_in_step, "{on_new:?} have moved: {status:#}");
        let data: Vec<_> = data.iter().map(name).collect();
        assert!(kept <= data.len(), "only {data:?} are left: {status:#}");
        if moved > 0 {
            let mut waiting = configs.iter().map(name).filter(|parent| !on_new.contains(parent));
            assert!(waiting.all(|parent| data.contains(&format!("{parent}-data"))), "{data:?}: {status:#}");
        }
        if has_arrived(&json!({"status": status, "moved": on_new.len(), "kept": data.len()})) {
            return status;
        }
        let mut has_written = false;
        world.proxy.set_rule(move |request| {
            request
                .is_write()
                .then(|| if std::mem::replace(&mut has_written, true) { Fault::Hang } else { Fault::HangAfter })
        });
        world.take_requests();
        let _engine = world.spawn(&[]);
        world
            .requests_until(|requests| requests.iter().any(|request| request.is_write() && request.code.is_some()))
            .await;
    }
    panic!("it makes no progress: {:#}", status_in(&world.get(STATE).await));
}

#[tokio::test]
async fn a_crash_after_every_write_takes_no_rollout_past_its_step_and_no_brake_past_its_limit() {
    let guards = |rest: &str| {
        format!(
            "rollout: {{soak: 0s, steps: [{{selector: {{matchLabels: {{tier: canary}}}}}}{rest}}}\n    brake: {{maxDeletes: 1}}"
        )
    };
    let undoing = guards("], deadline: 1s, onFailure: Rollback");
    let gated = guards(", {approve: true}, {percent: 50}, {approve: true}]");
    let shows = |reason: &'static str, moved: usize, kept: usize| {
        move |seen: &Value| seen["status"]["reason"] == reason && seen["moved"] == moved && seen["kept"] == kept
    };
    let at_rest = |reason, moved, kept| {
        move |seen: &Value| shows(reason, moved, kept)(seen) && seen["status"]["parents"]["ready"] == 4
    };
    let world = World::with(&app("one", &undoing)).await;
    world.add_fleet(4).await;
    crash_until(&world, (0, 0), at_rest("Running", 0, 4)).await;

    // The brake would let this one delete go, so only the rollout keeps the data of the canary, which never soaks.
    world.define(&app("slow", &undoing).replace("'gold'", "'gold' and parent.metadata.name != 'p0'"));
    let status = crash_until(&world, (1, 4), at_rest("RolledBack", 0, 4)).await;
    assert_eq!(status["rollout"]["failing"][0]["name"], world.localise("$ID/p0"));
    world.define(&app("one", &undoing));

    // What has gone stays counted, so the second delete trips the brake.
    world.patch("Thing/p2", "{spec: {tier: iron}}").await;
    crash_until(&world, (0, 3), shows("Running", 0, 3)).await;
    world.patch("Thing/p3", "{spec: {tier: iron}}").await;
    crash_until(&world, (0, 3), shows("BrakeTripped", 0, 3)).await;
    for name in ["Thing/p2", "Thing/p3"] {
        world.patch(name, "{spec: {tier: gold}}").await;
    }
    crash_until(&world, (0, 3), at_rest("Running", 0, 4)).await;

    world.define(&misspelt(&app("two", &gated)));
    let waits = |seen: &Value| seen["status"]["rollout"]["phase"] == "AwaitingApproval";
    let mut status = crash_until(&world, (1, 4), |seen| waits(seen) && shows("BrakeTripped", 1, 4)(seen)).await;
    for (reason, moved) in [("AwaitingApproval", 1), ("AwaitingApproval", 2), ("Running", 4)] {
        world.approve(&status).await;
        let is_next = |seen: &Value| seen["status"]["pendingApproval"] != status["pendingApproval"];
        let has_arrived = |seen: &Value| is_next(seen) && at_rest(reason, moved, 4 - moved)(seen);
        status = crash_until(&world, (moved, 4 - moved), has_arrived).await;
    }
}
