//! Compiles `rollout` and `brake`.

use std::time::Duration;

use super::Builder;
use crate::{
    definition::{self as written, Finding, Level, OnFailure},
    model::{FieldPath, Selector, time},
    program::{Amount, Brake, Rollout, RolloutStep},
};

const MAX_STEPS: usize = 50;
/// Far more than anyone waits, and little enough that no clock overflows.
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

impl Builder {
    pub(super) fn rollout(&mut self, rollout: &written::Rollout, at: &FieldPath) -> Rollout {
        if rollout.steps.len() > MAX_STEPS {
            self.report(Finding::error(&at.join("steps"), format!("more than the limit of {MAX_STEPS} steps")));
        }
        let (mut steps, mut reached) = (vec![], 0);
        for (index, step) in rollout.steps.iter().take(MAX_STEPS).enumerate() {
            let at = at.join("steps").join(index);
            let step = self.rollout_step(step, &at);
            if let Some(RolloutStep::Percent(percent)) = step
                && percent <= std::mem::replace(&mut reached, percent)
            {
                let finding = Finding::error(&at.join("percent"), "this is no more than an earlier step's `percent`");
                self.report(finding.hint("steps are cumulative, as in 10, then 50"));
            }
            steps.extend(step);
        }
        let max_failed = rollout.max_failed.as_ref().map(|amount| self.amount(amount, &at.join("maxFailed")));
        Rollout {
            steps,
            soak: self.duration(&rollout.soak, &at.join("soak"), true).unwrap_or(Duration::from_secs(60)),
            deadline: self.duration(&rollout.deadline, &at.join("deadline"), false).unwrap_or(Duration::from_secs(600)),
            max_failed: max_failed.unwrap_or(Amount::Number(0)),
            on_failure: rollout.on_failure.unwrap_or(OnFailure::Halt),
        }
    }

    fn rollout_step(&mut self, step: &written::RolloutStep, at: &FieldPath) -> Option<RolloutStep> {
        let built = match (&step.selector, step.percent, step.approve) {
            (Some(selector), None, None) => Selector::new(selector)
                .map(RolloutStep::Selector)
                .map_err(|why| Finding::error(&at.join("selector"), why)),
            (None, Some(percent @ 1..=100), None) => Ok(RolloutStep::Percent(percent.unsigned_abs())),
            (None, Some(_), None) => Err(Finding::error(&at.join("percent"), "expected a number from 1 to 100")),
            (None, None, Some(true)) => Ok(RolloutStep::Approve),
            (None, None, Some(false)) => return None,
            _ => Err(Finding::error(at, "a step has exactly one of `selector`, `percent` and `approve`")
                .hint("start each step on a line of its own with `- `")),
        };
        built.map_err(|finding| self.report(finding)).ok()
    }

    pub(super) fn brake(&mut self, brake: &written::Brake, at: &FieldPath) -> Brake {
        let max_deletes = self.amount(&brake.max_deletes, &at.join("maxDeletes"));
        match (brake.at_least, max_deletes) {
            (Some(..0), _) => self.report(Finding::error(&at.join("atLeast"), "expected a whole number from 0")),
            (Some(_), Amount::Number(_)) => {
                let finding = Finding::error(&at.join("atLeast"), "`atLeast` counts only with a percentage");
                self.report(finding.level(Level::Suspect).hint("remove it, or write `maxDeletes` as in `30%`"));
            }
            _ => {}
        }
        let window = self.duration(&brake.window, &at.join("window"), false).unwrap_or(Brake::DEFAULT_WINDOW);
        let at_least = brake.at_least.unwrap_or(0).unsigned_abs();
        Brake { max_deletes, at_least, window_seconds: window.as_secs().max(1) }
    }

    pub(super) fn amount(&mut self, amount: &written::Amount, at: &FieldPath) -> Amount {
        let parsed = match amount {
            written::Amount::Number(number) => number.to_string().parse(),
            written::Amount::Text(text) => text.parse(),
        };
        parsed.map_err(|why| self.report(Finding::error(at, why))).unwrap_or(Amount::Percent(0))
    }

    fn duration(&mut self, text: &Option<String>, at: &FieldPath, may_be_zero: bool) -> Option<Duration> {
        let checked = time::parse_duration(text.as_ref()?).and_then(|duration| match duration {
            Duration::ZERO if !may_be_zero => Err("expected more than 0s".to_owned()),
            _ if MAX_DURATION < duration => Err("expected at most a year".to_owned()),
            _ => Ok(duration),
        });
        checked.map_err(|why| self.report(Finding::error(at, why))).ok()
    }
}
