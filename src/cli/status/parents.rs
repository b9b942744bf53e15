//! Counts parents by their own status, for a definition whose engine stores no counts.

use jiff::Timestamp;

use crate::{
    engine::standing::{CommonReason, Parents},
    model::{
        Object, condition, items,
        kstatus::{self, State},
        names::{self, Slug},
    },
    plan::Reason,
};

const REASONS_SHOWN: usize = 3;
const NAMES_SHOWN: usize = 3;
/// With these a parent is failing, though it is not stalled.
const FAILED_REQUESTS: [Reason; 5] =
    [Reason::ApplyFailed, Reason::DeleteFailed, Reason::Forbidden, Reason::ReadFailed, Reason::Timeout];

#[derive(Default)]
pub struct Tally(Parents);

impl Tally {
    /// Counts the object if the definition has left its finalizer or its status on it, and has not let go of it.
    pub fn add(&mut self, object: &Object, slug: &Slug, now: Timestamp) {
        let manager = slug.manager();
        let has_status = items(&object["metadata"]["managedFields"])
            .iter()
            .any(|entry| entry["manager"] == manager && entry["fieldsV1"]["f:status"].is_object());
        let mut conditions = ["Stalled", "Ready", "Reconciled"].into_iter().filter_map(|name| condition(object, name));
        let trouble = conditions.find(|one| (one["type"] == "Stalled") == (one["status"] == "True"));
        let reason = trouble.and_then(|one| one["reason"].as_str());
        let is = |known: &Reason| reason == Some(&known.to_string());
        if !object.has_finalizer(&slug.finalizer()) && (!has_status || is(&Reason::Released)) {
            return;
        }
        let counts = &mut self.0;
        counts.total += 1;
        match kstatus::judge(object, now).status {
            _ if object.annotation(names::PAUSED) == Some("true") => return counts.paused += 1,
            State::Current if trouble.is_none() => return counts.ready += 1,
            State::Failed => counts.failing += 1,
            _ if FAILED_REQUESTS.iter().any(is) => counts.failing += 1,
            _ => counts.progressing += 1,
        }
        let (reasons, reason) = (&mut counts.reasons, reason.unwrap_or("Progressing"));
        let position = reasons.iter().position(|common| common.reason == reason).unwrap_or_else(|| {
            reasons.push(CommonReason { reason: reason.to_owned(), ..CommonReason::default() });
            reasons.len() - 1
        });
        let common = &mut reasons[position];
        common.count += 1;
        if common.names.len() < NAMES_SHOWN {
            common.names.push(object.reference().qualified_name());
        }
    }

    /// `None` if no parent shows the definition, which also happens when it writes neither a status nor a finalizer.
    pub fn finish(mut self) -> Option<Parents> {
        self.0.reasons.sort_by(|a, b| (b.count, &a.reason).cmp(&(a.count, &b.reason)));
        self.0.reasons.truncate(REASONS_SHOWN);
        (self.0.total > 0).then_some(self.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parent(name: &str, manager: &str, conditions: &[(&str, &str, &str)]) -> Value {
        let conditions =
            conditions.iter().map(|(kind, status, why)| json!({"type": kind, "status": status, "reason": why}));
        json!({
            "apiVersion": "example.com/v1", "kind": "Site",
            "metadata": {
                "name": name, "namespace": "shop", "generation": 1,
                "managedFields": [{"manager": manager, "fieldsV1": {"f:status": {}}}],
            },
            "status": {"observedGeneration": 1, "conditions": conditions.collect::<Value>()},
        })
    }

    #[test]
    fn only_the_definitions_own_parents_count_each_by_its_conditions() {
        let ours = |name, conditions: &[_]| parent(name, "evenkeel/site", conditions);
        let (mut edited, mut paused) = (ours("edited", &[("Ready", "True", "Ready")]), ours("paused", &[]));
        edited["metadata"]["generation"] = json!(2);
        paused["metadata"]["annotations"] = json!({names::PAUSED: "true"});
        let parents = [
            ours("ready", &[("Reconciled", "True", "Reconciled"), ("Ready", "True", "Ready")]),
            ours("slow", &[("Ready", "False", "Progressing")]),
            edited,
            paused,
            ours("refused", &[("Ready", "False", "Forbidden")]),
            ours("stuck", &[("Ready", "False", "Own"), ("Stalled", "True", "RenderError")]),
            ours("released", &[("Ready", "Unknown", "Released")]),
            parent("theirs", "evenkeel/other", &[("Ready", "True", "Ready")]),
        ];
        let mut tally = Tally::default();
        parents.into_iter().for_each(|parent| tally.add(&parent.into(), &Slug::new("site"), Timestamp::UNIX_EPOCH));
        let reasons = json!([
            {"reason": "Progressing", "count": 2, "names": ["shop/slow", "shop/edited"]},
            {"reason": "Forbidden", "count": 1, "names": ["shop/refused"]},
            {"reason": "RenderError", "count": 1, "names": ["shop/stuck"]},
        ]);
        let expected = json!({"total": 6, "ready": 1, "progressing": 2, "failing": 2, "paused": 1, "reasons": reasons});
        assert_eq!(json!(tally.finish()), expected);
        assert_eq!(Tally::default().finish(), None);
    }
}
