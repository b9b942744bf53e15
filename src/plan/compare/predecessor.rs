//! The writes that take an object over from kro or Kyverno. None of them changes anything but metadata.

use serde_json::{Map, Value, json};

use super::{outcome::Change, renamed};
use crate::{
    model::{Digest, FieldPath, Object, Predecessor, Standing, names},
    plan::{
        desire::Wanted,
        fields,
        subject::Subject,
        write::{Lane, Op, Target, Write},
    },
};

/// The tool that made this object for the parent, if the definition takes over from it.
pub fn maker(subject: &Subject<'_>, live: &Object) -> Option<Predecessor> {
    subject.program.predecessor.filter(|tool| tool.has_made(live, &subject.parent))
}

/// Whether this entry of a child's `managedFields` is the tool's.
pub fn is_entry_of(tool: Predecessor, entry: &Value) -> bool {
    !entry["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{}", tool.child_label())].is_null()
}

/// The merge patch of the metadata that removes the tool's marks, but for those that `wanted` has too.
fn without_marks(tool: Predecessor, standing: Standing, live: &Object, wanted: &Value) -> Map<String, Value> {
    let mut patch = Map::new();
    let is_label = |key: &str| tool.is_its_label(live, standing, key);
    let is_annotation = |key: &str| tool.is_its_annotation(standing, key);
    for (map, is_mark) in [("labels", &is_label as &dyn Fn(&str) -> bool), ("annotations", &is_annotation)] {
        let keys = live["metadata"][map].as_object().into_iter().flat_map(Map::keys);
        let marks = keys.filter(|key| is_mark(key) && wanted["metadata"][map][key].is_null());
        let removals: Map<_, _> = marks.map(|key| (key.clone(), Value::Null)).collect();
        patch.extend((!removals.is_empty()).then(|| (map.to_owned(), removals.into())));
    }
    if live.finalizers().any(|name| tool.is_its_finalizer(standing, name)) {
        let others = live.finalizers().filter(|name| !tool.is_its_finalizer(standing, name));
        patch.insert("finalizers".into(), others.collect());
    }
    // With such an owner, deleting the old definition would delete the object.
    let is_old_definition = |owner: &Value| owner["kind"] == "ResourceGraphDefinition";
    if tool == Predecessor::Kro && live.owners().iter().any(is_old_definition) {
        let others = live.owners().iter().filter(|owner| !is_old_definition(owner));
        patch.insert("ownerReferences".into(), others.cloned().collect());
    }
    patch
}

/// A tool that still runs puts its marks back, so the write counts as one in a fight.
fn contested(tool: Predecessor, write: Write, live: &Object) -> Write {
    let paths = write.target.paths.clone();
    write
        .aiming_at(Digest::of(&tool.to_string()), paths, &live.resource_version())
        .in_lane(Lane::Unmarking)
        .against(Some(vec![tool.to_string()]))
}

/// For a child that is adopted and still has the tool's marks, or has them again. With `takes_fields`, the tool's
/// fields go with them, or those that the template drops would stay for ever.
pub fn unmark_child(subject: &Subject<'_>, wanted: &Wanted<'_>, live: &Object, takes_fields: bool) -> Option<Change> {
    let tool = maker(subject, live)?;
    let mut patch = Some(without_marks(tool, Standing::Child, live, &wanted.body)).filter(|patch| !patch.is_empty())?;
    let is_tools = |entry: &Value| is_entry_of(tool, entry) && entry["subresource"].is_null();
    if takes_fields && fields::entries(live).iter().any(is_tools) {
        patch.insert(
            "managedFields".into(),
            fields::merge_entries(live, &subject.manager, "Apply", is_tools, json!({})),
        );
    }
    let target = subject.child_target(&wanted.kind, &wanted.object, Some(live));
    let mut kept = json!({"metadata": {"annotations": wanted.body["metadata"]["annotations"]}});
    FieldPath::keys(&["metadata", "annotations", names::OWNER]).remove(&mut kept);
    let first =
        annotate_quietly(subject, &target, live, &kept).map(|write| write.against(Some(vec![tool.to_string()])));
    let write = contested(tool, Write::new(target, Op::amend(live, patch.into())), live);
    Some(Change { beforehand: first.into_iter().collect(), ..write.into() })
}

/// The write that frees the parent of the tool, and makes the status that the tool wrote the definition's.
pub fn unmark_parent(subject: &Subject<'_>) -> Option<Write> {
    let parent = &subject.parent;
    let tool = subject.program.predecessor.filter(|tool| tool.has_marked(parent))?;
    let mut patch = without_marks(tool, Standing::Parent, parent, &Value::Null);
    // kro's status writes are named after its binary. They always include `state`.
    let has_state = |entry: &&Value| !entry["fieldsV1"]["f:status"]["f:state"].is_null();
    let writers = fields::entries(parent).iter().filter(has_state).map(fields::manager);
    let writers: Vec<_> = writers.filter(|name| names::Slug::of_manager(name).is_none()).collect();
    let entries = renamed::with_managers(parent, |name| writers.contains(&name).then(|| subject.manager.clone()));
    patch.extend(entries.map(|entries| ("managedFields".to_owned(), entries)));
    Some(contested(tool, subject.write_parent(Op::amend(parent, patch.into())), parent))
}

/// The write after which kro neither changes nor deletes the CRD.
pub fn unmark_crd(tool: Predecessor, live: &Object) -> Option<Op> {
    tool.has_made_crd(live).then(|| Op::amend(live, without_marks(tool, Standing::Crd, live, &Value::Null).into()))
}

/// A Deployment gets a new generation whenever its annotations change, except by a write to its status. So that write
/// goes first, and leaves the annotations as an apply of `body` and the removal of the tool's marks would.
pub fn annotate_quietly(subject: &Subject<'_>, target: &Target, live: &Object, body: &Value) -> Option<Write> {
    let tool = maker(subject, live).filter(|_| target.kind.id.is("apps", "Deployment"))?;
    let mut annotations = without_marks(tool, Standing::Child, live, body).remove("annotations").unwrap_or(json!({}));
    for key in [names::OWNER, names::HASH] {
        let wanted = body["metadata"]["annotations"][key].as_str();
        wanted.filter(|_| wanted != live.annotation(key)).into_iter().for_each(|text| annotations[key] = text.into());
    }
    (annotations != json!({})).then(|| {
        let (aim, path) = (Digest::of(&annotations), FieldPath::keys(&["metadata", "annotations"]));
        let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "annotations": annotations}});
        // The definition's own manager takes these fields once the apply is through.
        let target = Target { manager: names::repair_manager(&subject.manager), ..target.clone() };
        Write::new(target, Op::TargetStatus(patch)).aiming_at(aim, vec![path], &live.resource_version())
    })
}
