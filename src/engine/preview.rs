//! Plans against a live cluster without changing it, through the same caches and planner as a run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::sync::mpsc;

use super::{
    Engine, Settings,
    active::{Active, Footing},
    perform::perform,
    supervisor::Supervisor,
    view::{Interests, View},
};
use crate::{
    cluster::Connection,
    model::{Cause, Crd, Doubt, Failure, FieldPath, Object, ObjectRef, builtin},
    plan::{self, Action, History, Identity, Op, Plan, Subject, offline::predict, standalone},
    program::Program,
};

/// How long the caches may take to answer.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Preview {
    pub engine: Engine,
    /// Keeps watches open from one parent to the next.
    interests: Interests,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub object: ObjectRef,
    pub before: Option<Object>,
    pub after: Option<Object>,
    /// It is deleted and made again.
    pub replaced: bool,
}

/// A definition whose parents can be planned.
pub struct Prepared(Arc<Active>);

fn timed_out() -> Failure {
    Failure::new(Cause::Uncertain, "the API server did not answer in time")
}

impl Preview {
    pub fn new<'a>(connection: Connection, programs: impl Iterator<Item = &'a Arc<Program>>) -> Self {
        let engine = Engine::new(connection, Settings::default());
        engine.shared.known.lock().extend(programs.map(|program| (program.slug.clone(), true)));
        Self { engine, interests: Interests::default() }
    }

    /// What would become of the CRD of `parent.crd`.
    pub async fn crd_change(&self, program: &Program) -> Result<Option<Change>, Failure> {
        let Some(desired) = &program.parent.crd else { return Ok(None) };
        let (api, kind) = (self.engine.shared.connection.api.dry(), builtin::of::<CustomResourceDefinition>());
        let object = Object::from(desired.clone()).reference();
        let before = api.get(&kind, &object).await?;
        let op = standalone::crd(desired, &program.slug, &kind, before.as_ref());
        let may_write = super::supervisor::may_write_crd(&self.engine.shared, program, before.as_ref()).await?;
        let Some(op) = op.filter(|_| may_write) else { return Ok(None) };
        let after = perform(&api, &kind, &object, &program.slug.manager(), &op).await?.map(|answer| answer.object);
        Ok(Some(Change { object, before, after, replaced: false }))
    }

    /// `None` if the parents' kind is not served. `crd` stands in for the one in the cluster.
    pub async fn prepare(&mut self, program: &Arc<Program>, crd: Option<&Object>) -> Result<Option<Prepared>, Failure> {
        let shared = self.engine.shared.clone();
        let supervisor = Supervisor::new(shared.clone(), program.clone(), None, mpsc::unbounded_channel().0);
        let active = tokio::time::timeout(PATIENCE, supervisor.stand_by()).await.map_err(|_| timed_out())?;
        let Some(mut active) = active.map_err(|problem| Failure::new(Cause::Invalid, problem.message))? else {
            return Ok(None);
        };
        if let Some(coming) =
            crd.and_then(|crd| serde_json::from_value::<Crd>(crd.to_value()).ok()?.kind(&program.parent.kind))
        {
            let footing = Footing { parent_kind: Arc::new(coming), ..active.footing.clone() };
            active = Arc::new(Active::new(&shared, program, &active.api, footing));
        }
        let mut health = shared.watches.health.subscribe();
        tokio::time::timeout(PATIENCE, health.wait_for(|()| active.failing_watches().is_some()))
            .await
            .map_err(|_| timed_out())?
            .ok();
        match active.failing_watches().into_iter().flatten().next() {
            Some((kind, failure)) => {
                Err(Failure::new(failure.cause, format!("cannot list {}: {failure}", kind.resource())))
            }
            None => Ok(Some(Prepared(active))),
        }
    }

    pub fn parents(&self, Prepared(active): &Prepared) -> Vec<ObjectRef> {
        active.parent_keys().iter().map(|key| active.footing.parent_kind.object(key.namespace(), key.name())).collect()
    }

    fn view(&self, Prepared(active): &Prepared, reference: &ObjectRef) -> View {
        let mut view = View::new(self.engine.shared.clone(), active.clone(), reference, Interests::default());
        if let Ok(Some(parent)) = view.parent(reference) {
            // A coming schema may add defaults.
            let mut parent = parent.to_value();
            active.footing.parent_kind.shape.apply_defaults(&mut parent);
            view.learn(reference.clone(), Identity::Engine, Ok(Some(parent.into())));
        }
        view.thorough = true;
        view
    }

    /// The plan for the cluster as it is.
    pub async fn plan(&mut self, prepared: &Prepared, reference: &ObjectRef) -> Result<Plan, Failure> {
        let mut view = self.view(prepared, reference);
        self.settled_plan(&mut view, reference, &mut History::default()).await
    }

    async fn settled_plan(
        &mut self,
        view: &mut View,
        reference: &ObjectRef,
        history: &mut History,
    ) -> Result<Plan, Failure> {
        loop {
            let (active, parent) = (view.active.clone(), view.parent(reference).map_err(|_| timed_out())?);
            let subject = Subject {
                program: &active.program,
                kind: &active.footing.parent_kind,
                reference,
                parent: parent.as_ref(),
            };
            let plan = plan::plan(subject, view, history, view.shared.clock());
            let needs = std::mem::take(view.needs.get_mut());
            if !plan.pending {
                return Ok(plan);
            }
            if needs.is_empty() {
                tokio::time::timeout(PATIENCE, self.engine.wakes.recv_many(&mut vec![], usize::MAX))
                    .await
                    .map_err(|_| timed_out())?;
            }
            for need in needs {
                let answer = view.api(need.identity).get(&need.kind, &need.object).await;
                view.learn(need.object, need.identity, answer.map_err(Doubt::Failed));
            }
        }
    }

    /// What a run would do now, status aside, and the plan that it would end with.
    pub async fn simulate(
        &mut self,
        prepared: &Prepared,
        reference: &ObjectRef,
    ) -> Result<(Vec<Change>, Plan), Failure> {
        let (mut view, mut history) = (self.view(prepared, reference), History::default());
        let mut changes = BTreeMap::<ObjectRef, Change>::new();
        loop {
            let mut plan = self.settled_plan(&mut view, reference, &mut history).await?;
            plan.actions.retain(|action| !matches!(action.op, Op::Status(_)));
            if plan.actions.is_empty() && plan.again {
                history.end_pass(false);
                history.begin_pass(false, false, false, Duration::ZERO);
                continue;
            }
            if plan.actions.is_empty() {
                self.interests.keep(view.interests.into_inner());
                return Ok((changes.into_values().collect(), plan));
            }
            for action in &plan.actions {
                let outcome = dry_run(&view, action, changes.get(&action.object)).await;
                history.record(action, outcome.as_ref().map(drop), view.shared.clock().uptime);
                match outcome {
                    Ok(after) => {
                        let new = || Change {
                            object: action.object.clone(),
                            before: action.live.clone(),
                            after: None,
                            replaced: false,
                        };
                        let change = changes.entry(action.object.clone()).or_insert_with(new);
                        change.replaced |= matches!(action.op, Op::Replace { .. });
                        change.after.clone_from(&after);
                        view.learn(action.object.clone(), action.identity, Ok(after));
                    }
                    Err(failure) if failure.cause == Cause::Conflict && !changes.contains_key(&action.object) => {
                        let current = view.api(action.identity).get(&action.kind, &action.object).await?;
                        if current == action.live {
                            return Err(failure);
                        }
                        view.learn(action.object.clone(), action.identity, Ok(current));
                        history.begin_pass(false, true, false, Duration::ZERO);
                    }
                    Err(failure)
                        if matches!(failure.cause, Cause::Invalid | Cause::Immutable | Cause::NamespaceTerminating) => {
                    }
                    // The text may echo a Secret unless it is about rights.
                    Err(failure) if failure.cause == Cause::Forbidden && failure.message.contains("cannot") => {
                        return Err(failure);
                    }
                    Err(failure) if failure.cause == Cause::Forbidden => {}
                    Err(failure) => {
                        return Err(Failure::new(failure.cause, format!("the dry run for {} failed", action.object)));
                    }
                }
            }
        }
    }
}

