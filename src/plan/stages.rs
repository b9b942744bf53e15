//! One plan: the stages in their order, for a parent that lives, is being deleted, has opted out, or is no longer one.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;

use super::{
    admit::{Action, Admission, ChildState, Hold, Plan, Step, admit_children, screen, weigh_expiry, withheld},
    carried::{AlreadyFailing, Carried},
    compare::{self, Comparison, marks, predecessor, ties},
    desire::{self, Desire, Renders, Templates, preconditions},
    observe::{Answers, Children, Lookup, Observer, World},
    problem::{Class, Problem, Reason},
    remove::{self, Awaited, Remover},
    secrets::Secrets,
    status,
    stored::{enrolment, memory::Memory},
    subject::{Clock, Subject},
    takeover,
};
use crate::{
    model::{Object, ObjectRef, builtin, names},
    template::{Fault, Run},
};

/// All that a plan is made from.
pub struct Inputs<'a, 'p> {
    pub subject: &'a Subject<'p>,
    pub world: &'a dyn World,
    pub answers: &'a Answers,
    pub clock: Clock,
    pub run: &'a Arc<Run>,
}

pub struct Planned {
    pub plan: Plan,
    /// The reads without which it has no actions.
    pub lookups: Vec<Lookup>,
    /// All that its actions can have been made from.
    pub secrets: Secrets,
}

pub fn plan<'p>(inputs: &Inputs<'_, 'p>, carried: &mut Carried, renders: &mut Renders<'p>) -> Planned {
    let Inputs { subject, world, answers, clock, run } = *inputs;
    let Carried { history, in_hand, already_failing, strangers } = carried;
    let observer = Observer::new(subject, world, answers, !history.timed_out);
    let children = Children::new(&observer, strangers);
    let templates = Templates::new(&observer, &children, run, in_hand);
    let (program, parent) = (subject.program, &subject.parent);

    let selection = match &program.parent.when {
        _ if parent.is_null() || !program.selects(parent) => Ok(false),
        Some(when) => when.test(&templates.scope()),
        None => Ok(true),
    };
    let memory = Memory::read(subject);
    // A memory that cannot be read may say so too.
    let has_opted_out = selection == Ok(false)
        && memory
            .as_ref()
            .map_or_else(|_| enrolment::is_possible(subject), |memory| enrolment::is_ours(subject, memory));
    let is_selected =
        has_opted_out || selection.as_ref().map_or_else(|fault| !fault.is_missing(), |selected| *selected);
    let is_let_go = selection == Ok(false) && !has_opted_out;
    let is_paused = parent.annotation(names::PAUSED) == Some("true")
        || program.predecessor.is_some_and(|tool| tool.has_suspended(parent));
    if !is_let_go && (program.suspend || is_paused) {
        let plan = Plan { paused: true, is_selected, has_opted_out, ..Plan::default() };
        return Planned { plan, lookups: vec![], secrets: Secrets::default() };
    }
    let admission = Admission::new(history, clock.uptime);
    let mut stages = Stages {
        subject,
        world,
        templates: &templates,
        admission,
        renders,
        already_failing,
        no_longer_in_hand: vec![],
    };
    match (selection, memory) {
        (_, Ok(memory)) if is_let_go && enrolment::is_anothers(subject, &memory) => {
            status::report_release(&mut stages.admission, &templates)
        }
        _ if is_let_go => stages.let_go(),
        _ if parent.is_terminating() && !subject.has_finalizer() => stages.let_go(),
        // What a previous name has left is not taken over only to be deleted.
        (_, Ok(memory)) if has_opted_out && !parent.is_terminating() => stages.opt_out(&memory),
        (selection, Ok(own)) => match (takeover::run(&mut stages.admission, &templates, own), selection) {
            (None, _) => {}
            (Some(memory), _) if parent.is_terminating() => stages.tear_down(&memory),
            (Some(_), Err(fault)) => stages.leave_alone(&fault),
            (Some(memory), Ok(_)) => stages.reconcile(&memory),
        },
        (Err(fault), _) if !parent.is_terminating() => stages.leave_alone(&fault),
        // Without its memory it might run a `Once` child again or lose track of a patch, so it does nothing.
        (_, Err(damage)) => {
            stages.admission.plan.problems.push(Problem::stalled(Reason::DamagedRecord, damage.0));
            status::report_problems(&mut stages.admission, &templates);
        }
    }

    let (mut plan, no_longer_in_hand, gaps) = (stages.admission.plan, stages.no_longer_in_hand, observer.take_gaps());
    (plan.is_selected, plan.has_opted_out, plan.pending) = (is_selected, has_opted_out, gaps.is_pending);
    if plan.pending {
        plan.actions.clear();
    }
    let by_clock = run.next_wake().map(|moment| clock.now.duration_until(moment).unsigned_abs());
    plan.wake = by_clock.into_iter().chain(history.next_wake(clock.uptime)).min();
    plan.mask(&observer.secrets);

    let mut met = children.take_strangers();
    if plan.pending {
        met.extend(strangers.iter().cloned());
    }
    drop(templates);
    *strangers = met;
    no_longer_in_hand.iter().for_each(|object| _ = in_hand.remove(object));
    Planned { plan, lookups: gaps.lookups, secrets: observer.secrets }
}

