//! What a `Patch` has put in its target's status, and what was there before.
//!
//! The record is in an annotation, so it cannot go out in one write with the status. It goes first, and the status
//! follows against the version that holds it. So after a crash it may name a value that was never written, but it
//! never lacks one that was.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::slot::Slot;
use crate::{
    model::{FieldPath, Kind, Object, names},
    plan::{
        field_set::{FieldSet, Share, Shares},
        fields::{self, Owners},
        merge_patch::merge_patch,
        write::Op,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// `None` if the patch added it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    /// `managedFields` cannot tell who wrote an item of an atomic list, so the value must.
    pub written: Value,
    /// What is about to take its place. Until that is known to have happened, both count as the patch's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coming: Option<Value>,
    /// Another patch set the same value first, and may change it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub borrowed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StatusUndo {
    pub notes: BTreeMap<Slot, Note>,
    /// The maps, and the list of conditions, that the patch added. Each goes once it is empty again.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub added: BTreeSet<Slot>,
    /// Who owned the slots before.
    #[serde(skip_serializing_if = "Shares::is_empty")]
    owners: Shares,
}

/// What shows that a slot still holds the patch's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// Nobody else owns any of it, so this also holds for the next value, and for what a webhook makes of it.
    Ownership,
    Value,
}

/// The status of a target, as the patch with this manager sees it.
pub struct Patched<'a> {
    pub kind: &'a Kind,
    pub live: &'a Object,
    manager: &'a str,
    owners: Owners<'a>,
}

impl<'a> Patched<'a> {
    pub fn new(kind: &'a Kind, live: &'a Object, manager: &'a str) -> Self {
        let owners = Owners::new(live, |entry| fields::manager(entry) == manager && entry["subresource"] == "status");
        Self { kind, live, manager, owners }
    }

    pub fn status(&self) -> &'a Value {
        &self.live["status"]
    }

    /// A copy to make changes in.
    pub fn draft(&self) -> Value {
        Some(self.status()).filter(|status| status.is_object()).cloned().unwrap_or_else(|| json!({}))
    }

    pub fn owners(&self) -> &Owners<'a> {
        &self.owners
    }

    pub fn owners_of(&self, slot: &Slot) -> (Owners<'a>, bool) {
        slot.owners(self.status(), &self.owners.field("status"))
    }

    pub fn holds(&self, slot: &Slot, value: &Value) -> bool {
        slot.holds(value, self.status(), self.kind)
    }

    /// `None` if the value is someone else's: they have changed it since, or the patch has not written it yet.
    pub fn proof(&self, slot: &Slot, note: &Note) -> Option<Proof> {
        let (owners, is_part) = self.owners_of(slot);
        if !is_part && owners.is_ours() && !owners.is_shared() && slot.get(self.status()).is_some() {
            return Some(Proof::Ownership);
        }
        let may_be_ours =
            is_part || owners.is_ours() || !owners.is_shared_by_name() || owners.others().any(names::is_patch_manager);
        let is_as_written = note.coming.iter().chain([&note.written]).any(|value| self.holds(slot, value));
        (may_be_ours && is_as_written).then_some(Proof::Value)
    }

    /// The write of this status, unless the target has it already. A merge patch never creates an object, and no later
    /// object of the same name has this version.
    pub fn write(&self, draft: &Value) -> Option<Op> {
        let patch = merge_patch(&self.draft(), draft, &FieldPath::default(), &mut vec![]);
        let metadata = json!({"resourceVersion": self.live.resource_version()});
        (patch != json!({})).then(|| Op::TargetStatus(json!({"metadata": metadata, "status": patch})))
    }
}

/// The records of the other patches on a target, by their managers.
pub struct Neighbours(pub Vec<(String, StatusUndo)>);

impl Neighbours {
    /// Those whose value the slot holds.
    pub fn holding(&self, slot: &Slot, target: &Patched<'_>) -> Vec<(&str, &StatusUndo, &Note)> {
        let noted = self.0.iter().filter_map(|(manager, undo)| Some((manager.as_str(), undo, undo.notes.get(slot)?)));
        let holds = |manager, note| Patched::new(target.kind, target.live, manager).proof(slot, note).is_some();
        noted.filter(|(manager, _, note)| holds(*manager, *note)).collect()
    }
}

