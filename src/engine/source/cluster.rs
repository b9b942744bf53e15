//! Definitions from the cluster's `Reconciler` objects, whose status then tells how each is doing.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::{
    Definitions, Stance, Written, custody, handover,
    hold::Holds,
    libraries::{self, Shelf},
    mirror::{self, Mirror},
    status::{self, Entries, Entry},
};
use crate::{
    cluster::Api,
    definition::Level,
    engine::{retry, shared::Shared},
    model::{Cause, Doubt, Failure, Kind, KindName, Object, Seen, Selector, names},
    plan::{self, standalone::LAST_GOOD},
    program::{Libraries, Program},
};

/// How long the first list of libraries may take, before the definitions that use one are reported as held up.
const FOR_LIBRARIES: Duration = Duration::from_secs(10);
/// How long a request may take that confirms an edit. The other definitions' edits wait for it.
const FOR_CONFIRMATION: Duration = Duration::from_secs(5);

pub fn kind() -> Kind {
    Kind { namespaced: false, ..Kind::guessed(&KindName::new(names::API_VERSION, "Reconciler")) }
}

/// The linked spec of a `Reconciler` object, and its program with its suspects, or its errors with their field paths.
pub fn compile(object: &Object, libraries: &Libraries) -> (Value, Result<(Arc<Program>, String), String>) {
    let (spec, program, findings) = super::link(object.name(), &object["spec"], libraries);
    // To count as invalid keeps it from moving too, should it have lost its class with the rest.
    if let Some(loss) = program.as_ref().and_then(|program| program.loss_since(|| last_good(object))) {
        return (spec, Err(loss));
    }
    let of_level =
        |level: Level| plan::list(findings.iter().filter(|finding| finding.level == level).map(ToString::to_string));
    (spec, program.map(|program| (program, of_level(Level::Suspect))).ok_or_else(|| of_level(Level::Error)))
}

/// The version that ran last, as the status has it.
pub fn last_good(object: &Object) -> Option<Arc<Program>> {
    super::compile(object.name(), &serde_json::from_str(object["status"][LAST_GOOD].as_str()?).ok()?)
}

pub async fn follow(shared: &Arc<Shared>, sink: &mpsc::UnboundedSender<Definitions>) {
    let kind = kind();
    let until = |holds| mirror::until(shared, &kind, holds);
    loop {
        if !matches!(shared.kinds.resolve(&kind.id.preferred()).await, Ok(Some(_))) {
            tracing::warn!(
                "waiting for the Reconciler CRD: install it with `evenkeel crd | kubectl apply -f -`, or name some RULES"
            );
            until(|seen| !matches!(seen, Seen::Unknown(_))).await;
        }
        if shared.kinds.get(&kind.id.preferred(), None) == Seen::Absent {
            // Any that there were have gone with their CRD.
            shared.metrics.source_errors.set(0);
            sink.send(Definitions::new()).ok();
            until(|seen| matches!(seen, Seen::Present(_))).await;
        }
        let (entries, seen) = watch::channel(Entries::new());
        tokio::select! {
            () = observe(shared, &kind, sink, &entries) => {}
            () = handover::keep(shared, &kind, seen.clone()) => {}
            () = status::keep(shared, &kind, seen) => {}
            () = until(|seen| *seen == Seen::Absent) => {}
        }
    }
}

async fn observe(
    shared: &Shared,
    kind: &Kind,
    sink: &mpsc::UnboundedSender<Definitions>,
    entries: &watch::Sender<Entries>,
) {
    let (objects, library_objects) = (watch::Sender::new(Err(Doubt::Pending)), watch::Sender::new(Err(Doubt::Pending)));
    let follow_libraries = async {
        // An engine whose definitions use none needs neither their CRD nor the right to read them.
        let uses_any = |objects: &Mirror| objects.iter().flat_map(|all| all.values()).any(libraries::are_used_by);
        objects.subscribe().wait_for(uses_any).await.ok();
        libraries::follow(shared, &library_objects).await;
    };
    let compiler = Compiler {
        shared,
        entries,
        objects: objects.subscribe(),
        library_objects: library_objects.subscribe(),
        shelf: Shelf::default(),
        newest: Entries::new(),
        holds: Holds::default(),
    };
    tokio::join!(mirror::keep(shared, kind, &objects), follow_libraries, compiler.run(sink));
}

/// Makes definitions of the objects, each time that those or the libraries change.
struct Compiler<'a> {
    shared: &'a Shared,
    entries: &'a watch::Sender<Entries>,
    objects: watch::Receiver<Mirror>,
    library_objects: watch::Receiver<Mirror>,
    shelf: Shelf,
    newest: Entries,
    holds: Holds,
}

