//! What is learnt about a template while it is compiled.

use std::ops::Range;

use minijinja::machinery;

use super::{Group, work::CheckBudget};
use crate::{
    definition::{Finding, Place},
    model::Step,
};

/// A read of a name that the template does not bind itself, such as `parent.spec.image`.
#[derive(Clone, Debug)]
pub struct Read {
    pub root: String,
    pub place: Place,
    /// `None` is a key that is worked out at run time.
    pub steps: Vec<(Option<Step>, Place)>,
    /// Under `default` or `is defined`.
    pub guarded: bool,
    /// The loop variables in force, which a `vars` member may use.
    pub bound: Vec<String>,
}

impl Read {
    pub fn key(&self, position: usize) -> Option<&str> {
        match self.steps.get(position)? {
            (Some(Step::Key(key)), _) => Some(key),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Uses {
    pub reads: Vec<Read>,
    /// Where `random_string` is called.
    pub random: Vec<Place>,
}

#[derive(Debug)]
pub struct Compiled<T> {
    pub value: T,
    pub uses: Uses,
}

#[derive(Debug, PartialEq)]
pub(super) enum Slot {
    Local(String),
    Member(Group, String),
    Group(Group),
}

#[derive(Default)]
pub struct Compiler {
    pub findings: Vec<Finding>,
    pub(super) uses: Uses,
    pub(super) bound: Vec<String>,
    pub(super) budget: CheckBudget,
}

/// A string of the document, and where a parsed piece of it starts.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub place: &'a Place,
    pub source: &'a str,
    pub offset: usize,
}

impl Origin<'_> {
    pub fn at(&self, range: Range<usize>) -> Place {
        self.place.within(self.offset + range.start..self.offset + range.end)
    }

    pub fn span(&self, span: machinery::Span) -> Place {
        self.at(span.start_offset as usize..span.end_offset as usize)
    }
}
