//! Prints an expression as Jinja, with no more brackets than it needs.

use std::fmt::{self, Write};

use serde_json::Value;

use super::expr::{Expr, Node};
use crate::model::names::is_identifier;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    If,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Join,
    Product,
    Filter,
    Atom,
}

fn binding(expr: &Expr) -> Binding {
    match expr.node() {
        Node::If { .. } => Binding::If,
        Node::Binary(_, "or", _) => Binding::Or,
        Node::Binary(_, "and", _) => Binding::And,
        Node::Not(_) => Binding::Not,
        Node::Binary(_, "+" | "-", _) => Binding::Sum,
        Node::Binary(_, "*" | "/" | "%", _) => Binding::Product,
        Node::Binary(..) | Node::Test(..) => Binding::Comparison,
        Node::Text(_) => Binding::Join,
        Node::Filter(..) | Node::Optional(_) | Node::Literal(Value::Number(_)) => Binding::Filter,
        _ => Binding::Atom,
    }
}

/// An operand, in brackets unless it binds tighter than this.
struct Above<'a>(Binding, &'a Expr);

impl fmt::Display for Above<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if binding(self.1) > self.0 { write!(f, "{}", self.1) } else { write!(f, "({})", self.1) }
    }
}

fn joined<T: ToString>(parts: impl IntoIterator<Item = T>, separator: &str) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(separator)
}

fn quote(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_char('\'')?;
    text.chars().try_for_each(|c| match c {
        '\'' | '\\' => write!(f, "\\{c}"),
        '\n' => f.write_str("\\n"),
        _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c)),
        _ => f.write_char(c),
    })?;
    f.write_char('\'')
}

/// A number or a boolean is printed as a part of a text without being asked.
pub fn as_part_of_text(part: &Expr) -> &Expr {
    if let Node::Filter(inner, "string", _) = part.node() { inner } else { part }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = |inner| Above(Binding::Filter, inner);
        let filtered = |inner| Above(Binding::Product, inner);
        match self.node() {
            Node::Literal(value) | Node::Verbatim(value) => match value {
                Value::Null => f.write_str("none"),
                Value::String(text) => quote(f, text),
                other => write!(f, "{other}"),
            },
            Node::List(items) => write!(f, "[{}]", joined(items, ", ")),
            Node::Map(entries) => {
                write!(f, "{{{}}}", joined(entries.iter().map(|(key, value)| format!("{key}: {value}")), ", "))
            }
            Node::Text(parts) => f.write_str(&joined(parts.iter().map(as_part_of_text).map(filtered), " ~ ")),
            Node::Bare(inner) => inner.fmt(f),
            Node::Name(name) => f.write_str(name),
            Node::Index(inner, key) => match key.as_str().filter(|key| is_identifier(key)) {
                Some(key) => write!(f, "{}.{key}", subject(inner)),
                None => write!(f, "{}[{key}]", subject(inner)),
            },
            Node::Slice(inner, start, end) => {
                write!(f, "{}[{}:{}]", subject(inner), joined(start, ""), joined(end, ""))
            }
            Node::Call(name, arguments) => write!(f, "{name}({})", joined(arguments, ", ")),
            Node::Method(inner, name, arguments) => write!(f, "{}.{name}({})", subject(inner), joined(arguments, ", ")),
            Node::Filter(inner, name, arguments) if arguments.is_empty() => write!(f, "{} | {name}", filtered(inner)),
            Node::Filter(inner, name, arguments) => {
                write!(f, "{} | {name}({})", filtered(inner), joined(arguments, ", "))
            }
            Node::Optional(inner) => write!(f, "{} | default(none)", filtered(inner)),
            Node::Argument(prefix, inner) => write!(f, "{prefix}{}", filtered(inner)),
            Node::Test(inner, name) => write!(f, "{} is {name}", filtered(inner)),
            Node::Not(inner) => write!(f, "not {}", filtered(inner)),
            Node::Binary(left, operator, right) => {
                let own = binding(self);
                // Comparisons do not chain, and it makes no difference how a row of `and` or of `or` is grouped.
                let runs_on = |side: &Expr, is_left: bool| {
                    binding(side) == own && (own <= Binding::And || is_left && own != Binding::Comparison)
                };
                let operand = |side, is_left| Above(if runs_on(side, is_left) { Binding::If } else { own }, side);
                write!(f, "{} {operator} {}", operand(left, true), operand(right, false))
            }
            // A test before `if` would take that word for its argument.
            Node::If { test, then, otherwise } => {
                write!(f, "{} if {} else {otherwise}", Above(Binding::Comparison, then), Above(Binding::If, test))
            }
        }
    }
}

impl Expr {
    /// The test whether the two are equal, already decided if that can be told.
    pub fn is_equal_to(&self, other: &Self) -> Self {
        match self.literal().zip(other.literal()) {
            _ if self.is_same_as(other) => true.into(),
            Some(_) => false.into(),
            None => self.compare("==", other.clone()),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}
