//! Finds the mistakes in a CEL rule that show without a compiler: a field that is not there, a bracket that is left
//! open, and an `oldSelf` where there is none.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{
    keywords::{self, refusal},
    structure,
};
use crate::{
    definition::{Finding, Validation, notation::cel_name},
    model::{
        FieldPath,
        constraints::{LIST_TYPE, PRESERVE, RULES, properties, schema_of},
        items,
    },
};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static LITERAL_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let raw = r#"\b[bB]?[rR](?:"""(?s:.*?)"""|'''(?s:.*?)'''|"[^"\n]*"|'[^'\n]*')"#;
    let long = r#""""(?s:\\.|[^\\])*?"""|'''(?s:\\.|[^\\])*?'''"#;
    pattern(&format!(r#"{raw}|{long}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|//[^\n]*"#))
});
/// A path from `self` or `oldSelf`, and the bracket that makes its last step a call.
static SELECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\.?)\b(self|oldSelf)\b((?:\.\w+)*)(\s*\(|)"));
static PATH_STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\.([^.\[\]]+)|\['((?:\\.|[^'\\])*)'\])"));

/// `root` is the schema of the whole object, and `at` the place of the list.
pub fn check_root(rules: &[Validation], root: &Value, at: &FieldPath) -> Vec<Finding> {
    if rules.is_empty() {
        return vec![];
    }
    let (mut findings, mut visible, text) = (vec![], root.clone(), json!({"type": "string"}));
    for key in ["apiVersion", "kind"] {
        visible["properties"][key] = text.clone();
    }
    visible["properties"]["metadata"] = json!({"type": "object", "properties": {"name": text, "generateName": text}});
    for (index, rule) in rules.iter().enumerate() {
        let at = at.join(index);
        findings.extend(keywords::check_rule(&json!(rule), &at));
        for (key, text) in [("message", &rule.message), ("messageExpression", &rule.message_expression)] {
            if text.as_ref().is_some_and(|text| !text.is_empty() && text.trim().is_empty()) {
                findings.push(refusal(&at.join(key), "this is blank").hint("leave it out"));
            }
        }
        for (key, text) in [("rule", Some(&rule.rule)), ("messageExpression", rule.message_expression.as_ref())] {
            findings.extend(text.and_then(|text| check_expression(text, &visible, &at.join(key))));
        }
        if rule.optional_old_self.is_some() && !reads_old_self(&rule.rule) {
            findings
                .push(refusal(&at.join("optionalOldSelf"), "the rule does not read `oldSelf`").hint("leave this out"));
        }
        findings.extend(rule.field_path.as_ref().and_then(|path| check_field_path(path, root, &at.join("fieldPath"))));
    }
    findings
}

/// The rules within a schema. `has_history` is whether the server can tell which value this one was before.
pub fn check_within(schema: &Value, at: &FieldPath, has_history: bool, findings: &mut Vec<Finding>) {
    for (index, rule) in items(&schema[RULES]).iter().enumerate() {
        let (text, at) = (rule["rule"].as_str().unwrap_or_default(), at.join(RULES).join(index));
        findings.extend(check_expression(text, schema, &at));
        if !has_history && reads_old_self(text) {
            let finding = refusal(&at, "in a list without keys, the server cannot compare an item with what it was");
            findings.push(finding.hint("give the list `listType=map listMapKey=…`, or make all of it immutable"));
            // What follows from `immutable` in the maps further in would say the same again.
            return;
        }
    }
    let has_history = has_history && (schema["type"] != "array" || schema[LIST_TYPE] == "map");
    let values = schema.get("additionalProperties").map(|values| (values, at.join("additionalProperties")));
    for (inner, at) in structure::inner(schema, at).chain(values) {
        check_within(inner, &at, has_history, findings);
    }
}

fn code(text: &str) -> String {
    LITERAL_OR_COMMENT.replace_all(text, " 0 ").into_owned()
}

fn reads_old_self(text: &str) -> bool {
    SELECTION.captures_iter(&code(text)).any(|found| found[1].is_empty() && &found[2] == "oldSelf")
}

fn check_expression(text: &str, schema: &Value, at: &FieldPath) -> Option<Finding> {
    let code = code(text);
    if code.contains("${") {
        return Some(refusal(at, "a rule is CEL, not a template").hint("for example `self.spec.min <= self.spec.max`"));
    }
    let count = |bracket: char| code.matches(bracket).count();
    if code.contains(['"', '\'']) || [('(', ')'), ('[', ']'), ('{', '}')].iter().any(|(a, b)| count(*a) != count(*b)) {
        return Some(refusal(at, "a quote or a bracket in this rule lacks its partner"));
    }
    SELECTION.captures_iter(&code).map(|found| found.extract().1).find_map(|[dot, root, path, call]| {
        let mut steps: Vec<_> = path.split('.').skip(1).collect();
        steps.truncate(steps.len().saturating_sub(usize::from(!call.is_empty())));
        follow(root, &steps, schema, at).filter(|_| dot.is_empty())
    })
}

fn follow(root: &str, steps: &[&str], mut schema: &Value, at: &FieldPath) -> Option<Finding> {
    for (index, step) in steps.iter().enumerate() {
        let named = properties(schema).find(|(key, _)| key == step || cel_name(key).as_deref() == Some(*step));
        // An embedded resource has fields that its schema need not name.
        let is_implied = schema["x-kubernetes-embedded-resource"] == true || schema["type"].is_null();
        schema = match named.map(|(_, field)| field).or(schema.get("additionalProperties")) {
            _ if is_implied => return None,
            Some(inner) if inner.is_object() => inner,
            Some(_) => return None,
            None => {
                let holder = [root].iter().chain(&steps[..index]).copied().collect::<Vec<_>>().join(".");
                let finding = refusal(at, format!("`{holder}` has no field `{step}` that a rule can read"));
                return Some(match schema[PRESERVE] == true {
                    true => finding.hint("a rule sees only the fields that the schema names"),
                    false => finding.suggest(step, properties(schema).filter_map(|(key, _)| cel_name(key))),
                });
            }
        };
    }
    None
}

fn check_field_path(path: &str, mut schema: &Value, at: &FieldPath) -> Option<Finding> {
    let mut rest = path;
    while !rest.is_empty() {
        let Some(found) = PATH_STEP.captures(rest) else {
            return Some(
                refusal(at, "this is not the path of a field").hint("for example `.spec.size`, without indexes"),
            );
        };
        let key = found.get(1).or(found.get(2))?.as_str().replace("\\'", "'").replace("\\\\", "\\");
        let Some(inner) = schema_of(schema, &key) else {
            let finding = refusal(at, format!("the schema has no field `{key}` here"));
            return Some(finding.suggest(&key, properties(schema).map(|(key, _)| key)));
        };
        (schema, rest) = (inner, &rest[found[0].len()..]);
    }
    None
}