impl Compiler<'_> {
    async fn run(mut self, sink: &mpsc::UnboundedSender<Definitions>) {
        let mut sent = None;
        loop {
            tokio::select! {
                _ = self.objects.changed() => {}
                _ = self.library_objects.changed() => {}
                () = retry::sleep_until(self.holds.deadline()) => {}
            }
            self.await_libraries().await;
            let Ok(objects) = self.objects.borrow_and_update().clone() else { continue };
            let has_new_libraries = self.shelf.catch_up(&self.library_objects.borrow_and_update());
            self.newest =
                objects.into_iter().map(|(name, object)| (name, self.entry(object, has_new_libraries))).collect();
            let api = self.shared.connection.api.within(FOR_CONFIRMATION);
            let entries = self.holds.sift(self.newest.clone(), |entry| is_current(api.clone(), entry)).await;
            let definitions: Definitions =
                entries.iter().map(|(name, entry)| (name.clone(), entry.written.clone())).collect();
            self.entries.send_replace(entries);
            let versions: Vec<_> = definitions
                .iter()
                .map(|(name, written)| (name.clone(), written.digest(), written.approval, written.stance))
                .collect();
            let errors = self.holds.taken().filter(|it| it.program.is_none() && it.stance == Stance::Runs);
            self.shared.metrics.source_errors.set(errors.count() as i64);
            if sent.replace(versions.clone()) != Some(versions) {
                sink.send(definitions).ok();
            }
        }
    }

    /// Waits for the first list of libraries, if a new spec uses any.
    async fn await_libraries(&mut self) {
        let is_new =
            |object: &&Object| self.newest.get(object.name()).is_none_or(|old| old.object["spec"] != object["spec"]);
        if self.objects.borrow().iter().flat_map(|all| all.values()).filter(is_new).any(libraries::are_used_by) {
            let is_answered = |mirror: &Mirror| match mirror {
                Err(Doubt::Failed(failure)) => failure.cause == Cause::Forbidden,
                other => other.is_ok(),
            };
            _ = tokio::time::timeout(FOR_LIBRARIES, self.library_objects.wait_for(is_answered)).await;
        }
    }

    fn entry(&self, object: Object, has_new_libraries: bool) -> Entry {
        let (shared, old) = (self.shared, self.newest.get(object.name()));
        let uses_libraries = libraries::are_used_by(&object);
        let (spec, compiled) = match (old, &self.shelf.libraries) {
            (Some(old), _) if old.object["spec"] == object["spec"] && !(uses_libraries && has_new_libraries) => {
                (old.written.spec.clone(), old.compiled.clone())
            }
            (_, Err(doubt)) if uses_libraries => {
                let why = if let Doubt::Failed(failure) = doubt { failure.to_string() } else { "no answer".into() };
                (Arc::new(object["spec"].clone()), Err(libraries::unreadable(why)))
            }
            (_, libraries) => {
                let (spec, compiled) = compile(&object, libraries.as_ref().unwrap_or(&Libraries::default()));
                (Arc::new(spec), compiled)
            }
        };
        let stance = Stance::towards(&object, compiled.is_ok(), &shared.settings.class, shared.connection.namespace());
        let is_news = |error: &&String| {
            old.is_none_or(|old| old.object["spec"] != object["spec"] || old.compiled.as_ref().err() != Some(error))
        };
        if let Some(error) =
            compiled.as_ref().err().filter(is_news).filter(|_| !matches!(stance, Stance::Foreign { .. }))
        {
            let outcome = if custody::has_run(&object) { "; its last good version keeps running" } else { "" };
            tracing::error!(definition = object.name(), error, "invalid definition{outcome}");
        }
        let program = compiled.as_ref().ok().map(|(program, _)| program.clone());
        let (last_good, approval) = (object["status"][LAST_GOOD].as_str().map(Arc::from), super::approval(&object));
        Entry { object, compiled, written: Written { spec, program, last_good, approval, stance }, is_held: false }
    }
}

/// Whether the definition and the libraries, as the server has them now, link to the same spec.
async fn is_current(api: Api, entry: Entry) -> Result<bool, Failure> {
    let Some(object) = api.get(&kind(), &entry.object.reference()).await? else { return Ok(false) };
    let listed = api.list(&libraries::kind(), None, &Selector::default(), |_| true).await?;
    Ok(compile(&object, &libraries::read(&listed)).0 == *entry.written.spec)
}
