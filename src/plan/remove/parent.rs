//! The two removals that go to the parent itself.

use super::removal::{Deletion, Method, Removal, RemovalReason};
use crate::{
    definition::OnImmutable,
    model::{Failure, Propagation},
    plan::{
        compare::{Compared, Comparison, Outcome, marks},
        desire::{Intent, Templates},
        history::History,
        observe::Observer,
        stored::memory::Memory,
        write::{Identity, Target, Write},
    },
    program::Program,
    template::Fault,
};

/// Whether the value of `parent.deleteWhen` may depend on the children.
pub fn expiry_reads_children(templates: &Templates<'_, '_>) -> bool {
    let parent = &templates.observer.subject.program.parent;
    !parent.rests_on.is_empty() && parent.delete_when.as_ref().is_some_and(|it| !templates.holds_without_children(it))
}

/// Whether `parent.deleteWhen` reads children that are not all there, so that "none is unfinished" would mean nothing.
/// One that is about to be written or replaced says nothing about what it will be either.
pub fn expiry_lacks_children(program: &Program, comparison: &Comparison<'_>, history: &History) -> bool {
    let is_changing = |one: &Compared<'_>| {
        let Outcome::Write(change) = &one.outcome else { return false };
        let Write { target, aim, .. } = &change.write;
        let may_be_repaired = |failure: &Failure| failure.is_of_fields() && !change.suspects.is_empty();
        let is_refused = history.refusal(target, aim).is_some_and(|it| it.needs_a_person() && !may_be_repaired(it));
        !history.has_no_effect(target, aim) && (!is_refused || one.child.on_immutable != OnImmutable::Fail)
    };
    let mut read = comparison.objects.iter().filter(|compared| program.parent.rests_on.contains(&compared.child.id));
    read.any(|one| one.is_missing() || is_changing(one))
}

/// Deletes the parent if its `deleteWhen` is true.
pub fn expiry(templates: &Templates<'_, '_>) -> Result<Option<Removal>, Fault> {
    let (observer, subject) = (templates.observer, templates.observer.subject);
    match subject.program.parent.delete_when.as_ref().map(|expr| expr.test(&templates.scope())) {
        Some(Ok(true)) => {
            let target = Target { identity: subject.setup.deletes_parents_as, ..subject.parent_target() };
            let method = Method::Delete(Deletion::of(&subject.parent, Propagation::Background));
            Ok(Some(Removal::new(target, method, RemovalReason::ParentExpired, observer.evidence()?)))
        }
        Some(Err(fault)) if !fault.is_missing() => Err(fault),
        _ => Ok(None),
    }
}

/// Notes that `beforeDelete` is done. Its entries may read children that are about to go, so they are not asked again,
/// and every later removal rests on this one.
pub fn end_of_before_delete(
    observer: &Observer<'_>,
    comparison: &Comparison<'_>,
    memory: &Memory,
) -> Result<Option<Removal>, Fault> {
    let subject = observer.subject;
    for compared in &comparison.objects {
        if let Some((Intent::Want(wanted), live)) = compared.item.map(|item| &item.intent).zip(compared.live.as_ref()) {
            observer.rely_on(&wanted.kind, &wanted.object, Identity::Definition, Some(live));
        }
    }
    let (evidence, mut done) = (observer.evidence()?, memory.clone());
    done.before_delete_done = true;
    let method = marks::on_parent(subject, memory, &done, false).map(Method::Unblock);
    Ok(method
        .map(|method| Removal::new(subject.parent_target(), method, RemovalReason::BeforeDeleteFinished, evidence)))
}
