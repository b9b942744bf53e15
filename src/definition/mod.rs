//! Definitions as people write them: YAML with positions, the typed documents, their schemas, and diagnostics.

mod child;
mod crd;
mod diagnostic;
mod encoding;
mod expression;
mod files;
pub mod kustomize;
pub mod notation;
mod parent;
mod reconciler;
mod report;
mod safeguards;
mod scalar;
pub mod schema;
mod source;
mod test;
mod validate;
pub mod yaml;

pub use child::*;
pub use crd::*;
pub use diagnostic::{Diagnostic, Finding, Level, Place, did_you_mean};
pub use expression::*;
pub use files::{Document, Files, Role, Snapshot};
pub use parent::*;
pub use reconciler::*;
pub use report::{Format, report};
pub use safeguards::*;
pub use source::Source;
pub use test::*;
pub use validate::typed;
