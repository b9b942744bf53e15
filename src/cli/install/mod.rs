//! `install`: prints the objects of the Helm chart, for people without Helm. A test keeps the two equal.

mod access;
mod definitions;
mod options;
mod workload;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use serde_json::json;

use self::definitions::Definitions;
pub use self::options::Options;
use super::{Outcome, exit_code, output, rbac, rules};
use crate::engine::source;

pub fn run(options: &Options) -> Outcome {
    options.check()?;
    let rules = (!options.rules.is_empty()).then(|| rules::load(&options.rules)).transpose()?;
    let definitions = rules.as_ref().map(|rules| Definitions::of(rules, options)).transpose()?.unwrap_or_default();

    // kubectl applies the objects in this order, so each comes after those that it needs.
    let mut objects = vec![];
    if options.create_namespace {
        let metadata = ObjectMeta { name: Some(options.namespace.clone()), ..ObjectMeta::default() };
        objects.push(json!(Namespace { metadata, ..Namespace::default() }));
    }
    if !options.no_crds && options.watch_namespaces.is_empty() {
        objects.extend(source::crds().map(|mut crd| {
            crd["metadata"]["annotations"] =
                json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false"});
            crd
        }));
    }
    objects.extend(access::objects(options, &definitions.needs.engine));
    if options.embed {
        objects.push(json!(definitions.config_map(options)?));
    }
    objects.extend(workload::objects(options));

    let mut documents: Vec<_> = objects.iter().map(output::object_yaml).collect();
    for namespace in options.scopes() {
        documents.extend(rbac::account_roles(&options.cluster_name(), &definitions.needs, namespace));
    }
    rbac::print_notes(&definitions.needs, !options.watch_namespaces.is_empty());
    if options.image.is_none() {
        output::note(&format!(
            "no image is published, so the pods start only on nodes that already hold {}; name your own with --image",
            options.image()
        ));
    }
    output::data(&documents.join("---\n")).and(exit_code(true))
}
