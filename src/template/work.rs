//! The budget and the clock of one plan's templates.
//!
//! A step stands for about a tenth of a microsecond. Time and memory are charged before they are used.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use jiff::Timestamp;
use minijinja::{Error, ErrorKind, State};
use parking_lot::Mutex;

use super::Fault;

/// The steps that one parent's templates may take in one plan.
const MAX_WORK: u64 = 20_000_000;
/// The share of them that one expression may take, so that the others can still be worked out.
const MAX_EXPRESSION_WORK: u64 = 5_000_000;
/// The bytes that operations have made, and that may still be in use.
const MAX_HELD: usize = 256 << 20;
/// Each level of a tree, a statement, a var or a filter inside a filter takes room on the stack.
const MAX_LEVELS: usize = 256;
/// Copying or searching this many bytes is one step.
const BYTES_PER_STEP: usize = 64;
/// Keeping this many bytes until the plan ends is one step.
pub const KEPT_BYTES_PER_STEP: usize = 16;

/// What all evaluations of one plan share: the time, the next wake-up and the work done. One thread uses it at a time.
#[derive(Debug)]
pub struct Run {
    pub now: Timestamp,
    wake: Mutex<Option<Timestamp>>,
    work: AtomicU64,
    limit: AtomicU64,
    expression_limit: AtomicU64,
    held: AtomicUsize,
    levels: AtomicUsize,
    /// The message of a `fail` is being worked out.
    is_failing: AtomicBool,
    makes_hashes: AtomicBool,
    /// A blank has taken the place of a password's hash.
    has_blank: AtomicBool,
    /// The regular expressions that this plan has paid for. Their module builds on this one, so their type is hidden.
    pub(super) patterns: Mutex<BTreeMap<String, Arc<dyn Any + Send + Sync>>>,
}

impl minijinja::value::Object for Run {}

impl Run {
    pub fn new(now: Timestamp) -> Arc<Self> {
        Self::with_limit(now, MAX_WORK)
    }

    pub fn with_limit(now: Timestamp, limit: u64) -> Arc<Self> {
        Arc::new(Self {
            now,
            wake: Mutex::new(None),
            work: 0.into(),
            limit: limit.into(),
            expression_limit: u64::MAX.into(),
            held: 0.into(),
            levels: 0.into(),
            is_failing: false.into(),
            makes_hashes: false.into(),
            has_blank: false.into(),
            patterns: Mutex::default(),
        })
    }

    pub fn is_spent(&self) -> bool {
        self.work() > self.limit.load(Relaxed)
    }

    pub fn work(&self) -> u64 {
        self.work.load(Relaxed)
    }

    /// Notes a moment at which a result changes with time alone.
    pub fn wake_at(&self, moment: Timestamp) {
        let mut wake = self.wake.lock();
        *wake = Some(wake.map_or(moment, |earlier| earlier.min(moment)));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        *self.wake.lock()
    }

    /// Returns what it was before.
    pub(super) fn set_failing(&self, is_failing: bool) -> bool {
        self.is_failing.swap(is_failing, Relaxed)
    }

    /// Whether a blank will do in place of a password's hash. If so, it is noted as used.
    pub fn takes_blank(&self) -> bool {
        let takes_blank = !self.makes_hashes.load(Relaxed);
        self.has_blank.fetch_or(takes_blank, Relaxed);
        takes_blank
    }

    /// The outcome, and whether a blank went into it.
    pub fn noting_blanks<T>(&self, evaluate: impl FnOnce() -> T) -> (T, bool) {
        let outer = self.has_blank.swap(false, Relaxed);
        let outcome = evaluate();
        (outcome, self.has_blank.fetch_or(outer, Relaxed))
    }

    /// Evaluates with real hashes. `None` once half of the budget is gone, so that the other templates still run.
    pub fn with_hashes<T>(&self, evaluate: impl FnOnce() -> T) -> Option<T> {
        (self.work() < MAX_WORK / 2).then(|| {
            self.makes_hashes.store(true, Relaxed);
            let outcome = evaluate();
            self.makes_hashes.store(false, Relaxed);
            outcome
        })
    }

