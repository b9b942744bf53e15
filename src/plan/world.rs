use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::model::{Kind, KindName, Object, ObjectRef, Seen, Selector, names::Slug};

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Timestamp,
    /// Monotonic, from any fixed moment.
    pub uptime: Duration,
}

/// How hard to look for an object where a child belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// Among the engine's own. A stranger's object then shows when the create is refused, which saves a read.
    Labelled,
    Anywhere,
}

#[derive(Clone, Debug)]
pub struct Query {
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub selector: Selector,
    /// Whether the namespace, and the selector, are the same for every parent.
    pub literal_namespace: bool,
    pub literal_selector: bool,
}

impl Query {
    pub fn matches(&self, object: &Object) -> bool {
        self.namespace.as_deref().is_none_or(|namespace| object.namespace() == Some(namespace))
            && self.selector.matches(object)
    }
}

/// The cluster as one parent's plan sees it. Lists are sorted by namespace and name.
pub trait World {
    fn kind(&self, name: &KindName) -> Seen<Arc<Kind>>;

    /// The kinds that earlier versions of the definition made.
    fn former_kinds(&self) -> Vec<KindName>;

    /// The objects that carry this parent's label.
    fn labelled(&self, kind: &Arc<Kind>) -> Seen<Vec<Object>>;

    fn child(&self, kind: &Arc<Kind>, object: &ObjectRef, look: Look) -> Seen<Object>;

    /// An input, or the target of a `Patch`.
    fn get(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Seen<Object>;

    fn list(&self, kind: &Arc<Kind>, query: &Query) -> Seen<Vec<Object>>;

    /// An object that the engine reads for itself, with its own rights.
    fn get_as_engine(&self, kind: &Arc<Kind>, object: &ObjectRef) -> Seen<Object>;

    /// Present while the definition is in use, here or in another process.
    fn definition(&self, slug: &Slug) -> Seen<()>;
}
