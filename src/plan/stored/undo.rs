//! What a `Patch` overwrote, kept on its target so that it can be given back.
//!
//! It goes out in the same apply as the patch, against the same version of the object, so the two cannot disagree.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::status_undo::{Neighbours, StatusUndo};
use crate::{
    model::{
        FieldPath, Object, items, names,
        record::{self, Damage},
    },
    plan::{
        field_set::{FieldSet, Share, Shares},
        fields::{self, Owners, same_item},
        secrets::is_secret,
    },
    template::merge_json,
};

/// An object's annotations may take 256 KiB in all.
const MAX_BYTES: usize = 64 << 10;

/// The parts of a Secret that hold its values.
const SECRET_PARTS: [&[&str]; 2] =
    [&["data"], &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]];

/// How much a record knows of what was there before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Knows {
    #[default]
    All,
    /// Stored format 1 applied the patch first, and kept no record. Its fields are removed, as they were then.
    Some,
    /// The earlier values did not fit, or their record was lost. The patch's own values stay.
    Nothing,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Undo {
    /// A part of the object as it was. A field that the patch added is not in it.
    #[serde(skip_serializing_if = "Map::is_empty")]
    before: Map<String, Value>,
    /// Who owned those fields. One that nobody owns would be dropped along with the next patch of the same map.
    #[serde(skip_serializing_if = "Shares::is_empty")]
    owners: Shares,
    pub knows: Knows,
    /// The patch stays when it is no longer wanted, whatever becomes of its entry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
    /// A Secret's earlier values are in a key of that Secret, since annotations are shown far more freely.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_data: bool,
    #[serde(skip_serializing_if = "StatusUndo::is_empty")]
    pub status: StatusUndo,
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

fn owns_secret_part(live: &Object, manager: &str) -> bool {
    let owners = Owners::of_apply(live, manager);
    SECRET_PARTS.iter().any(|keys| keys.iter().fold(owners.clone(), |owners, key| owners.field(key)).is_ours())
}

impl Undo {
    pub fn read(live: &Object, manager: &str) -> Result<Self, Damage> {
        let ([hash, ..], key) = (records(manager), annotation(manager));
        let Some(text) = live.annotation(&key) else {
            let knows = match (Owners::of_apply(live, manager).is_ours(), hash.get(live)) {
                (false, _) => Knows::All,
                (true, Some(_)) => Knows::Some,
                (true, None) => Knows::Nothing,
            };
            return Ok(Self { knows, ..Self::default() });
        };
        let mut undo: Self = record::read(text).map_err(|damage| {
            let advice = r#"repair it, or set it to {"knows":"nothing"} to let the patch's values stay"#;
            Damage(format!("the annotation {key} of {} cannot be read ({damage}); {advice}", live.reference()))
        })?;
        if std::mem::take(&mut undo.in_data) {
            let stored = live["data"][secret_key(manager)].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            match stored.and_then(|json| serde_json::from_slice::<Map<_, _>>(&json).ok()) {
                Some(hidden) => undo.merge_before(hidden),
                None if owns_secret_part(live, manager) => undo = undo.forgotten(),
                // Whoever removed the key also rewrote the values, so none is owed.
                None => {}
            }
        }
        Ok(undo)
    }

    /// What the other patches on the object know of its status. A damaged record is reported by its own parent.
    pub fn neighbours(live: &Object, manager: &str) -> Neighbours {
        let others = fields::entries(live).iter().filter(|entry| entry["operation"] == "Apply").map(fields::manager);
        let others = others.filter(|name| *name != manager && names::is_patch_manager(name));
        Neighbours(others.filter_map(|name| Some((name.to_owned(), Self::read(live, name).ok()?.status))).collect())
    }

    pub fn with_status(self, status: StatusUndo) -> Self {
        Self { status, ..self }.within_limit()
    }

    fn within_limit(self) -> Self {
        if self.knows == Knows::Nothing || record::write(&self).len() > MAX_BYTES { self.forgotten() } else { self }
    }

    fn forgotten(self) -> Self {
        Self { knows: Knows::Nothing, orphan: self.orphan, ..Self::default() }
    }

    fn merge_before(&mut self, more: Map<String, Value>) {
        more.into_iter().for_each(|(key, inner)| merge_json(self.before.entry(key).or_insert(Value::Null), inner));
    }

    /// The record of two patches that have become one.
    pub fn joined(mut self, other: Self) -> Self {
        self.merge_before(other.before);
        self.status.join(other.status);
        other.owners.0.into_iter().for_each(|share| self.owners.add(share));
        match (self.knows, other.knows) {
            (Knows::Nothing, _) | (_, Knows::Nothing) => self.forgotten(),
            (Knows::All, knows) | (knows, _) => Self { knows, ..self },
        }
    }

    /// The record for an apply of `body`. `is_kin` tells the managers of the same definition's other patches.
    pub fn for_apply(self, body: &Value, live: &Object, manager: &str, is_kin: impl Fn(&str) -> bool) -> Self {
        let (orphan, mut old) = (self.orphan, Self::default());
        let others = fields::entries(live).iter().map(fields::manager);
        let others = others.filter(|name| *name != manager && names::is_patch_manager(name));
        // A field that another patch has set too had its earlier value before that one. A damaged record is reported
        // by the parent that it belongs to.
        let (knows, status) = (self.knows, self.status.clone());
        for record in others.filter_map(|other| Self::read(live, other).ok()).chain([self]) {
            old.merge_before(record.before);
            record.owners.0.into_iter().for_each(|share| old.owners.add(share));
        }
        let is_patch = |name: &str| name == manager || is_kin(name);
        let merged = fields::merge_entries(live, manager, "Apply", |entry| is_patch(fields::manager(entry)), json!({}));
        let merged = json!({"metadata": {"managedFields": merged}});
        let (mut body, of_object) = (body.clone(), ["apiVersion", "kind"].map(|key| FieldPath::keys(&[key])));
        let of_metadata =
            ["name", "namespace", "uid", "resourceVersion"].map(|key| FieldPath::keys(&["metadata", key]));
        FieldPath::remove_all([&records(manager)[..], &of_object, &of_metadata].concat(), &mut body);
        let found = earlier(&body, live, &Owners::of_apply(&merged, manager), Some(&old.before.into()), &[]);
        let before = found.unwrap_or_else(|| json!({}));

        let mut owners = old.owners;
        let present: Vec<_> = Shares::of(live).0.into_iter().filter(|share| !is_patch(&share.manager)).collect();
        for theirs in present.iter().filter(|share| !names::is_patch_manager(&share.manager)) {
            owners.0.iter_mut().for_each(|share| share.fields = share.fields.without(&theirs.fields));
        }
        present.into_iter().for_each(|share| owners.add(Share { time: None, ..share }));
        owners.0.retain_mut(|share| {
            share.fields = std::mem::take(&mut share.fields).within(&before);
            !share.fields.is_empty()
        });
        let before = before.as_object().cloned().unwrap_or_default();
        Self { before, owners, knows, orphan, in_data: false, status }.within_limit()
    }

    pub fn write_into(mut self, body: &mut Value, manager: &str) {
        let (mut shown, mut hidden) = (Value::from(std::mem::take(&mut self.before)), Value::Null);
        for path in SECRET_PARTS.map(FieldPath::keys).iter().filter(|_| is_secret(body)) {
            path.remove(&mut shown).into_iter().for_each(|value| path.set(&mut hidden, value));
        }
        (self.before, self.in_data) = (shown.as_object().cloned().unwrap_or_default(), !hidden.is_null());
        let [_, annotation, key] = records(manager);
        if self.in_data {
            key.set(body, BASE64_STANDARD.encode(hidden.to_string()).into());
        }
        annotation.set(body, record::write(&self).into());
    }

    /// The values to leave in the fields that still belong to the patch alone. Any other has been changed or taken
    /// over by someone since. A map that the patch added stays if someone has put something in it.
    pub fn owed(&self, live: &Object, manager: &str) -> Option<Value> {
        let mut values = if self.knows == Knows::Nothing { live.to_value() } else { self.before.clone().into() };
        FieldPath::remove_all(records(manager).to_vec(), &mut values);
        let owners = Owners::of_apply(live, manager);
        let mut owed = owners.extract(&values, true).unwrap_or_else(|| json!({}));
        owners.maps_in_use(live).inspect(|maps| _ = fields::add_missing(&mut owed, maps, &owners));
        Some(owed).filter(|owed| *owed != json!({}))
    }

    /// The `managedFields` in which the patch owns only what `kept` holds, and the rest has its earlier owners again.
    pub fn give_up(&self, live: &Object, manager: &str, kept: &Value) -> Value {
        let (mut shares, mut free) = (Shares::of(live), FieldSet::default());
        for ours in shares.0.iter_mut().filter(|share| share.is_apply_of(manager)) {
            let narrowed = ours.fields.clone().within(kept);
            free = std::mem::replace(&mut ours.fields, narrowed).without(&ours.fields);
        }
        let is_withdrawn = |name: &str| names::is_patch_manager(name) && records(name)[0].get(live).is_none();
        for earlier in self.owners.0.iter().filter(|share| !is_withdrawn(&share.manager)) {
            shares.add(Share { fields: earlier.fields.and(&free), ..earlier.clone() });
        }
        // The others were the server's defaults, unless the object had no `managedFields` or the record is short.
        if self.knows != Knows::All || shares.0.iter().any(|share| share.manager == fields::UNKNOWN_MANAGER) {
            let fields = shares.0.iter().fold(free, |free, share| free.without(&share.fields));
            let api_version = live["apiVersion"].as_str().unwrap_or_default().to_owned();
            let (manager, operation) = (fields::UNKNOWN_MANAGER.into(), "Update".into());
            shares.add(Share { manager, operation, api_version, fields, ..Share::default() });
        }
        shares.into_managed_fields()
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
                let owners = owners.field(key);
                // A null that someone put there is a value too, and is not the same as no key.
                let their_null = live.get(key).filter(|found| found.is_null() && *found != inner && owners.is_shared());
                Some((key.clone(), earlier(inner, &live[key], &owners, old, &at).or_else(|| their_null.cloned())?))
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
        _ if owners.is_ours() && !owners.is_shared() => old.cloned(),
        // Its other owner keeps it when this patch goes, unless that is a patch which goes first.
        _ if owners.is_shared() && body == live => old.cloned(),
        _ => Some(live.clone()).filter(|live| !live.is_null()),
    }
}
