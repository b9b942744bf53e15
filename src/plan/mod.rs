//! Decides what to do about one parent. Pure: no client, no clock and no `async`.
//!
//! A plan holds the writes that can be sent now. Its caller sends them and plans again with the answers, until a plan
//! has none left. Status comes last, so it is written once.

mod action;
mod children;
mod conditions;
mod context;
mod converge;
mod draft;
mod drift;
mod fields;
mod hash;
mod history;
mod ignore;
mod inputs;
mod marker;
mod memory;
pub mod offline;
mod outcome;
mod patch;
mod prune;
mod render;
mod secrets;
pub mod standalone;
mod status;
mod teardown;
mod wanted;
mod world;

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub use action::{Action, Identity, Op};
pub use fields::withdrawn_by;
pub use history::History;
pub use marker::Marker;
pub use outcome::{ChildReport, ChildState, Class, Plan, Problem, list};
#[cfg(feature = "sandbox")]
pub use render::fold_string_data;
pub use secrets::mask_secret;
pub use teardown::{release_child, release_parent};
pub use world::{Clock, Look, Query, World};

use self::{context::Context, history::Verdict, memory::Memory};
use crate::{
    model::{Kind, Object, ObjectRef, names},
    program::Program,
    template::{Fault, Run, Scope},
};

/// One parent under one definition.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub program: &'a Program,
    pub kind: &'a Arc<Kind>,
    pub reference: &'a ObjectRef,
    /// `None` if it no longer exists.
    pub parent: Option<&'a Object>,
}

/// The steps of templates that take a few milliseconds.
const SHORT_WORK: u64 = 20_000;

pub fn plan(subject: Subject<'_>, world: &dyn World, history: &mut History, clock: Clock) -> Plan {
    plan_within(Run::new(clock.now), subject, world, history, clock)
}

/// Gives up early on a plan whose templates take long, and then leaves the history as it was.
pub fn plan_if_short(subject: Subject<'_>, world: &dyn World, history: &mut History, clock: Clock) -> Option<Plan> {
    let (run, mut changed) = (Run::with_limit(clock.now, SHORT_WORK), history.clone());
    let plan = plan_within(run.clone(), subject, world, &mut changed, clock);
    (!run.is_spent()).then(|| {
        *history = changed;
        plan
    })
}

fn plan_within(run: Arc<Run>, subject: Subject<'_>, world: &dyn World, history: &mut History, clock: Clock) -> Plan {
    let Subject { program, parent, .. } = subject;
    let stand_in = Object::from(serde_json::Value::Null);
    let context = Context::new(subject, parent.unwrap_or(&stand_in), world, clock, run, !history.timed_out);
    let selection = match (parent.filter(|parent| program.selects(parent)), &program.parent.when) {
        (Some(_), Some(when)) => when.test(&context.scope()),
        (selected, _) => Ok(selected.is_some()),
    };
    let is_selected = selection.as_ref().map_or_else(|fault| !fault.is_missing(), |selected| *selected);
    if selection != Ok(false) && (program.suspend || context.parent.annotation(names::PAUSED) == Some("true")) {
        return Plan { paused: true, is_selected, ..Plan::default() };
    }
    let mut planner = Planner::new(&context, history);
    match selection {
        Ok(false) => planner.let_go(),
        _ if context.parent.is_terminating() => planner.tear_down(),
        Ok(true) => planner.reconcile(),
        // In doubt, it is neither reconciled nor released.
        Err(Fault::Missing { .. }) => {}
        Err(fault) => planner.plan.warnings.push(fault.to_string()),
    }
    Plan { is_selected, ..planner.finish() }
}

struct Planner<'a> {
    cx: &'a Context<'a>,
    history: &'a mut History,
    plan: Plan,
    /// What the parent's annotation holds, and what it should hold.
    remembered: Memory,
    memory: Memory,
    needs_finalizer: bool,
    /// By child id, for the entries planned so far.
    entries: HashMap<&'a str, children::Progress>,
    /// The objects that are wanted, or that may be, with the child id that claims each.
    kept: HashMap<ObjectRef, &'a str>,
    /// The `Patch` targets and managers that are wanted.
    patches: BTreeSet<(ObjectRef, String)>,
    /// The `Once` children that must keep their finalizer.
    unrecorded: BTreeSet<ObjectRef>,
    /// Why an object of the entry that is being planned could not be read.
    unreadable: Option<Fault>,
    touched: BTreeSet<ObjectRef>,
    /// A precondition fails, so children are only looked at.
    held: bool,
}

