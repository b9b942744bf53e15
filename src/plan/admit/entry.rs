//! How the items of one entry fare together: `rolling` has them take turns, and `onError: Skip` passes over some.

use super::plan::ChildState;
use crate::{
    definition::OnImmutable,
    model::ObjectRef,
    plan::{
        compare::{Compared, Outcome},
        desire::Intent,
        problem::{Class, Problem},
    },
    program::Child,
    template::is_total_failure,
};

/// How one item comes out of a plan.
pub struct Standing {
    pub state: ChildState,
    pub message: String,
    pub problem: Option<Problem>,
}

impl Standing {
    pub fn new(state: ChildState, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), problem: None }
    }

    pub fn blocked(problem: Problem) -> Self {
        Self { state: ChildState::Blocked, message: problem.message.clone(), problem: Some(problem) }
    }

    /// Whether its entry would go on without it. Trouble that passes by itself is waited for as usual.
    fn can_be_skipped(&self, compared: &Compared<'_>) -> bool {
        let is_its_own = |problem: &Problem| match compared.item.map(|item| &item.intent) {
            Some(Intent::Unknown { is_its_own, .. }) => *is_its_own,
            Some(_) => problem.class == Class::Stalled,
            None => false,
        };
        compared.child.skips_errors
            && self.state == ChildState::Blocked
            && self.problem.as_ref().is_some_and(is_its_own)
    }
}

/// For a `rolling` entry.
pub struct Turns<'c> {
    pub limit: usize,
    /// Its objects that are no longer wanted, and are being deleted.
    pub dying: Vec<&'c ObjectRef>,
}

/// `admit` sends an item's write, unless it is given the reason why that must wait.
pub fn admit_entry<'c, 'a>(
    items: &'c [Compared<'a>],
    turns: Option<Turns<'c>>,
    mut admit: impl FnMut(&'c Compared<'a>, Option<Problem>) -> Standing,
) -> Vec<Standing> {
    let mut standings = match turns {
        Some(turns) => take_turns(items, turns, admit),
        None => items.iter().map(|compared| admit(compared, None)).collect(),
    };
    let failed: Vec<_> = (0..items.len()).filter(|index| standings[*index].can_be_skipped(&items[*index])).collect();
    let wanted = standings.iter().filter(|one| !matches!(one.state, ChildState::NotWanted | ChildState::Retired));
    if !is_total_failure(failed.len(), wanted.count() > failed.len()) {
        failed.into_iter().for_each(|index| standings[index].state = ChildState::Skipped);
    }
    standings
}

/// What is down comes first, since writing it costs nothing and may be the fix. It still waits for what is down before
/// it, or a `readyWhen` that turns false for all at once would have all replaced at once.
fn take_turns<'c, 'a>(
    items: &'c [Compared<'a>],
    Turns { limit, dying }: Turns<'c>,
    mut admit: impl FnMut(&'c Compared<'a>, Option<Problem>) -> Standing,
) -> Vec<Standing> {
    let mut order: Vec<_> = items.iter().map(Compared::is_down).enumerate().collect();
    order.sort_by_key(|(_, is_down)| !is_down);
    // What is lost holds back no new object, and no fix of one that is down.
    let (mut standings, mut in_the_way, mut lost) = (vec![], vec![], dying);
    for (index, is_down) in order {
        let compared = &items[index];
        let (is_write, counted) =
            (matches!(compared.outcome, Outcome::Write(_)), if is_down { &[] } else { &lost[..] });
        let first = in_the_way.first().copied().or(counted.first().copied().map(Some));
        let awaited = first.filter(|_| is_write && in_the_way.len() + counted.len() >= limit);
        let standing = admit(compared, awaited.map(|first| waiting_for(compared.child, first)));
        let is_in_the_way = if standing.can_be_skipped(compared) {
            // It may have been deleted to be replaced, and the next would fare the same.
            let is_lost = is_write && compared.live.is_none() && compared.child.on_immutable != OnImmutable::Fail;
            lost.extend(compared.object().filter(|_| is_lost));
            is_down && compared.live.is_some()
        } else {
            is_down || matches!(standing.state, ChildState::Changing | ChildState::Blocked)
        };
        in_the_way.extend(is_in_the_way.then(|| compared.object()));
        standings.push((index, standing));
    }
    standings.sort_by_key(|(index, _)| *index);
    standings.into_iter().map(|(_, standing)| standing).collect()
}

fn waiting_for(child: &Child, first: Option<&ObjectRef>) -> Problem {
    let awaited = first.map_or_else(|| "an item that does not render".to_owned(), ToString::to_string);
    Problem::waiting(format!("{} is rolling, and waits for {awaited}", child.id))
}
