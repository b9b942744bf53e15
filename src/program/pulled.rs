//! The schemas that `schema pull` has saved from a cluster: an index, and a file for each group and version.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    definition::{Diagnostic, Document, Level, Source},
    model::{Kind, KindName, Shape, builtin},
};

/// It is hidden, so that its files are never read as RULES.
pub const DIRECTORY: &str = ".schemas/cluster";
pub const INDEX: &str = "index.json";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
    /// Its name under `components.schemas`.
    pub schema: String,
}

impl Listed {
    pub fn name(&self) -> KindName {
        KindName::new(&self.api_version, &self.kind)
    }

    pub fn file(&self) -> String {
        format!("{}.json", self.api_version.replace('/', "_"))
    }

    pub fn reference(&self) -> Value {
        json!({"$ref": format!("#/components/schemas/{}", self.schema)})
    }
}

/// One such directory. A file of it is read when one of its kinds is first asked for.
#[derive(Debug)]
pub struct Pulled {
    pub directory: PathBuf,
    pub listed: Vec<Listed>,
    documents: Mutex<HashMap<String, Option<Arc<Value>>>>,
    kinds: Mutex<HashMap<KindName, Arc<Kind>>>,
    failures: Mutex<Vec<Diagnostic>>,
}

impl Pulled {
    fn open(directory: PathBuf) -> Self {
        let (documents, kinds, failures) = Default::default();
        let pulled = Self { directory, listed: vec![], documents, kinds, failures };
        Self { listed: pulled.read(INDEX).unwrap_or_default(), ..pulled }
    }

    fn read<T: DeserializeOwned>(&self, file: &str) -> Option<T> {
        let path = self.directory.join(file);
        let read = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        let report = |error| {
            let source = Arc::new(Source::new(path.display().to_string(), String::new()));
            let failure = Diagnostic::error(&source, None, format!("cannot read it: {error}"));
            let failure = failure.hint("run `evenkeel schema pull` again");
            self.failures.lock().push(Diagnostic { level: Level::Suspect, ..failure });
        };
        read.map_err(report).ok()
    }

    /// The kind, and the OpenAPI document that has its schema.
    pub fn schema(&self, name: &KindName) -> Option<(&Listed, Arc<Value>)> {
        let is_named = |listed: &&Listed| {
            let own = (listed.kind == name.id.kind).then(|| listed.name());
            own.is_some_and(|own| own.id == name.id && (name.version.is_none() || own.version == name.version))
        };
        let priority = |listed: &&Listed| listed.name().version.map(|it| kube::core::Version::parse(&it).priority());
        let listed = self.listed.iter().filter(is_named).max_by_key(priority)?;
        let mut documents = self.documents.lock();
        Some((listed, documents.entry(listed.file()).or_insert_with_key(|file| self.read(file)).clone()?))
    }

    pub(super) fn kind(&self, name: &KindName) -> Option<Arc<Kind>> {
        let (listed, document) = self.schema(name)?;
        let read = |name: &KindName| {
            Arc::new(Kind {
                plural: listed.plural.clone(),
                namespaced: listed.namespaced,
                status_subresource: listed.has_status,
                shape: Arc::new(Shape::published(&document, &listed.reference()).with_object_metadata()),
                ..builtin::find(name).map_or_else(|| Kind::guessed(name), Arc::unwrap_or_clone)
            })
        };
        Some(self.kinds.lock().entry(listed.name()).or_insert_with_key(read).clone())
    }
}

/// Finds the pulled schemas for each document: those in the nearest directory, going up, that has any.
#[derive(Debug, Default)]
pub struct PulledSchemas(Mutex<Known>);

/// For each directory, its own schemas, and those that count in it.
#[derive(Debug, Default)]
struct Known {
    own: HashMap<PathBuf, Option<Arc<Pulled>>>,
    nearest: HashMap<PathBuf, Option<Arc<Pulled>>>,
}

impl PulledSchemas {
    pub fn of(&self, document: &Document) -> Option<Arc<Pulled>> {
        let mut known = self.0.lock();
        if let Some(found) = known.nearest.get(document.directory()) {
            return found.clone();
        }
        let start = fs::canonicalize(Path::new(".").join(document.directory())).ok();
        let found = start.iter().flat_map(|start| start.ancestors()).find_map(|above| {
            let open = || Some(above.join(DIRECTORY)).filter(|it| it.join(INDEX).exists()).map(Pulled::open);
            known.own.entry(above.to_owned()).or_insert_with(|| open().map(Arc::new)).clone()
        });
        known.nearest.entry(document.directory().to_owned()).or_insert(found).clone()
    }

    /// The files that were needed so far and could not be read.
    pub fn failures(&self) -> Vec<Diagnostic> {
        self.0.lock().own.values().flatten().flat_map(|pulled| pulled.failures.lock().clone()).collect()
    }
}
