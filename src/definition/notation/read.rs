//! Reads fields and named types.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value};

use super::{
    borrowed,
    field::{Field, MAX_WEIGHT, Purpose, Type},
    markers, words,
};
use crate::{
    definition::{Finding, Place},
    model::{FieldPath, Shape},
};

/// The key under which a nested map has its own markers.
const MARKERS_KEY: &str = "$markers";
const MAX_DEPTH: usize = 32;
const MAX_TYPES: usize = 500;
const MAX_TEXT: usize = 64 << 10;
const MAX_MARKERS: usize = 64;

const PLAIN_TYPES: [(&str, Type); 7] = [
    ("any", Type::Any),
    ("boolean", Type::Boolean),
    ("float", Type::Number),
    ("integer", Type::Integer),
    ("number", Type::Number),
    ("object", Type::Object),
    ("string", Type::String),
];

/// A part with a mistake is reported, and stands for any value, so that later checks can still run.
pub struct Reader<'a> {
    pub findings: Vec<Finding>,
    purpose: Purpose,
    written_types: Option<(&'a Map<String, Value>, FieldPath)>,
    types: BTreeMap<&'a str, Field>,
    /// The named types that are being read, the outermost first.
    open: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    pub fn new(purpose: Purpose) -> Self {
        Self { findings: vec![], purpose, written_types: None, types: BTreeMap::new(), open: vec![] }
    }

    /// Reads named types, for the fields that are read later.
    pub fn with_types(mut self, types: &'a Map<String, Value>, at: &FieldPath) -> Self {
        if types.len() > MAX_TYPES {
            self.findings.push(Finding::error(at, format!("there are more than {MAX_TYPES} types")));
            return self;
        }
        self.written_types = Some((types, at.clone()));
        for name in types.keys() {
            let place = Place::key(&at.join(name));
            if PLAIN_TYPES.iter().any(|(plain, _)| plain == name) || name.starts_with(borrowed::PREFIX) {
                self.findings.push(Finding::error(place, format!("the name `{name}` is taken by a built-in type")));
            } else if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "[]|".contains(c)) {
                self.findings.push(Finding::error(place, "the name of a type is one word"));
            } else {
                self.named(name, &place);
            }
        }
        self
    }

    /// A map of names to fields.
    pub fn fields(&mut self, written: &Map<String, Value>, at: &FieldPath) -> Field {
        let place = Place::key(at);
        if let Some(finding) = looks_like_openapi(written, at) {
            return self.broken(finding);
        }
        let (mut fields, mut weight) = (BTreeMap::new(), 0);
        for (name, inner) in written.iter().filter(|(name, _)| *name != MARKERS_KEY) {
            let at = at.join(name);
            let field = match name {
                _ if name.starts_with('$')
                    && inner.as_str().is_some_and(|text| text.contains('=') && !text.contains('|')) =>
                {
                    let hint = format!("a map has its own markers under `{MARKERS_KEY}`");
                    self.broken(Finding::error(Place::key(&at), format!("unknown key `{name}`")).hint(hint))
                }
                _ => self.field(inner, &at),
            };
            weight += name.len() + field.weight;
            fields.insert(name.clone(), field);
            if weight > MAX_WEIGHT {
                break;
            }
        }
        let mut field = Field::from(Type::record(fields));
        let at = at.join(MARKERS_KEY);
        match written.get(MARKERS_KEY) {
            None => {}
            Some(Value::String(text)) => self.mark(&mut field, text, 0, &Place::value(&at)),
            Some(other) => {
                let finding = Finding::error(&at, format!("expected a string, found {}", Shape::describe_value(other)));
                self.findings.push(finding.hint("for example `required=true description=\"…\"`"));
            }
        }
        self.within_limits(field, place)
    }

    /// A text such as `string | default=a`, or a nested map.
    pub fn field(&mut self, written: &Value, at: &FieldPath) -> Field {
        let hint = match written {
            Value::Object(fields) => return self.fields(fields, at),
            Value::String(text) => return self.text(text, &Place::value(at)),
            Value::Array(_) => {
                "a list is written `\"[]string\"`, in quotes; give a list of maps a named type".to_owned()
            }
            Value::Null => "write a type, such as `string`; within `{…}`, quote a field that has a comma".to_owned(),
            Value::Bool(_) => format!("write `boolean | default={written}`"),
            Value::Number(number) if number.is_f64() => format!("write `float | default={written}`"),
            Value::Number(_) => format!("write `integer | default={written}`"),
        };
        let message = format!("expected a type or a map of fields, found {}", Shape::describe_value(written));
        self.broken(Finding::error(at, message).hint(hint))
    }

    fn text(&mut self, text: &str, at: &Place) -> Field {
        let end = text.find('|').unwrap_or(text.len());
        let mut field = self.type_at(text[..end].trim_end(), 0, 0, at);
        self.mark(&mut field, text, end, at);
        self.within_limits(field, at.clone())
    }

    fn mark(&mut self, field: &mut Field, text: &str, start: usize, at: &Place) {
        let too_much = |what: String| Finding::error(at.clone(), format!("this field has more than {what}"));
        if text.len() > MAX_TEXT {
            return self.findings.push(too_much(format!("{} KiB of text", MAX_TEXT >> 10)));
        }
        match words::split(text, start, at) {
            Ok(found) if found.len() > MAX_MARKERS => self.findings.push(too_much(format!("{MAX_MARKERS} markers"))),
            Ok(found) => markers::apply(field, &found, self.purpose, &mut self.findings),
            Err(finding) => self.findings.push(finding),
        }
    }

    /// The type from byte `start` to the end of the text.
    fn type_at(&mut self, text: &str, start: usize, depth: usize, at: &Place) -> Field {
        let rest = text[start..].trim_start();
        let start = text.len() - rest.len();
        let place = if rest.is_empty() { at.clone() } else { at.within(start..text.len()) };
        let error = |message: &str, hint: &str| Finding::error(place.clone(), message).hint(hint);
        let mut inner = |prefix: &str| Arc::new(self.type_at(text, start + prefix.len(), depth + 1, at));
        let finding = match rest {
            _ if depth > MAX_DEPTH => too_deep(at.clone()),
            _ if rest.starts_with("[]") => return Type::List(inner("[]")).into(),
            _ if rest.starts_with("map[string]") => return Type::Map(inner("map[string]")).into(),
            "" => error("a type is missing", "for example `string`, `[]string` or `map[string]integer`"),
            _ if rest.starts_with("map[") => error("the keys of a map are strings", "write `map[string]`"),
            _ if rest.contains("${") => error("a field has a type, not an expression", "for example `string`"),
            _ if rest.contains('=') => error("markers come after a `|`", "for example `string | default=small`"),
            _ if let Some((_, plain)) = PLAIN_TYPES.iter().find(|(name, _)| *name == rest) => {
                return plain.clone().into();
            }
            _ if rest.starts_with(borrowed::PREFIX) => match borrowed::find(rest, &place) {
                Ok(field) => return field,
                Err(finding) => finding,
            },
            _ => return self.named(rest, &place),
        };
        self.broken(finding)
    }

    fn named(&mut self, name: &str, place: &Place) -> Field {
        if let Some(known) = self.types.get(name) {
            return known.clone();
        }
        let written =
            self.written_types.as_ref().and_then(|(types, at)| Some((types.get_key_value(name)?, at.join(name))));
        let Some(((name, written), at)) = written else { return self.broken(self.unknown(name, place)) };
        if let Some(first) = self.open.iter().position(|open| open == name) {
            let message = format!("a type cannot hold itself: {} → {name}", self.open[first..].join(" → "));
            return self
                .broken(Finding::error(place.clone(), message).hint("write `object` here, which takes any map"));
        }
        if self.open.len() >= MAX_DEPTH {
            return self.broken(too_deep(place.clone()));
        }
        self.open.push(name);
        let field = self.field(written, &at);
        self.open.pop();
        self.types.insert(name, field.clone());
        field
    }

    fn unknown(&self, name: &str, place: &Place) -> Finding {
        let finding = Finding::error(place.clone(), format!("unknown type `{name}`"));
        let meant = match name {
            "int" | "int32" | "int64" => "integer".to_owned(),
            "bool" => "boolean".to_owned(),
            "str" | "text" => "string".to_owned(),
            "double" | "float64" => "float".to_owned(),
            "array" | "list" => "\"[]string\"".to_owned(),
            "map" => "map[string]string".to_owned(),
            _ if let Some(item) = name.strip_suffix("[]") => format!("\"[]{item}\""),
            _ if borrowed::exists(name) => format!("{}{name}", borrowed::PREFIX),
            _ => {
                let named = self.written_types.iter().flat_map(|(types, _)| types.keys().map(String::as_str));
                return finding.suggest(name, PLAIN_TYPES.map(|(name, _)| name).into_iter().chain(named));
            }
        };
        finding.hint(format!("did you mean `{meant}`?"))
    }

    fn within_limits(&mut self, field: Field, place: Place) -> Field {
        if field.weight > MAX_WEIGHT {
            self.broken(Finding::error(place, "with its types spelled out, this comes to more than 1 MiB"))
        } else if field.depth > MAX_DEPTH {
            self.broken(too_deep(place))
        } else {
            Field { place: Some(place), ..field }
        }
    }

    fn broken(&mut self, finding: Finding) -> Field {
        self.findings.push(finding);
        Type::Broken.into()
    }
}

fn too_deep(place: Place) -> Finding {
    Finding::error(place, format!("types are nested more than {MAX_DEPTH} levels deep"))
}

/// A field may be called `type`, so it takes a second sign: something that is no field in the notation.
fn looks_like_openapi(written: &Map<String, Value>, at: &FieldPath) -> Option<Finding> {
    let name = written.get("type")?.as_str()?;
    let is_value = |key: &str| written.get(key).is_some_and(|value| !value.is_string() && !value.is_object());
    let is_openapi = match name {
        "array" => written.contains_key("items"),
        "object" => {
            ["properties", "additionalProperties"].iter().any(|key| written.get(*key).is_some_and(Value::is_object))
        }
        _ => ["default", "enum", "minimum", "maximum", "required"].into_iter().any(is_value),
    };
    let hint = "write `size: integer | default=3`, or put an OpenAPI schema under `crd.spec`";
    is_openapi
        .then(|| Finding::error(Place::key(&at.join("type")), "this is OpenAPI, not the short notation").hint(hint))
}
