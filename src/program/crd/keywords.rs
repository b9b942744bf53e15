//! The keywords of a CRD's schema, and what each may be set to.

use serde_json::Value;

use super::pattern;
use crate::{
    definition::{Finding, Level, Place},
    model::{
        FieldPath, Shape,
        constraints::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE, RULES},
        items,
    },
};

#[derive(Clone, Copy)]
enum Takes {
    Anything,
    Flag,
    Count,
    Number,
    Text,
    OneOf(&'static [&'static str]),
    Texts,
    List,
    Map,
}

type Keywords = &'static [(&'static str, Takes)];

/// What takes a schema or a type is looked at with the structure.
const OF_A_SCHEMA: Keywords = &[
    ("additionalProperties", Takes::Anything),
    ("allOf", Takes::List),
    ("anyOf", Takes::List),
    ("default", Takes::Anything),
    ("description", Takes::Text),
    ("enum", Takes::List),
    ("example", Takes::Anything),
    ("exclusiveMaximum", Takes::Flag),
    ("exclusiveMinimum", Takes::Flag),
    ("externalDocs", Takes::Map),
    ("format", Takes::Text),
    ("items", Takes::Anything),
    ("maxItems", Takes::Count),
    ("maxLength", Takes::Count),
    ("maxProperties", Takes::Count),
    ("maximum", Takes::Number),
    ("minItems", Takes::Count),
    ("minLength", Takes::Count),
    ("minProperties", Takes::Count),
    ("minimum", Takes::Number),
    ("multipleOf", Takes::Number),
    ("not", Takes::Anything),
    ("nullable", Takes::Flag),
    ("oneOf", Takes::List),
    ("pattern", Takes::Text),
    ("properties", Takes::Map),
    ("required", Takes::Texts),
    ("title", Takes::Text),
    ("type", Takes::Anything),
    ("uniqueItems", Takes::Flag),
    (EMBEDDED, Takes::Flag),
    (INT_OR_STRING, Takes::Flag),
    (LIST_KEYS, Takes::Texts),
    (LIST_TYPE, Takes::OneOf(&["atomic", "map", "set"])),
    (MAP_TYPE, Takes::OneOf(&["atomic", "granular"])),
    (PRESERVE, Takes::Flag),
    (RULES, Takes::List),
];

const OF_A_RULE: Keywords = &[
    ("fieldPath", Takes::Text),
    ("message", Takes::Text),
    ("messageExpression", Takes::Text),
    ("optionalOldSelf", Takes::Flag),
    (
        "reason",
        Takes::OneOf(&["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"]),
    ),
    ("rule", Takes::Text),
];

const OF_EXTERNAL_DOCS: Keywords = &[("description", Takes::Text), ("url", Takes::Text)];

/// The server would refuse the CRD.
pub fn refusal(place: impl Into<Place>, message: impl Into<String>) -> Finding {
    Finding::error(place, message).level(Level::Suspect)
}

/// Looks at each keyword of one schema by itself. One that is unknown is reported at this level.
pub fn check(schema: &Value, at: &FieldPath, unknown: Level, findings: &mut Vec<Finding>) {
    findings.extend(strangers(schema, OF_A_SCHEMA, at).map(|finding| finding.level(unknown)));
    findings.extend(misfits(schema, OF_A_SCHEMA, at));
    let (docs, place) = (&schema["externalDocs"], at.join("externalDocs"));
    findings.extend(strangers(docs, OF_EXTERNAL_DOCS, &place).chain(misfits(docs, OF_EXTERNAL_DOCS, &place)));
    if schema["uniqueItems"] == true {
        let finding = refusal(Place::key(&at.join("uniqueItems")), "a CRD cannot have `uniqueItems`");
        findings.push(finding.hint(format!("write `{LIST_TYPE}: set`")));
    }
    if schema[PRESERVE] == false {
        findings.push(refusal(&at.join(PRESERVE), "this can only be true").hint("leave it out"));
    }
    if let Some(why) = schema["pattern"].as_str().and_then(pattern::mistake) {
        let finding = refusal(&at.join("pattern"), format!("the server refuses this pattern: {why}"));
        findings.push(finding.hint("patterns have the syntax of Go's `regexp`"));
    }
    for (index, rule) in items(&schema[RULES]).iter().enumerate() {
        let at = at.join(RULES).join(index);
        findings.extend(strangers(rule, OF_A_RULE, &at).chain(misfits(rule, OF_A_RULE, &at)));
        findings.extend(check_rule(rule, &at));
    }
}

/// The expression itself takes a CEL compiler, and is left to the server.
pub fn check_rule(rule: &Value, at: &FieldPath) -> Option<Finding> {
    let [text, message] = ["rule", "message"].map(|key| rule[key].as_str().unwrap_or_default().trim());
    if text.is_empty() {
        Some(refusal(at, "this needs a `rule`").hint("for example `{rule: self.min <= self.max}`"))
    } else if message.contains(['\n', '\r']) {
        Some(refusal(&at.join("message"), "a rule's message is one line"))
    } else {
        let is_unexplained = text.contains(['\n', '\r']) && message.is_empty();
        is_unexplained.then(|| refusal(&at.join("rule"), "a rule of several lines needs a `message`"))
    }
}

fn strangers(map: &Value, known: Keywords, at: &FieldPath) -> impl Iterator<Item = Finding> {
    let names = move || known.iter().map(|(name, _)| *name);
    let keys = map.as_object().into_iter().flat_map(|map| map.keys());
    keys.filter(move |key| names().all(|name| name != *key)).map(move |key| {
        let finding = refusal(Place::key(&at.join(key)), format!("unknown schema keyword `{key}`"));
        match key.as_str() {
            "$ref" | "definitions" | "$defs" => finding.hint("a CRD has no references; use a YAML anchor"),
            "const" => finding.hint("write an `enum` of one value"),
            _ => finding.hint("a field goes under `properties`").suggest(key, names()),
        }
    })
}

fn misfits(map: &Value, known: Keywords, at: &FieldPath) -> impl Iterator<Item = Finding> {
    known.iter().filter_map(move |(key, takes)| {
        let value = map.get(key).filter(|value| !value.is_null())?;
        let (fits, expected) = match (takes, value.as_str()) {
            (Takes::Anything, _) => return None,
            (Takes::OneOf(words), Some(word)) => {
                let finding = || refusal(&at.join(*key), format!("`{word}` is not allowed here")).suggest(word, *words);
                return (!words.contains(&word)).then(finding);
            }
            (Takes::Text | Takes::OneOf(_), text) => (text.is_some(), "a string"),
            (Takes::Flag, _) => (value.is_boolean(), "a boolean"),
            (Takes::Count, _) => (value.is_i64(), "an integer"),
            (Takes::Number, _) => (value.is_number(), "a number"),
            (Takes::Texts, _) => (value.is_array() && items(value).iter().all(Value::is_string), "a list of names"),
            (Takes::List, _) => (value.is_array(), "a list"),
            (Takes::Map, _) => (value.is_object(), "a map"),
        };
        (!fits).then(|| refusal(&at.join(*key), format!("expected {expected}, found {}", Shape::describe_value(value))))
    })
}
