//! The state of one document's analysis, and the way by which findings and facts leave it.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use super::{
    facts::{Fact, Meaning, Mention, Usage},
    project::Project,
    types::{Choices, Field, Sort, Type},
};
use crate::definition::{Diagnostic, Document, Level, Location, Source, Written};

/// Vars and calls can multiply the work. Past this much, the rest is unknown.
const FUEL: usize = 1_000_000;
const MAX_DEPTH: usize = 400;
/// Finding the nearest of many names is the costliest step.
const FUEL_OF_A_FINDING: usize = 500;

/// How sure it is that what looks like a mistake here is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Certain,
    /// Only a near miss of a known name is an error.
    Likely,
    /// The place may never be reached with such a value. Only a near miss gets a warning.
    Doubtful,
    Quiet,
}

impl Certainty {
    /// For a finding about a value. One that is written out may be a setting that a switch elsewhere leaves unused.
    pub fn about(of: &Type) -> Self {
        if of.is_written() { Self::Likely } else { Self::Certain }
    }

    pub fn judge(self, mut diagnostic: Diagnostic) -> Option<Diagnostic> {
        match (self, diagnostic.fix.is_some()) {
            (Self::Certain, _) | (Self::Likely, true) => {}
            (Self::Likely, false) | (Self::Doubtful, true) => diagnostic.level = Level::Warning,
            (Self::Doubtful | Self::Quiet, _) => return None,
        }
        Some(diagnostic)
    }
}

/// A read that may find nothing, and that no guard has caught so far.
#[derive(Clone)]
pub struct Risk {
    pub name: String,
    pub loss: Loss,
}

#[derive(Clone)]
pub enum Loss {
    /// The field is optional.
    Optional { at: Location, field: Arc<Field> },
    /// There is no such field. A guard makes that harmless, but still worth a word if it looks like a slip.
    Absent { finding: Rc<Diagnostic>, is_slip: bool },
}

/// What a var gives where these names stand for these things.
pub struct Memo {
    pub names: Vec<(String, Option<Arc<Field>>)>,
    pub certainty: Certainty,
    pub of: Type,
    pub risks: Vec<Risk>,
    pub asked: Vec<String>,
}

#[derive(Default)]
pub struct Vars<'a> {
    pub written: Option<Written<'a>>,
    pub memos: HashMap<String, Vec<Rc<Memo>>>,
    /// Those that are being worked out, each with the names that it has read.
    pub open: Vec<(String, Vec<String>)>,
}

pub struct Checker<'a> {
    pub project: &'a Project<'a>,
    pub document: &'a Document,
    pub diagnostics: Vec<Diagnostic>,
    /// `None` where nobody wants them.
    pub facts: Option<Vec<Fact>>,
    pub certainty: Certainty,
    pub risks: Vec<Risk>,
    /// The fields whose presence has been asked about, since the last template was settled.
    pub asked: Vec<String>,
    /// Those without which no template runs, and the optional ones that have had their warning.
    pub assured: Vec<String>,
    pub warned: Vec<Arc<Field>>,
    /// The enums that something has been compared with, and of which a condition may so rule a value out.
    pub compared: Vec<Arc<Choices>>,
    pub vars: Vars<'a>,
    pub risks_of_inputs: HashMap<String, Vec<Risk>>,
    /// Whether `$use` is a call, and the pieces that are being called.
    pub can_call: bool,
    pub calls: Vec<Location>,
    /// The declared params by their file and place, and the names of all templates and of all groups.
    pub params: HashMap<(String, usize), Type>,
    pub pieces: [Option<Type>; 2],
    /// The last place in the document itself on the way to a finding in a library.
    anchor: Option<Location>,
    fuel: usize,
    depth: usize,
}

impl<'a> Checker<'a> {
    pub fn new(project: &'a Project<'a>, document: &'a Document, facts: Option<Vec<Fact>>) -> Self {
        Self {
            project,
            document,
            diagnostics: vec![],
            facts,
            certainty: Certainty::Certain,
            risks: vec![],
            asked: vec![],
            assured: vec![],
            warned: vec![],
            compared: vec![],
            vars: Vars::default(),
            risks_of_inputs: HashMap::new(),
            can_call: false,
            calls: vec![],
            params: HashMap::new(),
            pieces: [None, None],
            anchor: None,
            fuel: FUEL + document.source.text.len(),
            depth: 0,
        }
    }

    pub fn spend(&mut self, amount: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(amount);
        self.fuel > 0
    }

    /// One step into a template or a type. It gives the default if there is no room left.
    pub fn descend<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if !self.spend(1) || self.depth >= MAX_DEPTH {
            return T::default();
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Does the work with no more than this certainty.
    pub fn at_most<T>(&mut self, certainty: Certainty, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.certainty;
        self.certainty = outer.max(certainty);
        let result = work(self);
        self.certainty = outer;
        result
    }

    fn is_own(&self, source: &Arc<Source>) -> bool {
        Arc::ptr_eq(source, &self.document.source)
    }

    pub fn pass_through(&mut self, at: &Location) {
        if self.is_own(&at.source) {
            self.anchor = Some(at.clone());
        }
    }

    pub fn judged(&mut self, mut diagnostic: Diagnostic) -> Option<Diagnostic> {
        if !self.is_own(&diagnostic.source) {
            diagnostic.calls = Vec::from_iter(self.calls.first().or(self.anchor.as_ref()).cloned());
        }
        self.certainty.judge(diagnostic).filter(|_| self.spend(FUEL_OF_A_FINDING))
    }

    pub fn report(&mut self, diagnostic: Diagnostic) {
        let judged = self.judged(diagnostic);
        self.diagnostics.extend(judged);
    }

    pub fn report_about(&mut self, of: &Type, diagnostic: Diagnostic) {
        self.at_most(Certainty::about(of), |this| this.report(diagnostic));
    }

    pub fn note(&mut self, fact: impl FnOnce() -> Option<(Location, Meaning)>) {
        if let Some(facts) = &mut self.facts {
            facts.extend(fact().map(|(at, meaning)| Fact { at, meaning }));
        }
    }

    pub fn note_whole(&mut self, of: &Type, at: &Location) {
        let may_have_keys = of.may_be_any(&[Sort::List, Sort::Map]) && !matches!(of, Type::Unknown);
        self.note(|| may_have_keys.then(|| (at.clone(), Meaning::UsedWhole(of.clone()))));
    }

    /// Notes a name that stands for a key of the map, outside any expression.
    pub fn mention(&mut self, at: Location, name: &str, among: &Type, usage: Usage) {
        self.note(|| {
            let of = among.at(&[name]);
            Some((at, Meaning::Name(Mention { name: name.to_owned(), among: among.clone(), usage, of, read: None })))
        });
    }

    /// Notes a scalar that is such a name.
    pub fn mention_scalar(&mut self, node: Written<'_>, among: &Type) {
        node.text().into_iter().for_each(|name| self.mention(node.location(), name, among, Usage::Word));
    }
}

/// It fails `check`. No finding of this analysis stops `run`.
pub fn error(at: &Location, message: impl Into<String>) -> Diagnostic {
    Diagnostic::at(at, Level::Suspect, message)
}

pub fn warning(at: &Location, message: impl Into<String>) -> Diagnostic {
    Diagnostic::at(at, Level::Warning, message)
}
