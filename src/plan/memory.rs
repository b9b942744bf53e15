//! What must outlast a child, kept in an annotation on the parent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Object, ObjectRef, names::Slug};

/// How many outcomes are kept beyond those of the `Once` children that are still rendered.
const FORMER_OUTCOMES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    once: Vec<Outcome>,
    /// The other objects that hold fields to withdraw.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub patched: BTreeSet<ObjectRef>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub before_delete_done: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Outcome {
    #[serde(flatten)]
    object: ObjectRef,
    ready: bool,
}

impl Memory {
    pub fn read(parent: &Object, slug: &Slug) -> Self {
        parent
            .annotation(&slug.memory_annotation())
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// `None` if there is nothing to remember.
    pub fn text(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }

    /// Whether the `Once` child became ready, if its outcome is known.
    pub fn outcome(&self, object: &ObjectRef) -> Option<bool> {
        self.once.iter().find(|outcome| outcome.object == *object).map(|outcome| outcome.ready)
    }

    pub fn record(&mut self, object: &ObjectRef, ready: bool) {
        if self.outcome(object) != Some(ready) {
            self.once.retain(|outcome| outcome.object != *object);
            self.once.push(Outcome { object: object.clone(), ready });
        }
    }

    pub fn forget_oldest(&mut self, is_rendered: impl Fn(&ObjectRef) -> bool) {
        let mut surplus =
            self.once.iter().filter(|outcome| !is_rendered(&outcome.object)).count().saturating_sub(FORMER_OUTCOMES);
        self.once.retain(|outcome| {
            let forget = surplus > 0 && !is_rendered(&outcome.object);
            surplus -= usize::from(forget);
            !forget
        });
    }
}
