//! The order of the requests for children: what rescues one, then what is wanted, and last what is not.

use std::collections::{HashMap, HashSet};

use super::{
    action::Action,
    admission::{Admission, Step},
    entry::{Standing, Turns, admit_entry},
    plan::{ChildReport, ChildState},
};
use crate::{
    definition::{OnImmutable, Ownership},
    plan::{
        compare::{Change, Compared, Comparison, Outcome, Readiness, Unreachable},
        desire::Unwanted,
        problem::{Class, Problem, Reason},
        remove::{Removals, Replacement},
        write::{Lane, Op, Write},
    },
    program::Child,
};

/// What keeps the children from being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Nothing,
    /// The parent must first get its finalizer or its memory.
    Marks,
    /// It is the one problem that counts.
    Precondition,
}

/// How far an entry has come in this plan.
#[derive(Clone, Copy, Default)]
struct Progress {
    is_changing: bool,
    is_unready: bool,
}

pub fn admit_children(admission: &mut Admission<'_>, comparison: &Comparison<'_>, mut removals: Removals, hold: Hold) {
    // The others can wait for their entry's own write, which does their work too.
    let (restores, rescues): (Vec<_>, Vec<_>) =
        comparison.rescues.iter().partition(|write| write.aim.lane == Lane::Restore);
    restores.into_iter().for_each(|write| _ = admission.send(Action::Write(write.clone())));

    let (mut progress, mut next_in_line) = (HashMap::<&str, Progress>::new(), HashSet::new());
    for items in comparison.objects.chunk_by(|one, other| std::ptr::eq(one.child, other.child)) {
        let child = items[0].child;
        let deferred = deferral(child, &progress);
        let turns =
            comparison.max_unavailable(child, 0).map(|limit| Turns { limit, dying: comparison.dying(child).collect() });
        let standings = admit_entry(items, turns, |compared, out_of_turn| {
            let change = match &compared.outcome {
                Outcome::InSync => return of_readiness(&compared.readiness),
                Outcome::Blocked(problem) => return Standing::blocked(problem.clone()),
                Outcome::Unwanted(Unwanted::When) => return Standing::new(ChildState::NotWanted, "`when` is false"),
                Outcome::Unwanted(Unwanted::DeleteWhen) => {
                    return Standing::new(ChildState::Retired, "`deleteWhen` is true");
                }
                Outcome::NotServed(message) => return Standing::new(ChildState::NotWanted, message),
                Outcome::Write(change) => change,
            };
            let step = match hold {
                Hold::Precondition => Step::Slowed,
                Hold::Marks => Step::Going,
                Hold::Nothing => deferred
                    .clone()
                    .inspect(|step| next_in_line.extend(compared.object().filter(|_| *step == Step::Going)))
                    .or(out_of_turn.map(Step::Failed))
                    .unwrap_or_else(|| write(admission, compared, change, &mut removals)),
            };
            match step {
                Step::Going => Standing::new(ChildState::Changing, ""),
                Step::Unneeded => of_readiness(&compared.readiness),
                Step::Failed(problem) => Standing::blocked(problem),
                Step::Slowed => Standing::new(ChildState::Blocked, ""),
            }
        });
        let entry = progress.entry(&child.id).or_default();
        for (compared, Standing { state, message, problem }) in items.iter().zip(standings) {
            entry.is_changing |= state == ChildState::Changing;
            entry.is_unready |= !state.is_satisfied();
            admission.plan.children.push(ChildReport {
                id: child.id.clone(),
                position: child.position,
                object: compared.object().cloned(),
                desired: compared.desired.clone(),
                state,
                message,
                cause: compared.cause.clone().filter(|_| state == ChildState::NotReady),
                reason: problem.as_ref().map(|problem| problem.reason.clone()),
            });
            if state == ChildState::Skipped {
                admission.plan.skipped.extend(problem.map(|problem| problem.message));
            } else {
                admission.plan.problems.extend(problem.filter(|_| hold != Hold::Precondition));
            }
        }
    }
    for write in rescues.into_iter().filter(|write| !next_in_line.contains(&write.target.object)) {
        admission.send(Action::Write(write.clone()));
    }
    if hold == Hold::Precondition {
        return;
    }
    admission.report(comparison.problems.iter().cloned().chain(removals.problems));
    admission.plan.kept.extend(removals.kept);
    if hold == Hold::Nothing {
        comparison.upkeep.iter().for_each(|write| _ = admission.send(Action::Write(write.clone())));
    }
    // What is wanted comes first, so that an item which moves between children is never in neither.
    if hold == Hold::Nothing && admission.plan.actions.is_empty() && progress.values().all(|entry| !entry.is_changing) {
        removals.removals.into_iter().for_each(|removal| _ = admission.send(Action::Remove(removal)));
    } else {
        admission.plan.later = removals.removals;
    }
}

