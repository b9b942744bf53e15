//! What each marker does to a field.

use regex::RegexBuilder;
use serde_json::{Number, Value};

use super::{
    field::{Field, MAX_WEIGHT, Preset, Purpose, Rule, Type},
    words::Marker,
};
use crate::{
    definition::{Finding, Level, yaml::from_float},
    model::constraints::{LIST_KEYS, LIST_TYPE},
};

/// The types that a marker is for.
#[derive(Clone, Copy)]
enum For {
    All,
    /// CEL cannot see a field without a type.
    Typed,
    Scalars,
    Strings,
    Numbers,
    Lists,
    Maps,
}

const MARKERS: [(&str, For); 20] = [
    ("default", For::All),
    ("description", For::All),
    ("required", For::All),
    ("immutable", For::Typed),
    ("validation", For::Typed),
    ("message", For::Typed),
    ("enum", For::Scalars),
    ("format", For::Scalars),
    ("minimum", For::Numbers),
    ("maximum", For::Numbers),
    ("minLength", For::Strings),
    ("maxLength", For::Strings),
    ("pattern", For::Strings),
    ("minItems", For::Lists),
    ("maxItems", For::Lists),
    ("uniqueItems", For::Lists),
    ("listType", For::Lists),
    ("listMapKey", For::Lists),
    ("minProperties", For::Maps),
    ("maxProperties", For::Maps),
];

const BOUNDS: [(&str, &str); 4] =
    [("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"), ("minProperties", "maxProperties")];

impl For {
    fn includes(self, of: &Type) -> bool {
        match self {
            Self::All => true,
            Self::Typed => !matches!(of, Type::Any),
            Self::Scalars => Self::Strings.includes(of) || Self::Numbers.includes(of),
            Self::Strings => matches!(of, Type::String | Type::IntOrString),
            Self::Numbers => matches!(of, Type::Integer | Type::Number | Type::IntOrString),
            Self::Lists => matches!(of, Type::List(_)),
            Self::Maps => matches!(of, Type::Object | Type::Map(_) | Type::Record(_)),
        }
    }
}

pub fn marker_names() -> impl Iterator<Item = &'static str> {
    MARKERS.iter().map(|(name, _)| *name)
}

