//! Which objects a parent has patched, or is about to.
//!
//! Unlike a `Once` child that is gone, a patch shows on its target. So many targets need no names: it is enough to know
//! where to look for them, and when there is no need to look.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Digest, GroupKind, ObjectRef, record};

/// The targets of one kind in more namespaces than this are looked for in all.
const MAX_NAMESPACES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    pub(super) named: BTreeSet<ObjectRef>,
    pub(super) summary: Option<Summary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    places: Vec<Place>,
    /// Of a set that holds every target, and of the places. `None` while the targets cannot all be told.
    digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    #[serde(flatten)]
    pub kind: GroupKind,
    /// Empty for all of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
}

fn digest(objects: &BTreeSet<ObjectRef>, places: &[Place]) -> Option<String> {
    Some(Digest::of(&(objects, places)).to_string())
}

/// Where the objects are, together with the places that are known already.
fn places(objects: &BTreeSet<ObjectRef>, known: &[Place], sees_all_namespaces: bool) -> Vec<Place> {
    let mut by_kind = BTreeMap::<_, BTreeSet<Option<&String>>>::new();
    for object in objects {
        by_kind.entry(&object.kind).or_default().insert(object.namespace.as_ref());
    }
    for Place { kind, namespaces } in known {
        by_kind
            .entry(kind)
            .or_default()
            .extend(namespaces.iter().map(Some).chain(namespaces.is_empty().then_some(None)));
    }
    let places = by_kind.into_iter().map(|(kind, namespaces)| {
        let namespaces = namespaces.into_iter().map(|name| name.cloned()).collect::<Option<BTreeSet<_>>>();
        let namespaces = namespaces.filter(|names| names.len() <= MAX_NAMESPACES || !sees_all_namespaces);
        Place { kind: kind.clone(), namespaces: namespaces.unwrap_or_default() }
    });
    places.collect()
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds those of another record. Where that leaves them untold, they are searched for.
    pub fn absorb(&mut self, other: &Self) {
        if self.is_empty() {
            *self = other.clone();
        } else if !other.is_empty() {
            self.named.extend(other.named.iter().cloned());
            let known: Vec<_> = self.summary.iter().chain(&other.summary).flat_map(|one| one.places.clone()).collect();
            self.summary =
                (!known.is_empty()).then(|| Summary { places: places(&self.named, &known, false), digest: None });
        }
    }

    /// The targets that can be named, given those that the templates name now, and where to look for any others.
    pub fn recall(&self, rendered: &BTreeSet<ObjectRef>) -> (BTreeSet<ObjectRef>, &[Place]) {
        match &self.summary {
            None => (self.named.clone(), &[]),
            Some(summary) => {
                let is_all = summary.digest == digest(rendered, &summary.places);
                (self.named.union(rendered).cloned().collect(), if is_all { &[] } else { &summary.places })
            }
        }
    }

    /// What to remember next: the objects, by name if that takes at most so many bytes, and the places that could not
    /// be looked at. A record that is still true stays in the form that it has.
    pub fn updated(
        &self,
        mut objects: BTreeSet<ObjectRef>,
        rendered: BTreeSet<ObjectRef>,
        unsearched: &[Place],
        bytes: impl FnOnce() -> usize,
        sees_all_namespaces: bool,
    ) -> Self {
        let is_unchanged = self.summary.is_none() && self.named == objects;
        if is_unchanged || unsearched.is_empty() && (objects.is_empty() || record::write(&objects).len() <= bytes()) {
            return Self { named: objects, summary: None };
        }
        // With the rendered ones that do not exist, so that a parent at rest has no need to look.
        objects.extend(rendered);
        let places = places(&objects, unsearched, sees_all_namespaces);
        let digest = digest(&objects, &places).filter(|_| unsearched.is_empty());
        Self { named: BTreeSet::new(), summary: Some(Summary { places, digest }) }
    }
}
