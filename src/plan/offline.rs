//! A cluster made of files, for `render`. It stands in for the API server only as far as a preview needs: it has no
//! defaults, no validation and no controllers, and every list is atomic.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{Action, Clock, History, Look, Marker, Op, Plan, Query, Subject, World, fields, plan, withdrawn_by};
use crate::{
    model::{FieldPath, Kind, KindName, Object, ObjectRef, Seen, names},
    program::{Catalog, Program},
    template::merge_json,
};

/// Enough for any definition that converges: each round settles at least one more link of a chain.
const MAX_ROUNDS: usize = 50;

pub struct Offline {
    catalog: Catalog,
    objects: BTreeMap<ObjectRef, Object>,
    /// The label of the parent that is being planned.
    parent_id: String,
}

impl Offline {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, objects: BTreeMap::new(), parent_id: String::new() }
    }

    /// Adds an object as the server would store it, and returns its identity.
    pub fn insert(&mut self, mut object: Value, default_namespace: &str, now: jiff::Timestamp) -> ObjectRef {
        let kind = self.catalog.find_or_guess(&Object::from(object.clone()).kind_name());
        if !kind.namespaced {
            FieldPath::keys(&["metadata", "namespace"]).remove(&mut object);
        } else if object["metadata"]["namespace"].is_null() {
            FieldPath::keys(&["metadata", "namespace"]).set(&mut object, default_namespace.into());
        }
        let created = FieldPath::keys(&["metadata", "creationTimestamp"]);
        if created.get(&object).is_none_or(Value::is_null) {
            created.set(&mut object, crate::model::time::format(now).into());
        }
        kind.shape.apply_defaults(&mut object);
        super::render::fold_string_data(&mut object).ok();
        // `kubectl get` hides the fields that would prove a child's marker.
        if let Some(marker) = Marker::claimed(&object.clone().into()).filter(|_| fields::entries(&object).is_empty()) {
            let proof = json!({"metadata": {"annotations": {names::OWNER: ""}}});
            record_apply(&mut object, &names::Slug::new(&marker.definition).manager(), &proof);
        }
        let object = Object::from(object);
        self.objects.insert(object.reference(), object.clone());
        object.reference()
    }

    pub fn object(&self, reference: &ObjectRef) -> Option<&Object> {
        self.objects.get(reference)
    }

    pub fn plan(&mut self, program: &Program, reference: &ObjectRef, clock: Clock) -> Plan {
        self.parent_id = program.slug.parent_id(reference).to_string();
        let kind = self.catalog.find_or_guess(&program.parent.kind);
        let subject = Subject { program, kind: &kind, reference, parent: self.objects.get(reference) };
        plan(subject, self, &mut History::default(), clock)
    }

    /// Plans and acts until nothing is left to do. Returns the last plan, whose actions are empty if that was reached.
    pub fn converge(
        &mut self,
        program: &Program,
        reference: &ObjectRef,
        clock: Clock,
        mut each: impl FnMut(&Action),
    ) -> Plan {
        let mut last = self.plan(program, reference, clock);
        for _ in 0..MAX_ROUNDS + program.children.len() {
            if last.actions.is_empty() {
                break;
            }
            for action in &last.actions {
                each(action);
                self.perform(action);
            }
            last = self.plan(program, reference, clock);
        }
        last
    }

    pub fn perform(&mut self, action: &Action) {
        let before = self.objects.remove(&action.object);
        if let Some(after) = predict(action, before.as_ref()) {
            self.objects.insert(action.object.clone(), after);
        }
    }

    fn of_kind<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Object> {
        self.objects.iter().filter(|(reference, _)| reference.kind == kind.id).map(|(_, object)| object)
    }
}

/// The object after an action, as far as that can be told without a server.
pub fn predict(action: &Action, before: Option<&Object>) -> Option<Object> {
    let mut object = before.map_or_else(|| json!({}), Object::to_value);
    let without_preconditions = |body: &Value| {
        let mut body = body.clone();
        FieldPath::remove_all(
            ["uid", "resourceVersion"].map(|key| FieldPath::keys(&["metadata", key])).to_vec(),
            &mut body,
        );
        body
    };
    match &action.op {
        Op::Delete { .. } | Op::Replace { .. } => return None,
        Op::Create(body) => {
            let (mut body, given) = (without_preconditions(body), object);
            object = body.clone();
            // An object from the files stands for the live child, so its values count until the next round corrects them.
            if before.is_some() {
                merge_json(&mut object, given);
                let hash = FieldPath::keys(&["metadata", "annotations", names::HASH]);
                hash.remove(&mut object);
                hash.remove(&mut body);
            }
            record_apply(&mut object, &action.manager, &body);
        }
        Op::Apply(body) => {
            let body = without_preconditions(body);
            FieldPath::remove_all(withdrawn_by(&object, &action.manager, &body), &mut object);
            merge_json(&mut object, body.clone());
            record_apply(&mut object, &action.manager, &body);
        }
        Op::Amend(patch) | Op::Status(patch) => json_patch::merge(&mut object, &without_preconditions(patch)),
    }
    Some(object.into())
}

fn record_apply(object: &mut Value, manager: &str, body: &Value) {
    fn field_set(value: &Value) -> Value {
        value.as_object().into_iter().flatten().map(|(key, inner)| (format!("f:{key}"), field_set(inner))).collect()
    }
    let mut owned = field_set(body);
    let identity = [&["f:apiVersion"][..], &["f:kind"], &["f:metadata", "f:name"], &["f:metadata", "f:namespace"]];
    FieldPath::remove_all(identity.map(FieldPath::keys).to_vec(), &mut owned);
    let mut entries: Vec<_> =
        fields::entries(object).iter().filter(|entry| !fields::is_apply_of(entry, manager)).cloned().collect();
    if owned != json!({"f:metadata": {}}) {
        entries.push(json!({"manager": manager, "operation": "Apply", "fieldsV1": owned}));
    }
    FieldPath::keys(&["metadata", "managedFields"]).set(object, entries.into());
}

impl World for Offline {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>> {
        Ok(Some(self.catalog.find_or_guess(name)))
    }

    fn former_kinds(&self) -> Vec<KindName> {
        vec![]
    }

    fn labelled(&self, kind: &Arc<Kind>) -> Seen<Vec<Object>> {
        Ok(Some(
            self.of_kind(kind)
                .filter(|object| object.label(names::PARENT_LABEL) == Some(&self.parent_id))
                .cloned()
                .collect(),
        ))
    }

    fn child(&self, _: &Arc<Kind>, object: &ObjectRef, _: Look) -> Seen<Object> {
        let is_stand_in = |object: &&Object| fields::entries(object).is_empty() && object.controller().is_none();
        Ok(self.objects.get(object).filter(|object| !is_stand_in(object)).cloned())
    }

    fn get(&self, _: &Arc<Kind>, object: &ObjectRef) -> Seen<Object> {
        Ok(self.objects.get(object).cloned())
    }

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Seen<Vec<Object>> {
        Ok(Some(self.of_kind(kind).filter(|object| query.matches(object)).cloned().collect()))
    }

    fn get_as_engine(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Seen<Object> {
        self.get(kind, object)
    }

    fn definition(&self, _: &names::Slug) -> Seen<()> {
        Ok(Some(()))
    }
}
