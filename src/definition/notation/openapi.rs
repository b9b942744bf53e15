//! The structural OpenAPI schema of a field, and the way back from a part of that to where it is written.

use serde_json::{Map, Value, json};

use super::{
    field::{Field, Preset, Type},
    immutable,
};
use crate::{
    definition::Place,
    model::{
        Step,
        constraints::{INT_OR_STRING, LIST_TYPE, MAP_TYPE, PRESERVE, RULES},
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Root,
    /// A named field of a map.
    Named,
    /// An item of a list, or a value of a `map[string]`.
    Item,
}

impl Field {
    pub fn to_openapi(&self) -> Value {
        self.schema(Position::Root)
    }

    fn schema(&self, position: Position) -> Value {
        let mut schema = match &self.of {
            Type::Any | Type::Broken => json!({PRESERVE: true}),
            Type::String => json!({"type": "string"}),
            Type::Integer => json!({"type": "integer"}),
            Type::Number => json!({"type": "number"}),
            Type::Boolean => json!({"type": "boolean"}),
            Type::IntOrString => json!({INT_OR_STRING: true}),
            Type::Object => json!({"type": "object", PRESERVE: true}),
            Type::List(_) => json!({"type": "array"}),
            Type::Map(_) | Type::Record(_) => json!({"type": "object"}),
        };
        match &self.of {
            Type::List(item) => schema["items"] = item.schema(Position::Item),
            Type::Map(entry) => schema["additionalProperties"] = entry.schema(Position::Item),
            _ => {}
        }
        for (key, field) in self.fields() {
            schema["properties"][key] = field.schema(Position::Named);
        }
        let required: Vec<_> = self.fields().filter(|(_, field)| field.required).map(|(key, _)| key).collect();
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        for (keyword, value) in self.keywords.as_object().into_iter().flatten() {
            schema[keyword] = value.clone();
        }
        // The server compares the items of a set only as wholes.
        if schema[LIST_TYPE] == "set" && schema["items"]["type"] == "object" {
            schema["items"][MAP_TYPE] = "atomic".into();
        }
        let rules = self.all_rules(position);
        // Without its `spec`, a parent would get past the rules that keep immutable fields.
        let must_stay = position == Position::Root && !rules.is_empty() && self.rules.is_empty() && required.is_empty();
        let default = match self.default {
            Preset::Implied if position == Position::Item => None,
            Preset::Implied if must_stay => Some(json!({})),
            _ => self.bare_default().map(|(default, _)| default),
        };
        if let Some(mut default) = default {
            self.spell_out(&mut default, false);
            schema["default"] = default;
        }
        if !rules.is_empty() {
            schema[RULES] = rules.into();
        }
        schema
    }

    /// The written rules come first.
    fn all_rules(&self, position: Position) -> Vec<Value> {
        let written = self.rules.iter().map(|rule| {
            let message = rule.message.as_deref().map(|message| ("message".to_owned(), message.into()));
            Value::from(Map::from_iter([("rule".to_owned(), rule.text.as_str().into())].into_iter().chain(message)))
        });
        let implied = match position {
            _ if self.immutable => vec![immutable::unchanged()],
            Position::Named => vec![],
            Position::Root | Position::Item => immutable::not_removed(self),
        };
        written.chain(implied).collect()
    }

    /// The server judges a default as it is written. So it has to name the defaults of the fields that are required,
    /// and of all that a rule may read.
    fn spell_out(&self, value: &mut Value, is_under_rule: bool) {
        let is_under_rule = is_under_rule || !self.rules.is_empty() || self.keywords.get("minProperties").is_some();
        match (&self.of, value) {
            (Type::List(item), Value::Array(list)) => {
                list.iter_mut().for_each(|one| item.spell_out(one, is_under_rule))
            }
            (Type::Map(entry), Value::Object(map)) => {
                map.values_mut().for_each(|one| entry.spell_out(one, is_under_rule))
            }
            (Type::Record(record), Value::Object(map)) => {
                for (key, field) in &record.fields {
                    if (field.required || is_under_rule) && !map.contains_key(key) {
                        map.extend(field.bare_default().map(|(default, _)| (key.clone(), default)));
                    }
                    map.get_mut(key).into_iter().for_each(|inner| field.spell_out(inner, is_under_rule));
                }
            }
            _ => {}
        }
    }

    /// Where the part of the schema at these steps comes from.
    pub fn source(&self, steps: &[Step]) -> Option<Place> {
        let inner = match (steps, &self.of) {
            ([Step::Key(keyword), Step::Key(key), rest @ ..], Type::Record(record)) if keyword == "properties" => {
                record.fields.get(key).and_then(|field| field.source(rest))
            }
            ([Step::Key(keyword), rest @ ..], Type::List(inner) | Type::Map(inner))
                if keyword == "items" || keyword == "additionalProperties" =>
            {
                inner.source(rest)
            }
            ([Step::Key(keyword), Step::Index(index), ..], _) if keyword == RULES => {
                self.rules.get(*index).map(|rule| &rule.place).or(self.sources.get("immutable")).cloned()
            }
            ([Step::Key(keyword), ..], _) => self.sources.get(keyword.as_str()).cloned(),
            _ => None,
        };
        inner.or_else(|| self.place.clone())
    }
}
