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

/// The write that files every entry under the version in use, if one is retired or the server `has_refused` one. It
/// leaves no other version, since the server names only the first, and one that stayed would cost all the entries.
pub fn migration(target: &Target, has_refused: bool) -> Option<Write> {
    let is_retired =
        |version: &str| target.kind.has_retired(version) || has_refused && version != target.kind.api_version();
    let is_stale = |entry: &Value| entry["apiVersion"].as_str().is_some_and(is_retired);
    let live = target.live.as_ref().filter(|live| fields::entries(live).iter().any(is_stale))?;
    let mut shares = Shares::default();
    Shares::of(live)
        .0
        .into_iter()
        .for_each(|share| shares.add(Share { api_version: target.kind.api_version(), ..share }));
    let amend = Op::amend(live, json!({"managedFields": shares.into_managed_fields()}));
    Some(Write::new(target.clone(), amend).in_lane(Lane::Migration))
}
