//! The brake's decisions. No I/O.

use std::collections::BTreeSet;

use super::{
    state::{Brake, Trip, random_id},
    tally::{Demand, MAX_LISTED, MAX_LOSERS},
};
use crate::{model::ShortDigest, program};

/// Deletes this close together share one entry, so that a long window holds no more than this many.
const ENTRIES_IN_WINDOW: u64 = 100;

/// All that a decision rests on. Every parent of every shard has been counted.
pub struct Facts<'a> {
    pub demand: &'a Demand,
    pub children: u64,
    /// Of the revisions that the parents run.
    pub cause: ShortDigest,
    /// In Unix seconds.
    pub now: i64,
    pub is_approved: &'a dyn Fn(ShortDigest) -> bool,
}

impl Brake {
    pub fn spent_within(&self, rule: &program::Brake, now: i64) -> u64 {
        let is_recent = |at: i64| now.saturating_sub(at) < rule.window_seconds.cast_signed();
        self.spent.iter().filter(|(at, _)| is_recent(*at)).map(|(_, weight)| weight).sum()
    }

    /// Grants what is due, or else nothing at all. Returns whether every loss has its permit.
    pub fn judge(&mut self, facts: &Facts<'_>) -> bool {
        let Facts { demand, now, .. } = *facts;
        let all = || demand.batches.iter().flat_map(|batch| batch.losses.0.iter().map(move |key| (*key, batch)));
        let demanded: BTreeSet<_> = all().map(|(key, _)| key).collect();
        // A loss that does not show keeps its permit, as long as there is room to store that.
        if !demand.has_gaps || MAX_LISTED < self.granted.0.union(&demanded).count() {
            self.granted.0.retain(|key| demanded.contains(key));
        }
        let waiting = Vec::from_iter(all().filter(|(key, _)| !self.granted.0.contains(key)));
        let weight = demand.unlisted + waiting.iter().map(|(_, batch)| batch.weight).sum::<u64>();

        // A pause or a missing input only hides a loss. And what is left of one cause is never let go bit by bit.
        let is_undone = |trip: &mut Trip| {
            demand.unsure == 0 && (weight == 0 || trip.cause != facts.cause && trip.spent + weight <= trip.limit)
        };
        if self.trip.take_if(is_undone).is_some() {
            // The cause may come back, and must not find a fresh allowance.
            self.spent.iter_mut().for_each(|(at, _)| *at = now);
        }
        if weight == 0 && self.trip.is_none() {
            return true;
        }
        self.trip = self.trip.take().or_else(|| self.trip_by(weight, facts));
        if let Some(trip) = &mut self.trip {
            let keys = BTreeSet::from_iter(waiting.iter().map(|(key, _)| *key));
            (trip.hash, trip.waiting) = (ShortDigest::of(&(trip.id, &keys, demand.unlisted)), weight);
            trip.examples.clone_from(&demand.examples);
            let new = Vec::from_iter(demand.losers.0.difference(&trip.losers.0).copied());
            trip.losers.0.extend(new.into_iter().take(MAX_LOSERS.saturating_sub(trip.losers.0.len())));
            // What a new cause leaves over the limit is then that one's.
            trip.cause = if demand.unsure == 0 { facts.cause } else { trip.cause };
            if (facts.is_approved)(trip.hash) {
                self.granted.0.extend(keys);
                self.trip = None;
            }
            return self.trip.is_none() && demand.unlisted == 0;
        }
        let due = Vec::from_iter(waiting.iter().filter(|(_, batch)| batch.is_due));
        self.granted.0.extend(due.iter().map(|(key, _)| *key));
        self.spend(due.iter().map(|(_, batch)| batch.weight).sum(), now);
        due.len() == waiting.len() && demand.unlisted == 0
    }

    fn trip_by(&self, weight: u64, facts: &Facts<'_>) -> Option<Trip> {
        let allowances = self.rules.iter().map(|rule| {
            let spent = self.spent_within(rule, facts.now);
            let children = (facts.children + spent).min(self.children_before.unwrap_or(u64::MAX));
            (rule.limit(children), spent)
        });
        let (limit, spent) = allowances.min_by_key(|(limit, spent)| limit.saturating_sub(*spent))?;
        let (id, cause, hash, losers) = (random_id(), facts.cause, ShortDigest::default(), Default::default());
        (limit < spent + weight).then(|| Trip { id, limit, spent, cause, losers, hash, waiting: 0, examples: vec![] })
    }

