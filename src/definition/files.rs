//! Finds the documents among files and directories.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use walkdir::WalkDir;

use super::{
    Diagnostic, Finding, Level, Place, Source, encoding,
    source::Alignment,
    yaml::{self, Content, Node},
};
use crate::model::{FieldPath, names};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The text of some files at one moment, or why one cannot be read. Equal snapshots hold equal documents.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Snapshot(Vec<(Arc<Source>, Option<String>)>);

impl Snapshot {
    /// Reads files, `*.yaml`, `*.yml` and `*.json` under directories, and standard input for `-`.
    pub fn read(paths: &[PathBuf]) -> Self {
        let (mut snapshot, mut visited) = (Self::default(), HashSet::new());
        for path in paths {
            if path == Path::new("-") {
                snapshot.add("<stdin>".into(), read_limited(io::stdin()));
            } else {
                snapshot.visit(path, &mut visited);
            }
        }
        snapshot
    }

    #[cfg(test)]
    pub fn of_text(name: &str, text: &str) -> Self {
        let mut snapshot = Self::default();
        snapshot.add(name.to_owned(), Ok(text.into()));
        snapshot
    }

    fn visit(&mut self, root: &Path, visited: &mut HashSet<PathBuf>) {
        // Symbolic links may lead to one file or directory twice.
        let mut is_new = |path: &Path| visited.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let counts = |path: &Path| path == root || is_wanted(path);
        for entry in walk.filter_entry(|entry| counts(entry.path()) && is_new(entry.path())) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => {
                    self.add(entry.path().display().to_string(), fs::File::open(entry.path()).and_then(read_limited))
                }
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    // Only a link that loops has no I/O error, and what it leads to is read anyway.
                    if let Some(error) = error.into_io_error().filter(|_| counts(&path)) {
                        self.add(path.display().to_string(), Err(error));
                    }
                }
            }
        }
    }

    fn add(&mut self, name: String, bytes: io::Result<Vec<u8>>) {
        let text = bytes.map_err(|error| format!("cannot read it: {error}")).and_then(|bytes| encoding::decode(&bytes));
        let error = text.as_ref().err().cloned();
        self.0.push((Arc::new(Source::new(name, text.unwrap_or_default())), error));
    }

    pub fn parse(&self) -> Files {
        let mut files = Files::default();
        for (source, unreadable) in &self.0 {
            let nodes = unreadable
                .as_ref()
                .map_or_else(|| yaml::parse(source), |why| Err(Diagnostic::error(source, None, why)));
            match nodes {
                Ok(nodes) if nodes.is_empty() => files.empty.push(source.name.clone()),
                Ok(nodes) => nodes.into_iter().for_each(|node| files.add(source, node)),
                Err(diagnostic) => files.diagnostics.push(diagnostic),
            }
        }
        files
    }
}

/// Hidden entries are editors' leftovers, `.git`, and the `..data` copies in a mounted ConfigMap.
fn is_wanted(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
    !hidden && (path.is_dir() || matches!(extension.as_deref(), Some("yaml" | "yml" | "json")))
}

fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![];
    if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reconciler,
    Test,
    Crd,
    /// Any other Kubernetes object.
    Object,
    /// Not for a cluster: a kustomization, Helm values.
    Other,
}

#[derive(Clone, Debug)]
pub struct Document {
    pub source: Arc<Source>,
    pub role: Role,
    pub value: Value,
    root: Arc<Node>,
}

#[derive(Debug, Default)]
pub struct Files {
    pub documents: Vec<Document>,
    pub diagnostics: Vec<Diagnostic>,
    /// Files without a document, as one is while an editor saves it.
    pub empty: Vec<String>,
}

impl Files {
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Document> {
        self.documents.iter().filter(move |document| document.role == role)
    }

    fn add(&mut self, source: &Arc<Source>, node: Node) {
        let value = node.to_json();
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value["items"].is_array();
        let list = if is_list { node.nearest(&FieldPath::keys(&["items"])).0 } else { &node };
        if let Content::List(items) = &list.content {
            return items.iter().for_each(|item| self.add(source, item.clone()));
        }
        let document = Document { source: source.clone(), role: role(&value), value, root: Arc::new(node) };
        self.documents.push(document);
    }
}

