//! Retires the versions that a definition no longer names. Three things must stop naming a version before it can go:
//! the stored objects, their `managedFields`, and the owner references to them. The garbage collector never collects
//! a child whose owner's version is not served, and while its discovery lags it even takes that owner for deleted.
//!
//! Every step can be repeated, and begins by reading the CRD, so a crash loses only time.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use k8s_openapi::{
    api::coordination::v1::Lease, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::versions;
use crate::{
    cluster::{Api, Scope},
    engine::{
        ledger::Ledger,
        perform,
        retry::{self, Setback, during},
        revision,
        shared::Shared,
    },
    model::{
        Cause, Failure, Kind, Object, ObjectRef, Selector, builtin, items,
        names::{self, Slug},
    },
    plan::{Op, retired, standalone},
    program::Program,
};

/// How long every API server and shard gets to learn of a change of the CRD. Kubernetes allows its servers as long.
const SETTLING: Duration = Duration::from_secs(5);
const PARALLEL: usize = 8;

pub struct Migration {
    /// It is never locked. The mutex only lets its owner be shared between threads.
    work: Mutex<BoxFuture<'static, ()>>,
    /// What the status says of it. It is `None` once the versions are gone.
    remark: watch::Receiver<Option<String>>,
}

impl Migration {
    pub fn new(shared: &Arc<Shared>, program: &Arc<Program>, retiring: Vec<String>) -> Self {
        let (sender, remark) = watch::channel(None);
        let (shared, program) = (shared.clone(), program.clone());
        let work = Work { shared, program, retiring, remark: sender, settled: None, rewritten: HashSet::new() };
        work.say(None);
        Self { work: Mutex::new(work.run().boxed()), remark }
    }

    pub fn remark(&self) -> Option<String> {
        self.remark.borrow().clone()
    }

    /// Works until its remark changes. Nothing is lost if the wait is cancelled.
    pub async fn advance(&mut self) {
        tokio::select! {
            () = self.work.get_mut() => unreachable!("it rests when it is done"),
            _ = self.remark.changed() => {}
        }
    }
}

struct Work {
    shared: Arc<Shared>,
    program: Arc<Program>,
    retiring: Vec<String>,
    remark: watch::Sender<Option<String>>,
    /// The uid and generation of the CRD that has had time to settle, and the objects stored anew under it.
    settled: Option<(String, Option<i64>)>,
    rewritten: HashSet<ObjectRef>,
}

impl Work {
    async fn run(mut self) {
        let mut failures = 0;
        while !self.retiring.is_empty() {
            let Err(Setback { step, failure }) = self.step().await else {
                failures = 0;
                self.say(None);
                continue;
            };
            failures += 1;
            if failure.needs_a_person() || failures > 3 {
                let lacks_a_right = failure.cause == Cause::Forbidden && !failure.is_final();
                let advice = if lacks_a_right {
                    "; `evenkeel rbac` prints the role to grant, while `crd.versions` lists the old version"
                } else {
                    ""
                };
                self.say(Some(format!("cannot {step}: {failure}{advice}")));
            }
            tokio::time::sleep(retry::delay(&failure, failures)).await;
        }
        std::future::pending().await
    }

    fn say(&self, obstacle: Option<String>) {
        let versions = self.retiring.join(", ");
        let remark = (!versions.is_empty()).then(|| match obstacle {
            Some(why) => format!("the CRD keeps the version {versions}: {why}"),
            None => format!("the version {versions} is still being retired"),
        });
        self.remark.send_if_modified(|said| std::mem::replace(said, remark.clone()) != remark);
    }

