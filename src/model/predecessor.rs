//! The tools that a definition can take over from, and the marks that each leaves on objects.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{names::MANAGED_BY, object::Object};

/// A tool that made the children before this definition did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Predecessor {
    /// The parents are the instances of a ResourceGraphDefinition.
    Kro,
    /// The parents are the triggers of a generate rule.
    Kyverno,
}

/// What an object is to the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Child,
    Parent,
    Crd,
}

const KRO_OWNED: &str = "kro.run/owned";
const KRO_INSTANCE: &str = "kro.run/instance-id";
const KRO_FINALIZER: &str = "kro.run/finalizer";
const KRO_DEFINITION_PREFIX: &str = "kro.run/resource-graph-definition-";
const KYVERNO_PREFIX: &str = "generate.kyverno.io/";
const KYVERNO_TRIGGER: &str = "generate.kyverno.io/trigger-uid";

impl fmt::Display for Predecessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kro => "kro",
            Self::Kyverno => "Kyverno",
        })
    }
}

impl Predecessor {
    /// How `takeOverFrom` and the tool's own [`MANAGED_BY`] spell it.
    pub fn id(self) -> &'static str {
        match self {
            Self::Kro => "kro",
            Self::Kyverno => "kyverno",
        }
    }

    pub fn is_kyvernos_label(key: &str, value: Option<&str>) -> bool {
        key.starts_with(KYVERNO_PREFIX) || key == MANAGED_BY && value == Some(Self::Kyverno.id())
    }

    /// Whether the tool's labels say that it made the object for this parent. A restore from a backup changes the
    /// parent's uid, so its kind and name count too. A ClusterPolicy or a Policy does not record the name.
    pub fn has_made(self, object: &Object, parent: &Object) -> bool {
        let (uid, prefix) = match self {
            Self::Kro => (KRO_INSTANCE, "kro.run/instance-"),
            Self::Kyverno => (KYVERNO_TRIGGER, "generate.kyverno.io/trigger-"),
        };
        let label = |key: &str| object.label(&format!("{prefix}{key}"));
        let is_namesake = || {
            let kind = parent.kind_name().id;
            label("name") == Some(parent.name())
                && label("kind") == Some(&*kind.kind)
                && label("group") == Some(&*kind.group)
                && label("namespace").unwrap_or_default() == parent.namespace().unwrap_or_default()
        };
        !parent.uid().is_empty() && object.label(uid) == Some(parent.uid()) || is_namesake()
    }

    pub fn has_made_crd(self, crd: &Object) -> bool {
        self == Self::Kro && crd.label(KRO_OWNED) == Some("true")
    }

    /// Whether the tool still has a hold on the parent. Kyverno leaves nothing on its triggers.
    pub fn has_marked(self, parent: &Object) -> bool {
        self == Self::Kro
            && (parent.has_finalizer(KRO_FINALIZER)
                || parent.label(KRO_OWNED).is_some() && parent.label(KRO_INSTANCE).is_none()
                || parent.label_keys().any(|key| key.starts_with(KRO_DEFINITION_PREFIX)))
    }

    /// Whether someone has told the tool to leave the parent alone.
    pub fn has_suspended(self, parent: &Object) -> bool {
        let is_off = |value: &str| ["suspended", "disabled"].iter().any(|word| value.eq_ignore_ascii_case(word));
        // kro deletes a suspended instance all the same.
        self == Self::Kro && !parent.is_terminating() && parent.annotation("kro.run/reconcile").is_some_and(is_off)
    }

    /// A kro instance can be the child of another. Its labels as a child and as a parent are told apart, since the two
    /// definitions need not be taken over at the same time.
    pub fn is_its_label(self, object: &Object, standing: Standing, key: &str) -> bool {
        let is_managed_by_it = || key == MANAGED_BY && object.label(key) == Some(self.id());
        let is_general = || matches!(key, KRO_OWNED | "kro.run/kro-version") || is_managed_by_it();
        match (self, standing) {
            (Self::Kyverno, _) => Self::is_kyvernos_label(key, object.label(key)),
            (Self::Kro, Standing::Crd) => key.starts_with("kro.run/") || is_general(),
            (Self::Kro, Standing::Parent) => {
                key.starts_with(KRO_DEFINITION_PREFIX)
                    || key == "applyset.kubernetes.io/id"
                    || is_general() && object.label(KRO_INSTANCE).is_none()
            }
            (Self::Kro, Standing::Child) if object.has_finalizer(KRO_FINALIZER) => is_of_a_kro_child(key),
            (Self::Kro, Standing::Child) => is_of_a_kro_child(key) || key.starts_with("kro.run/") || is_general(),
        }
    }

    /// How the names of its own labels begin.
    #[cfg(feature = "import")]
    pub fn label_prefixes(self) -> &'static [&'static str] {
        match self {
            Self::Kro => &[
                "kro.run/instance-",
                "kro.run/collection-",
                "kro.run/node-id",
                "kro.run/kro-version",
                KRO_OWNED,
                KRO_DEFINITION_PREFIX,
                "applyset.kubernetes.io/",
            ],
            Self::Kyverno => &[KYVERNO_PREFIX],
        }
    }

    pub fn is_its_annotation(self, standing: Standing, key: &str) -> bool {
        match (self, standing) {
            (Self::Kro, Standing::Child) => key == "internal.kro.run/apply-order",
            (Self::Kro, Standing::Parent) => {
                key.starts_with("applyset.kubernetes.io/") || key == "internal.kro.run/applyset-inventory-hash"
            }
            (Self::Kro, Standing::Crd) | (Self::Kyverno, _) => false,
        }
    }

    pub fn is_its_finalizer(self, standing: Standing, name: &str) -> bool {
        (self, standing, name) == (Self::Kro, Standing::Parent, KRO_FINALIZER)
    }

    /// The label that the tool puts on every child. Whoever owns it is the tool, whatever its field manager is called.
    pub fn child_label(self) -> &'static str {
        match self {
            Self::Kro => KRO_INSTANCE,
            Self::Kyverno => "generate.kyverno.io/policy-name",
        }
    }

    /// The conditions that the tool wrote on a parent, and that nobody would bring up to date.
    pub fn conditions(self) -> &'static [&'static str] {
        match self {
            Self::Kro => &["InstanceManaged", "GraphResolved", "ResourcesReady"],
            Self::Kyverno => &[],
        }
    }
}

fn is_of_a_kro_child(key: &str) -> bool {
    key.starts_with("kro.run/instance-")
        || key.starts_with("kro.run/collection-")
        || matches!(key, "kro.run/node-id" | "applyset.kubernetes.io/part-of")
}
