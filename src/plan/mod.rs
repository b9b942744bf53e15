//! Decides what to do about one parent. Pure: no client, no clock and no `async`.
//!
//! The modules are listed from the bottom up, and each imports only those before it. docs/architecture.md has the
//! picture and the glossary.

// The vocabulary.
mod problem;

mod merge_patch;

mod fields;

mod field_set;

mod repair;

mod write;

mod loss;

pub mod retired;

mod subject;

mod secrets;

mod churn;

mod history;

mod carried;

mod stored;

// The stages.
mod observe;

mod desire;

mod compare;

mod remove;

mod admit;

mod status;

mod takeover;

// What runs them.
mod stages;

mod confirmation;

mod pass;

mod predict;

pub mod anchor;

pub mod offline;
pub mod rehearsal;

pub mod standalone;

#[cfg(test)]
mod tests;

pub use admit::{Action, ChildReport, ChildState, Health, Plan, Request};
#[cfg(feature = "sandbox")]
pub use desire::render::fold_string_data;
pub use fields::withdrawn_by;
pub use loss::{Loss, LossKind, Withheld};
pub use observe::{Listed, Lookup, Query, Question, Reply, World, awaits_release, not_an_heir};
pub use pass::{Backoff, Budget, Next, Pass, Recall, ServerWarning};
pub use predict::{predict, predict_write};
pub use problem::{Class, Problem, Reason, list};
pub use remove::{Method, Removal};
pub use repair::Repair;
pub use secrets::mask_secret;
pub use stored::{ledger::Record, marker::Marker};
pub use subject::{Clock, Provenance, Setup, Subject};
pub use takeover::{pass_fields_on, takes_over};
pub use write::{Identity, Op, Target, Trial};
