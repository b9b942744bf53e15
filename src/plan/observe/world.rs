//! What a driver knows without asking the server.

use std::sync::Arc;

use crate::{
    model::{
        Digest, Doubt, Kind, KindName, Object, ObjectRef, Seen, Selector, Tracker,
        names::{self, Slug},
    },
    plan::{
        loss::{Loss, Withheld},
        write::Identity,
    },
    program::{Program, Successor},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub selector: Selector,
    /// Whether the namespace, and the selector, are the same for every parent.
    pub literal_namespace: bool,
    pub literal_selector: bool,
}

impl Query {
    pub fn matches(&self, object: &Object) -> bool {
        self.namespace.as_deref().is_none_or(|namespace| object.namespace() == Some(namespace))
            && self.selector.matches(object)
    }
}

/// A list is never absent: one that cannot be had is in doubt. It is sorted by namespace and name.
pub type Listed = Result<Arc<[Object]>, Doubt>;

/// The caches, as one parent sees them. They may lag, but each answer stays the same throughout a pass.
pub trait World {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>>;

    /// The kinds that earlier revisions of the definition made.
    fn former_kinds(&self) -> &[KindName];

    /// More of those, whose server has not answered so far.
    fn unread_kinds(&self) -> &[KindName] {
        &[]
    }

    /// Set while the definition's last good version runs in the place of a newer one.
    fn successor(&self) -> Option<Successor> {
        None
    }

    /// Set while a rollout or the brake keeps this from going.
    fn withholds(&self, _loss: &Loss) -> Option<Withheld> {
        None
    }

    /// Whether writes are only imagined, so that no child will become ready.
    fn is_simulated(&self) -> bool {
        false
    }

    /// Whether a rollback may yet return the parent to another revision.
    fn is_on_trial(&self) -> bool {
        false
    }

    /// Whether the engine's flags keep this namespace out of sight, or with `None` any at all. A limit that the
    /// definition sets itself does not count, since that is part of what it means.
    fn overlooks(&self, _namespace: Option<&str>) -> bool {
        false
    }

    fn parent(&self, reference: &ObjectRef) -> Seen<Object>;

    /// Whether the parent was seen with the finalizer of `--cascade=orphan`, which may be gone by now.
    fn saw_orphaning(&self, parent: &Object) -> bool;

    /// The objects that carry this parent's label or its claim.
    fn labelled(&self, kind: &Arc<Kind>) -> Listed;

    /// The same under a previous name of the definition, where the parent has this id.
    fn labelled_as(&self, kind: &Arc<Kind>, id: Digest) -> Listed {
        let selector = Selector::label(names::PARENT_LABEL, vec![id.to_string()]);
        self.list(kind, &Query { namespace: None, selector, literal_namespace: true, literal_selector: false })
    }

    /// Among the children of all parents. `None` if it is not one of those, and so is absent or a stranger's.
    fn child(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Option<Seen<Object>>;

    /// Any object. `None` if only the server can tell.
    fn get(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Option<Seen<Object>>;

    /// The same for an object that only templates read, through the [`Self::tracker`] of its kind.
    fn input(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Option<Seen<Object>> {
        self.get(kind, object, Identity::Definition)
    }

    /// Where to note what templates read of an input, if the driver wakes by field.
    fn tracker(&self, _input: &Object) -> Option<Tracker> {
        None
    }

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Listed;

    /// The other definitions of this process that have parents of the same kind, as they are now written.
    fn siblings(&self) -> Vec<Arc<Program>> {
        vec![]
    }

    /// Whether this process runs the definition, or has released it. `None` if it has never met it.
    fn runs(&self, definition: &Slug) -> Option<bool>;
}
