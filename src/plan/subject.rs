//! Whom a plan is for.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::write::{Identity, Op, Target, Write};
use crate::{
    model::{Kind, Object, ObjectRef, names},
    program::{Child, Program},
};

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Timestamp,
    /// Monotonic, from any fixed moment.
    pub uptime: Duration,
}

/// Where a process has its definitions from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Files,
    Cluster,
    /// A preview stands for whichever engine runs them.
    Either,
}

/// What a plan must know of the process that it runs in.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    /// Where the engine keeps its own records.
    pub namespace: &'a str,
    pub provenance: Provenance,
    pub deletes_parents_as: Identity,
    /// How long a parent may wait for its reads before its status says so.
    pub timeout: Duration,
    /// Nothing is stored, so no refused create would show a stranger's object, and no removal needs confirming.
    pub is_dry: bool,
    /// A list of every namespace really covers them all.
    pub sees_all_namespaces: bool,
}

/// One parent under one revision of a definition.
pub struct Subject<'a> {
    pub(super) program: &'a Program,
    pub(super) kind: &'a Arc<Kind>,
    pub(super) reference: &'a ObjectRef,
    pub(super) setup: Setup<'a>,
    /// As last seen. It is null if it no longer exists.
    pub(super) parent: Object,
    pub(super) manager: String,
    /// The values of the labels on its children.
    pub(super) id: String,
    pub(super) bucket: String,
}

impl<'a> Subject<'a> {
    pub fn new(program: &'a Program, kind: &'a Arc<Kind>, reference: &'a ObjectRef, setup: Setup<'a>) -> Self {
        // The first shard always has the first bucket, and it runs the definitions without a parent.
        let bucket =
            if program.has_parent() { names::bucket(reference.namespace.as_deref(), &reference.name) } else { 0 };
        Self {
            program,
            kind,
            reference,
            setup,
            parent: Value::Null.into(),
            manager: program.slug.manager(),
            id: program.slug.parent_id(reference).to_string(),
            bucket: bucket.to_string(),
        }
    }

    /// The garbage collector follows a reference only within a namespace, or to a cluster-scoped owner.
    pub(super) fn can_own(&self, object: &ObjectRef) -> bool {
        self.program.has_parent()
            && (self.reference.namespace.is_none() || self.reference.namespace == object.namespace)
    }

    /// Whether the parent has the definition's finalizer, under any of its names.
    pub(super) fn has_finalizer(&self) -> bool {
        let previous = self.program.previous_names.iter().map(|previous| &previous.slug);
        [&self.program.slug].into_iter().chain(previous).any(|slug| self.parent.has_finalizer(&slug.finalizer()))
    }

    pub(super) fn is_own_patch(&self, manager: &str) -> bool {
        names::is_patch_manager(manager) && manager.starts_with(&self.program.slug.patch_manager_prefix(self.reference))
    }

    /// The entry that patches under this manager's name, or did so before it changed its `ownership`.
    pub(super) fn entry_of_patch(&self, manager: &str) -> Option<&'a Child> {
        self.program.children.iter().find(|child| self.program.slug.patch_manager(self.reference, &child.id) == manager)
    }

    /// `blockOwnerDeletion` is left out: it needs more rights, and fails on a new CRD.
    pub(super) fn owner_reference(&self) -> Value {
        let (kind, name) = (&self.reference.kind.kind, &self.reference.name);
        json!({"apiVersion": self.kind.api_version(), "kind": kind, "name": name, "uid": self.parent.uid()})
    }

    pub(super) fn child_target(&self, kind: &Arc<Kind>, object: &ObjectRef, live: Option<&Object>) -> Target {
        Target {
            kind: kind.clone(),
            object: object.clone(),
            identity: Identity::Definition,
            manager: self.manager.clone(),
            live: live.cloned(),
            paths: vec![],
        }
    }

    pub(super) fn parent_target(&self) -> Target {
        Target { identity: Identity::Engine, ..self.child_target(self.kind, self.reference, Some(&self.parent)) }
    }

    pub(super) fn write_parent(&self, op: Op) -> Write {
        Write::new(self.parent_target(), op)
    }

    pub(super) fn write_child(&self, kind: &Arc<Kind>, live: &Object, op: Op) -> Write {
        Write::new(self.child_target(kind, &live.reference(), Some(live)), op)
    }
}
