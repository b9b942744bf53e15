//! What is known of a value. One form serves for what a schema describes and for what a template gives.

use std::{
    collections::{BTreeMap, HashSet},
    mem::discriminant,
    sync::Arc,
};

use serde_json::Value;

use crate::definition::Location;

/// A value with more alternatives than this counts as unknown.
const MAX_ALTERNATIVES: usize = 64;

#[derive(Clone, Debug, Default)]
pub enum Type {
    /// Nothing is ever reported about it.
    #[default]
    Unknown,
    None,
    Boolean,
    Integer,
    Number,
    Text,
    IntOrText,
    Quantity,
    Choice(Arc<Choices>),
    /// A scalar that is written out, and where.
    Literal(Arc<(Value, Location)>),
    List(Arc<Type>),
    /// A list that is written out. A loop or a condition may repeat or drop an item, so positions are not known.
    Items(Arc<[Slot]>),
    /// A list with exactly these items.
    Tuple(Arc<[Type]>),
    Map(Arc<Map>),
    /// None of these is an `Either` itself. Without any, there is never a value, as with `fail`.
    Either(Arc<[Type]>),
}

/// The classes of values between which nothing converts by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    None,
    Boolean,
    Number,
    Text,
    List,
    Map,
}

/// Who says what a map or an enum may hold, and so how sure a finding about it can be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// A template or a sample spells it out.
    #[default]
    Written,
    /// A schema among the files.
    Project,
    /// A schema from Kubernetes or from a cluster. The cluster that runs the definition may know more.
    Server,
    /// Names, such as the ids of children. The compiler reports an unknown one.
    Names,
    /// The names of vars, whose types depend on the place that reads them.
    Vars,
    /// The ids of inputs, which are missing if their templates read something missing.
    Inputs,
}

#[derive(Debug)]
pub struct Choices {
    /// Each with its description.
    pub values: Vec<(String, Option<Arc<str>>)>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub of: Type,
    pub at: Location,
}

#[derive(Clone, Debug, Default)]
pub struct Map {
    /// Such as `DeploymentSpec`.
    pub name: Option<String>,
    pub fields: BTreeMap<String, Arc<Field>>,
    /// The type of every other key, if there can be others.
    pub others: Option<Type>,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct Field {
    pub of: Type,
    /// Whoever writes the map must give it.
    pub is_required: bool,
    /// A parent or a call may leave it out, and then nothing will ever fill it in.
    pub may_stall: bool,
    pub description: Option<Arc<str>>,
    pub default: Option<Value>,
    /// Its name, where the files introduce it.
    pub declared: Option<Location>,
    /// All that names it is known, so it can be renamed.
    pub is_symbol: bool,
    /// Its value, where that is written out.
    pub value_at: Option<Location>,
}

impl Sort {
    pub const PRINTABLE: [Self; 3] = [Self::Boolean, Self::Number, Self::Text];
    pub const OF_VALUES: [Self; 5] = [Self::Boolean, Self::Number, Self::Text, Self::List, Self::Map];

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::None,
            Value::Bool(_) => Self::Boolean,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::Text,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Map,
        }
    }
}

impl Origin {
    pub fn holds_names(self) -> bool {
        matches!(self, Self::Names | Self::Vars | Self::Inputs)
    }
}

impl Choices {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(name, _)| name.as_str())
    }

    /// Kubernetes takes an empty string for a value that is not given.
    pub fn allows(&self, text: &str) -> bool {
        self.names().any(|name| name == text) || text.is_empty() && self.origin == Origin::Server
    }
}

impl Field {
    pub fn of(of: Type) -> Self {
        Self { of, ..Self::default() }
    }

    pub fn described(of: Type, description: &str) -> Self {
        Self { of, description: Some(description.into()), ..Self::default() }
    }

    pub fn symbol(of: Type, declared: Location) -> Self {
        Self { of, declared: Some(declared), is_symbol: true, ..Self::default() }
    }
}

impl Map {
    pub fn new<K: Into<String>>(origin: Origin, fields: impl IntoIterator<Item = (K, Field)>) -> Self {
        let fields = fields.into_iter().map(|(name, field)| (name.into(), Arc::new(field))).collect();
        Self { fields, origin, ..Self::default() }
    }

    /// Any keys, each with such a value.
    pub fn of(values: Type) -> Self {
        Self { others: Some(values), ..Self::default() }
    }

    pub fn get(&self, key: &str) -> Option<&Type> {
        self.fields.get(key).map(|field| &field.of).or(self.others.as_ref())
    }

    pub fn values(&self) -> Type {
        if self.fields.len() > 4 * MAX_ALTERNATIVES {
            return Type::Unknown;
        }
        Type::either(self.fields.values().map(|field| field.of.clone()).chain(self.others.clone()))
    }
}

impl From<Map> for Type {
    fn from(map: Map) -> Self {
        Self::Map(Arc::new(map))
    }
}

impl Type {
    pub fn list(item: Self) -> Self {
        Self::List(Arc::new(item))
    }

    pub fn literal(value: &Value, at: Location) -> Self {
        if value.is_null() { Self::None } else { Self::Literal(Arc::new((value.clone(), at))) }
    }

    pub fn choice<S: Into<String>>(origin: Origin, values: impl IntoIterator<Item = S>) -> Self {
        let values = values.into_iter().map(|value| (value.into(), None)).collect();
        Self::Choice(Arc::new(Choices { values, origin }))
    }

