//! Kustomizations among RULES. Their patches look like definitions, but are only parts of them.

use std::{
    collections::HashSet,
    path::{Component, Path, PathBuf},
};

use super::MERGED_LISTS;
use crate::{
    definition::{Diagnostic, Document, Files, Finding, Level, Role},
    model::{FieldPath, items, names},
};

/// Sets the patches of definitions aside, and tells what kustomize would do otherwise than its user expects.
pub fn review(files: &mut Files) -> Vec<Diagnostic> {
    let kustomizations: Vec<_> = files.with_role(Role::Other).filter(|one| is_kustomization(one)).collect();
    let merges = kustomizations.iter().any(|kustomization| kustomization.value["openapi"]["path"].is_string());
    let patches: HashSet<_> = kustomizations.into_iter().flat_map(patch_files).collect();
    let mut diagnostics = vec![];
    for document in files.documents.iter_mut().filter(|one| one.value["apiVersion"] == names::API_VERSION) {
        if patches.contains(&plain(Path::new(&document.source.name))) {
            document.role = Role::Other;
            let finding = Finding::error(&FieldPath::keys(&["kind"]), "this patch of a kustomization is not applied")
                .hint("to use it, give the output of `kubectl kustomize DIR` as RULES, with `-` for standard input");
            diagnostics.push(document.locate(finding.level(Level::Warning)));
        } else if merges && matches!(document.role, Role::Reconciler | Role::Library) {
            diagnostics.extend(document.locate_all(unnamed_entries(document)));
        }
    }
    diagnostics
}

pub fn is_kustomization(document: &Document) -> bool {
    let has_its_name = Path::new(&document.source.name).file_stem().is_some_and(|stem| stem == "kustomization");
    has_its_name || document.value["apiVersion"].as_str().is_some_and(|it| it.starts_with("kustomize.config.k8s.io/"))
}

fn patch_files(kustomization: &Document) -> impl Iterator<Item = PathBuf> {
    let directory = Path::new(&kustomization.source.name).parent().unwrap_or(Path::new(""));
    let listed = ["patches", "patchesStrategicMerge"].into_iter().flat_map(|key| items(&kustomization.value[key]));
    listed.filter_map(|patch| patch["path"].as_str().or(patch.as_str())).map(|path| plain(&directory.join(path)))
}

/// Without `.` and `..`, so that two ways to write one path are equal.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// Any patch of the definition garbles a list that has such an entry beside others.
fn unnamed_entries(document: &Document) -> Vec<Finding> {
    let mut findings = vec![];
    let groups = document.value["spec"]["groups"].as_object().into_iter().flat_map(|groups| groups.keys());
    let of_groups = groups.map(|name| (vec!["spec", "groups", name, "children"], "id"));
    for (path, key) in MERGED_LISTS.iter().map(|(path, key)| (path.to_vec(), *key)).chain(of_groups) {
        let entries = items(path.iter().fold(&document.value, |value, step| &value[step]));
        let is_unnamed = |index: &usize| entries[*index][key].is_null() && !entries[*index]["$use"].is_null();
        findings.extend((0..entries.len()).filter(|index| entries.len() > 1 && is_unnamed(index)).map(|index| {
            let message = format!("kustomize repeats or drops the entries of a list in which one has no `{key}`");
            let finding = Finding::error(&FieldPath::keys(&path).join(index), message).level(Level::Warning);
            finding.hint("give the call of a group an `id`, or patch the output of `evenkeel build`")
        }));
    }
    findings
}