struct Stages<'a, 'p> {
    subject: &'a Subject<'p>,
    world: &'a dyn World,
    templates: &'a Templates<'a, 'p>,
    admission: Admission<'a>,
    renders: &'a mut Renders<'p>,
    already_failing: &'a mut AlreadyFailing,
    no_longer_in_hand: Vec<ObjectRef>,
}

impl Stages<'_, '_> {
    fn reconcile(&mut self, remembered: &Memory) {
        let (subject, templates) = (self.subject, self.templates);
        let unmet = preconditions::check(subject.program, &templates.scope());
        let is_held = !unmet.problems.is_empty();
        self.admission.plan.problems = unmet.problems;
        let expiry_reads_children = remove::expiry_reads_children(templates);
        if !is_held && !expiry_reads_children && self.expire() {
            return;
        }
        desire::render_entries(templates, subject.program, remembered, false, self.renders);
        let desire = templates.desire();
        let mut comparison = compare::compare(templates, &desire, remembered);
        self.no_longer_in_hand = std::mem::take(&mut comparison.no_longer_in_hand);
        let may_expire = expiry_reads_children
            && !remove::expiry_lacks_children(subject.program, &comparison, self.admission.history);
        if !is_held && may_expire && self.expire() {
            return;
        }
        self.admission.plan.warnings.append(&mut comparison.warnings);
        // A copy of a parent that was being deleted brings this along.
        comparison.memory.before_delete_done = false;
        enrolment::follow_definition(subject, &mut comparison.memory);
        let hold = if is_held {
            Hold::Precondition
        } else if self.is_leaving_predecessor() {
            Hold::Marks
        } else {
            self.mark(remembered, &mut comparison)
        };

        let awaited = Awaited::new(&comparison, self.already_failing);
        let mut remover = Remover::new(templates, &desire, &comparison);
        if !is_held {
            remove::prune(&mut remover, &awaited);
            remove::withdraw(&mut remover, &awaited, self.admission.history);
            remove::recreate(&mut remover, &awaited, self.admission.history);
        }
        let (mut removals, plan) = (remover.finish(), &mut self.admission.plan);
        screen(plan, self.world, &mut removals);
        let existing = comparison.objects.iter().filter(|compared| compared.live.is_some()).count();
        let withdrawn = comparison.patches.iter().filter(|applied| !applied.is_named).count();
        plan.owned = (!is_held).then_some((existing + comparison.leftovers.len() + withdrawn) as u64);
        weigh_expiry(plan);
        admit_children(&mut self.admission, &comparison, removals, hold);
        self.admission.plan.note_skips(templates);
        if !templates.observer.is_pending() {
            *self.already_failing = awaited.note(templates, &comparison);
        }
        if !unmet.holds_status {
            status::report(&mut self.admission, templates);
        }
    }

    /// Returns whether the parent is about to be deleted.
    fn expire(&mut self) -> bool {
        match remove::expiry(self.templates) {
            Ok(Some(removal)) if withheld(&mut self.admission.plan, self.world, &removal).is_some() => false,
            Ok(Some(removal)) => matches!(self.admission.send(Action::Remove(removal)), Step::Going | Step::Unneeded),
            Ok(None) => false,
            Err(fault) => {
                self.admission.plan.problems.push(Problem::of_fault("parent.deleteWhen", &fault, true));
                false
            }
        }
    }

