//! Tells the changes of a schema that can harm no object at all, for which none has to be read. No I/O.

use serde_json::Value;

use crate::model::constraints::{EMBEDDED, PRESERVE, is_same, is_unset};

/// Whether the new schema only adds optional fields, drops limits or changes words. A `false` proves nothing.
pub fn only_widens(old: &Value, new: &Value) -> bool {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else { return old == new };
    before.keys().chain(after.keys()).all(|keyword| {
        let (was, is) = (&old[keyword], &new[keyword]);
        match keyword.as_str() {
            "description" | "title" | "example" | "externalDocs" => true,
            // A list that keeps unknown fields does so for its items.
            "items" if old[PRESERVE] == true => was == is,
            "items" | "additionalProperties" => only_widens(was, is),
            "properties" => {
                // A field that was kept without a schema may hold anything.
                let is_closed = old[PRESERVE] != true && old[EMBEDDED] != true;
                let is_widened = |(key, inner): (&String, &Value)| match was.get(key) {
                    Some(earlier) => only_widens(earlier, inner),
                    None => is_closed && inner.get("default").is_none(),
                };
                was.as_object().into_iter().flatten().all(|(key, _)| is.get(key).is_some())
                    && is.as_object().into_iter().flatten().all(is_widened)
            }
            "default" => is_same(was, is),
            "type" | "nullable" | "x-kubernetes-int-or-string" | "x-kubernetes-list-map-keys" | PRESERVE | EMBEDDED => {
                was == is || is_unset(was) && is_unset(is)
            }
            _ => is_same(was, is) || is_unset(is),
        }
    })
}
