//! Follows each read that may find nothing, until a guard catches it or its template ends.
//!
//! A condition that asks about a field excuses the reads of that name in all its branches. That misses a read in the
//! wrong branch, but it never blames a right one.

use std::sync::Arc;

use super::checker::{Certainty, Checker, Loss, Risk, warning};
use crate::definition::{Diagnostic, Level};

/// These stand among the asked names of a condition whose branches may never be reached with the values at hand: it
/// tells types apart, or it reads a value that is written out, such as a switch in a var.
pub const TELLS_TYPES: &str = "(type)";
pub const READS_CONSTANT: &str = "(constant)";

pub fn casts_doubt(asked: &[String]) -> bool {
    asked.iter().any(|name| name == TELLS_TYPES || name == READS_CONSTANT)
}

/// What a template does with a missing value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnMissing {
    /// Its child is not rendered.
    Stalls,
    /// It is an answer, as to `readyWhen`.
    Answers,
}

impl Checker<'_> {
    /// For what stands before `default` or `is defined`.
    pub fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.risks.len();
        let result = work(self);
        for Risk { name, loss } in self.risks.split_off(start) {
            self.asked.push(name);
            if let Loss::Absent { finding, is_slip: true } = loss {
                self.diagnostics.push(Diagnostic { level: Level::Warning, ..(*finding).clone() });
            }
        }
        result
    }

    /// Also gives the names that the work asks about, or without which it fails.
    pub fn asking<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, Vec<String>) {
        let (asked, risks) = (self.asked.len(), self.risks.len());
        let result = work(self);
        let optional = self.risks[risks..].iter().filter(|risk| matches!(risk.loss, Loss::Optional { .. }));
        let mut names: Vec<_> = self.asked[asked..].iter().chain(optional.map(|risk| &risk.name)).cloned().collect();
        self.spend(names.len());
        names.sort();
        names.dedup();
        (result, names)
    }

    /// The same for the list of a loop or for a computed key. What follows runs for just those values, written or not.
    pub fn asking_for_values<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, Vec<String>) {
        let (result, mut asked) = self.asking(work);
        asked.retain(|name| name != READS_CONSTANT);
        (result, asked)
    }

    /// For what runs only after a condition that has asked about these names.
    pub fn under<T>(&mut self, asked: &[String], work: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.risks.len();
        let certainty = match casts_doubt(asked) {
            true => Certainty::Doubtful,
            // Each place that reads a var may reach only one of its branches.
            false if !self.vars.open.is_empty() => Certainty::Likely,
            false => Certainty::Certain,
        };
        let result = self.at_most(certainty, work);
        if !asked.is_empty() {
            self.spend(self.risks.len() - start);
            self.risks.extract_if(start.., |risk| asked.binary_search(&risk.name).is_ok()).for_each(drop);
        }
        result
    }

    /// Reports what is left at the end of a template. An optional field gets one warning, at its first such read.
    pub fn settle(&mut self, on_missing: OnMissing) {
        self.asked.clear();
        for Risk { name, loss } in std::mem::take(&mut self.risks) {
            match loss {
                Loss::Absent { finding, .. } => self.diagnostics.push((*finding).clone()),
                Loss::Optional { .. } if on_missing == OnMissing::Answers || self.assured.contains(&name) => {}
                Loss::Optional { field, .. } if self.warned.iter().any(|one| Arc::ptr_eq(one, &field)) => {}
                Loss::Optional { at, field } => {
                    self.warned.push(field);
                    let finding = warning(&at, format!("`{name}` may be left out, and then this is not rendered"));
                    self.report(
                        finding.hint("add `| default(…)`, test that it `is defined`, or require or default the field"),
                    );
                }
            }
        }
    }
}
