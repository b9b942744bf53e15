//! Which item of an entry an object belongs to.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use crate::{
    definition::Ownership,
    model::{ObjectRef, ShortDigest},
    plan::{
        desire::{Desire, Entry, Intent, Item, Templates, Wanted},
        observe::Owned,
        problem::{Problem, Reason},
    },
    program::Child,
};

/// The objects that the items of one entry have named so far.
pub(super) struct Names<'a> {
    seen: HashSet<&'a ObjectRef>,
    /// The source of each object that the same source still names, or may. Another item must not take it over.
    holders: HashMap<&'a ObjectRef, ShortDigest>,
}

impl<'a> Names<'a> {
    pub fn of(templates: &Templates<'_, '_>, entry: &'a Entry<'_>) -> Self {
        let failing = entry.items().iter().filter(|item| matches!(item.intent, Intent::Unknown { .. }));
        let failing: HashSet<_> = failing.filter_map(|item| item.mark.source).collect();
        let holders = entry.items().iter().filter(|_| entry.child.ownership != Ownership::Patch).filter_map(|item| {
            let (source, object) = item.mark.source.zip(item.object())?;
            // A list that cannot be read lets no item be written.
            let list = templates.children.of_kind(&entry.served()?.get(&object.kind)?.name()).ok()?;
            let holder = list.find(object)?.marker.item.source?;
            (holder == source || failing.contains(&holder)).then_some((object, holder))
        });
        Self { seen: HashSet::new(), holders: holders.collect() }
    }

    /// An entry cannot write one object twice, and two entries cannot both own it.
    pub fn clash(
        &mut self,
        desire: &Desire<'_>,
        child: &Child,
        item: &Item<'_>,
        wanted: &'a Wanted<'_>,
    ) -> Option<Problem> {
        let (object, id) = (&wanted.object, &child.id);
        let message = if child.ownership == Ownership::Patch {
            (wanted.has_fields() && !self.seen.insert(object)).then(|| format!("child {id}: {object} is patched twice"))
        } else {
            let is_anothers = self.holders.get(object).is_some_and(|holder| item.mark.source != Some(*holder));
            let first =
                desire.named_by(object).filter(|first| first.id != *id || is_anothers || !self.seen.insert(object));
            first.map(|first| format!("child {id}: {object} is rendered twice, first by {}", first.id))
        };
        message.map(|message| Problem::stalled(Reason::RenderError, message))
    }
}

/// The child whose marker points to this item, by its source or else by its position.
pub(super) fn made_by(templates: &Templates<'_, '_>, child: &Child, item: &Item<'_>) -> Option<Rc<Owned>> {
    let is_its = |one: &&Rc<Owned>| match item.mark.source {
        Some(source) => one.marker.item.source == Some(source),
        None => one.marker.item.position == item.mark.position,
    };
    // A list that cannot be read has been noted as unknown.
    let mut lists = child.kinds.iter().filter_map(|name| templates.children.of_kind(name).ok());
    lists.find_map(|list| list.owned.iter().filter(|one| one.marker.child == child.id).find(is_its).cloned())
}
