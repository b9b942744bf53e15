//! Keeps a definition's ledger, and finds the kinds whose children only earlier revisions knew of. Such a kind may have
//! lost its rights or its server, so nothing waits long for it, and it is asked about until it answers.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::{
    definition::{Definition, FormerKinds},
    ledger::{self, Ledger, register},
    retry::{Setback, during},
    revision,
    shared::Shared,
    succession,
};
use crate::{
    cluster::Api,
    model::{Cause, Digest, Doubt, Failure, GroupKind, Kind, KindName, Selector, names},
    plan::Record,
    program::Program,
};

/// How long a start waits for the first answers. A later one costs another pass over every parent.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
enum Answer {
    #[default]
    Awaited,
    Unreadable(Failure),
    HasChildren,
}

#[derive(Default)]
struct Former {
    answer: Answer,
    failures: u32,
    /// The revision before made it, and its writes may still be in flight. So an empty list proves nothing.
    was_in_use: bool,
}

/// The revision for which the ledger was last read.
#[derive(Clone)]
struct Kept {
    shared: Arc<Shared>,
    program: Arc<Program>,
    api: Api,
    revision: Digest,
    is_written: bool,
}

/// It lives as long as the definition does, across its revisions.
#[derive(Default)]
pub struct Keeper {
    /// As last read or written. It stands in for a ledger that is damaged or deleted later.
    known: Record,
    /// What the running revision makes.
    in_use: BTreeSet<GroupKind>,
    /// Says that kinds may have been lost with a damaged record.
    warning: Option<String>,
    kept: Option<Kept>,
    /// Without those that are known to have no children.
    former: BTreeMap<GroupKind, Former>,
    questions: FuturesUnordered<BoxFuture<'static, (GroupKind, Result<bool, Failure>)>>,
}

impl Keeper {
    pub fn starts(&mut self, program: &Program) {
        self.in_use = program.owned_kinds().into_iter().map(|name| name.id.clone()).collect();
    }

    pub fn record(&self) -> &Record {
        &self.known
    }

    /// Records the kinds before their first use, once for each revision and term as the leader.
    pub async fn keep(
        &mut self,
        shared: &Arc<Shared>,
        program: &Arc<Program>,
        revision: Digest,
        api: &Api,
        is_leading: bool,
    ) -> Result<(), Setback> {
        if let Some(kept) = self.kept.as_mut().filter(|kept| kept.revision == revision) {
            kept.is_written &= is_leading;
            if kept.is_written == is_leading {
                return Ok(());
            }
        }
        let step = format!("keep the ledger {}", ledger::reference(&shared.connection, &program.slug));
        let mut ledger = Ledger::load(&shared.connection, &program.slug).await.map_err(during(&step))?;
        self.warning = ledger.warning();
        self.warning.as_ref().inspect(|warning| tracing::warn!(definition = program.name, "{warning}"));
        let stored = ledger.record.as_ref().ok().filter(|_| ledger.exists());
        let mut record = stored.unwrap_or(&self.known).including(program);
        succession::inherit_kinds(shared, program, &mut record).await?;
        if is_leading {
            succession::inherit_crd(shared, program).await.map_err(during("take over the CRD"))?;
            succession::inherit_anchors(shared, program).await?;
            record.children.extend(self.in_use.iter().cloned());
            let earlier = register::enter(shared, &program.name, &record).await.map_err(during("keep the register"))?;
            record.absorb(&earlier);
            ledger.store(&shared.connection.api, record.clone()).await.map_err(during(&step))?;
        }
        let (shared, program, api) = (shared.clone(), program.clone(), api.clone());
        let dropped = record.children.iter().filter(|id| !program.owned_kinds().iter().any(|name| name.id == **id));
        let former =
            |id: &GroupKind| (id.clone(), Former { was_in_use: self.in_use.contains(id), ..Former::default() });
        self.former = dropped.map(former).collect();
        let kept = Kept { shared, program, api, revision, is_written: is_leading };
        self.questions = self.former.keys().map(|id| kept.clone().ask(id.clone(), Duration::ZERO)).collect();
        (self.known, self.kept) = (record, Some(kept));
        let first_answers = async {
            while self.awaits_answers() {
                self.next_answer().await;
            }
        };
        tokio::time::timeout(PATIENCE, first_answers).await.ok();
        Ok(())
    }

    pub fn awaits_answers(&self) -> bool {
        self.former.values().any(|former| matches!(former.answer, Answer::Awaited))
    }

