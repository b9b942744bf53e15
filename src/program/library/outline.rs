//! What can still be told of a definition that does not link.
//!
//! Its last good version runs meanwhile, and must learn of an `onDelete: Orphan` also if that is written in a group.

use serde_json::{Value, json};

use super::{libraries::Libraries, linker::MAX_DEPTH};
use crate::model::items;

/// Of entries and calls. No definition that can run has as many.
const MAX_STEPS: usize = 2000;

/// The document with the ids and choices of each group that can be found in the place of its call. It is never run.
pub fn outline(document: &Value, libraries: &Libraries) -> Value {
    let (mut outlined, mut outliner) = (document.clone(), Outliner { libraries, steps: 0 });
    for list in ["children", "beforeDelete"].into_iter().filter(|list| document["spec"][list].is_array()) {
        outlined["spec"][list] = outliner.entries(&document["spec"][list], "", 0).into();
    }
    outlined
}

struct Outliner<'a> {
    libraries: &'a Libraries,
    steps: usize,
}

impl<'a> Outliner<'a> {
    fn entries(&mut self, list: &Value, prefix: &str, depth: usize) -> Vec<Value> {
        let mut entries = vec![];
        for entry in items(list) {
            let id = entry["id"].as_str().map(|id| format!("{prefix}{id}"));
            self.steps += 1;
            match self.group(&entry["$use"]).filter(|_| depth < MAX_DEPTH && self.steps < MAX_STEPS) {
                Some(group) => {
                    entries.extend(self.entries(group, &id.map_or(prefix.to_owned(), |id| id + "_"), depth + 1));
                }
                None if depth == 0 => entries.push(entry.clone()),
                None => entries.push(json!({
                    "id": id,
                    "onDelete": entry["onDelete"].as_str(),
                    "ownership": entry["ownership"].as_str(),
                    "object": {"kind": entry["object"]["kind"].as_str()},
                })),
            }
        }
        entries
    }

    fn group(&self, name: &Value) -> Option<&'a Value> {
        let (library, group) = name.as_str()?.rsplit_once('.')?;
        Some(&self.libraries.named(library).first()?.groups.get(group)?.body)
    }
}
