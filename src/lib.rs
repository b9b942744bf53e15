//! A generic Kubernetes operator. Its interface is the command line and the `Reconciler` format; see the README.
//!
//! Each module uses only those above it: `model`; `definition`, `template`, `program`, `plan`; `typing`, `editor`,
//! `import`; `cluster`; `engine`; `sandbox`; `cli`. docs/architecture.md has the picture.
#![forbid(unsafe_code)]

mod cli;
mod cluster;
mod definition;
mod editor;
mod engine;
#[cfg(feature = "import")]
mod import;
mod model;
mod plan;
mod program;
mod template;
mod typing;

/// Reachable for this project's own tests and benchmark. It is not part of the interface.
#[cfg(feature = "sandbox")]
#[doc(hidden)]
pub mod sandbox;

pub use cli::main;
