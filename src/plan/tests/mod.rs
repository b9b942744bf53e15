//! The planner is pure, so these give it observations and look at its requests. What the server does with those is
//! tested on a real one.

mod costly;
mod fixtures;
mod many;
mod passwords;
mod properties;
mod removals;
mod scene;
mod stranded;
