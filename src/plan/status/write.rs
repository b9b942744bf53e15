//! The smallest write that gives the parent its status.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    claim::claim,
    conditions::{self, Wish},
    draft::{Drafter, Wishes},
    release::farewell,
    rules,
};
use crate::{
    definition::Builtin,
    model::{Digest, FieldPath, Object, names::Slug},
    plan::{
        admit::{Action, Admission, Step},
        desire::Templates,
        fields,
        merge_patch::merge_patch,
        observe::Observer,
        problem::{Class, Problem, Reason},
        write::{Lane, Op, Write},
    },
    program::Status,
    template,
};

/// Writes the status, once the outcome of every other write is in.
pub fn report(admission: &mut Admission<'_>, templates: &Templates<'_, '_>) {
    let mut writer = Writer::new(admission, templates);
    let Some(rules) = writer.settle() else { return };
    let plan = &writer.admission.plan;
    let describe = |problem: Option<Problem>| {
        problem.map(|problem| json!({"reason": problem.reason.to_string(), "message": problem.message}))
    };
    let timeout = plan.problems.first().filter(|problem| problem.reason == Reason::Timeout);
    let mut reconcile = json!({
        "ready": plan.is_ready(),
        "error": describe(timeout.cloned().or_else(|| plan.summary(|class| class != Class::Blocked))),
        "blocked": describe(plan.summary(|class| class == Class::Blocked)),
    });
    if rules.can_skip {
        reconcile["skipped"] = json!(plan.skipped);
    }
    let mut results = rules::run(rules, &templates.scope().with("reconcile", template::from_json(&reconcile)));
    let outdated = templates.observer.subject.program.predecessor.iter().flat_map(|tool| tool.conditions());
    let outdated = outdated.filter(|name| !has_own_rule(rules, name));
    results.wishes.conditions.extend(outdated.map(|name| ((*name).to_owned(), Wish::Remove)));
    writer.admission.plan.problems.extend(results.problems);
    writer.admission.plan.note_skips(templates);
    writer.write(rules, results.wishes);
}

