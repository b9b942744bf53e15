//! What a store reads of an object without parsing all of it.

use super::Answer;
use crate::model::names;
use serde::{Deserialize, de::IgnoredAny};
use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

/// A namespace and a name, sorting in that order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or_default(), name].join("\0").into())
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0.split('\0').next().filter(|namespace| !namespace.is_empty())
    }

    pub fn name(&self) -> &str {
        self.0.split_once('\0').map_or("", |(_, name)| name)
    }
}

/// The little that the store reads of an object.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Header<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    namespace: Option<String>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    labels: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<String>>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    managed_fields: Option<Vec<Writer<'a>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Writer<'a> {
    #[serde(borrow)]
    manager: Cow<'a, str>,
    fields_v1: Option<Written>,
}

#[derive(Debug, Deserialize)]
struct Written {
    #[serde(rename = "f:status")]
    status: Option<IgnoredAny>,
}

impl Writer<'_> {
    /// The definition whose status this writer has written, if any.
    fn status_author(&self) -> Option<names::Slug> {
        self.fields_v1.as_ref()?.status.and_then(|_| names::Slug::of_manager(&self.manager))
    }
}

/// The definitions whose finalizer or status an object has. Each must see to it even when it no longer selects it.
#[derive(Clone, Debug, Default)]
pub struct Marks(Box<[u64]>);

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn include(&self, definition: &names::Slug) -> bool {
        self.0.contains(&hash(definition.as_str()))
    }
}

#[derive(Deserialize)]
struct Outer<'a> {
    #[serde(borrow, default)]
    metadata: Header<'a>,
}

/// An object on its way into stores.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub key: Key,
    pub resource_version: String,
    pub uid: u64,
    pub labels: BTreeMap<String, String>,
    pub marks: Marks,
    pub is_held: bool,
    /// It is being deleted with `--cascade=orphan`.
    pub is_orphaning: bool,
    pub json: bytes::Bytes,
}

impl Arrival {
    pub fn parse(json: bytes::Bytes) -> serde_json::Result<Self> {
        Ok(Self::new(serde_json::from_slice::<Outer<'_>>(&json)?.metadata, json.clone()))
    }

    /// An answer is parsed already, so its bytes need no second scan.
    pub fn of_answer(answer: &Answer) -> serde_json::Result<Self> {
        Ok(Self::new(Outer::deserialize(&*answer.object)?.metadata, answer.bytes.clone()))
    }

    fn new(header: Header<'_>, json: bytes::Bytes) -> Self {
        let finalizers = header.finalizers.unwrap_or_default();
        let holders = finalizers.iter().filter_map(|name| name.strip_prefix(names::PREFIX)).map(hash);
        let authors = header.managed_fields.iter().flatten().filter_map(Writer::status_author);
        let marks = Marks(holders.chain(authors.map(|slug| hash(slug.as_str()))).collect());
        Self {
            key: Key::new(header.namespace.as_deref(), &header.name),
            resource_version: header.resource_version.into_owned(),
            uid: short_uid(&header.uid),
            labels: header.labels.unwrap_or_default(),
            marks,
            is_held: header.deletion_timestamp.is_some() && finalizers.iter().any(|name| name == names::ONCE_FINALIZER),
            is_orphaning: header.deletion_timestamp.is_some() && finalizers.iter().any(|name| name == "orphan"),
            json,
        }
    }

    /// 0 where a server's versions are not numbers. Then the watch alone counts.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

pub fn short_uid(uid: &str) -> u64 {
    hash(uid)
}

pub fn hash(value: impl std::hash::Hash) -> u64 {
    use std::hash::BuildHasher;
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(value)
}
