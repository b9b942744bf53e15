//! Tells what someone has put into an object from what the server has filled in. No I/O.

use serde_json::{Map, Value};

use crate::model::{Object, items};

const CLIENT_SIDE: &str = "kubectl-client-side-apply";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The fields of each writer, in the notation of `managedFields`.
pub fn by_writer(object: &Object) -> Vec<Value> {
    // `kubectl apply` comes to own the defaults too, but it records what it was really given.
    let applied = object.annotation(LAST_APPLIED).and_then(|text| serde_json::from_str::<Value>(text).ok());
    let entries = items(&object["metadata"]["managedFields"]).iter();
    let entries = entries.filter(|entry| applied.is_none() || entry["manager"] != CLIENT_SIDE);
    entries.map(|entry| entry["fieldsV1"].clone()).chain(applied.as_ref().map(fields_of)).collect()
}

fn fields_of(value: &Value) -> Value {
    let fields = value.as_object().into_iter().flatten().map(|(key, inner)| (format!("f:{key}"), fields_of(inner)));
    Value::Object(fields.collect())
}

/// Who has written one place.
#[derive(Clone)]
pub enum Given<'a> {
    By(Vec<&'a Value>),
    /// It lies within a value that was written as a whole, so any part may have been meant.
    AsAWhole,
}

impl Given<'_> {
    pub fn is_by_anyone(&self) -> bool {
        !matches!(self, Self::By(writers) if writers.is_empty())
    }

    /// `schema` is that of the map which has the field.
    pub fn field(&self, schema: &Value, key: &str) -> Self {
        match self {
            Self::By(writers) if writers.is_empty() || schema["x-kubernetes-map-type"] != "atomic" => {
                let name = format!("f:{key}");
                Self::By(writers.iter().copied().filter_map(|fields| fields.get(&name)).collect())
            }
            _ => Self::AsAWhole,
        }
    }

    pub fn item(&self, item: &Value) -> Self {
        let Self::By(writers) = self else { return Self::AsAWhole };
        let lists = || writers.iter().copied().filter_map(Value::as_object);
        if lists().any(|list| list.keys().all(|name| !name.starts_with("k:"))) {
            return Self::AsAWhole;
        }
        let is_it = |name: &str| {
            let keys = name.strip_prefix("k:").and_then(|keys| serde_json::from_str::<Map<_, _>>(keys).ok());
            keys.is_some_and(|keys| keys.iter().all(|(key, value)| item[key] == *value))
        };
        Self::By(lists().flatten().filter(|(name, _)| is_it(name)).map(|(_, fields)| fields).collect())
    }
}
