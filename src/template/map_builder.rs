//! Puts a map together from written keys and merged maps, and keeps track of what each `none` in it is.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{
    Value,
    value::{DynObject, ValueKind},
};

use super::{Fault, Run, convert::weigh, nulls, price::SLOT_BYTES, scalar_text};

#[derive(Default)]
pub struct MapBuilder(BTreeMap<String, Slot>);

enum Slot {
    Value(Value),
    DataNull,
    LeftOut,
    /// A map that others have been merged into.
    Open(MapBuilder),
}

impl MapBuilder {
    /// Replaces what the key holds.
    pub fn set(&mut self, key: String, value: Value) {
        self.0.insert(key, Slot::Value(value));
    }

    /// Also takes away what was merged in under this key.
    pub fn leave_out(&mut self, key: String) {
        self.0.insert(key, Slot::LeftOut);
    }

    /// Merges deeply: maps key by key, and anything else in `over` replaces what is there.
    pub fn merge(&mut self, over: &Value, run: &Run) -> Result<(), Fault> {
        run.hold(weigh(over, run)?.memory())?;
        self.merge_weighed(over, run)
    }

    /// As [`Self::merge`], for one key.
    pub fn merge_key(&mut self, key: String, over: Value, run: &Run) -> Result<(), Fault> {
        run.hold(weigh(&over, run)?.memory())?;
        self.merge_weighed_key(key, over, run)
    }

    fn merge_weighed(&mut self, over: &Value, run: &Run) -> Result<(), Fault> {
        for key in nulls::left_out(over) {
            run.hold(2 * SLOT_BYTES + key.len())?;
            self.leave_out(key.clone());
        }
        for (key, value) in over.as_object().and_then(DynObject::try_iter_pairs).into_iter().flatten() {
            let key = scalar_text(&key)?;
            if value.is_none() && nulls::is_data(over, Some(&key)) {
                self.0.insert(key, Slot::DataNull);
            } else {
                self.merge_weighed_key(key, value, run)?;
            }
        }
        Ok(())
    }

    fn merge_weighed_key(&mut self, key: String, over: Value, run: &Run) -> Result<(), Fault> {
        if over.kind() != ValueKind::Map {
            self.set(key, over);
            return Ok(());
        }
        let mut inner = if let Some(Slot::Open(inner)) = self.0.remove(&key) { inner } else { Self::default() };
        inner.merge_weighed(&over, run)?;
        self.0.insert(key, Slot::Open(inner));
        Ok(())
    }

    pub fn finish(self) -> Value {
        let (mut data, mut left_out) = (BTreeSet::new(), BTreeSet::new());
        let map = Value::from_pairs(self.0.into_iter().filter_map(|(key, slot)| match slot {
            Slot::Value(value) => Some((key, value)),
            Slot::Open(inner) => Some((key, inner.finish())),
            Slot::DataNull => {
                data.insert(key.clone());
                Some((key, Value::from(())))
            }
            Slot::LeftOut => {
                left_out.insert(key);
                None
            }
        }));
        nulls::with_keys(map, data, left_out)
    }
}
