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
/// A pattern with wildcards that a number or a quantity could match.
static FITS_A_QUANTITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^[-+.0-9*?][-+.0-9*?eEnumkKMGTPi]*$").expect("the pattern is valid"));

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
    match &*operator.to_lowercase() {
        "equal" | "equals" => equals(draft, key, value),
        "notequal" | "notequals" => Ok(equals(draft, key, value)?.negated()),
        "anyin" | "allin" | "in" if is_scalar(key) => is_among(draft, key, value),
        "anynotin" | "allnotin" | "notin" if is_scalar(key) => Ok(is_among(draft, key, value)?.negated()),
        "anyin" => has_any(draft, key, value, true),
        "allnotin" => Ok(has_any(draft, key, value, true)?.negated()),
        "anynotin" | "notin" => has_any(draft, key, value, false),
        "allin" | "in" => Ok(has_any(draft, key, value, false)?.negated()),
        "greaterthan" => ordered(draft, key, ">", value),
        "greaterthanorequals" => ordered(draft, key, ">=", value),
        "lessthan" => ordered(draft, key, "<", value),
        "lessthanorequals" => ordered(draft, key, "<=", value),
        _ => Err(format!("the operator `{operator}` has no equivalent")),
    }
}

fn is_scalar(value: &Expr) -> bool {
    value.is_text() || value.is_number() || *value.shape == Shape::Boolean
}

/// Kyverno compares two quantities by their values, so that `1000m` equals `1`.
const QUANTITY: &str = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+|[numkMGTPE]|[KMGTPE]i)?$";

const COMPUTED: &str = "Kyverno would also take wildcards, ranges and units in this computed value; here it is compared as it is, type and all";

fn equals(draft: &Draft<'_>, key: &Expr, value: &Expr) -> Result<Expr, Refusal> {
    if value.as_str().is_some_and(|text| wildcards::is_pattern(text) && FITS_A_QUANTITY.is_match(text)) {
        draft.report.note_here("here this wildcard also matches a text such as `1` or `2Gi`; in Kyverno it does not");
    }
    Ok(match value.as_str() {
        Some(text) if text.starts_with(|c: char| !c.is_alphabetic()) && Quantity::parse(text).is_some() => {
            let is_quantity = || Expr::call("regex_match", [key.clone().into_text(), QUANTITY.into()], Shape::Boolean);
            Expr::all((!key.is_number()).then(is_quantity).into_iter().chain([ordered(draft, key, "==", value)?]))
        }
        Some("*") => key.test("string"),
        Some(text) if time::parse_signed(text).is_ok() => return Err("comparing durations has no equivalent".into()),
        Some(text) => wildcards::matches(key, text),
        None => {
            if !value.is_constant() && !value.is_number() {
                draft.report.note_here(COMPUTED);
            }
            let key = if value.is_text() { &key.clone().into_text() } else { key };
            key.compare("==", value.clone())
        }
    })
}

fn ordered(draft: &Draft<'_>, key: &Expr, operator: &'static str, value: &Expr) -> Result<Expr, Refusal> {
    if value.as_str().is_some_and(|text| Quantity::parse(text).is_none()) {
        return Err("only a comparison of numbers or quantities has an equivalent".into());
    }
    if value.as_str().is_some_and(|text| text.ends_with('m')) {
        draft
            .report
            .note_here("`m` is read as a thousandth; Kyverno would also compare it as minutes with another duration");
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

/// Whether the value can hold no wildcard: a number, a name, a namespace or a label.
fn is_plain(draft: &Draft<'_>, value: &Expr) -> bool {
    let (text, metadata) = (value.to_string(), draft.parent().field("metadata"));
    let starts = ["name", "namespace", "labels"].map(|key| metadata.field(key).to_string());
    value.is_number()
        || *value.shape == Shape::Boolean
        || value.literal().is_some()
        || starts.iter().any(|start| text.starts_with(start))
}

/// Kyverno takes wildcards on both sides.
fn is_among(draft: &Draft<'_>, key: &Expr, value: &Expr) -> Result<Expr, Refusal> {
    if value.as_str().is_some_and(|text| RANGE.is_match(text) || text.starts_with('[') && wildcards::is_pattern(text)) {
        return Err("a range, or a wildcard inside JSON, has no equivalent".into());
    }
    if !is_plain(draft, key) {
        draft
            .report
            .note_here("a `*` or `?` in what the key gives is plain text here, where Kyverno takes it for a wildcard");
    }
    let mut tests = vec![is_listed(draft, &key.clone().into_text(), value)?];
    if let Some(pattern) = key.as_str().filter(|text| wildcards::is_pattern(text)) {
        let fitting =
            loops::count(draft, "each", &value.as_list(), |each| Ok(wildcards::matches(&each.into_text(), pattern)))?;
        tests.push(fitting.compare(">", 0.into()));
    }
    Ok(Expr::any(tests))
}

fn is_listed(draft: &Draft<'_>, key: &Expr, value: &Expr) -> Result<Expr, Refusal> {
    if let Some(texts) = texts(value) {
        return Ok(wildcards::matches_any(key, &texts.iter().map(String::as_str).collect::<Vec<_>>()));
    }
    if value.is_text() {
        return Err(
            "a computed text in place of a list has no equivalent; make it one with `parse_json` or `split`".into()
        );
    }
    draft.report.note_here(COMPUTED);
    let list = value.as_list();
    Ok(key.compare(
        "in",
        if *list.shape.item() == TEXT { list } else { list.filter("map", ["string".into()], list_of(&TEXT)) },
    ))
}

/// Whether any of the key's items is among the values, or any is not.
fn has_any(draft: &Draft<'_>, key: &Expr, value: &Expr, are_among: bool) -> Result<Expr, Refusal> {
    let test = |item: &Expr| is_among(draft, item, value).map(|test| if are_among { test } else { test.negated() });
    match key.node() {
        Node::List(items) if key.is_constant() => Ok(Expr::any(items.iter().map(test).collect::<Result<Vec<_>, _>>()?)),
        _ => Ok(loops::count(draft, "each", &key.as_list(), |each| test(&each))?.compare(">", 0.into())),
    }
}
