//! All that `diff` has found, whatever form it is printed in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    entry::{Entry, Fate},
    likeness::likeness,
    verdict::Verdicts,
    warning::Warning,
};
use crate::plan::ServerWarning;

pub struct Note {
    pub text: String,
    /// A run would fail on it.
    pub is_error: bool,
}

#[derive(Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    pub parents: usize,
    pub verdicts: Vec<Verdicts>,
    pub notes: Vec<Note>,
    pub warnings: Vec<Warning>,
    pub is_read_only: bool,
}

/// Said of an update that the server was not asked about.
pub const MAY_BE_REPLACED: &str = "may be deleted and created again: only a dry run shows if a field is immutable";

impl Report {
    pub fn note(&mut self, text: String) {
        self.notes.push(Note { text, is_error: false });
    }

    pub fn add_warnings(&mut self, definition: &str, warnings: Vec<ServerWarning>) {
        let mut by_text = BTreeMap::<_, BTreeSet<_>>::new();
        warnings.into_iter().for_each(|one| _ = by_text.entry(one.text).or_default().insert(one.object));
        self.warnings.extend(by_text.into_iter().map(|(message, objects)| Warning {
            definition: Some(definition.to_owned()),
            message,
            objects: Vec::from_iter(objects),
        }));
    }

    /// A deprecated version that is written too has been named already.
    pub fn add_read_warnings(&mut self, mut texts: Vec<String>) {
        texts.retain(|text| self.warnings.iter().all(|known| known.message != *text));
        self.warnings.extend(texts.into_iter().map(|message| Warning { definition: None, message, objects: vec![] }));
    }

    pub fn errors(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().filter(|note| note.is_error).map(|note| &*note.text)
    }

    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().filter(|note| !note.is_error).map(|note| &*note.text)
    }

    pub fn may_miss_deletions(&self) -> bool {
        self.verdicts.iter().flat_map(|verdicts| &verdicts.missing_ledger).any(|missing| missing.has_run)
    }

    pub fn count(&self, fate: Fate) -> usize {
        self.entries.iter().filter(|entry| entry.fate == fate).count()
    }

    /// The entries that are the same change, together and in the order of their fates. No group is empty.
    pub fn groups(&self) -> Vec<Vec<&Entry>> {
        let (mut groups, mut positions) = (Vec::<Vec<&Entry>>::new(), HashMap::new());
        for entry in &self.entries {
            let position = *positions.entry(likeness(entry)).or_insert(groups.len());
            match groups.get_mut(position) {
                Some(group) => group.push(entry),
                None => groups.push(vec![entry]),
            }
        }
        groups.sort_by_key(|group| group[0].fate);
        groups
    }

    /// What could not be found out without dry runs.
    pub fn blind_spot(&self) -> Option<String> {
        let doubtful = self.entries.iter().filter(|entry| entry.change.may_be_replaced).count();
        let recreates = match doubtful {
            0 => "No change here can lead to a Recreate".to_owned(),
            _ => format!("{doubtful} of the changes may turn out to be a Recreate, and none is counted as one"),
        };
        (self.is_read_only && !self.entries.is_empty()).then(|| {
            format!(
                "without dry runs it is unknown what the server would refuse, what its defaults and webhooks would \
                 set, and whether the engine has the rights. {recreates}"
            )
        })
    }
}

/// What is said under the objects of a group of several.
pub fn sameness(group: &[&Entry]) -> Option<String> {
    let what = if group[0].fate == Fate::Delete { "for the same reason" } else { "in the same way" };
    (group.len() > 1).then(|| format!("{} objects {what}; the first is shown", group.len()))
}
