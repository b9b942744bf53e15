//! Compiles `parent`.

use std::collections::BTreeSet;

use super::Builder;
use crate::program::{Parent, crd, reads::Owner};
use crate::{
    definition::{self as written, Finding},
    model::{FieldPath, KindName, Selector, names},
    template::Group,
};

impl Builder {
    pub(super) fn parent(
        &mut self,
        parent: &written::Parent,
        status: Option<&written::Status>,
        at: &FieldPath,
    ) -> Parent {
        let kind = KindName::new(&parent.api_version, &parent.kind);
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
            crd,
            delete_when,
        }
    }
}
