//! Expressions, template trees, helpers and JSONPaths.
//!
//! minijinja parses and evaluates expressions. No mode of it has our rule for missing values, so each expression is
//! first rewritten from its syntax tree (`rewrite`) to call the functions in `runtime`. All that it can call is listed
//! in `operations`, with a `price` that is charged to the plan's budget (`work`) first.

mod analysis;
mod arguments;
pub mod call;
mod cidr;
mod compile;
mod convert;
mod encodings;
mod failure;
mod fault;
mod gap;
mod groups;
mod helpers;
mod jsonpath;
mod keys;
mod labels;
mod lazy;
mod loops;
mod makers;
mod map_builder;
mod nulls;
mod operations;
mod params;
mod passwords;
mod pattern;
mod price;
pub mod probe;
mod properties;
mod rewrite;
mod round;
mod runtime;
mod scope;
mod search;
mod signature;
mod surroundings;
pub mod syntax;
mod text;
mod toml_text;
mod tracked;
mod tree;
mod versions;
mod work;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod helper_tests;
#[cfg(test)]
mod tests;

pub use analysis::{Compiled, Compiler, Read, Uses};
pub use compile::Expr;
pub use convert::{from_json, measure, merge_json, scalar_text};
pub use fault::{Fault, Origin};
pub use gap::Gap;
pub use jsonpath::{JsonPath, PathError};
pub use lazy::from_object;
pub use loops::is_total_failure;
pub use makers::Makers;
pub use minijinja::Value as Dynamic;
pub use round::stored_name;
pub use scope::{Exposure, Group, MAX_OBJECTS, Names, NoMembers, Scope, loop_items};
pub use signature::{Signature, is_literal};
pub use surroundings::GroupScope;
pub use tracked::tracked;
pub use tree::Template;
pub use work::Run;

/// Whether a string has anything in it that is worked out.
pub fn is_template(text: &str) -> bool {
    text.contains("${{") || text.contains("${%")
}
