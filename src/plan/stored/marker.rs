//! The proof that an object is a parent's child, and the other metadata that ties it to that parent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::memory::Memory;
use crate::{
    definition::OnDelete,
    model::{FieldPath, Object, ObjectRef, ShortDigest, items, names, record},
    plan::{fields::Owners, subject::Subject},
    program::{Child, PreviousName},
};

/// The value of [`names::OWNER`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub definition: String,
    pub parent: ObjectRef,
    pub child: String,
    /// The child's own namespace and name, so that a copy under another name is no child.
    pub object: String,
    /// The child is kept when it is no longer wanted, whatever becomes of its entry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
    /// For a `beforeDelete` child, the uid of the parent whose deletion it was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion: Option<String>,
    #[serde(default, skip_serializing_if = "ItemMark::is_blank")]
    pub item: ItemMark,
}

/// What a child tells of its item, for the time when that has left the list or fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemMark {
    /// Its place in the list of a `rolling` entry, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    /// Under `onError: Skip`, a hash of the namespace and name of an item that is an object from the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ShortDigest>,
}

impl ItemMark {
    fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

impl Marker {
    /// The marker as written. Labels and annotations get copied, so this alone proves nothing.
    pub fn written(object: &Object) -> Option<Self> {
        // One that cannot be read proves nothing either, so its object is never removed.
        let marker: Self = serde_json::from_str(object.annotation(names::OWNER)?).ok()?;
        let place =
            marker.object.split_once('/').map_or((None, &*marker.object), |(namespace, name)| (Some(namespace), name));
        (place == (object.namespace(), object.name())).then_some(marker)
    }

    /// The marker, if its definition's own apply put it there.
    pub fn proved(object: &Object) -> Option<Self> {
        Self::written(object)
            .filter(|marker| owns(object, &names::Slug::new(&marker.definition).manager(), "annotations", names::OWNER))
    }

    pub(in crate::plan) fn is_of(&self, subject: &Subject<'_>) -> bool {
        self.definition == subject.program.name && self.parent == *subject.reference
    }

    /// Whether the definition has gained or lost its `parent` since, so that no pass will ever hand the child over.
    pub(in crate::plan) fn is_from_before_a_change_of_parent(&self, subject: &Subject<'_>) -> bool {
        self.definition == subject.program.name && self.parent.kind.is_whole_cluster() == subject.program.has_parent()
    }
}

fn owns(object: &Object, manager: &str, map: &str, key: &str) -> bool {
    Owners::of_apply(object, manager).field("metadata").field(map).field(key).is_ours()
}

/// Whether this is our child whose marker someone removed or edited. It is repaired, but never removed on this proof.
pub fn lost_its_marker(subject: &Subject<'_>, object: &Object) -> bool {
    let is_copy =
        object.annotation(names::OWNER).is_some() && owns(object, &subject.manager, "annotations", names::OWNER);
    !is_copy
        && object.label(names::PARENT_LABEL) == Some(&subject.id)
        && owns(object, &subject.manager, "labels", names::PARENT_LABEL)
}

/// `Some` if this was the parent's child under a previous name, with its marker unless that is lost. Its fields may have
/// gone to the present manager already.
pub fn left_by(subject: &Subject<'_>, previous: &PreviousName, object: &Object) -> Option<Option<Marker>> {
    let managers = [previous.slug.manager(), subject.manager.clone()];
    let is_ours = |map, key| managers.iter().any(|manager| owns(object, manager, map, key));
    if object.annotation(names::OWNER).is_some() && is_ours("annotations", names::OWNER) {
        let is_its = |marker: &Marker| marker.definition == previous.name && marker.parent == *subject.reference;
        return Marker::written(object).filter(is_its).map(Some);
    }
    let id = previous.slug.parent_id(subject.reference).to_string();
    (object.label(names::PARENT_LABEL) == Some(&id) && is_ours("labels", names::PARENT_LABEL)).then_some(None)
}

/// Whether its controller is a deleted parent of the same name, so that the garbage collector is about to take it.
pub fn is_of_earlier_parent(subject: &Subject<'_>, object: &Object) -> bool {
    // A parent read from a file has no uid.
    let (parent, uid) = (subject.reference, subject.parent.uid());
    let is_namesake = |owner: &Value| owner["name"] == parent.name && owner["kind"] == parent.kind.kind;
    !uid.is_empty()
        && object.controller_uid().is_some_and(|other| other != uid)
        && object.controller().is_some_and(is_namesake)
}

/// What becomes of a child when its parent is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// It has an owner reference, so the garbage collector deletes it.
    Reference,
    /// The engine deletes it, while its finalizer holds the parent.
    Finalizer,
    Orphan,
}

impl Tie {
    /// Under foreground deletion the collector does not wait for finalizers. So neither a `beforeDelete` child nor
    /// one that must outlast it can have a reference. The latter keeps it until the witness has taken over its other
    /// job, which is to show `--cascade=orphan`.
    pub fn of(subject: &Subject<'_>, memory: &Memory, child: &Child, object: &ObjectRef) -> Self {
        match child.on_delete {
            OnDelete::Orphan => Self::Orphan,
            _ if child.before_delete || memory.witness(subject).is_some() || !subject.can_own(object) => {
                Self::Finalizer
            }
            OnDelete::Delete => Self::Reference,
        }
    }
}

/// Adds the engine's labels, the marker and the owner reference.
pub fn stamp(
    subject: &Subject<'_>,
    (id, item): (&str, ItemMark),
    before_delete: bool,
    tie: Tie,
    object: &ObjectRef,
    body: &mut Value,
) {
    let uid = subject.parent.uid();
    let marker = Marker {
        definition: subject.program.name.clone(),
        parent: subject.reference.clone(),
        child: id.to_owned(),
        object: object.qualified_name(),
        orphan: tie == Tie::Orphan,
        deletion: before_delete.then(|| uid.to_owned()),
        item,
    };
    let metadata = &mut body["metadata"];
    let labels = &mut metadata["labels"];
    labels[names::DEFINITION_LABEL] = subject.program.slug.as_str().into();
    labels[names::PARENT_LABEL] = subject.id.as_str().into();
    labels[names::BUCKET_LABEL] = subject.bucket.as_str().into();
    metadata["annotations"][names::OWNER] = record::write(&marker).into();

    // A parent read from a file has no uid.
    let reference = (tie == Tie::Reference && !uid.is_empty()).then(|| subject.owner_reference());
    set_reference(subject, reference, body);
}

/// Puts this reference to the parent, as the controller, in place of any that the body has.
pub fn set_reference(subject: &Subject<'_>, reference: Option<Value>, body: &mut Value) {
    let path = FieldPath::keys(&["metadata", "ownerReferences"]);
    let others = items(&body["metadata"]["ownerReferences"]).iter().filter(|one| one["uid"] != subject.parent.uid());
    let controller = reference.map(|mut reference| {
        reference["controller"] = true.into();
        reference
    });
    let owners: Vec<_> = others.cloned().chain(controller).collect();
    if owners.is_empty() { _ = path.remove(body) } else { path.set(body, owners.into()) }
}
