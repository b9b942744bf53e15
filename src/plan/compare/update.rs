//! The apply that makes a live object as rendered.

use serde_json::{Map, Value};

use super::{
    drift::{self, Difference, Drift},
    ignore::Ignored,
    outcome::{Change, of_fault},
    suspects,
};
use crate::{
    model::{Digest, FieldPath, Object, ObjectRef, names},
    plan::{
        desire::{Templates, Wanted},
        fields::{self, Owners},
        observe::Observer,
        problem::{Problem, Reason},
        stored::undo,
        write::{Op, Target, Write},
    },
    program::Child,
};

/// How an object's fields are written and recognised.
pub struct Writer<'a> {
    pub manager: &'a str,
    pub hash_annotation: &'a str,
    pub is_patch: bool,
}

/// Copies the engine's labels and marker, where `from` has them.
pub fn copy_stamp(from: &Value, to: &mut Value) {
    let labels = [names::DEFINITION_LABEL, names::PARENT_LABEL, names::BUCKET_LABEL].map(|key| ("labels", key));
    for (map, key) in labels.into_iter().chain([("annotations", names::OWNER)]) {
        if let Some(value) = from["metadata"][map].get(key) {
            to["metadata"][map][key] = value.clone();
        }
    }
}

/// The change, if one is needed, and the object as it should then be.
pub fn change(
    templates: &Templates<'_, '_>,
    child: &Child,
    wanted: &Wanted<'_>,
    live: &Object,
    writer: &Writer<'_>,
) -> (Result<Option<Change>, Problem>, Object) {
    let (observer, owners) = (templates.observer, Owners::of_apply(live, writer.manager));
    let active: Vec<_> = wanted.ignore.iter().filter(|rule| rule.active).map(|rule| rule.path).collect();
    let ignored = match Ignored::find(&active, &wanted.body, live, &owners, templates.run) {
        Ok(ignored) => ignored,
        Err(fault) => return (Err(of_fault(child, &fault)), live.clone()),
    };
    // A wildcard may reach the engine's own labels.
    let stamped = |mut body: Value| {
        copy_stamp(&wanted.body, &mut body);
        body
    };
    let desired = if active.is_empty() { wanted.body.clone() } else { stamped(ignored.merged()).into() };
    let stored = live.annotation(writer.hash_annotation);
    // The marker is also written without the hash, when a child becomes an orphan.
    let changed = stored.is_none_or(|stored| !wanted.hash.matches(stored))
        || !writer.is_patch
            && live.annotation(names::OWNER) != wanted.body.annotation(names::OWNER)
            && owns_marker(&owners);
    let differences =
        Drift { kind: &wanted.kind, by_value: changed, ignored: &ignored.places() }.run(&desired, live, &owners);
    if !changed && differences.is_empty() {
        return (Ok(None), desired);
    }
    if let Some(problem) = taken_by_another(observer, &wanted.object, &differences, writer.manager) {
        return (Err(problem), desired);
    }
    let (mut body, mut digest) = (stamped(ignored.body()), wanted.digest);
    if wanted.kind.custom && drop_emptied_maps(&mut body, &owners) {
        digest = Digest::of(&digest);
    }
    let hash_path = FieldPath::keys(&["metadata", "annotations", writer.hash_annotation]);
    hash_path.set(&mut body, wanted.hash.text().into());
    let mut dropped = fields::withdrawn_by(live, writer.manager, &body);
    dropped.retain(|path| !writer.is_patch || !undo::records(writer.manager).contains(path));
    let places = |is_taken: bool| {
        let chosen = differences.iter().filter(move |difference| difference.is_taken == is_taken);
        chosen.map(|difference| drift::narrow(difference, &desired)).collect::<Vec<_>>()
    };
    let (edited, drifted) = ([places(false), dropped].concat(), places(true));
    let paths =
        Some([&drifted[..], &edited].concat()).filter(|paths| !paths.is_empty()).unwrap_or_else(|| vec![hash_path]);
    let found: Vec<_> = differences.iter().map(|difference| &difference.found).collect();
    let target = observer.subject.child_target(&wanted.kind, &wanted.object, Some(live));
    let write = Write::new(Target { manager: writer.manager.to_owned(), ..target }, Op::apply(body, live));
    // Without its hash, the object was either never ours or had our annotation stripped.
    let rivals = (!changed || stored.is_none()).then(|| drift::rivals(&differences));
    let write = write.aiming_at(digest, paths, &(stored, found)).against(rivals);
    // A patch could not give back what it had removed from someone else's object.
    let suspects =
        if writer.is_patch { vec![] } else { suspects::find(&desired, live, &owners, &differences, &ignored.in_live) };
    (Ok(Some(Change { write, beforehand: vec![], edited, drifted, suspects, unreachable: None })), desired)
}

fn owns_marker(owners: &Owners<'_>) -> bool {
    owners.field("metadata").field("annotations").field(names::OWNER).is_ours()
}

/// Two definitions, or two parents, never take a field from each other.
fn taken_by_another(
    observer: &Observer<'_>,
    object: &ObjectRef,
    differences: &[Difference],
    ours: &str,
) -> Option<Problem> {
    let claims = differences.iter().filter(|difference| !difference.found.is_null());
    let mut claims = claims.flat_map(|difference| difference.managers.iter().map(move |manager| (difference, manager)));
    claims.find_map(|(difference, manager)| {
        // Our own merge patches, such as a finalizer's, are listed apart from our apply.
        let subject = observer.subject;
        // A patch whose entry has left the definition waits for its successor, which must not wait for it in turn.
        let is_ours = manager == ours || subject.is_own_patch(manager) && subject.entry_of_patch(manager).is_none();
        let definition = names::Slug::of_manager(manager).filter(|slug| !is_ours && observer.is_in_use(slug))?;
        let message = format!(
            "{} of {object} is written by the definition {}, and is left alone",
            difference.path,
            definition.as_str()
        );
        Some(Problem::stalled(Reason::NotOwned, message))
    })
}

/// Applying `{}` over a custom resource's map that we filled turns it into an invalid null. It is left out instead,
/// and the next pass adds it again, empty.
fn drop_emptied_maps(body: &mut Value, owners: &Owners<'_>) -> bool {
    let mut dropped = false;
    if let Some(list) = body.as_array_mut()
        && let Some(keys) = owners.list_keys()
    {
        list.iter_mut().for_each(|item| dropped |= drop_emptied_maps(item, &owners.item(&keys, item)));
    }
    if let Some(map) = body.as_object_mut() {
        map.retain(|key, inner| {
            let owners = owners.field(key);
            dropped |= owners.is_ours_in_parts() && drop_emptied_maps(inner, &owners);
            let emptied = owners.is_ours_in_parts() && inner.as_object().is_some_and(Map::is_empty);
            dropped |= emptied;
            !emptied
        });
    }
    dropped
}
