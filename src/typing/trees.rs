//! The types of template trees. This follows what `Template` does with each directive.

use std::sync::{Arc, LazyLock};

use super::{
    checker::Checker,
    facts::Usage,
    guards::casts_doubt,
    scope::{Scope, record},
    types::{Field, Map, Slot, Sort, Type},
};
use crate::{
    definition::Written,
    template::{call, is_template},
};

static DIRECTIVES: LazyLock<Type> = LazyLock::new(|| {
    record([
        ("$if", Type::Unknown, "A condition. The node is `$then` while it holds, and otherwise `$else` or nothing."),
        ("$then", Type::Unknown, "The node while `$if` holds."),
        ("$else", Type::Unknown, "The node while `$if` does not hold."),
        ("$for", Type::Unknown, "`name in list`. Repeats `$do` for each item."),
        ("$do", Type::Unknown, "Items for the list around it, or with a computed key entries for the map."),
        ("$onError", Type::Unknown, "With `Skip`, the `$for` beside it goes on without an item that fails."),
        ("$merge", Type::Unknown, "A map to merge in deeply. The keys beside it win."),
        ("$use", Type::Unknown, "A library's template, as `LIBRARY.NAME`."),
        ("$with", Type::Unknown, "The values for the params of the template that `$use` names."),
    ])
});

/// A node before it is known whether it stands for a value, for items of a list, or for entries of a map.
#[derive(Default)]
pub enum Tree {
    #[default]
    Unknown,
    Value(Slot),
    Map {
        slot: Slot,
        has_computed_key: bool,
    },
    List(Vec<Slot>, Slot),
    Branches(Vec<Tree>),
    Loop(Box<Tree>),
}

impl Tree {
    fn gives_entries(&self) -> bool {
        match self {
            Self::Map { has_computed_key, .. } => *has_computed_key,
            Self::Branches(all) => all.iter().any(Self::gives_entries),
            Self::Loop(body) => body.gives_entries(),
            _ => false,
        }
    }

    /// The same, where it may never be reached.
    fn doubted(self) -> Self {
        let slot = |slot: Slot| Slot { of: slot.of.or(Type::Unknown), ..slot };
        match self {
            Self::Unknown => self,
            Self::Value(value) => Self::Value(slot(value)),
            Self::Map { slot: map, has_computed_key } => Self::Map { slot: slot(map), has_computed_key },
            Self::List(items, whole) => Self::List(items.into_iter().map(slot).collect(), slot(whole)),
            Self::Branches(all) => Self::Branches(all.into_iter().map(Self::doubted).collect()),
            Self::Loop(body) => Self::Loop(Box::new(body.doubted())),
        }
    }

    /// What it adds to the list that it stands in. A list is one item, unless it is the body of a loop.
    fn splice(self, is_body: bool, into: &mut Vec<Slot>) {
        match self {
            Self::Unknown => {}
            Self::List(items, _) if is_body => into.extend(items),
            Self::Value(slot) | Self::Map { slot, .. } | Self::List(_, slot) => into.push(slot),
            Self::Branches(all) => all.into_iter().for_each(|branch| branch.splice(false, into)),
            Self::Loop(body) => body.splice(true, into),
        }
    }
}

impl<'a> Checker<'a> {
    pub fn template(&mut self, node: Written<'a>, scope: &Scope) -> Type {
        let tree = self.tree(node, scope);
        self.value_of(tree)
    }

    fn value_of(&mut self, tree: Tree) -> Type {
        match tree {
            Tree::Unknown => Type::Unknown,
            Tree::Value(slot) | Tree::Map { slot, .. } | Tree::List(_, slot) => slot.of,
            Tree::Branches(all) => Type::either(all.into_iter().map(|branch| self.value_of(branch))),
            Tree::Loop(_) if tree.gives_entries() => self.merge_tree(Map::default(), tree).into(),
            Tree::Loop(_) => {
                let mut items = vec![];
                tree.splice(false, &mut items);
                if items.is_empty() { Type::list(Type::Unknown) } else { Type::Items(items.into()) }
            }
        }
    }

    fn merge_tree(&mut self, under: Map, tree: Tree) -> Map {
        let over = self.as_base(tree);
        self.overlay(under, &over)
    }

    fn as_base(&mut self, tree: Tree) -> Type {
        match tree {
            Tree::Unknown => Type::Unknown,
            Tree::Value(slot) | Tree::Map { slot, .. } | Tree::List(_, slot) => {
                self.note_whole(&slot.of, &slot.at);
                let is_map = self.require(&slot, &[Sort::Map, Sort::None], "only a map can be merged into a map");
                if is_map { slot.of } else { Type::Unknown }
            }
            Tree::Branches(all) => Type::either(all.into_iter().map(|branch| self.as_base(branch))),
            // It may have no rounds.
            Tree::Loop(body) => self.as_base(*body).or(Type::None),
        }
    }

