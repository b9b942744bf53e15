//! The vocabulary that every layer shares: objects, kinds, paths and the names that the engine stores. No I/O.

mod allowance;
pub mod builtin;
mod contents;
mod crd;
mod digest;
mod failure;
mod folded;
mod footprint;
mod identity;
mod kind;
pub mod kstatus;
pub mod names;
mod object;
mod packed;
mod path;
pub mod quantity;
pub mod record;
mod selector;
mod shape;
mod shard;
mod syntax;
pub mod time;

pub use allowance::Allowance;
pub use contents::Contents;
pub use crd::Crd;
pub use digest::Digest;
pub use failure::{Cause, Detail, Doubt, Failure, FieldError, Flaw, Seen};
pub use footprint::{Footprint, Tracker};
pub use identity::{GroupKind, KindName, ObjectRef};
pub use kind::{Kind, Serving, guess_plural};
pub use object::{Object, Propagation, WeakObject, condition, condition_status, is_reason, items};
pub use packed::Packed;
pub use path::{FieldPath, Step};
pub use selector::{Labels, Selector};
pub use shape::Shape;
pub use shard::Shard;
