//! Gets back the ownership of a status that is as we would write it, and so would never become ours by a write.
//!
//! Without it, what the definition later stops producing would stay for ever. The server never merges an apply's entry.

use serde_json::{Map, Value, json};

use super::{authors::Authors, conditions::Wish, draft::Wishes};
use crate::{
    model::{items, names::Slug},
    plan::{
        fields::{self, MERGED_MANAGER, Owners},
        subject::Subject,
        write::Op,
    },
};

/// For what the server has merged into its stand-in, or a definition has left that let go of the parent.
pub fn claim(subject: &Subject<'_>, authors: &Authors<'_>, wanted: &Wishes) -> Option<Op> {
    let (parent, live, leaver) = (&subject.parent, &subject.parent["status"], authors.leaver());
    let is_former =
        |manager: &str| manager == MERGED_MANAGER || leaver.is_some() && Slug::of_manager(manager) == leaver;
    let owners = authors.of_status();
    // Without the subresource, this apply would be mixed up with that of a child of the same definition.
    if !subject.kind.status_subresource || wanted.partial || !owners.others().any(is_former) {
        return None;
    }
    let mut produced = Value::from(wanted.fields.clone());
    if wanted.observed_generation {
        produced["observedGeneration"] = live["observedGeneration"].clone();
    }
    let mut lost = lost_fields(&produced, live, &owners, &is_former).unwrap_or_else(|| json!({}));

    let list = owners.field("conditions");
    if let Some(keys) = list.list_keys() {
        let is_lost = |condition: &&Value| {
            let is_set = |(name, wish): &(String, Wish)| condition["type"] == **name && matches!(wish, Wish::Set(_));
            let item = list.item(&keys, condition);
            wanted.conditions.iter().any(is_set)
                && !item.is_ours_as_a_whole()
                && item.others().any(is_former)
                && authors.holders(condition).is_some_and(|holders| holders.others().all(is_former))
        };
        let conditions: Vec<_> = items(&live["conditions"]).iter().filter(is_lost).collect();
        if !conditions.is_empty() {
            lost["conditions"] = json!(conditions);
        }
    }
    if lost == json!({}) {
        return None;
    }
    // An apply removes what its manager applied before and leaves out now.
    let is_claim = |entry: &Value| {
        fields::manager(entry) == subject.manager && entry["operation"] == "Apply" && entry["subresource"] == "status"
    };
    let claimed = Owners::new(parent, is_claim).field("status");
    claimed.extract(live, false).inspect(|earlier| _ = fields::add_missing(&mut lost, earlier, &claimed));
    let mut body = fields::skeleton(subject.kind, subject.reference);
    body["metadata"]["resourceVersion"] = parent.resource_version().into();
    body["status"] = lost;
    Some(Op::ClaimStatus(body))
}

fn lost_fields(produced: &Value, live: &Value, owners: &Owners<'_>, is_former: &dyn Fn(&str) -> bool) -> Option<Value> {
    match produced {
        Value::Object(map) if live.is_object() && !owners.is_atomic() => {
            let parts = map.iter().filter_map(|(key, inner)| {
                Some((key.clone(), lost_fields(inner, live.get(key)?, &owners.field(key), is_former)?))
            });
            Some(parts.collect::<Map<_, _>>()).filter(|parts| !parts.is_empty()).map(Value::from)
        }
        _ => {
            let is_lost = !owners.is_ours() && owners.is_shared() && owners.others().all(is_former);
            (is_lost && produced == live).then(|| live.clone())
        }
    }
}
