//! `ownership: Patch`: some fields of someone else's object, each `Patch` under a manager of its own.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    emptied,
    outcome::{Change, Compared, Outcome, of_fault},
    patch_status::{self, Course},
    status_slots, targets,
    ties::Census,
    update::{self, Writer},
};
use crate::{
    definition::{OnDelete, Ownership},
    model::{Digest, Kind, Object, ObjectRef, names, record::Damage},
    plan::{
        desire::{Intent, PatchedStatus, Templates, Wanted},
        fields::{self, Owners},
        problem::{Problem, Reason},
        stored::{
            memory::{self, Memory, Place, Targets},
            status_undo::Patched,
            undo::{self, Knows, Undo},
        },
        subject::Subject,
        write::{Lane, Op, Target, Write},
    },
    program::Child,
};

fn damaged(damage: Damage) -> Problem {
    Problem::stalled(Reason::DamagedRecord, damage.0)
}

pub fn compare(
    templates: &Templates<'_, '_>,
    wanted: &Wanted<'_>,
    compared: &mut Compared<'_>,
) -> Result<Outcome, Problem> {
    let observer = templates.observer;
    let (subject, child, object) = (observer.subject, compared.child, &wanted.object);
    show_status(compared, wanted.written_status());
    let found = observer.get(&wanted.kind, object).map_err(|fault| of_fault(child, &fault))?;
    let live = found.ok_or_else(|| Problem::waiting(format!("child {}: {object} does not exist", child.id)))?;
    compared.live = Some(live.clone());
    if !wanted.has_fields() {
        return Ok(Outcome::InSync);
    }
    // The parent does not remember the patches that are never withdrawn, so those are only found here.
    for previous in &subject.program.previous_names {
        if let Some(write) = targets::take_over(observer, previous, &wanted.kind, &live)? {
            return Ok(Outcome::Write(Box::new(write.into())));
        }
    }
    if let Some(write) = targets::take_up(observer, &child.id, &wanted.kind, &live)? {
        return Ok(Outcome::Write(Box::new(write.into())));
    }
    let manager = subject.program.slug.patch_manager(subject.reference, &child.id);
    let undo = Undo::read(&live, &manager).map_err(damaged)?;
    let request = Target { manager, ..subject.child_target(&wanted.kind, object, Some(&live)) };
    if wanted.written_status().is_none() && undo.status.is_empty() {
        let change = change_fields(templates, wanted, &live, request, undo, compared)?;
        return Ok(change.map_or(Outcome::InSync, |change| Outcome::Write(Box::new(change))));
    }

    let (target, mut shown) = (Patched::new(&wanted.kind, &live, &request.manager), wanted.written_status().cloned());
    let course = status_slots::of(templates, child, wanted, &target).and_then(|(slots, status)| {
        shown = status;
        patch_status::course(templates, &slots, &target, &request, &undo)
    });
    // The other fields go first, and take the record along. They do not wait for a status that cannot be written.
    let undo = course.as_ref().map_or(undo, |course| course.undo.clone());
    let change = change_fields(templates, wanted, &live, request.clone(), undo, compared);
    show_status(compared, shown.as_ref());
    let mut writes = match (change?, course) {
        (Some(change), Err(_)) => return Ok(Outcome::Write(Box::new(change))),
        (Some(Change { beforehand, mut write, .. }), Ok(Course { paths, writes, .. })) => {
            write.target.paths.splice(0..0, paths);
            [beforehand, vec![write], writes].concat()
        }
        (None, course) => course?.writes,
    };
    let Some(last) = writes.pop() else { return Ok(Outcome::InSync) };
    Ok(Outcome::Write(Box::new(Change { beforehand: writes, ..last.into() })))
}

/// `render` prints the status with the other fields, and a rollout compares it.
fn show_status(compared: &mut Compared<'_>, status: Option<&Value>) {
    if let Some((desired, status)) = compared.desired.as_mut().zip(status) {
        let mut whole = desired.to_value();
        whole["status"] = status.clone();
        *desired = whole.into();
    }
}

