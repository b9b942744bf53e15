//! The status of a definition without a parent, as text.

use serde_json::{Map, Value};

use crate::{cli::output::plain, model::items};

/// A line for each field and each condition.
pub fn lines(result: &Map<String, Value>) -> Vec<String> {
    let fields = result.iter().filter(|(key, _)| *key != "conditions").map(|(key, value)| format!("{key}: {value}"));
    let conditions = result.get("conditions").map_or(&[][..], items).iter().map(|condition| {
        let [name, status, reason, message] =
            ["type", "status", "reason", "message"].map(|key| condition[key].as_str().unwrap_or_default());
        format!("{name}={status} {reason} {message}")
    });
    fields.chain(conditions).map(|line| plain(line.trim_end())).collect()
}
