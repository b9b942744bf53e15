//! Checks each default against its own schema, as the server does: as it is written, without the defaults of its fields.

use serde_json::{Value, json};

use super::{keywords::refusal, structure};
use crate::{
    definition::{Finding, Level, Place},
    model::{
        FieldPath,
        constraints::{
            self, Checker, EMBEDDED, LIST_TYPE, OTHERS, PRESERVE, TYPE, is_unset, missing, properties, schema_of,
        },
        items,
    },
};

pub fn check(schema: &Value, at: &FieldPath) -> Vec<Finding> {
    let mut walk = Walk::default();
    walk.schema(schema, at);
    walk.findings
}

/// Whether the map certainly meets what the schema asks of it as a whole. Neither its fields nor CEL rules are looked at.
pub fn admits(schema: &Value, map: &Value) -> bool {
    let mut checker = Checker::default();
    missing(schema, map).next().is_none()
        && OTHERS.into_iter().all(|constraint| checker.holds(constraint, schema, map) == Some(true))
}

#[derive(Default)]
struct Walk {
    checker: Checker,
    findings: Vec<Finding>,
}

impl Walk {
    fn schema(&mut self, schema: &Value, at: &FieldPath) {
        if !schema["default"].is_null() {
            self.value(schema, &schema["default"], &at.join("default"), false);
        }
        // What the server keeps of metadata does not depend on the schema.
        let is_metadata = |place: &FieldPath| schema[EMBEDDED] == true && place.0.last() == Some(&"metadata".into());
        structure::inner(schema, at).filter(|(_, at)| !is_metadata(at)).for_each(|(inner, at)| self.schema(inner, &at));
        if schema["additionalProperties"].is_object() {
            // The server does not look at these, and refuses the parents that they come to apply to.
            let first = self.findings.len();
            self.schema(&schema["additionalProperties"], &at.join("additionalProperties"));
            self.findings[first..].iter_mut().for_each(|finding| finding.level = Level::Warning);
        }
    }

    fn value(&mut self, schema: &Value, value: &Value, at: &FieldPath, keeps_unknown: bool) {
        // In a default, the server looks neither for repeated items nor at `x-kubernetes-int-or-string`.
        // Beside a `format`, it takes a string or a list for any type but a number.
        let is_number = schema["type"] == "integer" || schema["type"] == "number";
        let is_excused = !is_unset(&schema["format"]) && !is_number && (value.is_string() || value.is_array());
        let plain_type =
            if is_excused { Value::Null } else { json!({"type": schema["type"], "nullable": schema["nullable"]}) };
        let others = OTHERS.into_iter().filter(|constraint| constraint[0] != LIST_TYPE);
        let mut all = [(TYPE, &plain_type)].into_iter().chain(others.map(|constraint| (constraint, schema)));
        let breach = |broken| refusal(at, format!("the default breaks `{}`", constraints::text(broken, schema)));
        if let Some((broken, _)) = all.find(|(one, schema)| self.checker.holds(one, schema, value) == Some(false)) {
            return self.findings.push(breach(broken));
        }
        if self.checker.holds(TYPE, schema, value) == Some(false) {
            self.findings.push(breach(TYPE).level(Level::Warning));
        }
        let is_resource = schema[EMBEDDED] == true && value.is_object();
        let identity = ["apiVersion", "kind"].into_iter().filter(|key| is_resource && value.get(key).is_none());
        for key in missing(schema, value).chain(identity) {
            let finding = refusal(at, format!("the default lacks the required field `{key}`"));
            self.findings.push(finding.hint("write it out here, even if it has a default of its own"));
        }
        let keeps_unknown = keeps_unknown || schema[PRESERVE] == true;
        for (key, inner) in value.as_object().into_iter().flatten() {
            let at = at.join(key);
            match schema_of(schema, key) {
                _ if is_resource && matches!(key.as_str(), "apiVersion" | "kind" | "metadata") => {}
                Some(field) => self.value(field, inner, &at, false),
                None if keeps_unknown => {}
                None => {
                    let finding = refusal(Place::key(&at), format!("the default has the unknown field `{key}`"));
                    self.findings.push(finding.suggest(key, properties(schema).map(|(key, _)| key)));
                }
            }
        }
        for (index, item) in items(value).iter().enumerate() {
            self.value(&schema["items"], item, &at.join(index), keeps_unknown);
        }
    }
}
