//! Judges a change of a CRD against every object of its kind, whatever its namespace, labels and shard.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::Value;

use super::{
    impact::{Harm, Impact},
    probe::Probe,
    versions,
    widening::only_widens,
};
use crate::{
    cluster::Api,
    model::{
        Failure, FieldPath, Object, Selector, ShortDigest, condition,
        constraints::{Checker, RULES},
        items,
    },
    plan,
};

/// How many objects a finding names.
const NAMED: usize = 3;

/// What the judge may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Means {
    /// What only the server can validate then counts as not judged.
    Reads,
    DryRuns,
}

/// Why a change waits for a person.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    /// It approves this change of this generation of the CRD, with harm to these fields and no others. It does not
    /// depend on the [`Means`].
    pub hash: ShortDigest,
    findings: Vec<Finding>,
    /// Of the impact on all objects, if they could be read.
    pub(super) fingerprint: Option<u128>,
}

#[derive(Clone, Debug, PartialEq)]
enum Finding {
    Certain(Harm, Users),
    /// The search ended before all had been found.
    AtLeast(Harm, Users),
    Possible(Harm, Users),
    Unreadable(Failure),
}

/// The objects that a finding is about.
#[derive(Clone, Debug, Default, PartialEq)]
struct Users {
    count: usize,
    first: Vec<String>,
}

impl Users {
    fn add(&mut self, object: &Object) {
        self.count += 1;
        if self.first.len() < NAMED {
            self.first.push(object.reference().qualified_name());
        }
    }
}

/// What the server is asked about one constraint.
struct Inquiry<'a> {
    schema: &'a Value,
    rule: Option<&'a Value>,
    by_value: BTreeMap<String, Users>,
    users: Users,
}

/// Whether there could be an object that the change would harm.
pub fn may_harm(desired: &Value, live: &Object) -> bool {
    let is_established = condition(live, "Established").is_some_and(|condition| condition["status"] == "True");
    // The default of the whole status applies only where none is stored, and only a rule above it can object to it.
    let has_root_rules = !items(&versions::schema(desired)[RULES]).is_empty();
    let [old, new] = [&**live, desired].map(|crd| {
        let mut schema = versions::schema(crd).clone();
        if !has_root_rules {
            FieldPath::keys(&["properties", "status", "default"]).remove(&mut schema);
        }
        schema
    });
    is_established && !only_widens(&old, &new)
}

/// `None` if the change is safe. It is an error if asking again may give an answer.
pub async fn judge(api: &Api, desired: &Value, live: &Object, means: Means) -> Result<Option<Objection>, Failure> {
    if !may_harm(desired, live) {
        return Ok(None);
    }
    let (old, new) = (versions::schema(live), versions::schema(desired));
    let hash = |harms: Option<BTreeSet<&Harm>>| ShortDigest::of(&(live.uid(), live.generation(), new, harms));
    let (mut checker, mut fingerprint) = (Checker::default(), 0);
    let (mut harms, mut inquiries) = (BTreeMap::<Harm, Users>::new(), BTreeMap::<Harm, Inquiry<'_>>::new());
    let visit = |object: Object| {
        let impact = Impact::of(&mut checker, old, new, &object);
        fingerprint ^= impact.fingerprint(&object);
        impact.harms.into_iter().for_each(|harm| harms.entry(harm).or_default().add(&object));
        let questions = impact.questions.into_iter().map(|one| ((one.harm, one.value), (one.schema, one.rule)));
        let mut last = None;
        for ((harm, value), (schema, rule)) in questions.collect::<BTreeMap<_, _>>() {
            let inquiry = Inquiry { schema, rule, by_value: BTreeMap::new(), users: Users::default() };
            let inquiry = inquiries.entry(harm.clone()).or_insert(inquiry);
            inquiry.by_value.entry(value).or_default().add(&object);
            if last.replace(harm.clone()) != Some(harm) {
                inquiry.users.add(&object);
            }
        }
    };
    match api.each(&versions::kind_to_list(live), None, &Selector::default(), Api::PAGE, visit).await {
        Err(failure) if failure.needs_a_person() || versions::kind(live).is_none() => {
            let findings = vec![Finding::Unreadable(failure)];
            return Ok(Some(Objection { hash: hash(None), findings, fingerprint: None }));
        }
        outcome => outcome?,
    }
    let hash = hash(Some(harms.keys().chain(inquiries.keys()).collect()));
    let mut findings: Vec<_> = harms.into_iter().map(|(harm, users)| Finding::Certain(harm, users)).collect();
    for (harm, Inquiry { schema, rule, by_value, users }) in inquiries {
        let (values, holders): (Vec<_>, Vec<_>) = by_value.iter().map(|(value, users)| (value.as_str(), users)).unzip();
        let invalid = match means {
            Means::Reads => None,
            Means::DryRuns if harm.field.is_empty() => {
                Probe::new(api, live, schema, rule).of_whole_objects().invalid(&values, NAMED).await?
            }
            Means::DryRuns => Probe::new(api, live, schema, rule).invalid(&values, NAMED).await?,
        };
        findings.extend(match invalid {
            None => Some(Finding::Possible(harm, users)),
            Some(invalid) => {
                let names: BTreeSet<_> = invalid.iter().flat_map(|index| holders[*index].first.clone()).collect();
                let most = invalid.iter().map(|index| holders[*index].count).max();
                let users = |most: usize| Users { count: most.max(names.len()), first: Vec::from_iter(names) };
                most.map(|most| Finding::AtLeast(harm, users(most)))
            }
        });
    }
    Ok((!findings.is_empty()).then_some(Objection { hash, findings, fingerprint: Some(fingerprint) }))
}

impl Objection {
    /// Whether some harm is known, rather than only not ruled out.
    pub fn is_certain(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding, Finding::Certain(..) | Finding::AtLeast(..)))
    }
}

/// It names fields, constraints and objects, but never a stored value.
impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plan::list(self.findings.iter().map(Finding::to_string)))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 120;
        let short = |text: &str| match text.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.to_owned(),
        };
        let (harm, users, at_least) = match self {
            Self::Unreadable(failure) => return write!(f, "the stored objects cannot be listed: {failure}"),
            Self::Certain(harm, users) | Self::Possible(harm, users) => (harm, users, ""),
            Self::AtLeast(harm, users) => (harm, users, "at least "),
        };
        let effect = match (self, harm.breaks.as_deref()) {
            (_, None) => "would be erased from".to_owned(),
            (Self::Possible(..), Some(constraint)) => format!("cannot be checked against `{}` in", short(constraint)),
            (_, Some(constraint)) => format!("would break `{}` in", short(constraint)),
        };
        let (count, names) = (users.count, users.first[..users.first.len().min(NAMED)].join(", "));
        let (plural, more) = (if count == 1 { "" } else { "s" }, if count > NAMED { ", …" } else { "" });
        let field = if harm.field.is_empty() { "the object".to_owned() } else { short(&harm.field) };
        write!(f, "{field} {effect} {at_least}{count} parent{plural} ({names}{more})")
    }
}
