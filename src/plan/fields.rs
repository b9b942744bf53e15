//! Reads `managedFields`: who owns what.

use serde_json::{Map, Value, json};

use crate::{
    model::{FieldPath, Kind, Object, ObjectRef, Step, items},
    template::merge_json,
};

/// The server's own name for whoever set the fields that no manager is known for.
pub const UNKNOWN_MANAGER: &str = "before-first-apply";

/// The entry that the server merges the oldest ones into, once more than ten managers have updated an object.
pub const MERGED_MANAGER: &str = "ancient-changes";

/// The managers' entries at one place of an object.
#[derive(Clone, Debug, Default)]
pub struct Owners<'a> {
    ours: Option<&'a Value>,
    others: Vec<(&'a str, &'a Value)>,
}

pub fn entries(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

pub fn manager(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

pub fn is_apply_of(entry: &Value, name: &str) -> bool {
    manager(entry) == name && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn members(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten().filter(|(name, _)| *name != ".")
}

fn is_whole(node: &Value) -> bool {
    node.get(".").is_some() || members(node).next().is_none()
}

impl<'a> Owners<'a> {
    pub fn new(object: &'a Value, is_ours: impl Fn(&Value) -> bool) -> Self {
        let mut owners = Self::default();
        for entry in entries(object) {
            if owners.ours.is_none() && is_ours(entry) {
                owners.ours = Some(&entry["fieldsV1"]);
            } else {
                owners.others.push((manager(entry), &entry["fieldsV1"]));
            }
        }
        owners
    }

    pub fn of_apply(object: &'a Value, name: &str) -> Self {
        Self::new(object, |entry| is_apply_of(entry, name))
    }

    fn descend(&self, find: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self {
            ours: self.ours.and_then(&find),
            others: self.others.iter().filter_map(|(name, node)| Some((*name, find(node)?))).collect(),
        }
    }

    fn nodes(&self) -> impl Iterator<Item = &'a Value> {
        self.ours.into_iter().chain(self.others.iter().map(|(_, node)| *node))
    }

    pub fn field(&self, key: &str) -> Self {
        let is_it = |name: &str| name.strip_prefix("f:") == Some(key);
        // Most maps are so small that looking through them costs less than making the name.
        self.descend(|node| match node.as_object()? {
            small if small.len() <= 8 => small.iter().find(|(name, _)| is_it(name)).map(|(_, inner)| inner),
            large => large.get(&["f:", key].concat()),
        })
    }

    /// The fields that identify an item of this list: none for a set of scalars, and `None` for an atomic list.
    pub fn list_keys(&self) -> Option<Vec<String>> {
        let (name, _) = self.nodes().flat_map(members).next()?;
        let key: Option<Map<String, Value>> = name.strip_prefix("k:").and_then(|key| serde_json::from_str(key).ok());
        Some(key.map_or_else(Vec::new, |key| key.into_iter().map(|(field, _)| field).collect()))
    }

    pub fn item(&self, keys: &[String], item: &Value) -> Self {
        let (prefix, key) = match keys {
            [] => ("v:", item.clone()),
            _ => ("k:", keys.iter().filter_map(|key| Some((key.clone(), item.get(key)?.clone()))).collect()),
        };
        let name = format!("{prefix}{key}");
        // The server escapes some characters that serde does not, and may know a default that the item lacks.
        let is_plain =
            !name.contains(['<', '>', '&']) && name.is_ascii() && keys.iter().all(|key| item.get(key).is_some());
        let means_key =
            |text: &str| serde_json::from_str(text).is_ok_and(|parsed: Value| same_item(keys, item, &parsed));
        self.descend(|node| {
            let scan = || {
                members(node).find(|(name, _)| name.strip_prefix(prefix).is_some_and(means_key)).map(|(_, inner)| inner)
            };
            node.get(&name).or_else(|| if is_plain { None } else { scan() })
        })
    }

    /// Follows a path of the live object. Stops at an atomic value, and then returns true.
    pub fn follow(&self, live: &Value, path: &FieldPath) -> (Self, bool) {
        let (mut owners, mut value) = (self.clone(), live);
        for step in &path.0 {
            value = step.get(value).unwrap_or(&Value::Null);
            owners = match (step, owners.list_keys()) {
                (Step::Key(key), _) if !owners.is_atomic() => owners.field(key),
                (Step::Index(_), Some(keys)) => owners.item(&keys, value),
                _ => return (owners, true),
            };
        }
        (owners, false)
    }

    pub fn is_ours(&self) -> bool {
        self.ours.is_some()
    }

    /// Whether we made this map or item, rather than only set something in it.
    pub fn is_ours_as_a_whole(&self) -> bool {
        self.ours.is_some_and(is_whole)
    }

    pub fn is_ours_in_parts(&self) -> bool {
        self.ours.is_some_and(|node| members(node).next().is_some())
    }

    /// Whether it is owned only as a whole.
    pub fn is_atomic(&self) -> bool {
        self.nodes().next().is_some() && self.nodes().all(|node| node.as_object().is_none_or(Map::is_empty))
    }

    pub fn others(&self) -> impl Iterator<Item = &'a str> + '_ {
        self.others.iter().map(|(name, _)| *name)
    }

    pub fn is_shared(&self) -> bool {
        !self.others.is_empty()
    }

    /// Whether it has another owner than the server's stand-ins, which may well stand for us.
    pub fn is_shared_by_name(&self) -> bool {
        self.others().any(|name| name != MERGED_MANAGER && name != UNKNOWN_MANAGER)
    }

    /// The part of `live` that we own. With `alone`, only what would be lost if we left it out of an apply.
    pub fn extract(&self, live: &Value, alone: bool) -> Option<Value> {
        if !self.is_ours_in_parts() {
            let whole = self.is_ours() && !(alone && self.is_shared());
            let is_granular = !self.is_atomic() && live.is_object();
            return whole.then(|| if is_granular { json!({}) } else { live.clone() });
        }
        let is_map = self.ours.is_some_and(|node| members(node).all(|(name, _)| name.starts_with("f:")));
        match live {
            // An earlier value, of another type than the one that we own.
            other if is_map != other.is_object() => Some(other.clone()).filter(|other| !other.is_null()),
            Value::Object(map) => {
                let parts: Map<_, _> = map
                    .iter()
                    .filter_map(|(key, inner)| Some((key.clone(), self.field(key).extract(inner, alone)?)))
                    .collect();
                (!parts.is_empty() || !alone).then(|| parts.into())
            }
            Value::Array(list) => {
                let keys = self.list_keys().unwrap_or_default();
                let parts = list.iter().filter_map(|item| self.item(&keys, item).extract_item(&keys, item, alone));
                Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty()).map(Value::from)
            }
            _ => None,
        }
    }

    /// The maps that we made and that others have since put something in, each without its members. An apply that
    /// leaves one out removes it with all that it holds.
    pub fn maps_in_use(&self, live: &Value) -> Option<Value> {
        self.ours.filter(|_| self.is_shared())?;
        match live {
            Value::Object(map) => {
                let parts =
                    map.iter().filter_map(|(key, inner)| Some((key.clone(), self.field(key).maps_in_use(inner)?)));
                let is_filled = self.others.iter().any(|(_, node)| members(node).next().is_some());
                let is_ours_alone = self.is_ours_as_a_whole() && !self.is_made_by_another();
                Some(parts.collect::<Map<_, _>>())
                    .filter(|parts| !parts.is_empty() || is_filled && is_ours_alone)
                    .map(Value::from)
            }
            Value::Array(list) => {
                let keys = self.list_keys()?;
                // An item that we added goes as a whole, since the rest of it would mean nothing.
                let parts = list.iter().filter_map(|item| {
                    let owners = Some(self.item(&keys, item)).filter(Self::is_made_by_another)?;
                    Some(with_keys(owners.maps_in_use(item)?, &keys, item))
                });
                Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty()).map(Value::from)
            }
            _ => None,
        }
    }

    fn is_made_by_another(&self) -> bool {
        self.others.iter().any(|(_, node)| is_whole(node))
    }

    pub fn extract_item(&self, keys: &[String], item: &Value, alone: bool) -> Option<Value> {
        Some(with_keys(self.extract(item, alone)?, keys, item))
    }
}

