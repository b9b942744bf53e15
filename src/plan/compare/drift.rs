//! Finds where a live object is not as rendered, without asking the server.
//!
//! A field that someone else changes leaves our `managedFields` entry. So what we still own is trusted, however the
//! server or a webhook normalised it, and only the rest is compared by value.

use serde_json::Value;

use crate::{
    model::{FieldPath, Kind, Nulls, Quantity, Shape, Step, bytes, items},
    plan::fields::{Owners, same_item},
};

/// The keyed lists whose order has a meaning. Reordering them moves no ownership.
const ORDERED: [&str; 2] = ["env", "initContainers"];

#[derive(Debug)]
pub struct Difference {
    pub path: FieldPath,
    pub found: Value,
    pub managers: Vec<String>,
    /// Someone has taken the field from us. Otherwise it is the template that changed.
    pub is_taken: bool,
}

pub struct Drift<'a> {
    pub kind: &'a Kind,
    /// Compare what we own too, because the template is known to have changed.
    pub by_value: bool,
    /// Where the cluster's values were copied in.
    /// Sorted.
    pub ignored: &'a [FieldPath],
}

impl Drift<'_> {
    pub fn run(&self, desired: &Value, live: &Value, owners: &Owners<'_>) -> Vec<Difference> {
        let mut walk = Walk { settings: self, at: FieldPath::default(), found: vec![] };
        walk.visit(desired, live, owners, &self.kind.shape);
        walk.found
    }
}

struct Walk<'a> {
    settings: &'a Drift<'a>,
    at: FieldPath,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn differs(&mut self, live: &Value, owners: &Owners<'_>) {
        self.found.push(Difference {
            path: self.at.clone(),
            found: live.clone(),
            managers: owners.others().map(str::to_owned).collect(),
            is_taken: !owners.is_ours() && owners.is_shared() && !live.is_null(),
        });
    }

    fn inside(&mut self, step: Step, visit: impl FnOnce(&mut Self)) {
        self.at.0.push(step);
        visit(self);
        self.at.0.pop();
    }

    fn visit(&mut self, desired: &Value, live: &Value, owners: &Owners<'_>, shape: &Shape) {
        match desired {
            // A null inside would pass for equal to one that stands in place of the whole map.
            Value::Object(map) if live.is_null() && !owners.is_ours() && map.values().any(Value::is_null) => {
                self.differs(live, owners)
            }
            Value::Object(map) if !owners.is_atomic() && (live.is_object() || live.is_null() && !map.is_empty()) => {
                for (key, inner) in map.iter().filter(|(key, inner)| !inner.is_null() || live.get(key) != Some(inner)) {
                    let shape = shape.field(key).unwrap_or(&Shape::Any);
                    self.inside(key.into(), |walk| walk.visit(inner, &live[key], &owners.field(key), shape));
                }
            }
            Value::Array(list) if let Some(keys) = owners.list_keys() => {
                self.keyed_list(list, &keys, live, owners, shape.item())
            }
            _ if self.whole_value_holds(desired, live, owners, shape) => {}
            _ => self.differs(live, owners),
        }
    }

    fn keyed_list(&mut self, desired: &[Value], keys: &[String], live: &Value, owners: &Owners<'_>, shape: &Shape) {
        let mut positions = vec![];
        for (index, item) in desired.iter().enumerate() {
            let found = items(live).iter().enumerate().find(|(_, stored)| same_item(keys, item, stored));
            positions.extend(found.map(|(position, _)| position));
            self.inside(index.into(), |walk| match found {
                Some((_, stored)) => walk.visit(item, stored, &owners.item(keys, stored), shape),
                // A webhook removed it from our own request.
                None if owners.item(keys, item).is_ours() && !walk.settings.by_value => {}
                None => walk.differs(&Value::Null, owners),
            });
        }
        if !positions.is_sorted() && matches!(self.at.0.last(), Some(Step::Key(key)) if ORDERED.contains(&key.as_str()))
        {
            self.differs(&positions.into(), owners);
        }
    }

    fn whole_value_holds(&self, desired: &Value, live: &Value, owners: &Owners<'_>, shape: &Shape) -> bool {
        let Drift { kind, by_value, ignored } = self.settings;
        if owners.is_ours() {
            // An apply of `stringData` changes `data` without taking it. And in a custom resource, a map whose only
            // key was taken from us looks just like an atomic map that we own.
            let is_ambiguous =
                kind.id.is_secret() && self.at.0.first() == Some(&"data".into()) || kind.custom && desired.is_object();
            return !(*by_value || is_ambiguous) || covers(desired, live, shape, false);
        }
        if live.is_null() {
            // An empty keyed list is neither stored nor owned.
            return !kind.custom && desired.as_array().is_some_and(Vec::is_empty) || self.is_zero_metadata(desired);
        }
        let holds_ignored =
            ignored.get(ignored.partition_point(|path| *path < self.at)).is_some_and(|path| path.starts_with(&self.at));
        covers(desired, live, shape, !holds_ignored)
    }

    /// An empty `metadata` is not stored either.
    fn is_zero_metadata(&self, desired: &Value) -> bool {
        self.at.0.last() == Some(&"metadata".into()) && desired.as_object().is_some_and(|map| map.is_empty())
    }
}

