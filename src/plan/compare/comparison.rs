//! Goes through the entries, and then through the objects that they no longer name.

use std::{
    collections::{BTreeSet, HashSet},
    fmt::Display,
};

use super::{
    names::{self, Names},
    outcome::{Compared, Leftover, Outcome, Readiness, of_fault},
    own,
    patch::{self, Applied},
    readiness,
    ties::{self, Census},
};
use crate::{
    definition::{OnDelete, OnImmutable, Ownership},
    model::{Object, ObjectRef},
    plan::{
        desire::{Desire, Entry, Intent, Intents, Item, Templates, Wanted},
        problem::{Class, Problem, Reason},
        stored::{
            marker::Tie,
            memory::{self, Memory},
        },
        subject::Subject,
        write::{Lane, Write},
    },
    program::Child,
    template::Fault,
};

pub struct Comparison<'a> {
    pub objects: Vec<Compared<'a>>,
    pub leftovers: Vec<Leftover>,
    /// The patches of this parent that are in the cluster, wanted or not.
    pub patches: Vec<Applied<'a>>,
    /// The writes that keep an object from being lost. Not even a precondition holds them back.
    pub rescues: Vec<Write>,
    /// The objects in hand that are made, or no longer wanted.
    pub no_longer_in_hand: Vec<ObjectRef>,
    /// The other writes of the engine's own records on children.
    pub upkeep: Vec<Write>,
    /// What holds back no write, such as what cannot be read beyond the entries' own objects.
    pub problems: Vec<Problem>,
    /// What the parent's annotation should hold.
    pub memory: Memory,
    pub needs_finalizer: bool,
    pub warnings: Vec<String>,
    /// The wanted objects that are orphans whatever their entries say: the shelters, and what is only borrowed.
    made_orphans: HashSet<ObjectRef>,
    /// The existing objects that the entries patch, and that will have those patches withdrawn.
    to_patch: BTreeSet<ObjectRef>,
    /// What the parent's other definitions remember, once a `Once` child has needed it.
    other_memories: Option<Vec<Memory>>,
    /// Nothing becomes ready in a simulation, which is to show all that will happen.
    is_simulated: bool,
}

pub fn compare<'a>(templates: &'a Templates<'a, '_>, desire: &'a Desire<'a>, remembered: &Memory) -> Comparison<'a> {
    let (subject, census) = (templates.observer.subject, Census::new(templates, desire));
    let mut comparison = Comparison {
        objects: vec![],
        leftovers: vec![],
        patches: vec![],
        rescues: vec![],
        no_longer_in_hand: vec![],
        upkeep: vec![],
        problems: vec![],
        memory: remembered.clone(),
        needs_finalizer: subject.program.orders_deletion(),
        warnings: vec![],
        made_orphans: HashSet::new(),
        to_patch: BTreeSet::new(),
        other_memories: None,
        is_simulated: templates.observer.is_simulated(),
    };
    for entry in &desire.entries {
        comparison.entry(&census, entry);
    }
    if comparison.memory.once != remembered.once {
        forget_former(&mut comparison.memory, desire);
    }
    comparison.restore(templates, desire);
    comparison.look_over_children(&census, remembered);
    let mut survey = patch::survey(&census, remembered);
    comparison.memory.patched = survey.targets(subject, remembered, std::mem::take(&mut comparison.to_patch));
    comparison.refuse_what_cannot_be_recorded(subject, desire);
    comparison.rescues.extend(survey.applied.iter().filter_map(|applied| applied.follow_on_delete(subject)));
    comparison.warnings.extend(survey.applied.iter().filter_map(Applied::warning));
    comparison.patches = survey.applied;
    comparison.problems.extend(survey.problems);
    comparison
}

impl<'a> Comparison<'a> {
    /// How many may be down at a time, of the wanted objects and so many others, if the entry's objects take turns.
    pub fn max_unavailable(&self, child: &Child, leaving: usize) -> Option<usize> {
        let amount = child.max_unavailable.filter(|_| !self.is_simulated)?;
        let is_wanted = |one: &&Compared<'_>| !matches!(one.outcome, Outcome::Unwanted(_) | Outcome::NotServed(_));
        let wanted = self.objects.iter().filter(|one| std::ptr::eq(one.child, child)).filter(is_wanted).count();
        Some(usize::try_from(amount.of((wanted + leaving) as u64)).unwrap_or(usize::MAX).max(1))
    }

