//! The one door through which a plan reads. It notes what was read, and what could not be.

use std::{cell::RefCell, collections::BTreeSet, fmt::Display, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;

use super::{
    answers::{Answers, Lookup},
    evidence::Evidence,
    world::{Query, World},
};
use crate::{
    definition::Ownership,
    model::{
        Cause, Doubt, Kind, KindName, Nulls, Object, ObjectRef, Seen, Tracker, builtin,
        names::{self, Slug},
        whole_cluster,
    },
    plan::{
        problem::{Problem, Reason},
        secrets::Secrets,
        stored::ledger,
        subject::Subject,
        write::Identity,
    },
    program::{Child, PreviousName, Program},
    template::{Fault, Origin},
};

/// What a plan needs before it can be acted on.
#[derive(Default)]
pub struct Gaps {
    /// The objects that only the server can tell of.
    pub lookups: Vec<Lookup>,
    /// Some answer is on its way.
    pub is_pending: bool,
}

struct Notes {
    evidence: Evidence,
    is_past_removals: bool,
    first_unknown: Option<Fault>,
    /// The first resource that an input has listed in all namespaces, of which only some are watched.
    partly_listed: Option<String>,
    needs_whole_lists: bool,
    gaps: Gaps,
    named_inputs: BTreeSet<ObjectRef>,
    listed_inputs: Vec<(Arc<Kind>, Query)>,
}

pub struct Observer<'a> {
    pub subject: &'a Subject<'a>,
    pub secrets: Secrets,
    pub(super) world: &'a dyn World,
    pub(super) answers: &'a Answers,
    /// False once the pass has timed out, so that its status can say so.
    can_wait: bool,
    notes: RefCell<Notes>,
}

impl<'a> Observer<'a> {
    pub fn new(subject: &'a Subject<'a>, world: &'a dyn World, answers: &'a Answers, can_wait: bool) -> Self {
        let secrets = Secrets::default();
        secrets.note(&subject.parent);
        let notes = RefCell::new(Notes {
            evidence: Evidence::new(),
            is_past_removals: false,
            first_unknown: None,
            partly_listed: None,
            needs_whole_lists: !subject.parent.is_terminating(),
            gaps: Gaps::default(),
            named_inputs: BTreeSet::new(),
            listed_inputs: vec![],
        });
        Self { subject, secrets, world, answers, can_wait, notes }
    }

    /// Notes that something is unknown, which rules out every removal in this plan.
    pub fn doubt(&self, fault: Fault) -> Fault {
        self.notes.borrow_mut().first_unknown.get_or_insert_with(|| fault.clone());
        fault
    }

    fn wait_for(&self, doubt: &Doubt) {
        self.notes.borrow_mut().gaps.is_pending |= self.can_wait && *doubt == Doubt::Pending;
    }

    /// Turns doubt into a fault that no guard in a template catches.
    pub(super) fn require<T>(&self, what: impl Display, read: Result<T, Doubt>) -> Result<T, Fault> {
        read.map_err(|doubt| {
            self.wait_for(&doubt);
            self.doubt(match doubt {
                Doubt::Pending => Fault::Unreadable { message: format!("{what} is not read yet"), is_forbidden: false },
                Doubt::Failed(failure) => Fault::Unreadable {
                    message: format!("cannot read {what}: {failure}"),
                    is_forbidden: failure.cause == Cause::Forbidden,
                },
            })
        })
    }

    /// Rules out every removal while a kind that the definition has dropped may hide children.
    pub fn doubt_of_former_kinds(&self) -> Option<Fault> {
        let message =
            format!("{}, which the definition has dropped, cannot be read yet", self.world.unread_kinds().first()?);
        Some(self.doubt(Fault::Unreadable { message, is_forbidden: false }))
    }

    pub fn is_on_trial(&self) -> bool {
        self.world.is_on_trial()
    }

    pub fn is_simulated(&self) -> bool {
        self.world.is_simulated()
    }

    pub fn is_pending(&self) -> bool {
        self.notes.borrow().gaps.is_pending
    }

    pub fn take_gaps(&self) -> Gaps {
        std::mem::take(&mut self.notes.borrow_mut().gaps)
    }

