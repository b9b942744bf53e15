//! An object that the parent is to own: create it, adopt it, correct it, or leave it alone.

use serde_json::{Map, Value, json};

use super::{
    outcome::{Change, Compared, Outcome, of_fault},
    update::{self, Writer},
};
use crate::{
    definition::{OnImmutable, Ownership},
    model::{Digest, FieldPath, Object, items, names},
    plan::{
        desire::{Templates, Wanted},
        fields::{self, Owners},
        observe::Holder,
        problem::{Problem, Reason},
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
    has_run: bool,
    compared: &mut Compared<'_>,
    upkeep: &mut Vec<Write>,
) -> Result<Outcome, Problem> {
    let (subject, child, object) = (templates.observer.subject, compared.child, &wanted.object);
    if object == subject.reference {
        return Err(left_alone(wanted, "is the parent itself (`ownership: Patch` can change it)"));
    }
    let found =
        templates.children.occupant(&wanted.kind, object, child.adopt).map_err(|fault| of_fault(child, &fault))?;
    let Some(live) = found else {
        return Ok(if has_run {
            Outcome::InSync
        } else {
            Outcome::Write(Box::new(creation(subject, child, wanted).into()))
        });
    };
    let holder = templates.children.holder(&wanted.kind, object, &live);
    match &holder {
        Holder::ThisParent(marker) => {
            check_deletion(subject, child, wanted, marker.as_ref(), &live)?;
            compared.live = Some(live.clone());
        }
        Holder::Predecessor => {
            let message = format!("{object} belongs to an earlier parent of this name, and is about to be collected");
            return Err(Problem::waiting(message));
        }
        Holder::AnotherParent(marker) => check_adoption(templates, child, wanted, Some(marker), &live, upkeep)?,
        Holder::Nobody => check_adoption(templates, child, wanted, None, &live, upkeep)?,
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

fn left_alone(wanted: &Wanted<'_>, why: &str) -> Problem {
    Problem::stalled(Reason::NotOwned, format!("{} {why}, and is left alone", wanted.object))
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
    if is_current || !child.before_delete { Ok(()) } else { Err(left_alone(wanted, why)) }
}

/// Whether an object that is not this parent's may become so.
fn check_adoption(
    templates: &Templates<'_, '_>,
    child: &Child,
    wanted: &Wanted<'_>,
    marker: Option<&Marker>,
    live: &Object,
    upkeep: &mut Vec<Write>,
) -> Result<(), Problem> {
    let (observer, subject, object) = (templates.observer, templates.observer.subject, &wanted.object);
    // An input that cannot be read may be this very object.
    if let Some(fault) = child.adopt.then(|| templates.read_inputs(Some(&object.kind))).flatten() {
        return Err(of_fault(child, &fault));
    }
    let is_input = observer.is_named_input(object) || observer.is_listed_input(live);
    let is_gone = |marker: &Marker| {
        marker.parent.kind == subject.reference.kind
            && observer.is_certain(&subject.kind.name(), &marker.parent, |found| found.is_none())
    };
    if let Some(marker) = marker
        && observer.is_in_use(&names::Slug::new(&marker.definition))
        && !(child.adopt && is_gone(marker))
    {
        let as_owner = live.controller().is_some() && subject.can_own(object);
        let claim = claim::make(subject, live, as_owner).filter(|_| child.adopt && !is_input && !live.is_terminating());
        upkeep.extend(claim.map(|op| subject.write_child(&wanted.kind, live, op).in_lane(Lane::Upkeep)));
        let why = format!("belongs to {} under the definition {}", marker.parent, marker.definition);
        return Err(left_alone(wanted, &why));
    }
    match templates.children.other_controller(live) {
        Some(owner) => {
            let [kind, name] = ["kind", "name"].map(|key| owner[key].as_str().unwrap_or("?"));
            Err(left_alone(wanted, &format!("is controlled by {kind} {name}")))
        }
        None if child.adopt && is_input => Err(left_alone(wanted, "is one of the definition's inputs")),
        None if child.adopt => Ok(()),
        None => Err(left_alone(wanted, "was not made by this parent (`adopt: true` would take it over)")),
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
    let claim = |absorbed: &dyn Fn(&Value) -> bool, extra| {
        let amend =
            Op::amend(live, json!({"managedFields": fields::merge_entries(live, manager, "Apply", absorbed, extra)}));
        Ok(Outcome::Write(Box::new(subject.write_child(&wanted.kind, live, amend).into())))
    };
    // An entry that was a `Patch` takes its fields along.
    let as_patch = || subject.program.slug.patch_manager(subject.reference, &child.id);
    let is_adopting = !matches!(holder, Holder::ThisParent(_));
    if is_adopting && fields::entries(live).iter().any(|entry| fields::is_apply_of(entry, &as_patch())) {
        return claim(&|entry| fields::is_apply_of(entry, &as_patch()), json!({}));
    }
    let change = if is_full {
        let writer = Writer { manager, hash_annotation: names::HASH, is_patch: false };
        let (change, desired) = update::change(templates.observer, wanted, live, &writer);
        compared.desired = Some(desired);
        change?
    } else {
        let (change, desired) = relabel(subject, wanted, live, is_adopting.then(as_patch));
        compared.desired = Some(desired.into());
        change
    };
    // What an earlier tool owns would stay for ever once the template drops it.
    let is_earlier_tool = |entry: &Value| {
        let name = fields::manager(entry);
        let is_tool = matches!(name, "helm" | fields::UNKNOWN_MANAGER)
            || name.starts_with("kubectl") && name != "kubectl-rollout";
        let is_released = matches!(holder, Holder::AnotherParent(marker)
            if name != manager && name == names::Slug::new(&marker.definition).manager());
        is_adopting && entry["subresource"].is_null() && (is_tool && is_full || is_released)
    };
    let rolling_update = change.as_ref().filter(|_| is_full).and_then(|_| stale_rolling_update(wanted, live, manager));
    if rolling_update.is_some() || fields::entries(live).iter().any(is_earlier_tool) {
        return claim(&is_earlier_tool, rolling_update.unwrap_or_else(|| json!({})));
    }
    Ok(change.map_or(Outcome::InSync, |mut change| {
        // The reference may be missing because the parent is being deleted with `--cascade=orphan`.
        let uid = subject.parent.uid();
        change.write.needs_fresh_parent |= wanted.body.has_owner(uid) && !live.has_owner(uid);
        Outcome::Write(Box::new(change))
    }))
}

/// A child that is never changed still gets the engine's metadata. `former_patch` is a manager whose records go.
fn relabel(
    subject: &Subject<'_>,
    wanted: &Wanted<'_>,
    live: &Object,
    former_patch: Option<String>,
) -> (Option<Change>, Value) {
    let before = fields::as_applied(&wanted.kind, live, &subject.manager);
    let mut body = before.clone();
    FieldPath::remove_all(former_patch.iter().flat_map(|manager| undo::records(manager)).collect(), &mut body);
    update::copy_stamp(&wanted.body, &mut body);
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

/// The server defaults `rollingUpdate`, and refuses it beside any other strategy. Owning it lets an apply remove it.
fn stale_rolling_update(wanted: &Wanted<'_>, live: &Object, manager: &str) -> Option<Value> {
    ["strategy", "updateStrategy"].into_iter().filter(|_| wanted.kind.id.group == "apps").find_map(|key| {
        let block = live["spec"][key]["rollingUpdate"].as_object()?;
        let owners = Owners::of_apply(live, manager).field("spec").field(key).field("rollingUpdate");
        let leaves_it = wanted.body["spec"][key]["type"].as_str().is_some_and(|name| name != "RollingUpdate");
        let fields: Map<_, _> = block.keys().map(|field| (format!("f:{field}"), json!({}))).collect();
        (leaves_it && !owners.is_ours()).then(|| json!({"f:spec": {format!("f:{key}"): {"f:rollingUpdate": fields}}}))
    })
}
