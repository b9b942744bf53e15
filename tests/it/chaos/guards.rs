//! A fleet under a rollout and a brake, through every kind of trouble. The audit log must show that no more went than
//! the brake allows, that no parent moved before its step, and that none lost anything before it had soaked.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::judge::Sent;
use crate::support::{fleet::*, *};

const PARENTS: usize = 6;
const LIMIT: usize = 2;
const SOAK: SignedDuration = SignedDuration::from_secs(1);
const FLAGS: [&str; 1] = ["--reconcile-timeout=4s"];
const CANARY: &str = "{selector: {matchLabels: {tier: canary}}}";

fn guards(steps: &str, more: &str) -> String {
    format!("rollout: {{steps: [{steps}], soak: {}s, {more}}}\n    brake: {{maxDeletes: {LIMIT}}}", SOAK.as_secs())
}

/// How many parents may have moved since the last edit of the definition, and how many may have lost their data.
#[derive(Clone, Copy, Debug)]
struct Leeway {
    moves: usize,
    deletes: usize,
}

/// What the script of one run has allowed.
pub struct Terms {
    seed: u64,
    id: String,
    /// Each holds from its moment until the next one's.
    leeway: Vec<(Timestamp, Leeway)>,
    edits: Vec<Timestamp>,
}

impl Terms {
    /// It knows nothing of the engine's own records. A request that failed counts too, since it might not have.
    pub fn breaches(&self, requests: &[Sent]) -> Vec<String> {
        let (mut edits, mut breaches) = (0, vec![]);
        let (mut moved, mut deleted, mut all_moves) = (BTreeMap::new(), BTreeSet::new(), 0);
        let ours =
            |sent: &&Sent| sent.namespace == self.id && sent.resource == "configmaps" && sent.name.starts_with('p');
        let mut requests: Vec<_> = requests.iter().filter(ours).collect();
        requests.sort_by_key(|sent| sent.at);
        for sent in requests {
            let Some((_, leeway)) = self.leeway.iter().rfind(|(since, _)| *since <= sent.at) else { continue };
            let edits_so_far = self.edits.partition_point(|edited| *edited <= sent.at);
            if std::mem::replace(&mut edits, edits_so_far) != edits_so_far {
                (moved, deleted) = Default::default();
            }
            let breach = match (sent.is_delete, sent.name.strip_suffix("-data")) {
                (false, Some(_)) => None,
                (true, None) => Some("it is always wanted"),
                (false, None) => {
                    all_moves += usize::from(!moved.contains_key(sent.name.as_str()));
                    moved.entry(sent.name.as_str()).or_insert(sent.at);
                    (leeway.moves < moved.len() || !moved.contains_key("p0")).then_some("it is beyond the step")
                }
                (true, Some(parent)) => {
                    deleted.insert(parent);
                    let has_soaked = moved.get(parent).is_some_and(|at| SOAK <= sent.at.duration_since(*at));
                    (leeway.deletes < deleted.len())
                        .then_some("it is more than may go")
                        .or((leeway.moves > 0 && !has_soaked).then_some("its parent has not soaked"))
                }
            };
            breaches.extend(breach.map(|why| format!("seed {}: {sent:?}: {why}, under {leeway:?}", self.seed)));
        }
        if (all_moves, deleted.len()) != (1 + PARENTS, PARENTS) {
            breaches.push(format!("seed {}: saw {all_moves} moves, and {deleted:?} go at the end", self.seed));
        }
        breaches
    }
}

struct Run<'a, F> {
    world: &'a World,
    engine: Engine,
    random: Rng,
    terms: Terms,
    /// What is to happen in the act with this number.
    interruption: (usize, Option<F>),
}

