//! The engine's service account, with its roles and their bindings.

use k8s_openapi::{
    api::{
        core::v1::ServiceAccount,
        rbac::v1::{AggregationRule, ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::options::Options;
use crate::{
    cli::rbac,
    program::rights::{READ, Rights},
};

pub fn objects(options: &Options, rights: &Rights) -> Vec<Value> {
    let mut objects = vec![json!(ServiceAccount { metadata: options.metadata(), ..ServiceAccount::default() })];
    let keep = ["get", "list", "watch", "create", "patch"];
    let records = vec![rule("", &["configmaps"], &keep), rule("coordination.k8s.io", &["leases"], &keep)];
    objects.extend(role(options, options.metadata(), records));

    let named = |name: String| ObjectMeta { name: Some(name), ..options.labelled() };
    for namespace in options.watched() {
        let metadata = ObjectMeta { namespace: Some(namespace.into()), ..named(options.cluster_name()) };
        objects.extend(role(options, metadata, rbac::rules_of_role(rights)));
    }
    if options.watch_namespaces.is_empty() {
        let base = vec![
            rule("apiextensions.k8s.io", &["customresourcedefinitions"], &READ),
            rule("evenkeel.dev", &["reconcilers", "libraries"], &READ),
            rule("evenkeel.dev", &["reconcilers/status"], &["patch"]),
        ];
        let (metadata, rules) = (named(options.cluster_name()), Some([base, rights.rules()].concat()));
        objects.extend(cluster_role(options, ClusterRole { metadata, rules, aggregation_rule: None }));

        // It collects what `evenkeel rbac` prints for later definitions.
        let match_labels = Some([(options.class.aggregation_label(), "true".to_owned())].into());
        let cluster_role_selectors = Some(vec![LabelSelector { match_labels, match_expressions: None }]);
        let collector = ClusterRole {
            metadata: named(format!("{}:definitions", options.cluster_name())),
            aggregation_rule: Some(AggregationRule { cluster_role_selectors }),
            rules: None,
        };
        objects.extend(cluster_role(options, collector));
    }
    objects
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
    PolicyRule {
        api_groups: Some(owned(&[group])),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}

fn role(options: &Options, metadata: ObjectMeta, rules: Vec<PolicyRule>) -> [Value; 2] {
    let binding =
        RoleBinding { role_ref: reference("Role", &metadata), subjects: engine(options), metadata: metadata.clone() };
    [json!(Role { metadata, rules: Some(rules) }), json!(binding)]
}

fn cluster_role(options: &Options, role: ClusterRole) -> [Value; 2] {
    let (role_ref, metadata) = (reference("ClusterRole", &role.metadata), role.metadata.clone());
    [json!(role), json!(ClusterRoleBinding { metadata, role_ref, subjects: engine(options) })]
}

fn reference(kind: &str, role: &ObjectMeta) -> RoleRef {
    let name = role.name.clone().unwrap_or_default();
    RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: kind.into(), name }
}

fn engine(options: &Options) -> Option<Vec<Subject>> {
    let namespace = Some(options.namespace.clone());
    Some(vec![Subject { kind: "ServiceAccount".into(), name: options.name(), namespace, api_group: None }])
}
