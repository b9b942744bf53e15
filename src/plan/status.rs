//! Works out the parent's status, and the smallest write that gets there.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Action, Class, Op, Planner, Problem, Step,
    conditions::{self, Condition, Wish},
    fields::{self, Owners},
};
use crate::{
    definition::Builtin,
    model::{self, Digest, FieldPath, Object, Shape, items, names::Slug},
    program::{self, Status},
    template::{self, Fault, Scope, Template},
};

/// The API server's limit for the message of a standard condition.
const MAX_MESSAGE_BYTES: usize = 32_768;

/// What the rules give.
#[derive(Clone, Default, Serialize)]
struct Wanted {
    fields: Map<String, Value>,
    conditions: Vec<(String, Wish)>,
    observed_generation: bool,
    /// The fields whose rules failed, and so keep their values.
    #[serde(skip)]
    kept: Vec<FieldPath>,
    /// The rules were not run, so nothing counts as no longer produced.
    partial: bool,
}

/// A status under construction.
struct Draft {
    status: Value,
    /// The places that another definition writes, with that definition.
    taken: Vec<(FieldPath, Slug)>,
    pruned: Vec<FieldPath>,
}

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
            Wanted { observed_generation: rules.builtin.contains(&Builtin::ObservedGeneration), ..Wanted::default() };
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
            self.write_status(rules, Wanted { conditions, observed_generation, partial: true, ..Wanted::default() });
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

    fn write_status(&mut self, rules: &Status, own_rules: Wanted) {
        let cx = self.cx;
        if cx.is_pending() {
            return;
        }
        for (path, definition) in self.draft(&own_rules, cx.parent.generation()).taken {
            self.plan.problems.push(Problem::new(Class::Stalled, "NotOwned", taken_message(&path, &definition)));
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
        let notice = Wanted {
            conditions: notice.map(|(name, wish)| (name.to_owned(), wish)).into_iter().collect(),
            partial: true,
            ..Wanted::default()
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

    fn status_action(&mut self, wanted: &Wanted) -> Option<Action> {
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

    fn owners(&self) -> Owners<'a> {
        let cx = self.cx;
        Owners::new(cx.parent, |entry| {
            fields::manager(entry) == cx.manager && entry["fieldsV1"].get("f:status").is_some()
        })
        .field("status")
    }

    fn status_rivals(&self, paths: &[FieldPath]) -> Vec<String> {
        let below_status = paths.iter().map(|path| FieldPath(path.0[1..].to_vec()));
        let owners = below_status.map(|path| self.owners().follow(&self.cx.parent["status"], &path).0);
        let names: std::collections::BTreeSet<_> =
            owners.flat_map(|owners| owners.others().map(str::to_owned).collect::<Vec<_>>()).collect();
        names.into_iter().collect()
    }

    fn other_definition(&self, owners: &Owners<'_>) -> Option<Slug> {
        owners
            .others()
            .filter_map(Slug::of_manager)
            .find(|slug| *slug != self.cx.program.slug && self.cx.is_in_use(slug))
    }

    fn draft(&self, wanted: &Wanted, generation: Option<i64>) -> Draft {
        let (cx, owners, root) = (self.cx, self.owners(), FieldPath::default());
        let live = &cx.parent["status"];
        let mut draft =
            Draft { status: if live.is_object() { live.clone() } else { json!({}) }, taken: vec![], pruned: vec![] };
        let mut fields = Value::from(wanted.fields.clone());
        if let Some(generation) = generation.filter(|_| wanted.observed_generation) {
            // It is the same whoever writes it, so definitions may share it.
            draft.status["observedGeneration"] = generation.into();
            fields
                .as_object_mut()
                .into_iter()
                .for_each(|fields| _ = fields.entry("observedGeneration").or_insert(generation.into()));
        }
        let shape = cx.parent_kind.shape.field("status");
        super::render::coerce_text(&mut fields, shape.unwrap_or(&Shape::Any));
        if !wanted.partial {
            remove_abandoned(&mut draft.status, &fields, &owners, &root, &wanted.kept);
        }
        self.overlay(&mut draft, &fields, &owners, &root);
        self.merge_conditions(&mut draft, wanted, &owners.field("conditions"), generation);
        if draft.status != *live {
            let at = FieldPath::keys(&["status"]);
            match shape {
                // A newer server may know fields of a built-in kind that our schema lacks.
                Some(shape) if !cx.parent_kind.custom => {
                    let mut unknown = vec![];
                    shape.prune(&mut draft.status.clone(), &root, &mut unknown);
                    unknown.retain(|path| path.get(live).is_none());
                    draft.pruned = unknown.iter().map(|path| FieldPath([&at.0[..], &path.0].concat())).collect();
                    FieldPath::remove_all(unknown, &mut draft.status);
                    drop_unstored(&mut draft.status, live);
                }
                Some(shape) => {
                    shape.prune(&mut draft.status, &at, &mut draft.pruned);
                    shape.apply_defaults(&mut draft.status);
                }
                None => (draft.status, draft.pruned) = (json!({}), vec![at]),
            }
        }
        draft
    }

    fn overlay(&self, draft: &mut Draft, wanted: &Value, owners: &Owners<'_>, at: &FieldPath) {
        let current = at.get(&draft.status);
        match wanted {
            _ if current == Some(wanted) => {}
            Value::Object(map) if current.is_some_and(Value::is_object) => {
                map.iter().for_each(|(key, inner)| self.overlay(draft, inner, &owners.field(key), &at.join(key)));
            }
            _ => match self.other_definition(owners) {
                Some(definition) => draft.taken.push((at.clone(), definition)),
                None => at.set(&mut draft.status, wanted.clone()),
            },
        }
    }

    fn merge_conditions(&self, draft: &mut Draft, wanted: &Wanted, owners: &Owners<'_>, generation: Option<i64>) {
        let before = items(&self.cx.parent["status"]["conditions"]);
        let keys = owners.list_keys();
        // In an atomic list the server does not know who wrote which condition.
        let owners_of = |condition: &Value| keys.as_ref().map(|keys| owners.item(keys, condition));
        let mut list = before.to_vec();
        list.retain(|condition| {
            let is_produced = wanted.partial || wanted.conditions.iter().any(|(name, _)| condition["type"] == **name);
            is_produced
                || !owners_of(condition).is_some_and(|owners| owners.is_ours_as_a_whole() && !owners.is_shared())
        });
        for (name, wish) in &wanted.conditions {
            let owners = list.iter().find(|condition| condition["type"] == **name).and_then(owners_of);
            let mut changed = list.clone();
            match wish {
                Wish::Set(condition) => conditions::set(&mut changed, name, condition, generation, self.cx.clock.now),
                Wish::RemoveOurs
                    if owners
                        .as_ref()
                        .is_some_and(|owners| owners.is_shared() && !owners.is_ours() && self.is_foreign(owners)) => {}
                Wish::Remove | Wish::RemoveOurs => changed.retain(|condition| condition["type"] != **name),
                Wish::Keep => {}
            }
            match owners.filter(|_| changed != list).and_then(|owners| self.other_definition(&owners)) {
                Some(definition) => draft.taken.push((FieldPath::keys(&["conditions", name]), definition)),
                None => list = changed,
            }
        }
        if list != before {
            let path = FieldPath::keys(&["conditions"]);
            if list.is_empty() { _ = path.remove(&mut draft.status) } else { path.set(&mut draft.status, list.into()) }
        }
    }

    /// Whether someone who is still around wrote it, rather than a released definition.
    fn is_foreign(&self, owners: &Owners<'_>) -> bool {
        owners.others().any(|manager| Slug::of_manager(manager).is_none_or(|slug| self.cx.is_in_use(&slug)))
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

/// Built-in kinds do not store an empty string, such as a condition's empty message.
fn drop_unstored(status: &mut Value, live: &Value) {
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        if !items(&live["conditions"]).contains(condition) {
            condition.as_object_mut().into_iter().for_each(|condition| condition.retain(|_, value| *value != ""));
        }
    }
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

/// Removes the fields that only we wrote and no longer produce.
fn remove_abandoned(status: &mut Value, produced: &Value, owners: &Owners<'_>, at: &FieldPath, kept: &[FieldPath]) {
    let Some(map) = status.as_object_mut().filter(|_| !kept.contains(at)) else { return };
    map.retain(|key, inner| {
        let (owners, at) = (owners.field(key), at.join(key));
        if !owners.is_ours() || at.0 == ["conditions".into()] || kept.contains(&at) {
            return true;
        }
        if owners.is_atomic() && !owners.is_shared() && produced[key].is_object() {
            *inner = json!({});
        } else if inner.is_object() && !owners.is_atomic() {
            remove_abandoned(inner, &produced[key], &owners, &at, kept);
            return !produced[key].is_null() || inner.as_object().is_some_and(|rest| !rest.is_empty());
        }
        !produced[key].is_null() || owners.is_shared()
    });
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
