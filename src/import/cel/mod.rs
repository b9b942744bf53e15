//! Translates CEL, which kro and Kyverno's GeneratingPolicy use.

mod functions;
mod translator;

pub use translator::{Environment, Translator, parse};
