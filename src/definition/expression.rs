//! The forms in which a key takes an expression or a template.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// An expression such as `parent.spec.enabled`. `${{ }}` around it is accepted.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Expression {
    Text(String),
    Constant(bool),
}

/// An expression that gives a list or a map, or a list written out.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Items {
    Text(String),
    List(Vec<Value>),
}

/// A map whose values may be templates, or one template that gives the whole map.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum MapTemplate {
    Map(Map<String, Value>),
    Text(String),
}

impl MapTemplate {
    pub fn to_value(&self) -> Value {
        match self {
            Self::Map(map) => map.clone().into(),
            Self::Text(text) => text.clone().into(),
        }
    }
}
