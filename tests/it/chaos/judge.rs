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

/// A delete, or else an apply or a patch, that no test sent.
#[derive(Debug)]
pub struct Sent {
    pub is_delete: bool,
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub at: Timestamp,
    user_agent: String,
}

pub struct Judge {
    log: BufReader<File>,
    /// A line that the server has not finished writing.
    line: String,
    requests: Vec<Sent>,
    pub rightful: usize,
}

impl Judge {
    pub fn open(log: &Path) -> Self {
        Self { log: BufReader::new(File::open(log).unwrap()), line: String::new(), requests: vec![], rightful: 0 }
    }

    /// Reads on, and returns where the requests that are new begin.
    fn read_on(&mut self) -> usize {
        let start = self.requests.len();
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            let is_delete = line.contains(r#""verb":"delete"#);
            if !is_delete && !line.contains(r#""verb":"patch"#) {
                continue;
            }
            let Event { user_agent, object_ref, request_received_timestamp } = serde_json::from_str(&line).unwrap();
            let (Reference { resource, namespace, name }, at) =
                (object_ref, request_received_timestamp.parse().unwrap());
            if user_agent != USER_AGENT && !NOT_JUDGED.contains(&resource.as_str()) {
                self.requests.push(Sent { is_delete, resource, namespace, name, at, user_agent });
            }
        }
        start
    }

    /// All so far.
    pub fn requests(&self) -> &[Sent] {
        &self.requests
    }

    /// Among the requests since the last call. One that failed counts too, since it might not have.
    pub fn wrong_deletes(&mut self, runs: &[Allowances]) -> Vec<String> {
        let (start, mut wrong) = (self.read_on(), vec![]);
        for Sent { resource, namespace, name, at, user_agent, .. } in
            self.requests[start..].iter().filter(|sent| sent.is_delete)
        {
            let home = if namespace.is_empty() { name.split(['.', '-']).next().unwrap() } else { namespace };
            let Some(run) = runs.iter().find(|run| run.id == home) else { continue };
            let object = format!("{resource}/{name}");
            if run.granted.iter().any(|(allowed, since)| *allowed == object && since <= at) {
                self.rightful += 1;
            } else {
                wrong.push(format!("seed {}: {object} at {at} {user_agent}", run.seed));
            }
        }
        wrong
    }
}
