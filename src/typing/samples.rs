//! Checks plain objects against their kinds: samples, and those of a `Test`.

use std::collections::HashSet;

use super::{
    checker::{Certainty, Checker},
    fit::Landing,
    project::kind_named,
    schema::{self, ANY_OBJECT, ReadAs},
    scope::Scope,
    types::{Field, Map, Origin, Slot, Type},
};
use crate::{
    definition::{Document, Role, Written},
    model::builtin,
    program::scenario,
};

/// The type of just what is written. A key with a `$`, and a value that another tool fills in, are not for the server.
fn data(node: Written<'_>, has_directives: bool) -> Type {
    match node.scalar() {
        Some(_) if node.text().is_some_and(|text| text.contains("${") || text.contains("{{")) => Type::Unknown,
        Some(value) => Type::literal(value, node.location()),
        None if node.is_map() => {
            let entries = node.entries().filter(|entry| has_directives || !entry.key().starts_with('$'));
            let fields = entries.map(|entry| {
                let (declared, value_at) = (Some(entry.key_location()), Some(entry.location()));
                (entry.key(), Field { declared, value_at, ..Field::of(data(entry, has_directives)) })
            });
            Map::new(Origin::Written, fields).into()
        }
        None => Type::Items(node.items().map(|it| Slot { of: data(it, has_directives), at: it.location() }).collect()),
    }
}

impl<'a> Checker<'a> {
    /// Notes the keys of our own format, which the compiler has judged.
    pub fn format(&mut self) {
        let root = self.document.written();
        if self.facts.is_some() {
            let (found, wanted) = (data(root, true), schema::format(self.document.role));
            self.at_most(Certainty::Quiet, |this| this.fit(&found, &wanted, Landing::of_data(&root.location(), true)));
            self.at_most(Certainty::Quiet, |this| this.kind_keys(root));
        }
    }

    pub fn sample(&mut self, object: Written<'_>, is_partial: bool) {
        self.kind_keys(object);
        let of = self.kind(kind_named(object), ReadAs::Other);
        let wanted = if let Type::Map(_) = of { &of } else { &ANY_OBJECT };
        self.fit(&data(object, false), wanted, Landing::of_data(&object.location(), is_partial));
    }

    pub fn test_document(&mut self, spec: Written<'a>) {
        let steps = || spec.items_of("steps");
        // A test that brings another schema along is judged by the server alone.
        let edits = || steps().flat_map(|step| step.items_of("edit"));
        let edits_schema = edits().any(|edit| edit.get("replace").is_some() || edit.at(&["patch", "parent"]).is_some());
        let mut written = steps().flat_map(|step| step.items_of("apply").chain(step.items_of("patch")));
        let has_crd = written.any(|object| object.text_of("kind") == Some("CustomResourceDefinition"));
        let mut applied = HashSet::new();
        for step in steps() {
            for key in ["apply", "patch", "patchStatus", "delete", "expect", "expectAbsent"] {
                for object in step.items_of(key) {
                    let of = self.kind(kind_named(object), ReadAs::Other);
                    let is_custom = kind_named(object).is_some_and(|name| builtin::find(&name).is_none());
                    let name = object.at(&["metadata", "name"]).and_then(Written::text);
                    let is_first = applied.insert((object.text_of("kind"), name));
                    let certainty = match key {
                        _ if is_custom && (edits_schema || has_crd) => Certainty::Quiet,
                        "apply" | "expect" => Certainty::Certain,
                        // The server drops what a patch has too much.
                        _ => Certainty::Likely,
                    };
                    self.at_most(certainty, |this| {
                        this.sample(object, key != "apply" || !is_custom || !is_first);
                        this.assertion(object, of);
                    });
                }
            }
        }
        if self.facts.is_some() {
            self.at_most(Certainty::Quiet, |this| edits().for_each(|edit| this.edit(edit)));
        }
    }

    fn assertion(&mut self, object: Written<'a>, of: Type) {
        if object.get("assert").is_none() {
            self.near_misses(object, "$assert");
        }
        let scope = Scope::empty().with("self", Field::described(of.clone(), "The object."));
        let scope = scope.with("before", Field::described(of, "The object as it was before this step."));
        self.answering(|this| this.condition(object.get("$assert"), &scope));
    }

    /// Notes the names in an edit. The compiler judges the definition that comes of it.
    fn edit(&mut self, edit: Written<'a>) {
        let Some(patch) = edit.get("patch") else { return };
        let (files, landing) = (self.project.files, patch.location());
        let role = if edit.get("library").is_some() { Role::Library } else { Role::Reconciler };
        self.fit(&data(patch, true), &schema::format(role).at(&["spec"]), Landing::of_data(&landing, true));
        if let Some(library) = edit.text_of("library") {
            return self.library(library, patch);
        }
        let home = scenario::home(self.document, files);
        let is_meant = |it: &&Document| {
            scenario::is_under(it, home) && edit.text_of("definition").is_none_or(|name| name == it.name())
        };
        if let Some(spec) = files.with_role(Role::Reconciler).find(is_meant).and_then(|it| it.written().get("spec")) {
            let names = self.names(spec);
            self.spec(patch, &names);
        }
    }
}
