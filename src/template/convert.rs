//! Between template values and JSON. Template values can share their parts, so every walk has a budget.

use minijinja::{Value, value::ValueKind};
use serde_json::Value as Json;

use super::{Fault, Run, nulls, tracked::untracked, work::KEPT_BYTES_PER_STEP};
use crate::definition::yaml;

/// In bytes, with 16 for each node and 128 more for each map.
const MAX_WEIGHT: usize = 64 << 20;
const NODE_WEIGHT: usize = 16;
const MAP_WEIGHT: usize = 128;
/// What the smallest map with an entry takes in memory.
pub(super) const MAP_BYTES: usize = 640;
const MAX_DEPTH: usize = 100;

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => {
            let integer = number.as_u64().map(Value::from).or_else(|| number.as_i64().map(Value::from));
            integer.unwrap_or_else(|| Value::from(number.as_f64()))
        }
        Json::String(text) => Value::from(text.as_str()),
        Json::Array(list) => marked(list.iter().map(from_json).collect(), list.iter()),
        Json::Object(map) => {
            marked(Value::from_pairs(map.iter().map(|(key, value)| (key.as_str(), from_json(value)))), map.values())
        }
    }
}

fn marked<'a>(holder: Value, mut members: impl Iterator<Item = &'a Json>) -> Value {
    if members.any(Json::is_null) { nulls::as_data(holder) } else { holder }
}

pub(super) fn require_present(value: &Value) -> Result<(), Fault> {
    match value.kind() {
        ValueKind::Undefined => Err(Fault::missing("an attribute of a list item")),
        ValueKind::Invalid => Err(Fault::Invalid("a list item could not be worked out".into())),
        _ => Ok(()),
    }
}

/// How a value prints inside a string.
pub fn scalar_text(value: &Value) -> Result<String, Fault> {
    require_present(value)?;
    match value.kind() {
        ValueKind::String => Ok(value.to_string()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number => Ok(number(value)?.to_string()),
        ValueKind::None => Err(Fault::Invalid("`none` cannot be part of a string".into())),
        kind => Err(Fault::Invalid(format!("a {kind} cannot be part of a string; use `tojson`, `toyaml` or `join`"))),
    }
}

fn number(value: &Value) -> Result<Json, Fault> {
    let float = || f64::try_from(value.clone()).ok().filter(|float| float.is_finite() && !value.is_integer());
    let number = value.as_i64().map(Json::from).or_else(|| u64::try_from(value.clone()).ok().map(Json::from));
    // minijinja takes the float 2^63 for the integer below it.
    number
        .filter(|number| value.is_integer() || *number != i64::MAX)
        .or_else(|| float().map(yaml::from_float))
        .ok_or_else(|| Fault::Invalid("a number is too large for JSON".into()))
}

/// The JSON counts as memory in use.
pub(super) fn to_json(value: &Value, run: &Run) -> Result<Json, Fault> {
    run.hold(weigh(value, run)?.memory())?;
    convert(value, Keep::AllNulls)
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    AllNulls,
    NullsOfData,
}

fn convert(value: &Value, keep: Keep) -> Result<Json, Fault> {
    require_present(value)?;
    let stays =
        |inner: &Value, key: Option<&str>| !inner.is_none() || keep == Keep::AllNulls || nulls::is_data(value, key);
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::None => Ok(Json::Null),
        ValueKind::Bool => Ok(value.is_true().into()),
        ValueKind::Number => number(value),
        ValueKind::String => Ok(value.as_str().unwrap_or_default().into()),
        ValueKind::Seq | ValueKind::Iterable => {
            items().filter(|item| stays(item, None)).map(|item| convert(&item, keep)).collect()
        }
        ValueKind::Map => {
            let entries = items().map(|key| (value.get_item(&key).unwrap_or_default(), key));
            let entries = entries.filter(|(inner, key)| stays(inner, key.as_str()));
            entries.map(|(inner, key)| Ok((scalar_text(&key)?, convert(&inner, keep)?))).collect()
        }
        kind => Err(Fault::Invalid(format!("a {kind} has no JSON form"))),
    }
}

/// A value's rough size in bytes. Refuses one that is too large or too deep to work with.
pub fn measure(value: &Value, run: &Run) -> Result<usize, Fault> {
    weigh(value, run).map(|scale| scale.weight)
}

pub(super) fn weigh<'a>(value: &Value, run: &'a Run) -> Result<Scale<'a>, Fault> {
    let mut scale = Scale::new(run);
    scale.weigh(value, 0).map(|()| scale)
}

/// Weighs one value, which may come in parts, and charges for each as it goes.
pub(super) struct Scale<'a> {
    run: &'a Run,
    weight: usize,
    nodes: usize,
    maps: usize,
}

impl<'a> Scale<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, weight: 0, nodes: 0, maps: 0 }
    }

    /// The bytes that a copy without shared parts takes.
    pub fn memory(&self) -> usize {
        self.weight + self.nodes * 2 * NODE_WEIGHT + self.maps * (MAP_BYTES - MAP_WEIGHT)
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Fault> {
        let paid = self.weight / KEPT_BYTES_PER_STEP;
        self.weight += bytes;
        if self.weight > MAX_WEIGHT {
            return Err(Fault::Invalid(format!("a value exceeds the limit of {} MiB", MAX_WEIGHT >> 20)));
        }
        self.run.steps(self.weight / KEPT_BYTES_PER_STEP - paid)
    }

    /// Adds one node, with the length of its text.
    pub fn add(&mut self, bytes: usize, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::Invalid(format!("a value is nested more than {MAX_DEPTH} levels deep")));
        }
        self.nodes += 1;
        self.grow(NODE_WEIGHT + bytes)
    }

    pub fn add_map(&mut self, depth: usize) -> Result<(), Fault> {
        self.maps += 1;
        self.add(MAP_WEIGHT, depth)
    }

    pub fn add_key(&mut self, key: &str) -> Result<(), Fault> {
        self.nodes += 1;
        self.grow(key.len())
    }

    /// The JSON for a rendered object.
    pub fn convert(&mut self, value: &Value, depth: usize) -> Result<Json, Fault> {
        self.weigh(value, depth)?;
        convert(value, Keep::NullsOfData)
    }

    fn weigh(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        let Some(object) = untracked(value) else { return self.add(value.as_str().map_or(0, str::len), depth) };
        if value.kind() != ValueKind::Map {
            self.add(0, depth)?;
            return object.try_iter().into_iter().flatten().try_for_each(|item| self.weigh(&item, depth + 1));
        }
        self.add_map(depth)?;
        object.try_iter_pairs().into_iter().flatten().try_for_each(|(key, inner)| {
            match key.as_str() {
                Some(key) => self.add_key(key)?,
                None => self.weigh(&key, depth + 1)?,
            }
            self.weigh(&inner, depth + 1)
        })
    }
}

/// Maps merge deeply; anything else in `over` replaces what is in `base`.
pub fn merge_json(base: &mut Json, over: Json) {
    match (base, over) {
        (Json::Object(base), Json::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge_json(base.entry(key).or_insert(Json::Null), value));
        }
        (base, over) => *base = over,
    }
}
