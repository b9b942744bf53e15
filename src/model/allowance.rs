//! Decides which of many objects stay whole.

use serde_json::Value;

use super::Object;

/// About a hundred usual objects, so that a usual parent never pays for folding.
const WHOLE_BYTES: usize = 1 << 20;

/// The memory that one collection of objects may still spend on whole ones.
pub struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(WHOLE_BYTES)
    }
}

/// Roughly the bytes of its tree. A map takes room for eleven entries at a time.
fn weight(value: &Value) -> usize {
    const MAP_NODE: usize = 640;
    match value {
        Value::String(text) => text.len(),
        Value::Array(list) => list.iter().map(|item| size_of::<Value>() + weight(item)).sum(),
        Value::Object(map) => {
            map.len().div_ceil(11) * MAP_NODE + map.iter().map(|(key, inner)| key.len() + weight(inner)).sum::<usize>()
        }
        _ => 0,
    }
}

impl Allowance {
    /// Whether it may stay whole, which then counts against the next.
    pub fn admits(&mut self, object: &Value) -> bool {
        if self.0 > 0 {
            self.0 = self.0.saturating_sub(weight(object));
        }
        self.0 > 0
    }

    /// The object in the form in which to keep it.
    pub fn keep(&mut self, mut object: Object) -> Object {
        if object.is_folded() || !self.admits(&object) {
            object.fold();
        }
        object
    }
}