    /// All that has been relied on so far, or else the first thing that could not be read.
    pub fn evidence(&self) -> Result<Arc<Evidence>, Fault> {
        let subject = self.subject;
        self.yield_to_successor()?;
        // A parent goes when its CRD does, and that must not keep it from being cleaned up after.
        if !subject.parent.is_terminating() && subject.program.has_parent() {
            self.rely_on_kind(&subject.kind.name(), Some(subject.kind));
        }
        self.rely_on(subject.kind, subject.reference, Identity::Engine, Some(&subject.parent));
        let notes = self.notes.borrow();
        let unknown = notes.first_unknown.clone().or_else(|| self.doubt_of_partial_list(&notes));
        unknown.map_or_else(|| Ok(Arc::new(notes.evidence.finished(subject))), Err)
    }

    /// A deleted parent wants nothing, so what its inputs list matters only while its `beforeDelete` is judged.
    pub fn need_whole_lists(&self, are_needed: bool) {
        self.notes.borrow_mut().needs_whole_lists = are_needed;
    }

    /// A part is enough to make things from, but not to call anything unwanted or done.
    fn doubt_of_partial_list(&self, notes: &Notes) -> Option<Fault> {
        let resource = notes.partly_listed.as_ref().filter(|_| notes.needs_whole_lists)?;
        let mut message = format!(
            "an input lists {resource} in all namespaces, but only some namespaces are watched; name them in the input"
        );
        if self.subject.parent.is_terminating() {
            message +=
                &format!(", or to skip beforeDelete, annotate the parent with {}=true", names::SKIP_BEFORE_DELETE);
        }
        Some(Fault::Unreadable { message, is_forbidden: true })
    }

    /// A newer version may want what this one would remove. Of a deleted parent it could want only the orphans, which
    /// this one has taken over, and time for a `beforeDelete` entry of its own.
    fn yield_to_successor(&self) -> Result<(), Fault> {
        let (Some(successor), parent) = (self.world.successor(), &self.subject.parent) else { return Ok(()) };
        let detail = if !parent.is_terminating() {
            "the newest one cannot run yet, and may want this".to_owned()
        } else if successor.adds_before_delete && parent.annotation(names::SKIP_BEFORE_DELETE) != Some("true") {
            let skip = format!("to skip that, annotate the parent with {}=true", names::SKIP_BEFORE_DELETE);
            format!("the newest one cannot run yet, and may add to beforeDelete; {skip}")
        } else {
            return Ok(());
        };
        let path = "a working version of the definition".to_owned();
        Err(Fault::Missing { path, origin: Origin::Elsewhere, detail: Some(detail) })
    }

    /// Saves the cost of noting what only the status reads.
    pub fn end_removals(&self) {
        self.notes.borrow_mut().is_past_removals = true;
    }

    fn add_evidence(&self, add: impl FnOnce(&mut Evidence)) {
        let mut notes = self.notes.borrow_mut();
        if !notes.is_past_removals {
            add(&mut notes.evidence);
        }
    }

    pub fn rely_on(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity, found: Option<&Object>) {
        let lookup = || Lookup { kind: kind.clone(), object: object.clone(), identity };
        self.add_evidence(|evidence| evidence.add_object(lookup(), false, found));
    }

    pub fn rely_on_child(&self, kind: &Arc<Kind>, object: &ObjectRef, found: Option<&Object>) {
        let lookup = || Lookup { kind: kind.clone(), object: object.clone(), identity: Identity::Definition };
        self.add_evidence(|evidence| evidence.add_object(lookup(), true, found));
    }

    /// Gives a fault if the objects of the kind prove nothing, because they are going with their CRD.
    pub fn rely_on_kind(&self, name: &KindName, kind: Option<&Kind>) -> Option<Fault> {
        self.add_evidence(|evidence| evidence.add_kind(name, kind));
        if let Some(doubt) = self.answers.doubt_about(name) {
            return self.require(name, Err::<(), _>(doubt.clone())).err();
        }
        kind.filter(|kind| kind.is_being_deleted).map(|kind| {
            self.doubt(Fault::Unreadable {
                message: format!("the CRD of {} is being deleted", kind.id),
                is_forbidden: false,
            })
        })
    }

    pub fn kind(&self, name: &KindName) -> Result<Option<Arc<Kind>>, Fault> {
        self.require(name, self.world.kind(name).known())
    }

