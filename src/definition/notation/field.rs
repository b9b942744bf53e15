//! The tree that the notation describes.

use std::{collections::BTreeMap, sync::Arc};

use regex::Regex;
use serde_json::{Value, json};

use crate::definition::Place;

/// What a schema may come to, in bytes. etcd stores no more than 1.5 MiB in one object.
pub const MAX_WEIGHT: usize = 1 << 20;
/// About what a field without markers takes in OpenAPI.
const FIELD_WEIGHT: usize = 32;

/// Who enforces the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The API server.
    Crd,
    /// [`Field::conform`], which knows no CEL, no formats and no earlier value.
    Params,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub(super) of: Type,
    pub(super) required: bool,
    pub(super) immutable: bool,
    pub(super) default: Preset,
    pub(super) rules: Vec<Rule>,
    /// What the other markers say, as an OpenAPI schema.
    pub(super) keywords: Value,
    /// Where the engine has to match the pattern itself.
    pub(super) pattern: Option<Regex>,
    /// The parts of a borrowed type are written nowhere.
    pub(super) place: Option<Place>,
    /// Where each OpenAPI keyword comes from.
    pub(super) sources: BTreeMap<&'static str, Place>,
    /// About how many bytes it takes with its named types spelled out.
    pub(super) weight: usize,
    pub(super) depth: usize,
}

#[derive(Clone, Debug)]
pub enum Type {
    Any,
    /// What a mistake leaves. It takes every marker and every value, so that nothing is reported twice.
    Broken,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
    /// A map that may hold anything.
    Object,
    List(Arc<Field>),
    Map(Arc<Field>),
    Record(Arc<Record>),
}

#[derive(Debug)]
pub struct Record {
    pub fields: BTreeMap<String, Field>,
    /// Some of the fields have a default, and every required one does.
    pub fills_itself: bool,
}

#[derive(Clone, Debug)]
pub enum Preset {
    /// None is written, so a map gets one if its fields have some.
    Implied,
    /// `default=null`.
    Never,
    Given {
        value: Value,
        weight: usize,
    },
}

/// A CEL rule.
#[derive(Clone, Debug)]
pub struct Rule {
    pub text: String,
    pub message: Option<String>,
    pub place: Place,
}

impl Type {
    pub fn record(fields: BTreeMap<String, Field>) -> Self {
        let fills_itself = fields.values().any(Field::has_default) && !fields.values().any(Field::must_be_given);
        Self::Record(Arc::new(Record { fields, fills_itself }))
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Any | Self::Broken => "a value of any type",
            Self::String => "a string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::IntOrString => "an integer or a string",
            Self::List(_) => "a list",
            Self::Object | Self::Map(_) | Self::Record(_) => "a map",
        }
    }
}

impl From<Type> for Field {
    fn from(of: Type) -> Self {
        let (weight, depth) = match &of {
            Type::List(inner) | Type::Map(inner) => (inner.weight, inner.depth + 1),
            Type::Record(record) => record.fields.iter().fold((0, 1), |(weight, depth), (name, field)| {
                (weight + name.len() + field.weight, depth.max(field.depth + 1))
            }),
            _ => (0, 0),
        };
        Self {
            of,
            required: false,
            immutable: false,
            default: Preset::Implied,
            rules: vec![],
            keywords: json!({}),
            pattern: None,
            place: None,
            sources: BTreeMap::new(),
            weight: weight + FIELD_WEIGHT,
            depth,
        }
    }
}

impl Field {
    /// The named fields of a map. Any other type has none.
    pub fn fields(&self) -> impl Iterator<Item = (&String, &Self)> {
        let record = if let Type::Record(record) = &self.of { Some(record) } else { None };
        record.into_iter().flat_map(|record| &record.fields)
    }

    /// Whether it gets a value when it is left out.
    pub fn has_default(&self) -> bool {
        match (&self.default, &self.of) {
            (Preset::Given { .. }, _) => true,
            (Preset::Implied, Type::Record(record)) => record.fills_itself && !self.required,
            _ => false,
        }
    }

    pub fn must_be_given(&self) -> bool {
        self.required && !self.has_default()
    }
}
