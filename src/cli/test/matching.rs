//! Partial objects: an expectation holds when the part of the live object that it speaks of equals it.

use serde_json::Value;

use crate::model::items;

/// The part of `live` that `expected` speaks of. Conditions match by type; any other list must match item by item.
pub fn project(expected: &Value, live: &Value, key: &str) -> Value {
    match (expected, live) {
        (Value::Object(wanted), Value::Object(_)) => {
            wanted.iter().map(|(key, inner)| (key.clone(), project(inner, &live[key], key))).collect()
        }
        // What must be absent is absent when all around it is.
        (Value::Object(wanted), Value::Null) if !wanted.is_empty() && wanted.values().all(Value::is_null) => {
            expected.clone()
        }
        (Value::Array(wanted), _) if key == "conditions" && !wanted.is_empty() => {
            let with_type = |inner: &Value| {
                items(live).iter().find(|found| found["type"] == inner["type"]).cloned().unwrap_or_else(|| {
                    if inner.get("status").is_some() { serde_json::json!({"type": inner["type"]}) } else { Value::Null }
                })
            };
            wanted.iter().map(|inner| project(inner, &with_type(inner), "")).collect()
        }
        (Value::Array(wanted), Value::Array(found)) => found
            .iter()
            .enumerate()
            .map(|(index, item)| wanted.get(index).map_or_else(|| item.clone(), |inner| project(inner, item, "")))
            .collect(),
        // YAML reads an unquoted True as a boolean.
        (Value::Bool(flag), Value::String(text)) if key == "status" && text.eq_ignore_ascii_case(&flag.to_string()) => {
            expected.clone()
        }
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expectation_is_partial_but_never_vacuous() {
        let live = json!({"a": 1, "list": [{"x": 1, "y": 2}], "conditions": [{"type": "A", "status": "True"}, {"type": "B", "status": "False"}]});
        let holds = |expected: Value| project(&expected, &live, "") == expected;
        assert!(holds(json!({"a": 1, "b": null, "gone": {"c": null}, "list": [{"x": 1}]})));
        assert!(holds(json!({"conditions": [{"type": "B", "status": false}, {"type": "C", "status": null}]})));
        for wrong in [
            json!({"a": null}),
            json!({"a": "1"}),
            json!({"list": []}),
            json!({"conditions": [{"type": "C", "status": "True"}]}),
        ] {
            assert!(!holds(wrong.clone()), "{wrong}");
        }
    }
}
