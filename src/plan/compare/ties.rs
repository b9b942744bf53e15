//! Keeps each child's ties to its parent as the definition says, even while the child itself cannot be written.
//! The garbage collector goes by those ties alone, whatever a later plan decides.

use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use serde_json::{Value, json};

use super::outcome::{Leftover, Role};
use crate::{
    definition::{OnDelete, Ownership},
    model::{Contents, Digest, FieldPath, GroupKind, Kind, Object, ObjectRef, names, record},
    plan::{
        desire::{Desire, Entry, Intent, Item, Templates, Wanted, render},
        fields::{self, Owners},
        observe::{Holder, Labelled, Observer, Owned},
        stored::{
            claim,
            marker::{self, Marker},
            memory::Memory,
        },
        subject::Subject,
        write::{Lane, Op, Write},
    },
    program::Child,
};

/// Answers what is asked of every child from sets, each made when it is first needed.
pub(super) struct Census<'a, 'p> {
    pub templates: &'a Templates<'a, 'p>,
    pub desire: &'a Desire<'a>,
    patched: OnceCell<HashSet<&'a ObjectRef>>,
    outlasting: OnceCell<Contents>,
    off_as_orphans: RefCell<HashMap<GroupKind, HashSet<ObjectRef>>>,
}

impl<'a, 'p> Census<'a, 'p> {
    pub fn new(templates: &'a Templates<'a, 'p>, desire: &'a Desire<'a>) -> Self {
        Self {
            templates,
            desire,
            patched: OnceCell::new(),
            outlasting: OnceCell::new(),
            off_as_orphans: RefCell::default(),
        }
    }

    fn is_patched(&self, object: &ObjectRef) -> bool {
        let patches = self.desire.entries.iter().filter(|entry| entry.child.ownership == Ownership::Patch);
        self.patched.get_or_init(|| patches.flat_map(Entry::items).filter_map(Item::object).collect()).contains(object)
    }

    /// Whether the wanted object is a Namespace or CRD that holds a child which is to outlast the parent. It must then
    /// be an orphan.
    pub fn is_shelter(&self, child: &Child, wanted: &Wanted<'_>) -> bool {
        let Self { templates, desire, .. } = self;
        let is_orphan = |object: &ObjectRef| desire.named_by(object).map(|child| child.on_delete == OnDelete::Orphan);
        let is_left = |one: &&Rc<Owned>| {
            is_orphan(&one.reference).unwrap_or(one.marker.orphan)
                || is_controlled_by_another(templates, one)
                || claimed(templates.observer, desire, one).is_some()
        };
        let outlasting = || {
            let (labelled, _) = templates.children.all();
            let left = labelled.owned.iter().filter(is_left).map(|one| &one.reference);
            desire.named_objects().filter(|object| is_orphan(object) == Some(true)).chain(left).collect()
        };
        wanted.kind.id.holds_objects()
            && (self.outlasting.get_or_init(outlasting).first_in(&wanted.body).is_some()
                || templates.observer.may_hide_children(&wanted.body)
                || self.must_keep_its_mark(child, wanted))
    }

    /// Only an engine that sees all that a holder contains can tell that its orphan mark is no longer needed.
    fn must_keep_its_mark(&self, child: &Child, wanted: &Wanted<'_>) -> bool {
        // An object that cannot be read is not written either.
        let live = || self.templates.children.occupant_for(child, &wanted.kind, &wanted.object).ok().flatten();
        self.templates.observer.cannot_see_into(&wanted.body)
            && live().and_then(|live| Marker::proved(&live)).is_some_and(|marker| marker.orphan)
    }

