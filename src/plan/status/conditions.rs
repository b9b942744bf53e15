//! Status conditions: the built-in ones, and merging ours into a list that others write too.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    definition::Builtin,
    model::time,
    plan::{
        admit::Plan,
        problem::{Class, Problem, list},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Condition {
    pub status: &'static str,
    pub reason: String,
    pub message: String,
}

/// What a plan wants for one type of condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Wish {
    Set(Condition),
    /// The definition says so.
    Remove,
    /// It is absent for us, but another controller may use the same type.
    RemoveOurs,
    Keep,
}

impl Wish {
    pub fn set(holds: bool, reason: &str, message: impl Into<String>) -> Self {
        Self::Set(Condition {
            status: if holds { "True" } else { "False" },
            reason: reason.to_owned(),
            message: message.into(),
        })
    }

    pub fn of_problem(holds: bool, problem: Problem) -> Self {
        Self::set(holds, &problem.reason.to_string(), problem.message)
    }
}

pub fn builtin(part: Builtin, plan: &Plan) -> Option<(&'static str, Wish)> {
    Some(match part {
        Builtin::ObservedGeneration => return None,
        Builtin::Reconciled => {
            let fine = || Wish::set(true, "Reconciled", "every child is as rendered");
            ("Reconciled", plan.summary(|_| true).map_or_else(fine, |problem| Wish::of_problem(false, problem)))
        }
        Builtin::Ready => {
            // A child's own progress is left out, or each of its steps would cost a write.
            let unready: Vec<_> =
                plan.unready().filter_map(|child| Some(format!("{} is not ready", child.object.as_ref()?))).collect();
            let wish = match plan.worst() {
                Some(problem) => Wish::of_problem(false, problem),
                None if unready.is_empty() => Wish::set(true, "Ready", "every child is ready"),
                None => Wish::set(false, "Progressing", list(unready)),
            };
            ("Ready", wish)
        }
        Builtin::Stalled => {
            let stall = plan.summary(|class| class == Class::Stalled).or_else(|| plan.failed_children());
            ("Stalled", stall.map_or(Wish::RemoveOurs, |problem| Wish::of_problem(true, problem)))
        }
        Builtin::Contested if plan.contested.is_empty() => ("Contested", Wish::RemoveOurs),
        Builtin::Contested => ("Contested", Wish::set(true, "Contested", list(&plan.contested))),
    })
}

/// Updates a condition in place, keeping keys that are not ours. Its time moves only when its status does.
pub fn set(conditions: &mut Vec<Value>, r#type: &str, wanted: &Condition, generation: Option<i64>, now: Timestamp) {
    let position = conditions.iter().position(|condition| condition["type"] == r#type).unwrap_or_else(|| {
        conditions.push(json!({"type": r#type}));
        conditions.len() - 1
    });
    let condition = &mut conditions[position];
    if condition["status"] != wanted.status {
        // Another writer's clock may be ahead of ours.
        let previous = condition["lastTransitionTime"].as_str().and_then(|text| text.parse().ok());
        condition["lastTransitionTime"] = time::format(previous.map_or(now, |previous| now.max(previous))).into();
    }
    condition["status"] = wanted.status.into();
    condition["reason"] = wanted.reason.as_str().into();
    condition["message"] = wanted.message.as_str().into();
    if let Some(generation) = generation {
        condition["observedGeneration"] = generation.into();
    }
}
