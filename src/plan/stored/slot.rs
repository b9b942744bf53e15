//! The parts of another object's status that a `Patch` manages one by one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    model::{FieldPath, Kind, Quantity, Shape, Step, items, time},
    plan::fields::Owners,
};

pub const CONDITIONS: &str = "conditions";
pub const TRANSITION_TIME: &str = "lastTransitionTime";

/// It is stored as a JSON pointer below the status, or as `type=Ready`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Slot {
    /// The keys that lead to a scalar or a whole list.
    Field(Vec<String>),
    /// The item of `conditions` that has this type.
    Condition(String),
}

impl From<Slot> for String {
    fn from(slot: Slot) -> Self {
        match slot {
            Slot::Field(keys) => {
                keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
            }
            Slot::Condition(name) => format!("type={name}"),
        }
    }
}

impl TryFrom<String> for Slot {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if let Some(name) = text.strip_prefix("type=") {
            return Ok(Self::Condition(name.to_owned()));
        }
        let keys = text.strip_prefix('/').ok_or("a key names neither a field nor a condition")?.split('/');
        Ok(Self::Field(keys.map(|key| key.replace("~1", "/").replace("~0", "~")).collect()))
    }
}

fn below_status(keys: &[String]) -> FieldPath {
    FieldPath(keys.iter().map(Step::from).collect())
}

impl Slot {
    /// For messages.
    pub fn path(&self) -> FieldPath {
        match self {
            Self::Field(keys) => keys.iter().fold(FieldPath::keys(&["status"]), |path, key| path.join(key)),
            Self::Condition(name) => FieldPath::keys(&["status", CONDITIONS, name]),
        }
    }

    /// The maps, or the list, that it lies in, from the inside out.
    pub fn containers(&self) -> Vec<Self> {
        match self {
            Self::Field(keys) => (1..keys.len()).rev().map(|depth| Self::Field(keys[..depth].to_vec())).collect(),
            Self::Condition(_) => vec![Self::Field(vec![CONDITIONS.to_owned()])],
        }
    }

    fn find<'a>(&self, status: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Field(keys) => below_status(keys).get(status).filter(|value| !value.is_null()),
            Self::Condition(name) => items(&status[CONDITIONS]).iter().find(|condition| condition["type"] == **name),
        }
    }

    /// A condition comes without its time, which only [`Self::put`] deals with.
    pub fn get(&self, status: &Value) -> Option<Value> {
        let mut value = self.find(status)?.clone();
        if let (Self::Condition(_), Some(condition)) = (self, value.as_object_mut()) {
            condition.remove(TRANSITION_TIME);
        }
        Some(value)
    }

    /// Stores the value, or removes what is there. A condition keeps its position, and its time unless its status changes.
    pub fn put(&self, status: &mut Value, value: Option<Value>, kind: &Kind, now: Timestamp) {
        let position = |name: &str| items(&status[CONDITIONS]).iter().position(|condition| condition["type"] == name);
        let path = match self {
            Self::Field(keys) => below_status(keys),
            Self::Condition(name) => FieldPath::keys(&[CONDITIONS]).join(position(name).unwrap_or(usize::MAX)),
        };
        let Some(mut value) = value else { return drop(path.remove(status)) };
        if matches!(self, Self::Condition(_)) && value.is_object() && self.shape(kind).field(TRANSITION_TIME).is_some()
        {
            let old = self.find(status).unwrap_or(&Value::Null);
            value[TRANSITION_TIME] = match old[TRANSITION_TIME].as_str() {
                Some(since) if old["status"] == value["status"] => since.into(),
                // Another writer's clock may be ahead of ours.
                since => time::format(since.and_then(|text| text.parse().ok()).map_or(now, |at| now.max(at))).into(),
            };
        }
        path.set(status, value);
    }

    pub fn shape<'a>(&self, kind: &'a Kind) -> &'a Shape {
        let status = kind.shape.field("status");
        let shape = match self {
            Self::Field(keys) => status.and_then(|status| keys.iter().try_fold(status, |shape, key| shape.field(key))),
            Self::Condition(_) => status.and_then(|status| status.field(CONDITIONS)).map(Shape::item),
        };
        shape.unwrap_or(&Shape::Any)
    }

    /// Whether the status has this value here, as the server would store it.
    pub fn holds(&self, value: &Value, status: &Value, kind: &Kind) -> bool {
        let found = self.find(status).unwrap_or(&Value::Null);
        // A reason or a message that is not rendered would be about someone else's verdict.
        let says_the_same = |key| value[key].as_str().unwrap_or_default() == found[key].as_str().unwrap_or_default();
        covers(value, found, self.shape(kind), kind.custom)
            && (matches!(self, Self::Field(_)) || ["reason", "message"].into_iter().all(says_the_same))
    }

    /// Whether it is a map or a list with nothing in it but what the server fills in.
    pub fn is_hollow(&self, status: &Value, kind: &Kind) -> bool {
        let is_default = |(key, value): (&String, &Value)| match self.shape(kind) {
            Shape::Record { fields, .. } => fields.get(key).is_some_and(|field| field.default.as_ref() == Some(value)),
            _ => false,
        };
        self.find(status)
            .is_some_and(|found| *found == json!([]) || found.as_object().is_some_and(|map| map.iter().all(is_default)))
    }

    /// Its owners, from those of the status, and whether they are only known for a larger whole that it is part of.
    pub fn owners<'a>(&self, status: &Value, owners: &Owners<'a>) -> (Owners<'a>, bool) {
        let list = owners.field(CONDITIONS);
        match (self, list.list_keys()) {
            (Self::Field(keys), _) => owners.follow(status, &below_status(keys)),
            (Self::Condition(name), Some(keys)) => {
                (list.item(&keys, self.find(status).unwrap_or(&json!({"type": name}))), false)
            }
            (Self::Condition(_), None) => (list, true),
        }
    }

    /// An object whose status has what stands in these slots, and nothing else.
    pub fn outline<'a>(slots: impl Iterator<Item = &'a Self>, status: &Value) -> Value {
        let mut outline = json!({});
        for slot in slots {
            match (slot, slot.find(status).cloned()) {
                (Self::Field(keys), Some(value)) => below_status(keys).set(&mut outline, value),
                (Self::Field(_), None) => {}
                (Self::Condition(name), found) => {
                    let condition = found.unwrap_or_else(|| json!({"type": name}));
                    FieldPath::keys(&[CONDITIONS]).join(usize::MAX).set(&mut outline, condition);
                }
            }
        }
        json!({"status": outline})
    }
}

