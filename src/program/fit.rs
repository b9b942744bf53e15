//! Checks templates and paths against the schemas of their kinds.

use serde_json::Value;

use crate::{
    definition::{Finding, Level, Place},
    model::{FieldPath, Quantity, Shape, Step},
    template::{JsonPath, Template},
};

/// Findings here never stop `run`: the cluster may be newer than the schemas at hand.
fn suspect(place: impl Into<Place>, message: String) -> Finding {
    Finding::error(place, message).level(Level::Suspect)
}

pub fn template(node: &Template, shape: &Shape, at: &FieldPath, findings: &mut Vec<Finding>) {
    let mut mistyped =
        |found: &str| findings.push(suspect(at, format!("expected {}, found {found}", shape.describe())));
    match (node, shape) {
        (_, Shape::Any | Shape::Either(_)) | (Template::Value(_) | Template::Literal(Value::Null), _) => {}
        (Template::Call(call), _) => template(&call.body, shape, &call.body_at, findings),
        (Template::Literal(Value::Number(_) | Value::Bool(_)), Shape::Text(_) | Shape::Bytes) => {}
        (Template::Literal(value), _) if !shape.admits(value) => mistyped(Shape::describe_value(value)),
        (Template::Literal(Value::String(text)), Shape::Text(choices))
            if !choices.is_empty() && !choices.contains(text) =>
        {
            findings.push(suspect(at, format!("`{text}` is not allowed here")).suggest(text, choices));
        }
        (Template::Literal(Value::String(text)), Shape::Quantity) if Quantity::parse(text).is_none() => {
            findings.push(suspect(at, format!("`{text}` is not a quantity")).hint("for example 500m, 128Mi or 2G"));
        }
        (Template::Literal(_), _) => {}
        (Template::Text(_), _) if shape.admits(&Value::from("")) => {}
        (Template::Text(_), _) => mistyped("a string; only a lone `${{ }}` keeps its value's type"),
        (Template::If { then, otherwise, .. }, _) => {
            template(then, shape, &at.join("$then"), findings);
            template(otherwise, shape, &at.join("$else"), findings);
        }
        (Template::For { .. }, Shape::List(item)) => list_item(node, item, at, findings),
        (Template::For { body, .. }, _) => template(body, shape, &at.join("$do"), findings),
        (Template::List(items), Shape::List(item)) => {
            items.iter().enumerate().for_each(|(index, inner)| list_item(inner, item, &at.join(index), findings));
        }
        (Template::List(_), _) => mistyped("a list"),
        (Template::Map { bases, entries }, Shape::Record { .. }) => {
            bases.iter().for_each(|base| template(base, shape, at, findings));
            for entry in entries.iter().filter(|entry| entry.key.literal_text().is_some()) {
                let (key, at) = (&entry.written_key, at.join(&entry.written_key));
                match shape.field(key) {
                    Some(field) => template(&entry.value, field, &at, findings),
                    None => findings.push(
                        suspect(Place::key(&at), format!("unknown field `{key}`")).suggest(key, shape.field_names()),
                    ),
                }
            }
        }
        (Template::Map { .. }, _) => mistyped("a map"),
    }
}

fn list_item(node: &Template, item: &Shape, at: &FieldPath, findings: &mut Vec<Finding>) {
    match node {
        Template::For { body, .. } => match body.unwrapped(&at.join("$do")) {
            (Template::List(items), at) => {
                items.iter().enumerate().for_each(|(index, inner)| list_item(inner, item, &at.join(index), findings))
            }
            (body, at) => list_item(body, item, at, findings),
        },
        Template::Call(call) => list_item(&call.body, item, &call.body_at, findings),
        Template::If { then, otherwise, .. } => {
            list_item(then, item, &at.join("$then"), findings);
            list_item(otherwise, item, &at.join("$else"), findings);
        }
        _ => template(node, item, at, findings),
    }
}

