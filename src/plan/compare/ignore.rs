//! Ignored fields: the template's value at creation, and the cluster's from then on.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    model::{FieldPath, Step, items},
    plan::{
        fields::{Owners, same_item},
        stored::hash::is_ignorable,
    },
    template::{Fault, JsonPath, Run},
};

/// What identifies an item where the server has no key for it, in the order of preference.
const LIKELY_KEYS: [&str; 5] = ["name", "id", "key", "type", "host"];

/// The ignored places of one live object.
pub struct Ignored<'a> {
    desired: &'a Value,
    live: &'a Value,
    owners: &'a Owners<'a>,
    /// Places of the live object, each with its place in the desired one.
    pairs: Vec<(FieldPath, FieldPath)>,
    /// Places of the desired object where the live one has nothing.
    absent: Vec<FieldPath>,
    /// All that the paths match in the live object.
    pub in_live: HashSet<FieldPath>,
}

enum Counterpart {
    At(FieldPath),
    /// The other object lacks the list item that this lies in.
    InMissingItem,
}

impl<'a> Ignored<'a> {
    pub fn find(
        paths: &[&JsonPath],
        desired: &'a Value,
        live: &'a Value,
        owners: &'a Owners<'a>,
        run: &Run,
    ) -> Result<Self, Fault> {
        let mut ignored = Self { desired, live, owners, pairs: vec![], absent: vec![], in_live: HashSet::new() };
        for path in paths {
            let matches = path.locate(live, run)?;
            ignored.in_live.extend(matches.iter().cloned());
            for in_live in matches.into_iter().filter(is_ignorable) {
                if let Counterpart::At(in_desired) = ignored.counterpart(&in_live, true, run)? {
                    ignored.pairs.push((in_live, in_desired));
                }
            }
            // A filter may match the template's value and not the cluster's.
            for in_desired in path.locate(desired, run)?.into_iter().filter(is_ignorable) {
                match ignored.counterpart(&in_desired, false, run)? {
                    Counterpart::At(in_live) if in_live.get(live).is_some() => {
                        ignored.pairs.push((in_live, in_desired))
                    }
                    Counterpart::At(_) => ignored.absent.push(in_desired),
                    Counterpart::InMissingItem => {}
                }
            }
        }
        ignored.pairs.sort();
        ignored.pairs.dedup();
        Ok(ignored)
    }

    /// The same place in the other object. List items match by key.
    fn counterpart(&self, path: &FieldPath, from_live: bool, run: &Run) -> Result<Counterpart, Fault> {
        let (mut from, mut to) = if from_live { (self.live, self.desired) } else { (self.desired, self.live) };
        let (mut owners, mut result) = (self.owners.clone(), FieldPath::default());
        for (depth, step) in path.0.iter().enumerate() {
            let inner = step.get(from).unwrap_or(&Value::Null);
            let step = match step {
                Step::Key(key) => {
                    owners = owners.field(key);
                    step.clone()
                }
                Step::Index(index) => {
                    run.charge((items(from).len() + items(to).len()) as u64)?;
                    let keys = owners.list_keys().or_else(|| likely_keys(items(from), items(to)));
                    let is_same = |keys: &[String], other| {
                        if from_live { same_item(keys, other, inner) } else { same_item(keys, inner, other) }
                    };
                    let found = match &keys {
                        Some(keys) => items(to).iter().position(|other| is_same(keys, other)),
                        None => Some(*index).filter(|index| *index < items(to).len()),
                    };
                    owners = owners.item(&keys.unwrap_or_default(), inner);
                    match found {
                        Some(position) => Step::Index(position),
                        None if depth + 1 == path.0.len() => Step::Index(usize::MAX),
                        None => return Ok(Counterpart::InMissingItem),
                    }
                }
            };
            (from, to) = (inner, step.get(to).unwrap_or(&Value::Null));
            result.0.push(step);
        }
        Ok(Counterpart::At(result))
    }

    /// The ignored places of the desired object, sorted.
    pub fn places(&self) -> Vec<FieldPath> {
        let mut places: Vec<_> =
            self.pairs.iter().map(|(_, in_desired)| in_desired).chain(&self.absent).cloned().collect();
        places.sort();
        places
    }

    fn rebuild(&self, value_at: impl Fn(&FieldPath, &Value) -> Option<Value>) -> Value {
        let (mut result, mut dropped) = (self.desired.clone(), self.absent.clone());
        for (in_live, in_desired) in &self.pairs {
            match in_live.get(self.live).and_then(|value| value_at(in_live, value)) {
                Some(value) => in_desired.set(&mut result, value),
                None => dropped.push(in_desired.clone()),
            }
        }
        FieldPath::remove_all(dropped, &mut result);
        result
    }

    /// The desired object with the cluster's values.
    pub fn merged(&self) -> Value {
        self.rebuild(|_, value| Some(value.clone()))
    }

    /// What to apply. Leaving out a field that only we own would reset it, and sending one that someone else owns
    /// would make their next unforced apply conflict. Inside an atomic value everything must be sent.
    pub fn body(&self) -> Value {
        self.rebuild(|path, value| match (self.owners.follow(self.live, path), path.0.split_last()) {
            ((_, true), _) => Some(value.clone()),
            ((owners, _), Some((Step::Index(_), list))) => {
                let keys = self.owners.follow(self.live, &FieldPath(list.to_vec())).0.list_keys();
                owners.extract_item(&keys.unwrap_or_default(), value, true)
            }
            _ if self.is_key(path) => Some(value.clone()),
            ((owners, _), _) => owners.extract(value, true),
        })
    }

    /// Whether the field identifies its list item, which would be another item without it.
    fn is_key(&self, path: &FieldPath) -> bool {
        let [list @ .., Step::Index(_), Step::Key(key)] = &path.0[..] else { return false };
        self.owners.follow(self.live, &FieldPath(list.to_vec())).0.list_keys().is_some_and(|keys| keys.contains(key))
    }
}

fn likely_keys(one: &[Value], other: &[Value]) -> Option<Vec<String>> {
    let identifies = |key: &str, list: &[Value]| {
        let mut seen = HashSet::new();
        list.iter().all(|item| item[key].as_str().is_some_and(|value| seen.insert(value)))
    };
    LIKELY_KEYS.into_iter().find(|key| identifies(key, one) && identifies(key, other)).map(|key| vec![key.to_owned()])
}
