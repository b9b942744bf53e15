//! Deletes the children that are certainly no longer wanted.

use std::collections::HashSet;

use super::{Op, Planner, Problem, context::Owned, release_child};
use crate::{
    definition::OnDelete,
    model::{GroupKind, KindName},
    template::Fault,
};

impl Planner<'_> {
    /// Every child that exists, and the faults that hide others.
    pub(super) fn all_owned(&self) -> (Vec<Owned>, Vec<Fault>) {
        let cx = self.cx;
        let mut kinds: Vec<KindName> =
            cx.program.owned_kinds().into_iter().cloned().chain(cx.world.former_kinds()).collect();
        let mut seen = HashSet::new();
        kinds.retain(|name| seen.insert(name.id.clone()));
        let (mut owned, mut faults) = (vec![], vec![]);
        for name in &kinds {
            match cx.owned(name) {
                Ok(found) => owned.extend(found.iter().cloned()),
                Err(fault) => faults.push(fault),
            }
        }
        (owned, faults)
    }

    pub(super) fn is_kind_in_doubt(&self, kind: &GroupKind) -> bool {
        let mut entries = self.cx.program.children.iter().filter(|child| child.kind.id == *kind);
        entries.any(|child| self.entries.get(child.id.as_str()).is_some_and(|entry| entry.in_doubt))
    }

    pub(super) fn prune(&mut self) {
        let (owned, faults) = self.all_owned();
        for fault in faults {
            if !self.plan.problems.iter().any(|problem| problem.message.ends_with(&fault.to_string())) {
                self.report(Problem::of_fault("pruning", &fault, true));
            }
        }
        self.release_recorded(&owned);
        // What is wanted comes first, so that an item which moves between children is never in neither.
        if self.entries.values().any(|entry| entry.changing) {
            return;
        }
        self.withdraw_patches();
        let unwanted: Vec<_> = owned.iter().filter(|one| self.is_unwanted(one)).collect();
        self.needs_finalizer |=
            owned.iter().any(|one| !one.marker.orphan && !self.cx.can_refer_to_parent(&one.object.reference()));
        for one in self.deletable(&unwanted) {
            let foreground = self.entries.get(one.marker.child.as_str()).is_some_and(|entry| entry.retired);
            let delete = Op::Delete { uid: one.object.uid().to_owned(), resource_version: None, foreground };
            self.submit(self.cx.child_action(&one.kind, &one.object.reference(), delete).on(&one.object));
        }
    }

    fn is_unwanted(&self, one: &Owned) -> bool {
        if self.kept.contains_key(&one.object.reference()) {
            return false;
        }
        let child = self.cx.program.child(&one.marker.child);
        match child.zip(self.entries.get(one.marker.child.as_str())) {
            Some((_, entry)) if entry.in_doubt => false,
            Some((child, entry)) => {
                // A single child with a new name keeps its old object until the new one exists.
                let awaits_successor = child.for_each.is_none() && entry.blocked;
                let is_orphan =
                    child.on_delete == OnDelete::Orphan || one.marker.orphan && child.kind.id != one.kind.id;
                !awaits_successor && !is_orphan
            }
            // Its entry may have been renamed to one that does not render yet.
            None => !one.marker.orphan && !self.is_kind_in_doubt(&one.kind.id),
        }
    }

    /// Those of `leaving` that are not going already, and on which nothing else that is leaving depends.
    pub(super) fn deletable<'o>(&self, leaving: &[&'o Owned]) -> Vec<&'o Owned> {
        let program = self.cx.program;
        let ids: HashSet<_> = leaving.iter().map(|one| one.marker.child.as_str()).collect();
        let mut needed = HashSet::new();
        // Entries come after what they depend on, so going backwards covers indirect dependencies.
        for child in program.children.iter().rev() {
            if ids.contains(child.id.as_str()) || needed.contains(&child.id) {
                needed.extend(&child.depends_on);
            }
        }
        leaving
            .iter()
            .copied()
            .filter(|one| !one.object.is_terminating() && !needed.contains(&one.marker.child))
            .collect()
    }

    /// Takes the finalizer off each `Once` child whose outcome is on the parent, or no longer matters.
    pub(super) fn release_recorded(&mut self, owned: &[Owned]) {
        for one in owned {
            let Some(op) = release_child(&one.object) else { continue };
            let object = one.object.reference();
            let in_doubt = self.entries.get(one.marker.child.as_str()).is_some_and(|entry| entry.in_doubt);
            if self.remembered.outcome(&object).is_some() || !in_doubt && !self.unrecorded.contains(&object) {
                self.submit(self.cx.child_action(&one.kind, &object, op).on(&one.object));
            }
        }
    }
}
