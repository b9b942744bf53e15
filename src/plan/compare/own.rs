//! An object that the parent is to own: create it, adopt it, correct it, or leave it alone.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    derived,
    outcome::{Change, Compared, Outcome, of_fault},
    predecessor, renamed, retained,
    update::{self, Writer},
};
use crate::{
    definition::{OnImmutable, Ownership},
    model::{Digest, FieldPath, Kind, Object, ObjectRef, items, names},
    plan::{
        desire::{Templates, Wanted},
        fields,
        observe::Holder,
        problem::{Class, Problem, Reason},
        retired,
        stored::{claim, marker::Marker, undo},
        subject::Subject,
        write::{Lane, Op, Write},
    },
    program::Child,
};

/// Fills in the live and the desired object. A claim on another parent's child goes to `upkeep`.
pub fn compare(
    templates: &Templates<'_, '_>,
    wanted: &Wanted<'_>,
    compared: &mut Compared<'_>,
    upkeep: &mut Vec<Write>,
) -> Result<Outcome, Problem> {
    let (subject, child, object) = (templates.observer.subject, compared.child, &wanted.object);
    if object == subject.reference {
        return Err(left_alone(object, "is the parent itself (`ownership: Patch` can change it)"));
    }
    let found = templates.children.occupant_for(child, &wanted.kind, object);
    let Some(live) = found.map_err(|fault| of_fault(child, &fault))? else {
        if wanted.has_blank && !compared.has_run {
            let why = "`bcrypt` runs only while half of the parent's steps are left";
            return Err(Problem::waiting(format!("{object} is not made yet, since {why}")));
        }
        return Ok(if compared.has_run {
            Outcome::InSync
        } else {
            Outcome::Write(Box::new(creation(subject, child, wanted).into()))
        });
    };
    let holder = templates.children.holder(&wanted.kind, object, &live);
    let mut check_stranger = |marker| {
        // An object that is being deleted makes way by itself.
        check_adoption(templates, child, &wanted.kind, marker, &live, upkeep)
            .map_err(|problem| passing_if(live.is_terminating(), problem))
    };
    match &holder {
        Holder::ThisParent(marker) => {
            check_deletion(subject, child, wanted, marker.as_ref(), &live)?;
            compared.live = Some(live.clone());
        }
        Holder::EarlierParent => {
            let message = format!("{object} belongs to an earlier parent of this name, and is about to be collected");
            return Err(Problem::waiting(message));
        }
        Holder::AnotherParent(marker) => check_stranger(Some(marker))?,
        Holder::Nobody => check_stranger(None)?,
    }
    if live.is_terminating() {
        let is_over = child.ownership == Ownership::Once && compared.live.is_some();
        let waiting = || Problem::waiting(format!("{object} is being deleted, and is made again once it is gone"));
        return if is_over { Ok(Outcome::InSync) } else { Err(waiting()) };
    }
    let outcome = correct(templates, wanted, &holder, &live, compared)?;
    if child.on_immutable != OnImmutable::Fail && matches!(outcome, Outcome::Write(_)) {
        // It may come to be replaced, which an input never is.
        templates.read_inputs(Some(&object.kind));
    }
    Ok(outcome)
}

fn left_alone(object: &ObjectRef, why: &str) -> Problem {
    Problem::stalled(Reason::NotOwned, format!("{object} {why}, and is left alone"))
}

fn passing_if(passes: bool, problem: Problem) -> Problem {
    if passes { Problem { class: Class::Blocked, ..problem } } else { problem }
}

/// A `beforeDelete` child counts only for the deletion that it was made for.
fn check_deletion(
    subject: &Subject<'_>,
    child: &Child,
    wanted: &Wanted<'_>,
    marker: Option<&Marker>,
    live: &Object,
) -> Result<(), Problem> {
    let parent = &subject.parent;
    let is_current = match marker.and_then(|marker| marker.deletion.as_deref()) {
        Some(uid) => uid == parent.uid(),
        // Stored format 1 has no uid. Timestamps in RFC 3339 sort as text.
        None => Some(live.created()) >= parent["metadata"]["deletionTimestamp"].as_str(),
    };
    let why = "was not made for this deletion (delete it, or put `parent.metadata.uid` in its name)";
    let stale = || passing_if(live.is_terminating(), left_alone(&wanted.object, why));
    if is_current || !child.before_delete { Ok(()) } else { Err(stale()) }
}

