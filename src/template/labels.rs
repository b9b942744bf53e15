//! Matches labels against a selector.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use minijinja::{State, Value, value::ValueKind};
use serde_json::{Map, Value as Json};

use super::{
    helpers::{Outcome, invalid, json},
    price, scalar_text,
    work::run,
};
use crate::model::Selector;

/// `subject` is a map of labels, or anything with `metadata`. Only the labels that the selector names are read, so a
/// change of another wakes no parent.
pub fn match_labels(state: &State, subject: &Value, selector: &Value) -> Outcome<bool> {
    let labels = labels_of(subject)?;
    let written = match json(state, selector)? {
        // As in Kubernetes, an absent selector matches nothing, and an empty one everything.
        Json::Null => return Ok(false),
        Json::Object(map) => read(&map),
        _ => None,
    };
    let written = written.ok_or_else(|| {
        invalid("match_labels: expected a selector: a map of labels, or one of `matchLabels` and `matchExpressions`")
    })?;
    // The selector's own message would quote it.
    let selector = Selector::new(&written).map_err(|_| {
        invalid(
            "match_labels: the selector needs valid label keys and values, and the operators In and NotIn with \
             values, or Exists and DoesNotExist without",
        )
    })?;
    let keys = written.match_labels.iter().flat_map(BTreeMap::keys);
    let (run, mut found) = (run(state)?, BTreeMap::new());
    for key in keys.chain(written.match_expressions.iter().flatten().map(|one| &one.key)) {
        let value = price::member(&labels, &Value::from(key.as_str()), &run)?;
        if !value.is_undefined() && !value.is_none() {
            run.hold(2 * value.as_str().map_or(0, str::len))?;
            let text = scalar_text(&value).map_err(|_| invalid("match_labels: a label's value is not a string"))?;
            found.insert(key.clone(), text);
        }
    }
    Ok(selector.matches(&found))
}

fn labels_of(subject: &Value) -> Outcome {
    // A label's value is never a map, so a label called `metadata` is not mistaken for an object's.
    let metadata = subject.get_attr("metadata").ok().filter(|metadata| metadata.kind() == ValueKind::Map);
    let labels = metadata.map_or_else(|| subject.clone(), |found| found.get_attr("labels").unwrap_or_default());
    match labels.kind() {
        ValueKind::Map | ValueKind::None => Ok(labels),
        ValueKind::Undefined if !subject.is_undefined() => Ok(labels),
        kind => Err(invalid(format!("match_labels: expected an object or a map of labels, found {kind}"))),
    }
}

/// Strict, since a misspelt key that is passed over would make the selector match more.
fn read(selector: &Map<String, Json>) -> Option<LabelSelector> {
    let is_part = |key: &String| key == "matchLabels" || key == "matchExpressions";
    if !selector.keys().any(is_part) {
        return Some(LabelSelector { match_labels: Some(texts(selector)?), match_expressions: None });
    }
    let mut read = LabelSelector::default();
    for (key, part) in selector {
        match (key.as_str(), part) {
            (_, Json::Null) if is_part(key) => {}
            ("matchLabels", Json::Object(labels)) => read.match_labels = Some(texts(labels)?),
            ("matchExpressions", Json::Array(list)) => {
                read.match_expressions = Some(list.iter().map(requirement).collect::<Option<_>>()?);
            }
            _ => return None,
        }
    }
    Some(read)
}

fn requirement(written: &Json) -> Option<LabelSelectorRequirement> {
    written.as_object().filter(|map| map.keys().all(|key| matches!(key.as_str(), "key" | "operator" | "values")))?;
    let values = match &written["values"] {
        Json::Null => None,
        values => Some(values.as_array()?.iter().map(text).collect::<Option<_>>()?),
    };
    Some(LabelSelectorRequirement { key: text(&written["key"])?, operator: text(&written["operator"])?, values })
}

fn texts(labels: &Map<String, Json>) -> Option<BTreeMap<String, String>> {
    labels.iter().map(|(key, value)| Some((key.clone(), text(value)?))).collect()
}

fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Bool(_) | Json::Number(_) => Some(value.to_string()),
        _ => None,
    }
}
