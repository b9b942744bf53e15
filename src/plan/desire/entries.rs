//! Renders the child entries, each only once in a pass unless something that it read has changed.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    found::Found,
    hashing,
    intent::{Entry, Intent, Intents, Item, Unwanted, Wanted},
    kept_keys::keep_keys,
    patched_status::PatchedStatus,
    render::{self, Product},
    served::Served,
    templates::Templates,
};
use crate::{
    definition::Ownership,
    model::{Allowance, Kind, Object, ObjectRef, ShortDigest},
    plan::{
        fields,
        stored::{
            hash::{Hash, Rule},
            marker::{self, ItemMark, Tie},
            memory::Memory,
            slot::Slot,
            undo::Undo,
        },
    },
    program::{Child, Program},
    template::{Fault, Group, MAX_OBJECTS, Names, Scope, stored_name},
};

/// An entry's intents, with all that they were made from.
struct Render<'p> {
    served: Served,
    items: Arc<[Item<'p>]>,
    parent: Object,
    members: Vec<(Group, &'p str, Result<Found, Fault>)>,
    /// When time alone may change it.
    expires: Option<Timestamp>,
    work: u64,
}

/// What is left for the entries that are still to be rendered.
struct Room {
    objects: usize,
    whole: Allowance,
}

impl Room {
    fn fit<'p>(&mut self, mut item: Item<'p>) -> Item<'p> {
        if let Intent::Want(wanted) = &mut item.intent
            && !self.whole.admits(&wanted.body)
        {
            wanted.body.fold();
        }
        item
    }
}

/// By the entry's position.
#[derive(Default)]
pub struct Renders<'p>(HashMap<usize, Render<'p>>);

/// Renders the ordinary entries or those of `beforeDelete`. The result is in [`Templates::desire`].
pub fn render_entries<'p>(
    templates: &Templates<'_, 'p>,
    program: &'p Program,
    memory: &Memory,
    before_delete: bool,
    renders: &mut Renders<'p>,
) {
    let mut room = Room { objects: MAX_OBJECTS, whole: Allowance::default() };
    for child in program.children.iter().filter(|child| child.before_delete == before_delete) {
        let served = Served::read(templates.observer, child);
        let (intents, skipped) = templates.skips.watch(|| match served.has_any() {
            Ok(true) => match renders.items(templates, memory, child, &served, &mut room) {
                Ok(items) => Intents::Each(served, items),
                Err(fault) => Intents::Unknown(fault),
            },
            Ok(false) => Intents::NotServed,
            Err(fault) => Intents::Unknown(fault),
        });
        let entry = Entry { child, intents, skipped: skipped.map(|(fault, _)| fault) };
        // Each plan must meet the skipped items itself.
        if entry.any_skipped().is_some() {
            renders.0.remove(&child.position);
        }
        room.objects -= entry.items().len();
        templates.publish(entry);
    }
}

impl<'p> Renders<'p> {
    fn items(
        &mut self,
        templates: &Templates<'_, 'p>,
        memory: &Memory,
        child: &'p Child,
        served: &Served,
        room: &mut Room,
    ) -> Result<Arc<[Item<'p>]>, Fault> {
        let (run, scope) = (templates.run, templates.scope());
        if let Some(earlier) = self.0.get(&child.position).filter(|earlier| earlier.items.len() <= room.objects)
            && earlier.still_holds(templates, served, &scope)
            && !hashing::is_due(templates, memory, child, &earlier.items)
        {
            return earlier.reuse(templates);
        }
        // It may be large, and must not stay beside its successor.
        self.0.remove(&child.position);
        let (work_before, rounds) = (run.work(), scope.for_each(child.for_each.as_ref())?);
        if rounds.len() > room.objects {
            return Err(Fault::Invalid(format!("more than the limit of {MAX_OBJECTS} objects for one parent")));
        }
        let items: Arc<[_]> = rounds
            .into_iter()
            .enumerate()
            .map(|(index, scope)| room.fit(item(templates, memory, child, served, index, &scope)))
            .collect();
        if !run.is_spent() {
            let inputs = child.inputs.iter().map(|id| (Group::Inputs, id.as_str()));
            let members = inputs.chain(child.reads.iter().map(|id| (Group::Children, id.as_str())));
            let render = Render {
                served: served.clone(),
                items: items.clone(),
                parent: templates.observer.subject.parent.clone(),
                members: members.filter_map(|(group, id)| Some((group, id, templates.found(group, id)?))).collect(),
                expires: run.next_wake(),
                work: run.work() - work_before,
            };
            self.0.insert(child.position, render);
        }
        Ok(items)
    }
}

impl<'p> Render<'p> {
    /// Reading the members again also makes them part of this plan's evidence.
    fn still_holds(&self, templates: &Templates<'_, 'p>, served: &Served, scope: &Scope<'_>) -> bool {
        self.served.is_same(served)
            && self.parent == templates.observer.subject.parent
            && self.expires.is_none_or(|moment| templates.run.now < moment)
            && self.members.iter().all(|(group, id, found)| {
                drop(templates.member(*group, id, scope));
                templates.found(*group, id).as_ref() == Some(found)
            })
    }

