//! Moves a `Reconciler` from one class to another. The holder stops and says so; then the other engine copies the
//! records, enters the definition in its register, and names itself as the holder. No finalizer comes off meanwhile.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use super::{
    custody::{HOLDER, Holder, Stance, has_run, is_answered},
    status::{Entries, Entry},
};
use crate::{
    engine::{
        ledger::{Baggage, register},
        perform, retry,
        shared::Shared,
    },
    model::{Cause, EngineClass, Failure, Kind, Object, ShortDigest, names},
    plan::{
        Class, Op, Problem, Reason, Record,
        standalone::{self, LAST_GOOD},
    },
};

/// How long a holder may stay silent before it counts as down. A standby gives its leader as long.
const PATIENCE: Duration = Duration::from_secs(15);
/// The first shard speaks for all, so it gives the others this long to stop too.
const FOR_OTHER_SHARDS: Duration = Duration::from_secs(5);

/// What comes after a step, if the object stays as it is.
enum Next {
    Nothing,
    At(Instant),
    /// Another look, when a definition's last pass has ended.
    AfterPasses,
}

/// One generation of a `Reconciler` on its way.
struct Move {
    since: Instant,
    failures: u32,
    /// With the version of the object that the last step saw.
    next: Option<(String, Next)>,
}

pub async fn keep(shared: &Shared, kind: &Kind, mut seen: watch::Receiver<Entries>) {
    let (mut leading, mut members) = (shared.leading.subscribe(), shared.members.subscribe());
    let mut moves = BTreeMap::new();
    loop {
        let is_in_charge = *leading.borrow_and_update() && shared.settings.shard.is_first();
        let moving = |entry: &&Entry| {
            is_in_charge && !entry.is_held && matches!(entry.written.stance, Stance::Leaves | Stance::Arrives)
        };
        let entries: Vec<_> = seen.borrow_and_update().values().filter(moving).cloned().collect();
        members.mark_unchanged();
        let mut earlier = std::mem::take(&mut moves);
        for entry in &entries {
            let key = (entry.object.uid().to_owned(), entry.object.generation());
            let mut one = earlier.remove(&key).unwrap_or(Move { since: Instant::now(), failures: 0, next: None });
            one.advance(Mover { shared, kind, entry }).await;
            moves.insert(key, one);
        }
        tokio::select! {
            _ = seen.changed() => {}
            _ = leading.changed() => {}
            _ = members.changed() => {}
            () = retry::sleep_until(moves.values().filter_map(Move::deadline).min()) => {}
        }
    }
}

impl Move {
    fn deadline(&self) -> Option<Instant> {
        if let Some((_, Next::At(moment))) = self.next { Some(moment) } else { None }
    }

    async fn advance(&mut self, mover: Mover<'_>) {
        let object = &mover.entry.object;
        match self.next.as_ref().filter(|(version, _)| version == object.resource_version()) {
            Some((_, Next::Nothing)) => return,
            Some((_, Next::At(moment))) if Instant::now() < *moment => return,
            _ => {}
        }
        let outcome = match mover.entry.written.stance {
            Stance::Leaves => mover.let_go(self.since).await,
            _ => mover.take(self.since).await,
        };
        self.failures = if outcome.is_ok() { 0 } else { self.failures + 1 };
        let next = outcome.unwrap_or_else(|failure| {
            if failure.needs_a_person() || self.failures > 3 {
                tracing::warn!(definition = object.name(), error = %failure, "cannot move it to its class yet");
            }
            Next::At(Instant::now() + retry::delay(&failure, self.failures))
        });
        self.next = Some((object.resource_version().to_owned(), next));
    }
}

struct Mover<'a> {
    shared: &'a Shared,
    kind: &'a Kind,
    entry: &'a Entry,
}

