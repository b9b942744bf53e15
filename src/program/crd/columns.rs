//! The columns of `kubectl get`.

use serde_json::{Value, json};

use super::{dialect, keywords::refusal};
use crate::{
    definition::{Column, ColumnType, Finding, Level, Place},
    model::{FieldPath, Shape},
    program::fit,
    template::JsonPath,
};

const FORMATS: [&str; 8] = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

pub fn ready_column() -> Value {
    json!({"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"})
}

fn shape_of(schema: &Value) -> Shape {
    Shape::from_schema(schema).with_object_metadata()
}

/// `schema` is that of the whole object.
pub fn generate(columns: &[Column], schema: &Value) -> Vec<Value> {
    let shape = if columns.is_empty() { Shape::Any } else { shape_of(schema) };
    let written = columns.iter().map(|column| {
        let path = dialect::translate(&column.json_path, &shape);
        let mut entry = json!({
            "name": column.name,
            "type": column.r#type.unwrap_or(ColumnType::String),
            "jsonPath": path.unwrap_or_else(|_| dialect::verbatim(&column.json_path)),
            "description": column.description,
            "format": column.format,
            "priority": column.priority.filter(|priority| *priority != 0),
        });
        entry.as_object_mut().into_iter().for_each(|entry| entry.retain(|_, value| !value.is_null()));
        entry
    });
    let unless_written = |default: Value| {
        let name = default["name"].as_str().unwrap_or_default();
        (!columns.iter().any(|column| column.name.eq_ignore_ascii_case(name))).then_some(default)
    };
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    let reason =
        json!({"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"});
    [ready_column(), reason].into_iter().filter_map(unless_written).chain(written).chain(unless_written(age)).collect()
}

pub fn check(columns: &[Column], schema: &Value, at: &FieldPath) -> Vec<Finding> {
    let (mut findings, shape) = (vec![], if columns.is_empty() { Shape::Any } else { shape_of(schema) });
    for (index, column) in columns.iter().enumerate() {
        let at = at.join(index);
        if column.name.is_empty() {
            findings.push(refusal(&at.join("name"), "a column needs a name"));
        }
        if let Some(format) = column.format.as_deref().filter(|format| !format.is_empty() && !FORMATS.contains(format))
        {
            findings.push(refusal(&at.join("format"), format!("unknown format `{format}`")).suggest(format, FORMATS));
        }
        findings.extend(check_path(&column.json_path, &shape, &at.join("jsonPath")));
    }
    findings
}

fn check_path(written: &str, shape: &Shape, at: &FieldPath) -> Option<Finding> {
    if let Err(error) = dialect::translate(written, shape) {
        return Some(refusal(at, format!("`kubectl get` cannot show this: {}", error.message)).hint(error.hint));
    }
    let finding = fit::steps(shape, &JsonPath::parse(written).ok()?.outline(), "the parent", |_| Place::value(at))?;
    let message = format!("this column stays empty: {}", finding.message);
    Some(Finding { message, ..finding }.level(Level::Warning))
}
