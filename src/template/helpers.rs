//! The helpers, each both a function and a filter.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use minijinja::{
    Environment, Error, State, Value,
    value::{Kwargs, Serde, ValueKind},
};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value as Json;
use sha2::{Digest as _, Sha256};

use super::{
    Fault, JsonPath, from_json, loop_items, measure, merge_json, scalar_text, to_json,
    work::{charge_text, run},
};
use crate::{
    definition::{Source, yaml},
    model::{self, Digest, time},
};

type Outcome<T = Value> = Result<T, Error>;

macro_rules! helpers {
    ($($name:ident),*) => {
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        pub fn register(environment: &mut Environment<'static>) {
            $(
                environment.add_function(stringify!($name), $name);
                environment.add_filter(stringify!($name), $name);
            )*
            // minijinja's own versions print `True` and `None`, and read the string "false" as true.
            environment.add_filter("string", |value: &Value| Outcome::Ok(scalar_text(value)?));
            environment.add_filter("join", join);
            environment.add_filter("bool", boolean);
        }
    };
}

helpers! {
    toyaml, fromyaml, tojson, fromjson, b64encode, b64decode, sha256, jsonpath, regex_match, regex_replace, quantity,
    merge, flatten, dnsname, semver_compare, timeadd, kstatus, condition, elapsed, random_string, partition
}

/// Messages never quote the argument: it may come from a Secret.
fn invalid(message: impl Into<String>) -> Error {
    Fault::Invalid(message.into()).into()
}

fn json(state: &State, value: &Value) -> Outcome<Json> {
    Ok(to_json(value, &*run(state)?)?)
}

fn charged(state: &State, text: String) -> Outcome<String> {
    charge_text(state, text.len()).map(|()| text)
}

fn join(state: &State, list: &Value, separator: Option<&str>) -> Outcome<String> {
    let (items, separator) = (loop_items(list, &*run(state)?)?, separator.unwrap_or_default());
    charge_text(state, items.iter().map(|item| item.as_str().map_or(0, str::len) + separator.len()).sum())?;
    Ok(items.iter().map(scalar_text).collect::<Result<Vec<_>, _>>()?.join(separator))
}

fn boolean(value: &Value) -> Outcome<bool> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        None => Ok(value.is_true()),
        Some("true" | "yes" | "on" | "1") => Ok(true),
        Some("false" | "no" | "off" | "0" | "") => Ok(false),
        Some(_) => Err(invalid("bool: the string is neither true nor false")),
    }
}

fn toyaml(state: &State, value: &Value) -> Outcome<String> {
    charged(state, yaml::to_string(&json(state, value)?))
}

fn fromyaml(state: &State, text: &str) -> Outcome {
    let source = Arc::new(Source { name: String::new(), text: charged(state, text.to_owned())? });
    match yaml::parse(&source).as_deref() {
        Ok([]) => Ok(Value::from(())),
        Ok([document]) => Ok(from_json(&document.to_json())),
        Ok(_) => Err(invalid("fromyaml: the text holds several documents")),
        Err(error) => {
            Err(invalid(format!("fromyaml: line {} is not valid YAML", error.position().map_or(1, |at| at.0))))
        }
    }
}

fn tojson(state: &State, value: &Value, indent: Option<usize>, options: Kwargs) -> Outcome<String> {
    let indent = indent.or(options.get("indent")?);
    options.assert_all_used()?;
    let value = json(state, value)?;
    let Some(indent) = indent else { return charged(state, value.to_string()) };
    let (mut text, spaces) = (vec![], vec![b' '; indent.min(16)]);
    let formatter = serde_json::ser::PrettyFormatter::with_indent(&spaces);
    serde::Serialize::serialize(&value, &mut serde_json::Serializer::with_formatter(&mut text, formatter))
        .map_err(|error| invalid(error.to_string()))?;
    charged(state, String::from_utf8_lossy(&text).into_owned())
}

fn fromjson(state: &State, text: &str) -> Outcome {
    charge_text(state, text.len())?;
    let parsed = serde_json::from_str(text);
    Ok(from_json(&parsed.map_err(|error| invalid(format!("fromjson: line {} is not valid JSON", error.line())))?))
}

fn b64encode(state: &State, value: &Value) -> Outcome<String> {
    charged(state, BASE64_STANDARD.encode(scalar_text(value)?))
}

fn b64decode(state: &State, text: &str) -> Outcome<String> {
    let packed: String = text.split_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(packed).map_err(|_| invalid("b64decode: the text is not base64"))?;
    charged(state, String::from_utf8(bytes).map_err(|_| invalid("b64decode: the data is not text; copy it encoded"))?)
}

/// Of a string's bytes, or of anything else's JSON with sorted keys.
fn sha256(state: &State, value: &Value) -> Outcome<String> {
    let text = match json(state, value)? {
        Json::String(text) => text,
        other => other.to_string(),
    };
    Ok(Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect())
}

fn jsonpath(state: &State, value: &Value, path: &str) -> Outcome {
    let path = JsonPath::parse(path).map_err(|error| invalid(format!("jsonpath: {}", error.message)))?;
    let value = json(state, value)?;
    let found = Value::from_iter(path.select(&value).into_iter().map(from_json));
    measure(&found, &*run(state)?)?;
    Ok(found)
}

