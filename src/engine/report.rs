//! Turns a parent's plan into its state, log lines and Events.

use super::{Shared, active::Active, events};
use crate::{
    model::{Digest, Object},
    plan::{ChildState, Class, Plan},
};

pub(super) fn state_of(plan: &Plan) -> &'static str {
    match plan.problems.iter().map(|problem| problem.class).max() {
        _ if plan.paused => "paused",
        Some(Class::Stalled) => "stalled",
        Some(Class::Error) => "error",
        _ if plan.children.iter().any(|child| child.state == ChildState::Failed) => "stalled",
        _ if plan.is_ready() => "ready",
        _ => "progressing",
    }
}

/// Logs how the parent is doing, when that changes. What its status cannot say becomes an Event too.
pub(super) async fn tell(shared: &Shared, active: &Active, last_told: &mut Digest, plan: &Plan, parent: &Object) {
    let (problem, label) = (plan.worst(), state_of(plan));
    let mut warnings: Vec<_> = plan.warnings.iter().map(|warning| ("NotWritten", warning.as_str())).collect();
    warnings.extend(plan.contested.iter().map(|contest| ("Contested", contest.as_str())));
    warnings.sort_unstable();
    warnings.dedup();
    let told = Digest::of(&(label, problem.as_ref().map(|problem| &problem.message), &warnings));
    let is_first = *last_told == Digest::default();
    if std::mem::replace(last_told, told) == told {
        return;
    }
    let (definition, name) = (active.program.name.as_str(), parent.reference().qualified_name());
    let id = active.program.slug.parent_id(&parent.reference());
    match &problem {
        Some(problem) => {
            _ = shared
                .activity
                .lock()
                .troubles
                .insert(id, format!("{}: {}: {}", parent.reference(), problem.reason, problem.message))
        }
        None => _ = shared.activity.lock().troubles.remove(&id),
    }
    match &problem {
        Some(problem) if problem.class == Class::Blocked => {
            tracing::info!(definition, parent = name, reason = problem.reason, detail = problem.message, "waiting")
        }
        Some(problem) => tracing::warn!(
            definition,
            parent = name,
            reason = problem.reason,
            detail = problem.message,
            "not reconciled"
        ),
        // After a restart, a line for every parent that was ready all along would bury the rest.
        None if is_first && label == "ready" || parent.is_terminating() => {}
        None => tracing::info!(definition, parent = name, "parent is {label}"),
    }
    warnings
        .iter()
        .for_each(|(reason, detail)| tracing::warn!(definition, parent = name, reason, detail, "needs attention"));
    let has_status = active.program.status.is_some();
    warnings.retain(|(reason, _)| !has_status || *reason != "Contested");
    let unreported = problem
        .as_ref()
        .filter(|problem| !has_status && !matches!(problem.reason.as_str(), "Contested" | "Terminating"));
    for (reason, message) in
        warnings.into_iter().chain(unreported.map(|problem| (problem.reason.as_str(), problem.message.as_str())))
    {
        if let Err(failure) = events::warn(shared, definition, parent, reason, message).await {
            tracing::debug!(definition, parent = name, error = %failure, "cannot record an Event");
        }
    }
}
