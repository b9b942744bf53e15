//! What the templates of one plan can read.

use std::{
    cell::{Ref, RefCell},
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    found::Found,
    inputs,
    intent::{Desire, Entry, Intent, Intents},
    render,
    served::Served,
    skips::Skips,
    unobserved,
};
use crate::{
    definition::Ownership,
    model::{GroupKind, Object, ObjectRef, Tracker},
    plan::{
        carried::InHand,
        observe::{Children, Holder, Observer},
    },
    program::{Child, Reuse},
    template::{self, Dynamic, Exposure, Expr, Fault, Gap, Group, Names, Run, Scope},
};

struct Memo {
    reuse: Reuse,
    /// `None` for a var.
    found: Option<Result<Found, Fault>>,
    value: Result<Dynamic, Fault>,
    /// It was worked out with a blank in place of a password's hash.
    has_blank: bool,
    /// An item that it was worked out without.
    skipped: Option<Fault>,
}

impl Memo {
    fn of(reuse: Reuse, found: Option<Result<Found, Fault>>, value: Result<Dynamic, Fault>) -> Self {
        Self { reuse, found, value, has_blank: false, skipped: None }
    }
}

/// `'p` is the life of the pass, and `'a` that of one plan in it.
pub struct Templates<'a, 'p> {
    pub observer: &'a Observer<'a>,
    pub children: &'a Children<'a>,
    pub run: &'a Arc<Run>,
    parent: Dynamic,
    pub in_hand: &'a BTreeMap<ObjectRef, InHand>,
    /// The entries that are rendered so far.
    desire: RefCell<Desire<'p>>,
    memos: RefCell<HashMap<(Group, String), Memo>>,
    pub skips: Skips,
}

impl<'a, 'p> Templates<'a, 'p> {
    pub fn new(
        observer: &'a Observer<'a>,
        children: &'a Children<'a>,
        run: &'a Arc<Run>,
        in_hand: &'a BTreeMap<ObjectRef, InHand>,
    ) -> Self {
        let parent = show(observer, &observer.subject.parent);
        Self {
            observer,
            children,
            run,
            parent,
            in_hand,
            desire: RefCell::default(),
            memos: RefCell::default(),
            skips: Skips::default(),
        }
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope::new(self, self.run).with("parent", self.parent.clone())
    }

    /// An object as a template sees it.
    pub fn show(&self, object: &Object) -> Dynamic {
        show(self.observer, object)
    }

    pub fn desire(&self) -> Ref<'_, Desire<'p>> {
        self.desire.borrow()
    }

    /// From now on, templates see the entry's objects in the order of its items.
    pub(super) fn publish(&self, entry: Entry<'p>) {
        self.memos.borrow_mut().retain(|(group, id), memo| match group {
            Group::Children => *id != entry.child.id,
            _ => memo.reuse == Reuse::WholePlan,
        });
        self.desire.borrow_mut().push(entry);
    }

    /// The objects behind a member, if a template has read it.
    pub(super) fn found(&self, group: Group, id: &str) -> Option<Result<Found, Fault>> {
        self.memos.borrow().get(&(group, id.to_owned()))?.found.clone()
    }

    /// Whether a condition is true whatever the children are, as `expired or children.job.done` can be.
    pub fn holds_without_children(&self, condition: &Expr) -> bool {
        let names = WithoutChildren(self);
        condition.test(&Scope::new(&names, self.run).with("parent", self.parent.clone())).is_ok_and(|holds| holds)
    }

    /// Reads the inputs that could be of this kind, or all of them, even if no template has needed them so far. The
    /// observer then knows which objects are inputs. Gives the fault of the first that cannot be read.
    pub fn read_inputs(&self, kind: Option<&GroupKind>) -> Option<Fault> {
        let (scope, inputs) = (self.scope(), self.observer.subject.program.inputs.iter());
        let chosen = inputs.filter(|input| kind.zip(input.literal_kind()).is_none_or(|(kind, its)| its.id == *kind));
        let faults: Vec<_> = chosen.filter_map(|input| self.member(Group::Inputs, &input.id, &scope).err()).collect();
        faults.into_iter().find(|fault| matches!(fault, Fault::Unreadable { .. }))
    }