/// The next change of all but the status, if one is needed.
fn change_fields(
    templates: &Templates<'_, '_>,
    wanted: &Wanted<'_>,
    live: &Object,
    request: Target,
    undo: Undo,
    compared: &mut Compared<'_>,
) -> Result<Option<Change>, Problem> {
    let (subject, child, manager) = (templates.observer.subject, compared.child, request.manager.clone());
    let hash_annotation = names::patch_key(names::PATCH_HASH_PREFIX, &manager);
    let writer = Writer { manager: &manager, hash_annotation: &hash_annotation, is_patch: true };
    let (change, desired) = update::change(templates, child, wanted, live, &writer);
    compared.desired = Some(desired.clone());
    let (owed, owners) = (undo.owed(live, &manager), Owners::of_apply(live, &manager));

    // A field that the template has dropped is given back in two writes: first its value, and then its ownership.
    let Some(mut change) = change? else {
        let mut kept = desired.to_value();
        if !owed.is_some_and(|owed| fields::add_missing(&mut kept.clone(), &owed, &owners)) {
            return Ok(None);
        }
        undo::records(&manager).iter().for_each(|path| path.set(&mut kept, "".into()));
        let amend = Op::amend(live, json!({"managedFields": undo.give_up(live, &manager, &kept)}));
        return Ok(Some(Write::new(request, amend).into()));
    };
    if let Op::Apply(sent) = &mut change.write.op {
        let body = &mut sent.to_value();
        owed.inspect(|owed| _ = fields::add_missing(body, owed, &owners));
        let is_kin = |other: &str| {
            names::is_patch_manager(other) && names::Slug::of_manager(other).as_ref() == Some(&subject.program.slug)
        };
        let mut undo = undo.for_apply(body, live, &manager, is_kin);
        undo.orphan = child.on_delete == OnDelete::Orphan;
        undo.write_into(body, &manager);
        *sent = body.take().into();
        change.beforehand = Vec::from_iter(emptied::empty_beforehand(&change.write));
    }
    Ok(Some(change))
}

/// Says so if the target lacks a status that the patch has only copied. The patch's other fields go on all the same.
pub fn unwritten_status(child: &Child, wanted: &Wanted<'_>, live: &Object) -> Option<Problem> {
    fn holds(found: &Value, rendered: &Value) -> bool {
        match rendered {
            Value::Object(map) => map.iter().all(|(key, inner)| holds(&found[key], inner)),
            other => other == found,
        }
    }
    wanted.status.as_ref().filter(|it| matches!(it, PatchedStatus::Copied(copy) if !holds(&live["status"], copy)))?;
    let why = "it comes only from `$merge` (write the key `status` out, or leave it out with `omit`)";
    let message = format!("child {}: the `status` of {} is not written, since {why}", child.id, wanted.object);
    Some(Problem::stalled(Reason::Invalid, message))
}

/// One of this parent's patches, as it is found on its target.
pub struct Applied<'a> {
    pub kind: Arc<Kind>,
    pub live: Object,
    pub manager: String,
    pub undo: Undo,
    /// The entry that applied it, if that is still in the definition, as a `Patch` or otherwise.
    pub child: Option<&'a Child>,
    /// Whether that entry names this target, or may do so.
    pub is_named: bool,
    /// Whether its entry, or one that may be the same under a new id, says `onDelete: Orphan`.
    is_told_to_stay: bool,
}

impl Applied<'_> {
    pub fn target(&self, subject: &Subject<'_>) -> Target {
        Target {
            manager: self.manager.clone(),
            ..subject.child_target(&self.kind, &self.live.reference(), Some(&self.live))
        }
    }

    /// Once a patch is let go as an orphan, it stays one until it is wanted again.
    pub fn is_orphan(&self) -> bool {
        self.is_told_to_stay || !self.is_named && self.undo.orphan
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.undo.knows == Knows::Nothing && !self.is_orphan()).then(|| {
            format!("what a patch overwrote in {} is not known, so its values will stay", self.live.reference())
        })
    }

    /// Records a change of `onDelete` on the target, where it outlives the entry.
    pub(super) fn follow_on_delete(&self, subject: &Subject<'_>) -> Option<Write> {
        // An upgrade must not write to a patch that has no record yet.
        let [_, path, _] = (self.undo.orphan != self.is_orphan()).then(|| undo::records(&self.manager))?;
        let mut undo = path.get(&self.live).map(|_| self.undo.clone())?;
        undo.orphan = self.is_orphan();
        let (mut body, aim) = (fields::as_applied(&self.kind, &self.live, &self.manager), Digest::of(&undo.orphan));
        undo.write_into(&mut body, &self.manager);
        Some(
            Write::new(self.target(subject), Op::apply(body, &self.live))
                .aiming_at(aim, vec![path], &())
                .in_lane(Lane::Upkeep),
        )
    }
}

#[derive(Default)]
pub struct Survey<'a> {
    pub applied: Vec<Applied<'a>>,
    pub problems: Vec<Problem>,
    /// The other objects that the entries name for patches which are to be withdrawn some day.
    rendered: BTreeSet<ObjectRef>,
    /// The remembered targets that hold something to withdraw, are about to, or cannot be read.
    unfinished: BTreeSet<ObjectRef>,
    /// Where there may be others.
    unsearched: Vec<Place>,
}

