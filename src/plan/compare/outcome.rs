//! What the comparison finds.

use std::rc::Rc;

use crate::{
    definition::Ownership,
    model::{FieldPath, Object, ObjectRef, kstatus, names},
    plan::{
        desire::{Intent, Item, Unwanted},
        observe::Owned,
        problem::Problem,
        repair::Repair,
        write::{Lane, Op, Target, Write},
    },
    program::Child,
    template::Fault,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready(String),
    NotReady(String),
    /// It will not become ready without help.
    Failed(String),
    /// `readyWhen` has a mistake.
    Unknown {
        message: String,
        problem: Problem,
    },
}

/// A write that would make an object as rendered.
pub struct Change {
    pub write: Write,
    /// The writes that must go first, one at a time. One that turns out to have no effect is passed over.
    pub beforehand: Vec<Write>,
    /// The places that differ because the template has changed.
    pub edited: Vec<FieldPath>,
    /// The places that differ because someone else has changed them.
    pub drifted: Vec<FieldPath>,
    /// The places of other writers that may be in the way of this write.
    pub suspects: Vec<FieldPath>,
    /// With this the write is never sent.
    pub unreachable: Option<Unreachable>,
}

/// An edit that the server would accept, and not carry out.
pub struct Unreachable {
    pub path: FieldPath,
    pub why: &'static str,
    /// The stored hash proves that the template has changed this, and nothing else.
    pub is_whole_edit: bool,
}

impl Change {
    /// What to send once the server's validation has refused the write.
    pub fn repair(&self) -> Option<Write> {
        let Write { target, op, aim, .. } = &self.write;
        let live = target.live.clone().filter(|_| !self.suspects.is_empty())?;
        let (body, manager, suspects) = (op.body().clone(), target.manager.clone(), self.suspects.clone());
        let target = Target { manager: names::repair_manager(&manager), ..target.clone() };
        // An object without a hash has rivals too, though it may never have been as rendered.
        let is_drift = aim.rivals.is_some() && live.annotation(names::HASH).is_some();
        let repair = Write::new(target, Op::Repair(Repair { body, manager, live, suspects, is_drift }));
        Some(Write { aim: aim.clone(), ..repair }.in_lane(Lane::Repair))
    }
}

impl From<Write> for Change {
    fn from(write: Write) -> Self {
        Self { write, beforehand: vec![], edited: vec![], drifted: vec![], suspects: vec![], unreachable: None }
    }
}

pub enum Outcome {
    InSync,
    Write(Box<Change>),
    /// It cannot be written, for now or until a person acts.
    Blocked(Problem),
    Unwanted(Unwanted),
    /// It is optional, and its kind is not served. The text says which.
    NotServed(String),
}

pub(super) fn of_fault(child: &Child, fault: &Fault) -> Problem {
    Problem::of_fault(&format!("child {}", child.id), fault, child.reads_cluster())
}

/// One item of an entry, or an entry whose items are not known.
pub struct Compared<'a> {
    pub child: &'a Child,
    pub item: Option<&'a Item<'a>>,
    /// As rendered, with the cluster's values at ignored paths.
    pub desired: Option<Object>,
    /// The object if it is this parent's, or the target of a `Patch`.
    pub live: Option<Object>,
    /// It is a `Once` child whose outcome is known, so it needs no object any more.
    pub has_run: bool,
    pub outcome: Outcome,
    /// It counts only once no write is needed.
    pub readiness: Readiness,
    /// Why it is not ready yet, in its own words.
    pub cause: Option<String>,
}

impl<'a> Compared<'a> {
    pub(super) fn new(child: &'a Child, item: Option<&'a Item<'a>>, outcome: Outcome) -> Self {
        let readiness = Readiness::NotReady("it does not exist".into());
        Self { child, item, desired: None, live: None, has_run: false, outcome, readiness, cause: None }
    }

    /// Gives up the trees of one of many objects, which must not all be in memory until the plan ends.
    pub(super) fn fold(&mut self) {
        self.live.iter_mut().for_each(Object::close);
        self.desired.iter_mut().for_each(Object::fold);
        if let Outcome::Write(change) = &mut self.outcome {
            change.beforehand.iter_mut().chain([&mut change.write]).for_each(Write::fold);
        }
    }

    pub fn object(&self) -> Option<&'a ObjectRef> {
        self.item?.object()
    }

    /// Whether it is wanted, or may be, and is not ready. No `readyWhen` speaks for an object whose controller has not
    /// seen its last change.
    pub fn is_down(&self) -> bool {
        let is_unsettled = |live: &Object| live.is_terminating() || kstatus::is_behind(&live.open());
        !matches!(self.outcome, Outcome::Unwanted(_) | Outcome::NotServed(_))
            && (!matches!(self.readiness, Readiness::Ready(_))
                || !self.has_run && self.live.as_ref().is_some_and(is_unsettled))
    }

    /// Whether it is wanted, or may be, and has no object that is going to stay.
    pub fn is_missing(&self) -> bool {
        let is_patch = self.child.ownership == Ownership::Patch;
        // A `Patch` without fields only looks, and one that does not render has not looked.
        let needs_target =
            || matches!(self.item, Some(Item { intent: Intent::Want(wanted), .. }) if wanted.has_fields());
        if self.object().is_none() {
            return matches!(self.outcome, Outcome::Blocked(_));
        }
        (!is_patch || needs_target()) && !self.has_run && self.live.as_ref().is_none_or(Object::is_terminating)
    }
}

/// What a child that no entry names is, besides that.
#[derive(Debug, PartialEq)]
pub enum Role {
    None,
    /// Its marker or its entry says `onDelete: Orphan`.
    Orphan,
    /// The definition reads it by name, or it is the parent itself.
    Input,
    /// Its entry has become a `Patch`, so it is to be someone else's.
    Patched,
    /// Another parent waits to adopt it.
    Claimed(Option<ObjectRef>),
    /// A Namespace or CRD that holds a child with one of the roles above, or with another controller. It becomes an orphan.
    Shelter,
}

impl Role {
    pub fn may_go(&self) -> bool {
        matches!(self, Self::None | Self::Claimed(_))
    }
}

/// A child that no entry names.
pub struct Leftover {
    pub owned: Rc<Owned>,
    pub role: Role,
}
