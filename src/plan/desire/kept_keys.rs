//! Puts back into an object the keys that skipped items gave when it was last written.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    model::{FieldPath, Shape, items, names},
    template::{Gap, Makers, Template},
};

/// The maps that a render leaves out when they are empty.
const OMITTED: [&[&str]; 3] = [&["data"], &["metadata", "labels"], &["metadata", "annotations"]];

/// `applied` is what the entry has last written.
pub fn keep_keys(gap: &Gap, applied: &Value, (template, shape): (&Template, &Shape), body: &mut Value) {
    let omitted = OMITTED.map(FieldPath::keys).into_iter();
    let omitted: Vec<_> = omitted.filter(|path| path.get(body).is_none() && path.get(applied).is_some()).collect();
    omitted.iter().for_each(|path| path.set(body, json!({})));
    let object = Place { makers: Makers::of(template), shape };
    for (field, value) in body.as_object_mut().into_iter().flatten() {
        let mut place = object.field(field);
        if field == "data" {
            // A Secret's have been merged.
            place.makers.add(object.makers.field("stringData"));
        }
        if field != "metadata" {
            place.keep(gap, &applied[field], value);
            continue;
        }
        let maps = value.as_object_mut().into_iter().flatten();
        for (key, map) in maps.filter(|(key, _)| *key == "labels" || *key == "annotations") {
            place.field(key).keep(gap, &applied[field][key], map);
        }
    }
    for path in omitted {
        if path.get(body) == Some(&json!({})) {
            path.remove(body);
        }
    }
}

struct Place<'a> {
    makers: Makers<'a>,
    shape: &'a Shape,
}

impl Place<'_> {
    fn field(&self, key: &str) -> Self {
        Self { makers: self.makers.field(key), shape: self.shape.field(key).unwrap_or(&Shape::Any) }
    }

    fn keep(&self, gap: &Gap, earlier: &Value, value: &mut Value) {
        match value {
            Value::Object(map) => {
                // A key that has left a written map has left for good.
                let is_computed = self.makers.compute_keys();
                let is_free = is_computed && matches!(self.shape, Shape::Any | Shape::Record { others: Some(_), .. });
                let earlier = earlier.as_object().into_iter().flatten();
                for (key, earlier) in earlier.filter(|(key, _)| !key.starts_with(names::PREFIX)) {
                    let is_named = is_computed && gap.keys.contains(key);
                    match map.get_mut(key) {
                        // Several items have been merged under one key.
                        Some(inner) if is_named && is_free => self.field(key).keep(&Gap::unknown(), earlier, inner),
                        Some(inner) => self.field(key).keep(gap, earlier, inner),
                        None if is_named || gap.has_others && is_free => _ = map.insert(key.clone(), earlier.clone()),
                        None => {}
                    }
                }
            }
            Value::Array(list) => self.keep_in_items(gap, items(earlier), list),
            _ => {}
        }
    }

    fn keep_in_items(&self, gap: &Gap, earlier: &[Value], list: &mut [Value]) {
        let place = Self { makers: self.makers.items(), shape: self.shape.item() };
        // A position may have passed to another item, which must not inherit all that the first had.
        let by_position = (earlier.len() == list.len()).then(|| Gap { has_others: false, ..gap.clone() });
        let by_name: HashMap<_, _> = earlier.iter().filter_map(|item| Some((item["name"].as_str()?, item))).collect();
        for (index, item) in list.iter_mut().enumerate() {
            let counterpart = match item["name"].as_str() {
                Some(name) => by_name.get(name).map(|earlier| (gap, *earlier)),
                None => by_position.as_ref().zip(earlier.get(index)),
            };
            if let Some((gap, earlier)) = counterpart {
                place.keep(gap, earlier, item);
            }
        }
    }
}
