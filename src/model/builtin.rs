//! The kinds that Kubernetes itself serves, for work without a cluster and for their schemas.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock, OnceLock},
};

use k8s_openapi::{
    Resource,
    api::{
        admissionregistration::v1 as admission, apps::v1 as apps, autoscaling, batch::v1 as batch,
        certificates::v1 as certificates, coordination::v1 as coordination, core::v1 as core,
        discovery::v1 as discovery, flowcontrol::v1 as flowcontrol, networking::v1 as networking, node::v1 as node,
        policy::v1 as policy, rbac::v1 as rbac, scheduling::v1 as scheduling, storage::v1 as storage,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions,
    kube_aggregator::pkg::apis::apiregistration::v1 as apiregistration,
};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};

use super::{GroupKind, Kind, KindName, Nulls, Shape};

struct Entry {
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    plural: &'static str,
    namespaced: bool,
    shape: fn() -> Shape,
    schema: fn(&mut SchemaGenerator) -> Schema,
    facts: OnceLock<Arc<Kind>>,
}

fn entry<K: Resource + schemars::JsonSchema>() -> Entry
where
    K::Scope: 'static,
{
    Entry {
        group: K::GROUP,
        version: K::VERSION,
        kind: K::KIND,
        plural: K::URL_PATH_SEGMENT,
        namespaced: std::any::TypeId::of::<K::Scope>() == std::any::TypeId::of::<k8s_openapi::NamespaceResourceScope>(),
        shape: Shape::of::<K>,
        schema: SchemaGenerator::subschema_for::<K>,
        facts: OnceLock::new(),
    }
}

macro_rules! entries {
    ($($kind:ty),* $(,)?) => { vec![$(entry::<$kind>()),*] };
}

/// A kind's preferred version comes first.
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    entries! {
        core::ConfigMap, core::Endpoints, core::Event, core::LimitRange, core::Namespace, core::Node,
        core::PersistentVolume, core::PersistentVolumeClaim, core::Pod, core::PodTemplate, core::ReplicationController,
        core::ResourceQuota, core::Secret, core::Service, core::ServiceAccount,
        apps::ControllerRevision, apps::DaemonSet, apps::Deployment, apps::ReplicaSet, apps::StatefulSet,
        batch::CronJob, batch::Job,
        autoscaling::v2::HorizontalPodAutoscaler, autoscaling::v1::HorizontalPodAutoscaler,
        networking::Ingress, networking::IngressClass, networking::NetworkPolicy,
        rbac::ClusterRole, rbac::ClusterRoleBinding, rbac::Role, rbac::RoleBinding,
        admission::MutatingWebhookConfiguration, admission::ValidatingAdmissionPolicy,
        admission::ValidatingAdmissionPolicyBinding, admission::ValidatingWebhookConfiguration,
        storage::CSIDriver, storage::CSINode, storage::StorageClass, storage::VolumeAttachment,
        flowcontrol::FlowSchema, flowcontrol::PriorityLevelConfiguration,
        certificates::CertificateSigningRequest, coordination::Lease, discovery::EndpointSlice, node::RuntimeClass,
        policy::PodDisruptionBudget, scheduling::PriorityClass,
        apiextensions::CustomResourceDefinition, apiregistration::APIService,
    }
});

fn entry_of(name: &KindName) -> Option<&'static Entry> {
    ENTRIES.iter().find(|entry| {
        name.id.is(entry.group, entry.kind) && name.version.as_ref().is_none_or(|version| version == entry.version)
    })
}

/// A kind's JSON Schema, with its descriptions. It is worked out on each call.
pub fn schema(name: &KindName) -> Option<Value> {
    let mut generator = SchemaGenerator::default();
    let mut root = (entry_of(name)?.schema)(&mut generator).to_value();
    root["$defs"] = generator.take_definitions(false).into();
    Some(root)
}

pub fn find(name: &KindName) -> Option<Arc<Kind>> {
    let entry = entry_of(name)?;
    let facts = entry.facts.get_or_init(|| {
        let shape = (entry.shape)();
        Arc::new(Kind {
            id: GroupKind::new(entry.group, entry.kind),
            version: entry.version.to_owned(),
            versions: vec![],
            plural: entry.plural.to_owned(),
            namespaced: entry.namespaced,
            status_subresource: shape.field("status").is_some(),
            crd_revision: String::new(),
            custom: false,
            is_generated: false,
            is_being_deleted: false,
            shape: Arc::new(shape),
            nulls: Nulls::Nowhere,
            frozen: vec![],
        })
    });
    Some(facts.clone())
}

/// The facts for a k8s-openapi type.
pub fn of<K: Resource>() -> Arc<Kind> {
    let name = KindName::new(K::API_VERSION, K::KIND);
    find(&name).unwrap_or_else(|| Arc::new(Kind::guessed(&name)))
}

/// A reference to the JSON Schema of each kind in its preferred version, and all the types that those name.
pub fn schemas() -> (Vec<Value>, Map<String, Value>) {
    let (mut generator, mut seen) = (SchemaGenerator::default(), HashSet::new());
    let preferred = ENTRIES.iter().filter(|entry| seen.insert((entry.group, entry.kind)));
    let references = preferred.map(|entry| (entry.schema)(&mut generator).to_value()).collect();
    (references, generator.take_definitions(false))
}

/// Every built-in `(apiVersion, kind)`.
pub fn names() -> impl Iterator<Item = (String, &'static str)> {
    ENTRIES.iter().map(|entry| ([entry.group, entry.version].join("/").trim_start_matches('/').to_owned(), entry.kind))
}