/// An entry that does not render yet may only be waiting for a sibling that is itself still to be handed over.
pub fn claim_unrendered(
    templates: &Templates<'_, '_>,
    child: &Child,
    kind: &Arc<Kind>,
    object: &ObjectRef,
) -> Vec<Write> {
    let mut claims = vec![];
    if (child.adopt || templates.children.is_siblings(kind, object))
        && let Ok(Some(live)) = templates.children.occupant(kind, object, false)
        && let Holder::AnotherParent(marker) = templates.children.holder(kind, object, &live)
    {
        // The entry's own fault is the one to report.
        drop(check_adoption(templates, child, kind, Some(&marker), &live, &mut claims));
    }
    claims
}

/// Whether an object that is not this parent's may become so.
fn check_adoption(
    templates: &Templates<'_, '_>,
    child: &Child,
    kind: &Arc<Kind>,
    marker: Option<&Marker>,
    live: &Object,
    upkeep: &mut Vec<Write>,
) -> Result<(), Problem> {
    let (observer, subject, object) = (templates.observer, templates.observer.subject, &live.reference());
    // The entry may have moved here from another definition of the same parent, which has let go or is still to.
    let is_siblings = marker.is_some_and(|marker| marker.parent == *subject.reference);
    let adopts = child.adopt
        || marker.is_none() && predecessor::maker(subject, live).is_some()
        || (marker.is_none() || is_siblings) && claim::is_moving_to(subject, live);
    // An input that cannot be read may be this very object.
    if let Some(fault) = (adopts || is_siblings).then(|| templates.read_inputs(Some(&object.kind))).flatten() {
        return Err(of_fault(child, &fault));
    }
    let is_input = observer.is_named_input(object) || observer.is_listed_input(live);
    let is_holder = |marker: &Marker, exists: bool| {
        let is_of_our_kind = marker.parent.kind == subject.reference.kind;
        let kind = if is_of_our_kind { subject.kind.name() } else { marker.parent.kind.preferred() };
        observer.is_certain(&kind, &marker.parent, |found| found.is_some() == exists)
    };
    let is_gone = |marker: &Marker| marker.is_from_before_a_change_of_parent(subject) || is_holder(marker, false);
    if let Some(marker) = marker
        && observer.is_in_use(&names::Slug::new(&marker.definition))
        && !(child.adopt && is_gone(marker))
    {
        // The reference keeps the object beyond its holder, so it is only for one whose end can be seen.
        let as_owner = child.adopt && live.controller().is_some() && subject.can_own(object) && is_holder(marker, true);
        let claim = claim::make(subject, live, as_owner, !child.adopt);
        let claim = claim.filter(|_| (child.adopt || is_siblings) && !is_input && !live.is_terminating());
        upkeep.extend(claim.map(|op| subject.write_child(kind, live, op).in_lane(Lane::Upkeep)));
        let why = format!("belongs to {} under the definition {}", marker.parent, marker.definition);
        // It comes to this parent once its holder lets go, or it goes the way of a holder that is gone.
        let is_collected =
            || live.controller().is_some() && marker.parent.kind == subject.reference.kind && is_gone(marker);
        return Err(passing_if(child.adopt && !is_input || is_collected(), left_alone(object, &why)));
    }
    match templates.children.other_controller(live) {
        Some(owner) => {
            let [kind, name] = ["kind", "name"].map(|key| owner[key].as_str().unwrap_or("?"));
            Err(left_alone(object, &format!("is controlled by {kind} {name}")))
        }
        None if adopts && is_input => Err(left_alone(object, "is one of the definition's inputs")),
        None if adopts && subject.parent.has_owner(live.uid()) => Err(left_alone(object, "owns the parent")),
        None if adopts => Ok(()),
        None if let Some(Marker { definition, .. }) = marker.filter(|_| is_siblings) => {
            let advice = format!("`previousNames: [{definition}]` or `adopt: true` would take it over");
            Err(left_alone(object, &format!("was made by the removed definition {definition} ({advice})")))
        }
        None => Err(left_alone(object, "was not made by this parent (`adopt: true` would take it over)")),
    }
}

