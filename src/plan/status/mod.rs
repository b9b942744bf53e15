//! Stage 6: the parent's conditions and fields. It comes last, so that it is written once.

pub mod conditions;
mod draft;
mod rules;
mod write;

pub use write::{report, report_problems, status_op};
