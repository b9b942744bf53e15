//! Stage 2: what the templates want. For each entry and item it gives an intent: wanted, unwanted or unknown.

mod copied;
mod entries;
mod found;
mod hashing;
mod inputs;
mod intent;
mod kept_keys;
mod patched_status;
pub mod preconditions;
pub mod render;
mod served;
mod skips;
mod templates;
pub(super) mod unobserved;

pub use entries::{Renders, render_entries};
pub use intent::{Desire, Entry, Intent, Intents, Item, Unwanted, Wanted};
pub use patched_status::PatchedStatus;
pub use templates::Templates;
