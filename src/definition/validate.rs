//! Checks a document against its own schema, so that every structural mistake is reported at once.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Finding, Place};
use crate::model::{FieldPath, Shape, Step};

pub struct Typed<T> {
    /// The document with each broken part left out or blank, so that later checks can still run on the rest.
    pub value: Option<T>,
    pub findings: Vec<Finding>,
    blanked: HashSet<Vec<Step>>,
}

impl<T> Typed<T> {
    /// Adds later findings, except those about a part that is already reported.
    pub fn extend(&mut self, findings: Vec<Finding>) {
        let mut known: HashSet<_> = self.findings.iter().cloned().collect();
        for finding in findings {
            let steps = &finding.place.path.0;
            if !(0..=steps.len()).any(|end| self.blanked.contains(&steps[..end])) && known.insert(finding.clone()) {
                self.findings.push(finding);
            }
        }
    }
}

pub fn typed<T: DeserializeOwned>(document: &Value, shape: &Shape) -> Typed<T> {
    typed_at(document, shape, &FieldPath::default())
}

/// For the part that a document has `at` some path.
pub fn typed_at<T: DeserializeOwned>(part: &Value, shape: &Shape, at: &FieldPath) -> Typed<T> {
    let mut typed = Typed { value: None, findings: vec![], blanked: HashSet::new() };
    match serde_json::from_value(typed.repair(part, shape, at)) {
        Ok(value) => typed.value = Some(value),
        Err(error) => typed.findings.push(Finding::error(at, error.to_string())),
    }
    typed
}

impl<T> Typed<T> {
    fn blank(&mut self, shape: &Shape, at: &FieldPath, finding: Option<Finding>) -> Value {
        self.findings.extend(finding);
        self.blanked.insert(at.0.clone());
        blank(shape)
    }

    fn repair(&mut self, value: &Value, shape: &Shape, at: &FieldPath) -> Value {
        match (shape, value) {
            _ if !shape.admits(value) => {
                let finding = Finding::error(
                    at,
                    format!("expected {}, found {}", shape.describe(), Shape::describe_value(value)),
                );
                let finding = match (shape, value) {
                    _ if value.get("$use").is_some() => {
                        finding.hint("`$use` stands only where `$if` can; put it in a var, and read that here")
                    }
                    (Shape::List(_), _) => finding.hint("start each item on a line of its own with `- `"),
                    (Shape::Text(_), Value::Bool(_) | Value::Number(_)) => finding.hint("quote the value"),
                    (Shape::Boolean | Shape::Integer, Value::String(_)) => {
                        finding.hint("write a plain value, without quotes or `${{ }}`")
                    }
                    _ => finding,
                };
                self.blank(shape, at, Some(finding))
            }
            (Shape::Either(options), _) => {
                let option = options.iter().find(|option| option.admits(value));
                self.repair(value, option.map_or(&Shape::Any, |option| option), at)
            }
            (Shape::Text(choices), Value::String(text)) if !choices.is_empty() && !choices.contains(text) => self
                .blank(
                    shape,
                    at,
                    Some(Finding::error(at, format!("`{text}` is not allowed here")).suggest(text, choices)),
                ),
            (Shape::List(item), Value::Array(list)) => {
                list.iter().enumerate().map(|(index, inner)| self.repair(inner, item, &at.join(index))).collect()
            }
            (Shape::Record { fields, .. }, Value::Object(map)) => {
                let (mut repaired, mut meant) = (serde_json::Map::new(), vec![]);
                for (key, inner) in map {
                    match shape.field(key) {
                        // `key:` with nothing after it is how a commented-out block reads.
                        Some(_) if inner.is_null() && fields.contains_key(key) => {}
                        Some(field) => _ = repaired.insert(key.clone(), self.repair(inner, field, &at.join(key))),
                        None if key == "$use" => {
                            let finding = Finding::error(Place::key(&at.join(key)), "unknown key `$use`");
                            let hint = "it needs `spec.libraries`, and stands for a node of a template or for a child";
                            self.findings.push(finding.hint(hint));
                        }
                        None => {
                            let known = shape.field_names();
                            meant.extend(super::did_you_mean(key, &known));
                            let finding = Finding::error(Place::key(&at.join(key)), format!("unknown key `{key}`"));
                            self.findings.push(finding.suggest(key, known));
                        }
                    }
                }
                for (key, field) in fields.iter().filter(|(_, field)| field.required) {
                    if !repaired.contains_key(key) {
                        let finding = Finding::error(at, format!("the key `{key}` is missing"))
                            .hint(format!("add `{key}` with {}", field.shape.describe()));
                        let finding = (!meant.contains(&key.as_str())).then_some(finding);
                        repaired.insert(key.clone(), self.blank(&field.shape, &at.join(key), finding));
                    }
                }
                Value::Object(repaired)
            }
            _ => value.clone(),
        }
    }
}

fn blank(shape: &Shape) -> Value {
    match shape {
        Shape::Any => Value::Null,
        Shape::Text(choices) => choices.first().cloned().unwrap_or_default().into(),
        Shape::Integer | Shape::Number | Shape::Scalar | Shape::Quantity => 0.into(),
        Shape::Bytes => "".into(),
        Shape::Boolean => false.into(),
        Shape::List(_) => Value::Array(vec![]),
        Shape::Record { fields, .. } => fields
            .iter()
            .filter(|(_, field)| field.required)
            .map(|(key, field)| (key.clone(), blank(&field.shape)))
            .collect(),
        Shape::Either(options) => options.first().map_or(Value::Null, |option| blank(option)),
    }
}
