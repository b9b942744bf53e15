//! Finds reads that count on a default which does not apply. The server fills in a field only if its map is there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    defaults,
    parts::{Part, Parts},
};
use crate::{
    definition::{Finding, Level, ParentCrd, Place},
    model::{
        FieldPath, Step,
        constraints::{RULES, is_unset, properties, requires},
    },
    program::reads::{Owner, Site},
    template::{Group, Read},
};

/// `at` is the place of `crd`.
pub fn blocks_without_default(crd: &ParentCrd, at: &FieldPath, sites: &[Site]) -> Vec<Finding> {
    let Some(spec) = Parts::read(crd, at).spec else { return vec![] };
    let all = || sites.iter().flat_map(|site| site.uses.reads.iter().map(move |read| (site, read)));
    let guarded_vars: Vec<_> =
        all().filter(|(_, read)| read.root == "vars" && read.guarded).filter_map(|(_, read)| read.key(0)).collect();
    let (mut stalled, mut tested) = (BTreeMap::new(), vec![]);
    for (site, read) in all().filter(|(_, read)| read.root == "parent" && read.key(0) == Some("spec")) {
        let (blocks, end, place) = follow(&spec, read);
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
        spec.locate(Finding::error(Place::key(&block), message).level(Level::Warning).hint(match spec.is_short() {
            true => "make it required, give it or its required fields a default, or test whether it `is defined`",
            false => "add `default: {}` here",
        }))
    };
    stalled.into_iter().map(warn).collect()
}

/// The blocks on the way of a read that lack `default: {}`, and the schema at which it ends, each with its place.
fn follow<'a>(spec: &'a Part, read: &'a Read) -> (Vec<(&'a str, FieldPath)>, &'a Value, FieldPath) {
    let (mut blocks, mut schema, mut at) = (vec![], &spec.schema, spec.at.clone());
    for (step, _) in &read.steps[1..] {
        (schema, at) = match step {
            Some(Step::Key(key)) if let Some(field) = schema["properties"].get(key) => {
                let at = at.join("properties").join(key);
                // The short notation gives a map its default by itself, wherever it can have one.
                let is_block =
                    if spec.is_short() { may_be_absent(schema, key, field) } else { could_default(schema, key, field) };
                blocks.extend(is_block.then(|| (key.as_str(), at.clone())));
                (field, at)
            }
            _ if schema["items"].is_object() => (&schema["items"], at.join("items")),
            _ => (&schema["additionalProperties"], at.join("additionalProperties")),
        };
    }
    (blocks, schema, at)
}

fn may_be_absent(around: &Value, key: &str, field: &Value) -> bool {
    field["properties"].is_object() && field["default"].is_null() && !requires(around, key)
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