    fn child_objects(&self, child: &Child, scope: &Scope<'_>) -> Result<Found, Fault> {
        let missing = Fault::missing(format!("children.{}", child.id));
        // A Patch's name may read the Patch itself.
        let placeholder = Memo::of(Reuse::WholePlan, None, Err(missing.clone()));
        self.memos.borrow_mut().insert((Group::Children, child.id.clone()), placeholder);

        // What went with its CRD says nothing about what is wanted. The entry itself reports that its kind is gone.
        for name in child.kinds.iter() {
            let kind = self.observer.kind(name)?;
            self.observer.rely_on_kind(name, kind.as_deref());
            if kind.is_none() && !child.optional {
                self.observer
                    .doubt(Fault::Unreadable { message: format!("{name} is not served"), is_forbidden: false });
            }
        }
        // What a child lacks for a skipped item, whatever is made from that child lacks too.
        let skipped = self.desire().entry(&child.id).and_then(Entry::any_skipped);
        skipped.inspect(|fault| self.skips.meet(self.observer, fault));
        let live = if child.ownership == Ownership::Patch { self.targets(child, scope)? } else { self.own(child)? };
        if child.for_each.is_some() {
            Ok(live.into_iter().collect())
        } else {
            live.into_iter().next().map(Found::One).ok_or(missing)
        }
    }

    /// The objects that an entry names, and after them those that it has under other names.
    fn own(&self, child: &Child) -> Result<Vec<Object>, Fault> {
        let desire = self.desire();
        let lists: Vec<_> = child.kinds.iter().map(|name| self.children.of_kind(name)).collect::<Result<_, _>>()?;
        let find = |object: &ObjectRef| lists.iter().find_map(|list| list.find(object));
        let (mut live, intents) = (vec![], desire.entry(&child.id).map(|entry| &entry.intents));
        let being_replaced = |object: &ObjectRef| self.in_hand.get(object).map(|held| held.old.clone());
        if let Some(Intents::Each(served, items)) = intents {
            let named = items.iter().filter_map(|item| Some((item, item.object()?, served.get(&item.object()?.kind)?)));
            for (item, object, kind) in named {
                let found = match item.intent {
                    Intent::Want(_) => self.children.occupant_for(child, kind, object)?,
                    _ => find(object).map(|one| one.object.clone()),
                };
                self.observer.rely_on_child(kind, object, found.as_ref());
                let is_ours =
                    |found: &Object| matches!(self.children.holder(kind, object, found), Holder::ThisParent(_));
                live.extend(found.filter(is_ours).or_else(|| being_replaced(object)));
            }
        }
        let is_elsewhere = |object: &ObjectRef| desire.named_by(object).is_none();
        let others = lists
            .iter()
            .flat_map(|list| &list.owned)
            .filter(|one| one.marker.child == child.id && is_elsewhere(&one.reference));
        let others = others.inspect(|one| self.observer.rely_on_child(&one.kind, &one.reference, Some(&one.object)));
        let mut others: Vec<_> = others.map(|one| one.object.clone()).collect();
        let between = self
            .in_hand
            .iter()
            .filter(|(object, held)| held.child == child.id && is_elsewhere(object) && find(object).is_none());
        others.extend(between.map(|(_, held)| held.old.clone()));
        if child.for_each.is_none() {
            others.sort_by(|a, b| (a.is_terminating(), b.created()).cmp(&(b.is_terminating(), a.created())));
        }
        Ok([live, others].concat())
    }

    /// The targets that a `Patch` wants, or without any, all that it names.
    fn targets(&self, child: &Child, scope: &Scope<'_>) -> Result<Vec<Object>, Fault> {
        let served = Served::read(self.observer, child);
        if !served.has_any()? {
            return Ok(vec![]);
        }
        let read = |object: &ObjectRef| self.observer.get_and_rely(served.get(&object.kind)?, object).transpose();
        let desire = self.desire();
        let items = desire.entry(&child.id).filter(|_| !desire.is_undecided(&child.id)).map_or(&[][..], Entry::items);
        let wanted: Vec<_> = items.iter().filter_map(|item| read(item.object()?)).collect::<Result<_, _>>()?;
        if !wanted.is_empty() {
            return Ok(wanted);
        }
        let rounds = scope.for_each(child.for_each.as_ref())?;
        let named = rounds.iter().map(|scope| render::identity(self.observer, child, &served, scope));
        let named = named.filter(|object| {
            let skipped = object.as_ref().err().filter(|fault| child.skips_errors && scope.may_skip(fault));
            skipped.inspect(|fault| self.skips.meet(self.observer, fault)).is_none()
        });
        named.filter_map(|object| object.map_or_else(|fault| Some(Err(fault)), |object| read(&object))).collect()
    }
}

fn show(observer: &Observer<'_>, object: &Object) -> Dynamic {
    template::from_object(unobserved::hidden(observer, object).as_ref().unwrap_or(object))
}

impl Names for Templates<'_, '_> {
    fn ids(&self, group: Group) -> Vec<&str> {
        let program = self.observer.subject.program;
        match group {
            Group::Inputs => program.inputs.iter().map(|input| input.id.as_str()).collect(),
            Group::Children => program.children.iter().map(|child| child.id.as_str()).collect(),
            Group::Vars => program.vars.keys().map(String::as_str).collect(),
        }
    }

