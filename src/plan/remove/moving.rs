//! Whether an entry that has left the definition has turned up in another one of the same parent.
//!
//! When both are edited at once, the other has had no time yet to claim the object. So its templates are asked, with
//! nothing to read but the parent.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    definition::Ownership,
    model::{Cause, Doubt, Failure, GroupKind, Kind, KindName, Object, ObjectRef, Seen, names::Slug},
    plan::{
        compare::{Applied, drift::Drift},
        desire::{Intent, Renders, Templates, render_entries},
        fields::Owners,
        observe::{Answers, Children, Listed, Observer, Query, World},
        stored::memory::Memory,
        subject::Subject,
        write::Identity,
    },
    program::Program,
};

/// An entry of another definition that names an object.
struct Taker {
    definition: String,
    /// For a `Patch`, its manager and what it sets.
    patch: Option<(String, Object)>,
}

pub struct Takers<'a, 'p> {
    templates: &'a Templates<'a, 'p>,
    by_kind: HashMap<GroupKind, HashMap<ObjectRef, Vec<Taker>>>,
}

impl<'a, 'p> Takers<'a, 'p> {
    pub fn new(templates: &'a Templates<'a, 'p>) -> Self {
        Self { templates, by_kind: HashMap::new() }
    }

    /// The definition that is going to claim the child.
    pub fn of_child(&mut self, kind: &Arc<Kind>, object: &ObjectRef) -> Option<String> {
        self.of(kind, object).iter().find(|taker| taker.patch.is_none()).map(|taker| taker.definition.clone())
    }

    /// The definition that is going to patch the same target. One that wants other values has to wait for this patch.
    pub fn of_patch(&mut self, applied: &Applied<'_>) -> Option<String> {
        let live = applied.live.open();
        let can_join = |(manager, body): &(String, Object)| {
            let (owners, drift) =
                (Owners::of_apply(&live, manager), Drift { kind: &applied.kind, by_value: true, ignored: &[] });
            let differences = drift.run(body, &live, &owners);
            !owners.is_ours()
                && differences.iter().all(|one| one.found.is_null() || !one.managers.contains(&applied.manager))
        };
        let takers = self.of(&applied.kind, &live.reference());
        takers.iter().find(|taker| taker.patch.as_ref().is_some_and(can_join)).map(|taker| taker.definition.clone())
    }

    fn of(&mut self, kind: &Arc<Kind>, object: &ObjectRef) -> &[Taker] {
        let templates = self.templates;
        let named = self.by_kind.entry(kind.id.clone()).or_insert_with(|| {
            let (ours, mut named) = (templates.observer.subject.program, HashMap::<_, Vec<_>>::new());
            // A tenant cannot keep another's objects from being pruned.
            let is_candidate = |other: &&Arc<Program>| {
                other.children.iter().any(|child| child.kinds.contains(&kind.id))
                    && (other.service_account.is_none() || other.account() == ours.account())
            };
            for other in templates.observer.siblings().iter().filter(is_candidate) {
                named_by(other, templates, kind, |object, taker| named.entry(object.clone()).or_default().push(taker));
            }
            named
        });
        named.get(object).map_or(&[], Vec::as_slice)
    }
}

fn named_by(program: &Program, ours: &Templates<'_, '_>, kind: &Arc<Kind>, mut add: impl FnMut(&ObjectRef, Taker)) {
    let Subject { kind: parent_kind, reference, setup, ref parent, .. } = *ours.observer.subject;
    let subject = Subject { parent: parent.clone(), ..Subject::new(program, parent_kind, reference, setup) };
    let (world, answers, strangers, in_hand) = (OneKind(kind), Answers::default(), BTreeSet::new(), BTreeMap::new());
    let observer = Observer::new(&subject, &world, &answers, false);
    let children = Children::new(&observer, &strangers);
    let templates = Templates::new(&observer, &children, ours.run, &in_hand);
    if !program.selects(parent)
        || program.parent.when.as_ref().is_some_and(|when| when.test(&templates.scope()) != Ok(true))
    {
        return;
    }
    render_entries(&templates, program, &Memory::default(), false, &mut Renders::default());
    for entry in &templates.desire().entries {
        for (item, object) in entry.items().iter().filter_map(|item| Some((item, item.object()?))) {
            let patch = match (&item.intent, entry.child.ownership) {
                (Intent::Want(wanted), Ownership::Patch) if wanted.has_fields() => {
                    Some((program.slug.patch_manager(reference, &entry.child.id), wanted.body.clone()))
                }
                (_, Ownership::Patch) => continue,
                _ => None,
            };
            add(object, Taker { definition: program.name.clone(), patch });
        }
    }
}

/// A cluster of which nothing is known but that one kind is served.
struct OneKind<'a>(&'a Arc<Kind>);

fn unknown() -> Doubt {
    Doubt::Failed(Failure::new(Cause::Uncertain, "only another definition reads it"))
}

impl World for OneKind<'_> {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>> {
        if name.id == self.0.id { Seen::Present(self.0.clone()) } else { Seen::Unknown(unknown()) }
    }

    fn former_kinds(&self) -> &[KindName] {
        &[]
    }

    fn parent(&self, _: &ObjectRef) -> Seen<Object> {
        Seen::Unknown(unknown())
    }

    fn saw_orphaning(&self, _: &Object) -> bool {
        false
    }

    fn labelled(&self, _: &Arc<Kind>) -> Listed {
        Err(unknown())
    }

    fn child(&self, _: &Arc<Kind>, _: &ObjectRef) -> Option<Seen<Object>> {
        Some(Seen::Unknown(unknown()))
    }

    fn get(&self, _: &Arc<Kind>, _: &ObjectRef, _: Identity) -> Option<Seen<Object>> {
        Some(Seen::Unknown(unknown()))
    }

    fn list(&self, _: &Arc<Kind>, _: &Query) -> Listed {
        Err(unknown())
    }

    fn runs(&self, _: &Slug) -> Option<bool> {
        Some(true)
    }
}
