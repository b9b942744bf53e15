//! Objects in memory, of which a test can hide some, let the caches lag, and script the server's refusals.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    model::{Cause, Doubt, Failure, GroupKind, Kind, KindName, Object, ObjectRef, Seen, Serving, names},
    plan::{
        Action, Clock, Identity, Listed, Op, Plan, Query, Question, Recall, Reply, Request, World,
        offline::{self, Cluster, Offline},
    },
    program::{Catalog, Program},
};

pub fn clock(seconds: i64) -> Clock {
    Clock { now: jiff::Timestamp::from_second(1_900_000_000 + seconds).unwrap(), uptime: Duration::ZERO }
}

/// A definition `d` over the kind `Parent`.
pub fn program(mut spec: Value) -> Arc<Program> {
    json_patch::merge(&mut spec, &json!({"parent": {"apiVersion": "example.com/v1", "kind": "Parent"}}));
    let document =
        json!({"apiVersion": names::API_VERSION, "kind": "Reconciler", "metadata": {"name": "d"}, "spec": spec});
    let (program, findings) = Program::compile(&document, &Catalog::default());
    program.unwrap_or_else(|| panic!("{findings:?}"))
}

fn kind(name: &str) -> Arc<Kind> {
    let api_version = match name {
        "Namespace" | "Secret" => "v1",
        "Lease" => "coordination.k8s.io/v1",
        _ => "example.com/v1",
    };
    Catalog::default().find_or_guess(&KindName::new(api_version, name))
}

/// From `Kind/name`, in the namespace `n`.
pub fn reference(text: &str) -> ObjectRef {
    let (name_of_kind, name) = text.split_once('/').unwrap();
    let (namespace, name) = name.split_once('/').unwrap_or(("n", name));
    kind(name_of_kind).object(Some(namespace), name)
}

/// Something that a plan can look at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    Object(ObjectRef),
    /// Every list of the kind.
    List(GroupKind),
    Kind(GroupKind),
}

#[derive(Clone)]
pub struct Scene {
    pub server: Offline,
    cache: Offline,
    version: u64,
    pub unknown: BTreeSet<Sight>,
    pub serving: BTreeMap<GroupKind, Serving>,
    /// By the object and a verb: `create`, `update`, `replace` (its dry run) or `delete`.
    pub refusals: BTreeMap<(ObjectRef, String), Failure>,
    pub former_kinds: Vec<KindName>,
    pub looked_at: RefCell<BTreeSet<Sight>>,
}

impl Scene {
    pub fn new() -> Self {
        Self {
            server: Offline::new(Catalog::default()),
            cache: Offline::new(Catalog::default()),
            version: 0,
            unknown: BTreeSet::new(),
            serving: BTreeMap::new(),
            refusals: BTreeMap::new(),
            former_kinds: vec![],
            looked_at: RefCell::default(),
        }
    }

    /// Stores a new version, which only the server has so far.
    fn store(&mut self, object: &ObjectRef, value: Option<Value>) -> Option<Object> {
        self.version += 1;
        let stored = value.map(|mut value| {
            let given = json!({"uid": format!("uid{}", self.version), "creationTimestamp": "2030-01-01T00:00:00Z"});
            let metadata = value["metadata"].as_object_mut().unwrap();
            given.as_object().unwrap().iter().for_each(|(key, new)| _ = metadata.entry(key).or_insert(new.clone()));
            metadata.insert("resourceVersion".into(), self.version.to_string().into());
            Object::from(value)
        });
        self.server.put(object, stored.clone());
        stored
    }

    /// Someone else's merge patch, which makes the object if need be. Null deletes it.
    pub fn edit_unseen(&mut self, object: &ObjectRef, patch: &Value) {
        let blank = crate::plan::fields::skeleton(&kind(&object.kind.kind), object);
        let mut value = self.server.object(object).map_or(blank, Object::to_value);
        let before = Object::from(value.clone());
        json_patch::merge(&mut value, patch);
        if !patch.is_null() {
            let mut fields = patch.clone();
            fields.as_object_mut().unwrap().remove("metadata");
            let mut theirs = crate::plan::fields::as_applied(&kind(&object.kind.kind), &before, "someone");
            json_patch::merge(&mut theirs, &fields);
            crate::plan::predict::record_apply(&mut value, "someone", &theirs, Some(&before));
        }
        self.store(object, Some(value).filter(|value| !value.is_null()));
    }

    pub fn edit(&mut self, object: &ObjectRef, patch: &Value) {
        self.edit_unseen(object, patch);
        self.cache.put(object, self.server.object(object).cloned());
    }

