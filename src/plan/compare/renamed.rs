//! The writes that file a child or a patch under a new name, and change nothing else about it.
//!
//! A merge patch first gives the fields to the new field manager, and an apply of just those fields then rewrites the
//! engine's records. The state between the two is recognised, so a crash there loses nothing.

use serde_json::{Value, json};

use super::update;
use crate::{
    model::{Digest, FieldPath, Kind, Object, names, record},
    plan::{
        desire::Wanted,
        field_set::{Share, Shares},
        fields::{self, Owners},
        stored::{
            hash::Hash,
            marker::Marker,
            undo::{self, Undo},
        },
        subject::Subject,
        write::{Lane, Op, Target, Write},
    },
    program::PreviousName,
    template::Run,
};

/// The `managedFields` with other names for some managers. `None` if none of those is there.
pub fn with_managers(live: &Object, new_name: impl Fn(&str) -> Option<String>) -> Option<Value> {
    fields::entries(live).iter().find_map(|entry| new_name(fields::manager(entry)))?;
    let (moving, staying): (Vec<_>, Vec<_>) =
        Shares::of(live).0.into_iter().partition(|share| new_name(&share.manager).is_some());
    let mut shares = Shares(staying);
    for share in moving {
        shares.add(Share { manager: new_name(&share.manager)?, ..share });
    }
    Some(shares.into_managed_fields())
}

/// The same for a definition's own manager and that of its repairs.
pub fn with_manager_of(live: &Object, from: &names::Slug, to: &names::Slug) -> Option<Value> {
    let (from, to) = (from.manager(), to.manager());
    let repairer = names::repair_manager(&from);
    with_managers(live, |name| {
        (name == from).then(|| to.clone()).or((name == repairer).then(|| names::repair_manager(&to)))
    })
}

/// A step is the same step however far the object has come, so one that has no effect is not repeated.
pub fn step(target: Target, op: Op, lane: Lane, from: &str) -> Write {
    let version = target.live.as_ref().map(|live| live.resource_version().to_owned());
    let paths = vec![FieldPath::keys(&["metadata"])];
    Write::new(target, op).aiming_at(Digest::of(&from), paths, &version).in_lane(lane)
}

/// The next write for a child of the previous name. It has no marker if someone has removed that.
pub fn child(
    subject: &Subject<'_>,
    previous: &PreviousName,
    target: Target,
    live: &Object,
    marker: Option<Marker>,
    needs_once_finalizer: bool,
) -> Write {
    let program = subject.program;
    if let Some(entries) = with_manager_of(live, &previous.slug, &program.slug) {
        return step(target, Op::amend(live, json!({"managedFields": entries})), Lane::Takeover, &previous.name);
    }
    let mut body = fields::as_applied(&target.kind, live, &subject.manager);
    let metadata = &mut body["metadata"];
    metadata["labels"][names::DEFINITION_LABEL] = program.slug.as_str().into();
    metadata["labels"][names::PARENT_LABEL] = subject.id.as_str().into();
    if let Some(marker) = marker {
        metadata["annotations"][names::OWNER] =
            record::write(&Marker { definition: program.name.clone(), ..marker }).into();
    }
    if needs_once_finalizer {
        hold_once(live, &mut body);
    }
    step(target, Op::apply(body, live), Lane::Upkeep, &previous.name)
}

/// Gives a `Once` child the finalizer back that its former definition took off.
pub fn hold_once(live: &Object, body: &mut Value) {
    if !live.is_terminating() && !live.has_finalizer(names::ONCE_FINALIZER) {
        FieldPath::keys(&["metadata", "finalizers"]).join(usize::MAX).set(body, names::ONCE_FINALIZER.into());
    }
}

