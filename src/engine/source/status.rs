//! The status of `Reconciler` objects: how each is doing, and its last good version.
//!
//! That version is code that the engine will run, so it is kept where only the engine writes. It also goes with its object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Written,
    custody::{HOLDER, Holder, Stance},
};
use crate::{
    engine::{
        approvals::Pending,
        perform::write,
        retry,
        shared::{Outlook, Report, Shared},
        standing::Standing,
    },
    model::{Digest, Failure, Kind, Object, names},
    plan::{
        Class, Op, Problem, Reason,
        standalone::{self, LAST_GOOD},
    },
    program::Program,
};

/// With a larger copy in its status, the object might leave no room for the next edit.
const MAX_LAST_GOOD: usize = 256 << 10;

#[derive(Clone)]
pub struct Entry {
    pub object: Object,
    /// With its suspects, or its errors.
    pub compiled: Result<(Arc<Program>, String), String>,
    pub written: Written,
    /// It may be half of an edit, so it does not run yet, and nothing is said of it.
    pub is_held: bool,
}

pub type Entries = BTreeMap<String, Entry>;

struct Writer<'a> {
    shared: &'a Shared,
    kind: &'a Kind,
    /// The answers to our own requests, until the watch has caught up with them.
    fresher: BTreeMap<String, Object>,
    old_crd: Option<OldCrd>,
}

/// A CRD from an earlier release. Sending a field that it does not know would be a write without end.
struct OldCrd {
    revision: Option<String>,
    /// The fields of the status that the server has dropped.
    drops: BTreeSet<String>,
}

pub async fn keep(shared: &Shared, kind: &Kind, mut seen: watch::Receiver<Entries>) {
    let (mut reports, mut leading, mut kinds) =
        (shared.reports.subscribe(), shared.leading.subscribe(), shared.kinds.changed.subscribe());
    let mut outlooks = shared.outlooks.subscribe();
    let (mut writer, mut failures) = (Writer { shared, kind, fresher: BTreeMap::new(), old_crd: None }, 0);
    loop {
        let entries = seen.borrow_and_update().clone();
        reports.mark_unchanged();
        outlooks.mark_unchanged();
        let version = |object: &Object| object.resource_version().parse::<u64>().unwrap_or(0);
        writer
            .fresher
            .retain(|name, ours| entries.get(name).is_some_and(|entry| version(&entry.object) < version(ours)));
        writer.old_crd.take_if(|crd| crd.revision != shared.kinds.crd_revision(&kind.id));
        let (mut failed, is_in_charge) = (None, || *leading.borrow() && shared.settings.shard.is_first());
        for (name, entry) in entries.iter().filter(|(_, entry)| is_in_charge() && !entry.is_held) {
            if let Err(failure) = writer.write(entry).await {
                if failure.needs_a_person() {
                    tracing::warn!(definition = name, error = %failure, "cannot write the Reconciler's status");
                }
                failed = Some(failure);
            }
        }
        failures = if failed.is_some() { failures + 1 } else { 0 };
        if let Some(failure) = failed {
            tokio::time::sleep(retry::delay(&failure, failures)).await;
            continue;
        }
        tokio::select! {
            _ = seen.changed() => {}
            _ = reports.changed() => {}
            _ = outlooks.changed() => {}
            _ = leading.changed() => {}
            _ = kinds.changed(), if writer.old_crd.is_some() => {}
        }
    }
}

