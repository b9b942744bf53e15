//! Keeps a definition's ledger, and finds the kinds whose children only earlier revisions knew of.

use std::collections::BTreeSet;

use super::{
    ledger::{self, Ledger, Reach},
    retry::{Setback, during},
    revision,
    shared::Shared,
};
use crate::{
    cluster::Api,
    model::{GroupKind, KindName, Selector, names},
    plan::Record,
    program::Program,
};

/// It lives as long as the definition does, across its revisions.
#[derive(Default)]
pub struct Keeper {
    /// As last read or written. It stands in for a ledger that is damaged later.
    known: Record,
    /// What the running revision makes. Its writes may still be in flight when the next one starts.
    in_use: BTreeSet<GroupKind>,
    /// Says that kinds may have been lost with a damaged record.
    pub warning: Option<String>,
}

impl Keeper {
    pub fn starts(&mut self, program: &Program) {
        self.in_use = program.owned_kinds().into_iter().map(|name| name.id.clone()).collect();
    }

    /// Records the kinds before their first use, and returns the former ones that still have children.
    pub async fn keep(
        &mut self,
        shared: &Shared,
        program: &Program,
        api: &Api,
        is_leading: bool,
    ) -> Result<Vec<KindName>, Setback> {
        let step = format!("keep the ledger {}", ledger::reference(&shared.connection, &program.slug));
        let mut ledger = Ledger::load(&shared.connection, &program.slug).await.map_err(during(&step))?;
        self.warning = ledger.warning();
        self.warning.as_ref().inspect(|warning| tracing::warn!(definition = program.name, "{warning}"));
        let mut record = ledger.record.as_ref().unwrap_or(&self.known).including(program);
        if is_leading {
            let former_parents = record.parents.iter().filter(|id| **id != program.parent.kind.id).cloned().collect();
            match ledger.free_parents(&Reach::of(shared), &former_parents).await {
                Err(failure) if failure.needs_a_person() => {
                    tracing::warn!(definition = program.name, error = %failure, "cannot free the parents of a former kind")
                }
                other => _ = other.map_err(during("free the parents of a former kind"))?,
            }
            record.children.extend(self.in_use.iter().cloned());
            ledger.store(&shared.connection.api, record.clone()).await.map_err(during(&step))?;
        }
        let mut former = vec![];
        for id in record.children.iter().filter(|id| !program.owned_kinds().iter().any(|name| name.id == **id)) {
            if self.has_children(shared, program, api, id).await? {
                former.push(id.preferred());
            }
        }
        self.known = record;
        Ok(former)
    }

    async fn has_children(
        &self,
        shared: &Shared,
        program: &Program,
        api: &Api,
        id: &GroupKind,
    ) -> Result<bool, Setback> {
        let served = shared.kinds.resolve(&id.preferred()).await.map_err(during(format!("look up {id}")))?;
        let Some(kind) = served else { return Ok(false) };
        let ours = Selector::label(names::DEFINITION_LABEL, vec![program.slug.as_str().to_owned()]);
        for namespace in revision::namespaces(shared, program) {
            match api.list(&kind, namespace.as_deref(), &ours, |_| true).await {
                Ok(found) if found.is_empty() && !self.in_use.contains(id) => {}
                Ok(_) => return Ok(true),
                Err(failure) if failure.is_not_found() => return Ok(false),
                Err(failure) if failure.needs_a_person() => {
                    tracing::warn!(
                        definition = program.name,
                        resource = kind.resource(),
                        "no right to list a former kind; its children are not pruned"
                    );
                    return Ok(false);
                }
                Err(failure) => return Err(during(format!("list {}", kind.resource()))(failure)),
            }
        }
        Ok(false)
    }
}
