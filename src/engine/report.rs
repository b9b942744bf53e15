//! Turns a pass's requests and its last plan into log lines, metrics and Events.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{events::Notice, metrics, share::Share, shared::Shared};
use crate::{
    model::{Cause, Digest, Failure, Object, ObjectRef},
    plan::{Action, Class, Health, Plan, Reason, ServerWarning},
    program::Program,
};

const NOT_WRITTEN: &str = "NotWritten";

pub fn sent(shared: &Shared, program: &Program, parent: &ObjectRef, action: &Action, failure: Option<&Failure>) {
    let (definition, parent, object) = (program.name.as_str(), parent.qualified_name(), &action.target().object);
    if let Some(failure) = failure {
        // The message may echo a Secret. It is logged once the planner has masked it.
        tracing::debug!(definition, parent, %object, cause = ?failure.cause, "cannot {}", action.verb());
        let is_conflict = matches!(failure.cause, Cause::Conflict | Cause::NotFound);
        shared.metrics.conflicts.get_or_create(&metrics::of(definition)).inc_by(is_conflict.into());
    } else if !action.is_trial() {
        let (paths, reason) =
            (action.target().describe_paths(), action.removal().map(|removal| removal.reason().to_string()));
        tracing::info!(definition, parent, %object, paths = (!paths.is_empty()).then_some(paths.as_str()), reason, "{}", action.past_tense());
        shared.metrics.writes.get_or_create(&metrics::of(definition)).inc();
        let mut activity = shared.activity.lock();
        activity.writes += 1;
        activity.last_write = format!("{object} {} {paths}", action.past_tense());
    }
}

pub fn warned(shared: &Shared, share: &Share, program: &Program, parent: &ObjectRef, warning: &ServerWarning) {
    let (definition, parent, ServerWarning { object, text }) =
        (program.name.as_str(), parent.qualified_name(), warning);
    shared.metrics.warnings.get_or_create(&metrics::of(definition)).inc();
    if share.warnings.is_worth_saying(Digest::of(&(&object.kind, text)), Instant::now()) {
        tracing::warn!(definition, parent, %object, warning = text, "the server warns");
    } else {
        tracing::debug!(definition, parent, %object, warning = text, "the server warns");
    }
}

/// Such a parent has no plan, and so can have no status.
pub fn tell_unreadable(program: &Program, last_told: &mut Digest, failure: &Failure) {
    let told = Digest::of(&failure.message);
    if std::mem::replace(last_told, told) != told {
        tracing::warn!(definition = program.name, error = %failure, "a parent cannot be read, and is left alone");
    }
}

/// Thousands of items may fail at once, and each would be a line and an Event.
const SKIPS_TOLD: usize = 10;

/// Each with its reason.
fn warnings(plan: &Plan) -> BTreeSet<(&'static str, &str)> {
    let unwritten = plan.warnings.iter().map(|warning| (NOT_WRITTEN, warning.as_str()));
    let skipped = plan.skipped.iter().take(SKIPS_TOLD).map(|skip| ("Skipped", skip.as_str()));
    unwritten.chain(skipped).chain(plan.contested.iter().map(|contest| ("Contested", contest.as_str()))).collect()
}

/// What the parent's status cannot say, and so becomes an Event.
pub fn notices(program: &Program, plan: &Plan) -> Vec<Notice> {
    // There is no object for an Event to be about.
    if !program.has_parent() {
        return vec![];
    }
    let has_status = program.status.is_some();
    let warnings = warnings(plan).into_iter().filter(|(reason, _)| !has_status || *reason == NOT_WRITTEN);
    let unreported = (!has_status).then(|| plan.worst()).flatten();
    let unreported = unreported.filter(|problem| !matches!(problem.reason, Reason::Contested | Reason::Terminating));
    warnings
        .map(|(reason, message)| Notice { reason: reason.to_owned(), message: message.to_owned() })
        .chain(unreported.map(|problem| Notice { reason: problem.reason.to_string(), message: problem.message }))
        .collect()
}

/// Logs how the parent is doing, when that changes.
pub fn tell(shared: &Shared, program: &Program, last_told: &mut Digest, plan: &Plan, parent: &Object) {
    let (problem, health, warnings) = (plan.worst(), plan.health(), warnings(plan));
    let kept = plan.kept.first().map(|kept| (kept.object.to_string(), &kept.why, plan.kept.len()));
    let told = Digest::of(&(health.name(), problem.as_ref().map(|problem| &problem.message), &warnings, &kept));
    let is_first = *last_told == Digest::default();
    if std::mem::replace(last_told, told) == told {
        return;
    }
    let (definition, reference) = (program.name.as_str(), parent.reference());
    let (name, id) = (reference.qualified_name(), program.slug.parent_id(&reference));
    match &problem {
        Some(problem) => {
            let (reason, detail) = (&problem.reason, &problem.message);
            shared.activity.lock().troubles.insert(id, format!("{reference}: {reason}: {detail}"));
            if problem.class == Class::Blocked {
                tracing::info!(definition, parent = name, reason = reason.to_string(), detail, "waiting");
            } else {
                tracing::warn!(definition, parent = name, reason = reason.to_string(), detail, "not reconciled");
            }
        }
        None => {
            shared.activity.lock().troubles.remove(&id);
            // After a restart, a line for every parent that was ready all along would bury the rest.
            if !(is_first && health == Health::Ready || parent.is_terminating()) {
                tracing::info!(definition, parent = name, "parent is {}", health.name());
            }
        }
    }
    if let Some((object, reason, count)) = kept {
        tracing::info!(definition, parent = name, object, reason, others = (count > 1).then_some(count - 1), "kept");
    }
    for (reason, detail) in &warnings {
        tracing::warn!(definition, parent = name, reason, detail, "needs attention");
    }
}
