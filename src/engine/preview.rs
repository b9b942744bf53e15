//! The driver of a pass that changes nothing: it has the caches of a run, and sends dry runs or nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use tokio::sync::mpsc;

pub use super::crd::Rival;
use super::{
    anchor,
    crd::{self, Objection},
    definition::Running,
    governor::{self, BrakeInForce},
    lineup::Clearance,
    members::Member,
    perform::{self, perform},
    reads::Reader,
    revision::{KindsInUse, Revision},
    settings::Settings,
    shared::Shared,
    supervisor::Supervisor,
    view::{self, Interests, View},
};
use crate::{
    cluster::{Api, Connection, Wake, Warnings},
    definition::OnImmutable,
    model::{
        Cause, Crd, Detail, Doubt, Failure, FieldPath, Object, ObjectRef, Seen, Selector, ShortDigest, builtin, items,
        names,
    },
    plan::{
        self, Action, Backoff, Budget, Identity, Lookup, LossKind, Marker, Method, Next, Op, Pass, Plan, Recall, Reply,
        Request, ServerWarning, Subject, World, predict, predict_write, standalone,
    },
    program::Program,
};

/// How long the caches may take to answer.
const PATIENCE: Duration = Duration::from_secs(90);
/// How many of a plan's writes are tried for their warnings alone.
const SAMPLE: usize = 20;

pub struct Preview {
    pub shared: Arc<Shared>,
    wakes: mpsc::UnboundedReceiver<Wake>,
    /// Keeps watches open from one parent to the next.
    interests: Interests,
    /// Of the dry runs since they were last taken.
    warnings: Vec<ServerWarning>,
}

/// How to find out what a write would do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    DryRun,
    /// It needs no right to write, and knows nothing of what the server would refuse or add.
    Prediction,
}

/// What cannot be taken back, though the object is there afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// It is deleted and made again.
    Replaced,
    /// A patch is taken off it.
    Withdrawn,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub object: ObjectRef,
    pub before: Option<Object>,
    pub after: Option<Object>,
    pub harm: Option<Harm>,
    /// Its entry allows a Recreate, and the server was not asked whether it would take the update.
    pub may_be_replaced: bool,
    /// A `Patch` writes its status, which is otherwise no part of a change.
    pub has_status: bool,
    /// The server still has what stands in the way of an apply.
    is_repaired: bool,
    /// Why it is deleted, handed over, or rid of a patch.
    pub reason: Option<String>,
}

impl Change {
    pub fn new(object: ObjectRef, before: Option<Object>) -> Self {
        Self {
            object,
            before,
            after: None,
            harm: None,
            may_be_replaced: false,
            has_status: false,
            is_repaired: false,
            reason: None,
        }
    }
}

/// What a run would do for one parent now, status aside.
pub struct Simulation {
    pub changes: Vec<Change>,
    /// The plan that it would end with.
    pub plan: Plan,
    pub parent_uid: String,
    /// How many children and patches the parent has beforehand.
    pub children: u64,
    /// How many removals a brake would count.
    pub deletes: u64,
}

/// A simulation that is under way.
struct Progress {
    probe: Probe,
    changes: BTreeMap<ObjectRef, Change>,
    parent_uid: String,
    /// From the first plan, before any write.
    children: Option<u64>,
    losses: BTreeMap<ShortDigest, plan::Loss>,
}

impl Progress {
    fn note(&mut self, plan: &Plan) {
        self.children.get_or_insert(plan.owned.unwrap_or(0));
        self.losses.extend(plan.losses.iter().map(|loss| (loss.key, loss.clone())));
    }
}

/// A definition whose parents can be planned.
pub struct Prepared(Running);

fn timed_out() -> Failure {
    Failure::new(Cause::Uncertain, "the API server did not answer in time")
}

