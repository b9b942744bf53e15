//! The JSON Schemas for editors, and the structural schema for the API server, all from the same types.

use std::sync::LazyLock;

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

use super::{Child, GroupUse, Library, Reconciler, Test};
use crate::model::{Shape, items};

pub static RECONCILER: LazyLock<Shape> = LazyLock::new(Shape::of::<Reconciler>);
pub static TEST: LazyLock<Shape> = LazyLock::new(Shape::of::<Test>);
/// It lets an entry of a group be a child or a call. Which of the two shapes below applies is judged later.
pub static LIBRARY: LazyLock<Shape> = LazyLock::new(|| Shape::from_schema(&json_schema::<Library>()));
pub static CHILD: LazyLock<Shape> = LazyLock::new(Shape::of::<Child>);
pub static GROUP_USE: LazyLock<Shape> = LazyLock::new(Shape::of::<GroupUse>);

/// Draft 7, which every editor reads, with each type in place.
pub fn json_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(admit_calls)).into_generator().into_root_schema_for::<T>().to_value()
}

/// Where people write a child, they may write the call of a group. Linking leaves only children, so no type has both.
fn admit_calls(schema: &mut Schema) {
    if schema.pointer("/properties/object").is_none() || schema.pointer("/properties/dependsOn").is_none() {
        return;
    }
    let (call, required) = (schemars::schema_for!(GroupUse).to_value(), schema.remove("required"));
    schema.insert("anyOf".into(), json!([{"required": required}, {"required": ["$use"]}]));
    if let Some(properties) = schema.get_mut("properties") {
        ["$use", "$with"].into_iter().for_each(|key| properties[key] = call["properties"][key].clone());
    }
}

/// The schema of a part of a Reconciler for its CRD.
pub fn structural_schema<T: JsonSchema>() -> Value {
    structural(&json_schema::<T>())
}

/// A structural schema has one type for each field, so a field with alternatives keeps whatever it is given.
fn structural(schema: &Value) -> Value {
    let branches = ["anyOf", "oneOf"].into_iter().flat_map(|key| items(&schema[key]));
    let branches: Vec<_> = branches.filter(|branch| branch["type"] != "null").collect();
    let mut types = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
    let mut result = match (types.find(|name| *name != "null"), branches.as_slice()) {
        (Some("object"), _) => object(schema),
        (Some("array"), _) => json!({"type": "array", "items": structural(&schema["items"])}),
        (Some(name), _) if schema["enum"].is_array() => {
            json!({"type": name, "enum": items(&schema["enum"]).iter().filter(|choice| !choice.is_null()).collect::<Vec<_>>()})
        }
        (Some(name), _) => json!({"type": name}),
        (None, [only]) => structural(only),
        (None, [_, ..]) if branches.iter().all(|branch| branch["const"].is_string()) => {
            json!({"type": "string", "enum": branches.iter().map(|branch| &branch["const"]).collect::<Vec<_>>()})
        }
        (None, _) => json!({"x-kubernetes-preserve-unknown-fields": true}),
    };
    if let Some(description) = schema.get("description") {
        result["description"] = description.clone();
    }
    result
}

fn object(schema: &Value) -> Value {
    let Some(properties) = schema["properties"].as_object() else {
        return match &schema["additionalProperties"] {
            values if values["type"].is_string() => {
                json!({"type": "object", "additionalProperties": structural(values)})
            }
            _ => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
        };
    };
    let properties: Map<_, _> = properties.iter().map(|(key, property)| (key.clone(), structural(property))).collect();
    let mut result = json!({"type": "object", "properties": properties});
    for key in ["required", "anyOf"].into_iter().filter(|key| schema.get(key).is_some()) {
        result[key] = schema[key].clone();
    }
    result
}
