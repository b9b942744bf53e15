//! Whether a child is fit to build on. kstatus asks only whether its controller has nothing left to do.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Complaint, Kind, condition,
    kstatus::{self, State, Verdict},
};

pub fn judge(kind: &Kind, object: &Value, now: Timestamp) -> Verdict {
    let verdict = kstatus::judge_ignoring_deletion(object, now);
    let is_about_older_spec = |name| condition(object, name).is_some_and(|found| is_outdated(kind, object, found));
    let is_complete = || condition(object, "Complete").is_some_and(|found| found["status"] == "True");
    let unseen = || Verdict::new(State::InProgress, "its controller has not judged the latest spec");
    match verdict.status {
        _ if kind.id.is("", "Pod") && object["status"]["phase"] == "Failed" => {
            Verdict::new(State::Failed, "it ended in the phase Failed")
        }
        State::Current if kind.id.is("batch", "Job") && !is_complete() => {
            Verdict::new(State::InProgress, "not complete")
        }
        // The built-in kinds have rules of their own, and a Pod that has succeeded has no more use for `Ready`.
        State::Current if kind.custom && is_about_older_spec("Ready") => unseen(),
        State::Failed if kind.custom && is_about_older_spec("Stalled") => unseen(),
        _ => verdict,
    }
}

/// The cause that a child gives, about its latest spec.
pub fn complaint(kind: &Kind, object: &Value) -> Option<Complaint> {
    let is_behind = is_outdated(kind, object, &object["status"]);
    // A controller may note the generation only when it succeeds, so a condition's own counts first.
    Complaint::of(object, |found| match found["observedGeneration"].as_i64() {
        Some(1..) => is_outdated(kind, object, found),
        _ => is_behind,
    })
}

/// Without the subresource each write of the status raises the generation, so there every status looks one behind.
fn is_outdated(kind: &Kind, object: &Value, report: &Value) -> bool {
    let seen = report["observedGeneration"].as_i64().filter(|seen| *seen > 0 && kind.status_subresource);
    seen.zip(object["metadata"]["generation"].as_i64()).is_some_and(|(seen, latest)| seen < latest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{KindName, builtin};

    #[test]
    fn each_fixture_gets_its_verdict_and_its_cause() {
        let fixtures: Vec<(State, Option<String>, String, String, Value)> =
            serde_saphyr::from_str(include_str!("readiness-fixtures.yaml")).unwrap();
        for (state, cause, api_version, kind, mut object) in fixtures {
            let name = KindName::new(&api_version, &kind);
            let guessed = Kind { status_subresource: kind != "Plain", ..Kind::guessed(&name) };
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            let kind = builtin::find(&name).unwrap_or(guessed.into());
            let found = complaint(&kind, &object).map(|complaint| complaint.text(false));
            assert_eq!((judge(&kind, &object, Timestamp::UNIX_EPOCH).status, found), (state, cause), "{object}");
        }
    }
}
