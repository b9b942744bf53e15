//! Tells a kind whose CRD is one of the definition's own children from a kind that is misspelt.

use super::{Child, Program};
use crate::{definition::Ownership, model::KindName, template::Template};

/// What a template shows of one field before it is rendered.
#[derive(Clone, Copy)]
enum Field<'a> {
    Written(&'a Template),
    /// It may come from an expression further up.
    Hidden,
    Absent,
}

impl<'a> Field<'a> {
    fn entry(self, key: &str) -> Self {
        let Self::Written(template) = self else { return self };
        match (template.entry(key), template) {
            (Some(value), _) => Self::Written(value),
            (None, Template::Map { bases, entries })
                if bases.is_empty() && entries.iter().all(|entry| entry.key.literal_text().is_some()) =>
            {
                Self::Absent
            }
            (None, _) => Self::Hidden,
        }
    }

    /// `None` if only rendering can tell.
    fn is(self, text: &str) -> Option<bool> {
        match self {
            Self::Written(template) => template.literal_text().map(|literal| literal == text),
            Self::Hidden => None,
            Self::Absent => Some(false),
        }
    }

    fn may_list(self, version: &str) -> bool {
        match self {
            Self::Written(Template::List(items)) => {
                items.iter().any(|item| Self::Written(item).entry("name").is(version) != Some(false))
            }
            Self::Written(_) | Self::Hidden => true,
            Self::Absent => false,
        }
    }
}

impl Program {
    /// Whether a child may be the CRD of this kind. `user` is the entry that names the kind, or `None` for an input.
    ///
    /// A CRD whose kind is a template could excuse any typo, so it counts only for the entries that depend on it.
    pub(super) fn ships(&self, name: &KindName, user: Option<&Child>) -> bool {
        let is_crd = |child: &&Child| {
            child.kinds.ids().any(|id| id.is("apiextensions.k8s.io", "CustomResourceDefinition"))
                && child.ownership != Ownership::Patch
        };
        self.children.iter().filter(is_crd).any(|crd| {
            let spec = Field::Written(&crd.object).entry("spec");
            let is_awaited = || user.is_some_and(|user| self.depends_on(user, crd));
            spec.entry("group").is(&name.id.group).unwrap_or_else(|| name.id.group.contains('.'))
                && name.version.as_deref().is_none_or(|version| spec.entry("versions").may_list(version))
                && spec.entry("names").entry("kind").is(&name.id.kind).unwrap_or_else(is_awaited)
        })
    }

    fn depends_on(&self, user: &Child, other: &Child) -> bool {
        let mut needed: std::collections::BTreeSet<_> = user.depends_on.iter().collect();
        // Entries come after what they depend on, so going backwards covers indirect dependencies.
        for child in self.children.iter().rev() {
            if needed.contains(&child.id) {
                needed.extend(&child.depends_on);
            }
        }
        needed.contains(&other.id)
    }
}

#[cfg(test)]
mod tests {
    use crate::{definition::Snapshot, program::Rules};

    fn is_required(crd_spec: &str, api_version: &str, keys: &str) -> bool {
        let text = format!(
            "apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {{name: a}}
spec:
  parent: {{apiVersion: example.com/v1, kind: App}}
  children:
    - id: crd
      object:
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {{name: '${{{{ parent.spec.name }}}}'}}
        spec: {crd_spec}
    - {{id: between, dependsOn: [crd], object: {{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}}}
    - {{id: part, {keys} object: {{apiVersion: {api_version}, kind: Part, metadata: {{name: a}}}}}}"
        );
        let rules = Rules::load(&Snapshot::of_text("f", &text));
        let program = rules.programs().next().unwrap_or_else(|| panic!("{:?}", rules.diagnostics));
        program.required_kinds().iter().any(|name| name.id.kind == "Part")
    }

    #[test]
    fn only_a_kind_that_a_child_may_define_is_not_waited_for() {
        let spec =
            |group: &str, kind: &str| format!("{{group: {group}, names: {{kind: {kind}}}, versions: [{{name: v1}}]}}");
        let (any, after) = ("'${{ parent.spec.a }}'", "dependsOn: [between],");
        for (crd, api_version, keys, required) in [
            (spec("a.io", "Part"), "a.io/v1", "", false),
            (spec("a.io", "Part"), "a.io/v2", after, true),
            (spec("a.io", "Prat"), "a.io/v1", after, true),
            (spec("b.io", "Part"), "a.io/v1", after, true),
            (spec(any, "Part"), "a.io/v1", "", false),
            (spec("a.io", any), "a.io/v1", after, false),
            (spec("a.io", any), "a.io/v1", "", true),
            (spec("b.io", any), "a.io/v1", after, true),
            (any.to_owned(), "a.io/v1", after, false),
            (any.to_owned(), "apps/v1", after, true),
            ("{$merge: parent.spec.a, group: a.io}".to_owned(), "a.io/v7", after, false),
        ] {
            assert_eq!(is_required(&crd, api_version, keys), required, "{crd} for {api_version} {keys}");
        }
    }
}
