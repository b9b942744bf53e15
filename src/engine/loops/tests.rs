use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{brake::Origin, *};
use crate::model::{Digest, Kind, KindName};

const WROTE: Work = Work { wrote: true, made: false, removed: false };

/// Parents in a circle, each woken by the write of the one before.
struct Circle {
    brakes: Vec<Brake>,
    now: Instant,
    next: usize,
    notice: Option<String>,
}

impl Circle {
    fn of(parents: usize) -> Self {
        Self { brakes: (0..parents).map(|_| Brake::default()).collect(), now: Instant::now(), next: 0, notice: None }
    }

    /// How many writes there are in so many seconds, up to 2,000. `name` gives the object of each write.
    fn run(&mut self, seconds: u64, work: Work, name: impl Fn(usize, usize) -> String) -> usize {
        let (end, kind) = (self.now + Duration::from_secs(seconds), Kind::guessed(&KindName::new("v1", "ConfigMap")));
        let mut writes = 0;
        while writes < 2000 {
            match self.brakes[self.next].begin(Digest::of(&self.next), &"rules".into(), self.now) {
                Err(until) if until > end => break,
                Err(until) => self.now = until,
                Ok(step) => {
                    let lineage = step.writing(&kind.object(Some("a"), &name(self.next, writes)));
                    self.notice = step.notice.clone().map(|(_, text)| text);
                    self.brakes[self.next].end(step, work, true, self.now);
                    (self.next, writes) = ((self.next + 1) % self.brakes.len(), writes + 1);
                    self.brakes[self.next].hear(Some(Origin::Engine(lineage)));
                }
            }
        }
        self.now = end;
        writes
    }
}

fn same(parent: usize, _: usize) -> String {
    format!("of-{parent}")
}

fn new(_: usize, write: usize) -> String {
    format!("number-{write}")
}

#[test]
fn a_circle_is_named_and_slowed_to_a_round_a_minute() {
    let mut circle = Circle::of(3);
    assert!((33..50).contains(&circle.run(15, WROTE, same)));
    circle.run(300, WROTE, same);
    assert_eq!(circle.run(600, WROTE, same), 30);
    let notice = circle.notice.unwrap();
    assert!((0..3).all(|parent| notice.contains(&format!("a/of-{parent} (by rules)"))), "{notice}");
}

#[test]
fn a_change_from_outside_is_not_delayed_and_does_not_set_the_loop_free() {
    let mut circle = Circle::of(2);
    circle.run(300, WROTE, same);
    circle.brakes[circle.next].hear(Some(Origin::Outside));
    assert_eq!(circle.run(0, WROTE, same), 4);
}

#[test]
fn steps_that_each_write_something_new_get_far_more_rounds() {
    assert_eq!(Circle::of(2).run(0, WROTE, new), 200);
    assert_eq!(Circle::of(2).run(0, Work { wrote: true, made: true, removed: true }, new), 42);
    assert_eq!(Circle::of(300).run(0, WROTE, same), 1000);
}

/// For how many rounds a parent can hand the turn to a worker, always through one object, before it has to wait.
fn rollout(worker: impl Fn(usize) -> usize) -> usize {
    let (mut circle, mut rounds) = (Circle::of(1000), 0);
    let kind = Kind::guessed(&KindName::new("v1", "ConfigMap"));
    loop {
        for (parent, next) in [(0, 1 + worker(rounds)), (1 + worker(rounds), 0)] {
            let Ok(step) = circle.brakes[parent].begin(Digest::of(&parent), &"rules".into(), circle.now) else {
                return rounds;
            };
            circle.brakes[next].hear(Some(Origin::Engine(step.writing(&kind.object(Some("a"), &same(parent, 0))))));
            circle.brakes[parent].end(step, WROTE, true, circle.now);
        }
        rounds += 1;
    }
}

#[test]
fn a_rollout_is_no_circle_while_it_reaches_new_parents() {
    assert_eq!(rollout(|round| round), 500);
    assert_eq!(rollout(|round| round / 3), 500);
    assert_eq!(rollout(|round| round.min(29)), 40);
    assert_eq!(rollout(|round| round % 5), 15);
}

#[test]
fn a_founder_tells_of_its_family_only_while_it_hears_of_it() {
    let (mut brake, now) = (Brake::default(), Instant::now());
    assert!(brake.tell("a loop".into(), now));
    let mut tells = |seconds| {
        let step = brake.begin(Digest::default(), &"rules".into(), now + Duration::from_secs(seconds));
        step.unwrap().notice.is_some()
    };
    assert_eq!([tells(74), tells(75)], [true, false]);
}

/// How many parents get a pass at once, when each makes `width` more down to this level.
fn family(definitions: &[&str], width: usize, levels: usize) -> usize {
    let (now, name) = (Instant::now(), |level: usize| Arc::<str>::from(definitions[level % definitions.len()]));
    let (mut generation, mut count) = (vec![Pedigree::founded_by(Digest::default(), &name(0), now)], 1);
    for level in 1..levels {
        let born = generation.iter().flat_map(|maker| (0..width).map(|_| maker.offspring(&name(level), now)));
        generation = born.filter(|(_, wait)| wait.is_none()).map(|(pedigree, _)| pedigree).collect();
        count += generation.len();
    }
    count
}

#[test]
fn a_family_may_be_wide_but_not_deep_without_end() {
    assert_eq!(family(&["a"], 10, 5), 11_111);
    assert_eq!(family(&["a", "b", "c", "d", "e", "f", "g", "h"], 3, 8), 3280);
    assert_eq!([family(&["a"], 1, 1000), family(&["a", "b"], 1, 1000), family(&["a"], 2, 1000)], [53, 54, 249]);
}
