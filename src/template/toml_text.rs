//! To and from TOML.

use minijinja::{State, Value};
use serde_json::Value as Json;
use toml::Value as Toml;

use super::{
    Run, from_json,
    helpers::{Outcome, invalid, json},
    work::run,
};

/// As for any value that is converted.
const MAX_DEPTH: usize = 100;

pub fn totoml(state: &State, map: &Value) -> Outcome<String> {
    match to_toml(json(state, map)?, 0, &*run(state)?)? {
        Toml::Table(table) => toml::to_string(&table).map_err(|_| invalid("totoml: the map has no TOML form")),
        _ => Err(invalid(format!("totoml: expected a map, found {}", map.kind()))),
    }
}

/// Charges for printing it too. Each table repeats the keys above it, which take `header` bytes.
fn to_toml(json: Json, header: usize, run: &Run) -> Outcome<Toml> {
    let charge = |bytes: usize| run.steps(4 + bytes / 8).and_then(|()| run.hold(3 * bytes));
    let printed = |text: &str| text.bytes().map(|byte| if byte < b' ' || byte == 0x7f { 6 } else { 2 }).sum::<usize>();
    Ok(match json {
        Json::Null => return Err(invalid("totoml: TOML has no null")),
        Json::Bool(flag) => charge(0).map(|()| Toml::Boolean(flag))?,
        Json::String(text) => charge(printed(&text)).map(|()| Toml::String(text))?,
        Json::Number(number) => match (number.as_i64(), number.as_f64().filter(|_| number.is_f64())) {
            (Some(integer), _) => charge(0).map(|()| Toml::Integer(integer))?,
            // It is printed without an exponent.
            (_, Some(float)) => charge(330).map(|()| Toml::Float(float))?,
            _ => return Err(invalid("totoml: an integer is too large for TOML")),
        },
        Json::Array(list) => {
            charge(header)?;
            Toml::Array(list.into_iter().map(|item| to_toml(item, header, run)).collect::<Outcome<_>>()?)
        }
        Json::Object(map) => {
            charge(header)?;
            let entries = map.into_iter().filter(|(_, inner)| !inner.is_null()).map(|(key, inner)| {
                charge(printed(&key))?;
                to_toml(inner, header + printed(&key) + 3, run).map(|inner| (key, inner))
            });
            Toml::Table(entries.collect::<Outcome<_>>()?)
        }
    })
}

pub fn fromtoml(text: &str) -> Outcome {
    let table = toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        invalid(format!("fromtoml: line {} is not valid TOML", 1 + before.filter(|byte| *byte == b'\n').count()))
    })?;
    Ok(from_json(&from_toml(Toml::Table(table), 0)?))
}

fn from_toml(toml: Toml, depth: usize) -> Outcome<Json> {
    if depth > MAX_DEPTH {
        return Err(invalid(format!("fromtoml: the text is nested more than {MAX_DEPTH} levels deep")));
    }
    match toml {
        Toml::String(text) => Ok(text.into()),
        Toml::Integer(integer) => Ok(integer.into()),
        Toml::Float(float) if float.is_finite() => Ok(float.into()),
        Toml::Float(_) => Err(invalid("fromtoml: `inf` and `nan` have no JSON form")),
        Toml::Boolean(flag) => Ok(flag.into()),
        Toml::Datetime(moment) => Ok(moment.to_string().into()),
        Toml::Array(list) => list.into_iter().map(|item| from_toml(item, depth + 1)).collect(),
        Toml::Table(table) => table.into_iter().map(|(key, inner)| Ok((key, from_toml(inner, depth + 1)?))).collect(),
    }
}
