//! The CustomResourceDefinition that `parent.crd` describes.

use serde_json::{Map, Value, json};

use crate::{
    definition::{ColumnType, Finding, Level, ParentCrd, Place, Scope},
    model::{FieldPath, KindName, guess_plural, items, names},
};

pub fn generate(name: &KindName, crd: &ParentCrd) -> Value {
    let plural = crd.plural.clone().unwrap_or_else(|| guess_plural(&name.id.kind));
    let mut status = object_schema(crd.status.as_ref());
    FieldPath::keys(&["properties", "conditions"]).set(&mut status, condition_list_schema());
    FieldPath::keys(&["properties", "observedGeneration"])
        .set(&mut status, json!({"type": "integer", "format": "int64"}));

    let mut spec = object_schema(crd.spec.as_ref());
    let mut required = vec![];
    if items(&spec["required"]).is_empty() {
        // So that a parent without a spec gets the defaults of its fields.
        if spec.get("x-kubernetes-validations").is_none() && spec.get("default").is_none() {
            spec["default"] = json!({});
        }
    } else {
        required.push("spec");
    }
    let mut schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    let mut names = json!({"kind": name.id.kind, "plural": plural, "singular": name.id.kind.to_lowercase()});
    if !crd.short_names.is_empty() {
        names["shortNames"] = json!(crd.short_names);
    }
    let stored = name.version.as_deref().unwrap_or_default();
    let others = crd.versions.iter().map(|version| version.name.as_str()).filter(|other| *other != stored);
    let versions = [stored].into_iter().chain(others).map(|name| {
        let mut version = json!({
            "name": name,
            "served": true,
            "storage": name == stored,
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns(crd),
            "schema": {"openAPIV3Schema": schema},
        });
        let written = crd.versions.iter().find(|version| version.name == name);
        if let Some(warning) = written.and_then(|version| version.deprecation_warning.as_deref()) {
            (version["deprecated"], version["deprecationWarning"]) = (json!(true), json!(warning));
        } else if written.is_some_and(|version| version.deprecated == Some(true)) {
            version["deprecated"] = json!(true);
        }
        version
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", name.id.group)},
        "spec": {
            "group": name.id.group,
            "scope": if crd.scope == Some(Scope::Cluster) { "Cluster" } else { "Namespaced" },
            "names": names,
            "versions": versions.collect::<Vec<_>>(),
        },
    })
}

fn object_schema(written: Option<&Map<String, Value>>) -> Value {
    let mut schema =
        written.map_or_else(|| json!({"x-kubernetes-preserve-unknown-fields": true}), |map| map.clone().into());
    schema["type"] = json!("object");
    schema
}

pub fn condition_list_schema() -> Value {
    json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "type": {"type": "string"},
                "status": {"type": "string"},
                "reason": {"type": "string"},
                "message": {"type": "string"},
                "observedGeneration": {"type": "integer", "format": "int64"},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
            },
        },
    })
}

pub fn ready_column() -> Value {
    json!({"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"})
}

fn columns(crd: &ParentCrd) -> Vec<Value> {
    let written = crd.columns.iter().map(|column| {
        let path = column.json_path.trim_start_matches(['$', '.']);
        let mut entry = json!({
            "name": column.name,
            "type": column.r#type.unwrap_or(ColumnType::String),
            "jsonPath": format!(".{path}"),
            "description": column.description,
            "format": column.format,
            "priority": column.priority.filter(|priority| *priority != 0),
        });
        entry.as_object_mut().into_iter().for_each(|entry| entry.retain(|_, value| !value.is_null()));
        entry
    });
    let unless_written = |default: Value| {
        let name = default["name"].as_str().unwrap_or_default();
        (!crd.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name))).then_some(default)
    };
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    let reason =
        json!({"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"});
    [ready_column(), reason].into_iter().filter_map(unless_written).chain(written).chain(unless_written(age)).collect()
}

