//! The cache of one watch. No I/O.
//!
//! Objects are kept whole but compressed, with one of them as the dictionary. Objects from one template differ in
//! little but their names, so each costs a few hundred bytes, and a template may read any field without a relist.
//!
//! The answers to our own requests go in too, ordered by resourceVersion, so that a lagging watch cannot undo them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::{
    Wake,
    api::with_type,
    arrival::{Arrival, Key, short_uid},
    flights::Flights,
};
use crate::model::{Cause, Digest, Doubt, Failure, Kind, Labels, Object, Seen, Selector, Shard, names};

const MAX_DICTIONARY_BYTES: usize = 8 << 10;
/// One change that wakes more readers than this is a batch, and must not get ahead of someone's edit.
const MAX_URGENT_READERS: usize = 20;

/// Which objects of a kind a watch keeps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The engine's own, indexed by their parent.
    Children(Selector),
    /// Selected here and not by the server, so that one which stops matching can still be relieved of our finalizer.
    Parents(Selector, Shard),
    Labelled(Selector),
    Named(String),
    /// The whole kind passes by, and only what has a reader stays.
    Sieve,
}

/// What a reader wants to hear about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The end of a list, or its failure.
    Synced,
    Name(Key),
    Select(Option<String>, Selector),
    /// Each matching object by its key.
    Every(Selector),
}

#[derive(Debug)]
struct Entry {
    version: u64,
    uid: u64,
    /// `None` marks an object that is known to have left, until the watch says so too.
    packed: Option<Box<[u8]>>,
    /// The object is deleted, rather than only unselected, so no event can bring this uid back.
    deleted: bool,
    parent: Option<Digest>,
    /// The other parents that wait to adopt it.
    claimants: Box<[Digest]>,
    labels: PackedLabels,
    has_finalizer: bool,
    is_held: bool,
}

impl Entry {
    fn parents(&self) -> impl Iterator<Item = Digest> {
        self.parent.into_iter().chain(self.claimants.iter().copied())
    }
}

/// What a store held of one object before a request was sent.
#[derive(Clone, Copy, Debug)]
pub struct Before {
    uid: Option<u64>,
    version: Option<u64>,
    /// The store should have had any version up to this one.
    complete_to: u64,
}

/// Keys and values, with a NUL after each.
#[derive(Debug, Default)]
struct PackedLabels(Box<str>);

impl Labels for PackedLabels {
    fn label(&self, key: &str) -> Option<&str> {
        let mut parts = self.0.split('\0');
        std::iter::from_fn(|| parts.next().zip(parts.next())).find(|(name, _)| *name == key).map(|(_, value)| value)
    }
}

type Readers = HashMap<Digest, u32>;

pub struct Store {
    kind: Arc<Kind>,
    scope: Scope,
    entries: BTreeMap<Key, Entry>,
    by_parent: BTreeSet<(Digest, Key)>,
    dictionary: Vec<u8>,
    /// The newest version that the watch has shown.
    watermark: u64,
    /// The list in progress.
    staged: BTreeMap<Key, Entry>,
    /// Under [`Scope::Sieve`], the keys for which having no entry means not existing.
    known: HashSet<Key>,
    by_name: HashMap<Key, Readers>,
    by_query: HashMap<Query, Readers>,
    flights: Flights,
    /// The uids of the parents that were seen being deleted with `--cascade=orphan`, which shows only for a moment.
    orphaning: HashSet<u64>,
    /// An answer has shown that the watch missed something, so only a new list can be trusted.
    pub is_contradicted: bool,
    /// Rises whenever a list begins or ends.
    pub epoch: u64,
    pub has_listed: bool,
    pub state: Result<(), Doubt>,
    pub wakes: Vec<Wake>,
}

impl Store {
    pub fn new(kind: Arc<Kind>, scope: Scope) -> Self {
        Self {
            kind,
            scope,
            entries: BTreeMap::new(),
            by_parent: BTreeSet::new(),
            dictionary: vec![],
            watermark: 0,
            staged: BTreeMap::new(),
            known: HashSet::new(),
            by_name: HashMap::new(),
            by_query: HashMap::new(),
            flights: Flights::default(),
            orphaning: HashSet::new(),
            is_contradicted: false,
            epoch: 0,
            has_listed: false,
            state: Err(Doubt::Pending),
            wakes: vec![],
        }
    }

