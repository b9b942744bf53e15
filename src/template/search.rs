//! Evaluates a parsed JSONPath, and charges for each node that it visits. The parser's crate cannot be stopped.

use std::borrow::Cow;

use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, FnArg, Literal, Segment, Selector, SingularQuery, SingularQuerySegment,
    Test, TestFunction,
};
use serde_json::Value;

use super::{
    Fault, Run,
    fault::{all, any},
    pattern::Pattern,
};
use crate::model::items;

type Nodes<'a> = Vec<&'a Value>;
/// `None` where a query finds nothing, or a function has no answer.
type Operand<'a> = Option<Cow<'a, Value>>;

pub struct Search<'a, 'r> {
    pub root: &'a Value,
    pub run: &'r Run,
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    items(node).iter().chain(node.as_object().into_iter().flat_map(|map| map.values()))
}

fn at_index(node: &Value, index: i64) -> Option<&Value> {
    let list = items(node);
    list.get(usize::try_from(if index < 0 { list.len() as i64 + index } else { index }).ok()?)
}

fn sliced(list: &[Value], start: Option<i64>, end: Option<i64>, step: i64) -> impl Iterator<Item = &Value> {
    let length = list.len() as i64;
    let (before, last) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let bound = |index: i64| (if index < 0 { length + index } else { index }).clamp(before, last);
    let (from, to) = if step < 0 { (last, before) } else { (before, last) };
    let (from, to) = (start.map_or(from, bound), end.map_or(to, bound));
    std::iter::successors(Some(from), move |index| index.checked_add(step))
        .take_while(move |index| step != 0 && (to - index).signum() == step.signum())
        .filter_map(|index| list.get(index as usize))
}

