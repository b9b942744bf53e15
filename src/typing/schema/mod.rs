//! The types that schemas describe: those of kinds, of params, and of the format itself.

mod kubernetes;
mod reader;

use std::{
    cell::RefCell,
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps,
    apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector},
};
use serde_json::Value;

use self::reader::Reader;
use super::types::{Origin, Type};
use crate::{
    definition::{
        Document, Library, Reconciler, Role, Source, Test, Written,
        notation::{self, Purpose},
        schema::json_schema,
    },
    model::{FieldPath, KindName, Step, builtin, items},
    program::{ParentSchema, pulled::PulledSchemas},
};

pub static SELECTOR: LazyLock<Type> = LazyLock::new(reader::of_type::<LabelSelector>);
/// What an object of an unknown kind is sure to have.
pub static ANY_OBJECT: LazyLock<Type> =
    LazyLock::new(|| Reader::new(&Value::Null, Origin::Server).object(&Value::Null));
pub static CONDITION: LazyLock<Type> = LazyLock::new(reader::of_type::<Condition>);
pub static OPENAPI: LazyLock<Type> = LazyLock::new(reader::of_type::<JSONSchemaProps>);

/// The keys of one of our own documents.
pub fn format(role: Role) -> Type {
    fn read<T: schemars::JsonSchema>() -> Type {
        let schema = json_schema::<T>();
        Reader::new(&schema, Origin::Project).read(&schema)
    }
    static TYPES: LazyLock<[Type; 3]> = LazyLock::new(|| [read::<Reconciler>(), read::<Library>(), read::<Test>()]);
    let position = [Role::Reconciler, Role::Library, Role::Test].iter().position(|one| *one == role);
    position.map(|position| TYPES[position].clone()).unwrap_or_default()
}

/// For fields in the short notation. A mistake among them is the compiler's to report, and gives an unknown type.
pub fn params(written: Written<'_>) -> Type {
    let Value::Object(fields) = written.to_json() else { return Type::Unknown };
    let all = notation::Reader::new(Purpose::Params).fields(&fields, &FieldPath::default());
    let (schema, sources) = (all.to_openapi(), |steps: &[Step]| written.follow(&all.source(steps)?.path));
    Reader::new(&schema, Origin::Project).written_in(&sources, true).stalling_below(Some(&[])).read(&schema)
}

/// A parent's spec is all that it will ever be, while other objects are waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReadAs {
    Parent,
    Other,
}

impl ReadAs {
    fn stalls_below(self) -> Option<&'static [&'static str]> {
        (self == Self::Parent).then_some(&["properties", "spec"])
    }
}

/// The file or directory that has the schema, where in it, and for what.
type Key = (String, usize, KindName, ReadAs);

/// A type, and the text that it was read from if that can be edited.
type Known = (Option<Arc<Source>>, Type);

/// Keeps each kind's type for as long as its file stays the same.
#[derive(Default)]
pub struct Schemas {
    pub pulled: PulledSchemas,
    known: RefCell<HashMap<Key, Known>>,
}

impl Schemas {
    fn remembered(&self, key: Key, source: Option<&Arc<Source>>, read: impl FnOnce() -> Option<Type>) -> Type {
        let mut known = self.known.borrow_mut();
        let is_current = |(its, _): &&Known| its.as_ref() == source;
        known.get(&key).filter(is_current).map(|(_, found)| found.clone()).unwrap_or_else(|| {
            known.retain(|(name, ..), (its, _)| *name != key.0 || its.as_ref() == source);
            known.entry(key).or_insert((source.cloned(), read().unwrap_or_default())).1.clone()
        })
    }

    /// From a CRD, or from a definition's `parent.crd`.
    pub fn in_document(&self, document: &Document, name: &KindName, usage: ReadAs) -> Type {
        let written = document.written();
        let key = (document.source.name.clone(), written.location().span.start, name.clone(), usage);
        self.remembered(key, Some(&document.source), || {
            let own = (document.role == Role::Reconciler).then(|| ParentSchema::of(&document.value)).flatten();
            let versions = items(&own.as_ref().map_or(&*document.value, |own| &own.crd)["spec"]["versions"]);
            let is_named = |(_, it): &(usize, &Value)| name.version.as_ref().is_none_or(|name| it["name"] == **name);
            let served = versions.iter().enumerate().filter(|(_, version)| version["served"] == true).filter(is_named);
            let priority =
                |version: &Value| version["name"].as_str().map(|it| kube::core::Version::parse(it).priority());
            let (index, version) = served.max_by_key(|(_, version)| priority(version))?;
            let at = FieldPath::keys(&["spec", "versions"]).join(index).join("schema").join("openAPIV3Schema");
            let sources = |steps: &[Step]| match &own {
                Some(own) => written.follow(&own.source(steps)?),
                None => written.follow(&FieldPath([&at.0, steps].concat())),
            };
            let schema = &version["schema"]["openAPIV3Schema"];
            let reader = Reader::new(schema, Origin::Project).written_in(&sources, own.is_some());
            Some(named(reader.stalling_below(usage.stalls_below()).object(schema), name))
        })
    }

    /// From the schemas that were pulled for this document, or else the built-in ones.
    pub fn of_server(&self, document: &Document, name: &KindName, usage: ReadAs) -> Type {
        let pulled = self.pulled.of(document);
        let Some((pulled, (listed, root))) = pulled.as_ref().and_then(|it| Some((it, it.schema(name)?))) else {
            return self.remembered((String::new(), 0, name.clone(), ReadAs::Other), None, || {
                let schema = builtin::schema(name)?;
                Some(Reader::new(&schema, Origin::Server).read(&schema))
            });
        };
        self.remembered((pulled.directory.display().to_string(), 0, name.clone(), usage), None, || {
            // The server fills in many fields of its own types without a word in their schemas.
            let stalls_below = usage.stalls_below().filter(|_| !listed.schema.starts_with("io.k8s.api"));
            let reference = listed.reference();
            Some(Reader::new(&root, Origin::Server).stalling_below(stalls_below).object(&reference))
        })
    }
}

fn named(mut of: Type, name: &KindName) -> Type {
    if let Type::Map(map) = &mut of {
        Arc::make_mut(map).name = Some(name.id.kind.clone());
    }
    of
}
