//! Reads the other tool's documents strictly, and collects what has to be said about them.

use std::cell::{Cell, RefCell};

use super::expr::Expr;
use crate::definition::{Diagnostic, Level, Location, Written};

/// Of rules, resources, variables and the like. A definition could not hold more.
const MAX_ITEMS: usize = 500;
/// Of all the values in one document, with shared parts written out.
const MAX_TOTAL_SIZE: usize = 1_000_000;

/// Why an expression has no equivalent.
pub type Refusal = String;

#[derive(Default)]
pub struct Report {
    pub diagnostics: RefCell<Vec<Diagnostic>>,
    /// The value that is being translated.
    current: RefCell<Option<Location>>,
    total_size: Cell<usize>,
}

impl Report {
    pub fn refuse(&self, at: Written<'_>, why: impl Into<String>) {
        self.diagnostics.borrow_mut().push(Diagnostic::at(&at.location(), Level::Error, why));
    }

    /// For something that is imported, but does not behave quite as before.
    pub fn note(&self, at: Written<'_>, what: impl Into<String>) {
        self.note_at(&at.location(), what);
    }

    pub fn note_at(&self, at: &Location, what: impl Into<String>) {
        self.diagnostics.borrow_mut().push(Diagnostic::at(at, Level::Warning, what));
    }

    /// The same, about the expression that is being translated.
    pub fn note_here(&self, what: &str) {
        self.current.borrow().iter().for_each(|at| self.note_at(at, what));
    }

    pub fn has_refused(&self) -> bool {
        self.diagnostics.borrow().iter().any(|it| it.level > Level::Warning)
    }

    /// After a refusal it gives a stand-in, so that the rest of the document is looked at too.
    pub fn translate(&self, at: Location, work: impl FnOnce() -> Result<Expr, Refusal>) -> Expr {
        let stand_in = || Expr::name("refused", crate::model::Shape::Any);
        if self.total_size.get() > MAX_TOTAL_SIZE {
            return stand_in();
        }
        let outer = self.current.replace(Some(at.clone()));
        let result = work().and_then(|expr| {
            self.total_size.set(self.total_size.get().saturating_add(expr.size()));
            let is_within = self.total_size.get() <= MAX_TOTAL_SIZE;
            if is_within { Ok(expr) } else { Err(format!("the document has more than {MAX_TOTAL_SIZE} values")) }
        });
        self.current.replace(outer);
        let refuse = |why| self.diagnostics.borrow_mut().push(Diagnostic::at(&at, Level::Error, why));
        result.map_err(refuse).unwrap_or_else(|()| stand_in()).at(at)
    }

    /// A whole template, in the order of its keys. `string` translates each key and each string.
    pub fn template(&self, written: Written<'_>, string: &impl Fn(&str) -> Result<Expr, Refusal>) -> Expr {
        let value = match written.scalar() {
            Some(value) => {
                return self.translate(written.location(), || value.as_str().map_or(Ok(value.clone().into()), string));
            }
            None if written.is_map() => Expr::map(in_order(written).into_iter().map(|entry| {
                (self.translate(entry.key_location(), || string(entry.key())), self.template(entry, string))
            })),
            None => Expr::list(written.items().map(|item| self.template(item, string))),
        };
        value.at(written.location())
    }

    /// A key that is not known may change what the document means, so it is never passed over.
    pub fn allow_only(&self, map: Written<'_>, known: &[&str]) {
        if !map.is_map() {
            return self.refuse(map, "expected a map");
        }
        for entry in map.entries().filter(|entry| !known.contains(&entry.key()) && map.given(entry.key()).is_some()) {
            let refusal =
                Diagnostic::at(&entry.key_location(), Level::Error, format!("`{}` has no equivalent", entry.key()));
            self.diagnostics.borrow_mut().push(refusal.suggest(entry.key(), known));
        }
    }

    pub fn required<'a>(&self, map: Written<'a>, key: &str) -> Option<Written<'a>> {
        map.given(key).or_else(|| {
            self.refuse(map, format!("`{key}` is missing"));
            None
        })
    }

    pub fn text<'a>(&self, written: Written<'a>) -> Option<&'a str> {
        written.text().or_else(|| {
            self.refuse(written, "expected a string");
            None
        })
    }

    pub fn required_text<'a>(&self, map: Written<'a>, key: &str) -> Option<&'a str> {
        self.text(self.required(map, key)?)
    }

    pub fn flag(&self, written: Option<Written<'_>>) -> Option<bool> {
        let written = written.filter(|written| written.scalar().is_none_or(|value| !value.is_null()))?;
        written.scalar().and_then(|value| value.as_bool()).or_else(|| {
            self.refuse(written, "expected `true` or `false`");
            None
        })
    }

    /// It is empty if the key is left out.
    pub fn list<'a>(&self, map: Written<'a>, key: &str) -> Vec<Written<'a>> {
        let Some(list) = map.given(key) else { return vec![] };
        if list.scalar().is_some() || list.is_map() {
            self.refuse(list, "expected a list");
        } else if list.items().count() > MAX_ITEMS {
            self.refuse(list, format!("more than the limit of {MAX_ITEMS} items"));
            return vec![];
        }
        list.items().collect()
    }

    pub fn texts<'a>(&self, map: Written<'a>, key: &str) -> Vec<&'a str> {
        self.list(map, key).into_iter().filter_map(|item| self.text(item)).collect()
    }
}

/// Whether Go would take it for not set. Helm charts and typed clients write such values out.
pub fn is_blank(written: Written<'_>) -> bool {
    match written.scalar() {
        Some(value) => value.is_null() || value == "",
        None => written.entries().all(is_blank) && written.items().next().is_none(),
    }
}

/// The values of a map as they follow each other in the file.
pub fn in_order(map: Written<'_>) -> Vec<Written<'_>> {
    let mut entries: Vec<_> = map.entries().collect();
    entries.sort_by_key(|entry| entry.key_location().span.start);
    entries
}

/// A part that is no template, such as a schema, in the order of its keys.
pub fn copied(written: Written<'_>) -> Expr {
    let copy = match written.scalar() {
        Some(value) => Expr::verbatim(value.clone()),
        None if written.is_map() => Expr::record(in_order(written).into_iter().map(|it| (it.key(), Some(copied(it))))),
        None => Expr::list(written.items().map(copied)),
    };
    copy.at(written.location())
}
