//! What the engine puts on or beside the parent. These writes go before any that relies on them.

use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;

use crate::{
    model::{builtin, names},
    plan::{
        fields,
        observe::Observer,
        stored::memory::{self, Memory},
        subject::Subject,
        write::{Identity, Op, Target, Write},
    },
};

/// The write that makes the witness, if the parent needs one and has none. Once it is made, it goes into the memory.
///
/// Children that must outlast `beforeDelete` have no owner reference. But the removal of those references is the only
/// lasting sign of `--cascade=orphan`, so an empty Lease has one in their place. It is not watched, so it is looked for
/// again after a restart and after a change of the parent.
pub fn witness(observer: &Observer<'_>, memory: &mut Memory, is_at_rest: bool) -> Option<Write> {
    let (subject, parent) = (observer.subject, &observer.subject.parent);
    // A parent read from a file has no uid.
    if !subject.program.has_before_delete() || parent.uid().is_empty() {
        return None;
    }
    let (kind, slug) = (builtin::of::<Lease>(), &subject.program.slug);
    let lease = kind.object(parent.namespace().or(Some(subject.setup.namespace)), &slug.witness(parent.uid()));
    let remembered = memory.witness(subject).map(|witness| kind.object(lease.namespace.as_deref(), &witness.name));
    if remembered.is_some_and(|witness| is_at_rest || !observer.is_certainly_absent(&kind, &witness)) {
        return None;
    }
    if observer.has_met(&kind, &lease) {
        (memory.witness, memory.witness_of) = (Some(lease), None);
        return None;
    }
    let mut body = fields::skeleton(&kind, &lease);
    body["metadata"]["labels"] = json!({names::DEFINITION_LABEL: slug.as_str()});
    body["metadata"]["ownerReferences"] = json!([subject.owner_reference()]);
    let target = Target { identity: Identity::Engine, ..subject.child_target(&kind, &lease, None) };
    // One that is made after the references were stripped would hide that they were.
    Some(Write::new(target, Op::Post(body)).with_fresh_parent(true))
}

/// The write that takes the definition's finalizer off the parent, and those of the names that it has taken over.
pub fn without_finalizers(observer: &Observer<'_>) -> Option<Op> {
    let (program, parent) = (observer.subject.program, &observer.subject.parent);
    let previous = program.previous_names.iter().filter(|previous| parent.has_finalizer(&previous.slug.finalizer()));
    let inherited = previous.filter(|previous| observer.bar_to(previous).is_none()).map(|previous| &previous.slug);
    let ours: Vec<_> = inherited.chain([&program.slug]).map(names::Slug::finalizer).collect();
    let others: Vec<_> = parent.finalizers().filter(|one| ours.iter().all(|name| name != one)).collect();
    (others.len() < parent.finalizers().count()).then(|| Op::amend(parent, json!({"finalizers": others})))
}

/// The write that puts the finalizer and the memory on the parent, if they differ.
pub fn on_parent(subject: &Subject<'_>, remembered: &Memory, memory: &Memory, needs_finalizer: bool) -> Option<Op> {
    let (parent, slug, mut metadata) = (&subject.parent, &subject.program.slug, json!({}));
    // What stands in for a parent is never deleted.
    if needs_finalizer
        && subject.program.has_parent()
        && !parent.has_finalizer(&slug.finalizer())
        && !parent.is_terminating()
    {
        metadata["finalizers"] = parent.finalizers().chain([slug.finalizer().as_str()]).collect();
    }
    if memory != remembered {
        metadata["annotations"] = json!({slug.memory_annotation(): memory.text(memory::room(subject))});
    }
    (metadata != json!({})).then(|| Op::amend(parent, metadata))
}
