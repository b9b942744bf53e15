//! Leader election on a Lease, by compare-and-swap.
//!
//! No two clocks are compared: a lease has expired when this process has seen no change to it for its whole duration.
//! Each shard has its own Lease, and waits for any other whose buckets overlap, as they do while the count changes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    ResourceExt,
    core::ObjectMeta,
    runtime::watcher::{self, Event},
};
use tokio::{
    sync::{oneshot, watch},
    time::Instant,
};

use super::{retry, settings::Election, shared::Shared};
use crate::{
    cluster::{Api, Write, follow},
    model::{Cause, Failure, Selector, Shard, builtin, names},
};

const ELECTION_LABEL: &str = "evenkeel.dev/election";
const SHARD_ANNOTATION: &str = "evenkeel.dev/shard";

/// The leases of this election, each with when its version was first seen. `None` before the first list.
type Sightings = Option<BTreeMap<String, (Lease, Instant)>>;

struct Candidate {
    election: Election,
    shared: Arc<Shared>,
    api: Api,
    lease_name: String,
    identity: String,
    /// As last written, while it is ours.
    held: Option<Lease>,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Election {
    pub(super) async fn run(self, shared: Arc<Shared>, api: Api, resign: oneshot::Receiver<()>) {
        let shard = shared.settings.shard;
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| names::MANAGER.to_owned());
        let mut candidate = Candidate {
            api: api.within(shared.settings.reconcile_timeout.min(self.duration / 3)),
            lease_name: if shard == Shard::WHOLE {
                self.name.clone()
            } else {
                format!("{}-{}", self.name, shard.to_string().replace('/', "-of-"))
            },
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            election: self.clone(),
            shared: shared.clone(),
            held: None,
        };
        let (sightings, seen) = watch::channel(None);
        tokio::select! {
            () = self.observe(&shared, &api, &sightings) => {}
            () = candidate.campaign(seen) => {}
            _ = resign => {}
        }
        candidate.step_down();
        candidate.give_back().await;
    }

    fn selector(&self) -> Selector {
        Selector::label(ELECTION_LABEL, vec![self.name.clone()])
    }

    async fn observe(&self, shared: &Shared, api: &Api, sightings: &watch::Sender<Sightings>) {
        let leases = kube::Api::<Lease>::namespaced(api.watch_client(), shared.connection.namespace());
        let mut listed = vec![];
        follow(
            leases,
            watcher::Config::default().labels(&self.selector().to_string()),
            "leases.coordination.k8s.io",
            &shared.connection.stats,
            |event| {
                let sight = |known: &BTreeMap<String, (Lease, Instant)>, lease: Lease| {
                    let same = known
                        .get(&lease.name_any())
                        .filter(|(old, _)| old.resource_version() == lease.resource_version());
                    (lease.name_any(), (lease, same.map_or_else(Instant::now, |(_, since)| *since)))
                };
                sightings.send_modify(|known| match (event, known) {
                    (Ok(Event::Init), _) => listed.clear(),
                    (Ok(Event::InitApply(lease)), _) => listed.push(lease),
                    (Ok(Event::InitDone), known) => {
                        let old = known.take().unwrap_or_default();
                        *known = Some(listed.drain(..).map(|lease| sight(&old, lease)).collect());
                    }
                    (Ok(Event::Apply(lease)), Some(known)) => known.extend([sight(known, lease)]),
                    // Its holder does not know yet, so a deleted lease stands until it would have expired.
                    (Ok(Event::Delete(mut lease)), Some(known)) => {
                        lease.metadata.resource_version = None;
                        known.insert(lease.name_any(), (lease, Instant::now()));
                    }
                    _ => {}
                });
            },
        )
        .await;
    }
}

impl Candidate {
    async fn campaign(&mut self, mut seen: watch::Receiver<Sightings>) {
        let (mut failures, mut announced) = (0, false);
        loop {
            let Some(known) = seen.borrow_and_update().clone() else {
                seen.changed().await.ok();
                continue;
            };
            let rivals = known.values().filter(|(lease, _)| self.stands_in_the_way(lease));
            if let Some(expiry) =
                rivals.map(|(lease, since)| *since + duration_of(lease)).max().filter(|expiry| Instant::now() < *expiry)
            {
                if !std::mem::replace(&mut announced, true) {
                    tracing::info!(lease = self.lease_name, "standing by");
                }
                tokio::time::timeout_at(expiry, seen.changed()).await.ok();
                continue;
            }
            match self.acquire(&known).await {
                Ok(()) => {
                    (failures, announced) = (0, false);
                    self.lead().await;
                }
                Err(failure) => {
                    failures += 1;
                    if failure.needs_a_person() {
                        tracing::error!(lease = self.lease_name, error = %failure, "cannot take the lease: grant get, list, watch, create and patch on leases");
                    }
                    tokio::time::sleep(retry::delay(&failure, failures + 3).min(self.election.duration / 3)).await;
                }
            }
        }
    }

    fn stands_in_the_way(&self, lease: &Lease) -> bool {
        let shard =
            lease.annotations().get(SHARD_ANNOTATION).and_then(|shard| shard.parse().ok()).unwrap_or(Shard::WHOLE);
        holder(lease).is_some_and(|holder| holder != self.identity) && shard.overlaps(self.shared.settings.shard)
    }