    /// The entry's objects that it no longer names, and that are being deleted.
    pub fn dying(&self, child: &Child) -> impl Iterator<Item = &ObjectRef> {
        let leftovers = self.leftovers.iter().map(|one| &one.owned);
        leftovers.filter(|one| one.marker.child == child.id && one.object.is_terminating()).map(|one| &one.reference)
    }

    fn entry(&mut self, census: &Census<'_, '_>, entry: &'a Entry<'a>) {
        let (child, Census { templates, desire, .. }) = (entry.child, census);
        let outcome = match &entry.intents {
            Intents::NotServed => not_served(child, &child.kinds),
            Intents::Unknown(fault) => Outcome::Blocked(of_fault(child, fault)),
            Intents::Each(served, items) => {
                let (first, mut names) = (self.objects.len(), Names::of(templates, entry));
                self.objects.reserve(items.len());
                for item in items.iter() {
                    let compared = match &item.intent {
                        Intent::Want(wanted) => match names.clash(desire, child, item, wanted) {
                            Some(problem) => Compared::new(child, Some(item), Outcome::Blocked(problem)),
                            None if child.ownership != Ownership::Patch
                                && (census.is_shelter(child, wanted) || census.is_borrowed(child, wanted)) =>
                            {
                                self.made_orphans.insert(wanted.object.clone());
                                let subject = templates.observer.subject;
                                match wanted.tied(subject, child, (&child.id, item.mark), Tie::Orphan, templates.run) {
                                    Ok(orphan) => self.wanted(templates, child, item, &orphan),
                                    Err(fault) => self.unknown(templates, entry, item, &fault),
                                }
                            }
                            None => self.wanted(templates, child, item, &wanted.open()),
                        },
                        Intent::Unwanted(key) => Compared::new(child, Some(item), Outcome::Unwanted(*key)),
                        Intent::Unknown { fault, .. } => self.unknown(templates, entry, item, fault),
                        Intent::NotServed { kind, .. } => Compared::new(child, Some(item), not_served(child, kind)),
                    };
                    self.objects.push(compared);
                }
                // One object of a rolling entry is replaced only because the others are ready.
                let compared = &self.objects[first..];
                if child.max_unavailable.is_some()
                    && child.on_immutable != OnImmutable::Fail
                    && compared.iter().any(|one| matches!(one.outcome, Outcome::Write(_)))
                {
                    for (object, live) in compared.iter().filter_map(|one| one.object().zip(one.live.as_ref())) {
                        served
                            .get(&object.kind)
                            .inspect(|kind| templates.observer.rely_on_child(kind, object, Some(live)));
                    }
                }
                return;
            }
        };
        self.objects.push(Compared::new(child, None, outcome));
    }

