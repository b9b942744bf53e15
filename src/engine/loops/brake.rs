//! Decides when one parent's next pass may begin.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::lineage::{Lineage, REPEAT, Write};
use crate::model::{Digest, ObjectRef};

/// Ten rounds that write the same object, twenty that each replace one, or a hundred of any kind.
const LOOP_SCORE: u32 = 10 * REPEAT;
const REPLACEMENT: u32 = REPEAT / 2;
const MAX_DEPTH: u32 = 1000;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long a loop is still told of after its next round was due.
const PEACE: Duration = Duration::from_secs(15);

/// What woke a parent.
#[derive(Clone, Debug)]
pub enum Origin {
    Outside,
    Engine(Lineage),
    /// An object that it deleted for this cause has gone. It goes on at once, or the replacement would be missing.
    Resumed(Lineage),
}

impl Origin {
    fn lineage(&self) -> Option<&Lineage> {
        match self {
            Self::Outside => None,
            Self::Engine(lineage) | Self::Resumed(lineage) => Some(lineage),
        }
    }

    fn depth(&self) -> u32 {
        self.lineage().map_or(0, |lineage| lineage.depth)
    }
}

/// What a pass wrote.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub wrote: bool,
    pub made: bool,
    pub removed: bool,
}

/// One pass, as a link in a chain of writes.
pub struct Step {
    pub parent: Digest,
    definition: Arc<str>,
    origin: Option<Origin>,
    score: u32,
    is_looping: bool,
    /// The loop that its status is to name, with the object that it holds back, if any.
    pub notice: Option<(Option<ObjectRef>, String)>,
}

impl Step {
    pub(super) fn cause(&self) -> Option<&Lineage> {
        self.origin.as_ref()?.lineage()
    }

    pub(super) fn writing(&self, object: &ObjectRef) -> Lineage {
        let (writer, definition, object) = (self.parent, self.definition.clone(), object.clone());
        let write = Write { writer, definition, object };
        self.cause().cloned().unwrap_or_default().then(write, self.score)
    }
}

struct Slowed {
    notice: (Option<ObjectRef>, String),
    next_round: Instant,
    pause: Duration,
    until: Instant,
}

#[derive(Default)]
pub struct Brake {
    /// Of all that has woken it since its last pass, what is nearest to a change from outside. So such a change is never
    /// delayed, and a steady flow of them is never taken for a loop.
    origin: Option<Origin>,
    /// That of a pass which left work for a later one.
    unfinished: Option<Origin>,
    slowed: Option<Box<Slowed>>,
    /// Its last writes both made and removed something.
    replaces: bool,
}

impl Brake {
    pub fn hear(&mut self, origin: Option<Origin>) {
        self.origin = self.origin.take().into_iter().chain(origin).min_by_key(Origin::depth);
    }

    /// Has the parent tell of a loop that holds back others. Returns whether that is news.
    ///
    /// It lasts for one pause, however long they must wait, because they may be deleted meanwhile.
    pub fn tell(&mut self, notice: String, now: Instant) -> bool {
        let is_news = self.slowed.is_none();
        let new = || Box::new(Slowed { notice: (None, notice), next_round: now, pause: FIRST_PAUSE, until: now });
        let slowed = self.slowed.get_or_insert_with(new);
        slowed.until = slowed.until.max(now + MAX_PAUSE + PEACE);
        is_news
    }

    /// The pass may begin, or else must wait until then.
    pub fn begin(&mut self, parent: Digest, definition: &Arc<str>, now: Instant) -> Result<Step, Instant> {
        self.slowed.take_if(|slowed| slowed.until <= now);
        // A change from outside does not give a known loop ten more rounds.
        let limit = if self.slowed.is_some() { REPEAT + 1 } else { LOOP_SCORE };
        let mut is_looping = matches!(self.origin, Some(Origin::Resumed(_)));
        if let Some(Origin::Engine(lineage)) = self.origin.as_ref().or(self.unfinished.as_ref())
            && (lineage.depth >= MAX_DEPTH || lineage.score_of(parent) >= limit)
        {
            let slowed = self.slowed.get_or_insert_with(|| {
                let notice = (lineage.last_object_of(parent).cloned(), lineage.describe(parent));
                Box::new(Slowed { notice, next_round: now + FIRST_PAUSE, pause: FIRST_PAUSE, until: now + PEACE })
            });
            if now < slowed.next_round {
                return Err(slowed.next_round);
            }
            slowed.pause = MAX_PAUSE.min(2 * slowed.pause);
            slowed.next_round = now + slowed.pause;
            // The next parent in the circle may be one round further.
            slowed.until = now + MAX_PAUSE.min(2 * slowed.pause) + PEACE;
            is_looping = true;
        }
        let (definition, origin) = (definition.clone(), self.origin.take().or(self.unfinished.take()));
        let notice = self.slowed.as_ref().map(|slowed| slowed.notice.clone());
        Ok(Step { parent, definition, origin, score: if self.replaces { REPLACEMENT } else { 1 }, is_looping, notice })
    }

    /// Returns when the parent needs a pass to stop telling of a loop. `is_done` is false if a later pass will finish this one.
    pub fn end(&mut self, step: Step, work: Work, is_done: bool, now: Instant) -> Option<Instant> {
        let was_woken = step.origin.is_some();
        self.unfinished = step.origin.filter(|_| !is_done);
        self.replaces = if work.wrote { work.made && work.removed } else { self.replaces };
        let slowed = self.slowed.as_mut()?;
        // If the loop has survived this change, it comes round again at once.
        if was_woken && work.wrote && !step.is_looping && slowed.notice.0.is_some() {
            slowed.until = slowed.until.min(slowed.next_round.max(now) + PEACE);
        }
        Some(slowed.until)
    }
}
