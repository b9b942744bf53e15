//! The tree of an expression or a text, with the place of every part, for analysis rather than for evaluation.

mod lower;
mod mend;
mod tokens;

use std::ops::Range;

use serde_json::Value;

pub use self::{
    mend::{Parsed, expression, text},
    tokens::tokens,
};
pub use super::operations::Role;

/// Its span is in bytes of the whole string.
#[derive(Debug)]
pub struct Syntax {
    pub span: Range<usize>,
    pub form: Form,
}

#[derive(Debug)]
pub enum Form {
    Name(String),
    Constant(Value),
    /// `of.key` or `of[key]`.
    Member {
        of: Box<Syntax>,
        key: Box<Syntax>,
    },
    Slice {
        of: Box<Syntax>,
        bounds: Vec<Syntax>,
    },
    Not(Box<Syntax>),
    Negative(Box<Syntax>),
    Binary(Operator, Box<Syntax>, Box<Syntax>),
    /// The operands of `a < b < c`.
    Chain(Vec<Syntax>),
    Choice {
        test: Box<Syntax>,
        then: Box<Syntax>,
        otherwise: Option<Box<Syntax>>,
    },
    Call(Call),
    List(Vec<Syntax>),
    Map(Vec<(Syntax, Syntax)>),
    /// What the compiler refuses, or what only a `filter` block gives.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equality,
    Order,
    In,
    And,
    Or,
    Concat,
    Add,
    Multiply,
    Arithmetic,
}

#[derive(Debug)]
pub struct Call {
    pub role: Role,
    pub name: String,
    pub name_span: Range<usize>,
    /// The subject of a filter, a test or a method comes first.
    pub positional: Vec<Syntax>,
    pub named: Vec<(String, Syntax)>,
    /// What `*` and `**` spread into more arguments.
    pub spread: Vec<Syntax>,
}

#[derive(Debug)]
pub enum Statement {
    Raw {
        is_blank: bool,
    },
    Emit(Syntax),
    If(Syntax, Vec<Statement>, Vec<Statement>),
    For {
        names: Vec<Syntax>,
        list: Syntax,
        filter: Option<Syntax>,
        body: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    Set(Vec<Syntax>, Syntax),
    /// A block whose text goes through a filter, or is given these names, or both.
    Capture {
        names: Vec<Syntax>,
        filter: Option<Syntax>,
        body: Vec<Statement>,
    },
    Scoped(Vec<Statement>),
}

impl Syntax {
    pub fn text(&self) -> Option<&str> {
        if let Form::Constant(value) = &self.form { value.as_str() } else { None }
    }
}

/// The names of the operations that can stand in this role.
pub fn operations(role: Role) -> impl Iterator<Item = &'static str> {
    super::operations::names(role)
}