/// `interruption` happens once, at a random point.
pub async fn fleet_with_faults(world: &World, seed: u64, interruption: impl Future<Output = ()>) -> Terms {
    let undoing = guards(CANARY, "deadline: 2s, onFailure: Rollback");
    let gated = guards(&format!("{CANARY}, {{approve: true}}, {{percent: 50}}, {{approve: true}}"), "maxFailed: 0");
    world.define(&app("one", &undoing));
    let engine = world.start_fleet(PARENTS).await;
    all_ready(world, PARENTS).await;
    let (mut random, terms) =
        (Rng::with_seed(seed), Terms { seed, id: world.id.clone(), leeway: vec![], edits: vec![] });
    let mut run = Run { world, engine, interruption: (random.usize(1..=5), Some(interruption)), random, terms };

    // The brake would let this one delete go, so only the rollout keeps the data of the canary, which never soaks.
    run.edit(&app("slow", &undoing).replace("'gold'", "'gold' and parent.metadata.name != 'p0'"));
    run.endure(|status| status["reason"] == "RolledBack").await;
    world.field("ConfigMap/p0", "/data/version", "one").await;
    world.define(&app("one", &undoing));
    world.stands("Running").await;
    all_ready(world, PARENTS).await;
    run.terms.edits.push(Timestamp::now());

    // One more than the limit is unwanted by its parent, and then wanted again.
    for (tier, reason) in [("iron", "BrakeTripped"), ("gold", "Running")] {
        run.allow(0, LIMIT);
        for number in 1..=LIMIT + 1 {
            world.patch(&format!("Thing/p{number}"), &format!("{{spec: {{tier: {tier}}}}}")).await;
            tokio::time::sleep(Duration::from_millis(run.random.u64(..800))).await;
        }
        run.endure(|status| status["reason"] == reason).await;
    }
    all_ready(world, PARENTS).await;

    run.edit(&misspelt(&app("two", &gated)));
    let waits_at = |step: u64| {
        move |status: &Value| status["rollout"]["phase"] == "AwaitingApproval" && status["rollout"]["step"] == step
    };
    let mut status = run.endure(|status| waits_at(2)(status) && status["brake"]["waiting"] == PARENTS).await;
    for (moves, step) in [(1, 2), (PARENTS / 2, 4)] {
        run.allow(moves, moves);
        world.approve(&status).await;
        status = run.endure(|status| waits_at(step)(status) && status["brake"].is_null()).await;
    }
    run.allow(PARENTS, PARENTS);
    world.approve(&status).await;
    run.endure(|status| status["reason"] == "Running").await;
    assert!(run.interruption.1.is_none());

    all_ready(world, 0).await;
    assert_eq!(world.on_version("two").await.len(), PARENTS, "seed {seed}");
    world.standing(|status| status["parents"]["ready"] == PARENTS).await;
    run.terms
}

async fn all_ready(world: &World, with_data: usize) {
    for number in 0..PARENTS {
        world.is(&format!("Thing/p{number}"), "Ready").await;
    }
    world.until_data_left(with_data).await;
    world.quiet().await;
}

impl<F: Future<Output = ()>> Run<'_, F> {
    /// Begins an act, and its trouble.
    fn allow(&mut self, moves: usize, deletes: usize) {
        self.terms.leeway.push((Timestamp::now(), Leeway { moves, deletes }));
        self.world.proxy.unleash_chaos(self.random.u64(..));
    }

    fn edit(&mut self, spec: &str) {
        self.allow(1, 0);
        self.terms.edits.push(Timestamp::now());
        self.world.define(spec);
    }

    /// Kills a few engines at random moments, and then lets one finish the act without faults.
    async fn endure(&mut self, is_over: impl Fn(&Value) -> bool) -> Value {
        let (world, (act, interruption)) = (self.world, &mut self.interruption);
        if let Some(interruption) = interruption.take_if(|_| *act == self.terms.leeway.len()) {
            interruption.await;
        }
        for is_last in [false, false, true] {
            let life = Duration::from_millis(self.random.u64(300..3000));
            let is_done = tokio::time::timeout(life, world.standing(&is_over)).await.is_ok();
            self.engine.child.kill().ok();
            // A new engine also ends the backoffs, which last minutes after some of the faults.
            if is_done || is_last {
                break;
            }
            self.engine = world.spawn(&FLAGS);
        }
        world.proxy.heal();
        self.engine = world.start_with(&FLAGS).await;
        world.standing(is_over).await
    }
}
