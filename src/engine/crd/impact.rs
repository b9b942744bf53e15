//! What a new schema would do to one object: it is pruned, defaulted and validated as the server would. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::given::{self, Given};
use crate::model::{
    Digest, Object,
    constraints::{self, Checker, Constraint, EMBEDDED, OTHERS, PRESERVE, RULES, TYPE, is_same, schema_of},
    items, names,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Harm {
    /// As in `spec.ports[*].name`. It is empty for the whole object.
    pub field: String,
    /// The constraint that the field breaks. Without one, its value is erased.
    pub breaks: Option<String>,
}

/// A harm that only the server can confirm.
#[derive(Debug, Serialize)]
pub struct Question<'a> {
    pub harm: Harm,
    #[serde(skip)]
    pub schema: &'a Value,
    #[serde(skip)]
    pub rule: Option<&'a Value>,
    /// As the new schema would read it, in JSON.
    pub value: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Impact<'a> {
    pub harms: BTreeSet<Harm>,
    pub questions: Vec<Question<'a>>,
}

impl<'a> Impact<'a> {
    /// `object` is as the old schema reads it. What is wrong with it already is no fault of the new one.
    pub fn of(checker: &mut Checker, old: &'a Value, new: &'a Value, object: &Object) -> Self {
        let (mut walk, writers) = (Walk { checker, impact: Self::default() }, given::by_writer(object));
        walk.visit(&Place { given: Given::By(writers.iter().collect()), ..Place::root(old, new) }, object);
        walk.impact
    }

    /// It stays the same for as long as the verdict on this object must. Zero stands for no impact.
    pub fn fingerprint(&self, object: &Object) -> u128 {
        if self.harms.is_empty() && self.questions.is_empty() { 0 } else { Digest::of(&(object.uid(), self)).bits() }
    }
}

struct Place<'a, 'g> {
    field: String,
    old: &'a Value,
    new: &'a Value,
    given: Given<'g>,
    /// It is an item of a list that keeps unknown fields.
    keeps_unknown: bool,
}

impl<'a> Place<'a, '_> {
    fn root(old: &'a Value, new: &'a Value) -> Self {
        Self { field: String::new(), old, new, given: Given::AsAWhole, keeps_unknown: false }
    }

    fn name_of(&self, key: &str) -> String {
        let is_in_map = |schema: &Value| schema["additionalProperties"].is_object();
        let has_name = [self.old, self.new].iter().any(|schema| schema["properties"].get(key).is_some());
        match () {
            () if !has_name && is_in_map(self.new) => format!("{}[*]", self.field),
            () if !names::is_identifier(key) => format!("{}[{}]", self.field, json!(key)),
            () if self.field.is_empty() => key.to_owned(),
            () => format!("{}.{key}", self.field),
        }
    }
}

struct Walk<'a, 'c> {
    checker: &'c mut Checker,
    impact: Impact<'a>,
}