    /// The server's own word on an object, which is asked for if this pass does not have it yet.
    pub(super) fn ask(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Seen<Object> {
        self.answers.object(kind, object, identity).unwrap_or_else(|| {
            self.notes.borrow_mut().gaps.lookups.push(Lookup { kind: kind.clone(), object: object.clone(), identity });
            Seen::Unknown(Doubt::Pending)
        })
    }

    pub(super) fn see(&self, kind: &Arc<Kind>, object: &ObjectRef, identity: Identity) -> Seen<Object> {
        self.newest(kind, object, identity, self.world.get(kind, object, identity))
    }

    /// The cache is read even where there is an answer, since that is what wakes the parent when the object changes.
    fn newest(
        &self,
        kind: &Arc<Kind>,
        object: &ObjectRef,
        identity: Identity,
        cached: Option<Seen<Object>>,
    ) -> Seen<Object> {
        self.answers.object(kind, object, identity).or(cached).unwrap_or_else(|| self.ask(kind, object, identity))
    }

    /// Any object that the definition names, such as the target of a `Patch`.
    pub fn get(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Option<Object>, Fault> {
        self.find(kind, object, || self.world.get(kind, object, Identity::Definition))
    }

    fn find(
        &self,
        kind: &Arc<Kind>,
        object: &ObjectRef,
        cached: impl FnOnce() -> Option<Seen<Object>>,
    ) -> Result<Option<Object>, Fault> {
        if object == self.subject.reference && kind.version == self.subject.kind.version {
            return Ok(Some(self.subject.parent.clone()));
        }
        let found = self.require(object, self.newest(kind, object, Identity::Definition, cached()).known())?;
        Ok(found.inspect(|found| self.secrets.note(found)))
    }

    /// An object that a template reads.
    pub fn get_and_rely(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Option<Object>, Fault> {
        self.get(kind, object).inspect(|found| self.rely_on_named(kind, object, found.as_ref()))
    }

    fn rely_on_named(&self, kind: &Arc<Kind>, object: &ObjectRef, found: Option<&Object>) {
        let identity = if object == self.subject.reference { Identity::Engine } else { Identity::Definition };
        self.rely_on(kind, object, identity, found);
    }

    pub fn named_input(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Option<Object>, Fault> {
        let found = self.find(kind, object, || self.world.input(kind, object))?;
        self.rely_on_named(kind, object, found.as_ref());
        Ok(found.inspect(|_| _ = self.notes.borrow_mut().named_inputs.insert(object.clone())))
    }

    /// Whether its kind has a CRD from some `parent.crd`. That is unknown while its schema cannot be read.
    pub fn is_generated(&self, object: &Object) -> Option<bool> {
        let (name, Subject { program, kind, .. }) = (object.kind_name(), self.subject);
        let of = |kind: &Kind| (kind.nulls != Nulls::Unknown).then_some(kind.is_generated);
        match () {
            () if name.id == kind.id => program.parent.crd.as_ref().map_or_else(|| of(kind), |_| Some(true)),
            () if name.id.group.contains('.')
                && let Seen::Present(kind) = self.world.kind(&name) =>
            {
                of(&kind)
            }
            () => Some(false),
        }
    }

    pub fn tracker(&self, input: &Object) -> Option<Tracker> {
        self.world.tracker(input)
    }

    pub fn listed_input(&self, kind: &Arc<Kind>, query: &Query) -> Result<Arc<[Object]>, Fault> {
        let found = self.require(kind.resource(), self.answers.list(kind, query, self.world.list(kind, query)))?;
        if kind.namespaced && query.namespace.is_none() && self.world.overlooks(None) {
            self.notes.borrow_mut().partly_listed.get_or_insert_with(|| kind.resource().to_string());
        }
        found.iter().for_each(|object| self.secrets.note(object));
        self.add_evidence(|evidence| evidence.add_list(kind, query, &found));
        self.notes.borrow_mut().listed_inputs.push((kind.clone(), query.clone()));
        Ok(found)
    }

    /// The first existing object that an input has named so far, and that passes the test.
    pub fn find_named_input(&self, test: impl Fn(&ObjectRef) -> bool) -> Option<ObjectRef> {
        self.notes.borrow().named_inputs.iter().find(|input| test(input)).cloned()
    }

    pub fn is_named_input(&self, object: &ObjectRef) -> bool {
        self.notes.borrow().named_inputs.contains(object)
    }

    pub fn is_listed_input(&self, object: &Object) -> bool {
        let id = object.kind_name().id;
        self.notes.borrow().listed_inputs.iter().any(|(kind, query)| kind.id == id && query.matches(object))
    }

    /// One of the engine's own objects that is not watched.
    pub fn read_afresh(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Option<Object>, Fault> {
        let found = self.require(object, self.ask(kind, object, Identity::Engine).known())?;
        self.rely_on(kind, object, Identity::Engine, found.as_ref());
        Ok(found)
    }

    /// Asks the server about one of the engine's own objects. No removal rests on the answer.
    pub fn is_certainly_absent(&self, kind: &Arc<Kind>, object: &ObjectRef) -> bool {
        self.ask(kind, object, Identity::Engine).known().inspect_err(|doubt| self.wait_for(doubt)) == Ok(None)
    }

    /// Whether this pass has made or read the object.
    pub fn has_met(&self, kind: &Kind, object: &ObjectRef) -> bool {
        matches!(self.answers.object(kind, object, Identity::Engine), Some(Seen::Present(_)))
    }

    /// Whether the object, read with the engine's rights, is known to pass the test. The engine may never have those
    /// rights, so an unknown object only gives false, and the test must be one for which false is the cautious answer.
    pub fn is_certain(&self, name: &KindName, object: &ObjectRef, test: impl Fn(Option<&Object>) -> bool) -> bool {
        if name.id.is_whole_cluster() {
            return test(Some(&whole_cluster::blank()));
        }
        let read = || {
            let Some(kind) = self.world.kind(name).known()? else { return Ok(test(None)) };
            let found = self.see(&kind, object, Identity::Engine).known()?;
            let holds = test(found.as_ref());
            if holds {
                self.rely_on(&kind, object, Identity::Engine, found.as_ref());
            }
            Ok(holds)
        };
        read().inspect_err(|doubt| self.wait_for(doubt)).unwrap_or(false)
    }

    fn ledger_says(&self, definition: &Slug, test: impl Fn(&ledger::Record) -> bool) -> bool {
        let kind = builtin::of::<ConfigMap>();
        let ledger = kind.object(Some(self.subject.setup.namespace), &definition.ledger());
        let says_so = |ledger: &Object| ledger::Record::read(ledger).is_ok_and(|record| test(&record));
        self.is_certain(&kind.name(), &ledger, |found| found.is_some_and(says_so))
    }

    /// Whether the definition runs, here or in another process. In doubt, it does.
    pub fn is_in_use(&self, definition: &Slug) -> bool {
        *definition == self.subject.program.slug
            || self.world.runs(definition).unwrap_or_else(|| !self.ledger_says(definition, |record| record.released))
    }

    /// Why nothing of a previous name may be taken over.
    pub fn bar_to(&self, previous: &PreviousName) -> Option<Problem> {
        if self.is_in_use(&previous.slug) {
            return Some(Problem::waiting(awaits_release(previous)));
        }
        let account = self.subject.program.account();
        (account.is_some() && !self.ledger_says(&previous.slug, |record| record.admits(account)))
            .then(|| not_an_heir(previous))
    }

    /// Whether it is a Namespace or CRD whose contents lie, at least in part, in namespaces that are not watched.
    pub fn cannot_see_into(&self, holder: &Object) -> bool {
        match holder.kind_name().id {
            id if id.is("", "Namespace") => self.world.overlooks(Some(holder.name())),
            id => id.holds_objects() && self.world.overlooks(None) && holder.open()["spec"]["scope"] != "Cluster",
        }
    }

    /// Whether today's entries may have left children in such a holder. Of earlier ones, only its orphan mark tells.
    pub fn may_hide_children(&self, holder: &Object) -> bool {
        let Subject { program, parent, .. } = self.subject;
        let may_be_in_it = |child: &Child| {
            let Some(namespace) = child.metadata("namespace") else { return false };
            match holder.defined_kind() {
                Some(kind) => child.kinds.contains(&kind) && self.world.overlooks(namespace.literal_text()),
                None => program.may_write_in(holder.name(), parent.namespace()),
            }
        };
        self.cannot_see_into(holder)
            && program.children.iter().filter(|child| child.ownership != Ownership::Patch).any(may_be_in_it)
    }

    pub fn siblings(&self) -> Vec<Arc<Program>> {
        self.world.siblings()
    }

    pub fn saw_orphaning(&self) -> bool {
        self.subject.parent.has_finalizer("orphan") || self.world.saw_orphaning(&self.subject.parent)
    }
}

pub fn awaits_release(PreviousName { name, .. }: &PreviousName) -> String {
    format!(
        "waiting for the definition {name} to be removed, to take over from it; if no engine runs it any more, run \
         `evenkeel release {name} --for RULES`"
    )
}

/// The engine takes a parent's memory and finalizer with its own rights, which an account must not borrow.
pub fn not_an_heir(PreviousName { name, .. }: &PreviousName) -> Problem {
    let message = format!(
        "cannot take over from the definition {name}: its ledger does not show the same serviceAccount; rename first, \
         and change the account afterwards"
    );
    Problem::stalled(Reason::Forbidden, message)
}