impl<'a> Search<'a, '_> {
    pub fn follow(&self, start: &'a Value, segments: &[Segment]) -> Result<Nodes<'a>, Fault> {
        self.run.steps(1 + segments.len())?;
        segments.iter().try_fold(vec![start], |nodes, segment| self.segment(&nodes, segment))
    }

    fn segment(&self, nodes: &[&'a Value], segment: &Segment) -> Result<Nodes<'a>, Fault> {
        let mut found = vec![];
        let selectors = match segment {
            Segment::Descendant(inner) => {
                nodes.iter().try_for_each(|node| self.descend(node, &mut found))?;
                return self.segment(&found, inner);
            }
            Segment::Selector(selector) => std::slice::from_ref(selector),
            Segment::Selectors(selectors) => selectors,
        };
        // Stored hashes depend on this order.
        for selector in selectors {
            nodes.iter().try_for_each(|node| self.select(node, selector, &mut found))?;
        }
        Ok(found)
    }

    fn descend(&self, node: &'a Value, found: &mut Nodes<'a>) -> Result<(), Fault> {
        self.run.charge(1)?;
        found.extend((node.is_array() || node.is_object()).then_some(node));
        children(node).try_for_each(|child| self.descend(child, found))
    }

    fn select(&self, node: &'a Value, selector: &Selector, found: &mut Nodes<'a>) -> Result<(), Fault> {
        self.run.charge(1)?;
        let mut add = |child| self.run.charge(1).map(|()| found.push(child));
        match selector {
            Selector::Name(name) => self.run.scan(name.len()).and_then(|()| node.get(name).map_or(Ok(()), add)),
            Selector::Index(index) => at_index(node, *index).map_or(Ok(()), add),
            Selector::Wildcard => children(node).try_for_each(add),
            Selector::Slice(start, end, step) => sliced(items(node), *start, *end, step.unwrap_or(1)).try_for_each(add),
            Selector::Filter(filter) => {
                children(node).try_for_each(|child| if self.passes(child, filter)? { add(child) } else { Ok(()) })
            }
        }
    }

    fn passes(&self, node: &'a Value, filter: &Filter) -> Result<bool, Fault> {
        self.run.charge(1)?;
        match filter {
            Filter::Or(parts) => any(parts, |part| self.passes(node, part)),
            Filter::And(parts) => all(parts, |part| self.passes(node, part)),
            Filter::Atom(FilterAtom::Filter { expr, not }) => Ok(self.passes(node, expr)? != *not),
            Filter::Atom(FilterAtom::Test { expr, not }) => {
                let found = self.values(node, expr)?;
                let holds = match &**expr {
                    Test::Function(function) if !matches!(**function, TestFunction::Value(_)) => {
                        found.first().is_some_and(|answer| **answer == true)
                    }
                    _ => !found.is_empty(),
                };
                Ok(holds != *not)
            }
            Filter::Atom(FilterAtom::Comparison(comparison)) => self.compare(node, comparison),
        }
    }

    fn compare(&self, node: &'a Value, comparison: &Comparison) -> Result<bool, Fault> {
        let (left, right) = comparison.vals();
        let (left, right) = (self.operand(node, left)?, self.operand(node, right)?);
        let (left, right) = (left.as_deref(), right.as_deref());
        let is_equal = match left.zip(right) {
            Some((Value::Number(one), Value::Number(other))) => {
                one.as_f64().zip(other.as_f64()).is_some_and(|(one, other)| (one - other).abs() < f64::EPSILON)
            }
            Some((one, other)) => self.equal(one, other)?,
            None => left.is_none() && right.is_none(),
        };
        let is_less = |one: Option<&Value>, other: Option<&Value>| match one.zip(other) {
            Some((Value::Number(one), Value::Number(other))) => one.as_f64() < other.as_f64(),
            Some((Value::String(one), Value::String(other))) => one < other,
            _ => false,
        };
        Ok(match comparison {
            Comparison::Eq(..) => is_equal,
            Comparison::Ne(..) => !is_equal,
            Comparison::Lt(..) => is_less(left, right),
            Comparison::Lte(..) => is_equal || is_less(left, right),
            Comparison::Gt(..) => is_less(right, left),
            Comparison::Gte(..) => is_equal || is_less(right, left),
        })
    }

    fn equal(&self, one: &Value, other: &Value) -> Result<bool, Fault> {
        self.run.charge(1)?;
        match (one, other) {
            (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
                all(one.iter().zip(other), |(one, other)| self.equal(one, other))
            }
            (Value::Object(one), Value::Object(other)) if one.len() == other.len() => all(one, |(key, one)| {
                self.run.scan(key.len())?;
                other.get(key).map_or(Ok(false), |other| self.equal(one, other))
            }),
            (Value::String(one), Value::String(other)) => {
                self.run.scan(one.len().min(other.len())).map(|()| one == other)
            }
            _ => Ok(one == other),
        }
    }

    fn literal(&self, literal: &Literal) -> Result<Cow<'a, Value>, Fault> {
        Ok(Cow::Owned(match literal {
            Literal::Int(number) => (*number).into(),
            Literal::Float(number) => (*number).into(),
            Literal::String(text) => self.run.scan(text.len()).map(|()| text.as_str().into())?,
            Literal::Bool(flag) => (*flag).into(),
            Literal::Null => Value::Null,
        }))
    }

    fn operand(&self, node: &'a Value, written: &Comparable) -> Result<Operand<'a>, Fault> {
        let (mut found, steps) = match written {
            Comparable::Literal(literal) => return self.literal(literal).map(Some),
            Comparable::Function(function) => return self.call(node, function),
            Comparable::SingularQuery(SingularQuery::Current(steps)) => (Some(node), steps),
            Comparable::SingularQuery(SingularQuery::Root(steps)) => (Some(self.root), steps),
        };
        self.run.steps(steps.len())?;
        for step in steps {
            found = found.and_then(|found| match step {
                SingularQuerySegment::Index(index) => at_index(found, *index),
                SingularQuerySegment::Name(name) => found.get(name),
            });
        }
        Ok(found.map(Cow::Borrowed))
    }

    fn values(&self, node: &'a Value, test: &Test) -> Result<Vec<Cow<'a, Value>>, Fault> {
        let nodes = match test {
            Test::RelQuery(segments) => self.follow(node, segments)?,
            Test::AbsQuery(query) => self.follow(self.root, &query.segments)?,
            Test::Function(function) => return Ok(self.call(node, function)?.into_iter().collect()),
        };
        Ok(nodes.into_iter().map(Cow::Borrowed).collect())
    }

    fn argument(&self, node: &'a Value, argument: &FnArg) -> Result<Vec<Cow<'a, Value>>, Fault> {
        match argument {
            FnArg::Literal(literal) => Ok(vec![self.literal(literal)?]),
            FnArg::Test(test) => self.values(node, test),
            FnArg::Filter(filter) => Ok(vec![Cow::Owned(self.passes(node, filter)?.into())]),
        }
    }

    fn single(&self, node: &'a Value, argument: &FnArg) -> Result<Operand<'a>, Fault> {
        let mut values = self.argument(node, argument)?;
        Ok(values.pop().filter(|_| values.is_empty()))
    }

    fn call(&self, node: &'a Value, function: &TestFunction) -> Result<Operand<'a>, Fault> {
        self.run.charge(2)?;
        let answer = match function {
            TestFunction::Value(argument) => return self.single(node, argument),
            TestFunction::Count(argument) => Some(self.argument(node, argument)?.len().into()),
            TestFunction::Length(argument) => self.length(node, argument)?.map(Value::from),
            TestFunction::Match(text, pattern) | TestFunction::Search(text, pattern) => {
                let (text, pattern) = (self.single(node, text)?, self.single(node, pattern)?);
                let both = text.as_deref().and_then(Value::as_str).zip(pattern.as_deref().and_then(Value::as_str));
                let whole = matches!(function, TestFunction::Match(..));
                Some(both.map_or(Ok(false), |(text, pattern)| self.matches(text, pattern, whole))?.into())
            }
            TestFunction::Custom(name, arguments) => {
                let values = arguments.iter().map(|argument| self.argument(node, argument));
                match &values.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect::<Vec<_>>()[..] {
                    [left, right] if right.is_array() => Some(self.relates(name, left, items(right))?.into()),
                    _ => None,
                }
            }
        };
        Ok(answer.map(Cow::Owned))
    }

    /// Of a query that can find several nodes, it is their number.
    fn length(&self, node: &'a Value, argument: &FnArg) -> Result<Option<usize>, Fault> {
        let is_plural = |segments: &[Segment]| {
            segments.iter().any(|segment| !matches!(segment, Segment::Selector(Selector::Name(_) | Selector::Index(_))))
        };
        let counts = matches!(argument, FnArg::Test(test) if match &**test {
            Test::RelQuery(segments) => is_plural(segments),
            Test::AbsQuery(query) => is_plural(&query.segments),
            Test::Function(_) => false,
        });
        let values = self.argument(node, argument)?;
        Ok(match values.first().map(|value| &**value) {
            _ if counts => Some(values.len()),
            Some(Value::String(text)) => Some(self.run.scan(text.len()).map(|()| text.chars().count())?),
            Some(Value::Array(list)) => Some(list.len()),
            Some(Value::Object(map)) => Some(map.len()),
            _ => None,
        })
    }

    /// In a JSONPath, `.` matches neither line ending, and a malformed pattern matches nothing.
    fn matches(&self, text: &str, written: &str, whole: bool) -> Result<bool, Fault> {
        self.run.steps(1 + written.len() / 4)?;
        let (mut pattern, mut in_class, mut escaped) = (String::new(), false, false);
        for c in written.chars() {
            match c {
                '.' if !escaped && !in_class => pattern.push_str(r"[^\n\r]"),
                _ => pattern.push(c),
            }
            in_class = if escaped { in_class } else { c == '[' || in_class && c != ']' };
            escaped = c == '\\' && !escaped;
        }
        let pattern = if whole { format!("^(?:{pattern})$") } else { pattern };
        Pattern::new(&pattern, self.run)?.map_or(Ok(false), |pattern| pattern.is_match(text, self.run))
    }

    /// The functions that the parser knows beyond RFC 9535.
    fn relates(&self, name: &str, left: &Value, list: &[Value]) -> Result<bool, Fault> {
        let is_listed = |value| self.run.charge(1).and_then(|()| any(list, |item| self.equal(item, value)));
        Ok(match (name, left) {
            ("in", _) => is_listed(left)?,
            ("nin", _) => !is_listed(left)?,
            ("any_of", Value::Array(values)) => any(values, is_listed)?,
            ("none_of", Value::Array(values)) => !any(values, is_listed)?,
            ("subset_of", Value::Array(values)) => all(values, is_listed)?,
            _ => false,
        })
    }
}
