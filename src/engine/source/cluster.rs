//! Definitions from the cluster's `Reconciler` objects, whose status then tells how each is doing.

use std::sync::Arc;

use kube::{
    core::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::{
    Definitions, Stance, Written, handover,
    status::{self, Entries, Entry},
};
use crate::{
    cluster,
    definition::Level,
    engine::shared::Shared,
    model::{Kind, KindName, Object, Seen, names},
    plan::{self, standalone::LAST_GOOD},
    program::Program,
};

pub fn kind() -> Kind {
    Kind { namespaced: false, ..Kind::guessed(&KindName::new(names::API_VERSION, "Reconciler")) }
}

/// The program of a `Reconciler` object, or its errors with their field paths.
pub fn compile(object: &Object) -> Result<(Arc<Program>, String), String> {
    let (program, findings) = super::compile(object.name(), &object["spec"]);
    let of_level =
        |level: Level| plan::list(findings.iter().filter(|finding| finding.level == level).map(ToString::to_string));
    program.map(|program| (program, of_level(Level::Suspect))).ok_or_else(|| of_level(Level::Error))
}

pub async fn follow(shared: &Arc<Shared>, sink: &mpsc::UnboundedSender<Definitions>) {
    let kind = kind();
    let until = async |holds: fn(&Seen<Arc<Kind>>) -> bool| {
        let mut changed = shared.kinds.changed.subscribe();
        changed.wait_for(|()| holds(&shared.kinds.get(&kind.id.preferred(), None))).await.ok();
    };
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
            .map(|old| (old.compiled.clone(), old.written.spec.clone()));
        let is_new = unchanged.is_none();
        let (compiled, spec) = unchanged.unwrap_or_else(|| (compile(&object), Arc::new(object["spec"].clone())));
        let stance = Stance::towards(&object, compiled.is_ok(), &shared.settings.class, shared.connection.namespace());
        if let Some(error) = compiled.as_ref().err().filter(|_| is_new && !matches!(stance, Stance::Foreign { .. })) {
            tracing::error!(
                definition = object.name(),
                error,
                "invalid definition; its last good version keeps running"
            );
        }
        let program = compiled.as_ref().ok().map(|(program, _)| program.clone());
        let (last_good, approval) = (object["status"][LAST_GOOD].as_str().map(Arc::from), super::approval(&object));
        let written = Written { spec, program, last_good, approval, stance };
        (object.name().to_owned(), Entry { object, compiled, written })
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
        let definitions: Definitions =
            entries.iter().map(|(name, entry)| (name.clone(), entry.written.clone())).collect();
        let versions: Vec<_> = definitions
            .iter()
            .map(|(name, written)| (name.clone(), written.digest(), written.approval, written.stance))
            .collect();
        shared
            .metrics
            .source_errors
            .set(definitions.values().filter(|it| it.program.is_none() && it.stance == Stance::Runs).count() as i64);
        if sent.replace(versions.clone()) != Some(versions) {
            sink.send(definitions).ok();
        }
    })
    .await;
}