    /// Whether a revision on trial adopts the object, or has done so. It is an orphan until the rollout is complete, or a
    /// rollback would delete what was there before.
    pub fn is_borrowed(&self, child: &Child, wanted: &Wanted<'_>) -> bool {
        let (children, observer) = (self.templates.children, self.templates.observer);
        if !observer.subject.program.may_adopt(child) || !observer.is_on_trial() {
            return false;
        }
        // An object that cannot be read is not written either.
        let live = children.occupant(&wanted.kind, &wanted.object, true).ok().flatten();
        live.is_some_and(|live| match children.holder(&wanted.kind, &wanted.object, &live) {
            Holder::ThisParent(marker) => marker.is_some_and(|marker| marker.orphan),
            Holder::EarlierParent | Holder::AnotherParent(_) | Holder::Nobody => true,
        })
    }

    /// Whether an entry with `onDelete: Orphan` would name the object if it were on. It may be its old entry's new self.
    pub fn is_off_as_orphan(&self, kind: &Arc<Kind>, object: &ObjectRef) -> bool {
        let (observer, scope) = (self.templates.observer, &self.templates.scope());
        let is_candidate = |child: &Child| child.on_delete == OnDelete::Orphan && child.kinds.contains(&kind.id);
        let named = self.desire.entries.iter().filter(|entry| is_candidate(entry.child)).flat_map(|entry| {
            let off = entry.items().iter().filter(|item| matches!(item.intent, Intent::Unwanted(_)));
            off.filter_map(|item| render::identity(observer, entry.child, entry.served()?, &item.scope(scope)).ok())
        });
        self.off_as_orphans.borrow_mut().entry(kind.id.clone()).or_insert_with(|| named.collect()).contains(object)
    }
}

pub(super) fn leftover(census: &Census<'_, '_>, owned: Rc<Owned>) -> Leftover {
    let Census { templates, desire, .. } = census;
    let (observer, subject) = (templates.observer, templates.observer.subject);
    let child = subject.program.child(&owned.marker.child);
    let is_patched =
        child.map_or_else(|| census.is_patched(&owned.reference), |child| child.ownership == Ownership::Patch);
    let is_input = || {
        // A deleted parent is cleaned up after without any template, so that a lost input cannot hang it.
        if !subject.parent.is_terminating() {
            templates.read_inputs(Some(&owned.kind.id).filter(|kind| !kind.holds_objects()));
        }
        owned.reference == *subject.reference || observer.is_named_input(&owned.reference)
    };
    let role = match () {
        () if is_patched && desire.undecided_about(&owned.kind.id, None).is_none() => Role::Patched,
        () if owned.marker.orphan || child.is_some_and(|child| child.on_delete == OnDelete::Orphan) => Role::Orphan,
        () if child.is_none() && census.is_off_as_orphan(&owned.kind, &owned.reference) => Role::Orphan,
        () if is_input() => Role::Input,
        () => claimed(observer, desire, &owned).unwrap_or(Role::None),
    };
    // An orphan has no use to its parent any more, so one that waits for it may have it too.
    let role = if role == Role::Orphan { claimed(observer, desire, &owned).unwrap_or(role) } else { role };
    Leftover { owned, role }
}

/// Whether a controller has taken the child over. One that the template itself names has not.
pub fn is_controlled_by_another(templates: &Templates<'_, '_>, one: &Owned) -> bool {
    templates.children.other_controller(&one.object).is_some_and(|controller| {
        let references = Owners::of_apply(&one.object, &templates.observer.subject.manager);
        !references.field("metadata").field("ownerReferences").item(&["uid".to_owned()], controller).is_ours()
    })
}

/// Whether this very parent gave it one. It goes by the marker, since the entry may have changed or left since the child was last written.
pub fn was_given_a_reference(subject: &Subject<'_>, memory: &Memory, one: &Owned) -> bool {
    let is_before_delete = one.marker.deletion.is_some()
        // Stored format 1 does not mark these.
        || subject.program.child(&one.marker.child).is_some_and(|child| child.before_delete);
    !one.marker.orphan
        && !is_before_delete
        && memory.witness(subject).is_none()
        && subject.can_own(&one.reference)
        && !marker::is_of_earlier_parent(subject, &one.object)
}