    /// Moves the retiring versions on by one stage, or lets the CRD settle.
    async fn step(&mut self) -> Result<(), Setback> {
        let (shared, program) = (self.shared.clone(), self.program.clone());
        let (api, crds, manager) =
            (&shared.connection.api, builtin::of::<CustomResourceDefinition>(), program.slug.manager());
        let desired = program.parent.crd.as_ref().unwrap_or(&Value::Null);
        let crd = Object::from(desired.clone()).reference();
        let live = api.get(&crds, &crd).await.map_err(during(format!("read {crd}")))?;
        self.retiring = live.as_ref().map(|live| versions::retiring(desired, live)).unwrap_or_default();
        let Some(mut live) = live.filter(|_| !self.retiring.is_empty()) else { return Ok(()) };
        // Only the keeper may change the schema, since that takes the guard's consent.
        let drift = standalone::crd(&versions::for_now(desired, Some(&live)), &program.slug, &crds, Some(&live));
        let Some(kind) = versions::kind(&live).filter(|_| drift.is_none()) else {
            return Err(during(format!("rely on {crd}"))(Failure::new(Cause::Conflict, "someone has changed it")));
        };
        let revision = Some((live.uid().to_owned(), live.generation()));
        if self.settled != revision {
            tokio::time::sleep(SETTLING).await;
            // This asks nothing of the server.
            while let Some(why) = self.obstacle(&kind) {
                self.say(Some(why.to_owned()));
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            (self.settled, self.rewritten) = (revision, HashSet::new());
            return Ok(());
        }

        let old: Vec<_> = self.retiring.iter().map(|version| format!("{}/{version}", kind.id.group)).collect();
        self.repoint(&kind, &old).await?;
        let stored = items(&live["status"]["storedVersions"]);
        let staying: Vec<_> = stored.iter().filter(|one| self.retiring.iter().all(|old| *one != old)).collect();
        let is_stored = staying.len() < stored.len();
        self.rewrite(&kind, &old, is_stored).await?;
        // With the version that was read before the objects were, neither write can land on a CRD that has changed since.
        if is_stored {
            let metadata = json!({"resourceVersion": live.resource_version()});
            let trim = Op::Status(json!({"metadata": metadata, "status": {"storedVersions": staying}}));
            let answer = perform::write(api, &crds, &crd, &manager, &trim).await;
            let Some(answer) = answer.map_err(during(format!("update the status of {crd}")))? else { return Ok(()) };
            live = answer.object;
        }
        if let Some(op) = standalone::crd(&versions::next(desired, &live), &program.slug, &crds, Some(&live)) {
            perform::write(api, &crds, &crd, &manager, &op).await.map_err(during(format!("update {crd}")))?;
            tracing::info!(definition = program.name, object = %crd, "{}", op.past_tense());
        }
        Ok(())
    }

    /// What in this engine still needs a retiring version.
    fn obstacle(&self, kind: &Kind) -> Option<&'static str> {
        let shared = &self.shared;
        let priority = |version: &str| kube::core::Version::parse(version).priority();
        let is_used = |version: &String| {
            // An input that names no version reads the highest, and moves on by itself when that goes.
            let is_preferred = priority(version) > priority(&kind.version);
            shared.watches.is_open(&kind.id, version, |scope| !is_preferred || matches!(scope, Scope::Parents(..)))
        };
        match () {
            () if self.program.suspend => Some("the definition is suspended"),
            () if !Shared::all_reported(&shared.reports.borrow()) => Some("other definitions are still starting"),
            () if self.retiring.iter().any(is_used) => Some("a running definition or revision still names it"),
            () => None,
        }
    }

