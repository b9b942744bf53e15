use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::Object;

/// Anything whose labels can be looked up.
pub trait Labels {
    fn label(&self, key: &str) -> Option<&str>;
}

impl Labels for Object {
    fn label(&self, key: &str) -> Option<&str> {
        Object::label(self, key)
    }
}

impl Labels for BTreeMap<String, String> {
    fn label(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }
}

/// A label selector. Unlike kube's it can key a map, and it refuses text that would change the meaning of the query
/// that it is printed into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Term>);

/// The label has one of `values` (any value, if there are none), or the opposite.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Term {
    key: String,
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    pub fn new(selector: &LabelSelector) -> Result<Self, String> {
        let mut terms = vec![];
        for (key, value) in selector.match_labels.iter().flatten() {
            terms.push(Term { key: key.clone(), values: vec![value.clone()], negated: false });
        }
        for requirement in selector.match_expressions.iter().flatten() {
            let values = requirement.values.clone().unwrap_or_default();
            let negated = match (requirement.operator.as_str(), values.is_empty()) {
                ("In", false) | ("Exists", true) => false,
                ("NotIn", false) | ("DoesNotExist", true) => true,
                (operator @ ("In" | "NotIn"), true) => return Err(format!("the operator {operator} needs values")),
                (operator @ ("Exists" | "DoesNotExist"), false) => {
                    return Err(format!("the operator {operator} takes no values"));
                }
                (other, _) => return Err(format!("`{other}` is not one of In, NotIn, Exists and DoesNotExist")),
            };
            terms.push(Term { key: requirement.key.clone(), values, negated });
        }
        let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        for term in &terms {
            if term.key.is_empty() || !is_word(&term.key) {
                return Err(format!("`{}` is not a valid label key", term.key));
            }
            if let Some(value) = term.values.iter().find(|value| !is_word(value)) {
                return Err(format!("`{value}` is not a valid label value"));
            }
        }
        Ok(Self(terms))
    }

    /// The label `key` has one of `values`, or any value if there are none.
    pub fn label(key: &str, values: Vec<String>) -> Self {
        Self(vec![Term { key: key.to_owned(), values, negated: false }])
    }

    pub fn matches(&self, labels: &impl Labels) -> bool {
        self.0.iter().all(|term| {
            let allowed = |value: &str| term.values.is_empty() || term.values.iter().any(|one| one == value);
            labels.label(&term.key).is_some_and(allowed) != term.negated
        })
    }

    /// The keys that an object must have, each with its allowed values. If there are none, any will do.
    pub fn required(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter(|term| !term.negated).map(|term| (term.key.as_str(), term.values.as_slice()))
    }

    /// Only that the required keys exist. Selectors that differ in their values can share one watch through it.
    pub fn keys_only(&self) -> Self {
        Self(self.required().map(|(key, _)| Term { key: key.to_owned(), values: vec![], negated: false }).collect())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Term { key, values, negated }| match (values.as_slice(), negated) {
            ([], false) => key.clone(),
            ([], true) => format!("!{key}"),
            ([value], false) => format!("{key}={value}"),
            ([value], true) => format!("{key}!={value}"),
            (_, false) => format!("{key} in ({})", values.join(",")),
            (_, true) => format!("{key} notin ({})", values.join(",")),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}