/// The server may add defaults, and respell a quantity. Only a custom resource is sure to keep a zero.
fn covers(wanted: &Value, found: &Value, shape: &Shape, keeps_zeros: bool) -> bool {
    match (wanted, found) {
        (_, Value::Null) if keeps_zeros => wanted.is_null(),
        (Value::Object(map), Value::Object(_) | Value::Null) => map
            .iter()
            .all(|(key, inner)| covers(inner, &found[key], shape.field(key).unwrap_or(&Shape::Any), keeps_zeros)),
        (Value::Array(list), Value::Array(_) | Value::Null) => {
            list.len() == items(found).len()
                && list.iter().zip(items(found)).all(|(inner, stored)| covers(inner, stored, shape.item(), keeps_zeros))
        }
        _ if *shape == Shape::Quantity => {
            wanted == found || Quantity::of(wanted).is_some_and(|amount| Quantity::of(found) == Some(amount))
        }
        (_, Value::Null) => wanted.is_null() || *wanted == 0 || *wanted == false || *wanted == "",
        (Value::Number(one), Value::Number(other)) if !one.is_i64() => one.as_f64() == other.as_f64(),
        // A built-in kind keeps a time in UTC and in whole seconds.
        (Value::String(one), Value::String(other)) if !keeps_zeros && one != other => {
            let second = |text: &str| text.parse().ok().map(Timestamp::as_second);
            second(one).is_some_and(|one| second(other) == Some(one))
        }
        _ => wanted == found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_same_as_the_server_respells_it() {
        let is_held = |found: &str, is_custom| {
            covers(&json!("2030-01-01T02:00:00.5+02:00"), &json!(found), &Shape::Any, is_custom)
        };
        assert!(is_held("2030-01-01T00:00:00Z", false));
        assert!(!is_held("2030-01-01T00:00:01Z", false) && !is_held("2030-01-01T00:00:00Z", true));
    }

    #[test]
    fn a_map_with_only_its_defaults_is_hollow() {
        let more = json!({"type": "object", "properties": {"size": {"type": "integer", "default": 1}}});
        let status = json!({"type": "object", "properties": {"more": more}});
        let shape = Shape::from_schema(&json!({"type": "object", "properties": {"status": status}})).into();
        let kind = Kind { shape, ..Kind::guessed(&crate::model::KindName::new("example.com/v1", "Part")) };
        let is_hollow = |more| Slot::Field(vec!["more".into()]).is_hollow(&json!({"more": more}), &kind);
        assert_eq!([json!({}), json!({"size": 1}), json!({"size": 2})].map(is_hollow), [true, true, false]);
    }

    #[test]
    fn the_stored_form_of_a_slot_never_changes() {
        let slots = [Slot::Field(vec!["a/~1".into(), String::new()]), Slot::Condition("example.com/Gate".into())];
        let stored = json!(["/a~1~01/", "type=example.com/Gate"]);
        assert_eq!(json!(slots), stored);
        assert_eq!(serde_json::from_value::<[Slot; 2]>(stored).unwrap(), slots);
        assert!(Slot::try_from("phase".to_owned()).is_err());
    }
}
