//! The operations that are our own. Those whose price is `metered` charge for their work here.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use minijinja::{
    Error, State, Value,
    value::{Kwargs, Serde, ValueKind},
};
use serde_json::Value as Json;
use sha2::{Digest as _, Sha256};

use super::{
    Fault, JsonPath, Run,
    convert::{MAP_BYTES, to_json},
    from_json, loop_items,
    map_builder::MapBuilder,
    pattern::Pattern,
    scalar_text,
    versions::Constraint,
    work::run,
};
use crate::{
    definition::{Source, yaml},
    model::{self, Digest, Quantity, time},
};

pub type Outcome<T = Value> = Result<T, Error>;

/// Messages never quote the argument: it may come from a Secret.
pub fn invalid(message: impl Into<String>) -> Error {
    Fault::Invalid(message.into()).into()
}

pub fn json(state: &State, value: &Value) -> Outcome<Json> {
    Ok(to_json(value, &*run(state)?)?)
}

/// Charges for printing JSON or YAML with so many spaces for each level, where a step writes `speed` bytes.
fn charge_print(json: &Json, indent: usize, speed: usize, run: &Run) -> Result<(), Fault> {
    fn size(json: &Json, margin: usize, indent: usize) -> usize {
        let text = |text: &str| {
            let width = |byte| match byte {
                b'\n' => 2 + margin,
                b'"' | b'\'' | b'\\' => 2,
                ..b' ' | 0x7f => 6,
                _ => 1,
            };
            text.bytes().map(width).sum::<usize>()
        };
        let inner = |inner| size(inner, margin + indent, indent);
        let content = match json {
            Json::String(string) => text(string),
            Json::Array(list) => list.iter().map(inner).sum(),
            Json::Object(map) => map.iter().map(|(key, value)| 8 + text(key) + inner(value)).sum(),
            _ => 0,
        };
        8 + margin + content
    }
    let bytes = size(json, 0, indent);
    run.hold(2 * bytes).and_then(|()| run.steps(bytes / speed))
}

/// minijinja's own `string` and `join` print `True` and `None`, and its `bool` reads the string "false" as true.
pub fn string(state: &State, value: &Value) -> Outcome<String> {
    run(state)?.hold(2 * value.as_str().map_or(0, str::len))?;
    Ok(scalar_text(value)?)
}

pub fn join(state: &State, list: &Value, separator: Option<&str>) -> Outcome<String> {
    let run = run(state)?;
    let (items, separator) = (loop_items(list, &run)?, separator.unwrap_or_default());
    run.hold(items.iter().map(|item| 3 * item.as_str().map_or(0, str::len) + 2 * separator.len()).sum())?;
    Ok(items.iter().map(scalar_text).collect::<Result<Vec<_>, _>>()?.join(separator))
}

/// One map of maps, in which the last wins, or else one list. minijinja's own stays lazy, and so has no bound.
pub fn chain(first: &Value, others: &[Value]) -> Outcome {
    let parts = || [first].into_iter().chain(others);
    if parts().all(|part| part.kind() == ValueKind::Map) {
        let entries = parts().filter_map(|part| part.as_object()?.try_iter_pairs()).flatten();
        return Ok(Value::from_pairs(entries));
    }
    Ok(parts().map(Value::try_iter).collect::<Outcome<Vec<_>>>()?.into_iter().flatten().collect())
}

pub fn boolean(value: &Value) -> Outcome<bool> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        None => Ok(value.is_true()),
        Some("true" | "yes" | "on" | "1") => Ok(true),
        Some("false" | "no" | "off" | "0" | "") => Ok(false),
        Some(_) => Err(invalid("bool: the string is neither true nor false")),
    }
}

pub fn toyaml(state: &State, value: &Value) -> Outcome<String> {
    let value = json(state, value)?;
    charge_print(&value, 2, 2, &*run(state)?)?;
    Ok(yaml::to_string(&value))
}

pub fn fromyaml(state: &State, text: &str) -> Outcome {
    let (run, source) = (run(state)?, Arc::new(Source::new(String::new(), text.to_owned())));
    // The price covers aliases up to the length of the text. Most texts have none.
    let (mut allowance, mut parsed) = (text.len(), yaml::parse_within(&source, text.len()));
    while parsed.is_err() && text.contains('&') && allowance < yaml::MAX_ALIAS_WEIGHT {
        allowance = (16 * allowance).min(yaml::MAX_ALIAS_WEIGHT);
        run.steps(text.len() / 2).and_then(|()| run.hold(8 * allowance))?;
        parsed = yaml::parse_within(&source, allowance);
    }
    match parsed.as_deref() {
        Ok([]) => Ok(Value::from(())),
        Ok([document]) => Ok(from_json(&document.to_json())),
        Ok(_) => Err(invalid("fromyaml: the text holds several documents")),
        Err(error) => {
            Err(invalid(format!("fromyaml: line {} is not valid YAML", error.position().map_or(1, |at| at.0))))
        }
    }
}

