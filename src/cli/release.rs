use std::path::PathBuf;

use super::{Error, Outcome, exit_code, output, rules};
use crate::{
    cluster::{Connection, Kinds, Target},
    engine::{
        ledger::{Ledger, Reach, register},
        members::Member,
        source::{self, Holder},
    },
    model::{Cause, Failure, Shard, names::Slug},
    plan::{self, Record},
};

/// Each attempt lists anew, so only a parent that changes all the time can use them all up.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Stop running the definition first, or it puts its finalizers back. Nothing is deleted.
Without the definition's ledger, every kind in the cluster is searched.")]
pub struct Args {
    /// The definition's name
    name: String,
    /// Leave the finalizers that a definition with NAME in `previousNames` takes over; repeatable
    #[arg(long = "for", value_name = "RULES")]
    heirs: Vec<PathBuf>,
    /// Look for parents only in this namespace; repeatable
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> Outcome {
    let rules = (!args.heirs.is_empty()).then(|| rules::load(&args.heirs)).transpose()?;
    let connection = Connection::open(&args.target).await?;
    refuse_if_held_elsewhere(&connection, &args.name).await?;
    let kinds =
        Kinds::start(connection.api.clone(), tokio::sync::mpsc::unbounded_channel().0, connection.stats.clone(), false);
    let reach = Reach {
        connection: &connection,
        kinds: &kinds,
        namespaces: &args.watch_namespaces,
        shard: Shard::WHOLE,
        heirs: &[],
    };
    let (slug, namespace) = (Slug::new(&args.name), connection.namespace());
    let ledger = Ledger::load(&connection, &slug).await?;
    let (record, gaps) = match ledger.readable().ok().filter(|_| ledger.exists()) {
        Some(record) => (record.clone(), vec![]),
        None => {
            output::note(&format!("the namespace {namespace} has no usable ledger of it; searching every kind"));
            let search = reach.search(&slug).await?;
            (search.record, search.gaps)
        }
    };
    let heirs = rules.iter().flat_map(|rules| rules.programs()).map(Member::of);
    let heirs: Vec<_> = heirs.filter(|heir| heir.is_heir_of(&args.name, &record)).collect();
    if rules.is_some() && heirs.is_empty() {
        let needs = "it in `previousNames`, parents of the same kind, and the same `serviceAccount` or none";
        return Err(
            format!("no definition among the RULES can take over from `{}`: that needs {needs}", args.name).into()
        );
    }
    let reach = Reach { heirs: &heirs, ..reach };
    for attempt in 1.. {
        let freed = reach.free(&slug, &record, |_| true).await;
        output::data(&freed.objects.iter().map(|object| format!("{object} freed\n")).collect::<String>())?;
        match freed.complete() {
            Err(failure) if failure.needs_fresh_read() && attempt < ATTEMPTS => {}
            Err(failure) => return Err(failure.into()),
            Ok(_) => break,
        }
    }
    ledger.readable()?;
    if !gaps.is_empty() {
        let gaps = plan::list(gaps.iter().map(|(place, failure)| format!("{place}: {failure}")));
        return Err(format!("finalizers may be left where the search failed: {gaps}").into());
    }
    if !ledger.exists() && record == Record::default() {
        return Err(
            format!("the cluster has no record of a definition `{}`, and none of its objects", args.name).into()
        );
    }
    mark_released(&connection, &slug, &record).await?;
    // Where only some namespaces or parents were freed, the engine may have work left.
    if args.watch_namespaces.is_empty()
        && heirs.is_empty()
        && let Err(failure) = register::strike_everywhere(&connection, &args.name).await
    {
        output::note(&format!("an engine's register may still list it: {failure}"));
    }
    output::data(&format!("{} released; its children stay\n", args.name)).and(exit_code(true))
}

/// A definition that has moved to another class leaves a ledger behind, which must not pass for that of a removed one.
async fn refuse_if_held_elsewhere(connection: &Connection, name: &str) -> Result<(), Error> {
    let kind = source::cluster::kind();
    let reconciler = match connection.api.get(&kind, &kind.object(None, name)).await {
        Err(failure) if failure.cause == Cause::Forbidden => None,
        other => other?,
    };
    match reconciler.as_ref().and_then(Holder::of).filter(|holder| holder.is_outside(connection.namespace())) {
        Some(Holder { class, namespace, .. }) => Err(format!(
            "the Reconciler {name} belongs to the engine of the class {class} in the namespace {namespace}; \
             if that engine is gone, name its namespace with --namespace"
        )
        .into()),
        None => Ok(()),
    }
}

/// Lets another definition take over the children and the CRD.
async fn mark_released(connection: &Connection, slug: &Slug, record: &Record) -> Result<(), Failure> {
    let mut attempt = 0;
    loop {
        attempt += 1;
        let (mut ledger, mut record) =
            (Ledger::load(connection, slug).await?, Record { released: true, ..record.clone() });
        record.absorb(ledger.readable()?);
        match ledger.store(&connection.api, record).await {
            Err(failure) if failure.needs_fresh_read() && attempt < ATTEMPTS => {}
            // The engine has gone with its namespace, so nothing would read it.
            Err(failure) if matches!(failure.cause, Cause::NamespaceMissing | Cause::NamespaceTerminating) => {
                return Ok(());
            }
            outcome => return outcome,
        }
    }
}
