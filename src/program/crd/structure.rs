//! Checks that a schema is structural: it gives every value one type, which pruning, defaults and merging can rely on.

use serde_json::{Value, json};

use super::keywords::{self, refusal};
use crate::{
    definition::{Finding, Level, Place},
    model::{
        FieldPath,
        constraints::{
            EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE, RULES, is_unset, properties, requires,
        },
        items,
    },
};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const OTHER_KEYS: &str = "additionalProperties";

pub fn check(schema: &Value, at: &FieldPath) -> Vec<Finding> {
    let mut walk = Walk { findings: vec![] };
    walk.field(schema, at);
    walk.findings
}

struct Walk {
    findings: Vec<Finding>,
}

impl Walk {
    /// The schema of a field or an item.
    fn field(&mut self, schema: &Value, at: &FieldPath) {
        if !schema.is_object() {
            // A boolean is a schema elsewhere, if not in a CRD.
            return self.findings.push(no_schema(at).level(if schema.is_boolean() {
                Level::Suspect
            } else {
                Level::Error
            }));
        }
        keywords::check(schema, at, Level::Error, &mut self.findings);
        self.findings.extend(check_type(schema, at));
        self.map(schema, at);
        self.list(schema, at);
        if schema[EMBEDDED] == true {
            self.resource(schema, at);
        }
        let spells_out_types = |schema: &Value| schema["anyOf"] == json!([{"type": "integer"}, {"type": "string"}]);
        for (branch, place) in branches(schema, at) {
            // These are the two ways to say `x-kubernetes-int-or-string` again for other readers of OpenAPI.
            if place == at.join("allOf").join(0) && spells_out_types(branch) {
                let mut rest = branch.clone();
                rest["anyOf"].take();
                self.branch(&rest, &place);
            } else if !(place.starts_with(&at.join("anyOf")) && spells_out_types(schema)) {
                self.branch(branch, &place);
            }
        }
        inner(schema, at).for_each(|(inner, at)| self.field(inner, &at));
        if !schema[OTHER_KEYS].is_null() && !schema[OTHER_KEYS].is_boolean() {
            self.field(&schema[OTHER_KEYS], &at.join(OTHER_KEYS));
        }
    }

    /// A schema within `anyOf` and its like, which may only narrow down values.
    fn branch(&mut self, schema: &Value, at: &FieldPath) {
        if !schema.is_object() {
            return self.findings.push(no_schema(at));
        }
        keywords::check(schema, at, Level::Suspect, &mut self.findings);
        let structural = ["type", "title", "description", "nullable", OTHER_KEYS, "default"];
        for key in
            structural.into_iter().chain([PRESERVE, EMBEDDED, INT_OR_STRING, LIST_TYPE, LIST_KEYS, MAP_TYPE, RULES])
        {
            if !is_unset(&schema[key]) || key == "default" && !schema[key].is_null() {
                let message = format!("`{key}` cannot be inside `allOf`, `anyOf`, `oneOf` or `not`");
                self.findings.push(refusal(Place::key(&at.join(key)), message).hint(match key {
                    "type" => format!("give the type outside; for several, write `{INT_OR_STRING}` or `{PRESERVE}`"),
                    _ => "move it to the schema outside".to_owned(),
                }));
            }
        }
        if schema["properties"].get("metadata").is_some() {
            let place = Place::key(&at.join("properties").join("metadata"));
            self.findings.push(refusal(place, "`metadata` cannot be inside `allOf`, `anyOf`, `oneOf` or `not`"));
        }
        self.findings.extend(check_other_keys(schema, at).filter(|_| schema[OTHER_KEYS] == false));
        branches(schema, at).chain(inner(schema, at)).for_each(|(inner, at)| self.branch(inner, &at));
    }

