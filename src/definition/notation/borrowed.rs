//! The types of Kubernetes itself, as in `k8s.Toleration` or `k8s.Container.resources`.
//!
//! They come without their descriptions, which would make the CRD too large for `kubectl apply`. Their lists are
//! atomic, which takes every value that the built-in kind does.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use serde_json::{Map, Value};

use super::field::{Field, Type};
use crate::{
    definition::{Finding, Place},
    model::{
        builtin,
        constraints::{INT_OR_STRING, properties, requires},
    },
};

pub const PREFIX: &str = "k8s.";

const QUANTITY: &str = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
/// What a template can say about an object. kubectl prints a `creationTimestamp: null` into every one.
const OF_METADATA: [&str; 7] =
    ["annotations", "creationTimestamp", "finalizers", "generateName", "labels", "name", "namespace"];

/// By the last part of the name. Of namesakes, that of the kind which [`builtin`] lists first counts.
static TYPES: LazyLock<BTreeMap<String, Field>> = LazyLock::new(|| {
    let (roots, schemas) = builtin::schemas();
    let mut converter = Converter { schemas: &schemas, done: HashMap::new(), types: BTreeMap::new() };
    roots.iter().for_each(|root| _ = converter.field(root));
    converter.types
});

pub fn exists(name: &str) -> bool {
    TYPES.contains_key(name)
}

/// As in `kubectl explain`, a step goes through a list to a field of its items.
pub fn find(written: &str, place: &Place) -> Result<Field, Finding> {
    let mut steps = written[PREFIX.len()..].split('.');
    let name = steps.next().unwrap_or_default();
    let Some(mut field) = TYPES.get(name) else {
        let finding = Finding::error(place.clone(), format!("Kubernetes has no type `{name}`"));
        let finding = finding.hint("name a type or a kind, and then perhaps a field: `k8s.Pod.spec.tolerations`");
        let names: Vec<_> = TYPES.keys().filter(|known| known.len().abs_diff(name.len()) <= 3).collect();
        return Err(if names.len() > 16 { finding.suggest(name, names) } else { finding });
    };
    for step in steps {
        let holder = if let Type::List(item) = &field.of { item } else { field };
        field = holder.fields().find(|(key, _)| *key == step).map(|(_, inner)| inner).ok_or_else(|| {
            let finding = Finding::error(place.clone(), format!("there is no field `{step}` in this type"));
            finding.suggest(step, holder.fields().map(|(key, _)| key))
        })?;
    }
    Ok(Field { required: false, ..field.clone() })
}

struct Converter<'a> {
    schemas: &'a Map<String, Value>,
    done: HashMap<&'a str, Field>,
    types: BTreeMap<String, Field>,
}

impl<'a> Converter<'a> {
    fn field(&mut self, schema: &'a Value) -> Field {
        match schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            Some(full_name) => self.named(full_name),
            None => self.unnamed(schema, |_| true),
        }
    }

    fn named(&mut self, full_name: &'a str) -> Field {
        if let Some(known) = self.done.get(full_name) {
            return known.clone();
        }
        // These stand for any JSON, and they are the only types that hold themselves.
        if full_name.contains(".apiextensions.v1.JSON") {
            return Type::Any.into();
        }
        let name = full_name.rsplit('.').next().unwrap_or_default();
        let schema = self.schemas.get(full_name).unwrap_or(&Value::Null);
        let mut field = self.unnamed(schema, |key| name != "ObjectMeta" || OF_METADATA.contains(&key));
        if name == "Quantity" {
            field.keywords["pattern"] = QUANTITY.into();
            field.weight += QUANTITY.len();
        }
        self.done.insert(full_name, field.clone());
        self.types.entry(name.to_owned()).or_insert_with(|| field.clone());
        field
    }

    fn unnamed(&mut self, schema: &'a Value, keeps: impl Fn(&str) -> bool) -> Field {
        let mut field = Field::from(match schema["type"].as_str() {
            _ if schema[INT_OR_STRING] == true => Type::IntOrString,
            Some("string") => Type::String,
            Some("integer") => Type::Integer,
            Some("number") => Type::Number,
            Some("boolean") => Type::Boolean,
            Some("array") => Type::List(Arc::new(self.field(&schema["items"]))),
            Some("object") if schema["properties"].is_object() => {
                let fields = properties(schema).filter(|(key, _)| keeps(key)).map(|(key, inner)| {
                    // Only a stored object needs metadata.
                    let required = requires(schema, key) && key != "metadata";
                    (key.clone(), Field { required, ..self.field(inner) })
                });
                Type::record(fields.collect())
            }
            Some("object") if schema["additionalProperties"].is_object() => {
                Type::Map(Arc::new(self.field(&schema["additionalProperties"])))
            }
            Some("object") => Type::Object,
            _ => Type::Any,
        });
        if let Some(format) = schema.get("format") {
            field.keywords["format"] = format.clone();
        }
        field
    }
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static String> {
    TYPES.keys()
}
