//! `onImmutable: Recreate`: deleting an object because no update can make it as rendered.

use std::cell::LazyCell;

use serde_json::Value;

use super::{
    awaited::Awaited,
    removal::{Deletion, Method, Removal, RemovalReason},
    remover::{Remover, Replacement, Why},
};
use crate::{
    definition::OnImmutable,
    model::{Detail, FieldError, FieldPath, Flaw, Kind, Object, Propagation, Step, items, names},
    plan::{
        carried::InHand,
        compare::{Change, Outcome, Unreachable, creation, drift},
        desire::{Intent, Templates, Wanted},
        history::History,
        observe::Owned,
        stored::marker::Tie,
        write::{Op, Target, Trial, Write},
    },
    program::Child,
};

pub fn recreate(remover: &mut Remover<'_, '_>, awaited: &Awaited<'_>, history: &History) {
    for compared in
        remover.comparison.objects.iter().filter(|compared| compared.child.on_immutable != OnImmutable::Fail)
    {
        if let (Outcome::Write(change), Some(Intent::Want(wanted))) =
            (&compared.outcome, compared.item.map(|item| &item.intent))
            && let immutable @ [_, ..] = &out_of_reach(&wanted.kind, change, history)[..]
        {
            let replacement = match awaited.read_by(compared.child) {
                Some(why) => Err(why.to_string()),
                None => replacement(remover, compared.child, wanted, change, immutable, history),
            };
            remover.found.replacements.insert(wanted.object.clone(), replacement.unwrap_or_else(Replacement::Declined));
        }
    }
}

/// The keys that lead to each field that no update can change. Apart from one that the server is known to keep in
/// silence, only its own validation can show that, by refusing the update.
fn out_of_reach(kind: &Kind, change: &Change, history: &History) -> Vec<Vec<String>> {
    let refusal = history.refusal(&change.write.target, &change.write.aim);
    match (&change.unreachable, refusal.map(|failure| &failure.detail)) {
        (Some(Unreachable { path, .. }), _) => vec![keys(path).map(str::to_owned).collect()],
        (None, Some(Detail::Fields(errors))) => immutable_fields(kind, errors),
        (None, _) => vec![],
    }
}

/// The keys that lead to each immutable field that the refusal is about.
fn immutable_fields(kind: &Kind, errors: &[FieldError]) -> Vec<Vec<String>> {
    let worded_so = errors.iter().filter(|error| error.flaw == Flaw::Immutable).map(|error| {
        // The server sometimes names a part of its own types, which the object does not have.
        let known = error.keys.iter().scan(&*kind.shape, |shape, key| {
            *shape = shape.field(key)?;
            Some(key.clone())
        });
        known.collect()
    });
    // A CRD's own rule can word its refusal any way it likes.
    let frozen = kind.frozen.iter().filter(|frozen| errors.iter().any(|error| overlap(frozen, &error.keys)));
    worded_so.chain(frozen.cloned()).collect()
}

/// Whether one place lies within the other. The server says `clusterIPs` of a change of `clusterIP`.
fn overlap(refused: &[String], keys: impl IntoIterator<Item: AsRef<str>>) -> bool {
    refused
        .iter()
        .zip(keys)
        .all(|(one, other)| one == "*" || one.trim_end_matches('s') == other.as_ref().trim_end_matches('s'))
}

fn keys(path: &FieldPath) -> impl Iterator<Item = &str> {
    path.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
}

