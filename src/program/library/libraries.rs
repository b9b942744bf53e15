//! The libraries that definitions can name.

use std::{collections::BTreeMap, sync::Arc};

use super::parsed::Library;

/// By name. Collect it from the libraries of some files, or of a cluster.
#[derive(Debug, Default)]
pub struct Libraries(BTreeMap<String, Vec<Arc<Library>>>);

impl FromIterator<Arc<Library>> for Libraries {
    fn from_iter<I: IntoIterator<Item = Arc<Library>>>(libraries: I) -> Self {
        let mut all = Self::default();
        libraries.into_iter().for_each(|library| all.0.entry(library.name.clone()).or_default().push(library));
        all
    }
}

impl Libraries {
    /// More than one is a mistake, since neither can be known to be the right one.
    pub(super) fn named(&self, name: &str) -> &[Arc<Library>] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has_template(&self, name: &str) -> bool {
        let has =
            |(library, template)| self.named(library).iter().any(|one| one.templates.contains_key::<str>(template));
        name.rsplit_once('.').is_some_and(has)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}