    /// Takes the other tool's marks off the parent. While they come back, that tool still runs, and no child is touched.
    fn is_leaving_predecessor(&mut self) -> bool {
        predecessor::unmark_parent(self.subject)
            .is_some_and(|write| self.admission.send(Action::Write(write)) != Step::Unneeded)
    }

    /// Sends what must be on or beside the parent before its children are written.
    fn mark(&mut self, remembered: &Memory, comparison: &mut Comparison<'_>) -> Hold {
        let (subject, is_at_rest) = (self.subject, self.admission.history.is_undisturbed());
        if !subject.parent.is_terminating()
            && let Some(write) = marks::witness(self.templates.observer, &mut comparison.memory, is_at_rest)
        {
            match self.admission.submit(Action::Write(write)) {
                Step::Going => return Hold::Marks,
                // A role from before the witness existed must not stop the parent.
                Step::Failed(problem) => self.admission.plan.warnings.push(format!(
                    "{}; until then, foreground deletion does not wait for beforeDelete (`evenkeel rbac` prints the role)",
                    problem.message
                )),
                Step::Unneeded | Step::Slowed => {}
            }
        }
        let marks = marks::on_parent(subject, remembered, &comparison.memory, comparison.needs_finalizer);
        match marks.map(|op| self.admission.send(Action::Write(subject.write_parent(op)))) {
            None | Some(Step::Unneeded) => Hold::Nothing,
            Some(_) => Hold::Marks,
        }
    }

    /// Only `beforeDelete` is rendered, so a lost input or CRD cannot hang the rest.
    fn tear_down(&mut self, remembered: &Memory) {
        let (subject, templates) = (self.subject, self.templates);
        self.admission.plan.owned = Some(0);
        let runs_before_delete = self.must_run_before_delete(remembered);
        templates.observer.need_whole_lists(runs_before_delete);
        if runs_before_delete {
            desire::render_entries(templates, subject.program, remembered, true, self.renders);
        }
        let desire = templates.desire();
        let mut comparison = compare::compare(templates, &desire, remembered);
        self.no_longer_in_hand = std::mem::take(&mut comparison.no_longer_in_hand);
        if runs_before_delete {
            self.admission.plan.warnings.append(&mut comparison.warnings);
        }
        let hold = self.mark(remembered, &mut comparison);

        let awaited = Awaited::new(&comparison, self.already_failing);
        let mut remover = Remover::new(templates, &desire, &comparison);
        if runs_before_delete {
            remove::recreate(&mut remover, &awaited, self.admission.history);
        } else {
            remove::tear_down(&mut remover, remembered);
            remove::withdraw(&mut remover, &awaited, self.admission.history);
        }
        let removals = remover.finish();
        let is_clean = !removals.is_waiting && hold == Hold::Nothing;
        admit_children(&mut self.admission, &comparison, removals, hold);
        let plan = &self.admission.plan;
        if runs_before_delete {
            self.await_before_delete(&comparison, remembered);
        } else if is_clean && plan.is_settled() && plan.problems.is_empty() && !self.admission.history.timed_out {
            return self.remove_finalizer();
        }
        status::report_problems(&mut self.admission, templates);
    }

    fn must_run_before_delete(&self, memory: &Memory) -> bool {
        let (subject, kind) = (self.subject, builtin::of::<Namespace>());
        let is_namespace_going = || match subject.parent.namespace() {
            Some(name) => {
                let is_going = |found: Option<&Object>| found.is_some_and(Object::is_terminating);
                self.templates.observer.is_certain(&kind.name(), &kind.object(None, name), is_going)
            }
            None => subject.reference.kind == kind.id,
        };
        subject.program.has_before_delete()
            && !memory.before_delete_done
            && subject.parent.annotation(names::SKIP_BEFORE_DELETE) != Some("true")
            && !is_namespace_going()
    }

