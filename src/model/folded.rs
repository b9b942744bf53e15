//! An object in a tenth of the memory that its tree takes, with the little that is asked of every object kept at hand.

use std::sync::Arc;

use serde_json::Value;

use super::packed::Packed;

/// serde_json reads no deeper.
const MAX_DEPTH: usize = 127;

/// What a folded object can tell without being unfolded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fact {
    ApiVersion,
    Kind,
    Namespace,
    Name,
    Uid,
    ResourceVersion,
    DeletionTimestamp,
    Finalizer,
    OwnerUid,
    ControllerUid,
    /// Its value comes next.
    LabelKey,
    LabelValue,
}

impl Fact {
    /// For one that an object has at most once.
    pub(super) fn read(self, object: &Value) -> Option<&str> {
        match self {
            Self::ApiVersion => object["apiVersion"].as_str(),
            Self::Kind => object["kind"].as_str(),
            Self::Namespace => object["metadata"]["namespace"].as_str(),
            Self::Name => object["metadata"]["name"].as_str(),
            Self::Uid => object["metadata"]["uid"].as_str(),
            Self::ResourceVersion => object["metadata"]["resourceVersion"].as_str(),
            Self::DeletionTimestamp => object["metadata"]["deletionTimestamp"].as_str(),
            Self::ControllerUid => {
                let controller = list(object, "ownerReferences").find(|owner| owner["controller"] == true)?;
                Some(controller["uid"].as_str().unwrap_or_default())
            }
            Self::Finalizer | Self::OwnerUid | Self::LabelKey | Self::LabelValue => None,
        }
    }
}

fn list<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object["metadata"][key].as_array().into_iter().flatten()
}

pub(super) struct Folded {
    packed: Packed,
    dictionary: Option<Arc<[u8]>>,
    text: Box<str>,
    /// Each with its length in the text.
    facts: Box<[(Fact, u32)]>,
}

/// Whether its JSON reads back as the same value. The parser may miss the last digit of a long fraction.
fn reads_back(value: &Value, depth: usize) -> bool {
    match value {
        Value::Number(number) if number.is_f64() => {
            number.to_string().parse::<Value>().is_ok_and(|read| read == *value)
        }
        Value::Array(list) => depth < MAX_DEPTH && list.iter().all(|item| reads_back(item, depth + 1)),
        Value::Object(map) => depth < MAX_DEPTH && map.values().all(|inner| reads_back(inner, depth + 1)),
        _ => true,
    }
}

impl Folded {
    /// `None` if unfolding would not give the same value.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let json = serde_json::to_vec(object).ok().filter(|_| reads_back(object, 0))?;
        Some(Self::new(object, Packed::new(&json, &[]), None))
    }

    /// `packed` is the JSON that the object was read from, which may lack its kind.
    pub(super) fn new(object: &Value, packed: Packed, dictionary: Option<Arc<[u8]>>) -> Self {
        use Fact::*;
        let single = [ApiVersion, Kind, Namespace, Name, Uid, ResourceVersion, DeletionTimestamp, ControllerUid];
        let mut facts: Vec<_> = single.into_iter().filter_map(|fact| Some((fact, fact.read(object)?))).collect();
        facts.extend(list(object, "finalizers").filter_map(|name| Some((Finalizer, name.as_str()?))));
        facts.extend(list(object, "ownerReferences").filter_map(|owner| Some((OwnerUid, owner["uid"].as_str()?))));
        for (key, value) in object["metadata"]["labels"].as_object().into_iter().flatten() {
            facts.extend([(LabelKey, key.as_str())].into_iter().chain(value.as_str().map(|text| (LabelValue, text))));
        }
        let text = facts.iter().map(|(_, text)| *text).collect::<Vec<_>>().concat().into();
        Self { packed, dictionary, text, facts: facts.iter().map(|(fact, text)| (*fact, text.len() as u32)).collect() }
    }

    fn facts(&self) -> impl Iterator<Item = (Fact, &str)> {
        self.facts.iter().scan(&*self.text, |rest, (fact, length)| {
            let text;
            (text, *rest) = rest.split_at(*length as usize);
            Some((*fact, text))
        })
    }

    pub(super) fn all(&self, wanted: Fact) -> impl Iterator<Item = &str> {
        self.facts().filter(move |(fact, _)| *fact == wanted).map(|(_, text)| text)
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        let (fact, text) = self.facts().skip_while(|found| *found != (Fact::LabelKey, key)).nth(1)?;
        (fact == Fact::LabelValue).then_some(text)
    }

    pub(super) fn unfold(&self) -> Value {
        let json = self.packed.json(self.dictionary.as_deref().unwrap_or_default());
        let mut object: Value = serde_json::from_slice(&json).expect("only JSON that reads back is folded");
        for (key, fact) in [("apiVersion", Fact::ApiVersion), ("kind", Fact::Kind)] {
            if let Some(text) = self.all(fact).next().filter(|text| object[key] != *text) {
                object[key] = text.into();
            }
        }
        object
    }
}
