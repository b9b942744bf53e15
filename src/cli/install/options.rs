//! The flags of `install`, and the names and arguments that follow from them.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use kube::api::ObjectMeta;

use crate::{
    cli::{Error, default_brake, run},
    model::{EngineClass, names},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const PORT: i32 = 8080;
pub const DEFINITIONS_DIRECTORY: &str = "/etc/evenkeel";

#[derive(clap::Args)]
pub struct Options {
    /// Definitions whose rights the engine gets, and the CRDs of any custom kinds that they use
    pub rules: Vec<PathBuf>,
    /// The engine's image, with its tag or digest [default: evenkeel and this version, which is in no registry]
    #[arg(long, value_parser = image)]
    pub image: Option<String>,
    /// A Secret in the engine's namespace for pulling the image; repeatable
    #[arg(long = "pull-secret", value_name = "NAME", value_parser = subdomain)]
    pub pull_secrets: Vec<String>,
    /// The engine's namespace
    #[arg(short, long, default_value = names::MANAGER, value_parser = label)]
    pub namespace: String,
    /// Print that Namespace too
    #[arg(long)]
    pub create_namespace: bool,
    /// The name of this installation, like that of a Helm release
    #[arg(long = "name", value_name = "NAME", default_value = names::MANAGER, value_parser = instance)]
    instance: String,
    /// How many pods run; one leads, and the others stand by
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(i32).range(0..))]
    pub replicas: i32,
    /// Split the parents among this many pods of a StatefulSet
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(2..=256), conflicts_with = "replicas")]
    pub shards: Option<i32>,
    /// Run only the definitions with this spec.class, beside the engines of other classes
    #[arg(long, value_name = "CLASS", default_value_t)]
    pub class: EngineClass,
    /// Put RULES in a ConfigMap, and run those instead of the cluster's Reconciler objects
    #[arg(long, requires = "rules")]
    pub embed: bool,
    /// Watch only this namespace, with Roles alone; repeatable, and needs --embed
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = label, requires = "embed")]
    pub watch_namespaces: Vec<String>,
    /// Refuse definitions without spec.serviceAccount
    #[arg(long)]
    pub require_service_account: bool,
    /// The brake for definitions without one, as in 50, 30% or 30%,atLeast=10,window=1h
    #[arg(long, value_name = "BRAKE", value_parser = brake)]
    default_brake: Option<String>,
    /// How the engine writes logs
    #[arg(long, default_value = "json", value_parser = ["text", "json"])]
    log_format: String,
    /// Leave out the CRDs of Reconciler and Library, which another installation owns
    #[arg(long)]
    pub no_crds: bool,
    /// More flags for `evenkeel run`, as in -- --concurrency=32
    #[arg(last = true, value_name = "FLAGS")]
    extra: Vec<String>,
}

