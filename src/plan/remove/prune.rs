//! Decides for each child that no entry names whether it is certainly unwanted.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap},
};

use super::{
    awaited::Awaited,
    moving::Takers,
    removal::RemovalReason,
    remover::{Remover, Why},
};
use crate::{
    definition::Ownership,
    model::ObjectRef,
    plan::{
        compare::{Leftover, Role, ties},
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

pub fn prune(remover: &mut Remover<'_, '_>, awaited: &Awaited<'_>) {
    let leftovers = &remover.comparison.leftovers;
    if leftovers.iter().all(|leftover| matches!(leftover.role, Role::Orphan | Role::Patched | Role::Shelter)) {
        return;
    }
    rely_on_successors(remover);
    // An item that is switched off is named below only to word the reason, so what its name reads need not be known.
    remover.close_evidence();
    let skipping =
        remover.desire.entries.iter().filter(|entry| entry.skips_within()).map(|entry| entry.child).collect();
    let mut pruner =
        Pruner { remover, awaited, skipping, takers: Takers::new(remover.templates), switched_off: HashMap::new() };
    let mut fates: Vec<_> = leftovers.iter().map(|leftover| (leftover, pruner.fate(leftover))).collect();

    let stays = |fate: &Fate| !matches!(fate, Fate::Goes(_));
    let staying: Vec<_> = fates.iter().filter(|(_, fate)| stays(fate)).map(|(one, _)| &one.owned.reference).collect();
    let staying = LazyCell::new(|| staying.into_iter().collect());
    for (leftover, fate) in fates.iter_mut().filter(|(one, fate)| !stays(fate) && one.role == Role::None) {
        if let Some(content) = remover.content(&leftover.owned, &staying) {
            *fate = Fate::Stays(Why::Holds(content));
        }
    }
    let is_leaving = |fate: &Fate| matches!(fate, Fate::Goes(_) | Fate::Stays(Why::Awaits(_)));
    let needed = remover.needed_by(fates.iter().filter(|(_, fate)| is_leaving(fate)).map(|(one, _)| &*one.owned));
    let going = fates.iter().filter(|(_, fate)| !stays(fate));
    let mut out_of_turn = remover.out_of_turn(going.map(|(one, _)| &*one.owned));
    for (leftover, fate) in fates.into_iter().filter(|(one, _)| !one.owned.object.is_terminating()) {
        match fate {
            Fate::Goes(reason) if needed.contains(leftover.owned.marker.child.as_str()) => {
                remover.queue(leftover, reason.to_string())
            }
            Fate::Goes(reason) if let Some(why) = out_of_turn.remove(&leftover.owned.reference) => {
                remover.queue(leftover, reason.to_string());
                remover.keep(&leftover.owned.reference, why);
            }
            Fate::Goes(reason) => remover.let_go(leftover, reason),
            Fate::Stays(Why::Awaits(successor)) => {
                remover.queue(leftover, format!("it makes way for {successor}"));
                remover.keep(&leftover.owned.reference, Why::Awaits(successor));
            }
            Fate::Stays(why) => remover.keep(&leftover.owned.reference, why),
            Fate::Settled => {}
        }
    }
}

/// Any wanted object of a leftover's entry may be its successor, or any of its kind if that entry has gone. The removal
/// rests on their existence.
fn rely_on_successors(remover: &Remover<'_, '_>) {
    let leftovers = || remover.comparison.leftovers.iter().filter(|one| one.role.may_go()).map(|one| &one.owned);
    let ids: BTreeSet<_> = leftovers().map(|one| &one.marker.child).collect();
    let kinds: BTreeSet<_> =
        leftovers().filter(|one| remover.desire.entry(&one.marker.child).is_none()).map(|one| &one.kind.id).collect();
    let could_succeed = |child: &Child| {
        child.ownership != Ownership::Patch
            && (ids.contains(&child.id) || child.kinds.ids().any(|id| kinds.contains(id)))
    };
    for compared in remover.comparison.objects.iter().filter(|compared| could_succeed(compared.child)) {
        if let (Some(Intent::Want(wanted)), Some(live)) = (compared.item.map(|item| &item.intent), &compared.live) {
            remover.templates.observer.rely_on_child(&wanted.kind, &wanted.object, Some(live));
        }
    }
}

struct Pruner<'r, 'a, 'p> {
    remover: &'r Remover<'a, 'p>,
    awaited: &'r Awaited<'r>,
    takers: Takers<'a, 'p>,
    /// The entries whose objects lack an item. One of them may be an old entry's new self.
    skipping: Vec<&'a Child>,
    /// For each `forEach` entry, the objects of the items that a condition turns off.
    switched_off: HashMap<usize, HashMap<ObjectRef, Unwanted>>,
}

impl Pruner<'_, '_, '_> {
    fn fate(&mut self, Leftover { owned, role }: &Leftover) -> Fate {
        let (desire, id) = (self.remover.desire, &owned.marker.child);
        let entry = desire.entry(id);
        match role {
            Role::Orphan | Role::Patched | Role::Shelter => return Fate::Settled,
            Role::Input => return Fate::Stays(Why::IsInput),
            Role::None | Role::Claimed(_) => {}
        }
        // An entry that has a new id and has become a Patch would leave the object to others.
        let may_succeed = |child: &&Child| entry.is_none() && child.kinds.contains(&owned.kind.id);
        if let Some(child) = desire
            .undecided_about_child(&owned.reference, &owned.marker)
            .or_else(|| desire.vague_entries().chain(self.skipping.iter().copied()).find(may_succeed))
        {
            return Fate::Stays(Why::MayBeWantedBy(child.id.clone()));
        }
        if ties::is_controlled_by_another(self.remover.templates, owned) {
            return Fate::Stays(Why::IsControlledByAnother);
        }
        let Some(reason) =
            entry.map_or_else(|| Some(RemovalReason::EntryLeft(id.clone())), |entry| self.reason(entry, owned))
        else {
            return Fate::Stays(Why::MayBeWantedBy(id.clone()));
        };
        if entry.is_none()
            && *role == Role::None
            && let Some(definition) = self.takers.of_child(&owned.kind, &owned.reference)
        {
            return Fate::Stays(Why::MovesTo(definition));
        }
        let awaited = match entry {
            Some(entry) => self.awaited.by_child(entry.child, owned),
            None => self.awaited.by_kind(&owned.kind.id),
        };
        awaited.map_or(Fate::Goes(reason), Fate::Stays)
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
                Intent::Want(wanted) => return Some(RemovalReason::Renamed { to: wanted.object.clone() }),
                Intent::Unknown { .. } | Intent::NotServed { .. } => return None,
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
            let (scope, served) = (templates.scope(), entry.served());
            let named = entry.items().iter().filter_map(|item| {
                let Intent::Unwanted(unwanted) = item.intent else { return None };
                // An item that is off need not have a name. Its object then goes as one that no item names.
                Some((render::identity(templates.observer, entry.child, served?, &item.scope(&scope)).ok()?, unwanted))
            });
            named.collect()
        });
        objects.get(&one.reference).copied()
    }
}
