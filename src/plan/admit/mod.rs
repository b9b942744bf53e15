//! Stage 5: which of the proposed requests go now. It orders them, and holds back what has just failed, what would
//! change nothing, and what would feed a fight.

mod action;
mod admission;
mod children;
mod entry;
mod plan;
mod screen;

pub use action::{Action, Request};
pub use admission::{Admission, Step};
pub use children::{Hold, admit_children};
pub use plan::{ChildReport, ChildState, Health, Plan};
pub use screen::{screen, weigh_expiry, withheld};
