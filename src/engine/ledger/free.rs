//! Takes a definition's finalizers off, and its `Ready` back. It deletes nothing.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::{
    cluster::{Api, Connection, Kinds},
    engine::{members::Member, perform, shared::Shared},
    model::{
        Cause, Failure, GroupKind, Kind, Object, ObjectRef, Selector, Shard,
        names::{self, Slug},
    },
    plan::{Marker, Op, Record, standalone},
};

/// Where finalizers are looked for.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub connection: &'a Connection,
    pub kinds: &'a Arc<Kinds>,
    pub namespaces: &'a [String],
    pub shard: Shard,
    /// The definitions that take over. Their parents keep the finalizer, so that none can go without its cleanup.
    pub heirs: &'a [Member],
}

/// One failure does not keep the others held, so there can be both.
#[derive(Default)]
pub struct Freed {
    pub objects: Vec<ObjectRef>,
    /// How many finalizers are left for an heir to take over.
    pub left: usize,
    pub failure: Option<Failure>,
}

impl Freed {
    pub fn add(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.left += other.left;
        self.failure = self.failure.take().or(other.failure);
    }

    pub fn complete(self) -> Result<Vec<ObjectRef>, Failure> {
        self.failure.map_or(Ok(self.objects), Err)
    }
}

impl From<Failure> for Freed {
    fn from(failure: Failure) -> Self {
        Self { objects: vec![], left: 0, failure: Some(failure) }
    }
}

impl<'a> Reach<'a> {
    pub(super) fn of(shared: &'a Shared) -> Self {
        let Shared { connection, kinds, settings, .. } = shared;
        Self { connection, kinds, namespaces: &settings.watch_namespaces, shard: settings.shard, heirs: &[] }
    }

    /// Frees the parents of the record's kinds, and the `Once` children that pass the test.
    pub async fn free(self, slug: &Slug, record: &Record, is_wanted: impl Fn(&Object) -> bool) -> Freed {
        let (own, mut freed) = (&self.connection.api, Freed::default());
        let (inherited, left) = (Mutex::new(HashSet::new()), Mutex::new(HashSet::new()));
        for kind in &record.parents {
            let op = |parent: &Object| {
                let is_held = parent.has_finalizer(&slug.finalizer());
                let takes = |heir: &Member| {
                    (is_held || !parent.is_terminating() || parent.has_finalizer(&Slug::new(&heir.name).finalizer()))
                        && heir.may_take(parent)
                };
                if self.shard.holds(parent.namespace(), parent.name()) && self.heirs.iter().any(takes) {
                    inherited.lock().insert(parent.reference());
                    left.lock().extend(is_held.then(|| parent.reference()));
                    return None;
                }
                Op::remove_finalizer(parent, &slug.finalizer())
                    .or_else(|| standalone::released_status(parent, slug, jiff::Timestamp::now()))
                    .filter(|_| self.shard.holds(parent.namespace(), parent.name()))
            };
            freed.add(self.free_kind(own, slug, kind, &Selector::default(), op).await);
        }
        // Without all the parents, it is not known whose children are to be left.
        if freed.failure.is_some() && !self.heirs.is_empty() {
            return freed;
        }
        let (ours, buckets) =
            (Selector::label(names::DEFINITION_LABEL, vec![slug.as_str().to_owned()]), self.shard.children());
        let op = |child: &Object| {
            let op = Op::remove_finalizer(child, names::ONCE_FINALIZER)
                .filter(|_| buckets.matches(child) && is_wanted(child))?;
            let is_inherited = Marker::written(child).is_some_and(|marker| {
                inherited.lock().contains(&marker.parent)
                    || self.heirs.iter().any(|heir| heir.may_take_without_parent(&marker.parent))
            });
            left.lock().extend(is_inherited.then(|| child.reference()));
            (!is_inherited).then_some(op)
        };
        let account = record.account.as_ref().and_then(|(namespace, name, namespaces)| {
            let namespaces = if namespaces.is_empty() { self.namespaces } else { namespaces };
            Some((self.connection.impersonate(namespace, name).ok()?, Reach { namespaces, ..self }))
        });
        for kind in &record.once {
            if let Some((api, reach)) = &account {
                let mut by_account = reach.free_kind(api, slug, kind, &ours, op).await;
                // The account's rights often go with the definition.
                let is_refused = by_account.failure.take_if(|failure| failure.cause == Cause::Forbidden).is_some();
                freed.add(by_account);
                if !is_refused {
                    continue;
                }
            }
            let reach = account.as_ref().map_or(self, |(_, reach)| *reach);
            freed.add(reach.free_kind(own, slug, kind, &ours, op).await);
        }
        Freed { left: left.into_inner().len(), ..freed }
    }

    async fn free_kind(
        self,
        api: &Api,
        slug: &Slug,
        kind: &GroupKind,
        selector: &Selector,
        op: impl Fn(&Object) -> Option<Op>,
    ) -> Freed {
        let kind = match self.kinds.resolve(&kind.preferred()).await {
            Ok(Some(kind)) => kind,
            Ok(None) => return Freed::default(),
            Err(failure) => return failure.into(),
        };
        let (mut held, mut freed) = (vec![], Freed::default());
        for namespace in Shared::namespaces(self.namespaces.iter().map(String::as_str).filter(|_| kind.namespaced)) {
            match api.list(&kind, namespace.as_deref(), selector, |object| op(object).is_some()).await {
                Ok(found) => held.extend(found),
                // The kind has just gone, and its objects with it.
                Err(failure) if failure.cause == Cause::NotServed => {}
                Err(failure) => freed.add(failure.into()),
            }
        }
        let manager = slug.manager();
        let writes = stream::iter(held).map(|object| free_object(api, &kind, &manager, object, &op));
        for outcome in writes.buffer_unordered(8).collect::<Vec<_>>().await {
            match outcome {
                Ok(object) => freed.objects.push(object),
                Err(failure) => freed.add(failure.into()),
            }
        }
        freed
    }
}

/// An object needs at most two writes: one for its finalizer, and one for its status.
async fn free_object(
    api: &Api,
    kind: &Kind,
    manager: &str,
    object: Object,
    next: impl Fn(&Object) -> Option<Op>,
) -> Result<ObjectRef, Failure> {
    let (reference, mut live) = (object.reference(), Some(object));
    for _ in 0..2 {
        let Some(op) = live.as_ref().and_then(&next) else { break };
        live = match perform::write(api, kind, &reference, manager, &op).await {
            // A status holds nothing back, so one that may not be written does not hold the release either.
            Err(failure) if failure.needs_a_person() && matches!(op, Op::Status(_)) => {
                tracing::warn!(object = %reference, error = %failure, "cannot say in the status that it is released");
                None
            }
            answer => answer?.map(|answer| answer.object),
        };
    }
    Ok(reference)
}
