//! Combines tests. What is already decided is folded away, so that a `when` says only what matters.

use serde_json::Value;

use super::expr::{Expr, Node};
use crate::model::Shape;

impl Expr {
    pub fn negated(&self) -> Self {
        match self.node() {
            Node::Literal(Value::Bool(truth)) => (!truth).into(),
            Node::Not(inner) => inner.clone(),
            Node::Test(inner, "defined") => inner.test("not defined"),
            Node::Binary(left, "==", right) => left.compare("!=", right.clone()),
            Node::Binary(left, "!=", right) => left.compare("==", right.clone()),
            Node::Binary(left, "in", right) => left.compare("not in", right.clone()),
            Node::Binary(left, "not in", right) => left.compare("in", right.clone()),
            _ => Self::new(Node::Not(self.clone()), Shape::Boolean),
        }
    }

    /// True once the test is, and missing until then.
    pub fn awaited(&self) -> Self {
        Self::call("wait_for", [self.clone()], Shape::Boolean)
    }

    pub fn all(tests: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(tests, "and", true)
    }

    pub fn any(tests: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(tests, "or", false)
    }

    fn chain(tests: impl IntoIterator<Item = Self>, operator: &'static str, neutral: bool) -> Self {
        let tests: Vec<_> = tests.into_iter().filter(|test| test.as_bool() != Some(neutral)).collect();
        if tests.iter().any(|test| test.as_bool().is_some()) {
            return (!neutral).into();
        }
        tests.into_iter().reduce(|left, right| left.compare(operator, right)).unwrap_or_else(|| neutral.into())
    }

    pub fn choose(&self, then: Self, otherwise: Self) -> Self {
        match self.as_bool() {
            Some(true) => then,
            Some(false) => otherwise,
            None => {
                let shape = then.shape_beside(&otherwise);
                Self::new(Node::If { test: self.clone(), then, otherwise }, shape)
            }
        }
    }
}
