//! The definitions that a test gives its engine, and how they stand there.

use std::{fmt::Debug, sync::Arc};

use serde_json::json;
use tokio::sync::watch;

use super::matching::project;
use crate::{
    cli::output::plain,
    definition::TestStanding,
    engine::{
        Shared,
        source::{self, Source, Written},
        standing::Standing,
    },
    model::{FieldPath, ShortDigest},
    plan::{Class, Problem, Reason},
    program::{
        Program,
        scenario::{self, Scenario, Version},
    },
};

pub struct Definitions<'a> {
    scenario: &'a Scenario,
    current: &'a [Version],
    /// Whether a step has changed what the engine started with.
    is_edited: bool,
    given: watch::Sender<source::Definitions>,
}

/// What a `Reconciler`'s status would say of the version that it now has.
struct Status {
    problem: Option<Problem>,
    standing: Standing,
}

impl<'a> Definitions<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let current = scenario.edited.first().and_then(Option::as_deref).unwrap_or(&scenario.in_files);
        let this = Self { scenario, current, is_edited: false, given: watch::Sender::default() };
        this.give();
        this
    }

    pub fn programs(&self) -> impl Iterator<Item = &'a Arc<Program>> + use<'a> {
        self.current.iter().map(|version| &version.program)
    }

    pub fn source(&self) -> Source {
        Source::Given(self.given.subscribe())
    }

    /// An approval and the last good version outlast an edit, as they do on a `Reconciler`.
    fn give(&self) {
        self.given.send_modify(|given| {
            let mut earlier = std::mem::take(given);
            for Version { spec, program, .. } in self.current {
                let (spec, rest) = (spec.clone(), earlier.remove(&program.name).unwrap_or_default());
                given.insert(program.name.clone(), Written { spec, program: Some(program.clone()), ..rest });
            }
        });
    }

    /// Makes this step's edits, and returns whether there were any. Those of the first step are made already.
    pub fn edit(&mut self, step: usize) -> bool {
        let Some(edited) = self.scenario.edited[step].as_deref().filter(|_| step > 0) else { return false };
        (self.current, self.is_edited) = (edited, true);
        self.give();
        true
    }

    /// For the next engine, which would otherwise have nothing to run in the place of an edit that is held back.
    pub fn remember_last_good(&self, engine: &Shared) {
        let reports = engine.reports.borrow().clone().unwrap_or_default();
        self.given.send_modify(|given| {
            for (name, written) in given {
                written.last_good = reports.get(name).and_then(|report| report.as_ref()?.last_good.clone());
            }
        });
    }

    /// One that waits for a CRD counts as started, since a step may bring the CRD. An edit may be meant to fail.
    pub fn failure_to_start(&self, engine: &Shared) -> Option<String> {
        // No step can grant a right.
        let is_lasting = |problem: &Problem| problem.class == Class::Stalled || problem.reason == Reason::Forbidden;
        engine.reports.borrow().iter().flatten().filter(|_| !self.is_edited).find_map(|(name, report)| {
            let problem = report.as_ref()?.state.as_ref().err().filter(|problem| is_lasting(problem))?;
            Some(plain(format!("{name}: {}", problem.message)))
        })
    }

    /// Names an edit that the engine has not answered yet.
    pub fn unheeded(&self, engine: &Shared) -> Option<String> {
        let late = self.programs().find(|program| self.is_edited && status(engine, program).is_none())?;
        Some(not_taken_up(late))
    }

    /// Every hash that waits, by the name of its definition.
    pub fn pending(&self, engine: &Shared) -> Result<Vec<(String, ShortDigest)>, String> {
        let pending = self.programs().filter_map(|program| {
            let hash = status(engine, program)?.standing.pending_approval?.parse().ok()?;
            Some((program.name.clone(), hash))
        });
        Some(Vec::from_iter(pending))
            .filter(|all| !all.is_empty())
            .ok_or_else(|| "nothing waits for an approval".into())
    }

    pub fn approve(&self, pending: Vec<(String, ShortDigest)>) {
        self.given.send_modify(|given| {
            for (name, hash) in pending {
                given.entry(name).and_modify(|written| written.approval = Some(hash));
            }
        });
    }

    /// Why definitions are not Ready.
    pub fn problems(&self, engine: &Shared) -> Vec<String> {
        let problems = self.programs().filter_map(|program| Some((&program.name, status(engine, program)?.problem?)));
        problems.map(|(name, problem)| format!("{name}: {}: {}", problem.reason, problem.message)).collect()
    }

    /// The first expectation that does not hold. Every step expects that its edits have been taken up.
    pub fn mismatch(&self, engine: &Shared, expected: &[TestStanding]) -> Option<String> {
        self.unheeded(engine).or_else(|| {
            expected.iter().find_map(|wanted| {
                let name = wanted.definition.as_deref();
                let position = scenario::position(&self.scenario.in_files, name, &FieldPath::default()).ok()?;
                let program = &self.current[position].program;
                let Some(status) = status(engine, program) else { return Some(not_taken_up(program)) };
                Some(plain(format!("the definition {} differs: {}", program.name, difference(wanted, status)?)))
            })
        })
    }
}

fn not_taken_up(program: &Program) -> String {
    plain(format!("the engine has not taken up this version of {}", program.name))
}

/// `None` until the engine has got to this version.
fn status(engine: &Shared, program: &Program) -> Option<Status> {
    let report = engine.reports.borrow().as_ref()?.get(&program.name)?.clone()?;
    let outlook = engine.outlooks.borrow().get(&program.name).cloned().unwrap_or_default();
    // While a version cannot run, the outlook is that of its stand-in.
    if report.digest != program.digest || report.state.is_ok() && outlook.digest != program.digest {
        return None;
    }
    let mut standing = outlook.standing;
    standing.pending_approval = report.pending.map(|pending| pending.hash.to_string()).or(standing.pending_approval);
    Some(Status { problem: report.state.err().or(outlook.problem), standing })
}

fn difference(wanted: &TestStanding, Status { problem, standing }: Status) -> Option<String> {
    fn compare<T: PartialEq + Debug>(key: &str, wanted: Option<T>, found: Option<T>) -> Option<String> {
        let wanted = wanted.filter(|wanted| Some(wanted) != found.as_ref())?;
        let found = found.map_or_else(|| "none".to_owned(), |found| format!("{found:?}"));
        Some(format!("expected `{key}` to be {wanted:?}, found {found}"))
    }
    let rollout = standing.rollout.as_ref();
    let differences = [
        compare("ready", wanted.ready, Some(problem.is_none())),
        compare("reason", wanted.reason.clone(), problem.map(|problem| problem.reason.to_string())),
        compare("rollout", wanted.rollout, rollout.map(|rollout| rollout.phase)),
        compare("moved", wanted.moved, rollout.map(|rollout| rollout.moved)),
        compare("brakeTripped", wanted.brake_tripped, Some(standing.brake.is_some())),
        compare("awaitsApproval", wanted.awaits_approval, Some(standing.pending_approval.is_some())),
        wanted.result.as_ref().and_then(|expected| {
            let expected = json!(expected);
            let found = project(&expected, &json!(standing.result), "");
            (found != expected).then(|| format!("expected `result` to have {expected}, found {found}"))
        }),
    ];
    Some(Vec::from_iter(differences.into_iter().flatten()).join("; ")).filter(|text| !text.is_empty())
}
