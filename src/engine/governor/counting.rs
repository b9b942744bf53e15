//! Counts this shard's parents, and brings the counts of all shards together.

use std::{sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::Instant};

use super::{
    context::{Governor, Order, SHOW_EVERY},
    state::State,
    tally::Tally,
};
use crate::{
    engine::{census::Notable, definition::Running, retry::Setback},
    model::ShortDigest,
};

/// The least time between two counts that a decision waits for.
const COUNT_EVERY: Duration = Duration::from_millis(100);

impl Governor {
    /// On the first shard, what all have counted under the current lineup, and whether passes still run here.
    pub(super) async fn count(
        &mut self,
        lead: &Running,
        state: Option<&State>,
    ) -> Result<Option<(Tally, bool)>, Setback> {
        let Some(lineup) = self.lineup.clone().filter(|_| self.is_counting()) else { return Ok(None) };
        let (reply, census) = oneshot::channel();
        (self.tell)(Order::Count(reply));
        let census = census.await.ok().flatten();
        self.awaits_census = census.is_none();
        self.next_count =
            Instant::now() + if self.is_guarded() || census.is_none() { COUNT_EVERY } else { SHOW_EVERY / 5 };
        let Some(census) = census else { return Ok(None) };

        self.verdict =
            self.anchor().map(|_| (Arc::downgrade(&lineup), census.notable.first().and_then(Notable::problem)));
        let (revision, shard) = (&lead.revision, self.shared.settings.shard);
        let of_rollout = state.filter(|_| revision.program.rollout.is_some()).map(|state| {
            (state.stable, state.staged().map(|rollout| (rollout.attempt.id, rollout.step, rollout.roll_calls)))
        });
        let mode = (revision.successor.is_some(), revision.program.suspend, self.permits.lock().is_some());
        let of_brake = state.and_then(State::trip).map(|trip| trip.id);
        let under = ShortDigest::of(&(revision.program.revision, of_rollout, of_brake, mode));
        let mut tally = Tally::of(&census, &lineup, state.and_then(State::trip), under, shard.count());
        if !shard.is_first() {
            return self.report(tally).await.map(|()| None);
        }
        let Some(others) = self.records.tallies(shard.count()) else { return Ok(None) };
        let is_current = others.iter().all(|other| other.under == under);
        others.into_iter().for_each(|other| tally.add(other));
        let again = self.all_parents.offer(&tally.parents);
        self.wake_by(again);
        Ok(is_current.then_some((tally, census.is_busy)))
    }

    /// It writes only what is news to itself, so that another engine with the same shard starts no exchange of writes.
    async fn report(&mut self, mut tally: Tally) -> Result<(), Setback> {
        let shard = self.shared.settings.shard;
        let again = self.own_parents.offer(&tally.parents);
        self.wake_by(again);
        tally.parents = self.own_parents.get().unwrap_or_default();
        tally.children = if self.permits.lock().is_some() { tally.children } else { 0 };
        if self.records.known().is_some() && (self.tally.as_ref() != Some(&tally) || !self.records.has_tally(shard)) {
            self.records.write_tally(&self.shared.connection, shard, &tally).await?;
            self.tally = Some(tally);
        }
        Ok(())
    }
}
