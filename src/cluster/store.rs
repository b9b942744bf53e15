//! The cache of one watch. No I/O.
//!
//! Objects are kept whole but compressed, with one of them as the dictionary. Objects from one template differ in
//! little but their names, so each costs a few hundred bytes, and a template may read any field without a relist.
//!
//! Plans that hold an object at the same time share one decoded copy of it.
//!
//! The answers to our own requests go in too, ordered by resourceVersion, so that a lagging watch cannot undo them.

use std::{
    cell::{LazyCell, RefCell},
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    Change, Wake,
    api::with_type,
    arrival::{Arrival, Key, Marks, short_uid},
    flights::Flights,
    labels::{LabelIndex, PackedLabels},
    readers::{Audience, Fields, Query, Readers},
};
use crate::model::{
    Allowance, Cause, Digest, Doubt, Failure, Footprint, Kind, Object, Packed, Seen, Selector, Shard, WeakObject, names,
};

const MAX_DICTIONARY_BYTES: usize = 8 << 10;
/// One change that wakes more readers than this is a batch, and must not get ahead of someone's edit.
const MAX_URGENT_READERS: usize = 20;

/// Which objects of a kind a watch keeps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The engine's own, indexed by their parent.
    Children(Selector),
    /// Selected here and not by the server, so that one which stops matching still loses our finalizer and status.
    Parents(Selector, Shard),
    Labelled(Selector),
    Named(String),
    /// The whole kind passes by, and only what has a reader stays.
    Sieve,
}

#[derive(Debug)]
struct Entry {
    version: u64,
    uid: u64,
    /// `None` marks an object that is known to have left, until the watch says so too.
    packed: Option<Packed>,
    decoded: RefCell<WeakObject>,
    /// The object is deleted, rather than only unselected, so no event can bring this uid back.
    deleted: bool,
    parent: Option<Digest>,
    /// The other parents that wait to adopt it.
    claimants: Box<[Digest]>,
    labels: PackedLabels,
    marks: Marks,
    is_held: bool,
}

