//! What the keywords of a CRD's schema ask of one value.

use std::collections::{HashMap, HashSet};

use regex::Regex;
use serde_json::Value;

use super::items;

pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const RULES: &str = "x-kubernetes-validations";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";

/// A keyword, and those that only qualify it.
pub type Constraint = &'static [&'static str];

pub const TYPE: Constraint = &["type", INT_OR_STRING, "nullable"];
/// All but the type, `required` and CEL rules, which are reported in their own ways.
pub const OTHERS: [Constraint; 19] = [
    &["enum"],
    &["minimum", "exclusiveMinimum"],
    &["maximum", "exclusiveMaximum"],
    &["multipleOf"],
    &["minLength"],
    &["maxLength"],
    &["pattern"],
    &["format"],
    &["minItems"],
    &["maxItems"],
    &[LIST_TYPE, LIST_KEYS],
    &["minProperties"],
    &["maxProperties"],
    &["additionalProperties"],
    &[EMBEDDED],
    &["allOf"],
    &["anyOf"],
    &["oneOf"],
    &["not"],
];

/// As the schema has it, as in `maximum: 5`.
pub fn text(constraint: Constraint, schema: &Value) -> String {
    let written = constraint.iter().filter_map(|keyword| match schema.get(keyword)? {
        Value::String(word) if !word.contains(char::is_control) => Some(format!("{keyword}: {word}")),
        other => Some(format!("{keyword}: {other}")),
    });
    written.collect::<Vec<_>>().join(", ")
}

/// Its answers are `None` where only the server can tell.
#[derive(Default)]
pub struct Checker {
    patterns: HashMap<String, Option<Regex>>,
}

impl Checker {
    pub fn holds(&mut self, constraint: Constraint, schema: &Value, value: &Value) -> Option<bool> {
        if constraint == TYPE {
            return Some(has_type(schema, value));
        }
        let Some(limit) = schema.get(constraint[0]) else { return Some(true) };
        let at_least = |size: usize| Some(limit.as_u64()? <= size as u64);
        let at_most = |size: usize| Some(size as u64 <= limit.as_u64()?);
        match (constraint[0], value) {
            ("enum", _) => Some(items(limit).is_empty() || items(limit).iter().any(|one| is_same(one, value))),
            (_, Value::Null) => Some(true),
            (bound @ ("minimum" | "maximum"), Value::Number(_)) => {
                let (value, limit) = (exact(value)?, exact(limit)?);
                let is_within = if bound == "minimum" { limit < value } else { value < limit };
                Some(is_within || value == limit && schema[constraint[1]] != true)
            }
            ("multipleOf", Value::Number(number)) => Some(number.as_i64()?.checked_rem(limit.as_i64()?)? == 0),
            ("minLength", Value::String(text)) => at_least(text.chars().count()),
            ("maxLength", Value::String(text)) => at_most(text.chars().count()),
            ("pattern", Value::String(text)) => self.matches(limit.as_str()?, text),
            ("format", Value::String(_) | Value::Number(_)) => (limit == "int64" || limit == "double").then_some(true),
            ("minItems", Value::Array(list)) => at_least(list.len()),
            ("maxItems", Value::Array(list)) => at_most(list.len()),
            (LIST_TYPE, Value::Array(list)) => Some(limit == "atomic" || is_unique(list, items(&schema[LIST_KEYS]))),
            ("minProperties", Value::Object(map)) => at_least(map.len()),
            ("maxProperties", Value::Object(map)) => at_most(map.len()),
            ("additionalProperties", Value::Object(map)) => {
                Some(limit != false || map.keys().all(|key| schema["properties"].get(key).is_some()))
            }
            (EMBEDDED, _) => (limit != true).then_some(true),
            ("allOf", _) => Some(self.count_fitting(limit, value)? == items(limit).len()),
            ("anyOf", _) => Some(items(limit).is_empty() || self.count_fitting(limit, value)? > 0),
            ("oneOf", _) => Some(items(limit).is_empty() || self.count_fitting(limit, value)? == 1),
            ("not", _) => Some(!self.fits(limit, value)?),
            _ => Some(true),
        }
    }

    fn count_fitting(&mut self, schemas: &Value, value: &Value) -> Option<usize> {
        items(schemas).iter().map(|schema| self.fits(schema, value).map(usize::from)).sum()
    }

    /// For a schema within `anyOf` and its like, which can neither prune nor default.
    fn fits(&mut self, schema: &Value, value: &Value) -> Option<bool> {
        let mut fits = missing(schema, value).next().is_none();
        for constraint in [TYPE].into_iter().chain(OTHERS) {
            fits &= self.holds(constraint, schema, value)?;
        }
        for (key, inner) in value.as_object().into_iter().flatten() {
            fits &= self.fits(&schema["properties"][key], inner)?;
        }
        for item in items(value) {
            fits &= self.fits(&schema["items"], item)?;
        }
        Some(fits)
    }

    /// Go's patterns and ours differ beyond printable ASCII, and in a few rare constructs.
    fn matches(&mut self, pattern: &str, text: &str) -> Option<bool> {
        if !self.patterns.contains_key(pattern) {
            let nests_classes = pattern.split(']').any(|part| part.matches('[').count() > 1);
            let differs = nests_classes || ["&&", "--", "~~", r"\<", r"\>"].iter().any(|mark| pattern.contains(mark));
            self.patterns.insert(pattern.to_owned(), Regex::new(pattern).ok().filter(|_| !differs));
        }
        let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        self.patterns[pattern].as_ref().filter(|_| is_plain).map(|pattern| pattern.is_match(text))
    }
}

/// The schema of one key of a map.
pub fn schema_of<'a>(map: &'a Value, key: &str) -> Option<&'a Value> {
    map["properties"].get(key).or(map.get("additionalProperties"))
}

/// The fields that a schema names, each with its own.
pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

pub fn requires(schema: &Value, key: &str) -> bool {
    items(&schema["required"]).iter().any(|name| name == key)
}

/// The server stores no keyword with such a value.
pub fn is_unset(value: &Value) -> bool {
    value.is_null() || value == false || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// The required fields that the value lacks.
pub fn missing<'a>(schema: &'a Value, value: &'a Value) -> impl Iterator<Item = &'a str> {
    let required = items(&schema["required"]).iter().filter_map(Value::as_str);
    required.filter(|key| value.as_object().is_some_and(|map| !map.contains_key(*key)))
}

fn has_type(schema: &Value, value: &Value) -> bool {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    match schema["type"].as_str() {
        _ if value.is_null() && schema["nullable"] == true => true,
        _ if schema[INT_OR_STRING] == true => is_integer || value.is_string(),
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("boolean") => value.is_boolean(),
        Some("number") => value.is_number(),
        Some("integer") => is_integer,
        _ => true,
    }
}

/// A number that no rounding has touched.
fn exact(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.abs() < 2_f64.powi(53))
}

/// The server takes `1` and `1.0` for the same.
pub fn is_same(one: &Value, other: &Value) -> bool {
    one == other || exact(one).is_some_and(|number| Some(number) == exact(other))
}

/// By these fields, or without any by the whole item.
fn is_unique(list: &[Value], keys: &[Value]) -> bool {
    let mut seen = HashSet::new();
    list.iter().all(|item| {
        let fields = keys.iter().filter_map(Value::as_str).map(|key| &item[key]);
        seen.insert(fields.chain(keys.is_empty().then_some(item)).collect::<Vec<_>>())
    })
}
