//! Several processes, and never two writers for one parent.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use crate::support::*;

const LEASE: Duration = Duration::from_secs(6);
/// A busy server can cost a replica the short lease, and it then repeats the writes that were cut off.
const LONG_LEASE: Duration = Duration::from_secs(120);

struct Replica {
    proxy: Proxy,
    engine: Engine,
}

impl Replica {
    async fn start(world: &World, flag: &str, lease: Duration) -> Self {
        let proxy = Proxy::start(world.sandbox).await.unwrap();
        let engine =
            Engine::spawn(&proxy.kubeconfig, &world.id, &[world.rules(), flag, &format!("--lease-duration={lease:?}")]);
        engine.ready().await;
        Self { proxy, engine }
    }

    /// What it has tried to write for parents, and when.
    fn writes(&self) -> Vec<(String, Instant)> {
        let requests = self.proxy.requests().borrow().clone();
        let writes = requests.iter().filter(|request| {
            request.is_write() && !request.path.contains("/leases") && !request.path.contains("configmaps/evenkeel.")
        });
        writes.map(|request| (describe(request), request.at)).collect()
    }

    fn lease_writes(&self) -> Vec<Instant> {
        let requests = self.proxy.requests().borrow().clone();
        requests
            .iter()
            .filter(|request| {
                request.is_write() && request.path.contains("/leases") && request.code.is_some_and(|code| code < 300)
            })
            .map(|request| request.at)
            .collect()
    }
}

async fn pair() -> (World, Replica, Replica) {
    let world = World::with(ONE_CHILD).await;
    let leader = Replica::start(&world, "--leader-elect", LEASE).await;
    leader.engine.logs("leading").await;
    world.thing("a", "{value: 0}").await;
    world.is("Thing/a", "Ready").await;
    let standby = Replica::start(&world, "--leader-elect", LEASE).await;
    standby.engine.logs("standing by").await;
    (world, leader, standby)
}

#[tokio::test]
async fn a_standby_takes_over_with_warm_caches_and_no_needless_write() {
    for signal in ["TERM", "KILL"] {
        let (_world, mut leader, standby) = pair().await;
        let lists = || {
            standby
                .proxy
                .requests()
                .borrow()
                .iter()
                .filter(|request| request.query.contains("limit=") && !request.path.contains("/leases"))
                .count()
        };
        let lists_before = lists();
        leader.engine.signal(signal);
        standby.engine.metric("evenkeel_parents ready", |count| count == 1.0).await;
        assert_eq!(leader.engine.exit_code().await, (signal == "TERM").then_some(0));
        quiet(&standby.proxy).await;
        assert_eq!((standby.writes(), lists()), (vec![], lists_before));
        let gap = standby.lease_writes()[0] - *leader.lease_writes().last().unwrap();
        eprintln!("after SIG{signal} the standby took the lease {gap:?} after the leader's last write to it");
        assert_eq!(gap >= LEASE, signal == "KILL", "only a lease that was not given back is waited out");
    }
}

#[tokio::test]
async fn a_frozen_or_cut_off_leader_stops_writing_before_the_next_begins() {
    for frozen in [true, false] {
        let (world, leader, standby) = pair().await;
        let edits = async {
            for value in 1.. {
                world.thing("a", &format!("{{value: {value}}}")).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let handover = async {
            if frozen {
                leader.engine.signal("STOP");
            } else {
                // Only its renewals are cut, so nothing but its own clock keeps it from writing.
                leader.proxy.set_rule(|request| request.path.contains("/leases").then_some(Fault::Hang));
            }
            eventually("the standby writes", async || (standby.writes().len() > 2).then_some(())).await;
            leader.engine.signal("CONT");
            leader.engine.logs("lost the lease").await;
            leader.proxy.heal();
            leader.engine.logs("standing by").await;
        };
        tokio::select! { () = edits => {}, () = handover => {} }
        assert!(leader.writes().last().unwrap().1 < standby.writes()[0].1, "frozen: {frozen}");

        standby.engine.signal("TERM");
        leader.engine.logs_times("leading", 2).await;
        world.thing("a", "{value: last}").await;
        world.field("ConfigMap/a", "/data/value", "last").await;
    }
}

#[tokio::test]
async fn shards_split_the_parents_and_change_their_count_without_writing_a_child() {
    const PARENTS: usize = 120;
    let world = World::with(ONE_CHILD).await;
    for number in 0..PARENTS {
        world.thing(&format!("p{number}"), "{value: 1}").await;
    }
    let start = async |count: usize| {
        futures::future::join_all(
            (0..count).map(async |index| Replica::start(&world, &format!("--shard={index}/{count}"), LONG_LEASE).await),
        )
        .await
    };
    let all_ready = async |shards: &[Replica]| {
        eventually("every parent is ready", async || {
            let counts = futures::future::join_all(
                shards.iter().map(|shard| shard.engine.metric("evenkeel_parents ready", |_| true)),
            )
            .await;
            (counts.iter().sum::<f64>() == PARENTS as f64).then_some(counts)
        })
        .await
    };
    let mut old = start(3).await;
    let counts = all_ready(&old).await;
    assert!(counts.iter().all(|count| (15.0..=65.0).contains(count)), "{counts:?}");
    let writes: Vec<_> = old.iter().flat_map(Replica::writes).map(|(write, _)| write).collect();
    assert_eq!((writes.len(), writes.iter().collect::<BTreeSet<_>>().len()), (2 * PARENTS, 2 * PARENTS));

    // The last shard will be killed, so its lease must run out soon.
    let last = old.pop().unwrap();
    last.engine.signal("TERM");
    old.push(Replica::start(&world, "--shard=2/3", LEASE).await);
    old[2].engine.logs("leading").await;

    let new = start(4).await;
    for shard in &new {
        shard.engine.logs("standing by").await;
    }
    // As a StatefulSet rolls: the last first. Only the new last shard overlaps nothing but that one.
    old.pop().unwrap().engine.signal("KILL");
    new[3].engine.logs("leading").await;
    assert!(new[..3].iter().all(|shard| shard.engine.lines_with("leading").is_empty()));
    old.iter().for_each(|shard| shard.engine.signal("TERM"));
    all_ready(&new).await;
    assert_eq!(new.iter().flat_map(Replica::writes).count(), 0);
}
