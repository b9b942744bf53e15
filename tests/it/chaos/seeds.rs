//! Runs each seed's script twice, once with every kind of trouble, and compares the ends.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use evenkeel::sandbox::Sandbox;
use futures::future::join_all;
use tokio::sync::Barrier;

use super::{
    guards::fleet_with_faults,
    judge::{Allowances, Judge},
    script::{FEEDS, Step, define, populate, script},
    state::{converge_on, snapshot},
};
use crate::support::*;

/// Its own, since the API server is restarted.
static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(true).unwrap());

/// Without `Gadget`: an engine that starts without the CRD of its input leaves its status as it was.
const PARENT_KINDS: [&str; 5] = ["WebApp", "Mesh", "Workload", "ResourceGroup", "Thing"];
const CHILD_KINDS: [&str; 8] = [
    "Deployment",
    "Service",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Role",
    "Slice",
    "ValidatingWebhookConfiguration",
];
const FLAGS: [&str; 1] = ["--reconcile-timeout=4s"];

fn kinds() -> Vec<&'static str> {
    [&PARENT_KINDS[..], &CHILD_KINDS].concat()
}

async fn new_world() -> World {
    let mut world = World::on(&SANDBOX).await;
    world.share_group("example.com");
    define(&world);
    world
}

async fn take(step: &Step, world: &World, allowances: &mut Allowances) {
    allowances.granted.extend(step.allows().iter().map(|object| (world.localise(object), jiff::Timestamp::now())));
    step.take(world).await;
}

/// It takes only the steps that last, so no edit of a definition, no policy and no damage may leave a trace.
async fn without_faults(seed: u64) -> ((World, Engine, BTreeMap<String, Value>), Allowances) {
    let (world, steps) = (new_world().await, script(seed));
    let mut allowances = Allowances { seed, id: world.id.clone(), granted: vec![] };
    let engine = world.start().await;
    populate(&world).await;
    for step in steps.iter().filter(|step| step.target().is_some()) {
        take(step, &world, &mut allowances).await;
    }
    let is_starved = steps.iter().any(|step| step.target() == Some(FEEDS));
    if is_starved {
        world.gone(FEEDS).await;
    }
    // On a loaded machine a second of quiet proves little. A new engine lists, and so has seen every edit.
    drop(engine);
    let engine = world.start().await;
    let state = eventually("the run without faults settles", async || {
        let state = snapshot(&world, &kinds()).await;
        // The Namespace is a parent too.
        let parents =
            1 + state.values().filter(|object| PARENT_KINDS.iter().any(|kind| object["kind"] == *kind)).count();
        let is_settled = state.values().all(|object| object["metadata"][1] == false)
            && engine.metric("evenkeel_parents ready", |_| true).await == (parents + usize::from(!is_starved)) as f64;
        world.quiet().await;
        (is_settled && state == snapshot(&world, &kinds()).await).then_some(state)
    })
    .await;
    ((world, engine, state), allowances)
}

async fn clear(world: &World) {
    let parents =
        ["WebApp/shop", "Mesh/main", "Workload/login", "Workload/tokens", "ResourceGroup/shop", "Thing/vault"];
    for target in parents.into_iter().chain(["Gadget/fed", "Endpoint/first", FEEDS]) {
        Step::Delete(target).take(world).await;
    }
    world.gone("Mesh/main").await;
    world.gone("Slice/$ID-p").await;
}

/// It happens once all runs have come here.
async fn restart_api_server(midway: &Barrier) {
    if midway.wait().await.is_leader() {
        tokio::task::spawn_blocking(|| SANDBOX.restart_api_server()).await.unwrap().unwrap();
    }
    midway.wait().await;
}

/// Returns once the faults are over and an engine runs.
async fn with_faults(seed: u64, midway: &Barrier) -> ((World, Engine), Allowances) {
    let (world, mut random, steps) = (new_world().await, fastrand::Rng::with_seed(seed), script(seed));
    let mut engine = world.start_with(&FLAGS).await;
    populate(&world).await;
    let mut allowances = Allowances { seed, id: world.id.clone(), granted: vec![] };
    let restart_at = random.usize(..steps.len());
    for (number, step) in steps.iter().enumerate() {
        if number % 5 == 0 {
            world.proxy.unleash_chaos(random.u64(..));
        }
        take(step, &world, &mut allowances).await;
        if number == restart_at {
            restart_api_server(midway).await;
        }
        // The engine needs a moment to notice an edit of its files.
        let pause = if matches!(step, Step::Define(Some(_))) { 1000..2500 } else { 0..400 };
        tokio::time::sleep(Duration::from_millis(random.u64(pause))).await;
        if random.u8(..10) == 0 || engine.child.try_wait().unwrap().is_some() {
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
    world.quiet().await;
    ((world, engine), allowances)
}

/// `EVENKEEL_CHAOS_SEEDS=200` runs more.
#[tokio::test]
async fn nothing_wanted_is_deleted_and_every_run_ends_as_one_without_faults() {
    let seeds: Vec<u64> =
        (0..std::env::var("EVENKEEL_CHAOS_SEEDS").map_or(4, |count| count.parse().unwrap())).collect();
    let first = new_world().await;
    for example in ["endpoint-slices", "resource-group", "optional-workload"] {
        first.install_crd(&read(&format!("examples/{example}/crds.yaml"))).await;
    }
    first.install_crd(&["Thing", "Gadget"].map(|kind| crd("tests.io", kind, ANYTHING)).join("\n---\n")).await;
    drop(first.start().await);
    SANDBOX.start_controllers().unwrap();
    let mut judge = Judge::open(&SANDBOX.directory().join("audit.log"));
    for batch in seeds.chunks(10) {
        let calm = join_all(batch.iter().map(|seed| without_faults(*seed))).await;
        let (calm, allowances): (Vec<_>, Vec<_>) = calm.into_iter().unzip();
        assert_eq!(judge.wrong_deletes(&allowances), [""; 0]);
        join_all(calm.iter().map(|(world, ..)| clear(world))).await;
        let expected: Vec<_> = calm.into_iter().map(|(.., state)| state).collect();

        let midway = Barrier::new(2 * batch.len());
        let fleets = batch
            .iter()
            .map(async |seed| fleet_with_faults(&World::on(&SANDBOX).await, *seed, restart_api_server(&midway)).await);
        let runs = batch.iter().map(|seed| with_faults(*seed, &midway));
        let (runs, fleets) = tokio::join!(join_all(runs), join_all(fleets));
        let (runs, allowances): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        // A wrong delete is the better explanation of a wrong end, so it is looked for first as well.
        assert_eq!(judge.wrong_deletes(&allowances), [""; 0]);
        assert_eq!(Vec::from_iter(fleets.iter().flat_map(|terms| terms.breaches(judge.requests()))), [""; 0]);
        let ends = runs.iter().zip(batch).zip(&expected).map(async |(((world, _), seed), expected)| {
            converge_on(world, &kinds(), expected, &format!("seed {seed}")).await;
            world.take_requests();
            assert_eq!(world.take_writes().await, [""; 0], "seed {seed}");
        });
        join_all(ends).await;
        assert_eq!(judge.wrong_deletes(&allowances), [""; 0]);
        join_all(runs.iter().map(|(world, _)| clear(world))).await;
        eprintln!("seeds {batch:?} passed, with {} rightful deletes so far", judge.rightful);
    }
    assert!(judge.rightful > 0, "the judge has seen no delete at all");
}