pub fn tojson(state: &State, value: &Value, indent: Option<usize>, options: Kwargs) -> Outcome<String> {
    let indent = indent.or(options.get("indent")?);
    options.assert_all_used()?;
    let value = json(state, value)?;
    let (mut text, spaces) = (vec![], vec![b' '; indent.unwrap_or(0).min(16)]);
    charge_print(&value, spaces.len(), 32, &*run(state)?)?;
    if indent.is_none() {
        return Ok(value.to_string());
    }
    let formatter = serde_json::ser::PrettyFormatter::with_indent(&spaces);
    serde::Serialize::serialize(&value, &mut serde_json::Serializer::with_formatter(&mut text, formatter))
        .map_err(|error| invalid(error.to_string()))?;
    String::from_utf8(text).map_err(|error| invalid(error.to_string()))
}

pub fn fromjson(text: &str) -> Outcome {
    let parsed = serde_json::from_str(text);
    Ok(from_json(&parsed.map_err(|error| invalid(format!("fromjson: line {} is not valid JSON", error.line())))?))
}

pub fn b64encode(value: &Value) -> Outcome<String> {
    Ok(BASE64_STANDARD.encode(scalar_text(value)?))
}

pub fn b64decode(text: &str) -> Outcome<String> {
    let packed: String = text.split_whitespace().collect();
    let bytes = model::bytes::decode(&packed).ok_or_else(|| invalid("b64decode: the text is not base64"))?;
    String::from_utf8(bytes).map_err(|_| invalid("b64decode: the data is not text; copy it encoded"))
}

/// Of a string's bytes, or of anything else's JSON with sorted keys.
pub fn sha256(state: &State, value: &Value) -> Outcome<String> {
    let run = run(state)?;
    run.charge(20)?;
    let text = match json(state, value)? {
        Json::String(text) => text,
        other => charge_print(&other, 0, 16, &run).map(|()| other.to_string())?,
    };
    Ok(Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect())
}

pub fn jsonpath(state: &State, value: &Value, path: &str) -> Outcome {
    let run = run(state)?;
    run.steps(JsonPath::price(path))?;
    let path = JsonPath::parse(path).map_err(|error| invalid(format!("jsonpath: {}", error.message)))?;
    let value = json(state, value)?;
    Ok(path.select_in_expression(&value, &run)?.into_iter().map(from_json).collect())
}

fn regex(pattern: &str, run: &Run) -> Outcome<Arc<Pattern>> {
    Pattern::new(pattern, run)?.map_err(|malformed| invalid(malformed.0))
}

pub fn regex_match(state: &State, text: &str, pattern: &str) -> Outcome<bool> {
    let run = run(state)?;
    Ok(regex(pattern, &run)?.is_match(text, &run)?)
}

pub fn regex_replace(state: &State, text: &str, pattern: &str, replacement: &str) -> Outcome<String> {
    let run = run(state)?;
    Ok(regex(pattern, &run)?.replace(text, replacement, &run)?)
}

pub fn quantity(value: &Value) -> Outcome {
    let number = Quantity::parse_leniently(&scalar_text(value)?).and_then(|amount| amount.to_json());
    Ok(from_json(&number.ok_or_else(|| invalid("quantity: expected a quantity such as 500m or 2Gi"))?))
}

pub fn merge(state: &State, maps: &[Value]) -> Outcome {
    let (run, mut merged) = (run(state)?, MapBuilder::default());
    for map in maps.iter().filter(|map| !map.is_none()) {
        if map.kind() != ValueKind::Map {
            return Err(invalid(format!("merge: expected maps, found {}", map.kind())));
        }
        merged.merge(map, &run)?;
    }
    Ok(merged.finish())
}

pub fn flatten(list: &Value, levels: Option<usize>) -> Outcome {
    fn collect(list: &Value, levels: usize, into: &mut Vec<Value>) {
        for item in list.try_iter().into_iter().flatten() {
            if levels > 0 && is_list(&item) { collect(&item, levels - 1, into) } else { into.push(item) }
        }
    }
    fn is_list(value: &Value) -> bool {
        matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
    }
    if !is_list(list) {
        return Err(invalid(format!("flatten: expected a list, found {}", list.kind())));
    }
    let mut flat = vec![];
    collect(list, levels.unwrap_or(usize::MAX), &mut flat);
    Ok(flat.into())
}

/// A DNS label. One that must be cut ends in a hash, so that long names stay distinct.
pub fn dnsname(value: &Value, limit: Option<usize>) -> Outcome<String> {
    const HASH: usize = 8;
    let (text, limit) = (scalar_text(value)?, limit.unwrap_or(63));
    if limit < HASH + 2 {
        return Err(invalid(format!("dnsname: the length must be at least {}", HASH + 2)));
    }
    let lower = text.to_lowercase();
    let words: Vec<_> =
        lower.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty()).collect();
    let joined = words.join("-");
    let name = joined.trim_matches('-');
    if !name.is_empty() && name.len() <= limit {
        return Ok(name.to_owned());
    }
    let stem = name[..name.len().min(limit - HASH - 1)].trim_end_matches('-');
    Ok(format!("{stem}-{}", Digest::of(&text).short(HASH)).trim_start_matches('-').to_owned())
}