/// The error says why the object is not replaced.
fn replacement(
    remover: &mut Remover<'_, '_>,
    child: &Child,
    wanted: &Wanted<'_>,
    change: &Change,
    immutable: &[Vec<String>],
    history: &History,
) -> Result<Replacement, String> {
    let (observer, subject) = (remover.templates.observer, remover.templates.observer.subject);
    let evidence = remover.evidence().map_err(|fault| Why::Unknown(fault).to_string())?;
    let owned =
        remover.templates.children.of_kind(&wanted.kind.name()).map_err(|fault| Why::Unknown(fault).to_string())?;
    let one = owned.find(&wanted.object).filter(|one| Some(&one.object) == change.write.target.live.as_ref());
    let one = one.ok_or("it is not this parent's yet")?;
    if let Some(fault) = &wanted.skipped {
        return Err(format!("it would lose a skipped item: {fault}"));
    }
    // No refusal backs this one, so the hash must.
    if change.unreachable.as_ref().is_some_and(|unreachable| !unreachable.is_whole_edit) {
        return Err("more than this field has changed; delete it to have it made anew".into());
    }
    let is_immutable = |path: &&FieldPath| immutable.iter().any(|refused| overlap(refused, keys(path)));
    if let Some(path) = change.drifted.iter().find(is_immutable) {
        return Err(format!("someone else has changed {path}"));
    }
    // Whether a null is sent hangs on the CRD's schema too, so it is no sign of an edit.
    let is_null = |path: &&FieldPath| {
        wanted.kind.custom && drift::differs_only_in_nulls(path.get(&wanted.body), path.get(&one.object))
    };
    let mut edited = change.edited.iter().filter(is_immutable).peekable();
    let has_any = edited.peek().is_some();
    let edited = edited.find(|path| !is_null(path));
    if has_any && edited.is_none() {
        return Err("only a null differs; delete it to have it made anew".into());
    }
    let edited = edited.filter(|_| has_template_changed(remover.templates, child, wanted, one));
    let reason = RemovalReason::ImmutableFieldChanged(edited.ok_or("no change of the template is at fault")?.clone());
    if observer.is_named_input(&wanted.object) {
        return Err(Why::IsInput.to_string());
    }
    let leftovers = LazyCell::new(|| remover.comparison.leftovers.iter().map(|one| &one.owned.reference).collect());
    if let Some(content) = remover.content(one, &leftovers) {
        return Err(Why::Holds(content).to_string());
    }

    let (create, target) = (creation(subject, child, wanted), change.write.target.clone());
    let trial = Write::new(target.clone(), Op::Trial(trial(&wanted.kind, &create, &one.object, change)));
    if !history.has_accepted(&trial.target, &trial.aim) {
        return Ok(Replacement::Try(trial));
    }
    let propagation = if child.on_immutable == OnImmutable::RecreateKeepingDependents {
        Propagation::Orphan
    } else {
        Propagation::Background
    };
    let in_hand = Box::new(InHand { child: child.id.clone(), old: one.object.clone(), create });
    let method = Method::Replace(Deletion::of(&one.object, propagation), in_hand);
    Ok(Replacement::Go(Removal::new(Target { paths: vec![], ..target }, method, reason, evidence)))
}

/// Whether the stored hash is of another body than the one that is rendered now, whatever its tie was then. Without a
/// hash the object was never written from this template, as after a change of `ownership`.
fn has_template_changed(templates: &Templates<'_, '_>, child: &Child, wanted: &Wanted<'_>, one: &Owned) -> bool {
    let Some(stored) = one.object.annotation(names::HASH) else { return false };
    let tied =
        |tie| wanted.tied(templates.observer.subject, child, (&one.marker.child, one.marker.item), tie, templates.run);
    // A hash that cannot be worked out proves no change.
    let is_stored = |tie| tied(tie).ok().is_none_or(|tied| tied.hash.matches(stored));
    let was_this_body = [Tie::Reference, Tie::Finalizer, Tie::Orphan].into_iter().any(is_stored);
    // The hash leaves a Secret's values out. One that we still own can differ only because the template's does.
    !was_this_body || wanted.kind.id.is_secret() && wanted.body["data"] != one.object["data"]
}

fn trial(kind: &Kind, create: &Write, live: &Object, change: &Change) -> Trial {
    let mut body = create.op.body().clone();
    FieldPath::keys(&["metadata", "resourceVersion"]).remove(&mut body);
    let held = if kind.id.is("", "Service") { allocations_held(&body, live) } else { vec![] };
    let without_allocations = (!held.is_empty()).then(|| {
        let mut body = body.clone();
        FieldPath::remove_all(held, &mut body);
        body
    });
    // A quota counts most kinds only by their number. Of these it also measures some fields.
    let measured: &[&str] = match (kind.id.group.as_str(), kind.id.kind.as_str()) {
        ("", "Pod") => &[
            "resources",
            "containers",
            "initContainers",
            "overhead",
            "priorityClassName",
            "activeDeadlineSeconds",
            "affinity",
        ],
        ("", "PersistentVolumeClaim") => &["resources", "storageClassName", "volumeAttributesClassName"],
        ("", "Service") => &["type", "ports", "allocateLoadBalancerNodePorts"],
        ("resource.k8s.io", _) => &["devices"],
        _ => &[],
    };
    let is_measured = |path: &FieldPath| {
        // Inside a container only its resources count.
        let in_container = keys(path).nth(1).is_some_and(|key| key.ends_with("ontainers")) && path.0.len() > 3;
        keys(path).nth(if in_container { 2 } else { 1 }).is_some_and(|key| measured.contains(&key))
    };
    Trial { body, without_allocations, has_same_usage: !change.edited.iter().chain(&change.drifted).any(is_measured) }
}

/// The places where a new Service asks for a node port or an address that the old one holds.
fn allocations_held(body: &Value, live: &Object) -> Vec<FieldPath> {
    let places = |service: &Value| {
        let ports = (0..items(&service["spec"]["ports"]).len())
            .map(|index| FieldPath::keys(&["spec", "ports"]).join(index).join("nodePort"));
        let others = ["healthCheckNodePort", "clusterIP", "clusterIPs"].map(|key| FieldPath::keys(&["spec", key]));
        ports.chain(others).filter_map(|path| Some((path.get(service)?.clone(), path))).collect::<Vec<_>>()
    };
    let held = places(live);
    places(body)
        .into_iter()
        .filter(|(value, _)| held.iter().any(|(theirs, _)| theirs == value))
        .map(|(_, path)| path)
        .collect()
}
