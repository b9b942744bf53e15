//! Finds what another writer has put beside a field that is not as rendered. The server may refuse the two together.

use std::collections::HashSet;

use serde_json::Value;

use super::drift::Difference;
use crate::{
    model::{FieldPath, Step, names::Slug},
    plan::fields::{Owners, same_item},
};

/// Places of the live object. `desired` has the cluster's values at the `ignored` ones.
pub fn find(
    desired: &Value,
    live: &Value,
    owners: &Owners<'_>,
    differences: &[Difference],
    ignored: &HashSet<FieldPath>,
) -> Vec<FieldPath> {
    let mut walk = Walk { ignored, found: vec![] };
    let is_content = |path: &&[Step]| !is_reserved(path.first());
    let differing: Vec<_> = differences.iter().map(|difference| &difference.path.0[..]).filter(is_content).collect();
    walk.visit(desired, live, owners, &differing, &FieldPath::default());
    walk.found.retain(|path| !is_reserved(path.0.first()));
    walk.found
}

fn is_reserved(top: Option<&Step>) -> bool {
    matches!(top, Some(Step::Key(key)) if key == "metadata" || key == "status")
}

/// What a definition has written is never taken, and what nobody owns is the server's and would come back.
fn is_foreign(owners: &Owners<'_>) -> bool {
    owners.is_shared() && owners.others().all(|manager| Slug::of_manager(manager).is_none())
}

struct Walk<'a> {
    ignored: &'a HashSet<FieldPath>,
    found: Vec<FieldPath>,
}

impl Walk<'_> {
    /// `differing` leads from here into `desired`, and `at` from the top into the live object.
    fn visit(&mut self, desired: &Value, live: &Value, owners: &Owners<'_>, differing: &[&[Step]], at: &FieldPath) {
        let keys = owners.list_keys().unwrap_or_default();
        let mut steps: Vec<_> = differing.iter().filter_map(|path| path.first()).collect();
        steps.dedup();
        let mut has_differing_member = false;
        for step in steps {
            let below: Vec<_> =
                differing.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(step))).collect();
            let wanted = step.get(desired).unwrap_or(&Value::Null);
            let counterpart = match (step, live) {
                (Step::Key(key), _) => live.get(key).map(|stored| (step.clone(), stored, owners.field(key))),
                (Step::Index(_), Value::Array(list)) => {
                    let found = list.iter().enumerate().find(|(_, stored)| same_item(&keys, wanted, stored));
                    found.map(|(index, stored)| (index.into(), stored, owners.item(&keys, stored)))
                }
                (Step::Index(_), _) => None,
            };
            has_differing_member |= counterpart.is_none() || below.iter().any(|path| path.is_empty());
            if let Some((step, stored, owners)) = counterpart {
                self.visit(wanted, stored, &owners, &below, &at.join(step));
            }
        }
        match (desired, live) {
            (Value::Object(wanted), Value::Object(stored)) if has_differing_member => {
                let extra = stored.keys().filter(|key| !wanted.contains_key(*key) && is_foreign(&owners.field(key)));
                self.found.extend(extra.map(|key| at.join(key)));
            }
            (Value::Array(wanted), Value::Array(stored)) if has_differing_member => {
                for (index, item) in stored.iter().enumerate() {
                    let is_rendered = wanted.iter().any(|wanted| same_item(&keys, wanted, item));
                    // Where the key is ignored, the item may be ours under the key that someone was free to give it.
                    let has_free_key = keys.iter().any(|key| self.ignored.contains(&at.join(index).join(key)));
                    if !is_rendered && !has_free_key && is_foreign(&owners.item(&keys, item)) {
                        self.found.push(at.join(index));
                    }
                }
            }
            _ => {}
        }
    }
}
