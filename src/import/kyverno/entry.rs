//! The entry for what a policy generates.

use super::{
    child::{Child, Content, Source},
    steady::Steadied,
};
use crate::import::{
    draft::{Draft, api_version, identifier},
    expr::{Expr, Node},
};

/// `first`, then the entries of the map that those do not replace. A map that is computed is merged in.
fn laid_over(first: Vec<(&str, Option<Expr>)>, map: Option<&Expr>) -> Expr {
    let mut entries: Vec<_> =
        first.iter().filter_map(|(key, value)| Some((Expr::verbatim(*key), value.clone()?))).collect();
    match map.map(|map| (map, map.node())) {
        Some((_, Node::Map(rest))) => {
            entries.extend(rest.iter().filter(|(key, _)| first.iter().all(|(own, _)| key.key() != Some(own))).cloned());
        }
        Some((computed, _)) if computed.literal().is_none() => {
            entries.insert(0, (Expr::verbatim("$merge"), computed.bare()))
        }
        _ => {}
    }
    Expr::map(entries)
}

impl Child {
    fn object(&self, draft: &Draft<'_>) -> Expr {
        let (Content::Data(base) | Content::CopyOf(base)) = &self.content;
        let mut namespace = draft.namespace(&self.kind, self.namespace.clone());
        let is_written_out = |map: &Expr| matches!(map.node(), Node::Map(_));
        if !(is_written_out(base) && base.entry("metadata").is_none_or(is_written_out)) {
            // What is merged in may have a namespace of its own.
            namespace =
                namespace.or_else(|| self.namespace.clone().filter(|_| draft.is_namespaced(&self.kind) != Some(false)));
        }
        let metadata =
            laid_over(vec![("name", Some(self.name.clone())), ("namespace", namespace)], base.entry("metadata"));
        let identity = vec![
            ("apiVersion", Some((&*api_version(&self.kind)).into())),
            ("kind", Some((&*self.kind.id.kind).into())),
            ("metadata", Some(metadata)),
        ];
        laid_over(identity, Some(base)).at(self.at.clone())
    }

    /// Kyverno does not copy an object onto itself.
    fn is_elsewhere(&self, draft: &Draft<'_>) -> Expr {
        let Some(Source { namespace, has_same_name }) = &self.source else { return true.into() };
        let none = Expr::from("");
        let (target, source) = (self.namespace.as_ref().unwrap_or(&none), namespace.as_ref().unwrap_or(&none));
        let is_same = draft.is_namespaced(&self.kind) == Some(false) || target.is_same_as(source);
        Expr::all([if is_same { true.into() } else { target.is_equal_to(source) }, has_same_name.clone()]).negated()
    }

    pub fn write_entry(&self, draft: &Draft<'_>, all: &[Self]) {
        let is_taken =
            |id: &str| draft.children.borrow().iter().any(|child| child.entry("id").and_then(Expr::key) == Some(id));
        let id = identifier(&self.id, is_taken);
        let Steadied { when, must_stay } = self.steadied(draft, &id, all);
        let when = Expr::all([when, self.is_elsewhere(draft)]);
        let entry = Expr::record([
            ("id", Some(Expr::verbatim(id))),
            ("forEach", self.for_each.as_ref().map(Expr::bare)),
            ("when", (when.as_bool() != Some(true)).then(|| when.bare())),
            ("ownership", (!self.is_synchronised).then(|| Expr::verbatim("CreateOnly"))),
            ("onDelete", (!self.is_synchronised || must_stay).then(|| Expr::verbatim("Orphan"))),
            ("object", Some(self.object(draft))),
        ]);
        let owners = entry.path(&["object", "metadata", "ownerReferences"]);
        if entry.entry("onDelete").is_some() && matches!(owners.node(), Node::List(_)) {
            draft
                .report
                .note_at(&self.at, "with `onDelete: Orphan` the engine leaves out an owner reference to the trigger");
        }
        draft.children.borrow_mut().push(entry.at(self.at.clone()));
    }
}
