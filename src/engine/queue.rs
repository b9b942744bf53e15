//! The one queue. It holds identities, never events. No I/O.
//!
//! Definitions share the slots equally, and each has its own pause and its own limit on retries. Within a definition, a
//! change to one object goes ahead of the backlog that a start, a reload or a widely read input brings.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use crate::model::Digest;

/// Each definition's limit on retries: 50 a second, after a burst of 100.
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

/// The parents of one definition.
#[derive(Debug, Default)]
struct Group {
    /// They may hold stale ids, which `Entry::waiting` shows up.
    lanes: [VecDeque<Digest>; 2],
    turns: u32,
    /// The number of its last turn among those of all groups.
    last_turn: u64,
    running: usize,
    paused_until: Option<Instant>,
    retries: BTreeSet<(Instant, Digest)>,
    /// When the retries so far would have ended, had they been evenly spaced.
    retry_clock: Option<Instant>,
}

impl Group {
    fn has_waiting(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.is_empty())
    }

    fn wants_slots(&self) -> bool {
        self.running > 0 || self.has_waiting()
    }

    fn next_retry(&self) -> Option<Instant> {
        let allowed = self.retry_clock.and_then(|clock| clock.checked_sub(RETRY_SPACING * RETRY_BURST));
        self.retries.first().map(|(at, _)| allowed.map_or(*at, |allowed| allowed.max(*at)))
    }

    fn pop(&mut self, is_waiting_in: impl Fn(&Digest, Lane) -> bool) -> Option<Digest> {
        self.turns = self.turns.wrapping_add(1);
        let is_backlogs_turn = self.turns.is_multiple_of(BACKLOG_SHARE);
        let order = if is_backlogs_turn { [Lane::Backlog, Lane::Urgent] } else { [Lane::Urgent, Lane::Backlog] };
        order.into_iter().find_map(|lane| {
            std::iter::from_fn(|| self.lanes[lane as usize].pop_front()).find(|id| is_waiting_in(id, lane))
        })
    }
}

pub struct Queue {
    slots: usize,
    entries: HashMap<Digest, Entry>,
    /// Only those that have work, or have had some just now.
    groups: BTreeMap<Digest, Group>,
    timers: BTreeSet<(Instant, Digest)>,
    turns: u64,
    depth: usize,
}

impl Queue {
    pub fn new(slots: usize) -> Self {
        Self { slots, entries: HashMap::new(), groups: BTreeMap::new(), timers: BTreeSet::new(), turns: 0, depth: 0 }
    }

