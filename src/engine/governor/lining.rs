//! Turns the stored state into a lineup and permits, and has a coming rollout surveyed.

use std::sync::Arc;

use futures::FutureExt;

use super::{
    cast::Cast,
    context::{Governor, Obstacle, Order, Surveying},
    rollout::route_of,
    state::State,
    survey::Surveyor,
    waves,
};
use crate::{
    engine::{
        definition::Running,
        lineup::{Lineup, Permits, Staged},
        retry::Setback,
        source::Written,
    },
    model::record::Damage,
    program::Program,
};

impl Governor {
    pub(super) fn apply_brake(&self, program: &Program, state: Option<&State>) {
        let granted = state.and_then(|state| state.brake.as_ref()).map(|brake| Arc::new(brake.granted.clone()));
        self.set_permits(granted.or_else(|| self.brake_of(program).map(|_| Arc::default())));
    }

    pub(super) fn set_permits(&self, permits: Permits) {
        let earlier = std::mem::replace(&mut *self.permits.lock(), permits.clone());
        if earlier.is_some_and(|earlier| permits.is_none_or(|permits| !permits.0.is_subset(&earlier.0))) {
            (self.tell)(Order::WakeLosers);
        }
    }

    pub(super) fn run_alone(&mut self, lead: &Running) {
        self.run_lineup(Lineup::new(lead.clone(), lead.clone(), None, self.permits.clone()));
    }

    fn run_lineup(&mut self, lineup: Lineup) {
        if self.lineup.as_ref().is_none_or(|current| !current.is_like(&lineup)) {
            (self.tell)(Order::Run(self.lineup.insert(Arc::new(lineup)).clone()));
        }
    }

    /// Returns false while something that the lineup needs is on its way.
    pub(super) fn line_up(
        &mut self,
        lead: &Running,
        written: &Written,
        state: Option<&State>,
        is_fit: bool,
    ) -> Result<bool, Obstacle> {
        let stored = state.and_then(|state| Some((state, state.stable?)));
        let (state, stable) = match stored {
            None if is_fit && lead.revision.program.rollout.is_some() => return Ok(false),
            Some(stored) if lead.revision.program.rollout.is_some() && !lead.revision.kinds.only_terminating => stored,
            _ => {
                (self.cast, self.waves, self.survey) = (Cast::default(), None, None);
                self.run_alone(lead);
                return Ok(true);
            }
        };
        self.cast.compile(lead, written, &Vec::from_iter(state.in_use()), &state.lineage, |revision| {
            self.records.spec(revision)
        });
        let staged = state.staged();
        if let Some(rollout) =
            staged.filter(|rollout| self.waves.as_ref().is_none_or(|(id, _)| *id != rollout.attempt.id))
        {
            let surveys = self.records.surveys(rollout.attempt.id, rollout.shards);
            self.waves = surveys.map(|surveys| (rollout.attempt.id, Arc::new(waves::assign(&rollout.steps, &surveys))));
        }
        self.waves.take_if(|_| staged.is_none());
        let next = staged.map(|rollout| rollout.attempt.revision);
        if staged.is_some() && self.waves.is_none()
            || [stable].iter().chain(&next).any(|one| self.cast.program(*one).is_none())
        {
            let message = format!(
                "{} lacks the stable revision {stable} or the plan of its rollout; restore it, or remove `rollout` to run \
                 the current spec everywhere",
                self.records.large.reference
            );
            // A later shard may only have seen the state first.
            return if self.shared.settings.shard.is_first() {
                Err(Obstacle::Damage(Damage(message)))
            } else {
                Ok(false)
            };
        }
        let Some(stable) = self.cast.running(&self.shared, lead, stable)? else { return Ok(false) };
        let staged = match (staged, &self.waves) {
            (Some(rollout), Some((_, waves))) => {
                let Some(next) = self.cast.running(&self.shared, lead, rollout.attempt.revision)? else {
                    return Ok(false);
                };
                Some(Staged { next, waves: waves.clone(), step: rollout.step })
            }
            _ => None,
        };
        self.run_lineup(Lineup::new(lead.clone(), stable, staged, self.permits.clone()));
        Ok(true)
    }

    pub(super) async fn survey(&mut self, lead: &Running, state: Option<&State>) -> Result<(), Setback> {
        let (program, shard) = (&lead.revision.program, self.shared.settings.shard);
        let planning = state.and_then(State::undecided).zip(program.rollout.as_ref()).filter(|(attempt, policy)| {
            (attempt.revision, attempt.route) == (program.revision, route_of(policy))
                && !self.records.has_survey(attempt.id, shard)
        });
        self.survey.take_if(|(id, _)| planning.is_none_or(|(attempt, _)| attempt.id != *id));
        let Some(((attempt, policy), lineup)) = planning.zip(self.lineup.clone()) else { return Ok(()) };
        match &self.survey {
            Some((_, Surveying::UnderWay(_))) => {}
            Some((_, Surveying::Done(survey))) => {
                self.records.write_survey(&self.shared.connection, attempt.id, shard, survey).await?;
            }
            // A parent that is still on its way to the stable revision would not show how the two differ.
            None if self.awaits_census => {}
            None => {
                let Some(next) = self.cast.running(&self.shared, lead, attempt.revision)? else { return Ok(()) };
                let (shared, share, steps) = (self.shared.clone(), self.share.clone(), policy.steps.clone());
                let surveyor = Surveyor {
                    shared,
                    share,
                    stable: lineup.stable.clone(),
                    is_stable_misled: lineup.is_misled(&lineup.stable),
                    next,
                    steps,
                    earlier: lineup.staged.clone(),
                };
                self.survey = Some((attempt.id, Surveying::UnderWay(surveyor.run().boxed().into())));
            }
        }
        Ok(())
    }
}