impl Entry {
    fn concerns(&self, selector: &Selector, definition: &names::Slug) -> bool {
        selector.matches(&self.labels) || self.marks.include(definition)
    }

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

pub struct Store {
    kind: Arc<Kind>,
    scope: Scope,
    entries: BTreeMap<Key, Entry>,
    by_parent: BTreeSet<(Digest, Key)>,
    by_label: LabelIndex,
    dictionary: Arc<[u8]>,
    /// The newest version that the watch has shown.
    watermark: u64,
    /// The list in progress.
    staged: BTreeMap<Key, Entry>,
    /// Under [`Scope::Sieve`], the keys for which having no entry means not existing.
    known: HashSet<Key>,
    readers: Readers,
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
            by_label: if let Scope::Labelled(selector) = &scope {
                LabelIndex::within(selector)
            } else {
                LabelIndex::default()
            },
            scope,
            entries: BTreeMap::new(),
            by_parent: BTreeSet::new(),
            dictionary: Arc::default(),
            watermark: 0,
            staged: BTreeMap::new(),
            known: HashSet::new(),
            readers: Readers::default(),
            flights: Flights::default(),
            orphaning: HashSet::new(),
            is_contradicted: false,
            epoch: 0,
            has_listed: false,
            state: Err(Doubt::Pending),
            wakes: vec![],
        }
    }

    pub fn subscribe(&mut self, query: &Query, reader: Digest, fields: Fields) {
        self.readers.subscribe(query, reader, fields);
    }

    pub fn unsubscribe(&mut self, query: &Query, reader: Digest, fields: &Fields) {
        self.readers.unsubscribe(query, reader, fields);
        if let (Scope::Sieve, Query::Name(key)) = (&self.scope, query)
            && !self.readers.by_name.contains_key(key)
        {
            self.known.remove(key);
            self.entries.remove(key);
            self.staged.remove(key);
        }
    }

    /// The server accepts objects that are nested far deeper than the parser's limit.
    fn unpack(&self, key: &Key, entry: &Entry) -> Result<Option<Object>, Doubt> {
        let Some(packed) = &entry.packed else { return Ok(None) };
        if let Some(shared) = entry.decoded.borrow().get() {
            return Ok(Some(shared));
        }
        let parsed = serde_json::from_slice(&packed.json(&self.dictionary)).map_err(|_| {
            let object = self.kind.object(key.namespace(), key.name());
            Doubt::Failed(Failure::new(Cause::Invalid, format!("{object} is nested more than 127 levels deep")))
        })?;
        let object = with_type(parsed, &self.kind);
        entry.decoded.replace(WeakObject::of(&object));
        Ok(Some(object))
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

    /// The objects that carry the parent's label or its claim. Of many, most are folded.
    pub fn of_parent(&self, parent: Digest) -> Result<Vec<Object>, Doubt> {
        let keys = self.by_parent.range((parent, Key::new(None, ""))..).take_while(|(of, _)| *of == parent);
        let (mut allowance, mut objects) = (Allowance::default(), vec![]);
        for (key, entry) in keys.filter_map(|(_, key)| self.entries.get_key_value(key)) {
            if let Some((object, packed)) = self.unpack(key, entry)?.zip(entry.packed.as_ref()) {
                let stays_whole = allowance.admits(&object);
                objects.push(if stays_whole {
                    object
                } else {
                    object.folded_as(packed.clone(), self.dictionary.clone())
                });
            }
        }
        Ok(objects)
    }

    pub fn select(&self, namespace: Option<&str>, selector: &Selector) -> Result<Vec<Object>, Doubt> {
        let pick = |(key, entry): (&Key, &Entry)| {
            selector.matches(&entry.labels).then(|| self.unpack(key, entry).transpose()).flatten()
        };
        if let Some(candidates) = self.by_label.candidates(namespace, selector) {
            return candidates.into_iter().filter_map(|key| pick(self.entries.get_key_value(key)?)).collect();
        }
        let from = self.entries.range(Key::new(namespace, "")..);
        from.take_while(|(key, _)| namespace.is_none() || key.namespace() == namespace).filter_map(pick).collect()
    }

    /// What a reader of [`Query::Every`] would have heard of.
    pub fn keys(&self, selector: &Selector, definition: &names::Slug) -> Vec<Key> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.concerns(selector, definition))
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
                (!arrival.marks.is_empty() || selector.matches(&arrival.labels))
                    && shard.holds(arrival.key.namespace(), arrival.key.name())
            }
            Scope::Named(name) => arrival.key.name() == name,
            Scope::Sieve => self.readers.by_name.contains_key(&arrival.key),
        }
    }

    fn pack(&mut self, arrival: &Arrival) -> Option<Entry> {
        if !self.keeps(arrival) {
            return None;
        }
        if self.dictionary.is_empty() {
            self.dictionary = arrival.json[..arrival.json.len().min(MAX_DICTIONARY_BYTES)].into();
        }
        if arrival.is_orphaning && matches!(self.scope, Scope::Parents(..)) {
            self.orphaning.insert(arrival.uid);
        }
        let is_child = matches!(self.scope, Scope::Children(_));
        Some(Entry {
            version: arrival.version(),
            uid: arrival.uid,
            packed: Some(Packed::new(&arrival.json, &self.dictionary)),
            decoded: RefCell::default(),
            deleted: false,
            parent: arrival.labels.get(names::PARENT_LABEL).filter(|_| is_child).and_then(|id| Digest::parse(id)),
            claimants: arrival.labels.keys().filter(|_| is_child).filter_map(|key| names::claimant(key)).collect(),
            labels: if is_child { PackedLabels::default() } else { PackedLabels::of(&arrival.labels) },
            marks: arrival.marks.clone(),
            is_held: arrival.is_held && is_child,
        })
    }

    fn change(&self, key: &Key, new: Option<&Entry>) -> Change {
        Change::new(&self.kind.id, key, new.map_or(Change::GONE, |new| new.version))
    }

    /// The parents to whom it matters that the old entry has become the new one.
    fn concerned(&self, key: &Key, old: Option<&Entry>, new: Option<&Entry>) -> Vec<Digest> {
        let versions = LazyCell::new(|| {
            let (old, new) = old.zip(new).filter(|(old, new)| old.uid == new.uid)?;
            self.unpack(key, old).ok()?.zip(self.unpack(key, new).ok()?)
        });
        let notices = |fields: &Footprint| versions.as_ref().is_none_or(|(old, new)| fields.tells_apart(old, new));
        let mut woken: Vec<_> = old.into_iter().chain(new).flat_map(Entry::parents).collect();
        let by_name = self.readers.by_name.get(key).filter(|_| old.or(new).is_some());
        woken.extend(by_name.into_iter().flat_map(|audience| audience.that(notices)));
        let holds =
            |selector: &Selector, entry: Option<&Entry>| entry.is_some_and(|entry| selector.matches(&entry.labels));
        for (selector, audience) in old.into_iter().flat_map(|old| self.readers.selecting(key, &old.labels)) {
            let stays = holds(selector, new);
            woken.extend(audience.that(|fields| !stays || notices(fields)));
        }
        for (selector, audience) in new.into_iter().flat_map(|new| self.readers.selecting(key, &new.labels)) {
            woken.extend(audience.all().filter(|_| !holds(selector, old)));
        }
        woken.dedup();
        woken
    }

    /// Replaces an entry, and wakes those who read it, except `writer`.
    fn replace(&mut self, key: &Key, new: Option<Entry>, urgent: bool, writer: Option<Digest>) {
        let old = self.entries.remove(key);
        let [was, is] = [&old, &new].map(|entry| entry.as_ref().filter(|entry| entry.packed.is_some()));
        let (change, woken) = (self.change(key, is), self.concerned(key, was, is));
        for ((selector, definition), audience) in &self.readers.every {
            if was.into_iter().chain(is).any(|entry| entry.concerns(selector, definition)) {
                let wake = |reader| Wake::Object { reader, key: key.clone(), urgent, writer, change };
                self.wakes.extend(audience.all().map(wake));
            }
        }
        let urgent = urgent && woken.len() <= MAX_URGENT_READERS;
        let others = woken.into_iter().filter(|id| Some(*id) != writer);
        self.wakes.extend(others.map(|id| Wake::Changed { id, urgent, change }));
        self.wakes.extend(new.as_ref().and_then(|entry| self.if_held(key, entry)).map(Wake::Held));
        if let Some(old) = old {
            self.by_label.remove(key, &old.labels);
            old.parents().for_each(|parent| _ = self.by_parent.remove(&(parent, key.clone())));
            if new.as_ref().is_none_or(|new| new.uid != old.uid) {
                self.orphaning.remove(&old.uid);
            }
        }
        if let Some(entry) = new {
            self.by_label.insert(key, &entry.labels);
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
            if let Some(unaware) = self.readers.by_name.get(&arrival.key).filter(|_| !self.knows(&arrival.key)) {
                let change = self.change(&arrival.key, entry.as_ref());
                self.wakes.extend(unaware.all().map(|id| Wake::Changed { id, urgent: true, change }));
            }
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
        if self.scope == Scope::Sieve && self.readers.by_name.contains_key(key) {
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
            decoded: RefCell::default(),
            deleted,
            parent: None,
            claimants: Box::default(),
            labels: PackedLabels::default(),
            marks: Marks::default(),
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
        self.known = self.readers.by_name.keys().filter(|_| self.scope == Scope::Sieve).cloned().collect();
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
            let others = self.readers.of_all_selections().chain(self.readers.by_name.values()).filter(|_| everyone);
            let ids: Vec<_> = others.chain([&self.readers.synced]).flat_map(Audience::all).collect();
            self.wakes.extend(ids.iter().map(|id| Wake::Reader { id: *id, urgent: ids.len() <= MAX_URGENT_READERS }));
            self.state = state;
        }
    }
}

#[cfg(test)]
mod tests;
