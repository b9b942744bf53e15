//! Guarantee 15, and all the others at once: whatever goes wrong, it ends where a run without faults does.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use evenkeel::sandbox::Sandbox;
use futures::future::join_all;
use kube::api::DeleteParams;

use crate::support::*;

/// What must not depend on how it came about, with the test's own names taken out.
async fn snapshot(world: &World, kinds: &[&str]) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    for kind in kinds {
        for mut object in world.list(kind, "").await {
            let metadata = object["metadata"].take();
            let name = metadata["name"].as_str().unwrap();
            if name.starts_with("evenkeel.") || metadata["namespace"].is_null() && !name.contains(&world.id) {
                continue;
            }
            object["metadata"] = json!([
                metadata["finalizers"],
                metadata["deletionTimestamp"].is_string(),
                metadata["ownerReferences"][0]["name"]
            ]);
            if matches!(*kind, "Deployment" | "Service") {
                object["status"].take();
                ["clusterIP", "clusterIPs"].iter().for_each(|key| _ = object["spec"][key].take());
            }
            if let Some(conditions) = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
                conditions.iter_mut().for_each(|condition| _ = condition["lastTransitionTime"].take());
                conditions.sort_by_key(|condition| condition["type"].to_string());
            }
            let anonymous = |text: String| text.replace(&world.id, "ID");
            state.insert(
                anonymous(format!("{kind}/{name}")),
                serde_json::from_str(&anonymous(object.to_string())).unwrap(),
            );
        }
    }
    state
}

async fn converge_on(world: &World, kinds: &[&str], expected: &BTreeMap<String, Value>, context: &str) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        world.quiet().await;
        let found = snapshot(world, kinds).await;
        let Some(name) = expected.keys().chain(found.keys()).find(|name| expected.get(*name) != found.get(*name))
        else {
            return;
        };
        assert!(
            tokio::time::Instant::now() < deadline,
            "{context}: {name} is {}, not {}",
            json!(found.get(name)),
            json!(expected.get(name))
        );
    }
}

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

/// Its own, since the API server is restarted.
static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(false).unwrap());

const DEFINITIONS: [&str; 6] = [
    "webapp/reconciler",
    "mesh-control-plane/reconciler",
    "endpoint-slices/reconciler",
    "resource-group/reconciler",
    "optional-workload/stay-available",
    "optional-workload/remove-conditions",
];
const KINDS: [&str; 9] = [
    "WebApp",
    "Mesh",
    "Workload",
    "ResourceGroup",
    "Deployment",
    "Service",
    "ConfigMap",
    "Slice",
    "ValidatingWebhookConfiguration",
];

/// All worlds share the CRDs, and each has definitions that select only its own parents.
async fn world_of_examples() -> World {
    let mut world = World::on(&SANDBOX).await;
    world.share_group("example.com");
    for (number, file) in DEFINITIONS.iter().enumerate() {
        let mut definition = parse(&read(&format!("examples/{file}.yaml")));
        definition["metadata"]["name"] = json!(format!("$ID-{number}"));
        match definition["spec"]["parent"]["kind"].as_str() {
            Some("Namespace") => {
                definition["spec"]["parent"]["selector"] =
                    json!({"matchLabels": {"kubernetes.io/metadata.name": "$ID"}})
            }
            _ => definition["spec"]["parent"]["namespaces"] = json!(["$ID"]),
        }
        world.write(&format!("{number}.json"), &definition.to_string());
    }
    world
}

async fn populate(world: &World) {
    for sample in ["webapp", "mesh-control-plane", "optional-workload", "resource-group"] {
        world
            .apply(
                &read(&format!("examples/{sample}/sample.yaml"))
                    .replace("legacy-login", "$ID")
                    .replace("  generation: 1\n", "")
                    .replace("name: web}", "name: shop}"),
            )
            .await;
    }
    world.patch("ResourceGroup/shop", "{status: {observedGeneration: 1}}").await;
    world.apply("{apiVersion: example.com/v1, kind: Endpoint, metadata: {name: first}, spec: {address: a}}").await;
    for parent in ["WebApp/shop", "Mesh/main", "Workload/login", "Workload/tokens"] {
        world.is(parent, "Ready").await;
    }
    world.quiet().await;
}

