//! Links a definition with its libraries and files, into one that needs neither.
//!
//! Only the linked definition is compiled, hashed and stored. So a library's edit is an edit of each definition that
//! uses the edited piece, and nothing after this step knows of libraries.

mod groups;
mod libraries;
mod link;
mod linker;
mod lint;
mod origins;
mod outline;
mod parsed;
mod pieces;

#[cfg(test)]
mod tests;

pub use libraries::Libraries;
pub use link::{Linked, check, link};
pub use origins::{Origins, Traced};
pub use outline::outline;
pub use parsed::Library;
pub use pieces::Pieces;