/// Whether nulls are all that the two differ in.
pub fn differs_only_in_nulls(desired: Option<&Value>, live: Option<&Value>) -> bool {
    let without_nulls = |value: &Value| {
        let mut rest = value.clone();
        Nulls::Nowhere.drop_others(&mut rest);
        rest
    };
    match (desired, live) {
        (None, Some(live)) => live.is_null(),
        (Some(Value::Null), _) => true,
        (Some(desired), Some(live)) if Nulls::are_in(desired) || Nulls::are_in(live) => {
            covers(&without_nulls(desired), &without_nulls(live), &Shape::Any, false)
        }
        _ => false,
    }
}

/// Built-in kinds do not store these.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
    }
}

/// Whether `live` holds what `desired` says. With `exactly`, it may hold nothing more.
fn covers(desired: &Value, live: &Value, shape: &Shape, exactly: bool) -> bool {
    match (desired, live) {
        (Value::String(text), Value::String(_) | Value::Null) if *shape == Shape::Bytes => {
            let stored = live.as_str().unwrap_or_default();
            text == stored || bytes::decode(text).is_some_and(|sent| bytes::decode(stored) == Some(sent))
        }
        (_, Value::Null) => is_zero(desired),
        (Value::Object(wanted), Value::Object(found)) => {
            wanted
                .iter()
                .all(|(key, inner)| covers(inner, &live[key], shape.field(key).unwrap_or(&Shape::Any), exactly))
                // A null is rendered only where the server stores it, so it is not the same as no key.
                && wanted.iter().all(|(key, inner)| !inner.is_null() || found.contains_key(key))
                && (!exactly || found.keys().all(|key| wanted.contains_key(key)))
        }
        (Value::Array(wanted), Value::Array(found)) => {
            wanted.len() == found.len()
                && wanted.iter().zip(found).all(|(inner, stored)| covers(inner, stored, shape.item(), exactly))
        }
        _ if *shape == Shape::Quantity => {
            desired == live || Quantity::of(desired).is_some_and(|amount| Quantity::of(live) == Some(amount))
        }
        // The server keeps an integer beyond 63 bits as a float.
        (Value::Number(wanted), Value::Number(found)) if !wanted.is_i64() => wanted.as_f64() == found.as_f64(),
        _ => desired == live,
    }
}

/// The other managers of some differences, each once.
pub fn rivals(differences: &[Difference]) -> Vec<String> {
    let names: std::collections::BTreeSet<_> = differences.iter().flat_map(|difference| &difference.managers).collect();
    names.into_iter().cloned().collect()
}

/// The first place inside a differing value at which it differs, for messages.
pub fn narrow(difference: &Difference, desired: &Value) -> FieldPath {
    let mut path = difference.path.clone();
    let (mut wanted, mut found) = (path.get(desired).unwrap_or(&Value::Null), &difference.found);
    while wanted.is_object() && found.is_object() || wanted.is_array() && items(wanted).len() == items(found).len() {
        let keys = wanted.as_object().into_iter().flat_map(|map| map.keys()).map(Step::from);
        let mut pairs = keys
            .chain((0..items(wanted).len()).map(Step::Index))
            .filter_map(|step| Some((step.get(wanted)?, step.get(found).unwrap_or(&Value::Null), step)));
        let Some((inner, stored, step)) = pairs.find(|(inner, stored, _)| !covers(inner, stored, &Shape::Any, false))
        else {
            break;
        };
        (wanted, found, path) = (inner, stored, path.join(step));
    }
    path
}
