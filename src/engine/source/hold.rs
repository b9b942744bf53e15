//! Keeps the engine from running half of an edit.
//!
//! To move an entry between a library and a definition takes two writes, which arrive through two watches. Taken alone,
//! one of them would prune the entry's objects. So a new version first counts as one that cannot run yet: the last good
//! one stands in for it, and removes nothing from a living parent.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    Written, libraries,
    status::{Entries, Entry},
};
use crate::model::{Cause, Failure, Object};

/// How long a linked spec must stay the same.
const FOR_OTHER_HALF: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Holds {
    /// Each definition as it was last let through.
    taken: BTreeMap<String, Written>,
    waiting: BTreeMap<String, Hold>,
}

struct Hold {
    version: Written,
    next_look: Instant,
    /// Why the last look has shown nothing.
    failure: Option<Failure>,
}

impl Hold {
    fn new(version: &Written, failure: Option<Failure>) -> Self {
        Self { version: version.clone(), next_look: Instant::now() + FOR_OTHER_HALF, failure }
    }
}

impl Holds {
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.values().map(|hold| hold.next_look).min()
    }

    /// The versions that count.
    pub fn taken(&self) -> impl Iterator<Item = &Written> {
        self.taken.values()
    }

    /// What to run, given the newest versions. `is_current` asks the server, since one watch may be behind the other.
    pub async fn sift<F>(&mut self, mut newest: Entries, is_current: impl Fn(Entry) -> F) -> Entries
    where
        F: Future<Output = Result<bool, Failure>>,
    {
        self.taken.retain(|name, _| newest.contains_key(name));
        let mut waited = std::mem::take(&mut self.waiting);
        for (name, entry) in &mut newest {
            let hold = match waited.remove(name).filter(|hold| hold.version.is_like(&entry.written)) {
                _ if !may_be_half(&entry.object, &entry.written, self.taken.get(name)) => None,
                None => Some(Hold::new(&entry.written, None)),
                Some(hold) if Instant::now() < hold.next_look => Some(hold),
                // An invalid version removes nothing.
                Some(_) if entry.written.program.is_none() => None,
                Some(hold) => match is_current(entry.clone()).await {
                    Ok(true) => None,
                    Ok(false) => Some(Hold::new(&entry.written, None)),
                    Err(failure) => {
                        if hold.failure.is_none() {
                            tracing::warn!(definition = name, error = %failure, "an edit waits for a fresh read");
                        }
                        Some(Hold::new(&entry.written, Some(failure)))
                    }
                },
            };
            let Some(hold) = hold else {
                self.taken.insert(name.clone(), entry.written.clone());
                continue;
            };
            entry.written.program = None;
            match hold.failure.as_ref().filter(|failure| failure.cause == Cause::Forbidden) {
                Some(failure) => entry.compiled = Err(libraries::unreadable(failure)),
                None => entry.is_held = true,
            }
            self.waiting.insert(name.clone(), hold);
        }
        newest
    }
}

/// A new `Reconciler` is no exception, since it may inherit children.
fn may_be_half(object: &Object, newest: &Written, taken: Option<&Written>) -> bool {
    let ran_last = || {
        let spec = newest.last_good.as_ref().and_then(|spec| serde_json::from_str::<Value>(spec).ok());
        spec.is_some_and(|spec| spec == *newest.spec)
    };
    libraries::are_used_by(object) && !taken.map_or_else(ran_last, |taken| taken.is_like(newest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::source::compile;

    fn spec(kind: &str) -> Value {
        json!({"parent": {"apiVersion": "v1", "kind": kind}})
    }

    /// What has become of this spec after so many seconds, if the server gives that answer.
    async fn fate(holds: &mut Holds, seconds: u64, kind: &str, answer: Result<bool, Cause>) -> &'static str {
        let (program, last_good) = (compile("d", &spec(kind)), Some(spec("Pod").to_string().into()));
        let compiled = Ok((program.clone().unwrap(), String::new()));
        let written = Written { program, spec: spec(kind).into(), last_good, ..Written::default() };
        let entry = Entry { object: json!({"spec": {"libraries": ["l"]}}).into(), compiled, written, is_held: false };
        holds.waiting.values_mut().for_each(|hold| hold.next_look -= Duration::from_secs(seconds));
        let answer = answer.map_err(|cause| Failure::new(cause, "no"));
        match &holds.sift([("d".to_owned(), entry)].into(), |_| std::future::ready(answer.clone())).await["d"] {
            entry if entry.written.program.is_some() => "runs",
            entry if entry.compiled.is_err() && !entry.is_held => "is reported",
            _ => "waits",
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_version_runs_once_it_has_stood_still_and_the_server_shows_it() {
        let holds = &mut Holds::default();
        assert_eq!(fate(holds, 0, "Pod", Ok(false)).await, "runs");
        assert_eq!(fate(holds, 0, "Service", Ok(true)).await, "waits");
        // Each new version starts the wait again.
        assert_eq!(fate(holds, 9, "Secret", Ok(true)).await, "waits");
        assert_eq!(fate(holds, 9, "Secret", Ok(false)).await, "waits");
        assert_eq!(fate(holds, 9, "Secret", Err(Cause::Conflict)).await, "waits");
        assert_eq!(fate(holds, 9, "Secret", Err(Cause::Forbidden)).await, "is reported");
        assert_eq!(fate(holds, 9, "Secret", Ok(true)).await, "runs");
        assert_eq!(holds.deadline(), None);

        let after_a_restart = &mut Holds::default();
        assert_eq!(fate(after_a_restart, 0, "Secret", Ok(true)).await, "waits");
        assert_eq!(fate(after_a_restart, 9, "Secret", Ok(true)).await, "runs");
    }
}
