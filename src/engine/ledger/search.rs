//! Makes up for a lost ledger, by looking at every object that the cluster serves.

use futures::{StreamExt, stream};

use super::Reach;
use crate::{
    engine::shared::Shared,
    model::{
        Cause, Failure, Object, Selector,
        names::{self, Slug},
    },
    plan::{Marker, Record, standalone},
};

#[derive(Default)]
pub struct Search {
    pub record: Record,
    /// The groups and kinds that could not be searched.
    pub gaps: Vec<(String, Failure)>,
}

impl Reach<'_> {
    pub async fn search(self, slug: &Slug) -> Result<Search, Failure> {
        let (kinds, gaps) = self.kinds.all_with_finalizers().await?;
        let (finalizer, mut search) = (&slug.finalizer(), Search { record: Record::default(), gaps });
        let is_labelled = |object: &Object| object.label(names::DEFINITION_LABEL) == Some(slug.as_str());
        let is_parent = |object: &Object| {
            object.has_finalizer(finalizer)
                || standalone::released_status(object, slug, jiff::Timestamp::now()).is_some()
        };
        let places = kinds.iter().flat_map(|kind| {
            let chosen = self.namespaces.iter().map(String::as_str).filter(|_| kind.namespaced);
            Shared::namespaces(chosen).into_iter().map(move |namespace| (kind, namespace))
        });
        let lists = stream::iter(places).map(|(kind, namespace)| async move {
            let is_ours = |object: &Object| is_parent(object) || is_labelled(object);
            (kind, self.connection.api.list(kind, namespace.as_deref(), &Selector::default(), is_ours).await)
        });
        let mut lists = lists.buffered(4);
        while let Some((kind, listed)) = lists.next().await {
            let record = &mut search.record;
            for object in listed.iter().flatten() {
                if is_parent(object) {
                    record.parents.insert(kind.id.clone());
                }
                if is_labelled(object) && object.has_finalizer(names::ONCE_FINALIZER) {
                    record.once.insert(kind.id.clone());
                }
                if let Some(marker) = Marker::proved(object).filter(|marker| Slug::new(&marker.definition) == *slug) {
                    record.parents.insert(marker.parent.kind);
                    record.children.insert(kind.id.clone());
                }
            }
            let failure = listed.err().filter(|failure| failure.cause != Cause::NotServed);
            search.gaps.extend(failure.map(|failure| (kind.resource(), failure)));
        }
        Ok(search)
    }
}
