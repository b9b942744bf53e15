//! The status of `Reconciler` objects: how each is doing, and its last good version.
//!
//! That version is code that the engine will run, so it is kept where only the engine writes. It also goes with its object.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use super::Written;
use crate::{
    engine::{perform::write, retry, shared::Shared},
    model::{Failure, Kind, Object, names},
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
}

pub type Entries = BTreeMap<String, Entry>;

struct Writer<'a> {
    shared: &'a Shared,
    kind: &'a Kind,
    /// The answers to our own requests, until the watch has caught up with them.
    fresher: BTreeMap<String, Object>,
    /// The revision of a CRD from before [`LAST_GOOD`], under which the server drops that field.
    old_crd: Option<Option<String>>,
}

pub async fn keep(shared: &Shared, kind: &Kind, mut seen: watch::Receiver<Entries>) {
    let (mut reports, mut leading, mut kinds) =
        (shared.reports.subscribe(), shared.leading.subscribe(), shared.kinds.changed.subscribe());
    let (mut writer, mut failures) = (Writer { shared, kind, fresher: BTreeMap::new(), old_crd: None }, 0);
    loop {
        let entries = seen.borrow_and_update().clone();
        reports.mark_unchanged();
        let version = |object: &Object| object.resource_version().parse::<u64>().unwrap_or(0);
        writer
            .fresher
            .retain(|name, ours| entries.get(name).is_some_and(|entry| version(&entry.object) < version(ours)));
        writer.old_crd.take_if(|revision| *revision != shared.kinds.crd_revision(&kind.id));
        let mut failed = None;
        for (name, entry) in entries.iter().filter(|_| *leading.borrow() && shared.settings.shard.is_first()) {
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
        let was_dropped = current.as_ref().is_some_and(|current| current["status"][LAST_GOOD].is_null());
        if written.is_ok() && was_dropped && op.body()["status"][LAST_GOOD].is_string() {
            tracing::warn!("no last good version outlasts a restart until `evenkeel crd` is applied again");
            self.old_crd = Some(crd);
        }
        self.fresher.extend(current.map(|current| (name.to_owned(), current)));
        written.map(drop)
    }

    fn next_write(&self, entry: &Entry, live: &Object) -> Option<Op> {
        let (report, stored) = (self.shared.report(live.name()), live["status"][LAST_GOOD].as_str());
        let last_good = report.as_ref().and_then(|report| report.last_good.as_deref()).or(stored);
        let is_too_large = last_good.is_some_and(|spec| spec.len() > MAX_LAST_GOOD);
        let state = match (&entry.compiled, &report) {
            (Err(errors), _) => Err(Problem::new(Class::Stalled, Reason::InvalidDefinition, errors)),
            (Ok((program, suspects)), Some(report)) if report.digest == program.digest => {
                report.state.clone().map(|mut message| {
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
            (Ok(_), _) => return None,
        };
        let generation = entry.object.generation().filter(|generation| live.generation() == Some(*generation))?;
        // An older version must not stay in the place of one that is too large.
        let last_good = last_good.filter(|_| !is_too_large && self.old_crd.is_none());
        standalone::reconciler_status(live, generation, &state, last_good, jiff::Timestamp::now())
    }
}
