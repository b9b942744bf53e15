//! Whether a safeguard would stop an edit.

use serde::Serialize;

use crate::{cli::output::count, engine::governor::BrakeInForce, model::Failure, program::Brake};

/// For one definition.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdicts {
    pub name: String,
    /// `None` if it has no brake.
    pub brake: Option<BrakeVerdict>,
    /// `None` if its CRD does not change.
    pub crd_guard: Option<GuardVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_ledger: Option<MissingLedger>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MissingLedger {
    /// Where it was looked for.
    namespace: String,
    /// Otherwise the definition may simply be new.
    pub has_run: bool,
    pub message: String,
}

impl MissingLedger {
    pub fn new(namespace: &str, has_run: bool) -> Self {
        let (fact, advice) =
            if has_run { ("it has run, but has", "give") } else { ("it has", "unless it is new, give") };
        let message = format!(
            "{fact} no ledger in the namespace {namespace}, so the kinds that it has dropped and the brake in force \
             are unknown; {advice} the engine's namespace with -n"
        );
        Self { namespace: namespace.to_owned(), has_run, message }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Passes,
    Stops,
    Unknown,
}

#[derive(Serialize)]
pub struct GuardVerdict {
    pub verdict: Verdict,
    /// What would be lost, or why that is unknown.
    pub message: Option<String>,
    /// The hash that lets the change through.
    pub approval: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Definition,
    Default,
    Cluster,
}

/// What an edit costs, as the brake counts.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// The children and patches that exist before the edit.
    pub children: u64,
    pub deletes: u64,
    pub possible_recreates: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BrakeVerdict {
    pub verdict: Verdict,
    /// Of the strictest brake.
    from: Origin,
    limit: u64,
    /// How many have gone within the window already.
    spent: u64,
    tripped: bool,
    #[serde(flatten)]
    tally: Tally,
}

impl BrakeVerdict {
    /// `None` if no brake is known.
    pub fn judge(
        written: Option<(Origin, Brake)>,
        stored: &Result<Option<BrakeInForce>, Failure>,
        tally: Tally,
    ) -> Option<Self> {
        let in_force = stored.as_ref().ok().and_then(Option::as_ref);
        let (rules, tripped) = in_force.map_or((&[][..], false), |brake| (&brake.rules, brake.is_tripped));
        // A new rule inherits the deletes that are on record.
        let spent_under = |rule: Brake| {
            let same = rules.iter().find(|(known, _)| known.window_seconds == rule.window_seconds);
            same.or(rules.iter().max_by_key(|(_, spent)| *spent)).map_or(0, |(_, spent)| *spent)
        };
        let all = written.into_iter().chain(rules.iter().map(|(rule, _)| (Origin::Cluster, *rule)));
        let allowances = all.map(|(from, rule)| (from, rule.limit(tally.children), spent_under(rule)));
        let (from, limit, spent) = allowances.min_by_key(|(_, limit, spent)| limit.saturating_sub(*spent))?;
        let (room, at_most) = (limit.saturating_sub(spent), tally.deletes + tally.possible_recreates);
        let verdict = match at_most {
            0 => Verdict::Passes,
            _ if room < tally.deletes => Verdict::Stops,
            // A tripped brake goes by what had gone when it tripped, which the window may no longer show.
            _ if room < at_most || tripped || stored.is_err() => Verdict::Unknown,
            _ => Verdict::Passes,
        };
        Some(Self { verdict, from, limit, spent, tripped, tally })
    }

    /// `None` if there is nothing for the brake to count.
    fn sentence(&self) -> Option<String> {
        let Self { limit, spent, tally: Tally { children, deletes, possible_recreates }, .. } = *self;
        let whose = match self.from {
            Origin::Definition => "the brake",
            Origin::Default => "the default brake",
            Origin::Cluster => "the brake in force in the cluster",
        };
        let mut figures = format!("{deletes} of {children} would go");
        if possible_recreates > 0 {
            figures += &format!(", with up to {} more", count(possible_recreates as usize, "Recreate"));
        }
        if spent > 0 {
            figures += &format!(", after {spent} within the window");
        }
        figures += &format!(", and the limit is {limit}");
        if self.tripped {
            figures += "; it has tripped already";
        }
        (deletes + possible_recreates > 0).then(|| match self.verdict {
            Verdict::Passes => format!("{whose} would let this through: {figures}"),
            Verdict::Stops => format!("{whose} would stop this: {figures}; the deletes would wait for an approval"),
            Verdict::Unknown => format!("{whose} may stop this: {figures}"),
        })
    }
}

/// One verdict in words.
pub struct Statement<'a> {
    pub definition: &'a str,
    pub verdict: Verdict,
    /// Our own words.
    pub sentence: String,
    /// Text that may come from users.
    pub detail: Option<&'a str>,
}

impl Verdicts {
    /// Those that are worth a line.
    pub fn statements(&self) -> impl Iterator<Item = Statement<'_>> {
        let definition = self.name.as_str();
        let guard = self.crd_guard.as_ref().and_then(|GuardVerdict { verdict, message, approval }| {
            let until = approval.as_ref().map(|hash| format!(" until {hash} is approved")).unwrap_or_default();
            let sentence = match verdict {
                Verdict::Passes => return None,
                Verdict::Stops => format!("the CRD guard would stop this{until}"),
                Verdict::Unknown => format!("the CRD guard may stop this{until}"),
            };
            Some(Statement { definition, verdict: *verdict, sentence, detail: message.as_deref() })
        });
        let brake = self.brake.as_ref().and_then(|brake| {
            Some(Statement { definition, verdict: brake.verdict, sentence: brake.sentence()?, detail: None })
        });
        let ledger = self.missing_ledger.as_ref().filter(|missing| missing.has_run).map(|missing| Statement {
            definition,
            verdict: Verdict::Unknown,
            sentence: "deletions may be missing here".to_owned(),
            detail: Some(&missing.message),
        });
        ledger.into_iter().chain(guard).chain(brake)
    }
}

#[cfg(test)]
mod tests {
    use super::{Origin::*, Verdict::*, *};

    #[test]
    fn the_stricter_brake_judges_and_what_is_unknown_never_passes() {
        let rule = |text: &str| Brake { max_deletes: text.parse().unwrap(), at_least: 0, window_seconds: 1 };
        let in_force =
            |text, spent, is_tripped| Ok(Some(BrakeInForce { rules: vec![(rule(text), spent)], is_tripped }));
        let unreadable = || Err(Failure::new(crate::model::Cause::Forbidden, "no"));
        for (stored, deletes, possible_recreates, expected) in [
            (Ok(None), 3, 0, (Passes, Definition)),
            (Ok(None), 4, 0, (Stops, Definition)),
            (Ok(None), 3, 1, (Unknown, Definition)),
            (in_force("2", 0, false), 3, 0, (Stops, Cluster)),
            (in_force("9", 0, false), 4, 0, (Stops, Definition)),
            (in_force("3", 1, false), 3, 0, (Stops, Definition)),
            (in_force("3", 0, true), 1, 0, (Unknown, Definition)),
            (in_force("3", 9, true), 0, 0, (Passes, Definition)),
            (unreadable(), 1, 0, (Unknown, Definition)),
            (unreadable(), 0, 0, (Passes, Definition)),
        ] {
            let tally = Tally { children: 10, deletes, possible_recreates };
            let found = BrakeVerdict::judge(Some((Definition, rule("30%"))), &stored, tally).unwrap();
            assert_eq!((found.verdict, found.from), expected, "{:?}", found.sentence());
        }
    }
}
