//! The one queue. It holds identities, never events. No I/O.
//!
//! Definitions take turns, so a busy one cannot starve another. Within a definition, a change to one object goes
//! ahead of the backlog that a start, a reload or a widely read input brings.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use crate::model::Digest;

/// The shared limit on retries: 50 a second, after a burst of 100.
const RETRY_SPACING: Duration = Duration::from_millis(20);
const RETRY_BURST: u32 = 100;
/// The backlog gets one turn in this many, however much is urgent.
const BACKLOG_SHARE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Backlog,
    Urgent,
}

#[derive(Debug, Default)]
struct Entry {
    group: Digest,
    waiting: Option<Lane>,
    running: bool,
    timer: Option<Instant>,
    retry: Option<Instant>,
}

#[derive(Debug, Default)]
struct Group {
    /// They may hold stale ids, which `Entry::waiting` shows up.
    lanes: [VecDeque<Digest>; 2],
    turns: u32,
}

pub struct Queue {
    entries: HashMap<Digest, Entry>,
    groups: VecDeque<(Digest, Group)>,
    timers: BTreeSet<(Instant, Digest)>,
    retries: BTreeSet<(Instant, Digest)>,
    /// When the retries so far would have ended, had they been evenly spaced.
    retry_clock: Instant,
    depth: usize,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            entries: HashMap::new(),
            groups: VecDeque::new(),
            timers: BTreeSet::new(),
            retries: BTreeSet::new(),
            retry_clock: Instant::now(),
            depth: 0,
        }
    }

    /// How many wait for their turn.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn urgent_depth(&self, group: Digest) -> usize {
        self.groups
            .iter()
            .find(|(known, _)| *known == group)
            .map_or(0, |(_, group)| group.lanes[Lane::Urgent as usize].len())
    }

    pub fn holds(&self, id: Digest) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn push(&mut self, id: Digest, group: Digest, urgent: bool) {
        let lane = if urgent { Lane::Urgent } else { Lane::Backlog };
        let entry = self.entries.entry(id).or_insert_with(|| Entry { group, ..Entry::default() });
        if entry.waiting < Some(lane) {
            self.depth += usize::from(entry.waiting.replace(lane).is_none());
            if !entry.running {
                self.line_up(id, group, lane);
            }
        }
    }

    fn line_up(&mut self, id: Digest, group: Digest, lane: Lane) {
        let position = self.groups.iter().position(|(known, _)| *known == group).unwrap_or_else(|| {
            self.groups.push_back((group, Group::default()));
            self.groups.len() - 1
        });
        self.groups[position].1.lanes[lane as usize].push_back(id);
    }

    /// The next id to work on. It is not handed out again before [`Self::done`].
    pub fn pop(&mut self) -> Option<Digest> {
        while let Some((name, mut group)) = self.groups.pop_front() {
            group.turns = group.turns.wrapping_add(1);
            let order = if group.turns % BACKLOG_SHARE == 0 {
                [Lane::Backlog, Lane::Urgent]
            } else {
                [Lane::Urgent, Lane::Backlog]
            };
            let is_next = |id: &Digest, lane| {
                self.entries.get(id).is_some_and(|entry| !entry.running && entry.waiting == Some(lane))
            };
            let next = order.into_iter().find_map(|lane| {
                std::iter::from_fn(|| group.lanes[lane as usize].pop_front()).find(|id| is_next(id, lane))
            });
            let Some((id, entry)) = next.and_then(|id| Some((id, self.entries.get_mut(&id)?))) else { continue };
            (entry.waiting, entry.running) = (None, true);
            self.depth -= 1;
            self.groups.push_back((name, group));
            return Some(id);
        }
        None
    }

    /// Ends a turn, and replaces the id's timers. Only `retry` counts against the shared limit.
    pub fn done(&mut self, id: Digest, timer: Option<Instant>, retry: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        for (set, slot, new) in
            [(&mut self.timers, &mut entry.timer, timer), (&mut self.retries, &mut entry.retry, retry)]
        {
            std::mem::replace(slot, new).inspect(|old| _ = set.remove(&(*old, id)));
            set.extend(new.map(|at| (at, id)));
        }
        entry.running = false;
        match (entry.waiting, entry.group) {
            (Some(lane), group) => self.line_up(id, group, lane),
            (None, _) if timer.is_none() && retry.is_none() => _ = self.entries.remove(&id),
            (None, _) => {}
        }
    }

    fn next_retry(&self) -> Option<Instant> {
        let allowed = self.retry_clock.checked_sub(RETRY_SPACING * RETRY_BURST);
        self.retries.first().map(|(at, _)| allowed.map_or(*at, |allowed| allowed.max(*at)))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.next_retry()).min()
    }

    pub fn retries_before(&self, limit: Instant) -> bool {
        self.retries.first().is_some_and(|(at, _)| *at < limit)
    }

    /// Queues what is due, and returns the ids whose backoff has ended.
    pub fn release_due(&mut self, now: Instant) -> Vec<Digest> {
        let (mut timed, mut retried) = (vec![], vec![]);
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            timed.extend(self.timers.pop_first().map(|(_, id)| id));
        }
        while self.next_retry().is_some_and(|at| at <= now) {
            retried.extend(self.retries.pop_first().map(|(_, id)| id));
            self.retry_clock = self.retry_clock.max(now) + RETRY_SPACING;
        }
        for id in timed.iter().chain(&retried) {
            if let Some(group) = self.entries.get(id).map(|entry| entry.group) {
                self.push(*id, group, true);
            }
        }
        retried
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u32) -> Digest {
        Digest::of(&number)
    }

    #[test]
    fn an_edit_goes_ahead_of_the_backlog_and_runs_once() {
        let mut queue = Queue::new();
        (0..100).for_each(|number| queue.push(id(number), id(0), false));
        queue.push(id(99), id(0), true);
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!((order[0], order.len(), queue.depth()), (id(99), 100, 0));
    }

    #[test]
    fn a_busy_definition_does_not_starve_another() {
        let mut queue = Queue::new();
        (0..100).for_each(|number| queue.push(id(number), id(0), true));
        queue.push(id(500), id(1), false);
        assert_eq!([queue.pop(), queue.pop()][1], Some(id(500)));
    }

    #[test]
    fn a_change_during_a_pass_brings_one_more_pass_afterwards() {
        let mut queue = Queue::new();
        queue.push(id(1), id(0), true);
        assert_eq!(queue.pop(), Some(id(1)));
        queue.push(id(1), id(0), false);
        queue.push(id(1), id(0), true);
        assert_eq!(queue.pop(), None);
        queue.done(id(1), None, None);
        assert_eq!([queue.pop(), queue.pop()], [Some(id(1)), None]);
        queue.done(id(1), None, None);
        assert!(queue.entries.is_empty());
    }

    #[test]
    fn retries_share_one_rate_limit() {
        let (mut queue, now) = (Queue::new(), Instant::now() + Duration::from_secs(100));
        for number in 0..1000 {
            queue.push(id(number), id(0), true);
            queue.pop();
            queue.done(id(number), None, Some(now));
        }
        assert_eq!(queue.release_due(now).len(), 101);
        assert_eq!(queue.release_due(now + Duration::from_secs(1)).len(), 50);
    }
}
