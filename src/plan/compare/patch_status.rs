//! The writes that give a `Patch`'s target its status: the record of what is coming, the status, and the record of what
//! has come. Each plan finds from the target alone which of them are left, so a crash between them loses nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::status_slots::Slots;
use crate::{
    model::{Digest, FieldPath, names, record},
    plan::{
        desire::Templates,
        fields,
        problem::{Problem, Reason},
        stored::{
            slot::Slot,
            status_undo::{Neighbours, Note, Patched, Proof, StatusUndo},
            undo::{self, Undo},
        },
        write::{Lane, Op, Target, Write},
    },
};

pub struct Course {
    /// What the target must hold before its status is written.
    pub undo: Undo,
    /// The places of the status that are to change.
    pub paths: Vec<FieldPath>,
    /// Each may go only once those before it have turned out to change nothing.
    pub writes: Vec<Write>,
}

/// `request` is where the writes go, and in whose name.
pub fn course(
    templates: &Templates<'_, '_>,
    slots: &Slots,
    target: &Patched<'_>,
    request: &Target,
    stored: &Undo,
) -> Result<Course, Problem> {
    let (neighbours, now) = (Undo::neighbours(target.live, &request.manager), templates.run.now);
    let (is_dropped, mut draft) = (|slot: &Slot| !slots.contains_key(slot), target.draft());
    let restored = stored.status.restore(is_dropped, (target, &neighbours), &mut draft, now);
    let mut drafter = Drafter {
        templates,
        target,
        neighbours: &neighbours,
        ahead: stored.status.clone(),
        changed: restored.into_iter().cloned().collect(),
        taken: vec![],
        rivals: None,
    };
    let mut values = vec![];
    for (slot, value) in slots {
        if drafter.needs_write(slot, value, &draft)? {
            values.push((slot, value));
        }
    }
    let Drafter { mut ahead, mut changed, taken, rivals, .. } = drafter;
    if !taken.is_empty() {
        ahead.take(&taken, target, &draft);
    }
    for (slot, value) in values {
        slot.put(&mut draft, Some(value.clone()), target.kind, now);
        if slot.get(&draft).as_ref() != Some(value) {
            let why = format!("{} of {} has no place: what holds it has another type", slot.path(), request.object);
            return Err(Problem::stalled(Reason::Invalid, why));
        }
        changed.push(slot.clone());
    }

    let mut settled = ahead.clone();
    settled.forget(is_dropped);
    for (note, value) in settled.notes.iter_mut().filter_map(|(slot, note)| Some((note, noted(slot, slots.get(slot)?))))
    {
        (note.written, note.coming) = (value, None);
    }
    let (ahead, settled) = (stored.clone().with_status(ahead), stored.clone().with_status(settled));
    let (aim, paths) = (Digest::of(slots), changed.iter().map(Slot::path).collect::<Vec<_>>());
    let (rivals, mut writes) = (rivals.map(Vec::from_iter), vec![]);
    let [stored_text, ahead_text, settled_text] = [stored, &ahead, &settled].map(record::write);
    if ahead_text != stored_text {
        let write = record_write(&ahead, target, request);
        let paths = if paths.is_empty() { write.target.paths.clone() } else { paths.clone() };
        writes.push(write.aiming_at(aim, paths, &ahead_text).against(rivals.clone()).in_lane(Lane::StatusRecord));
    }
    if let Some(op) = target.write(&draft) {
        let found: Vec<_> = changed.iter().map(|slot| slot.get(target.status())).collect();
        writes.push(Write::new(request.clone(), op).aiming_at(aim, paths.clone(), &found).against(rivals));
    }
    let hand_back = stored.status.notes.keys().any(is_dropped).then(|| stored.status.hand_back(is_dropped, target));
    writes.extend(hand_back.flatten().map(|op| Write::new(request.clone(), op)));
    if settled_text != ahead_text {
        writes.push(record_write(&settled, target, request));
    }
    Ok(Course { undo: ahead, paths, writes })
}

fn record_write(undo: &Undo, target: &Patched<'_>, request: &Target) -> Write {
    let mut body = fields::as_applied(target.kind, target.live, &request.manager);
    undo.clone().write_into(&mut body, &request.manager);
    let [_, path, _] = undo::records(&request.manager);
    let found = path.get(target.live);
    let write = Write::new(request.clone(), Op::apply(body, target.live));
    write.aiming_at(Digest::of(undo), vec![path.clone()], &found).in_lane(Lane::Upkeep)
}

