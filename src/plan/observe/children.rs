//! Finds a parent's children, and whatever stands where one belongs.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
    sync::Arc,
};

use super::{
    observer::Observer,
    world::{Listed, Query},
};
use crate::{
    definition::Builtin,
    model::{self, Kind, KindName, Object, ObjectRef, Seen, Selector, names},
    plan::{
        fields,
        problem::Reason,
        stored::{
            claim, enrolment,
            marker::{self, Marker},
        },
        write::Identity,
    },
    program::Child,
    template::Fault,
};

/// One of the parent's children, proved by its marker.
#[derive(Debug)]
pub struct Owned {
    pub kind: Arc<Kind>,
    pub reference: ObjectRef,
    pub object: Object,
    pub marker: Marker,
}

/// The objects that have the parent's label or its claim.
#[derive(Debug, Default)]
pub struct Labelled {
    /// Sorted by identity within each kind.
    pub owned: Vec<Rc<Owned>>,
    pub claimed: Vec<(Arc<Kind>, Object)>,
}

impl Labelled {
    /// Among those of one kind.
    pub fn find(&self, object: &ObjectRef) -> Option<&Rc<Owned>> {
        self.owned.get(self.owned.binary_search_by(|one| one.reference.cmp(object)).ok()?)
    }

    /// Adds each object once, though there is a view of it for each version. The one in which it was applied is
    /// preferred, since `managedFields` speak of that one's fields.
    fn add_kind(&mut self, views: &[Rc<Self>], manager: &str) {
        let mut owned: Vec<_> = views.iter().flat_map(|view| &view.owned).cloned().collect();
        let mut claimed: Vec<_> = views.iter().flat_map(|view| &view.claimed).cloned().collect();
        if views.len() > 1 {
            let is_as_applied = |one: &Owned| {
                let is_it = |entry: &serde_json::Value| {
                    fields::is_apply_of(entry, manager) && entry["apiVersion"] == one.kind.api_version()
                };
                fields::entries(&one.object.open()).iter().any(is_it)
            };
            owned.sort_by_cached_key(|one| (one.reference.clone(), !is_as_applied(one)));
            owned.dedup_by(|one, other| one.reference == other.reference);
            claimed.sort_by_cached_key(|(_, object)| object.reference());
            claimed.dedup_by_key(|(_, object)| object.reference());
        }
        self.owned.append(&mut owned);
        self.claimed.append(&mut claimed);
    }
}

/// Whose an existing object is.
#[derive(Debug)]
pub enum Holder {
    /// The marker is `None` if someone has removed or edited it.
    ThisParent(Option<Marker>),
    /// A deleted parent of the same name. The garbage collector is about to take the object.
    EarlierParent,
    AnotherParent(Marker),
    Nobody,
}

pub struct Children<'a> {
    observer: &'a Observer<'a>,
    /// Whether to read before each create. Otherwise a stranger's object shows when the create is refused.
    looks_first: bool,
    known_strangers: &'a BTreeSet<ObjectRef>,
    strangers: RefCell<BTreeSet<ObjectRef>>,
    by_kind: RefCell<HashMap<KindName, Result<Rc<Labelled>, Fault>>>,
}

impl<'a> Children<'a> {
    pub fn new(observer: &'a Observer<'a>, known_strangers: &'a BTreeSet<ObjectRef>) -> Self {
        let subject = observer.subject;
        // Where a stranger may already have been met, a read costs less than a refused write after every restart.
        let was_stalled = ["Stalled", "Reconciled", "Ready"]
            .into_iter()
            .filter_map(|name| model::condition(&subject.parent, name))
            .any(|found| found["type"] == "Stalled" || found["reason"] == Reason::NotOwned.to_string());
        let mut builtin = subject.program.status.iter().flat_map(|status| &status.builtin);
        let tells_in_status = builtin.any(|part| *part != Builtin::ObservedGeneration);
        let looks_first = was_stalled || !tells_in_status || subject.setup.is_dry;
        Self { observer, looks_first, known_strangers, strangers: RefCell::default(), by_kind: RefCell::default() }
    }

    pub fn take_strangers(&self) -> BTreeSet<ObjectRef> {
        self.strangers.take()
    }

    fn has_our_labels(&self, object: &Object) -> bool {
        object.label(names::BUCKET_LABEL).is_some()
            && object.label(names::PARENT_LABEL) == Some(&self.observer.subject.id)
    }

