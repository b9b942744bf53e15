//! Whether an object has reached what its spec asks for, by the rules of kstatus.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::{Complaint, KindName, condition, items};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub enum State {
    Current,
    InProgress,
    Failed,
    Terminating,
    NotFound,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub status: State,
    pub message: String,
    /// When the verdict changes with time alone.
    #[serde(skip)]
    pub until: Option<Timestamp>,
    /// The condition that the message is taken from.
    #[serde(skip)]
    quoted: Option<Box<Complaint>>,
}

impl Verdict {
    pub fn new(status: State, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), until: None, quoted: None }
    }

    /// The message, for the engine's own text.
    pub fn text(&self, is_near_secret: bool) -> String {
        self.quoted.as_ref().map_or_else(|| self.message.clone(), |quoted| quoted.text(is_near_secret))
    }
}

/// How long kstatus lets a Pod stay unschedulable before it calls it failed.
const SCHEDULING_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// Each check either passes or ends the judgement with a verdict.
type Check = Result<(), Verdict>;

fn wait_if(unfinished: bool, message: impl FnOnce() -> String) -> Check {
    if unfinished { Err(Verdict::new(State::InProgress, message())) } else { Ok(()) }
}

fn at_least(have: i64, want: i64, what: &str) -> Check {
    wait_if(have < want, || format!("{have} of {want} {what}"))
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn wanted_replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn no_surplus(object: &Value) -> Check {
    let surplus = count(object, "replicas") - wanted_replicas(object);
    wait_if(surplus > 0, || format!("{surplus} old replicas are still there"))
}

fn condition_is<'a>(object: &'a Value, r#type: &str, status: &str) -> Option<&'a Value> {
    condition(object, r#type).filter(|condition| condition["status"] == status)
}

fn explain(status: State, condition: &Value) -> Verdict {
    let text =
        ["message", "reason", "type"].iter().filter_map(|key| condition[key].as_str()).find(|text| !text.is_empty());
    Verdict {
        quoted: Some(Complaint::of_condition(condition).into()),
        ..Verdict::new(status, text.unwrap_or_default())
    }
}

fn end_if(status: State, condition: Option<&Value>) -> Check {
    condition.map_or(Ok(()), |condition| Err(explain(status, condition)))
}

pub fn judge(object: &Value, now: Timestamp) -> Verdict {
    if object.is_null() {
        return Verdict::new(State::NotFound, "not found");
    }
    if object["metadata"]["deletionTimestamp"].is_string() {
        return Verdict::new(State::Terminating, "being deleted");
    }
    judge_ignoring_deletion(object, now)
}

pub fn judge_ignoring_deletion(object: &Value, now: Timestamp) -> Verdict {
    checks(object, now).err().unwrap_or_else(|| Verdict::new(State::Current, "up to date"))
}

/// Whether its status says that it is about an earlier spec.
pub fn is_behind(object: &Value) -> bool {
    let seen = object["status"]["observedGeneration"].as_i64();
    seen.zip(object["metadata"]["generation"].as_i64()).is_some_and(|(seen, latest)| seen != latest)
}

fn checks(object: &Value, now: Timestamp) -> Check {
    wait_if(is_behind(object), || "its controller has not seen the latest spec".into())?;
    for condition in items(&object["status"]["conditions"]).iter().filter(|condition| condition["status"] == "True") {
        end_if(State::InProgress, Some(condition).filter(|condition| condition["type"] == "Reconciling"))?;
        end_if(State::Failed, Some(condition).filter(|condition| condition["type"] == "Stalled"))?;
    }
    let text = |key: &str| object[key].as_str().unwrap_or_default();
    let name = KindName::new(text("apiVersion"), text("kind")).id;
    match (name.group.as_str(), name.kind.as_str()) {
        ("apps" | "extensions", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps" | "extensions", "DaemonSet") => daemon_set(object),
        ("apps" | "extensions", "ReplicaSet") => replica_set(object),
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object, now),
        ("", "PersistentVolumeClaim") => wait_if(object["status"]["phase"] != "Bound", || "not bound".into()),
        ("", "Service") => {
            let unassigned = object["spec"]["clusterIP"].as_str().is_none_or(str::is_empty);
            wait_if(object["spec"]["type"] == "LoadBalancer" && unassigned, || "no cluster IP yet".into())
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => crd(object),
        ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => Ok(()),
        _ => {
            let unready = |ready: &&Value| ready["status"] == "False" || ready["status"] == "Unknown";
            end_if(State::InProgress, condition(object, "Ready").filter(unready))
        }
    }
}

fn deployment(object: &Value) -> Check {
    let progressing = condition(object, "Progressing");
    end_if(State::Failed, progressing.filter(|condition| condition["reason"] == "ProgressDeadlineExceeded"))?;
    let want = wanted_replicas(object);
    at_least(count(object, "replicas"), want, "replicas exist")?;
    at_least(count(object, "updatedReplicas"), want, "replicas are updated")?;
    no_surplus(object)?;
    at_least(count(object, "availableReplicas"), count(object, "updatedReplicas"), "replicas are available")?;
    at_least(count(object, "readyReplicas"), want, "replicas are ready")?;
    // Without a deadline the controller never writes the Progressing condition.
    let has_deadline =
        object["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|limit| limit != i64::from(i32::MAX));
    let rolled_out =
        progressing.is_some_and(|found| found["status"] == "True" && found["reason"] == "NewReplicaSetAvailable");
    wait_if(has_deadline && !rolled_out, || "the rollout is not complete".into())?;
    wait_if(condition_is(object, "Available", "True").is_none(), || "not available".into())
}

fn stateful_set(object: &Value) -> Check {
    let strategy = &object["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    let want = wanted_replicas(object);
    at_least(count(object, "replicas"), want, "replicas exist")?;
    at_least(count(object, "readyReplicas"), want, "replicas are ready")?;
    no_surplus(object)?;
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        return at_least(count(object, "updatedReplicas"), want.saturating_sub(partition), "replicas are updated");
    }
    at_least(count(object, "currentReplicas"), want, "replicas are current")?;
    let status = &object["status"];
    wait_if(status["currentRevision"] != status["updateRevision"], || "the rollout is not complete".into())
}

fn daemon_set(object: &Value) -> Check {
    let want = object["status"]["desiredNumberScheduled"].as_i64();
    let unseen = want.is_none() || object["status"]["observedGeneration"].is_null();
    wait_if(unseen, || "its controller has not seen it yet".into())?;
    let want = want.unwrap_or(0);
    at_least(count(object, "currentNumberScheduled"), want, "pods are scheduled")?;
    at_least(count(object, "updatedNumberScheduled"), want, "pods are updated")?;
    at_least(count(object, "numberAvailable"), want, "pods are available")?;
    at_least(count(object, "numberReady"), want, "pods are ready")
}

fn replica_set(object: &Value) -> Check {
    end_if(State::InProgress, condition_is(object, "ReplicaFailure", "True"))?;
    let want = wanted_replicas(object);
    at_least(count(object, "fullyLabeledReplicas"), want, "replicas are labelled")?;
    at_least(count(object, "availableReplicas"), want, "replicas are available")?;
    at_least(count(object, "readyReplicas"), want, "replicas are ready")?;
    no_surplus(object)
}

fn job(object: &Value) -> Check {
    end_if(State::Current, condition_is(object, "Complete", "True"))?;
    end_if(State::Failed, condition_is(object, "Failed", "True"))?;
    wait_if(object["status"]["startTime"].is_null(), || "not started".into())
}

fn pod(object: &Value, now: Timestamp) -> Check {
    let status = &object["status"];
    match status["phase"].as_str() {
        Some("Succeeded" | "Failed") => Ok(()),
        Some("Running") if condition_is(object, "Ready", "True").is_some() => Ok(()),
        Some("Running") => {
            let crashes = |container: &&Value| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
            Err(
                match items(&status["containerStatuses"]).iter().find(crashes).and_then(|found| found["name"].as_str())
                {
                    Some(name) => Verdict::new(State::Failed, format!("container {name} keeps crashing")),
                    None => Verdict::new(State::InProgress, "running but not ready"),
                },
            )
        }
        Some("Pending")
            if condition_is(object, "PodScheduled", "False").is_some_and(|c| c["reason"] == "Unschedulable") =>
        {
            let created =
                object["metadata"]["creationTimestamp"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
            Err(match created.and_then(|created| created.checked_add(SCHEDULING_GRACE).ok()).filter(|end| now < *end) {
                until @ Some(_) => Verdict { until, ..Verdict::new(State::InProgress, "not scheduled yet") },
                None => Verdict::new(State::Failed, "cannot be scheduled"),
            })
        }
        _ => Err(Verdict::new(State::InProgress, "not running yet")),
    }
}

fn crd(object: &Value) -> Check {
    end_if(State::Failed, condition_is(object, "NamesAccepted", "False"))?;
    end_if(
        State::Failed,
        condition_is(object, "Established", "False").filter(|found| found["reason"] != "Installing"),
    )?;
    wait_if(condition_is(object, "Established", "True").is_none(), || "not established".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fixture_gets_its_verdict() {
        let fixtures: Vec<(String, String, String, Value)> =
            serde_saphyr::from_str(include_str!("kstatus-fixtures.yaml")).unwrap();
        for (expected, api_version, kind, mut object) in fixtures {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            assert_eq!(
                format!("{:?}", judge(&object, "2030-01-01T00:00:20Z".parse().unwrap()).status),
                expected,
                "{object}"
            );
        }
    }
}
