use serde_json::Value;

use crate::model::FieldPath;

/// The RFC 7386 patch from one value to another.
pub fn merge_patch(from: &Value, to: &Value, at: &FieldPath, paths: &mut Vec<FieldPath>) -> Value {
    let (Value::Object(before), Value::Object(after)) = (from, to) else {
        paths.push(at.clone());
        return to.clone();
    };
    let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
    keys.filter(|key| from[key] != to[key] || !after.contains_key(*key))
        .map(|key| (key.clone(), merge_patch(&from[key], &to[key], &at.join(key), paths)))
        .collect()
}
