//! What the templates say about each object.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{patched_status::PatchedStatus, served::Served};
use crate::{
    definition::Ownership,
    model::{Digest, GroupKind, Kind, KindName, Object, ObjectRef, ShortDigest},
    plan::{
        fields,
        stored::{
            hash::{Hash, Rule},
            marker::{self, ItemMark, Marker, Tie},
        },
        subject::Subject,
    },
    program::Child,
    template::{Dynamic, Fault, Run, Scope},
};

/// One rendered object.
#[derive(Clone)]
pub struct Wanted<'a> {
    pub kind: Arc<Kind>,
    pub object: ObjectRef,
    /// With the engine's own metadata, except under `Patch`.
    pub body: Object,
    pub ignore: Vec<Rule<'a>>,
    pub hash: Hash,
    /// Of the state that a write of it aims at.
    pub digest: Digest,
    /// What a `Patch` has rendered under `status`, if the kind keeps that in a subresource.
    pub status: Option<PatchedStatus>,
    /// The body has a blank in place of a password's hash, so no object may be made from it.
    pub has_blank: bool,
    /// An item that a loop in its template has gone on without.
    pub skipped: Option<Box<Fault>>,
    has_fields: bool,
}

impl<'a> Wanted<'a> {
    pub(super) fn new(
        child: &Child,
        kind: &Arc<Kind>,
        object: ObjectRef,
        body: Value,
        ignore: Vec<Rule<'a>>,
        hash: Hash,
    ) -> Self {
        let digest = match child.ownership {
            // Their bodies may be random.
            Ownership::CreateOnly | Ownership::Once => Digest::of(&object),
            _ if kind.id.is_secret() => Digest::of(&(hash.text(), &body["data"])),
            _ => Digest::of(&hash.text()),
        };
        let has_fields = child.ownership != Ownership::Patch || body != fields::skeleton(kind, &object);
        Self {
            kind: kind.clone(),
            object,
            body: body.into(),
            ignore,
            hash,
            digest,
            status: None,
            has_blank: false,
            skipped: None,
            has_fields,
        }
    }

    /// The same object under another tie to its parent.
    pub(in crate::plan) fn tied(
        &self,
        subject: &Subject<'_>,
        child: &Child,
        origin: (&str, ItemMark),
        tie: Tie,
        run: &Run,
    ) -> Result<Self, Fault> {
        let mut body = self.body.to_value();
        marker::stamp(subject, origin, child.before_delete, tie, &self.object, &mut body);
        let hash = Hash::ignoring(&body, &self.kind, &self.ignore, run)?;
        Ok(Self {
            has_blank: self.has_blank,
            skipped: self.skipped.clone(),
            ..Self::new(child, &self.kind, self.object.clone(), body, self.ignore.clone(), hash)
        })
    }

    /// Whether it holds more than its identity.
    pub fn has_fields(&self) -> bool {
        self.has_fields || self.written_status().is_some()
    }

    pub fn written_status(&self) -> Option<&Value> {
        if let Some(PatchedStatus::Written(status)) = &self.status { Some(status) } else { None }
    }

    /// One whose body can be read without its tree staying for the rest of the pass.
    pub fn open(&self) -> Cow<'_, Self> {
        if self.body.is_folded() { Cow::Owned(self.clone()) } else { Cow::Borrowed(self) }
    }
}

/// The key that says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwanted {
    When,
    DeleteWhen,
}

pub enum Intent<'a> {
    Want(Wanted<'a>),
    Unwanted(Unwanted),
    /// A template gave no value. The object's identity can often be rendered all the same.
    Unknown {
        object: Option<ObjectRef>,
        fault: Fault,
        /// The fault is the item's own, so that `onError: Skip` applies.
        is_its_own: bool,
    },
    /// The template has picked one of its `kinds` that the cluster lacks.
    NotServed {
        kind: KindName,
        name: String,
    },
}

/// One round of `forEach`, or all of an entry without it.
pub struct Item<'a> {
    /// The values of `item` and `loop`.
    pub(super) round: Option<(Dynamic, Dynamic)>,
    pub mark: ItemMark,
    pub intent: Intent<'a>,
}

