//! `diff`: what definitions would do to a cluster.

mod entry;
pub mod home;
mod json;
mod likeness;
mod markdown;
mod report;
mod survey;
mod text;
mod verdict;
mod warning;

use std::path::PathBuf;

use self::{report::Report, survey::Survey};
use super::{Outcome, default_brake::DefaultBrake, exit_code, output, rules};
use crate::{
    cluster::{Connection, Target},
    engine::preview::{Preview, Probe},
};

#[derive(clap::Args)]
#[command(after_help = "Exit code: 0 without differences, 1 with some, 2 on an error.")]
pub struct Args {
    /// The definitions to compare with the cluster
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// Look only at the parents in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    parents_in: Option<String>,
    /// The namespaces that the engine watches, so that Roles are enough; repeatable [default: all]
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    /// Markdown fits in a comment on a pull request
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Exit with 1 only if something would be deleted, replaced or withdrawn, and with 2 if that is unknown
    #[arg(long)]
    fail_on_delete: bool,
    /// Send no dry runs, so that rights to read are enough; Recreates and the server's refusals stay unknown
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    default: DefaultBrake,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub async fn run(args: Args) -> Outcome {
    let rules = rules::load(&args.rules)?;
    let connection = Connection::open(&args.target).await?;
    // The right to act as a definition's account is a right to write all that it may.
    let (connection, probe) =
        if args.read_only { (connection.only_as_itself(), Probe::Prediction) } else { (connection, Probe::DryRun) };
    let mut survey = Survey {
        preview: Preview::new(connection.clone(), &args.watch_namespaces, rules.programs()),
        probe,
        parents_in: args.parents_in,
        default_brake: args.default.brake,
        report: Report { is_read_only: args.read_only, ..Report::default() },
    };
    for program in rules.programs() {
        let home = home::find(&connection, args.target.namespace.is_some(), program).await?;
        if home.namespace() != survey.preview.connection().namespace() {
            survey.preview = Preview::new(home, &args.watch_namespaces, rules.programs());
        }
        if let Some(warning) = program.warning_of_partial_lists(&args.watch_namespaces) {
            survey.report.note(format!("{}: {warning}", program.name));
        }
        survey.add(program).await?;
    }
    let mut report = survey.report;
    for document in rules.definitions.iter().map(|loaded| &loaded.document) {
        if let Some(note) = home::move_of(&connection, document.name(), &document.value["spec"]).await {
            report.note(note);
        }
    }
    report.add_read_warnings(connection.stats.read_warnings.texts());
    match args.output {
        Format::Text => output::styled(&text::render(&report)),
        Format::Json => output::data(&json::render(&report)?),
        Format::Markdown => output::data(&markdown::render(&report)),
    }?;
    report.notes.iter().for_each(|note| output::note(&note.text));
    report.blind_spot().inspect(|text| output::note(text));
    if let errors @ 1.. = report.errors().count() {
        return Err(format!("a run would meet {}", output::count(errors, "error")).into());
    }
    let fails = report.entries.iter().any(|entry| !args.fail_on_delete || entry.fate.is_loss());
    if args.fail_on_delete && !fails && report.may_miss_deletions() {
        return Err("without the ledger it is unknown whether anything would be deleted".into());
    }
    exit_code(!fails)
}
