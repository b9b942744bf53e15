//! Deletes the children of a deleted parent that the garbage collector cannot be left with.

use k8s_openapi::api::coordination::v1::Lease;

use super::{
    removal::RemovalReason,
    remover::{Remover, Why},
};
use crate::{
    model::builtin,
    plan::{
        compare::{Leftover, Role, ties},
        problem::{Class, Problem, Reason},
        stored::memory::Memory,
    },
    program::Child,
    template::Fault,
};

/// No entry is rendered at this point, so every child is a leftover.
pub fn tear_down(remover: &mut Remover<'_, '_>, memory: &Memory) {
    let subject = remover.templates.observer.subject;
    // A living parent can prune later. This is the last chance for one that is deleted.
    if let Some(fault) = remover.templates.observer.doubt_of_former_kinds() {
        remover.found.problems.push(Problem::of_fault("cleaning up", &fault, true));
        remover.found.is_waiting = true;
        return;
    }
    let (taken, leaving): (Vec<_>, Vec<_>) = remover
        .comparison
        .leftovers
        .iter()
        .filter(|one| one.role.may_go())
        .partition(|one| ties::is_controlled_by_another(remover.templates, &one.owned));
    taken.iter().for_each(|one| remover.keep(&one.owned.reference, Why::IsControlledByAnother));
    let needs_us = |one: &&Leftover| {
        let is_ordered = subject.program.child(&one.owned.marker.child).is_some_and(Child::goes_in_order);
        is_ordered || one.role != Role::None || !one.owned.object.has_owner(subject.parent.uid())
    };
    // The parent's own namespace cannot go before the parent does.
    let holds_parent = |one: &&Leftover| {
        one.owned.kind.id.is("", "Namespace")
            && subject.parent.namespace() == Some(&one.owned.reference.name)
            && one.owned.object.is_terminating()
    };
    let awaited: Vec<_> = leaving.iter().copied().filter(|one| needs_us(one) && !holds_parent(one)).collect();
    let Some(first) = awaited.first() else { return };
    match is_orphaning(remover, memory) {
        Ok(false) => {}
        Ok(true) => return,
        Err(fault) => return remover.hold_back(&first.owned.reference, fault),
    }
    let needed = remover.needed_by(leaving.iter().map(|one| &*one.owned));
    let mut out_of_turn = remover.out_of_turn(awaited.iter().map(|one| &*one.owned));
    for one in awaited {
        if one.owned.object.is_terminating() {
            let message = format!("waiting for {} to be deleted", one.owned.reference);
            remover.found.problems.push(Problem::new(Class::Blocked, Reason::Terminating, message));
        } else if let Some(why) = out_of_turn.remove(&one.owned.reference) {
            remover.keep(&one.owned.reference, why);
        } else if !needed.contains(one.owned.marker.child.as_str()) {
            remover.let_go(one, RemovalReason::ParentDeleted);
        }
    }
    remover.found.is_waiting = true;
}

/// Whether the parent was deleted with `--cascade=orphan`. That strips the owner references to it, and its own
/// finalizer may be gone before the engine looks.
fn is_orphaning(remover: &Remover<'_, '_>, memory: &Memory) -> Result<bool, Fault> {
    let (observer, subject) = (remover.templates.observer, remover.templates.observer.subject);
    let uid = subject.parent.uid();
    if observer.saw_orphaning() {
        return Ok(true);
    }
    let has_no_reference = |one: &Leftover| one.role.may_go() && !one.owned.object.has_owner(uid);
    // It still counts if `beforeDelete` has only just left the definition, since the children have no references yet.
    let is_needed = subject.program.has_before_delete() || remover.comparison.leftovers.iter().any(has_no_reference);
    if let Some(witness) = memory.own_witness(subject).filter(|_| is_needed) {
        match observer.read_afresh(&builtin::of::<Lease>(), witness) {
            Ok(Some(lease)) => return Ok(!lease.has_owner(uid)),
            // Foreground deletion takes it along.
            Ok(None) if subject.program.has_before_delete() => return Ok(false),
            Ok(None) => {}
            Err(fault) => return Err(fault),
        }
    }
    let children = remover.comparison.leftovers.iter().map(|one| &one.owned);
    let mut referenced = children.filter(|one| ties::was_given_a_reference(subject, memory, one));
    // The cache may not show yet that the references are gone, so one that still has it is confirmed.
    if let Some(one) = referenced.clone().next() {
        observer.rely_on_child(&one.kind, &one.reference, Some(&one.object));
    }
    Ok(referenced.any(|one| !one.object.has_owner(uid)))
}
