//! Goes through a `Reconciler` or a `Library`, and gives each key the names that it can see.

use std::sync::Arc;

use super::{
    checker::{Certainty, Checker, Loss, Risk, Vars},
    facts::{Meaning, Mention, Usage},
    guards::{OnMissing, casts_doubt},
    pieces::Pieces,
    project::kind_named,
    schema::{ANY_OBJECT, ReadAs, SELECTOR},
    scope::Scope,
    types::{Field, Map, Origin, Slot, Sort, Type},
};
use crate::{
    definition::{Role, Written},
    model::items,
};

/// The entries of a list, which a test's edit may give as a map by id.
fn listed<'a>(spec: Written<'a>, key: &'static str) -> impl Iterator<Item = Written<'a>> {
    spec.items_of(key).chain(spec.entries_of(key))
}

/// What all templates of a definition can see.
pub struct Names {
    scope: Scope,
    parent: Type,
    ids: Type,
}

impl<'a> Checker<'a> {
    pub fn names(&mut self, spec: Written<'a>) -> Names {
        self.can_call = spec.given("libraries").is_some();
        self.vars = Vars { written: spec.get("vars"), ..Default::default() };
        let parent = spec.get("parent").map(|parent| self.parent_type(parent)).unwrap_or_default();
        let inputs = spec.items_of("inputs").filter_map(|input| {
            let lists = ["selector", "forEach"].into_iter().filter(|key| input.given(key).is_some());
            let of = lists.fold(self.kind(kind_named(input), ReadAs::Other), |of, _| Type::list(of));
            Some((input.text_of("id")?, Field::symbol(of, input.get("id")?.location())))
        });
        let keys = |key, of: Type| {
            spec.entries_of(key).map(move |it| (it.key(), Field::symbol(of.clone(), it.key_location())))
        };
        let groups = [
            ("inputs", Map::new(Origin::Inputs, inputs), "The objects that are watched, by their ids."),
            ("vars", Map::new(Origin::Vars, keys("vars", Type::Unknown)), "The named templates."),
            ("files", Map::new(Origin::Names, keys("files", Type::Text)), "The plain texts."),
        ];
        let ids = self.ids(spec.items_of("children").chain(spec.items_of("beforeDelete")));
        let mut scope = ids.scope(&Scope::empty());
        for (name, group, about) in groups.into_iter().filter(|(name, ..)| *name != "files" || spec.get(name).is_some())
        {
            scope = scope.with(name, Field::described(group.into(), about));
        }
        if let Some(written) = spec.get("parent") {
            let described = Field::described(parent.clone(), "The object that is reconciled.");
            scope = scope.with("parent", Field { declared: Some(written.key_location()), ..described });
        }
        Names { scope, parent, ids: ids.all() }
    }

    /// An object without any labels or annotations lacks the whole map.
    fn parent_type(&self, parent: Written<'_>) -> Type {
        let name = kind_named(parent);
        let has_labels =
            parent.given("selector").is_some() || name.as_ref().is_some_and(|it| it.id.is("", "Namespace"));
        let Type::Map(mut object) = self.kind(name, ReadAs::Parent) else { return ANY_OBJECT.clone() };
        if let Some(Type::Map(metadata)) =
            Arc::make_mut(&mut object).fields.get_mut("metadata").map(|it| &mut Arc::make_mut(it).of)
        {
            let absent = Arc::make_mut(metadata).fields.iter_mut();
            let absent = absent.filter(|(key, _)| *key == "annotations" || *key == "labels" && !has_labels);
            absent.for_each(|(_, field)| Arc::make_mut(field).may_stall = true);
        }
        Type::Map(object)
    }

    pub fn definition(&mut self, spec: Written<'a>) {
        let names = self.names(spec);
        if let Some(crd) = spec.at(&["parent", "crd"]).filter(|_| self.facts.is_some()) {
            self.parent_crd(crd, &names.parent);
        }
        self.spec(spec, &names);
    }

    /// `spec` is a definition's own, or what a test's edit has for it.
    pub fn spec(&mut self, spec: Written<'a>, names: &Names) {
        let Names { scope, parent, ids } = names;
        self.listed_libraries(spec);
        if let Some(parent) = spec.get("parent") {
            self.kind_keys(parent);
            self.assured = self.answering(|this| this.condition(parent.get("when"), scope));
            self.answering(|this| this.condition(parent.get("deleteWhen"), scope));
        }
        listed(spec, "inputs").for_each(|input| self.input(input, scope));
        for precondition in spec.items_of("preconditions") {
            let asked = self.answering(|this| this.condition(precondition.get("require"), scope));
            self.assured.extend(asked);
            self.answering(|this| this.texts(precondition, &["reason", "message"], scope));
        }
        let of_groups = &self.document.value["spec"]["calls"];
        for entry in listed(spec, "children").chain(listed(spec, "beforeDelete")) {
            // In a built definition, such an entry has its group's names for the others, and its call's conditions.
            let is_built = items(of_groups)
                .iter()
                .flat_map(|call| items(&call["entries"]))
                .any(|id| id.as_str() == entry.text_of("id"));
            let scope = if is_built { scope.with("children", Field::default()) } else { scope.clone() };
            let certainty = if casts_doubt(&self.assured) { Certainty::Likely } else { Certainty::Certain };
            self.at_most(certainty, |this| this.child(entry, ids, &scope));
            self.settle(if is_built { OnMissing::Answers } else { OnMissing::Stalls });
        }
        for call in spec.items_of("calls") {
            self.answering(|this| {
                this.condition(call.get("when"), scope);
                this.arguments(call.get("with"), call.get("params"), scope)
            });
        }
        spec.get("status").inspect(|status| self.status(*status, parent, &scope.in_status()));
        self.declarations(spec, scope);
    }

