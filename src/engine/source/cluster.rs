//! Definitions from the cluster's `Reconciler` objects, whose status then tells how each is doing.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    core::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::Definitions;
use crate::{
    cluster,
    definition::{Level, schema},
    engine::{perform::write, retry, shared::Shared},
    model::{Failure, Kind, KindName, Object, names},
    plan::{self, Class, Problem, Reason, standalone},
    program::{self, Catalog, Program},
};

pub fn kind() -> Kind {
    Kind { namespaced: false, ..Kind::guessed(&KindName::new(names::API_VERSION, "Reconciler")) }
}

pub fn crd() -> Value {
    let kind = kind();
    let message = json!({"name": "Status", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource()},
        "spec": {
            "group": kind.id.group,
            "scope": "Cluster",
            "names": {"kind": kind.id.kind, "plural": kind.plural, "singular": "reconciler"},
            "versions": [{
                "name": kind.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Parent", "type": "string", "jsonPath": ".spec.parent.kind"},
                    program::ready_column(),
                    message,
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "Describes one operator: the kind to watch, the children to own, and how to compute status.",
                    "required": ["spec"],
                    "properties": {
                        "spec": schema::structural_spec(),
                        "status": {
                            "type": "object",
                            "description": "Whether the definition runs, and if not, why.",
                            // Without it, kstatus would call a definition that no engine has seen ready.
                            "default": {"observedGeneration": -1},
                            "properties": {
                                "observedGeneration": {"type": "integer", "format": "int64"},
                                "conditions": program::condition_list_schema(),
                            },
                        },
                    },
                }},
            }],
        },
    })
}

/// The program of a `Reconciler` object, or its errors with their field paths.
pub fn compile(object: &Object) -> Result<(Arc<Program>, String), String> {
    let document = json!({"apiVersion": names::API_VERSION, "kind": "Reconciler", "metadata": {"name": object.name()}, "spec": object["spec"]});
    let (program, findings) = Program::compile(&document, &Catalog::default());
    let of_level =
        |level: Level| plan::list(findings.iter().filter(|finding| finding.level == level).map(ToString::to_string));
    program.map(|program| (program, of_level(Level::Suspect))).ok_or_else(|| of_level(Level::Error))
}

#[derive(Clone)]
struct Entry {
    object: Object,
    compiled: Result<(Arc<Program>, String), String>,
}

type Entries = BTreeMap<String, Entry>;

pub async fn follow(shared: &Arc<Shared>, sink: &mpsc::UnboundedSender<Definitions>) {
    let (kind, mut changed, mut told) = (kind(), shared.kinds.changed.subscribe(), false);
    while !matches!(shared.kinds.resolve(&kind.id.preferred()).await, Ok(Some(_))) {
        if !std::mem::replace(&mut told, true) {
            tracing::warn!(
                "waiting for the Reconciler CRD: install it with `evenkeel crd | kubectl apply -f -`, or name some RULES"
            );
        }
        changed.changed().await.ok();
    }
    let (entries, seen) = watch::channel(Entries::new());
    tokio::join!(observe(shared, &kind, sink, &entries), keep_status(shared, &kind, seen));
}

