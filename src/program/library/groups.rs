//! Puts the entries of groups among a definition's own, as ordinary entries.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{
    linker::{Context, Linker},
    parsed::{Piece, Sort},
};
use crate::{
    definition::{self, Finding, GroupCall, GroupUse, Place, schema},
    model::{FieldPath, Nulls, items, names},
    template::{
        call::{BODY, NAME, WITH},
        is_literal,
    },
};

/// The linked `children` or `beforeDelete`, as far as it has come.
pub(super) struct Entries {
    to: FieldPath,
    entries: Vec<Value>,
    /// The id of each call that has one, with the ids of its entries.
    calls: BTreeMap<String, Vec<String>>,
}

/// What a list that people wrote has come to hold. Its members can name these, and no others.
#[derive(Default)]
pub(super) struct Members {
    entries: BTreeSet<String>,
    calls: BTreeSet<String>,
    /// The entries that are written in the list itself.
    own: Vec<String>,
}

impl Entries {
    pub fn new(to: FieldPath) -> Self {
        Self { to, entries: vec![], calls: BTreeMap::new() }
    }

    /// To depend on a call is to depend on all its entries.
    pub fn finish(mut self) -> Value {
        for list in self.entries.iter_mut().filter_map(|entry| entry.get_mut("dependsOn")?.as_array_mut()) {
            // The first takes the call's position, so that a mistake beside it is still pointed at.
            for position in 0..list.len() {
                let ids = list[position].as_str().and_then(|id| self.calls.get(id));
                if let Some((first, others)) = ids.and_then(|ids| ids.split_first()) {
                    list[position] = json!(first);
                    list.extend(others.iter().map(|id| json!(id)));
                }
            }
        }
        self.entries.into()
    }
}

impl<'a> Linker<'a> {
    pub fn entries(&mut self, list: &[Value], at: &FieldPath, linked: &mut Entries, context: &Context<'a>) -> Members {
        let (mut members, errors) = (Members::default(), self.findings.len());
        for (index, entry) in list.iter().enumerate() {
            if entry.get("$use").is_some() {
                self.use_group(entry, &at.join(index), linked, &mut members, context);
            } else if let Some(id) = self.entry(entry, &at.join(index), linked, context) {
                members.entries.insert(id.clone());
                members.own.push(id);
            }
        }
        // After a failed call, its entries would be missed too.
        for (index, entry) in list.iter().enumerate().filter(|_| self.findings.len() == errors).collect::<Vec<_>>() {
            for (position, id) in items(&entry["dependsOn"]).iter().enumerate() {
                let (Some(id), at) = (id.as_str(), at.join(index).join("dependsOn").join(position)) else { continue };
                if !members.calls.contains(&format!("{}{id}", context.prefix)) {
                    self.require_member(id, Place::value(&at), &members, context);
                }
            }
        }
        members
    }

    /// Puts in the entries of a group.
    pub fn group(&mut self, piece: &'a Piece, linked: &mut Entries, context: &Context<'a>) -> Members {
        let errors = self.findings.len();
        let members = self.entries(items(&piece.body), &piece.at.join("children"), linked, context);
        if self.findings.len() == errors {
            piece.siblings.iter().for_each(|(id, place)| self.require_member(id, place.clone(), &members, context));
        }
        members
    }

    fn require_member(&mut self, id: &str, place: Place, members: &Members, context: &Context<'a>) {
        if !members.entries.contains(&format!("{}{id}", context.prefix)) {
            let list = if context.is_library() { "group" } else { "list" };
            let known = members.entries.iter().filter_map(|known| known.strip_prefix(&context.prefix));
            self.report(Finding::error(place, format!("this {list} has no child `{id}`")).suggest(id, known), context);
        }
    }

    fn claim(&mut self, id: &str, at: &FieldPath, context: &Context<'a>) {
        if !self.ids.insert(id.to_owned()) {
            let hint = if context.calls.is_empty() {
                "give each entry its own id"
            } else {
                "an `id` beside `$use` becomes a prefix of the group's ids"
            };
            self.report(Finding::error(&at.join("id"), format!("the id `{id}` is used twice")).hint(hint), context);
        }
    }

