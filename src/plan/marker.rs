//! The proof that an object is a parent's child.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{context::Context, fields::Owners};
use crate::{
    definition::OnDelete,
    model::{FieldPath, Object, ObjectRef, items, names},
    program::Child,
};

/// The value of [`names::OWNER`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub definition: String,
    pub parent: ObjectRef,
    pub child: String,
    /// The child's own namespace and name, so that a copy under another name is no child.
    pub object: String,
    /// The child is kept when it is no longer wanted, also once its entry has left the definition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
}

impl Marker {
    /// The marker as written. Labels and annotations get copied, so this alone proves nothing.
    pub fn claimed(object: &Object) -> Option<Self> {
        let marker: Self = serde_json::from_str(object.annotation(names::OWNER)?).ok()?;
        let place =
            marker.object.split_once('/').map_or((None, &*marker.object), |(namespace, name)| (Some(namespace), name));
        (place == (object.namespace(), object.name())).then_some(marker)
    }

    /// The marker, if its definition's own apply put it there.
    pub fn proved(object: &Object) -> Option<Self> {
        Self::claimed(object)
            .filter(|marker| owns(object, &names::Slug::new(&marker.definition).manager(), "annotations", names::OWNER))
    }
}

fn owns(object: &Object, manager: &str, map: &str, key: &str) -> bool {
    Owners::of_apply(object, manager).field("metadata").field(map).field(key).is_ours()
}

/// Whether this is our child whose marker someone removed or edited. It is repaired, but never deleted on this proof.
pub fn lost_its_marker(cx: &Context<'_>, object: &Object) -> bool {
    let is_copy = object.annotation(names::OWNER).is_some() && owns(object, &cx.manager, "annotations", names::OWNER);
    !is_copy
        && object.label(names::PARENT_LABEL) == Some(&cx.parent_id)
        && owns(object, &cx.manager, "labels", names::PARENT_LABEL)
}

/// Whether the child carries an owner reference. Under foreground deletion one would get a `beforeDelete` child
/// collected as soon as it is made.
pub fn is_referenced(cx: &Context<'_>, child: &Child, object: &ObjectRef) -> bool {
    child.on_delete == OnDelete::Delete && !child.before_delete && cx.can_refer_to_parent(object)
}

pub fn refers_to_parent(cx: &Context<'_>, object: &Object) -> bool {
    items(&object["metadata"]["ownerReferences"]).iter().any(|owner| owner["uid"] == cx.parent.uid())
}

/// Adds the engine's labels, the marker and the owner reference.
pub fn stamp(cx: &Context<'_>, child: &Child, object: &ObjectRef, body: &mut Value) {
    let marker = Marker {
        definition: cx.program.name.clone(),
        parent: cx.parent_ref.clone(),
        child: child.id.clone(),
        object: object.qualified_name(),
        orphan: child.on_delete == OnDelete::Orphan,
    };
    let metadata = &mut body["metadata"];
    let labels = &mut metadata["labels"];
    labels[names::DEFINITION_LABEL] = cx.program.slug.as_str().into();
    labels[names::PARENT_LABEL] = cx.parent_id.as_str().into();
    labels[names::BUCKET_LABEL] = cx.bucket.as_str().into();
    metadata["annotations"][names::OWNER] = serde_json::to_string(&marker).unwrap_or_default().into();

    let mut owners: Vec<_> =
        items(&metadata["ownerReferences"]).iter().filter(|owner| owner["uid"] != cx.parent.uid()).cloned().collect();
    // A parent read from a file has no uid. `blockOwnerDeletion` is left out: it needs more rights, and fails on a new CRD.
    if is_referenced(cx, child, object) && !cx.parent.uid().is_empty() {
        owners.push(json!({
            "apiVersion": cx.parent_kind.api_version(),
            "kind": cx.parent_ref.kind.kind,
            "name": cx.parent_ref.name,
            "uid": cx.parent.uid(),
            "controller": true,
        }));
    }
    let path = FieldPath::keys(&["ownerReferences"]);
    if owners.is_empty() { _ = path.remove(metadata) } else { path.set(metadata, owners.into()) }
}