impl Mover<'_> {
    fn own(&self) -> Holder {
        let namespace = self.shared.connection.namespace().to_owned();
        Holder { class: self.shared.settings.class.clone(), namespace, stopped: false }
    }

    async fn let_go(&self, since: Instant) -> Result<Next, Failure> {
        let (shared, object) = (self.shared, &self.entry.object);
        if Holder::of(object).is_some_and(|holder| holder.stopped) {
            return Ok(Next::Nothing);
        }
        if shared.members.borrow().get(object.name()).is_some() {
            return Ok(Next::AfterPasses);
        }
        if shared.settings.shard.count() > 1 && since.elapsed() < FOR_OTHER_SHARDS {
            return Ok(Next::At(since + FOR_OTHER_SHARDS));
        }
        let class = EngineClass::of_spec(&object["spec"]).unwrap_or_default();
        let message = format!(
            "nothing runs it until an engine of the class {class} takes it; its parents keep their finalizers and children"
        );
        self.tell(self.own(), Problem::new(Class::Blocked, Reason::WaitingForEngine, &message), None).await?;
        tracing::warn!(definition = object.name(), "{message}");
        Ok(Next::Nothing)
    }

    async fn take(&self, since: Instant) -> Result<Next, Failure> {
        let (object, own) = (&self.entry.object, self.own());
        let (definition, holder) = (object.name(), Holder::of(object));
        match &holder {
            Some(Holder { stopped: false, class, .. }) if is_answered(object) => {
                tracing::warn!(definition, %class, "its engine has not let it go; its status says why");
                return Ok(Next::Nothing);
            }
            Some(Holder { stopped: false, class, .. }) if since.elapsed() < PATIENCE => {
                tracing::info!(definition, %class, "waiting for its engine to let it go");
                return Ok(Next::At(since + PATIENCE));
            }
            Some(holder) if has_run(object) && !self.fetch_records(holder).await? => return Ok(Next::Nothing),
            _ => {}
        }
        let mut status = json!({HOLDER: {"class": own.class, "namespace": own.namespace, "stopped": null}});
        if object["status"]["revisions"].is_object() {
            status["revisions"] = json!({"namespace": own.namespace});
        }
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
        self.write(&Op::Status(patch)).await?;
        holder.inspect(|holder| tracing::info!(definition, class = %holder.class, "taken over from another class"));
        Ok(Next::Nothing)
    }

    /// Makes this engine ready to answer for the definition. Returns false while that needs an approval.
    async fn fetch_records(&self, holder: &Holder) -> Result<bool, Failure> {
        let (shared, object) = (self.shared, &self.entry.object);
        let (slug, last_good) = (names::Slug::new(object.name()), last_good(object));
        // The kinds of the version that ran make up for much of a ledger that is lost.
        let ran = super::compile(object.name(), &last_good);
        let mut record = ran.map(|program| Record::default().including(&program)).unwrap_or_default();
        if holder.is_outside(shared.connection.namespace()) {
            let hash = ShortDigest::of(&(object.uid(), object.generation(), &holder.namespace));
            let has_anchor = object["spec"]["parent"].is_null();
            let baggage =
                match Baggage::read(&shared.connection.in_namespace(&holder.namespace), &slug, has_anchor).await {
                    Ok(baggage) if baggage.has_state() || !is_guarded(object, &last_good) => baggage,
                    Err(failure) if !failure.needs_a_person() => return Err(failure),
                    outcome if self.entry.written.approval == Some(hash) => outcome.unwrap_or_default(),
                    outcome => {
                        self.ask_for_approval(holder, hash, outcome.as_ref().err()).await?;
                        return outcome.map(|_| false);
                    }
                };
            // An earlier attempt may have been stored without an answer, and the old records emptied since.
            let live = shared.connection.api.get(self.kind, &object.reference()).await?;
            if live.is_none_or(|live| live.resource_version() != object.resource_version()) {
                return Err(Failure::new(Cause::Conflict, "the Reconciler has changed"));
            }
            record = baggage.unpack(&shared.connection, &slug, record).await?;
            let there = shared.connection.in_namespace(&holder.namespace);
            for previous in self.entry.written.program.iter().flat_map(|program| &program.previous_names) {
                if shared.members.borrow().get(&previous.name).is_none()
                    && let Err(failure) = Baggage::note_release(&shared.connection, &there, &previous.slug).await
                    // The definition then says that it waits for that name, and how to release it.
                    && !failure.needs_a_person()
                {
                    return Err(failure);
                }
            }
        }
        register::enter_for_all_shards(shared, object.name(), &record).await.map(|()| true)
    }

    async fn ask_for_approval(
        &self,
        holder: &Holder,
        hash: ShortDigest,
        refusal: Option<&Failure>,
    ) -> Result<(), Failure> {
        let (class, namespace) = (&self.shared.settings.class, &holder.namespace);
        let why = match refusal {
            Some(failure) => format!("cannot be read ({failure}); `evenkeel rbac` prints the role to grant"),
            None => "are gone".to_owned(),
        };
        let message = format!("the engine of the class {class} waits, since its records in {namespace} {why}");
        let change =
            format!("a move to the class {class} that forgets its rollout, its brake and the kinds it has dropped");
        let problem = Problem::new(Class::Blocked, Reason::AwaitingApproval, message);
        self.tell(holder.clone(), problem, Some((hash, change))).await
    }

    /// Says that nothing runs it, and why. The rest of the status stays for the next engine.
    async fn tell(
        &self,
        holder: Holder,
        problem: Problem,
        pending: Option<(ShortDigest, String)>,
    ) -> Result<(), Failure> {
        let object = &self.entry.object;
        let mut fields = object["status"].as_object().cloned().unwrap_or_default();
        fields.retain(|field, _| !matches!(&**field, "pendingApproval" | "pendingChange"));
        fields.insert(HOLDER.to_owned(), json!(Holder { stopped: true, ..holder }));
        if let Some((hash, change)) = pending {
            fields
                .extend([("pendingApproval".into(), hash.to_string().into()), ("pendingChange".into(), change.into())]);
        }
        let generation = object.generation().unwrap_or_default();
        match standalone::reconciler_status(object, generation, &Err(problem), fields, jiff::Timestamp::now()) {
            Some(op) => self.write(&op).await,
            None => Ok(()),
        }
    }

    async fn write(&self, op: &Op) -> Result<(), Failure> {
        let reference = self.entry.object.reference();
        perform::write(&self.shared.connection.api, self.kind, &reference, names::MANAGER, op).await.map(drop)
    }
}

/// Null if none is stored.
fn last_good(reconciler: &Object) -> Value {
    reconciler["status"][LAST_GOOD].as_str().and_then(|spec| serde_json::from_str(spec).ok()).unwrap_or_default()
}

/// Whether to lose its records could let an edit past a rollout or a brake.
fn is_guarded(reconciler: &Object, last_good: &Value) -> bool {
    let places = [&reconciler["spec"], &reconciler["status"], last_good];
    places.iter().any(|place| !place["rollout"].is_null() || !place["brake"].is_null())
}
