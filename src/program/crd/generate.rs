//! The CustomResourceDefinition that `parent.crd` describes.

use serde_json::{Map, Value, json};

use super::{
    columns, defaults,
    parts::{Part, Parts},
    scale,
};
use crate::{
    definition::{self as written, Builtin, ParentCrd, Scope},
    model::{
        FieldPath, KindName, condition_list_schema,
        constraints::{RULES, properties},
        guess_plural, items,
        names::NOT_OBSERVED,
    },
};

pub fn generate(name: &KindName, crd: &ParentCrd, rules: Option<&written::Status>) -> Value {
    let plural = crd.plural.clone().unwrap_or_else(|| guess_plural(&name.id.kind));
    let parts = Parts::read(crd, &FieldPath::default());
    let mut status = object_schema(parts.status);
    FieldPath::keys(&["properties", "conditions"]).set(&mut status, condition_list_schema());
    FieldPath::keys(&["properties", "observedGeneration"])
        .set(&mut status, json!({"type": "integer", "format": "int64"}));
    if let Some(default) = unobserved_status(&status).filter(|_| writes_generation(rules)) {
        status["default"] = default;
    }

    let mut spec = object_schema(parts.spec);
    let is_required = !items(&spec["required"]).is_empty();
    // So that a parent without a spec gets the defaults of its fields.
    if spec.get(RULES).is_none() && spec.get("default").is_none() && defaults::admits(&spec, &json!({})) {
        spec["default"] = json!({});
    }
    let mut schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    if is_required {
        schema["required"] = json!(["spec"]);
    }
    if !crd.validations.is_empty() {
        schema[RULES] = crd.validations.iter().map(|rule| without_nulls(json!(rule))).collect();
    }
    let mut subresources = json!({"status": {}});
    if let Some(written) = &crd.scale {
        subresources["scale"] = scale::generate(written);
    }
    let columns = columns::generate(&crd.columns, &schema);
    let mut names = json!({"kind": name.id.kind, "plural": plural, "singular": name.id.kind.to_lowercase()});
    if !crd.short_names.is_empty() {
        names["shortNames"] = json!(crd.short_names);
    }
    if !crd.categories.is_empty() {
        names["categories"] = json!(crd.categories);
    }
    let stored = name.version.as_deref().unwrap_or_default();
    let others = crd.versions.iter().map(|version| version.name.as_str()).filter(|other| *other != stored);
    let versions = [stored].into_iter().chain(others).map(|name| {
        let mut version = json!({
            "name": name,
            "served": true,
            "storage": name == stored,
            "subresources": subresources,
            "additionalPrinterColumns": columns,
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

pub fn writes_generation(rules: Option<&written::Status>) -> bool {
    rules.and_then(|rules| rules.builtin.as_ref()).is_none_or(|parts| parts.contains(&Builtin::ObservedGeneration))
}

/// The status of a parent that nobody has reconciled, since kstatus calls an object without one ready. There is none
/// if the server might refuse it, or might judge the first real status as a change from it. Nor is there one that
/// would bring the defaults of fields along unasked, since templates would see those.
fn unobserved_status(schema: &Value) -> Option<Value> {
    let written = schema.get("default").filter(|default| !default.is_null());
    let is_unsafe = match written {
        Some(_) => schema[RULES].to_string().contains("observedGeneration"),
        None => !items(&schema[RULES]).is_empty() || properties(schema).any(|(_, field)| !field["default"].is_null()),
    };
    let mut status = written.map_or(Some(Map::new()), |written| written.as_object().cloned())?;
    status.entry("observedGeneration").or_insert(NOT_OBSERVED.into());
    Some(Value::from(status)).filter(|status| !is_unsafe && defaults::admits(schema, status))
}

fn object_schema(written: Option<Part>) -> Value {
    let mut schema = written.map_or_else(|| json!({"x-kubernetes-preserve-unknown-fields": true}), |part| part.schema);
    schema["type"] = json!("object");
    schema
}

fn without_nulls(mut map: Value) -> Value {
    map.as_object_mut().into_iter().for_each(|map| map.retain(|_, value| !value.is_null()));
    map
}