async fn observe(
    shared: &Shared,
    kind: &Kind,
    sink: &mpsc::UnboundedSender<Definitions>,
    entries: &watch::Sender<Entries>,
) {
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(&kind.id.group, &kind.version, &kind.id.kind),
        &kind.plural,
    );
    let api = kube::Api::<DynamicObject>::all_with(shared.connection.api.watch_client(), &resource);
    let entry = |object: DynamicObject| {
        let object = Object::from(json!(object));
        let unchanged = entries
            .borrow()
            .get(object.name())
            .filter(|old| old.object["spec"] == object["spec"])
            .map(|old| old.compiled.clone());
        let compiled = unchanged.unwrap_or_else(|| {
            compile(&object).inspect_err(|error| {
                tracing::error!(
                    definition = object.name(),
                    error,
                    "invalid definition; its last good version keeps running"
                )
            })
        });
        (object.name().to_owned(), Entry { object, compiled })
    };
    let (mut listed, mut sent) = (Entries::new(), None);
    cluster::follow(api, watcher::Config::default(), &kind.resource(), &shared.connection.stats, |event| {
        match event {
            Ok(Event::Init) => return listed.clear(),
            Ok(Event::InitApply(object)) => return listed.extend([entry(object)]),
            Ok(Event::InitDone) => _ = entries.send_replace(std::mem::take(&mut listed)),
            Ok(Event::Apply(object)) => {
                let entry = entry(object);
                entries.send_modify(|entries| entries.extend([entry]));
            }
            Ok(Event::Delete(object)) => {
                entries.send_modify(|entries| _ = entries.remove(&object.metadata.name.unwrap_or_default()))
            }
            Err(_) => return,
        }
        let entries = entries.borrow();
        let definitions: Definitions = entries
            .iter()
            .map(|(name, entry)| (name.clone(), entry.compiled.clone().ok().map(|(program, _)| program)))
            .collect();
        let versions: Vec<_> = definitions
            .iter()
            .map(|(name, program)| (name.clone(), program.as_ref().map(|program| program.revision)))
            .collect();
        shared.metrics.source_errors.set(definitions.values().filter(|program| program.is_none()).count() as i64);
        if sent.replace(versions.clone()) != Some(versions) {
            sink.send(definitions).ok();
        }
    })
    .await;
}

async fn keep_status(shared: &Shared, kind: &Kind, mut seen: watch::Receiver<Entries>) {
    let (mut reports, mut leading) = (shared.reports.subscribe(), shared.leading.subscribe());
    // The answers to our own requests, until the watch has caught up with them.
    let (mut fresher, mut failures) = (BTreeMap::<String, Object>::new(), 0);
    loop {
        let entries = seen.borrow_and_update().clone();
        reports.mark_unchanged();
        let version = |object: &Object| object.resource_version().parse::<u64>().unwrap_or(0);
        fresher.retain(|name, ours| entries.get(name).is_some_and(|entry| version(&entry.object) < version(ours)));
        let mut failed = None;
        for (name, entry) in entries.iter().filter(|_| *leading.borrow() && shared.settings.shard.is_first()) {
            let live = fresher.get(name).unwrap_or(&entry.object).clone();
            if let Err(failure) = write_status(shared, kind, entry, &live, &mut fresher).await {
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
        }
    }
}

async fn write_status(
    shared: &Shared,
    kind: &Kind,
    entry: &Entry,
    live: &Object,
    fresher: &mut BTreeMap<String, Object>,
) -> Result<(), Failure> {
    let report = shared.reports.borrow().as_ref().and_then(|reports| reports.get(live.name()).cloned().flatten());
    let state = match (&entry.compiled, report) {
        (Err(errors), _) => Err(Problem::new(Class::Stalled, Reason::InvalidDefinition, errors)),
        (Ok((program, suspects)), Some(report)) if report.revision == program.revision => report
            .state
            .map(|message| if suspects.is_empty() { message } else { format!("{message}; but check {suspects}") }),
        (Ok(_), _) => return Ok(()),
    };
    let generation = entry.object.generation().filter(|generation| live.generation() == Some(*generation));
    let Some(op) = generation
        .and_then(|generation| standalone::reconciler_status(live, generation, &state, jiff::Timestamp::now()))
    else {
        return Ok(());
    };
    let (api, reference) = (&shared.connection.api, kind.object(None, live.name()));
    let written = write(api, kind, &reference, names::MANAGER, &op).await;
    let current = match &written {
        Ok(answer) => answer.as_ref().map(|answer| answer.object.clone()),
        Err(failure) if failure.needs_fresh_read() => api.get(kind, &reference).await?,
        Err(_) => None,
    };
    fresher.extend(current.map(|current| (live.name().to_owned(), current)));
    written.map(drop)
}