impl<'a> Walk<'a, '_> {
    /// Gives the value as the new schema would read it.
    fn visit(&mut self, place: &Place<'a, '_>, was: &Value) -> Value {
        // All else that is wrong with a value of another type follows from that.
        if self.checker.holds(TYPE, place.new, was) == Some(false) {
            self.check(place, TYPE, was, was);
            return was.clone();
        }
        let keeps_unknown = place.keeps_unknown || place.new[PRESERVE] == true;
        let is = match was {
            Value::Object(map) => self.visit_map(place, map, keeps_unknown).into(),
            Value::Array(list) => {
                let (old, new) = (&place.old["items"], &place.new["items"]);
                let visit = |item: &Value| {
                    let (field, given) = (format!("{}[*]", place.field), place.given.item(item));
                    self.visit(&Place { field, old, new, given, keeps_unknown }, item)
                };
                list.iter().map(visit).collect()
            }
            scalar => scalar.clone(),
        };
        OTHERS.into_iter().for_each(|constraint| self.check(place, constraint, was, &is));
        for key in constraints::missing(place.new, &is) {
            if constraints::missing(place.old, was).all(|other| other != key) {
                self.impact.harms.insert(Harm { field: place.name_of(key), breaks: Some("required".to_owned()) });
            }
        }
        for rule in items(&place.new[RULES]).iter().filter(|_| !is.is_null()) {
            let is_it = |other: &Value| {
                other["rule"] == rule["rule"] && (other["optionalOldSelf"] == true) == (rule["optionalOldSelf"] == true)
            };
            if is != *was || !items(&place.old[RULES]).iter().any(is_it) {
                let words: Vec<_> = rule["rule"].as_str().unwrap_or_default().split_whitespace().collect();
                self.ask(place, format!("rule: {}", words.join(" ")), Some(rule), &is);
            }
        }
        is
    }

    fn visit_map(
        &mut self,
        place: &Place<'a, '_>,
        was: &Map<String, Value>,
        keeps_unknown: bool,
    ) -> Map<String, Value> {
        let (mut is, is_resource) = (Map::new(), place.field.is_empty() || place.new[EMBEDDED] == true);
        let becomes_resource = !place.field.is_empty() && is_resource && place.old[EMBEDDED] != true;
        for (key, value) in was {
            let (old, given) = (schema_of(place.old, key).unwrap_or(&Value::Null), place.given.field(place.old, key));
            let is_exempt = is_resource && matches!(key.as_str(), "apiVersion" | "kind" | "metadata");
            match schema_of(place.new, key).filter(|_| !is_exempt) {
                None if is_exempt && becomes_resource => {
                    is.extend(self.coerce(place.name_of(key), key, value).map(|kept| (key.clone(), kept)));
                }
                None if is_exempt || keeps_unknown => _ = is.insert(key.clone(), value.clone()),
                Some(new) if !value.is_null() || !new.is_object() || new["nullable"] == true => {
                    let inner = Place { field: place.name_of(key), old, new, given, keeps_unknown: false };
                    is.insert(key.clone(), self.visit(&inner, value));
                }
                // Every object reads as having a field with a default, though nobody may use it.
                _ if !given.is_by_anyone() && self.default_of(old).is_some_and(|default| is_same(&default, value)) => {}
                _ => _ = self.impact.harms.insert(Harm { field: place.name_of(key), breaks: None }),
            }
        }
        for (key, schema) in place.new["properties"].as_object().into_iter().flatten() {
            if !is.contains_key(key) {
                is.extend(self.default_of(schema).map(|default| (key.clone(), default)));
            }
        }
        is
    }

    /// What stays of the `apiVersion`, `kind` or `metadata` of an embedded resource. Whatever the schema says, the
    /// server drops all that does not fit its own types for them.
    fn coerce(&mut self, field: String, key: &str, value: &Value) -> Option<Value> {
        match value {
            Value::String(_) if key != "metadata" => Some(value.clone()),
            Value::Object(metadata) if key == "metadata" => {
                let (kept, lost): (Map<_, _>, Map<_, _>) = metadata.clone().into_iter().partition(|(key, value)| {
                    let alone = json!({key: value});
                    serde_json::from_value::<ObjectMeta>(alone.clone()).is_ok_and(|read| json!(read) == alone)
                });
                let place = Place { field, ..Place::root(&Value::Null, &Value::Null) };
                let lost = lost.iter().filter(|(_, value)| !value.is_null());
                self.impact.harms.extend(lost.map(|(key, _)| Harm { field: place.name_of(key), breaks: None }));
                Some(kept.into())
            }
            _ => {
                self.impact.harms.extend((!value.is_null()).then_some(Harm { field, breaks: None }));
                None
            }
        }
    }

    /// With the defaults of its own fields. The server has checked that it is valid.
    fn default_of(&mut self, schema: &Value) -> Option<Value> {
        let default = schema.get("default").filter(|default| !default.is_null())?;
        let place = Place { field: "default".to_owned(), ..Place::root(schema, schema) };
        Some(Walk { checker: self.checker, impact: Impact::default() }.visit(&place, default))
    }

    fn check(&mut self, place: &Place<'a, '_>, constraint: Constraint, was: &Value, is: &Value) {
        let holds = self.checker.holds(constraint, place.new, is);
        let is_as_before = || constraint.iter().all(|keyword| place.old[keyword] == place.new[keyword]) && was == is;
        if holds == Some(true) || is_as_before() || self.checker.holds(constraint, place.old, was) == Some(false) {
            return;
        }
        let text = constraints::text(constraint, place.new);
        match holds {
            Some(_) => _ = self.impact.harms.insert(Harm { field: place.field.clone(), breaks: Some(text) }),
            None => self.ask(place, text, None, is),
        }
    }

    fn ask(&mut self, place: &Place<'a, '_>, constraint: String, rule: Option<&'a Value>, value: &Value) {
        let harm = Harm { field: place.field.clone(), breaks: Some(constraint) };
        let value = if place.field.is_empty() { as_a_rule_sees(value).to_string() } else { value.to_string() };
        self.impact.questions.push(Question { harm, schema: place.new, rule, value });
    }
}

/// Without the rest of the metadata, which changes with every write and is nobody's business in a dry run.
fn as_a_rule_sees(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key == "name" || key == "generateName");
    }
    object
}
