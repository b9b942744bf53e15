//! One policy, and what its two formats have in common: each kind of trigger gets a definition.

use std::collections::BTreeSet;

use crate::{
    definition::{Document, Written},
    import::{
        draft::{Draft, api_version},
        expr::Expr,
        report::Report,
    },
    model::{KindName, Predecessor},
    program::Catalog,
};

/// Kyverno's default `resourceFilters` keep it out of these.
const FILTERED_NAMESPACES: [&str; 4] = ["kube-system", "kube-public", "kube-node-lease", "kyverno"];

pub struct Policy<'a> {
    pub report: &'a Report,
    pub catalog: &'a Catalog,
    pub crds: &'a [Document],
    pub document: Written<'a>,
}

impl<'a> Policy<'a> {
    fn is_namespaced(&self) -> bool {
        matches!(self.document.text_of("kind"), Some("Policy" | "NamespacedGeneratingPolicy"))
    }

    /// The namespace to which a namespaced policy is confined.
    pub fn namespace(&self) -> Option<&'a str> {
        self.document.at(&["metadata", "namespace"]).filter(|_| self.is_namespaced())?.text()
    }

    /// `fill` adds the children for one kind of trigger.
    pub fn definitions(&self, mut kinds: Vec<KindName>, fill: impl Fn(&Draft<'_>)) -> Vec<Expr> {
        let report = self.report;
        let Some(metadata) = report.required(self.document, "metadata") else { return vec![] };
        let Some(name) = report.required_text(metadata, "name") else { return vec![] };
        let at = metadata.get("name").unwrap_or(metadata);
        if self.is_namespaced() && self.namespace().is_none() {
            report.refuse(metadata, "add the `namespace` that the policy is in, since a definition is in none");
        }
        let mut seen = BTreeSet::new();
        kinds.retain(|kind| seen.insert(kind.id.clone()));
        let definitions = kinds.iter().map(|kind| {
            let draft = Draft::new(report, self.catalog, kind.clone());
            fill(&draft);
            if self.is_namespaced() {
                // Such a policy could not reach beyond its namespace either.
                draft.chooses_namespaces.set(false);
                report.note(at, "the definition is not confined by RBAC as the policy was; give it a `serviceAccount`");
            }
            let suffix = (kinds.len() > 1).then(|| kind.id.kind.to_lowercase());
            let name =
                self.namespace().into_iter().chain([name]).chain(suffix.as_deref()).collect::<Vec<_>>().join("-");
            let parent = self.parent(&draft, at);
            draft.finish(Predecessor::Kyverno, Expr::verbatim(name), parent, None, at.location())
        });
        definitions.collect()
    }

    fn parent(&self, draft: &Draft<'_>, at: Written<'_>) -> Expr {
        let kind = &draft.parent_kind;
        let may_be_filtered = draft.is_for_namespaces() || draft.is_namespaced(kind) != Some(false);
        let when = (may_be_filtered && !self.is_namespaced()).then(|| {
            let note = "`parent.when` leaves out the namespaces that Kyverno filters by default; compare it with your `resourceFilters`";
            self.report.note(at, note);
            namespace_of_trigger(draft).compare("not in", Expr::list(FILTERED_NAMESPACES.map(Expr::from))).bare()
        });
        Expr::record([
            ("apiVersion", Some(Expr::verbatim(api_version(kind)))),
            ("kind", Some(Expr::verbatim(&*kind.id.kind))),
            ("namespaces", self.namespace().map(|namespace| Expr::verbatim([namespace]))),
            ("when", when),
        ])
    }
}

/// As Kyverno matches it: a Namespace is in itself, and any other cluster-scoped object in the empty one.
pub fn namespace_of_trigger(draft: &Draft<'_>) -> Expr {
    match draft.is_namespaced(&draft.parent_kind) {
        _ if draft.is_for_namespaces() => draft.own_namespace(),
        Some(true) => draft.own_namespace(),
        Some(false) => "".into(),
        None => draft.own_namespace().or_else("".into()),
    }
}
