//! How the items of one entry fare together: `rolling` has them take turns, and `onError: Skip` passes over some.

use super::plan::ChildState;
use crate::{
    plan::{
        compare::{Compared, Outcome},
        desire::Intent,
        problem::{Class, Problem},
    },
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

/// `admit` sends an item's write, unless it is given the reason why that must wait.
pub fn admit_entry<'c, 'a>(
    items: &'c [Compared<'a>],
    max_unavailable: Option<usize>,
    mut admit: impl FnMut(&'c Compared<'a>, Option<Problem>) -> Standing,
) -> Vec<Standing> {
    let mut standings = match max_unavailable {
        Some(limit) => take_turns(items, limit, admit),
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
    limit: usize,
    mut admit: impl FnMut(&'c Compared<'a>, Option<Problem>) -> Standing,
) -> Vec<Standing> {
    let mut order: Vec<_> = items.iter().map(Compared::is_down).enumerate().collect();
    order.sort_by_key(|(_, is_down)| !is_down);
    let (mut standings, mut in_the_way) = (vec![], Vec::<&Compared<'_>>::new());
    for (index, is_down) in order {
        let compared = &items[index];
        let must_wait = in_the_way.len() >= limit && matches!(compared.outcome, Outcome::Write(_));
        let standing = admit(compared, in_the_way.first().filter(|_| must_wait).map(|first| waiting_for(first)));
        let is_in_the_way = if standing.can_be_skipped(compared) {
            is_down && compared.live.is_some()
        } else {
            is_down || matches!(standing.state, ChildState::Changing | ChildState::Blocked)
        };
        in_the_way.extend(is_in_the_way.then_some(compared));
        standings.push((index, standing));
    }
    standings.sort_by_key(|(index, _)| *index);
    standings.into_iter().map(|(_, standing)| standing).collect()
}

fn waiting_for(first: &Compared<'_>) -> Problem {
    let awaited = first.object().map_or_else(|| "an item that does not render".to_owned(), ToString::to_string);
    Problem::waiting(format!("{} is rolling, and waits for {awaited}", first.child.id))
}