impl Writer<'_> {
    async fn write(&mut self, entry: &Entry) -> Result<(), Failure> {
        let (shared, name) = (self.shared, entry.object.name());
        let Some(op) = self.next_write(entry, self.fresher.get(name).unwrap_or(&entry.object)) else { return Ok(()) };
        let (api, reference) = (&shared.connection.api, self.kind.object(None, name));
        let crd = shared.kinds.crd_revision(&self.kind.id);
        let written = write(api, self.kind, &reference, names::MANAGER, &op).await;
        let current = match &written {
            Ok(answer) => answer.as_ref().map(|answer| answer.object.clone()),
            Err(failure) if failure.needs_fresh_read() => api.get(self.kind, &reference).await?,
            Err(_) => None,
        };
        if let Some(stored) = current.as_ref().filter(|_| written.is_ok()) {
            self.note_dropped(crd, &op.body()["status"], &stored["status"]);
        }
        self.fresher.extend(current.map(|current| (name.to_owned(), current)));
        written.map(drop)
    }

    fn note_dropped(&mut self, revision: Option<String>, sent: &Value, stored: &Value) {
        let sent = sent.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let dropped: Vec<_> = sent.map(|(field, _)| field.clone()).filter(|field| stored[field].is_null()).collect();
        if dropped.is_empty() {
            return;
        }
        let fields = dropped.join(", ");
        tracing::warn!(fields, "a Reconciler's status cannot hold these until `evenkeel crd` is applied again");
        self.old_crd.get_or_insert(OldCrd { revision, drops: BTreeSet::new() }).drops.extend(dropped);
    }

    fn next_write(&self, entry: &Entry, live: &Object) -> Option<Op> {
        let generation = entry.object.generation().filter(|generation| live.generation() == Some(*generation))?;
        let (class, namespace) = (self.shared.settings.class.clone(), self.shared.connection.namespace().to_owned());
        // A fresh read may show, before the watch does, that another class has taken it.
        if [entry.written.stance, Stance::towards(live, entry.compiled.is_ok(), &class, &namespace)]
            != [Stance::Runs; 2]
        {
            return None;
        }
        let (report, outlook) =
            (self.shared.report(live.name()), self.shared.outlooks.borrow().get(live.name()).cloned());
        let stored = &live["status"];
        let last_good = report.as_ref().and_then(|report| report.last_good.as_deref()).or(stored[LAST_GOOD].as_str());
        let is_too_large = last_good.is_some_and(|spec| spec.len() > MAX_LAST_GOOD);
        let state = match &entry.compiled {
            Err(errors) => Err(Problem::new(Class::Stalled, Reason::InvalidDefinition, errors)),
            Ok((program, suspects)) => {
                state_of(program.digest, report.as_ref()?, outlook.as_ref())?.map(|mut message| {
                    if !suspects.is_empty() {
                        message += &format!("; but check {suspects}");
                    }
                    if is_too_large {
                        message +=
                            &format!("; but over {} KiB, it is not kept as the last good version", MAX_LAST_GOOD >> 10);
                    }
                    message
                })
            }
        };
        let mut standing = standing(outlook, stored);
        standing.result = standing
            .result
            .or_else(|| stored["result"].as_object().filter(|_| live["spec"]["parent"].is_null()).cloned());
        // The outlook learns of it a moment later, and a restart must not take it out meanwhile.
        if let Some(Pending { hash, change }) = report.as_ref().and_then(|report| report.pending.clone()) {
            (standing.pending_approval, standing.pending_change) = (Some(hash.to_string()), Some(change));
        }
        let Value::Object(mut fields) = json!(standing) else { return None };
        fields.insert(HOLDER.to_owned(), json!(Holder { class, namespace, stopped: false }));
        // An older version must not stay in the place of one that is too large.
        fields.extend(last_good.filter(|_| !is_too_large).map(|spec| (LAST_GOOD.to_owned(), spec.into())));
        fields.retain(|field, _| self.old_crd.as_ref().is_none_or(|crd| !crd.drops.contains(field)));
        standalone::reconciler_status(live, generation, &state, fields, jiff::Timestamp::now())
    }
}

/// How the version with this digest is doing, once that is known. A version that runs may still have to be rolled out.
fn state_of(digest: Digest, report: &Report, outlook: Option<&Outlook>) -> Option<Result<String, Problem>> {
    match (report.digest == digest).then(|| report.state.clone())? {
        Err(problem) => Some(Err(problem)),
        Ok(message) => {
            Some(outlook.filter(|outlook| outlook.digest == digest)?.problem.clone().map_or(Ok(message), Err))
        }
    }
}

/// What this process does not know yet stays as it is stored, so that a restart writes nothing.
fn standing(outlook: Option<Outlook>, status: &Value) -> Standing {
    let stored = Standing::deserialize(status).unwrap_or_default();
    match outlook {
        Some(Outlook { standing, .. }) => Standing { parents: standing.parents.or(stored.parents), ..standing },
        None => stored,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_ready_only_once_its_report_and_its_outlook_agree() {
        let (old, new) = (Digest::of(&"old"), Digest::of(&"new"));
        let problem = |reason| Problem::new(Class::Blocked, reason, "");
        let (runs, waits, rolls) =
            (Ok("runs".to_owned()), problem(Reason::WaitingForCrds), problem(Reason::RollingOut));
        for (reported, state, outlook, expected) in [
            (new, runs.clone(), Some((new, None)), Some(runs.clone())),
            (new, runs.clone(), Some((new, Some(rolls.clone()))), Some(Err(rolls.clone()))),
            (new, runs.clone(), Some((old, None)), None),
            (new, runs.clone(), Some((old, Some(rolls.clone()))), None),
            (new, runs.clone(), None, None),
            (old, runs.clone(), Some((new, None)), None),
            (new, Err(waits.clone()), Some((new, Some(rolls.clone()))), Some(Err(waits.clone()))),
            (new, Err(waits.clone()), None, Some(Err(waits.clone()))),
        ] {
            let report = Report { digest: reported, state, last_good: None, pending: None };
            let outlook = outlook.map(|(digest, problem)| Outlook { digest, problem, ..Outlook::default() });
            assert_eq!(state_of(new, &report, outlook.as_ref()), expected, "{report:?} {outlook:?}");
        }
    }

    #[test]
    fn only_what_is_not_known_yet_is_taken_from_the_stored_status() {
        let stored = json!({"conditions": [], "parents": {"total": 7}, "pendingApproval": "abc"});
        let total_and_approval = |outlook| {
            let standing = standing(outlook, &stored);
            (standing.parents.unwrap().total, standing.pending_approval.is_some())
        };
        let mut counted = Outlook::default();
        counted.standing.parents = Some(Default::default());
        assert_eq!(
            [None, Some(Outlook::default()), Some(counted)].map(total_and_approval),
            [(7, true), (7, false), (0, false)]
        );
    }
}