impl Item<'_> {
    /// The object that is wanted, or may be.
    pub fn object(&self) -> Option<&ObjectRef> {
        match &self.intent {
            Intent::Want(wanted) => Some(&wanted.object),
            Intent::Unknown { object, .. } => object.as_ref(),
            Intent::Unwanted(_) | Intent::NotServed { .. } => None,
        }
    }

    /// An item of some inner loop that its object was rendered without.
    pub fn skipped(&self) -> Option<&Fault> {
        if let Intent::Want(wanted) = &self.intent { wanted.skipped.as_deref() } else { None }
    }

    pub fn scope<'s>(&self, outer: &Scope<'s>) -> Scope<'s> {
        match &self.round {
            Some((item, round)) => outer.with("loop", round.clone()).with("item", item.clone()),
            None => outer.clone(),
        }
    }

    /// Tells this item from the others of its entry, and stays the same while only its details change.
    pub fn key(&self, child: &Child) -> Digest {
        let identity = self.round.as_ref().map(|(item, _)| {
            let part = |of: &Dynamic, key: &str| of.get_attr(key).ok().filter(|found| !found.is_undefined());
            let metadata = part(item, "metadata").filter(|metadata| part(metadata, "name").is_some());
            match metadata {
                Some(metadata) => [part(&metadata, "namespace"), part(&metadata, "name")],
                None => [
                    part(item, "namespace"),
                    part(item, "key").or_else(|| part(item, "name")).or_else(|| Some(item.clone())),
                ],
            }
        });
        Digest::of(&(&child.id, identity))
    }
}

#[derive(Clone)]
pub enum Intents<'a> {
    Each(Served, Arc<[Item<'a>]>),
    NotServed,
    /// Not even its items are known.
    Unknown(Fault),
}

pub struct Entry<'a> {
    pub child: &'a Child,
    pub intents: Intents<'a>,
    /// An item of some inner loop that its list, its conditions or its names were worked out without.
    pub skipped: Option<Fault>,
}

impl<'a> Entry<'a> {
    pub fn items(&self) -> &[Item<'a>] {
        if let Intents::Each(_, items) = &self.intents { items } else { &[] }
    }

    pub fn served(&self) -> Option<&Served> {
        if let Intents::Each(served, _) = &self.intents { Some(served) } else { None }
    }

    /// An item of some inner loop that anything about its objects was worked out without.
    pub(super) fn any_skipped(&self) -> Option<Fault> {
        self.skipped.as_ref().or_else(|| self.items().iter().find_map(Item::skipped)).cloned()
    }

    /// The sources of the items that do not render. `None` if it may want an object that it cannot name, and that
    /// comes from no known source.
    fn failing_sources(&self) -> Option<HashSet<ShortDigest>> {
        let is_whole = self.child.skips_errors && self.skipped.is_none() && self.served().is_some();
        let sources = self.items().iter().filter_map(|item| match (&item.intent, item.mark.source) {
            (Intent::Unknown { object: Some(_), .. }, None) => None,
            (Intent::Unknown { .. }, source) => Some(source),
            _ => None,
        });
        is_whole.then(|| sources.collect()).flatten()
    }

    /// Whether it may want an object that it cannot name.
    pub fn is_vague(&self) -> bool {
        matches!(self.intents, Intents::Unknown(_))
            || self.skipped.is_some()
            || self.items().iter().any(|item| matches!(item.intent, Intent::Unknown { object: None, .. }))
    }

    /// Whether a loop in the template of one of its objects has gone on without an item.
    pub fn skips_within(&self) -> bool {
        self.items().iter().any(|item| item.skipped().is_some())
    }

    /// Whether it cannot say that any of its objects is unwanted: it is vague, its only item does not render, or an old
    /// object may hold all that is left of a skipped item.
    fn is_undecided(&self) -> bool {
        let is_unknown = |item: &Item<'_>| matches!(item.intent, Intent::Unknown { .. } | Intent::NotServed { .. });
        matches!(self.intents, Intents::NotServed)
            || self.is_vague()
            || self.skips_within()
            || self.child.for_each.is_none() && self.items().iter().any(is_unknown)
    }
}

