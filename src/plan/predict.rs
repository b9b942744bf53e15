//! What a request does to an object, as far as that can be told without a server. There are no defaults, no
//! validation and no controllers here, and a list is atomic unless its owners show otherwise.

use serde_json::{Value, json};

use super::{
    admit::{Action, Request},
    field_set::FieldSet,
    fields::{self, Owners},
    write::Op,
};
use crate::{
    model::{FieldPath, Object},
    template::merge_json,
};

/// The object afterwards, or `None` if it is gone.
pub fn predict(action: &Action, before: Option<&Object>) -> Option<Object> {
    let Request::Write(op) = action.request() else { return None };
    predict_write(op, &action.target().manager, before)
}

pub fn predict_write(op: &Op, manager: &str, before: Option<&Object>) -> Option<Object> {
    let mut body = op.body().clone();
    FieldPath::remove_all(
        ["uid", "resourceVersion"].map(|key| FieldPath::keys(&["metadata", key])).to_vec(),
        &mut body,
    );
    let mut object = before.map_or_else(|| json!({}), Object::to_value);
    match op {
        Op::Trial(_) | Op::ClaimStatus(_) => return before.cloned(),
        Op::Post(_) => object = body,
        Op::Repair(repair) => json_patch::merge(&mut object, &repair.patch(&repair.suspects)),
        Op::Create(_) | Op::Apply(_) => {
            FieldPath::remove_all(fields::withdrawn_by(&object, manager, &body), &mut object);
            let owners = before.map(|before| Owners::of_apply(before, manager)).unwrap_or_default();
            merge_applied(&mut object, &body, &owners);
            record_apply(&mut object, manager, &body, before);
        }
        Op::Amend(_) | Op::Status(_) => json_patch::merge(&mut object, &body),
        Op::TargetStatus(_) => {
            // The annotations are all that such a write can change beside the status.
            let mut patch = json!({});
            for path in [FieldPath::keys(&["status"]), FieldPath::keys(&["metadata", "annotations"])] {
                path.get(&body).into_iter().for_each(|part| path.set(&mut patch, part.clone()));
            }
            json_patch::merge(&mut object, &patch);
            record_status(&mut object, manager, &patch);
        }
    }
    let object = Object::from(object);
    (!object.is_terminating() || object.finalizers().next().is_some()).then_some(object)
}

/// An item of a keyed list keeps what the server and others have put in it, and the items of others stay.
fn merge_applied(live: &mut Value, sent: &Value, owners: &Owners<'_>) {
    match (live, sent, owners.list_keys()) {
        (Value::Object(live), Value::Object(sent), _) => {
            for (key, inner) in sent {
                merge_applied(live.entry(key).or_insert(Value::Null), inner, &owners.field(key));
            }
        }
        (Value::Array(live), Value::Array(sent), Some(keys)) => {
            let mut next = 0;
            for item in sent {
                let position = live.iter().position(|one| fields::same_item(&keys, item, one));
                match position {
                    Some(position) => {
                        let owners = owners.item(&keys, &live[position]);
                        merge_applied(&mut live[position], item, &owners);
                    }
                    None => live.insert(next, item.clone()),
                }
                next = position.unwrap_or(next) + 1;
            }
        }
        (live, sent, _) => sent.clone_into(live),
    }
}

fn field_set(value: &Value) -> Value {
    value.as_object().into_iter().flatten().map(|(key, inner)| (format!("f:{key}"), field_set(inner))).collect()
}

fn entry_of(object: &Value, manager: &str, operation: &str, owned: Value) -> Value {
    json!({"manager": manager, "operation": operation, "apiVersion": object["apiVersion"], "fieldsV1": owned})
}

/// Gives the manager what a merge patch of the status has set, and takes that from all others.
fn record_status(object: &mut Value, manager: &str, patch: &Value) {
    let (changed, mut owned, mut entries) = (FieldSet::from(field_set(patch)), field_set(patch), vec![]);
    for mut entry in fields::entries(object).iter().cloned() {
        let theirs = entry["fieldsV1"].take();
        if fields::manager(&entry) == manager && entry["subresource"] == "status" {
            merge_json(&mut owned, theirs);
        } else if let Some(rest) = Some(FieldSet::from(theirs).without(&changed)).filter(|rest| !rest.is_empty()) {
            entry["fieldsV1"] = rest.into();
            entries.push(entry);
        }
    }
    let owned = Value::from(FieldSet::from(owned).within(object));
    let mut entry = entry_of(object, manager, "Update", owned);
    entry["subresource"] = "status".into();
    entries.push(entry);
    FieldPath::keys(&["metadata", "managedFields"]).set(object, entries.into());
}

/// Gives the manager the fields of `body`, and takes from all others those that it changed.
pub fn record_apply(object: &mut Value, manager: &str, body: &Value, before: Option<&Object>) {
    fn take_changed(owned: &mut Value, body: &Value, before: &Value) {
        let Some(members) = owned.as_object_mut() else { return };
        members.retain(|name, inner| {
            match name.strip_prefix("f:").and_then(|key| Some((body.get(key)?, &before[key]))) {
                Some((sent, old)) if sent.is_object() && *inner != json!({}) => {
                    take_changed(inner, sent, old);
                    *inner != json!({})
                }
                Some((sent, old)) => sent == old,
                None => true,
            }
        });
    }
    let mut owned = field_set(body);
    let identity = [&["f:apiVersion"][..], &["f:kind"], &["f:metadata", "f:name"], &["f:metadata", "f:namespace"]];
    FieldPath::remove_all(identity.map(FieldPath::keys).to_vec(), &mut owned);
    let mut entries: Vec<_> =
        fields::entries(object).iter().filter(|entry| !fields::is_apply_of(entry, manager)).cloned().collect();
    for (entry, before) in entries.iter_mut().filter_map(|entry| Some((entry.get_mut("fieldsV1")?, before?))) {
        take_changed(entry, body, before);
    }
    if owned != json!({"f:metadata": {}}) {
        entries.push(entry_of(object, manager, "Apply", owned));
    }
    FieldPath::keys(&["metadata", "managedFields"]).set(object, entries.into());
}