    fn member(&self, group: Group, id: &str, scope: &Scope<'_>) -> Result<Dynamic, Fault> {
        let (program, key) = (self.observer.subject.program, (group, id.to_owned()));
        if let Some(memo) = self.memos.borrow().get(&key).filter(|memo| !memo.has_blank || self.run.takes_blank()) {
            memo.skipped.iter().for_each(|fault| self.skips.meet(self.observer, fault));
            return memo.value.clone();
        }
        let of_objects = |reuse, found: Result<Found, Fault>| {
            // The planner itself reads all of a child.
            let tracker = |object: &Object| (group == Group::Inputs).then(|| self.observer.tracker(object)).flatten();
            let show = |object: &Object| match unobserved::hidden(self.observer, object) {
                // Its first status must wake the parent, whatever was read.
                Some(shown) => {
                    tracker(object).inspect(Tracker::read_whole);
                    template::from_object(&shown)
                }
                None => template::tracked(template::from_object(object), tracker(object)),
            };
            let value = found.as_ref().map(|found| found.to_dynamic(&show)).map_err(Fault::clone);
            Memo::of(reuse, Some(found), value)
        };
        // Inputs and children see none of the names of the place that reads them.
        let (memo, skipped) = self.skips.watch(|| match group {
            Group::Inputs => program
                .inputs
                .iter()
                .find(|input| input.id == id)
                .map(|input| of_objects(input.reuse, inputs::read(self.observer, input, &scope.outermost()))),
            Group::Children => program
                .child(id)
                .map(|child| of_objects(Reuse::WholePlan, self.child_objects(child, &scope.outermost()))),
            Group::Vars => program.vars.get(id).map(|var| {
                let (value, has_blank) = self.run.noting_blanks(|| var.template.evaluate(scope));
                let value = value.and_then(|value| template::measure(&value, self.run).map(|_| value));
                Memo { has_blank, ..Memo::of(var.reuse, None, value) }
            }),
        });
        let skipped = skipped.map(|(fault, _)| fault).inspect(|fault| self.skips.meet(self.observer, fault));
        let memo = memo.ok_or_else(|| Fault::missing(format!("{}.{id}", group.name())))?;
        let value = memo.value.clone();
        if memo.reuse != Reuse::Never {
            self.memos.borrow_mut().insert(key, Memo { skipped, ..memo });
        }
        value
    }

    fn exposure(&self) -> Exposure {
        let program = self.observer.subject.program;
        if program.parent.kind.id.is_secret() {
            Exposure::Anywhere
        } else if program.secrecy.is_needed() {
            Exposure::BesideParent
        } else {
            Exposure::Nowhere
        }
    }

    fn is_shared(&self, fault: &Fault) -> bool {
        self.memos.borrow().values().any(|memo| match (&memo.value, fault) {
            // The expression that read it has put its own place in front.
            (Err(Fault::Invalid(its)), Fault::Invalid(message)) => message.ends_with(its),
            (Err(its), _) => its == fault,
            (Ok(_), _) => false,
        })
    }

    fn may_skip(&self, fault: &Fault) -> bool {
        let is_of_missing_member = |memo: &Memo| match (&memo.value, fault) {
            (Err(Fault::Missing { path: member, .. }), Fault::Missing { path, .. }) => {
                path.strip_prefix(member).is_some_and(|rest| rest.starts_with(['.', '[']))
            }
            _ => false,
        };
        // A `beforeDelete` that left something out would let the children go without it.
        !self.observer.subject.parent.is_terminating()
            && !self.is_shared(fault)
            && !self.memos.borrow().values().any(is_of_missing_member)
    }

    fn note_skip(&self, fault: Fault, gap: Gap) {
        self.skips.add(self.observer, fault, gap);
    }
}

/// The same names, but the children, and whatever is worked out from them, are unknown.
struct WithoutChildren<'t, 'a, 'p>(&'t Templates<'a, 'p>);

impl Names for WithoutChildren<'_, '_, '_> {
    fn ids(&self, group: Group) -> Vec<&str> {
        self.0.ids(group)
    }

    fn member(&self, group: Group, id: &str, scope: &Scope<'_>) -> Result<Dynamic, Fault> {
        let program = self.0.observer.subject.program;
        let reuse = match group {
            Group::Inputs => program.inputs.iter().find(|input| input.id == id).map(|input| input.reuse),
            Group::Vars => program.vars.get(id).map(|var| var.reuse),
            Group::Children => None,
        };
        if reuse == Some(Reuse::WholePlan) {
            self.0.member(group, id, scope)
        } else {
            Err(Fault::Invalid("the children are not known yet".into()))
        }
    }
}