    fn wanted(
        &mut self,
        templates: &Templates<'_, '_>,
        child: &'a Child,
        item: &'a Item<'a>,
        wanted: &Wanted<'_>,
    ) -> Compared<'a> {
        let (subject, object) = (templates.observer.subject, &wanted.object);
        let mut compared = Compared::new(child, Some(item), Outcome::InSync);
        compared.desired = Some(wanted.body.clone());
        let is_once = child.ownership == Ownership::Once;
        let earlier = is_once.then(|| self.outcome_of(subject, object)).flatten();
        compared.has_run = earlier.is_some();
        let outcome = if child.ownership == Ownership::Patch {
            patch::compare(templates, wanted, &mut compared)
        } else {
            own::compare(templates, wanted, &mut compared, &mut self.upkeep)
        };
        compared.outcome = outcome.unwrap_or_else(Outcome::Blocked);
        if let Some(live) = &compared.live {
            (compared.readiness, compared.cause) =
                readiness::judge(templates, child, item, (&wanted.kind, object), live);
        }
        match compared.live.as_ref().and_then(|live| patch::unwritten_status(child, wanted, live)) {
            // A problem would hold the parent's deletion for ever.
            Some(problem) if child.before_delete => self.warnings.push(problem.message),
            problem => self.problems.extend(problem),
        }
        if is_once {
            // An object of this parent's own tells how it ends by itself.
            earlier
                .filter(|_| compared.live.is_none())
                .into_iter()
                .for_each(|ready| self.memory.once.record(object, ready));
            self.record_once(object, &mut compared);
        }
        let goes_with_parent = child.on_delete == OnDelete::Delete;
        if child.ownership != Ownership::Patch {
            self.needs_finalizer |= goes_with_parent && !subject.can_own(object);
            compared.has_run = is_once && self.memory.once.get(object).is_some();
        } else if goes_with_parent && compared.live.is_some() && object != subject.reference && wanted.has_fields() {
            self.to_patch.insert(object.clone());
            self.needs_finalizer = true;
        }
        if wanted.body.is_folded() || compared.live.as_ref().is_some_and(Object::is_folded) {
            compared.fold();
        }
        compared
    }

    /// How a `Once` child ended, under this definition or one that its entry has moved from.
    fn outcome_of(&mut self, subject: &Subject<'_>, object: &ObjectRef) -> Option<bool> {
        self.memory.once.get(object).or_else(|| {
            let others = self.other_memories.get_or_insert_with(|| Memory::of_others(subject));
            others.iter().find_map(|other| other.once.get(object))
        })
    }

    /// Remembers how a `Once` child ended, and judges it by that from then on.
    fn record_once(&mut self, object: &ObjectRef, compared: &mut Compared<'_>) {
        let is_going = compared.live.as_ref().map(Object::is_terminating);
        if matches!(compared.readiness, Readiness::Ready(_)) {
            self.memory.once.record(object, true);
        } else if is_going == Some(true) && self.memory.once.get(object).is_none() {
            self.memory.once.record(object, false);
        }
        match self.memory.once.get(object) {
            Some(true) => compared.readiness = Readiness::Ready("it ran once".into()),
            Some(false) if is_going != Some(false) => {
                let message = "it was deleted before it became ready, and is made only once for each name";
                compared.readiness = Readiness::Failed(message.into());
            }
            _ => {}
        }
    }

    /// A `Once` child is made only if the parent has room for the outcomes of all of them.
    fn refuse_what_cannot_be_recorded(&mut self, subject: &Subject<'_>, desire: &Desire<'_>) {
        let is_once = |one: &Compared<'_>| one.child.ownership == Ownership::Once && !one.has_run;
        let is_new =
            |one: &Compared<'_>| is_once(one) && one.live.is_none() && matches!(one.outcome, Outcome::Write(_));
        if !self.objects.iter().any(is_new) {
            return;
        }
        let (mut full, room) = (self.memory.clone(), memory::room(subject));
        let coming = self.objects.iter().filter(|one| is_once(one)).filter_map(Compared::object);
        coming.for_each(|object| full.once.record(object, false));
        forget_former(&mut full, desire);
        let Some(needed) = full.text(room).map(|text| text.len()).filter(|needed| *needed > room) else { return };
        for one in self.objects.iter_mut().filter(|one| is_new(one)) {
            let message = format!(
                "child {}: remembering the `Once` children takes {needed} bytes, and the parent's other annotations \
                 leave {room} of the limit of 256 KiB",
                one.child.id
            );
            one.outcome = Outcome::Blocked(Problem::stalled(Reason::Invalid, message));
        }
    }

    fn unknown(
        &mut self,
        templates: &Templates<'_, '_>,
        entry: &'a Entry<'a>,
        item: &'a Item<'a>,
        fault: &Fault,
    ) -> Compared<'a> {
        let child = entry.child;
        let mut compared = Compared::new(child, Some(item), Outcome::Blocked(of_fault(child, fault)));
        if child.ownership == Ownership::Patch {
            return compared;
        }
        let Some(object) = item.object() else {
            // The others of a rolling entry must know whether the object that it has made is down.
            if let Some(one) = child.max_unavailable.and_then(|_| names::made_by(templates, child, item)) {
                compared.readiness =
                    readiness::judge(templates, child, item, (&one.kind, &one.reference), &one.object).0;
                compared.live = Some(one.object.clone());
            }
            return compared;
        };
        let Some(kind) = entry.served().and_then(|served| served.get(&object.kind)) else { return compared };
        // A list that cannot be read has been noted as unknown, and is reported with the other children.
        let owned = templates.children.of_kind(&kind.name()).ok();
        compared.live = owned.and_then(|owned| Some(owned.find(object)?.object.clone()));
        match &compared.live {
            Some(live) if child.max_unavailable.is_some() => {
                compared.readiness = readiness::judge(templates, child, item, (kind, object), live).0
            }
            Some(_) => {}
            None => self.upkeep.extend(own::claim_unrendered(templates, child, kind, object)),
        }
        // What has run needs its inputs no more.
        if child.ownership == Ownership::Once && self.outcome_of(templates.observer.subject, object) == Some(true) {
            self.memory.once.record(object, true);
            (compared.outcome, compared.readiness) = (Outcome::InSync, Readiness::Ready("it ran once".into()));
            compared.has_run = true;
        }
        compared
    }

    /// Makes each object that was deleted to be replaced, whether or not its entry still renders.
    fn restore(&mut self, templates: &Templates<'_, '_>, desire: &Desire<'_>) {
        let in_sync =
            self.objects.iter().filter(|one| matches!(one.outcome, Outcome::InSync)).filter_map(Compared::object);
        let made: HashSet<_> = in_sync.filter(|object| templates.in_hand.contains_key(object)).collect();
        for (object, held) in templates.in_hand {
            if !desire.may_want(object, Some(&held.child)) || made.contains(object) {
                self.no_longer_in_hand.push(object.clone());
                continue;
            }
            match templates.children.occupant(&held.create.target.kind, object, false) {
                Ok(None) => self.rescues.push(held.create.clone().in_lane(Lane::Restore).with_fresh_parent(true)),
                Ok(Some(live)) => self.no_longer_in_hand.extend((live.uid() != held.old.uid()).then(|| object.clone())),
                Err(fault) => self.problems.push(Problem::of_fault("replacing", &fault, true)),
            }
        }
    }

    fn look_over_children(&mut self, census: &Census<'_, '_>, remembered: &Memory) {
        let Census { templates, desire, .. } = census;
        let subject = templates.observer.subject;
        let (labelled, faults) = templates.children.all();
        let step = if subject.parent.is_terminating() { "cleaning up" } else { "pruning" };
        self.problems.extend(faults.iter().map(|fault| Problem::of_fault(step, fault, true)));
        self.upkeep.extend(ties::spent_claims(subject, desire, &labelled));
        for one in labelled.owned {
            self.needs_finalizer |= !one.marker.orphan && !subject.can_own(&one.reference);
            self.upkeep.extend(ties::end_once(subject, desire, remembered, &one));
            match desire.named_by(&one.reference) {
                Some(child) => {
                    let is_orphan = child.on_delete == OnDelete::Orphan || self.made_orphans.contains(&one.reference);
                    self.rescues.extend(ties::loosen(subject, remembered, &one, is_orphan));
                    self.needs_finalizer |= ties::has_far_claimant(subject, child, &one);
                }
                None => self.leftovers.push(ties::leftover(census, one)),
            }
        }
        ties::mark_shelters(templates, &mut self.leftovers);
        self.rescues.extend(self.leftovers.iter().filter_map(|leftover| ties::settle(subject, remembered, leftover)));
    }
}

fn not_served(child: &Child, kind: impl Display) -> Outcome {
    let message = format!("{kind} is not served");
    if child.optional {
        return Outcome::NotServed(message);
    }
    Outcome::Blocked(Problem::new(Class::Blocked, Reason::KindNotServed, format!("child {}: {message}", child.id)))
}

/// While an entry is vague, any outcome may be of a child that is still rendered.
fn forget_former(memory: &mut Memory, desire: &Desire<'_>) {
    if desire.vague_entries().next().is_none() {
        memory.once.forget_oldest(desire.named_objects());
    }
}