/// A part of a list item, with the fields that identify that item.
pub fn with_keys(mut part: Value, keys: &[String], item: &Value) -> Value {
    if let Some(part) = part.as_object_mut() {
        part.extend(keys.iter().filter_map(|key| Some((key.clone(), item.get(key)?.clone()))));
    }
    part
}

/// Adds the parts of `extra` that `body` lacks, and returns whether there were any.
pub fn add_missing(body: &mut Value, extra: &Value, owners: &Owners<'_>) -> bool {
    let mut added = false;
    match (body, extra) {
        (Value::Object(map), Value::Object(extra)) if !owners.is_atomic() => {
            for (key, inner) in extra {
                added |= match map.get_mut(key) {
                    Some(sent) => add_missing(sent, inner, &owners.field(key)),
                    None => map.insert(key.clone(), inner.clone()).is_none(),
                };
            }
        }
        (Value::Array(list), Value::Array(extra)) if let Some(keys) = owners.list_keys() => {
            for item in extra {
                match list.iter_mut().find(|sent| same_item(&keys, sent, item)) {
                    Some(sent) => {
                        // A key that the body leaves to its default is not missing.
                        let mut rest = item.clone();
                        keys.iter().for_each(|key| _ = FieldPath::keys(&[key]).remove(&mut rest));
                        added |= add_missing(sent, &rest, &owners.item(&keys, item));
                    }
                    None => {
                        list.push(item.clone());
                        added = true;
                    }
                }
            }
        }
        _ => {}
    }
    added
}