    pub fn either(all: impl IntoIterator<Item = Self>) -> Self {
        let mut distinct = Vec::<Self>::new();
        for one in all {
            for alternative in one.alternatives() {
                if !distinct.iter().any(|known| known.is_same(alternative)) {
                    distinct.push(alternative.clone());
                }
            }
            if distinct.len() > MAX_ALTERNATIVES {
                return Self::Unknown;
            }
        }
        if distinct.len() == 1 { distinct.remove(0) } else { Self::Either(distinct.into()) }
    }

    pub fn or(self, other: Self) -> Self {
        Self::either([self, other])
    }

    /// Parts are compared by identity, so that this takes no time however large they are.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Choice(one), Self::Choice(other)) => Arc::ptr_eq(one, other),
            (Self::Literal(one), Self::Literal(other)) => Arc::ptr_eq(one, other),
            (Self::List(one), Self::List(other)) => Arc::ptr_eq(one, other),
            (Self::Items(one), Self::Items(other)) => Arc::ptr_eq(one, other),
            (Self::Tuple(one), Self::Tuple(other)) | (Self::Either(one), Self::Either(other)) => {
                Arc::ptr_eq(one, other)
            }
            (Self::Map(one), Self::Map(other)) => Arc::ptr_eq(one, other),
            _ => discriminant(self) == discriminant(other),
        }
    }

    pub fn alternatives(&self) -> &[Self] {
        if let Self::Either(all) = self { all } else { std::slice::from_ref(self) }
    }

    pub fn maps(&self) -> impl Iterator<Item = &Arc<Map>> {
        self.alternatives().iter().filter_map(|one| if let Self::Map(map) = one { Some(map) } else { None })
    }

    pub fn field(&self, name: &str) -> Option<&Arc<Field>> {
        self.maps().find_map(|map| map.fields.get(name))
    }

    /// What lies under these keys, as far as that is plain to see.
    pub fn at(&self, keys: &[&str]) -> Self {
        let found = keys.iter().try_fold(self, |of, key| of.maps().find_map(|map| map.get(key)));
        found.cloned().unwrap_or_default()
    }

    /// Whether it has such a field at any level.
    pub fn holds(&self, is_it: &impl Fn(&Field) -> bool) -> bool {
        let (mut seen, mut left) = (HashSet::<*const ()>::new(), vec![self]);
        while let Some(next) = left.pop() {
            match next {
                Self::List(item) => left.push(item),
                Self::Items(slots) if seen.insert(slots.as_ptr().cast()) => left.extend(slots.iter().map(|it| &it.of)),
                Self::Tuple(all) | Self::Either(all) if seen.insert(all.as_ptr().cast()) => left.extend(all.iter()),
                Self::Map(map) if seen.insert(Arc::as_ptr(map).cast()) => {
                    if map.fields.values().any(|field| is_it(field)) {
                        return true;
                    }
                    left.extend(map.fields.values().map(|field| &field.of).chain(&map.others));
                }
                _ => {}
            }
        }
        false
    }

    /// Whether it is, or may be, something that the files spell out.
    pub fn is_written(&self) -> bool {
        self.alternatives().iter().any(|one| match one {
            Self::Map(map) => map.origin == Origin::Written,
            other => matches!(other, Self::None | Self::Literal(_) | Self::Items(_)),
        })
    }

    pub fn is_partly_unknown(&self) -> bool {
        self.alternatives().iter().any(|one| matches!(one, Self::Unknown))
    }

    pub fn may_be(&self, sort: Sort) -> bool {
        match self {
            Self::Unknown => true,
            Self::None => sort == Sort::None,
            Self::Boolean => sort == Sort::Boolean,
            Self::Integer | Self::Number => sort == Sort::Number,
            Self::Text | Self::Choice(_) => sort == Sort::Text,
            Self::IntOrText | Self::Quantity => matches!(sort, Sort::Number | Sort::Text),
            Self::Literal(literal) => sort == Sort::of(&literal.0),
            Self::List(_) | Self::Items(_) | Self::Tuple(_) => sort == Sort::List,
            Self::Map(_) => sort == Sort::Map,
            Self::Either(all) => all.is_empty() || all.iter().any(|one| one.may_be(sort)),
        }
    }

    pub fn may_be_any(&self, sorts: &[Sort]) -> bool {
        sorts.iter().any(|sort| self.may_be(*sort))
    }

    pub fn shares_sort_with(&self, other: &Self) -> bool {
        Sort::OF_VALUES.iter().any(|sort| self.may_be(*sort) && other.may_be(*sort))
    }

    /// What a loop over it gives: the items of a list, or the keys of a map.
    pub fn item(&self) -> Self {
        Self::either(self.alternatives().iter().map(|one| match one {
            Self::List(item) => Self::clone(item),
            Self::Items(slots) if slots.len() <= 4 * MAX_ALTERNATIVES => {
                Self::either(slots.iter().map(|slot| slot.of.clone()))
            }
            Self::Tuple(parts) => Self::either(parts.iter().cloned()),
            Self::Map(_) => Self::Text,
            _ => Self::Unknown,
        }))
    }

    /// The values of a map.
    pub fn values(&self) -> Self {
        Self::either(self.alternatives().iter().map(|one| match one {
            Self::Map(map) if !map.origin.holds_names() => map.values(),
            _ => Self::Unknown,
        }))
    }
}