impl Preview {
    pub fn new<'a>(
        connection: Connection,
        watch_namespaces: &[String],
        programs: impl Iterator<Item = &'a Arc<Program>>,
    ) -> Self {
        let (waker, wakes) = mpsc::unbounded_channel();
        let settings = Settings { watch_namespaces: watch_namespaces.to_vec(), ..Settings::default() };
        let shared = Arc::new(Shared::new(connection, settings, waker));
        let programs: Vec<_> = programs.collect();
        // A previous name that is not among them is taken to be removed along with this change.
        let previous = programs.iter().flat_map(|program| &program.previous_names).map(|old| (old.slug.clone(), false));
        shared.known.lock().extend(previous.chain(programs.iter().map(|program| (program.slug.clone(), true))));
        shared.members.send_modify(|members| members.update(programs.into_iter().map(Member::of)));
        Self { shared, wakes, interests: Interests::default(), warnings: vec![] }
    }

    pub fn connection(&self) -> &Connection {
        &self.shared.connection
    }

    pub fn take_warnings(&mut self) -> Vec<ServerWarning> {
        std::mem::take(&mut self.warnings)
    }

    pub async fn crd_rival(&self, program: &Program) -> Result<Option<Rival>, Failure> {
        Rival::of(&self.shared, program).await
    }

    /// What would become of the CRD of `parent.crd`, if it has no rival.
    pub async fn crd_change(&mut self, program: &Program, probe: Probe) -> Result<Option<Change>, Failure> {
        let Some(desired) = &program.parent.crd else { return Ok(None) };
        let (api, kind) = (self.shared.connection.api.dry(), builtin::of::<CustomResourceDefinition>());
        let object = Object::from(desired.clone()).reference();
        let before = match api.get(&kind, &object).await {
            // A run on Roles uses the CRD as it is.
            Err(failure)
                if failure.cause == Cause::Forbidden
                    && !self.shared.settings.watch_namespaces.is_empty()
                    && self.shared.kinds.resolve(&program.parent.kind).await?.is_some() =>
            {
                return Ok(None);
            }
            other => other?,
        };
        let op = standalone::crd(&crd::for_now(desired, before.as_ref()), &program.slug, &kind, before.as_ref());
        let may_write = crd::may_write(&self.shared, program, before.as_ref()).await?;
        let Some(op) = op.filter(|_| may_write) else { return Ok(None) };
        let (manager, warnings) = (program.slug.manager(), Warnings::default());
        let api = api.noting(&warnings);
        let after = match probe {
            Probe::DryRun => perform::write(&api, &kind, &object, &manager, &op).await?.map(|answer| answer.object),
            Probe::Prediction => predict_write(&op, &manager, before.as_ref()),
        };
        let unmarked =
            |crd: &Object| predict_write(&standalone::unmark_crd(program.predecessor?, crd)?, &manager, Some(crd));
        let after = after.as_ref().and_then(unmarked).or(after);
        self.warnings.extend(warnings.texts().into_iter().map(|text| ServerWarning { object: object.clone(), text }));
        Ok(Some(Change { after, ..Change::new(object, before) }))
    }

    /// The guard's verdict on the change that [`Self::crd_change`] has found.
    pub async fn crd_objection(&self, program: &Program, probe: Probe) -> Result<Option<Objection>, Failure> {
        let Some(desired) = &program.parent.crd else { return Ok(None) };
        let (api, object) = (&self.shared.connection.api, Object::from(desired.clone()).reference());
        let Some(live) = api.get(&builtin::of::<CustomResourceDefinition>(), &object).await? else { return Ok(None) };
        let means = if probe == Probe::DryRun { crd::Means::DryRuns } else { crd::Means::Reads };
        crd::judge(api, desired, &live, means).await
    }

    /// What stands as the parent of a definition that has none.
    pub async fn anchored_parent(&self, program: &Program) -> Result<Object, Failure> {
        anchor::read(&self.shared, &program.slug).await
    }

    pub async fn brake_in_force(&self, program: &Program) -> Result<Option<BrakeInForce>, Failure> {
        governor::brake_in_force(&self.shared.connection, &program.slug).await
    }

    /// `None` if the parents' kind is not served. `crd` stands in for the one in the cluster.
    pub async fn prepare(&mut self, program: &Arc<Program>, crd: Option<&Object>) -> Result<Option<Prepared>, Failure> {
        let shared = &self.shared;
        let standing_by = Supervisor::stand_by(shared.clone(), program.clone());
        let running = tokio::time::timeout(PATIENCE, standing_by).await.map_err(|_| timed_out())?;
        let Some(mut running) = running.map_err(|problem| Failure::new(Cause::Invalid, problem.message))? else {
            return Ok(None);
        };
        let crd = crd.map(|crd| serde_json::from_value::<Crd>(crd.to_value())).transpose();
        let crd = crd.map_err(|error| Failure::new(Cause::Invalid, format!("the CRD cannot be read: {error}")))?;
        if let Some(coming) = crd.and_then(|crd| crd.kind(&running.revision.kinds.parent.name())) {
            let kinds = KindsInUse { parent: Arc::new(coming), ..running.revision.kinds.clone() };
            let revision = Revision::new(shared, program, &running.revision.api, kinds);
            running = Running::open(shared, revision, running.definition.former_kinds.clone(), false);
        }
        let (mut health, definition) = (shared.watches.health.subscribe(), &running.definition);
        let synced = health.wait_for(|()| definition.failing_watches().is_some());
        drop(tokio::time::timeout(PATIENCE, synced).await.map_err(|_| timed_out())?);
        match definition.failing_watches().into_iter().flatten().next() {
            Some((kind, failure)) => {
                Err(Failure::new(failure.cause, format!("cannot list {}: {failure}", kind.resource())))
            }
            None => Ok(Some(Prepared(running))),
        }
    }

    pub fn parents(&self, Prepared(running): &Prepared) -> Vec<ObjectRef> {
        let kind = &running.revision.kinds.parent;
        running.definition.parent_keys().iter().map(|key| kind.object(key.namespace(), key.name())).collect()
    }

    /// Whether a parent, a child or the CRD shows that an engine has run the definition. A `false` proves nothing.
    pub async fn has_run(&self, Prepared(running): &Prepared) -> Result<bool, Failure> {
        let (definition, program) = (&running.definition, &running.revision.program);
        let is_ours = |manager: &Value| program.slugs().any(|slug| *manager == slug.manager());
        let has_marks = |object: &Object| {
            items(&object["metadata"]["managedFields"]).iter().any(|entry| is_ours(&entry["manager"]))
                || program.slugs().any(|slug| object.has_finalizer(&slug.finalizer()))
        };
        let on_parents = definition.parents.iter().any(|interest| {
            let keys = interest.watch.keys(&program.parent.selector, &program.slug);
            let is_marked = |seen| matches!(seen, Seen::Present(parent) if has_marks(&parent));
            interest.watch.read(|store| keys.iter().any(|key| is_marked(store.get(key)))).unwrap_or(false)
        });
        let ours = Selector::label(names::DEFINITION_LABEL, program.slugs().map(|it| it.as_str().to_owned()).collect());
        let has_children =
            definition.children.values().flatten().any(
                |watch| matches!(watch.read(|store| store.select(None, &ours)), Ok(Ok(found)) if !found.is_empty()),
            );
        if on_parents || has_children || program.parent.crd.is_none() {
            return Ok(on_parents || has_children);
        }
        let kind = builtin::of::<CustomResourceDefinition>();
        let crd = kind.object(None, &running.revision.kinds.parent.resource());
        Ok(self.shared.connection.api.get(&kind, &crd).await?.as_ref().is_some_and(has_marks))
    }

    /// The plan for the cluster as it is. Its first writes are sent as dry runs, only to hear the server's warnings.
    pub async fn plan(&mut self, prepared: &Prepared, reference: &ObjectRef) -> Result<Plan, Failure> {
        self.drive(&prepared.0, reference, Clearance::default(), None).await
    }

    pub async fn simulate(
        &mut self,
        prepared: &Prepared,
        reference: &ObjectRef,
        probe: Probe,
    ) -> Result<Simulation, Failure> {
        let mut progress = Progress {
            probe,
            changes: BTreeMap::new(),
            parent_uid: String::new(),
            children: None,
            losses: BTreeMap::new(),
        };
        let plan = self.drive(&prepared.0, reference, Clearance::default(), Some(&mut progress)).await?;
        if progress.losses.values().any(|loss| loss.kind == LossKind::Expiry) {
            // Only a plan in which the parent must stay gets as far as counting the children that go with it.
            let braked = Clearance { permits: Some(Arc::default()), ..Clearance::default() };
            (progress.children, progress.losses) = Default::default();
            progress.note(&self.drive(&prepared.0, reference, braked, None).await?);
        }
        let Progress { changes, parent_uid, children, losses, .. } = progress;
        let (children, deletes) = (children.unwrap_or(0), losses.values().map(|loss| loss.weight).sum());
        Ok(Simulation { changes: changes.into_values().collect(), plan, parent_uid, children, deletes })
    }

    /// Without `progress` it stops at the first writes.
    async fn drive(
        &mut self,
        running: &Running,
        reference: &ObjectRef,
        clearance: Clearance,
        mut progress: Option<&mut Progress>,
    ) -> Result<Plan, Failure> {
        let (shared, Revision { program, kinds, .. }) = (&*self.shared, &*running.revision);
        let (id, mut recall) = (program.slug.parent_id(reference), Recall::default());
        let (mut view, reader) = (
            View::new(shared, running, reference, id),
            Reader { shared, running, id, is_confirming: false, deadline: None },
        );
        // A plan under a brake only counts what a simulation has tried already.
        let wants_warnings = progress.is_none() && clearance.permits.is_none();
        (view.clearance, view.is_simulated) = (clearance, progress.is_some());
        let subject = Subject::new(program, &kinds.parent, reference, shared.setup(true));
        let mut pass = Pass::new(subject, &mut recall, Backoff::None);
        if let Seen::Present(parent) = view.parent(reference) {
            progress.iter_mut().for_each(|progress| parent.uid().clone_into(&mut progress.parent_uid));
            // A coming schema may add defaults.
            let mut parent = parent.to_value();
            kinds.parent.shape.apply_defaults(&mut parent);
            let lookup = Lookup { kind: kinds.parent.clone(), object: reference.clone(), identity: Identity::Engine };
            pass.learn(Reply::Object(lookup, Seen::Present(parent.into())));
        }
        let actions = loop {
            let next = pass.next(&view, shared.clock(), Budget::Full);
            if let (Next::Send(_) | Next::Done, Some(plan), Some(progress)) = (&next, pass.plan(), &mut progress)
                && !plan.pending
            {
                progress.note(plan);
            }
            match (next, pass.plan(), progress.as_deref_mut()) {
                (Next::Ask(questions) | Next::Confirm(questions), ..) => {
                    reader.read_all(questions, 1).await.into_iter().for_each(|read| pass.learn(read.reply))
                }
                (Next::Send(actions), _, Some(progress)) if !actions.iter().all(Action::is_status) => {
                    for action in &actions {
                        let warnings = Warnings::default();
                        let api = view::api(shared, running, action.target().identity).noting(&warnings);
                        simulate(shared, &api, program, &mut pass, action, progress).await?;
                        pass.warned(action, warnings.remarks());
                    }
                    self.warnings.extend(pass.take_warnings());
                }
                (Next::Send(actions), ..) => break actions,
                (_, Some(plan), _) if plan.pending => {
                    let woken = tokio::time::timeout(PATIENCE, self.wakes.recv_many(&mut vec![], usize::MAX)).await;
                    woken.map_err(|_| timed_out())?;
                }
                (_, Some(plan), Some(_)) if plan.again => pass.resume(shared.clock().uptime),
                _ => break vec![],
            }
        };
        let is_of_a_body = |action: &&Action| matches!(action.request(), Request::Write(Op::Create(_) | Op::Apply(_)));
        for action in actions.iter().filter(|_| wants_warnings).filter(is_of_a_body).take(SAMPLE) {
            let warnings = Warnings::default();
            let api = view::api(shared, running, action.target().identity).dry().noting(&warnings);
            // A caller who may only read gets the plan all the same.
            drop(perform(&api, action).await);
            pass.warned(action, warnings.remarks());
        }
        self.warnings.extend(pass.take_warnings());
        let ending = pass.end(&view);
        self.interests.keep(view.interests.into_inner());
        let unreadable = || match ending.parent.known() {
            Err(Doubt::Failed(failure)) => failure,
            _ => timed_out(),
        };
        Ok(Plan { actions, ..ending.plan.ok_or_else(unreadable)? })
    }
}

