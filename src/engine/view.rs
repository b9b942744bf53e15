//! The cluster as one pass sees it: a snapshot of the caches, under the answers to the pass's own requests.
//! Each read subscribes the parent to what it read.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{Shared, active::Active, ledger};
use crate::{
    cluster::{self, Api, Interest, Key, Scope, Store, Watch},
    model::{Cause, Digest, Doubt, Failure, Kind, KindName, Object, ObjectRef, Seen, names},
    plan::{Identity, Look, Query, World},
};

/// A watch by its address, which its `Interest` keeps valid.
type WatchId = usize;
/// Without a query, it is the parent's own children.
type Reading = (WatchId, Option<cluster::Query>);

/// What a parent depends on.
#[derive(Default)]
pub struct Interests {
    subscriptions: HashMap<(WatchId, cluster::Query), Interest>,
    /// The objects without our label that stand where children belong.
    strangers: BTreeSet<ObjectRef>,
    pub asked_about_definitions: bool,
}

impl Interests {
    /// Keeps the earlier ones too, after a pass that did not get as far as reading them again.
    pub fn keep(&mut self, earlier: Self) {
        self.subscriptions.extend(earlier.subscriptions);
        self.strangers.extend(earlier.strangers);
        self.asked_about_definitions |= earlier.asked_about_definitions;
    }
}

/// An object to read from the server itself.
#[derive(Clone, Debug)]
pub struct Need {
    pub kind: Arc<Kind>,
    pub object: ObjectRef,
    pub identity: Identity,
}

pub struct View {
    pub shared: Arc<Shared>,
    pub active: Arc<Active>,
    pub id: Digest,
    home: Option<String>,
    pub earlier: Interests,
    /// Looks for strangers before every create, since no refused write will show them.
    pub thorough: bool,
    pub interests: RefCell<Interests>,
    pub needs: RefCell<Vec<Need>>,
    /// What this pass wrote or read afresh, with the user whom it was read as.
    answers: BTreeMap<ObjectRef, (Option<Arc<str>>, Seen<Object>)>,
    snapshot: RefCell<HashMap<Reading, Arc<[Object]>>>,
}

fn key_of(object: &ObjectRef) -> Key {
    Key::new(object.namespace.as_deref(), &object.name)
}

fn id_of(watch: &Arc<Watch>) -> WatchId {
    Arc::as_ptr(watch).addr()
}

impl View {
    pub fn new(shared: Arc<Shared>, active: Arc<Active>, parent: &ObjectRef, earlier: Interests) -> Self {
        let (id, home) = (active.program.slug.parent_id(parent), parent.home().map(str::to_owned));
        Self {
            shared,
            active,
            id,
            home,
            earlier,
            thorough: false,
            interests: RefCell::default(),
            needs: RefCell::default(),
            answers: BTreeMap::new(),
            snapshot: RefCell::default(),
        }
    }

    pub fn api(&self, identity: Identity) -> &Api {
        if identity == Identity::Engine { &self.shared.connection.api } else { &self.active.api }
    }

    pub fn learn(&mut self, object: ObjectRef, identity: Identity, answer: Seen<Object>) {
        self.answers.insert(object, (self.api(identity).identity.clone(), answer));
    }

