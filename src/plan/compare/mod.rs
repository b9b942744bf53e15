//! Stage 3: how what exists differs from what is wanted, and the writes that would close the gap.

mod comparison;
pub mod derived;
pub mod drift;
pub mod emptied;
mod ignore;
pub mod marks;
mod names;
mod outcome;
mod own;
mod patch;
mod patch_status;
pub mod predecessor;
mod readiness;
pub mod renamed;
mod retained;
mod status_slots;
mod suspects;
pub mod targets;
pub mod ties;
mod update;

pub use comparison::{Comparison, compare};
pub use outcome::{Change, Compared, Leftover, Outcome, Readiness, Role, Unreachable};
pub use own::creation;
pub use patch::Applied;
