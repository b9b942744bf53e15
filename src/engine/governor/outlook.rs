//! The state in words. It rests on what is stored alone, so a restart changes no status.

use super::state::{Failed, Phase, Rollout, State, Trip};
use crate::{
    engine::{
        approvals::Pending,
        lineup::Waves,
        standing::{self, Revisions, Standing},
    },
    plan::{Class, Problem, Reason},
    program::Program,
};

/// `waves` are those of the rollout that has moved parents, if there is one.
pub fn standing(state: &State, waves: Option<&Waves>, namespace: &str) -> Standing {
    let stable =
        state.stable.map(|stable| stable.to_string()).or_else(|| Some(state.history.first()?.revision.clone()));
    let revisions =
        stable.map(|stable| Revisions { stable, history: state.history.clone(), namespace: namespace.to_owned() });
    let planning = state.planning.map(|attempt| standing::Rollout {
        revision: attempt.revision.to_string(),
        id: attempt.id.to_string(),
        phase: if state.refusal.is_some() { standing::Phase::Refused } else { standing::Phase::Planning },
        moved: moved(state.staged(), waves),
        impact: state.refusal.as_ref().map(|refusal| refusal.impact).unwrap_or_default(),
        failing: state.refusal.iter().flat_map(|refusal| refusal.failure.examples.clone()).collect(),
        ..Default::default()
    });
    let rollout = planning.or_else(|| Some(progress_of(state.rollout.as_ref()?, waves)));
    let brake = state.trip().map(|trip| standing::Brake {
        limit: trip.limit,
        deleted: trip.spent,
        waiting: trip.waiting,
        examples: trip.examples.clone(),
    });
    Standing { revisions, rollout, brake, ..Standing::default() }
}

fn moved(rollout: Option<&Rollout>, waves: Option<&Waves>) -> u64 {
    let moved =
        |(rollout, waves): (&Rollout, &Waves)| waves.members.values().filter(|one| one.wave <= rollout.step).count();
    rollout.zip(waves).map_or(0, moved) as u64
}

fn progress_of(rollout: &Rollout, waves: Option<&Waves>) -> standing::Rollout {
    let moved = moved(Some(rollout), waves);
    let (phase, moved) = match rollout.phase {
        Phase::Progressing if rollout.pending().is_some() => (standing::Phase::AwaitingApproval, moved),
        Phase::Progressing => (standing::Phase::Progressing, moved),
        Phase::Halted => (standing::Phase::Halted, moved),
        Phase::RolledBack => (standing::Phase::RolledBack, 0),
        Phase::Complete => (standing::Phase::Complete, rollout.impact.affected),
    };
    standing::Rollout {
        revision: rollout.attempt.revision.to_string(),
        id: rollout.attempt.id.to_string(),
        phase,
        step: rollout.step as u64 + 1,
        steps: rollout.steps.len() as u64 + 1,
        moved,
        impact: rollout.impact,
        failing: rollout.failure.iter().flat_map(|failed| failed.examples.clone()).collect(),
    }
}

/// The brake comes first, since a rollout's step may wait for what it holds back.
pub fn pending(state: &State, standing: &Standing) -> Option<Pending> {
    let of_brake =
        state.trip().map(|trip| Pending { hash: trip.hash, change: format!("delete {}", describe_waiting(trip)) });
    of_brake.or_else(|| {
        let hash = state.rollout.as_ref().filter(|_| state.planning.is_none())?.pending()?;
        let standing::Rollout { revision, step, moved, impact, .. } = standing.rollout.as_ref()?;
        let left = count(impact.affected.saturating_sub(*moved), "more parent");
        Some(Pending { hash, change: format!("take revision {revision} past step {step}, towards {left}") })
    })
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn describe_waiting(trip: &Trip) -> String {
    if trip.waiting == 0 {
        return "nothing for now, but the parents that tripped it are paused or cannot be judged".to_owned();
    }
    format!("{}, such as {}", count(trip.waiting, "object"), trip.examples.join("; "))
}

fn describe_failed(failed: &Failed) -> String {
    let named = failed.examples.iter().map(|one| format!("{} ({}: {})", one.name, one.reason, one.message));
    format!("{}: {}", count(failed.count, "parent"), named.collect::<Vec<_>>().join("; "))
}

/// Why the definition is not Ready.
pub fn problem(state: &State, standing: &Standing, program: &Program) -> Option<Problem> {
    let approve = |hash| format!("`evenkeel approve {} {hash}`", program.name);
    let of_brake = state.trip().map(|trip| {
        let advice = if trip.waiting == 0 { "Mend or resume them" } else { "Undo the cause" };
        let earlier = if trip.spent == 0 { String::new() } else { format!(", and {} have gone", trip.spent) };
        let message = format!(
            "the brake holds back the deletion of {}. Its limit is {}{earlier}. {advice}, or run {}",
            describe_waiting(trip),
            trip.limit,
            approve(trip.hash)
        );
        Problem::new(Class::Stalled, Reason::BrakeTripped, message)
    });
    let of_rollout = standing.rollout.as_ref().and_then(|shown| {
        let standing::Rollout { revision, step, steps, moved, impact, .. } = shown;
        let refused = state.refusal.as_ref().map(|refusal| &refusal.failure);
        let failed = refused.or_else(|| state.rollout.as_ref()?.failure.as_ref()).map(describe_failed);
        let earlier = state
            .staged()
            .map(|it| format!("; revision {} keeps its {}", it.attempt.revision, count(*moved, "parent")));
        let place =
            format!("step {step} of {steps}, with {moved} of {} moved", count(impact.affected, "affected parent"));
        let (class, reason, text) = match (shown.phase, failed) {
            (standing::Phase::Complete, _) => return None,
            (standing::Phase::Planning, _) => (Class::Blocked, Reason::RollingOut, "is being planned".to_owned()),
            (standing::Phase::Progressing, _) => (Class::Blocked, Reason::RollingOut, format!("is at {place}")),
            (standing::Phase::AwaitingApproval, _) => {
                let hash = state.rollout.as_ref()?.pending()?;
                (Class::Blocked, Reason::AwaitingApproval, format!("waits for {} at {place}", approve(hash)))
            }
            (standing::Phase::Refused, failed) => (
                Class::Stalled,
                Reason::RolloutRefused,
                format!("has not started, since it would not render for {}{}", failed?, earlier.unwrap_or_default()),
            ),
            (standing::Phase::Halted, failed) => (
                Class::Stalled,
                Reason::RolloutHalted,
                format!("is halted at {place}, since it failed for {}", failed?),
            ),
            (standing::Phase::RolledBack, Some(failed)) => {
                (Class::Stalled, Reason::RolledBack, format!("was rolled back, since it failed for {failed}"))
            }
            (standing::Phase::RolledBack, None) => {
                (Class::Stalled, Reason::RolledBack, "was rolled back by hand".to_owned())
            }
        };
        Some(Problem::new(class, reason, format!("revision {revision} {text}")))
    });
    let is_unjudged =
        state.brake.as_ref().is_some_and(|brake| brake.judged != Some(program.revision)) && !program.suspend;
    let unjudged = is_unjudged.then(|| {
        Problem::new(
            Class::Blocked,
            Reason::RollingOut,
            format!("the brake counts what revision {} would delete", program.revision),
        )
    });
    match (of_rollout, of_brake) {
        (Some(mut failed), Some(brake)) if failed.class == Class::Stalled => {
            failed.message = format!("{}; and {}", failed.message, brake.message);
            Some(failed)
        }
        (of_rollout, of_brake) => of_brake.or(of_rollout).or(unjudged),
    }
}
