//! What must outlast a child, kept in an annotation on the parent.
//!
//! All annotations of an object share 256 KiB. So objects are named only while they are few, and each part has a
//! compact form beyond that.

mod fingerprints;
mod outcomes;
mod targets;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use self::{
    fingerprints::Fingerprints,
    outcomes::{Outcome, Outcomes},
    targets::Summary,
};
pub use targets::{Place, Targets};

use crate::{
    model::{
        ObjectRef,
        names::{self, Slug},
        record::{self, Damage},
    },
    plan::subject::Subject,
};

/// What the API server allows for the keys and values of one object's annotations.
const ANNOTATION_BYTES: usize = 256 << 10;
/// How much a list of names may take before it gives way to its compact form.
const LIST_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub once: Outcomes,
    /// The other objects that hold fields to withdraw.
    pub patched: Targets,
    pub before_delete_done: bool,
    /// The Lease whose owner reference shows whether the parent was deleted with `--cascade=orphan`.
    pub witness: Option<ObjectRef>,
    /// The previous name that made the witness, which keeps its name.
    pub witness_of: Option<String>,
    /// The namespaces of the engines that have had it as a parent under `onUnselect: Delete`.
    pub cleaned_up_by: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Stored {
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    once: Vec<Outcome>,
    #[serde(skip_serializing_if = "Fingerprints::is_empty")]
    earlier_once: Fingerprints,
    /// Written by a person, who cannot take an outcome out of the fingerprints.
    #[serde(skip_serializing)]
    run_again: Vec<ObjectRef>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    patched: BTreeSet<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patched_in: Option<Summary>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    before_delete_done: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    witness: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    witness_of: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    cleaned_up_by: BTreeSet<String>,
}

/// The bytes that the parent's other annotations leave for this one's value.
pub fn room(subject: &Subject<'_>) -> usize {
    let key = subject.program.slug.memory_annotation();
    let others = subject.parent["metadata"]["annotations"].as_object().into_iter().flatten();
    let taken =
        others.filter(|(name, _)| **name != key).map(|(name, text)| name.len() + text.as_str().map_or(0, str::len));
    ANNOTATION_BYTES.saturating_sub(key.len() + taken.sum::<usize>())
}

/// How much a list of names may take in this much room, which others may come to need too.
pub fn list_bytes(room: usize) -> usize {
    LIST_BYTES.min(room / 4)
}

impl Memory {
    pub fn read(subject: &Subject<'_>) -> Result<Self, Damage> {
        Self::read_of(subject, &subject.program.slug)
    }

    /// What the parent's other definitions remember. One that is damaged is reported by its own.
    pub fn of_others(subject: &Subject<'_>) -> Vec<Self> {
        let own = subject.program.slug.memory_annotation();
        let annotations = subject.parent["metadata"]["annotations"].as_object().into_iter().flatten();
        let others = annotations.filter(|(key, _)| key.starts_with(names::MEMORY_PREFIX) && **key != own);
        others.filter_map(|(_, text)| Self::parse(text.as_str()?).ok()).collect()
    }

    /// Adds all but the patched objects from the memory of a previous name.
    pub fn inherit(&mut self, theirs: &Self, subject: &Subject<'_>, previous: &Slug) {
        self.once.absorb(&theirs.once);
        // Where both had a `beforeDelete`, one that is done says nothing about the other.
        self.before_delete_done = if self.witness.is_some() && theirs.witness.is_some() {
            self.before_delete_done && theirs.before_delete_done
        } else {
            self.before_delete_done || theirs.before_delete_done
        };
        if self.own_witness(subject).is_none() && theirs.witness.is_some() {
            let maker = theirs.witness_of.as_deref().unwrap_or(previous.as_str());
            self.witness_of = (maker != subject.program.slug.as_str()).then(|| maker.to_owned());
            self.witness.clone_from(&theirs.witness);
        }
    }

    pub fn read_of(subject: &Subject<'_>, definition: &Slug) -> Result<Self, Damage> {
        let key = definition.memory_annotation();
        subject.parent.annotation(&key).map_or_else(|| Ok(Self::default()), Self::parse).map_err(|damage| {
            Damage(format!(
                "the annotation {key} cannot be read ({damage}); repair it, or remove it to forget which `Once` \
                 children ran and which objects are patched"
            ))
        })
    }

    fn parse(text: &str) -> Result<Self, Damage> {
        let stored: Stored = record::read(text)?;
        let mut once = Outcomes::new(stored.once, stored.earlier_once);
        stored.run_again.iter().for_each(|object| once.forget(object));
        let patched = Targets { named: stored.patched, summary: stored.patched_in };
        let Stored { before_delete_done, witness, witness_of, cleaned_up_by, .. } = stored;
        Ok(Self { once, patched, before_delete_done, witness, witness_of, cleaned_up_by })
    }

    /// `None` if there is nothing to remember. It exceeds `room` only if no form of it fits.
    pub fn text(&self, room: usize) -> Option<String> {
        let naming = |bytes| {
            let (once, earlier_once) = self.once.split(bytes);
            record::write(&Stored {
                once,
                earlier_once,
                run_again: vec![],
                patched: self.patched.named.clone(),
                patched_in: self.patched.summary.clone(),
                before_delete_done: self.before_delete_done,
                witness: self.witness.clone(),
                witness_of: self.witness_of.clone(),
                cleaned_up_by: self.cleaned_up_by.clone(),
            })
        };
        (*self != Self::default())
            .then(|| Some(naming(list_bytes(room))).filter(|text| text.len() <= room).unwrap_or_else(|| naming(0)))
    }

