//! The labels, annotations, finalizers and field managers that the engine leaves in a cluster.
//! They are a stored format: see docs/stored-format.md before changing any.

pub use super::syntax::{is_identifier, is_label, is_object_name, is_subdomain};
use super::{Digest, ObjectRef};

pub const API_VERSION: &str = "evenkeel.dev/v1alpha1";
pub const PREFIX: &str = "evenkeel.dev/";

pub const DEFINITION_LABEL: &str = "evenkeel.dev/definition";
pub const PARENT_LABEL: &str = "evenkeel.dev/parent";
pub const BUCKET_LABEL: &str = "evenkeel.dev/bucket";
/// The label by which other tools claim an object.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub const OWNER: &str = "evenkeel.dev/owner";
pub const HASH: &str = "evenkeel.dev/hash";
pub const MEMORY_PREFIX: &str = "evenkeel.dev/memory.";
pub const PATCH_HASH_PREFIX: &str = "evenkeel.dev/patch.";
pub const PATCH_UNDO_PREFIX: &str = "evenkeel.dev/undo.";
/// Of a label and an annotation, each followed by the id of a parent that waits to adopt the object.
pub const CLAIM_PREFIX: &str = "evenkeel.dev/wanted-by.";
/// On a definition: the hash of what someone approves.
pub const APPROVE: &str = "evenkeel.dev/approve";
pub const PAUSED: &str = "evenkeel.dev/paused";
pub const SKIP_BEFORE_DELETE: &str = "evenkeel.dev/skip-before-delete";

/// Of the key in a patched Secret that holds its earlier values. The dot hides the file where the Secret is mounted.
pub const SECRET_UNDO_PREFIX: &str = ".evenkeel-undo.";

/// Keeps a `Once` child until its outcome is recorded on the parent.
pub const ONCE_FINALIZER: &str = "once.evenkeel.dev/unrecorded";

/// The engine's field manager for what belongs to no definition.
pub const MANAGER: &str = "evenkeel";
/// The field manager of what a person asks for with `approve` and `rollback`.
pub const COMMAND_MANAGER: &str = "evenkeel-command";

/// The `status.observedGeneration` that a CRD gives by default, until the first status is written.
pub const NOT_OBSERVED: i64 = -1;

/// The longest slug that leaves room for a prefix in the 63 characters of a key.
const SLUG_LENGTH: usize = 50;

/// A definition's name, shortened to fit everywhere.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slug(String);

impl Slug {
    pub fn new(definition: &str) -> Self {
        if definition.len() <= SLUG_LENGTH {
            return Self(definition.to_owned());
        }
        let stem: String = definition.chars().take(SLUG_LENGTH - 11).collect();
        Self(format!("{}-{}", stem.trim_end_matches(['.', '-']), Digest::of(&definition).short(10)))
    }

    /// The definition behind a field manager, if the manager is the engine's.
    pub fn of_manager(manager: &str) -> Option<Self> {
        manager.strip_prefix("evenkeel/")?.split('/').next().map(Self::new)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn manager(&self) -> String {
        format!("evenkeel/{}", self.0)
    }

    pub fn finalizer(&self) -> String {
        format!("{PREFIX}{}", self.0)
    }

    pub fn memory_annotation(&self) -> String {
        format!("{MEMORY_PREFIX}{}", self.0)
    }

    pub fn ledger(&self) -> String {
        format!("evenkeel.{}", self.0)
    }

    /// The ConfigMap that says which revision is stable, how far a rollout is, and what the brake has let through.
    pub fn state(&self) -> String {
        format!("evenkeel-state.{}", self.0)
    }

    /// The ConfigMap that holds the specs of the revisions.
    pub fn revisions(&self) -> String {
        format!("evenkeel-revisions.{}", self.0)
    }

    /// The ConfigMap that holds the memory and the status of a definition without a parent.
    pub fn anchor(&self) -> String {
        format!("evenkeel-anchor.{}", self.0)
    }

    /// The Lease that shows how the parent with this uid was deleted.
    pub fn witness(&self, parent_uid: &str) -> String {
        format!("evenkeel.{}", Digest::of(&(&self.0, parent_uid)))
    }

    /// Identifies one parent under this definition. It is the value of [`PARENT_LABEL`] and the queue's key.
    pub fn parent_id(&self, parent: &ObjectRef) -> Digest {
        Digest::of(&(&self.0, &parent.kind.group, &parent.kind.kind, &parent.namespace, &parent.name))
    }

    /// What the managers of all of one parent's `Patch` children begin with.
    pub fn patch_manager_prefix(&self, parent: &ObjectRef) -> String {
        format!("{}/{}/", self.manager(), self.parent_id(parent))
    }

    pub fn patch_manager(&self, parent: &ObjectRef, child: &str) -> String {
        format!("{}{}", self.patch_manager_prefix(parent), Digest::of(&child).short(16))
    }
}

/// Where the `Patch` with this manager keeps a record on the object that it patches.
pub fn patch_key(prefix: &str, manager: &str) -> String {
    format!("{prefix}{}", Digest::of(&manager).short(16))
}

/// The manager of a merge patch that stands in for an apply. The apply's own manager then takes its fields over.
pub fn repair_manager(manager: &str) -> String {
    format!("{manager}/repair")
}

pub fn is_patch_manager(manager: &str) -> bool {
    manager.starts_with("evenkeel/") && manager.matches('/').count() == 3
}

/// The parent whose claim has this label or annotation key.
pub fn claimant(key: &str) -> Option<Digest> {
    Digest::parse(key.strip_prefix(CLAIM_PREFIX)?)
}

/// One of 256 groups of parents. It leaves the definition out, so all writers of one parent share a bucket.
pub fn bucket(namespace: Option<&str>, name: &str) -> u8 {
    Digest::of(&(namespace, name)).first_byte()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GroupKind;

    fn parent() -> ObjectRef {
        ObjectRef { kind: GroupKind::new("example.com", "WebApp"), namespace: Some("shop".into()), name: "web".into() }
    }

    #[test]
    fn stored_names_never_change() {
        let slug = Slug::new("webapp");
        assert_eq!(slug.manager(), "evenkeel/webapp");
        assert_eq!(slug.finalizer(), "evenkeel.dev/webapp");
        assert_eq!(slug.memory_annotation(), "evenkeel.dev/memory.webapp");
        assert_eq!(slug.ledger(), "evenkeel.webapp");
        assert_eq!(slug.parent_id(&parent()).to_string(), "1b88da537ced9d03f78e3be920808e90");
        assert_eq!(
            slug.patch_manager(&parent(), "note"),
            "evenkeel/webapp/1b88da537ced9d03f78e3be920808e90/86a431bb16ad4fc7"
        );
        assert_eq!(bucket(Some("shop"), "web"), 119);
    }

    #[test]
    fn names_fit_at_any_length() {
        let (one, other) = (Slug::new(&"a.".repeat(126)), Slug::new(&format!("{}b", "a.".repeat(126))));
        assert_ne!(one, other);
        assert!(is_subdomain(&one.ledger()));
        assert!(one.memory_annotation().len() - PREFIX.len() <= 63);
        let manager = one.patch_manager(&parent(), &"x".repeat(500));
        assert!(manager.len() <= 128);
        assert_eq!(Slug::of_manager(&manager), Some(one));
    }
}
