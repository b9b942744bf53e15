//! Stage 1: what exists. Each object or list is present, absent or unknown.
//!
//! Templates choose what to read as they run, so later stages call into this one rather than follow it.

mod answers;
mod children;
mod evidence;
mod observer;
mod world;

pub use answers::{Answers, Lookup, Question, Reply};
pub use children::{Children, Holder, Labelled, Owned};
pub use evidence::Evidence;
pub use observer::{Observer, awaits_release, not_an_heir};
pub use world::{Listed, Query, World};
