//! One test on its own control plane, with its own engine.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{Case, account, definitions::Definitions, step::Step};
use crate::{
    cli::{
        Error,
        output::plain,
        sandbox::{self, User},
    },
    cluster::{Connection, Target},
    definition::{Finding, TestStep},
    engine::{Engine, Settings, Shared},
    model::{FieldPath, time},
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
    definitions: Definitions<'a>,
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
    let definitions = Definitions::new(&case.scenario);
    let engine = start_engine(case, &proxy, &definitions, &mut running, Duration::ZERO).await?;
    for program in definitions.programs().filter(|program| program.parent.crd.is_some()) {
        user.wait_for(&program.parent.kind).await?;
    }
    sandbox.start_controllers()?;
    let mut session = Session { case, user: &user, proxy, definitions, engine, running, advanced: Duration::ZERO };
    for (index, step) in case.scenario.test.spec.steps.iter().enumerate() {
        session.step(step, index).await.map_err(|error| {
            let title =
                format!("step {}{}", index + 1, step.name.as_ref().map(|name| format!(", {name}")).unwrap_or_default());
            let place = case.document.locate(Finding::error(&FieldPath::keys(&["spec", "steps"]).join(index), title));
            format!("{}\n{error}", plain(place))
        })?;
    }
    Ok(())
}

async fn start_engine(
    case: &Case,
    proxy: &Proxy,
    definitions: &Definitions<'_>,
    running: &mut JoinSet<()>,
    advanced: Duration,
) -> Result<Arc<Shared>, Error> {
    let mut settings = Settings { register: Some(account::REGISTER.to_owned()), ..Settings::default() };
    settings.reconcile_timeout = case.chaos.map_or(settings.reconcile_timeout, |_| SHORT_PASS);
    let engine = Engine::new(connect(proxy.kubeconfig.clone()).await?, settings);
    let (shared, source) = (engine.shared.clone(), definitions.source());
    shared.set_clock_ahead(advanced);
    // These settings leave it nothing to fail on.
    running.spawn(async { _ = engine.run(source, std::future::pending()).await });
    let mut reports = shared.reports.subscribe();
    tokio::time::timeout(DEFAULT_TIMEOUT, reports.wait_for(Shared::all_reported))
        .await
        .map_err(|_| "the definitions did not start")??;
    definitions.failure_to_start(&shared).map_or(Ok(shared), |why| Err(why.into()))
}

impl Session<'_> {
    async fn step(&mut self, written: &TestStep, index: usize) -> Result<(), Error> {
        let step = Step::begin(self.user, written).await?;
        if written.restart {
            self.running.shutdown().await;
            self.definitions.remember_last_good(&self.engine);
        } else if let Some(seed) = self.case.chaos {
            self.proxy.unleash_chaos(seed.wrapping_mul(1000).wrapping_add(index as u64));
        }
        if self.definitions.edit(index) && !written.restart && step.has_writes() {
            // The writes may need the new version's CRD.
            self.wait_until(|| self.definitions.unheeded(&self.engine).map_or(Ok(()), Err)).await?;
        }
        step.act().await?;
        if let Some(by) = &written.advance {
            self.advanced = self.advanced.saturating_add(time::parse_duration(by)?);
            self.engine.set_clock_ahead(self.advanced);
        }
        if written.restart {
            self.engine =
                start_engine(self.case, &self.proxy, &self.definitions, &mut self.running, self.advanced).await?;
        }
        if written.approve {
            let pending = self.wait_until(|| self.definitions.pending(&self.engine)).await?;
            self.definitions.approve(pending);
        }
        self.wait_for(&step, written).await
    }

    fn timeout(&self) -> Result<Duration, Error> {
        Ok(self.case.scenario.test.spec.timeout.as_deref().map_or(Ok(DEFAULT_TIMEOUT), time::parse_duration)?)
    }

    /// The error of `look` says what is still lacking.
    async fn wait_until<T>(&self, look: impl Fn() -> Result<T, String>) -> Result<T, Error> {
        let (started, timeout) = (Instant::now(), self.timeout()?);
        let storm = self.case.chaos.map_or(Duration::ZERO, |_| STORM);
        loop {
            match look() {
                Ok(found) => return Ok(found),
                Err(lack) if started.elapsed() > storm + timeout => return Err((lack + &self.troubles()).into()),
                Err(_) if started.elapsed() > storm => self.proxy.heal(),
                Err(_) => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// What the engine says is wrong, as lines to add to a failure.
    fn troubles(&self) -> String {
        let of_parents = Vec::from_iter(self.engine.activity.lock().troubles.values().take(5).cloned());
        let all = self.definitions.problems(&self.engine).into_iter().chain(of_parents);
        all.map(|trouble| format!("\n{}", plain(trouble))).collect()
    }

    /// Until the expectations hold and the engine is quiet.
    async fn wait_for(&self, step: &Step<'_>, written: &TestStep) -> Result<(), Error> {
        let timeout = self.timeout()?;
        let (mut started, mut quiet_since, mut writes) = (Instant::now(), Instant::now(), 0);
        let mut storming = self.case.chaos.is_some();
        let restless = |why: &str| Err(plain(format!("the operator does not go quiet: {why}")).into());
        loop {
            sleep(LOOK_EVERY).await;
            let mismatch = match self.definitions.mismatch(&self.engine, &written.expect_definition) {
                None => step.mismatch().await?,
                found => found,
            };
            let activity = self.engine.activity.lock().clone();
            if let Some(contest) = activity.contested.values().next().filter(|_| !step.expects_contest()) {
                return restless(contest);
            }
            // Quiet counts from when the expectations began to hold, so that they must last.
            let has_written = std::mem::replace(&mut writes, activity.writes) != activity.writes;
            if has_written
                || activity.busy
                || !activity.undecided.is_empty()
                || self.engine.is_reconnecting()
                || mismatch.is_some()
            {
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
                Some(mismatch) => return Err((mismatch + &self.troubles()).into()),
                None if started.elapsed() < timeout + 2 * QUIET => {}
                None if !activity.undecided.is_empty() => {
                    return Err(format!("a rollout or a brake comes to no decision{}", self.troubles()).into());
                }
                None => return restless(&format!("its last write was {}", activity.last_write)),
            }
        }
    }
}
