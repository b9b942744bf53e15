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
use crate::model::{Kind, Object};

/// Whether an entry names a retired version. Once the server `has_refused` a write for that, any other version may be.
pub fn is_stale(kind: &Kind, live: &Object, has_refused: bool) -> bool {
    let is_retired = |version: &str| kind.has_retired(version) || has_refused && version != kind.api_version();
    let names_one = |entry: &Value| entry["apiVersion"].as_str().is_some_and(is_retired);
    (has_refused || !kind.versions.is_empty()) && fields::entries(&live.open()).iter().any(names_one)
}

/// The write that files every entry under the version in use. It leaves no other version, since the server names only
/// the first that is retired, and one that stayed would cost all the entries.
pub fn migration(target: Target, live: &Object) -> Write {
    let mut shares = Shares::default();
    for share in Shares::of(&live.open()).0 {
        shares.add(Share { api_version: target.kind.api_version(), ..share });
    }
    let amend = Op::amend(live, json!({"managedFields": shares.into_managed_fields()}));
    Write::new(target, amend).in_lane(Lane::Migration)
}