impl Options {
    /// A mistake in the engine's flags would otherwise show only as a pod that keeps crashing.
    pub fn check(&self) -> Result<(), Error> {
        if self.extra.iter().any(|flag| flag == "--sandbox") {
            return Err("the engine's image has no sandbox, so leave out --sandbox".into());
        }
        // The rights and the objects that are printed depend on these, so they must not be set behind its back.
        let own = [("--class", "--class"), ("--shard", "--shards"), ("--watch-namespace", "--watch-namespace")];
        let is_given = |flag: &str| self.extra.iter().any(|extra| extra.split('=').next() == Some(flag));
        if let Some((flag, instead)) = own.into_iter().find(|(flag, _)| is_given(flag)) {
            return Err(format!("{flag} changes what is installed, so give {instead} before the `--`").into());
        }
        let arguments = self.arguments().into_iter().map(|argument| argument.replace("$(POD_NAME)", "0"));
        let command = run::Args::augment_args(clap::Command::new("run")).disable_help_flag(true);
        let matches = command.try_get_matches_from(arguments).map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            format!("`evenkeel run` would refuse the flags after `--`: {cause}")
        })?;
        if matches.get_raw("rules").map_or(0, Iterator::count) > usize::from(self.embed) {
            return Err("the engine's image has no files, so give RULES before the `--`, with --embed".into());
        }
        Ok(())
    }

    pub fn image(&self) -> String {
        self.image.clone().unwrap_or_else(|| format!("{}:{VERSION}", names::MANAGER))
    }

    /// The name of the objects in the engine's namespace. It leaves room for the suffixes of pods and Leases.
    pub fn name(&self) -> String {
        let mut name = self.instance.clone();
        if !name.contains(names::MANAGER) {
            name = format!("{name}-{}", names::MANAGER);
        }
        name.truncate(50);
        name.trim_end_matches('-').to_owned()
    }

    /// The name of the objects elsewhere, where installations of one name from several namespaces may meet.
    pub fn cluster_name(&self) -> String {
        format!("{}:{}", self.namespace, self.name())
    }

    /// Each namespace once, however often it was named.
    pub fn watched(&self) -> impl Iterator<Item = &str> {
        let all = &self.watch_namespaces;
        all.iter().enumerate().filter(|(index, one)| !all[..*index].contains(one)).map(|(_, one)| one.as_str())
    }

    /// Where the definitions' rights hold: in each watched namespace, or with `None` in the whole cluster.
    pub fn scopes(&self) -> Vec<Option<&str>> {
        if self.watch_namespaces.is_empty() {
            return vec![None];
        }
        self.watched().map(Some).collect()
    }

    pub fn selector(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            ("app.kubernetes.io/name".into(), names::MANAGER.into()),
            ("app.kubernetes.io/instance".into(), self.instance.clone()),
        ])
    }

    pub fn labelled(&self) -> ObjectMeta {
        let mut labels = self.selector();
        labels.insert("app.kubernetes.io/version".into(), VERSION.into());
        ObjectMeta { labels: Some(labels), ..ObjectMeta::default() }
    }

    /// For an object in the engine's namespace.
    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta { name: Some(self.name()), namespace: Some(self.namespace.clone()), ..self.labelled() }
    }

    /// The arguments of the engine's container.
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["run".to_owned()];
        arguments.extend(self.embed.then(|| DEFINITIONS_DIRECTORY.to_owned()));
        arguments.extend([
            format!("--namespace={}", self.namespace),
            format!("--listen=:{PORT}"),
            format!("--log-format={}", self.log_format),
            "--leader-elect".to_owned(),
            format!("--lease-name={}", self.name()),
        ]);
        arguments.extend((!self.class.is_default()).then(|| format!("--class={}", self.class)));
        arguments.extend(self.shards.map(|count| format!("--shard=$(POD_NAME)/{count}")));
        arguments.extend(self.watched().map(|namespace| format!("--watch-namespace={namespace}")));
        arguments.extend(self.require_service_account.then(|| "--require-service-account".to_owned()));
        arguments.extend(self.default_brake.iter().map(|brake| format!("--default-brake={brake}")));
        arguments.extend(self.extra.iter().cloned());
        arguments
    }
}

fn accept(text: &str, is_valid: bool, expected: &'static str) -> Result<String, &'static str> {
    is_valid.then(|| text.to_owned()).ok_or(expected)
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    let is_valid = !text.is_empty() && text.chars().all(is_allowed) && !text.contains("://");
    accept(text, is_valid, "expected an image, as in registry.example.com/evenkeel:0.1.0")
}

fn subdomain(text: &str) -> Result<String, &'static str> {
    accept(text, names::is_subdomain(text), "expected lower-case letters, digits, `-` and `.`")
}

fn label(text: &str) -> Result<String, &'static str> {
    let is_valid = names::is_subdomain(text) && text.len() <= 63 && !text.contains('.');
    accept(text, is_valid, "expected up to 63 lower-case letters, digits and `-`, with no `-` at either end")
}

/// It begins the name of a Service, which must begin with a letter.
fn instance(text: &str) -> Result<String, &'static str> {
    accept(&label(text)?, text.starts_with(|c: char| c.is_ascii_lowercase()), "expected a letter at the start")
}

fn brake(text: &str) -> Result<String, String> {
    default_brake::parse(text).map(|_| text.to_owned())
}
