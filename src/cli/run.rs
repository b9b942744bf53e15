use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use tracing::level_filters::LevelFilter;

use super::{Outcome, default_brake::DefaultBrake, exit_code, logging, rules, stop_signal};
use crate::{
    cluster::{Connection, Target, tasks},
    definition::{Level, Snapshot},
    engine::{Election, Engine, Listen, Settings, source::Source},
    model::{EngineClass, Shard, names, time::parse_duration},
    program::Rules,
};

#[derive(clap::Args)]
pub struct Args {
    /// Definitions, reloaded as they change [default: the cluster's Reconciler objects]
    rules: Vec<PathBuf>,
    /// Run on a local control plane, and apply the CRDs and sample objects among RULES there
    #[cfg(feature = "sandbox")]
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    sandbox: bool,
    /// Run only the definitions with this spec.class, beside the engines of other classes
    #[arg(long, value_name = "CLASS", default_value_t)]
    class: EngineClass,
    /// How long to wait for a missing CRD before reporting a failure
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    crd_timeout: Duration,
    /// Exit with 1 after --crd-timeout, rather than keep waiting
    #[arg(long)]
    exit_on_crd_timeout: bool,
    /// How long one pass over one parent may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    reconcile_timeout: Duration,
    /// How many parents are reconciled at once; a definition gets its equal share even while others hang
    #[arg(long, value_name = "N", default_value = "16")]
    concurrency: NonZeroUsize,
    /// Watch only this namespace, so that Roles are enough; repeatable
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = name)]
    watch_namespaces: Vec<String>,
    /// Refuse definitions without spec.serviceAccount
    #[arg(long)]
    require_service_account: bool,
    #[command(flatten)]
    default: DefaultBrake,
    /// Write only while holding a Lease, so that other replicas can stand by
    #[arg(long)]
    leader_elect: bool,
    /// The name of that Lease; --class adds to it
    #[arg(long, value_name = "NAME", default_value = names::MANAGER, value_parser = name)]
    lease_name: String,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// Reconcile only part I of N of the parents; implies --leader-elect
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:8080, or :8080 for all addresses of IPv4 and IPv6
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,
    /// How to write logs
    #[arg(long, value_enum, default_value_t)]
    log_format: logging::Format,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    #[command(flatten)]
    target: Target,
}

fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    Some(parse_duration(text)?)
        .filter(|duration| !duration.is_zero() && *duration <= YEAR)
        .ok_or_else(|| "expected more than 0s, and at most a year".into())
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|duration| duration.subsec_nanos() == 0)
        .ok_or_else(|| "a Lease counts whole seconds".into())
}

fn name(text: &str) -> Result<String, &'static str> {
    (names::is_subdomain(text) && text.len() <= 63)
        .then(|| text.to_owned())
        .ok_or("expected up to 63 lower-case letters, digits and `-`")
}

pub async fn run(args: Args) -> Outcome {
    logging::start(args.log_format, "evenkeel", args.log_level);
    tasks::exit_on_uncaught_panic();
    let mut stop = stop_signal()?;
    let snapshot = Snapshot::read(&args.rules);
    let rules = if args.rules.is_empty() { Rules::load(&snapshot) } else { rules::inspect(&args.rules, &snapshot) };
    if rules.has(Level::Error) {
        rules::accept(&rules.diagnostics)?;
    }
    rules.diagnostics.iter().for_each(|warning| tracing::warn!(%warning, "a definition may have a mistake"));
    let source = if args.rules.is_empty() { Source::Cluster } else { Source::Files(args.rules.clone(), snapshot) };
    let is_elected = args.leader_elect || args.shard.is_some();
    let lease = args.class.qualify(&args.lease_name);
    // Engines that share a Lease, or that run the cluster's Reconcilers, have the same definitions. Others may not.
    let register = match source {
        _ if is_elected => Some(format!("{lease}.register")),
        Source::Cluster => Some(args.class.qualify(&format!("{}.reconcilers", names::MANAGER)) + ".register"),
        _ => None,
    };
    let settings = Settings {
        register,
        class: args.class,
        default_brake: args.default.brake,
        concurrency: args.concurrency.get(),
        crd_timeout: args.crd_timeout,
        exit_on_crd_timeout: args.exit_on_crd_timeout,
        reconcile_timeout: args.reconcile_timeout,
        watch_namespaces: args.watch_namespaces,
        require_service_account: args.require_service_account,
        shard: args.shard.unwrap_or(Shard::WHOLE),
        election: is_elected.then_some(Election { name: lease, duration: args.lease_duration }),
        listen: args.listen,
    };
    #[cfg(feature = "sandbox")]
    if args.sandbox {
        return super::sandbox::run_engine(&rules, args.target, settings, source, stop).await;
    }
    drop(rules);
    let connection = tokio::select! {
        connection = Connection::open(&args.target) => connection?,
        () = &mut stop => return exit_code(true),
    };
    Engine::new(connection, settings).run(source, stop).await?;
    tracing::info!("stopped");
    exit_code(true)
}
