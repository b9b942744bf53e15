//! Takes off the patches that are no longer wanted, and gives back what they overwrote.

use serde_json::{Value, json};

use super::{
    removal::{Method, RemovalReason},
    remover::Remover,
};
use crate::{
    definition::Ownership,
    model::{Detail, FieldPath},
    plan::{
        compare::Applied,
        desire::{Intent, Unwanted},
        fields,
        history::History,
        stored::undo,
        write::{Op, Target, Write},
    },
    template::merge_json,
};

/// In place of a patch's hash, once the earlier values are back and only their ownership remains.
const GIVEN_BACK: &str = "given-back";

pub fn withdraw(remover: &mut Remover<'_, '_>, history: &History) {
    let subject = remover.templates.observer.subject;
    for applied in remover.comparison.patches.iter().filter(|applied| !applied.is_orphan()) {
        let reason =
            if subject.parent.is_terminating() { Some(RemovalReason::ParentDeleted) } else { reason(remover, applied) };
        if let Some(reason) = reason {
            let (target, op) = next_step(applied, applied.target(subject), history);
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
/// second write gives that up, or the next apply of their real owner would conflict.
fn next_step(applied: &Applied<'_>, target: Target, history: &History) -> (Target, Op) {
    let (live, manager, records) = (&applied.live, &applied.manager, undo::records(&applied.manager));
    let mut body = fields::skeleton(&applied.kind, &target.object);
    let mut paths = fields::withdrawn_by(live, manager, &body);
    paths.retain(|path| !records.contains(path));
    if let Some((undo, owed)) = applied.undo.clone().and_then(|undo| undo.owed(live, manager).map(|owed| (undo, owed)))
    {
        merge_json(&mut body, owed);
        records[0].set(&mut body, GIVEN_BACK.into());
        undo.write_into(&mut body, manager);
    }
    let apply = Write::new(Target { paths, ..target.clone() }, Op::apply(body, live));
    // The object may not be valid without a field whose earlier value is unknown. Then the patch's values stay.
    let is_refused =
        history.refusal(&apply.target, &apply.aim).is_some_and(|failure| matches!(failure.detail, Detail::Fields(_)));
    let is_given_back = records[0].get(live).is_some_and(|hash| hash == GIVEN_BACK);
    if !is_given_back && !is_refused && applied.undo.as_ref().is_none_or(|undo| !undo.too_large) {
        return (apply.target, apply.op);
    }
    let mut patch = json!({"metadata": {"managedFields": fields::drop_entry(live, manager), "resourceVersion": live.resource_version()}});
    records.iter().filter(|path| path.get(live).is_some()).for_each(|path| path.set(&mut patch, Value::Null));
    (Target { paths: vec![FieldPath::keys(&["metadata", "managedFields"])], ..target }, Op::Amend(patch))
}