    /// A kind that is not served has none.
    pub fn of_kind(&self, name: &KindName) -> Result<Rc<Labelled>, Fault> {
        if let Some(known) = self.by_kind.borrow().get(name) {
            return known.clone();
        }
        let found = self.read_kind(name).map(Rc::new);
        self.by_kind.borrow_mut().insert(name.clone(), found.clone());
        found
    }

    /// The objects outlive the version that the definition names.
    fn served(&self, name: &KindName) -> Result<Option<Arc<Kind>>, Fault> {
        self.observer.kind(name)?.map_or_else(|| self.observer.kind(&name.id.preferred()), |kind| Ok(Some(kind)))
    }

    /// A definition that names its namespaces watches no others, but must clean up in one that it has just dropped.
    fn labelled(&self, kind: &Arc<Kind>) -> Listed {
        let (world, subject) = (self.observer.world, self.observer.subject);
        let (program, home) = (subject.program, subject.reference.namespace.as_deref());
        let is_dropped = program.names_its_namespaces() && !program.covers_namespace(home);
        if !(is_dropped && kind.namespaced && enrolment::is_possible(subject)) {
            return world.labelled(kind);
        }
        let (namespace, selector) =
            (home.map(str::to_owned), Selector::label(names::PARENT_LABEL, vec![subject.id.clone()]));
        let at_home =
            world.list(kind, &Query { namespace, selector, literal_namespace: true, literal_selector: false })?;
        let elsewhere = world.labelled(kind)?;
        let mut all = Vec::from_iter(elsewhere.iter().filter(|one| one.namespace() != home).chain(&*at_home).cloned());
        all.sort_by_cached_key(Object::reference);
        Ok(all.into())
    }

    fn read_kind(&self, name: &KindName) -> Result<Labelled, Fault> {
        let (observer, subject, mut labelled) = (self.observer, self.observer.subject, Labelled::default());
        let Some(kind) = self.served(name)? else { return Ok(labelled) };
        let belongs = |object: &Object| self.has_our_labels(object) || claim::is_claimed_by(subject, object);
        let list = self.labelled(&kind).and_then(|list| observer.answers.overlay(&kind, list, 0, belongs));
        for object in observer.require(kind.resource(), list)?.iter() {
            observer.secrets.note(object);
            if claim::is_claimed_by(subject, object) {
                labelled.claimed.push((kind.clone(), object.clone()));
            }
            if let Some(marker) = Marker::proved(&object.open()).filter(|marker| marker.is_of(subject)) {
                let reference = kind.object(object.namespace(), object.name());
                labelled.owned.push(Rc::new(Owned { kind: kind.clone(), reference, object: object.clone(), marker }));
            }
        }
        Ok(labelled)
    }

