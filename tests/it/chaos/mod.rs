//! Guarantee 15, and all the others at once: whatever goes wrong, it ends where a run without faults does.

mod crashes;
mod guards;
mod judge;
mod script;
mod seeds;
mod state;
