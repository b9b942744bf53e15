//! Lays what the rules give over a status that others write too.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    authors::Authors,
    conditions::{self, Wish},
};
use crate::{
    model::{
        FieldPath, Shape, items,
        names::{NOT_OBSERVED, Slug},
    },
    plan::{
        desire::render,
        fields::{MERGED_MANAGER, Owners},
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
    /// The fields that the definition names, and has no value for now.
    #[serde(skip)]
    pub vacant: Vec<FieldPath>,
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
    observer: &'a Observer<'a>,
    pub authors: Authors<'a>,
    now: jiff::Timestamp,
}

impl<'a> Drafter<'a> {
    pub fn new(observer: &'a Observer<'a>, now: jiff::Timestamp) -> Self {
        Self { observer, authors: Authors::new(&observer.subject.parent, &observer.subject.manager), now }
    }

    pub fn rivals(&self, paths: &[FieldPath]) -> Vec<String> {
        let below_status = paths.iter().map(|path| FieldPath(path.0[1..].to_vec()));
        let owners =
            below_status.map(|path| self.authors.of_status().follow(&self.observer.subject.parent["status"], &path).0);
        let names: std::collections::BTreeSet<_> =
            owners.flat_map(|owners| owners.others().map(str::to_owned).collect::<Vec<_>>()).collect();
        names.into_iter().collect()
    }

    /// What we own too has come to us by a claim, from a definition that let go of the parent.
    fn other_definition(&self, owners: &Owners<'_>) -> Option<Slug> {
        let mut others = owners.others().filter(|_| !owners.is_ours()).filter_map(Slug::of_manager);
        others.find(|slug| *slug != self.observer.subject.program.slug && self.is_around(slug))
    }

    fn is_around(&self, definition: &Slug) -> bool {
        self.authors.leaver().as_ref() != Some(definition) && self.observer.is_in_use(definition)
    }

    pub fn draft(&self, wanted: &Wishes, generation: Option<i64>) -> Draft {
        let (subject, owners, root) = (self.observer.subject, self.authors.of_status(), FieldPath::default());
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
        } else if live["observedGeneration"] == NOT_OBSERVED && subject.program.speaks_for_its_parents() {
            // A default of the CRD that nobody replaces would show the parent as in progress for ever.
            FieldPath::keys(&["observedGeneration"]).remove(&mut draft.status);
        }
        let shape = subject.kind.shape.field("status");
        render::coerce_text(&mut fields, shape.unwrap_or(&Shape::Any));
        if !wanted.partial {
            remove_abandoned(&mut draft.status, &fields, &owners, &root, &wanted.kept);
            for path in wanted.vacant.iter().filter(|path| path.get(&fields).is_none()) {
                remove_merged(&mut draft.status, path, &fields, &owners);
            }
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
                || !owners_of(condition)
                    .is_some_and(|owners| owners.is_ours_as_a_whole() && !owners.is_shared_by_name())
        });
        for (name, wish) in &wanted.conditions {
            let current = list.iter().find(|condition| condition["type"] == **name);
            let holders = current.and_then(|condition| self.authors.holders(condition));
            let mut changed = list.clone();
            match wish {
                Wish::Set(condition) => conditions::set(&mut changed, name, condition, generation, self.now),
                Wish::RemoveOurs
                    if current
                        .is_some_and(|one| owners_of(one).is_some_and(|owners| self.is_foreign(one, &owners))) => {}
                Wish::Remove | Wish::RemoveOurs => changed.retain(|condition| condition["type"] != **name),
                Wish::Keep => {}
            }
            match holders.filter(|_| changed != list).and_then(|holders| self.other_definition(&holders)) {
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
    fn is_foreign(&self, condition: &Value, owners: &Owners<'_>) -> bool {
        let is_anothers = |manager: &str| match Slug::of_manager(manager) {
            Some(definition) => self.is_around(&definition),
            None => owners.is_shared_by_name() || !conditions::is_alarm(condition),
        };
        !owners.is_ours() && owners.others().any(is_anothers)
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
        if owners.is_atomic() && !owners.is_shared_by_name() && produced[key].is_object() {
            *inner = json!({});
        } else if inner.is_object() && !owners.is_atomic() {
            remove_abandoned(inner, &produced[key], &owners, &at, kept);
            return !produced[key].is_null() || inner.as_object().is_some_and(|rest| !rest.is_empty());
        }
        !produced[key].is_null() || owners.is_shared_by_name()
    });
}

/// Removes a field of the definition's whose author the server has forgotten, and the maps that this leaves empty.
fn remove_merged(status: &mut Value, path: &FieldPath, produced: &Value, owners: &Owners<'_>) {
    let (owners, is_part_of_a_whole) = owners.follow(status, path);
    if is_part_of_a_whole || !owners.others().eq([MERGED_MANAGER]) || path.0.first() == Some(&"conditions".into()) {
        return;
    }
    let mut path = path.clone();
    while path.remove(status).is_some() {
        path.0.pop();
        if path.get(status) != Some(&json!({})) || path.get(produced).is_some() {
            return;
        }
    }
}