/// The write of the new hash and marker alone, if only the definition's name or the entry's id has changed what is
/// rendered. An apply of the template would undo what a webhook did at creation, which may restart or replace the child.
pub fn restamp(subject: &Subject<'_>, wanted: &Wanted<'_>, live: &Object, id: &str, run: &Run) -> Option<Write> {
    let stored = live.annotation(names::HASH).filter(|stored| !wanted.hash.matches(stored))?;
    let (program, now) = (subject.program, Marker::written(&wanted.body)?);
    let previous = program.previous_names.iter().map(|previous| (&previous.name, &previous.slug));
    let was_rendered_as = |(name, slug): (&String, &names::Slug)| {
        let (mut body, marker) =
            (wanted.body.to_value(), Marker { definition: name.clone(), child: id.to_owned(), ..now.clone() });
        let metadata = &mut body["metadata"];
        metadata["labels"][names::DEFINITION_LABEL] = slug.as_str().into();
        metadata["labels"][names::PARENT_LABEL] = slug.parent_id(subject.reference).to_string().into();
        metadata["annotations"][names::OWNER] = record::write(&marker).into();
        Hash::ignoring(&body, &wanted.kind, &wanted.ignore, run).is_ok_and(|hash| hash.matches(stored))
    };
    previous.chain((id != now.child).then_some((&program.name, &program.slug))).any(was_rendered_as).then(|| {
        let mut body = fields::as_applied(&wanted.kind, live, &subject.manager);
        update::copy_stamp(&wanted.body, &mut body);
        body["metadata"]["annotations"][names::HASH] = wanted.hash.text().into();
        let path =
            FieldPath::keys(&["metadata", "annotations", if id == now.child { names::HASH } else { names::OWNER }]);
        let write = subject.write_child(&wanted.kind, live, Op::apply(body, live));
        write.aiming_at(Digest::of(&wanted.hash.text()), vec![path], &stored).in_lane(Lane::Restamp)
    })
}

/// The managers of one patch, under the definition that applied it and under this one.
pub struct Managers {
    pub old: String,
    pub new: String,
}

impl Managers {
    /// Those of the patch behind an entry of `managedFields`, if it still has to be taken over.
    pub fn of(subject: &Subject<'_>, from: &names::Slug, live: &Object, entry: &Value) -> Option<Self> {
        let name = Some(fields::manager(entry)).filter(|name| names::is_patch_manager(name))?;
        let [old, new] = [from, &subject.program.slug].map(|slug| slug.patch_manager_prefix(subject.reference));
        let child = name.strip_prefix(&old).or_else(|| name.strip_prefix(&new))?;
        let managers = Self { old: old + child, new: new + child };
        let has_records = |manager: &str| undo::records(manager).iter().any(|path| path.get(live).is_some());
        let is_due = if name == managers.old {
            // A dry run answers with the old manager still in place, after its records have moved.
            has_records(&managers.old) || !has_records(&managers.new)
        } else {
            let owners = Owners::of_apply(live, name);
            undo::records(&managers.old)
                .iter()
                .any(|path| path.get(live).is_some() && owners.follow(live, path).0.is_ours())
        };
        (is_due && fields::is_apply_of(entry, name)).then_some(managers)
    }

    /// The next write. `live` is the target in the version that the patch was applied through.
    pub fn next(&self, target: Target, kind: &Kind, live: &Object) -> Write {
        let (Self { old, new }, target) = (self, Target { manager: self.new.clone(), ..target });
        if let Some(entries) = with_managers(live, |name| (name == old).then(|| new.clone())) {
            return step(target, Op::amend(live, json!({"managedFields": entries})), Lane::Takeover, old);
        }
        let mut body = fields::as_applied(kind, live, new);
        for (from, to) in undo::records(old).iter().zip(undo::records(new)) {
            from.remove(&mut body);
            from.get(live).into_iter().for_each(|value| to.set(&mut body, value.clone()));
        }
        // Both definitions had an entry of this id on this target.
        if undo::records(new)[1].get(live).is_some()
            && let (Ok(ours), Ok(theirs)) = (Undo::read(live, new), Undo::read(live, old))
        {
            ours.joined(theirs).write_into(&mut body, new);
        }
        step(target, Op::apply(body, live), Lane::Upkeep, old)
    }
}
