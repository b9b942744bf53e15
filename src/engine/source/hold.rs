//! Keeps the engine from running half of an edit.
//!
//! To move an entry between a library and a definition takes two writes, which arrive through two watches. Taken alone,
//! one of them would prune the entry's objects.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    Written, caution, custody, libraries,
    status::{Entries, Entry},
};
use crate::model::Object;

/// How long a linked spec must stay the same.
const FOR_OTHER_HALF: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Holds {
    /// Each definition as it was last let through.
    taken: BTreeMap<String, Written>,
    /// The newer versions that wait, each with the time of the next look.
    waiting: BTreeMap<String, (Written, Instant)>,
}

impl Holds {
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.values().map(|(_, due)| *due).min()
    }

    /// The versions that count.
    pub fn taken(&self) -> impl Iterator<Item = &Written> {
        self.taken.values()
    }

    /// What to run, given the newest versions. `is_current` asks the server, since one watch may be behind the other.
    pub async fn sift<F>(&mut self, mut newest: Entries, is_current: impl Fn(Entry) -> F) -> Entries
    where
        F: Future<Output = bool>,
    {
        self.taken.retain(|name, _| newest.contains_key(name));
        let mut waited = std::mem::take(&mut self.waiting);
        for (name, entry) in &mut newest {
            let (taken, later) = (self.taken.get(name), Instant::now() + FOR_OTHER_HALF);
            let due = match waited.remove(name).filter(|(version, _)| version.is_like(&entry.written)) {
                _ if !may_be_half(&entry.object, &entry.written, taken) => None,
                None => Some(later),
                Some((_, due)) if Instant::now() < due => Some(due),
                // An invalid version removes nothing.
                Some(_) if entry.written.program.is_none() || is_current(entry.clone()).await => None,
                Some(_) => Some(Instant::now() + FOR_OTHER_HALF),
            };
            if let Some(due) = due {
                self.waiting.insert(name.clone(), (entry.written.clone(), due));
                (entry.written, entry.is_held) = (meanwhile(&entry.written, taken), true);
            } else {
                self.taken.insert(name.clone(), entry.written.clone());
            }
        }
        newest
    }
}

fn may_be_half(object: &Object, newest: &Written, taken: Option<&Written>) -> bool {
    let ran_last = || {
        let spec = newest.last_good.as_ref().and_then(|spec| serde_json::from_str::<Value>(spec).ok());
        spec.is_some_and(|spec| spec == *newest.spec)
    };
    libraries::are_used_by(object)
        && taken.map_or_else(|| custody::has_run(object) && !ran_last(), |taken| !taken.is_like(newest))
}

/// The earlier version goes on. If the newest would keep more, it goes on as it does for one that cannot run.
fn meanwhile(newest: &Written, taken: Option<&Written>) -> Written {
    let keeps_as_much = |taken: &&Written| {
        caution::with_caution_of(&taken.spec, &newest.spec) == *taken.spec
            && !caution::adds_before_delete(&taken.spec, &newest.spec)
    };
    match taken.filter(keeps_as_much) {
        Some(taken) => Written { spec: taken.spec.clone(), program: taken.program.clone(), ..newest.clone() },
        None => Written { program: None, ..newest.clone() },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::source::compile;

    fn spec(ids: &[&str], on_delete: &str) -> Value {
        let entry = |id: &&str| {
            let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": id}});
            json!({"id": id, "onDelete": on_delete, "object": object})
        };
        json!({"parent": {"apiVersion": "v1", "kind": "ConfigMap"}, "children": Vec::from_iter(ids.iter().map(entry))})
    }

    /// After so many seconds, the number of entries that run, or `None` if only the last good version does.
    async fn runs(holds: &mut Holds, seconds: u64, linked: &Value, is_current: bool) -> Option<usize> {
        let last_good = spec(&["a", "b"], "Delete").to_string();
        let object = json!({"spec": {"libraries": ["l"]}, "status": {"lastGoodSpec": last_good}});
        let written = Written {
            program: compile("d", linked),
            spec: linked.clone().into(),
            last_good: Some(last_good.into()),
            ..Written::default()
        };
        let entry = Entry { object: object.into(), compiled: Err(String::new()), written, is_held: false };
        holds.waiting.values_mut().for_each(|(_, due)| *due -= Duration::from_secs(seconds));
        let entries = holds.sift([("d".to_owned(), entry)].into(), |_| async { is_current }).await;
        entries["d"].written.program.as_ref().map(|program| program.children.len())
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_version_runs_once_it_has_stood_still_and_the_server_shows_it() {
        let [half, both, three] = [&["a"][..], &["a", "b"], &["a", "b", "c"]].map(|ids| spec(ids, "Delete"));
        let holds = &mut Holds::default();
        assert_eq!(runs(holds, 0, &both, false).await, Some(2));
        assert_eq!(runs(holds, 0, &three, true).await, Some(2));
        // Each new version starts the wait again.
        assert_eq!(runs(holds, 9, &half, true).await, Some(2));
        assert_eq!(runs(holds, 9, &half, false).await, Some(2));
        assert_eq!(runs(holds, 9, &half, true).await, Some(1));
        assert_eq!(holds.deadline(), None);
        assert_eq!(runs(holds, 0, &spec(&["a"], "Orphan"), true).await, None);

        let after_a_restart = &mut Holds::default();
        assert_eq!(runs(after_a_restart, 0, &half, true).await, None);
        assert_eq!(runs(after_a_restart, 9, &half, true).await, Some(1));
    }
}
