//! Goes through the child entries: which objects are wanted, and how each is doing.

use std::sync::Arc;

use super::{
    ChildReport, ChildState, Class, Planner, Problem, Step,
    converge::Standing,
    hash::Rule,
    marker, render,
    wanted::{Wanted, Writer},
};
use crate::{
    definition::{OnDelete, Ownership},
    model::{Kind, Object, ObjectRef, condition, kstatus, names},
    program::Child,
    template::{self, Fault, MAX_OBJECTS, Scope},
};

/// How far an entry has come in this plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Every object is ready, or not wanted.
    pub ready: bool,
    pub changing: bool,
    pub blocked: bool,
    pub retired: bool,
    /// It is not known which objects it wants, so none of its objects may go.
    pub in_doubt: bool,
}

enum Intent<'a> {
    Wanted(Box<Wanted<'a>>),
    NotWanted,
    Retired,
}

impl<'a> Planner<'a> {
    pub(super) fn plan_children(&mut self, before_delete: bool, scope: &Scope<'a>) {
        for child in self.cx.program.children.iter().filter(|child| child.before_delete == before_delete) {
            let first = self.plan.children.len();
            let in_doubt = self.plan_entry(child, scope);
            // An object that cannot be read must not look missing to the entries that read this one.
            let unreadable = self.unreadable.take().map(|fault| self.cx.set_planned(&child.id, Err(fault)));
            let in_doubt = in_doubt || unreadable.is_some();
            let reports = &self.plan.children[first..];
            let any = |state: ChildState| reports.iter().any(|report| report.state == state);
            let progress = Progress {
                ready: reports.iter().all(|report| report.state.is_satisfied()),
                changing: any(ChildState::Changing),
                blocked: any(ChildState::Blocked),
                retired: any(ChildState::Retired),
                in_doubt,
            };
            self.entries.insert(&child.id, progress);
            if !in_doubt {
                self.publish(child, first);
            }
        }
        if self.memory != self.remembered && self.entries.values().all(|entry| !entry.in_doubt) {
            self.memory.forget_oldest(|object| self.kept.contains_key(object));
        }
    }

    /// Lets later templates read the entry's rendered objects, and after them those that are on their way out.
    fn publish(&mut self, child: &'a Child, first: usize) {
        let reports = &self.plan.children[first..];
        let mut live: Vec<_> = reports.iter().filter_map(|report| report.live.clone()).collect();
        if child.for_each.is_some() || reports.iter().all(|report| report.object.is_none()) {
            if child.ownership == Ownership::Patch && live.is_empty() {
                return;
            }
            let Ok(owned) = self.cx.owned(&child.kind) else { return };
            let leaving = owned
                .iter()
                .filter(|one| one.marker.child == child.id && !self.kept.contains_key(&one.object.reference()));
            live.extend(leaving.map(|one| one.object.clone()));
        }
        self.cx.set_planned(&child.id, Ok(live));
    }

    pub(super) fn report(&mut self, problem: Problem) {
        // A failed precondition is the one reason that counts.
        if !self.held {
            self.plan.problems.push(problem);
        }
    }

    fn push(&mut self, child: &Child, state: ChildState, message: &str) -> &mut ChildReport {
        let (id, message) = (child.id.clone(), message.to_owned());
        self.plan.children.push_mut(ChildReport {
            id,
            position: child.position,
            object: None,
            desired: None,
            live: None,
            state,
            message,
        })
    }

    fn block(&mut self, child: &Child, problem: Problem) -> &mut ChildReport {
        let message = problem.message.clone();
        self.report(problem);
        self.push(child, ChildState::Blocked, &message)
    }

    fn fault(child: &Child, fault: &Fault) -> Problem {
        Problem::of_fault(&format!("child {}", child.id), fault, child.reads_cluster)
    }

    pub(super) fn cannot_read(&mut self, child: &Child, fault: Fault) -> Problem {
        Self::fault(child, self.unreadable.insert(fault))
    }

