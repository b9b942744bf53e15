//! Expressions, template trees, helpers and JSONPaths.
//!
//! minijinja parses and evaluates expressions. No mode of it has our rule for missing values, so each expression is
//! first rewritten from its syntax tree (`rewrite`) to call the functions in `runtime`.

mod analysis;
mod compile;
mod convert;
mod fault;
mod helpers;
mod jsonpath;
mod lazy;
mod rewrite;
mod runtime;
mod scope;
mod text;
mod tree;
mod work;

#[cfg(test)]
mod tests;

pub use analysis::{Compiled, Compiler, Read, Uses};
pub use compile::Expr;
pub use convert::{from_json, measure, merge_json, scalar_text, to_json};
pub use fault::{Fault, Origin};
pub use jsonpath::JsonPath;
pub use lazy::from_object;
pub use minijinja::Value as Dynamic;
#[cfg(any(test, feature = "sandbox"))]
pub use scope::NoMembers;
pub use scope::{Group, MAX_OBJECTS, Names, Scope, loop_items};
pub use tree::Template;
pub use work::Run;
