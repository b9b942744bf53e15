//! A change of a CRD that the guard objects to, until it is approved or the objects have moved out of its way.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{guard::Objection, impact::Impact, lookout::Lookout, versions};
use crate::{
    engine::{approvals::Pending, shared::Shared},
    model::{Object, constraints::Checker},
    plan::{Class, Problem, Reason},
};

pub struct Hold {
    pub objection: Objection,
    /// Otherwise the definition is as it was, and someone else has changed the CRD.
    pub is_of_an_edit: bool,
    /// The objects have changed in a way that matters since they were judged.
    pub is_stale: bool,
    crd: Object,
    lookout: Lookout,
    rests_until: Instant,
}

impl Hold {
    /// The judgement began at `began`. The watch of the `earlier` hold goes on if it is about the same CRD.
    pub fn new(
        shared: &Shared,
        (desired, live): (&Value, Object),
        objection: Objection,
        is_of_an_edit: bool,
        began: Instant,
        earlier: Option<Self>,
    ) -> Self {
        let earlier = earlier.filter(|hold| (hold.crd.uid(), hold.crd.generation()) == (live.uid(), live.generation()));
        let lookout = earlier.map(|hold| hold.lookout).unwrap_or_else(|| {
            let (old, new) = (versions::schema(&live).clone(), versions::schema(desired).clone());
            let (kind, mut checker) = (versions::kind_to_list(&live), Checker::default());
            let fingerprint = move |object: &Object| Impact::of(&mut checker, &old, &new, object).fingerprint(object);
            Lookout::new(shared, &kind, None, fingerprint)
        });
        // While many objects are being edited, judging them takes at most a fifth of the time.
        let rests_until = Instant::now() + Duration::from_secs(1).max(4 * began.elapsed());
        Self { objection, is_of_an_edit, is_stale: false, crd: live, lookout, rests_until }
    }

    /// Nothing is lost if the wait is cancelled.
    pub async fn goes_stale(&mut self) {
        tokio::time::sleep_until(self.rests_until).await;
        self.lookout.departs_from(self.objection.fingerprint).await;
        self.is_stale = true;
    }

    pub fn pending(&self) -> Pending {
        Pending { hash: self.objection.hash, change: format!("change the CRD {}: {}", self.crd.name(), self.objection) }
    }

    pub fn problem(&self, definition: &str) -> Problem {
        let (crd, objection, hash) = (self.crd.name(), &self.objection, self.objection.hash);
        let message = format!(
            "the CRD {crd} is not changed: {objection}; `evenkeel approve {definition} {hash}` changes it anyway"
        );
        Problem::new(Class::Stalled, Reason::UnsafeCrdChange, message)
    }
}
