//! Whether a child that exists is ready, and what it says if not.

use super::outcome::{Readiness, of_fault};
use crate::{
    model::{Kind, Object, ObjectRef, kstatus::State, readiness},
    plan::desire::{Item, Templates},
    program::Child,
};

/// With the cause that the child itself gives.
pub fn judge(
    templates: &Templates<'_, '_>,
    child: &Child,
    item: &Item<'_>,
    (kind, object): (&Kind, &ObjectRef),
    live: &Object,
) -> (Readiness, Option<String>) {
    let subject = templates.observer.subject;
    // The parent's readiness is what is being worked out.
    let (is_parent, is_near_secret) = (object == subject.reference, subject.program.secrecy.is_needed());
    let cause = || (!is_parent).then(|| Some(readiness::complaint(kind, live)?.text(is_near_secret))).flatten();
    let ready = || (Readiness::Ready(String::new()), None);
    if let Some(ready_when) = &child.ready_when {
        let readiness = match ready_when.test(&item.scope(&templates.scope()).with("self", templates.show(live))) {
            Ok(true) => return ready(),
            Ok(false) => Readiness::NotReady("`readyWhen` is false".into()),
            Err(fault) if fault.is_missing() => Readiness::NotReady(format!("`readyWhen`: {fault}")),
            Err(fault) => {
                Readiness::Unknown { message: format!("`readyWhen`: {fault}"), problem: of_fault(child, &fault) }
            }
        };
        return (readiness, cause());
    }
    if is_parent {
        return ready();
    }
    let verdict = readiness::judge(kind, live, templates.run.now);
    verdict.until.inspect(|moment| templates.run.wake_at(*moment));
    match verdict.status {
        State::Current => ready(),
        State::Failed => (Readiness::Failed(cause().unwrap_or_else(|| verdict.text(is_near_secret))), None),
        _ => (Readiness::NotReady(verdict.text(is_near_secret)), cause()),
    }
}
