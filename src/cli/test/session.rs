//! One test on its own control plane, with its own engine.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Case, matching::project};
use crate::{
    cli::{
        Error,
        output::{self, plain},
        sandbox::{self, User},
    },
    cluster::{Connection, Target, Write},
    definition::{Finding, TestObject, TestStep},
    engine::{Engine, Settings, Shared, source::Source},
    model::{FieldPath, Object, items, time},
    plan::{Class, mask_secret},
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
    user: User,
    proxy: Proxy,
    engine: Arc<Shared>,
    timeout: Duration,
}

/// The error is the text to show.
pub async fn run(case: &Case) -> Result<(), String> {
    let indent = |text: String| text.lines().map(|line| format!("    {line}\n")).collect::<String>();
    attempt(case).await.map_err(|error| indent(error.to_string()))
}

async fn attempt(case: &Case) -> Result<(), Error> {
    let sandbox = sandbox::start().await?;
    let proxy = Proxy::start(&sandbox).await?;
    let connect =
        async |kubeconfig| Connection::open(&Target { kubeconfig: Some(kubeconfig), ..Target::default() }).await;
    let user = User::new(connect(sandbox.kubeconfig()).await?);
    for crd in &case.crds {
        user.apply(crd, "test").await?;
    }
    let usual = Settings::default();
    let settings = Settings {
        reconcile_timeout: if case.chaos.is_some() { SHORT_PASS } else { usual.reconcile_timeout },
        ..usual
    };
    let engine = Engine::new(connect(proxy.kubeconfig.clone()).await?, settings);
    let timeout = case.test.spec.timeout.as_deref().map_or(Ok(DEFAULT_TIMEOUT), time::parse_duration)?;
    let session = Session { case, user, proxy, engine: engine.shared.clone(), timeout };
    let steps = async {
        session.wait_for_definitions().await?;
        sandbox.start_controllers()?;
        for (index, step) in case.test.spec.steps.iter().enumerate() {
            session.step(step, index).await.map_err(|error| {
                let title = format!(
                    "step {}{}",
                    index + 1,
                    step.name.as_ref().map(|name| format!(", {name}")).unwrap_or_default()
                );
                format!(
                    "{}\n{error}",
                    plain(
                        case.document.locate(Finding::error(&FieldPath::keys(&["spec", "steps"]).join(index), title))
                    )
                )
            })?;
        }
        Ok(())
    };
    tokio::select! {
        outcome = steps => outcome,
        outcome = engine.run(Source::Fixed(case.programs.clone()), std::future::pending()) => Ok(outcome?),
    }
}

