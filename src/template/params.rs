//! Gives `params` and `files` their meaning, and a group's entries their own names for each other.

use std::{collections::BTreeSet, sync::Arc};

use minijinja::Value;
use serde_json::{Map, Value as Json};

use super::{Compiler, Group, GroupScope, Read, Signature, analysis::Slot, arguments::Params, surroundings::Title};
use crate::{
    definition::{Finding, Place},
    model::{FieldPath, Step},
};

impl Compiler {
    /// From now on, templates can read these texts as `files.<name>`.
    pub fn offer_files<'t>(&mut self, texts: impl IntoIterator<Item = (&'t str, &'t str)>) {
        self.around.files = Some(Value::from_pairs(texts));
    }

    /// What is compiled from now on belongs to this group, or to none. Messages have a `title` for the part at a path.
    pub fn stand_in(&mut self, group: Option<Arc<GroupScope>>, title: Option<(&FieldPath, String)>) {
        self.around.group = group;
        self.around.titles = Vec::from_iter(title.map(|(at, name)| Title { depth: at.0.len(), name, used_at: None }));
    }

    /// A definition may have thousands of calls of one template, whose params are read once.
    pub fn signature(&mut self, params: &Map<String, Json>, at: &FieldPath) -> Arc<Signature> {
        let known = self.around.signatures.entry(serde_json::to_string(params).unwrap_or_default());
        known.or_insert_with(|| Arc::new(Signature::parse(params, at, &mut self.findings))).clone()
    }

    /// Compiles the body of the call `at`, and tells which params it reads.
    pub(super) fn in_call<T>(
        &mut self,
        name: &str,
        signature: &Arc<Signature>,
        at: &FieldPath,
        compile: impl FnOnce(&mut Self) -> T,
    ) -> (T, BTreeSet<String>) {
        let title = Title { depth: at.0.len() + 1, name: name.to_owned(), used_at: Some(self.label(at)) };
        self.around.titles.push(title);
        self.around.calls.push((signature.clone(), BTreeSet::new()));
        // The caller may have a loop variable of that name.
        let body = self.without("params", compile);
        self.around.titles.pop();
        (body, self.around.calls.pop().map(|(_, read)| read).unwrap_or_default())
    }

    /// How a message at run time names a place.
    pub(super) fn label(&self, at: &FieldPath) -> String {
        let Some(Title { depth, name, used_at }) = self.around.titles.last() else { return at.to_string() };
        let below = FieldPath([&[Step::from("_")], at.0.get(*depth..).unwrap_or_default()].concat()).to_string();
        format!(
            "{name}{}{}",
            &below[1..],
            used_at.as_ref().map(|outer| format!(", used at {outer}")).unwrap_or_default()
        )
    }

    /// Goes over the reads of one expression, which start at the number `first`, and over its slots.
    pub(super) fn resolve(&mut self, first: usize, slots: &mut [Slot]) {
        let mut replace = |old: Slot, new: Slot| slots.iter_mut().find(|slot| **slot == old).map(|slot| *slot = new);
        let (group, mut params, mut renames_children) = (self.around.group.clone(), None, false);
        let signature = self.around.calls.last().map(|(signature, _)| signature);
        let signature = signature.or(group.as_ref().map(|group| &group.signature)).cloned();
        for mut read in self.uses.reads.split_off(first) {
            match (read.root.as_str(), &signature, &self.around.files, &group) {
                ("params", Some(signature), ..) => {
                    self.findings.extend(signature.check_read(&read));
                    let names = signature.names().filter(|name| read.key(0).is_none_or(|key| key == *name));
                    params.get_or_insert_with(|| (BTreeSet::new(), read.place.clone())).0.extend(names.cloned());
                    self.uses.of_params.push(read);
                }
                ("files", _, Some(files), _) => {
                    self.findings.extend(check_file(files, &read));
                    replace(Slot::Local("files".into()), Slot::Constant(files.clone()));
                }
                ("children", .., Some(group)) => {
                    if let Some(id) = read.key(0).and_then(|id| group.children.get(id)) {
                        read.steps[0].0 = Some(id.into());
                    }
                    renames_children = true;
                    self.uses.reads.push(read);
                }
                _ => self.uses.reads.push(read),
            }
        }
        if let Some((names, place)) = params {
            let source = match (self.around.calls.last_mut(), &group) {
                (None, Some(group)) => {
                    let vars: Vec<_> = names.iter().map(|name| group.var(name)).collect();
                    self.uses.reads.extend(vars.iter().map(|id| read_of_var(id, &place)));
                    Params::OfGroup(vars)
                }
                (call, _) => {
                    call.into_iter().for_each(|(_, read)| read.extend(names.iter().cloned()));
                    Params::OfCall(names)
                }
            };
            replace(Slot::Local("params".into()), Slot::Params(source));
        }
        for slot in slots.iter_mut().filter(|_| renames_children) {
            if let Slot::Member(Group::Children, id) = slot
                && let Some(linked) = group.as_ref().and_then(|group| group.children.get(id))
            {
                id.clone_from(linked);
            }
        }
    }
}

impl Signature {
    /// For a read of `params`.
    pub fn check_read(&self, read: &Read) -> Option<Finding> {
        let name = read.key(0).filter(|name| !self.names().any(|param| param == name))?;
        let finding = Finding::error(read.steps[0].1.clone(), format!("`params` has no `{name}`"));
        Some(finding.hint("declare it under `params`").suggest(name, self.names()))
    }
}

pub fn read_of_var(id: &str, place: &Place) -> Read {
    let steps = vec![(Some(id.into()), place.clone())];
    Read { root: Group::Vars.name().into(), place: place.clone(), steps, guarded: false }
}

fn check_file(files: &Value, read: &Read) -> Option<Finding> {
    let name = read.key(0)?;
    if files.get_attr(name).is_ok_and(|text| !text.is_undefined()) {
        let (_, place) = read.steps.get(1).filter(|_| read.key(1).is_some())?;
        let finding = Finding::error(place.clone(), format!("`files.{name}` is plain text, and has no keys"));
        return Some(finding.hint("parse it with `fromyaml` or `fromjson`, or put a name with dots in brackets"));
    }
    let known = files.try_iter().into_iter().flatten().map(|key| key.to_string());
    let finding = Finding::error(read.steps[0].1.clone(), format!("`files` has no `{name}`"));
    Some(finding.suggest(name, known))
}
