//! What an object's own status says is wrong with it.

use serde_json::Value;

use super::{WORDS_LEFT_OUT, condition, is_reason, items};

/// Parents that pass on each other's words must soon come to an end.
const MAX_WORDS_CHARS: usize = 300;

/// The conditions that tell of trouble, with the status in which they do. The most telling come first.
const TROUBLE: [(&str, &str); 12] = [
    ("Stalled", "True"),
    ("Failed", "True"),
    ("FailureTarget", "True"),
    ("ReplicaFailure", "True"),
    ("Suspended", "True"),
    ("NamesAccepted", "False"),
    ("PodScheduled", "False"),
    ("Synced", "False"),
    ("Ready", "False"),
    ("Ready", "Unknown"),
    ("Degraded", "True"),
    ("Progressing", "False"),
];

/// What every Pod goes through.
const STARTING: [&str; 3] = ["ContainerCreating", "PodInitializing", "Completed"];

/// Another controller's words. They may quote a Secret, so there is no way to print them without deciding on that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    label: String,
    words: String,
}

impl Complaint {
    /// Of a condition or a container's state. A reason that is not one word counts as free text.
    fn new(subject: Option<String>, source: &Value) -> Self {
        let text = |key: &str| source[key].as_str().filter(|text| !text.trim().is_empty());
        let reason = text("reason").filter(|reason| is_reason(reason));
        let words = text("message").or(text("reason").filter(|_| reason.is_none())).unwrap_or_default();
        let label = Vec::from_iter(subject.as_deref().into_iter().chain(reason)).join(": ");
        Self { label, words: words.split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    pub fn of_condition(condition: &Value) -> Self {
        let text = |key: &str| condition[key].as_str().unwrap_or_default();
        let has_reason = is_reason(text("reason"));
        Self::new((!has_reason).then(|| format!("{}={}", text("type"), text("status"))), condition)
    }

    /// Ordinary progress is no complaint, and neither is a condition for which `is_outdated` holds.
    pub fn of(object: &Value, is_outdated: impl Fn(&Value) -> bool) -> Option<Self> {
        let is_pod = object["kind"] == "Pod" && object["apiVersion"] == "v1";
        let mut troubles =
            TROUBLE.iter().filter(|(name, _)| !is_pod || *name != "Ready").filter_map(|(name, status)| {
                let says_why =
                    |found: &Value| [&found["reason"], &found["message"]].iter().any(|text| text.is_string());
                condition(object, name)
                    .filter(|found| found["status"] == *status && says_why(found) && !is_outdated(found))
            });
        is_pod.then(|| Self::of_pod(&object["status"])).flatten().or_else(|| troubles.next().map(Self::of_condition))
    }

    fn of_pod(status: &Value) -> Option<Self> {
        if status["reason"].is_string() {
            return Some(Self::new(None, status));
        }
        let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
        containers.into_iter().find_map(|container| {
            let state = ["waiting", "terminated"].into_iter().find_map(|key| container["state"].get(key))?;
            let exit = state["exitCode"].as_i64().map(|code| format!(" exited with {code}")).unwrap_or_default();
            let is_trouble = state["reason"].as_str().is_some_and(|reason| !STARTING.contains(&reason));
            is_trouble.then(|| {
                Self::new(Some(format!("container {}{exit}", container["name"].as_str().unwrap_or("?"))), state)
            })
        })
    }

    /// Near a Secret it gives the reason alone, since the words may quote any value that the Secret has or once had.
    pub fn text(&self, is_near_secret: bool) -> String {
        let words = match self.words.char_indices().nth(MAX_WORDS_CHARS) {
            _ if self.words.is_empty() => return self.label.clone(),
            _ if is_near_secret => return format!("{} {WORDS_LEFT_OUT}", self.label),
            Some((end, _)) => format!("{}…", &self.words[..end]),
            None => self.words.clone(),
        };
        if self.label.is_empty() { words } else { format!("{}: {words}", self.label) }
    }
}
