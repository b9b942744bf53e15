//! Tells without a search what a Namespace or CRD would take along.

use std::collections::HashMap;

use super::{GroupKind, Object, ObjectRef};

/// Of some objects, the first in each namespace and the first of each kind.
#[derive(Default)]
pub struct Contents {
    by_namespace: HashMap<String, ObjectRef>,
    by_kind: HashMap<GroupKind, ObjectRef>,
}

impl<'a> FromIterator<&'a ObjectRef> for Contents {
    fn from_iter<I: IntoIterator<Item = &'a ObjectRef>>(objects: I) -> Self {
        let (mut contents, mut objects) = (Self::default(), Vec::from_iter(objects));
        objects.sort_unstable();
        for object in objects {
            if let Some(namespace) = &object.namespace {
                contents.by_namespace.entry(namespace.clone()).or_insert_with(|| object.clone());
            }
            contents.by_kind.entry(object.kind.clone()).or_insert_with(|| object.clone());
        }
        contents
    }
}

impl Contents {
    /// The first of them that this object [holds](Object::holds).
    pub fn first_in(&self, holder: &Object) -> Option<&ObjectRef> {
        holder
            .defined_kind()
            .map_or_else(|| self.by_namespace.get(holder.name()), |kind| self.by_kind.get(&kind))
            .filter(|object| holder.holds(object))
    }
}
