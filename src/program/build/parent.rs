//! Compiles `parent`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Builder;
use crate::program::{Parent, crd, reads::Owner};
use crate::{
    definition::{self as written, Finding, Level, OnUnselect, Place},
    model::{FieldPath, Kind, KindName, Selector, items, names},
    template::Group,
};

impl Builder {
    pub(super) fn parent(
        &mut self,
        parent: Option<&written::Parent>,
        status: Option<&written::Status>,
        at: &FieldPath,
    ) -> Parent {
        let Some(parent) = parent else { return Parent::whole_cluster() };
        let kind = KindName::new(&parent.api_version, &parent.kind);
        if kind.id.is_whole_cluster() {
            let finding = Finding::error(&at.join("kind"), "no cluster has this kind");
            self.report(finding.hint("leave `parent` out to run once for the cluster"));
        }
        let crd = parent.crd.as_ref().map(|written| {
            let generated = crd::generate(&kind, written, status);
            self.compiler.findings.extend(crd::check(&kind, written, status, &generated, at));
            generated
        });
        if let Some(Err(error)) = crd.as_ref().map(|crd| self.catalog.add(crd)) {
            self.report(Finding::error(&at.join("crd"), error.to_string()));
        }
        self.kind(&kind, at);
        let selector = Selector::new(&parent.selector.clone().unwrap_or_default());
        let selector =
            selector.inspect_err(|why| self.report(Finding::error(&at.join("selector"), why))).unwrap_or_default();
        for (index, namespace) in parent.namespaces.iter().enumerate().filter(|(_, name)| !names::is_subdomain(name)) {
            let finding =
                Finding::error(&at.join("namespaces").join(index), format!("`{namespace}` is not a namespace's name"));
            self.report(finding.hint("list names, not globs; leave the key out for all"));
        }
        let when = self.optional_expr(&parent.when, at, "when");
        // Nothing is watched on behalf of an object that is no parent.
        let reads = self.sites.last().filter(|_| when.is_some()).into_iter().flat_map(|site| &site.uses.reads);
        let others = reads.filter(|read| Group::named(&read.root).is_some());
        self.compiler.findings.extend(others.map(|read| {
            Finding::error(read.place.clone(), "`parent.when` can read only `parent`")
                .hint("use a precondition, or a child's `when`")
        }));
        self.owner = Owner::Expiry;
        let delete_when = self.optional_expr(&parent.delete_when, at, "deleteWhen");
        self.owner = Owner::Other;
        Parent {
            rests_on: BTreeSet::new(),
            kind,
            selector,
            namespaces: parent.namespaces.clone(),
            when,
            on_unselect: parent.on_unselect.unwrap_or(OnUnselect::Release),
            crd,
            delete_when,
        }
    }

    /// Checks the rest of the spec against `parent`, or against the lack of it.
    pub(super) fn check_against_parent(&mut self, spec: &written::Spec, as_written: &Value, at: &FieldPath) {
        let Some(parent) = &spec.parent else { return self.check_parentless(spec, as_written, at) };
        if parent.on_unselect == Some(OnUnselect::Delete) && !spec.before_delete.is_empty() {
            let message = "this would delete the children without `beforeDelete`, which runs only for a deleted parent";
            let finding = Finding::error(&at.join("parent").join("onUnselect"), message);
            self.report(finding.hint("remove one of the two"));
        }
        if parent.on_unselect == Some(OnUnselect::Delete) {
            self.check_patched_labels(as_written, &at.join("children"));
        }
    }

    /// The cleanup would withdraw the label that has ended the selection, and so begin it again.
    fn check_patched_labels(&mut self, spec: &Value, at: &FieldPath) {
        let (parent, selector) = (&spec["parent"], &spec["parent"]["selector"]);
        let is_read = |key: &&String| {
            selector["matchLabels"].get(key).is_some()
                || items(&selector["matchExpressions"]).iter().any(|one| one["key"] == **key)
        };
        for (index, entry) in items(&spec["children"]).iter().enumerate() {
            let is_withdrawn = entry["ownership"] == "Patch" && entry["onDelete"] != "Orphan";
            let labels = entry["object"]["metadata"]["labels"]
                .as_object()
                .filter(|_| is_withdrawn && entry["object"]["kind"] == parent["kind"]);
            for key in labels.into_iter().flat_map(|labels| labels.keys()).filter(is_read) {
                let at = at.join(index).join("object").join("metadata").join("labels").join(key);
                let finding = Finding::error(
                    Place::key(&at),
                    "the selector reads this label, so a parent may leave and return for ever",
                );
                self.report(
                    finding.level(Level::Warning).hint("with `onUnselect: Delete`, give the patch `onDelete: Orphan`"),
                );
            }
        }
    }

    /// A definition that has lost its `parent` by mistake must not pass for one that never had any. So whatever only
    /// makes sense with a parent is an error, and so is having nothing to do, as after a cut or in a partial patch.
    fn check_parentless(&mut self, spec: &written::Spec, as_written: &Value, at: &FieldPath) {
        let add_it = "add `spec.parent` with its `apiVersion` and `kind`";
        if as_written.get("parent").is_some() {
            let finding = Finding::error(Place::key(&at.join("parent")), "`parent` is empty");
            return self
                .report(finding.hint("indent `apiVersion` and `kind` below it, or remove the key to have no parent"));
        }
        let has_rules = |status: &written::Status| status.fields.is_some() || !status.conditions.is_empty();
        if spec.children.is_empty() && !spec.status.as_ref().is_some_and(has_rules) {
            let finding = Finding::error(at, "the key `parent` is missing");
            self.report(finding.hint(format!("{add_it}; a definition without one needs `children` or status rules")));
        }
        // One is enough, since the cause is nearly always the same for all.
        if let Some(read) = self.sites.iter().flat_map(|site| &site.uses.reads).find(|read| read.root == "parent") {
            let finding = Finding::error(read.place.clone(), "this definition has no `parent` to read");
            self.report(finding.hint(format!("{add_it}, or read an input")));
        }
        if !spec.before_delete.is_empty() {
            let message = "`beforeDelete` runs when a parent is deleted, and this definition has none";
            self.report(Finding::error(Place::key(&at.join("beforeDelete")), message).hint(add_it));
        }
    }
}

/// For a namespaced input or child whose parent has no namespace to lend it.
pub(super) fn lack_of_namespace(parent: Option<&Kind>, at: &FieldPath) -> Finding {
    if parent.is_some_and(|parent| parent.id.is_whole_cluster()) {
        let hint = "an input may say `'*'` for all; a templated one must match `allowNamespaces`";
        return Finding::error(at, "this definition has no `parent`, so this needs a `namespace`").hint(hint);
    }
    let finding = Finding::error(at, "the parent is cluster-scoped, so this needs a `namespace`");
    finding.level(Level::Suspect).hint("a templated one must match `allowNamespaces`")
}