impl StatusUndo {
    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    /// Notes who owns these slots, and which of their containers are not there, before the patch writes them.
    pub fn take(&mut self, slots: &[&Slot], target: &Patched<'_>, draft: &Value) {
        self.added.extend(slots.iter().flat_map(|slot| slot.containers()).filter(|one| one.get(draft).is_none()));
        let outline = Slot::outline(slots.iter().copied(), target.status());
        for share in Shares::of(target.live).0.into_iter().filter(|share| !names::is_patch_manager(&share.manager)) {
            let fields = share.fields.clone().within(&outline);
            self.owners.0.iter_mut().for_each(|earlier| earlier.fields = earlier.fields.without(&fields));
            self.owners.add(Share { fields, time: None, ..share });
        }
        self.owners.0.retain(|share| !share.fields.is_empty());
    }

    /// Learns what another patch knows of the time before it.
    pub fn inherit(&mut self, other: &Self) {
        self.added.extend(other.added.iter().cloned());
        other.owners.0.iter().for_each(|share| self.owners.add(share.clone()));
    }

    /// The record of two patches that have become one.
    pub fn join(&mut self, other: Self) {
        self.inherit(&other);
        other.notes.into_iter().for_each(|(slot, note)| _ = self.notes.entry(slot).or_insert(note));
    }

    pub fn forget(&mut self, is_dropped: impl Fn(&Slot) -> bool) {
        self.notes.retain(|slot, _| !is_dropped(slot));
        let in_use: BTreeSet<_> = self.notes.keys().flat_map(Slot::containers).collect();
        self.added.retain(|container| in_use.contains(container));
    }

    /// Gives the dropped slots their earlier values in `draft`, and returns those that this changes. One stays that
    /// someone has changed since, or that another patch still holds.
    pub fn restore(
        &self,
        is_dropped: impl Fn(&Slot) -> bool,
        (target, neighbours): (&Patched<'_>, &Neighbours),
        draft: &mut Value,
        now: Timestamp,
    ) -> Vec<&Slot> {
        let is_owed = |(slot, note): &(&Slot, &Note)| {
            is_dropped(slot)
                && slot.get(target.status()) != note.before
                && target.proof(slot, note).is_some()
                && neighbours.holding(slot, target).is_empty()
        };
        let owed: Vec<_> = self.notes.iter().filter(is_owed).collect();
        for (slot, note) in &owed {
            slot.put(draft, note.before.clone(), target.kind, now);
            for container in slot.containers().iter().filter(|container| self.added.contains(*container)) {
                if container.is_hollow(draft, target.kind) {
                    container.put(draft, None, target.kind, now);
                }
            }
        }
        owed.into_iter().map(|(slot, _)| slot).collect()
    }

    /// The write after which the patch no longer owns the dropped slots, and what is back has its earlier owners again.
    pub fn hand_back(&self, is_dropped: impl Fn(&Slot) -> bool, target: &Patched<'_>) -> Option<Op> {
        let (status, mut shares, mut free) = (target.status(), Shares::of(target.live), vec![]);
        let kept: Vec<_> = self.notes.keys().filter(|slot| !is_dropped(slot)).collect();
        let kept = if kept.is_empty() { Value::Null } else { Slot::outline(kept.into_iter(), status) };
        for ours in shares.0.iter_mut().filter(|one| one.manager == target.manager && one.subresource == "status") {
            let narrowed = ours.fields.clone().within(&kept);
            free.push(std::mem::replace(&mut ours.fields, narrowed).without(&ours.fields));
        }
        if free.iter().all(FieldSet::is_empty) {
            return None;
        }
        let back = self.notes.iter().filter(|(slot, note)| is_dropped(slot) && slot.get(status) == note.before);
        let back = Slot::outline(back.map(|(slot, _)| slot), status);
        for (earlier, free) in self.owners.0.iter().flat_map(|earlier| free.iter().map(move |free| (earlier, free))) {
            shares.add(Share { fields: earlier.fields.and(free).within(&back), ..earlier.clone() });
        }
        Some(Op::amend(target.live, json!({"managedFields": shares.into_managed_fields()})))
    }
}
