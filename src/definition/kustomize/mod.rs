//! What kustomize needs to patch definitions, and what becomes of its files among RULES.

mod openapi;
mod review;

pub use openapi::openapi;
pub use review::{is_kustomization, review};

/// The lists of a `Reconciler` that a patch merges, each with the key that names an entry.
const MERGED_LISTS: [(&[&str], &str); 4] = [
    (&["spec", "inputs"], "id"),
    (&["spec", "children"], "id"),
    (&["spec", "beforeDelete"], "id"),
    (&["spec", "status", "conditions"], "type"),
];
