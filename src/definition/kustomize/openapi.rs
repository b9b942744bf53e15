//! The file for a kustomization's `openapi`. It says only which lists are merged, and by what key.
//!
//! kustomize uses that file in place of its own schemas, so the lists of the built-in kinds are in it too. A child's
//! `object` has none: its lists may hold directives, and kustomize loses entries beside one that lacks the key.

use serde_json::{Map, Value, json};

use super::MERGED_LISTS;
use crate::model::{builtin, names};

pub fn openapi() -> Value {
    let mut definitions = shared_types();
    let ours = [("Reconciler", "reconcilers", reconciler()), ("Library", "libraries", library())];
    let mut paths = Map::new();
    for (kind, plural, schema) in ours {
        definitions.extend([of_kind(names::API_VERSION, kind, schema)]);
        // A path without a namespace is how kustomize learns that a kind is cluster-scoped.
        let get = json!({"x-kubernetes-group-version-kind": group_version_kind(names::API_VERSION, kind)});
        paths.insert(format!("/apis/{}/{plural}/{{name}}", names::API_VERSION), json!({"get": get}));
    }
    definitions.extend(builtin::names().map(|(api_version, kind)| of_kind(&api_version, kind, built_in(kind))));
    let info = json!({"title": "Merge keys of evenkeel and Kubernetes, for kustomize", "version": names::API_VERSION});
    json!({"swagger": "2.0", "info": info, "paths": paths, "definitions": definitions})
}

fn reconciler() -> Value {
    let mut schema = json!({});
    for (path, key) in MERGED_LISTS {
        *path.iter().fold(&mut schema, |schema, step| &mut schema["properties"][step]) = entries(key);
    }
    schema
}

fn library() -> Value {
    at("spec.groups", json!({"additionalProperties": at("children", entries("id"))}))
}

/// With one key, a `$use` that lacks it would silently take the place of the entries around it. With the second,
/// kustomize repeats that `$use` instead, which makes the definition invalid and so deletes nothing.
fn entries(key: &str) -> Value {
    list(&[key, "$use"], json!({}))
}

fn built_in(kind: &str) -> Value {
    let (pods, named) = (reference("PodTemplate"), || list(&["name"], json!({})));
    match kind {
        "Pod" => at("spec", reference("PodSpec")),
        "PodTemplate" => at("template", pods),
        "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            at("spec.template", pods)
        }
        "CronJob" => at("spec.jobTemplate.spec.template", pods),
        "Service" => at("spec.ports", list(&["port", "protocol"], json!({}))),
        "ServiceAccount" => at("secrets", named()),
        "Node" => at("spec.podCIDRs", set()),
        "CSINode" => at("spec.drivers", named()),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            at("webhooks", list(&["name"], at("matchConditions", named())))
        }
        "ValidatingAdmissionPolicy" => {
            at("spec", json!({"properties": {"matchConditions": named(), "variables": named()}}))
        }
        _ => json!({}),
    }
}

fn shared_types() -> Map<String, Value> {
    let (by, containers) = (|keys: &[&str]| list(keys, json!({})), list(&["name"], reference("Container")));
    let types = [
        ("ObjectMeta", json!({"finalizers": set(), "ownerReferences": by(&["uid"])})),
        ("PodTemplate", json!({"metadata": reference("ObjectMeta"), "spec": reference("PodSpec")})),
        (
            "PodSpec",
            json!({
                "containers": containers,
                "ephemeralContainers": containers,
                "hostAliases": by(&["ip"]),
                "imagePullSecrets": by(&["name"]),
                "initContainers": containers,
                "resourceClaims": by(&["name"]),
                "schedulingGates": by(&["name"]),
                "topologySpreadConstraints": by(&["topologyKey", "whenUnsatisfiable"]),
                "volumes": by(&["name"]),
            }),
        ),
        (
            "Container",
            json!({
                "env": by(&["name"]),
                "ports": by(&["containerPort", "protocol"]),
                "volumeDevices": by(&["devicePath"]),
                "volumeMounts": by(&["mountPath"]),
            }),
        ),
    ];
    types.into_iter().map(|(name, fields)| (name.to_owned(), json!({"properties": fields}))).collect()
}

fn of_kind(api_version: &str, kind: &str, mut schema: Value) -> (String, Value) {
    schema["properties"]["metadata"] = reference("ObjectMeta");
    schema["x-kubernetes-group-version-kind"] = json!([group_version_kind(api_version, kind)]);
    (format!("{}.{kind}", api_version.replace('/', ".")), schema)
}

fn group_version_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"group": group, "version": version, "kind": kind})
}

fn at(path: &str, schema: Value) -> Value {
    path.rsplit('.').fold(schema, |inner, step| json!({"properties": {step: inner}}))
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// A list of strings to which a patch adds.
fn set() -> Value {
    json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-patch-strategy": "merge"})
}

fn list(keys: &[&str], item: Value) -> Value {
    json!({
        "type": "array",
        "items": item,
        "x-kubernetes-patch-strategy": "merge",
        "x-kubernetes-patch-merge-key": keys[0],
        "x-kubernetes-list-map-keys": keys,
    })
}
