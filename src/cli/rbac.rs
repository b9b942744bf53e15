use std::path::PathBuf;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::{Outcome, exit_code, output, rules};
use crate::{
    model::{EngineClass, names},
    program::rights::{Needs, Rights},
};

#[derive(clap::Args)]
pub struct Args {
    /// Definitions, and the CRDs of any custom kinds that they use
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// The role's name [default: evenkeel- and the first definition's name]
    #[arg(long)]
    name: Option<String>,
    /// Print a Role in this namespace instead, for `run --watch-namespace`
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print instead the role that frees the parents of a removed definition, marked so that GitOps tools keep it
    #[arg(long)]
    for_release: bool,
    /// Label the role for the chart's engine of this class; repeatable [default: the classes of the definitions]
    #[arg(long = "class", value_name = "CLASS", conflicts_with = "namespace")]
    classes: Vec<EngineClass>,
}

pub fn run(args: &Args) -> Outcome {
    let (rules, mut needs) = (rules::load(&args.rules)?, Needs::default());
    rules.programs().for_each(|program| needs.add(program, &rules.catalog));
    let first = rules.programs().map(|program| program.slug.as_str()).min().unwrap_or_default();
    let (rights, suffix) = if args.for_release { (&needs.release, "-release") } else { (&needs.engine, "") };
    let name = args.name.clone().unwrap_or_else(|| format!("{}-{first}{suffix}", names::MANAGER));
    let mut engine = role(&name, rights, args.namespace.as_deref());
    if args.for_release {
        engine["metadata"]["annotations"] = json!({
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "helm.sh/resource-policy": "keep",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        });
    }
    if args.namespace.is_none() {
        let written =
            rules.definitions.iter().filter_map(|loaded| EngineClass::of_spec(&loaded.document.value["spec"]));
        let classes = written.filter(|_| args.classes.is_empty()).chain(args.classes.iter().cloned());
        engine["metadata"]["labels"] = classes.map(|class| (class.aggregation_label(), "true")).collect();
    }
    let mut documents = vec![output::object_yaml(&engine)];
    if !args.for_release {
        documents.extend(account_roles(&name, &needs, args.namespace.as_deref()));
    }
    print_notes(&needs, args.namespace.is_some());
    output::data(&documents.join("---\n")).and(exit_code(true))
}

/// A YAML document for each `serviceAccount`. None is bound, since only a person knows where its rights should hold.
pub fn account_roles(name: &str, needs: &Needs, within: Option<&str>) -> Vec<String> {
    let documents = needs.accounts.iter().map(|((namespace, account), rights)| {
        let role = role(&format!("{name}-as-{namespace}-{account}"), rights, within);
        format!("# Bind this to the service account {namespace}/{account}.\n{}", output::object_yaml(&role))
    });
    documents.collect()
}

pub fn print_notes(needs: &Needs, on_roles: bool) {
    needs.notes.iter().chain(needs.notes_on_roles.iter().filter(|_| on_roles)).for_each(|note| output::note(note));
}

/// A Role cannot grant CRDs.
pub fn rules_of_role(rights: &Rights) -> Vec<PolicyRule> {
    let mut rules = rights.rules();
    rules.retain(|rule| rule.api_groups.iter().flatten().all(|group| group != "apiextensions.k8s.io"));
    rules
}

fn role(name: &str, rights: &Rights, namespace: Option<&str>) -> Value {
    let mut role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
    if let Some(namespace) = namespace {
        (role["kind"], role["metadata"]["namespace"]) = (json!("Role"), json!(namespace));
    }
    role["rules"] = json!(if namespace.is_some() { rules_of_role(rights) } else { rights.rules() });
    role
}
