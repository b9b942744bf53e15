//! The last version of a definition that ran, and how it stands in for a newer one that cannot.

use std::sync::Arc;

use serde_json::Value;

use super::candidate::Candidate;
use crate::{
    engine::source::{self, Written, adds_before_delete, with_caution_of},
    model::Digest,
    program::{Program, Successor},
};

pub struct LastGood {
    /// As JSON.
    pub spec: Arc<str>,
    program: Arc<Program>,
}

impl LastGood {
    pub fn new(spec: &Value, program: &Arc<Program>) -> Self {
        Self { spec: spec.to_string().into(), program: program.clone() }
    }

    pub fn restore(name: &str, spec: Arc<str>, written: &Written) -> Option<Self> {
        let program = serde_json::from_str(&spec).ok().and_then(|spec: Value| {
            if spec == *written.spec { written.program.clone() } else { source::compile(name, &spec) }
        });
        if program.is_none() {
            tracing::warn!(definition = name, "the stored last good version cannot be used");
        }
        Some(Self { spec, program: program? })
    }

    pub fn digest(&self) -> Digest {
        self.program.digest
    }

    /// `None` if it is the newest version itself.
    pub fn stand_in_for(&self, written: &Written) -> Option<Candidate> {
        if written.program.as_ref().is_some_and(|newest| newest.digest == self.digest()) {
            return None;
        }
        let good: Value = serde_json::from_str(&self.spec).unwrap_or_default();
        let cautious = Some(with_caution_of(&good, &written.spec)).filter(|cautious| *cautious != good);
        let cautious = cautious.and_then(|spec| source::compile(&self.program.name, &spec));
        let mut candidate = Candidate::new(cautious.unwrap_or_else(|| self.program.clone()));
        candidate.successor = Some(Successor { adds_before_delete: adds_before_delete(&good, &written.spec) });
        (candidate.recorded_as, candidate.has_started) = (self.digest(), true);
        Some(candidate)
    }
}
