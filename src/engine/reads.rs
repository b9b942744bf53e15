//! Puts a pass's questions to the server.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{definition::Running, shared::Shared, view};
use crate::{
    cluster::{Api, Key},
    model::{
        Allowance, Cause, Digest, Doubt, Failure, Kind, KindName, Object, ObjectRef, Seen, Selector, Serving, names,
    },
    plan::{Lookup, Query, Question, Reply},
};

/// For more children of one kind than this, one list costs less than a request for each. For fewer it may cost far
/// more, since the server goes through the whole kind.
const MANY_CHILDREN: usize = 16;
const PAGE_BYTES: usize = 4 << 20;

pub struct Reader<'a> {
    pub shared: &'a Shared,
    pub running: &'a Running,
    /// The parent that asks.
    pub id: Digest,
    pub is_confirming: bool,
    /// That of the pass. No read begins after it, or thousands that hang would keep the pass going for hours.
    pub deadline: Option<Instant>,
}

pub struct Read {
    pub reply: Reply,
    pub failure: Option<Failure>,
    /// A relist came between, so the caches may be wrong about the object.
    pub is_out_of_order: bool,
}

impl Read {
    fn new<T>(outcome: Result<T, Failure>, reply: impl FnOnce(Result<T, Doubt>) -> Reply) -> Self {
        let failure = outcome.as_ref().err().cloned();
        Self { reply: reply(outcome.map_err(Doubt::Failed)), failure, is_out_of_order: false }
    }
}

impl Reader<'_> {
    pub async fn read_all(&self, questions: Vec<Question>, parallel: usize) -> Vec<Read> {
        let (mut children, mut rest, mut reads) = (BTreeMap::<KindName, Vec<Lookup>>::new(), vec![], vec![]);
        for question in questions {
            match question {
                Question::Child(lookup) => children.entry(lookup.kind.name()).or_default().push(lookup),
                other => rest.push(other),
            }
        }
        for lookups in children.into_values() {
            let listed = if lookups.len() > MANY_CHILDREN { self.children(&lookups[0]).await } else { BTreeMap::new() };
            for lookup in lookups {
                match listed.get(&lookup.object) {
                    Some(found) => {
                        reads.push(Read::new(Ok(found.clone()), |found| Reply::Object(lookup, found.map(Some).into())))
                    }
                    None => rest.push(Question::Object(lookup)),
                }
            }
        }
        let mut answered = stream::iter(rest).map(|question| self.read(question)).buffer_unordered(parallel);
        let mut allowance = Allowance::default();
        while let Some(mut read) = answered.next().await {
            if let Reply::Object(_, Seen::Present(found)) = &mut read.reply {
                *found = allowance.keep(found.clone());
            }
            reads.push(read);
        }
        reads
    }

    /// Those of this one's kind that can be listed. Any other is then read by itself.
    async fn children(&self, Lookup { kind, object, .. }: &Lookup) -> BTreeMap<ObjectRef, Object> {
        let (revision, ours) =
            (&self.running.revision, Selector::label(names::PARENT_LABEL, vec![self.id.to_string()]));
        // The server counts a page in objects, so one of them must tell how large they are.
        let key = Key::new(object.namespace.as_deref(), &object.name);
        let mut watches = self.running.definition.children.get(&kind.id).into_iter().flatten();
        let sample = watches.find_map(|watch| watch.read(|store| store.get(&key)).ok()?.known().ok()?);
        let per_page = sample.map_or(Api::PAGE, |one| (PAGE_BYTES / one.to_string().len()).clamp(1, Api::PAGE));
        let (mut found, mut allowance) = (BTreeMap::new(), Allowance::default());
        for namespace in revision.namespaces_of(kind) {
            let keep = |child: Object| _ = found.insert(child.reference(), allowance.keep(child));
            self.in_time(revision.api.each(kind, namespace.as_deref(), &ours, per_page, keep)).await.ok();
        }
        found
    }

    async fn in_time<T>(&self, read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        if self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            read.await
        } else {
            Err(Failure::new(Cause::Uncertain, "no answer before the deadline"))
        }
    }

    async fn read(&self, question: Question) -> Read {
        match question {
            Question::Object(lookup) | Question::Child(lookup) => self.object(lookup).await,
            Question::List(kind, query) => {
                Read::new(self.in_time(self.list(&kind, &query)).await, |list| Reply::List(kind, query, list))
            }
            Question::Kind(name, expected) => {
                Read::new(self.in_time(self.kind(&name, expected)).await, |same| Reply::Kind(name, same))
            }
        }
    }

    async fn object(&self, lookup: Lookup) -> Read {
        let (api, mut in_order) = (view::api(self.shared, self.running, lookup.identity), true);
        let anchor = self.running.definition.anchor_of(&lookup.object);
        let (kind, object) =
            anchor.map_or((&lookup.kind, &lookup.object), |anchor| (&anchor.watch.kind, &anchor.object));
        let fetch = async {
            let ticket = self.shared.watches.ticket(api, kind, object, self.id);
            let answer = api.fetch(kind, object).await?;
            in_order = ticket.absorb(answer.as_ref());
            Ok(answer.map(|answer| answer.object))
        };
        let found = if self.is_confirming {
            let key = (api.identity.clone(), kind.name(), object.clone());
            self.in_time(self.shared.confirmations.objects.read(key, fetch)).await
        } else {
            self.in_time(fetch).await
        };
        let found = found.map(|found| anchor.map(|anchor| anchor.parent(found.as_ref())).or(found));
        Read { is_out_of_order: !in_order, ..Read::new(found, |found| Reply::Object(lookup, Seen::from(found))) }
    }

    async fn list(&self, kind: &Kind, query: &Query) -> Result<Arc<[Object]>, Failure> {
        let (revision, mut found) = (&self.running.revision, vec![]);
        let only = std::slice::from_ref(&query.namespace);
        for namespace in if query.namespace.is_some() { only } else { revision.namespaces_of(kind) } {
            let key = (revision.api.identity.clone(), kind.name(), query.clone(), namespace.clone());
            let list =
                async { revision.api.list(kind, namespace.as_deref(), &query.selector, |_| true).await.map(Arc::from) };
            found.extend_from_slice(&self.shared.confirmations.lists.read(key, list).await?);
        }
        Ok(found.into())
    }

    async fn kind(&self, name: &KindName, expected: Serving) -> Result<(), Failure> {
        let kinds = &self.shared.kinds;
        if self.shared.confirmations.kinds.read(name.clone(), kinds.serving_now(name)).await? == expected {
            return Ok(());
        }
        kinds.recheck(&name.id);
        Err(Failure::new(Cause::Uncertain, "its CRD has just been added or deleted"))
    }
}
