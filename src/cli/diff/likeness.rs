//! Tells which changes are the same, so that one can be shown for all.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::entry::{Entry, Fate, is_hash};
use crate::model::{Digest, FieldPath, names};

/// Equal for changes that differ only in whose they are: in the parent's name and namespace, and in uids.
pub fn likeness(entry: &Entry) -> Digest {
    let mut edits = vec![];
    // Deletions are alike by their reason, whatever the objects hold.
    if entry.fate != Fate::Delete {
        let [before, after] = entry.sides().map(without_marks);
        differences(&before, &after, &FieldPath::default(), &mut edits);
    }
    let mut essence = json!([entry.reason(), edits]);
    if let Some(parent) = &entry.parent {
        let own_uid = entry.change.after.as_ref().map_or("", |after| after.uid());
        let namespace = parent.reference.namespace.as_deref().unwrap_or_default();
        let mut words = [(&*parent.reference.name, 'n'), (namespace, 's'), (&parent.uid, 'p'), (own_uid, 'u')];
        // One of them may be a part of another.
        words.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
        generalise(&mut essence, &words);
    }
    let change = &entry.change;
    Digest::of(&(&entry.definition, entry.fate, &change.object.kind, change.may_be_replaced, essence))
}

/// The engine's hashes and labels differ from parent to parent.
fn without_marks(mut object: Value) -> Value {
    for map in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(map) = object.pointer_mut(map).and_then(Value::as_object_mut) {
            map.retain(|key, _| !is_hash(key) && key != names::PARENT_LABEL && key != names::BUCKET_LABEL);
        }
    }
    object
}

/// Adds each place that differs, with what it held and what it will.
fn differences(before: &Value, after: &Value, at: &FieldPath, found: &mut Vec<(String, Value, Value)>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                // A null is not the same as no key.
                if old.get(key).xor(new.get(key)).is_some_and(Value::is_null) {
                    found.push((at.join(key).to_string(), old.contains_key(key).into(), Value::Null));
                }
                differences(&before[key], &after[key], &at.join(key), found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                differences(old, new, &at.join(index), found);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
            let (old, new) = (&old[start..], &new[start..]);
            let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
            found.push((at.to_string(), old[..old.len() - end].into(), new[..new.len() - end].into()));
        }
        _ => found.push((at.to_string(), before.clone(), after.clone())),
    }
}

/// Puts a sign in the place of each of these words, in every string.
fn generalise(value: &mut Value, words: &[(&str, char)]) {
    match value {
        Value::String(text) => *text = generalised(text, words),
        Value::Array(list) => list.iter_mut().for_each(|inner| generalise(inner, words)),
        Value::Object(map) => map.values_mut().for_each(|inner| generalise(inner, words)),
        _ => {}
    }
}

fn generalised(text: &str, words: &[(&str, char)]) -> String {
    let (mut result, mut at) = (String::new(), 0);
    while let Some(next) = text[at..].chars().next() {
        let is_here = |word: &str| {
            !word.is_empty()
                && !text[..at].ends_with(char::is_alphanumeric)
                && text[at..].strip_prefix(word).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        if let Some((word, sign)) = words.iter().find(|(word, _)| is_here(word)) {
            result.extend(['\0', *sign]);
            at += word.len();
        } else {
            result.push(next);
            at += next.len_utf8();
        }
    }
    result
}

#[cfg(test)]
pub mod tests {
    use super::{super::entry::Parent, *};
    use crate::{engine::preview::Change, model::Object};

    /// A change of the data of a ConfigMap that is named after its parent.
    pub fn entry(name: &str, before: Value, after: Value) -> Entry {
        let object = |data| {
            let metadata = json!({"name": name, "namespace": "ns"});
            Object::from(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
        };
        let (before, after) = (object(before), object(after));
        let parent = Parent { reference: before.reference(), uid: String::new() };
        let mut change = Change::new(before.reference(), Some(before));
        change.after = Some(after);
        Entry::new("rules", Some(parent), change)
    }

    #[test]
    fn changes_are_alike_only_if_no_more_than_the_parent_differs() {
        let of = |name, before, after| likeness(&entry(name, before, after));
        let first = of("one", json!({"a": "x", "other": 1}), json!({"a": "one.ns.svc", "other": 1}));
        assert_eq!(first, of("two", json!({"a": "x", "other": 2}), json!({"a": "two.ns.svc", "other": 2})));
        for (before, after) in [
            (json!({"a": "y"}), json!({"a": "two.ns.svc"})),
            (json!({"a": "x"}), json!({"a": "one.ns.svc"})),
            (json!({"b": "x"}), json!({"b": "two.ns.svc"})),
            (json!({"a": "x", "other": 1}), json!({"a": "two.ns.svc"})),
        ] {
            assert_ne!(first, of("two", before, after));
        }
        assert_ne!(of("one", json!({}), json!({"a": "ones"})), of("two", json!({}), json!({"a": "twos"})));
        assert_ne!(of("one", json!({}), json!({"a": null})), of("two", json!({}), json!({"b": null})));
        let appended = of("one", json!({"l": [1]}), json!({"l": [1, 9]}));
        assert_eq!(appended, of("two", json!({"l": [2, 3]}), json!({"l": [2, 3, 9]})));
        assert_ne!(appended, of("two", json!({"l": [2, 3]}), json!({"l": [2, 3, 8]})));
    }
}
