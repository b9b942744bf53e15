//! What the templates of one plan can read.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
};

use super::{Action, Clock, Identity, Marker, Op, Subject, World, inputs, outcome::unreadable, secrets::Secrets};
use crate::{
    definition::Ownership,
    model::{Doubt, GroupKind, Kind, KindName, Object, ObjectRef, Seen, names},
    program::{Child, Program, Reuse},
    template::{self, Dynamic, Fault, Group, Names, Run, Scope},
};

/// One of the parent's children, proved by its marker.
#[derive(Clone, Debug)]
pub struct Owned {
    pub kind: Arc<Kind>,
    pub object: Object,
    pub marker: Marker,
}

impl Owned {
    pub fn place(&self) -> (Option<&str>, &str) {
        (self.object.namespace(), self.object.name())
    }
}

type Children = Result<Rc<[Owned]>, Fault>;
type Memo = (Reuse, Result<Dynamic, Fault>);

pub struct Context<'a> {
    pub program: &'a Program,
    pub parent: &'a Object,
    pub parent_kind: &'a Arc<Kind>,
    pub parent_ref: &'a ObjectRef,
    pub world: &'a dyn World,
    pub clock: Clock,
    pub run: Arc<Run>,
    pub manager: String,
    pub parent_id: String,
    pub bucket: String,
    pub secrets: Secrets,
    /// False once the pass has timed out, so that its status can say so.
    can_wait: bool,
    pending: Cell<bool>,
    owned: RefCell<HashMap<GroupKind, Children>>,
    /// The live objects of the entries that are planned, in the order of their items.
    planned: RefCell<HashMap<&'a str, Result<Vec<Object>, Fault>>>,
    values: RefCell<HashMap<(Group, String), Memo>>,
}

impl<'a> Context<'a> {
    pub fn new(
        subject: Subject<'a>,
        parent: &'a Object,
        world: &'a dyn World,
        clock: Clock,
        run: Arc<Run>,
        can_wait: bool,
    ) -> Self {
        let secrets = Secrets::default();
        secrets.note(parent);
        Self {
            program: subject.program,
            parent,
            parent_kind: subject.kind,
            parent_ref: subject.reference,
            world,
            clock,
            run,
            manager: subject.program.slug.manager(),
            parent_id: subject.program.slug.parent_id(subject.reference).to_string(),
            bucket: names::bucket(subject.reference.namespace.as_deref(), &subject.reference.name).to_string(),
            secrets,
            can_wait,
            pending: Cell::new(false),
            owned: RefCell::default(),
            planned: RefCell::default(),
            values: RefCell::default(),
        }
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope::new(self, &self.run).with("parent", template::from_object(self.parent))
    }

    pub fn is_pending(&self) -> bool {
        self.pending.get()
    }

    /// Turns doubt into a fault that no guard catches.
    pub fn known<T>(&self, what: impl std::fmt::Display, seen: Seen<T>) -> Result<Option<T>, Fault> {
        seen.map_err(|doubt| {
            self.pending.set(self.pending.get() || self.can_wait && doubt == Doubt::Pending);
            unreadable(what, &doubt)
        })
    }

    pub fn kind(&self, name: &KindName) -> Result<Option<Arc<Kind>>, Fault> {
        self.known(name, self.world.kind(name))
    }

