//! Finds the objects that hold patches.

use std::sync::Arc;

use serde_json::Value;

use super::renamed::Managers;
use crate::{
    model::{GroupKind, Kind, KindName, Object, ObjectRef},
    plan::{desire::Templates, fields, observe::Observer, problem::Problem, stored::memory::Place, write::Write},
    program::PreviousName,
    template::Fault,
};

fn served(observer: &Observer<'_>, id: &GroupKind) -> Result<Option<Arc<Kind>>, Fault> {
    let written = observer.subject.program.children.iter().map(|child| &child.kind).find(|name| name.id == *id);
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
    let (subject, live) = (observer.subject, live.open());
    let due =
        fields::entries(&live).iter().find_map(|entry| Some((entry, Managers::of(subject, previous, &live, entry)?)));
    let Some((entry, managers)) = due else { return Ok(None) };
    observer.bar_to(previous).map_or(Ok(()), Err)?;
    let (kind, live) = in_version_of(entry, observer, kind, &live)?.unwrap_or_else(|| (kind.clone(), live.clone()));
    Ok(Some(managers.next(previous, subject.child_target(&kind, &live.reference(), Some(&live)), &kind, &live)))
}
