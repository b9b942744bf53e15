//! Lays what the rules give over a status that others write too.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::conditions::{self, Wish};
use crate::{
    model::{FieldPath, Shape, items, names::Slug},
    plan::{
        desire::render,
        fields::{self, Owners},
        observe::Observer,
    },
};

/// What the rules give.
#[derive(Clone, Default, Serialize)]
pub struct Wishes {
    pub fields: Map<String, Value>,
    pub conditions: Vec<(String, Wish)>,
    pub observed_generation: bool,
    /// The fields whose rules failed, and so keep their values.
    #[serde(skip)]
    pub kept: Vec<FieldPath>,
    /// The rules were not run, so nothing counts as no longer produced.
    pub partial: bool,
}

/// A status under construction.
pub struct Draft {
    pub status: Value,
    /// The places that another definition writes, with that definition.
    pub taken: Vec<(FieldPath, Slug)>,
    pub pruned: Vec<FieldPath>,
}

pub struct Drafter<'a> {
    pub observer: &'a Observer<'a>,
    pub now: jiff::Timestamp,
}

impl<'a> Drafter<'a> {
    fn owners(&self) -> Owners<'a> {
        let subject = self.observer.subject;
        Owners::new(&subject.parent, |entry| {
            fields::manager(entry) == subject.manager && entry["fieldsV1"].get("f:status").is_some()
        })
        .field("status")
    }

    pub fn rivals(&self, paths: &[FieldPath]) -> Vec<String> {
        let below_status = paths.iter().map(|path| FieldPath(path.0[1..].to_vec()));
        let owners = below_status.map(|path| self.owners().follow(&self.observer.subject.parent["status"], &path).0);
        let names: std::collections::BTreeSet<_> =
            owners.flat_map(|owners| owners.others().map(str::to_owned).collect::<Vec<_>>()).collect();
        names.into_iter().collect()
    }

    fn other_definition(&self, owners: &Owners<'_>) -> Option<Slug> {
        owners
            .others()
            .filter_map(Slug::of_manager)
            .find(|slug| *slug != self.observer.subject.program.slug && self.observer.is_in_use(slug))
    }

    pub fn draft(&self, wanted: &Wishes, generation: Option<i64>) -> Draft {
        let (subject, owners, root) = (self.observer.subject, self.owners(), FieldPath::default());
        let live = &subject.parent["status"];
        let mut draft =
            Draft { status: if live.is_object() { live.clone() } else { json!({}) }, taken: vec![], pruned: vec![] };
        let mut fields = Value::from(wanted.fields.clone());
        if let Some(generation) = generation.filter(|_| wanted.observed_generation) {
            // It is the same whoever writes it, so definitions may share it.
            draft.status["observedGeneration"] = generation.into();
            fields
                .as_object_mut()
                .into_iter()
                .for_each(|fields| _ = fields.entry("observedGeneration").or_insert(generation.into()));
        }
        let shape = subject.kind.shape.field("status");
        render::coerce_text(&mut fields, shape.unwrap_or(&Shape::Any));
        if !wanted.partial {
            remove_abandoned(&mut draft.status, &fields, &owners, &root, &wanted.kept);
        }
        self.overlay(&mut draft, &fields, &owners, &root);
        self.merge_conditions(&mut draft, wanted, &owners.field("conditions"), generation);
        if draft.status != *live {
            let at = FieldPath::keys(&["status"]);
            match shape {
                // A newer server may know fields of a built-in kind that our schema lacks.
                Some(shape) if !subject.kind.custom => {
                    let mut unknown = vec![];
                    shape.prune(&mut draft.status.clone(), &root, &mut unknown);
                    unknown.retain(|path| path.get(live).is_none());
                    draft.pruned = unknown.iter().map(|path| FieldPath([&at.0[..], &path.0].concat())).collect();
                    FieldPath::remove_all(unknown, &mut draft.status);
                    drop_unstored(&mut draft.status, live);
                }
                Some(shape) => {
                    shape.prune(&mut draft.status, &at, &mut draft.pruned);
                    shape.apply_defaults(&mut draft.status);
                }
                None => (draft.status, draft.pruned) = (json!({}), vec![at]),
            }
        }
        draft
    }

    fn overlay(&self, draft: &mut Draft, wanted: &Value, owners: &Owners<'_>, at: &FieldPath) {
        let current = at.get(&draft.status);
        match wanted {
            _ if current == Some(wanted) => {}
            Value::Object(map) if current.is_some_and(Value::is_object) => {
                map.iter().for_each(|(key, inner)| self.overlay(draft, inner, &owners.field(key), &at.join(key)));
            }
            _ => match self.other_definition(owners) {
                Some(definition) => draft.taken.push((at.clone(), definition)),
                None => at.set(&mut draft.status, wanted.clone()),
            },
        }
    }

    fn merge_conditions(&self, draft: &mut Draft, wanted: &Wishes, owners: &Owners<'_>, generation: Option<i64>) {
        let before = items(&self.observer.subject.parent["status"]["conditions"]);
        let keys = owners.list_keys();
        // In an atomic list the server does not know who wrote which condition.
        let owners_of = |condition: &Value| keys.as_ref().map(|keys| owners.item(keys, condition));
        let mut list = before.to_vec();
        list.retain(|condition| {
            let is_produced = wanted.partial || wanted.conditions.iter().any(|(name, _)| condition["type"] == **name);
            is_produced
                || !owners_of(condition).is_some_and(|owners| owners.is_ours_as_a_whole() && !owners.is_shared())
        });
        for (name, wish) in &wanted.conditions {
            let owners = list.iter().find(|condition| condition["type"] == **name).and_then(owners_of);
            let mut changed = list.clone();
            match wish {
                Wish::Set(condition) => conditions::set(&mut changed, name, condition, generation, self.now),
                Wish::RemoveOurs
                    if owners
                        .as_ref()
                        .is_some_and(|owners| owners.is_shared() && !owners.is_ours() && self.is_foreign(owners)) => {}
                Wish::Remove | Wish::RemoveOurs => changed.retain(|condition| condition["type"] != **name),
                Wish::Keep => {}
            }
            match owners.filter(|_| changed != list).and_then(|owners| self.other_definition(&owners)) {
                Some(definition) => draft.taken.push((FieldPath::keys(&["conditions", name]), definition)),
                None => list = changed,
            }
        }
        if list != before {
            let path = FieldPath::keys(&["conditions"]);
            if list.is_empty() { _ = path.remove(&mut draft.status) } else { path.set(&mut draft.status, list.into()) }
        }
    }

    /// Whether someone who is still around wrote it, rather than a released definition.
    fn is_foreign(&self, owners: &Owners<'_>) -> bool {
        owners.others().any(|manager| Slug::of_manager(manager).is_none_or(|slug| self.observer.is_in_use(&slug)))
    }
}

/// Built-in kinds do not store an empty string, such as a condition's empty message.
fn drop_unstored(status: &mut Value, live: &Value) {
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        if !items(&live["conditions"]).contains(condition) {
            condition.as_object_mut().into_iter().for_each(|condition| condition.retain(|_, value| *value != ""));
        }
    }
}

/// Removes the fields that only we wrote and no longer produce.
fn remove_abandoned(status: &mut Value, produced: &Value, owners: &Owners<'_>, at: &FieldPath, kept: &[FieldPath]) {
    let Some(map) = status.as_object_mut().filter(|_| !kept.contains(at)) else { return };
    map.retain(|key, inner| {
        let (owners, at) = (owners.field(key), at.join(key));
        if !owners.is_ours() || at.0 == ["conditions".into()] || kept.contains(&at) {
            return true;
        }
        if owners.is_atomic() && !owners.is_shared() && produced[key].is_object() {
            *inner = json!({});
        } else if inner.is_object() && !owners.is_atomic() {
            remove_abandoned(inner, &produced[key], &owners, &at, kept);
            return !produced[key].is_null() || inner.as_object().is_some_and(|rest| !rest.is_empty());
        }
        !produced[key].is_null() || owners.is_shared()
    });
}