/// The markers replace those that a named type has brought along, but rules add up.
pub fn apply(field: &mut Field, markers: &[Marker<'_>], purpose: Purpose, findings: &mut Vec<Finding>) {
    let mut errors = vec![];
    for (index, marker) in markers.iter().enumerate() {
        errors.extend(apply_one(field, marker, &markers[..index], purpose).err());
        field.weight += marker.name.len() + marker.written.len();
        if marker.written.len() > 1 && marker.written.starts_with('\'') && marker.written.ends_with('\'') {
            let finding = Finding::error(marker.place.clone(), "these single quotes are part of the value");
            findings.push(finding.level(Level::Warning).hint("write double quotes"));
        }
    }
    if errors.is_empty() && !markers.is_empty() {
        errors.extend(contradiction(field).or_else(|| check_default(field)));
    }
    findings.extend(errors);
}

fn apply_one(field: &mut Field, marker: &Marker<'_>, before: &[Marker<'_>], purpose: Purpose) -> Result<(), Finding> {
    let name = admit(field, marker, before, purpose)?;
    let wrong = |expected: &str| Finding::error(marker.place.clone(), format!("`{name}` takes {expected}"));
    let text = marker.value();
    let flag = || flag(&text).ok_or_else(|| wrong("`true` or `false`"));
    let (keyword, value) = match name {
        _ if matches!(field.of, Type::Broken) => return Ok(()),
        "required" => return flag().map(|flag| field.required = flag),
        "immutable" => {
            field.sources.insert(name, marker.name_place.clone());
            return flag().map(|flag| field.immutable = flag);
        }
        "default" => {
            field.sources.insert(name, marker.place.clone());
            return default(&field.of, marker).map(|default| field.default = default);
        }
        "description" => (name, marker.prose().into()),
        _ if text.trim().is_empty() => return Err(wrong("a value")),
        "validation" => {
            field.rules.push(Rule { text, message: None, place: marker.place.clone() });
            return Ok(());
        }
        "message" => {
            let follows_rule = before.last().is_some_and(|marker| marker.name == "validation");
            let stray = || Finding::error(marker.name_place.clone(), "a `message` comes right after its `validation`");
            field.rules.last_mut().filter(|_| follows_rule).ok_or_else(stray)?.message = Some(text);
            return Ok(());
        }
        "enum" => (name, choices(&field.of, marker)?),
        "minimum" | "maximum" => (name, number(&text).ok_or_else(|| wrong("a number"))?),
        "format" => (name, text.into()),
        "pattern" => {
            if purpose == Purpose::Params {
                let pattern = RegexBuilder::new(&text).size_limit(MAX_WEIGHT).build();
                field.pattern = Some(pattern.map_err(|error| wrong("a regular expression").hint(error.to_string()))?);
            }
            (name, text.into())
        }
        "uniqueItems" if flag()? => (LIST_TYPE, "set".into()),
        "uniqueItems" if field.keywords[LIST_TYPE] == "set" => (LIST_TYPE, "atomic".into()),
        "uniqueItems" => return Ok(()),
        "listType" if matches!(text.as_str(), "atomic" | "set" | "map") => (LIST_TYPE, text.into()),
        "listType" => return Err(wrong("`atomic`, `set` or `map`")),
        "listMapKey" => {
            let earlier = before.iter().filter(|marker| marker.name == name).map(Marker::value);
            (LIST_KEYS, earlier.chain([text]).collect())
        }
        _ => (name, text.parse::<u32>().map_err(|_| wrong("a whole number, 0 or more"))?.into()),
    };
    let is_set_here = before.iter().any(|marker| field.sources.get(keyword) == Some(&marker.place));
    if keyword == LIST_TYPE && is_set_here && field.keywords[keyword] != value {
        return Err(Finding::error(marker.name_place.clone(), "`uniqueItems` and `listType` contradict each other"));
    }
    field.keywords[keyword] = value;
    field.sources.insert(keyword, marker.place.clone());
    Ok(())
}

/// The marker's name, if it may stand here.
fn admit(field: &Field, marker: &Marker<'_>, before: &[Marker<'_>], purpose: Purpose) -> Result<&'static str, Finding> {
    let error = |message: String| Finding::error(marker.name_place.clone(), message);
    let Some(&(name, types)) = MARKERS.iter().find(|(name, _)| *name == marker.name) else {
        let finding = error(format!("unknown marker `{}`", marker.name));
        let fitting = || MARKERS.iter().filter(|(_, types)| types.includes(&field.of)).map(|(name, _)| name);
        return Err(match fitting().find(|name| name.starts_with(marker.name)) {
            Some(name) => finding.hint(format!("did you mean `{name}`?")),
            None => finding.suggest(marker.name, fitting()),
        });
    };
    match &field.of {
        _ if purpose == Purpose::Params && matches!(name, "immutable" | "validation" | "message" | "format") => {
            Err(error(format!("only the API server can enforce `{name}`, so a parameter cannot have it")))
        }
        _ if !matches!(name, "validation" | "message" | "listMapKey") && before.iter().any(|one| one.name == name) => {
            Err(error(format!("`{name}` is given twice")))
        }
        of if types.includes(of) || matches!(of, Type::Broken) => Ok(name),
        of => {
            let finding = error(format!("`{name}` does not apply to {}", of.describe()));
            Err(match of {
                Type::List(inner) | Type::Map(inner) if types.includes(&inner.of) && purpose == Purpose::Crd => {
                    finding.hint("to limit what it holds, give that a name and this marker under `types`")
                }
                _ => finding,
            })
        }
    }
}