    fn map(&mut self, schema: &Value, at: &FieldPath) {
        self.findings.extend(check_other_keys(schema, at));
        // The server takes such a schema, but prunes the field before it asks for it.
        let is_closed = schema["properties"].is_object() && schema[PRESERVE] != true && schema[EMBEDDED] != true;
        for (index, name) in items(&schema["required"]).iter().enumerate() {
            let is_unknown = |name: &&str| schema["properties"].get(name).is_none() && is_unset(&schema[OTHER_KEYS]);
            if let Some(name) = name.as_str().filter(|name| is_closed && is_unknown(name)) {
                let finding =
                    refusal(&at.join("required").join(index), format!("`{name}` is not among the properties"));
                self.findings.push(finding.suggest(name, properties(schema).map(|(key, _)| key)));
            }
        }
    }

    fn list(&mut self, schema: &Value, at: &FieldPath) {
        let (item, keys, place) = (&schema["items"], items(&schema[LIST_KEYS]), at.join("items"));
        if !keys.is_empty() && schema[LIST_TYPE] != "map" {
            self.findings.push(refusal(Place::key(&at.join(LIST_KEYS)), format!("keys need `{LIST_TYPE}: map`")));
        }
        match schema[LIST_TYPE].as_str().filter(|_| item.is_object()) {
            Some("set") => {
                let (key, is_atomic) = match item["type"].as_str() {
                    Some("object") => (MAP_TYPE, item[MAP_TYPE] == "atomic"),
                    _ => (LIST_TYPE, item[LIST_TYPE].is_null() || item[LIST_TYPE] == "atomic"),
                };
                let finding = refusal(&place, format!("the items of a set need `{key}: atomic`"));
                self.findings.extend((!is_atomic).then_some(finding));
            }
            Some("map") if item["type"] != "object" => {
                self.findings.push(refusal(&place, "the items of a list with keys need `type: object`"));
            }
            Some("map") if keys.is_empty() => {
                self.findings.push(refusal(&at.join(LIST_TYPE), format!("such a list needs `{LIST_KEYS}`")));
            }
            Some("map") => self.findings.extend((0..keys.len()).filter_map(|index| check_key(item, keys, index, at))),
            _ => return,
        }
        if item["nullable"] == true {
            self.findings.push(refusal(&place.join("nullable"), "the items of a set or a keyed list cannot be null"));
        }
    }

    fn resource(&mut self, schema: &Value, at: &FieldPath) {
        if !schema[OTHER_KEYS].is_null() {
            let message = format!("an embedded resource cannot have `{OTHER_KEYS}`");
            self.findings.push(refusal(Place::key(&at.join(OTHER_KEYS)), message));
        } else if schema[PRESERVE] != true && properties(schema).next().is_none() {
            self.findings.push(refusal(at, format!("an embedded resource needs `properties` or `{PRESERVE}`")));
        }
        for (key, name) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
            let Some(field) = schema["properties"].get(key) else { continue };
            let at = at.join("properties").join(key);
            if field["type"] != name {
                self.findings.push(refusal(&at.join("type"), format!("in an embedded resource this must be `{name}`")));
            }
            self.metadata(field, &at, false);
        }
    }

    fn metadata(&mut self, schema: &Value, at: &FieldPath, is_in_map: bool) {
        if schema[EMBEDDED] == true {
            self.findings.push(refusal(Place::key(&at.join(EMBEDDED)), "metadata cannot hold a resource"));
        }
        if is_in_map && !schema["default"].is_null() {
            let message = format!("in metadata, `{OTHER_KEYS}` cannot have a default");
            self.findings.push(refusal(Place::key(&at.join("default")), message));
        }
        inner(schema, at).for_each(|(inner, at)| self.metadata(inner, &at, is_in_map));
        if schema[OTHER_KEYS].is_object() {
            self.metadata(&schema[OTHER_KEYS], &at.join(OTHER_KEYS), true);
        }
    }
}

fn no_schema(at: &FieldPath) -> Finding {
    refusal(at, "expected a schema").hint("for example `{type: string}`")
}

