//! A rule's `preconditions`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    context::Scope,
    matching::{FOLLOWS_UPDATES, ONLY_STATES},
    wildcards,
};
use crate::{
    definition::Written,
    import::{
        draft::Draft,
        expr::{Expr, Node, TEXT, list_of},
        loops,
        report::Refusal,
    },
    model::{Quantity, Shape, time},
};

static OPERATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\{\{ *request\.operation *(\|\| *'[A-Z]*' *)?\}\}$").expect("the pattern is valid"));
static RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^-?[0-9][0-9.]*[a-zA-Z]*!?-+[0-9]").expect("the pattern is valid"));

pub fn preconditions(scope: Scope<'_, '_>, holder: Written<'_>) -> Expr {
    let report = scope.context.draft.report;
    let Some(block) = holder.given("preconditions") else { return true.into() };
    let tests = |holder, key| report.list(holder, key).into_iter().map(|it| condition(scope, it)).collect::<Vec<_>>();
    if !block.is_map() {
        return Expr::all(tests(holder, "preconditions"));
    }
    report.allow_only(block, &["any", "all"]);
    let any = block.given("any").map(|_| Expr::any(tests(block, "any")));
    Expr::all(any.into_iter().chain(tests(block, "all")))
}

fn condition(scope: Scope<'_, '_>, written: Written<'_>) -> Expr {
    let draft = scope.context.draft;
    draft.report.allow_only(written, &["key", "operator", "value", "message"]);
    draft.report.translate(written.location(), || {
        let part = |key| written.given(key).ok_or_else(|| format!("`{key}` is missing"));
        let (key, operator, value) =
            (part("key")?, part("operator")?.text().unwrap_or_default(), scope.template(part("value")?));
        if key.text().is_some_and(|text| OPERATION.is_match(text)) {
            return of_operation(draft, operator, &value);
        }
        test(draft, &scope.template(key), operator, &value)
    })
}

/// Many rules only say that they are not for a deletion.
fn of_operation(draft: &Draft<'_>, operator: &str, value: &Expr) -> Result<Expr, Refusal> {
    let named = texts(value).ok_or(ONLY_STATES)?;
    let holds = |operation: &str| named.iter().any(|name| name == operation) != operator.to_lowercase().contains("not");
    match (holds("CREATE"), holds("UPDATE")) {
        (true, true) => {}
        (true, false) => draft.report.note_here(FOLLOWS_UPDATES),
        (false, _) => return Err(ONLY_STATES.into()),
    }
    Ok(true.into())
}

fn test(draft: &Draft<'_>, key: &Expr, operator: &str, value: &Expr) -> Result<Expr, Refusal> {
    let none_or = |count: Expr, operator| count.compare(operator, 0.into());
    match &*operator.to_lowercase() {
        "equal" | "equals" => equals(draft, key, value),
        "notequal" | "notequals" => Ok(equals(draft, key, value)?.negated()),
        "anyin" | "allin" | "in" if is_scalar(key) => is_among(draft, key, value),
        "anynotin" | "allnotin" | "notin" if is_scalar(key) => Ok(is_among(draft, key, value)?.negated()),
        "anyin" => Ok(none_or(count(draft, key, value, true)?, ">")),
        "allnotin" => Ok(none_or(count(draft, key, value, true)?, "==")),
        "anynotin" | "notin" => Ok(none_or(count(draft, key, value, false)?, ">")),
        "allin" | "in" => Ok(none_or(count(draft, key, value, false)?, "==")),
        "greaterthan" => ordered(key, ">", value),
        "greaterthanorequals" => ordered(key, ">=", value),
        "lessthan" => ordered(key, "<", value),
        "lessthanorequals" => ordered(key, "<=", value),
        _ => Err(format!("the operator `{operator}` has no equivalent")),
    }
}

fn is_scalar(value: &Expr) -> bool {
    value.is_text() || value.is_number() || *value.shape == Shape::Boolean
}

const COMPUTED: &str =
    "Kyverno would also take wildcards, ranges and units in this computed value; here it is compared as it is";

fn equals(draft: &Draft<'_>, key: &Expr, value: &Expr) -> Result<Expr, Refusal> {
    Ok(match value.as_str() {
        Some(text) if text.parse::<f64>().is_ok() => key.clone().into_text().compare("==", value.clone()),
        Some(text) if text.starts_with(|c: char| c.is_ascii_digit()) && Quantity::parse(text).is_some() => {
            ordered(key, "==", value)?
        }
        Some(text) if time::parse_signed(text).is_ok() => return Err("comparing durations has no equivalent".into()),
        Some(text) => wildcards::matches(key, text),
        None => {
            if !value.is_constant() && !value.is_number() {
                draft.report.note_here(COMPUTED);
            }
            key.compare("==", value.clone())
        }
    })
}

fn ordered(key: &Expr, operator: &'static str, value: &Expr) -> Result<Expr, Refusal> {
    if value.as_str().is_some_and(|text| Quantity::parse(text).is_none()) {
        return Err("only a comparison of numbers or quantities has an equivalent".into());
    }
    let number = |side: &Expr| {
        if side.is_number() { side.clone() } else { Expr::call("quantity", [side.clone()], Shape::Number) }
    };
    Ok(number(key).compare(operator, number(value)))
}

/// The values of a list that is written out, as the texts that Kyverno compares.
fn texts(value: &Expr) -> Option<Vec<String>> {
    let text =
        |item: &Expr| item.literal().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    match value.node() {
        Node::List(items) => items.iter().map(text).collect(),
        Node::Literal(Value::String(json)) if let Ok(list) = serde_json::from_str(json) => Some(list),
        _ => text(value).map(|only| vec![only]),
    }
}

fn is_among(draft: &Draft<'_>, key: &Expr, value: &Expr) -> Result<Expr, Refusal> {
    if value.as_str().is_some_and(|text| RANGE.is_match(text)) {
        return Err("a range has no equivalent".into());
    }
    let key = key.clone().into_text();
    if let Some(texts) = texts(value) {
        return Ok(wildcards::matches_any(&key, &texts.iter().map(String::as_str).collect::<Vec<_>>()));
    }
    if value.is_text() {
        return Err(
            "a computed text in place of a list has no equivalent; make it one with `parse_json` or `split`".into()
        );
    }
    draft.report.note_here(COMPUTED);
    let list = as_list(value);
    Ok(key.compare(
        "in",
        if *list.shape.item() == TEXT { list } else { list.filter("map", ["string".into()], list_of(&TEXT)) },
    ))
}

fn as_list(value: &Expr) -> Expr {
    if value.is_list() {
        value.clone()
    } else {
        Expr::list([value.clone()]).filter("flatten", [1.into()], list_of(&Shape::Any))
    }
}

/// How many of the key's items are among the values, or are not.
fn count(draft: &Draft<'_>, key: &Expr, value: &Expr, are_among: bool) -> Result<Expr, Refusal> {
    loops::count(draft, "each", &as_list(key), |each| {
        is_among(draft, &each, value).map(|test| if are_among { test } else { test.negated() })
    })
}
