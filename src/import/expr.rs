//! What both tools' languages are translated into: a value of a definition, with expressions anywhere in it.

use std::{rc::Rc, sync::Arc};

use serde_json::Value;

use crate::{definition::Location, model::Shape};

/// Copies share their parts, so one that is used twice costs no memory. It does count twice in the size.
#[derive(Clone)]
pub struct Expr {
    node: Rc<Node>,
    size: usize,
    /// As far as it is known.
    pub shape: Rc<Shape>,
    /// Where it was written, for the findings of `check`.
    pub origin: Option<Location>,
}

pub enum Node {
    Literal(Value),
    /// Goes into the YAML as it is, and on one line: a keyword, or a part of a schema.
    Verbatim(Value),
    /// For a key such as `when`, which takes an expression without `${{ }}`.
    Bare(Expr),
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    /// The parts, joined into one string.
    Text(Vec<Expr>),
    Name(String),
    Index(Expr, Expr),
    Slice(Expr, Option<Expr>, Option<Expr>),
    Call(&'static str, Vec<Expr>),
    Method(Expr, &'static str, Vec<Expr>),
    Filter(Expr, &'static str, Vec<Expr>),
    /// An argument with something before it, such as `attribute=`.
    Argument(&'static str, Expr),
    Test(Expr, &'static str),
    Not(Expr),
    Binary(Expr, &'static str, Expr),
    If {
        test: Expr,
        then: Expr,
        otherwise: Expr,
    },
    /// It is `none` where the inner expression is missing.
    Optional(Expr),
}

impl Node {
    pub fn parts(&self) -> Vec<&Expr> {
        match self {
            Self::Literal(_) | Self::Verbatim(_) | Self::Name(_) => vec![],
            Self::List(parts) | Self::Text(parts) | Self::Call(_, parts) => parts.iter().collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            Self::Index(left, right) | Self::Binary(left, _, right) => vec![left, right],
            Self::Slice(list, start, end) => [list].into_iter().chain(start).chain(end).collect(),
            Self::Method(first, _, rest) | Self::Filter(first, _, rest) => [first].into_iter().chain(rest).collect(),
            Self::Bare(inner)
            | Self::Argument(_, inner)
            | Self::Test(inner, _)
            | Self::Not(inner)
            | Self::Optional(inner) => vec![inner],
            Self::If { test, then, otherwise } => vec![test, then, otherwise],
        }
    }
}

pub const TEXT: Shape = Shape::Text(vec![]);

pub fn list_of(item: &Shape) -> Shape {
    Shape::List(Arc::new(item.clone()))
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        let shape = match value {
            Value::Array(items) => return Self::list(items.into_iter().map(Self::from)),
            Value::Object(map) => return Self::map(map.into_iter().map(|(key, inner)| ((&*key).into(), inner.into()))),
            Value::Null => Shape::Any,
            Value::Bool(_) => Shape::Boolean,
            Value::Number(ref number) if number.is_f64() => Shape::Number,
            Value::Number(_) => Shape::Integer,
            Value::String(_) => TEXT,
        };
        Self::new(Node::Literal(value), shape)
    }
}

impl From<&str> for Expr {
    fn from(text: &str) -> Self {
        Value::from(text).into()
    }
}

impl From<bool> for Expr {
    fn from(truth: bool) -> Self {
        Value::from(truth).into()
    }
}

impl From<i64> for Expr {
    fn from(number: i64) -> Self {
        Value::from(number).into()
    }
}

impl Expr {
    pub fn new(node: Node, shape: Shape) -> Self {
        let own = if let Node::Literal(Value::String(text)) = &node { 1 + text.len() / 64 } else { 1 };
        let size = node.parts().iter().fold(own, |sum, part| sum.saturating_add(part.size));
        Self { node: Rc::new(node), size, shape: Rc::new(shape), origin: None }
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Of the expression with every shared part written out.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn at(self, origin: Location) -> Self {
        Self { origin: Some(origin), ..self }
    }

    pub fn shaped(self, shape: Shape) -> Self {
        Self { shape: shape.into(), ..self }
    }

    pub fn none() -> Self {
        Value::Null.into()
    }

    pub fn verbatim(value: impl Into<Value>) -> Self {
        Self::new(Node::Verbatim(value.into()), Shape::Any)
    }

    pub fn bare(&self) -> Self {
        Self { origin: self.origin.clone(), ..Self::new(Node::Bare(self.clone()), Shape::Any) }
    }

    pub fn name(name: impl Into<String>, shape: Shape) -> Self {
        Self::new(Node::Name(name.into()), shape)
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        let common = items.first().filter(|first| items.iter().all(|item| item.shape == first.shape));
        let shape = list_of(common.map_or(&Shape::Any, |first| &first.shape));
        Self::new(Node::List(items), shape)
    }

    pub fn map(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let entries: Vec<_> = entries.into_iter().collect();
        let is_flat = entries.iter().all(|(_, value)| value.is_text());
        let others = Some(Arc::new(if is_flat { TEXT } else { Shape::Any }));
        Self::new(Node::Map(entries), Shape::Record { fields: [].into(), others })
    }

    /// A map whose keys belong to the format. One without a value is left out.
    pub fn record<'a>(entries: impl IntoIterator<Item = (&'a str, Option<Self>)>) -> Self {
        Self::map(entries.into_iter().filter_map(|(key, value)| Some((Self::verbatim(key), value?))))
    }

    pub fn text(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut joined: Vec<Self> = vec![];
        let spread = |part: Self| if let Node::Text(inner) = part.node() { inner.clone() } else { vec![part] };
        for part in parts.into_iter().flat_map(spread).filter(|part| part.as_str() != Some("")) {
            match joined.last_mut().and_then(|last| Some(([last.as_str()?, part.as_str()?].concat(), last))) {
                Some((both, last)) => *last = (&*both).into(),
                None => joined.push(part),
            }
        }
        match &joined[..] {
            [] => "".into(),
            [only] => only.clone().into_text(),
            _ => Self::new(Node::Text(joined), TEXT),
        }
    }

    pub fn into_text(self) -> Self {
        if self.is_text() { self } else { self.filter("string", [], TEXT) }
    }

    pub fn literal(&self) -> Option<&Value> {
        if let Node::Literal(value) = self.node() { Some(value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.literal()?.as_str()
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.literal()?.as_bool()
    }

    pub fn is_text(&self) -> bool {
        matches!(*self.shape, Shape::Text(_) | Shape::Bytes)
    }

    pub fn is_number(&self) -> bool {
        matches!(*self.shape, Shape::Integer | Shape::Number)
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.shape, Shape::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.shape, Shape::Record { .. })
    }

    /// Whether it or any of its parts passes the test.
    pub fn has(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(&self.node) || self.node.parts().iter().any(|part| part.has(test))
    }

    pub fn is_constant(&self) -> bool {
        !self.has(&|node| matches!(node, Node::Name(_)))
    }

    pub fn reads(&self, name: &str) -> bool {
        self.has(&|node| matches!(node, Node::Name(found) if found == name))
    }

    /// The value under a key of a map that is written out.
    pub fn entry(&self, key: &str) -> Option<&Self> {
        let Node::Map(entries) = self.node() else { return None };
        entries.iter().rfind(|(name, _)| name.key() == Some(key)).map(|(_, value)| value)
    }

    /// The same map with another value under a key that it has, or without that key.
    pub fn with_entry(&self, key: &str, value: Option<Self>) -> Self {
        let Node::Map(entries) = self.node() else { return self.clone() };
        let changed = entries.iter().cloned().filter_map(|(name, old)| {
            let new = if name.key() == Some(key) { value.clone()? } else { old };
            Some((name, new))
        });
        Self { origin: self.origin.clone(), ..Self::map(changed) }
    }

    /// Its text as the key of a map, unless that is computed.
    pub fn key(&self) -> Option<&str> {
        if let Node::Literal(value) | Node::Verbatim(value) = self.node() { value.as_str() } else { None }
    }

    pub fn field(&self, key: &str) -> Self {
        self.index(key.into())
    }

    pub fn path(&self, keys: &[&str]) -> Self {
        keys.iter().fold(self.clone(), |inner, key| inner.field(key))
    }

    pub fn index(&self, key: Self) -> Self {
        if let Node::Optional(inner) = self.node() {
            return inner.index(key).optional();
        }
        if let Some(written) = key.as_str().and_then(|key| self.entry(key)) {
            return written.clone();
        }
        let shape = match (&*self.shape, key.as_str()) {
            (Shape::List(item), _) => item,
            (shape, Some(key)) => shape.field(key).unwrap_or(&Shape::Any),
            (Shape::Record { fields, others: Some(others) }, None) if fields.is_empty() => others,
            _ => &Shape::Any,
        };
        Self::new(Node::Index(self.clone(), key), shape.clone())
    }

    pub fn slice(&self, start: Option<Self>, end: Option<Self>) -> Self {
        Self::new(Node::Slice(self.clone(), start, end), self.own_shape())
    }

    pub fn own_shape(&self) -> Shape {
        (*self.shape).clone()
    }

    pub fn call(name: &'static str, arguments: impl IntoIterator<Item = Self>, shape: Shape) -> Self {
        Self::new(Node::Call(name, arguments.into_iter().collect()), shape)
    }

    pub fn method(&self, name: &'static str, arguments: impl IntoIterator<Item = Self>, shape: Shape) -> Self {
        Self::new(Node::Method(self.clone(), name, arguments.into_iter().collect()), shape)
    }

    pub fn filter(&self, name: &'static str, arguments: impl IntoIterator<Item = Self>, shape: Shape) -> Self {
        Self::new(Node::Filter(self.clone(), name, arguments.into_iter().collect()), shape)
    }

    pub fn argument(self, prefix: &'static str) -> Self {
        Self::new(Node::Argument(prefix, self), Shape::Any)
    }

    pub fn length(&self) -> Self {
        self.filter("length", [], Shape::Integer)
    }

    /// A value that is no list gives a list of just that.
    pub fn as_list(&self) -> Self {
        match *self.shape {
            Shape::List(_) => self.clone(),
            Shape::Any | Shape::Either(_) => {
                Self::list([self.clone()]).filter("flatten", [1.into()], list_of(&Shape::Any))
            }
            _ => Self::list([self.clone()]),
        }
    }

    pub fn without_nones(&self) -> Self {
        self.filter("reject", ["none".into()], self.own_shape())
    }

    /// The helper `merge` would also merge the maps inside.
    pub fn overlaid(&self, top: &Self) -> Self {
        Self::call("dict", [self.clone(), top.clone().argument("**")], self.shape_beside(top))
    }

    /// Jinja's own order takes no notice of case.
    pub fn sorted(&self) -> Self {
        self.filter("sort", [Self::from(true).argument("case_sensitive=")], self.own_shape())
    }

    /// `end` is `first` for the least item, and `last` for the greatest.
    pub fn extreme(&self, end: &'static str) -> Self {
        self.sorted().filter(end, [], self.shape.item().clone())
    }

    pub fn test(&self, name: &'static str) -> Self {
        Self::new(Node::Test(self.clone(), name), Shape::Boolean)
    }

    pub fn is_defined(&self) -> Self {
        if self.literal().is_some() { true.into() } else { self.required().test("defined") }
    }

    pub fn optional(&self) -> Self {
        match self.node() {
            Node::Optional(_) | Node::Literal(_) | Node::List(_) | Node::Map(_) => self.clone(),
            _ => Self::new(Node::Optional(self.clone()), self.own_shape()),
        }
    }

    /// The reverse of [`Self::optional`].
    pub fn required(&self) -> Self {
        if let Node::Optional(inner) = self.node() { inner.clone() } else { self.clone() }
    }

    /// `default` works its argument out even when it is not needed, so one that may be missing stays out of it.
    pub fn or_else(&self, fallback: Self) -> Self {
        let inner = self.required();
        if fallback.is_constant() {
            let shape = inner.shape_beside(&fallback);
            inner.filter("default", [fallback], shape)
        } else {
            inner.is_defined().choose(inner, fallback)
        }
    }

    /// The shape of what is either this or the other.
    pub fn shape_beside(&self, other: &Self) -> Shape {
        match (&*self.shape, &*other.shape) {
            (Shape::Any, _) | (_, Shape::Any) => Shape::Any,
            (one, other) if std::mem::discriminant(one) == std::mem::discriminant(other) => one.clone(),
            (one, other) => Shape::Either(vec![Arc::new(one.clone()), Arc::new(other.clone())]),
        }
    }

    pub fn binary(&self, operator: &'static str, right: Self, shape: Shape) -> Self {
        Self::new(Node::Binary(self.clone(), operator, right), shape)
    }

    pub fn compare(&self, operator: &'static str, right: Self) -> Self {
        self.binary(operator, right, Shape::Boolean)
    }
}