/// Tries one action, and tells the pass what came of it. An error is a failure that the plan cannot report.
async fn simulate(
    shared: &Shared,
    api: &Api,
    program: &Program,
    pass: &mut Pass<'_>,
    action: &Action,
    Progress { probe, changes, .. }: &mut Progress,
) -> Result<(), Failure> {
    let (target, now) = (action.target(), shared.clock().uptime);
    // The anchor is one of the engine's own records, which are neither tried nor shown.
    if target.kind.id.is_whole_cluster() {
        pass.sent(action, Ok(predict(action, target.live.as_ref())), now);
        return Ok(());
    }
    let outcome = match probe {
        Probe::DryRun => dry_run(api, action, changes.get(&target.object)).await,
        Probe::Prediction => Ok(predict(action, target.live.as_ref())),
    };
    pass.sent(action, outcome.as_ref().cloned(), now);
    let failure = match outcome {
        Ok(_) if action.is_trial() => return Ok(()),
        Ok(after) => {
            let new = || Change::new(target.object.clone(), target.live.clone());
            let change = changes.entry(target.object.clone()).or_insert_with(new);
            change.harm = match action.removal().map(|removal| removal.method()) {
                Some(Method::Replace(..)) => Some(Harm::Replaced),
                Some(Method::Withdraw(_)) => change.harm.or(Some(Harm::Withdrawn)),
                _ => change.harm,
            };
            change.may_be_replaced |=
                *probe == Probe::Prediction && change.before.is_some() && may_need_recreate(program, action);
            change.has_status |=
                matches!(action.request(), Request::Write(Op::TargetStatus(patch)) if patch.get("status").is_some());
            change.is_repaired |= matches!(action.request(), Request::Write(Op::Repair(_)));
            change.reason = change.reason.take().or_else(|| Some(action.removal()?.reason().to_string()));
            change.after = after;
            return Ok(());
        }
        Err(failure) => failure,
    };
    match failure.cause {
        Cause::Conflict if !changes.contains_key(&target.object) => {
            let current = api.get(&target.kind, &target.object).await?;
            if current == target.live {
                return Err(failure);
            }
            pass.learn(Reply::Object(target.into(), current.into()));
            pass.resume(now);
            Ok(())
        }
        // A run goes on without the witness too.
        _ if failure.detail == Detail::MissingRight && !matches!(action.request(), Request::Write(Op::Post(_))) => {
            Err(failure)
        }
        Cause::Invalid | Cause::Immutable | Cause::NamespaceTerminating | Cause::Forbidden => Ok(()),
        // Its text may echo a Secret.
        _ => Err(Failure::new(failure.cause, format!("the dry run for {} failed", target.object))),
    }
}

