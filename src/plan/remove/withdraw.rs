//! Takes off the patches that are no longer wanted, and gives back what they overwrote.

use std::{cell::LazyCell, collections::HashMap};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    awaited::Awaited,
    moving::Takers,
    removal::{Method, RemovalReason},
    remover::{Remover, Why},
};
use crate::{
    definition::Ownership,
    model::{Detail, FieldPath, ObjectRef},
    plan::{
        compare::{Applied, Compared, Comparison, Outcome, derived, emptied},
        desire::{Intent, Item, Unwanted},
        fields,
        history::History,
        stored::{
            status_undo::{Patched, StatusUndo},
            undo::{self, Knows, Undo},
        },
        write::{Op, Target, Write},
    },
    program::Child,
    template::merge_json,
};

/// In place of a patch's hash, once the earlier values are back and only their ownership remains.
const GIVEN_BACK: &str = "given-back";

pub fn withdraw(remover: &mut Remover<'_, '_>, awaited: &Awaited<'_>, history: &History) {
    let subject = remover.templates.observer.subject;
    let comparison = remover.comparison;
    let unwritten = LazyCell::new(|| unwritten(comparison));
    let mut takers = Takers::new(remover.templates);
    for applied in remover.comparison.patches.iter().filter(|applied| !applied.is_orphan()) {
        let target = applied.target(subject);
        match fate(remover, awaited, applied, |object| unwritten.get(object).copied()) {
            Ok(Some(RemovalReason::NoLongerPatched(None))) if let Some(definition) = takers.of_patch(applied) => {
                remover.keep(&target.object, Why::MovesTo(definition))
            }
            Ok(Some(reason)) => {
                let of_status = status_step(applied, &target, history, remover.templates.run.now);
                let (target, op) = of_status.unwrap_or_else(|| next_step(applied, target, history));
                remover.propose(target, Method::Withdraw(op), reason);
            }
            Ok(None) => {}
            Err(why) => remover.keep(&target.object, why),
        }
    }
}

/// No reason if the patch is still wanted. The error says why one that is not stays all the same.
fn fate<'a>(
    remover: &Remover<'a, '_>,
    awaited: &Awaited<'_>,
    applied: &Applied<'_>,
    heir: impl Fn(&ObjectRef) -> Option<&'a Child>,
) -> Result<Option<RemovalReason>, Why> {
    let object = applied.live.reference();
    let reason = match applied.child {
        _ if remover.templates.observer.subject.parent.is_terminating() => RemovalReason::ParentDeleted,
        // The patch may be another entry's own, under a new id.
        None => {
            match heir(&object)
                .or_else(|| remover.desire.vague_entries().find(|child| child.kinds.contains(&object.kind)))
            {
                Some(child) => return Err(Why::PassesTo(child.id.clone())),
                None => RemovalReason::NoLongerPatched(None),
            }
        }
        Some(_) if applied.is_named => return Ok(None),
        Some(child) => {
            let (id, entry) = (child.id.clone(), remover.desire.entry(&child.id).filter(|_| child.for_each.is_none()));
            match entry.and_then(|entry| entry.items().first()).map(|item| &item.intent) {
                Some(Intent::Unwanted(Unwanted::When)) => RemovalReason::WhenIsFalse(id),
                Some(Intent::Unwanted(Unwanted::DeleteWhen)) => RemovalReason::DeleteWhenIsTrue(id),
                _ => RemovalReason::NoLongerPatched(Some(id)),
            }
        }
    };
    applied.child.and_then(|child| awaited.by_entry(child, &object)).map_or(Ok(Some(reason)), Err)
}

/// For each object, the first entry that names it and does not hold its fields yet. One that never changes an object
/// never will.
fn unwritten<'a>(comparison: &Comparison<'a>) -> HashMap<&'a ObjectRef, &'a Child> {
    let has_written = |one: &Compared<'_>| {
        matches!(one.outcome, Outcome::InSync)
            && matches!(one.child.ownership, Ownership::Full | Ownership::Patch)
            && one.item.and_then(Item::skipped).is_none()
    };
    let unwritten = comparison.objects.iter().rev().filter(|one| !has_written(one));
    unwritten.filter_map(|one| Some((one.object()?, one.child))).collect()
}

/// The status goes first, while the record is still there: its earlier values, and then their ownership.
fn status_step(applied: &Applied<'_>, target: &Target, history: &History, now: Timestamp) -> Option<(Target, Op)> {
    let (live, record) = (&applied.live.open(), &applied.undo.status);
    let patched = Patched::new(&applied.kind, live, &applied.manager);
    let restore = (!record.is_empty()).then(|| {
        let (neighbours, mut draft) = (Undo::neighbours(live, &applied.manager), patched.draft());
        let restored = record.restore(|_| true, (&patched, &neighbours), &mut draft, now);
        let paths = restored.into_iter().map(|slot| slot.path()).collect();
        Some(Write::new(Target { paths, ..target.clone() }, patched.write(&draft)?))
    });
    let hand_back = record.hand_back(|_| true, &patched).map(|op| Write::new(target.clone(), op));
    let mut steps = restore.flatten().into_iter().chain(hand_back);
    steps.find(|step| !history.has_no_effect(&step.target, &step.aim)).map(|step| (step.target, step.op))
}

/// An apply of the earlier values drops what the patch added, but leaves those values in the patch's ownership. So a
/// second write gives them back to their earlier owners.
fn next_step(applied: &Applied<'_>, target: Target, history: &History) -> (Target, Op) {
    let (live, manager, records) = (&applied.live.open(), &applied.manager, undo::records(&applied.manager));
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
        applied.undo.clone().with_status(StatusUndo::default()).write_into(&mut body, manager);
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
        let first = emptied::empty_beforehand(&apply).filter(|first| !history.has_no_effect(&first.target, &first.aim));
        return (apply.target, first.map_or(apply.op, |first| first.op));
    }
    let mut patch = json!({"metadata": {"managedFields": applied.undo.give_up(live, manager, &Value::Null), "resourceVersion": live.resource_version()}});
    records.iter().filter(|path| path.get(live).is_some()).for_each(|path| path.set(&mut patch, Value::Null));
    (Target { paths: vec![FieldPath::keys(&["metadata", "managedFields"])], ..target }, Op::Amend(patch))
}
