//! The first shard's way from one state to the next. No I/O.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    brake,
    rollout::{self, Stopwatch},
    state::{Brake, State},
    tally::Tally,
};
use crate::{
    engine::{lineup::Waves, standing::Accepted},
    model::{ShortDigest, time},
    program::{self, Program},
};

const HISTORY: usize = 5;

/// What is remembered between decisions. Losing it delays a rollout, and never hastens one.
#[derive(Default)]
pub struct Decider {
    stopwatch: Stopwatch,
    /// As last counted.
    children: Option<u64>,
}

/// The definition as it is now written.
pub struct Edit<'a> {
    pub program: &'a Program,
    /// Its own, or else the default.
    pub brake: Option<program::Brake>,
    pub keeps_specs: bool,
    /// What ran without a rollout just before it, which the state may not have heard of.
    pub last_ran: Option<ShortDigest>,
    /// Whether parents could run the stable revision beside it.
    pub can_be_staged: bool,
}

/// What every shard has counted under the current lineup.
pub struct Count<'a> {
    pub tally: &'a Tally,
    pub waves: Option<&'a Waves>,
    pub is_sharded: bool,
    /// More losses of the same cause may be about to show.
    pub is_early: bool,
    pub is_approved: &'a dyn Fn(ShortDigest) -> bool,
}

impl Decider {
    pub fn follow_edit(&self, state: &mut State, edit: &Edit<'_>, now: Timestamp) {
        let revision = edit.program.revision;
        if let Some(rule) = edit.brake {
            let rules = &mut state.brake.get_or_insert_default().rules;
            rules.extend(Some(rule).filter(|rule| !rules.contains(rule)));
        }
        if !state.is_newest(revision) {
            state.stable = edit.last_ran.or(state.stable);
            state.history.insert(0, Accepted { revision: revision.to_string(), at: time::format(now) });
            state.history.truncate(HISTORY);
            if let Some(brake) = &mut state.brake {
                (brake.children_before, brake.judged) = (brake.children_before.or(self.children), None);
            }
        }
        state.aim_at(revision, edit.program.rollout.as_ref().filter(|_| edit.can_be_staged));
        state.stable = state.stable.filter(|_| edit.keeps_specs);
    }

    /// Returns how long it is until time alone may call for another decision.
    pub fn follow_count(
        &mut self,
        state: &mut State,
        edit: &Edit<'_>,
        count: &Count<'_>,
        now: Timestamp,
    ) -> Option<Duration> {
        let (&Count { tally, is_approved, .. }, revision) = (count, edit.program.revision);
        self.children = Some(tally.children);
        // The losses of the parents that wait show only once the rollout has begun.
        let is_planning = state.undecided().is_some();
        if is_planning && state.trip().is_some() {
            return None;
        }
        let cause = ShortDigest::of(&(state.stable.unwrap_or(revision), state.staged().map(|it| it.attempt.revision)));
        if let Some(brake) = state.brake.as_mut().filter(|_| !count.is_early) {
            let (demand, children, now) = (&tally.demand, tally.children, now.as_second());
            let is_clear = brake.judge(&brake::Facts { demand, children, cause, now, is_approved });
            brake.judged = Some(revision).filter(|_| !is_planning);
            if is_clear && !demand.has_gaps && state.stable.is_none_or(|stable| stable == revision) {
                settle(&mut state.brake, edit);
            }
        }
        if state.planning.is_some() {
            self.look_away();
            return None;
        }
        let (policy, waves) = edit.program.rollout.as_ref().zip(count.waves)?;
        let (is_braked, is_sharded) = (state.trip().is_some() || count.is_early, count.is_sharded);
        let facts =
            rollout::Facts { policy, waves, progress: &tally.progress, now, is_braked, is_sharded, is_approved };
        state.judge_step(&facts, &mut self.stopwatch)
    }

    /// Nobody watches the parents for a while, so what was seen of them counts no longer.
    pub fn look_away(&mut self) {
        self.stopwatch = Stopwatch::default();
    }
}

/// The edit has taken effect, so its own brake is now the only one.
fn settle(brake: &mut Option<Brake>, edit: &Edit<'_>) {
    *brake =
        brake.take().zip(edit.brake).map(|(brake, rule)| Brake { rules: vec![rule], children_before: None, ..brake });
}
