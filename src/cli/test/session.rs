//! One test on its own control plane, with its own engine.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{Case, account, step::Step};
use crate::{
    cli::{
        Error,
        output::plain,
        sandbox::{self, User},
    },
    cluster::{Connection, Target},
    definition::{Finding, TestStep},
    engine::{Engine, Settings, Shared, source::Source},
    model::{FieldPath, time},
    plan::{Class, Problem, Reason},
    sandbox::faults::Proxy,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the engine must be idle to count as quiet. Longer than a watch event takes to arrive.
const QUIET: Duration = Duration::from_millis(700);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Under chaos a step's faults end after this, so that its expectations can be met in bounded time.
const STORM: Duration = Duration::from_secs(3);
/// Under chaos, so that a hanging request ends soon.
const SHORT_PASS: Duration = Duration::from_secs(4);

struct Session<'a> {
    case: &'a Case,
    user: &'a User,
    proxy: Proxy,
    engine: Arc<Shared>,
    running: JoinSet<()>,
    /// How far the clock has been moved.
    advanced: Duration,
}

/// The error is the text to show.
pub async fn run(case: &Case) -> Result<(), String> {
    attempt(case).await.map_err(|error| error.to_string().lines().map(|line| format!("    {line}\n")).collect())
}

async fn connect(kubeconfig: PathBuf) -> Result<Connection, Error> {
    Ok(Connection::open(&Target { kubeconfig: Some(kubeconfig), ..Target::default() }).await?)
}

async fn attempt(case: &Case) -> Result<(), Error> {
    let sandbox = sandbox::start().await?;
    let (proxy, user) = (Proxy::start(&sandbox).await?, User::new(connect(sandbox.kubeconfig()).await?));
    for crd in &case.crds {
        user.apply(crd, "test").await?;
    }
    if let Some(rules) = &case.role {
        std::fs::write(
            &proxy.kubeconfig,
            sandbox.kubeconfig_for(&proxy.url, &account::with_rights(&user, rules).await?),
        )?;
    }
    let mut running = JoinSet::new();
    let engine = start_engine(case, &proxy, &mut running, Duration::ZERO).await?;
    for program in case.programs.iter().filter(|program| program.parent.crd.is_some()) {
        user.wait_for(&program.parent.kind).await?;
    }
    sandbox.start_controllers()?;
    let mut session = Session { case, user: &user, proxy, engine, running, advanced: Duration::ZERO };
    for (index, step) in case.test.spec.steps.iter().enumerate() {
        session.step(step, index).await.map_err(|error| {
            let title =
                format!("step {}{}", index + 1, step.name.as_ref().map(|name| format!(", {name}")).unwrap_or_default());
            let place = case.document.locate(Finding::error(&FieldPath::keys(&["spec", "steps"]).join(index), title));
            format!("{}\n{error}", plain(place))
        })?;
    }
    Ok(())
}

/// A definition that waits for a CRD counts as started: a step may bring the CRD.
async fn start_engine(
    case: &Case,
    proxy: &Proxy,
    running: &mut JoinSet<()>,
    advanced: Duration,
) -> Result<Arc<Shared>, Error> {
    let mut settings = Settings::default();
    settings.reconcile_timeout = case.chaos.map_or(settings.reconcile_timeout, |_| SHORT_PASS);
    let engine = Engine::new(connect(proxy.kubeconfig.clone()).await?, settings);
    let (shared, source) = (engine.shared.clone(), Source::Fixed(case.programs.clone()));
    shared.set_clock_ahead(advanced);
    // These settings leave it nothing to fail on.
    running.spawn(async { _ = engine.run(source, std::future::pending()).await });
    let mut reports = shared.reports.subscribe();
    tokio::time::timeout(DEFAULT_TIMEOUT, reports.wait_for(Shared::all_reported))
        .await
        .map_err(|_| "the definitions did not start")??;
    for (name, report) in reports.borrow().clone().into_iter().flatten() {
        // No step can grant a right.
        let is_lasting = |problem: &Problem| problem.class == Class::Stalled || problem.reason == Reason::Forbidden;
        if let Some(problem) = report.and_then(|report| report.state.err()).filter(is_lasting) {
            return Err(plain(format!("{name}: {}", problem.message)).into());
        }
    }
    Ok(shared)
}

impl Session<'_> {
    async fn step(&mut self, written: &TestStep, index: usize) -> Result<(), Error> {
        let step = Step::begin(self.user, written).await?;
        if written.restart {
            self.running.shutdown().await;
        } else if let Some(seed) = self.case.chaos {
            self.proxy.unleash_chaos(seed.wrapping_mul(1000).wrapping_add(index as u64));
        }
        step.act().await?;
        if let Some(by) = &written.advance {
            self.advanced = self.advanced.saturating_add(time::parse_duration(by)?);
            self.engine.set_clock_ahead(self.advanced);
        }
        if written.restart {
            self.engine = start_engine(self.case, &self.proxy, &mut self.running, self.advanced).await?;
        }
        self.wait_for(&step).await
    }

    /// Until the expectations hold and the engine is quiet.
    async fn wait_for(&self, step: &Step<'_>) -> Result<(), Error> {
        let timeout = self.case.test.spec.timeout.as_deref().map_or(Ok(DEFAULT_TIMEOUT), time::parse_duration)?;
        let (mut started, mut quiet_since, mut writes) = (Instant::now(), Instant::now(), 0);
        let mut storming = self.case.chaos.is_some();
        let restless = |why: &str| Err(plain(format!("the operator does not go quiet: {why}")).into());
        loop {
            sleep(LOOK_EVERY).await;
            let (mismatch, activity) = (step.mismatch().await?, self.engine.activity.lock().clone());
            if let Some(contest) = activity.contested.values().next().filter(|_| !step.expects_contest()) {
                return restless(contest);
            }
            // Quiet counts from when the expectations began to hold, so that they must last.
            let has_written = std::mem::replace(&mut writes, activity.writes) != activity.writes;
            if has_written || activity.busy || self.engine.is_reconnecting() || mismatch.is_some() {
                quiet_since = Instant::now();
            }
            let is_done = quiet_since.elapsed() >= QUIET;
            if storming && (is_done || started.elapsed() > STORM) {
                self.proxy.heal();
                (storming, started, quiet_since) = (false, Instant::now(), Instant::now());
                continue;
            }
            match mismatch {
                _ if is_done => return Ok(()),
                _ if started.elapsed() < timeout => {}
                Some(mismatch) => {
                    let troubles = activity.troubles.values().take(5).map(|trouble| format!("\n{}", plain(trouble)));
                    return Err((mismatch + &troubles.collect::<String>()).into());
                }
                None if started.elapsed() < timeout + 2 * QUIET => {}
                None => return restless(&format!("its last write was {}", activity.last_write)),
            }
        }
    }
}
