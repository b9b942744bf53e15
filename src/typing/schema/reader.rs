//! From a JSON Schema or an OpenAPI schema to a type, with the descriptions and places that an editor shows.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

use super::kubernetes;
use crate::{
    definition::Written,
    model::{
        Step,
        constraints::{EMBEDDED, INT_OR_STRING, PRESERVE, RULES, properties, requires},
        items,
    },
    typing::types::{Choices, Field, Map, Origin, Type},
};

/// Finds what the files have at some steps of the schema.
pub type Sources<'a> = &'a dyn Fn(&[Step]) -> Option<Written<'a>>;

pub struct Reader<'a> {
    root: &'a Value,
    origin: Origin,
    sources: Option<Sources<'a>>,
    /// A definition or a library declares the fields, so they can be renamed.
    is_ours: bool,
    /// Below these steps, a field that is left out stays out.
    stalls_below: Option<Vec<Step>>,
    at: Vec<Step>,
    named: HashMap<&'a str, Type>,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a Value, origin: Origin) -> Self {
        Self { root, origin, sources: None, is_ours: false, stalls_below: None, at: vec![], named: HashMap::new() }
    }

    pub fn written_in(self, sources: Sources<'a>, is_ours: bool) -> Self {
        Self { sources: Some(sources), is_ours, ..self }
    }

    pub fn stalling_below(self, keys: Option<&[&str]>) -> Self {
        Self { stalls_below: keys.map(|keys| keys.iter().map(|key| Step::from(*key)).collect()), ..self }
    }

    /// For the schema of a kind, which need not spell out what all objects have.
    pub fn object(&mut self, schema: &'a Value) -> Type {
        with_object_metadata(self.read(schema))
    }

    pub fn read(&mut self, schema: &'a Value) -> Type {
        self.read_as(schema, None)
    }

    fn read_as(&mut self, schema: &'a Value, name: Option<&'a str>) -> Type {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.follow(reference);
        }
        if schema[INT_OR_STRING] == true || schema["format"] == "int-or-string" {
            return Type::IntOrText;
        }
        let names = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
        let mut all: Vec<_> = names.filter(|it| *it != "null").map(|it| self.typed(it, schema, name)).collect();
        if all.is_empty() {
            let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
            all = branches.filter(|branch| branch["type"] != "null").map(|branch| self.read(branch)).collect();
        }
        let choices = all.iter().map(|one| if let Type::Choice(one) = one { Some(one.values.clone()) } else { None });
        match choices.collect::<Option<Vec<_>>>() {
            _ if all.is_empty() => Type::Unknown,
            Some(values) => Type::Choice(Arc::new(Choices { values: values.concat(), origin: self.origin })),
            None => Type::either(all),
        }
    }

    fn follow(&mut self, reference: &'a str) -> Type {
        if reference.ends_with(".resource.Quantity") {
            return Type::Quantity;
        }
        if let Some(known) = self.named.get(reference) {
            return known.clone();
        }
        // A schema that refers to itself finds this placeholder. Some types stand for any JSON, whatever they say.
        self.named.insert(reference, Type::Unknown);
        let schema = self.root.pointer(reference.trim_start_matches('#'));
        let Some(schema) = schema.filter(|_| !kubernetes::is_any_json(reference)) else { return Type::Unknown };
        let read = self.read_as(schema, reference.rsplit(['.', '/']).next());
        self.named.insert(reference, read.clone());
        read
    }

    fn typed(&mut self, word: &str, schema: &'a Value, name: Option<&'a str>) -> Type {
        match word {
            "string" => {
                let listed = items(&schema["enum"]).iter().filter_map(Value::as_str).map(|value| (value, None));
                let constant = schema["const"].as_str().map(|value| (value, description(schema)));
                let values: Vec<_> = listed.chain(constant).map(|(value, about)| (value.to_owned(), about)).collect();
                if values.is_empty() {
                    Type::Text
                } else {
                    Type::Choice(Arc::new(Choices { values, origin: self.origin }))
                }
            }
            "integer" => Type::Integer,
            "number" => Type::Number,
            "boolean" => Type::Boolean,
            "array" => Type::list(self.below(&["items"], |this| this.read(&schema["items"]))),
            "object" if schema[EMBEDDED] == true => with_object_metadata(self.map(schema, name).into()),
            "object" => self.map(schema, name).into(),
            _ => Type::Unknown,
        }
    }

    fn below<T>(&mut self, keys: &[&str], read: impl FnOnce(&mut Self) -> T) -> T {
        self.at.extend(keys.iter().map(|key| Step::from(*key)));
        let result = read(self);
        self.at.truncate(self.at.len() - keys.len());
        result
    }

    fn map(&mut self, schema: &'a Value, name: Option<&'a str>) -> Map {
        let may_stall = self.stalls_below.as_ref().is_some_and(|steps| self.at.starts_with(steps));
        // A rule may make a field required wherever it is read.
        let rules = ["allOf", "anyOf", "oneOf", RULES].iter().filter_map(|key| schema.get(key)).filter(|_| may_stall);
        let rules: String = rules.map(Value::to_string).collect();
        let fields = properties(schema).map(|(key, property)| {
            let (of, written) = self
                .below(&["properties", key], |this| (this.read(property), this.sources.and_then(|it| it(&this.at))));
            let declared = written.filter(|written| written.key() == key).map(Written::key_location);
            let default = property.get("default").filter(|it| !kubernetes::is_placeholder(self.origin, it)).cloned();
            let of_server = name.filter(|_| self.origin == Origin::Server);
            let is_listed = requires(schema, key) && !of_server.is_some_and(|name| kubernetes::fills_in(name, key));
            let field = Field {
                of: of_server.into_iter().fold(of, |of, name| kubernetes::with_choices(name, key, of)),
                is_required: is_listed && default.is_none(),
                may_stall: may_stall && !is_listed && property.get("default").is_none() && !rules.contains(key),
                description: description(property),
                default,
                is_symbol: declared.is_some() && self.is_ours,
                declared,
                value_at: None,
            };
            (key, field)
        });
        let map = Map::new(Origin::Written, fields);
        let others = match &schema["additionalProperties"] {
            Value::Bool(false) => None,
            Value::Null if schema[PRESERVE] != true && !map.fields.is_empty() => None,
            other => Some(self.below(&["additionalProperties"], |this| this.read(other))),
        };
        Map { name: name.map(str::to_owned), others, origin: self.origin, ..map }
    }
}

fn description(schema: &Value) -> Option<Arc<str>> {
    schema["description"].as_str().map(Arc::from)
}

/// For one of Kubernetes' types that is no kind.
pub fn of_type<T: schemars::JsonSchema>() -> Type {
    let schema = schemars::schema_for!(T).to_value();
    Reader::new(&schema, Origin::Server).read_as(&schema, schema["title"].as_str().and_then(|it| it.rsplit('.').next()))
}

fn with_object_metadata(of: Type) -> Type {
    static METADATA: LazyLock<Type> = LazyLock::new(of_type::<kube::core::ObjectMeta>);
    let mut map = match of {
        Type::Map(map) => Arc::unwrap_or_clone(map),
        _ => Map::of(Type::Unknown),
    };
    let common = [
        ("apiVersion", Field::described(Type::Text, "The group and version of the object's kind.")),
        ("kind", Field::described(Type::Text, "The object's kind.")),
        ("metadata", Field::described(METADATA.clone(), "The object's name, labels and the like.")),
    ];
    map.fields.extend(Map::new(map.origin, common).fields);
    map.into()
}
