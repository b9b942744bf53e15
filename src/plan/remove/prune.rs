//! Decides for each child that no entry names whether it is certainly unwanted.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    removal::RemovalReason,
    remover::{Remover, Why},
};
use crate::{
    definition::Ownership,
    model::{Digest, ObjectRef},
    plan::{
        carried::MissingBeside,
        compare::{Compared, Comparison, Leftover, Role},
        desire::{Entry, Intent, Unwanted, render},
        observe::Owned,
    },
    program::Child,
};

enum Fate {
    Goes(RemovalReason),
    Stays(Why),
    /// It is not this parent's to remove, and nobody expects otherwise.
    Settled,
}

/// A wanted object that does not exist.
struct Missing<'a> {
    compared: &'a Compared<'a>,
    item: Digest,
}

fn missing<'a>(comparison: &'a Comparison<'a>) -> Vec<Missing<'a>> {
    let missing = comparison.objects.iter().filter(|compared| compared.is_missing);
    missing.filter_map(|compared| Some(Missing { compared, item: compared.item?.key(compared.child) })).collect()
}

impl Missing<'_> {
    /// Whether it may be the successor of one of this entry's objects, or be what makes one look unwanted.
    fn concerns(&self, child: &Child) -> bool {
        let id = &self.compared.child.id;
        *id == child.id || child.reads.contains(id)
    }
}

/// Notes which items have no object while each child is still wanted. When that child is no longer named, it need not
/// wait for those: they were failing before, for reasons of their own.
pub fn missing_beside(comparison: &Comparison<'_>, earlier: &MissingBeside) -> MissingBeside {
    let leftovers = comparison.leftovers.iter().map(|leftover| &leftover.owned.reference);
    let mut noted: MissingBeside =
        leftovers.filter_map(|object| Some((object.clone(), earlier.get(object)?.clone()))).collect();
    let existing = || comparison.objects.iter().filter(|compared| compared.live.is_some());
    if existing().next().is_none() {
        return noted;
    }
    let (missing, mut by_entry) = (missing(comparison), HashMap::new());
    for compared in existing().filter(|_| !missing.is_empty()) {
        let concerning = || missing.iter().filter(|one| one.concerns(compared.child)).map(|one| one.item).collect();
        let items: &Arc<BTreeSet<_>> =
            by_entry.entry(compared.child.position).or_insert_with(|| Arc::new(concerning()));
        noted.extend(compared.object().filter(|_| !items.is_empty()).map(|object| (object.clone(), items.clone())));
    }
    noted
}

pub fn prune(remover: &mut Remover<'_, '_>, missing_beside: &MissingBeside) {
    let leftovers = &remover.comparison.leftovers;
    if leftovers.iter().all(|leftover| matches!(leftover.role, Role::Orphan | Role::Patched)) {
        return;
    }
    rely_on_successors(remover);
    // Taken now, since what is read below only serves to word the reasons.
    drop(remover.evidence());
    let mut pruner =
        Pruner { remover, missing: missing(remover.comparison), missing_beside, switched_off: HashMap::new() };
    let mut fates: Vec<_> = leftovers.iter().map(|leftover| (leftover, pruner.fate(leftover))).collect();

    let stays = |fate: &Fate| !matches!(fate, Fate::Goes(_));
    let staying: Vec<_> = fates.iter().filter(|(_, fate)| stays(fate)).map(|(one, _)| &one.owned.reference).collect();
    for (leftover, fate) in fates.iter_mut().filter(|(one, fate)| !stays(fate) && one.role == Role::None) {
        if let Some(content) = remover.content(&leftover.owned, staying.iter().copied()) {
            *fate = Fate::Stays(Why::Holds(content));
        }
    }
    let is_leaving = |fate: &Fate| matches!(fate, Fate::Goes(_) | Fate::Stays(Why::AwaitsSuccessor(_)));
    let needed = remover.needed_by(fates.iter().filter(|(_, fate)| is_leaving(fate)).map(|(one, _)| &*one.owned));
    for (leftover, fate) in fates.into_iter().filter(|(one, _)| !one.owned.object.is_terminating()) {
        match fate {
            Fate::Goes(_) if needed.contains(leftover.owned.marker.child.as_str()) => {}
            Fate::Goes(reason) => remover.let_go(leftover, reason),
            Fate::Stays(why) => remover.keep(&leftover.owned.reference, why),
            Fate::Settled => {}
        }
    }
}

