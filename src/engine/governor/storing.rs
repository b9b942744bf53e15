//! Gathers what the first shard decides by, and stores each decision.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    context::{Governor, Origin},
    decide::{Count, Edit},
    state::State,
    tally::Tally,
};
use crate::{
    engine::{definition::Running, retry::Setback, source::Written, standing::ROLLBACK_KEY},
    model::ShortDigest,
    program::{Program, revision_spec},
};

/// How long the brake waits for the passes that one change has caused, so that it judges their losses together.
const GATHER_FOR: Duration = Duration::from_secs(2);

impl Governor {
    fn edit<'a>(&self, program: &'a Program) -> Edit<'a> {
        let keeps_specs = self.origin == Origin::Cluster || program.rollout.is_some() || program.brake.is_some();
        Edit { program, brake: self.brake_of(program), keeps_specs, last_ran: None, can_be_staged: true }
    }

    pub(super) async fn follow_edit(
        &mut self,
        lead: &Running,
        written: &Written,
        state: &mut Option<State>,
    ) -> Result<(), Setback> {
        let program = &*lead.revision.program;
        // A `Reconciler` that has no stable revision yet may have run under a release that kept none.
        let last_good =
            written.last_good.as_deref().filter(|_| state.as_ref().is_none_or(|state| state.stable.is_none()));
        let last_good = last_good.and_then(|spec| serde_json::from_str::<Value>(spec).ok());
        let last_ran = self
            .last_ran
            .clone()
            .or_else(|| last_good.map(|spec| (ShortDigest::of(&revision_spec(&spec)), spec.into())));
        let last_ran = last_ran.filter(|_| program.rollout.is_some()).map(|(revision, spec)| {
            self.records.remember_spec(revision, || revision_spec(&spec));
            revision
        });
        if program.rollout.is_none() {
            self.last_ran = Some((program.revision, written.spec.clone()));
        }
        if self.has_no_rights {
            return Ok(());
        }
        let (mut edit, mut next) = (Edit { last_ran, ..self.edit(program) }, state.clone().unwrap_or_default());
        if edit.keeps_specs {
            self.records.remember_spec(program.revision, || revision_spec(&written.spec));
        }
        let stable = last_ran.filter(|_| !next.is_newest(program.revision)).or(next.stable);
        if let Some(stable) = stable.filter(|_| program.rollout.is_some()) {
            let revisions = Vec::from_iter(next.in_use().chain([stable]));
            self.cast.compile(lead, written, &revisions, &next.lineage, |revision| self.records.spec(revision));
            edit.can_be_staged = self.cast.program(stable).is_none_or(|stable| {
                stable.parent.kind.id == program.parent.kind.id
                    && (stable.service_account.is_some() || !self.shared.settings.require_service_account)
            });
        }
        self.decider.follow_edit(&mut next, &edit, self.shared.clock().now);
        *state = self.store(program, next).await?;
        self.last_ran.take_if(|_| program.rollout.is_some());
        Ok(())
    }

    /// Also while the newest version cannot run, which is when people reach for it. A revert that the CRD's guard holds
    /// back is such a version.
    pub(super) async fn follow_rollback(
        &mut self,
        program: &Program,
        written: &Written,
        state: &mut Option<State>,
    ) -> Result<(), Setback> {
        let is_reverted =
            |state: &&State| written.program.as_ref().is_some_and(|newest| Some(newest.revision) == state.stable);
        let reverted = state.as_ref().filter(is_reverted).and_then(State::staged).map(|rollout| rollout.attempt.id);
        if let (Some(id), Some(policy), Some(mut next)) =
            (reverted.or(self.request(ROLLBACK_KEY)), &program.rollout, state.clone())
        {
            next.roll_back(id, policy);
            if state.as_ref() != Some(&next) {
                *state = self.store(program, next).await?;
            }
        }
        Ok(())
    }

    /// A definition from a file that has no guard, and waits for nobody, leaves nothing behind.
    async fn store(&mut self, program: &Program, state: State) -> Result<Option<State>, Setback> {
        let state = Some(state).filter(|state| state.stable.is_some() || state.brake.is_some());
        let (connection, shards) = (&self.shared.connection, self.shared.settings.shard.count());
        self.records.write_state(connection, state.as_ref(), shards).await?;
        self.apply_brake(program, state.as_ref());
        Ok(state)
    }

    pub(super) async fn decide(
        &mut self,
        lead: &Running,
        state: State,
        count: Option<(Tally, bool)>,
    ) -> Result<(), Setback> {
        let (program, shared, mut next) = (&*lead.revision.program, self.shared.clone(), state.clone());
        let surveys =
            state.undecided().and_then(|attempt| self.records.surveys(attempt.id, shared.settings.shard.count()));
        if let Some((policy, surveys)) = program.rollout.as_ref().zip(surveys) {
            next.begin(policy, &surveys);
        } else if let Some((tally, is_busy)) = count {
            let is_gathering = is_busy && !tally.demand.examples.is_empty();
            self.gathering_since = is_gathering.then(|| self.gathering_since.unwrap_or_else(Instant::now));
            let gathers_until =
                self.gathering_since.map(|since| since + GATHER_FOR).filter(|until| Instant::now() < *until);
            let is_approved = &|hash| shared.approvals.include(&program.name, hash);
            let waves = self.waves.as_ref().map(|(_, waves)| &**waves);
            let is_sharded = shared.settings.shard.count() > 1;
            let count = Count { tally: &tally, waves, is_sharded, is_early: gathers_until.is_some(), is_approved };
            let wait = self.decider.follow_count(&mut next, &self.edit(program), &count, shared.clock().now);
            self.wake_by(wait.map(|wait| Instant::now() + wait).into_iter().chain(gathers_until).min());
        }
        // The supervisor may have got a newer version while the parents were counted.
        if next != state && !lead.revision.is_superseded() {
            self.store(program, next).await?;
            self.wake_by(Some(Instant::now()));
        }
        Ok(())
    }
}
