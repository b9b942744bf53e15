//! The observations that a removal rests on.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    answers::{Lookup, Question},
    world::Query,
};
use crate::{
    model::{Digest, Kind, KindName, Object, ObjectRef, Serving, builtin, names},
    plan::{subject::Subject, write::Identity},
};

#[derive(Clone, Debug)]
struct Fact {
    lookup: Lookup,
    is_child: bool,
    found: Option<Object>,
}

impl PartialEq for Fact {
    fn eq(&self, other: &Self) -> bool {
        self.found == other.found
    }
}

/// Only an observer that met nothing unknown hands one out, and no removal can be built without one.
#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    /// By identity and version.
    objects: BTreeMap<(ObjectRef, String), Fact>,
    lists: Vec<(Arc<Kind>, Query, Arc<[Object]>)>,
    kinds: BTreeMap<KindName, Serving>,
    /// Of the versions of all that is neither the parent nor one of its children.
    pub inputs: Digest,
}

impl Evidence {
    pub(super) fn new() -> Self {
        Self { objects: BTreeMap::new(), lists: vec![], kinds: BTreeMap::new(), inputs: Digest::default() }
    }

    pub(super) fn finished(&self, subject: &Subject<'_>) -> Self {
        let named = self.objects.values().filter(|fact| !fact.is_child && fact.lookup.object != *subject.reference);
        let inputs = named.flat_map(|fact| &fact.found).chain(self.lists.iter().flat_map(|(.., list)| list.iter()));
        // An input may list the parent's own children.
        let inputs = inputs.filter(|input| input.label(names::PARENT_LABEL) != Some(&subject.id));
        Self { inputs: Digest::of(&Vec::from_iter(inputs.map(Object::resource_version))), ..self.clone() }
    }

    pub(super) fn add_object(&mut self, lookup: Lookup, is_child: bool, found: Option<&Object>) {
        let key = (lookup.object.clone(), lookup.kind.version.clone());
        // The definition's identity serves both, since the engine may use what that has read.
        if self.objects.get(&key).is_none_or(|earlier| earlier.lookup.identity == Identity::Engine) {
            self.objects.insert(key, Fact { lookup, is_child, found: found.cloned() });
        }
    }

    pub(super) fn add_list(&mut self, kind: &Arc<Kind>, query: &Query, found: &Arc<[Object]>) {
        if !self.lists.iter().any(|(of, asked, _)| of.id == kind.id && of.version == kind.version && asked == query) {
            self.lists.push((kind.clone(), query.clone(), found.clone()));
        }
    }

    pub(super) fn add_kind(&mut self, name: &KindName, kind: Option<&Kind>) {
        if builtin::find(name).is_none() {
            self.kinds.insert(name.clone(), Serving::of(kind));
        }
    }

    /// What to ask the server, to learn whether all of it still holds.
    pub fn questions(&self) -> Vec<Question> {
        let objects = self.objects.values().map(|Fact { lookup, is_child, found }| {
            if *is_child && found.is_some() {
                Question::Child(lookup.clone())
            } else {
                Question::Object(lookup.clone())
            }
        });
        let lists = self.lists.iter().map(|(kind, query, _)| Question::List(kind.clone(), query.clone()));
        objects.chain(lists).chain(self.kinds.iter().map(|(name, was)| Question::Kind(name.clone(), *was))).collect()
    }
}
