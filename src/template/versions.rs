//! Versions and constraints, with the rules of Helm's `semverCompare`. The `semver` crate has Cargo's, under which
//! `>=1.29.0-0` refuses `1.30.5-gke.1`.
//!
//! Two answers differ from Helm's on purpose. Helm matches no version with a suffix unless the constraint has one,
//! while here the suffix is then ignored. And `~0.0.0` means `0.0.x`, where Helm takes it for any version.

use std::sync::LazyLock;

use regex::Regex;
use semver::Prerelease;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    numbers: [u64; 3],
    /// An empty one sorts last.
    suffix: Prerelease,
}

/// The numbers of `v1.2.3-rc.1+build`, and its suffix if it has one.
fn split(text: &str) -> (&str, Option<&str>) {
    let text = text.trim_start_matches('v').split('+').next().unwrap_or_default();
    text.split_once('-').map_or((text, None), |(numbers, suffix)| (numbers, Some(suffix)))
}

impl Version {
    /// Numbers that are not given are zero.
    fn new<'a>(given: impl Iterator<Item = &'a str>, suffix: Option<&str>) -> Option<Self> {
        let mut numbers = [0; 3];
        for (position, number) in given.enumerate() {
            *numbers.get_mut(position)? = number.parse().ok()?;
        }
        let suffix = suffix.map_or(Some(Prerelease::EMPTY), |text| text.parse().ok().filter(|_| !text.is_empty()))?;
        Some(Self { numbers, suffix })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    Unequal,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

#[derive(Debug)]
struct Term {
    operator: Operator,
    bound: Version,
    /// How many numbers are written before the end or a wildcard.
    given: usize,
}

impl Term {
    fn parse(operator: &str, version: &str) -> Option<Self> {
        let operator = match operator {
            "" | "=" => Operator::Equal,
            "!=" => Operator::Unequal,
            ">" => Operator::Above,
            ">=" | "=>" => Operator::AtLeast,
            "<" => Operator::Below,
            "<=" | "=<" => Operator::AtMost,
            "~" | "~>" => Operator::Tilde,
            "^" => Operator::Caret,
            _ => return None,
        };
        let (numbers, suffix) = split(version);
        let is_wildcard = |part: &str| matches!(part, "x" | "X" | "*");
        // What follows a wildcard counts for nothing, but must be well formed.
        Version::new(numbers.split('.').map(|part| if is_wildcard(part) { "0" } else { part }), None)?;
        let given = numbers.split('.').take_while(|part| !is_wildcard(part));
        Some(Self { operator, bound: Version::new(given.clone(), suffix)?, given: given.count() })
    }

    fn admits(&self, version: &Version) -> bool {
        let (bound, given) = (&self.bound, self.given);
        let by_first = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        let is_within = |count: usize| version >= bound && by_first(count).is_eq();
        match (self.operator, given) {
            (Operator::Equal, 3) => version == bound,
            (Operator::Equal | Operator::Tilde, _) => is_within(given.min(2)),
            // Helm reads `^*` as `^0.0.0`, and `<=*` as `<=0.0`.
            (Operator::Caret, 0) => is_within(3),
            (Operator::Caret, _) => {
                is_within(bound.numbers.iter().position(|number| *number != 0).map_or(given, |first| first + 1))
            }
            (Operator::Unequal, 1) => by_first(1).is_ne(),
            (Operator::Unequal, 2) => by_first(2).is_ne() || version.suffix != bound.suffix,
            (Operator::Unequal, _) => version != bound,
            (Operator::Above, 1 | 2) => by_first(given).is_gt(),
            (Operator::Above, _) => version > bound,
            (Operator::AtMost, 0) => by_first(2).is_le(),
            (Operator::AtMost, 1 | 2) => by_first(given).is_le(),
            (Operator::AtMost, _) => version <= bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Below, _) => version < bound,
        }
    }
}

/// Alternatives, of which one must hold with all its terms.
#[derive(Debug)]
pub struct Constraint(Vec<Vec<Term>>);

impl Constraint {
    pub const EXPECTED: &str = "a constraint such as '>=1.2, <2'";

    pub fn parse(text: &str) -> Option<Self> {
        text.split("||").map(Self::terms).collect::<Option<_>>().map(Self)
    }

    fn terms(text: &str) -> Option<Vec<Term>> {
        static TERM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\s*(!=|[<>=~^]*)\s*([^\s,<>=~^]+)").expect("the pattern is valid"));
        let written: Vec<[&str; 2]> = TERM.captures_iter(text).map(|term| term.extract().1).collect();
        let (mut rest, mut terms) = (&written[..], vec![]);
        loop {
            rest = match rest {
                [["", from], ["", "-"], ["", to], rest @ ..] => {
                    terms.extend([Term::parse(">=", from)?, Term::parse("<=", to)?]);
                    rest
                }
                [[operator, version], rest @ ..] => {
                    terms.push(Term::parse(operator, version)?);
                    rest
                }
                [] => return Some(terms).filter(|terms| !terms.is_empty()),
            };
        }
    }

    /// `None` if the text is no version.
    pub fn admits(&self, version: &str) -> Option<bool> {
        let has_suffix = |terms: &Vec<Term>| terms.iter().any(|term| !term.bound.suffix.is_empty());
        let (numbers, suffix) = split(version.trim());
        // `1.30.2-gke.1` is a vendor's release, so a suffix counts only if the constraint has one too.
        let version = Version::new(numbers.split('.'), suffix.filter(|_| self.0.iter().any(has_suffix)))?;
        let mut eligible = self.0.iter().filter(|terms| version.suffix.is_empty() || has_suffix(terms));
        Some(eligible.any(|terms| terms.iter().all(|term| term.admits(&version))))
    }

    pub fn has_tilde_zero(&self) -> bool {
        let is_it = |term: &Term| term.operator == Operator::Tilde && term.given == 3 && term.bound.numbers == [0; 3];
        self.0.iter().flatten().any(is_it)
    }
}
