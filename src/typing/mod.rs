//! Infers the type of every expression, and checks it against the place where it lands. `check` and the editor share it.
//!
//! It goes through documents as they are written, so it needs neither linking nor a definition that compiles. What is
//! not known is `Type::Unknown`, about which nothing is ever reported. The engine does not run it.

mod calls;
mod check;
mod checker;
mod definitions;
mod entries;
mod expressions;
mod facts;
mod fit;
mod guards;
mod merging;
mod notations;
mod pieces;
mod project;
mod reads;
mod results;
mod samples;
mod schema;
mod scope;
mod signatures;
mod texts;
mod trees;
mod types;
mod words;

#[cfg(test)]
mod tests;

pub use check::{DefaultBrake, check, facts};
pub use facts::{Fact, Meaning, Mention, Usage};
pub use project::{Project, has_our_format, kind_named};
pub use schema::Schemas;
pub use signatures::Signature;
pub use types::{Field, Sort, Type};