    /// How many wait for their turn.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn urgent_depth(&self, group: Digest) -> usize {
        self.groups.get(&group).map_or(0, |group| group.lanes[Lane::Urgent as usize].len())
    }

    pub fn is_busy(&self, group: Digest) -> bool {
        self.groups.get(&group).is_some_and(Group::wants_slots)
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
        self.groups.entry(group).or_default().lanes[lane as usize].push_back(id);
    }

    /// The next id to work on, if there is a slot for it. It is not handed out again before [`Self::done`].
    ///
    /// A definition may fill all free slots. Passes that hang cannot be made to give theirs back, so a definition that has
    /// less than its equal share gets another slot even when none is free.
    pub fn pop(&mut self) -> Option<Digest> {
        loop {
            let is_any_free = self.groups.values().map(|group| group.running).sum::<usize>() < self.slots;
            let share =
                self.slots.checked_div(self.groups.values().filter(|group| group.wants_slots()).count())?.max(1);
            let group = self
                .groups
                .values_mut()
                .filter(|group| group.has_waiting() && group.paused_until.is_none())
                .min_by_key(|group| (group.running, group.last_turn))
                .filter(|group| is_any_free || group.running < share)?;
            let next = group.pop(|id, lane| {
                self.entries.get(id).is_some_and(|entry| !entry.running && entry.waiting == Some(lane))
            });
            let Some((id, entry)) = next.and_then(|id| Some((id, self.entries.get_mut(&id)?))) else { continue };
            (entry.waiting, entry.running) = (None, true);
            (self.depth, self.turns) = (self.depth - 1, self.turns + 1);
            (group.running, group.last_turn) = (group.running + 1, self.turns);
            return Some(id);
        }
    }

    /// Ends a turn, and replaces the id's timers. Only `retry` counts against its definition's limit.
    pub fn done(&mut self, id: Digest, timer: Option<Instant>, retry: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let group = self.groups.entry(entry.group).or_default();
        for (set, slot, new) in
            [(&mut self.timers, &mut entry.timer, timer), (&mut group.retries, &mut entry.retry, retry)]
        {
            std::mem::replace(slot, new).inspect(|old| _ = set.remove(&(*old, id)));
            set.extend(new.map(|at| (at, id)));
        }
        group.running -= usize::from(std::mem::take(&mut entry.running));
        match (entry.waiting, entry.group) {
            (Some(lane), group) => self.line_up(id, group, lane),
            (None, _) if timer.is_none() && retry.is_none() => _ = self.entries.remove(&id),
            (None, _) => {}
        }
    }

    /// Ends a turn that was not used, and gives the id another one then.
    pub fn defer(&mut self, id: Digest, until: Instant) {
        self.done(id, Some(until), None);
    }

    /// A 429 may come from a webhook, or be meant for one service account, so it pauses no other definition.
    pub fn pause(&mut self, group: Digest, until: Instant) {
        let paused_until = &mut self.groups.entry(group).or_default().paused_until;
        *paused_until = (*paused_until).max(Some(until));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let of_groups = self.groups.values().flat_map(|group| [group.next_retry(), group.paused_until]).flatten();
        self.timers.first().map(|(at, _)| *at).into_iter().chain(of_groups).min()
    }

    pub fn retries_before(&self, limit: Instant) -> bool {
        self.groups.values().any(|group| group.retries.first().is_some_and(|(at, _)| *at < limit))
    }

    /// Queues what is due, and returns the ids whose backoff has ended.
    pub fn release_due(&mut self, now: Instant) -> Vec<Digest> {
        let (mut timed, mut retried) = (vec![], vec![]);
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            timed.extend(self.timers.pop_first().map(|(_, id)| id));
        }
        self.groups.retain(|_, group| {
            while group.next_retry().is_some_and(|at| at <= now) {
                retried.extend(group.retries.pop_first().map(|(_, id)| id));
                group.retry_clock = group.retry_clock.max(Some(now)).map(|clock| clock + RETRY_SPACING);
            }
            group.paused_until.take_if(|until| *until <= now);
            group.wants_slots() || !group.retries.is_empty() || group.paused_until.max(group.retry_clock) > Some(now)
        });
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
        let mut queue = Queue::new(1000);
        (0..100).for_each(|number| queue.push(id(number), id(0), false));
        queue.push(id(99), id(0), true);
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!((order[0], order.len(), queue.depth()), (id(99), 100, 0));
    }

    #[test]
    fn a_busy_definition_does_not_starve_another() {
        let mut queue = Queue::new(1000);
        (0..100).for_each(|number| queue.push(id(number), id(0), true));
        queue.push(id(500), id(1), false);
        assert_eq!([queue.pop(), queue.pop()][1], Some(id(500)));
    }

    fn fill(queue: &mut Queue, group: u32) -> Vec<Digest> {
        (0..100).for_each(|number| queue.push(id(group * 1000 + number), id(group), true));
        std::iter::from_fn(|| queue.pop()).collect()
    }

    #[test]
    fn each_definition_gets_its_share_while_the_others_hang() {
        let mut queue = Queue::new(4);
        let started: Vec<_> = (0..7).map(|group| fill(&mut queue, group).len()).collect();
        assert_eq!(started, [4, 2, 1, 1, 1, 1, 1]);
    }

    #[test]
    fn definitions_whose_passes_end_come_back_within_the_slots() {
        let mut queue = Queue::new(16);
        let mut running: VecDeque<_> = (0..4).flat_map(|group| fill(&mut queue, group)).collect();
        for _ in 0..50 {
            queue.done(running.pop_front().unwrap(), None, None);
            running.extend(std::iter::from_fn(|| queue.pop()));
        }
        assert_eq!(queue.groups.values().map(|group| group.running).collect::<Vec<_>>(), [4; 4]);
    }

    #[test]
    fn a_pause_holds_back_one_definition_until_it_ends() {
        let (mut queue, end) = (Queue::new(4), Instant::now() + Duration::from_secs(5));
        queue.pause(id(0), end);
        assert_eq!([fill(&mut queue, 0).len(), fill(&mut queue, 1).len()], [0, 4]);
        assert_eq!(queue.next_deadline(), Some(end));
        queue.release_due(end);
        assert_eq!(queue.pop(), Some(id(0)));
    }

    #[test]
    fn a_change_during_a_pass_brings_one_more_pass_afterwards() {
        let mut queue = Queue::new(1000);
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
    fn the_retries_of_each_definition_have_their_own_limit() {
        let (mut queue, now) = (Queue::new(1000), Instant::now() + Duration::from_secs(100));
        for number in 0..1000 {
            queue.push(id(number), id(0), true);
            queue.pop();
            queue.done(id(number), None, Some(now));
        }
        assert_eq!(queue.release_due(now).len(), 101);
        assert_eq!(queue.release_due(now + Duration::from_secs(1)).len(), 50);
        queue.push(id(5000), id(1), true);
        while queue.pop().is_some() {}
        queue.done(id(5000), None, Some(now + Duration::from_secs(1)));
        assert_eq!(queue.release_due(now + Duration::from_secs(1)), [id(5000)]);
    }
}
