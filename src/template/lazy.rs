//! Maps whose values are made when they are read. Most templates read little of an object, and nothing of `loop`.

use std::sync::{Arc, OnceLock};

use minijinja::{
    Value,
    value::{Enumerator, Object as Dynamic},
};

use super::from_json;
use crate::model::{Object, names};

/// A Kubernetes object, with a slot for each top-level key.
#[derive(Debug)]
struct Fields {
    object: Object,
    metadata: OnceLock<Value>,
    others: Box<[OnceLock<Value>]>,
}

/// Leaves out `managedFields`, which is often half of an object and changes with every write, and the key in
/// which a patched Secret holds its earlier values.
pub fn from_object(object: &Object) -> Value {
    if object.is_folded() {
        return Value::from_object(FoldedFields { object: object.clone(), slots: OnceLock::new() });
    }
    fields(object)
}

fn fields(object: &Object) -> Value {
    let others = object.as_object().into_iter().flatten().map(|_| OnceLock::new()).collect();
    Value::from_object(Fields { object: object.clone(), metadata: OnceLock::new(), others })
}

impl Dynamic for Fields {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        if key == "metadata" {
            let shown = self.object[key].as_object().into_iter().flatten().filter(|(key, _)| *key != "managedFields");
            let convert = || Value::from_pairs(shown.map(|(key, value)| (key.as_str(), from_json(value))));
            return Some(self.metadata.get_or_init(convert).clone());
        }
        let ((_, json), slot) =
            self.object.as_object()?.iter().zip(&self.others).find(|((name, _), _)| *name == key)?;
        let convert = || match json.as_object().filter(|_| key == "data") {
            Some(data) => {
                let shown = data.iter().filter(|(key, _)| !key.starts_with(names::SECRET_UNDO_PREFIX));
                Value::from_pairs(shown.map(|(key, value)| (key.as_str(), from_json(value))))
            }
            None => from_json(json),
        };
        Some(slot.get_or_init(convert).clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let stored = self.object.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let keys: std::collections::BTreeSet<_> = stored.chain(["metadata"]).collect();
        Enumerator::Values(keys.into_iter().map(Value::from).collect())
    }
}

/// The same for a folded object. Only the top-level fields that were read stay in memory.
#[derive(Debug)]
struct FoldedFields {
    object: Object,
    slots: OnceLock<Vec<(Value, OnceLock<Value>)>>,
}

impl FoldedFields {
    fn slots(&self, opened: &Object) -> &[(Value, OnceLock<Value>)] {
        let keys = || fields(opened).try_iter().into_iter().flatten();
        self.slots.get_or_init(|| keys().map(|key| (key, OnceLock::new())).collect())
    }
}

impl Dynamic for FoldedFields {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let opened = self.object.open();
        let (_, slot) = self.slots(&opened).iter().find(|(name, _)| name == key)?;
        Some(slot.get_or_init(|| fields(&opened).get_item(key).unwrap_or_default()).clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.slots(&self.object.open()).iter().map(|(key, _)| key.clone()).collect())
    }
}

/// `loop`, in the round for one item.
#[derive(Debug)]
pub struct Loop {
    pub index: usize,
    pub items: Arc<[Value]>,
}

impl Dynamic for Loop {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (index, length) = (self.index, self.items.len());
        Some(match key.as_str()? {
            "first" => (index == 0).into(),
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "last" => (index + 1 == length).into(),
            "length" => length.into(),
            "nextitem" => self.items.get(index + 1)?.clone(),
            "previtem" => self.items.get(index.checked_sub(1)?)?.clone(),
            "revindex" => (length - index).into(),
            "revindex0" => (length - index - 1).into(),
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let keys = ["first", "index", "index0", "last", "length", "nextitem", "previtem", "revindex", "revindex0"];
        Enumerator::Values(keys.into_iter().map(Value::from).filter(|key| self.get_value(key).is_some()).collect())
    }
}