    /// The witness, if it is this very parent's. A restored parent has a new uid.
    pub fn own_witness(&self, subject: &Subject<'_>) -> Option<&ObjectRef> {
        let maker = self.witness_of.as_deref().map_or_else(|| subject.program.slug.clone(), Slug::new);
        self.witness.as_ref().filter(|witness| witness.name == maker.witness(subject.parent.uid()))
    }

    /// The same, while the definition needs one.
    pub fn witness(&self, subject: &Subject<'_>) -> Option<&ObjectRef> {
        self.own_witness(subject).filter(|_| subject.program.has_before_delete())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::GroupKind;

    fn job(name: impl ToString) -> ObjectRef {
        ObjectRef { kind: GroupKind::new("batch", "Job"), namespace: Some("n".into()), name: name.to_string() }
    }

    fn stored(memory: &Memory, room: usize) -> Memory {
        Memory::parse(&memory.text(room).unwrap()).unwrap()
    }

    #[test]
    fn a_small_memory_names_its_objects() {
        let text = r#"{"once":[{"group":"batch","kind":"Job","namespace":"n","name":"b","ready":true},{"group":"batch","kind":"Job","namespace":"n","name":"a","ready":false}],"patched":[{"group":"","kind":"Namespace","name":"n"}],"beforeDeleteDone":true}"#;
        assert_eq!(Memory::parse(text).unwrap().text(ANNOTATION_BYTES).unwrap(), text);
    }

    #[test]
    fn any_number_of_outcomes_with_any_names_fits_and_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 2, 31, 32, 33, 127, 128, 129, 1000, 20_032] {
            let mut name = || job(String::from_iter((0..253).map(|_| random.lowercase())));
            let (objects, others): (Vec<_>, Vec<_>) = (0..count).map(|_| (name(), name())).unzip();
            let mut memory = Memory::default();
            objects.iter().enumerate().for_each(|(index, object)| memory.once.record(object, index % 3 == 0));
            for room in [ANNOTATION_BYTES, 0] {
                assert!(memory.text(room).unwrap().len() < 123_000 + list_bytes(room) / 2, "{count}");
                let once = stored(&memory, room).once;
                assert!(objects.iter().enumerate().all(|(index, object)| once.get(object) == Some(index % 3 == 0)));
                assert!(others.iter().all(|other| once.get(other).is_none()));
            }
        }
    }

    #[test]
    fn the_newest_outcomes_outlast_those_that_are_only_fingerprints() {
        let mut memory = Memory::default();
        (0..1000).for_each(|index| memory.once.record(&job(index), true));
        let mut once = stored(&memory, ANNOTATION_BYTES).once;
        once.forget_oldest([job(5)].iter());
        let known: Vec<_> = (0..1000).filter(|index| once.get(&job(index)).is_some()).collect();
        assert_eq!(known, Vec::from_iter([5].into_iter().chain(968..1000)));
    }

    #[test]
    fn joined_memories_lose_no_outcome_and_no_place_of_a_patch() {
        for (own_room, their_room) in
            [(0, 0), (0, ANNOTATION_BYTES), (ANNOTATION_BYTES, 0), (ANNOTATION_BYTES, ANNOTATION_BYTES)]
        {
            let memory = |names: std::ops::Range<usize>, ready, namespace: &str, room| {
                let mut memory = Memory::default();
                names.for_each(|index| memory.once.record(&job(index), ready));
                let target = ObjectRef { namespace: Some(namespace.into()), ..job("target") };
                memory.patched = memory.patched.updated([target].into(), BTreeSet::new(), &[], || room, true);
                stored(&memory, room)
            };
            let (mut own, theirs) = (memory(0..10, true, "a", own_room), memory(5..15, false, "b", their_room));
            own.once.absorb(&theirs.once);
            own.patched.absorb(&theirs.patched);
            let own = stored(&own, ANNOTATION_BYTES);
            assert!((0..15).all(|index| own.once.get(&job(index)) == Some(index < 10)));
            let (named, places) = own.patched.recall(&BTreeSet::new());
            let searched = places.iter().flat_map(|place| place.namespaces.iter().cloned());
            let namespaces: BTreeSet<_> = named.into_iter().filter_map(|one| one.namespace).chain(searched).collect();
            assert_eq!(Vec::from_iter(namespaces), ["a", "b"]);
        }
    }

    #[test]
    fn run_again_takes_an_outcome_out_of_the_fingerprints() {
        let mut memory = Memory::default();
        (0..3).for_each(|index| memory.once.record(&job(index), true));
        let mut edited: Value = serde_json::from_str(&memory.text(0).unwrap()).unwrap();
        edited["runAgain"] = json!([job(1)]);
        let mut memory = Memory::parse(&edited.to_string()).unwrap();
        assert_eq!([0, 1, 2].map(|index| memory.once.get(&job(index))), [Some(true), None, Some(true)]);
        memory.once.record(&job(1), false);
        assert_eq!(stored(&memory, ANNOTATION_BYTES).once.get(&job(1)), Some(false));
    }

    #[test]
    fn any_change_to_the_fingerprints_is_damage() {
        let mut memory = Memory::default();
        (0..20).for_each(|index| memory.once.record(&job(index), true));
        let text = memory.text(0).unwrap();
        let start = r#"{"earlierOnce":""#.len();
        for at in start..text.len() - 2 {
            let other = if &text[at..=at] == "A" { "B" } else { "A" };
            for damaged in [[&text[..at], other, &text[at + 1..]], [&text[..at], "", "\"}"]] {
                assert!(Memory::parse(&damaged.concat()).is_err(), "{damaged:?}");
            }
        }
    }
}