/// Finds the Namespaces and CRDs that would take along a child that is to outlast its parent's need of it.
pub(super) fn mark_shelters(templates: &Templates<'_, '_>, leftovers: &mut [Leftover]) {
    let may_shelter = |one: &Leftover| one.role == Role::None && one.owned.kind.id.holds_objects();
    if !leftovers.iter().any(may_shelter) {
        return;
    }
    let outlasts = |one: &&Leftover| one.role != Role::None || is_controlled_by_another(templates, &one.owned);
    let outlasting: Contents = leftovers.iter().filter(outlasts).map(|one| &one.owned.reference).collect();
    let holds_any =
        |holder: &Object| outlasting.first_in(holder).is_some() || templates.observer.may_hide_children(holder);
    for one in leftovers.iter_mut().filter(|one| may_shelter(one) && holds_any(&one.owned.object)) {
        one.role = Role::Shelter;
    }
}

/// Whether a parent waits for the child that cannot hold on to it by an owner reference, so that only a finalizer gives
/// the time to hand it over. `rbac` grants the right to set one only for an entry that names a namespace.
pub(super) fn has_far_claimant(subject: &Subject<'_>, child: &Child, one: &Owned) -> bool {
    child.on_delete == OnDelete::Delete
        && child.metadata("namespace").is_some()
        && subject.kind.namespaced
        && claim::of_others(subject, &one.object)
            .iter()
            .flatten()
            .any(|claim| !claim.moving && !one.object.has_owner(&claim.uid))
}

/// A claim counts unless its parent is known to be gone.
fn claimed(observer: &Observer<'_>, desire: &Desire<'_>, Owned { object, marker, .. }: &Owned) -> Option<Role> {
    let is_void = |claim: &claim::Claim| {
        let is_gone = |found: Option<&Object>| found.is_none_or(|one| one.uid() != claim.uid || one.is_terminating());
        let Subject { program, parent, .. } = observer.subject;
        if claim.moving {
            // For a parent that has opted out, every entry has as good as left.
            let is_in_force = |child: &Child| child.before_delete || desire.entry(&child.id).is_some();
            return program.child(&marker.child).is_some_and(is_in_force) || is_gone(Some(parent));
        }
        observer.is_certain(&claim.parent.kind.preferred(), &claim.parent, is_gone)
    };
    let standing =
        claim::of_others(observer.subject, object).into_iter().find(|claim| !claim.as_ref().is_some_and(is_void))?;
    Some(Role::Claimed(standing.map(|claim| claim.parent)))
}

pub(super) fn settle(subject: &Subject<'_>, memory: &Memory, Leftover { owned, role }: &Leftover) -> Option<Write> {
    // While there is a witness, a child may never have had a reference.
    let has_lost_reference = memory.own_witness(subject).is_none()
        && was_given_a_reference(subject, memory, owned)
        && !owned.object.has_owner(subject.parent.uid());
    match role {
        // A new marker would hide this sign of `--cascade=orphan`.
        _ if subject.parent.is_terminating() && has_lost_reference => None,
        Role::Patched if !owned.object.is_terminating() => Some(upkeep(subject, owned, disown(subject, &owned.object))),
        _ => {
            let says_orphan =
                subject.program.child(&owned.marker.child).is_some_and(|child| child.on_delete == OnDelete::Orphan);
            loosen(
                subject,
                memory,
                owned,
                matches!(role, Role::Orphan | Role::Input | Role::Shelter) || owned.marker.orphan || says_orphan,
            )
        }
    }
}

fn upkeep(subject: &Subject<'_>, one: &Owned, op: Op) -> Write {
    subject.write_child(&one.kind, &one.object, op).in_lane(Lane::Upkeep)
}

