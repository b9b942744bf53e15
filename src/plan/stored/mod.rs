//! The records that the engine leaves in a cluster. See docs/stored-format.md before changing any.

pub mod claim;
pub mod enrolment;
pub mod hash;
pub mod ledger;
pub mod marker;
pub mod memory;
pub mod slot;
pub mod status_undo;
pub mod undo;
