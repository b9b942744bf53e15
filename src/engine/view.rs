//! The caches as one pass sees them. Each read subscribes the parent to what it read.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use super::{definition::Running, lineup::Clearance, shared::Shared};
use crate::{
    cluster::{self, Api, Interest, Key, Scope, Store, Watch},
    model::{Cause, Digest, Doubt, Failure, Kind, KindName, Object, ObjectRef, Seen, Selector, Tracker, names},
    plan::{Identity, Listed, Loss, Query, Withheld, World},
    program::{Program, Successor},
};

/// A watch by its address, which its `Interest` keeps valid.
type WatchId = usize;
/// Without a query, it is the parent's own children.
type Reading = (WatchId, Option<cluster::Query>);

/// What a parent depends on.
#[derive(Default)]
pub struct Interests {
    subscriptions: HashMap<(WatchId, cluster::Query), Interest>,
    pub asked_about_definitions: bool,
}

impl Interests {
    /// Keeps the earlier ones too, after a pass that did not get as far as reading them again.
    pub fn keep(&mut self, earlier: Self) {
        for (reading, interest) in earlier.subscriptions {
            self.subscriptions.entry(reading).or_insert(interest);
        }
        self.asked_about_definitions |= earlier.asked_about_definitions;
    }
}

pub struct View<'a> {
    shared: &'a Shared,
    running: &'a Running,
    id: Digest,
    home: Option<&'a str>,
    pub interests: RefCell<Interests>,
    pub clearance: Clearance,
    /// A child that is in no cache counts as absent, though a stranger's object may stand in its place.
    pub overlooks_strangers: bool,
    pub is_simulated: bool,
    /// By the bare name of a kind. Two groups that share one only wake the parent more often.
    trackers: RefCell<HashMap<String, Tracker>>,
    snapshot: RefCell<HashMap<Reading, Arc<[Object]>>>,
}

fn key_of(object: &ObjectRef) -> Key {
    Key::new(object.namespace.as_deref(), &object.name)
}

fn id_of(watch: &Arc<Watch>) -> WatchId {
    Arc::as_ptr(watch).addr()
}

fn covers(watch: &Watch, object: &ObjectRef) -> bool {
    watch.key.namespace.is_none() || watch.key.namespace == object.namespace
}

fn joined(mut lists: Vec<Listed>) -> Listed {
    match lists.len() {
        1 => lists.remove(0),
        _ => Ok(lists.into_iter().collect::<Result<Vec<_>, _>>()?.concat().into()),
    }
}

pub fn api<'a>(shared: &'a Shared, running: &'a Running, identity: Identity) -> &'a Api {
    if identity == Identity::Engine { &shared.connection.api } else { &running.revision.api }
}

impl<'a> View<'a> {
    pub fn new(shared: &'a Shared, running: &'a Running, parent: &'a ObjectRef, id: Digest) -> Self {
        Self {
            shared,
            running,
            id,
            home: parent.home(),
            interests: RefCell::default(),
            clearance: Clearance::default(),
            overlooks_strangers: false,
            is_simulated: false,
            trackers: RefCell::default(),
            snapshot: RefCell::default(),
        }
    }

    fn tracker_of(&self, kind: &str) -> Tracker {
        let mut trackers = self.trackers.borrow_mut();
        trackers.get(kind).cloned().unwrap_or_else(|| trackers.entry(kind.to_owned()).or_default().clone())
    }

    /// From now on, only the fields of inputs that this pass has read wake the parent.
    pub fn narrow_interests(&mut self) {
        let trackers = self.trackers.get_mut().iter();
        let footprints: HashMap<_, _> = trackers.map(|(kind, tracker)| (kind, Arc::new(tracker.footprint()))).collect();
        for interest in self.interests.get_mut().subscriptions.values_mut() {
            if let Some(footprint) = footprints.get(&interest.watch.kind.id.kind) {
                interest.narrow(footprint.clone());
            }
        }
    }

    fn subscribe(&self, watch: &Arc<Watch>, query: cluster::Query) {
        let mut interests = self.interests.borrow_mut();
        interests.subscriptions.entry((id_of(watch), query.clone())).or_insert_with(|| watch.subscribe(query, self.id));
    }

    fn read<T>(&self, watch: &Arc<Watch>, read: impl Fn(&Store) -> T) -> Result<T, Doubt> {
        watch.read(&read).or_else(|_| {
            self.subscribe(watch, cluster::Query::Synced);
            // It may have synced just before the subscription.
            watch.read(&read)
        })
    }