/// The next write, if the child is tied more tightly than it should be. Only its own entry ever tightens a tie.
pub(super) fn loosen(subject: &Subject<'_>, memory: &Memory, one: &Owned, is_orphan: bool) -> Option<Write> {
    let live = &Some(one.object.open()).filter(|live| !live.is_terminating())?;
    if is_orphan && !one.marker.orphan {
        let (mut body, marker) =
            (fields::as_applied(&one.kind, live, &subject.manager), Marker { orphan: true, ..one.marker.clone() });
        let path = FieldPath::keys(&["metadata", "annotations", names::OWNER]);
        path.set(&mut body, record::write(&marker).into());
        marker::set_reference(subject, None, &mut body);
        return Some(upkeep(subject, one, Op::apply(body, live)).aiming_at(
            Digest::of(&marker),
            vec![path],
            &live.uid(),
        ));
    }
    if !is_orphan && memory.witness(subject).is_none() {
        return None;
    }
    // A claimant's reference only served to keep the child from going with this parent's.
    let claims = claim::of_others(subject, live);
    if claims.is_empty() && !live.has_owner(subject.parent.uid()) {
        return None;
    }
    let must_go = |owner: &Value| {
        owner["uid"] == subject.parent.uid() || claims.iter().flatten().any(|claim| owner["uid"] == claim.uid)
    };
    // An apply would leave a reference that another manager owns too.
    let others = || live.owners().iter().filter(|owner| !must_go(owner)).cloned().collect::<Value>();
    live.owners()
        .iter()
        .any(must_go)
        .then(|| upkeep(subject, one, Op::amend(live, json!({"ownerReferences": others()}))))
}

/// The write after which the object is nobody's child. All else about it stays as it is.
pub fn disown(subject: &Subject<'_>, live: &Object) -> Op {
    let is_ours = |entry: &Value| fields::is_apply_of(entry, &subject.manager);
    Op::amend(
        live,
        json!({
            "labels": {names::DEFINITION_LABEL: null, names::PARENT_LABEL: null, names::BUCKET_LABEL: null},
            "annotations": {names::OWNER: null, names::HASH: null},
            "ownerReferences": live.owners().iter().filter(|owner| owner["uid"] != subject.parent.uid()).collect::<Vec<_>>(),
            "finalizers": live.finalizers().filter(|name| *name != names::ONCE_FINALIZER).collect::<Vec<_>>(),
            "managedFields": fields::merge_entries(live, fields::UNKNOWN_MANAGER, "Update", is_ours, json!({})),
        }),
    )
}

/// Takes the finalizer off a `Once` child whose outcome is on the parent, or no longer matters.
pub fn end_once(subject: &Subject<'_>, desire: &Desire<'_>, remembered: &Memory, one: &Owned) -> Option<Write> {
    let op = Op::remove_finalizer(&one.object, names::ONCE_FINALIZER)?;
    let matters = desire.named_by(&one.reference).map_or_else(
        || desire.may_want(&one.reference, Some(&one.marker.child)),
        |child| child.ownership == Ownership::Once,
    );
    (!matters || remembered.once.get(&one.reference).is_some()).then(|| subject.write_child(&one.kind, &one.object, op))
}

/// Takes back the claims on the objects that the parent now has, or no longer wants.
pub fn spent_claims(subject: &Subject<'_>, desire: &Desire<'_>, labelled: &Labelled) -> Vec<Write> {
    let is_spent = |live: &Object| {
        let object = live.reference();
        let still_waits = desire
            .named_by(&object)
            .map_or_else(|| desire.may_want(&object, None), |child| child.adopt || claim::is_moving_to(subject, live));
        !still_waits || Marker::proved(live).is_some_and(|marker| marker.is_of(subject))
    };
    let spent = labelled.claimed.iter().filter(|(_, live)| is_spent(live));
    spent
        .map(|(kind, live)| subject.write_child(kind, live, claim::take_back(subject, live)).in_lane(Lane::Upkeep))
        .collect()
}
