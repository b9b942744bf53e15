use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::model::{Digest, FieldPath, Kind, Object, ObjectRef};

/// Whose rights a request uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Engine,
    /// The definition's `serviceAccount`, if it has one.
    Definition,
}

/// One write. Every body carries its preconditions, so none can land on a state that the plan did not see.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A server-side apply that fails if the object exists.
    Create(Value),
    Apply(Value),
    /// A merge patch of the metadata.
    Amend(Value),
    /// A merge patch of the status.
    Status(Value),
    Delete {
        uid: String,
        resource_version: Option<String>,
        foreground: bool,
    },
    /// Deletes the object, if a dry run shows that this one can then be created.
    Replace {
        body: Value,
        uid: String,
    },
}

impl Op {
    pub fn create(mut body: Value) -> Self {
        // No stored object has this version, and an apply ignores the version when it creates.
        body["metadata"]["resourceVersion"] = json!("1");
        Self::Create(body)
    }

    pub fn apply(mut body: Value, live: &Object) -> Self {
        // The uid keeps the apply from creating the object again; the version keeps ignored fields current.
        body["metadata"]["uid"] = json!(live.uid());
        body["metadata"]["resourceVersion"] = json!(live.resource_version());
        Self::Apply(body)
    }

    pub fn amend(live: &Object, mut metadata: Map<String, Value>) -> Self {
        metadata.insert("resourceVersion".into(), json!(live.resource_version()));
        Self::Amend(json!({"metadata": metadata}))
    }

    pub fn remove_finalizer(live: &Object, finalizer: &str) -> Self {
        Self::amend(
            live,
            Map::from_iter([("finalizers".into(), live.finalizers().filter(|one| *one != finalizer).collect())]),
        )
    }

    pub fn delete(live: &Object) -> Self {
        Self::Delete { uid: live.uid().to_owned(), resource_version: None, foreground: false }
    }

    pub fn only_if_unchanged(mut self, live: &Object) -> Self {
        if let Self::Delete { resource_version, .. } = &mut self {
            *resource_version = Some(live.resource_version().to_owned());
        }
        self
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Apply(_) | Self::Amend(_) => "update",
            Self::Status(_) => "update the status of",
            Self::Delete { .. } => "delete",
            Self::Replace { .. } => "replace",
        }
    }

    /// kubectl's word for the result.
    pub fn past_tense(&self) -> &'static str {
        match self {
            Self::Create(_) => "created",
            Self::Apply(_) | Self::Amend(_) => "configured",
            Self::Status(_) => "status updated",
            Self::Delete { .. } | Self::Replace { .. } => "deleted",
        }
    }

    pub fn deletes(&self) -> bool {
        matches!(self, Self::Delete { .. } | Self::Replace { .. })
    }
}

#[derive(Clone, Debug)]
pub struct Action {
    pub kind: Arc<Kind>,
    pub object: ObjectRef,
    pub identity: Identity,
    pub manager: String,
    pub op: Op,
    /// The object as the plan saw it.
    pub live: Option<Object>,
    pub paths: Vec<FieldPath>,
    /// Whether it would do harm if the cached parent were out of date.
    pub needs_fresh_parent: bool,
    /// Of the state that it aims at.
    pub(super) wanted: Digest,
    /// Of that and of what differs, so that it stays the same while nothing relevant changes.
    pub(super) attempt: Digest,
    /// Set if it undoes someone else's change: the other managers of the paths.
    pub rivals: Option<Vec<String>>,
    /// Whether it only tells of a fight over the status.
    pub(super) is_notice: bool,
}

impl Action {
    pub(super) fn new(kind: &Arc<Kind>, object: &ObjectRef, identity: Identity, manager: String, op: Op) -> Self {
        let mut paths = vec![];
        let wanted = match &op {
            Op::Amend(patch) => {
                let changes =
                    patch["metadata"].as_object().into_iter().flatten().filter(|(key, _)| *key != "resourceVersion");
                paths.extend(changes.clone().map(|(key, _)| FieldPath::keys(&["metadata", key])));
                Digest::of(&changes.collect::<Vec<_>>())
            }
            Op::Delete { uid, .. } => Digest::of(uid),
            _ => Digest::default(),
        };
        Self {
            kind: kind.clone(),
            object: object.clone(),
            identity,
            manager,
            needs_fresh_parent: op.deletes(),
            op,
            live: None,
            paths,
            wanted,
            attempt: wanted,
            rivals: None,
            is_notice: false,
        }
    }

    pub fn describe_paths(&self) -> String {
        super::list(self.paths.iter().map(ToString::to_string))
    }

    pub(super) fn on(self, live: &Object) -> Self {
        Self { live: Some(live.clone()), ..self }
    }

    pub(super) fn aiming_at(self, wanted: Digest, paths: Vec<FieldPath>, found: &impl serde::Serialize) -> Self {
        Self { wanted, attempt: Digest::of(&(wanted, found)), paths, ..self }
    }
}