impl<'a> Planner<'a> {
    fn new(cx: &'a Context<'a>, history: &'a mut History) -> Self {
        let remembered = Memory::read(cx.parent, &cx.program.slug);
        Self {
            cx,
            history,
            plan: Plan::default(),
            memory: remembered.clone(),
            remembered,
            needs_finalizer: cx.program.orders_deletion(),
            entries: HashMap::new(),
            kept: HashMap::new(),
            patches: BTreeSet::new(),
            unrecorded: BTreeSet::new(),
            unreadable: None,
            touched: BTreeSet::new(),
            held: false,
        }
    }

    fn reconcile(&mut self) {
        let scope = self.cx.scope();
        let hold_status = self.check_preconditions(&scope);
        if !self.held && self.expire_parent(&scope) {
            return;
        }
        self.plan_children(false, &scope);
        if !self.held {
            self.prune();
            self.mark_parent();
        }
        if !hold_status {
            self.plan_status(&scope);
        }
    }

    /// Returns whether a failed precondition holds status back too.
    fn check_preconditions(&mut self, scope: &Scope<'a>) -> bool {
        let mut hold_status = false;
        for precondition in &self.cx.program.preconditions {
            let problem = match precondition.require.test(scope) {
                Ok(true) => continue,
                Ok(false) | Err(Fault::Missing { .. }) => {
                    let reason = precondition.reason.text(scope).ok().filter(|reason| crate::model::is_reason(reason));
                    let message = precondition.message.text(scope).unwrap_or_else(|fault| fault.to_string());
                    Problem::new(Class::Blocked, reason.as_deref().unwrap_or("PreconditionFailed"), message)
                }
                Err(fault) => Problem::of_fault("a precondition", &fault, true),
            };
            self.plan.problems.push(problem);
            self.held = true;
            hold_status |= precondition.hold_status;
        }
        hold_status
    }

    /// Returns whether the parent is about to be deleted.
    fn expire_parent(&mut self, scope: &Scope<'a>) -> bool {
        match self.cx.program.parent.delete_when.as_ref().map(|expr| expr.test(scope)) {
            Some(Ok(true)) => {
                let delete = Op::delete(self.cx.parent).only_if_unchanged(self.cx.parent);
                self.submit(self.cx.parent_action(delete)) != Step::Refused
            }
            Some(Err(fault)) if !fault.is_missing() => {
                self.plan.problems.push(Problem::of_fault("parent.deleteWhen", &fault, true));
                false
            }
            _ => false,
        }
    }

    /// Puts the finalizer and the memory on the parent. They go before any write that relies on them.
    fn mark_parent(&mut self) {
        let (parent, slug) = (self.cx.parent, &self.cx.program.slug);
        let mut metadata = serde_json::Map::new();
        if self.needs_finalizer && !parent.has_finalizer(&slug.finalizer()) && !parent.is_terminating() {
            metadata.insert("finalizers".into(), parent.finalizers().chain([slug.finalizer().as_str()]).collect());
        }
        if self.memory != self.remembered {
            metadata.insert("annotations".into(), serde_json::json!({slug.memory_annotation(): self.memory.text()}));
        }
        if !metadata.is_empty() {
            let others = std::mem::take(&mut self.plan.actions);
            self.touched.clear();
            if self.submit(self.cx.parent_action(Op::amend(parent, metadata))) == Step::Done {
                self.plan.actions = others;
            }
        }
    }

    /// Adds the action, unless the history of this parent speaks against it.
    fn submit(&mut self, action: Action) -> Step {
        if self.held {
            return Step::Refused;
        }
        match self.history.judge(&action, self.cx.clock.uptime) {
            Verdict::Go => {
                // A second write would carry a resourceVersion that the first is about to end.
                if self.touched.insert(action.object.clone()) {
                    self.plan.actions.push(action);
                }
                Step::Sent
            }
            Verdict::Settled => Step::Done,
            Verdict::Later => {
                self.plan.again = true;
                Step::Sent
            }
            Verdict::Retrying => {
                self.plan.retrying = true;
                Step::Sent
            }
            Verdict::Failed(failure) => {
                self.plan.problems.push(Problem::of_failure(&action, &failure));
                Step::Refused
            }
            Verdict::Slowed => Step::Refused,
        }
    }

    fn finish(mut self) -> Plan {
        let cx = self.cx;
        let mut plan = std::mem::take(&mut self.plan);
        plan.pending = cx.is_pending();
        if plan.pending {
            plan.actions.clear();
        }
        let by_clock = cx.run.next_wake().map(|moment| cx.clock.now.duration_until(moment).unsigned_abs());
        plan.wake = by_clock.into_iter().chain(self.history.next_wake(cx.clock.uptime)).min();
        let texts = plan.problems.iter_mut().map(|problem| &mut problem.message);
        cx.mask(texts.chain(plan.children.iter_mut().map(|child| &mut child.message)).chain(&mut plan.warnings));
        plan
    }
}

/// What became of an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// It is under way, and its outcome is not known yet.
    Sent,
    /// It turned out not to be needed.
    Done,
    Refused,
}
