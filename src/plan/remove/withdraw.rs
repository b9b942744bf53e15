//! Takes off the patches that are no longer wanted, and gives back what they overwrote.

use serde_json::{Value, json};

use super::{
    awaited::Awaited,
    removal::{Method, RemovalReason},
    remover::{Remover, Why},
};
use crate::{
    definition::Ownership,
    model::{Detail, FieldPath},
    plan::{
        compare::{Applied, derived},
        desire::{Intent, Unwanted},
        fields,
        history::History,
        stored::undo::{self, Knows},
        write::{Op, Target, Write},
    },
    template::merge_json,
};

/// In place of a patch's hash, once the earlier values are back and only their ownership remains.
const GIVEN_BACK: &str = "given-back";

pub fn withdraw(remover: &mut Remover<'_, '_>, awaited: &Awaited<'_>, history: &History) {
    let subject = remover.templates.observer.subject;
    for applied in remover.comparison.patches.iter().filter(|applied| !applied.is_orphan()) {
        let reason =
            if subject.parent.is_terminating() { Some(RemovalReason::ParentDeleted) } else { reason(remover, applied) };
        let Some(reason) = reason else { continue };
        let target = applied.target(subject);
        if let Some(missing) = applied.child.and_then(|child| awaited.by_entry(child, &target.object)) {
            remover.keep(&target.object, Why::Awaits(missing.to_string()));
        } else {
            let (target, op) = next_step(applied, target, history);
            remover.propose(target, Method::Withdraw(op), reason);
        }
    }
}

fn reason(remover: &Remover<'_, '_>, applied: &Applied<'_>) -> Option<RemovalReason> {
    let (desire, object) = (remover.desire, applied.live.reference());
    let Some(child) = applied.child else {
        // An entry that was renamed, and does not render yet, may still want these fields.
        let mut patches = desire.entries.iter().filter(|entry| entry.child.ownership == Ownership::Patch);
        let may_want = patches.any(|entry| {
            let is_unknown =
                |intent: &Intent<'_>| matches!(intent, Intent::Unknown { object: Some(its), .. } if *its == object);
            entry.child.kind.id == object.kind
                && (entry.is_vague() || entry.items().iter().any(|item| is_unknown(&item.intent)))
        });
        return (!may_want).then_some(RemovalReason::NoLongerPatched(None));
    };
    let id = child.id.clone();
    let only_intent = desire.entry(&id).filter(|_| child.for_each.is_none()).and_then(|entry| entry.items().first());
    (!applied.is_named).then(|| match only_intent.map(|item| &item.intent) {
        Some(Intent::Unwanted(Unwanted::When)) => RemovalReason::WhenIsFalse(id),
        Some(Intent::Unwanted(Unwanted::DeleteWhen)) => RemovalReason::DeleteWhenIsTrue(id),
        _ => RemovalReason::NoLongerPatched(Some(id)),
    })
}

/// An apply of the earlier values drops what the patch added, but leaves those values in the patch's ownership. So a
/// second write gives them back to their earlier owners.
fn next_step(applied: &Applied<'_>, target: Target, history: &History) -> (Target, Op) {
    let (live, manager, records) = (&applied.live, &applied.manager, undo::records(&applied.manager));
    let mut body = fields::skeleton(&applied.kind, &target.object);
    let mut paths = fields::withdrawn_by(live, manager, &body);
    paths.retain(|path| !records.contains(path));
    applied.undo.owed(live, manager).into_iter().for_each(|owed| merge_json(&mut body, owed));
    if !applied.kind.custom {
        let dropped = fields::withdrawn_by(live, manager, &body);
        derived::clear_service_account(&mut body, live, &dropped);
    }
    if body != fields::skeleton(&applied.kind, &target.object) {
        records[0].set(&mut body, GIVEN_BACK.into());
        applied.undo.clone().write_into(&mut body, manager);
    }
    if let Some(stale) =
        derived::stale_rolling_update(&body, live, manager).filter(|_| applied.undo.knows != Knows::Nothing)
    {
        return (
            target,
            Op::amend(live, json!({"managedFields": fields::merge_entries(live, manager, "Apply", |_| false, stale)})),
        );
    }
    let apply = Write::new(Target { paths, ..target.clone() }, Op::apply(body, live));
    let is_refused =
        history.refusal(&apply.target, &apply.aim).is_some_and(|failure| matches!(failure.detail, Detail::Fields(_)));
    let is_given_back = records[0].get(live).is_some_and(|hash| hash == GIVEN_BACK);
    let values_stay = match applied.undo.knows {
        Knows::All => false,
        // The object may not be valid without a field whose earlier value is unknown.
        Knows::Some => is_refused,
        Knows::Nothing => true,
    };
    if !is_given_back && !values_stay {
        return (apply.target, apply.op);
    }
    let mut patch = json!({"metadata": {"managedFields": applied.undo.give_up(live, manager, &Value::Null), "resourceVersion": live.resource_version()}});
    records.iter().filter(|path| path.get(live).is_some()).for_each(|path| path.set(&mut patch, Value::Null));
    (Target { paths: vec![FieldPath::keys(&["metadata", "managedFields"])], ..target }, Op::Amend(patch))
}