/// Whether it updates more than the metadata of a child that is replaced if the server refuses.
fn may_need_recreate(program: &Program, action: &Action) -> bool {
    let (Request::Write(Op::Apply(body)), Some(live)) = (action.request(), &action.target().live) else { return false };
    let child = Marker::written(body).and_then(|marker| program.child(&marker.child));
    let content = |object: &Object| {
        let mut object = object.to_value();
        FieldPath::keys(&["metadata"]).remove(&mut object);
        object
    };
    child.is_some_and(|child| child.on_immutable != OnImmutable::Fail)
        && predict(action, Some(live)).is_some_and(|after| content(&after) != content(live))
}

/// The server knows nothing of earlier steps of the simulation, so what builds on them is predicted.
async fn dry_run(api: &Api, action: &Action, earlier: Option<&Change>) -> Result<Option<Object>, Failure> {
    let target = action.target();
    let predicted = || Ok(predict(action, target.live.as_ref()));
    let Request::Write(op) = action.request() else { return predicted() };
    let is_on_server = |change: &Change| {
        change.before.is_some() && change.harm != Some(Harm::Replaced) && matches!(op, Op::Apply(_) | Op::Trial(_))
    };
    if let Some(live) = target.live.as_ref().filter(|_| earlier.is_some_and(|change| change.is_repaired)) {
        // The repair has left only the metadata to do, and knew more about lists than a prediction does.
        return Ok(predict(action, Some(live)).map(|predicted| {
            let mut after = live.to_value();
            after["metadata"] = predicted["metadata"].clone();
            after.into()
        }));
    }
    if !earlier.is_none_or(is_on_server) {
        // The server can still judge a status, unless it may depend on an earlier step, as a Service's does on its type.
        let is_as_stored = |change: &Change| {
            change.before.as_ref().zip(change.after.as_ref()).is_some_and(|(old, new)| old["spec"] == new["spec"])
        };
        if matches!(op, Op::TargetStatus(_)) && earlier.is_some_and(is_as_stored) {
            perform(&api.dry(), action).await?;
        }
        return predicted();
    }
    let answer = match perform(&api.dry(), action).await {
        Err(failure) if matches!(failure.cause, Cause::NamespaceMissing | Cause::NotServed) => return predicted(),
        Err(failure) if failure.detail == Detail::RetiredVersion => return predicted(),
        other => other?.map(|answer| answer.object),
    };
    Ok(answer.map(|answer| match (op, &target.live, earlier) {
        (Op::Apply(body), Some(live), Some(earlier)) => {
            let (mut after, managed) = (answer.to_value(), FieldPath::keys(&["metadata", "managedFields"]));
            // The server did not see the earlier step that made these fields ours.
            managed.set(&mut after, live["metadata"]["managedFields"].clone());
            FieldPath::remove_all(plan::withdrawn_by(&after, &target.manager, body), &mut after);
            managed.set(&mut after, answer["metadata"]["managedFields"].clone());
            if earlier.has_status {
                after["status"] = live["status"].clone();
            }
            after.into()
        }
        _ => answer,
    }))
}