fn flag(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

fn integer(text: &str) -> Option<Value> {
    text.parse::<i64>().ok().map(Value::from)
}

fn number(text: &str) -> Option<Value> {
    integer(text).or_else(|| text.parse().ok().filter(|float| Number::from_f64(*float).is_some()).map(from_float))
}

fn scalar(of: &Type, text: &str) -> Option<Value> {
    match of {
        Type::Integer => integer(text),
        Type::Number => number(text),
        Type::Boolean => flag(text).map(Value::from),
        Type::IntOrString => integer(text).or_else(|| Some(text.into())),
        _ => Some(text.into()),
    }
}

fn default(of: &Type, marker: &Marker<'_>) -> Result<Preset, Finding> {
    let wrong = |what: &str| Finding::error(marker.place.clone(), format!("this default is not {what}"));
    let text = marker.value();
    let value = match of {
        Type::String => marker.prose().into(),
        Type::Any | Type::IntOrString if marker.is_quoted() => marker.prose().into(),
        _ if text == "null" => return Ok(Preset::Never),
        Type::Any if !text.starts_with(['[', '{']) => serde_json::from_str(&text).unwrap_or_else(|_| text.into()),
        Type::Any | Type::Object | Type::List(_) | Type::Map(_) | Type::Record(_) => serde_json::from_str(&text)
            .map_err(|_| wrong("JSON").hint(r#"write keys and strings in double quotes: `["a"]`, `{"a": 1}`"#))?,
        _ => scalar(of, &text).ok_or_else(|| wrong(of.describe()))?,
    };
    Ok(Preset::Given { value, weight: marker.written.len() })
}

/// They are parted by commas. A JSON list allows those that have a comma in them.
fn choices(of: &Type, marker: &Marker<'_>) -> Result<Value, Finding> {
    let wrong = |message: String| Finding::error(marker.place.clone(), message).hint("for example `enum=\"a,b\"`");
    let text = marker.value();
    let words: Vec<String> = if marker.written.starts_with('[') {
        let list = serde_json::from_str::<Vec<Value>>(&text).ok().filter(|list| !list.is_empty());
        let list = list.ok_or_else(|| wrong("this is not a JSON list of choices".to_owned()))?;
        list.iter().map(|one| one.as_str().map_or_else(|| one.to_string(), str::to_owned)).collect()
    } else if text.split(',').any(|word| word.trim().is_empty()) {
        return Err(wrong("one of the choices is empty".to_owned()));
    } else {
        text.split(',').map(|word| word.trim().to_owned()).collect()
    };
    words
        .iter()
        .map(|word| scalar(of, word).ok_or_else(|| wrong(format!("`{word}` is not {}", of.describe()))))
        .collect()
}

fn contradiction(field: &Field) -> Option<Finding> {
    let error = |keyword: &str, message: String| Some(Finding::error(field.sources.get(keyword)?.clone(), message));
    let bound = |keyword: &str| field.keywords[keyword].as_f64();
    if let Some((least, most)) = BOUNDS.iter().find(|(least, most)| bound(most).is_some() && bound(least) > bound(most))
    {
        return error(most, format!("`{most}` is below `{least}`, so no value fits"));
    }
    match (field.keywords[LIST_TYPE] == "map", field.keywords[LIST_KEYS].is_array()) {
        (true, false) => error(LIST_TYPE, "`listType=map` needs a `listMapKey`".to_owned()),
        (false, true) => error(LIST_KEYS, "`listMapKey` needs `listType=map`".to_owned()),
        _ => None,
    }
}

fn check_default(field: &mut Field) -> Option<Finding> {
    let Preset::Given { value, .. } = &field.default else { return None };
    let mut value = value.clone();
    match field.conform_and_weigh(&mut value) {
        Ok(added) => {
            field.weight += added;
            None
        }
        Err(mismatch) => {
            let finding =
                Finding::error(field.sources.get("default")?.clone(), format!("the default does not fit: {mismatch}"));
            field.default = Preset::Never;
            Some(finding)
        }
    }
}
