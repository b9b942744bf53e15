//! Checks the names of a CRD: its group, kind, plural and versions.

use crate::{
    definition::{Finding, Level, ParentCrd},
    model::{FieldPath, KindName, names::is_label},
};

/// `at` is the place of `parent`.
pub fn check(kind: &KindName, crd: &ParentCrd, at: &FieldPath, findings: &mut Vec<Finding>) {
    let group = &kind.id.group;
    if !group.contains('.') {
        let finding = Finding::error(&at.join("apiVersion"), "a CRD's group needs a dot in it");
        findings.push(finding.hint("for example `example.com/v1`"));
    } else if [".k8s.io", ".kubernetes.io"].iter().any(|domain| format!(".{group}").ends_with(domain)) {
        let finding = Finding::error(&at.join("apiVersion"), "this group is reserved for the Kubernetes project");
        findings.push(finding.level(Level::Suspect).hint("use a domain of your own"));
    }
    let mut require_label = |name: &str, at: FieldPath, what: &str| {
        let finding = Finding::error(&at, format!("the server refuses this as {what}")).level(Level::Suspect);
        let hint = "start with a letter, go on with lower-case letters, digits and `-`, and keep it short";
        findings.extend((!is_label(name)).then(|| finding.hint(hint)));
    };
    // What is not even well formed is reported for every kind, with a CRD or without.
    if kind.is_well_formed() {
        kind.version.iter().for_each(|version| require_label(version, at.join("apiVersion"), "the name of a version"));
        // The server also names a kind for lists after it.
        let name = kind.id.kind.to_lowercase();
        require_label(&if is_label(&name) { name + "list" } else { name }, at.join("kind"), "the name of a kind");
    }
    let at = at.join("crd");
    crd.plural.iter().for_each(|plural| require_label(plural, at.join("plural"), "a plural"));
    for (index, name) in crd.short_names.iter().enumerate() {
        require_label(name, at.join("shortNames").join(index), "a short name");
    }
    for (index, name) in crd.categories.iter().enumerate() {
        require_label(name, at.join("categories").join(index), "a category");
    }
    check_versions(crd, &at.join("versions"), findings);
}

fn check_versions(crd: &ParentCrd, at: &FieldPath, findings: &mut Vec<Finding>) {
    const LONGEST_WARNING: usize = 256;
    for (index, version) in crd.versions.iter().enumerate() {
        let (name, at) = (&version.name, at.join(index));
        if !is_label(name) {
            let finding = Finding::error(&at.join("name"), format!("`{name}` is not the name of a version"));
            findings.push(finding.hint("for example `v1alpha1`, without the group"));
        } else if crd.versions[..index].iter().any(|earlier| earlier.name == *name) {
            findings.push(Finding::error(&at.join("name"), format!("the version `{name}` is listed twice")));
        }
        let Some(warning) = &version.deprecation_warning else { continue };
        let at = at.join("deprecationWarning");
        if version.deprecated == Some(false) {
            findings.push(Finding::error(&at, "only a deprecated version has a warning"));
        } else if warning.is_empty() || warning.len() > LONGEST_WARNING || warning.contains(char::is_control) {
            findings.push(Finding::error(&at, format!("a warning is one line of 1 to {LONGEST_WARNING} bytes")));
        }
    }
}
