//! The RBAC rules that definitions need.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::{Catalog, Child, Program, fit};
use crate::{
    definition::{OnDelete, OnImmutable, Ownership, ServiceAccount},
    model::{Kind, KindName, Predecessor},
};

pub const READ: [&str; 3] = ["get", "list", "watch"];
const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");

/// Verbs by group, resource and, where they apply to one object only, its name.
#[derive(Debug, Default)]
pub struct Rights(BTreeMap<(String, String, Option<String>), BTreeSet<&'static str>>);

impl Rights {
    pub fn grant(&mut self, group: &str, resource: &str, verbs: &[&'static str]) {
        self.grant_on(group, resource, None, verbs);
    }

    pub fn grant_on(&mut self, group: &str, resource: &str, name: Option<&str>, verbs: &[&'static str]) {
        self.0.entry((group.to_owned(), resource.to_owned(), name.map(str::to_owned))).or_default().extend(verbs);
    }

    fn grant_kind(&mut self, kind: &Kind, verbs: &[&'static str]) {
        self.grant(&kind.id.group, &kind.plural, verbs);
    }

    pub fn rules(&self) -> Vec<PolicyRule> {
        let mut grouped: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for ((group, resource, name), verbs) in &self.0 {
            grouped.entry((group, name, verbs)).or_default().push(resource.clone());
        }
        let rules = grouped.into_iter().map(|((group, name, verbs), resources)| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(resources),
            resource_names: name.clone().map(|name| vec![name]),
            verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
            non_resource_urls: None,
        });
        rules.collect()
    }
}

#[derive(Debug, Default)]
pub struct Needs {
    pub engine: Rights,
    /// By the namespace and name of a definition's `serviceAccount`.
    pub accounts: BTreeMap<(String, String), Rights>,
    /// All that the engine needs to take the finalizers off, once the definitions are removed.
    pub release: Rights,
    /// What the rules cannot cover, or only by a guess.
    pub notes: BTreeSet<String>,
    /// What would be missing from a Role.
    pub notes_on_roles: BTreeSet<String>,
}

impl Needs {
    pub fn add(&mut self, program: &Program, catalog: &Catalog) {
        let (notes, on_roles) = (&mut self.notes, &mut self.notes_on_roles);
        if let Some(name) = program.parent.crd.as_ref().and_then(|crd| crd["metadata"]["name"].as_str()) {
            on_roles.insert(format!(
                "a Role cannot grant the CRD {name}, so someone else must apply what `evenkeel crd RULES` prints"
            ));
        }
        let mut facts = |name: &KindName| {
            let kind = catalog.find_or_guess(name);
            if catalog.find(name).is_none() {
                notes.insert(format!(
                    "the resource name of {} is guessed as `{}`; add its CRD to be sure",
                    name.id, kind.plural
                ));
            }
            if !kind.namespaced {
                on_roles.insert(format!(
                    "a Role cannot grant {}, which is cluster-scoped; add a ClusterRole",
                    kind.resource()
                ));
            }
            kind
        };
        let parent = program.served_parent_kind().map(&mut facts);
        let children: Vec<_> = program
            .children
            .iter()
            .flat_map(|child| child.kinds.iter().map(move |name| (child, name)))
            .map(|(child, name)| (child, facts(name)))
            .collect();
        let inputs: Vec<_> =
            program.inputs.iter().map(|input| (input, input.literal_kind().map(|name| facts(&name)))).collect();

        grant_records(&mut self.engine, program);
        match &parent {
            Some(parent) => {
                let marks_parent = program.orders_deletion()
                    || children.iter().any(|(child, kind)| may_mark_parent(child, kind, parent));
                grant_engine(&mut self.engine, program, parent, marks_parent);
                grant_release(&mut self.release, program, parent, marks_parent);
            }
            None => grant_anchor(&mut self.engine, program),
        }
        self.release.grant_on("", "configmaps", Some(&program.slug.ledger()), &["get", "patch"]);
        for previous in &program.previous_names {
            // The old definition's role often goes with it, before the engine has released it.
            self.engine.grant_on(
                "",
                "configmaps",
                Some(&previous.slug.ledger()),
                &["get", "list", "watch", "create", "patch"],
            );
            for name in [previous.slug.state(), previous.slug.revisions()] {
                self.engine.grant_on("", "configmaps", Some(&name), &["get"]);
            }
        }
        for (_, kind) in children.iter().filter(|(child, _)| child.ownership == Ownership::Once) {
            self.release.grant_kind(kind, &["list", "patch"]);
        }
        let rights = match &program.service_account {
            Some(ServiceAccount { namespace, name }) => {
                self.engine.grant_on("", "serviceaccounts", Some(name), &["impersonate"]);
                self.accounts.entry((namespace.clone(), name.clone())).or_default()
            }
            None => &mut self.engine,
        };
        if let Some(parent) = parent.filter(|_| program.parent.delete_when.is_some()) {
            // Under `--require-service-account` the account deletes the parent, and otherwise the engine.
            rights.grant_kind(&parent, &["delete"]);
        }
        for (input, kind) in inputs {
            match kind {
                Some(kind) => rights.grant_kind(&kind, &READ),
                None => _ = self.notes.insert(format!(
                    "{}: the kind of the input `{}` is a template; add get, list and watch for each kind that it may be",
                    program.name, input.id
                )),
            }
        }
        for (child, kind) in children {
            rights.grant_kind(&kind, &READ);
            rights.grant_kind(&kind, &["patch"]);
            let writes_status = match child.ownership {
                Ownership::Patch => kind.status_subresource && fit::may_write(&child.object, "status"),
                // Its annotations are taken over that way, so that it keeps its generation.
                _ => program.predecessor.is_some() && kind.id.is("apps", "Deployment"),
            };
            if writes_status {
                rights.grant(&kind.id.group, &format!("{}/status", kind.plural), &["patch"]);
            }
            if child.ownership != Ownership::Patch {
                rights.grant_kind(&kind, &["create"]);
                if child.on_delete == OnDelete::Delete
                    || child.delete_when.is_some()
                    || child.on_immutable != OnImmutable::Fail
                {
                    rights.grant_kind(&kind, &["delete"]);
                }
            }
            if kind.id.group == "rbac.authorization.k8s.io" {
                self.notes.insert(format!(
                    "{}: to write the {} `{}`, the writer must hold the rights that it grants, or the verbs bind and escalate",
                    program.name, kind.id.kind, child.id
                ));
            }
        }
    }
}

/// Whether the child can lead to a finalizer or a memory annotation on the parent.
fn may_mark_parent(child: &Child, kind: &Kind, parent: &Kind) -> bool {
    let may_be_elsewhere = parent.namespaced && (!kind.namespaced || child.may_name_namespace());
    match child.ownership {
        Ownership::Patch => !child.patches_parent,
        Ownership::Once => true,
        Ownership::Full | Ownership::CreateOnly => may_be_elsewhere && child.on_delete == OnDelete::Delete,
    }
}

/// What every definition needs, whatever its parent.
fn grant_records(engine: &mut Rights, program: &Program) {
    engine.grant(CRDS.0, CRDS.1, &READ);
    // Server-side apply names the object, so even `create` can be limited to it.
    engine.grant_on("", "configmaps", Some(&program.slug.ledger()), &["get", "create", "patch"]);
    for name in [program.slug.state(), program.slug.revisions()] {
        engine.grant_on("", "configmaps", Some(&name), &["get", "list", "watch", "create", "patch"]);
    }
    engine.grant("", "events", &["get", "create"]);
}

fn grant_anchor(engine: &mut Rights, program: &Program) {
    engine.grant_on("", "configmaps", Some(&program.slug.anchor()), &["get", "list", "watch", "create", "patch"]);
    for previous in &program.previous_names {
        engine.grant_on("", "configmaps", Some(&previous.slug.anchor()), &["get", "patch"]);
    }
}

fn grant_release(release: &mut Rights, program: &Program, parent: &Kind, marks_parent: bool) {
    release.grant_kind(parent, &["list"]);
    grant_parent_writes(release, program, parent, marks_parent);
}

fn grant_engine(engine: &mut Rights, program: &Program, parent: &Kind, marks_parent: bool) {
    if !program.previous_names.is_empty() || program.predecessor == Some(Predecessor::Kro) {
        engine.grant_kind(parent, &["patch"]);
    }
    if let Some(crd) = &program.parent.crd {
        let name = crd["metadata"]["name"].as_str();
        engine.grant_on(CRDS.0, CRDS.1, name, &["create", "patch"]);
        // To retire a version. Only the cluster knows whether there is an earlier one.
        engine.grant_on(CRDS.0, &format!("{}/status", CRDS.1), name, &["patch"]);
        engine.grant_kind(parent, &["patch"]);
        if program.has_before_delete() && crd["spec"]["versions"].get(1).is_some() {
            // A witness's owner reference names the version, and changing an owner takes the right to delete. That
            // reaches every Lease in the cluster, so it is only for a definition that says it has an old version.
            engine.grant("coordination.k8s.io", "leases", &["list", "patch", "delete"]);
        }
    }
    engine.grant_kind(parent, &READ);
    grant_parent_writes(engine, program, parent, marks_parent);
    if program.parent.delete_when.is_some() {
        engine.grant_kind(parent, &["delete"]);
    }
    if program.has_before_delete() {
        engine.grant("coordination.k8s.io", "leases", &["get", "create"]);
        if parent.namespaced {
            engine.grant("", "namespaces", &READ);
        }
    }
}

fn grant_parent_writes(rights: &mut Rights, program: &Program, parent: &Kind, marks_parent: bool) {
    if marks_parent || program.status.is_some() && !parent.status_subresource {
        rights.grant_kind(parent, &["patch"]);
    }
    if program.status.is_some() && parent.status_subresource {
        rights.grant(&parent.id.group, &format!("{}/status", parent.plural), &["patch"]);
    }
}
