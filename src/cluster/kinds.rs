//! Which kinds the cluster serves. A watch on CRDs keeps the answers current without polling.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList},
};
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Api, Stats, Wake, Waker, backoff, follow, published};
use crate::model::{Crd, Digest, Doubt, Failure, GroupKind, Kind, KindName, Nulls, Seen, Serving, builtin};

/// Templated kinds come from parents, who could otherwise fill the memory with misses.
const MAX_ANSWERS: usize = 5_000;
const MAX_READERS: usize = 100_000;
/// Only where CRDs cannot be watched.
const POLL: Duration = Duration::from_secs(30);
/// How often to look for a schema that is not published yet. That takes about 12 s.
const SCHEMA_ATTEMPTS: u32 = 7;

#[derive(Clone, Debug, PartialEq)]
struct CrdEntry {
    name: String,
    revision: String,
    established: bool,
    being_deleted: bool,
}

/// The CRDs that claim each kind. A kind whose last one was deleted stays, since discovery may list it for a moment.
#[derive(Default)]
struct Crds(HashMap<GroupKind, Vec<CrdEntry>>);

impl Crds {
    /// The one that serves the kind, or is most likely to. The server accepts a second, but does not establish it.
    fn of(&self, id: &GroupKind) -> Option<Option<&CrdEntry>> {
        Some(self.0.get(id)?.iter().min_by_key(|crd| (!crd.established, crd.being_deleted, &crd.name)))
    }

    /// Replaces the CRDs that `is_gone` names by `arrived`, and returns the kinds that another CRD now speaks for.
    fn update(&mut self, is_gone: impl Fn(&str) -> bool, arrived: Vec<(GroupKind, CrdEntry)>) -> HashSet<GroupKind> {
        // A CRD that is not established may still change its kind.
        let left = self.0.iter().filter(|(_, crds)| crds.iter().any(|crd| is_gone(&crd.name))).map(|(id, _)| id);
        let touched = left.chain(arrived.iter().map(|(id, _)| id));
        let before: Vec<_> = touched.map(|id| (id.clone(), self.of(id).flatten().cloned())).collect();
        self.0.values_mut().for_each(|crds| crds.retain(|crd| !is_gone(&crd.name)));
        arrived.into_iter().for_each(|(id, crd)| self.0.entry(id).or_default().push(crd));
        before.into_iter().filter(|(id, was)| self.of(id).flatten() != was.as_ref()).map(|(id, _)| id).collect()
    }
}

struct Slot {
    answer: Seen<Arc<Kind>>,
    /// Woken once, when the answer changes.
    readers: HashSet<Digest>,
    lookup: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct State {
    crds: Crds,
    /// `None` until it is known whether CRDs can be watched.
    watches_crds: Option<bool>,
    slots: HashMap<KindName, Slot>,
    watcher: Option<AbortOnDropHandle<()>>,
}

pub struct Kinds {
    api: Api,
    waker: Waker,
    state: Mutex<State>,
    pub changed: watch::Sender<()>,
}

impl Kinds {
    /// Without `watch_crds`, discovery alone answers, and a missing kind is asked for again and again.
    pub fn start(api: Api, waker: Waker, stats: Stats, watch_crds: bool) -> Arc<Self> {
        let kinds = Arc::new(Self { api, waker, state: Mutex::default(), changed: watch::Sender::new(()) });
        let mut state = kinds.state.lock();
        if watch_crds {
            state.watcher = Some(AbortOnDropHandle::new(tokio::spawn(follow_crds(
                kinds.api.clone(),
                stats,
                Arc::downgrade(&kinds),
            ))));
        } else {
            state.watches_crds = Some(false);
        }
        drop(state);
        kinds
    }

    /// `reader` is woken when a kind that is not served now gets another answer.
    pub fn get(self: &Arc<Self>, name: &KindName, reader: Option<Digest>) -> Seen<Arc<Kind>> {
        if let Some(kind) = builtin::find(name) {
            return Seen::Present(kind);
        }
        let mut state = self.state.lock();
        if !state.slots.contains_key(name) {
            if state.slots.len() >= MAX_ANSWERS {
                state.slots.retain(|_, slot| slot.answer != Seen::Absent);
            }
            state.slots.insert(
                name.clone(),
                Slot { answer: Seen::Unknown(Doubt::Pending), readers: HashSet::new(), lookup: None },
            );
            self.look_up(&mut state, |asked| asked == name);
        }
        let Some(slot) = state.slots.get_mut(name) else { return Seen::Unknown(Doubt::Pending) };
        if slot.readers.len() >= MAX_READERS {
            // Those that still exist ask again.
            self.wake(slot);
        }
        slot.readers.extend(reader.filter(|_| !matches!(&slot.answer, Seen::Present(kind) if !kind.is_being_deleted)));
        slot.answer.clone()
    }

    pub async fn resolve(self: &Arc<Self>, name: &KindName) -> Result<Option<Arc<Kind>>, Failure> {
        let mut changed = self.changed.subscribe();
        loop {
            match self.get(name, None).known() {
                Err(Doubt::Pending) => _ = changed.changed().await,
                Err(Doubt::Failed(failure)) => return Err(failure),
                Ok(answer) => return Ok(answer),
            }
        }
    }