    async fn acquire(&mut self, known: &BTreeMap<String, (Lease, Instant)>) -> Result<(), Failure> {
        let (previous, started) = (known.get(&self.lease_name).map(|(lease, _)| lease), Instant::now());
        let transitions = previous
            .and_then(|lease| lease.spec.as_ref()?.lease_transitions)
            .map_or(0, |count| count.saturating_add(1));
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(self.lease_name.clone()),
                resource_version: previous.and_then(ResourceExt::resource_version),
                labels: Some([(ELECTION_LABEL.to_owned(), self.election.name.clone())].into()),
                annotations: Some([(SHARD_ANNOTATION.to_owned(), self.shared.settings.shard.to_string())].into()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: Some(i32::try_from(self.election.duration.as_secs()).unwrap_or(i32::MAX)),
                acquire_time: Some(MicroTime(jiff::Timestamp::now())),
                lease_transitions: Some(transitions),
                ..LeaseSpec::default()
            }),
        };
        self.write(lease).await?;
        // Claim first and look second: of two overlapping shards that claim at once, at least one sees the other.
        let listed = self
            .api
            .list(&builtin::of::<Lease>(), Some(self.shared.connection.namespace()), &self.election.selector(), |_| {
                true
            })
            .await?;
        let has_expired = |lease: &Lease| {
            known.get(&lease.name_any()).is_some_and(|(old, _)| old.resource_version() == lease.resource_version())
        };
        let mut leases = listed.iter().map(|lease| serde_json::from_value::<Lease>(lease.to_value()));
        // One that cannot be read may be held.
        if leases.any(|lease| !lease.is_ok_and(|lease| !self.stands_in_the_way(&lease) || has_expired(&lease))) {
            self.give_back().await;
            return Err(Failure::new(Cause::Conflict, "an overlapping shard is running"));
        }
        self.extend_from(started);
        Ok(())
    }

    /// Writing stops a third of the lease before anyone else may begin.
    fn extend_from(&self, renewal_sent: Instant) {
        self.shared.gate.open_until(renewal_sent + self.election.duration * 2 / 3);
    }

    async fn lead(&mut self) {
        tracing::info!(lease = self.lease_name, "leading");
        self.shared.leading.send_replace(true);
        let gate = self.shared.gate.clone();
        tokio::select! {
            biased;
            () = gate.closing() => {}
            () = self.renew() => {}
        }
        self.step_down();
        self.held = None;
        tracing::warn!(lease = self.lease_name, "lost the lease; no longer writing");
    }

    /// Returns when the lease is someone else's.
    async fn renew(&mut self) {
        let mut pause = self.election.duration / 5;
        while let Some(lease) = self.held.clone() {
            tokio::time::sleep(pause).await;
            let sent = Instant::now();
            pause = self.election.duration / 15;
            match self.write(lease).await {
                // After a freeze, an overlapping shard may have taken over without touching this lease.
                Ok(()) if self.shared.gate.is_open() => {
                    self.extend_from(sent);
                    pause = self.election.duration / 5;
                }
                // The last renewal may have been stored although its answer was lost.
                Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {
                    if let Ok(current) = self.api.get(&builtin::of::<Lease>(), &self.reference()).await {
                        self.held = current
                            .and_then(|lease| serde_json::from_value(lease.to_value()).ok())
                            .filter(|lease| holder(lease) == Some(&self.identity));
                    }
                }
                _ => {}
            }
        }
    }

    fn step_down(&self) {
        self.shared.gate.open_until(Instant::now());
        self.shared.leading.send_if_modified(std::mem::take);
    }

    async fn give_back(&mut self) {
        // A renewal may have been cut off after it was stored, so the version is read again.
        if self.held.take().is_some()
            && let Ok(Some(current)) = self.api.get(&builtin::of::<Lease>(), &self.reference()).await
            && let Ok(mut lease) = serde_json::from_value::<Lease>(current.to_value())
            && holder(&lease) == Some(&self.identity)
        {
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            self.write(lease).await.ok();
            self.held = None;
        }
    }

    fn reference(&self) -> crate::model::ObjectRef {
        builtin::of::<Lease>().object(Some(self.shared.connection.namespace()), &self.lease_name)
    }

    /// Stores the lease only over the version that it names, or only as a new one.
    async fn write(&mut self, mut lease: Lease) -> Result<(), Failure> {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(jiff::Timestamp::now()));
        lease.metadata.managed_fields = None;
        let body = serde_json::to_value(&lease).unwrap_or_default();
        let write = if lease.resource_version().is_some() { Write::Patch(&body) } else { Write::Post(&body) };
        let answer = self.api.write(&builtin::of::<Lease>(), &self.reference(), names::MANAGER, write).await?;
        self.held = answer.and_then(|answer| serde_json::from_slice(&answer.bytes).ok());
        Ok(())
    }
}

fn duration_of(lease: &Lease) -> Duration {
    Duration::from_secs(
        lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0).unsigned_abs().into(),
    )
}
