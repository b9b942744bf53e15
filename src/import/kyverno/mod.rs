//! Imports what Kyverno's policies generate. The trigger is the parent, and each rule an entry with a `when`.

// What both formats share.
mod child;
mod entry;
mod kinds;
mod matching;
mod policy;
mod steady;
mod wildcards;

// ClusterPolicy and Policy.
mod conditions;
mod context;
mod functions;
mod holes;
mod jmespath;
mod rules;

// GeneratingPolicy.
mod constraints;
mod generating;
mod variables;

pub use generating::import_generating;
pub use policy::Policy;
pub use rules::import_rules;