/// A Deployment's generation rises with each change of its annotations, so a record of it would never catch up.
fn noted(slot: &Slot, value: &Value) -> Value {
    let mut value = value.clone();
    if matches!(slot, Slot::Condition(_)) {
        FieldPath::keys(&["observedGeneration"]).remove(&mut value);
    }
    value
}

struct Drafter<'a, 'p> {
    templates: &'a Templates<'a, 'p>,
    target: &'a Patched<'a>,
    neighbours: &'a Neighbours,
    ahead: StatusUndo,
    changed: Vec<Slot>,
    /// The slots that the record does not know as they are now, and whose values are no patch's.
    taken: Vec<&'a Slot>,
    /// Set once a slot holds what someone else has put there.
    rivals: Option<BTreeSet<String>>,
}

impl<'a> Drafter<'a, '_> {
    /// Brings the slot's note up to date, and tells whether the value must be sent.
    fn needs_write(&mut self, slot: &'a Slot, value: &Value, draft: &Value) -> Result<bool, Problem> {
        let (target, written, old) = (self.target, noted(slot, value), self.ahead.notes.remove(slot));
        let (holds, holders) = (slot.holds(value, draft, target.kind), self.neighbours.holding(slot, target));
        let lender = holders.iter().find(|(_, _, note)| !note.borrowed);
        let proof = old.as_ref().and_then(|note| target.proof(slot, note));
        if !holds {
            self.check_free(slot, lender.map(|(manager, ..)| *manager))?;
        }
        let borrowed = holds && lender.is_some();
        let note = match (old.clone().zip(proof), lender.or(holders.first())) {
            (Some((mut note, proof)), _) => {
                let is_changing = note.written != written || note.coming.is_some();
                if is_changing && proof == Proof::Value && note.coming.as_ref() != Some(&written) {
                    let landed = note.coming.replace(written).filter(|coming| target.holds(slot, coming));
                    note.written = landed.unwrap_or(note.written);
                }
                self.ahead.notes.insert(slot.clone(), Note { borrowed, ..note });
                // The old value may have a key that the new one lacks, which `holds` takes for a default.
                return Ok(is_changing || !holds);
            }
            (None, Some((_, theirs, note))) => {
                self.ahead.inherit(theirs);
                Note { before: note.before.clone(), written, coming: None, borrowed }
            }
            // It is someone else's value, and there is nothing to give back.
            (None, None) if holds => return Ok(false),
            (None, None) => {
                let note = Note { before: slot.get(draft), written, coming: None, borrowed };
                self.taken.extend((old.as_ref() != Some(&note)).then_some(slot));
                let owners = target.owners_of(slot).0;
                self.rivals.get_or_insert_default().extend(owners.others().map(str::to_owned));
                note
            }
        };
        self.ahead.notes.insert(slot.clone(), note);
        Ok(!holds)
    }

    /// Two definitions, or two parents, never take a slot from each other.
    fn check_free(&self, slot: &Slot, lender: Option<&str>) -> Result<(), Problem> {
        let (observer, (owners, is_part)) = (self.templates.observer, self.target.owners_of(slot));
        // The owner of an atomic list of conditions is only whoever last wrote any of them.
        let is_telling = slot.get(self.target.status()).is_some() && !(is_part && matches!(slot, Slot::Condition(_)));
        let authors = owners.others().filter(|manager| is_telling && !names::is_patch_manager(manager));
        // A patch whose entry has left the definition waits for its successor, which must not wait for it in turn.
        let has_left = |manager: &&str| {
            observer.subject.is_own_patch(manager) && observer.subject.entry_of_patch(manager).is_none()
        };
        let mut definitions = authors.chain(lender.filter(|it| !has_left(it))).filter_map(names::Slug::of_manager);
        let Some(definition) = definitions.find(|slug| observer.is_in_use(slug)) else { return Ok(()) };
        let (path, object, name) = (slot.path(), self.target.live.reference(), definition.as_str());
        let message = format!("{path} of {object} is written by the definition {name}, and is left alone");
        Err(Problem::stalled(Reason::NotOwned, message))
    }
}
