//! The files around a document: where its kinds and libraries come from, and which objects are samples.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{
    schema::{ReadAs, Schemas},
    types::Type,
};
use crate::{
    definition::{Document, Files, Role, Written, kustomize},
    model::{GroupKind, KindName, builtin, items, names},
};

pub struct Project<'a> {
    pub files: &'a Files,
    pub schemas: &'a Schemas,
    /// The CRDs, and the definitions that have a `parent.crd`.
    providers: HashMap<GroupKind, Vec<&'a Document>>,
    /// The definitions that have the kind as their parent, or as an input.
    readers: HashMap<GroupKind, Vec<(&'a Document, ReadAs)>>,
}

/// The kind that a node names in plain words, by `apiVersion` or by `group`.
pub fn kind_named(node: Written<'_>) -> Option<KindName> {
    let kind = node.text_of("kind")?;
    let by_version = node.text_of("apiVersion").map(|api_version| KindName::new(api_version, kind));
    let name = by_version.or_else(|| Some(GroupKind::new(node.text_of("group")?, kind).preferred()));
    name.filter(KindName::is_well_formed)
}

/// Other tools have a `kind: Test` too, without the rest.
pub fn has_our_format(document: &Document) -> bool {
    let has_more = ["apiVersion", "spec"].iter().any(|key| !document.value[key].is_null());
    matches!(document.role, Role::Reconciler | Role::Library | Role::Test) && has_more
}

fn parent_kind(definition: &Document) -> Option<KindName> {
    kind_named(definition.written().at(&["spec", "parent"])?)
}

fn described_by(provider: &Document) -> &Value {
    let spec = &provider.value["spec"];
    if provider.role == Role::Crd { &spec["versions"] } else { &spec["parent"]["crd"] }
}

impl<'a> Project<'a> {
    pub fn new(files: &'a Files, schemas: &'a Schemas) -> Self {
        let mut project = Self { files, schemas, providers: HashMap::new(), readers: HashMap::new() };
        for crd in files.with_role(Role::Crd) {
            let spec = &crd.value["spec"];
            if let Some((group, kind)) = spec["group"].as_str().zip(spec["names"]["kind"].as_str()) {
                project.providers.entry(GroupKind::new(group, kind)).or_default().push(crd);
            }
        }
        for definition in files.with_role(Role::Reconciler) {
            let parent = parent_kind(definition);
            if let Some(name) = parent.as_ref().filter(|_| described_by(definition).is_object()) {
                project.providers.entry(name.id.clone()).or_default().push(definition);
            }
            let inputs = definition.written().get("spec").into_iter().flat_map(|spec| spec.items_of("inputs"));
            let inputs = inputs.filter_map(kind_named).map(|name| (name, ReadAs::Other));
            for (name, usage) in inputs.chain(parent.map(|name| (name, ReadAs::Parent))) {
                project.readers.entry(name.id).or_default().push((definition, usage));
            }
        }
        project
    }

    /// Of several schemas for one kind, the nearest counts. If two that differ are equally near, neither does.
    pub fn kind(&self, from: &Document, name: &KindName, usage: ReadAs) -> Type {
        let nearness = |provider: &Document| {
            let steps = provider.directory().components().zip(from.directory().components());
            let shared = steps.take_while(|(one, other)| one == other).count();
            let is_beside = provider.directory() == from.directory();
            (shared, is_beside, provider.role == Role::Crd, std::ptr::eq(provider, from))
        };
        let providers = self.providers.get(&name.id).map_or(&[][..], Vec::as_slice);
        let Some(nearest) = providers.iter().copied().max_by_key(|provider| nearness(provider)) else {
            return self.schemas.of_server(from, name, usage);
        };
        let is_rival =
            |other: &&Document| nearness(other) == nearness(nearest) && described_by(other) != described_by(nearest);
        if providers.iter().any(is_rival) { Type::Unknown } else { self.schemas.in_document(nearest, name, usage) }
    }

    pub fn library(&self, name: &str) -> Option<&'a Document> {
        self.files.with_role(Role::Library).find(|library| library.name() == name)
    }

    /// An object of a custom kind that is a definition's parent; or beside a definition, of any kind that it reads.
    pub fn is_sample(&self, document: &Document) -> bool {
        let Some(name) = kind_named(document.written()).filter(|_| document.role == Role::Object) else {
            return document.role == Role::Other && self.is_half_a_sample(document);
        };
        // What SOPS has encrypted is no object yet.
        self.readers.get(&name.id).filter(|_| document.value["sops"].is_null()).into_iter().flatten().any(
            |(definition, usage)| {
                let is_custom_parent = *usage == ReadAs::Parent && builtin::find(&name).is_none();
                is_custom_parent || document.directory() == definition.directory()
            },
        )
    }

    pub fn may_be_patch(&self, sample: &Document) -> bool {
        let mut beside = self.files.with_role(Role::Other).filter(|other| other.directory() == sample.directory());
        beside.any(kustomize::is_kustomization)
    }

    /// It has only one of `apiVersion` and `kind`, and that is a parent's.
    fn is_half_a_sample(&self, document: &Document) -> bool {
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| document.written().text_of(key));
        let is_beside = |(definition, _): &(&Document, ReadAs)| definition.directory() == document.directory();
        let mut known = self.readers.iter().filter(|(_, readers)| readers.iter().any(is_beside)).map(|(id, _)| id);
        match (api_version, kind) {
            (Some(api_version), None) => self.has_parents_in(&KindName::new(api_version, "").id.group),
            (None, Some(kind)) => document.value["metadata"].is_object() && known.any(|id| id.kind == kind),
            _ => false,
        }
    }

    /// Whether there is anything to say about a document.
    pub fn is_ours(&self, document: &Document) -> bool {
        has_our_format(document) || self.is_sample(document)
    }

    /// Whether some definition's parents are of a custom kind in this group.
    pub fn has_parents_in(&self, group: &str) -> bool {
        self.providers.keys().any(|kind| kind.group == group && self.readers.contains_key(kind))
    }

    /// Every `(apiVersion, kind)` that a document can know.
    pub fn kinds(&self, from: &Document) -> BTreeSet<(String, String)> {
        let mut all: BTreeSet<_> = builtin::names().map(|(api_version, kind)| (api_version, kind.to_owned())).collect();
        all.extend(["Reconciler", "Library", "Test"].map(|kind| (names::API_VERSION.into(), kind.into())));
        let pulled = self.schemas.pulled.of(from);
        all.extend(pulled.iter().flat_map(|it| &it.listed).map(|it| (it.api_version.clone(), it.kind.clone())));
        for (id, provider) in self.providers.iter().flat_map(|(id, all)| all.iter().map(move |one| (id, one))) {
            let listed = items(&provider.value["spec"]["versions"]).iter().filter_map(|it| it["name"].as_str());
            let versions = listed.map(str::to_owned).chain(parent_kind(provider).and_then(|name| name.version));
            all.extend(versions.map(|version| (format!("{}/{version}", id.group), id.kind.clone())));
        }
        all
    }
}