    /// Waits for news of a former kind. Nothing is lost if the wait is cancelled.
    pub async fn next_answer(&mut self) {
        let Some((id, answer)) = self.questions.next().await else { return std::future::pending().await };
        match (answer, self.former.get_mut(&id)) {
            (Ok(found), Some(former)) if found || former.was_in_use => former.answer = Answer::HasChildren,
            (Ok(_), _) => _ = self.former.remove(&id),
            (Err(failure), _) => self.ask_again(id, failure),
        }
    }

    fn ask_again(&mut self, id: GroupKind, failure: Failure) {
        let (Some(kept), Some(former)) = (&self.kept, self.former.get_mut(&id)) else { return };
        if !matches!(former.answer, Answer::Unreadable(_)) {
            let (definition, kind) = (kept.program.name.as_str(), id.to_string());
            tracing::warn!(definition, kind, error = %failure, "cannot read a former kind; its children are not pruned yet");
        }
        former.failures += 1;
        self.questions.push(kept.clone().ask(id, ledger::delay(&failure, former.failures)));
        former.answer = Answer::Unreadable(failure);
    }

    /// Adds the facts of those that can be read to `named`. One whose watches fail is set aside again, or it would
    /// hold back every removal.
    pub fn former_kinds(
        &mut self,
        running: Option<&Definition>,
        named: &mut HashMap<KindName, Option<Arc<Kind>>>,
    ) -> FormerKinds {
        let (Some(kinds), mut found) =
            (self.kept.as_ref().map(|kept| kept.shared.kinds.clone()), FormerKinds::default())
        else {
            return FormerKinds::default();
        };
        let with_children = self.former.iter().filter(|(_, former)| matches!(former.answer, Answer::HasChildren));
        for name in with_children.map(|(id, _)| id.preferred()).collect::<Vec<_>>() {
            match (kinds.get(&name, None).known(), running.and_then(|running| running.failure_to_watch(&name.id))) {
                (_, Some(failure)) | (Err(Doubt::Failed(failure)), _) => self.ask_again(name.id, failure),
                (Err(Doubt::Pending), _) => found.unread.push(name),
                (Ok(kind), _) => {
                    named.insert(name.clone(), kind);
                    found.readable.push(name);
                }
            }
        }
        let may_answer = |former: &Former| match &former.answer {
            Answer::Awaited => true,
            Answer::Unreadable(failure) => !failure.needs_a_person(),
            Answer::HasChildren => false,
        };
        found.unread.extend(self.former.iter().filter(|(_, former)| may_answer(former)).map(|(id, _)| id.preferred()));
        found
    }

    fn unreadable(&self) -> impl Iterator<Item = (&GroupKind, &Failure)> {
        self.former.iter().filter_map(|(id, former)| match &former.answer {
            Answer::Unreadable(failure) => Some((id, failure)),
            Answer::Awaited | Answer::HasChildren => None,
        })
    }

    pub fn passing_setback(&self) -> Option<Setback> {
        let (id, failure) = self.unreadable().find(|(_, failure)| !failure.needs_a_person())?;
        Some(during(format!("list {id}"))(failure.clone()))
    }

    /// What may keep children from being pruned.
    pub fn caveats(&self) -> impl Iterator<Item = String> {
        self.warning.clone().into_iter().chain(self.unreadable().map(|(id, failure)| {
            let why = if failure.cause == Cause::Forbidden { "may not be read" } else { "cannot be read" };
            format!("{id}, which it has dropped, {why}, so any children of that kind stay")
        }))
    }
}

impl Kept {
    fn ask(self, id: GroupKind, after: Duration) -> BoxFuture<'static, (GroupKind, Result<bool, Failure>)> {
        async move {
            tokio::time::sleep(after).await;
            let answer = self.has_children(&id).await;
            (id, answer)
        }
        .boxed()
    }

    async fn has_children(&self, id: &GroupKind) -> Result<bool, Failure> {
        let Some(kind) = self.shared.kinds.resolve(&id.preferred()).await? else { return Ok(false) };
        let slugs = self.program.previous_names.iter().map(|previous| &previous.slug).chain([&self.program.slug]);
        let ours = Selector::label(names::DEFINITION_LABEL, slugs.map(|slug| slug.as_str().to_owned()).collect());
        let mut outcome = Ok(false);
        for namespace in revision::namespaces(&self.shared, &self.program) {
            match self.api.list(&kind, namespace.as_deref(), &ours, |_| true).await {
                Ok(found) if found.is_empty() => {}
                Ok(_) => return Ok(true),
                Err(failure) if failure.is_not_found() => self.shared.kinds.recheck(id),
                Err(failure) => outcome = Err(failure),
            }
        }
        outcome
    }
}