    /// Gives its linked id.
    fn entry(
        &mut self,
        written: &Value,
        at: &FieldPath,
        linked: &mut Entries,
        context: &Context<'a>,
    ) -> Option<String> {
        let (to, mut entry) = (linked.to.join(linked.entries.len()), written.clone());
        self.origins.insert(to.clone(), context.origin(at));
        if context.is_library() {
            Nulls::Nowhere.drop_others(&mut entry);
        }
        for key in ["object", "forEach"].into_iter().filter(|key| !written[key].is_null()) {
            entry[key] = self.node(&written[key], &at.join(key), &to.join(key), context);
        }
        if let Some(object) = entry.get_mut("object").and_then(Value::as_object_mut) {
            self.repeat_kind(object, &to.join("object"));
        }
        let depends_on = entry.get_mut("dependsOn").and_then(Value::as_array_mut).into_iter().flatten();
        for id in depends_on {
            if let Value::String(id) = id {
                id.insert_str(0, &context.prefix);
            }
        }
        let id = written["id"].as_str().map(|id| format!("{}{id}", context.prefix));
        if let Some(id) = &id {
            self.claim(id, at, context);
            entry["id"] = json!(id);
        }
        linked.entries.push(entry);
        id
    }

    /// An entry's kind is read without rendering anything, so it must be written at the top of its `object`.
    fn repeat_kind(&mut self, object: &mut Map<String, Value>, to: &FieldPath) {
        for key in ["apiVersion", "kind"] {
            let (mut map, mut path) = (&*object, to.clone());
            while !map.contains_key(key)
                && map.contains_key(NAME)
                && let Some(body) = map.get(BODY).and_then(Value::as_object)
            {
                (map, path) = (body, path.join(BODY));
            }
            if let Some(value) = map.get(key).filter(|value| is_literal(value)).cloned() {
                self.origins.insert(to.join(key), self.origins.of(&path.join(key)));
                object.insert(key.to_owned(), value);
            }
        }
    }

    fn use_group(
        &mut self,
        written: &Value,
        at: &FieldPath,
        linked: &mut Entries,
        members: &mut Members,
        context: &Context<'a>,
    ) {
        let typed = definition::typed_at::<GroupUse>(written, &schema::GROUP_USE, at);
        typed.findings.iter().for_each(|finding| self.report(finding.clone(), context));
        let Some(call) = typed.value.filter(|_| typed.findings.is_empty()) else { return };
        if let Some(id) = call.id.as_ref().filter(|id| !names::is_identifier(id)) {
            let finding = Finding::error(&at.join("id"), format!("`{id}` is not an identifier"));
            return self.report(finding.hint("use letters, digits and `_`, as in `configMap`"), context);
        }
        let Some((piece, mut inner)) = self.resolve(&call.name, &call.with, Sort::Group, at, context) else { return };
        let id = call.id.map(|id| format!("{}{id}", context.prefix));
        if let Some(id) = &id {
            self.claim(id, at, context);
            inner.prefix = format!("{id}_");
        }
        let position = self.calls.len();
        let to = FieldPath::keys(&["spec", "calls"]).join(position);
        self.origins.insert(to.clone(), context.origin(at));
        self.origins.insert(to.join("with"), context.origin(&at.join(WITH)));
        self.origins.insert(to.join("params"), inner.origin(&piece.at.join("params")));
        let with = self.arguments(&call.with, &at.join(WITH), &to.join("with"), context);

        // It comes before the calls that its group makes.
        self.calls.push(Value::Null);
        inner.group = Some(position);
        let first = linked.entries.len();
        let added = self.group(piece, linked, &inner);
        self.calls[position] = json!(GroupCall {
            group: call.name,
            entries: added.own,
            prefix: inner.prefix,
            params: piece.params.clone(),
            with,
            when: call.when,
            within: context.group,
        });
        let awaited: Vec<_> = call.depends_on.iter().map(|id| json!(format!("{}{id}", context.prefix))).collect();
        for entry in linked.entries[first..].iter_mut().filter(|_| !awaited.is_empty()) {
            entry["dependsOn"] = [items(&entry["dependsOn"]), &awaited[..]].concat().into();
        }
        linked.calls.extend(id.clone().map(|id| (id, added.entries.iter().cloned().collect())));
        members.entries.extend(added.entries);
        members.calls.extend(added.calls.into_iter().chain(id));
    }
}
