//! The children of a `rolling` entry go in the reverse of their list's order, a few at a time.

use std::{cmp::Reverse, collections::HashMap};

use super::remover::{Remover, Why};
use crate::{
    model::ObjectRef,
    plan::{compare::Compared, observe::Owned},
};

impl Remover<'_, '_> {
    /// Of the children that could go now, those whose turn it is not yet.
    pub(super) fn out_of_turn<'o>(&self, going: impl Iterator<Item = &'o Owned>) -> HashMap<&'o ObjectRef, Why> {
        let (program, mut by_entry) = (self.templates.observer.subject.program, HashMap::<_, Vec<_>>::new());
        for one in going.filter(|one| !one.object.is_terminating()) {
            by_entry.entry(one.marker.child.as_str()).or_default().push(one);
        }
        let mut waiting = HashMap::new();
        for (child, mut queue) in by_entry.into_iter().filter_map(|(id, queue)| Some((program.child(id)?, queue))) {
            let wanted = || self.comparison.objects.iter().filter(|one| one.child.id == child.id);
            let Some(limit) = self.comparison.max_unavailable(child, queue.len()) else { continue };
            // One that does not exist yet is a possible successor, and has had its say.
            let down = wanted().filter(|one| one.live.is_some() && one.is_down()).filter_map(Compared::object);
            let in_the_way: Vec<_> = self.comparison.dying(child).chain(down).collect();
            queue.sort_by_cached_key(|one| Reverse((one.marker.item.position, one.object.created(), &one.reference)));
            let first = in_the_way.first().copied().unwrap_or(&queue[0].reference);
            let later = queue.iter().skip(limit.saturating_sub(in_the_way.len()));
            waiting.extend(later.map(|one| (&one.reference, Why::TakesTurns(first.clone()))));
        }
        waiting
    }
}
