//! The items that loops have gone on without, and what was worked out without them.
//!
//! Such a result is enough to make things from, but not to call anything unwanted.

use std::cell::{Cell, RefCell};

use crate::{
    plan::observe::Observer,
    template::{Fault, Gap, Origin},
};

/// Those of one plan.
#[derive(Default)]
pub struct Skips {
    unreported: RefCell<Vec<Fault>>,
    is_watched: Cell<bool>,
    /// The first that the work which is being watched has met, and what its result lacks for all of them.
    met: RefCell<Option<(Fault, Gap)>>,
}

impl Skips {
    pub(super) fn add(&self, observer: &Observer<'_>, fault: Fault, gap: Gap) {
        self.note(observer, &fault, gap);
        self.unreported.borrow_mut().push(fault);
    }

    /// Notes that the work in progress reads a value that lacks an item. It may make any key from that.
    pub(super) fn meet(&self, observer: &Observer<'_>, fault: &Fault) {
        self.note(observer, fault, Gap::unknown());
    }

    /// If nobody watches for it, nothing is removed at all.
    fn note(&self, observer: &Observer<'_>, fault: &Fault, gap: Gap) {
        if self.is_watched.get() {
            self.met.borrow_mut().get_or_insert_with(|| (fault.clone(), Gap::default())).1.add(gap);
        } else {
            let (path, detail) = ("a skipped item".to_owned(), Some(fault.to_string()));
            observer.doubt(Fault::Missing { path, origin: Origin::Elsewhere, detail });
        }
    }

    /// With the first skipped item that the result rests on. It is the caller's to act on that.
    pub(super) fn watch<T>(&self, work: impl FnOnce() -> T) -> (T, Option<(Fault, Gap)>) {
        let (was_watched, outer) = (self.is_watched.replace(true), self.met.take());
        let result = work();
        self.is_watched.set(was_watched);
        (result, self.met.replace(outer))
    }

    pub fn take_unreported(&self) -> Vec<Fault> {
        self.unreported.take()
    }
}
