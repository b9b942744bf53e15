//! Works out the parent's status, and the smallest write that gets there.

use serde_json::{Value, json};

use super::{
    Action, Class, Op, Planner, Problem, Step,
    conditions::{self, Condition, Wish},
    draft::Wishes,
    fields,
};
use crate::{
    definition::Builtin,
    model::{self, Digest, FieldPath, Object, names::Slug},
    program::{self, Status},
    template::{self, Fault, Scope, Template},
};

/// The API server's limit for the message of a standard condition.
const MAX_MESSAGE_BYTES: usize = 32_768;

impl<'a> Planner<'a> {
    /// Adds what the history knows, and returns whether the outcome of every write is in.
    fn settle(&mut self) -> bool {
        for (object, message) in self.history.contests(self.cx.clock.uptime) {
            self.plan.contested.push(message.to_owned());
            if object != self.cx.parent_ref || self.plan.unready().any(|child| child.object.as_ref() == Some(object)) {
                self.plan.problems.push(Problem::new(Class::Blocked, "Contested", message));
            }
        }
        if self.history.timed_out {
            self.plan
                .problems
                .insert(0, Problem::new(Class::Error, "Timeout", "the pass outlasted the reconcile timeout"));
        }
        self.mask_problems();
        self.plan.actions.is_empty() && !self.plan.again && !self.plan.retrying && !self.cx.is_pending()
    }

    fn mask_problems(&mut self) {
        let texts = self.plan.problems.iter_mut().map(|problem| &mut problem.message);
        self.cx.mask(
            texts.chain(self.plan.children.iter_mut().map(|child| &mut child.message)).chain(&mut self.plan.contested),
        );
    }

