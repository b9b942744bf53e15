//! Holds a renamed definition back until its previous names have ended, and takes over what belongs to no parent.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::{sync::watch, time::Instant};

use super::{
    anchor,
    ledger::{self, Ledger},
    members::Members,
    perform,
    retry::{Setback, during, sleep_until},
    shared::Shared,
};
use crate::{
    cluster::backoff,
    model::{Cause, Failure, Object, builtin},
    plan::{self, Class, Problem, Reason, Record},
    program::{PreviousName, Program},
};

/// For one definition, across its revisions.
#[derive(Default)]
pub struct Succession {
    /// By name, the ledgers that need not be read again.
    ended: HashMap<String, Record>,
    members: Option<watch::Receiver<Members>>,
    looks: u32,
    next_look: Option<Instant>,
}

impl Succession {
    /// Why the program must not start.
    pub async fn obstacle(&mut self, shared: &Shared, program: &Program) -> Result<Option<Problem>, Setback> {
        if program.previous_names.is_empty() {
            return Ok(None);
        }
        self.members = Some(shared.members.subscribe());
        for previous in &program.previous_names {
            if let Some(problem) = self.of_name(shared, program, previous).await? {
                return Ok(Some(problem));
            }
        }
        Ok(None)
    }

    async fn of_name(
        &mut self,
        shared: &Shared,
        program: &Program,
        previous: &PreviousName,
    ) -> Result<Option<Problem>, Setback> {
        let (name, kind) = (&previous.name, &program.parent.kind.id);
        let waiting = |message: String| Ok(Some(Problem::new(Class::Blocked, Reason::Waiting, message)));
        if shared.members.borrow().get(name).is_some_and(|old| old.may_have_parents_of(kind)) {
            self.ended.remove(name);
            return waiting(format!("waiting for the definition {name} to be removed, to take over from it"));
        }
        let record = match self.ended.get(name) {
            Some(record) => record.clone(),
            None => ledger_of(shared, previous).await?,
        };
        // Without a ledger, each parent shows whether there is anything to take over.
        let has_our_kind = record.parents.contains(kind);
        if has_our_kind && !record.admits(program.account()) {
            return Ok(Some(plan::not_an_heir(previous)));
        }
        if has_our_kind && !record.released {
            self.ended.remove(name);
            self.looks += 1;
            let pause = backoff(Duration::from_millis(250), Duration::from_secs(15), self.looks);
            self.next_look = Some(Instant::now() + pause);
            return waiting(plan::awaits_release(previous));
        }
        let heirs = shared.members.borrow().heirs_of(name, &record);
        self.ended.insert(name.clone(), record);
        // A later name of this very definition is waiting for it, and is no rival.
        let rival = heirs.iter().find(|other| {
            other.name != program.name && !other.was_named(&program.name) && other.may_have_parents_of(kind)
        });
        Ok(rival.map(|rival| {
            let message =
                format!("the definition {} also has the previous name {name}; only one can take over", rival.name);
            Problem::new(Class::Stalled, Reason::InvalidDefinition, message)
        }))
    }

    /// Waits until the obstacle may have come or gone.
    pub async fn changed(&mut self) {
        let Some(members) = &mut self.members else { return std::future::pending().await };
        tokio::select! {
            _ = members.changed() => {}
            () = sleep_until(self.next_look) => self.next_look = None,
        }
    }
}

/// It is empty if there is none.
async fn ledger_of(shared: &Shared, previous: &PreviousName) -> Result<Record, Setback> {
    let step = format!("read the ledger {}", ledger::reference(&shared.connection, &previous.slug));
    let ledger = Ledger::load(&shared.connection, &previous.slug).await.map_err(during(&step))?;
    ledger.readable().cloned().map_err(during(&step))
}

/// Adds the kinds of which the previous names may have left children.
pub async fn inherit_kinds(shared: &Shared, program: &Program, record: &mut Record) -> Result<(), Setback> {
    for previous in &program.previous_names {
        let theirs = ledger_of(shared, previous).await?;
        if theirs.parents.contains(&program.parent.kind.id) && theirs.admits(program.account()) {
            record.children.extend(theirs.children);
            record.once.extend(theirs.once);
        }
    }
    Ok(())
}

/// Without a parent, a previous name has left its memory on an anchor of its own.
pub async fn inherit_anchors(shared: &Shared, program: &Program) -> Result<(), Setback> {
    for previous in program.previous_names.iter().filter(|_| !program.has_parent() && shared.settings.shard.is_first())
    {
        let theirs = ledger_of(shared, previous).await?;
        if theirs.released && theirs.admits(program.account()) {
            let step = format!("take over the anchor {}", previous.slug.anchor());
            anchor::inherit(shared, &previous.slug, &program.slug).await.map_err(during(&step))?;
        }
    }
    Ok(())
}

/// The definition has applied the CRD by now. A field that the old manager went on sharing could never be dropped.
pub async fn inherit_crd(shared: &Shared, program: &Program) -> Result<(), Failure> {
    let Some(desired) = program.parent.crd.as_ref().filter(|_| shared.settings.shard.is_first()) else { return Ok(()) };
    let (api, kind) = (&shared.connection.api, builtin::of::<CustomResourceDefinition>());
    let reference = Object::from(desired.clone()).reference();
    for previous in &program.previous_names {
        let live = match api.get(&kind, &reference).await {
            Err(failure) if failure.cause == Cause::Forbidden => None,
            other => other?,
        };
        let live = live.filter(|live| plan::standalone::crd_maker(live).as_ref() == Some(&program.slug));
        if let Some(op) = live.and_then(|live| plan::pass_fields_on(&live, &previous.slug, &program.slug)) {
            perform::write(api, &kind, &reference, &program.slug.manager(), &op).await?;
        }
    }
    Ok(())
}
