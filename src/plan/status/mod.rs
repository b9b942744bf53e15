//! Stage 6: the parent's conditions and fields. It comes last, so that it is written once.

mod authors;
mod claim;
pub mod conditions;
mod draft;
mod release;
mod rules;
mod write;

pub use release::farewell;
pub use write::{report, report_problems, report_release, status_op};
