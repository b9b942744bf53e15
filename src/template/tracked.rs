//! Maps that note which of their fields are read, so that a change to any other need not wake the parent.

use std::{fmt, sync::Arc};

use minijinja::{
    Value,
    value::{DynObject, Enumerator, Object as Dynamic, ValueKind},
};

use crate::model::Tracker;

#[derive(Debug)]
struct Tracked {
    map: DynObject,
    tracker: Tracker,
}

/// Anything but a map counts as read whole once it is reached.
pub fn tracked(value: Value, tracker: Option<Tracker>) -> Value {
    match (value.as_object().filter(|_| value.kind() == ValueKind::Map), tracker) {
        (Some(map), Some(tracker)) => Value::from_object(Tracked { map: map.clone(), tracker }),
        _ => value,
    }
}

/// For going through a value without using what it holds.
pub(super) fn untracked(value: &Value) -> Option<&DynObject> {
    value.downcast_object_ref::<Tracked>().map(|tracked| &tracked.map).or_else(|| value.as_object())
}

impl Dynamic for Tracked {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        // That a key is missing is a read too.
        let inner = self.tracker.read_key(key);
        Some(tracked(self.map.get_value_by_str(key)?, inner))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.tracker.read_whole();
        self.map.enumerate()
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.tracker.read_whole();
        self.map.enumerator_len()
    }

    /// One key is enough to keep it true.
    fn is_true(self: &Arc<Self>) -> bool {
        let first = self.map.try_iter().and_then(|mut keys| keys.next());
        match first.as_ref().and_then(Value::as_str) {
            Some(key) => _ = self.tracker.read_key(key),
            None => self.tracker.read_whole(),
        }
        first.is_some()
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tracker.read_whole();
        self.map.render(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::{
        model::{FieldPath, Footprint},
        template::{Compiler, Fault, NoMembers, Run, Scope, from_object},
    };

    /// With the object as `one`, and in the list `all`.
    fn render(source: &str, object: &Json, tracker: Option<Tracker>) -> Result<Json, Fault> {
        let (mut compiler, run) = (Compiler::default(), Run::new(jiff::Timestamp::UNIX_EPOCH));
        let template = compiler.template(&format!("${{{{ {source} }}}}").into(), &FieldPath::keys(&["t"])).value;
        assert!(compiler.findings.is_empty(), "{source}: {:?}", compiler.findings);
        let one = tracked(from_object(&object.clone().into()), tracker);
        template.render(&Scope::new(&NoMembers, &run).with("all", vec![one.clone()].into()).with("one", one))
    }

    fn footprint(source: &str, object: &Json) -> Footprint {
        let tracker = Tracker::default();
        assert_eq!(render(source, object, Some(tracker.clone())), render(source, object, None), "{source}");
        tracker.footprint()
    }

    /// None of them reads `data.c`.
    const NARROW: [&str; 15] = [
        "one.data | pick('a', 'b')",
        "match_labels(one.data, {'a': 1, 'b': 0})",
        "one.data is match_labels({'matchExpressions': [{'key': 'b', 'operator': 'DoesNotExist'}] })",
        "one.data.a",
        "one.data['b'] | default('none')",
        "one.data.missing | default(1)",
        "one.data.get('a', 0)",
        "'b' in one.data",
        "one.data.a is defined",
        "'yes' if one and one.data else 'no'",
        "all | length",
        "all | map(attribute='data.a') | join(',')",
        "all | selectattr('data.a', 'eq', 1) | list | length",
        "all | sort(attribute='data.a') | map(attribute='data.b') | list",
        "(all | first).data.a",
    ];
    const WIDE: [&str; 17] = [
        "one.data | omit('a')",
        "match_labels({'a': 1}, one.data)",
        "one.data | urlencode",
        "one.data | totoml",
        "one.data | toproperties",
        "one",
        "one.data | length",
        "one.data | tojson",
        "one.data | list",
        "one.data | first",
        "one.data.values() | list",
        "one.data | dictsort",
        "one.data == {'a': 1}",
        "{'a': 1} in [one.data]",
        "dict(one.data, d=1)",
        "'%s' | format(one.data)",
        "jsonpath(one, '$..b')",
    ];

    fn random_value(random: &mut fastrand::Rng, depth: u8) -> Json {
        match random.u8(..if depth == 0 { 3 } else { 12 }) {
            0 => Json::Null,
            1 => random.u8(..2).into(),
            2 => json!([random.u8(..2)]),
            _ => {
                let keys: Vec<_> = ["a", "b", "c"].into_iter().filter(|_| random.bool()).collect();
                keys.into_iter().map(|key| (key, random_value(random, depth - 1))).collect()
            }
        }
    }

    #[test]
    fn a_change_that_the_footprint_does_not_show_changes_no_result() {
        let mut random = fastrand::Rng::with_seed(1);
        let objects: Vec<_> =
            (0..40).map(|number| json!({"data": random_value(&mut random, 1 + number % 2)})).collect();
        for source in NARROW.iter().chain(&WIDE) {
            let results: Vec<_> = objects.iter().map(|object| render(source, object, None)).collect();
            for (old, result) in objects.iter().zip(&results) {
                let footprint = footprint(source, old);
                for (new, other) in objects.iter().zip(&results) {
                    assert!(result == other || footprint.tells_apart(old, new), "{source}: {old} to {new}");
                }
            }
        }
    }

    #[test]
    fn usual_expressions_leave_other_fields_out_of_the_footprint() {
        let [old, new] = [1, 2].map(|c| json!({"data": {"a": 1, "b": 2, "c": c}, "metadata": {"generation": c}}));
        for source in NARROW {
            assert!(!footprint(source, &old).tells_apart(&old, &new), "{source}");
        }
    }
}
