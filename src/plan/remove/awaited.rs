//! The wanted objects that do not exist yet, and which removals must wait for them.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use super::remover::Why;
use crate::{
    definition::Ownership,
    model::{Digest, GroupKind, ObjectRef, ShortDigest},
    plan::{
        carried::AlreadyFailing,
        compare::{Compared, Comparison},
        desire::Templates,
        observe::Owned,
    },
    program::Child,
    template::is_total_failure,
};

struct Missing<'a> {
    compared: &'a Compared<'a>,
    item: Digest,
}

impl Missing<'_> {
    fn why(&self) -> Why {
        let unnamed = || format!("what the child {} wants", self.compared.child.id);
        Why::Awaits(self.compared.object().map_or_else(unnamed, ToString::to_string))
    }

    /// Whether it may be the successor of one of this entry's objects, or be what makes one look unwanted.
    fn concerns(&self, child: &Child) -> bool {
        self.is_sibling_of(child) || self.is_read_by(child)
    }

    /// A patch takes nothing from its target, so it need not wait for the next one.
    fn is_sibling_of(&self, child: &Child) -> bool {
        self.compared.child.id == child.id && child.ownership != Ownership::Patch
    }

    fn is_read_by(&self, child: &Child) -> bool {
        self.compared.child.id != child.id && child.rests_on.contains(&self.compared.child.id)
    }
}

pub struct Awaited<'a> {
    missing: Vec<Missing<'a>>,
    /// Where each entry's share of those lies.
    entries: Vec<Range<usize>>,
    /// For an entry and a set of excused items, by their addresses, the first missing object that it must wait for.
    unexcused: RefCell<HashMap<(usize, usize), Option<usize>>>,
    already_failing: &'a AlreadyFailing,
    /// By the position of each entry whose missing objects all have a source, the one for each source.
    by_source: HashMap<usize, HashMap<ShortDigest, usize>>,
}

impl<'a> Awaited<'a> {
    pub fn new(comparison: &'a Comparison<'a>, already_failing: &'a AlreadyFailing) -> Self {
        let missing = comparison.objects.iter().filter(|compared| compared.is_missing());
        let key = |one: &Compared<'_>| one.item.map_or_else(|| Digest::of(&one.child.id), |item| item.key(one.child));
        let keyed = missing.map(|compared| Missing { compared, item: key(compared) });
        let (missing, mut end) = (Vec::from_iter(keyed), 0);
        let entries =
            missing.chunk_by(|one, other| std::ptr::eq(one.compared.child, other.compared.child)).map(|entry| {
                end += entry.len();
                end - entry.len()..end
            });
        let entries: Vec<_> = entries.collect();
        let traced = |entry: &Range<usize>| {
            let child = missing[entry.start].compared.child;
            let has_success = || comparison.objects.iter().any(|one| one.child.id == child.id && one.live.is_some());
            let sources = entry.clone().map(|index| Some((missing[index].compared.item?.mark.source?, index)));
            let sources = sources.collect::<Option<_>>()?;
            (!is_total_failure(entry.len(), has_success())).then_some((child.position, sources))
        };
        let by_source = entries.iter().filter_map(traced).collect();
        Self { entries, missing, unexcused: RefCell::default(), already_failing, by_source }
    }

