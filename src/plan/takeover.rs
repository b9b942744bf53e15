//! Files all that a previous name of the definition left with one parent under the present name. Nothing else is planned
//! until that is done, so the other stages know only one name.
//!
//! The parent's finalizer and memory go first, then the children and patches, and last the list of the patches' targets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    admit::{Action, Admission, Step},
    compare::{
        renamed::{self, Managers},
        targets,
    },
    desire::{Templates, unobserved},
    fields,
    problem::{Problem, Reason},
    status,
    stored::{
        claim,
        marker::{self, Marker},
        memory::{self, Memory},
    },
    subject::Subject,
    write::{Lane, Op, Write},
};
use crate::{
    definition::Ownership,
    model::{Object, names::Slug},
    program::{PreviousName, Program},
    template::{self, NoMembers, Run, Scope},
};

/// Whether a pass of the program would take the object over, rather than let it go.
pub fn takes_over(program: &Program, object: &Object, now: jiff::Timestamp) -> bool {
    let is_excluded = |when: &template::Expr| {
        let run = Run::new(now);
        let shown = program.parent.crd.as_ref().and_then(|_| unobserved::without_generation(object));
        let parent = template::from_object(shown.as_ref().unwrap_or(object));
        when.test(&Scope::new(&NoMembers, &run).with("parent", parent)) == Ok(false)
    };
    program.parent.kind.id == object.kind_name().id
        && program.selects(object)
        && !program.parent.when.as_ref().is_some_and(is_excluded)
}

/// The write that gives one definition's fields to another, if it has any.
pub fn pass_fields_on(live: &Object, from: &Slug, to: &Slug) -> Option<Op> {
    renamed::with_manager_of(live, from, to).map(|entries| Op::amend(live, json!({"managedFields": entries})))
}

/// Gives the parent's memory once the other stages may run.
pub(super) fn run(admission: &mut Admission<'_>, templates: &Templates<'_, '_>, own: Memory) -> Option<Memory> {
    let mut names = templates.observer.subject.program.previous_names.iter();
    names.try_fold(own, |own, previous| {
        let (subject, mut takeover) = (templates.observer.subject, Takeover { admission, templates, previous });
        let outcome = takeover.run(own);
        let Takeover { admission, .. } = takeover;
        match outcome {
            Ok(memory) => return Some(memory),
            // The status is still the other definition's to write.
            Err(Halt::Barred(problem)) => admission.plan.problems.push(problem),
            Err(Halt::Unfinished) if admission.plan.problems.is_empty() => {
                let message = format!("taking {} over from the definition {}", subject.reference, previous.name);
                admission.plan.problems.push(Problem::waiting(message));
            }
            Err(Halt::Unfinished) => status::report_problems(admission, templates),
        }
        None
    })
}

enum Halt {
    Barred(Problem),
    Unfinished,
}

struct Takeover<'a, 'h, 'p> {
    admission: &'a mut Admission<'h>,
    templates: &'a Templates<'a, 'p>,
    previous: &'a PreviousName,
}