    /// Returns whether it is in doubt which objects the entry wants.
    fn plan_entry(&mut self, child: &'a Child, scope: &Scope<'a>) -> bool {
        let prepared = self
            .cx
            .kind(&child.kind)
            .and_then(|kind| kind.map(|kind| Ok((kind, scope.for_each(child.for_each.as_ref())?))).transpose());
        let (kind, items) = match prepared {
            Ok(Some((_, items))) if self.plan.children.len() + items.len() > MAX_OBJECTS => {
                self.block(
                    child,
                    Self::fault(
                        child,
                        &Fault::Invalid(format!("more than the limit of {MAX_OBJECTS} objects for one parent")),
                    ),
                );
                return true;
            }
            Ok(Some(prepared)) => prepared,
            Ok(None) if child.optional => {
                self.push(child, ChildState::NotWanted, &format!("{} is not served", child.kind));
                return true;
            }
            Ok(None) => {
                self.block(
                    child,
                    Problem::new(
                        Class::Blocked,
                        "KindNotServed",
                        format!("child {}: {} is not served", child.id, child.kind),
                    ),
                );
                return true;
            }
            Err(fault) => {
                self.block(child, Self::fault(child, &fault));
                return true;
            }
        };
        let mut in_doubt = false;
        for scope in &items {
            match self.intent(child, &kind, scope) {
                Ok(Intent::Wanted(wanted)) => self.plan_object(&wanted, scope),
                Ok(Intent::NotWanted) => _ = self.push(child, ChildState::NotWanted, "`when` is false"),
                Ok(Intent::Retired) => _ = self.push(child, ChildState::Retired, "`deleteWhen` is true"),
                Err(fault) => in_doubt |= self.leave_as_it_is(child, &kind, &fault, scope),
            }
        }
        in_doubt
    }