    /// The same answer for the rest of the pass, so that only its own requests change what it sees.
    fn read_once(
        &self,
        watch: &Arc<Watch>,
        query: Option<cluster::Query>,
        read: impl Fn(&Store) -> Result<Vec<Object>, Doubt>,
    ) -> Listed {
        let key = (id_of(watch), query);
        if let Some(known) = self.snapshot.borrow().get(&key) {
            return Ok(known.clone());
        }
        let found = Arc::<[_]>::from(self.read(watch, read)??);
        self.snapshot.borrow_mut().insert(key, found.clone());
        Ok(found)
    }

    fn read_name(&self, watch: &Arc<Watch>, object: &ObjectRef) -> Seen<Object> {
        let key = key_of(object);
        let read = |store: &Store| store.get(&key).known().map(Vec::from_iter);
        self.read_once(watch, Some(cluster::Query::Name(key.clone())), read).map(|found| found.first().cloned()).into()
    }

    /// The namespace to watch for something in `namespace`, where that differs from parent to parent.
    fn widest<'n>(&self, namespace: Option<&'n str>, identity: Identity) -> Option<&'n str> {
        let is_limited = if identity == Identity::Engine {
            !self.shared.settings.watch_namespaces.is_empty()
        } else {
            self.running.revision.namespaces != [None]
        };
        namespace.filter(|_| is_limited)
    }

    fn children_watches(&self, kind: &Arc<Kind>) -> Vec<Arc<Watch>> {
        let of_kind = self.running.definition.children.get(&kind.id).into_iter().flatten();
        let watches: Vec<_> = of_kind.filter(|watch| watch.kind.version == kind.version).cloned().collect();
        Some(watches).filter(|watches| !watches.is_empty()).unwrap_or_else(|| {
            // A definition that has not started, or whose version is no longer served, opens them only when it must.
            let (revision, scope) = (&self.running.revision, Scope::Children(self.shared.settings.shard.children()));
            let open = |namespace: &Option<String>| {
                self.shared.watches.open(&revision.api, kind, namespace.as_deref(), scope.clone())
            };
            let watches = revision.namespaces_of(kind).iter().map(open);
            watches.inspect(|watch| self.subscribe(watch, cluster::Query::Synced)).collect()
        })
    }

    fn children_of(&self, watch: &Arc<Watch>, id: Digest) -> Listed {
        let other = || cluster::Query::Select(None, Selector::label(names::PARENT_LABEL, vec![id.to_string()]));
        self.read_once(watch, (id != self.id).then(other), |store| store.of_parent(id))
    }

    fn by_name(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Option<Seen<Object>> {
        // Roles cannot grant a cluster-scoped object.
        if identity == Identity::Engine && !kind.namespaced && !self.shared.settings.watch_namespaces.is_empty() {
            let failure = Failure::new(Cause::Forbidden, "only some namespaces are watched");
            return Some(Seen::Unknown(Doubt::Failed(failure)));
        }
        let (key, wide) = (key_of(object), self.widest(object.namespace.as_deref(), identity));
        let watch = self.shared.watches.open_named(api(self.shared, self.running, identity), kind, object, wide);
        self.subscribe(&watch, cluster::Query::Name(key.clone()));
        (self.read(&watch, |store| store.knows(&key)) != Ok(false)).then(|| self.read_name(&watch, object))
    }

    fn parent_watches(&self) -> impl Iterator<Item = &Arc<Watch>> {
        self.running.definition.parents.iter().map(|interest| &interest.watch)
    }
}

