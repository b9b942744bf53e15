//! Puts back into an object the keys that skipped items gave when it was last written.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    model::{FieldPath, Shape, items, names},
    template::Gap,
};

/// The maps that a render leaves out when they are empty.
const OMITTED: [&[&str]; 3] = [&["data"], &["metadata", "labels"], &["metadata", "annotations"]];

/// `applied` is what the entry has last written.
pub fn keep_keys(gap: &Gap, applied: &Value, shape: &Shape, body: &mut Value) {
    let omitted = OMITTED.map(FieldPath::keys).into_iter();
    let omitted: Vec<_> = omitted.filter(|path| path.get(body).is_none() && path.get(applied).is_some()).collect();
    omitted.iter().for_each(|path| path.set(body, json!({})));
    for (field, value) in body.as_object_mut().into_iter().flatten() {
        if field != "metadata" {
            keep_within(gap, &applied[field], shape.field(field).unwrap_or(&Shape::Any), value);
            continue;
        }
        let maps =
            value.as_object_mut().into_iter().flatten().filter(|(key, _)| *key == "labels" || *key == "annotations");
        maps.for_each(|(key, map)| keep_within(gap, &applied[field][key], &Shape::Any, map));
    }
    for path in omitted {
        if path.get(body) == Some(&json!({})) {
            path.remove(body);
        }
    }
}

fn keep_within(gap: &Gap, earlier: &Value, shape: &Shape, value: &mut Value) {
    match value {
        Value::Object(map) => {
            let takes_any_key = matches!(shape, Shape::Any | Shape::Record { others: Some(_), .. });
            for (key, earlier) in
                earlier.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with(names::PREFIX))
            {
                let (is_named, shape) = (gap.keys.contains(key), shape.field(key).unwrap_or(&Shape::Any));
                match map.get_mut(key) {
                    // Several items have been merged under one key.
                    Some(inner) if is_named && takes_any_key => keep_within(&Gap::unknown(), earlier, shape, inner),
                    Some(inner) => keep_within(gap, earlier, shape, inner),
                    None if is_named || gap.has_others && takes_any_key => _ = map.insert(key.clone(), earlier.clone()),
                    None => {}
                }
            }
        }
        Value::Array(list) => {
            let earlier = items(earlier);
            // A position may have passed to another item, which must not inherit all that the first had.
            let by_position = (earlier.len() == list.len()).then(|| Gap { has_others: false, ..gap.clone() });
            let by_name: HashMap<_, _> =
                earlier.iter().filter_map(|item| Some((item["name"].as_str()?, item))).collect();
            for (index, item) in list.iter_mut().enumerate() {
                let counterpart = match item["name"].as_str() {
                    Some(name) => by_name.get(name).map(|earlier| (gap, *earlier)),
                    None => by_position.as_ref().zip(earlier.get(index)),
                };
                if let Some((gap, earlier)) = counterpart {
                    keep_within(gap, earlier, shape.item(), item);
                }
            }
        }
        _ => {}
    }
}
