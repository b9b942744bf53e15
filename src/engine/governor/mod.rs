//! Stands between a definition's supervisor and the dispatcher, and decides which revision each parent runs and what
//! the brake lets go.
//!
//! Every decision is stored before it takes effect, and the lineup follows from what is stored. So a restart, a new
//! leader and every shard arrive at the same one. The first shard decides, and the others tell it what they count.

mod brake;
mod cast;
mod context;
mod counting;
mod decide;
mod inheritance;
mod lining;
mod outlook;
mod publish;
mod records;
mod rollout;
mod shelf;
mod state;
mod storing;
mod survey;
mod tally;
mod task;
mod waves;

pub use context::{Order, Origin};
pub use task::run;

use crate::{
    cluster::Connection,
    model::{Cause, Failure, names::Slug},
    program::Brake,
};

pub struct BrakeInForce {
    /// All of them hold. Each comes with how many objects have gone within its window.
    pub rules: Vec<(Brake, u64)>,
    pub is_tripped: bool,
}

/// The brake that an edit would be judged by, beside its own.
pub async fn brake_in_force(connection: &Connection, slug: &Slug) -> Result<Option<BrakeInForce>, Failure> {
    let mut shelf = shelf::Shelf::new(connection, slug, &slug.state());
    shelf.read(connection).await?;
    let state = records::stored_state(&shelf).map_err(|damage| Failure::new(Cause::Invalid, damage.0))?;
    let now = jiff::Timestamp::now().as_second();
    Ok(state.and_then(|state| state.brake).map(|brake| BrakeInForce {
        rules: brake.rules.iter().map(|rule| (*rule, brake.spent_within(rule, now))).collect(),
        is_tripped: brake.trip.is_some(),
    }))
}