fn of_readiness(readiness: &Readiness) -> Standing {
    match readiness.clone() {
        Readiness::Ready(message) => Standing::new(ChildState::Ready, message),
        Readiness::NotReady(message) => Standing::new(ChildState::NotReady, message),
        Readiness::Failed(message) => Standing::new(ChildState::Failed, message),
        Readiness::Unknown { message, problem } => {
            Standing { problem: Some(problem), ..Standing::new(ChildState::NotReady, message) }
        }
    }
}

/// Whether the entry still waits for one that it depends on or reads.
fn deferral(child: &Child, progress: &HashMap<&str, Progress>) -> Option<Step> {
    let of = |id: &String| progress.get(id.as_str()).filter(|_| *id != child.id);
    if child.depends_on.iter().chain(&child.reads).filter_map(of).any(|other| other.is_changing) {
        return Some(Step::Going);
    }
    let awaited = child.depends_on.iter().find(|id| of(id).is_some_and(|other| other.is_unready))?;
    Some(Step::Failed(Problem::waiting(format!("{} waits for {awaited} to be ready", child.id))))
}

fn write(admission: &mut Admission<'_>, compared: &Compared<'_>, change: &Change, removals: &mut Removals) -> Step {
    let mut earlier = change.beforehand.iter().map(|first| admission.submit(Action::Write(first.clone())));
    if let Some(step) = earlier.find(|step| *step != Step::Unneeded) {
        return step;
    }
    let write = &change.write;
    let mut instead = |action: Action| {
        admission.history.keep_refusal(&write.target, &write.aim);
        admission.submit(action)
    };
    let advice = match removals
        .replacements
        .remove(&write.target.object)
        .filter(|_| compared.child.ownership == Ownership::Full)
    {
        Some(Replacement::Try(trial)) => return instead(Action::Write(trial)),
        Some(Replacement::Go(removal)) => return instead(Action::Remove(removal)),
        Some(Replacement::Withheld(withheld)) => {
            admission.history.keep_refusal(&write.target, &write.aim);
            return Step::Failed(Problem::waiting(format!(
                "{} must be replaced, and {}",
                write.target.object,
                withheld.why()
            )));
        }
        Some(Replacement::Declined(why)) => Some(format!("it is not replaced: {why}")),
        None => None,
    };
    if let Some(step) = repair(admission, change) {
        return step;
    }
    let mut write = write.clone();
    // A child that is missing though its parent is as the last pass left it was deleted by someone, perhaps by the
    // garbage collector because the parent has just gone.
    if matches!(write.op, Op::Create(_)) && admission.history.is_undisturbed() {
        write = write.against(Some(vec![])).with_fresh_parent(true);
    }
    let could_recreate = compared.child.on_immutable == OnImmutable::Fail
        && compared.child.ownership == Ownership::Full
        && change.unreachable.as_ref().is_none_or(|unreachable| unreachable.is_whole_edit)
        && write.aim.rivals.as_ref().is_none_or(Vec::is_empty);
    let mut step = match &change.unreachable {
        Some(Unreachable { path, why, .. }) => {
            let message = format!("cannot update {}: {path}: {why}", write.target.object);
            Step::Failed(Problem::stalled(Reason::Immutable, message))
        }
        None => admission.submit(Action::Write(write)),
    };
    if let Step::Failed(problem) = &mut step {
        let hint = (problem.reason == Reason::Immutable && could_recreate)
            .then(|| "`onImmutable: Recreate` would replace it".into());
        advice.or(hint).inspect(|advice| problem.message += &format!(" ({advice})"));
    }
    step
}

/// `None` if no repair is called for, or none helps. The write's own refusal is then the one to report.
fn repair(admission: &mut Admission<'_>, change: &Change) -> Option<Step> {
    let Write { target, aim, .. } = &change.write;
    admission.history.refusal(target, aim).filter(|failure| failure.is_of_fields() && change.unreachable.is_none())?;
    let repair = change.repair()?;
    admission.history.keep_refusal(target, aim);
    match admission.submit(Action::Write(repair)) {
        Step::Unneeded | Step::Failed(Problem { class: Class::Stalled, .. }) => None,
        step => Some(step),
    }
}