/// Compiling costs far more than matching, and definitions use the same few patterns for every parent.
pub fn regex(pattern: &str) -> Result<Arc<Regex>, String> {
    const CACHED: usize = 64;
    static CACHE: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    if let Some(known) = CACHE.lock().get(pattern) {
        return Ok(known.clone());
    }
    let regex = regex::RegexBuilder::new(pattern).size_limit(1 << 20).build().map(Arc::new).map_err(|error| {
        let text = error.to_string();
        format!("invalid regular expression: {}", text.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })?;
    let mut cache = CACHE.lock();
    if cache.len() >= CACHED {
        cache.pop_first();
    }
    cache.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

fn regex_match(state: &State, text: &str, pattern: &str) -> Outcome<bool> {
    charge_text(state, text.len())?;
    Ok(regex(pattern).map_err(invalid)?.is_match(text))
}

fn regex_replace(state: &State, text: &str, pattern: &str, replacement: &str) -> Outcome<String> {
    let (regex, mut result, mut copied) = (regex(pattern).map_err(invalid)?, String::new(), 0);
    let references = replacement.matches('$').count();
    for groups in regex.captures_iter(text) {
        let whole = groups.get_match();
        charge_text(state, 64 + replacement.len() + references * whole.len())?;
        result.push_str(&text[copied..whole.start()]);
        groups.expand(replacement, &mut result);
        copied = whole.end();
    }
    charged(state, result + &text[copied..])
}

fn quantity(value: &Value) -> Outcome {
    let number = model::quantity::parse(&scalar_text(value)?);
    Ok(from_json(&yaml::from_float(
        number.ok_or_else(|| invalid("quantity: expected a quantity such as 500m or 2Gi"))?,
    )))
}

fn merge(state: &State, maps: &[Value]) -> Outcome {
    let mut merged = Json::Object(Default::default());
    for map in maps.iter().filter(|map| !map.is_none()) {
        if map.kind() != ValueKind::Map {
            return Err(invalid(format!("merge: expected maps, found {}", map.kind())));
        }
        merge_json(&mut merged, json(state, map)?);
    }
    Ok(from_json(&merged))
}

fn flatten(state: &State, list: &Value, levels: Option<usize>) -> Outcome {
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
    measure(list, &*run(state)?)?;
    let mut flat = vec![];
    collect(list, levels.unwrap_or(usize::MAX), &mut flat);
    Ok(flat.into())
}

/// A DNS label. One that must be cut ends in a hash, so that long names stay distinct.
fn dnsname(value: &Value, limit: Option<usize>) -> Outcome<String> {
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

fn semver_compare(version: &Value, constraint: &str) -> Outcome<bool> {
    let text = scalar_text(version)?;
    let text = text.trim().trim_start_matches('v');
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let padding = ".0".repeat(2usize.saturating_sub(numbers.matches('.').count()));
    // `1.30.2-gke.1` is a vendor's release, so a suffix counts only if the constraint has one too.
    let suffix = if constraint.contains('-') { suffix } else { "" };
    let version = semver::Version::parse(&format!("{numbers}{padding}{suffix}"))
        .map_err(|_| invalid("semver_compare: the first argument is not a version such as 1.2.3"))?;
    let comparators = regex(r"([<>=~^]*)\s*v?([^\s,<>=~^]+)").map_err(invalid)?;
    constraint.split("||").try_fold(false, |matched, alternative| {
        let terms = comparators.captures_iter(alternative);
        let terms: Vec<_> = terms
            .map(|term| format!("{}{}", if term[1].is_empty() && &term[2] != "*" { "=" } else { &term[1] }, &term[2]))
            .collect();
        let wanted = semver::VersionReq::parse(&terms.join(","))
            .map_err(|_| invalid("semver_compare: the second argument is not a constraint such as '>=1.2, <2'"))?;
        Ok(matched || wanted.matches(&version))
    })
}

fn later(timestamp: &str, duration: &str) -> Outcome<Timestamp> {
    let start: Timestamp = timestamp.parse().map_err(|_| invalid("expected a time such as 2030-01-31T12:00:00Z"))?;
    start.checked_add(time::parse_signed(duration).map_err(invalid)?).map_err(|_| invalid("the time is out of range"))
}

fn timeadd(timestamp: &str, duration: &str) -> Outcome<String> {
    later(timestamp, duration).map(time::format)
}

fn elapsed(state: &State, timestamp: &str, duration: &str) -> Outcome<bool> {
    let (run, moment) = (run(state)?, later(timestamp, duration)?);
    if run.now < moment {
        run.wake_at(moment);
    }
    Ok(run.now >= moment)
}

fn kstatus(state: &State, object: &Value) -> Outcome {
    if !matches!(object.kind(), ValueKind::Map | ValueKind::None) {
        return Err(invalid(format!("kstatus: expected an object, found {}", object.kind())));
    }
    let run = run(state)?;
    let verdict = model::kstatus::judge(&json(state, object)?, run.now);
    verdict.until.inspect(|moment| run.wake_at(*moment));
    Ok(Value::from(Serde(&verdict)))
}

fn condition(object: &Value, wanted: &str) -> Value {
    let conditions = object.get_attr("status").and_then(|status| status.get_attr("conditions")).unwrap_or_default();
    let has_type = |condition: &Value| condition.get_attr("type").is_ok_and(|found| found.as_str() == Some(wanted));
    conditions.try_iter().into_iter().flatten().find(has_type).unwrap_or_default()
}

fn random_string(length: usize) -> Outcome<String> {
    const ALPHABET: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    if !(1..=4096).contains(&length) {
        return Err(invalid("random_string: the length must be between 1 and 4096"));
    }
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
fn partition(state: &State, list: &Value, size: usize, attribute: Option<&str>) -> Outcome {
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
    let mut hashed = vec![];
    for item in loop_items(list, &*run(state)?)? {
        let mut keys = attribute.into_iter().flat_map(|path| path.split('.'));
        let key = keys.try_fold(item.clone(), |value, key| value.get_attr(key))?;
        hashed.push((Digest::of(&json(state, &key)?).bits(), item));
    }
    let mut groups = vec![];
    split(hashed, size.max(1), "p".into(), &mut groups)?;
    Ok(Value::from_pairs(groups))
}