    fn listed_libraries(&mut self, spec: Written<'_>) {
        let libraries = self.project.files.with_role(Role::Library).filter_map(|library| {
            let declared = library.written().at(&["metadata", "name"])?.location();
            Some((library.name(), Field { declared: Some(declared), ..Field::default() }))
        });
        let libraries = Map::new(Origin::Names, libraries).into();
        spec.items_of("libraries").for_each(|name| self.mention_scalar(name, &libraries));
    }

    /// For the keys of a node that take a template of one string.
    fn texts(&mut self, node: Written<'a>, keys: &[&str], scope: &Scope) {
        for text in keys.iter().filter_map(|key| node.get(key)?.string()) {
            let found = Slot { of: self.string(&text, scope), at: text.location };
            if !found.of.may_be(Sort::None) {
                self.require_printable(&found);
            }
        }
    }

    fn input(&mut self, input: Written<'a>, scope: &Scope) {
        let all = scope.to_type().at(&["inputs"]);
        match input.get("id") {
            Some(id) => self.mention_scalar(id, &all),
            None => self.mention(input.key_location(), input.key(), &all, Usage::Word),
        }
        self.kind_keys(input);
        let (scope, asked) = self.for_each(input.given("forEach"), scope);
        self.under(&asked, |this| {
            this.texts(input, &["apiVersion", "group", "kind", "namespace", "name"], &scope);
            if let Some(selector) = input.get("selector") {
                let found = this.template(selector, &scope);
                this.land(&found, &SELECTOR, &selector.location(), false);
            }
        });
        // Whether a missing input stalls anything shows where it is read.
        let is_optional = |risk: &mut Risk| matches!(risk.loss, Loss::Optional { .. });
        let risks = self.risks.extract_if(.., is_optional).collect();
        self.risks_of_inputs.insert(input.text_of("id").unwrap_or_default().to_owned(), risks);
        self.settle(OnMissing::Answers);
    }

    fn status(&mut self, status: Written<'a>, parent: &Type, scope: &Scope) {
        if let Some(fields) = status.get("fields") {
            let found = self.template(fields, scope);
            self.land(&found, &parent.at(&["status"]), &fields.location(), true);
        }
        for rule in status.items_of("conditions") {
            self.condition(rule.get("removeWhen"), scope);
            // A case is reached only if those before it do not match.
            let mut asked = vec![];
            for case in rule.items_of("cases") {
                let more = self.under(&asked, |this| this.condition(case.get("when"), scope));
                asked.extend(more);
                asked.sort();
                asked.dedup();
                self.under(&asked, |this| this.texts(case, &["status", "reason", "message"], scope));
                let statuses = || Meaning::Value(Type::choice(Origin::Project, ["True", "False", "Unknown"]));
                self.note(|| {
                    Some((
                        case.get("status").filter(|it| it.text().is_some_and(|it| !it.contains('$')))?.location(),
                        statuses(),
                    ))
                });
            }
        }
        self.settle(OnMissing::Answers);
    }

    /// Notes the keys of `vars` and `files`, and goes through each var that nothing reads.
    fn declarations(&mut self, spec: Written<'a>, scope: &Scope) {
        let [vars, files] = ["vars", "files"].map(|group| scope.to_type().at(&[group]));
        spec.entries_of("files").for_each(|file| self.mention(file.key_location(), file.key(), &files, Usage::Word));
        for var in spec.entries_of("vars") {
            let is_edit = self.certainty == Certainty::Quiet;
            let known = self.vars.memos.get(var.key()).filter(|_| !is_edit).and_then(|memos| memos.last());
            let of = known.map(|memo| memo.of.clone()).unwrap_or_else(|| {
                self.at_most(Certainty::Doubtful, |this| this.answering(|this| this.template(var, scope)))
            });
            let mention =
                Mention { name: var.key().to_owned(), among: vars.clone(), usage: Usage::Word, of, read: None };
            self.note(|| Some((var.key_location(), Meaning::Name(mention))));
        }
    }

    /// `spec` is that of the library `name`, or what a test's edit has for it.
    pub fn library(&mut self, name: &str, spec: Written<'a>) {
        self.can_call = true;
        self.listed_libraries(spec);
        let in_files = self.project.library(name).and_then(|library| library.written().get("spec"));
        for pieces in [Pieces::Templates, Pieces::Groups] {
            for piece in spec.entries_of(pieces.key()) {
                self.mention_piece(piece.key_location(), &format!("{name}.{}", piece.key()), pieces);
                let written = piece.get("params").or_else(|| in_files?.at(&[pieces.key(), piece.key(), "params"]));
                let params = self.declared_params(written);
                piece.get("params").inspect(|written| self.short_fields(*written, &params, None));
                let scope = Scope::empty().with("params", Field::described(params, "The arguments of the call."));
                // Whether a param is given shows at each call.
                self.answering(|this| match piece.get("template") {
                    Some(template) => {
                        let (found, wanted) =
                            (this.template(template, &scope), this.kind(kind_named(template), ReadAs::Other));
                        // Such a template may as well be a reference to an object.
                        if template.get("metadata").is_some() {
                            this.kind_keys(template);
                            this.land(&found, &wanted, &template.location(), true);
                        }
                    }
                    None => this.group(piece, scope),
                });
            }
        }
    }
}
