//! One policy, and what its two formats have in common: each kind of trigger gets a definition.

use std::{cell::RefCell, collections::BTreeSet};

use super::child::{Child, Content};
use crate::{
    definition::{Document, Written},
    import::{
        draft::{Draft, api_version},
        expr::Expr,
        marks,
        report::Report,
    },
    model::{
        KindName, Predecessor,
        names::{DEFINITION_LABEL, Slug},
    },
    program::Catalog,
};

/// Kyverno's default `resourceFilters` keep it out of these.
const FILTERED_NAMESPACES: [&str; 4] = ["kube-system", "kube-public", "kube-node-lease", "kyverno"];

pub struct Policy<'a> {
    pub report: &'a Report,
    pub catalog: &'a Catalog,
    pub crds: &'a [Document],
    pub document: Written<'a>,
    /// Those of the definition that is being translated.
    children: RefCell<Vec<Child>>,
}

impl<'a> Policy<'a> {
    pub fn new(report: &'a Report, catalog: &'a Catalog, crds: &'a [Document], document: Written<'a>) -> Self {
        Self { report, catalog, crds, document, children: RefCell::default() }
    }

    fn is_namespaced(&self) -> bool {
        matches!(self.document.text_of("kind"), Some("Policy" | "NamespacedGeneratingPolicy"))
    }

    /// The namespace to which a namespaced policy is confined.
    pub fn namespace(&self) -> Option<&'a str> {
        self.document.at(&["metadata", "namespace"]).filter(|_| self.is_namespaced())?.text()
    }

    /// `skips` has each rule's `skipBackgroundRequests`, and `fill` adds the children for one kind of trigger.
    pub fn definitions(&self, mut kinds: Vec<KindName>, skips: &[bool], fill: impl Fn(&Draft<'_>)) -> Vec<Expr> {
        let report = self.report;
        let Some(metadata) = report.required(self.document, "metadata") else { return vec![] };
        let Some(name) = report.required_text(metadata, "name") else { return vec![] };
        let at = metadata.get("name").unwrap_or(metadata);
        if self.is_namespaced() && self.namespace().is_none() {
            report.refuse(metadata, "add the `namespace` that the policy is in, since a definition is in none");
        }
        let mut seen = BTreeSet::new();
        kinds.retain(|kind| seen.insert(kind.id.clone()));
        self.document
            .given("spec")
            .into_iter()
            .for_each(|spec| marks::check_labels(report, Predecessor::Kyverno, spec));
        let drafts: Vec<_> = kinds.iter().map(|kind| Draft::new(report, self.catalog, kind.clone())).collect();
        let mut generated = BTreeSet::new();
        for draft in &drafts {
            fill(draft);
            let children = self.children.take();
            children.iter().for_each(|child| child.write_entry(draft, &children));
            generated.extend(children.into_iter().map(|child| child.kind.id));
        }
        let name_for = |kind: &KindName| {
            let suffix = (kinds.len() > 1).then(|| kind.id.kind.to_lowercase());
            self.namespace().into_iter().chain([name]).chain(suffix.as_deref()).collect::<Vec<_>>().join("-")
        };
        let names: Vec<_> = kinds.iter().map(name_for).collect();
        let definitions = drafts.into_iter().zip(&names).map(|(draft, name)| {
            if self.is_namespaced() {
                // Such a policy could not reach beyond its namespace either.
                draft.chooses_namespaces.set(false);
                report.note(at, "the definition is not confined by RBAC as the policy was; give it a `serviceAccount`");
            }
            let may_loop = skips.contains(&true) && generated.contains(&draft.parent_kind.id);
            let is_a_trigger = if may_loop { self.is_not_generated(&draft, at, skips, &names) } else { true.into() };
            let parent = self.parent(&draft, at, is_a_trigger);
            draft.finish(Predecessor::Kyverno, Expr::verbatim(&**name), parent, None, at.location())
        });
        definitions.collect()
    }

    /// Its entry is written once all the children of the definition are known.
    pub fn add(&self, child: Child, at: Written<'_>) {
        let report = self.report;
        let target = child.namespace.as_ref().and_then(Expr::as_str);
        if self.namespace().zip(target).is_some_and(|(own, target)| own != target) {
            report.refuse(at, "a namespaced policy cannot generate anything in another namespace");
        }
        if !child.is_synchronised {
            report.note(
                at,
                "without `synchronize` the object is never changed or deleted, but it is made again if it is lost",
            );
        } else if matches!(child.content, Content::CopyOf(_)) && child.for_each.is_none() {
            report.note(at, "the copies stay if their source is deleted, where Kyverno would delete them");
        }
        self.children.borrow_mut().push(child);
    }

    pub fn note_existing(&self, at: Written<'_>, generates_for_existing: Option<bool>) {
        if generates_for_existing != Some(true) {
            self.report
                .note(at, "the definition also acts on the objects that already exist, as with `generateExisting`");
        }
    }

    /// What Kyverno generates triggers no rule by default. Without that, each object would give rise to the next.
    fn is_not_generated(&self, draft: &Draft<'_>, at: Written<'_>, skips: &[bool], definitions: &[String]) -> Expr {
        if skips.contains(&false) {
            let why =
                "the policy generates its own triggers, and its rules differ in `skipBackgroundRequests`; split it";
            self.report.refuse(at, why);
        }
        self.report
            .note(at, "`parent.when` leaves out what the policy itself generates, even if someone else edits it");
        let label = |key| draft.parent().path(&["metadata", "labels", key]);
        let slugs = definitions.iter().map(|name| Expr::from(Slug::new(name).as_str()));
        Expr::all([
            label(DEFINITION_LABEL).or_else("".into()).compare("not in", Expr::list(slugs)),
            label(Predecessor::Kyverno.child_label()).is_defined().negated(),
        ])
    }

    fn parent(&self, draft: &Draft<'_>, at: Written<'_>, is_a_trigger: Expr) -> Expr {
        let kind = &draft.parent_kind;
        let may_be_filtered = draft.is_for_namespaces() || draft.is_namespaced(kind) != Some(false);
        let is_unfiltered = (may_be_filtered && !self.is_namespaced()).then(|| {
            let note = "`parent.when` leaves out the namespaces that Kyverno filters by default; compare it with your `resourceFilters`";
            self.report.note(at, note);
            namespace_of_trigger(draft).compare("not in", Expr::list(FILTERED_NAMESPACES.map(Expr::from)))
        });
        let when = Expr::all(is_unfiltered.into_iter().chain([is_a_trigger]));
        Expr::record([
            ("apiVersion", Some(Expr::verbatim(api_version(kind)))),
            ("kind", Some(Expr::verbatim(&*kind.id.kind))),
            ("namespaces", self.namespace().map(|namespace| Expr::verbatim([namespace]))),
            ("when", when.as_bool().is_none().then(|| when.bare())),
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