/// Random edits whose end state does not depend on when the engine acts, and what they let it delete.
fn edits(seed: u64) -> (Vec<(&'static str, String)>, Vec<&'static str>) {
    let (mut random, mut edits, mut deletable) = (fastrand::Rng::with_seed(seed), vec![], vec![]);
    while edits.len() < 14 {
        let (number, flag) = (random.u8(1..4), random.bool());
        let (target, edit, allows): (_, _, &[&str]) = match random.u8(..13) {
            0 => ("WebApp/shop", format!("{{spec: {{image: 'app:{number}', replicas: {number}}}}}"), &[]),
            1 => ("WebApp/shop", format!("{{spec: {{env: {{K{number}: {}}}}}}}", if flag { "v" } else { "null" }), &[]),
            2 => (
                "WebApp/shop",
                format!("{{spec: {{retired: {flag}}}}}"),
                if flag { &["deployments/shop"] } else { &[] },
            ),
            3 => (
                "Feature/$ID",
                format!("{{spec: {{retired: {flag}}}}}"),
                if flag { &["deployments/login", "deployments/tokens"] } else { &[] },
            ),
            4 => ("Mesh/main", format!("{{spec: {{timeoutSeconds: {number}}}}}"), &[]),
            5 => ("Deployment/shop", "{spec: {replicas: 0}}".to_owned(), &[]),
            6 => ("ConfigMap/shop", "{data: {GREETING: edited, theirs: kept}}".to_owned(), &[]),
            7 => ("Slice/$ID-p", "{spec: {endpoints: [], note: kept}}".to_owned(), &[]),
            8 => ("Endpoint/first", format!("{{spec: {{address: a{number}}}}}"), &[]),
            9 => ("Service/shop", String::new(), &[]),
            10 => ("Deployment/login", String::new(), &[]),
            11 => ("ConfigMap/settings", String::new(), &[]),
            _ => ("Mesh/main", String::new(), &["validatingwebhookconfigurations/"]),
        };
        // More would be a fight, which is slowed on purpose.
        if edits.iter().filter(|(known, _)| *known == target).count() < 3 {
            edits.push((target, edit));
            deletable.extend(allows);
        }
    }
    (edits, deletable)
}

async fn perform(world: &World, (target, edit): &(&str, String)) {
    eventually("an edit goes through", async || {
        let outcome = if edit.is_empty() {
            world.try_delete(target, &DeleteParams::background()).await
        } else {
            world.try_patch(target, edit).await.map(drop)
        };
        outcome
            .or_else(|error| {
                if matches!(error, kube::Error::Api(status) if status.is_not_found() && status.details.is_some()) {
                    Ok(())
                } else {
                    Err(())
                }
            })
            .ok()
    })
    .await;
}

async fn without_faults(seed: u64) -> BTreeMap<String, Value> {
    let world = world_of_examples().await;
    let engine = world.start().await;
    populate(&world).await;
    for edit in &edits(seed).0 {
        perform(&world, edit).await;
    }
    // On a loaded machine a second of quiet proves little. A new engine lists, and so has seen every edit.
    drop(engine);
    let engine = world.start().await;
    let state = eventually("the run without faults settles", async || {
        let state = snapshot(&world, &KINDS).await;
        let parents = 1 + state.values().filter(|object| KINDS[..4].iter().any(|kind| object["kind"] == *kind)).count();
        let is_settled = state.values().all(|object| object["metadata"][1] == false)
            && engine.metric("evenkeel_parents ready", |_| true).await == parents as f64;
        world.quiet().await;
        (is_settled && state == snapshot(&world, &KINDS).await).then_some(state)
    })
    .await;
    clear(&world).await;
    state
}

async fn clear(world: &World) {
    for target in
        ["WebApp/shop", "Mesh/main", "Workload/login", "Workload/tokens", "ResourceGroup/shop", "Endpoint/first"]
    {
        perform(world, &(target, String::new())).await;
    }
    world.gone("Mesh/main").await;
    world.gone("Slice/$ID-p").await;
}

async fn with_faults(seed: u64, expected: BTreeMap<String, Value>, midway: &tokio::sync::Barrier) {
    const FLAGS: [&str; 1] = ["--reconcile-timeout=4s"];
    let (world, mut random, (edits, deletable)) =
        (world_of_examples().await, fastrand::Rng::with_seed(seed), edits(seed));
    let mut engine = world.start_with(&FLAGS).await;
    populate(&world).await;
    let restart_at = random.usize(..edits.len());
    for (step, edit) in edits.iter().enumerate() {
        if step % 5 == 0 {
            world.proxy.unleash_chaos(random.u64(..));
        }
        perform(&world, edit).await;
        if step == restart_at && midway.wait().await.is_leader() {
            tokio::task::spawn_blocking(|| SANDBOX.restart_api_server()).await.unwrap().unwrap();
        }
        if step == restart_at {
            midway.wait().await;
        }
        tokio::time::sleep(Duration::from_millis(random.u64(..400))).await;
        if random.u8(..6) == 0 || engine.child.try_wait().unwrap().is_some() {
            drop(engine);
            engine = world.spawn(&FLAGS);
        }
    }
    world.proxy.heal();
    // One that meets a fault in its very first request exits, as in a pod, and is started again.
    eventually("an engine runs", async || {
        if engine.child.try_wait().unwrap().is_some() {
            engine = world.spawn(&FLAGS);
        }
        engine.lines_with("listening").pop()
    })
    .await;
    converge_on(&world, &KINDS, &expected, &format!("seed {seed}")).await;
    let deletes = world.take_requests().into_iter().filter(|request| request.method == "DELETE");
    let wrong: Vec<_> = deletes
        .map(|request| describe(&request))
        .filter(|delete| !deletable.iter().any(|allowed| delete.contains(allowed)))
        .collect();
    assert_eq!(wrong, [""; 0], "seed {seed}");
    assert_eq!(world.take_writes().await, [""; 0], "seed {seed}");
    clear(&world).await;
}

/// `EVENKEEL_CHAOS_SEEDS=200` runs more.
#[tokio::test]
async fn the_examples_end_in_the_same_state_under_faults_kills_and_a_server_restart() {
    let seeds: Vec<u64> =
        (0..std::env::var("EVENKEEL_CHAOS_SEEDS").map_or(3, |count| count.parse().unwrap())).collect();
    let first = world_of_examples().await;
    for example in ["endpoint-slices", "resource-group", "optional-workload"] {
        first.install_crd(&read(&format!("examples/{example}/crds.yaml"))).await;
    }
    drop(first.start().await);
    SANDBOX.start_controllers().unwrap();
    for batch in seeds.chunks(20) {
        let expected = join_all(batch.iter().map(|seed| without_faults(*seed))).await;
        let midway = tokio::sync::Barrier::new(batch.len());
        join_all(batch.iter().zip(expected).map(|(seed, expected)| with_faults(*seed, expected, &midway))).await;
        eprintln!("seeds {batch:?} passed");
    }
}