/// The server knows nothing of earlier steps of the simulation, so what builds on them is predicted.
async fn dry_run(view: &View, action: &Action, earlier: Option<&Change>) -> Result<Option<Object>, Failure> {
    let is_on_server =
        earlier.is_none_or(|change| change.before.is_some() && !change.replaced && matches!(action.op, Op::Apply(_)));
    if !is_on_server || matches!(action.op, Op::Delete { .. }) {
        return Ok(predict(action, action.live.as_ref()));
    }
    match perform(&view.api(action.identity).dry(), &action.kind, &action.object, &action.manager, &action.op).await {
        Err(failure) if matches!(failure.cause, Cause::NamespaceMissing | Cause::NotServed) => {
            Ok(predict(action, action.live.as_ref()))
        }
        Err(failure) => Err(failure),
        Ok(_) if action.op.deletes() => Ok(None),
        Ok(answer) => Ok(answer.map(|answer| match (&action.op, &action.live, earlier) {
            (Op::Apply(body), Some(live), Some(_)) => {
                let mut after = answer.object.to_value();
                // The server did not see the earlier step that made these fields ours.
                FieldPath::keys(&["metadata", "managedFields"])
                    .set(&mut after, live["metadata"]["managedFields"].clone());
                FieldPath::remove_all(plan::withdrawn_by(&after, &action.manager, body), &mut after);
                FieldPath::keys(&["metadata", "managedFields"])
                    .set(&mut after, answer.object["metadata"]["managedFields"].clone());
                after.into()
            }
            _ => answer.object,
        })),
    }
}