    pub fn get(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Result<Option<Object>, Fault> {
        if object == self.parent_ref && kind.version == self.parent_kind.version {
            return Ok(Some(self.parent.clone()));
        }
        Ok(self.known(object, self.world.get(kind, object))?.inspect(|found| self.secrets.note(found)))
    }

    /// In doubt, it is.
    pub fn is_in_use(&self, definition: &names::Slug) -> bool {
        *definition == self.program.slug
            || !matches!(self.known("a definition", self.world.definition(definition)), Ok(None))
    }

    /// The parent's children of one kind, sorted by [`Owned::place`]. A kind that is not served has none.
    pub fn owned(&self, name: &KindName) -> Children {
        if let Some(known) = self.owned.borrow().get(&name.id) {
            return known.clone();
        }
        let found = (|| {
            // The objects outlive the version that the definition names.
            let kind = match self.kind(name)? {
                None => self.kind(&name.id.preferred())?,
                served => served,
            };
            let Some(kind) = kind else { return Ok(Rc::default()) };
            let labelled = self.known(kind.resource(), self.world.labelled(&kind))?.unwrap_or_default();
            let owned = labelled.into_iter().filter_map(|object| {
                let marker = Marker::proved(&object).filter(|marker| self.is_ours(marker))?;
                self.secrets.note(&object);
                Some(Owned { kind: kind.clone(), object, marker })
            });
            let mut owned: Vec<_> = owned.collect();
            owned.sort_by(|a, b| a.place().cmp(&b.place()));
            Ok(owned.into())
        })();
        self.owned.borrow_mut().insert(name.id.clone(), found.clone());
        found
    }

    pub fn is_ours(&self, marker: &Marker) -> bool {
        marker.definition == self.program.name && marker.parent == *self.parent_ref
    }

    /// Checks a rendered namespace. A literal one is the definition's choice; a templated one may be a tenant's.
    pub fn namespace(&self, rendered: Option<String>, is_literal: bool) -> Result<String, Fault> {
        let Some(namespace) = rendered.filter(|namespace| !namespace.is_empty()) else {
            let own = self.parent_ref.home().map(str::to_owned);
            return own
                .ok_or_else(|| Fault::Invalid("the parent is cluster-scoped, so a namespace must be given".into()));
        };
        if !names::is_subdomain(&namespace) {
            return Err(Fault::Invalid(format!("`{namespace}` is not a namespace's name")));
        }
        if is_literal
            || self.parent_ref.home() == Some(&namespace)
            || self.program.allow_namespaces.iter().any(|glob| glob.matches(&namespace))
        {
            return Ok(namespace);
        }
        Err(Fault::Invalid(format!(
            "the namespace {namespace} is not the parent's own, and `allowNamespaces` does not list it"
        )))
    }

    /// The garbage collector follows a reference only within a namespace, or to a cluster-scoped owner.
    pub fn can_refer_to_parent(&self, child: &ObjectRef) -> bool {
        self.parent_ref.namespace.is_none() || self.parent_ref.namespace == child.namespace
    }

    pub fn set_planned(&self, id: &'a str, live: Result<Vec<Object>, Fault>) {
        self.planned.borrow_mut().insert(id, live);
        self.values.borrow_mut().retain(|(group, name), (reuse, _)| match group {
            Group::Children => name != id,
            _ => *reuse == Reuse::WholePlan,
        });
    }

    pub fn parent_action(&self, op: Op) -> Action {
        let action = Action::new(self.parent_kind, self.parent_ref, Identity::Engine, self.manager.clone(), op);
        Action { needs_fresh_parent: false, ..action.on(self.parent) }
    }

    pub fn child_action(&self, kind: &Arc<Kind>, object: &ObjectRef, op: Op) -> Action {
        Action::new(kind, object, Identity::Definition, self.manager.clone(), op)
    }

    pub fn mask<'t>(&self, texts: impl Iterator<Item = &'t mut String>) {
        self.secrets.mask(texts);
    }

    /// The live objects of an entry, before it is planned or if it cannot be: its best candidate first.
    fn unplanned(&self, child: &'a Child, scope: &Scope<'_>) -> Result<Vec<Object>, Fault> {
        if child.ownership == Ownership::Patch {
            return super::patch::targets(self, child, scope);
        }
        let owned = self.owned(&child.kind)?;
        let mut live: Vec<_> =
            owned.iter().filter(|one| one.marker.child == child.id).map(|one| one.object.clone()).collect();
        if child.for_each.is_none() {
            live.sort_by(|a, b| (a.is_terminating(), b.created()).cmp(&(b.is_terminating(), a.created())));
        }
        Ok(live)
    }

    fn child_value(&self, child: &'a Child, scope: &Scope<'_>) -> Result<Dynamic, Fault> {
        let planned = self.planned.borrow().get(child.id.as_str()).cloned();
        let missing = Fault::missing(format!("children.{}", child.id));
        let live = match planned {
            Some(live) => live?,
            None => {
                // A Patch's name may read the Patch itself.
                self.values
                    .borrow_mut()
                    .insert((Group::Children, child.id.clone()), (Reuse::WholePlan, Err(missing.clone())));
                self.unplanned(child, scope)?
            }
        };
        let mut values = live.iter().map(template::from_object);
        if child.for_each.is_some() { Ok(values.collect()) } else { values.next().ok_or(missing) }
    }
}

impl Names for Context<'_> {
    fn ids(&self, group: Group) -> Vec<&str> {
        match group {
            Group::Inputs => self.program.inputs.iter().map(|input| input.id.as_str()).collect(),
            Group::Children => self.program.children.iter().map(|child| child.id.as_str()).collect(),
            Group::Vars => self.program.vars.keys().map(String::as_str).collect(),
        }
    }

    fn member(&self, group: Group, id: &str, scope: &Scope<'_>) -> Result<Dynamic, Fault> {
        let key = (group, id.to_owned());
        if let Some((_, known)) = self.values.borrow().get(&key) {
            return known.clone();
        }
        // Inputs and children see none of the names of the place that reads them.
        let found = match group {
            Group::Inputs => self
                .program
                .inputs
                .iter()
                .find(|input| input.id == id)
                .map(|input| (input.reuse, inputs::read(self, input, &scope.outermost()))),
            Group::Children => {
                self.program.child(id).map(|child| (Reuse::WholePlan, self.child_value(child, &scope.outermost())))
            }
            Group::Vars => self.program.vars.get(id).map(|var| {
                let value = var.template.evaluate(scope);
                (var.reuse, value.and_then(|value| template::measure(&value, &self.run).map(|_| value)))
            }),
        };
        let (reuse, value) = found.ok_or_else(|| Fault::missing(format!("{}.{id}", group.name())))?;
        if reuse != Reuse::Never {
            self.values.borrow_mut().insert(key, (reuse, value.clone()));
        }
        value
    }
}