    pub(super) fn plan_status(&mut self, scope: &Scope<'a>) {
        let settled = self.settle();
        let Some(rules) = self.cx.program.status.as_ref().filter(|_| settled) else { return };
        let describe = |problem: Option<Problem>| {
            problem.map(|problem| json!({"reason": problem.reason, "message": problem.message}))
        };
        let error = if self.history.timed_out {
            self.plan.problems.first().cloned()
        } else {
            self.plan.summary(|class| class != Class::Blocked)
        };
        let reconcile = json!({
            "ready": self.plan.is_ready(),
            "error": describe(error),
            "blocked": describe(self.plan.summary(|class| class == Class::Blocked)),
        });
        let scope = scope.with("reconcile", template::from_json(&reconcile));

        let mut wanted =
            Wishes { observed_generation: rules.builtin.contains(&Builtin::ObservedGeneration), ..Wishes::default() };
        match rules
            .fields
            .as_ref()
            .and_then(|fields| self.field(fields, &FieldPath::default(), &scope, &mut wanted.kept))
        {
            Some(Value::Object(fields)) => wanted.fields = fields,
            Some(_) => self.rule_failed("status.fields", &Fault::Invalid("expected a map".into())),
            None => {}
        }
        wanted.fields.remove("conditions");
        for rule in &rules.conditions {
            let wish = evaluate(rule, &scope).unwrap_or_else(|fault| {
                self.rule_failed(&format!("condition {}", rule.r#type), &fault);
                Wish::Keep
            });
            wanted.conditions.push((rule.r#type.clone(), wish));
        }
        self.write_status(rules, wanted);
    }

    /// Says what a deletion waits for. The definition's own rules are not run, and their results stay.
    pub(super) fn plan_terminating_status(&mut self) {
        if let (true, false, Some(rules)) = (self.settle(), self.plan.problems.is_empty(), &self.cx.program.status) {
            let conditions = rules.conditions.iter().map(|rule| (rule.r#type.clone(), Wish::Keep)).collect();
            let observed_generation = rules.builtin.contains(&Builtin::ObservedGeneration);
            self.write_status(rules, Wishes { conditions, observed_generation, partial: true, ..Wishes::default() });
        }
    }

    fn rule_failed(&mut self, rule: &str, fault: &Fault) {
        self.plan.problems.push(Problem::of_fault(rule, fault, true));
    }

    /// Each written key stands alone: one that reads something missing is left out, and one that fails is kept.
    fn field(
        &mut self,
        template: &'a Template,
        at: &FieldPath,
        scope: &Scope<'a>,
        kept: &mut Vec<FieldPath>,
    ) -> Option<Value> {
        let mut outcome = |planner: &mut Self, at: &FieldPath, fault: Fault| {
            if !fault.is_missing() {
                planner.rule_failed("status", &fault);
                kept.push(at.clone());
            }
        };
        let Template::Map { bases, entries } = template else {
            return template
                .render(scope)
                .map_err(|fault| outcome(self, at, fault))
                .ok()
                .filter(|value| !value.is_null());
        };
        let mut map = json!({});
        for base in bases {
            base.render_as_map(scope)
                .map_or_else(|fault| outcome(self, at, fault), |value| template::merge_json(&mut map, value));
        }
        let named: Vec<_> = entries
            .iter()
            .filter_map(|entry| Some((entry.name(scope).map_err(|fault| outcome(self, at, fault)).ok()??, entry)))
            .collect();
        for (key, entry) in named {
            if let Some(value) = self.field(&entry.value, &at.join(&key), scope, kept) {
                template::merge_json(&mut map[key], value);
            }
        }
        Some(map).filter(|map| entries.is_empty() || map.as_object().is_some_and(|map| !map.is_empty()))
    }

    fn write_status(&mut self, rules: &Status, own_rules: Wishes) {
        let cx = self.cx;
        if cx.is_pending() {
            return;
        }
        let mut writers = fields::entries(cx.parent).iter().map(fields::manager);
        if writers.any(|manager| Slug::of_manager(manager).is_some_and(|slug| slug != cx.program.slug)) {
            for (path, definition) in self.draft(&own_rules, cx.parent.generation()).taken {
                self.plan.problems.push(Problem::new(Class::Stalled, "NotOwned", taken_message(&path, &definition)));
            }
        }
        self.mask_problems();
        let mut wanted = own_rules;
        let is_replaced = |name: &str| rules.conditions.iter().any(|rule| rule.r#type == name);
        let builtin = rules
            .builtin
            .iter()
            .filter_map(|part| conditions::builtin(*part, &self.plan))
            .filter(|(name, _)| !is_replaced(name));
        wanted.conditions.splice(0..0, builtin.map(|(name, wish)| (name.to_owned(), wish)).collect::<Vec<_>>());

        let Some(action) = self.status_action(&wanted) else { return };
        let is_revert = self.history.repeats_status(action.wanted);
        let rivals = is_revert.then(|| self.status_rivals(&action.paths));
        let contests_before = self.history.contests(cx.clock.uptime).count();
        let problems_before = self.plan.problems.len();
        if self.submit_status(Action { rivals, ..action }) != Step::Refused {
            return;
        }
        if let Some(problem) = self.plan.problems.get(problems_before) {
            // The status cannot tell that it cannot be written.
            return self.plan.warnings.push(problem.message.clone());
        }
        if self.history.contests(cx.clock.uptime).count() > contests_before {
            self.plan.contested =
                self.history.contests(cx.clock.uptime).map(|(_, message)| message.to_owned()).collect();
        }
        let notice = conditions::builtin(Builtin::Contested, &self.plan)
            .filter(|(name, _)| rules.builtin.contains(&Builtin::Contested) && !is_replaced(name));
        let notice = Wishes {
            conditions: notice.map(|(name, wish)| (name.to_owned(), wish)).into_iter().collect(),
            partial: true,
            ..Wishes::default()
        };
        if let Some(action) = self.status_action(&notice) {
            self.submit_status(Action { is_notice: true, ..action });
        }
    }

    fn submit_status(&mut self, action: Action) -> Step {
        // Preconditions hold back children, not status.
        let held = std::mem::take(&mut self.held);
        let step = self.submit(action);
        self.held = held;
        step
    }

    fn status_action(&mut self, wanted: &Wishes) -> Option<Action> {
        let (cx, generation) = (self.cx, self.cx.parent.generation());
        let live = Some(&cx.parent["status"]).filter(|status| status.is_object()).cloned().unwrap_or_else(|| json!({}));
        let mut draft = self.draft(wanted, generation);
        self.plan.warnings.extend(draft.taken.iter().map(|(path, definition)| taken_message(path, definition)));
        let pruned = draft.pruned.iter().filter(|path| !is_bookkeeping(path));
        self.plan.warnings.extend(
            pruned.map(|path| format!("{path} is not in the schema of {}, and is not written", cx.parent_kind.id)),
        );
        if draft.status == live {
            return None;
        }
        if !cx.parent_kind.status_subresource && cx.parent_kind.custom {
            // Without the subresource, this very write raises the generation.
            draft = self.draft(wanted, generation.map(|generation| generation + 1));
        }
        let mut paths = vec![];
        let patch = merge_patch(&live, &draft.status, &FieldPath::keys(&["status"]), &mut paths);
        let action = cx.parent_action(status_op(cx.parent, patch));
        Some(action.aiming_at(
            Digest::of(&(wanted, generation.filter(|_| cx.parent_kind.status_subresource))),
            paths,
            &live,
        ))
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

fn evaluate<'a>(rule: &'a program::Condition, scope: &Scope<'a>) -> Result<Wish, Fault> {
    let fires = |expr: &template::Expr| {
        expr.test(scope).or_else(|fault| if fault.is_missing() { Ok(false) } else { Err(fault) })
    };
    if rule.remove_when.as_ref().map_or(Ok(false), fires)? {
        return Ok(Wish::Remove);
    }
    for case in &rule.cases {
        if !case.when.as_ref().map_or(Ok(true), fires)? {
            continue;
        }
        let status = model::condition_status(&case.status.text(scope)?);
        let status =
            status.ok_or_else(|| Fault::Invalid("the status is not True, False, Unknown or a boolean".into()))?;
        let reason = Some(case.reason.text(scope)?).filter(|reason| model::is_reason(reason));
        let reason = reason.ok_or_else(|| Fault::Invalid("the reason is not one CamelCase word".into()))?;
        let mut message = case.message.optional_text(scope)?.unwrap_or_default();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        return Ok(Wish::Set(Condition { status, reason, message }));
    }
    Ok(Wish::Set(Condition {
        status: "Unknown",
        reason: "NoCaseMatched".into(),
        message: "no case of the rule matched".into(),
    }))
}

/// A merge patch with the version as its precondition. It depends on neither the list type nor ownership.
pub fn status_op(live: &Object, patch: Value) -> Op {
    Op::Status(json!({"metadata": {"resourceVersion": live.resource_version()}, "status": patch}))
}

/// The RFC 7386 patch from one value to another.
pub fn merge_patch(from: &Value, to: &Value, at: &FieldPath, paths: &mut Vec<FieldPath>) -> Value {
    let (Value::Object(before), Value::Object(after)) = (from, to) else {
        paths.push(at.clone());
        return to.clone();
    };
    let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
    keys.filter(|key| from[key] != to[key])
        .map(|key| (key.clone(), merge_patch(&from[key], &to[key], &at.join(key), paths)))
        .collect()
}
