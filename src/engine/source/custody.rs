//! Which engine runs a definition. No I/O.
//!
//! `spec.class` says which one should, and a `Reconciler`'s `status.engine` which one does. Only a write with the
//! object's version changes that, so two engines never both hold it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    model::{EngineClass, Object, condition},
    plan::standalone::LAST_GOOD,
};

/// The field of a `Reconciler`'s status that names its [`Holder`].
pub const HOLDER: &str = "engine";

/// What a definition is to this engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stance {
    #[default]
    Runs,
    /// It is for another class. Until an engine has taken it, this one still answers for its finalizers.
    Leaves,
    /// It is for this class, and has yet to be taken.
    Arrives,
    /// Another engine answers for it, and may keep its records in another namespace.
    Foreign { is_recorded_elsewhere: bool },
}

/// The engine that answers for the definition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Holder {
    /// Its class. It differs from `spec.class` until an engine of that class has taken the definition.
    pub class: EngineClass,
    /// Where it keeps the definition's records.
    pub namespace: String,
    /// Whether it has let go, so that another may take the definition.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
}

impl Holder {
    /// `None` if no engine has met the object.
    pub fn of(reconciler: &Object) -> Option<Self> {
        let status = &reconciler["status"];
        if let Ok(holder) = Self::deserialize(&status[HOLDER]) {
            // An engine lets go of one generation. A later one may be its own again.
            return Some(Self { stopped: holder.stopped && is_answered(reconciler), ..holder });
        }
        // An engine from before there were classes.
        let namespace = status["revisions"]["namespace"].as_str().unwrap_or_default().to_owned();
        condition(reconciler, "Ready").map(|_| Self { namespace, ..Self::default() })
    }

    pub fn is_outside(&self, namespace: &str) -> bool {
        !self.namespace.is_empty() && self.namespace != namespace
    }
}

/// Whether the status is about the spec as it is now.
pub fn is_answered(reconciler: &Object) -> bool {
    reconciler["status"]["observedGeneration"].as_i64() == reconciler.generation()
}

/// Whether some version of it has run, and so may have left finalizers and records.
pub fn has_run(reconciler: &Object) -> bool {
    [LAST_GOOD, "revisions"].iter().any(|field| !reconciler["status"][field].is_null())
}

impl Stance {
    /// For the engine of this class and namespace.
    pub fn towards(reconciler: &Object, is_valid: bool, own: &EngineClass, namespace: &str) -> Self {
        let wanted = EngineClass::of_spec(&reconciler["spec"]);
        let Some(holder) = Holder::of(reconciler) else {
            return match wanted.unwrap_or_default() == *own {
                // A status without a holder stands for the default class, which therefore need not take anything.
                true if own.is_default() => Self::Runs,
                true => Self::Arrives,
                false => Self::Foreign { is_recorded_elsewhere: false },
            };
        };
        // An edit that is cut short may have lost its class, so an invalid one moves nothing that has run.
        let may_move = is_valid || holder.stopped || !has_run(reconciler);
        // While it moves on, its records may be on their way into this namespace.
        let is_recorded_elsewhere = holder.is_outside(namespace) && wanted.as_ref() == Some(&holder.class);
        match (holder.class == *own, wanted.filter(|wanted| may_move && *wanted != holder.class)) {
            (true, None) => Self::Runs,
            (true, Some(_)) => Self::Leaves,
            (false, Some(destination)) if destination == *own => Self::Arrives,
            (false, _) => Self::Foreign { is_recorded_elsewhere },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// What the engines `default` and `canary` make of it, both in the namespace `home`.
    fn stances(class: &Value, status: &Value, is_valid: bool) -> [Stance; 2] {
        let object = Object::from(json!({"metadata": {"generation": 5}, "spec": {"class": class}, "status": status}));
        ["default", "canary"].map(|own| Stance::towards(&object, is_valid, &own.parse().unwrap(), "home"))
    }

    fn held(class: &str, stopped: bool, observed: i64) -> Value {
        let holder = json!({"class": class, "namespace": "home", "stopped": stopped});
        json!({"observedGeneration": observed, "lastGoodSpec": "{}", "engine": holder})
    }

    #[test]
    fn only_a_valid_edit_moves_what_has_run() {
        use Stance::{Arrives, Leaves, Runs};
        let [foreign, far] = [false, true].map(|is_recorded_elsewhere| Stance::Foreign { is_recorded_elsewhere });
        let (new, ready) = (json!({"observedGeneration": -1}), json!([{"type": "Ready"}]));
        let from_before = json!({"conditions": ready, "revisions": {"namespace": "far"}});
        let never_ran = json!({"conditions": ready, "engine": {"class": "default"}});
        for (class, status, is_valid, expected) in [
            (json!(null), &new, true, [Runs, foreign]),
            (json!("canary"), &new, false, [foreign, Arrives]),
            (json!("No Class"), &new, false, [Runs, foreign]),
            (json!(null), &from_before, true, [Runs, far]),
            (json!("canary"), &from_before, true, [Leaves, Arrives]),
            (json!("canary"), &from_before, false, [Runs, foreign]),
            (json!("canary"), &never_ran, false, [Leaves, Arrives]),
            (json!("canary"), &held("canary", false, 5), true, [foreign, Runs]),
            (json!(null), &held("canary", false, 4), true, [Arrives, Leaves]),
            (json!(null), &held("canary", false, 4), false, [foreign, Runs]),
            (json!("typo"), &held("canary", false, 4), true, [foreign, Leaves]),
            // A library may break after the holder has let go.
            (json!("canary"), &held("default", true, 5), false, [Leaves, Arrives]),
            (json!("canary"), &held("default", true, 4), false, [Runs, foreign]),
            (json!(null), &held("default", true, 4), true, [Runs, foreign]),
        ] {
            assert_eq!(stances(&class, status, is_valid), expected, "{class} {status} {is_valid}");
        }
    }
}
