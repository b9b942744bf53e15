//! Finds the documents in files, and places in those.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::Path,
    sync::Arc,
};

use serde_json::Value;

use super::{
    Diagnostic, Finding, Level, Location, Place, Source, Written,
    source::Alignment,
    texts::Texts,
    yaml::{self, Content, Node},
};
use crate::model::{FieldPath, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reconciler,
    Library,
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
    pub value: Arc<Value>,
    root: Arc<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Files {
    pub documents: Vec<Document>,
    pub diagnostics: Vec<Diagnostic>,
    /// Files without a document, as one is while an editor saves it.
    pub empty: Vec<String>,
    /// By the name of the file whose definitions name them.
    texts: BTreeMap<String, Arc<Texts>>,
}

impl Files {
    pub(super) fn with_texts(texts: BTreeMap<String, Arc<Texts>>) -> Self {
        Self { texts, ..Self::default() }
    }

    /// What a definition may name under `files`.
    pub fn texts_of(&self, document: &Document) -> Arc<Texts> {
        self.texts.get(&document.source.name).cloned().unwrap_or_default()
    }

    /// The documents of one file.
    pub fn of(source: &Arc<Source>, unreadable: Option<&str>) -> Self {
        let mut files = Self::default();
        match unreadable.map_or_else(|| yaml::parse(source), |why| Err(Diagnostic::error(source, None, why))) {
            Ok(nodes) if nodes.is_empty() => files.empty.push(source.name.clone()),
            Ok(nodes) => nodes.into_iter().for_each(|node| files.add(source, node)),
            Err(diagnostic) => files.diagnostics.push(diagnostic),
        }
        files
    }

    pub(super) fn append(&mut self, other: Self) {
        self.documents.extend(other.documents);
        self.diagnostics.extend(other.diagnostics);
        self.empty.extend(other.empty);
    }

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
        let document =
            Document { source: source.clone(), role: role(&value), value: value.into(), root: Arc::new(node) };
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
    let has_pieces = ["templates", "groups"].iter().any(|key| document["spec"][key].is_object());
    if ours && resembles(kind, "test") || kind == "Test" && api_version.is_empty() {
        Role::Test
    } else if resembles(kind, "library") && (ours && !has_parent || has_pieces && !group.contains('.'))
        || ours && has_pieces && !resembles(kind, "reconciler")
    {
        Role::Library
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

    pub fn written(&self) -> Written<'_> {
        Written::root(&self.source, &self.root)
    }

    pub fn directory(&self) -> &Path {
        Path::new(&self.source.name).parent().unwrap_or(Path::new(""))
    }

    pub fn locate(&self, finding: Finding) -> Diagnostic {
        self.diagnostic(finding, &mut HashMap::new())
    }

    pub fn locate_all(&self, findings: Vec<Finding>) -> Vec<Diagnostic> {
        let mut strings = HashMap::new();
        findings.into_iter().map(|finding| self.diagnostic(finding, &mut strings)).collect()
    }

    fn diagnostic<'a>(&'a self, finding: Finding, strings: &mut Strings<'a>) -> Diagnostic {
        let Finding { level, place, message, hint, fix } = finding;
        Diagnostic { level, hint, fix, ..Diagnostic::error(&self.source, Some(self.span(&place, strings)), message) }
    }

    pub fn call_site(&self, path: &FieldPath) -> Location {
        Location { source: self.source.clone(), span: self.span(&path.into(), &mut HashMap::new()) }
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
