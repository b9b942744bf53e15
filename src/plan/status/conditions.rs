//! Status conditions: the built-in ones, and merging ours into a list that others write too.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    definition::Builtin,
    model::{self, time},
    plan::{
        admit::Plan,
        problem::{Class, Problem, Reason, list},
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

/// The type, which is also the reason, and the message of each built-in condition that is true when all is well.
const RECONCILED: (&str, &str) = ("Reconciled", "every child is as rendered");
const READY: (&str, &str) = ("Ready", "every child is ready");

fn all_clear((name, message): (&str, &str)) -> Wish {
    Wish::set(true, name, message)
}

/// Whether it is one of those, where `managedFields` cannot tell who wrote it.
pub fn is_all_clear(condition: &Value) -> bool {
    [RECONCILED, READY].iter().any(|(name, message)| condition["reason"] == *name && condition["message"] == *message)
}

/// The same for a `Stalled`, a `Contested` or a `Skipped`.
pub fn is_alarm(condition: &Value) -> bool {
    matches!(condition["type"].as_str(), Some("Stalled" | "Contested" | "Skipped"))
        && Reason::ALARMS.iter().any(|reason| reason.is_of(condition))
}

/// Turns a `Ready` that would be true beside `Stalled` into a false one. `live` is the parent.
pub fn subordinate_ready(wishes: &mut [(String, Wish)], live: &Value) {
    let stall = wishes.iter().find_map(|(name, wish)| match wish {
        Wish::Set(stall) if name == "Stalled" && stall.status == "True" => Some(stall.clone()),
        _ => None,
    });
    let Some((stall, (_, ready))) = stall.zip(wishes.iter_mut().find(|(name, _)| name == "Ready")) else { return };
    let is_true = match &*ready {
        Wish::Set(condition) => condition.status == "True",
        Wish::Keep => model::condition(live, "Ready").is_some_and(|condition| condition["status"] == "True"),
        Wish::Remove | Wish::RemoveOurs => false,
    };
    if is_true {
        *ready = Wish::Set(Condition { status: "False", ..stall });
    }
}

/// The type of the condition, if the part is one.
pub fn type_of(part: Builtin) -> Option<&'static str> {
    match part {
        Builtin::ObservedGeneration => None,
        Builtin::Reconciled => Some(RECONCILED.0),
        Builtin::Ready => Some(READY.0),
        Builtin::Stalled => Some("Stalled"),
        Builtin::Contested => Some("Contested"),
        Builtin::Skipped => Some("Skipped"),
    }
}

pub fn builtin(part: Builtin, plan: &Plan) -> Option<(&'static str, Wish)> {
    let wish = match part {
        Builtin::ObservedGeneration => return None,
        Builtin::Reconciled => {
            plan.summary(|_| true).map_or_else(|| all_clear(RECONCILED), |problem| Wish::of_problem(false, problem))
        }
        Builtin::Ready => {
            let unready: Vec<_> = plan.shortfalls().collect();
            match plan.worst_with_causes() {
                Some(problem) => Wish::of_problem(false, problem),
                None if unready.is_empty() => all_clear(READY),
                None => Wish::set(false, "Progressing", list(unready)),
            }
        }
        Builtin::Stalled => {
            let stall = plan.summary(|class| class == Class::Stalled).or_else(|| plan.failed_children());
            stall.map_or(Wish::RemoveOurs, |problem| Wish::of_problem(true, problem))
        }
        Builtin::Contested if plan.contested.is_empty() => Wish::RemoveOurs,
        Builtin::Contested => Wish::set(true, "Contested", list(&plan.contested)),
        Builtin::Skipped if plan.skipped.is_empty() => Wish::RemoveOurs,
        Builtin::Skipped => Wish::set(true, &Reason::ItemFailed.to_string(), list(&plan.skipped)),
    };
    Some((type_of(part)?, wish))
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
