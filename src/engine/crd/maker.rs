//! Whose CRD it is. Only the definition that made it writes it, until that one is known to have ended.

use tokio::sync::watch;

use crate::{
    engine::{ledger::Ledger, members::Members, shared::Shared},
    model::{Failure, Object, names::Slug},
    plan::standalone,
    program::Program,
};

#[derive(PartialEq)]
pub enum Maker {
    /// Also where there is no CRD yet, or its definition has ended.
    Us,
    /// Another definition of this engine.
    Neighbour(Slug),
    /// A definition that runs in another engine, or was removed while this one was down.
    Absentee(Slug),
    Stranger,
}

impl Maker {
    pub async fn of(shared: &Shared, program: &Program, live: Option<&Object>) -> Result<Self, Failure> {
        let Some(live) = live else { return Ok(Self::Us) };
        let Some(maker) = standalone::crd_maker(live).filter(|_| !live.is_terminating()) else {
            let is_inherited =
                !live.is_terminating() && program.predecessor.is_some_and(|tool| tool.has_made_crd(live));
            return Ok(if is_inherited { Self::Us } else { Self::Stranger });
        };
        let is_in_use = shared.known.lock().get(&maker).copied();
        Ok(match is_in_use {
            Some(true) if maker != program.slug => Self::Neighbour(maker),
            Some(_) => Self::Us,
            // A definition starts only after its previous names have ended, and their ledgers may be lost.
            None if program.slugs().any(|slug| *slug == maker) => Self::Us,
            None => match Ledger::load(&shared.connection, &maker).await {
                Ok(Ledger { record: Ok(record), .. }) if record.released => Self::Us,
                Err(failure) if !failure.needs_a_person() => return Err(failure),
                _ => Self::Absentee(maker),
            },
        })
    }
}

pub async fn may_write(shared: &Shared, program: &Program, live: Option<&Object>) -> Result<bool, Failure> {
    Ok(Maker::of(shared, program, live).await? == Maker::Us)
}

/// Leaves a CRD to another definition for as long as that lasts.
pub struct Deference {
    maker: Slug,
    remark: Option<String>,
    members: watch::Receiver<Members>,
}

impl Deference {
    pub fn to(maker: Maker, shared: &Shared, crd: &str) -> Option<Self> {
        let (maker, remark) = match maker {
            Maker::Us | Maker::Stranger => return None,
            Maker::Neighbour(maker) => (maker, None),
            Maker::Absentee(maker) => {
                let name = maker.as_str();
                let remark = format!(
                    "the CRD {crd} is left to the definition {name} (if that is gone, list it in `previousNames`)"
                );
                (maker, Some(remark))
            }
        };
        let mut members = shared.members.subscribe();
        // It may have been removed since it was looked up.
        members.mark_changed();
        Some(Self { maker, remark, members })
    }

    pub fn remark(&self) -> Option<String> {
        self.remark.clone()
    }

    pub fn has_ended(&self, shared: &Shared) -> bool {
        shared.known.lock().get(&self.maker) == Some(&false)
    }

    /// Nothing is lost if the wait is cancelled.
    pub async fn may_end(&mut self) {
        self.members.changed().await.ok();
    }
}
