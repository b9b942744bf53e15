//! The CEL rules behind `immutable=true`.

use serde_json::{Value, json};

use super::field::Field;

const RESERVED: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

/// The name by which the API server's CEL knows a field, if it has one.
pub fn cel_name(key: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-/".contains(c);
    if key.is_empty() || key.starts_with(|c: char| c.is_ascii_digit()) || !key.chars().all(is_allowed) {
        return None;
    }
    if RESERVED.contains(&key) {
        return Some(format!("__{key}__"));
    }
    Some(
        key.replace("__", "__underscores__").replace('.', "__dot__").replace('-', "__dash__").replace('/', "__slash__"),
    )
}

pub fn unchanged() -> Value {
    json!({"rule": "self == oldSelf", "message": "field is immutable"})
}

/// The server runs a field's own rule only while both versions have the field, so two edits could change it: one that
/// removes it or a map around it, and one that adds it again. These rules, for the outermost map, refuse the first.
pub fn not_removed(outermost: &Field) -> Vec<Value> {
    let mut rules = vec![];
    collect(outermost, &mut vec![], false, &mut rules);
    rules
}

/// `path` has each key with its name in CEL.
fn collect<'a>(record: &'a Field, path: &mut Vec<(&'a str, String)>, may_be_gone: bool, rules: &mut Vec<Value>) {
    for (key, field) in record.fields() {
        let Some(name) = cel_name(key) else { continue };
        path.push((key, name));
        let may_be_gone = may_be_gone || !field.required && !field.has_default();
        if !field.immutable {
            collect(field, path, may_be_gone, rules);
        } else if may_be_gone {
            let (keys, names): (Vec<_>, Vec<_>) = path.iter().map(|(key, name)| (*key, name.as_str())).unzip();
            let is_in = |root: &str| {
                let steps = (1..=names.len()).map(|end| format!("has({root}.{})", names[..end].join(".")));
                steps.collect::<Vec<_>>().join(" && ")
            };
            let rule = format!("!({}) || {}", is_in("oldSelf"), is_in("self"));
            rules.push(
                json!({"rule": rule, "message": format!("{} is immutable and cannot be removed", keys.join("."))}),
            );
        }
        path.pop();
    }
}
