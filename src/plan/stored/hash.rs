//! The hash of what was rendered, kept on the child. It shows a change of the template without a request.
//!
//! The format is `1.<hash>`, then one part for each `ignore` with a `when`: the hash of the template's values at that
//! path, or `-` if they were ignored. So switching a path to ignored causes no write.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    model::{Digest, FieldPath, Kind, Step},
    template::{Fault, JsonPath, Run},
};

#[derive(Clone)]
pub struct Rule<'a> {
    pub path: &'a JsonPath,
    pub conditional: bool,
    pub active: bool,
}

#[derive(Clone)]
pub struct Hash {
    main: Digest,
    conditional: Vec<String>,
    /// Of the object with no path left out, which is what was stored before an `ignore` was added.
    whole: Digest,
}

impl Hash {
    pub fn of(desired: &Value, kind: &Kind) -> Self {
        let whole = Digest::of(&hashed(desired, kind));
        Self { main: whole, conditional: vec![], whole }
    }

    pub fn ignoring(desired: &Value, kind: &Kind, rules: &[Rule<'_>], run: &Run) -> Result<Self, Fault> {
        if rules.is_empty() {
            return Ok(Self::of(desired, kind));
        }
        let mut desired = hashed(desired, kind);
        let (whole, mut conditional, mut left_out) = (Digest::of(&desired), vec![], vec![]);
        for rule in rules {
            if rule.conditional {
                let selected = (!rule.active).then(|| rule.path.select(&desired, run)).transpose()?;
                conditional.push(selected.map_or_else(|| "-".to_owned(), |values| Digest::of(&values).short(8)));
            }
            left_out.extend(rule.path.locate(&desired, run)?.into_iter().filter(is_ignorable));
        }
        FieldPath::remove_all(left_out, desired.to_mut());
        Ok(Self { main: Digest::of(&desired), conditional, whole })
    }

    pub fn text(&self) -> String {
        [format!("1.{}", self.main)].into_iter().chain(self.conditional.iter().cloned()).collect::<Vec<_>>().join(".")
    }

    pub fn matches(&self, stored: &str) -> bool {
        let parts: Vec<_> = stored.split('.').collect();
        let ["1", main, conditional @ ..] = parts.as_slice() else { return false };
        let same_parts = conditional.len() == self.conditional.len()
            && self.conditional.iter().zip(conditional).all(|(ours, theirs)| ours == "-" || ours == theirs);
        Digest::parse(main)
            .is_some_and(|main| main == self.main && same_parts || main == self.whole && conditional.is_empty())
    }
}

/// A hash of a short password could be guessed at by anyone who may read the metadata.
fn hashed<'a>(desired: &'a Value, kind: &Kind) -> Cow<'a, Value> {
    let mut desired = Cow::Borrowed(desired);
    if kind.id.is_secret() {
        let data = desired.to_mut().get_mut("data").and_then(Value::as_object_mut);
        data.into_iter().flatten().for_each(|(_, value)| *value = Value::Null);
    }
    desired
}

/// A wildcard may reach the object's identity and what the server keeps.
pub fn is_ignorable(path: &FieldPath) -> bool {
    match path.0.as_slice() {
        [Step::Key(top), Step::Key(key), ..] if top == "metadata" => {
            matches!(key.as_str(), "labels" | "annotations" | "finalizers")
        }
        [Step::Key(top), ..] => !matches!(top.as_str(), "metadata" | "apiVersion" | "kind"),
        _ => false,
    }
}
