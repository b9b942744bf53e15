//! The driver for objects in memory, which `render` uses. It stands in for the API server only as far as a preview
//! needs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    admit::{Action, Plan, Request},
    desire::render,
    fields,
    observe::{Listed, Query, Question, Reply, World},
    pass::{Backoff, Budget, Next, Pass, Recall},
    predict::{predict, record_apply},
    stored::marker::Marker,
    subject::{Clock, Provenance, Setup, Subject},
    write::{Identity, Op},
};
use crate::{
    model::{Cause, Failure, FieldPath, Kind, KindName, Object, ObjectRef, Seen, names},
    program::{Catalog, Program},
    template::merge_json,
};

/// Enough for any definition that converges: each pass settles at least one more link of a chain.
const MAX_PASSES: usize = 50;

pub const SETUP: Setup<'static> = Setup {
    namespace: "default",
    provenance: Provenance::Either,
    deletes_parents_as: Identity::Engine,
    timeout: Duration::from_secs(300),
    is_dry: false,
    sees_all_namespaces: true,
};

#[derive(Clone)]
pub struct Offline {
    catalog: Catalog,
    objects: BTreeMap<ObjectRef, Object>,
}

/// What the driver needs of a cluster in memory.
pub trait Cluster {
    /// The caches, for the parent with this label.
    fn world<'a>(&'a self, parent_id: &'a str) -> impl World + 'a;

    fn reply(&self, question: Question) -> Reply;

    fn perform(&mut self, action: &Action) -> Result<Option<Object>, Failure>;
}

/// Runs passes over one parent until nothing is left to do, and returns the last plan. It is not settled if that was
/// never reached.
pub fn converge(
    cluster: &mut impl Cluster,
    program: &Program,
    kind: &Arc<Kind>,
    parent: &ObjectRef,
    recall: &mut Recall,
    clock: Clock,
    mut each: impl FnMut(&Action),
) -> Plan {
    let (id, mut last) = (program.slug.parent_id(parent).to_string(), Plan::default());
    for _ in 0..MAX_PASSES + program.children.len() {
        let mut pass = Pass::new(Subject::new(program, kind, parent, SETUP), recall, Backoff::Ended);
        loop {
            let next = pass.next(&cluster.world(&id), clock, Budget::Full);
            match next {
                Next::Ask(questions) | Next::Confirm(questions) => {
                    questions.into_iter().for_each(|question| pass.learn(cluster.reply(question)))
                }
                Next::Send(actions) => {
                    for action in actions.iter().inspect(|action| each(action)) {
                        pass.sent(action, cluster.perform(action).as_ref().cloned(), clock.uptime);
                    }
                }
                Next::TooLong | Next::Done => break,
            }
        }
        last = pass.end(&cluster.world(&id)).plan.unwrap_or_else(|| Plan { pending: true, ..Plan::default() });
        if last.is_settled() {
            break;
        }
    }
    last
}

impl Offline {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, objects: BTreeMap::new() }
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
        // A Secret with a mistyped value stays as it was written.
        render::fold_string_data(&mut object).ok();
        // `kubectl get` hides the fields that would prove a child's marker.
        if let Some(marker) = Marker::written(&object.clone().into()).filter(|_| fields::entries(&object).is_empty()) {
            let proof = json!({"metadata": {"annotations": {names::OWNER: ""}}});
            record_apply(&mut object, &names::Slug::new(&marker.definition).manager(), &proof, None);
        }
        let object = Object::from(object);
        self.put(&object.reference(), Some(object.clone()));
        object.reference()
    }

    pub fn put(&mut self, reference: &ObjectRef, object: Option<Object>) {
        match object {
            Some(object) => self.objects.insert(reference.clone(), object),
            None => self.objects.remove(reference),
        };
    }

    #[cfg(test)]
    pub fn references(&self) -> Vec<ObjectRef> {
        self.objects.keys().cloned().collect()
    }

    pub fn object(&self, reference: &ObjectRef) -> Option<&Object> {
        self.objects.get(reference)
    }

    pub fn converge(&mut self, program: &Program, parent: &ObjectRef, clock: Clock, each: impl FnMut(&Action)) -> Plan {
        let kind = program.parent.likely_kind(&self.catalog);
        converge(self, program, &kind, parent, &mut Recall::default(), clock, each)
    }

    /// Whether the object is one of the program's parents.
    pub fn selects(&self, program: &Program, parent: &ObjectRef, clock: Clock) -> bool {
        let (kind, mut recall) = (program.parent.likely_kind(&self.catalog), Recall::default());
        let mut pass = Pass::new(Subject::new(program, &kind, parent, SETUP), &mut recall, Backoff::None);
        pass.next(&self.world(&program.slug.parent_id(parent).to_string()), clock, Budget::Full);
        pass.plan().is_some_and(|plan| plan.is_selected)
    }

    fn select(&self, kind: &Kind, test: impl Fn(&Object) -> bool) -> Listed {
        let of_kind = self.objects.iter().filter(|(reference, _)| reference.kind == kind.id);
        Ok(of_kind.map(|(_, object)| object).filter(|object| test(object)).cloned().collect())
    }

    /// An object from the files that has no owner stands for the live child of its name.
    fn child(&self, object: &ObjectRef) -> Option<Object> {
        let is_stand_in = |object: &&Object| fields::entries(object).is_empty() && object.controller().is_none();
        self.objects.get(object).filter(|object| !is_stand_in(object)).cloned()
    }
}