pub fn creation(subject: &Subject<'_>, child: &Child, wanted: &Wanted<'_>) -> Write {
    let mut body = wanted.body.to_value();
    match child.ownership {
        Ownership::Full => body["metadata"]["annotations"][names::HASH] = wanted.hash.text().into(),
        Ownership::Once => {
            FieldPath::keys(&["metadata", "finalizers"]).join(usize::MAX).set(&mut body, names::ONCE_FINALIZER.into())
        }
        Ownership::CreateOnly | Ownership::Patch => {}
    }
    let write = Write::new(subject.child_target(&wanted.kind, &wanted.object, None), Op::create(body));
    // A `Once` child may be missing because it has run already, which only the current parent can tell.
    write.aiming_at(wanted.digest, vec![], &()).with_fresh_parent(child.ownership == Ownership::Once)
}

/// The next write for an existing child, if it needs one.
fn correct(
    templates: &Templates<'_, '_>,
    wanted: &Wanted<'_>,
    holder: &Holder,
    live: &Object,
    compared: &mut Compared<'_>,
) -> Result<Outcome, Problem> {
    let (subject, child) = (templates.observer.subject, compared.child);
    let (is_full, manager) = (child.ownership == Ownership::Full, subject.manager.as_str());
    // It does not wait for a change of the template, since anyone's next write would erase the proof of the marker.
    if retired::is_stale(&wanted.kind, live, false) {
        let write = retired::migration(subject.child_target(&wanted.kind, &wanted.object, Some(live)), live);
        return Ok(Outcome::Write(Box::new(write.into())));
    }
    let claim = |absorbed: &dyn Fn(&Value) -> bool, extra| {
        let amend =
            Op::amend(live, json!({"managedFields": fields::merge_entries(live, manager, "Apply", absorbed, extra)}));
        Ok(Outcome::Write(Box::new(subject.write_child(&wanted.kind, live, amend).into())))
    };
    let as_patch = || subject.program.slug.patch_manager(subject.reference, &child.id);
    let (is_adopting, repairer) = (!matches!(holder, Holder::ThisParent(_)), names::repair_manager(manager));
    // The fields of the definition that it comes from are taken along, and so are this entry's own as a `Patch`, and
    // those of a repair.
    let is_former = |entry: &Value| {
        let is_holders = matches!(holder, Holder::AnotherParent(marker)
            if fields::manager(entry) == names::Slug::new(&marker.definition).manager());
        is_holders && fields::manager(entry) != manager && entry["subresource"].is_null()
            || is_adopting && fields::is_apply_of(entry, &as_patch())
            // Before the first apply it may hold the marker, which would prove too early that the child is ours.
            || fields::manager(entry) == repairer && (!is_adopting || entry["subresource"].is_null())
    };
    if fields::entries(live).iter().any(is_former) {
        return claim(&is_former, json!({}));
    }
    if !is_adopting && let Some(change) = predecessor::unmark_child(subject, wanted, live, is_full) {
        return Ok(Outcome::Write(Box::new(change)));
    }
    if is_full
        && let Holder::ThisParent(Some(marker)) = holder
        && let Some(write) = renamed::restamp(subject, wanted, live, &marker.child, templates.run)
    {
        return Ok(Outcome::Write(Box::new(write.into())));
    }
    let change = if is_full {
        let writer = Writer { manager, hash_annotation: names::HASH, is_patch: false };
        let (change, desired) = update::change(templates, compared.child, wanted, live, &writer);
        compared.desired = Some(desired);
        let mut change = change?;
        if let Some(change) = change.as_mut().filter(|_| !is_adopting) {
            retained::follow_through(change, wanted, live, templates.run);
        }
        change
    } else {
        let is_handed_over = is_adopting && claim::is_claimed_by(subject, live);
        let holds = is_handed_over && child.ownership == Ownership::Once && !compared.has_run;
        let (change, desired) = relabel(subject, wanted, live, is_adopting.then(as_patch), holds);
        compared.desired = Some(desired.into());
        change
    };
    // What an earlier tool owns would stay for ever once the template drops it.
    let maker = predecessor::maker(subject, live);
    let is_earlier_tool = |entry: &Value| {
        let name = fields::manager(entry);
        let is_by_hand = matches!(name, "helm" | fields::UNKNOWN_MANAGER)
            || name.starts_with("kubectl") && name != "kubectl-rollout";
        // kro and Kyverno made the object themselves, so what kubectl set is someone's addition and stays.
        let is_tool = match maker {
            Some(tool) => name != manager && predecessor::is_entry_of(tool, entry) || is_by_hand && child.adopt,
            None => is_by_hand,
        };
        is_adopting && is_full && is_tool && entry["subresource"].is_null()
    };
    let is_changing = is_full && change.is_some();
    let rolling_update = is_changing.then(|| derived::stale_rolling_update(&wanted.body, live, manager)).flatten();
    if rolling_update.is_some() || fields::entries(live).iter().any(is_earlier_tool) {
        return claim(&is_earlier_tool, rolling_update.unwrap_or_else(|| json!({})));
    }
    let Some(mut change) = change else { return Ok(Outcome::InSync) };
    // The reference may be missing because the parent is being deleted with `--cascade=orphan`.
    let uid = subject.parent.uid();
    change.write.needs_fresh_parent |= wanted.body.has_owner(uid) && !live.has_owner(uid);
    if is_adopting {
        change.beforehand.extend(predecessor::annotate_quietly(
            subject,
            &change.write.target,
            live,
            change.write.op.body(),
        ));
    }
    Ok(Outcome::Write(Box::new(change)))
}

