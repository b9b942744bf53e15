//! Slows the loops that run through several parents, which no single parent's history can show. No I/O.
//!
//! Each write leaves a trail, by which its event is traced back to the writes that led to it. A parent that keeps meeting
//! its own writes among them is braked. Parents that make parents have a pedigree, and a family that keeps growing deeper
//! is slowed as a whole. Nothing is ever refused, so a long but finite chain still ends.

mod brake;
mod lineage;
mod pedigree;
mod trails;

#[cfg(test)]
mod tests;

pub use brake::{Brake, Step, Work};
pub use pedigree::Pedigree;
pub use trails::Trails;