/// Finds the mistakes in `versions` for which the API server would refuse the CRD.
pub fn check_versions(crd: &ParentCrd, at: &FieldPath, findings: &mut Vec<Finding>) {
    const LONGEST_WARNING: usize = 256;
    for (index, version) in crd.versions.iter().enumerate() {
        let (name, at) = (&version.name, at.join(index));
        let is_label = names::is_subdomain(name) && !name.contains('.') && name.len() <= 63;
        if !is_label || !name.starts_with(|first: char| first.is_ascii_lowercase()) {
            let finding = Finding::error(&at.join("name"), format!("`{name}` is not the name of a version"));
            findings.push(finding.hint("for example `v1alpha1`, without the group"));
        } else if crd.versions[..index].iter().any(|earlier| earlier.name == *name) {
            findings.push(Finding::error(&at.join("name"), format!("the version `{name}` is listed twice")));
        }
        let Some(warning) = &version.deprecation_warning else { continue };
        let at = at.join("deprecationWarning");
        if version.deprecated == Some(false) {
            findings.push(Finding::error(&at, "only a deprecated version has a warning"));
        } else if warning.is_empty() || warning.len() > LONGEST_WARNING || warning.contains(char::is_control) {
            findings.push(Finding::error(&at, format!("a warning is one line of 1 to {LONGEST_WARNING} bytes")));
        }
    }
}

/// Finds the mistakes in a written schema for which the API server would refuse the CRD.
pub fn check_schema(schema: &Map<String, Value>, at: &FieldPath, is_root: bool, findings: &mut Vec<Finding>) {
    const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
    const KEYWORDS: &str = "additionalProperties allOf anyOf default description enum example exclusiveMaximum \
        exclusiveMinimum externalDocs format items maxItems maxLength maxProperties maximum minItems minLength \
        minProperties minimum multipleOf not nullable oneOf pattern properties required title type uniqueItems \
        x-kubernetes-embedded-resource x-kubernetes-int-or-string x-kubernetes-list-map-keys x-kubernetes-list-type \
        x-kubernetes-map-type x-kubernetes-preserve-unknown-fields x-kubernetes-validations";
    for key in schema.keys().filter(|key| !KEYWORDS.split_whitespace().any(|known| known == *key)) {
        let finding = Finding::error(Place::key(&at.join(key)), format!("unknown schema keyword `{key}`"));
        findings.push(finding.hint("a field goes under `properties`").suggest(key, KEYWORDS.split_whitespace()));
    }
    let untyped = ["x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"]
        .iter()
        .any(|key| schema.contains_key(*key));
    match schema.get("type").map(|name| name.as_str().unwrap_or_default()) {
        None if is_root || untyped => {}
        None => findings.push(Finding::error(at, "the schema has no `type`").suggest("", TYPES)),
        Some(name) if is_root && name != "object" => {
            findings.push(Finding::error(&at.join("type"), "this must be `object`"))
        }
        Some(name) if !TYPES.contains(&name) => {
            findings.push(Finding::error(&at.join("type"), format!("unknown type `{name}`")).suggest(name, TYPES));
        }
        Some("array") if !schema.contains_key("items") => findings.push(Finding::error(at, "an array needs `items`")),
        Some(_) => {}
    }
    let properties = schema.get("properties").and_then(Value::as_object);
    for (index, name) in schema.get("required").map_or(&[][..], items).iter().enumerate() {
        if let Some((name, known)) = name.as_str().zip(properties).filter(|(name, known)| !known.contains_key(*name)) {
            let finding =
                Finding::error(&at.join("required").join(index), format!("`{name}` is not among the properties"));
            findings.push(finding.level(Level::Suspect).suggest(name, known.keys()));
        }
    }
    let fields = properties.into_iter().flatten().map(|(key, inner)| (at.join("properties").join(key), inner));
    let nested = ["items", "additionalProperties"].into_iter().filter_map(|key| Some((at.join(key), schema.get(key)?)));
    for (at, inner) in fields.chain(nested.filter(|(_, inner)| !inner.is_boolean())) {
        match inner.as_object() {
            Some(inner) => check_schema(inner, &at, false, findings),
            None => findings.push(Finding::error(&at, "expected a schema").hint("for example `{type: string}`")),
        }
    }
}