/// A child that is never changed still gets the engine's metadata. `former_patch` is a manager whose records go.
/// With `holds` it also gets the finalizer of a `Once` child whose outcome is still to come.
fn relabel(
    subject: &Subject<'_>,
    wanted: &Wanted<'_>,
    live: &Object,
    former_patch: Option<String>,
    holds: bool,
) -> (Option<Change>, Value) {
    let before = fields::as_applied(&wanted.kind, live, &subject.manager);
    let mut body = before.clone();
    FieldPath::remove_all(former_patch.iter().flat_map(|manager| undo::records(manager)).collect(), &mut body);
    update::copy_stamp(&wanted.body, &mut body);
    if holds {
        renamed::hold_once(live, &mut body);
    }
    // An adopted child may hold the reference of the definition that it came from.
    let uid = subject.parent.uid();
    let others = items(&before["metadata"]["ownerReferences"])
        .iter()
        .filter(|one| one["controller"] != true && one["uid"] != uid);
    let owners: Vec<_> = others.chain(wanted.body.owners().iter().filter(|one| one["uid"] == uid)).cloned().collect();
    let path = FieldPath::keys(&["metadata", "ownerReferences"]);
    if owners.is_empty() {
        _ = path.remove(&mut body)
    } else {
        path.set(&mut body, owners.into())
    }

    let keys = ["labels", "annotations", "ownerReferences"].into_iter();
    let differing = keys.filter(|key| before["metadata"][key] != body["metadata"][key]);
    let paths: Vec<_> = differing.map(|key| FieldPath::keys(&["metadata", key])).collect();
    let write = (!paths.is_empty()).then(|| {
        let write = subject.write_child(&wanted.kind, live, Op::apply(body.clone(), live));
        let write = write.aiming_at(Digest::of(&wanted.object), paths, &before["metadata"]);
        write.against(Some(vec![])).with_fresh_parent(true)
    });
    (write.map(Change::from), body)
}
