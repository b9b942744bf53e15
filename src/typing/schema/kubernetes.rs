//! What Kubernetes' schemas leave unsaid, or say wrongly.

use std::{collections::HashMap, sync::LazyLock};

use serde_json::{Value, json};

use crate::typing::types::{Origin, Type};

/// The enums that the API server publishes and k8s-openapi lacks, as `Type.field=A,B`. A test compares the two.
const PUBLISHED: &str = include_str!("enums.txt");
/// Those that only its validation knows.
const VALIDATED: &str = "\
CustomResourceDefinitionSpec.scope=Cluster,Namespaced
LabelSelectorRequirement.operator=DoesNotExist,Exists,In,NotIn
MetricSpec.type=ContainerResource,External,Object,Pods,Resource
MetricTarget.type=AverageValue,Utilization,Value
RoleRef.kind=ClusterRole,Role
Subject.kind=Group,ServiceAccount,User";

static ENUMS: LazyLock<HashMap<(&str, &str), &str>> = LazyLock::new(|| {
    let lines = PUBLISHED.lines().chain(VALIDATED.lines()).filter_map(|line| line.split_once('='));
    lines.filter_map(|(field, values)| Some((field.split_once('.')?, values))).collect()
});

/// Narrows a string, or a list of strings, to the values that this field of a built-in type takes.
pub fn with_choices(name: &str, key: &str, of: Type) -> Type {
    let values = match key {
        "status" if name.ends_with("Condition") => Some("False,True,Unknown"),
        _ => ENUMS.get(&(name, key)).copied(),
    };
    let Some(choice) = values.map(|values| Type::choice(Origin::Server, values.split(','))) else { return of };
    match &of {
        Type::Text => choice,
        Type::List(item) if matches!(**item, Type::Text) => Type::list(choice),
        _ => of,
    }
}

/// Whether the server does without a field that its schema requires.
pub fn fills_in(name: &str, key: &str) -> bool {
    matches!(
        (name, key),
        ("RoleRef", "apiGroup")
            | ("HTTPHeader" | "PriorityClass", "value")
            | ("EndpointSlice", "endpoints")
            | ("StatefulSetSpec", "serviceName")
            | ("NetworkPolicySpec", "podSelector")
            | ("CSIDriver", "spec")
            | ("PodFailurePolicyOnPodConditionsPattern", "status")
    )
}

/// The server gives the zero value of a Go type as the default of a field that has none.
pub fn is_placeholder(origin: Origin, default: &Value) -> bool {
    default.is_null() || origin == Origin::Server && [json!(""), json!(0), json!({})].contains(default)
}

pub fn is_any_json(reference: &str) -> bool {
    reference.contains(".apiextensions.v1.JSON") || reference.ends_with(".RawExtension")
}