    /// Those that the definition makes or made. The versions of one kind are next to each other.
    fn kinds(&self) -> Vec<&'a KindName> {
        let current = self.observer.subject.program.owned_kinds();
        let former = self.observer.world.former_kinds().iter();
        current.iter().copied().chain(former.filter(|former| current.iter().all(|name| name.id != former.id))).collect()
    }

    /// The objects that have the parent's label or claim under a previous name. A kind that cannot be read is left out:
    /// that rules out every removal, and [`Self::all`] reports it.
    pub fn left_by(&self, previous: &names::Slug) -> Vec<(Arc<Kind>, Object)> {
        let (observer, mut found) = (self.observer, BTreeMap::new());
        let id = previous.parent_id(observer.subject.reference);
        let (label, claim) = (id.to_string(), format!("{}{id}", names::CLAIM_PREFIX));
        let belongs =
            |object: &Object| object.label(names::PARENT_LABEL) == Some(&label) || object.label(&claim).is_some();
        for kind in self.kinds().into_iter().filter_map(|name| self.served(name).ok()?) {
            let list = observer
                .world
                .labelled_as(&kind, id)
                .and_then(|list| observer.answers.overlay(&kind, list, 0, belongs));
            for object in observer.require(kind.resource(), list).iter().flat_map(|list| list.iter()) {
                observer.secrets.note(object);
                // `managedFields` speak of the fields of the version that it was applied in.
                let is_as_applied = |entry: &serde_json::Value| {
                    [previous.manager(), observer.subject.manager.clone()]
                        .iter()
                        .any(|name| fields::is_apply_of(entry, name))
                        && entry["apiVersion"] == kind.api_version()
                };
                if !found.contains_key(&object.reference()) || fields::entries(&object.open()).iter().any(is_as_applied)
                {
                    found.insert(object.reference(), (kind.clone(), object.clone()));
                }
            }
        }
        found.into_values().collect()
    }

    /// Those of every kind that the definition makes or made, and the faults that hide others.
    pub fn all(&self) -> (Labelled, Vec<Fault>) {
        let (observer, names, mut all, mut faults) = (self.observer, self.kinds(), Labelled::default(), vec![]);
        for versions in names.chunk_by(|one, other| one.id == other.id) {
            let views = versions.iter().filter_map(|name| self.of_kind(name).map_err(|fault| faults.push(fault)).ok());
            all.add_kind(&views.collect::<Vec<_>>(), &observer.subject.manager);
        }
        (all, faults)
    }

    /// The objects with an entry of `managedFields` that passes the test, in these namespaces or in all. It goes through
    /// the whole kind.
    pub fn patched(
        &self,
        kind: &Arc<Kind>,
        namespaces: &BTreeSet<String>,
        test: impl Fn(&Object, &serde_json::Value) -> bool,
    ) -> Result<Vec<ObjectRef>, Fault> {
        /// Each is a watch, and beyond these the namespaces share one.
        const FEW: usize = 4;
        let (observer, mut found) = (self.observer, vec![]);
        let passes = |live: Object| fields::entries(&live).iter().any(|entry| test(&live, entry));
        for namespace in namespaces.iter().cloned().map(Some).chain(namespaces.is_empty().then_some(None)) {
            let literal_namespace = namespaces.len() <= FEW;
            let query = Query { namespace, selector: Selector::default(), literal_namespace, literal_selector: true };
            let list = observer.answers.list(kind, &query, observer.world.list(kind, &query));
            let list = observer.require(kind.resource(), list)?;
            found.extend(list.iter().filter(|one| passes(one.open())).map(Object::reference));
        }
        Ok(found)
    }

    /// Whether the caches show the object as the same parent's child under another definition.
    pub fn is_siblings(&self, kind: &Arc<Kind>, object: &ObjectRef) -> bool {
        let subject = self.observer.subject;
        let Some(Seen::Present(found)) = self.observer.world.child(kind, object) else { return false };
        Marker::written(&found).is_some_and(|marker| marker.parent == *subject.reference && !marker.is_of(subject))
    }

    /// The occupant of the place of an entry's child. An entry that may adopt it looks before it creates.
    pub fn occupant_for(&self, child: &Child, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Option<Object>, Fault> {
        self.occupant(kind, object, self.observer.subject.program.may_adopt(child))
    }

    /// The object where a child belongs, whoever's it is.
    pub fn occupant(&self, kind: &Arc<Kind>, object: &ObjectRef, look_first: bool) -> Result<Option<Object>, Fault> {
        let (observer, identity) = (self.observer, Identity::Definition);
        let seen = observer.answers.object(kind, object, identity).unwrap_or_else(|| {
            match observer.world.child(kind, object) {
                Some(Seen::Present(found)) if self.has_our_labels(&found) => Seen::Present(found),
                Some(Seen::Unknown(doubt)) => Seen::Unknown(doubt),
                _ if self.known_strangers.contains(object) => observer.see(kind, object, identity),
                None if look_first || self.looks_first => observer.ask(kind, object, identity),
                cached => cached.unwrap_or(Seen::Absent),
            }
        });
        let found = observer.require(object, seen.known())?;
        if let Some(found) = &found {
            observer.secrets.note(found);
            // No event of a stranger's object would wake this parent, unless it reads that object by name.
            if !self.has_our_labels(found) && self.strangers.borrow_mut().insert(object.clone()) {
                observer.world.get(kind, object, identity);
            }
        }
        Ok(found)
    }

    pub fn holder(&self, kind: &Kind, object: &ObjectRef, live: &Object) -> Holder {
        let subject = self.observer.subject;
        // Proving a marker takes a parse, which the list of this kind may have done already.
        let listed = self.by_kind.borrow().get(&kind.name()).and_then(|list| list.as_ref().ok()?.find(object).cloned());
        let marker =
            listed.filter(|one| one.object == *live).map(|one| one.marker.clone()).or_else(|| Marker::proved(live));
        match marker {
            Some(marker) if !marker.is_of(subject) => Holder::AnotherParent(marker),
            None if !marker::lost_its_marker(subject, live) => Holder::Nobody,
            _ if marker::is_of_earlier_parent(subject, live) => Holder::EarlierParent,
            marker => Holder::ThisParent(marker),
        }
    }

    /// The owner reference of a controller other than the parent.
    pub fn other_controller<'o>(&self, live: &'o Object) -> Option<&'o serde_json::Value> {
        // A parent read from a file has no uid.
        let uid = self.observer.subject.parent.uid();
        live.controller_uid().filter(|other| *other != uid && !uid.is_empty()).and_then(|_| live.controller())
    }
}