    pub fn tree(&mut self, node: Written<'a>, scope: &Scope) -> Tree {
        self.descend(|this| {
            let slot = |of| Slot { of, at: node.location() };
            match (node.string(), node.scalar()) {
                (Some(text), _) => Tree::Value(slot(this.string(&text, scope))),
                (_, Some(value)) => Tree::Value(slot(Type::literal(value, node.location()))),
                _ if node.is_map() => this.map(node, scope),
                _ => {
                    let mut items = vec![];
                    node.items().for_each(|item| this.tree(item, scope).splice(false, &mut items));
                    Tree::List(items.clone(), slot(Type::Items(items.into())))
                }
            }
        })
    }

    fn map(&mut self, node: Written<'a>, scope: &Scope) -> Tree {
        let has = |key| node.get(key).is_some();
        let (is_use, is_built) = (self.can_call && has("$use"), has(call::NAME) && has(call::BODY));
        let is_directive = |key: &str| match key {
            "$if" | "$then" | "$else" | "$for" | "$do" | "$merge" => true,
            "$onError" => has("$for"),
            "$use" => is_use,
            call::WITH => is_use || is_built,
            call::NAME | call::PARAMS | call::BODY => is_built,
            _ => false,
        };
        let mut bases = vec![];
        bases.extend(is_use.then(|| self.use_template(node, scope)));
        bases.extend(is_built.then(|| self.built_call(node, scope)));
        bases.extend(node.get("$merge").map(|merged| match merged.is_map() {
            true => self.tree(merged, scope),
            false => Tree::Value(self.bare(merged, scope)),
        }));
        bases.extend(node.get("$for").map(|header| self.repetition(header, node, scope)));
        bases.extend(node.get("$if").map(|test| self.branches(test, node, scope)));
        if !has("$if") && has("$then") || !has("$for") && has("$do") {
            bases.push(Tree::Unknown);
        }
        let mut own = Map::default();
        for entry in node.entries() {
            if entry.key().starts_with('$') && !is_template(entry.key()) {
                self.mention(entry.key_location(), entry.key(), &DIRECTIVES, Usage::Key(Arc::default()));
            }
            if !is_directive(entry.key()) {
                self.entry(entry, &mut own, scope);
            }
        }
        let has_computed_key = own.others.is_some();
        if own.fields.is_empty() && !has_computed_key && bases.len() == 1 && !has("$merge") {
            return bases.remove(0);
        }
        if !bases.is_empty() {
            let merged = bases.into_iter().fold(Map::default(), |under, base| self.merge_tree(under, base));
            own = self.overlay(merged, &own.into());
        }
        Tree::Map { slot: Slot { of: own.into(), at: node.location() }, has_computed_key }
    }

    fn entry(&mut self, entry: Written<'a>, map: &mut Map, scope: &Scope) {
        let Some(key) = entry.key_string().filter(|key| is_template(key.text)) else {
            let of = self.template(entry, scope);
            let field =
                Field { declared: Some(entry.key_location()), value_at: Some(entry.location()), ..Field::of(of) };
            map.fields.insert(entry.key().to_owned(), Arc::new(field));
            return;
        };
        // A key that gives `none` drops its entry.
        let (name, asked) = self.asking_for_values(|this| this.string(&key, scope));
        if !name.may_be(Sort::None) {
            self.require_printable(&Slot { of: name, at: key.location });
        }
        let of = self.under(&asked, |this| this.template(entry, scope));
        map.others = Some(Type::either(map.others.take().into_iter().chain([of])));
    }

    fn branches(&mut self, test: Written<'a>, node: Written<'a>, scope: &Scope) -> Tree {
        let asked = self.condition(Some(test), scope);
        let nothing = || Tree::Value(Slot { of: Type::None, at: test.location() });
        let mut branch = |key| self.under(&asked, |this| node.get(key).map_or_else(nothing, |it| this.tree(it, scope)));
        let both = Tree::Branches(vec![branch("$then"), branch("$else")]);
        if casts_doubt(&asked) { both.doubted() } else { both }
    }

    fn repetition(&mut self, header: Written<'a>, node: Written<'a>, scope: &Scope) -> Tree {
        let Some((text, (targets, _))) = header.string().zip(header.text().and_then(|it| it.split_once(" in "))) else {
            node.get("$do").map(|body| self.tree(body, scope));
            return Tree::Unknown;
        };
        let (list, asked) = self.asking_for_values(|this| this.bare_from(&text, targets.len() + " in ".len(), scope));
        self.require_loop(&Slot { of: list.clone(), at: header.location() });
        let mut start = 0;
        let names = targets.split(',').map(|part| {
            let from = start + part.len() - part.trim_start().len();
            start += part.len() + 1;
            (part.trim(), text.locate(&(from..from + part.trim().len())))
        });
        let item = list.item();
        let inner = self.unpack(&names.collect::<Vec<_>>(), &item, scope).in_loop(&item);
        let body = node.get("$do").map(|body| self.under(&asked, |this| this.tree(body, &inner)));
        let rounds = Tree::Loop(Box::new(body.unwrap_or_default()));
        if casts_doubt(&asked) { rounds.doubted() } else { rounds }
    }
}
