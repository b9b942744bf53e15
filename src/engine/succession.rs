//! Holds a renamed definition back until its previous names have ended, and takes over what belongs to no parent.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::{sync::watch, time::Instant};

use super::{
    ledger::{self, Ledger},
    members::Members,
    perform,
    retry::{Setback, during, sleep_until},
    shared::Shared,
};
use crate::{
    cluster::backoff,
    model::{Cause, Digest, Failure, Object, builtin},
    plan::{self, Class, Problem, Reason, Record},
    program::{PreviousName, Program},
};

/// For one definition, across its revisions.
#[derive(Default)]
pub struct Succession {
    /// By name, the ledgers that need not be read again, and the revision for which that holds.
    ended: (Digest, Vec<(String, Option<Record>)>),
    members: Option<watch::Receiver<Members>>,
    looks: u32,
    next_look: Option<Instant>,
}

impl Succession {
    /// Why the program must not start.
    pub async fn obstacle(&mut self, shared: &Shared, program: &Program) -> Result<Option<Problem>, Setback> {
        self.next_look = None;
        if program.previous_names.is_empty() {
            return Ok(None);
        }
        self.members = Some(shared.members.subscribe());
        if self.ended.0 != program.digest {
            self.ended = (program.digest, vec![]);
        }
        for previous in &program.previous_names {
            if let Some(problem) = self.of_name(shared, program, previous).await? {
                return Ok(Some(problem));
            }
        }
        self.looks = 0;
        Ok(None)
    }

    async fn of_name(
        &mut self,
        shared: &Shared,
        program: &Program,
        previous: &PreviousName,
    ) -> Result<Option<Problem>, Setback> {
        let (name, ended) = (&previous.name, &mut self.ended.1);
        let waiting = |message: String| Ok(Some(Problem::new(Class::Blocked, Reason::Waiting, message)));
        if shared.members.borrow().get(name).is_some_and(|old| old.may_have_parents_of(&program.parent.kind.id)) {
            ended.retain(|(other, _)| other != name);
            return waiting(format!("waiting for the definition {name} to be removed, to take over from it"));
        }
        let known = ended.iter().find(|(other, _)| other == name).map(|(_, record)| record.clone());
        let record = match known.clone() {
            Some(record) => record,
            None => ledger_of(shared, program, previous).await?,
        };
        if record.as_ref().is_some_and(|record| !record.admits(program.account())) {
            return Ok(Some(plan::not_an_heir(previous)));
        }
        if record.as_ref().is_some_and(|record| !record.released) {
            self.looks += 1;
            let pause = backoff(Duration::from_millis(250), Duration::from_secs(15), self.looks);
            self.next_look = Some(Instant::now() + pause);
            return waiting(plan::awaits_release(previous));
        }
        ended.extend(known.is_none().then(|| (name.clone(), record.clone())));
        // A later name of this very definition is waiting for it, and is no rival.
        let heirs = record.map_or_else(Vec::new, |record| shared.members.borrow().heirs_of(name, &record));
        let rival = heirs.iter().find(|other| {
            other.name != program.name
                && !other.was_named(&program.name)
                && other.may_have_parents_of(&program.parent.kind.id)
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

/// `None` if it has no ledger, or never had parents of the program's kind.
async fn ledger_of(shared: &Shared, program: &Program, previous: &PreviousName) -> Result<Option<Record>, Setback> {
    let step = format!("read the ledger {}", ledger::reference(&shared.connection, &previous.slug));
    let ledger = Ledger::load(&shared.connection, &previous.slug).await.map_err(during(&step))?;
    let record = ledger.readable().map_err(during(&step))?;
    Ok(record.parents.contains(&program.parent.kind.id).then(|| record.clone()))
}

/// Adds the kinds of which the previous names may have left children.
pub async fn inherit_kinds(shared: &Shared, program: &Program, record: &mut Record) -> Result<(), Setback> {
    for previous in &program.previous_names {
        if let Some(theirs) = ledger_of(shared, program, previous).await?.filter(|it| it.admits(program.account())) {
            record.children.extend(theirs.children);
            record.once.extend(theirs.once);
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
