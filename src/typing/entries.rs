//! The entries of `children`, of `beforeDelete` and of a library's groups.

use super::{
    checker::{Checker, warning},
    facts::{Meaning, Usage},
    guards::OnMissing,
    pieces::Pieces,
    project::kind_named,
    schema::{ANY_OBJECT, ReadAs},
    scope::{Scope, record},
    types::{Field, Map, Origin, Slot, Sort, Type},
};
use crate::{
    definition::{Written, did_you_mean},
    model::KindName,
};

const MAX_LEVELS: usize = 16;

/// The ids in one list of entries.
#[derive(Default)]
pub struct Ids {
    children: Vec<(String, Field)>,
    /// Those of the calls of groups, which only `dependsOn` can name.
    calls: Vec<(String, Field)>,
}

impl Ids {
    pub fn scope(&self, scope: &Scope) -> Scope {
        let children = Map::new(Origin::Names, self.children.iter().cloned());
        scope.with("children", Field::described(children.into(), "The live children, by their ids."))
    }

    pub fn all(&self) -> Type {
        Map::new(Origin::Names, self.children.iter().chain(&self.calls).cloned()).into()
    }
}

impl<'a> Checker<'a> {
    pub fn kind(&self, name: Option<KindName>, usage: ReadAs) -> Type {
        name.map(|name| self.project.kind(self.document, &name, usage)).unwrap_or_default()
    }

    /// For the keys by which a node names its kind.
    pub fn kind_keys(&mut self, node: Written<'_>) {
        for (key, other, is_version) in [("apiVersion", "kind", true), ("kind", "apiVersion", false)] {
            if node.get(key).is_none() {
                self.near_misses(node, key);
            }
            let meaning = || Meaning::KindPart { is_version, other: node.text_of(other).map(str::to_owned) };
            self.note(|| Some((node.get(key)?.location(), meaning())));
        }
    }

    /// Warns of the keys that look like a slip for this one.
    pub fn near_misses(&mut self, node: Written<'_>, key: &str) {
        for entry in node.entries().filter(|it| it.key() != key && did_you_mean(it.key(), &[key]).is_some()) {
            let finding = warning(&entry.key_location(), format!("`{}` is an ordinary key here", entry.key()));
            self.report(finding.suggest(entry.key(), [key]));
        }
    }

    /// The `apiVersion` and the `kind` may each stand beside a call or within it.
    fn kind_of_object(&self, object: Written<'a>) -> Option<KindName> {
        let inner = |node: &Written<'a>| self.piece(*node, Pieces::Templates)?.get("template");
        let part = |key| std::iter::successors(Some(object), inner).take(MAX_LEVELS).find_map(|node| node.text_of(key));
        Some(KindName::new(part("apiVersion")?, part("kind")?)).filter(KindName::is_well_formed)
    }

    fn type_of_entry(&self, entry: Written<'a>) -> Type {
        match entry.get("object").and_then(|object| self.kind_of_object(object)) {
            None if entry.given("kinds").is_some() => {
                Type::either(entry.items_of("kinds").map(|one| self.kind(kind_named(one), ReadAs::Other)))
            }
            name => self.kind(name, ReadAs::Other),
        }
    }

    pub fn ids(&mut self, entries: impl Iterator<Item = Written<'a>>) -> Ids {
        let mut ids = Ids::default();
        entries.for_each(|entry| self.add_ids(entry, "", 0, &mut ids));
        ids
    }

    fn add_ids(&mut self, entry: Written<'a>, prefix: &str, level: usize, ids: &mut Ids) {
        if level > MAX_LEVELS || !self.spend(10) {
            return;
        }
        let id = entry.get("id").and_then(|id| Some((format!("{prefix}{}", id.text()?), id.location())));
        if entry.get("$use").is_none() {
            let of = self.type_of_entry(entry);
            let of = if entry.given("forEach").is_some() { Type::list(of) } else { of };
            return ids.children.extend(id.map(|(id, at)| (id, Field::symbol(of, at))));
        }
        let prefix = id.as_ref().map_or_else(|| prefix.to_owned(), |(id, _)| format!("{id}_"));
        ids.calls.extend(id.map(|(id, at)| (id, Field { declared: Some(at), ..Field::default() })));
        for inner in self.piece(entry, Pieces::Groups).into_iter().flat_map(|group| group.items_of("children")) {
            self.add_ids(inner, &prefix, level + 1, ids);
        }
    }

