//! What would become of one object.

use serde::Serialize;
use serde_json::Value;

use crate::{
    cli::output,
    engine::preview::{Change, Harm},
    model::{FieldPath, Object, ObjectRef, names},
    plan::mask_secret,
};

/// In the order of the output: what cannot be undone comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Delete,
    Replace,
    /// A patch is taken off the object, which stays.
    Withdraw,
    Change,
    Create,
}

impl Fate {
    pub fn is_loss(self) -> bool {
        matches!(self, Self::Delete | Self::Replace | Self::Withdraw)
    }
}

#[derive(Clone)]
pub struct Parent {
    pub reference: ObjectRef,
    pub uid: String,
}

pub struct Entry {
    pub definition: String,
    /// `None` for the CRD of `parent.crd`, and for a definition without a parent.
    pub parent: Option<Parent>,
    pub fate: Fate,
    pub change: Change,
}

impl Entry {
    pub fn new(definition: &str, parent: Option<Parent>, change: Change) -> Self {
        let fate = match (change.harm, &change.before, &change.after) {
            (Some(Harm::Replaced), ..) => Fate::Replace,
            (_, _, None) => Fate::Delete,
            (Some(Harm::Withdrawn), ..) => Fate::Withdraw,
            (_, None, _) => Fate::Create,
            _ => Fate::Change,
        };
        Self { definition: definition.to_owned(), parent, fate, change }
    }

    pub fn reason(&self) -> Option<&str> {
        // The only way for an object to go without a removal.
        let is_let_go = self.fate == Fate::Delete;
        self.change.reason.as_deref().or(is_let_go.then_some("it is being deleted, and its last finalizer comes off"))
    }

    /// The object before and after, without a Secret's values.
    pub fn sides(&self) -> [Value; 2] {
        let sides = |with_hashes: bool| {
            let [before, after] = [&self.change.before, &self.change.after].map(|side| {
                side.as_ref().map_or(Value::Null, |object| essentials(object, with_hashes, self.change.has_status))
            });
            [(before.clone(), &after, "before"), (after.clone(), &before, "after")].map(|(mut side, other, name)| {
                mask_secret(&mut side, other, name);
                side
            })
        };
        // Our hash is noise, unless it is all that changes.
        Some(sides(false)).filter(|[before, after]| before != after).unwrap_or_else(|| sides(true))
    }

    /// The hunks of a unified diff, with colours.
    pub fn hunks(&self) -> String {
        let [before, after] = self.sides().map(|side| output::object_yaml(&side));
        output::unified_diff(&before, &after)
    }

    pub fn plain_hunks(&self) -> String {
        anstream::adapter::strip_str(&self.hunks()).to_string()
    }
}

pub fn is_hash(annotation: &str) -> bool {
    annotation == names::HASH
        || [names::PATCH_HASH_PREFIX, names::PATCH_UNDO_PREFIX].iter().any(|prefix| annotation.starts_with(prefix))
}

fn essentials(object: &Object, with_hashes: bool, with_status: bool) -> Value {
    let mut object = object.to_value();
    let by_server = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"]
        .map(|key| FieldPath::keys(&["metadata", key]));
    FieldPath::remove_all(
        by_server.into_iter().chain((!with_status).then(|| FieldPath::keys(&["status"]))).collect(),
        &mut object,
    );
    if let Some(annotations) =
        object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).filter(|_| !with_hashes)
    {
        annotations.retain(|key, _| !is_hash(key));
        if annotations.is_empty() {
            FieldPath::keys(&["metadata", "annotations"]).remove(&mut object);
        }
    }
    object
}
