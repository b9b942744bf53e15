//! What each helper, filter, test and method takes and gives.
//!
//! A param names its sorts only where the operation fails on all others. A test holds that against the real ones.

use std::sync::LazyLock;

use super::types::{Map, Sort, Type};
use crate::template::syntax::Role;

/// Each line is `name(param, optional?, more...) result: what it does`, with `param=sort|sort` where sorts matter.
const FILTERS: &str = include_str!("signatures/filters.txt");
const METHODS: &str = include_str!("signatures/methods.txt");
const TESTS: &str = include_str!("signatures/tests.txt");

#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    pub params: Vec<Param>,
    result: &'static str,
    pub description: &'static str,
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub is_optional: bool,
    pub takes_rest: bool,
    /// It is empty if any will do.
    pub sorts: Vec<Sort>,
}

impl Param {
    fn parse(text: &'static str) -> Self {
        let (name, sorts) = text.split_once('=').unwrap_or((text, ""));
        let sorts = sorts.split('|').filter_map(|word| match word {
            "boolean" => Some(Sort::Boolean),
            "number" => Some(Sort::Number),
            "string" => Some(Sort::Text),
            "list" => Some(Sort::List),
            "map" => Some(Sort::Map),
            _ => None,
        });
        let (is_optional, takes_rest) = (name.ends_with(['?', '.']), name.ends_with('.'));
        Self { name: name.trim_end_matches(['?', '.']), is_optional, takes_rest, sorts: sorts.collect() }
    }

    pub fn label(&self) -> String {
        format!(
            "{}{}",
            self.name,
            if self.takes_rest {
                "…"
            } else if self.is_optional {
                "?"
            } else {
                ""
            }
        )
    }
}

impl Signature {
    fn parse(line: &'static str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?;
        let (params, rest) = rest.split_once(") ")?;
        let (result, description) = rest.split_once(": ")?;
        let params = params.split(", ").filter(|param| !param.is_empty()).map(Param::parse).collect();
        Some(Self { name, params, result, description })
    }

    pub fn find(role: Role, name: &str) -> Option<&'static Self> {
        static ALL: LazyLock<[Vec<Signature>; 3]> =
            LazyLock::new(|| [FILTERS, METHODS, TESTS].map(|text| text.lines().filter_map(Signature::parse).collect()));
        let table = match role {
            Role::Method => &ALL[1],
            Role::Test => &ALL[2],
            _ => &ALL[0],
        };
        table.iter().find(|signature| signature.name == name)
    }

    /// The param that takes the argument at this position.
    pub fn param(&self, position: usize) -> Option<&Param> {
        self.params.get(position).or(self.params.last().filter(|last| last.takes_rest))
    }

    /// What it gives whatever its arguments are.
    pub fn result(&self) -> Type {
        match self.result {
            "string" => Type::Text,
            "integer" => Type::Integer,
            "number" => Type::Number,
            "boolean" => Type::Boolean,
            "[]string" => Type::list(Type::Text),
            "[]integer" => Type::list(Type::Integer),
            "list" => Type::list(Type::Unknown),
            "map[string]string" => Map::of(Type::Text).into(),
            "map" => Map::of(Type::Unknown).into(),
            "never" => Type::either([]),
            _ => Type::Unknown,
        }
    }

    /// As it is written in this role, such as `text | replace(old, new) -> string`.
    pub fn label(&self, role: Role) -> String {
        let mut params: Vec<_> = self.params.iter().map(Param::label).collect();
        let subject = match role {
            Role::Filter => format!("{} | ", params.remove(0)),
            Role::Test => format!("{} is ", params.remove(0)),
            Role::Method => format!("{}.", params.remove(0)),
            _ => String::new(),
        };
        let has_brackets = !params.is_empty() || matches!(role, Role::Function | Role::Method);
        let params = if has_brackets { format!("({})", params.join(", ")) } else { String::new() };
        format!("{subject}{}{params} -> {}", self.name, self.result)
    }
}
