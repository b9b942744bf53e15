//! The names that an expression can see.

use std::sync::Arc;

use super::types::{Field, Map, Origin, Type};
use crate::definition::{Location, WrittenText};

/// Those that are the same all over a definition.
pub const GLOBALS: [&str; 5] = ["parent", "inputs", "children", "vars", "files"];

#[derive(Clone)]
pub struct Scope(Arc<Map>);

impl Scope {
    pub fn empty() -> Self {
        Self(Arc::new(Map { origin: Origin::Names, ..Map::default() }))
    }

    pub fn with(&self, name: &str, field: Field) -> Self {
        let mut names = Map::clone(&self.0);
        names.fields.insert(name.to_owned(), field.into());
        Self(Arc::new(names))
    }

    pub fn with_local(&self, name: &str, of: Type, declared: Location) -> Self {
        self.with(name, Field { declared: Some(declared), ..Field::of(of) })
    }

    /// The names after an `if`, of which each branch may have set some.
    pub fn after(&self, branches: &[Self]) -> Self {
        let is_new = |(name, field): &(&String, &Arc<Field>)| self.get(name).is_none_or(|old| !Arc::ptr_eq(old, field));
        let set = branches.iter().flat_map(|branch| &branch.0.fields).filter(is_new);
        set.fold(self.clone(), |scope, (name, field)| {
            let of = Type::either(branches.iter().filter_map(|branch| Some(branch.get(name)?.of.clone())));
            scope.with(name, Field { of, ..Field::clone(field) })
        })
    }

    pub fn in_loop(&self, item: &Type) -> Self {
        let fields = [
            ("index", Type::Integer, "The item's position, from 1."),
            ("index0", Type::Integer, "The item's position, from 0."),
            ("revindex", Type::Integer, "The position from the end, from 1."),
            ("revindex0", Type::Integer, "The position from the end, from 0."),
            ("length", Type::Integer, "The number of items."),
            ("first", Type::Boolean, "Whether this is the first item."),
            ("last", Type::Boolean, "Whether this is the last item."),
            ("previtem", item.clone(), "The item before. It is missing for the first."),
            ("nextitem", item.clone(), "The item after. It is missing for the last."),
        ];
        self.with("loop", Field::described(record(fields), "Where the loop has come to."))
    }

    pub fn in_status(&self) -> Self {
        let problem =
            record([("reason", Type::Text, "A CamelCase word."), ("message", Type::Text, "Text for people.")]);
        let fields = [
            ("ready", Type::Boolean, "Whether every child is as rendered, and ready."),
            ("error", problem.clone().or(Type::None), "What has failed, or `none`."),
            ("blocked", problem.or(Type::None), "What is waited for, or `none`."),
            ("skipped", Type::list(Type::Text), "The items that a loop goes on without."),
        ];
        self.with("reconcile", Field::described(record(fields), "How this pass has come out."))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Field>> {
        self.0.fields.get(name)
    }

    pub fn len(&self) -> usize {
        self.0.fields.len()
    }

    pub fn to_type(&self) -> Type {
        Type::Map(self.0.clone())
    }
}

/// A map that the engine makes, from the name, the type and the description of each field.
pub fn record<const N: usize>(fields: [(&str, Type, &str); N]) -> Type {
    Map::new(Origin::Project, fields.map(|(name, of, about)| (name, Field::described(of, about)))).into()
}

/// An expression's scope, and the string that it stands in.
#[derive(Clone, Copy)]
pub struct Site<'s> {
    pub scope: &'s Scope,
    pub text: &'s WrittenText<'s>,
}
