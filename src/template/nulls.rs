//! Tells apart the three things that `none` can be in a map or list, which minijinja cannot.
//!
//! - A null of the data, as in a parent's Helm values, stays when the map or list is passed on whole.
//! - A key whose expression gave `none` is left out of its map, though it can still be read by name.
//! - Any other, such as a written null, is an ordinary value that no rendered object holds.

use std::{collections::BTreeSet, sync::Arc};

use minijinja::{
    Value,
    value::{DynObject, Enumerator, Object as Dynamic, ObjectRepr},
};

use super::tracked::untracked;

/// Which of the nulls directly in a map or list are data.
#[derive(Debug)]
enum Data {
    All,
    Keys(BTreeSet<String>),
}

/// A map or list that has nulls of the first two sorts. Most have none, and stay as they are.
#[derive(Debug)]
struct Marked {
    inner: DynObject,
    data: Data,
    left_out: BTreeSet<String>,
}

impl Dynamic for Marked {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.inner.repr()
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.inner.get_value(key).or_else(|| self.left_out.contains(key.as_str()?).then(|| Value::from(())))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.inner.enumerate()
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.inner.enumerator_len()
    }
}

fn mark(value: Value, data: Data, left_out: BTreeSet<String>) -> Value {
    value.as_object().cloned().map_or(value, |inner| Value::from_object(Marked { inner, data, left_out }))
}

fn marks(value: &Value) -> Option<&Marked> {
    untracked(value)?.downcast_ref()
}

/// The same map or list, whose nulls are data.
pub fn as_data(value: Value) -> Value {
    mark(value, Data::All, BTreeSet::new())
}

/// The same map, in which the nulls of some keys are data and other keys are left out.
pub fn with_keys(map: Value, data: BTreeSet<String>, left_out: BTreeSet<String>) -> Value {
    if data.is_empty() && left_out.is_empty() { map } else { mark(map, Data::Keys(data), left_out) }
}

pub fn left_out(map: &Value) -> impl Iterator<Item = &String> {
    marks(map).into_iter().flat_map(|marks| &marks.left_out)
}

/// Whether a null under this key of a map, or in this list, is data.
pub fn is_data(holder: &Value, key: Option<&str>) -> bool {
    marks(holder).is_some_and(|marks| match &marks.data {
        Data::All => true,
        Data::Keys(keys) => key.is_some_and(|key| keys.contains(key)),
    })
}