    /// The engine's own answers are not for a service account's templates. The parent is theirs to read anyway.
    pub fn answer(&self, object: &ObjectRef, identity: Identity) -> Option<Seen<Object>> {
        let (user, answer) = self.answers.get(object)?;
        (identity == Identity::Engine || *user == self.active.api.identity).then(|| answer.clone())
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

    /// The same answer for the rest of the pass, so that only its own writes change what it sees.
    fn read_once(
        &self,
        watch: &Arc<Watch>,
        query: Option<cluster::Query>,
        read: impl Fn(&Store) -> Vec<Object>,
    ) -> Result<Arc<[Object]>, Doubt> {
        let key = (id_of(watch), query);
        if let Some(known) = self.snapshot.borrow().get(&key) {
            return Ok(known.clone());
        }
        let found = Arc::<[_]>::from(self.read(watch, read)?);
        self.snapshot.borrow_mut().insert(key, found.clone());
        Ok(found)
    }

    fn read_name(&self, watch: &Arc<Watch>, object: &ObjectRef) -> Seen<Object> {
        let key = key_of(object);
        Ok(self
            .read_once(watch, Some(cluster::Query::Name(key.clone())), |store| store.get(&key).into_iter().collect())?
            .first()
            .cloned())
    }

    pub fn parent(&self, reference: &ObjectRef) -> Seen<Object> {
        self.answer(reference, Identity::Engine).unwrap_or_else(|| {
            let mut watches = self.active.parents.iter().map(|interest| &interest.watch);
            watches.find(|watch| covers(watch, reference)).map_or(Ok(None), |watch| self.read_name(watch, reference))
        })
    }

    /// The namespace to watch for something in `namespace`, where that differs from parent to parent.
    fn widest<'a>(&self, namespace: Option<&'a str>, identity: Identity) -> Option<&'a str> {
        let is_limited = if identity == Identity::Engine {
            !self.shared.settings.watch_namespaces.is_empty()
        } else {
            self.active.namespaces != [None]
        };
        namespace.filter(|_| is_limited)
    }

    fn need(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Seen<Object> {
        self.needs.borrow_mut().push(Need { kind: kind.clone(), object: object.clone(), identity });
        Err(Doubt::Pending)
    }

    fn named(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Seen<Object> {
        let (key, wide) = (key_of(object), self.widest(object.namespace.as_deref(), identity));
        let watch = self.shared.watches.open_named(self.api(identity), kind, object, wide);
        self.subscribe(&watch, cluster::Query::Name(key.clone()));
        let is_known = self.read(&watch, |store| store.knows(&key));
        match (self.answer(object, identity), is_known) {
            (Some(answer), _) => answer,
            (None, Ok(false)) => self.need(kind, object, identity),
            (None, _) => self.read_name(&watch, object),
        }
    }

    fn children_watches(&self, kind: &Arc<Kind>) -> Vec<Arc<Watch>> {
        self.active.children.get(&kind.id).cloned().unwrap_or_else(|| {
            // A definition that has not started opens them only for a parent that is being deleted.
            let scope = Scope::Children(self.shared.settings.shard.children());
            let namespaces = self.active.namespaces.iter().take(if kind.namespaced { usize::MAX } else { 1 });
            let watches = namespaces
                .map(|namespace| self.shared.watches.open(&self.active.api, kind, namespace.as_deref(), scope.clone()));
            watches.inspect(|watch| self.subscribe(watch, cluster::Query::Synced)).collect()
        })
    }

    /// Lays this pass's answers over a list from a cache.
    fn overlaid(&self, kind: &Kind, cached: Vec<Object>, belongs: impl Fn(&Object) -> bool) -> Seen<Vec<Object>> {
        let first = ObjectRef { kind: kind.id.clone(), namespace: None, name: String::new() };
        let of_kind = self.answers.range(first..).map(|(object, _)| object).take_while(|object| object.kind == kind.id);
        let mut answers =
            of_kind.filter_map(|object| Some((object, self.answer(object, Identity::Definition)?))).peekable();
        if answers.peek().is_none() {
            return Ok(Some(cached));
        }
        let mut objects: BTreeMap<_, _> =
            cached.into_iter().map(|object| (Key::new(object.namespace(), object.name()), object)).collect();
        for (object, answer) in answers {
            let was_listed = objects.remove(&key_of(object)).is_some();
            let answer = if was_listed { answer? } else { answer.unwrap_or_default() };
            objects.extend(answer.filter(&belongs).map(|found| (key_of(object), found)));
        }
        Ok(Some(objects.into_values().collect()))
    }

    fn is_labelled(&self, object: &Object) -> bool {
        object.label(names::BUCKET_LABEL).is_some()
            && object.label(names::PARENT_LABEL).and_then(Digest::parse) == Some(self.id)
    }
}

fn covers(watch: &Watch, object: &ObjectRef) -> bool {
    watch.key.namespace.is_none() || watch.key.namespace == object.namespace
}

impl World for View {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>> {
        self.active
            .footing
            .kinds
            .get(name)
            .map_or_else(|| self.shared.kinds.get(name, Some(self.id)), |known| Ok(known.clone()))
    }

    fn former_kinds(&self) -> Vec<KindName> {
        self.active.footing.former_kinds.clone()
    }

    fn labelled(&self, kind: &Arc<Kind>) -> Seen<Vec<Object>> {
        // A namespace that is lost, with its RoleBinding, must not hold back the parents in the others.
        let matters = |watch: &&Arc<Watch>| {
            watch
                .key
                .namespace
                .as_deref()
                .is_none_or(|namespace| self.active.program.may_write_in(namespace, self.home.as_deref()))
                || !matches!(watch.read(|_| ()), Err(Doubt::Failed(_)))
        };
        let watches = self.children_watches(kind);
        let lists: Vec<_> = watches
            .iter()
            .filter(matters)
            .map(|watch| self.read_once(watch, None, |store| store.of_parent(self.id)))
            .collect();
        self.overlaid(kind, lists.into_iter().collect::<Result<Vec<_>, _>>()?.concat(), |object| {
            self.is_labelled(object)
        })
    }

    fn child(&self, kind: &Arc<Kind>, object: &ObjectRef, look: Look) -> Seen<Object> {
        let Some(watch) = self.children_watches(kind).into_iter().find(|watch| covers(watch, object)) else {
            return Err(Doubt::Failed(Failure::new(
                Cause::Forbidden,
                "its namespace is not among those that are watched",
            )));
        };
        let answer = self.answer(object, Identity::Definition);
        if answer.is_none() {
            let ours = self.read_once(&watch, None, |store| store.of_parent(self.id))?;
            if let Ok(position) = ours
                .binary_search_by(|one| (one.namespace(), one.name()).cmp(&(object.namespace.as_deref(), &object.name)))
            {
                return Ok(Some(ours[position].clone()));
            }
        }
        let found = match answer {
            Some(answer) => answer?,
            None if self.earlier.strangers.contains(object) => self.named(kind, object, Identity::Definition)?,
            None => match self.read_name(&watch, object)? {
                None if look == Look::Anywhere || self.thorough => self.need(kind, object, Identity::Definition)?,
                found => found,
            },
        };
        // No event of a stranger's object would reach this parent by itself.
        if found.as_ref().is_some_and(|found| !self.is_labelled(found))
            && self.interests.borrow_mut().strangers.insert(object.clone())
        {
            self.named(kind, object, Identity::Definition).ok();
        }
        Ok(found)
    }

    fn get(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Seen<Object> {
        self.named(kind, object, Identity::Definition)
    }

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Seen<Vec<Object>> {
        let namespaces = match query.namespace.as_deref() {
            None if kind.namespaced => self.active.namespaces.clone(),
            namespace if query.literal_namespace => vec![namespace.map(str::to_owned)],
            namespace => vec![self.widest(namespace, Identity::Definition).map(str::to_owned)],
        };
        let scope =
            Scope::Labelled(if query.literal_selector { query.selector.clone() } else { query.selector.keys_only() });
        let select = cluster::Query::Select(query.namespace.clone(), query.selector.clone());
        let lists = namespaces.iter().map(|namespace| {
            let watch = self.shared.watches.open(&self.active.api, kind, namespace.as_deref(), scope.clone());
            self.subscribe(&watch, select.clone());
            self.read_once(&watch, Some(select.clone()), |store| {
                store.select(query.namespace.as_deref(), &query.selector)
            })
        });
        let cached = lists.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>, _>>()?;
        self.overlaid(kind, cached.concat(), |object| query.matches(object))
    }

    fn get_as_engine(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Seen<Object> {
        // Roles cannot grant a cluster-scoped object.
        if !kind.namespaced && !self.shared.settings.watch_namespaces.is_empty() {
            return Err(Doubt::Failed(Failure::new(Cause::Forbidden, "only some namespaces are watched")));
        }
        self.named(kind, object, Identity::Engine)
    }

    fn definition(&self, slug: &names::Slug) -> Seen<()> {
        self.interests.borrow_mut().asked_about_definitions = true;
        let known = self.shared.known.lock().get(slug).copied();
        let in_use = match known {
            Some(in_use) => in_use,
            None => self
                .get_as_engine(&ledger::kind(), &ledger::reference(&self.shared.connection, slug))?
                .is_none_or(|found| !ledger::Record::read(&found).released),
        };
        Ok(in_use.then_some(()))
    }
}
