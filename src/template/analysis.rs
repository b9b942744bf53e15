//! What is learnt about a template while it is compiled.

use std::{collections::HashMap, ops::Range};

use minijinja::{Value, machinery};

use super::{Group, arguments::Params, surroundings::Surroundings, work::CheckBudget};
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
    /// The reads of a call's `params`. What the arguments read is among `reads`.
    pub of_params: Vec<Read>,
    /// Where `random_string` is called.
    pub random: Vec<Place>,
    /// For each name that the template binds, the numbers of the reads at which it comes into force and ends, in turn.
    bindings: HashMap<String, Vec<usize>>,
}

impl Uses {
    /// Whether a name is in force at the read with this number, so that a `vars` member may use it.
    pub fn binds(&self, name: &str, read: usize) -> bool {
        self.bindings.get(name).is_some_and(|turns| turns.partition_point(|turn| *turn <= read) % 2 == 1)
    }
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
    Params(Params),
    Constant(Value),
}

#[derive(Default)]
pub struct Compiler {
    pub findings: Vec<Finding>,
    /// Whether a loop so far has `onError: Skip`.
    pub can_skip: bool,
    pub(super) uses: Uses,
    bound: Vec<String>,
    pub(super) budget: CheckBudget,
    pub(super) around: Surroundings,
}

impl Compiler {
    pub(super) fn is_bound(&self, name: &str) -> bool {
        self.uses.binds(name, self.uses.reads.len())
    }

    pub(super) fn bind(&mut self, name: &str) {
        if !self.is_bound(name) {
            self.uses.bindings.entry(name.to_owned()).or_default().push(self.uses.reads.len());
            self.bound.push(name.to_owned());
        }
    }

    /// The name is not bound in it, whatever it is outside.
    pub(super) fn without<T>(&mut self, name: &str, compile: impl FnOnce(&mut Self) -> T) -> T {
        let is_bound = self.is_bound(name);
        let turn = |uses: &mut Uses| {
            uses.bindings.get_mut(name).filter(|_| is_bound).into_iter().for_each(|turns| turns.push(uses.reads.len()));
        };
        turn(&mut self.uses);
        let compiled = compile(self);
        turn(&mut self.uses);
        compiled
    }

    /// What is bound in it ends with it.
    pub(super) fn block<T>(&mut self, compile: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bound.len();
        let compiled = compile(self);
        for name in self.bound.drain(outer..) {
            self.uses.bindings.entry(name).or_default().push(self.uses.reads.len());
        }
        compiled
    }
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

    /// What is written between two offsets of the parsed piece.
    pub fn text(&self, start: u32, end: u32) -> Option<&str> {
        self.source.get(start as usize..end as usize)
    }

    pub fn span(&self, span: machinery::Span) -> Place {
        self.at(span.start_offset as usize..span.end_offset as usize)
    }
}