    pub fn charge(&self, steps: u64) -> Result<(), Fault> {
        let work = self.work().saturating_add(steps);
        // The expression ends here without taking these steps, so they do not count against the others.
        if work > self.expression_limit.load(Relaxed) {
            return Err(Fault::Invalid(format!("the expression exceeds the limit of {MAX_EXPRESSION_WORK} steps")));
        }
        self.work.store(work, Relaxed);
        if self.is_spent() {
            let limit = self.limit.load(Relaxed);
            return Err(Fault::Invalid(format!("the templates exceed the limit of {limit} steps for one parent")));
        }
        Ok(())
    }

    pub(super) fn steps(&self, steps: usize) -> Result<(), Fault> {
        self.charge(steps as u64)
    }

    /// Charges for work that a cache has saved. It counts towards the full limit, so that no result depends on the
    /// cache, but not towards a shorter one, which only guards time.
    pub(super) fn charge_saved(&self, steps: u64) -> Result<(), Fault> {
        let limit = self.limit.load(Relaxed);
        self.limit.store(limit.saturating_add(steps).min(MAX_WORK).max(limit), Relaxed);
        self.charge(steps)
    }

    /// Charges for copying, comparing or searching text.
    pub(super) fn scan(&self, bytes: usize) -> Result<(), Fault> {
        self.steps(bytes / BYTES_PER_STEP)
    }

    /// Charges for memory that is about to be filled. It counts as in use until the innermost [`Scratch`] ends.
    pub(super) fn hold(&self, bytes: usize) -> Result<(), Fault> {
        let held = self.held.load(Relaxed).saturating_add(bytes);
        if held > MAX_HELD {
            return Err(Fault::Invalid(format!("the data in use exceeds the limit of {} MiB", MAX_HELD >> 20)));
        }
        self.scan(bytes)?;
        self.held.store(held, Relaxed);
        Ok(())
    }

    pub(super) fn scratch(&self) -> Scratch<'_> {
        Scratch { run: self, held: self.held.load(Relaxed) }
    }

    pub(super) fn descend(&self) -> Result<Level<'_>, Fault> {
        let levels = self.levels.load(Relaxed) + 1;
        if levels > MAX_LEVELS {
            return Err(Fault::Invalid(format!("the templates' nesting exceeds the limit of {MAX_LEVELS} levels")));
        }
        self.levels.store(levels, Relaxed);
        Ok(Level(self))
    }

    pub(super) fn as_one_expression<T>(&self, evaluate: impl FnOnce() -> T) -> T {
        let outer = self.expression_limit.swap(self.work().saturating_add(MAX_EXPRESSION_WORK), Relaxed);
        let outcome = evaluate();
        self.expression_limit.store(outer, Relaxed);
        outcome
    }
}

/// What checking the literal patterns and paths of one definition has taken.
pub(super) struct CheckBudget(Arc<Run>);

impl Default for CheckBudget {
    fn default() -> Self {
        Self(Run::new(Timestamp::UNIX_EPOCH))
    }
}

impl CheckBudget {
    /// `None` if it costs too much. Such a literal is left for the plans to judge.
    pub fn check<T>(&self, check: impl FnOnce(&Run) -> Result<T, Fault>) -> Option<T> {
        const MAX_CHECK_WORK: u64 = 2_000_000;
        let run = Some(&self.0).filter(|run| run.work() < MAX_CHECK_WORK)?;
        run.as_one_expression(|| check(run)).ok()
    }
}

/// A stretch of work after which the values that it made are gone.
pub(super) struct Scratch<'a> {
    run: &'a Run,
    held: usize,
}

impl Scratch<'_> {
    pub fn made(&self) -> usize {
        self.run.held.load(Relaxed).saturating_sub(self.held)
    }

    /// Ends it, with up to so many of its bytes still in use.
    pub fn keep(mut self, bytes: usize) {
        self.held += bytes.min(self.made());
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        self.run.held.store(self.held, Relaxed);
    }
}

pub(super) struct Level<'a>(&'a Run);

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.levels.store(self.0.levels.load(Relaxed) - 1, Relaxed);
    }
}

pub fn run(state: &State) -> Result<Arc<Run>, Error> {
    state.lookup("_run").and_then(|run| run.downcast_object()).ok_or_else(|| Error::from(ErrorKind::InvalidOperation))
}