    /// The first missing object of each entry.
    fn firsts(&self) -> impl Iterator<Item = &Missing<'a>> {
        self.entries.iter().map(|entry| &self.missing[entry.start])
    }

    /// What an object that this entry has made or patched must wait for.
    pub(super) fn by_entry(&self, child: &Child, object: &ObjectRef) -> Option<Why> {
        let Some(excused) = self.already_failing.get(&(child.id.clone(), object.clone())) else {
            return self.firsts().find(|missing| missing.concerns(child)).map(Missing::why);
        };
        let concerning = self.entries.iter().filter(|entry| self.missing[entry.start].concerns(child));
        let find = || concerning.cloned().flatten().find(|index| !excused.contains(&self.missing[*index].item));
        let key = (std::ptr::from_ref(child).addr(), Arc::as_ptr(excused).addr());
        self.unexcused.borrow_mut().entry(key).or_insert_with(find).map(|index| self.missing[index].why())
    }

    /// The same for a child. If its source is known, only an object from that source can be its successor.
    pub(super) fn by_child(&self, child: &Child, one: &Owned) -> Option<Why> {
        match self.by_source.get(&child.position).zip(one.marker.item.source) {
            Some((missing, source)) if self.read_by(child).is_none() => {
                Some(self.missing[*missing.get(&source)?].why())
            }
            _ => self.by_entry(child, &one.reference),
        }
    }

    /// The same for an object whose entry has left the definition, and may only have a new id.
    pub(super) fn by_kind(&self, kind: &GroupKind) -> Option<Why> {
        let could_take = |child: &Child| child.kinds.contains(kind) && child.ownership != Ownership::Patch;
        self.firsts().find(|missing| could_take(missing.compared.child)).map(Missing::why)
    }

    /// A missing object of another entry that this one reads.
    pub(super) fn read_by(&self, child: &Child) -> Option<Why> {
        self.firsts().find(|missing| missing.is_read_by(child)).map(Missing::why)
    }

    /// Notes which items have no object while each child is still wanted. Once that child is no longer named, it need
    /// not wait for those: they were failing before, for reasons of their own.
    pub fn note(&self, templates: &Templates<'_, '_>, comparison: &Comparison<'_>) -> AlreadyFailing {
        let leftovers =
            comparison.leftovers.iter().map(|one| (one.owned.marker.child.clone(), one.owned.reference.clone()));
        let patches = comparison.patches.iter().filter(|applied| !applied.is_named);
        let unnamed = leftovers.chain(patches.filter_map(|one| Some((one.child?.id.clone(), one.live.reference()))));
        let mut noted: AlreadyFailing =
            unnamed.filter_map(|key| Some((key.clone(), self.already_failing.get(&key)?.clone()))).collect();
        if self.missing.is_empty() {
            return noted;
        }
        let program = templates.observer.subject.program;
        let former = comparison.leftovers.iter().filter(|one| one.role.may_go()).map(|one| &one.owned.marker.child);
        let in_flux: HashSet<_> = former.chain(templates.in_hand.values().map(|held| &held.child)).collect();
        let has_leftovers: HashSet<_> = comparison.leftovers.iter().map(|one| &one.owned.marker.child).collect();
        // A reader that still sees an old or dying object in its place has not shown that it can do without.
        let is_excused = |missing: &Missing<'_>, child: &Child| {
            let is_unseen = missing.compared.live.is_none() && !has_leftovers.contains(&missing.compared.child.id);
            // Nor has one that reads it through another child, which may still show what it showed before.
            let mut read = child.rests_on.iter().filter(|id| **id != child.id).filter_map(|id| program.child(id));
            missing.is_sibling_of(child)
                || missing.is_read_by(child) && is_unseen && !read.any(|other| missing.is_read_by(other))
        };
        let mut by_entry = HashMap::<_, Arc<BTreeSet<_>>>::new();
        for compared in comparison.objects.iter().filter(|compared| compared.live.is_some()) {
            let (child, Some(item), Some(object)) = (compared.child, compared.item, compared.object()) else {
                continue;
            };
            let key = (child.id.clone(), object.clone());
            // While an entry that it reads shows both an old and a new object, a failing item may be the successor.
            if child.rests_on.iter().any(|id| *id != child.id && in_flux.contains(id)) {
                noted.extend(self.already_failing.get(&key).map(|items| (key, items.clone())));
                continue;
            }
            let excused = || self.missing.iter().filter(|one| is_excused(one, child)).map(|one| one.item).collect();
            let items = by_entry.entry(child.position).or_insert_with(|| Arc::new(excused()));
            // An item that cannot be told from this child's own may be its successor.
            if !items.is_empty() && !items.contains(&item.key(child)) {
                noted.insert(key, items.clone());
            }
        }
        noted
    }
}