impl Session<'_> {
    /// One that waits for a CRD counts as started: a step may bring the CRD.
    async fn wait_for_definitions(&self) -> Result<(), Error> {
        let mut reports = self.engine.reports.subscribe();
        let all_in =
            reports.wait_for(|reports| reports.as_ref().is_some_and(|reports| reports.values().all(Option::is_some)));
        let reports =
            tokio::time::timeout(DEFAULT_TIMEOUT, all_in).await.map_err(|_| "the definitions did not start")??.clone();
        for (name, report) in reports.into_iter().flatten() {
            if let Some(problem) =
                report.and_then(|report| report.state.err()).filter(|problem| problem.class == Class::Stalled)
            {
                return Err(plain(format!("{name}: {}", problem.message)).into());
            }
        }
        for program in self.case.programs.iter().filter(|program| program.parent.crd.is_some()) {
            self.user.wait_for(&program.parent.kind).await?;
        }
        Ok(())
    }

    async fn step(&self, step: &TestStep, index: usize) -> Result<(), Error> {
        self.case.chaos.inspect(|seed| self.proxy.unleash_chaos(seed.wrapping_mul(1000).wrapping_add(index as u64)));
        self.act(step).await?;
        let (mut started, mut quiet_since, mut writes) = (Instant::now(), Instant::now(), 0);
        let mut storming = self.case.chaos.is_some();
        loop {
            sleep(LOOK_EVERY).await;
            let activity = self.engine.activity.lock().clone();
            // A definition that reports a fight on purpose can be tested for it.
            if let Some(contest) = activity.contested.values().next().filter(|_| !expects_contest(step)) {
                return Err(plain(format!("the operator does not go quiet: {contest}")).into());
            }
            if std::mem::replace(&mut writes, activity.writes) != activity.writes || activity.busy {
                quiet_since = Instant::now();
            }
            let mismatch = self.mismatch(step).await?;
            let is_quiet = quiet_since.elapsed() >= QUIET;
            if storming && (started.elapsed() > STORM || is_quiet && mismatch.is_none()) {
                self.proxy.heal();
                (storming, started, quiet_since) = (false, Instant::now(), Instant::now());
                continue;
            }
            match mismatch {
                None if is_quiet => return Ok(()),
                _ if started.elapsed() < self.timeout => {}
                Some(mismatch) => {
                    let troubles: String =
                        activity.troubles.values().take(5).map(|trouble| format!("\n{}", plain(trouble))).collect();
                    return Err((mismatch + &troubles).into());
                }
                None => {
                    return Err(plain(format!(
                        "the operator does not go quiet; its last write: {}",
                        activity.last_write
                    ))
                    .into());
                }
            }
        }
    }

    async fn act(&self, step: &TestStep) -> Result<(), Error> {
        let (user, manager) = (&self.user, step.manager.as_deref().unwrap_or("test"));
        for object in &step.apply {
            user.apply(&json!(object), manager).await?;
        }
        for object in step.patch.iter().map(|object| json!(object)) {
            user.write(&object, manager, Write::Patch(&object)).await?;
        }
        for object in step.patch_status.iter().map(|object| json!(object)) {
            user.write(&object, manager, Write::PatchStatus(&object)).await?;
        }
        for object in &step.delete {
            if self.find(object).await?.is_none() {
                return Err(plain(format!(
                    "cannot delete {} {}: it does not exist",
                    object.kind, object.metadata.name
                ))
                .into());
            }
            user.write(&json!(object), manager, Write::Delete { uid: None, resource_version: None, foreground: false })
                .await?;
        }
        step.advance.as_deref().map(time::parse_duration).transpose()?.inspect(|by| self.engine.advance_clock(*by));
        Ok(())
    }

    async fn find(&self, wanted: &TestObject) -> Result<Option<Object>, Error> {
        let wanted = Object::from(json!(wanted));
        // A kind that is not served is more often a typo than a proof of absence.
        let kind = self.user.wait_for(&wanted.kind_name()).await?;
        Ok(self.user.connection.api.get(&kind, &self.user.reference(&kind, &wanted)).await?)
    }

    /// The first expectation that does not hold.
    async fn mismatch(&self, step: &TestStep) -> Result<Option<String>, Error> {
        for wanted in &step.expect {
            let Some(live) = self.find(wanted).await? else {
                return Ok(Some(plain(format!("{} {} does not exist", wanted.kind, wanted.metadata.name))));
            };
            let mut expected = json!(wanted);
            crate::plan::fold_string_data(&mut expected).map_err(|fault| fault.to_string())?;
            let mut found = project(&expected, &live, "");
            if found != expected {
                let unmasked = expected.clone();
                mask_secret(&mut expected, &found, "expected");
                mask_secret(&mut found, &unmasked, "found");
                let diff = output::unified_diff(&output::object_yaml(&expected), &output::object_yaml(&found));
                return Ok(Some(format!(
                    "{} differs (- expected, + found)\n{}",
                    plain(live.reference()),
                    diff.trim_end()
                )));
            }
        }
        for unwanted in &step.expect_absent {
            if let Some(live) = self.find(unwanted).await? {
                return Ok(Some(plain(format!("{} still exists", live.reference()))));
            }
        }
        Ok(None)
    }
}

fn expects_contest(step: &TestStep) -> bool {
    let conditions = step
        .expect
        .iter()
        .flat_map(|object| object.rest.get("status").map_or(&[][..], |status: &Value| items(&status["conditions"])));
    conditions.into_iter().any(|condition| condition["type"] == "Contested")
}