    /// Corrects the owner references that no pass has: those of witnesses, of released parents' children, and of
    /// children that cannot be rendered or belong to a shard that is down.
    async fn repoint(&self, parent: &Kind, old: &[String]) -> Result<(), Setback> {
        let (shared, program) = (&*self.shared, &*self.program);
        let slugs: Vec<Slug> = shared.known.lock().keys().cloned().collect();
        let watched = || Shared::namespaces(shared.settings.watch_namespaces.iter().map(String::as_str));
        for slug in slugs {
            let (is_own, step) = (slug == program.slug, format!("find the children of {}", slug.as_str()));
            let ledger = Ledger::load(&shared.connection, &slug).await.map_err(during(&step))?;
            let record = ledger.readable().map_err(during(&step))?;
            let record = if is_own { record.including(program) } else { record.clone() };
            if !record.parents.contains(&parent.id) {
                continue;
            }
            let (api, namespaces) = match &record.account {
                None => (shared.connection.api.clone(), watched()),
                Some((namespace, name, limits)) => {
                    let api = shared.connection.impersonate(namespace, name);
                    let api = api.map_err(|error| during(&step)(Failure::new(Cause::Invalid, error.to_string())))?;
                    let limits = Shared::namespaces(limits.iter().map(String::as_str));
                    (api, if is_own { revision::namespaces(shared, program) } else { limits })
                }
            };
            let has_witnesses = is_own && program.has_before_delete();
            let mut places = vec![(&shared.connection.api, builtin::of::<Lease>(), watched(), has_witnesses)];
            for id in &record.children {
                let in_use = program.owned_kinds().into_iter().find(|name| is_own && name.id == *id);
                let name = in_use.cloned().unwrap_or_else(|| id.preferred());
                let kind = shared.kinds.resolve(&name).await.map_err(during(&step))?;
                places.extend(kind.map(|kind| (&api, kind, namespaces.clone(), in_use.is_some())));
            }
            let (theirs, manager) =
                (Selector::label(names::DEFINITION_LABEL, vec![slug.as_str().to_owned()]), slug.manager());
            for (api, kind, namespaces, is_in_use) in places {
                let op = |child: &Object| retired::repointing(&kind, child, &manager, parent, old);
                let mut found = vec![];
                for namespace in if kind.namespaced { namespaces } else { vec![None] } {
                    let visit = |child: Object| found.extend(op(&child).map(|_| child.reference()));
                    match api.each(&kind, namespace.as_deref(), &theirs, Api::PAGE, visit).await {
                        // The right to a kind is given up once its children have been pruned.
                        Err(failure) if failure.cause == Cause::Forbidden && !is_in_use => {}
                        outcome => outcome.map_err(during(format!("list {}", kind.resource())))?,
                    }
                }
                write_each(api, &kind, &manager, found, |child| Ok(op(child)), drop).await?;
            }
        }
        Ok(())
    }

    /// Any write stores an object in the current version, even one that changes nothing.
    async fn rewrite(&mut self, kind: &Kind, old: &[String], is_stored: bool) -> Result<(), Setback> {
        let (api, rewritten, mut found) = (&self.shared.connection.api, &mut self.rewritten, vec![]);
        let visit = |parent: Object| {
            if is_stored && !rewritten.contains(&parent.reference()) || retired::refiling(kind, &parent, old).is_some()
            {
                found.push(parent.reference());
            }
        };
        let listed = api.each(kind, None, &Selector::default(), Api::PAGE, visit).await;
        listed.map_err(during(format!("list {}", kind.resource())))?;
        let op = |parent: &Object| match parent.annotation(names::PAUSED) {
            Some("true") => Err(Failure::new(Cause::Invalid, "it is paused")),
            _ => Ok(retired::refiling(kind, parent, old).or_else(|| Some(Op::amend(parent, json!({}))))),
        };
        write_each(api, kind, names::MANAGER, found, op, |parent| _ = rewritten.insert(parent)).await
    }
}

/// Reads each object again just before its write, so that a long list costs little memory and few conflicts.
async fn write_each(
    api: &Api,
    kind: &Kind,
    manager: &str,
    objects: Vec<ObjectRef>,
    op: impl Fn(&Object) -> Result<Option<Op>, Failure>,
    mut done: impl FnMut(ObjectRef),
) -> Result<(), Setback> {
    let mut writes = stream::iter(objects).map(|one| write(api, kind, manager, one, &op)).buffered(PARALLEL);
    let mut result = Ok(());
    while let Some((object, outcome)) = writes.next().await {
        match outcome {
            Ok(()) => done(object),
            // One object that comes and goes must not keep the others waiting.
            Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {
                result = Err(during(format!("migrate {object}"))(failure));
            }
            Err(failure) => return Err(during(format!("migrate {object}"))(failure)),
        }
    }
    result
}

async fn write(
    api: &Api,
    kind: &Kind,
    manager: &str,
    object: ObjectRef,
    op: impl Fn(&Object) -> Result<Option<Op>, Failure>,
) -> (ObjectRef, Result<(), Failure>) {
    let mut outcome = Ok(());
    for _ in 0..3 {
        outcome = async {
            // The next list shows whether it is really gone, or this server has yet to learn of the version.
            let live = api.get(kind, &object).await?.ok_or_else(|| Failure::new(Cause::NotFound, "it has gone"))?;
            let Some(op) = op(&live)? else { return Ok(()) };
            perform::write(api, kind, &object, manager, &op).await.map(drop)
        }
        .await;
        if !matches!(&outcome, Err(Failure { cause: Cause::Conflict, .. })) {
            break;
        }
    }
    (object, outcome)
}