    /// Asks the server itself, whatever the watch has shown so far.
    pub async fn serving_now(&self, name: &KindName) -> Result<Serving, Failure> {
        let crd = {
            let state = self.state.lock();
            state.crds.of(&name.id).flatten().filter(|_| state.watches_crds == Some(true)).cloned()
        };
        let Some(crd) = crd else { return Ok(Serving::of(discover(&self.api, name).await?.as_ref())) };
        let found = self.api.get_json::<Crd<IgnoredAny>>(&crd_path(&crd.name)).await?;
        Ok(found.map_or(Serving::NotServed, |crd| crd.serving(name)))
    }

    /// Every kind whose objects can be listed and patched, and the paths at which discovery failed.
    pub async fn all_with_finalizers(&self) -> Result<(Vec<Kind>, Vec<(String, Failure)>), Failure> {
        let groups = self.api.get_json::<APIGroupList>("/apis").await?.unwrap_or_default().groups;
        let versions = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
        let (mut kinds, mut gaps) = (Vec::<Kind>::new(), vec![]);
        for api_version in ["v1".to_owned()].into_iter().chain(versions) {
            let path = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
            let listed = self.api.get_json::<APIResourceList>(&path).await;
            let listed = listed.map_err(|failure| gaps.push((path, failure))).unwrap_or_default();
            for resource in listed.unwrap_or_default().resources {
                let name = KindName::new(&api_version, &resource.kind);
                let allows = |verb: &str| resource.verbs.iter().any(|one| one == verb);
                if allows("list") && allows("patch") && kinds.iter().all(|kind| kind.id != name.id) {
                    kinds.push(Kind { plural: resource.name, namespaced: resource.namespaced, ..Kind::guessed(&name) });
                }
            }
        }
        Ok((kinds, gaps))
    }

    /// Asks again. An aggregated API can arrive without any CRD changing.
    pub fn recheck(self: &Arc<Self>, id: &GroupKind) {
        self.look_up(&mut self.state.lock(), |asked| asked.id == *id);
    }

    /// The server ends the watches of a kind whose CRD changes. Where CRDs cannot be watched, nothing else tells of it.
    pub(super) fn note_broken_watch(self: &Arc<Self>, id: &GroupKind) {
        if self.state.lock().watches_crds == Some(false) {
            self.recheck(id);
        }
    }

    pub fn crd_revision(&self, id: &GroupKind) -> Option<String> {
        Some(self.state.lock().crds.of(id)??.revision.clone())
    }

    fn wake(&self, slot: &mut Slot) {
        for id in std::mem::take(&mut slot.readers) {
            self.waker.send(Wake::Reader { id, urgent: false }).ok();
        }
    }

    /// The old answer stands until the new one is in.
    fn look_up(self: &Arc<Self>, state: &mut State, is_affected: impl Fn(&KindName) -> bool) {
        let Some(watches_crds) = state.watches_crds else { return };
        for (name, slot) in state.slots.iter_mut().filter(|(name, _)| is_affected(name)) {
            let crd = state.crds.of(&name.id).filter(|_| watches_crds).map(|crd| crd.cloned());
            let lookup =
                tokio::spawn(keep_asking(self.api.clone(), name.clone(), crd, !watches_crds, Arc::downgrade(self)));
            slot.lookup = Some(AbortOnDropHandle::new(lookup));
        }
    }

    /// A receiver may ask for a kind while it holds the channel's lock, so ours goes first.
    fn announce(&self, state: parking_lot::MutexGuard<'_, State>) {
        drop(state);
        self.changed.send_replace(());
    }

    fn publish(&self, name: &KindName, answer: Seen<Arc<Kind>>) {
        let mut state = self.state.lock();
        let is_current = |slot: &&mut Slot| {
            slot.lookup.as_ref().is_some_and(|lookup| Some(lookup.abort_handle().id()) == tokio::task::try_id())
        };
        if let Some(slot) = state.slots.get_mut(name).filter(is_current).filter(|slot| slot.answer != answer) {
            slot.answer = answer;
            self.wake(slot);
            self.announce(state);
        }
    }

