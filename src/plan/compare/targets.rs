//! Finds the objects that hold patches, and on them the patches that are to become this definition's.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::renamed::Managers;
use crate::{
    model::{GroupKind, Kind, KindName, Object, ObjectRef, names},
    plan::{
        desire::Templates,
        fields,
        observe::Observer,
        problem::Problem,
        stored::{memory::Place, undo::Undo},
        write::Write,
    },
    program::{PreviousName, Program},
    template::Fault,
};

fn served(observer: &Observer<'_>, id: &GroupKind) -> Result<Option<Arc<Kind>>, Fault> {
    let written =
        observer.subject.program.children.iter().flat_map(|child| child.kinds.iter()).find(|name| name.id == *id);
    // The object outlives the version that the definition names.
    match written.map(|name| observer.kind(name)).transpose()?.flatten() {
        None => observer.kind(&id.preferred()),
        served => Ok(served),
    }
}

/// The objects of which an entry of `managedFields` passes the test.
pub fn search(
    templates: &Templates<'_, '_>,
    place: &Place,
    test: impl Fn(&Object, &Value) -> bool,
) -> Result<Vec<ObjectRef>, Fault> {
    served(templates.observer, &place.kind)?
        .map_or(Ok(vec![]), |kind| templates.children.patched(&kind, &place.namespaces, test))
}

pub fn read(observer: &Observer<'_>, object: &ObjectRef) -> Result<Option<(Arc<Kind>, Object)>, Fault> {
    let Some(kind) = served(observer, &object.kind)? else { return Ok(None) };
    Ok(observer.get(&kind, object)?.map(|live| (kind, live)))
}

/// The target in the version that a patch was applied through, whose fields its entry speaks of, if that is another
/// one and is still served.
pub fn in_version_of(
    entry: &Value,
    observer: &Observer<'_>,
    kind: &Kind,
    live: &Object,
) -> Result<Option<(Arc<Kind>, Object)>, Problem> {
    let Some(version) = entry["apiVersion"].as_str().filter(|version| *version != kind.api_version()) else {
        return Ok(None);
    };
    let (object, unreadable) = (live.reference(), |fault| Problem::of_fault("a patch", &fault, true));
    let Some(kind) = observer.kind(&KindName::new(version, &kind.id.kind)).map_err(unreadable)? else {
        return Ok(None);
    };
    let found = observer.get(&kind, &object).map_err(unreadable)?;
    Ok(Some((kind, found.ok_or_else(|| Problem::waiting(format!("{object} is not seen in {version} yet")))?)))
}

/// The next write, if the object holds a patch that this parent applied under a previous name of the definition.
pub fn take_over(
    observer: &Observer<'_>,
    previous: &PreviousName,
    kind: &Arc<Kind>,
    live: &Object,
) -> Result<Option<Write>, Problem> {
    let live = live.open();
    let Some((entry, managers)) = due(observer, &previous.slug, &live).next() else { return Ok(None) };
    observer.bar_to(previous).map_or(Ok(()), Err)?;
    next_write(observer, kind, &live, entry, &managers).map(Some)
}

/// The next write, if another definition of the parent has left an orphan patch here under the id that is now this
/// entry's. Nobody would ever withdraw that, so it would stand in the way of every later change.
pub fn take_up(observer: &Observer<'_>, id: &str, kind: &Arc<Kind>, live: &Object) -> Result<Option<Write>, Problem> {
    let (subject, live) = (observer.subject, live.open());
    let mut keys = live["metadata"]["annotations"].as_object().into_iter().flat_map(Map::keys);
    let own = names::patch_key(names::PATCH_UNDO_PREFIX, &subject.program.slug.patch_manager(subject.reference, id));
    if !keys.any(|key| key.starts_with(names::PATCH_UNDO_PREFIX) && *key != own) {
        return Ok(None);
    }
    let may_take = |other: &Program| subject.program.account().is_none_or(|ours| other.account() == Some(ours));
    for other in observer.siblings().iter().filter(|other| other.child(id).is_none() && may_take(other)) {
        let old = other.slug.patch_manager(subject.reference, id);
        if Undo::read(&live, &old).is_ok_and(|undo| undo.orphan)
            && let Some((entry, managers)) = due(observer, &other.slug, &live).find(|(_, managers)| managers.old == old)
        {
            return next_write(observer, kind, &live, entry, &managers).map(Some);
        }
    }
    Ok(None)
}

fn due<'a>(
    observer: &'a Observer<'_>,
    from: &'a names::Slug,
    live: &'a Object,
) -> impl Iterator<Item = (&'a Value, Managers)> {
    fields::entries(live).iter().filter_map(|entry| Some((entry, Managers::of(observer.subject, from, live, entry)?)))
}

fn next_write(
    observer: &Observer<'_>,
    kind: &Arc<Kind>,
    live: &Object,
    entry: &Value,
    managers: &Managers,
) -> Result<Write, Problem> {
    let (kind, live) = in_version_of(entry, observer, kind, live)?.unwrap_or_else(|| (kind.clone(), live.clone()));
    Ok(managers.next(observer.subject.child_target(&kind, &live.reference(), Some(&live)), &kind, &live))
}
