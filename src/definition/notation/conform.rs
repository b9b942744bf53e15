//! Checks a value against a field, and fills in its defaults.

use std::fmt;

use serde_json::{Value, json};

use super::field::{Field, MAX_WEIGHT, Preset, Type};
use crate::{
    definition::did_you_mean,
    model::{
        FieldPath, Shape, Step,
        constraints::{self, Checker, LIST_TYPE, OTHERS},
    },
};

/// Why a value does not fit. It names keys, but never a value, which may come from a Secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Within the value.
    pub path: FieldPath,
    pub message: String,
    /// It quotes a key that only the value has, and not the type.
    pub quotes_own_key: bool,
}

impl Mismatch {
    fn new(message: impl Into<String>) -> Self {
        Self { path: FieldPath::default(), message: message.into(), quotes_own_key: false }
    }

    fn under(mut self, step: impl Into<Step>) -> Self {
        self.path.0.insert(0, step.into());
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.0.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.path, self.message) }
    }
}

impl Field {
    /// Fills in the defaults, and gives the first thing that does not fit. As on the API server, a key that is null
    /// counts as left out. Unlike there, an unknown key is a mistake.
    pub fn conform(&self, value: &mut Value) -> Result<(), Mismatch> {
        self.conform_and_weigh(value).map(drop)
    }

    /// Gives about how many bytes the defaults have added.
    pub(super) fn conform_and_weigh(&self, value: &mut Value) -> Result<usize, Mismatch> {
        let mut walk = Walk::default();
        walk.visit(self, value).map(|()| walk.added)
    }

    /// Without the defaults of its own fields, and with its weight.
    pub(super) fn bare_default(&self) -> Option<(Value, usize)> {
        match &self.default {
            Preset::Given { value, weight } => Some((value.clone(), *weight)),
            _ => self.has_default().then(|| (json!({}), 2)),
        }
    }
}

#[derive(Default)]
struct Walk {
    checker: Checker,
    added: usize,
}

impl Walk {
    fn visit(&mut self, field: &Field, value: &mut Value) -> Result<(), Mismatch> {
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        match (&field.of, &mut *value) {
            (Type::Any | Type::Broken, _)
            | (Type::String | Type::IntOrString, Value::String(_))
            | (Type::Number, Value::Number(_))
            | (Type::Boolean, Value::Bool(_))
            | (Type::Object, Value::Object(_)) => {}
            (Type::Integer | Type::IntOrString, Value::Number(number)) if is_whole => {
                // A division gives `3.0`, which would be rendered as that.
                if let Some(float) = number.as_f64().filter(|_| number.is_f64()) {
                    *value = crate::definition::yaml::from_float(float);
                }
            }
            (Type::List(item), Value::Array(list)) => {
                for (index, inner) in list.iter_mut().enumerate() {
                    self.visit(item, inner).map_err(|mismatch| mismatch.under(index))?;
                }
            }
            (Type::Map(entry), Value::Object(map)) => {
                map.retain(|_, inner| !inner.is_null() || matches!(entry.of, Type::Any));
                for (key, inner) in map {
                    self.visit(entry, inner)
                        .map_err(|mismatch| Mismatch { quotes_own_key: true, ..mismatch.under(key) })?;
                }
            }
            (Type::Record(record), Value::Object(map)) => {
                if let Some(key) = map.keys().find(|key| !record.fields.contains_key(*key)) {
                    return Err(unknown_key(key, field));
                }
                map.retain(|_, inner| !inner.is_null());
                for (key, inner) in &record.fields {
                    if !map.contains_key(key)
                        && let Some((default, weight)) = inner.bare_default()
                    {
                        self.added += key.len() + weight;
                        map.insert(key.clone(), default);
                    }
                    match map.get_mut(key) {
                        _ if self.added > MAX_WEIGHT => return Err(Mismatch::new("its defaults come to over 1 MiB")),
                        Some(value) => self.visit(inner, value).map_err(|mismatch| mismatch.under(key))?,
                        None if inner.required => return Err(Mismatch::new(format!("`{key}` is required"))),
                        None => {}
                    }
                }
            }
            (of, value) => {
                return Err(Mismatch::new(format!(
                    "expected {}, found {}",
                    of.describe(),
                    Shape::describe_value(value)
                )));
            }
        }
        self.check_limits(field, value)
    }

    fn check_limits(&mut self, field: &Field, value: &Value) -> Result<(), Mismatch> {
        let mut breaks = |limit: &constraints::Constraint| match (&field.pattern, value.as_str()) {
            (Some(pattern), Some(text)) if limit[0] == "pattern" => !pattern.is_match(text),
            _ => self.checker.holds(limit, &field.keywords, value) == Some(false),
        };
        match OTHERS.iter().find(|limit| breaks(limit)) {
            None => Ok(()),
            Some(limit) if limit[0] == LIST_TYPE => Err(Mismatch::new("an item is there twice")),
            Some(limit) => Err(Mismatch::new(format!("it breaks `{}`", constraints::text(limit, &field.keywords)))),
        }
    }
}

fn unknown_key(key: &str, record: &Field) -> Mismatch {
    let known: Vec<_> = record.fields().map(|(name, _)| name.as_str()).collect();
    let hint = did_you_mean(key, &known).map(|nearest| format!("; did you mean `{nearest}`?"));
    Mismatch { quotes_own_key: true, ..Mismatch::new(format!("unknown key `{key}`{}", hint.unwrap_or_default())) }
}
