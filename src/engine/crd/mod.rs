//! Makes the CRD of `parent.crd` and keeps it up to date, without losing what its objects hold.

mod given;
mod guard;
mod hold;
mod impact;
mod keeper;
mod lookout;
mod maker;
mod migration;
mod probe;
mod rival;
mod versions;
mod widening;

#[cfg(test)]
mod tests;

pub use self::{
    guard::{Means, Objection, judge},
    keeper::Keeper,
    maker::may_write,
    rival::Rival,
    versions::for_now,
};
