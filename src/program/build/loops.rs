//! Compiles the keys that go with `forEach`: `rolling` and `onError`.

use super::Builder;
use crate::{
    definition::{self as written, Finding, OnError, Place},
    model::FieldPath,
    program::Amount,
};

impl Builder {
    pub(super) fn rolling(&mut self, child: &written::Child, at: &FieldPath) -> Option<Amount> {
        let (rolling, at) = (child.rolling.as_ref()?, at.join("rolling"));
        if child.for_each.is_none() {
            let finding = Finding::error(Place::key(&at), "`rolling` needs `forEach`");
            self.report(finding.hint("order entries with `dependsOn`"));
        }
        let (Some(written), at) = (&rolling.max_unavailable, at.join("maxUnavailable")) else {
            return Some(Amount::Number(1));
        };
        let reported = self.compiler.findings.len();
        let amount = self.amount(written, &at);
        if matches!(amount, Amount::Number(0) | Amount::Percent(0)) {
            // One message is enough for a value that is no amount at all.
            self.compiler.findings.truncate(reported);
            self.report(Finding::error(&at, "expected a whole number from 1, or a whole percentage from 1% to 100%"));
        }
        Some(amount)
    }

    pub(super) fn skips_errors(&mut self, on_error: Option<OnError>, has_loop: bool, at: &FieldPath) -> bool {
        if on_error.is_some() && !has_loop {
            let finding = Finding::error(Place::key(&at.join("onError")), "`onError` needs `forEach`");
            self.report(finding.hint("for a loop inside a template, write `$onError: Skip` beside its `$for`"));
        }
        let skips = on_error == Some(OnError::Skip);
        self.compiler.can_skip |= skips;
        skips
    }
}