    pub fn subscribe(&mut self, query: &Query, reader: Digest) {
        let readers = match query {
            Query::Name(key) => self.by_name.entry(key.clone()).or_default(),
            other => self.by_query.entry(other.clone()).or_default(),
        };
        *readers.entry(reader).or_default() += 1;
    }

    pub fn unsubscribe(&mut self, query: &Query, reader: Digest) {
        fn leave(readers: Option<&mut Readers>, reader: Digest) -> bool {
            readers.is_some_and(|readers| {
                if readers.get_mut(&reader).is_some_and(|count| {
                    *count -= 1;
                    *count == 0
                }) {
                    readers.remove(&reader);
                }
                readers.is_empty()
            })
        }
        match query {
            Query::Name(key) if leave(self.by_name.get_mut(key), reader) => {
                self.by_name.remove(key);
                if self.scope == Scope::Sieve {
                    self.known.remove(key);
                    self.entries.remove(key);
                    self.staged.remove(key);
                }
            }
            Query::Name(_) => {}
            other if leave(self.by_query.get_mut(other), reader) => _ = self.by_query.remove(other),
            _ => {}
        }
    }

    /// The server accepts objects that are nested far deeper than the parser's limit.
    fn unpack(&self, key: &Key, entry: &Entry) -> Result<Option<Object>, Doubt> {
        let Some(packed) = &entry.packed else { return Ok(None) };
        let json = lz4_flex::block::decompress_size_prepended_with_dict(packed, &self.dictionary).ok();
        let parsed = json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
            let object = self.kind.object(key.namespace(), key.name());
            Doubt::Failed(Failure::new(Cause::Invalid, format!("{object} is nested more than 127 levels deep")))
        })?;
        Ok(Some(with_type(parsed, &self.kind)))
    }

    /// Whether the store can tell if this object exists.
    pub fn knows(&self, key: &Key) -> bool {
        self.scope != Scope::Sieve || self.known.contains(key)
    }

    pub fn get(&self, key: &Key) -> Seen<Object> {
        self.entries.get(key).map_or(Seen::Absent, |entry| self.unpack(key, entry).into())
    }

    pub fn before_request(&self, key: &Key) -> Before {
        let entry = self.entries.get(key);
        let version = entry.map(|entry| entry.version);
        let complete_to = if self.knows(key) { self.watermark.max(version.unwrap_or(0)) } else { 0 };
        Before { uid: entry.map(|entry| entry.uid), version, complete_to }
    }

    pub fn saw_orphaning(&self, uid: &str) -> bool {
        self.orphaning.contains(&short_uid(uid))
    }

    /// The objects that carry the parent's label or its claim.
    pub fn of_parent(&self, parent: Digest) -> Result<Vec<Object>, Doubt> {
        let keys = self.by_parent.range((parent, Key::new(None, ""))..).take_while(|(of, _)| *of == parent);
        keys.filter_map(|(_, key)| self.get(key).known().transpose()).collect()
    }

    pub fn select(&self, namespace: Option<&str>, selector: &Selector) -> Result<Vec<Object>, Doubt> {
        let from = self.entries.range(Key::new(namespace, "")..);
        let within = from.take_while(|(key, _)| namespace.is_none() || key.namespace() == namespace);
        within
            .filter(|(_, entry)| selector.matches(&entry.labels))
            .filter_map(|(key, entry)| self.unpack(key, entry).transpose())
            .collect()
    }

    /// What a reader of [`Query::Every`] would have heard of.
    pub fn keys(&self, selector: &Selector) -> Vec<Key> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.has_finalizer || selector.matches(&entry.labels))
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub fn held(&self) -> Vec<Object> {
        self.entries.iter().filter_map(|(key, entry)| self.if_held(key, entry)).collect()
    }

    /// It only serves to find a parent to wake, which one that cannot be read cannot do.
    fn if_held(&self, key: &Key, entry: &Entry) -> Option<Object> {
        entry.is_held.then(|| self.unpack(key, entry).ok().flatten()).flatten()
    }

    fn keeps(&self, arrival: &Arrival) -> bool {
        match &self.scope {
            Scope::Children(selector) | Scope::Labelled(selector) => selector.matches(&arrival.labels),
            Scope::Parents(selector, shard) => {
                (arrival.has_finalizer || selector.matches(&arrival.labels))
                    && shard.holds(arrival.key.namespace(), arrival.key.name())
            }
            Scope::Named(name) => arrival.key.name() == name,
            Scope::Sieve => self.by_name.contains_key(&arrival.key),
        }
    }

    fn pack(&mut self, arrival: &Arrival) -> Option<Entry> {
        if !self.keeps(arrival) {
            return None;
        }
        if self.dictionary.is_empty() {
            self.dictionary = arrival.json[..arrival.json.len().min(MAX_DICTIONARY_BYTES)].to_vec();
        }
        if arrival.is_orphaning && matches!(self.scope, Scope::Parents(..)) {
            self.orphaning.insert(arrival.uid);
        }
        let is_child = matches!(self.scope, Scope::Children(_));
        let labels = arrival.labels.iter().filter(|_| !is_child).flat_map(|(key, value)| [key, "\0", value, "\0"]);
        Some(Entry {
            version: arrival.version(),
            uid: arrival.uid,
            packed: Some(
                lz4_flex::block::compress_prepend_size_with_dict(&arrival.json, &self.dictionary).as_slice().into(),
            ),
            deleted: false,
            parent: arrival.labels.get(names::PARENT_LABEL).filter(|_| is_child).and_then(|id| Digest::parse(id)),
            claimants: arrival.labels.keys().filter(|_| is_child).filter_map(|key| names::claimant(key)).collect(),
            labels: PackedLabels(labels.collect::<String>().into()),
            has_finalizer: arrival.has_finalizer,
            is_held: arrival.is_held && is_child,
        })
    }

    /// Replaces an entry, and wakes those who read it, except `writer`.
    fn replace(&mut self, key: &Key, new: Option<Entry>, urgent: bool, writer: Option<Digest>) {
        let old = self.entries.remove(key);
        let live = || [&old, &new].into_iter().flatten().filter(|entry| entry.packed.is_some());
        let mut woken: Vec<Digest> = live().flat_map(Entry::parents).collect();
        if live().next().is_some() {
            woken.extend(self.by_name.get(key).into_iter().flat_map(HashMap::keys));
        }
        for (query, readers) in &self.by_query {
            match query {
                Query::Select(namespace, selector)
                    if namespace.is_none() || namespace.as_deref() == key.namespace() =>
                {
                    woken.extend(
                        live()
                            .any(|entry| selector.matches(&entry.labels))
                            .then(|| readers.keys())
                            .into_iter()
                            .flatten(),
                    );
                }
                Query::Every(selector)
                    if live().any(|entry| entry.has_finalizer || selector.matches(&entry.labels)) =>
                {
                    self.wakes.extend(readers.keys().map(|reader| Wake::Object {
                        reader: *reader,
                        key: key.clone(),
                        urgent,
                        writer,
                    }));
                }
                _ => {}
            }
        }
        woken.dedup();
        let urgent = urgent && woken.len() <= MAX_URGENT_READERS;
        self.wakes.extend(woken.into_iter().filter(|id| Some(*id) != writer).map(|id| Wake::Reader { id, urgent }));
        self.wakes.extend(new.as_ref().and_then(|entry| self.if_held(key, entry)).map(Wake::Held));
        if let Some(old) = old {
            old.parents().for_each(|parent| _ = self.by_parent.remove(&(parent, key.clone())));
            if new.as_ref().is_none_or(|new| new.uid != old.uid) {
                self.orphaning.remove(&old.uid);
            }
        }
        if let Some(entry) = new {
            self.by_parent.extend(entry.parents().map(|parent| (parent, key.clone())));
            self.entries.insert(key.clone(), entry);
        }
    }

    /// An event of the watch.
    pub fn observe(&mut self, arrival: &Arrival, deleted: bool) {
        let version = arrival.version();
        self.watermark = self.watermark.max(version);
        // Even an event that an answer has overtaken tells how the deletion began.
        if arrival.is_orphaning && self.entries.get(&arrival.key).is_some_and(|entry| entry.uid == arrival.uid) {
            self.orphaning.insert(arrival.uid);
        }
        let is_stale = self.entries.get(&arrival.key).is_some_and(|entry| match (deleted, &entry.packed) {
            (true, Some(_)) => version < entry.version,
            (true, None) => entry.uid != arrival.uid && version < entry.version,
            (false, _) => version != 0 && version <= entry.version || entry.deleted && entry.uid == arrival.uid,
        });
        if !is_stale {
            let entry = if deleted { None } else { self.pack(arrival) };
            // A reader of a sieve may know the object only from its own request.
            let unaware = self
                .by_name
                .get(&arrival.key)
                .filter(|_| !self.knows(&arrival.key))
                .into_iter()
                .flat_map(HashMap::keys);
            self.wakes.extend(unaware.map(|id| Wake::Reader { id: *id, urgent: true }));
            self.mark_known(&arrival.key);
            self.replace(&arrival.key, entry, true, None);
            if !deleted {
                self.flights.hold(&arrival.key, version, &mut self.wakes);
            }
        }
    }

    pub fn start_request(&mut self, key: &Key, sender: Digest) {
        self.flights.start(key, sender);
    }

    /// `answered` is the version in the answer, if the sender can rely on it.
    pub fn end_request(&mut self, key: &Key, sender: Digest, answered: Option<u64>) {
        self.wakes.extend(self.flights.end(key, sender, answered));
    }

    fn mark_known(&mut self, key: &Key) {
        if self.scope == Scope::Sieve && self.by_name.contains_key(key) {
            self.known.insert(key.clone());
        }
    }

    /// The answer to a request of `writer`.
    pub fn absorb(&mut self, key: &Key, answer: Option<&Arrival>, before: Before, writer: Digest) {
        self.is_contradicted |= answer.is_some_and(|arrival| {
            let version = arrival.version();
            (1..=before.complete_to).contains(&version) && before.version != Some(version) && self.keeps(arrival)
        });
        let was_known = self.knows(key);
        self.mark_known(key);
        let current = self.entries.get(key);
        let tombstone = |entry: &Entry, version, deleted| Entry {
            version,
            packed: None,
            deleted,
            parent: None,
            claimants: Box::default(),
            labels: PackedLabels::default(),
            has_finalizer: false,
            is_held: false,
            uid: entry.uid,
        };
        let new = match (answer, current) {
            (None, Some(entry)) if Some(entry.uid) == before.uid => tombstone(entry, entry.version, true),
            (None, _) => return,
            // The watch is past this answer, and may have seen the object go since.
            (Some(arrival), _) if was_known && arrival.version() <= self.watermark => return,
            (Some(arrival), Some(entry))
                if arrival.version() <= entry.version || entry.deleted && entry.uid == arrival.uid =>
            {
                return;
            }
            (Some(arrival), Some(entry)) if !self.keeps(arrival) => tombstone(entry, arrival.version(), false),
            (Some(arrival), _) => match self.pack(arrival) {
                Some(entry) => entry,
                None => return,
            },
        };
        self.replace(key, Some(new), true, Some(writer));
    }

    pub fn begin_list(&mut self) {
        self.epoch += 1;
        self.staged.clear();
        self.known = self.by_name.keys().filter(|_| self.scope == Scope::Sieve).cloned().collect();
        // A failure stands until a list succeeds, or each new attempt would flap the parents' status.
        self.state = self.state.clone().and(Err(Doubt::Pending));
    }

    pub fn stage(&mut self, arrival: &Arrival) {
        if let Some(entry) = self.pack(arrival) {
            self.staged.insert(arrival.key.clone(), entry);
        }
    }

    /// Makes the list the truth, and wakes the readers of all that changed or vanished meanwhile.
    pub fn end_list(&mut self) {
        let staged = std::mem::take(&mut self.staged);
        self.watermark = staged.values().map(|entry| entry.version).max().unwrap_or(0);
        for key in self.entries.keys().filter(|key| !staged.contains_key(key)).cloned().collect::<Vec<_>>() {
            self.replace(&key, None, false, None);
        }
        for (key, entry) in staged {
            if self
                .entries
                .get(&key)
                .is_none_or(|old| old.version != entry.version || entry.version == 0 || old.packed.is_none())
            {
                self.replace(&key, Some(entry), false, None);
            }
        }
        self.epoch += 1;
        self.has_listed = true;
        self.set_state(Ok(()));
    }

    pub fn set_state(&mut self, state: Result<(), Doubt>) {
        if self.state != state {
            // A reader that saw doubt asked for `Synced`. Those that saw objects must learn that they cannot now.
            let everyone = matches!(state, Err(Doubt::Failed(_)));
            let waiting = self
                .by_query
                .iter()
                .filter(|(query, _)| **query == Query::Synced || everyone && matches!(query, Query::Select(..)));
            let readers = waiting.map(|(_, readers)| readers).chain(self.by_name.values().filter(|_| everyone));
            let ids: Vec<_> = readers.flat_map(HashMap::keys).copied().collect();
            self.wakes.extend(ids.iter().map(|id| Wake::Reader { id: *id, urgent: ids.len() <= MAX_URGENT_READERS }));
            self.state = state;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::KindName;

    fn store() -> Store {
        let mut store =
            Store::new(Arc::new(Kind::guessed(&KindName::new("a.io/v1", "A"))), Scope::Labelled(Selector::default()));
        store.end_list();
        store
    }

    fn at(uid: &str, version: u64) -> Arrival {
        let object = json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": version.to_string()}});
        Arrival::parse(object.to_string().into()).unwrap()
    }

    fn key() -> Key {
        Key::new(None, "a")
    }

    fn version(store: &Store) -> Option<String> {
        store.get(&key()).known().unwrap().map(|object| object.resource_version().to_owned())
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let mut store = store();
        store.absorb(&key(), Some(&at("new", 9)), store.before_request(&key()), Digest::default());
        store.observe(&at("old", 5), false);
        store.observe(&at("old", 6), true);
        assert_eq!(version(&store).as_deref(), Some("9"));
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_delete() {
        let mut store = store();
        store.observe(&at("one", 5), false);
        store.absorb(&key(), None, store.before_request(&key()), Digest::default());
        store.observe(&at("one", 6), false);
        assert_eq!(version(&store), None);
        store.observe(&at("one", 7), true);
        assert!(store.entries.is_empty());
    }

    #[test]
    fn a_late_answer_neither_revives_nor_buries() {
        let mut store = store();
        let before_create = store.before_request(&key());
        store.observe(&at("one", 5), false);
        let before_delete = store.before_request(&key());
        store.observe(&at("one", 6), true);
        store.absorb(&key(), Some(&at("one", 5)), before_create, Digest::default());
        assert_eq!(version(&store), None);
        store.observe(&at("two", 7), false);
        store.absorb(&key(), None, before_delete, Digest::default());
        assert_eq!(version(&store).as_deref(), Some("7"));
        assert!(!store.is_contradicted);
    }

    #[test]
    fn an_answer_from_before_what_the_watch_had_shown_contradicts_it() {
        for (answered, is_contradicted) in [(4, true), (5, false), (6, false)] {
            let mut store = store();
            store.observe(&at("one", 5), false);
            store.absorb(&key(), Some(&at("one", answered)), store.before_request(&key()), Digest::default());
            assert_eq!(store.is_contradicted, is_contradicted, "{answered}");
        }
    }

    #[test]
    fn a_relist_wakes_the_readers_of_what_vanished() {
        let (mut store, reader) = (store(), Digest::of(&"reader"));
        store.observe(&at("one", 5), false);
        store.subscribe(&Query::Name(key()), reader);
        store.begin_list();
        store.end_list();
        assert_eq!(version(&store), None);
        assert!(matches!(store.wakes[..], [Wake::Reader { id, .. }] if id == reader));
    }
}
