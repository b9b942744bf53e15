//! Finds reads that count on a default which does not apply. The server fills in a field only if its map is there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::defaults;
use crate::{
    definition::{Finding, Level, Place},
    model::{
        FieldPath, Step,
        constraints::{RULES, is_unset, properties, requires},
    },
    program::reads::{Owner, Site},
    template::{Group, Read},
};

/// `spec` is the written schema, at `at`.
pub fn blocks_without_default(spec: &Value, at: &FieldPath, sites: &[Site]) -> Vec<Finding> {
    let all = || sites.iter().flat_map(|site| site.uses.reads.iter().map(move |read| (site, read)));
    let guarded_vars: Vec<_> =
        all().filter(|(_, read)| read.root == "vars" && read.guarded).filter_map(|(_, read)| read.key(0)).collect();
    let (mut stalled, mut tested) = (BTreeMap::new(), vec![]);
    for (site, read) in all().filter(|(_, read)| read.root == "parent" && read.key(0) == Some("spec")) {
        let (blocks, end, place) = follow(spec, at, read);
        let is_guarded = read.guarded
            || matches!(&site.owner, Owner::Member(Group::Vars, id) if guarded_vars.contains(&id.as_str()));
        if is_guarded {
            tested.extend(blocks.into_iter().map(|(_, block)| block));
            continue;
        }
        // Whoever holds a whole map can ask whether a key is in it.
        tested.extend(properties(end).map(|(key, _)| place.join("properties").join(key)));
        // To a precondition or a status rule, something missing is an answer.
        let has_default = |schema: &Value| !schema["default"].is_null();
        if site.owner != Owner::Other && (has_default(end) || properties(end).any(|(_, field)| has_default(field))) {
            stalled.extend(blocks.into_iter().map(|(key, block)| (block, key)));
        }
    }
    // A definition that asks anywhere whether a block is there means it to be optional.
    tested.iter().for_each(|block| _ = stalled.remove(block));
    let warn = |(block, key): (FieldPath, &str)| {
        let message =
            format!("a parent that leaves out `{key}` gets none of the defaults in it, and a template reads them");
        Finding::error(Place::key(&block), message).level(Level::Warning).hint("add `default: {}` here")
    };
    stalled.into_iter().map(warn).collect()
}

/// The blocks on the way of a read that lack `default: {}`, and the schema at which it ends, each with its place.
fn follow<'a>(spec: &'a Value, at: &FieldPath, read: &'a Read) -> (Vec<(&'a str, FieldPath)>, &'a Value, FieldPath) {
    let (mut blocks, mut schema, mut at) = (vec![], spec, at.clone());
    for (step, _) in &read.steps[1..] {
        (schema, at) = match step {
            Some(Step::Key(key)) if let Some(field) = schema["properties"].get(key) => {
                let at = at.join("properties").join(key);
                blocks.extend(could_default(schema, key, field).then(|| (key.as_str(), at.clone())));
                (field, at)
            }
            _ if schema["items"].is_object() => (&schema["items"], at.join("items")),
            _ => (&schema["additionalProperties"], at.join("additionalProperties")),
        };
    }
    (blocks, schema, at)
}

/// Whether the field is a map that may be left out, and no rule could tell that from an empty one.
fn could_default(around: &Value, key: &str, field: &Value) -> bool {
    field["type"] == "object"
        && field["default"].is_null()
        && !requires(around, key)
        && defaults::admits(field, &json!({}))
        && is_unset(&field[RULES])
        && ["allOf", "anyOf", "oneOf", "not", RULES].iter().all(|rules| !around[rules].to_string().contains(key))
}
