use std::sync::Arc;

use minijinja::{Value, value::ValueKind};

use super::{Fault, Run, convert::require_present, lazy::Loop};

/// The children, or the items of one input, of one parent.
pub const MAX_OBJECTS: usize = 20_000;

/// The names whose members are worked out one by one, on use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Group {
    Inputs,
    Children,
    Vars,
}

impl Group {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Inputs, Self::Children, Self::Vars].into_iter().find(|group| group.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Children => "children",
            Self::Vars => "vars",
        }
    }
}

/// Where the values of Secrets may be, among what templates read and render.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Nowhere,
    BesideParent,
    Anywhere,
}

pub trait Names {
    fn ids(&self, group: Group) -> Vec<&str>;
    fn member(&self, group: Group, id: &str, scope: &Scope<'_>) -> Result<Value, Fault>;

    fn exposure(&self) -> Exposure {
        Exposure::Anywhere
    }

    /// Whether it is the fault of a member that is the same wherever it is read.
    fn is_shared(&self, _: &Fault) -> bool {
        false
    }

    /// Whether a loop with `onError: Skip` may go on without an item that has this fault.
    fn may_skip(&self, _: &Fault) -> bool {
        false
    }

    fn note_skip(&self, _: Fault, _: super::Gap) {}
}

/// For expressions that read no inputs, children or vars.
pub struct NoMembers;

impl Names for NoMembers {
    fn ids(&self, _: Group) -> Vec<&str> {
        vec![]
    }

    fn member(&self, group: Group, id: &str, _: &Scope<'_>) -> Result<Value, Fault> {
        Err(Fault::missing(format!("{}.{id}", group.name())))
    }
}

/// What an expression can see.
#[derive(Clone)]
pub struct Scope<'a> {
    pub(super) names: &'a dyn Names,
    pub run: &'a Arc<Run>,
    locals: Vec<(&'a str, Value)>,
}

impl<'a> Scope<'a> {
    pub fn new(names: &'a dyn Names, run: &'a Arc<Run>) -> Self {
        Self { names, run, locals: vec![] }
    }

    pub fn with(&self, name: &'a str, value: Value) -> Self {
        let mut scope = self.clone();
        scope.bind(name, value);
        scope
    }

    /// With the first name only.
    pub fn outermost(&self) -> Self {
        Self { locals: self.locals.iter().take(1).cloned().collect(), ..*self }
    }

    /// Whether the first name has been bound again.
    pub(super) fn hides_outermost(&self) -> bool {
        self.locals.split_first().is_some_and(|((first, _), later)| later.iter().any(|(name, _)| name == first))
    }

    pub(super) fn bind(&mut self, name: &'a str, value: Value) {
        self.locals.push((name, value));
    }

    /// Binds one name to the value, or several to its parts.
    pub(super) fn unpack(&mut self, names: &'a [String], value: Value) -> Result<(), Fault> {
        if let [name] = names {
            self.bind(name, value);
            return Ok(());
        }
        if value.kind() != ValueKind::Seq || value.len() != Some(names.len()) {
            let names = names.join(", ");
            return Err(Fault::Invalid(format!(
                "cannot split {} into `{names}`; for a map, add `| items`",
                value.kind()
            )));
        }
        names.iter().zip(value.try_iter().into_iter().flatten()).for_each(|(name, part)| self.bind(name, part));
        Ok(())
    }

    /// How many names are bound. A lookup goes through them, and each round of a loop copies them.
    pub(super) fn len(&self) -> usize {
        self.locals.len()
    }

    pub fn local(&self, name: &str) -> Option<Value> {
        self.locals.iter().rev().find(|(bound, _)| *bound == name).map(|(_, value)| value.clone())
    }

    /// Binds `loop` for the item at `index`.
    pub(super) fn in_loop(&self, index: usize, items: &Arc<[Value]>) -> Self {
        self.with("loop", Value::from_object(Loop { index, items: items.clone() }))
    }
}

/// The items of a list, or the keys of a map. A string is refused: looping over its letters is always a mistake.
pub fn loop_items(value: &Value, run: &Run) -> Result<Vec<Value>, Fault> {
    const MAX_ITEMS: usize = 100_000;
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        return Err(Fault::Invalid(format!("a loop needs a list or a map, not {}", value.kind())));
    }
    let count = value.len().unwrap_or_else(|| value.try_iter().into_iter().flatten().take(MAX_ITEMS + 1).count());
    if count > MAX_ITEMS {
        return Err(Fault::Invalid(format!("a loop exceeds the limit of {MAX_ITEMS} items")));
    }
    // Setting up a round costs about as much as 20 steps of an expression.
    run.steps(20 * count)?;
    let items: Vec<_> = value.try_iter().into_iter().flatten().collect();
    items.iter().try_for_each(require_present)?;
    Ok(items)
}
