//! The engine's pods, with their Service and their disruption budget.

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, StatefulSet, StatefulSetSpec},
        core::v1::{
            Capabilities, ConfigMapVolumeSource, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction,
            LocalObjectReference, ObjectFieldSelector, PodSecurityContext, PodSpec, PodTemplateSpec, Probe,
            ResourceRequirements, SeccompProfile, SecurityContext, Service, ServicePort, ServiceSpec,
            TopologySpreadConstraint, Volume, VolumeMount,
        },
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use serde_json::{Value, json};

use super::options::{DEFINITIONS_DIRECTORY, Options, PORT};
use crate::model::names;

/// The user and the group of the image.
const USER: i64 = 65532;
const PORT_NAME: &str = "http";
const VOLUME: &str = "definitions";

pub fn objects(options: &Options) -> [Value; 3] {
    [json!(service(options)), controller(options), json!(budget(options))]
}

fn selector(options: &Options) -> LabelSelector {
    LabelSelector { match_labels: Some(options.selector()), match_expressions: None }
}

fn service(options: &Options) -> Service {
    let port = ServicePort {
        name: Some(PORT_NAME.into()),
        port: PORT,
        target_port: Some(IntOrString::String(PORT_NAME.into())),
        ..Default::default()
    };
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        selector: Some(options.selector()),
        ports: Some(vec![port]),
        ..Default::default()
    };
    Service { metadata: options.metadata(), spec: Some(spec), status: None }
}

fn budget(options: &Options) -> PodDisruptionBudget {
    let spec = PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(1)),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        selector: Some(selector(options)),
        min_available: None,
    };
    PodDisruptionBudget { metadata: options.metadata(), spec: Some(spec), status: None }
}

fn controller(options: &Options) -> Value {
    let (metadata, selector) = (options.metadata(), selector(options));
    let template = PodTemplateSpec { metadata: Some(options.labelled()), spec: Some(pod(options)) };
    if options.shards.is_none() {
        let spec = DeploymentSpec { replicas: Some(options.replicas), selector, template, ..Default::default() };
        return json!(Deployment { metadata, spec: Some(spec), status: None });
    }
    let spec = StatefulSetSpec {
        replicas: options.shards,
        service_name: Some(options.name()),
        pod_management_policy: Some("Parallel".into()),
        selector,
        template,
        ..Default::default()
    };
    json!(StatefulSet { metadata, spec: Some(spec), status: None })
}

fn pod(options: &Options) -> PodSpec {
    let secrets: Vec<_> = options.pull_secrets.iter().map(|name| LocalObjectReference { name: name.clone() }).collect();
    let definitions = Volume {
        name: VOLUME.into(),
        config_map: Some(ConfigMapVolumeSource { name: options.name(), ..Default::default() }),
        ..Default::default()
    };
    PodSpec {
        service_account_name: Some(options.name()),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            run_as_user: Some(USER),
            run_as_group: Some(USER),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..Default::default()
        }),
        containers: vec![container(options)],
        volumes: options.embed.then(|| vec![definitions]),
        topology_spread_constraints: Some(vec![TopologySpreadConstraint {
            max_skew: 1,
            topology_key: "kubernetes.io/hostname".into(),
            when_unsatisfiable: "ScheduleAnyway".into(),
            label_selector: Some(selector(options)),
            ..Default::default()
        }]),
        image_pull_secrets: Some(secrets).filter(|secrets| !secrets.is_empty()),
        ..Default::default()
    }
}

fn container(options: &Options) -> Container {
    let amount = |name: &str, quantity: &str| (name.to_owned(), Quantity(quantity.into()));
    let own_name = ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None };
    let definitions = VolumeMount {
        name: VOLUME.into(),
        mount_path: DEFINITIONS_DIRECTORY.into(),
        read_only: Some(true),
        ..Default::default()
    };
    Container {
        name: names::MANAGER.into(),
        image: Some(options.image()),
        image_pull_policy: Some("IfNotPresent".into()),
        args: Some(options.arguments()),
        env: Some(vec![EnvVar {
            name: "POD_NAME".into(),
            value_from: Some(EnvVarSource { field_ref: Some(own_name), ..Default::default() }),
            value: None,
        }]),
        ports: Some(vec![ContainerPort { name: Some(PORT_NAME.into()), container_port: PORT, ..Default::default() }]),
        startup_probe: Some(Probe { period_seconds: Some(2), failure_threshold: Some(30), ..probe("/healthz") }),
        liveness_probe: Some(Probe { timeout_seconds: Some(5), ..probe("/healthz") }),
        readiness_probe: Some(Probe { period_seconds: Some(5), timeout_seconds: Some(5), ..probe("/readyz") }),
        resources: Some(ResourceRequirements {
            requests: Some([amount("cpu", "50m"), amount("memory", "64Mi")].into()),
            limits: Some([amount("memory", "512Mi")].into()),
            claims: None,
        }),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..Default::default()
        }),
        volume_mounts: options.embed.then(|| vec![definitions]),
        ..Default::default()
    }
}

fn probe(path: &str) -> Probe {
    let port = IntOrString::String(PORT_NAME.into());
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.into()), port, ..Default::default() }),
        ..Default::default()
    }
}
