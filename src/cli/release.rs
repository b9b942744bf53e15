use super::{Outcome, exit_code, output};
use crate::{
    cluster::{Connection, Kinds, Target},
    engine::ledger::{Ledger, Reach},
    model::{Shard, names},
};

/// Each attempt lists anew, so only a parent that changes all the time can use them all up.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Stop running the definition first, or it puts its finalizers back. Nothing is deleted.")]
pub struct Args {
    /// The definition's name
    name: String,
    /// Look for parents only in this namespace; repeatable
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> Outcome {
    let connection = Connection::open(&args.target).await?;
    let kinds =
        Kinds::start(connection.api.clone(), tokio::sync::mpsc::unbounded_channel().0, connection.stats.clone(), false);
    let reach =
        Reach { connection: &connection, kinds: &kinds, namespaces: &args.watch_namespaces, shard: Shard::WHOLE };
    let mut attempt = 0;
    let freed = loop {
        let mut ledger = Ledger::load(&connection, &names::Slug::new(&args.name)).await?;
        if !ledger.exists() {
            let namespace = connection.namespace();
            return Err(format!(
                "the namespace {namespace} has no record of a definition `{}`: pass the engine's with --namespace",
                args.name
            )
            .into());
        }
        attempt += 1;
        match ledger.release(&reach).await {
            Err(failure) if failure.needs_fresh_read() && attempt < ATTEMPTS => {}
            outcome => break outcome?,
        }
    };
    let lines: String = freed.iter().map(|object| format!("{object} freed\n")).collect();
    output::data(&format!("{lines}{} released; its children stay\n", args.name)).and(exit_code(true))
}