/// An entry without `forEach` has one successor, and the removal rests on its existence.
fn rely_on_successors(remover: &Remover<'_, '_>) {
    let ids: BTreeSet<_> = remover.comparison.leftovers.iter().map(|one| &one.owned.marker.child).collect();
    let single =
        remover.comparison.objects.iter().filter(|one| one.child.for_each.is_none() && ids.contains(&one.child.id));
    for compared in single {
        if let (Some(Intent::Want(wanted)), Some(live)) = (compared.item.map(|item| &item.intent), &compared.live) {
            remover.templates.observer.rely_on_child(&wanted.kind, &wanted.object, Some(live));
        }
    }
}

struct Pruner<'r, 'a, 'p> {
    remover: &'r Remover<'a, 'p>,
    missing: Vec<Missing<'a>>,
    missing_beside: &'r MissingBeside,
    /// For each `forEach` entry, the objects of the items that a condition turns off.
    switched_off: HashMap<usize, HashMap<ObjectRef, Unwanted>>,
}

impl Pruner<'_, '_, '_> {
    fn fate(&mut self, Leftover { owned, role }: &Leftover) -> Fate {
        let (desire, id) = (self.remover.desire, &owned.marker.child);
        let entry = desire.entry(id);
        match role {
            Role::Orphan | Role::Patched => return Fate::Settled,
            Role::Input => return Fate::Stays(Why::IsInput),
            Role::None | Role::Claimed(_) => {}
        }
        // An entry that has a new id and has become a Patch would leave the object to others.
        let may_patch = |child: &&Child| entry.is_none() && child.kind.id == owned.kind.id;
        if let Some(child) =
            desire.undecided_about(&owned.kind.id, id).or_else(|| desire.vague_entries().find(may_patch))
        {
            return Fate::Stays(Why::MayBeWantedBy(child.id.clone()));
        }
        if self.remover.is_controlled_by_another(owned) {
            return Fate::Stays(Why::IsControlledByAnother);
        }
        let Some(reason) =
            entry.map_or_else(|| Some(RemovalReason::EntryLeft(id.clone())), |entry| self.reason(entry, owned))
        else {
            return Fate::Stays(Why::MayBeWantedBy(id.clone()));
        };
        self.awaited(entry, owned)
            .map_or(Fate::Goes(reason), |object| Fate::Stays(Why::AwaitsSuccessor(object.to_string())))
    }

    fn reason(&mut self, entry: &Entry<'_>, one: &Owned) -> Option<RemovalReason> {
        let id = entry.child.id.clone();
        let unwanted = match (entry.items(), &entry.child.for_each) {
            _ if entry.child.ownership == Ownership::Patch => return None,
            (_, Some(_)) => match self.switched_off(entry, one) {
                Some(unwanted) => unwanted,
                None => return Some(RemovalReason::ItemLeft(id)),
            },
            ([item], None) => match &item.intent {
                Intent::Unwanted(unwanted) => *unwanted,
                Intent::Want(wanted) => return Some(RemovalReason::Succeeded { by: wanted.object.clone() }),
                Intent::Unknown { .. } => return None,
            },
            (_, None) => return None,
        };
        Some(match unwanted {
            Unwanted::When => RemovalReason::WhenIsFalse(id),
            Unwanted::DeleteWhen => RemovalReason::DeleteWhenIsTrue(id),
        })
    }

    fn switched_off(&mut self, entry: &Entry<'_>, one: &Owned) -> Option<Unwanted> {
        let templates = self.remover.templates;
        let objects = self.switched_off.entry(entry.child.position).or_insert_with(|| {
            let (scope, kind) = (templates.scope(), entry.kind());
            let named = entry.items().iter().filter_map(|item| {
                let Intent::Unwanted(unwanted) = item.intent else { return None };
                // An item that is off need not have a name. Its object then goes as one that no item names.
                Some((render::identity(templates.observer, entry.child, kind?, &item.scope(&scope)).ok()?, unwanted))
            });
            named.collect()
        });
        objects.get(&one.reference).copied()
    }

    /// A missing object that may be meant to take this one's place.
    fn awaited(&self, entry: Option<&Entry<'_>>, one: &Owned) -> Option<&ObjectRef> {
        let failed_before = self.missing_beside.get(&one.reference);
        let concerns = |missing: &&Missing<'_>| match entry {
            Some(entry) => missing.concerns(entry.child),
            None => missing.compared.child.kind.id == one.kind.id,
        };
        let is_new = |missing: &&Missing<'_>| failed_before.is_none_or(|items| !items.contains(&missing.item));
        self.missing.iter().filter(concerns).find(is_new)?.compared.object()
    }
}
