//! Whether a safeguard would stop an edit.

use serde::Serialize;

use crate::{cli::output::count, program::Brake};

/// For one definition.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdicts {
    pub name: String,
    /// `None` if it has no brake.
    pub brake: Option<BrakeVerdict>,
    /// `None` if its CRD does not change.
    pub crd_guard: Option<GuardVerdict>,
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

/// What the engine has stored of its brake.
pub enum Stored {
    Nothing,
    InForce { rule: Brake, spent: u64, is_tripped: bool },
    Unreadable,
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
    pub fn judge(written: Option<(Origin, Brake)>, stored: &Stored, tally: Tally) -> Option<Self> {
        let (in_force, spent, tripped) = match *stored {
            Stored::InForce { rule, spent, is_tripped } => (Some((Origin::Cluster, rule)), spent, is_tripped),
            Stored::Nothing | Stored::Unreadable => (None, 0, false),
        };
        let limits = written.into_iter().chain(in_force).map(|(from, rule)| (from, rule.limit(tally.children)));
        let (from, limit) = limits.min_by_key(|(_, limit)| *limit)?;
        let stops = |deletes: u64| deletes > 0 && (tripped || spent.saturating_add(deletes) > limit);
        let at_most = tally.deletes + tally.possible_recreates;
        let verdict = match stored {
            _ if stops(tally.deletes) => Verdict::Stops,
            _ if stops(at_most) => Verdict::Unknown,
            Stored::Unreadable if at_most > 0 => Verdict::Unknown,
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
        figures +=
            &if self.tripped { ", and it has tripped already".into() } else { format!(", and the limit is {limit}") };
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
                Verdict::Unknown => "the CRD guard may stop this".to_owned(),
            };
            Some(Statement { definition, verdict: *verdict, sentence, detail: message.as_deref() })
        });
        let brake = self.brake.as_ref().and_then(|brake| {
            Some(Statement { definition, verdict: brake.verdict, sentence: brake.sentence()?, detail: None })
        });
        guard.into_iter().chain(brake)
    }
}

#[cfg(test)]
mod tests {
    use super::{Origin::*, Verdict::*, *};

    #[test]
    fn the_stricter_brake_judges_and_what_is_unknown_never_passes() {
        let rule = |text: &str| Brake { max_deletes: text.parse().unwrap(), at_least: 0, window_seconds: 1 };
        let in_force = |text, spent, is_tripped| Stored::InForce { rule: rule(text), spent, is_tripped };
        for (stored, deletes, possible_recreates, expected) in [
            (Stored::Nothing, 3, 0, (Passes, Definition)),
            (Stored::Nothing, 4, 0, (Stops, Definition)),
            (Stored::Nothing, 3, 1, (Unknown, Definition)),
            (in_force("2", 0, false), 3, 0, (Stops, Cluster)),
            (in_force("9", 0, false), 4, 0, (Stops, Definition)),
            (in_force("3", 1, false), 3, 0, (Stops, Definition)),
            (in_force("3", 0, true), 1, 0, (Stops, Definition)),
            (in_force("3", 9, true), 0, 0, (Passes, Definition)),
            (Stored::Unreadable, 1, 0, (Unknown, Definition)),
            (Stored::Unreadable, 0, 0, (Passes, Definition)),
        ] {
            let tally = Tally { children: 10, deletes, possible_recreates };
            let found = BrakeVerdict::judge(Some((Definition, rule("30%"))), &stored, tally).unwrap();
            assert_eq!((found.verdict, found.from), expected, "{:?}", found.sentence());
        }
    }
}
