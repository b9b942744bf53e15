//! Who reads what of one store, indexed so that an event meets only those whom it may concern. No I/O.

use std::{collections::HashMap, sync::Arc};

use super::{
    arrival::{Key, hash},
    labels::PackedLabels,
};
use crate::model::{Digest, Footprint, Selector, names::Slug};

/// What a reader wants to hear about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The end of a list, or its failure.
    Synced,
    Name(Key),
    Select(Option<String>, Selector),
    /// By its key, each object that matches or has this definition's marks.
    Every((Selector, Slug)),
}

/// The fields that matter to one subscription. Without a footprint, all do.
pub type Fields = Option<Arc<Footprint>>;

/// The readers of one query. Each has a second subscription during its pass.
#[derive(Default)]
pub struct Audience(HashMap<Digest, Vec<Fields>>);

impl Audience {
    pub fn all(&self) -> impl Iterator<Item = Digest> {
        self.0.keys().copied()
    }

    pub fn that(&self, notices: impl Fn(&Footprint) -> bool) -> impl Iterator<Item = Digest> {
        let cares = move |all: &[Fields]| all.iter().any(|fields| fields.as_deref().is_none_or(&notices));
        self.0.iter().filter(move |(_, all)| cares(all)).map(|(reader, _)| *reader)
    }

    /// Returns whether nobody is left.
    fn leave(&mut self, reader: Digest, fields: &Fields) -> bool {
        if let Some(all) = self.0.get_mut(&reader) {
            let same = all.iter().position(|one| one.as_ref().map(Arc::as_ptr) == fields.as_ref().map(Arc::as_ptr));
            same.into_iter().for_each(|position| _ = all.swap_remove(position));
            if all.is_empty() {
                self.0.remove(&reader);
            }
        }
        self.0.is_empty()
    }
}

/// A namespace, or all of them, and a selector.
type Selection = (Option<String>, Selector);

#[derive(Default)]
pub struct Readers {
    pub synced: Audience,
    pub by_name: HashMap<Key, Audience>,
    /// There is one for each definition at most, so they need no index.
    pub every: HashMap<(Selector, Slug), Audience>,
    /// Each with its anchors.
    selections: HashMap<Arc<Selection>, (Audience, Vec<u64>)>,
    /// An anchor is a namespace with or without one label. Whatever a selection matches has one of its anchors.
    by_anchor: HashMap<u64, Vec<Arc<Selection>>>,
}

fn anchor(namespace: Option<&str>, label: Option<(&str, &str)>) -> u64 {
    hash((namespace, label))
}

impl Readers {
    pub fn subscribe(&mut self, query: &Query, reader: Digest, fields: Fields) {
        let audience = match query {
            Query::Synced => &mut self.synced,
            Query::Name(key) => self.by_name.entry(key.clone()).or_default(),
            Query::Every(parents) => self.every.entry(parents.clone()).or_default(),
            Query::Select(namespace, selector) => self.selection(Arc::new((namespace.clone(), selector.clone()))),
        };
        audience.0.entry(reader).or_default().push(fields);
    }

    /// A new one is anchored at its least crowded term, since most selectors also have one that all parents share.
    fn selection(&mut self, selection: Arc<Selection>) -> &mut Audience {
        let (by_anchor, (namespace, selector)) = (&mut self.by_anchor, &*selection);
        let new = || {
            let terms = selector.required().filter(|(_, values)| !values.is_empty()).map(|(key, values)| {
                values.iter().map(|value| anchor(namespace.as_deref(), Some((key, value)))).collect::<Vec<_>>()
            });
            let crowd =
                |anchors: &Vec<u64>| anchors.iter().filter_map(|one| by_anchor.get(one)).map(Vec::len).sum::<usize>();
            let anchors = terms.min_by_key(crowd).unwrap_or_else(|| vec![anchor(namespace.as_deref(), None)]);
            anchors.iter().for_each(|one| by_anchor.entry(*one).or_default().push(selection.clone()));
            (Audience::default(), anchors)
        };
        &mut self.selections.entry(selection.clone()).or_insert_with(new).0
    }

    pub fn unsubscribe(&mut self, query: &Query, reader: Digest, fields: &Fields) {
        let leave = |audience: Option<&mut Audience>| audience.is_some_and(|audience| audience.leave(reader, fields));
        match query {
            Query::Synced => _ = leave(Some(&mut self.synced)),
            Query::Name(key) if leave(self.by_name.get_mut(key)) => _ = self.by_name.remove(key),
            Query::Every(parents) if leave(self.every.get_mut(parents)) => _ = self.every.remove(parents),
            Query::Name(_) | Query::Every(_) => {}
            Query::Select(namespace, selector) => {
                let selection = (namespace.clone(), selector.clone());
                if leave(self.selections.get_mut(&selection).map(|(audience, _)| audience)) {
                    self.forget(&selection);
                }
            }
        }
    }

    fn forget(&mut self, selection: &Selection) {
        for anchor in self.selections.remove(selection).into_iter().flat_map(|(_, anchors)| anchors) {
            if let Some(anchored) = self.by_anchor.get_mut(&anchor) {
                anchored.retain(|one| **one != *selection);
                if anchored.is_empty() {
                    self.by_anchor.remove(&anchor);
                }
            }
        }
    }

    pub fn of_all_selections(&self) -> impl Iterator<Item = &Audience> {
        self.selections.values().map(|(audience, _)| audience)
    }

    fn candidates(&self, namespace: Option<&str>, labels: &PackedLabels) -> Vec<&Arc<Selection>> {
        let namespaces = [None].into_iter().chain(namespace.map(Some)).filter(|_| !self.by_anchor.is_empty());
        let anchors = namespaces
            .flat_map(|namespace| labels.pairs().map(Some).chain([None]).map(move |label| anchor(namespace, label)));
        anchors.filter_map(|anchor| self.by_anchor.get(&anchor)).flatten().collect()
    }

    /// The selections that hold an object with these labels.
    pub fn selecting(&self, key: &Key, labels: &PackedLabels) -> impl Iterator<Item = (&Selector, &Audience)> {
        self.candidates(key.namespace(), labels).into_iter().filter_map(|selection| {
            let (namespace, selector) = &**selection;
            let holds = (namespace.is_none() || namespace.as_deref() == key.namespace()) && selector.matches(labels);
            Some((selector, &self.selections.get(selection).filter(|_| holds)?.0))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn an_event_meets_few_of_many_selectors_that_share_a_term() {
        let (mut readers, reader) = (Readers::default(), Digest::default());
        let labels = |number: u32| BTreeMap::from([("app".into(), "web".into()), ("of".into(), number.to_string())]);
        let query = |number| {
            let selector = serde_json::from_value(serde_json::json!({"matchLabels": labels(number)})).unwrap();
            Query::Select(None, Selector::new(&selector).unwrap())
        };
        (0..1000).for_each(|number| readers.subscribe(&query(number), reader, None));
        assert_eq!(readers.candidates(Some("a"), &PackedLabels::of(&labels(7))).len(), 2);
        (0..1000).for_each(|number| readers.unsubscribe(&query(number), reader, &None));
        assert!(readers.by_anchor.is_empty() && readers.selections.is_empty());
    }
}