impl Cluster for Offline {
    fn world<'a>(&'a self, parent_id: &'a str) -> impl World + 'a {
        Sight { cluster: self, parent_id }
    }

    fn reply(&self, question: Question) -> Reply {
        match question {
            Question::Object(lookup) | Question::Child(lookup) => {
                let found = self.object(&lookup.object).cloned();
                Reply::Object(lookup, found.into())
            }
            Question::List(kind, query) => {
                let found = self.select(&kind, |object| query.matches(object));
                Reply::List(kind, query, found)
            }
            Question::Kind(name, _) => Reply::Kind(name, Ok(())),
        }
    }

    fn perform(&mut self, action: &Action) -> Result<Option<Object>, Failure> {
        let (target, before) = (action.target(), self.objects.get(&action.target().object).cloned());
        let (Request::Write(Op::Create(body)), Some(stand_in)) = (action.request(), &before) else {
            let after = predict(action, before.as_ref());
            self.put(&target.object, after.clone());
            return Ok(after);
        };
        // The stand-in becomes the child, and its values count until the next pass corrects them.
        let mut body = body.to_value();
        let unstored = [&["metadata", "annotations", names::HASH][..], &["metadata", "resourceVersion"]];
        FieldPath::remove_all(unstored.map(FieldPath::keys).to_vec(), &mut body);
        let mut object = body.clone();
        merge_json(&mut object, stand_in.to_value());
        record_apply(&mut object, &target.manager, &body, None);
        self.put(&target.object, Some(object.into()));
        Err(Failure::new(Cause::Conflict, "it exists"))
    }
}

struct Sight<'a> {
    cluster: &'a Offline,
    parent_id: &'a str,
}

impl World for Sight<'_> {
    fn is_simulated(&self) -> bool {
        true
    }

    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>> {
        Seen::Present(self.cluster.catalog.find_or_guess(name))
    }

    fn former_kinds(&self) -> &[KindName] {
        &[]
    }

    fn parent(&self, reference: &ObjectRef) -> Seen<Object> {
        self.cluster.object(reference).cloned().into()
    }

    fn saw_orphaning(&self, _: &Object) -> bool {
        false
    }

    fn labelled(&self, kind: &Arc<Kind>) -> Listed {
        let claim = format!("{}{}", names::CLAIM_PREFIX, self.parent_id);
        self.cluster
            .select(kind, |one| one.label(names::PARENT_LABEL) == Some(self.parent_id) || one.label(&claim).is_some())
    }

    fn child(&self, _: &Arc<Kind>, object: &ObjectRef) -> Option<Seen<Object>> {
        Some(self.cluster.child(object).into())
    }

    fn get(&self, _: &Arc<Kind>, object: &ObjectRef, _: Identity) -> Option<Seen<Object>> {
        Some(self.cluster.object(object).cloned().into())
    }

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Listed {
        self.cluster.select(kind, |object| query.matches(object))
    }

    fn runs(&self, _: &names::Slug) -> Option<bool> {
        Some(true)
    }
}
