//! Says where each part of a linked definition was written.

use std::{collections::BTreeMap, fmt};

use crate::{
    definition::{Finding, Place},
    model::FieldPath,
};

/// A place in the definition, or in one of its libraries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spot {
    pub library: Option<String>,
    pub path: FieldPath,
}

/// A finding, with the document that it is about and the calls that lead there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traced {
    pub finding: Finding,
    /// `None` is the definition.
    pub library: Option<String>,
    /// The outermost comes first.
    pub calls: Vec<Spot>,
}

impl From<Finding> for Traced {
    fn from(finding: Finding) -> Self {
        Self { finding, library: None, calls: vec![] }
    }
}

impl Traced {
    /// For where only the definition can be pointed at. The message then names the place in the library.
    pub fn into_finding(self) -> Finding {
        let Self { finding, library, calls } = self;
        let Some((outermost, inner)) = calls.split_first() else { return finding };
        let spots = inner.iter().cloned().chain([Spot { library, path: finding.place.path.clone() }]);
        let message = spots.map(|spot| format!("{spot}: ")).collect::<String>() + &finding.message;
        Finding { place: Place::value(&outermost.path), message, ..finding }
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.library.iter().try_for_each(|name| write!(f, "in the library {name}, "))?;
        self.path.fmt(f)
    }
}

/// Where a part was written, and the calls that have brought it.
#[derive(Clone, Debug, Default)]
pub(super) struct Origin {
    pub spot: Spot,
    pub calls: Vec<Spot>,
}

/// By the path in the linked definition. What is not listed lies below its nearest listed ancestor, as it does there.
#[derive(Debug, Default)]
pub struct Origins(BTreeMap<FieldPath, Origin>);

impl Origins {
    pub(super) fn insert(&mut self, linked: FieldPath, origin: Origin) {
        self.0.insert(linked, origin);
    }

    pub(super) fn of(&self, linked: &FieldPath) -> Origin {
        let listed = (0..=linked.0.len()).rev().find_map(|end| {
            let origin = self.0.get(&FieldPath(linked.0[..end].to_vec()))?;
            Some((origin.clone(), end))
        });
        let (mut origin, end) = listed.unwrap_or_default();
        origin.spot.path.0.extend_from_slice(&linked.0[end..]);
        origin
    }

    /// Takes a finding about the linked definition back to what people wrote.
    pub fn trace(&self, finding: Finding) -> Traced {
        let Origin { spot: Spot { library, path }, calls } = self.of(&finding.place.path);
        Traced { finding: Finding { place: Place { path, ..finding.place }, ..finding }, library, calls }
    }
}
