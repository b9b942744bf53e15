//! Takes the versions that a CRD no longer has out of an object's `managedFields`.
//!
//! While one is there, the server refuses every apply, and answers any other write by erasing all the entries, and with
//! them the proof that the object is a child.

use serde_json::{Value, json};

use super::{
    field_set::{Share, Shares},
    fields,
    write::{Lane, Op, Target, Write},
};
use crate::model::{Kind, Object, items};

/// Whether an entry names a retired version. Once the server `has_refused` a write for that, any other version may be.
pub fn is_stale(kind: &Kind, live: &Object, has_refused: bool) -> bool {
    let is_retired = |version: &str| kind.has_retired(version) || has_refused && version != kind.api_version();
    let names_one = |entry: &Value| entry["apiVersion"].as_str().is_some_and(is_retired);
    (has_refused || !kind.versions.is_empty()) && fields::entries(&live.open()).iter().any(names_one)
}

/// The write that files every entry under the version in use. It leaves no other version, since the server names only
/// the first that is retired, and one that stayed would cost all the entries.
pub fn migration(target: Target, live: &Object) -> Write {
    let amend = file_under(&target.kind, live);
    Write::new(target, amend).in_lane(Lane::Migration)
}

/// The same, for an object that names one of these versions, which are about to be retired.
pub fn refiling(kind: &Kind, live: &Object, old: &[String]) -> Option<Op> {
    fields::entries(live).iter().any(|entry| names_any(entry, old)).then(|| file_under(kind, live))
}

/// The write after which no owner reference of a child names one of these versions of its parent's kind.
pub fn repointing(kind: &Kind, child: &Object, manager: &str, parent: &Kind, old: &[String]) -> Option<Op> {
    let repointed = |object: &Value| {
        let is_old = |owner: &Value| owner["kind"] == parent.id.kind && names_any(owner, old);
        let mut owners = items(&object["metadata"]["ownerReferences"]).to_vec();
        let has_old = owners.iter().any(is_old);
        owners.iter_mut().filter(|owner| is_old(owner)).for_each(|one| one["apiVersion"] = parent.api_version().into());
        has_old.then_some(owners)
    };
    let (all, mut body) = (repointed(child)?, fields::as_applied(kind, child, manager));
    // After a merge patch, a reference that was applied would look as if a rival had changed it.
    Some(match repointed(&body) {
        Some(applied) => {
            body["metadata"]["ownerReferences"] = applied.into();
            Op::apply(body, child)
        }
        None => Op::amend(child, json!({"ownerReferences": all})),
    })
}

fn names_any(entry: &Value, api_versions: &[String]) -> bool {
    api_versions.iter().any(|one| entry["apiVersion"] == *one)
}

fn file_under(kind: &Kind, live: &Object) -> Op {
    let mut shares = Shares::default();
    for share in Shares::of(&live.open()).0 {
        shares.add(Share { api_version: kind.api_version(), ..share });
    }
    Op::amend(live, json!({"managedFields": shares.into_managed_fields()}))
}
