//! Warns of a definition that can delete data and has no brake.

use serde_json::Value;

use super::{Child, Kinds, Program};
use crate::{
    definition::{Finding, Level, OnDelete, OnImmutable, Ownership, Place},
    model::{FieldPath, GroupKind, items},
};

fn holds_data(id: &GroupKind) -> bool {
    id.holds_objects() || id.is("", "PersistentVolumeClaim") || id.is("apps", "StatefulSet")
}

/// In a way that a brake would count, which the cleanup of a deleted parent is not.
fn can_go(child: &Child) -> bool {
    let has_a_way = child.on_delete == OnDelete::Delete || child.delete_when.is_some();
    !child.before_delete
        && child.ownership != Ownership::Patch
        && (has_a_way || child.on_immutable != OnImmutable::Fail)
}

/// It points at the first such kind in the document that the program is compiled from.
pub fn lack_of_brake(program: &Program, document: &Value) -> Option<Finding> {
    let spec = FieldPath::keys(&["spec"]);
    let parent = program.parent.delete_when.as_ref().map(|_| &program.parent.kind.id);
    let parent = parent.map(|id| (id, Place::key(&spec.join("parent").join("deleteWhen"))));
    let children = items(&document["spec"]["children"]).iter().enumerate().filter_map(|(index, entry)| {
        let child = program.child(entry["id"].as_str()?).filter(|child| can_go(child))?;
        let (listed, id) = child.kinds.ids().enumerate().find(|(_, id)| holds_data(id))?;
        let at = spec.join("children").join(index);
        let at = if let Kinds::Listed(_) = child.kinds { at.join("kinds").join(listed) } else { at.join("object") };
        Some((id, Place::value(&at.join("kind"))))
    });
    let (id, place) = parent.into_iter().chain(children).find(|(id, _)| holds_data(id) && program.brake.is_none())?;
    let finding =
        Finding::error(place, format!("this can delete every {} that it has, and there is no brake", id.kind));
    Some(finding.level(Level::Warning).hint("add `brake: {maxDeletes: 30%, atLeast: 10}` to the spec"))
}
