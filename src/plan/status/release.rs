//! Takes back what a status says of a parent that the definition no longer looks after.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    authors::Authors,
    conditions::{self, Condition},
};
use crate::{
    model::{Object, items, names::Slug},
    plan::{fields::Owners, problem::Reason},
};

/// The patch of the status, if it still holds a verdict of this definition. Fields and other conditions stay, since
/// others may depend on them. `writes` tells the types of condition that the definition gives its parents.
pub fn farewell(parent: &Object, slug: &Slug, writes: impl Fn(&str) -> bool, now: Timestamp) -> Option<Value> {
    let (manager, before) = (slug.manager(), items(&parent["status"]["conditions"]));
    let authors = Authors::new(parent, &manager);
    let status = Some(authors.of_status()).filter(|status| status.is_ours() && !parent.is_terminating())?;
    let is_ours_alone = |owners: &Owners<'_>| owners.others().filter_map(Slug::of_manager).all(|other| other == *slug);
    let has_left = before.iter().any(|condition| Reason::Released.is_of(condition));
    // Whoever takes the parent over must never be contradicted twice.
    let is_ours = |condition: &Value, name: &str| match authors.of_condition(condition, "status") {
        Some(owners) if owners.is_ours() => is_ours_alone(&owners),
        Some(owners) => {
            let looks_so = conditions::is_all_clear(condition) || conditions::is_alarm(condition);
            looks_so && !owners.is_shared_by_name() && is_ours_alone(&status)
        }
        None if !writes(name) => false,
        None if status.field("conditions").is_ours() => conditions::is_all_clear(condition) || !has_left,
        None => conditions::is_all_clear(condition) && is_ours_alone(&status),
    };
    let released = Condition {
        status: "Unknown",
        reason: Reason::Released.to_string(),
        message: format!("the definition {} no longer looks after this object", slug.as_str()),
    };
    let mut list = before.to_vec();
    for condition in before {
        match condition["type"].as_str() {
            Some("Ready") if parent.reference().kind.has_kubelets_ready() => {}
            Some(name @ ("Ready" | "Reconciled")) if condition["status"] != "Unknown" && is_ours(condition, name) => {
                let generation = condition.get("observedGeneration").and(parent.generation());
                conditions::set(&mut list, name, &released, generation, now);
            }
            Some(name @ ("Stalled" | "Contested")) if is_ours(condition, name) => {
                list.retain(|one| one["type"] != name)
            }
            // A definition may have a rule of its own for this type.
            Some(name @ "Skipped") if Reason::ItemFailed.is_of(condition) && is_ours(condition, name) => {
                list.retain(|one| one["type"] != name)
            }
            _ => {}
        }
    }
    (list != before).then(|| json!({"conditions": list}))
}
