//! Finds wrong deletes in the API server's audit log. It knows nothing of the planner: a delete is wrong unless a step
//! of the script has allowed it, whether the engine or the garbage collector sends it.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use jiff::Timestamp;
use serde::Deserialize;

use crate::support::USER_AGENT;

/// Kubernetes' own controllers delete these in the normal course of things.
const NOT_JUDGED: [&str; 3] = ["pods", "replicasets", "events"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(default)]
    user_agent: String,
    object_ref: Reference,
    request_received_timestamp: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    resource: String,
    namespace: String,
    name: String,
}

/// What the steps of one run have allowed to be deleted, as `resource/name`, and from when.
pub struct Allowances {
    pub seed: u64,
    /// The run's namespace, which the names of its cluster-scoped objects start with.
    pub id: String,
    pub granted: Vec<(String, Timestamp)>,
}

pub struct Judge {
    log: BufReader<File>,
    /// A line that the server has not finished writing.
    line: String,
    pub rightful: usize,
}

impl Judge {
    pub fn open(log: &Path) -> Self {
        Self { log: BufReader::new(File::open(log).unwrap()), line: String::new(), rightful: 0 }
    }

    /// Among the requests since the last call. One that failed counts too, since it might not have.
    pub fn wrong_deletes(&mut self, runs: &[Allowances]) -> Vec<String> {
        let mut wrong = vec![];
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            if !line.contains(r#""verb":"delete"#) {
                continue;
            }
            let Event { user_agent, object_ref, request_received_timestamp } = serde_json::from_str(&line).unwrap();
            let Reference { resource, namespace, name } = object_ref;
            let home = if namespace.is_empty() { name.split(['.', '-']).next().unwrap() } else { &namespace };
            let is_judged = user_agent != USER_AGENT && !NOT_JUDGED.contains(&resource.as_str());
            let Some(run) = runs.iter().find(|run| run.id == home && is_judged) else { continue };
            let (object, at) = (format!("{resource}/{name}"), request_received_timestamp.parse::<Timestamp>().unwrap());
            if run.granted.iter().any(|(allowed, since)| *allowed == object && *since <= at) {
                self.rightful += 1;
            } else {
                wrong.push(format!("seed {}: {object} at {at} {user_agent}", run.seed));
            }
        }
        wrong
    }
}