/// The intents of all entries, in their order.
#[derive(Default)]
pub struct Desire<'a> {
    pub entries: Vec<Entry<'a>>,
    /// The first entry that names each object as its own. A `Patch` does not.
    pub(super) named: HashMap<ObjectRef, &'a Child>,
    /// The undecided entries, and whether each is vague.
    undecided: Vec<(&'a Child, bool)>,
    /// By the position of each entry with `onError: Skip` whose failures can be traced to their sources.
    failing_sources: HashMap<usize, HashSet<ShortDigest>>,
    /// The names that loops have given to objects of kinds that are not served, each with its entry.
    unserved: HashMap<String, &'a Child>,
}

impl<'a> Desire<'a> {
    pub(super) fn push(&mut self, entry: Entry<'a>) {
        if entry.child.ownership != Ownership::Patch {
            for object in entry.items().iter().filter_map(Item::object) {
                self.named.entry(object.clone()).or_insert(entry.child);
            }
        }
        self.undecided.extend(entry.is_undecided().then(|| (entry.child, entry.is_vague())));
        self.failing_sources.extend(entry.failing_sources().map(|sources| (entry.child.position, sources)));
        for item in entry.items() {
            if let Intent::NotServed { name, .. } = &item.intent {
                self.unserved.insert(name.clone(), entry.child);
            }
        }
        self.entries.push(entry);
    }

    pub fn entry(&self, id: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.child.id == id)
    }

    pub fn named_by(&self, object: &ObjectRef) -> Option<&'a Child> {
        self.named.get(object).copied()
    }

    pub fn named_objects(&self) -> impl Iterator<Item = &ObjectRef> {
        self.named.keys()
    }

    pub fn is_undecided(&self, id: &str) -> bool {
        self.undecided.iter().any(|(child, _)| child.id == id)
    }

    /// The entries that may want any object of their kind.
    pub fn vague_entries(&self) -> impl Iterator<Item = &'a Child> {
        self.undecided.iter().filter(|(_, is_vague)| *is_vague).map(|(child, _)| *child)
    }

    /// An entry that may turn out to want an object of this kind as its own: a vague one, or the one that made it.
    pub fn undecided_about(&self, kind: &GroupKind, maker: Option<&str>) -> Option<&'a Child> {
        self.all_undecided_about(kind, maker).next()
    }

    fn all_undecided_about(&self, kind: &GroupKind, maker: Option<&str>) -> impl Iterator<Item = &'a Child> {
        let could_take = |child: &Child| child.kinds.contains(kind) && child.ownership != Ownership::Patch;
        let is_about = move |child: &Child, is_vague| Some(&*child.id) == maker || is_vague && could_take(child);
        self.undecided.iter().filter(move |(child, is_vague)| is_about(child, *is_vague)).map(|(child, _)| *child)
    }

    /// The same for one of the parent's children, whose marker may show that no failing item has made it.
    pub fn undecided_about_child(&self, object: &ObjectRef, marker: &Marker) -> Option<&'a Child> {
        // `None` if that cannot be told.
        let is_of_failing_item =
            |child: &Child| Some(self.failing_sources.get(&child.position)?.contains(&marker.item.source?));
        let maker = self.entry(&marker.child).map(|entry| entry.child);
        self.all_undecided_about(&object.kind, Some(&marker.child))
            .find(|child| is_of_failing_item(child) != Some(false))
            .or(maker.filter(|child| is_of_failing_item(child) == Some(true)))
            .or_else(|| self.unserved.get(&object.name).copied().filter(|child| child.kinds.contains(&object.kind)))
    }

    pub fn may_want(&self, object: &ObjectRef, maker: Option<&str>) -> bool {
        self.named.contains_key(object) || self.undecided_about(&object.kind, maker).is_some()
    }
}
