//! The commands. Data goes to stdout and logs to stderr; the exit code is 0, 1 for findings or failure, 2 for usage.

mod approve;
mod build;
mod check;
mod crd;
mod default_brake;
mod diff;
mod explain;
#[cfg(feature = "import")]
mod import;
mod init;
mod install;
mod logging;
mod output;
mod pull;
mod rbac;
mod release;
mod render;
mod rollback;
mod rules;
mod run;
#[cfg(feature = "sandbox")]
mod sandbox;
mod status;
#[cfg(feature = "sandbox")]
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

use crate::definition::{self, schema};

/// Templates are evaluated recursively. Their limits keep them far below this, which is reserved but rarely touched.
const STACK_BYTES: usize = 32 << 20;

/// A generic Kubernetes operator: describe a reconciler in YAML. It converges, then goes silent.
#[derive(Parser)]
#[command(
    name = "evenkeel",
    version,
    after_help = "RULES are files, or directories of *.yaml, *.yml and *.json. Start with `evenkeel init`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run definitions from files, or else the cluster's Reconciler objects
    Run(Box<run::Args>),
    /// Report every mistake in definitions, without a cluster
    Check(check::Args),
    /// Print definitions with their libraries and files put in, for a cluster or for kustomize
    Build(build::Args),
    /// Print the children and the status for some parents, without a cluster
    Render(render::Args),
    /// Show what definitions would create, change and delete in the cluster
    Diff(diff::Args),
    /// Show why a parent is, or is not, Ready
    Explain(explain::Args),
    /// Show how definitions, their parents and their rollouts are doing
    Status(status::Args),
    /// Approve what a rollout, the brake or a CRD edit waits for
    Approve(approve::Args),
    /// End a rollout, and return its parents to the stable revision
    Rollback(rollback::Args),
    /// Run the Test documents beside definitions, on a real API server
    #[cfg(feature = "sandbox")]
    Test(test::Args),
    /// Print the manifests that install the engine, with the rights for definitions
    Install(Box<install::Options>),
    /// Print the least ClusterRole that definitions need
    Rbac(rbac::Args),
    /// Take a removed definition's finalizers off its parents
    Release(release::Args),
    /// Run a local control plane until Ctrl-C
    #[cfg(feature = "sandbox")]
    Sandbox,
    /// Write a starter definition with a sample and a test
    Init(init::Args),
    /// Print definitions for kro's ResourceGraphDefinitions and Kyverno's generate rules
    #[cfg(feature = "import")]
    Import(import::Args),
    /// Print a JSON Schema for editors or the OpenAPI file for kustomize, or save a cluster's schemas
    #[command(args_conflicts_with_subcommands = true)]
    Schema {
        #[command(subcommand)]
        action: Option<SchemaAction>,
        #[arg(value_enum, default_value = "reconciler", ignore_case = true)]
        kind: SchemaKind,
    },
    /// Run the language server for an editor, over standard input and output
    Lsp {
        /// Editors pass this; there is no other transport
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Print the CustomResourceDefinitions of Reconciler and Library, or those of the parents of definitions
    Crd(crd::Args),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum SchemaAction {
    /// Save the schemas of a cluster's kinds, which `check` and `lsp` then use without it
    Pull(pull::Args),
}

#[derive(Clone, Copy, ValueEnum)]
enum SchemaKind {
    Reconciler,
    Library,
    Test,
    /// The merge keys for the `openapi` of a kustomization
    Kustomize,
}

impl SchemaKind {
    fn text(self) -> String {
        let schema = match self {
            Self::Reconciler => schema::json_schema::<definition::Reconciler>(),
            Self::Library => schema::json_schema::<definition::Library>(),
            Self::Kustomize => definition::kustomize::openapi(),
            Self::Test => schema::json_schema::<definition::Test>(),
        };
        format!("{schema:#}\n")
    }
}

type Error = Box<dyn std::error::Error + Send + Sync>;
type Outcome = Result<ExitCode, Error>;

fn exit_code(success: bool) -> Outcome {
    Ok(if success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // For `diff`, as for `kubectl diff`, 1 means that there are differences.
    let failure = ExitCode::from(if matches!(command, Command::Diff(_)) { 2 } else { 1 });
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| dispatch(command));
    let outcome = worker
        .map_err(Error::from)
        .and_then(|worker| worker.join().unwrap_or_else(|_| Err("this is a bug; please report it".into())));
    outcome.unwrap_or_else(|error| {
        output::error(&error.to_string());
        failure
    })
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Run(args) => block_on(1, run::run(*args)),
        Command::Check(args) => check::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Render(args) => render::run(&args),
        Command::Diff(args) => block_on(1, diff::run(args)),
        Command::Explain(args) => block_on(1, explain::run(args)),
        Command::Status(args) => block_on(1, status::run(args)),
        Command::Approve(args) => block_on(1, approve::run(args)),
        Command::Rollback(args) => block_on(1, rollback::run(args)),
        #[cfg(feature = "sandbox")]
        Command::Test(args) => {
            block_on(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4)), test::run(args))
        }
        Command::Install(options) => install::run(&options),
        Command::Rbac(args) => rbac::run(&args),
        Command::Release(args) => block_on(1, release::run(args)),
        #[cfg(feature = "sandbox")]
        Command::Sandbox => block_on(1, sandbox::run()),
        Command::Init(args) => init::run(&args),
        #[cfg(feature = "import")]
        Command::Import(args) => import::run(&args),
        Command::Schema { action: Some(SchemaAction::Pull(args)), .. } => block_on(1, pull::run(args)),
        Command::Lsp { .. } => exit_code(crate::editor::serve()?),
        Command::Schema { kind, .. } => output::data(&kind.text()).and(exit_code(true)),
        Command::Crd(args) => crd::run(&args),
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut Cli::command(), "evenkeel", &mut script);
            output::data(&String::from_utf8_lossy(&script)).and(exit_code(true))
        }
    }
}

fn block_on(threads: usize, work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Completes at SIGTERM or Ctrl-C. Both are caught from the moment of the call.
fn stop_signal() -> Result<impl Future<Output = ()> + Unpin, Error> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }))
}