impl World for View<'_> {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>> {
        let known = self.running.revision.kinds.named.get(name);
        known.map_or_else(|| self.shared.kinds.get(name, Some(self.id)), |known| known.clone().into())
    }

    fn former_kinds(&self) -> &[KindName] {
        &self.running.definition.former_kinds.readable
    }

    fn unread_kinds(&self) -> &[KindName] {
        &self.running.definition.former_kinds.unread
    }

    fn successor(&self) -> Option<Successor> {
        self.running.revision.successor
    }

    fn withholds(&self, loss: &Loss) -> Option<Withheld> {
        self.clearance.withholds(loss)
    }

    fn is_simulated(&self) -> bool {
        self.is_simulated
    }

    fn is_on_trial(&self) -> bool {
        self.clearance.is_on_trial
    }

    fn overlooks(&self, namespace: Option<&str>) -> bool {
        let (watched, program) = (&self.shared.settings.watch_namespaces, &self.running.revision.program);
        !watched.is_empty()
            && !program.names_its_namespaces()
            && namespace.is_none_or(|namespace| watched.iter().all(|one| one != namespace))
    }

    fn parent(&self, reference: &ObjectRef) -> Seen<Object> {
        if let Some(anchor) = self.running.definition.anchor_of(reference) {
            let stored = self.read_name(&anchor.watch, &anchor.object).known();
            return stored.map(|stored| Some(anchor.parent(stored.as_ref()))).into();
        }
        let watch = self.parent_watches().find(|watch| covers(watch, reference));
        watch.map_or(Seen::Absent, |watch| self.read_name(watch, reference))
    }

    fn saw_orphaning(&self, parent: &Object) -> bool {
        self.parent_watches().any(|watch| watch.saw_orphaning(parent.uid()))
    }

    fn labelled(&self, kind: &Arc<Kind>) -> Listed {
        self.labelled_as(kind, self.id)
    }

    fn labelled_as(&self, kind: &Arc<Kind>, id: Digest) -> Listed {
        // A namespace that is lost, with its RoleBinding, must not hold back the parents in the others.
        let matters = |watch: &&Arc<Watch>| {
            let program = &self.running.revision.program;
            watch.key.namespace.as_deref().is_none_or(|namespace| program.may_write_in(namespace, self.home))
                || !matches!(watch.read(|_| ()), Err(Doubt::Failed(_)))
        };
        joined(self.children_watches(kind).iter().filter(matters).map(|watch| self.children_of(watch, id)).collect())
    }

    fn child(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Option<Seen<Object>> {
        let Some(watch) = self.children_watches(kind).into_iter().find(|watch| covers(watch, object)) else {
            let failure = Failure::new(Cause::Forbidden, "its namespace is not among those that are watched");
            return Some(Seen::Unknown(Doubt::Failed(failure)));
        };
        let place = (object.namespace.as_deref(), object.name.as_str());
        let seen = match self.children_of(&watch, self.id) {
            Ok(ours) => match ours.binary_search_by(|one| (one.namespace(), one.name()).cmp(&place)) {
                Ok(position) => Seen::Present(ours[position].clone()),
                Err(_) => self.read_name(&watch, object),
            },
            Err(doubt) => Seen::Unknown(doubt),
        };
        Some(seen).filter(|seen| *seen != Seen::Absent || self.overlooks_strangers)
    }

    fn get(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Option<Seen<Object>> {
        self.tracker_of(&kind.id.kind).read_whole();
        self.by_name(kind, object, identity)
    }

    fn input(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Option<Seen<Object>> {
        self.by_name(kind, object, Identity::Definition)
    }

    fn tracker(&self, input: &Object) -> Option<Tracker> {
        Some(self.tracker_of(input["kind"].as_str()?))
    }

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Listed {
        let revision = &self.running.revision;
        let namespaces = match query.namespace.as_deref() {
            None => revision.namespaces_of(kind).to_vec(),
            namespace if query.literal_namespace => vec![namespace.map(str::to_owned)],
            namespace => vec![self.widest(namespace, Identity::Definition).map(str::to_owned)],
        };
        let scope =
            Scope::Labelled(if query.literal_selector { query.selector.clone() } else { query.selector.keys_only() });
        let select = cluster::Query::Select(query.namespace.clone(), query.selector.clone());
        let lists = namespaces.iter().map(|namespace| {
            let watch = self.shared.watches.open(&revision.api, kind, namespace.as_deref(), scope.clone());
            self.subscribe(&watch, select.clone());
            self.read_once(&watch, Some(select.clone()), |store| {
                store.select(query.namespace.as_deref(), &query.selector)
            })
        });
        joined(lists.collect())
    }

    fn siblings(&self) -> Vec<Arc<Program>> {
        self.interests.borrow_mut().asked_about_definitions = true;
        self.shared.members.borrow().siblings_of(&self.running.revision.program)
    }

    fn runs(&self, definition: &names::Slug) -> Option<bool> {
        self.interests.borrow_mut().asked_about_definitions = true;
        self.shared.known.lock().get(definition).copied()
    }
}