/// The schemas of the named fields and of the items.
pub fn inner<'a>(schema: &'a Value, at: &FieldPath) -> impl Iterator<Item = (&'a Value, FieldPath)> {
    let item = Some(&schema["items"]).filter(|item| !item.is_null()).map(|item| (item, at.join("items")));
    properties(schema).map(move |(key, field)| (field, at.join("properties").join(key))).chain(item)
}

fn branches<'a>(schema: &'a Value, at: &FieldPath) -> impl Iterator<Item = (&'a Value, FieldPath)> {
    let of_list = move |key: &'static str| {
        items(&schema[key]).iter().enumerate().map(move |(index, branch)| (branch, at.join(key).join(index)))
    };
    let not = Some(&schema["not"]).filter(|not| !not.is_null()).map(|not| (not, at.join("not")));
    ["allOf", "anyOf", "oneOf"].into_iter().flat_map(of_list).chain(not)
}

fn check_type(schema: &Value, at: &FieldPath) -> Option<Finding> {
    let is_untyped = schema[INT_OR_STRING] == true || schema[PRESERVE] == true;
    match schema.get("type").map(|name| name.as_str().unwrap_or_default()) {
        None if is_untyped => {}
        None => {
            let is_tried = schema.get(INT_OR_STRING).or(schema.get(PRESERVE)).is_some();
            let finding = Finding::error(at, "the schema has no `type`").suggest("", TYPES);
            return Some(finding.level(if is_tried { Level::Suspect } else { Level::Error }));
        }
        Some(name) if !TYPES.contains(&name) => {
            return Some(Finding::error(&at.join("type"), format!("unknown type `{name}`")).suggest(name, TYPES));
        }
        Some("array") if schema["items"].is_null() => return Some(Finding::error(at, "an array needs `items`")),
        Some(_) => {}
    }
    let beside_int_or_string = [PRESERVE, EMBEDDED].into_iter().find(|key| schema[key] == true);
    if let Some(key) = beside_int_or_string.filter(|_| schema[INT_OR_STRING] == true) {
        return Some(refusal(Place::key(&at.join(key)), format!("this cannot stand beside `{INT_OR_STRING}`")));
    }
    let needs = [(EMBEDDED, "object"), (MAP_TYPE, "object"), (LIST_TYPE, "array")];
    let (key, name) = needs.into_iter().find(|(key, name)| !is_unset(&schema[key]) && schema["type"] != *name)?;
    Some(refusal(Place::key(&at.join(key)), format!("this needs `type: {name}`")))
}

fn check_other_keys(schema: &Value, at: &FieldPath) -> Option<Finding> {
    let is_given = schema[OTHER_KEYS] == false || schema[OTHER_KEYS].is_object();
    // The status has properties even where none are written.
    let (field, _) = properties(schema).next().filter(|_| is_given)?;
    let message = format!("`{OTHER_KEYS}` cannot stand beside named fields such as `{field}`");
    let hint = format!("other fields are dropped anyway; `{PRESERVE}: true` keeps them");
    Some(refusal(Place::key(&at.join(OTHER_KEYS)), message).hint(hint))
}

/// One of the keys of the list at `at`.
fn check_key(item: &Value, keys: &[Value], index: usize, at: &FieldPath) -> Option<Finding> {
    let (key, at) = (keys[index].as_str()?, at.join(LIST_KEYS).join(index));
    let Some(field) = item["properties"].get(key) else {
        let finding = refusal(&at, format!("the items have no property `{key}`"));
        return Some(finding.suggest(key, properties(item).map(|(key, _)| key)));
    };
    let fault = match () {
        () if keys[..index].contains(&keys[index]) => "is listed twice",
        () if field["type"] == "array" || field["type"] == "object" => "must be a scalar",
        () if field["nullable"] == true => "cannot be nullable",
        () if !requires(item, key) && field["default"].is_null() => "must be required or have a default",
        () => return None,
    };
    Some(refusal(&at, format!("the key `{key}` {fault}")))
}
