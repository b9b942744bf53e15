//! Runs the definition's own status rules.

use serde_json::{Value, json};

use super::{
    conditions::{Condition, Wish},
    draft::Wishes,
};
use crate::{
    model::{self, FieldPath},
    plan::problem::Problem,
    program::{self, Status},
    template::{self, Fault, Scope, Template},
};

/// The API server's limit for the message of a standard condition.
const MAX_MESSAGE_BYTES: usize = 32_768;

#[derive(Default)]
pub struct Results {
    pub wishes: Wishes,
    /// Of the rules that failed.
    pub problems: Vec<Problem>,
}

pub fn run<'a>(rules: &'a Status, scope: &Scope<'a>) -> Results {
    let mut results = Results::default();
    match rules.fields.as_ref().and_then(|fields| results.field(fields, &FieldPath::default(), scope)) {
        Some(Value::Object(fields)) => results.wishes.fields = fields,
        Some(_) => {
            results.problems.push(Problem::of_fault("status.fields", &Fault::Invalid("expected a map".into()), true))
        }
        None => {}
    }
    results.wishes.fields.remove("conditions");
    for rule in &rules.conditions {
        let wish = evaluate(rule, scope).unwrap_or_else(|fault| {
            results.problems.push(Problem::of_fault(&format!("condition {}", rule.r#type), &fault, true));
            Wish::Keep
        });
        results.wishes.conditions.push((rule.r#type.clone(), wish));
    }
    results
}

impl Results {
    /// Each written key stands alone: one that reads something missing is left out, and one that fails is kept.
    fn field<'a>(&mut self, template: &'a Template, at: &FieldPath, scope: &Scope<'a>) -> Option<Value> {
        let outcome = |results: &mut Self, at: &FieldPath, fault: Fault| {
            if !fault.is_missing() {
                results.problems.push(Problem::of_fault("status", &fault, true));
                results.wishes.kept.push(at.clone());
            }
        };
        let (template, scope) = template.opened(scope);
        let scope = &*scope;
        let Template::Map { bases, entries } = template else {
            let value = template.render(scope).map_err(|fault| outcome(self, at, fault)).ok();
            let value = value.filter(|value| !value.is_null());
            if value.is_none() && self.wishes.kept.last() != Some(at) {
                self.wishes.vacant.push(at.clone());
            }
            return value;
        };
        let mut map = json!({});
        for base in bases {
            base.render_as_map(scope)
                .map_or_else(|fault| outcome(self, at, fault), |value| template::merge_json(&mut map, value));
        }
        let named: Vec<_> = entries
            .iter()
            .filter_map(|entry| Some((entry.name(scope).map_err(|fault| outcome(self, at, fault)).ok()??, entry)))
            .collect();
        for (key, entry) in named {
            if let Some(value) = self.field(&entry.value, &at.join(&key), scope) {
                template::merge_json(&mut map[key], value);
            }
        }
        Some(map).filter(|map| entries.is_empty() || map.as_object().is_some_and(|map| !map.is_empty()))
    }
}

fn evaluate<'a>(rule: &'a program::Condition, scope: &Scope<'a>) -> Result<Wish, Fault> {
    let fires = |expr: &template::Expr| {
        expr.test(scope).or_else(|fault| if fault.is_missing() { Ok(false) } else { Err(fault) })
    };
    if rule.remove_when.as_ref().map_or(Ok(false), fires)? {
        return Ok(Wish::Remove);
    }
    for case in &rule.cases {
        if !case.when.as_ref().map_or(Ok(true), fires)? {
            continue;
        }
        let status = model::condition_status(&case.status.text(scope)?);
        let status =
            status.ok_or_else(|| Fault::Invalid("the status is not True, False, Unknown or a boolean".into()))?;
        let reason = Some(case.reason.text(scope)?).filter(|reason| model::is_reason(reason));
        let reason = reason.ok_or_else(|| Fault::Invalid("the reason is not one CamelCase word".into()))?;
        let mut message = case.message.optional_text(scope)?.unwrap_or_default();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        return Ok(Wish::Set(Condition { status, reason, message }));
    }
    Ok(Wish::Set(Condition {
        status: "Unknown",
        reason: "NoCaseMatched".into(),
        message: "no case of the rule matched".into(),
    }))
}
