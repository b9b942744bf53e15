//! A parent's note on another parent's child that it waits to adopt it. The holder then hands it over rather than
//! delete it.
//!
//! The label lets the claimant find its claims again, and the annotation lets the holder check that it still exists.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    model::{Object, ObjectRef, names, record},
    plan::{subject::Subject, write::Op},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub parent: ObjectRef,
    pub uid: String,
    /// It comes without `adopt`, from another definition of the same parent. It counts only once the holder's entry has
    /// left, so two definitions that take turns at one name still get a new object each time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moving: bool,
}

fn key(subject: &Subject<'_>) -> String {
    format!("{}{}", names::CLAIM_PREFIX, subject.id)
}

pub fn is_claimed_by(subject: &Subject<'_>, object: &Object) -> bool {
    object.label(&key(subject)).is_some()
}

pub fn is_moving_to(subject: &Subject<'_>, object: &Object) -> bool {
    let claim = object.annotation(&key(subject)).and_then(|text| record::read::<Claim>(text).ok());
    claim.is_some_and(|claim| claim.moving && claim.uid == subject.parent.uid())
}

/// The write that files the claim of a previous name under the present one, if the object has it.
pub fn pass_on(subject: &Subject<'_>, previous: &names::Slug, live: &Object) -> Option<Op> {
    let (old, new) = (format!("{}{}", names::CLAIM_PREFIX, previous.parent_id(subject.reference)), key(subject));
    let (label, claim) = (live.label(&old)?, live.annotation(&old));
    Some(Op::amend(live, json!({"labels": {&old: null, &new: label}, "annotations": {&old: null, &new: claim}})))
}

/// The claims of other parents. One that cannot be read is `None`.
pub fn of_others(subject: &Subject<'_>, object: &Object) -> Vec<Option<Claim>> {
    let keys = object.label_keys().filter(|label| label.starts_with(names::CLAIM_PREFIX) && **label != key(subject));
    keys.map(|key| record::read(object.annotation(key)?).ok()).collect()
}

/// The write that makes the claim, unless it is there. With `as_owner` it also adds an owner reference, which keeps
/// the garbage collector from taking the object along with its holder.
pub fn make(subject: &Subject<'_>, live: &Object, as_owner: bool, moving: bool) -> Option<Op> {
    let (key, uid) = (key(subject), subject.parent.uid());
    let claim = record::write(&Claim { parent: subject.reference.clone(), uid: uid.to_owned(), moving });
    if is_claimed_by(subject, live) && live.annotation(&key) == Some(&claim) {
        return None;
    }
    let mut metadata = json!({"labels": {&key: ""}, "annotations": {&key: claim}});
    if as_owner && !uid.is_empty() && !live.has_owner(uid) {
        metadata["ownerReferences"] = live.owners().iter().cloned().chain([subject.owner_reference()]).collect();
    }
    Some(Op::amend(live, metadata))
}

pub fn take_back(subject: &Subject<'_>, live: &Object) -> Op {
    let key = key(subject);
    let mut metadata = json!({"labels": {&key: null}, "annotations": {&key: null}});
    let is_the_claims = |owner: &Value| owner["uid"] == subject.parent.uid() && owner["controller"] != true;
    if live.owners().iter().any(is_the_claims) {
        metadata["ownerReferences"] = live.owners().iter().filter(|owner| !is_the_claims(owner)).cloned().collect();
    }
    Op::amend(live, metadata)
}