/// An object with nothing but its identity.
pub fn skeleton(kind: &Kind, reference: &ObjectRef) -> Value {
    let mut body =
        json!({"apiVersion": kind.api_version(), "kind": kind.id.kind, "metadata": {"name": reference.name}});
    if let Some(namespace) = &reference.namespace {
        body["metadata"]["namespace"] = namespace.as_str().into();
    }
    body
}

/// The body of an apply that changes nothing. To change one field, an apply must repeat all that its manager owns.
pub fn as_applied(kind: &Kind, live: &Object, manager: &str) -> Value {
    let mut body = skeleton(kind, &live.reference());
    Owners::of_apply(live, manager).extract(live, false).into_iter().for_each(|owned| merge_json(&mut body, owned));
    body
}

/// Whether `written` means the item `stored`. A key field that it leaves out has its default.
pub fn same_item(keys: &[String], written: &Value, stored: &Value) -> bool {
    let matches = |key: &String| match written.get(key) {
        Some(value) => stored.get(key) == Some(value),
        None => key != "protocol" || stored[key].as_str().is_none_or(|protocol| protocol == "TCP"),
    };
    if keys.is_empty() { written == stored } else { keys.iter().all(matches) }
}

/// The `managedFields` in which the entry of this manager and operation also owns `extra`, and all that the `absorbed`
/// entries owned.
pub fn merge_entries(
    live: &Object,
    name: &str,
    operation: &str,
    absorbed: impl Fn(&Value) -> bool,
    extra: Value,
) -> Value {
    let is_it =
        |entry: &Value| manager(entry) == name && entry["operation"] == operation && entry["subresource"].is_null();
    let (taken, mut rest): (Vec<_>, Vec<_>) =
        entries(live).iter().cloned().partition(|entry| is_it(entry) || absorbed(entry));
    let mut fields = extra;
    taken.into_iter().for_each(|mut entry| merge_json(&mut fields, entry["fieldsV1"].take()));
    rest.push(json!({"manager": name, "operation": operation, "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields}));
    rest.into()
}

/// The places that an apply of `body` would remove from `live`: those that only `name` owns and no longer sends.
pub fn withdrawn_by(live: &Value, name: &str, body: &Value) -> Vec<FieldPath> {
    fn walk(live: &Value, owners: &Owners<'_>, body: Option<&Value>, at: &FieldPath, found: &mut Vec<FieldPath>) {
        if body.is_none() && !owners.is_shared() && owners.is_ours_as_a_whole() {
            return found.push(at.clone());
        }
        if !owners.is_ours_in_parts() {
            return;
        }
        for (key, inner) in live.as_object().into_iter().flatten() {
            walk(inner, &owners.field(key), body.and_then(|body| body.get(key)), &at.join(key), found);
        }
        let keys = owners.list_keys().unwrap_or_default();
        for (index, item) in items(live).iter().enumerate() {
            let sent = body.map_or(&[][..], items).iter().find(|sent| same_item(&keys, sent, item));
            walk(item, &owners.item(&keys, item), sent, &at.join(index), found);
        }
    }
    let mut found = vec![];
    walk(live, &Owners::of_apply(live, name), Some(body), &FieldPath::default(), &mut found);
    found
}
