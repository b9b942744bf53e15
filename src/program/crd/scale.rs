//! The scale subresource, through which `kubectl scale` and autoscalers set a number in the spec.

use serde_json::{Value, json};

use super::{dialect, keywords::refusal};
use crate::{
    definition::{self as written, Finding, Level, MapTemplate, Scale},
    model::{
        FieldPath,
        constraints::{PRESERVE, properties, requires, schema_of},
    },
};

struct Path {
    key: &'static str,
    /// As the server wants it.
    text: String,
    roots: &'static [&'static str],
    leads_to: &'static str,
}

fn paths(scale: &Scale) -> impl Iterator<Item = Path> {
    let path = |key, written: Option<&str>, roots: &'static [&'static str], leads_to| {
        written.map(|written| Path { key, text: dialect::verbatim(written), roots, leads_to })
    };
    let spec = scale.spec_replicas_path.as_deref().or(Some(".spec.replicas"));
    let status = scale.status_replicas_path.as_deref().or(Some(".status.replicas"));
    let all = [
        path("specReplicasPath", spec, &["spec"], "integer"),
        path("statusReplicasPath", status, &["status"], "integer"),
        path("labelSelectorPath", scale.label_selector_path.as_deref(), &["status", "spec"], "string"),
    ];
    all.into_iter().flatten()
}

pub fn generate(scale: &Scale) -> Value {
    paths(scale).map(|path| (path.key, json!(path.text))).collect()
}

/// `root` is the schema of the whole object.
pub fn check(scale: &Scale, root: &Value, status: Option<&written::Status>, at: &FieldPath) -> Vec<Finding> {
    paths(scale).filter_map(|path| check_path(&path, root, status, &at.join(path.key))).collect()
}

fn check_path(path: &Path, root: &Value, status: Option<&written::Status>, at: &FieldPath) -> Option<Finding> {
    let (text, keys) = (&path.text, path.text.split('.').skip(1).collect::<Vec<_>>());
    if keys.len() < 2 || !path.roots.contains(&keys[0]) || keys.contains(&"") || text.contains(['[', '*']) {
        let finding = refusal(at, format!("this must be a field under `.{}`", path.roots.join("` or `.")));
        return Some(finding.hint("write its keys with dots between them, and no brackets"));
    }
    let (mut schema, mut is_always_there) = (root, true);
    for key in &keys {
        let Some(inner) = schema_of(schema, key) else {
            if schema[PRESERVE] == true {
                schema = &Value::Null;
                break;
            }
            let finding = refusal(at, format!("the schema has no `{text}`, so the server would drop its value"));
            return Some(finding.suggest(key, properties(schema).map(|(key, _)| key)));
        };
        is_always_there &= requires(schema, key) || !inner["default"].is_null();
        schema = inner;
    }
    let warning = |message: String, hint: &str| Finding::error(at, message).level(Level::Warning).hint(hint);
    if schema["type"].as_str().is_some_and(|name| name != path.leads_to) {
        Some(refusal(at, format!("`{text}` must have the type `{}`", path.leads_to)))
    } else if keys[0] == "status" {
        let message = format!("nothing here writes `{text}`, which an autoscaler reads");
        (!may_write(status, keys[1])).then(|| warning(message, "add it to `status.fields`"))
    } else {
        let message = format!("the server cannot show the scale of a parent without `{text}`");
        (path.leads_to == "integer" && !is_always_there).then(|| warning(message, "give it a default"))
    }
}

fn may_write(status: Option<&written::Status>, key: &str) -> bool {
    match status.and_then(|status| status.fields.as_ref()) {
        Some(MapTemplate::Map(fields)) => fields.keys().any(|name| name == key || name.contains('$')),
        Some(MapTemplate::Text(_)) => true,
        None => false,
    }
}