    fn intent(&self, child: &'a Child, kind: &Arc<Kind>, scope: &Scope<'a>) -> Result<Intent<'a>, Fault> {
        if child.delete_when.as_ref().map_or(Ok(false), |expr| expr.test(scope))? {
            return Ok(Intent::Retired);
        }
        if !child.when.as_ref().map_or(Ok(true), |expr| expr.test(scope))? {
            return Ok(Intent::NotWanted);
        }
        let (object, body) = render::object(self.cx, child, kind, scope)?;
        let rules = child.ignore.iter().map(|(path, when)| {
            Ok(Rule {
                path,
                conditional: when.is_some(),
                active: when.as_ref().map_or(Ok(true), |when| when.test(scope))?,
            })
        });
        Ok(Intent::Wanted(Box::new(Wanted {
            child,
            kind: kind.clone(),
            object,
            body,
            ignore: rules.collect::<Result<_, Fault>>()?,
        })))
    }

    /// Returns whether the fault leaves the whole entry in doubt, rather than one known object.
    fn leave_as_it_is(&mut self, child: &'a Child, kind: &Arc<Kind>, fault: &Fault, scope: &Scope<'a>) -> bool {
        let object = render::identity(self.cx, child, kind, scope).ok();
        if let Some(object) = &object {
            self.kept.entry(object.clone()).or_insert(&child.id);
        }
        // What has run needs its inputs no more.
        let has_run = object
            .as_ref()
            .is_some_and(|object| child.ownership == Ownership::Once && self.remembered.outcome(object) == Some(true));
        let report = if has_run {
            self.push(child, ChildState::Ready, "it ran once")
        } else {
            self.block(child, Self::fault(child, fault))
        };
        report.object.clone_from(&object);
        let Some(object) = object.filter(|_| child.for_each.is_some() && child.ownership != Ownership::Patch) else {
            return true;
        };
        let live = self.cx.owned(&child.kind).ok().and_then(|owned| {
            let found = owned.binary_search_by(|one| one.place().cmp(&(object.namespace.as_deref(), &object.name)));
            Some(owned[found.ok()?].object.clone())
        });
        self.plan.children.last_mut().into_iter().for_each(|report| report.live.clone_from(&live));
        self.unrecorded.extend((!has_run).then_some(object));
        false
    }

    fn plan_object(&mut self, wanted: &Wanted<'a>, scope: &Scope<'a>) {
        let (child, problems_before) = (wanted.child, self.plan.problems.len());
        let mut report = ChildReport {
            id: child.id.clone(),
            position: child.position,
            object: Some(wanted.object.clone()),
            desired: None,
            live: None,
            state: ChildState::Blocked,
            message: String::new(),
        };
        let step = if child.ownership == Ownership::Patch {
            self.patch(wanted, &mut report)
        } else {
            self.own(wanted, &mut report, scope)
        };
        match step {
            Ok(Step::Done) => (report.state, report.message) = self.readiness(wanted, report.live.as_ref(), scope),
            Ok(Step::Sent) => report.state = ChildState::Changing,
            Ok(Step::Refused) => {
                report.message =
                    self.plan.problems.get(problems_before).map(|problem| problem.message.clone()).unwrap_or_default()
            }
            Err(problem) => {
                report.message.clone_from(&problem.message);
                self.report(problem);
            }
        }
        report.desired.get_or_insert_with(|| wanted.body.clone());
        self.plan.children.push(report);
    }

    fn own(&mut self, wanted: &Wanted<'a>, report: &mut ChildReport, scope: &Scope<'a>) -> Result<Step, Problem> {
        let (cx, child, object) = (self.cx, wanted.child, &wanted.object);
        if let Some(other) = self.kept.insert(object.clone(), &child.id) {
            return Err(Problem::new(
                Class::Stalled,
                "RenderError",
                format!("child {}: {object} is rendered twice, first by {other}", child.id),
            ));
        }
        self.needs_finalizer |= child.on_delete == OnDelete::Delete && !cx.can_refer_to_parent(object);
        let stamp = |body: &mut serde_json::Value| marker::stamp(cx, child, object, body);
        let writer = Writer { manager: &cx.manager, hash_annotation: names::HASH, stamp: &stamp };
        let outcome = self.remembered.outcome(object).filter(|_| child.ownership == Ownership::Once);
        self.unrecorded.extend((child.ownership == Ownership::Once && outcome.is_none()).then(|| object.clone()));

        let (action, desired) = match self.look_for(wanted).map_err(|fault| self.cannot_read(child, fault))? {
            None if outcome.is_some() => return Ok(Step::Done),
            None => {
                let (action, desired) = self.creation(wanted, &writer);
                (Ok(Some(action)), desired)
            }
            Some(live) => {
                let standing = self.standing(wanted, &live)?;
                report.live = Some(live.clone()).filter(|_| matches!(standing, Standing::Ours));
                if child.ownership == Ownership::Once
                    && report.live.is_some()
                    && self.record_outcome(wanted, &live, scope)
                {
                    return Ok(Step::Done);
                }
                if live.is_terminating() {
                    return Err(Problem::waiting(format!(
                        "{object} is being deleted, and is made again once it is gone"
                    )));
                }
                self.correction(wanted, &live, &standing, &writer)
            }
        };
        report.desired = Some(desired);
        Ok(action?.map_or(Step::Done, |action| self.submit_when_free(child, action)))
    }

    /// Remembers how a `Once` child ended. Returns whether it is on its way out.
    fn record_outcome(&mut self, wanted: &Wanted<'a>, live: &Object, scope: &Scope<'a>) -> bool {
        let ready = self.judge(wanted.child, &wanted.object, live, scope).0 == ChildState::Ready;
        if ready || live.is_terminating() && self.memory.outcome(&wanted.object).is_none() {
            self.memory.record(&wanted.object, ready);
        }
        live.is_terminating()
    }

    fn readiness(&mut self, wanted: &Wanted<'a>, live: Option<&Object>, scope: &Scope<'a>) -> (ChildState, String) {
        let (child, object) = (wanted.child, &wanted.object);
        match (self.memory.outcome(object).filter(|_| child.ownership == Ownership::Once), live) {
            (Some(true), _) => (ChildState::Ready, "it ran once".into()),
            (Some(false), live) if live.is_none_or(Object::is_terminating) => (
                ChildState::Failed,
                "it was deleted before it became ready, and is made only once for each name".into(),
            ),
            (_, Some(live)) => self.judge(child, object, live, scope),
            (_, None) => (ChildState::NotReady, "it does not exist".into()),
        }
    }

    fn judge(
        &mut self,
        child: &'a Child,
        object: &ObjectRef,
        live: &Object,
        scope: &Scope<'a>,
    ) -> (ChildState, String) {
        if let Some(ready_when) = &child.ready_when {
            return match ready_when.test(&scope.with("self", template::from_object(live))) {
                Ok(true) => (ChildState::Ready, String::new()),
                Ok(false) => (ChildState::NotReady, "`readyWhen` is false".into()),
                Err(fault) => {
                    if !fault.is_missing() {
                        self.report(Self::fault(child, &fault));
                    }
                    (ChildState::NotReady, format!("`readyWhen`: {fault}"))
                }
            };
        }
        // The parent's readiness is what is being worked out.
        if object == self.cx.parent_ref {
            return (ChildState::Ready, String::new());
        }
        let verdict = kstatus::judge_ignoring_deletion(live, self.cx.clock.now);
        verdict.until.inspect(|moment| self.cx.run.wake_at(*moment));
        let is_running =
            object.kind.is("batch", "Job") && condition(live, "Complete").is_none_or(|found| found["status"] != "True");
        match verdict.status {
            kstatus::State::Current if is_running => (ChildState::NotReady, "not complete".into()),
            kstatus::State::Current => (ChildState::Ready, String::new()),
            kstatus::State::Failed => (ChildState::Failed, verdict.message),
            _ => (ChildState::NotReady, verdict.message),
        }
    }
}
