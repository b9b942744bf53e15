use super::outcome::{Readiness, of_fault};
use crate::{
    model::{Object, ObjectRef, condition, kstatus},
    plan::desire::{Item, Templates},
    program::Child,
    template,
};

pub fn judge(
    templates: &Templates<'_, '_>,
    child: &Child,
    item: &Item<'_>,
    object: &ObjectRef,
    live: &Object,
) -> Readiness {
    if let Some(ready_when) = &child.ready_when {
        return match ready_when.test(&item.scope(&templates.scope()).with("self", template::from_object(live))) {
            Ok(true) => Readiness::Ready(String::new()),
            Ok(false) => Readiness::NotReady("`readyWhen` is false".into()),
            Err(fault) if fault.is_missing() => Readiness::NotReady(format!("`readyWhen`: {fault}")),
            Err(fault) => {
                Readiness::Unknown { message: format!("`readyWhen`: {fault}"), problem: of_fault(child, &fault) }
            }
        };
    }
    // The parent's readiness is what is being worked out.
    if object == templates.observer.subject.reference {
        return Readiness::Ready(String::new());
    }
    let verdict = kstatus::judge_ignoring_deletion(live, templates.run.now);
    verdict.until.inspect(|moment| templates.run.wake_at(*moment));
    let is_running =
        object.kind.is("batch", "Job") && condition(live, "Complete").is_none_or(|found| found["status"] != "True");
    match verdict.status {
        kstatus::State::Current if is_running => Readiness::NotReady("not complete".into()),
        kstatus::State::Current => Readiness::Ready(String::new()),
        kstatus::State::Failed => Readiness::Failed(verdict.message),
        _ => Readiness::NotReady(verdict.message),
    }
}