/// Whether the template has something written out under this key, in any branch.
pub fn may_write(node: &Template, key: &str) -> bool {
    let is_empty = |value: &Template| match value {
        Template::Map { bases, entries } => bases.is_empty() && entries.is_empty(),
        other => matches!(other, Template::Literal(serde_json::Value::Null)),
    };
    match node {
        Template::Map { bases, .. } => {
            node.entry(key).is_some_and(|value| !is_empty(value)) || bases.iter().any(|base| may_write(base, key))
        }
        Template::If { then, otherwise, .. } => may_write(then, key) || may_write(otherwise, key),
        Template::For { body, .. } => may_write(body, key),
        Template::Call(call) => call.given().chain([&call.body]).any(|part| may_write(part, key)),
        _ => false,
    }
}

/// The mistakes in the conditions that a `Patch` writes out for its target.
pub fn patched_conditions(object: &Template, at: &FieldPath) -> Vec<Finding> {
    let Some(Template::List(conditions)) = object.entry("status").and_then(|status| status.entry("conditions")) else {
        return vec![];
    };
    let mut findings = vec![];
    for (index, condition) in conditions.iter().enumerate() {
        let at = at.join("status").join("conditions").join(index);
        if condition.entry("lastTransitionTime").is_some() {
            let finding =
                Finding::error(Place::key(&at.join("lastTransitionTime")), "the engine keeps this time itself");
            findings.push(finding.level(Level::Warning).hint("remove it"));
        }
        if let Template::Map { bases, entries } = condition
            && bases.is_empty()
            && entries.iter().all(|entry| entry.key.literal_text().is_some())
        {
            let lacking = ["type", "status"].into_iter().filter(|key| condition.entry(key).is_none());
            findings.extend(lacking.map(|key| suspect(&at, format!("a condition needs a `{key}`"))));
        }
    }
    findings
}

/// The first of `steps` that `shape` has no place for, and a finding for it at `place(position)`.
pub fn steps(shape: &Shape, steps: &[Option<Step>], subject: &str, place: impl Fn(usize) -> Place) -> Option<Finding> {
    let mut shape = shape;
    for (position, step) in steps.iter().enumerate() {
        shape = match (step, shape) {
            (None, Shape::List(item)) => item,
            (None, Shape::Record { fields, others: Some(others) }) if fields.is_empty() => others,
            (None, _) | (Some(Step::Index(_)), Shape::Text(_) | Shape::Bytes) => return None,
            (Some(step), _) if let Some(inner) = shape.step(step) => inner,
            (Some(Step::Key(key)), Shape::Record { .. }) => {
                return Some(
                    suspect(place(position), format!("{subject} has no field `{key}` here"))
                        .suggest(key, shape.field_names()),
                );
            }
            (Some(Step::Key(key)), _) => {
                let finding = suspect(
                    place(position),
                    format!("{subject} has {} here, so `{key}` is never found", shape.describe()),
                );
                return Some(finding.hint(match shape {
                    Shape::List(_) => "pick an item first, as in `[0]`",
                    _ => "put a key with dots in brackets: `['example.com/key']`",
                }));
            }
            (Some(Step::Index(_)), _) => {
                return Some(suspect(place(position), format!("{subject} has {} here, not a list", shape.describe())));
            }
        };
    }
    None
}

pub fn ignore_path(path: &JsonPath, shape: &Shape, subject: &str, at: &FieldPath) -> Option<Finding> {
    let outline = path.outline();
    let key = |position: usize| match outline.get(position) {
        Some(Some(Step::Key(key))) => key.as_str(),
        _ => "",
    };
    let is_identity = matches!((key(0), key(1)), ("apiVersion" | "kind", _) | ("metadata", "name" | "namespace"));
    if path.is_root() || is_identity || key(0) == "metadata" && outline.len() == 1 {
        return Some(
            Finding::error(at, "an object's identity cannot be ignored")
                .hint("to leave all of it alone, use `ownership: CreateOnly`"),
        );
    }
    if key(0) == "stringData" {
        return Some(
            Finding::error(at, "this path can match nothing").hint("`stringData` is stored as `data`: write `$.data…`"),
        );
    }
    let finding = steps(shape, &outline, subject, |_| Place::value(at))?;
    Some(Finding { message: format!("this path can match nothing: {}", finding.message), ..finding })
}
