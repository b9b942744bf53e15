//! The JSON records that the engine keeps in annotations and ConfigMaps.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// Why a stored record cannot be read. What it held is then unknown, which is not the same as empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Damage(pub String);

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Damage> {
    // serde would also fill a struct from a list, so `[]` would read as a record with nothing in it.
    let map = serde_json::from_str::<Map<String, Value>>(text).map_err(|error| Damage(error.to_string()))?;
    serde_json::from_value(map.into()).map_err(|error| Damage(error.to_string()))
}

pub fn write(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("a record has only strings as keys")
}