impl Takeover<'_, '_, '_> {
    fn run(&mut self, own: Memory) -> Result<Memory, Halt> {
        let (observer, previous) = (self.templates.observer, self.previous);
        let (subject, parent) = (observer.subject, &observer.subject.parent);
        let left = self.templates.children.left_by(&previous.slug);
        let is_its_own = |entry: &Value| {
            fields::manager(entry) == previous.slug.manager()
                || Managers::of(subject, &previous.slug, parent, entry).is_some()
        };
        let is_marked = parent.has_finalizer(&previous.slug.finalizer())
            || parent.annotation(&previous.slug.memory_annotation()).is_some();
        if !is_marked && left.is_empty() && !fields::entries(parent).iter().any(is_its_own) {
            return Ok(own);
        }
        observer.bar_to(previous).map_or(Ok(()), |problem| Err(Halt::Barred(problem)))?;
        let theirs = Memory::read_of(subject, &previous.slug).map_err(|damage| {
            self.admission.plan.problems.push(Problem::stalled(Reason::DamagedRecord, damage.0));
            Halt::Unfinished
        })?;
        let (patches, problems) = self.patches(&theirs);
        let mut memory = own;
        memory.inherit(&theirs, subject, &previous.slug);

        let mut rest = Memory::default();
        let lane = if patches.is_empty() && problems.is_empty() {
            memory.patched.absorb(&theirs.patched);
            Lane::Upkeep
        } else {
            rest.patched = theirs.patched.clone();
            Lane::Takeover
        };
        if let Some(op) = on_parent(subject, previous, &memory, (&theirs, &rest)) {
            let write = Action::Write(renamed::step(subject.parent_target(), op, lane, &previous.name));
            match self.admission.submit(write) {
                Step::Unneeded => {}
                // A status needs no right to patch its parent, and can be written without the old one's ownership.
                Step::Failed(problem) if !is_marked => self.admission.plan.warnings.push(problem.message),
                Step::Failed(problem) => {
                    self.admission.plan.problems.push(problem);
                    return Err(Halt::Unfinished);
                }
                Step::Going | Step::Slowed => return Err(Halt::Unfinished),
            }
        }
        let mut is_done = problems.is_empty();
        self.admission.plan.problems.extend(problems);
        let children = left.iter().filter_map(|(kind, folded)| {
            let live = folded.open();
            let target = subject.child_target(kind, &live.reference(), Some(&live));
            let mut write = match marker::left_by(subject, previous, &live) {
                Some(marker) => {
                    let is_once = |marker: &Marker| {
                        subject.program.child(&marker.child).is_some_and(|child| child.ownership == Ownership::Once)
                    };
                    let is_unrecorded =
                        marker.as_ref().is_some_and(is_once) && memory.once.get(&target.object).is_none();
                    renamed::child(subject, previous, target, &live, marker, is_unrecorded)
                }
                None => renamed::step(
                    target,
                    claim::pass_on(subject, &previous.slug, &live)?,
                    Lane::Takeover,
                    &previous.name,
                ),
            };
            if folded.is_folded() {
                write.fold();
            }
            Some(write)
        });
        for write in children.chain(patches) {
            is_done &= self.admission.send(Action::Write(write)) == Step::Unneeded;
        }
        if !is_done {
            return Err(Halt::Unfinished);
        }
        memory.patched.absorb(&rest.patched);
        Ok(memory)
    }

    /// The next write for each patch, and what keeps others from being found.
    fn patches(&self, theirs: &Memory) -> (Vec<Write>, Vec<Problem>) {
        let (observer, previous) = (self.templates.observer, self.previous);
        let (subject, mut writes, mut problems) = (observer.subject, vec![], vec![]);
        let unreadable = |fault| Problem::of_fault(&format!("a patch of {}", previous.name), &fault, true);
        let (mut objects, places) = theirs.patched.recall(&BTreeSet::new());
        for place in places {
            let is_due = |live: &Object, entry: &Value| Managers::of(subject, &previous.slug, live, entry).is_some();
            match targets::search(self.templates, place, is_due) {
                Ok(found) => objects.extend(found),
                Err(fault) => problems.push(unreadable(fault)),
            }
        }
        let others = objects.iter().filter(|object| *object != subject.reference);
        let others = others.filter_map(|object| targets::read(observer, object).map_err(unreadable).transpose());
        for found in others.chain([Ok((subject.kind.clone(), subject.parent.clone()))]) {
            match found.and_then(|(kind, live)| targets::take_over(observer, previous, &kind, &live)) {
                Ok(write) => writes.extend(write),
                Err(problem) => problems.push(problem),
            }
        }
        (writes, problems)
    }
}

/// The write that moves the finalizer, the memory and the ownership of the status. The old memory becomes `rest`.
fn on_parent(
    subject: &Subject<'_>,
    previous: &PreviousName,
    memory: &Memory,
    (theirs, rest): (&Memory, &Memory),
) -> Option<Op> {
    let (parent, slug, mut metadata) = (&subject.parent, &subject.program.slug, json!({}));
    let (old, new) = (previous.slug.finalizer(), slug.finalizer());
    // A parent that is being deleted can get no new finalizer, so the old one holds it until the end.
    if parent.has_finalizer(&old) && !parent.is_terminating() {
        metadata["finalizers"] = parent.finalizers().filter(|one| *one != old && *one != new).chain([&*new]).collect();
    }
    let key = previous.slug.memory_annotation();
    if let Some(text) = parent.annotation(&key).filter(|_| theirs != rest || *rest == Memory::default()) {
        let left = rest.text(text.len());
        let room = (memory::room(subject) + text.len()).saturating_sub(left.as_ref().map_or(0, String::len));
        metadata["annotations"] = json!({key: left, slug.memory_annotation(): memory.text(room)});
    }
    if let Some(entries) = renamed::with_manager_of(parent, &previous.slug, slug) {
        metadata["managedFields"] = entries;
    }
    (metadata != json!({})).then(|| Op::amend(parent, metadata))
}
