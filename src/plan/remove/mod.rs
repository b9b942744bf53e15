//! Stage 4: what may go. Nothing outside this module can build a [`Removal`].
//!
//! Keeping is the default. A removal needs a positive [`RemovalReason`] and an `Evidence`, which exists only if nothing
//! that the plan read is unknown. The pass confirms that evidence against the server before the removal is sent.

mod awaited;
mod moving;
mod opt_out;
mod parent;
mod prune;
mod recreate;
mod removal;
mod remover;
mod teardown;
mod turns;
mod withdraw;

pub use awaited::Awaited;
pub use opt_out::opt_out;
pub use parent::{end_of_before_delete, expiry, expiry_lacks_children, expiry_reads_children};
pub use prune::prune;
pub use recreate::recreate;
#[cfg(test)]
pub use removal::RemovalReason;
pub use removal::{Deletion, Method, Removal};
pub use remover::{Kept, Removals, Remover, Replacement};
pub use teardown::tear_down;
pub use withdraw::withdraw;
