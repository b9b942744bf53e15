//! Removes the children and patches of a parent that has stopped matching under `onUnselect: Delete`.

use std::cell::LazyCell;

use super::{
    awaited::Awaited,
    moving::Takers,
    removal::RemovalReason,
    remover::{Kept, Remover, Why},
    withdraw::withdraw,
};
use crate::{
    model::Contents,
    plan::{
        compare::{Leftover, Role, ties},
        history::History,
    },
};

/// No entry is rendered at this point, so every child is a leftover. The parent lives on, so unlike in a teardown the
/// garbage collector takes none of them, and each is a loss that a rollout or the brake may withhold.
pub fn opt_out(remover: &mut Remover<'_, '_>, awaited: &Awaited<'_>, history: &History) {
    // No later pass looks for children that this one has missed.
    if let Some(fault) = remover.templates.observer.doubt_of_former_kinds() {
        return remover.hold_back(remover.templates.observer.subject.reference, fault);
    }
    let leaving = leaving(remover);
    if let Some((first, Err(fault))) = leaving.first().map(|first| (first, remover.evidence())) {
        return remover.hold_back(&first.owned.reference, fault);
    }
    let needed = remover.needed_by(leaving.iter().map(|one| &*one.owned));
    let mut out_of_turn = remover.out_of_turn(leaving.iter().map(|one| &*one.owned));
    for one in leaving.iter().filter(|one| !one.owned.object.is_terminating()) {
        remover.found.is_waiting = true;
        if needed.contains(one.owned.marker.child.as_str()) {
            remover.queue(one, RemovalReason::ParentUnselected.to_string());
            let why = "what depends on it has yet to go".to_owned();
            remover.found.kept.push(Kept { object: one.owned.reference.clone(), why });
        } else if let Some(why) = out_of_turn.remove(&one.owned.reference) {
            remover.queue(one, RemovalReason::ParentUnselected.to_string());
            remover.keep(&one.owned.reference, why);
        } else {
            remover.let_go(one, RemovalReason::ParentUnselected);
        }
    }
    withdraw(remover, awaited, history);
    remover.found.is_waiting |= remover.comparison.patches.iter().any(|applied| !applied.is_orphan());
    remover.found.removals.iter_mut().for_each(|removal| removal.blame(RemovalReason::ParentUnselected));
}

/// The children that are to go. It notes why each other one stays, unless that is expected of it.
fn leaving<'a>(remover: &mut Remover<'a, '_>) -> Vec<&'a Leftover> {
    let (templates, comparison) = (remover.templates, remover.comparison);
    let (mut takers, mut leaving, mut staying) = (Takers::new(templates), vec![], vec![]);
    for one in &comparison.leftovers {
        let owned = &*one.owned;
        let why = match one.role {
            Role::Orphan | Role::Patched | Role::Shelter => None,
            Role::Input => Some(Why::IsInput),
            _ if ties::is_controlled_by_another(templates, owned) => Some(Why::IsControlledByAnother),
            // One edit of a label may both end this definition's turn and begin another's.
            Role::None if let Some(definition) = takers.of_child(&owned.kind, &owned.reference) => {
                remover.found.is_waiting |= !owned.object.is_terminating();
                Some(Why::MovesTo(definition))
            }
            Role::None | Role::Claimed(_) => {
                leaving.push(one);
                continue;
            }
        };
        staying.push(&owned.reference);
        why.into_iter().for_each(|why| remover.keep(&owned.reference, why));
    }
    let staying = LazyCell::new(|| staying.into_iter().collect::<Contents>());
    leaving.retain(|one| {
        let content = (one.role == Role::None).then(|| remover.content(&one.owned, &staying)).flatten();
        content.map(|content| remover.keep(&one.owned.reference, Why::Holds(content))).is_none()
    });
    leaving
}
