//! What must outlast a child, kept in an annotation on the parent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    model::{
        ObjectRef,
        record::{self, Damage},
    },
    plan::subject::Subject,
};

/// How many outcomes are kept beyond those of the `Once` children that are still rendered.
const FORMER_OUTCOMES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Memory {
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    once: Vec<Outcome>,
    /// The other objects that hold fields to withdraw.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub patched: BTreeSet<ObjectRef>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub before_delete_done: bool,
    /// The Lease whose owner reference shows whether the parent was deleted with `--cascade=orphan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness: Option<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Outcome {
    #[serde(flatten)]
    object: ObjectRef,
    ready: bool,
}

impl Memory {
    pub fn read(subject: &Subject<'_>) -> Result<Self, Damage> {
        let key = subject.program.slug.memory_annotation();
        subject.parent.annotation(&key).map_or_else(|| Ok(Self::default()), record::read).map_err(|damage| {
            Damage(format!(
                "the annotation {key} cannot be read ({damage}); repair it, or remove it to forget which `Once` \
                 children ran and which objects are patched"
            ))
        })
    }

    /// `None` if there is nothing to remember.
    pub fn text(&self) -> Option<String> {
        (*self != Self::default()).then(|| record::write(self))
    }

    /// The witness, if it is this very parent's. A restored parent has a new uid.
    pub fn own_witness(&self, subject: &Subject<'_>) -> Option<&ObjectRef> {
        self.witness.as_ref().filter(|witness| witness.name == subject.program.slug.witness(subject.parent.uid()))
    }

    /// The same, while the definition needs one.
    pub fn witness(&self, subject: &Subject<'_>) -> Option<&ObjectRef> {
        self.own_witness(subject).filter(|_| subject.program.has_before_delete())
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
