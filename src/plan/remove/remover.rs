//! Collects the removals of one plan, and applies the rules that hold for all of them.

use std::{
    cell::{LazyCell, OnceCell},
    collections::{BTreeMap, HashSet},
    fmt,
    sync::Arc,
};

use super::removal::{Deletion, Method, Removal, RemovalReason};
use crate::{
    model::{Contents, ObjectRef, Propagation},
    plan::{
        compare::{Compared, Comparison, Leftover, Role, ties},
        desire::{Desire, Intent, Templates},
        loss::{Loss, LossKind, Withheld},
        observe::{Evidence, Owned},
        problem::Problem,
        write::{Target, Write},
    },
    template::Fault,
};

/// Why a child that no entry names stays all the same.
#[derive(Clone, Debug, PartialEq)]
pub enum Why {
    Unknown(Fault),
    MayBeWantedBy(String),
    Awaits(String),
    PassesTo(String),
    MovesTo(String),
    Unsheltered(ObjectRef),
    TakesTurns(ObjectRef),
    IsInput,
    Holds(String),
    IsControlledByAnother,
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(fault) => write!(f, "nothing is removed in doubt: {fault}"),
            Self::MayBeWantedBy(id) => write!(f, "the child {id} does not render, and may want it"),
            Self::Awaits(what) => write!(f, "{what} does not exist yet"),
            Self::PassesTo(id) => write!(f, "its patch may be passing to the child {id}"),
            Self::MovesTo(definition) => write!(f, "the definition {definition} names it, and is yet to take it over"),
            Self::Unsheltered(holder) => write!(f, "{holder}, which holds it, is not an orphan yet"),
            Self::TakesTurns(first) => write!(f, "its entry is rolling, and waits for {first}"),
            Self::IsInput => f.write_str("the definition reads it"),
            Self::Holds(what) => write!(f, "it would take {what} with it"),
            Self::IsControlledByAnother => f.write_str("something else has become its controller"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Kept {
    pub object: ObjectRef,
    pub why: String,
}

/// What takes the place of an update that the server refuses as immutable.
pub enum Replacement {
    Try(Write),
    Go(Removal),
    Withheld(Withheld),
    /// The refusal stands, for this reason.
    Declined(String),
}

#[derive(Default)]
pub struct Removals {
    pub removals: Vec<Removal>,
    pub replacements: BTreeMap<ObjectRef, Replacement>,
    pub kept: Vec<Kept>,
    /// What will go once another child has gone, or has come.
    pub queued: Vec<Loss>,
    pub problems: Vec<Problem>,
    /// Something has yet to go that none of the removals is about.
    pub is_waiting: bool,
}

pub struct Remover<'a, 'p> {
    pub(super) templates: &'a Templates<'a, 'p>,
    pub(super) desire: &'a Desire<'a>,
    pub(super) comparison: &'a Comparison<'a>,
    /// Gathered when the first removal needs it, so that a parent at rest pays nothing.
    evidence: Option<Result<Arc<Evidence>, Fault>>,
    /// The parent, and the objects that the entries name.
    named: OnceCell<Contents>,
    /// The Namespaces and CRDs that are to stay, and do not say so yet.
    unmarked: OnceCell<Vec<&'a Owned>>,
    pub(super) found: Removals,
}

impl<'a, 'p> Remover<'a, 'p> {
    pub fn new(templates: &'a Templates<'a, 'p>, desire: &'a Desire<'a>, comparison: &'a Comparison<'a>) -> Self {
        Self {
            templates,
            desire,
            comparison,
            evidence: None,
            named: OnceCell::new(),
            unmarked: OnceCell::new(),
            found: Removals::default(),
        }
    }

    pub fn finish(self) -> Removals {
        self.found
    }

    pub(super) fn evidence(&mut self) -> Result<Arc<Evidence>, Fault> {
        self.evidence.get_or_insert_with(|| self.templates.observer.evidence()).clone()
    }

    /// What is read from now on is not part of the evidence.
    pub(super) fn close_evidence(&mut self) {
        self.evidence.get_or_insert_with(|| self.templates.observer.evidence());
    }

    pub(super) fn keep(&mut self, object: &ObjectRef, why: Why) {
        self.found.kept.push(Kept { object: object.clone(), why: why.to_string() });
    }

    pub(super) fn queue(&mut self, Leftover { owned, role }: &Leftover, reason: String) {
        let kind = if let Role::Claimed(_) = role { LossKind::HandOver } else { LossKind::Delete };
        self.found.queued.push(Loss::new(kind, &owned.object, None, reason));
    }

    /// Adds the removal, unless something is unknown.
    pub(super) fn propose(&mut self, target: Target, method: Method, reason: RemovalReason) {
        match self.evidence() {
            Ok(evidence) => self.found.removals.push(Removal::new(target, method, reason, evidence)),
            Err(fault) if matches!(method, Method::Withdraw(_)) => {
                self.hold("withdrawing the patch of", &target.object, fault)
            }
            Err(fault) => self.hold_back(&target.object, fault),
        }
    }

    pub(super) fn hold_back(&mut self, object: &ObjectRef, fault: Fault) {
        self.hold("removing", object, fault);
    }

    fn hold(&mut self, doing: &str, object: &ObjectRef, fault: Fault) {
        if !std::mem::replace(&mut self.found.is_waiting, true) {
            self.found.problems.push(Problem::of_fault(&format!("{doing} {object}"), &fault, true));
        }
        self.keep(object, Why::Unknown(fault));
    }

    /// Deletes the child, or hands it over if another parent waits for it.
    pub(super) fn let_go(&mut self, Leftover { owned, role }: &Leftover, reason: RemovalReason) {
        let (subject, live) = (self.templates.observer.subject, &owned.object);
        // Once it is handed over, nothing shows any more that its Namespace or CRD must stay.
        let is_unmarked = |one: &&Leftover| {
            !one.role.may_go()
                && !one.owned.object.is_terminating()
                && !one.owned.marker.orphan
                && one.owned.kind.id.holds_objects()
        };
        let unmarked = || self.comparison.leftovers.iter().filter(is_unmarked).map(|one| &*one.owned).collect();
        if let Role::Claimed(_) = role
            && let Some(shelter) =
                self.unmarked.get_or_init(unmarked).iter().find(|one| one.object.holds(&owned.reference))
        {
            return self.keep(&owned.reference, Why::Unsheltered(shelter.reference.clone()));
        }
        let method = match (role, &reason) {
            (Role::Claimed(_), _) => Method::HandOver(ties::disown(subject, live)),
            (_, RemovalReason::DeleteWhenIsTrue(_)) => Method::Delete(Deletion::of(live, Propagation::Foreground)),
            _ => Method::Delete(Deletion::of(live, Propagation::Background)),
        };
        self.propose(subject.child_target(&owned.kind, &owned.reference, Some(live)), method, reason);
    }

    /// What is not to go, and would go with this Namespace or CRD. `staying` are children that no entry names.
    pub(super) fn content(
        &self,
        one: &Owned,
        staying: &LazyCell<Contents, impl FnOnce() -> Contents>,
    ) -> Option<String> {
        if !one.kind.id.holds_objects() {
            return None;
        }
        let observer = self.templates.observer;
        let (program, home) = (observer.subject.program, observer.subject.setup.namespace);
        if !program.has_parent() && one.kind.id.is("", "Namespace") && one.reference.name == home {
            return Some("the definition's anchor".to_owned());
        }
        // A patch that does not render has not looked for its target.
        let may_exist = |one: &&Compared<'_>| {
            one.live.is_some() || one.item.is_some_and(|item| matches!(item.intent, Intent::Unknown { .. }))
        };
        let patched = self.comparison.objects.iter().filter(may_exist).filter_map(Compared::object);
        let named = [observer.subject.reference].into_iter().chain(self.desire.named_objects()).chain(patched);
        let held =
            self.named.get_or_init(|| named.collect()).first_in(&one.object).or_else(|| staying.first_in(&one.object));
        let input = || observer.find_named_input(|object| one.object.holds(object));
        let vague = self.desire.vague_entries().next().map(|child| format!("what the child {} wants", child.id));
        let may_hide_any =
            observer.may_hide_children(&one.object) || one.marker.orphan && observer.cannot_see_into(&one.object);
        let unseen = may_hide_any.then(|| "what may be left in namespaces that are not watched".to_owned());
        held.cloned().or_else(input).map(|object| object.to_string()).or(vague).or(unseen)
    }

    /// The ids of the entries that must outlast these children, and the patches that are to be withdrawn.
    pub(super) fn needed_by<'o>(&self, leaving: impl Iterator<Item = &'o Owned>) -> HashSet<&'a str> {
        let mut ids: HashSet<_> = leaving.map(|one| one.marker.child.as_str()).collect();
        let patches = self.comparison.patches.iter().filter(|applied| !applied.is_named && !applied.is_orphan());
        ids.extend(patches.filter_map(|applied| Some(applied.child?.id.as_str())));
        let mut needed = HashSet::new();
        // Entries come after what they depend on, so going backwards covers indirect dependencies.
        for child in self.templates.observer.subject.program.children.iter().rev() {
            if ids.contains(child.id.as_str()) || needed.contains(child.id.as_str()) {
                needed.extend(child.depends_on.iter().map(String::as_str));
            }
        }
        needed
    }
}