pub fn semver_compare(version: &Value, constraint: &str) -> Outcome<bool> {
    let constraint = Constraint::parse(constraint)
        .ok_or_else(|| invalid(format!("semver_compare: the second argument is not {}", Constraint::EXPECTED)))?;
    let answer = constraint.admits(&scalar_text(version)?);
    answer.ok_or_else(|| invalid("semver_compare: the first argument is not a version such as 1.2.3"))
}

fn later(timestamp: &str, duration: &str) -> Outcome<Timestamp> {
    let start: Timestamp = timestamp.parse().map_err(|_| invalid("expected a time such as 2030-01-31T12:00:00Z"))?;
    start.checked_add(time::parse_signed(duration).map_err(invalid)?).map_err(|_| invalid("the time is out of range"))
}

pub fn timeadd(timestamp: &str, duration: &str) -> Outcome<String> {
    later(timestamp, duration).map(time::format)
}

pub fn elapsed(state: &State, timestamp: &str, duration: &str) -> Outcome<bool> {
    let (run, moment) = (run(state)?, later(timestamp, duration)?);
    if run.now < moment {
        run.wake_at(moment);
    }
    Ok(run.now >= moment)
}

pub fn kstatus(state: &State, object: &Value) -> Outcome {
    if !matches!(object.kind(), ValueKind::Map | ValueKind::None) {
        return Err(invalid(format!("kstatus: expected an object, found {}", object.kind())));
    }
    let run = run(state)?;
    run.charge(30)?;
    let verdict = model::kstatus::judge(&json(state, object)?, run.now);
    verdict.until.inspect(|moment| run.wake_at(*moment));
    Ok(Value::from(Serde(&verdict)))
}

pub fn condition(state: &State, object: &Value, wanted: &str) -> Outcome {
    let conditions = object.get_attr("status").and_then(|status| status.get_attr("conditions")).unwrap_or_default();
    let has_type = |condition: &Value| condition.get_attr("type").is_ok_and(|found| found.as_str() == Some(wanted));
    let count = conditions.as_str().map_or_else(|| conditions.len().unwrap_or(0), str::len);
    run(state)?.steps(count.saturating_mul(1 + wanted.len() / 64))?;
    Ok(conditions.try_iter().into_iter().flatten().find(has_type).unwrap_or_default())
}

pub fn wait_for(test: &Value) -> Outcome {
    match test.kind() {
        ValueKind::Bool => Ok(if test.is_true() { test.clone() } else { Value::UNDEFINED }),
        _ => Err(invalid("wait_for: expected true or false")),
    }
}

pub fn random_string(state: &State, length: usize) -> Outcome<String> {
    const ALPHABET: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    if !(1..=4096).contains(&length) {
        return Err(invalid("random_string: the length must be between 1 and 4096"));
    }
    run(state)?.steps(10 + length / 4)?;
    let (mut text, mut bytes) = (String::new(), [0; 64]);
    while text.len() < length {
        getrandom::fill(&mut bytes).map_err(|error| invalid(format!("random_string: {error}")))?;
        // Dropping the two spare values keeps every letter equally likely.
        text.extend(bytes.iter().filter_map(|byte| ALPHABET.get(usize::from(byte % 64)).copied().map(char::from)));
    }
    text.truncate(length);
    Ok(text)
}

/// Splits items into named groups of at most `size` by the leading bits of a hash. An item's group does not depend
/// on its position, so one change touches one group, unless that group splits or two merge.
pub fn partition(state: &State, list: &Value, size: usize, attribute: Option<&str>) -> Outcome {
    fn split(items: Vec<(u128, Value)>, size: usize, name: String, groups: &mut Vec<(String, Value)>) -> Outcome<()> {
        let depth = name.len() - 1;
        if items.len() <= size {
            groups.extend((!items.is_empty()).then(|| (name, items.into_iter().map(|(_, item)| item).collect())));
            return Ok(());
        }
        if depth == 64 {
            return Err(invalid("partition: more items share one key than fit in a group"));
        }
        let (zeros, ones) = items.into_iter().partition(|(hash, _)| hash >> (127 - depth) & 1 == 0);
        split(zeros, size, format!("{name}0"), groups)?;
        split(ones, size, format!("{name}1"), groups)
    }
    let (run, mut hashed) = (run(state)?, vec![]);
    for item in loop_items(list, &run)? {
        run.hold(MAP_BYTES)?;
        let _scratch = run.scratch();
        let mut keys = attribute.into_iter().flat_map(|path| path.split('.'));
        run.steps(attribute.map_or(0, str::len) / 4)?;
        let key = keys.try_fold(item.clone(), |value, key| value.get_attr(key))?;
        let key = json(state, &key)?;
        charge_print(&key, 0, 16, &run)?;
        hashed.push((Digest::of(&key).bits(), item));
    }
    let mut groups = vec![];
    split(hashed, size.max(1), "p".into(), &mut groups)?;
    Ok(Value::from_pairs(groups))
}