    fn reuse(&self, templates: &Templates<'_, 'p>) -> Result<Arc<[Item<'p>]>, Fault> {
        // The limit must not depend on how many plans a pass takes.
        templates.run.charge(self.work)?;
        self.expires.inspect(|moment| templates.run.wake_at(*moment));
        for item in self.items.iter() {
            if let Intent::Want(wanted) = &item.intent
                && wanted.kind.id.is_secret()
            {
                templates.observer.secrets.note(&wanted.body);
            }
        }
        Ok(self.items.clone())
    }
}

fn item<'p>(
    templates: &Templates<'_, 'p>,
    memory: &Memory,
    child: &'p Child,
    served: &Served,
    index: usize,
    scope: &Scope<'_>,
) -> Item<'p> {
    let source = child.skips_errors.then(|| stored_name(&scope.local("item")?)).flatten();
    let mark =
        ItemMark { position: child.max_unavailable.map(|_| index), source: source.as_ref().map(ShortDigest::of) };
    let intent = intent(templates, memory, child, served, mark, scope).unwrap_or_else(|fault| {
        let is_its_own = child.skips_errors && scope.may_skip(&fault);
        let fault = scope.blame_item(fault, child.for_each.as_ref(), child.skips_errors);
        // Without its identity the entry is vague, which keeps more and not less.
        Intent::Unknown { object: render::identity(templates.observer, child, served, scope).ok(), fault, is_its_own }
    });
    Item { round: scope.local("item").zip(scope.local("loop")), mark, intent }
}

fn intent<'p>(
    templates: &Templates<'_, 'p>,
    memory: &Memory,
    child: &'p Child,
    served: &Served,
    mark: ItemMark,
    scope: &Scope<'_>,
) -> Result<Intent<'p>, Fault> {
    if child.delete_when.as_ref().map_or(Ok(false), |expr| expr.test(scope))? {
        return Ok(Intent::Unwanted(Unwanted::DeleteWhen));
    }
    if !child.when.as_ref().map_or(Ok(true), |expr| expr.test(scope))? {
        return Ok(Intent::Unwanted(Unwanted::When));
    }
    let (observer, subject) = (templates.observer, templates.observer.subject);
    let render = || render::object(observer, child, served, scope);
    let (product, skipped) = templates.skips.watch(|| hashing::rendered(templates, memory, child, render));
    if skipped.is_some() {
        // Only if its name rests on the skipped item too does that reach the entry, and make it vague.
        drop(render::identity(observer, child, served, scope));
    }
    let (product, has_blank) = product?;
    let (ref kind, object, mut body, kept) = match product {
        Product::Object { kind, reference, body, kept } => (kind, reference, body, kept),
        Product::NotServed { kind, name } => return Ok(Intent::NotServed { kind, name }),
    };
    if let Some((fault, gap)) = &skipped {
        // A render that has failed on the live object must not be reused.
        let applied =
            applied(templates, child, kind, &object).inspect_err(|_| templates.skips.meet(observer, fault))?;
        keep_keys(gap, &applied, (&child.object, &kind.shape), &mut body);
    }
    // The server would ignore it.
    let status = kind.status_subresource.then(|| body.as_object_mut()?.remove("status")).flatten();
    let rules = child.ignore.iter().map(|(path, when)| {
        let active = when.as_ref().map_or(Ok(true), |when| when.test(scope))?;
        Ok(Rule { path, conditional: when.is_some(), active })
    });
    let kept = kept.map(|path| Ok(Rule { path, conditional: false, active: true }));
    let ignore: Vec<_> = rules.chain(kept).collect::<Result<_, Fault>>()?;
    if child.ownership != Ownership::Patch {
        let tie = Tie::of(subject, memory, child, &object);
        marker::stamp(subject, (&child.id, mark), child.before_delete, tie, &object, &mut body);
    }
    let hash = Hash::ignoring(&body, kind, &ignore, scope.run)?;
    let mut wanted = Wanted::new(child, kind, object, body, ignore, hash);
    wanted.has_blank = has_blank;
    wanted.status = PatchedStatus::of(child, status, scope)?;
    wanted.skipped = skipped.map(|(fault, _)| Box::new(fault));
    Ok(Intent::Want(wanted))
}

/// What the entry has last written to the object, and still owns.
fn applied(templates: &Templates<'_, '_>, child: &Child, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Value, Fault> {
    let subject = templates.observer.subject;
    let (live, manager) = if child.ownership == Ownership::Patch {
        (templates.observer.get(kind, object)?, subject.program.slug.patch_manager(subject.reference, &child.id))
    } else {
        (templates.children.occupant_for(child, kind, object)?, subject.manager.clone())
    };
    let Some(live) = live else { return Ok(Value::Null) };
    let live = live.open();
    let mut applied = fields::as_applied(kind, &live, &manager);
    // A record that cannot be read stops the patch anyway.
    if let Ok(undo) = Undo::read(&live, &manager)
        && !undo.status.is_empty()
    {
        applied["status"] = Slot::outline(undo.status.notes.keys(), &live["status"])["status"].take();
    }
    Ok(applied)
}
