//! Tells a definition that has lost its `libraries` from one that has always had `$use` as a plain key.
//!
//! Without that line a call of a template is plain data, and a list that it gave would read as another list.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{model::FieldPath, template::call::NAME};

/// The templates that a linked spec names.
#[derive(Debug, Default)]
pub struct Pieces {
    called: BTreeSet<String>,
    plain: BTreeSet<String>,
}

impl Pieces {
    pub fn of(spec: &Value) -> Self {
        let names = |key| values_of(key, spec).into_iter().map(|(_, name)| name.to_owned()).collect();
        Self { called: names(NAME), plain: names("$use") }
    }

    pub fn has_plain_use(&self) -> bool {
        !self.plain.is_empty()
    }

    /// One that an earlier version called, and that this one names without `libraries`.
    pub fn lost_since<'a>(&'a self, earlier: &'a Self) -> Option<&'a String> {
        self.plain.intersection(&earlier.called).next()
    }
}

/// Each text under this key, at any depth.
pub(super) fn values_of<'v>(key: &str, node: &'v Value) -> Vec<(FieldPath, &'v str)> {
    let below = |at: FieldPath, inner: &'v Value| {
        values_of(key, inner).into_iter().map(move |(path, text)| (FieldPath([&at.0[..], &path.0].concat()), text))
    };
    match node {
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(index, item)| below(FieldPath::default().join(index), item)).collect()
        }
        Value::Object(map) => {
            let own = node[key].as_str().map(|text| (FieldPath::keys(&[key]), text));
            let nested = map.iter().filter(|(_, inner)| inner.is_object() || inner.is_array());
            own.into_iter().chain(nested.flat_map(|(name, inner)| below(FieldPath::keys(&[name]), inner))).collect()
        }
        _ => vec![],
    }
}