    fn await_before_delete(&mut self, comparison: &Comparison<'_>, remembered: &Memory) {
        let (plan, home) = (&mut self.admission.plan, self.subject.parent.namespace());
        // An engine that may not read namespaces learns only this way that the parent's own is going.
        let is_namespace_going = plan.children.iter().any(|child| {
            child.reason == Some(Reason::NamespaceTerminating)
                && child.object.as_ref().is_some_and(|object| object.namespace.as_deref() == home)
        });
        if plan.is_ready() || is_namespace_going {
            plan.problems.clear();
            self.templates.observer.need_whole_lists(!is_namespace_going);
            match remove::end_of_before_delete(self.templates.observer, comparison, remembered) {
                Ok(removal) => removal.into_iter().for_each(|removal| _ = self.admission.send(Action::Remove(removal))),
                Err(fault) => self.admission.plan.problems.push(Problem::of_fault("beforeDelete", &fault, true)),
            }
            return;
        }
        let skip = format!("to skip it, annotate the parent with {}=true", names::SKIP_BEFORE_DELETE);
        let waits = plan.unready().map(|child| match child.state {
            ChildState::Failed => Problem::stalled(
                Reason::ChildFailed,
                format!("beforeDelete {} failed: {}; {skip}", child.id, child.message),
            ),
            _ => {
                let cause = child.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                let message = format!("waiting for beforeDelete {}{cause}; {skip}", child.id);
                Problem::new(Class::Blocked, Reason::Terminating, message)
            }
        });
        let waits: Vec<_> = waits.collect();
        plan.problems.extend(waits);
    }

    /// No entry is rendered and no precondition is asked, since what they read often goes with the opt-out.
    fn opt_out(&mut self, remembered: &Memory) {
        let (subject, templates) = (self.subject, self.templates);
        templates.observer.need_whole_lists(false);
        let desire = templates.desire();
        let mut comparison = compare::compare(templates, &desire, remembered);
        self.no_longer_in_hand = std::mem::take(&mut comparison.no_longer_in_hand);
        let hold = self.mark(remembered, &mut comparison);

        let awaited = Awaited::new(&comparison, self.already_failing);
        let mut remover = Remover::new(templates, &desire, &comparison);
        remove::opt_out(&mut remover, &awaited, self.admission.history);
        let (mut removals, plan) = (remover.finish(), &mut self.admission.plan);
        let is_clean = !removals.is_waiting && hold == Hold::Nothing;
        screen(plan, self.world, &mut removals);
        plan.owned = Some((comparison.leftovers.len() + comparison.patches.len()) as u64);
        admit_children(&mut self.admission, &comparison, removals, hold);

        let plan = &self.admission.plan;
        if !plan.problems.is_empty() || self.admission.history.timed_out {
            status::report_problems(&mut self.admission, templates);
        } else if plan.is_settled() && is_clean {
            // The next plan lets go of it, as of any object that is no parent.
            enrolment::end(subject, &mut comparison.memory);
            let op = marks::on_parent(subject, remembered, &comparison.memory, false);
            op.into_iter().for_each(|op| _ = self.admission.send(Action::Write(subject.write_parent(op))));
        } else if plan.is_settled() {
            status::report_release(&mut self.admission, templates);
        }
    }

    /// While it is not known whether the object is a parent, it is neither reconciled nor let go.
    fn leave_alone(&mut self, fault: &Fault) {
        self.admission.plan.warnings.extend((!fault.is_missing()).then(|| fault.to_string()));
        status::report_release(&mut self.admission, self.templates);
    }

    /// The parent is gone, or is no longer one. Its children and patches stay.
    fn let_go(&mut self) {
        let (subject, nothing) = (self.subject, Desire::default());
        let predecessor = subject.program.predecessor.filter(|tool| tool.has_marked(&subject.parent));
        if let Some(tool) = predecessor.filter(|_| subject.parent.is_terminating()) {
            let advice = "start it again, or delete the children and remove its finalizer";
            self.admission.plan.warnings.push(format!("the deletion is left to {tool}, which began it; {advice}"));
        }
        self.no_longer_in_hand = self.templates.in_hand.keys().cloned().collect();
        // A kind that cannot be read must not keep the finalizer on. Its watch wakes the parent when it can be.
        let (labelled, _) = self.templates.children.all();
        let ends = labelled.owned.iter().filter_map(|one| ties::end_once(subject, &nothing, &Memory::default(), one));
        for write in ends.chain(ties::spent_claims(subject, &nothing, &labelled)) {
            self.admission.send(Action::Write(write));
        }
        self.remove_finalizer();
        status::report_release(&mut self.admission, self.templates);
    }

    fn remove_finalizer(&mut self) {
        if let Some(op) = marks::without_finalizers(self.templates.observer) {
            self.admission.send(Action::Write(self.subject.write_parent(op)));
        }
    }
}
