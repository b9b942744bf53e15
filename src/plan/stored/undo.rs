//! What a `Patch` overwrote, kept on its target so that it can be given back.
//!
//! It goes out in the same apply as the patch, against the same version of the object, so the two cannot disagree.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    model::{
        FieldPath, Object, items, names,
        record::{self, Damage},
    },
    plan::{
        fields::{self, Owners, same_item},
        secrets::is_secret,
    },
    template::merge_json,
};

/// An object's annotations may take 256 KiB in all.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Undo {
    /// A part of the object as it was. A field that the patch added is not in it.
    #[serde(skip_serializing_if = "Map::is_empty")]
    before: Map<String, Value>,
    /// The patch stays when it is no longer wanted, whatever becomes of its entry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
    /// The earlier values did not fit, so they are unknown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub too_large: bool,
    /// A Secret's earlier `data` is in a key of that Secret, since annotations are shown far more freely.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_data: bool,
}

fn annotation(manager: &str) -> String {
    names::patch_key(names::PATCH_UNDO_PREFIX, manager)
}

fn secret_key(manager: &str) -> String {
    names::patch_key(names::SECRET_UNDO_PREFIX, manager)
}

/// Where the patch with this manager keeps its records.
pub fn records(manager: &str) -> [FieldPath; 3] {
    let hash = names::patch_key(names::PATCH_HASH_PREFIX, manager);
    [
        FieldPath::keys(&["metadata", "annotations", &hash]),
        FieldPath::keys(&["metadata", "annotations", &annotation(manager)]),
        FieldPath::keys(&["data", &secret_key(manager)]),
    ]
}

impl Undo {
    /// `None` if the patch is not applied, or was applied by a release that kept no such record.
    pub fn read(live: &Object, manager: &str) -> Result<Option<Self>, Damage> {
        let key = annotation(manager);
        let Some(text) = live.annotation(&key) else { return Ok(None) };
        let mut undo: Self = record::read(text).map_err(|damage| {
            Damage(format!(
                "the annotation {key} of {} cannot be read ({damage}); repair or remove it",
                live.reference()
            ))
        })?;
        if std::mem::take(&mut undo.in_data) {
            let stored = live["data"][secret_key(manager)].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            // If someone has dropped or spoilt that key, the earlier values are unknown and the present ones stay.
            let data = stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_else(|| {
                let mut present = live["data"].clone();
                FieldPath::keys(&[&secret_key(manager)]).remove(&mut present);
                present
            });
            undo.before.insert("data".into(), data);
        }
        Ok(Some(undo))
    }

    /// The record for an apply of `body`. `kin` tells the other managers whose record it may take a field over from.
    pub fn for_apply(self, body: &Value, live: &Object, manager: &str, kin: impl Fn(&str) -> bool) -> Self {
        let is_patch = |entry: &Value| fields::manager(entry) == manager || kin(fields::manager(entry));
        let mut old = json!({});
        for other in fields::entries(live).iter().map(fields::manager).filter(|name| *name != manager && kin(name)) {
            // A damaged one is reported by the parent that it belongs to.
            if let Ok(Some(theirs)) = Self::read(live, other) {
                merge_json(&mut old, theirs.before.into());
            }
        }
        merge_json(&mut old, self.before.into());
        let merged =
            json!({"metadata": {"managedFields": fields::merge_entries(live, manager, "Apply", is_patch, json!({}))}});
        let mut body = body.clone();
        FieldPath::remove_all(records(manager).to_vec(), &mut body);
        let found = earlier(&body, live, &Owners::of_apply(&merged, manager), Some(&old), &[]);
        let mut before = found.unwrap_or_default();
        let identity = [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
        FieldPath::remove_all(identity.map(FieldPath::keys).to_vec(), &mut before);
        let too_large = self.too_large || before.to_string().len() > MAX_BYTES;
        let mut before = before.as_object().filter(|_| !too_large).cloned().unwrap_or_default();
        before.retain(|key, inner| key != "metadata" || *inner != json!({}));
        Self { before, too_large, ..self }
    }

    pub fn write_into(mut self, body: &mut Value, manager: &str) {
        if let Some(data) = is_secret(body).then(|| self.before.remove("data")).flatten() {
            FieldPath::keys(&["data", &secret_key(manager)]).set(body, BASE64_STANDARD.encode(data.to_string()).into());
            self.in_data = true;
        }
        FieldPath::keys(&["metadata", "annotations", &annotation(manager)]).set(body, record::write(&self).into());
    }

    /// The earlier values of the fields that still belong to the patch alone. Any other has been changed or taken
    /// over by someone since.
    pub fn owed(&self, live: &Object, manager: &str) -> Option<Value> {
        let before = Value::from(self.before.clone());
        Owners::of_apply(live, manager).extract(&before, true).filter(|_| !self.before.is_empty())
    }
}

/// What stood where `body` writes before any patch did. `old` is the record so far.
fn earlier(body: &Value, live: &Value, owners: &Owners<'_>, old: Option<&Value>, at: &[&str]) -> Option<Value> {
    // Where nobody owns anything, it cannot be told whether an apply replaces a map as a whole, so all of it is kept.
    let is_granular =
        matches!(at, [] | ["metadata"] | ["metadata", "labels" | "annotations"] | ["data" | "binaryData"])
            || (owners.is_ours() || owners.is_shared()) && !owners.is_atomic();
    match (body, live) {
        (Value::Object(map), Value::Object(_)) if is_granular => {
            let parts = map.iter().filter_map(|(key, inner)| {
                let (at, old) = ([at, &[key]].concat(), old.and_then(|old| old.get(key)));
                Some((key.clone(), earlier(inner, &live[key], &owners.field(key), old, &at)?))
            });
            Some(parts.collect::<Map<_, _>>()).filter(|parts| !parts.is_empty()).map(Value::from)
        }
        (Value::Array(list), Value::Array(stored)) if let Some(keys) = owners.list_keys() => {
            let parts = list.iter().filter_map(|item| {
                let found = stored.iter().find(|found| same_item(&keys, item, found))?;
                let old = old.map_or(&[][..], items).iter().find(|old| same_item(&keys, item, old));
                let part = earlier(item, found, &owners.item(&keys, found), old, &[at, &["*"]].concat())?;
                Some(fields::with_keys(part, &keys, found))
            });
            Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty()).map(Value::from)
        }
        _ if owners.is_ours() && (!owners.is_shared() || body == live) => old.cloned(),
        // Its other owner keeps it when the patch goes.
        _ if owners.is_shared() && body == live => None,
        _ => Some(live.clone()).filter(|live| !live.is_null()),
    }
}
