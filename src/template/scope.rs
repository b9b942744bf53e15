use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use jiff::Timestamp;
use minijinja::{Value, value::ValueKind};
use parking_lot::Mutex;

use super::lazy::Loop;

/// The work that one parent's templates may do in one plan, in steps or 64-byte pieces of data.
const MAX_WORK: u64 = 20_000_000;
/// The children, or the items of one input, of one parent.
pub const MAX_OBJECTS: usize = 20_000;

/// Why a template gave no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Something that does not exist was read. `default` and `is defined` catch this, and only this.
    Missing {
        path: String,
        origin: Origin,
        detail: Option<String>,
    },
    /// The cluster could not be asked.
    Unreadable {
        message: String,
        is_forbidden: bool,
    },
    Invalid(String),
}

/// What a missing value was to come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// What the parent's author writes.
    Parent,
    ParentStatus,
    Elsewhere,
}

impl Fault {
    pub fn missing(path: impl Into<String>) -> Self {
        Self::Missing { path: path.into(), origin: Origin::Elsewhere, detail: None }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing { .. })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing { path, detail: None, .. } => write!(f, "{path} is missing"),
            Self::Missing { path, detail: Some(detail), .. } => write!(f, "{path} is missing ({detail})"),
            Self::Unreadable { message, .. } | Self::Invalid(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for minijinja::Error {
    fn from(fault: Fault) -> Self {
        Self::from(minijinja::ErrorKind::InvalidOperation).with_source(fault)
    }
}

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

pub trait Names {
    fn ids(&self, group: Group) -> Vec<&str>;
    fn member(&self, group: Group, id: &str, scope: &Scope<'_>) -> Result<Value, Fault>;
}

/// For expressions outside a definition.
#[cfg(any(test, feature = "sandbox"))]
pub struct NoMembers;

#[cfg(any(test, feature = "sandbox"))]
impl Names for NoMembers {
    fn ids(&self, _: Group) -> Vec<&str> {
        vec![]
    }

    fn member(&self, group: Group, id: &str, _: &Scope<'_>) -> Result<Value, Fault> {
        Err(Fault::missing(format!("{}.{id}", group.name())))
    }
}

/// What all evaluations of one plan share: the time, the next wake-up and the work done.
#[derive(Debug)]
pub struct Run {
    pub now: Timestamp,
    wake: Mutex<Option<Timestamp>>,
    work: AtomicU64,
    limit: u64,
}

impl minijinja::value::Object for Run {}

impl Run {
    pub fn new(now: Timestamp) -> Arc<Self> {
        Self::with_limit(now, MAX_WORK)
    }

    pub fn with_limit(now: Timestamp, limit: u64) -> Arc<Self> {
        Arc::new(Self { now, wake: Mutex::new(None), work: AtomicU64::new(0), limit })
    }

    pub fn is_spent(&self) -> bool {
        self.work() > self.limit
    }

    pub fn work(&self) -> u64 {
        self.work.load(Ordering::Relaxed)
    }

    /// Notes a moment at which a result changes with time alone.
    pub fn wake_at(&self, moment: Timestamp) {
        let mut wake = self.wake.lock();
        *wake = Some(wake.map_or(moment, |earlier| earlier.min(moment)));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        *self.wake.lock()
    }

    pub fn charge(&self, work: u64) -> Result<(), Fault> {
        if self.work.fetch_add(work, Ordering::Relaxed) + work > self.limit {
            return Err(Fault::Invalid(format!(
                "the templates exceed the limit of {} steps for one parent",
                self.limit
            )));
        }
        Ok(())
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

    pub fn local(&self, name: &str) -> Option<Value> {
        self.locals.iter().rev().find(|(bound, _)| *bound == name).map(|(_, value)| value.clone())
    }

    /// Binds `loop` for the item at `index`.
    pub(super) fn in_loop(&self, index: usize, items: &Arc<[Value]>) -> Self {
        self.with("loop", Value::from_object(Loop { index, items: items.clone() }))
    }

    /// One scope for each item of a `forEach`, or just this one without it. A map's items have `key` and `value`.
    pub fn for_each(&self, list: Option<&'a super::Template>) -> Result<Vec<Self>, Fault> {
        let Some(list) = list else { return Ok(vec![self.clone()]) };
        let value = list.evaluate(self)?;
        let mut items = loop_items(&value, self.run).map_err(|fault| list.blame(fault))?;
        if items.len() > MAX_OBJECTS {
            return Err(
                list.blame(Fault::Invalid(format!("more than the limit of {MAX_OBJECTS} objects for one parent")))
            );
        }
        if value.kind() == ValueKind::Map {
            let entry =
                |key: Value| Value::from_pairs([("value", value.get_item(&key).unwrap_or_default()), ("key", key)]);
            items = items.into_iter().map(entry).collect();
        }
        let items: Arc<[_]> = items.into();
        Ok(items
            .iter()
            .enumerate()
            .map(|(index, item)| self.in_loop(index, &items).with("item", item.clone()))
            .collect())
    }
}

/// The items of a list, or the keys of a map. A string is refused: looping over its letters is always a mistake.
pub fn loop_items(value: &Value, run: &Run) -> Result<Vec<Value>, Fault> {
    const MAX_ITEMS: usize = 100_000;
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        return Err(Fault::Invalid(format!("a loop needs a list or a map, not {}", value.kind())));
    }
    let items: Vec<_> = value.try_iter().into_iter().flatten().take(MAX_ITEMS + 1).collect();
    if items.len() > MAX_ITEMS {
        return Err(Fault::Invalid(format!("a loop exceeds the limit of {MAX_ITEMS} items")));
    }
    // Setting up a round costs about as much as 20 steps of an expression.
    run.charge(20 * items.len() as u64)?;
    items.iter().try_for_each(super::convert::require_present)?;
    Ok(items)
}
