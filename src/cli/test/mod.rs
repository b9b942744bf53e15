//! `test`: runs `Test` documents, each on a control plane of its own.

mod account;
mod definitions;
mod junit;
mod matching;
mod session;
mod step;

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use k8s_openapi::api::rbac::v1::PolicyRule;
use tracing::level_filters::LevelFilter;

use super::{
    Error, Outcome, exit_code, logging,
    output::{self, GREEN, RED, paint, plain},
    rules, stop_signal,
};
use crate::{
    definition::{Document, Role},
    program::{
        Rules,
        rights::Needs,
        scenario::{self, Scenario},
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Definitions with their Test documents and CRDs
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// Run each test again with failing requests and lagging watches
    #[arg(long)]
    chaos: bool,
    /// The seed of those faults [default: random]
    #[arg(long, requires = "chaos")]
    seed: Option<u64>,
    /// Give the engine only the role that `rbac` prints, as the service account default/evenkeel
    #[arg(long)]
    rbac: bool,
    /// Run only the tests whose name holds this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Write a JUnit report here
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// How many tests run at once
    #[arg(short, long, value_name = "N", default_value = "2")]
    jobs: NonZeroUsize,
    /// Show the engine's log
    #[arg(short, long)]
    verbose: bool,
}

/// One run of one test.
struct Case {
    name: String,
    document: Document,
    scenario: Scenario,
    crds: Vec<serde_json::Value>,
    chaos: Option<u64>,
    /// The engine's rights, if it is not to have them all.
    role: Option<Vec<PolicyRule>>,
}

struct Verdict {
    name: String,
    file: String,
    took: Duration,
    /// With colours.
    failure: Option<String>,
}

pub async fn run(args: Args) -> Outcome {
    logging::start(
        logging::Format::Text,
        if args.verbose { "evenkeel" } else { "evenkeel::sandbox" },
        LevelFilter::INFO,
    );
    let cases = cases(&rules::load(&args.rules)?, &args)?;
    let mut runs = stream::iter(cases)
        .map(|case| async move {
            let started = Instant::now();
            let failure = session::run(&case).await.err();
            Verdict { name: case.name, file: case.document.source.name.clone(), took: started.elapsed(), failure }
        })
        .buffer_unordered(args.jobs.get())
        .take_until(stop_signal()?);
    let mut verdicts = vec![];
    while let Some(verdict) = runs.next().await {
        let word = if verdict.failure.is_none() { paint(GREEN, "ok    ") } else { paint(RED.bold(), "FAILED") };
        output::styled(&format!(
            "{word} {} ({:.1?})\n{}",
            plain(&verdict.name),
            verdict.took,
            verdict.failure.as_deref().unwrap_or_default()
        ))?;
        verdicts.push(verdict);
    }
    if runs.take_result().is_some() {
        return Err("interrupted".into());
    }
    if let Some(path) = &args.junit {
        std::fs::write(path, junit::report(&verdicts)?)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    let failed = verdicts.iter().filter(|verdict| verdict.failure.is_some()).count();
    output::styled(&format!("{} passed, {failed} failed\n", verdicts.len() - failed))?;
    exit_code(failed == 0)
}

fn cases(rules: &Rules, args: &Args) -> Result<Vec<Case>, Error> {
    let documents = || rules.files.with_role(Role::Test);
    let (scenarios, diagnostics): (Vec<_>, Vec<_>) = documents().map(|it| scenario::read(it, rules)).unzip();
    rules::accept(&diagnostics.concat())?;
    let (seed, mut cases) = (args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), vec![]);
    for (document, scenario) in documents().zip(scenarios).filter_map(|(document, it)| Some((document, it?))) {
        let versions = || scenario.in_files.iter().chain(scenario.edited.iter().flatten().flatten());
        let is_used = |crd: &Document| {
            versions().flat_map(|version| version.program.required_kinds()).any(|name| {
                crd.value["spec"]["group"] == name.id.group && crd.value["spec"]["names"]["kind"] == name.id.kind
            })
        };
        let crds: Vec<_> = rules
            .files
            .with_role(Role::Crd)
            .filter(|crd| scenario::is_under(crd, &scenario.home) || is_used(crd))
            .map(|crd| (*crd.value).clone())
            .collect();
        let name = format!("{}/{}", scenario.in_files.first().map_or("", |it| &it.program.name), document.name());
        if args.filter.as_ref().is_some_and(|filter| !name.contains(filter)) {
            continue;
        }
        let mut needs = Needs::default();
        versions().for_each(|version| needs.add(&version.program, &version.catalog));
        let role = args.rbac.then(|| needs.engine.rules());
        for chaos in [None].into_iter().chain(args.chaos.then_some(Some(seed))) {
            let name = chaos.map_or_else(|| name.clone(), |seed| format!("{name} --chaos --seed {seed}"));
            cases.push(Case {
                name,
                document: document.clone(),
                scenario: scenario.clone(),
                crds: crds.clone(),
                chaos,
                role: role.clone(),
            });
        }
    }
    if cases.is_empty() {
        return Err(
            "no test found: a test is a document with `kind: Test` beside a definition, as `evenkeel init` shows"
                .into(),
        );
    }
    Ok(cases)
}
