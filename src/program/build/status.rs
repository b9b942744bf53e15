//! Compiles `preconditions` and `status`.

use super::Builder;
use crate::program::{Case, Condition, Precondition, Status, fit, reads::Owner};
use crate::{
    definition::{self as written, Builtin, Expression, Finding, Level, Place},
    model::{FieldPath, Kind},
    template::Template,
};

/// Rollouts, Services and the scheduler go by these, so they are not the engine's unless a definition asks for them.
fn written_by_kubernetes(kind: &Kind) -> Vec<Builtin> {
    let has_generation = kind.shape.field("status").is_some_and(|status| status.field("observedGeneration").is_some());
    let parts =
        [(Builtin::ObservedGeneration, has_generation && !kind.custom), (Builtin::Ready, kind.id.has_kubelets_ready())];
    parts.into_iter().filter_map(|(part, is_written)| is_written.then_some(part)).collect()
}

impl Builder {
    fn reason(&mut self, written: &str, at: &FieldPath) -> Template {
        let reason = self.text(written, at, "reason");
        if reason.literal_text().is_some_and(|text| !crate::model::is_reason(text)) {
            self.report(
                Finding::error(&at.join("reason"), "a reason is one CamelCase word")
                    .hint("put the sentence in `message`"),
            );
        }
        reason
    }

    pub(super) fn precondition(&mut self, written: &written::Precondition, at: &FieldPath) -> Precondition {
        self.enter(Owner::Other, &[]);
        let unmet = match &written.require {
            Expression::Text(text) => format!("not met: {}", text.trim()),
            Expression::Constant(constant) => format!("not met: {constant}"),
        };
        Precondition {
            require: self.expr(&written.require, &at.join("require")),
            reason: self.reason(written.reason.as_deref().unwrap_or("PreconditionFailed"), at),
            message: written
                .message
                .as_ref()
                .map_or(Template::Literal(unmet.into()), |message| self.text(message, at, "message")),
            hold_status: written.hold_status,
        }
    }

    pub(super) fn status(&mut self, status: &written::Status, at: &FieldPath, parent: Option<&Kind>) -> Status {
        self.enter(Owner::Other, &["reconcile"]);
        let fields = status.fields.as_ref().map(|fields| self.template(&fields.to_value(), &at.join("fields")));
        if let Some((fields, shape)) = fields.as_ref().zip(parent.and_then(|parent| parent.shape.field("status"))) {
            fit::template(fields, shape, &at.join("fields"), &mut self.compiler.findings);
        }
        if fields.as_ref().is_some_and(|fields| fields.entry("conditions").is_some()) {
            let finding = Finding::error(
                Place::key(&at.join("fields").join("conditions")),
                "conditions cannot be written as a field",
            );
            self.report(finding.hint("use `status.conditions`"));
        }
        let mut conditions: Vec<Condition> = vec![];
        for (condition, at) in self.limited(&status.conditions, &at.join("conditions")) {
            let name = &condition.r#type;
            if conditions.iter().any(|known| known.r#type == *name) {
                self.report(
                    Finding::error(&at.join("type"), format!("the type `{name}` is used twice"))
                        .hint("join their cases"),
                );
            } else if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
                self.report(Finding::error(
                    &at.join("type"),
                    "a condition's type is one literal word, such as `Available`",
                ));
            }
            conditions.push(Condition {
                r#type: name.clone(),
                remove_when: self.optional_expr(&condition.remove_when, &at, "removeWhen"),
                cases: self
                    .limited(&condition.cases, &at.join("cases"))
                    .map(|(case, at)| self.case(case, &at, name))
                    .collect(),
            });
        }
        let all =
            [Builtin::ObservedGeneration, Builtin::Reconciled, Builtin::Ready, Builtin::Stalled, Builtin::Contested];
        let can_skip = self.compiler.can_skip;
        let all = all.into_iter().chain(can_skip.then_some(Builtin::Skipped));
        let mut reserved = parent.map(written_by_kubernetes).unwrap_or_default();
        let builtin = status.builtin.clone().unwrap_or_else(|| all.filter(|part| !reserved.contains(part)).collect());
        let has_rule = conditions.iter().any(|rule| rule.r#type == "Ready");
        for part in reserved.extract_if(.., |part| builtin.contains(part) || *part == Builtin::Ready && has_rule) {
            let (key, name) = match part {
                Builtin::Ready => (if has_rule { "conditions" } else { "builtin" }, "Ready"),
                _ => ("builtin", "observedGeneration"),
            };
            let message = format!("this overwrites the `{name}` that Kubernetes itself writes on the parent");
            self.report(Finding::error(Place::key(&at.join(key)), message).level(Level::Warning).hint("leave it out"));
        }
        Status { fields, conditions, builtin, reserved, can_skip }
    }

    fn case(&mut self, case: &written::Case, at: &FieldPath, r#type: &str) -> Case {
        let status = match &case.status {
            Expression::Constant(constant) => Template::Literal((*constant).into()),
            Expression::Text(text) => self.text(text, at, "status"),
        };
        if let Some(text) = status.literal_text().filter(|text| crate::model::condition_status(text).is_none()) {
            let finding = Finding::error(&at.join("status"), format!("`{text}` is not a condition's status"));
            self.report(finding.hint("write True, False or Unknown, or put an expression in `${{ }}`"));
        }
        let default_reason: String =
            r#type.rsplit('/').next().unwrap_or_default().chars().filter(char::is_ascii_alphanumeric).collect();
        Case {
            when: self.optional_expr(&case.when, at, "when"),
            status,
            reason: case
                .reason
                .as_ref()
                .map_or(Template::Literal(default_reason.into()), |reason| self.reason(reason, at)),
            message: self.text(case.message.as_deref().unwrap_or_default(), at, "message"),
        }
    }
}