/// Looks at the parent and at the targets that it remembers.
pub fn survey<'a>(census: &Census<'a, '_>, remembered: &Memory) -> Survey<'a> {
    let Census { templates, desire, .. } = census;
    let observer = templates.observer;
    let (subject, mut survey) = (observer.subject, Survey::default());
    // By the id of the entry. One that was a Patch counts too, since it takes its fields along when it adopts.
    let named: BTreeSet<_> = desire
        .entries
        .iter()
        .filter(|entry| entry.child.ownership == Ownership::Patch || !remembered.patched.is_empty())
        .flat_map(|entry| entry.items().iter().map(|item| (entry.child, item)))
        .filter(|(_, item)| !matches!(&item.intent, Intent::Want(wanted) if !wanted.has_fields()))
        .filter_map(|(child, item)| Some((item.object()?, child.id.as_str())))
        .collect();
    let is_named =
        |object: &ObjectRef, child: &Child| named.contains(&(object, &child.id)) || desire.is_undecided(&child.id);
    if !subject.parent.is_terminating() {
        survey.look_at(census, subject.kind, &subject.parent, is_named);
    }
    let is_withdrawn = |child: &Child| child.ownership == Ownership::Patch && child.on_delete == OnDelete::Delete;
    let ids: BTreeSet<_> = desire
        .entries
        .iter()
        .map(|entry| entry.child)
        .filter(|child| is_withdrawn(child))
        .map(|child| child.id.as_str())
        .collect();
    let rendered = named.iter().filter(|(object, id)| ids.contains(id) && *object != subject.reference);
    survey.rendered = rendered.map(|(object, _)| (*object).clone()).collect();

    let (mut targets, places) = remembered.patched.recall(&survey.rendered);
    for place in places {
        match targets::search(templates, place, |_, entry| subject.is_own_patch(fields::manager(entry))) {
            Ok(found) => targets.extend(found.into_iter().filter(|object| object != subject.reference)),
            Err(fault) => {
                survey.problems.push(Problem::of_fault("a patch", &fault, true));
                survey.unsearched.push(place.clone());
            }
        }
    }
    for object in targets {
        let (first, problems) = (survey.applied.len(), survey.problems.len());
        match targets::read(observer, &object) {
            Ok(Some((kind, live))) => survey.look_at(census, &kind, &live, is_named),
            Ok(None) => {}
            Err(fault) => survey.problems.push(Problem::of_fault("a patch", &fault, true)),
        }
        let is_settled = |applied: &Applied<'_>| applied.is_orphan() && applied.follow_on_delete(subject).is_none();
        let is_finished = survey.problems.len() == problems && survey.applied[first..].iter().all(is_settled);
        if !is_finished || survey.rendered.contains(&object) {
            survey.unfinished.insert(object);
        }
    }
    survey
}

impl<'a> Survey<'a> {
    /// What the parent must remember before these objects are patched.
    pub fn targets(
        &mut self,
        subject: &Subject<'_>,
        remembered: &Memory,
        mut to_patch: BTreeSet<ObjectRef>,
    ) -> Targets {
        to_patch.append(&mut self.unfinished);
        let (program, bytes) = (subject.program, || memory::list_bytes(memory::room(subject)));
        let sees_all_namespaces = subject.setup.sees_all_namespaces
            && (program.service_account.is_none() || program.parent.namespaces.is_empty());
        remembered.patched.updated(
            to_patch,
            std::mem::take(&mut self.rendered),
            &self.unsearched,
            bytes,
            sees_all_namespaces,
        )
    }

    fn look_at(
        &mut self,
        census: &Census<'a, '_>,
        kind: &Arc<Kind>,
        live: &Object,
        is_named: impl Fn(&ObjectRef, &Child) -> bool,
    ) {
        let (subject, opened) = (census.templates.observer.subject, &live.open());
        let applies = fields::entries(opened).iter().filter(|entry| entry["operation"] == "Apply");
        for entry in applies.filter(|entry| subject.is_own_patch(fields::manager(entry))) {
            let (manager, child) = (fields::manager(entry), subject.entry_of_patch(fields::manager(entry)));
            let other_view = match targets::in_version_of(entry, census.templates.observer, kind, live) {
                Ok(view) => view,
                Err(problem) => {
                    self.problems.push(problem);
                    continue;
                }
            };
            let (kind, live, opened) =
                other_view.as_ref().map_or((kind, live, opened), |(kind, live)| (kind, live, live));
            match Undo::read(opened, manager) {
                Ok(undo) => self.applied.push(Applied {
                    kind: kind.clone(),
                    live: live.clone(),
                    manager: manager.to_owned(),
                    undo,
                    child,
                    is_named: child.is_some_and(|child| is_named(&live.reference(), child)),
                    is_told_to_stay: child.map_or_else(
                        || census.is_off_as_orphan(kind, &live.reference()),
                        |child| child.on_delete == OnDelete::Orphan,
                    ),
                }),
                Err(damage) => self.problems.push(damaged(damage)),
            }
        }
    }
}