    /// Gives the scope for each item, and the names that the list asks about.
    pub fn for_each(&mut self, node: Option<Written<'a>>, scope: &Scope) -> (Scope, Vec<String>) {
        let Some(node) = node else { return (scope.clone(), vec![]) };
        let (list, asked) = self.asking_for_values(|this| match node.text() {
            Some(_) => this.bare(node, scope),
            None => Slot { of: this.template(node, scope), at: node.location() },
        });
        self.require_loop(&list);
        let item = Type::either(list.of.alternatives().iter().map(|one| match one {
            Type::Map(_) => record([("key", Type::Text, "The entry's key."), ("value", one.values(), "Its value.")]),
            other => other.item(),
        }));
        let scope = scope.in_loop(&item);
        let item = Field { declared: Some(node.key_location()), ..Field::described(item, "The item of `forEach`.") };
        (scope.with("item", item), asked)
    }

    /// `ids` has those of its list. In a test's edit, the entry is known by its key and may lack all else.
    pub fn child(&mut self, entry: Written<'a>, ids: &Type, scope: &Scope) {
        entry.get("id").into_iter().chain(entry.items_of("dependsOn")).for_each(|id| self.mention_scalar(id, ids));
        if !entry.key().is_empty() {
            self.mention(entry.key_location(), entry.key(), ids, Usage::Word);
        }
        if entry.get("$use").is_some() {
            let asked = self.condition(entry.get("when"), scope);
            self.under(&asked, |this| this.follow(entry, Pieces::Groups, scope, Self::group));
            return;
        }
        let of = match (self.type_of_entry(entry), ids.at(&[entry.key()])) {
            (Type::Unknown, patched) if patched.may_be(Sort::Map) => patched,
            (Type::Unknown, patched) => patched.item(),
            (of, _) => of,
        };
        entry.get("object").into_iter().chain(entry.items_of("kinds")).for_each(|node| self.kind_keys(node));
        let (scope, mut asked) = self.for_each(entry.given("forEach"), scope);
        for key in ["deleteWhen", "when"] {
            let more = self.under(&asked, |this| this.condition(entry.get(key), &scope));
            asked.extend(more);
            asked.sort();
        }
        self.under(&asked, |this| this.object(entry, &of, &scope));
        let scope = scope.with("self", Field::described(of, "The live child."));
        self.answering(|this| this.under(&asked, |this| this.condition(entry.get("readyWhen"), &scope)));
    }

    fn object(&mut self, entry: Written<'a>, of: &Type, scope: &Scope) {
        if let Some(object) = entry.get("object") {
            let is_adopted = entry.get("adopt").and_then(Written::scalar).is_some_and(|adopts| adopts == true);
            let is_partial = is_adopted || entry.text_of("ownership") == Some("Patch");
            let found = self.template(object, scope);
            let wanted = if let Type::Map(_) = of { of } else { &ANY_OBJECT };
            self.land(&found, wanted, &object.location(), is_partial);
        }
        for rule in entry.items_of("ignore") {
            self.json_path(rule.get("path").unwrap_or(rule), of);
            self.condition(rule.get("when"), scope);
        }
    }

    /// For a part to which a missing value is an answer. What was risked before it is still to be settled.
    pub fn answering<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (std::mem::take(&mut self.risks), std::mem::take(&mut self.asked));
        let result = work(self);
        self.settle(OnMissing::Answers);
        (self.risks, self.asked) = outer;
        result
    }

    pub fn group(&mut self, group: Written<'a>, scope: Scope) {
        let ids = self.ids(group.items_of("children"));
        let (scope, all) = (ids.scope(&scope), ids.all());
        group.items_of("children").for_each(|entry| self.descend(|this| this.child(entry, &all, &scope)));
    }
}