    fn spend(&mut self, weight: u64, now: i64) {
        let Some(window) = self.rules.iter().map(|rule| rule.window_seconds).max().filter(|_| weight > 0) else {
            return;
        };
        self.spent.retain(|(at, _)| now.saturating_sub(*at) < window.cast_signed());
        // An entry has the time of its newest delete, so none stops counting early.
        let slot = |at: i64| at / (window / ENTRIES_IN_WINDOW).max(1).cast_signed();
        let (at, earlier) = self.spent.pop_if(|(at, _)| slot(now) <= slot(*at)).unwrap_or((now, 0));
        self.spent.push((at.max(now), earlier + weight));
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::{engine::governor::tally::Batch, model::ShortDigests, program::Amount};

    fn brake(max_deletes: &str, at_least: u64) -> Brake {
        let rule = program::Brake { max_deletes: max_deletes.parse().unwrap(), at_least, window_seconds: 600 };
        Brake { rules: vec![rule], ..Brake::default() }
    }

    fn batch(numbers: Range<u32>, is_due: bool) -> Batch {
        Batch { weight: 1, is_due, losses: ShortDigests(numbers.map(|number| ShortDigest::of(&number)).collect()) }
    }

    /// How many permits there are afterwards, and whether the brake is on.
    fn judge(brake: &mut Brake, batches: &[Batch], now: i64, approved: Option<ShortDigest>) -> (usize, bool) {
        let (demand, cause) = (Demand { batches: batches.to_vec(), ..Demand::default() }, ShortDigest::default());
        brake.judge(&Facts { demand: &demand, children: 100, cause, now, is_approved: &|hash| Some(hash) == approved });
        (brake.granted.0.len(), brake.trip.is_some())
    }

    #[test]
    fn the_limit_itself_goes_and_one_more_stops_all() {
        assert_eq!(judge(&mut brake("30%", 0), &[batch(0..30, true)], 0, None), (30, false));
        assert_eq!(judge(&mut brake("30%", 0), &[batch(0..31, true)], 0, None), (0, true));
        assert_eq!(judge(&mut brake("30", 0), &[batch(0..5, true), batch(5..31, false)], 0, None), (0, true));
        assert_eq!(judge(&mut brake("30", 0), &[batch(0..5, true), batch(5..30, false)], 0, None), (5, false));
        assert_eq!(judge(&mut brake("1%", 10), &[batch(0..9, true)], 0, None), (9, false));
        assert_eq!(judge(&mut brake("1%", 10), &[batch(0..10, true)], 0, None), (0, true));
    }

    #[test]
    fn children_that_an_edit_adds_do_not_raise_the_limit() {
        let mut brake = Brake { children_before: Some(20), ..brake("30%", 0) };
        assert_eq!(judge(&mut brake, &[batch(0..20, true)], 0, None), (0, true));
    }

    #[test]
    fn deletes_stop_counting_after_the_window_but_a_tripped_brake_stays_on() {
        let mut brake = brake("10", 0);
        assert_eq!(judge(&mut brake, &[batch(0..8, true)], 0, None), (8, false));
        assert_eq!(judge(&mut brake, &[batch(0..8, true)], 1, None), (8, false), "a permit is counted once");
        assert_eq!(judge(&mut brake, &[batch(8..16, true)], 600, None), (8, false));
        assert_eq!(judge(&mut brake, &[batch(16..19, true)], 601, None), (0, true));
        assert_eq!(judge(&mut brake, &[batch(16..19, true)], 9000, None), (0, true));
        assert_eq!(judge(&mut brake, &[batch(16..18, true)], 9001, None), (0, true), "the cause is only partly undone");
        assert_eq!(judge(&mut brake, &[], 9002, None), (0, false));
        assert_eq!(judge(&mut brake, &[batch(16..19, true)], 9003, None), (0, true), "it comes back");
    }

    #[test]
    fn doubt_takes_no_brake_off_and_an_edit_does_once_the_rest_fits() {
        let stays_on = |is_edited: bool, unsure, left| {
            let mut brake = brake("2", 0);
            judge(&mut brake, &[batch(0..4, true)], 0, None);
            let demand = Demand { batches: vec![batch(0..left, true)], unsure, ..Demand::default() };
            let cause = if is_edited { ShortDigest::of(&"edited") } else { ShortDigest::default() };
            brake.judge(&Facts { demand: &demand, children: 100, cause, now: 0, is_approved: &|_| false });
            brake.trip.is_some()
        };
        let cases = [(2, 2), (4, 0), (0, 3), (0, 2), (0, 0)];
        assert_eq!(cases.map(|(unsure, left)| stays_on(false, unsure, left)), [true, true, true, true, false]);
        assert_eq!(cases.map(|(unsure, left)| stays_on(true, unsure, left)), [true, true, true, false, false]);
    }

    #[test]
    fn an_approval_covers_exactly_what_waited() {
        let mut brake = brake("1", 0);
        judge(&mut brake, &[batch(0..5, true)], 0, None);
        let hash = brake.trip.as_ref().map(|trip| trip.hash);
        assert_eq!(judge(&mut brake, &[batch(0..6, true)], 0, hash), (0, true));
        assert_eq!(judge(&mut brake, &[batch(0..2, true), batch(2..5, false)], 0, hash), (5, false));
        assert_eq!(judge(&mut brake, &[], 0, hash), (0, false));
        assert_eq!(judge(&mut brake, &[batch(0..5, true)], 0, hash), (0, true));
    }

    #[test]
    fn no_window_ever_holds_more_than_the_limit() {
        for seed in 0..100 {
            let (mut random, mut brake, mut gone, mut next, mut now) =
                (fastrand::Rng::with_seed(seed), brake("12", 0), vec![], 0, 0);
            brake.rules.push(program::Brake { max_deletes: Amount::Number(50), at_least: 0, window_seconds: 60 });
            for _ in 0..200 {
                let count = random.u32(0..6);
                now += random.i64(0..120);
                let (granted, is_on) = judge(&mut brake, &[batch(next..next + count, true)], now, None);
                next += count;
                gone.push((now, granted));
                if is_on {
                    judge(&mut brake, &[], now, None);
                    now += random.i64(0..700);
                }
                assert!(
                    gone.iter().filter(|(at, _)| now - at < 600).map(|(_, count)| count).sum::<usize>() <= 12,
                    "{seed}"
                );
            }
            assert!(gone.iter().map(|(_, count)| count).sum::<usize>() > 24, "{seed}");
        }
    }
}