/// Says only what stands in the way. The definition's own rules are not run, and their results stay.
pub fn report_problems(admission: &mut Admission<'_>, templates: &Templates<'_, '_>) {
    let mut writer = Writer::new(admission, templates);
    if let Some(rules) = writer.settle().filter(|_| !writer.admission.plan.problems.is_empty()) {
        let conditions = rules.conditions.iter().map(|rule| (rule.r#type.clone(), Wish::Keep)).collect();
        writer.write(rules, Wishes { conditions, partial: true, ..Wishes::default() });
    }
}

/// Says that the object is not looked after, if its status still says anything else in this definition's name.
pub fn report_release(admission: &mut Admission<'_>, templates: &Templates<'_, '_>) {
    let subject = templates.observer.subject;
    let (parent, Some(rules)) = (&subject.parent, &subject.program.status) else { return };
    let writes = |name: &str| {
        has_own_rule(rules, name) || rules.builtin.iter().any(|part| conditions::type_of(*part) == Some(name))
    };
    let Some(patch) = farewell(parent, &subject.program.slug, writes, templates.run.now) else { return };
    // Another engine may run a definition of this name with another selector, and its verdict looks just like ours. So
    // it is said only once, and the timer keeps the history that knows it.
    let aim = Digest::of(&Reason::Released.to_string());
    templates.run.now.checked_add(SignedDuration::from_hours(1)).into_iter().for_each(|at| templates.run.wake_at(at));
    if !admission.history.repeats_status(aim) {
        let (write, path) =
            (subject.write_parent(status_op(parent, patch)), FieldPath::keys(&["status", "conditions"]));
        admission.send(Action::Write(write.aiming_at(aim, vec![path], &parent["status"])));
    }
}

fn has_own_rule(rules: &Status, name: &str) -> bool {
    rules.conditions.iter().any(|rule| rule.r#type == name)
}

struct Writer<'a, 'h> {
    admission: &'a mut Admission<'h>,
    observer: &'a Observer<'a>,
    drafter: Drafter<'a>,
}

impl<'a, 'h> Writer<'a, 'h> {
    fn new(admission: &'a mut Admission<'h>, templates: &Templates<'a, '_>) -> Self {
        let observer = templates.observer;
        observer.end_removals();
        Self { admission, observer, drafter: Drafter::new(observer, templates.run.now) }
    }

    /// Adds what the history knows. Gives the rules if it is time to write the status.
    fn settle(&mut self) -> Option<&'a Status> {
        let (Admission { history, plan, now, .. }, subject) = (&mut *self.admission, self.observer.subject);
        for (object, message) in history.contests(*now) {
            plan.contested.push(message.to_owned());
            if object != subject.reference || plan.unready().any(|child| child.object.as_ref() == Some(object)) {
                plan.problems.push(Problem::new(Class::Blocked, Reason::Contested, message));
            }
        }
        if history.timed_out {
            plan.problems
                .insert(0, Problem::new(Class::Error, Reason::Timeout, "the pass outlasted the reconcile timeout"));
        }
        plan.mask(&self.observer.secrets);
        subject.program.status.as_ref().filter(|_| plan.is_settled() && !self.observer.is_pending())
    }

    fn write(&mut self, rules: &Status, mut wanted: Wishes) {
        let subject = self.observer.subject;
        if self.observer.is_pending() {
            return;
        }
        wanted.observed_generation = rules.builtin.contains(&Builtin::ObservedGeneration);
        let mut writers = fields::entries(&subject.parent).iter().map(fields::manager);
        if writers.any(|manager| Slug::of_manager(manager).is_some_and(|slug| slug != subject.program.slug)) {
            for (path, definition) in self.drafter.draft(&wanted, subject.parent.generation()).taken {
                // That definition may be about to let go of the parent.
                let problem = Problem::new(Class::Blocked, Reason::NotOwned, taken_message(&path, &definition));
                self.admission.plan.problems.push(problem);
            }
        }
        self.admission.plan.mask(&self.observer.secrets);
        wanted.conditions.splice(0..0, self.builtin(rules, &rules.builtin));
        if !["Ready", "Stalled"].iter().all(|name| has_own_rule(rules, name)) {
            conditions::subordinate_ready(&mut wanted.conditions, &subject.parent);
        }
        // Even what an earlier release wrote there stays: a Pod without `Ready` gets no traffic.
        for part in &rules.reserved {
            match conditions::type_of(*part) {
                Some(name) => wanted.conditions.push((name.to_owned(), Wish::Keep)),
                None => wanted.kept.push(FieldPath::keys(&["observedGeneration"])),
            }
        }
        if let Some(op) = claim(subject, &self.drafter.authors, &wanted) {
            // The status is right without it, so its failure is not reported.
            self.admission.submit(Action::Write(subject.write_parent(op)));
        }

        let Some(write) = self.difference(&wanted) else { return };
        let is_revert = self.admission.history.repeats_status(write.aim.wanted);
        let rivals = is_revert.then(|| self.drafter.rivals(&write.target.paths));
        match self.admission.submit(Action::Write(write.against(rivals))) {
            Step::Going | Step::Unneeded => {}
            // The status cannot tell that it cannot be written.
            Step::Failed(problem) => {
                self.admission.plan.warnings.push(problem.message.clone());
                self.admission.plan.problems.push(problem);
            }
            Step::Slowed => self.tell_of_fight(rules),
        }
    }

    /// The conditions for these parts, unless the definition leaves them out or has its own.
    fn builtin(&self, rules: &Status, parts: &[Builtin]) -> Vec<(String, Wish)> {
        let chosen = parts.iter().filter(|part| rules.builtin.contains(part));
        let conditions = chosen.filter_map(|part| conditions::builtin(*part, &self.admission.plan));
        conditions.filter(|(name, _)| !has_own_rule(rules, name)).map(|(name, wish)| (name.to_owned(), wish)).collect()
    }

    fn tell_of_fight(&mut self, rules: &Status) {
        let Admission { history, plan, now, .. } = &mut *self.admission;
        plan.contested = history.contests(*now).map(|(_, message)| message.to_owned()).collect();
        plan.mask(&self.observer.secrets);
        let notice =
            Wishes { conditions: self.builtin(rules, &[Builtin::Contested]), partial: true, ..Wishes::default() };
        if let Some(write) = self.difference(&notice) {
            self.admission.send(Action::Write(write.in_lane(Lane::Notice)));
        }
    }

    fn difference(&mut self, wanted: &Wishes) -> Option<Write> {
        let (subject, warnings) = (self.observer.subject, &mut self.admission.plan.warnings);
        let (parent, kind, generation) = (&subject.parent, subject.kind, subject.parent.generation());
        let live = Some(&parent["status"]).filter(|status| status.is_object()).cloned().unwrap_or_else(|| json!({}));
        let mut draft = self.drafter.draft(wanted, generation);
        warnings.extend(draft.taken.iter().map(|(path, definition)| taken_message(path, definition)));
        let pruned = draft.pruned.iter().filter(|path| !is_bookkeeping(path));
        warnings.extend(pruned.map(|path| format!("{path} is not in the schema of {}, and is not written", kind.id)));
        if draft.status == live {
            return None;
        }
        if !kind.status_subresource && kind.custom {
            // Without the subresource, this very write raises the generation.
            draft = self.drafter.draft(wanted, generation.map(|generation| generation + 1));
        }
        let mut paths = vec![];
        let patch = merge_patch(&live, &draft.status, &FieldPath::keys(&["status"]), &mut paths);
        let aim = Digest::of(&(wanted, generation.filter(|_| kind.status_subresource)));
        Some(subject.write_parent(status_op(parent, patch)).aiming_at(aim, paths, &live))
    }
}

fn taken_message(path: &FieldPath, definition: &Slug) -> String {
    let name = definition.as_str();
    format!(
        "status.{path} is written by the definition {name}, and is left alone (if that is gone, run `evenkeel release {name}`)"
    )
}

/// What we add to every status by ourselves. A schema need not have it.
fn is_bookkeeping(path: &FieldPath) -> bool {
    path.0.last() == Some(&"observedGeneration".into()) || path.0.len() > 3 && path.0[1] == "conditions".into()
}

/// A merge patch with the version as its precondition. It depends on neither the list type nor ownership.
pub fn status_op(live: &Object, patch: Value) -> Op {
    Op::Status(json!({"metadata": {"resourceVersion": live.resource_version()}, "status": patch}))
}