/// A near miss gets the role that it was meant to have, so that validation names the mistake.
fn role(document: &Value) -> Role {
    let text = |key: &str| {
        let mut entries = document.as_object().into_iter().flatten();
        entries
            .find(|(name, _)| name.eq_ignore_ascii_case(key))
            .and_then(|(_, value)| value.as_str())
            .unwrap_or_default()
    };
    let resembles =
        |text: &str, wanted: &str| text.len() < 64 && strsim::osa_distance(&text.to_lowercase(), wanted) <= 2;
    let (api_version, kind) = (text("apiVersion"), text("kind"));
    let group = api_version.split('/').next().unwrap_or_default();
    let ours =
        resembles(group, names::PREFIX.trim_end_matches('/')) || group == "evenkeel" || group.starts_with("evenkeel.");
    let has_parent = document["spec"]["parent"].is_object();
    if ours && resembles(kind, "test") || kind == "Test" && api_version.is_empty() {
        Role::Test
    } else if ours || resembles(kind, "reconciler") && (has_parent || !group.contains('.')) {
        Role::Reconciler
    } else if kind == "CustomResourceDefinition" {
        Role::Crd
    } else if api_version.is_empty() || kind.is_empty() || group.ends_with(".config.k8s.io") {
        Role::Other
    } else {
        Role::Object
    }
}

/// The strings that findings point into, by where they start.
type Strings<'a> = HashMap<usize, Alignment<'a>>;

impl Document {
    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn locate(&self, finding: Finding) -> Diagnostic {
        self.diagnostic(finding, &mut HashMap::new())
    }

    pub fn locate_all(&self, findings: Vec<Finding>) -> Vec<Diagnostic> {
        let mut strings = HashMap::new();
        findings.into_iter().map(|finding| self.diagnostic(finding, &mut strings)).collect()
    }

    fn diagnostic<'a>(&'a self, finding: Finding, strings: &mut Strings<'a>) -> Diagnostic {
        let Finding { level, place, message, hint } = finding;
        Diagnostic { level, source: self.source.clone(), span: Some(self.span(&place, strings)), message, hint }
    }

    fn span<'a>(&'a self, place: &Place, strings: &mut Strings<'a>) -> Range<usize> {
        let (node, key_span, exact) = self.root.nearest(&place.path);
        let (span, decoded) = match (&node.content, key_span) {
            (Content::Scalar { value, .. }, _) if exact && !place.key && !node.span.is_empty() => {
                (node.span.clone(), value.as_str())
            }
            (_, Some(key_span)) if place.key => {
                (key_span.clone(), self.source.text.get(key_span).map(|key| key.trim_matches(['"', '\''])))
            }
            (_, Some(key_span)) => (key_span, None),
            (Content::Map { first_key: Some(first_key), .. }, None) => (first_key.clone(), None),
            (_, None) => (node.span.clone(), None),
        };
        let inner = place.within.clone().zip(decoded).and_then(|(within, decoded)| {
            let written = self.source.text.get(span.clone())?;
            strings.entry(span.start).or_insert_with(|| Alignment::new(written, decoded)).find(within)
        });
        inner.map_or(span.clone(), |inner| span.start + inner.start..span.start + inner.end)
    }

    /// Places where YAML gives an unquoted scalar or a `<<` a meaning that its author may not expect.
    pub fn scalar_traps(&self) -> Vec<Diagnostic> {
        let mut found = vec![];
        self.find_traps(&self.root, &mut found);
        found
    }

    fn find_traps(&self, node: &Node, found: &mut Vec<Diagnostic>) {
        let written = |span: &Range<usize>| self.source.text.get(span.clone()).unwrap_or_default();
        let trap = |level, span: &Range<usize>, message: String| Diagnostic {
            level,
            ..Diagnostic::error(&self.source, Some(span.clone()), message).hint("quote it to keep it as written")
        };
        match &node.content {
            Content::List(items) => items.iter().for_each(|item| self.find_traps(item, found)),
            Content::Map { entries, .. } => {
                for entry in entries {
                    let key = written(&entry.key_span);
                    if matches!(entry.key.as_str(), "true" | "false") && !key.contains(&entry.key) {
                        found.push(trap(
                            Level::Warning,
                            &entry.key_span,
                            format!("the key `{key}` reads as `{}`", entry.key),
                        ));
                    }
                    if entry.is_disputed {
                        let message =
                            format!("kubectl takes `{}` from a later `<<`, but a file keeps this one", entry.key);
                        let hint = "put `<<` first in its map, and only once: it takes a list, in which the first wins";
                        found.push(trap(Level::Warning, &entry.key_span, message).hint(hint));
                    }
                    self.find_traps(&entry.value, found);
                }
            }
            Content::Scalar { value: Value::String(text), plain: true } => {
                let rest = self.source.text.get(node.span.end..).unwrap_or_default().trim_start_matches(' ');
                let cut =
                    rest.strip_prefix('#').is_some_and(|comment| comment.starts_with(|c: char| !c.is_whitespace()));
                if cut && text.contains("${{") {
                    found.push(trap(Level::Suspect, &node.span, "YAML cuts this value at the `#`".into()));
                }
            }
            Content::Scalar { value: value @ (Value::Bool(_) | Value::Number(_)), plain: true } => {
                let text = written(&node.span);
                if !text.eq_ignore_ascii_case(&value.to_string()) {
                    found.push(trap(Level::Warning, &node.span, format!("`{text}` reads as {value}")));
                }
            }
            Content::Scalar { .. } => {}
        }
    }
}