    fn update_crds(
        self: &Arc<Self>,
        watches_crds: bool,
        is_gone: impl Fn(&str) -> bool,
        arrived: Vec<(GroupKind, CrdEntry)>,
    ) {
        let mut state = self.state.lock();
        let all = state.watches_crds.replace(watches_crds) != Some(watches_crds);
        let changed = state.crds.update(is_gone, arrived);
        if all || !changed.is_empty() {
            self.look_up(&mut state, |name| all || changed.contains(&name.id));
            self.announce(state);
        }
    }
}

async fn keep_asking(api: Api, name: KindName, crd: Option<Option<CrdEntry>>, polls: bool, kinds: Weak<Kinds>) {
    let mut misses = 0;
    for attempt in 1.. {
        let mut answer = match &crd {
            Some(Some(crd)) if crd.established => read_crd(&api, &crd.name, &name).await,
            Some(_) => Ok(None),
            None => discover(&api, &name).await,
        };
        let mut awaits_schema = false;
        if let Ok(Some(kind)) = &mut answer
            && polls
            && published::is_custom(&kind.id.group)
        {
            kind.custom = true;
            match published::schema(&api, kind).await {
                Ok(Some(schema)) => *kind = kind.clone().with_schema(&schema),
                Err(failure) if failure.needs_a_person() => {}
                other => (awaits_schema, misses) = (other.is_err() || misses + 1 < SCHEMA_ATTEMPTS, misses + 1),
            }
            if awaits_schema {
                kind.nulls = Nulls::Unknown;
            }
        }
        let Some(kinds) = kinds.upgrade() else { return };
        let is_final = answer.as_ref().is_ok_and(|kind| Serving::of(kind.as_ref()) == Serving::Served || !polls);
        let asked = answer.as_ref().err().map(Failure::retry_after).unwrap_or_default();
        if answer.as_ref().err().is_none_or(|failure| failure.needs_a_person() || attempt > 5) {
            kinds.publish(&name, answer.map(|kind| kind.map(Arc::new)).map_err(Doubt::Failed).into());
        }
        drop(kinds);
        if is_final && !awaits_schema {
            return;
        }
        let failures = if awaits_schema { misses } else { attempt };
        tokio::time::sleep(backoff(Duration::from_millis(200), POLL, failures) + asked).await;
    }
}

fn crd_path(crd: &str) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}")
}

async fn read_crd(api: &Api, crd: &str, name: &KindName) -> Result<Option<Kind>, Failure> {
    let found = api.get_json::<Crd>(&crd_path(crd)).await?;
    Ok(found.filter(Crd::is_established).and_then(|crd| crd.kind(name)))
}

async fn discover(api: &Api, name: &KindName) -> Result<Option<Kind>, Failure> {
    let group = &name.id.group;
    let versions = match (&name.version, group.as_str()) {
        (Some(version), _) => vec![version.clone()],
        (None, "") => vec!["v1".to_owned()],
        // The server lists them best first, and not every version has every kind.
        (None, _) => api
            .get_json::<APIGroup>(&format!("/apis/{group}"))
            .await?
            .into_iter()
            .flat_map(|group| group.versions)
            .map(|one| one.version)
            .collect(),
    };
    for version in versions {
        let path = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        let resources = api.get_json::<APIResourceList>(&path).await?.unwrap_or_default().resources;
        if let Some(found) =
            resources.iter().find(|resource| resource.kind == name.id.kind && !resource.name.contains('/'))
        {
            let allows = |verb: &str| found.verbs.iter().any(|one| one == verb);
            return Ok(Some(Kind {
                // Discovery stops offering `create` for a kind whose CRD is being deleted.
                is_being_deleted: allows("deletecollection") && !allows("create"),
                version,
                plural: found.name.clone(),
                namespaced: found.namespaced,
                status_subresource: resources.iter().any(|resource| resource.name == format!("{}/status", found.name)),
                custom: group.contains('.') && !group.ends_with(".k8s.io"),
                ..Kind::guessed(name)
            }));
        }
    }
    Ok(None)
}

async fn follow_crds(api: Api, stats: Stats, kinds: Weak<Kinds>) {
    let entry = |crd: &Crd<IgnoredAny>| {
        (
            crd.id(),
            CrdEntry {
                name: crd.metadata.name.clone().unwrap_or_default(),
                revision: crd.revision(),
                established: crd.is_established(),
                being_deleted: crd.is_being_deleted(),
            },
        )
    };
    let is_named = |crd: &Crd<IgnoredAny>, name: &str| crd.metadata.name.as_deref() == Some(name);
    let mut listed = vec![];
    // A page of CRDs is large, although all but their names is skipped.
    let config = watcher::Config::default().page_size(25);
    follow(
        kube::Api::<Crd<IgnoredAny>>::all(api.watch_client()),
        config,
        "customresourcedefinitions",
        &stats,
        |event| {
            let Some(kinds) = kinds.upgrade() else { return };
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(crd)) => listed.push(entry(&crd)),
                Ok(Event::InitDone) => kinds.update_crds(true, |_| true, std::mem::take(&mut listed)),
                Ok(Event::Apply(crd)) => kinds.update_crds(true, |name| is_named(&crd, name), vec![entry(&crd)]),
                Ok(Event::Delete(crd)) => kinds.update_crds(true, |name| is_named(&crd, name), vec![]),
                Err(Doubt::Failed(_)) => kinds.update_crds(false, |_| false, vec![]),
                Err(Doubt::Pending) => {}
            }
        },
    )
    .await;
}

impl kube::Resource for Crd<IgnoredAny> {
    type DynamicType = ();
    type Scope = k8s_openapi::ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        CustomResourceDefinition::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        CustomResourceDefinition::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        CustomResourceDefinition::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        CustomResourceDefinition::plural(&())
    }

    fn meta(&self) -> &kube::core::ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut kube::core::ObjectMeta {
        &mut self.metadata
    }
}
