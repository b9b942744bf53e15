//! `rollout` and `brake`, checked.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{definition::OnFailure, model::Selector};

#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// Without the last one, which moves all that is left.
    pub steps: Vec<RolloutStep>,
    pub soak: Duration,
    pub deadline: Duration,
    pub max_failed: Amount,
    pub on_failure: OnFailure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutStep {
    Selector(Selector),
    Percent(u64),
    Approve,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Brake {
    pub max_deletes: Amount,
    pub at_least: u64,
    pub window_seconds: u64,
}

impl Brake {
    pub const DEFAULT_WINDOW: Duration = Duration::from_secs(600);

    /// How many objects may go, of a definition with this many children.
    pub fn limit(&self, children: u64) -> u64 {
        match self.max_deletes {
            Amount::Number(number) => number,
            Amount::Percent(_) => self.max_deletes.of(children).max(self.at_least.saturating_sub(1)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Amount {
    Number(u64),
    Percent(u64),
}

impl Amount {
    /// Rounded down, since it is always an upper bound.
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Self::Number(number) => number,
            Self::Percent(percent) => whole.saturating_mul(percent) / 100,
        }
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Number),
        }
        .ok_or("expected a whole number from 0, or a whole percentage from 0% to 100%")
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