    /// The last plan, and every request that was sent.
    pub fn converge(&mut self, program: &Program, parent: &ObjectRef, recall: &mut Recall) -> (Plan, Vec<Action>) {
        let mut sent = vec![];
        let plan = offline::converge(self, program, &kind("Parent"), parent, recall, clock(0), |action| {
            sent.push(action.clone())
        });
        (plan, sent)
    }

    fn check(&self, sight: Sight) -> Result<(), Doubt> {
        let is_unknown = self.unknown.contains(&sight);
        self.looked_at.borrow_mut().insert(sight);
        if is_unknown { Err(Doubt::Failed(Failure::new(Cause::Uncertain, "no answer"))) } else { Ok(()) }
    }

    fn seen(&self, object: &ObjectRef, seen: Seen<Object>) -> Seen<Object> {
        self.check(Sight::Object(object.clone())).map_or_else(Seen::Unknown, |()| seen)
    }

    /// A list is unknown if any of its objects is.
    fn listed(&self, kind: &Kind, list: Listed) -> Listed {
        self.check(Sight::List(kind.id.clone()))?;
        list.as_ref().map_err(Doubt::clone)?.iter().try_for_each(|one| self.check(Sight::Object(one.reference())))?;
        list
    }
}

impl Cluster for Scene {
    fn world<'a>(&'a self, parent_id: &'a str) -> impl World + 'a {
        Caches { scene: self, inner: self.cache.world(parent_id) }
    }

    fn reply(&self, question: Question) -> Reply {
        match self.server.reply(question) {
            Reply::Object(lookup, seen) => Reply::Object(lookup.clone(), self.seen(&lookup.object, seen)),
            Reply::List(kind, query, list) => Reply::List(kind.clone(), query, self.listed(&kind, list)),
            Reply::Kind(name, _) => Reply::Kind(name.clone(), self.check(Sight::Kind(name.id))),
        }
    }

    fn perform(&mut self, action: &Action) -> Result<Option<Object>, Failure> {
        let (object, request) = (&action.target().object, action.request());
        let verb = if let Request::Write(op) = request { op.verb() } else { "delete" };
        if let Some(failure) = self.refusals.get(&(object.clone(), verb.to_owned())) {
            return Err(failure.clone());
        }
        if matches!(request, Request::Write(Op::Trial(_))) {
            return Ok(None);
        }
        let version = |object: Option<&Object>| object.map(|object| object.resource_version().to_owned());
        let before = self.server.object(object).cloned();
        if version(before.as_ref()) != version(action.target().live.as_ref()) {
            self.cache.put(object, before);
            return Err(Failure::new(Cause::Conflict, "the object has changed"));
        }
        let after = self.store(object, crate::plan::predict(action, before.as_ref()).map(|after| after.to_value()));
        self.cache.put(object, after.clone());
        Ok(after)
    }
}

struct Caches<'a, W> {
    scene: &'a Scene,
    inner: W,
}

impl<W: World> World for Caches<'_, W> {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>> {
        let kind = self.scene.check(Sight::Kind(name.id.clone())).and_then(|()| self.inner.kind(name).known());
        kind.map(|kind| match self.scene.serving.get(&name.id) {
            Some(Serving::NotServed) => None,
            Some(Serving::BeingDeleted) => {
                kind.map(|kind| Arc::new(Kind { is_being_deleted: true, ..(*kind).clone() }))
            }
            _ => kind,
        })
        .into()
    }

    fn former_kinds(&self) -> &[KindName] {
        &self.scene.former_kinds
    }

    fn parent(&self, reference: &ObjectRef) -> Seen<Object> {
        self.scene.seen(reference, self.inner.parent(reference))
    }

    fn saw_orphaning(&self, _: &Object) -> bool {
        false
    }

    fn labelled(&self, kind: &Arc<Kind>) -> Listed {
        self.scene.listed(kind, self.inner.labelled(kind))
    }

    fn child(&self, _: &Arc<Kind>, object: &ObjectRef) -> Option<Seen<Object>> {
        Some(self.scene.seen(object, self.scene.cache.object(object).cloned().into()))
    }

    fn get(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Option<Seen<Object>> {
        self.inner.get(kind, object, identity).map(|seen| self.scene.seen(object, seen))
    }

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Listed {
        self.scene.listed(kind, self.inner.list(kind, query))
    }

    fn runs(&self, _: &names::Slug) -> Option<bool> {
        Some(true)
    }
}
