//! Works around how the server empties a map or list of a custom resource.

use serde_json::{Map, Value, json};

use crate::{
    model::{FieldPath, items},
    plan::{
        fields::{Owners, same_item},
        merge_patch::merge_patch,
        write::{Op, Write},
    },
};

/// In a custom resource, an apply that takes the last member out of a map or list that stays leaves a null there, and
/// the server refuses that. This write takes those members out beforehand. It has no effect on one with a default.
pub fn empty_beforehand(apply: &Write) -> Option<Write> {
    let live = apply.target.live.as_ref().filter(|_| apply.target.kind.custom)?;
    let mut after = live.to_value();
    empty(&mut after, &Owners::of_apply(live, &apply.target.manager), Some(apply.op.body()));
    // The server knows the type of the metadata, and empties its maps well. They also hold the patch's records.
    after["metadata"] = live["metadata"].clone();
    (after != **live).then(|| {
        let mut patch = merge_patch(live, &after, &FieldPath::default(), &mut vec![]);
        patch["metadata"]["resourceVersion"] = json!(live.resource_version());
        Write::new(apply.target.clone(), Op::Amend(patch))
    })
}

/// Returns whether the apply removes all of `live`.
fn empty(live: &mut Value, owners: &Owners<'_>, sent: Option<&Value>) -> bool {
    let goes = owners.is_ours() && !owners.is_shared() && sent.is_none();
    if goes || !owners.is_ours_in_parts() {
        return goes;
    }
    let mut all_go = sent.is_none_or(|sent| items(sent).is_empty() && sent.as_object().is_none_or(Map::is_empty));
    match live {
        Value::Object(map) => {
            for (key, inner) in map.iter_mut() {
                all_go &= empty(inner, &owners.field(key), sent.and_then(|sent| sent.get(key)));
            }
            map.retain(|_, _| !all_go);
        }
        Value::Array(list) => {
            let keys = owners.list_keys().unwrap_or_default();
            for item in list.iter_mut() {
                let sent = sent.map_or(&[][..], items).iter().find(|sent| same_item(&keys, sent, item));
                all_go &= empty(item, &owners.item(&keys, item), sent);
            }
            list.retain(|_| !all_go);
        }
        _ => {}
    }
    false
}
