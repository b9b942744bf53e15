//! The kinds that one entry may make, as the cluster serves them.

use std::sync::Arc;

use crate::{
    model::{GroupKind, Kind, KindName},
    plan::observe::Observer,
    program::{Child, Kinds},
    template::Fault,
};

/// In the order of the entry's kinds. `None` is one that is not served.
#[derive(Clone)]
pub struct Served(Arc<[Result<Option<Arc<Kind>>, Fault>]>);

/// The kind of one object.
pub enum Choice<'a> {
    Served(&'a Arc<Kind>),
    NotServed(&'a KindName),
}

impl Served {
    pub fn read(observer: &Observer<'_>, child: &Child) -> Self {
        Self(child.kinds.iter().map(|name| observer.kind(name)).collect())
    }

    fn kinds(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.iter().flatten().flatten()
    }

    /// The error is that of a kind which may be served, while none is known to be.
    pub fn has_any(&self) -> Result<bool, Fault> {
        let unknown = self.0.iter().find_map(|kind| kind.as_ref().err());
        if self.kinds().next().is_some() { Ok(true) } else { unknown.cloned().map_or(Ok(false), Err) }
    }

    pub fn get(&self, id: &GroupKind) -> Option<&Arc<Kind>> {
        self.kinds().find(|kind| kind.id == *id)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0.iter()).all(|pair| match pair {
            (Ok(Some(one)), Ok(Some(other))) => Arc::ptr_eq(one, other),
            (Ok(None), Ok(None)) => true,
            _ => false,
        })
    }

    /// `field` gives the object's rendered `apiVersion` or `kind`.
    pub fn choose<'a>(
        &'a self,
        child: &'a Child,
        field: impl Fn(&str) -> Result<Option<String>, Fault>,
    ) -> Result<Choice<'a>, Fault> {
        let (name, served) = match &child.kinds {
            Kinds::Written(name) => (name, &self.0[0]),
            Kinds::Listed(names) => {
                let required = |key| field(key)?.ok_or_else(|| Fault::Invalid(format!("the object has no `{key}`")));
                let rendered = KindName::new(&required("apiVersion")?, &required("kind")?);
                let unlisted = || {
                    let shown = if rendered.is_well_formed() { rendered.to_string() } else { "the kind".to_owned() };
                    Fault::Invalid(format!("{shown} is not among the entry's `kinds`"))
                };
                names.iter().zip(self.0.iter()).find(|(name, _)| **name == rendered).ok_or_else(unlisted)?
            }
        };
        Ok(served.as_ref().map_err(Fault::clone)?.as_ref().map_or(Choice::NotServed(name), Choice::Served))
    }
}
