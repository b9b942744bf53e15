//! YAML in and out. serde-saphyr gives positions and quotes what kubectl would misread; serde_yaml does neither.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

pub use super::scalar::from_float;
use super::{Diagnostic, Source, scalar};
use crate::model::{FieldPath, Step};

pub const MAX_DEPTH: usize = 64;
/// What aliases may add to a file, in bytes, with 64 for each node.
pub const MAX_ALIAS_WEIGHT: usize = 16 << 20;
const NODE_WEIGHT: usize = 64;

/// A YAML value that knows where it was written.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Range<usize>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar {
        value: Value,
        plain: bool,
    },
    List(Vec<Node>),
    /// The entries are sorted by key.
    Map {
        entries: Vec<Entry>,
        first_key: Option<Range<usize>>,
    },
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
    /// A later `<<` has another value for this key. YAML says that this one wins, but kubectl takes that one.
    pub is_disputed: bool,
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map { entries, .. } => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect()
            }
        }
    }

    /// The deepest node on the way to `path`, the span of its key, and whether that is all the way.
    pub fn nearest(&self, path: &FieldPath) -> (&Self, Option<Range<usize>>, bool) {
        let (mut node, mut key_span) = (self, None);
        for step in &path.0 {
            let next = match (&node.content, step) {
                (Content::List(items), Step::Index(index)) => items.get(*index).map(|item| (item, None)),
                (Content::Map { entries, .. }, Step::Key(key)) => entries
                    .binary_search_by(|entry| entry.key.cmp(key))
                    .ok()
                    .map(|index| (&entries[index].value, Some(entries[index].key_span.clone()))),
                _ => None,
            };
            let Some(next) = next else { return (node, key_span, false) };
            (node, key_span) = next;
        }
        (node, key_span, true)
    }

    fn has_value_of(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::Scalar { value: one, .. }, Content::Scalar { value: other, .. }) => one == other,
            (Content::List(one), Content::List(other)) => {
                one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one.has_value_of(other))
            }
            (Content::Map { entries: one, .. }, Content::Map { entries: other, .. }) => {
                let is_same =
                    |(one, other): (&Entry, &Entry)| one.key == other.key && one.value.has_value_of(&other.value);
                one.len() == other.len() && one.iter().zip(other).all(is_same)
            }
            _ => false,
        }
    }

    /// The weight and the depth.
    fn measure(&self) -> (usize, usize) {
        let add =
            |(weight, depth): (usize, usize), (more, below): (usize, usize)| (weight + more, depth.max(below + 1));
        match &self.content {
            Content::Scalar { value, .. } => (NODE_WEIGHT + value.as_str().map_or(0, str::len), 0),
            Content::List(items) => items.iter().map(Self::measure).fold((NODE_WEIGHT, 1), add),
            Content::Map { entries, .. } => {
                let keys: usize = entries.iter().map(|entry| entry.key.len()).sum();
                entries.iter().map(|entry| entry.value.measure()).fold((NODE_WEIGHT + keys, 1), add)
            }
        }
    }
}

/// The documents of a file, without the empty ones.
pub fn parse(source: &Arc<Source>) -> Result<Vec<Node>, Diagnostic> {
    parse_within(source, MAX_ALIAS_WEIGHT)
}

/// As [`parse`], where aliases may add only so much.
pub fn parse_within(source: &Arc<Source>, allowance: usize) -> Result<Vec<Node>, Diagnostic> {
    let events = Parser::new_from_str(&source.text).map(|event| match event {
        Ok((event, span)) => Ok((event, span.byte_range().unwrap_or_default())),
        Err(error) => Err(syntax_error(source, &error)),
    });
    let mut builder = Builder { source, events, anchors: HashMap::new(), alias_weight: 0, allowance };
    let mut documents = vec![];
    while let Some(node) = builder.node(0)? {
        if !matches!(node.content, Content::Scalar { value: Value::Null, .. }) {
            documents.push(node);
        }
    }
    Ok(documents)
}

pub fn to_string(value: &impl serde::Serialize) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: 1 << 20, min_fold_chars: 1 << 20 };
    // JSON is YAML too, should the writer ever refuse a value.
    serde_saphyr::to_string_with_options(value, options)
        .unwrap_or_else(|_| serde_json::to_string(value).unwrap_or_default() + "\n")
}

/// An object as YAML, with its identity first as people write it.
pub fn object_to_string(object: &Value) -> String {
    const FIRST: [&str; 3] = ["apiVersion", "kind", "metadata"];
    let mut entries: Vec<_> = object.as_object().into_iter().flatten().collect();
    entries.sort_by_key(|(key, _)| FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()));
    entries.into_iter().map(|entry| to_string(&BTreeMap::from([entry]))).collect()
}

struct Builder<'a, Events> {
    source: &'a Arc<Source>,
    events: Events,
    anchors: HashMap<usize, Node>,
    alias_weight: usize,
    allowance: usize,
}

impl<'a, Events: Iterator<Item = Result<(Event<'a>, Range<usize>), Diagnostic>>> Builder<'a, Events> {
    fn error(&self, span: &Range<usize>, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.source, Some(span.clone()), message)
    }

    /// The next node, or `None` at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Diagnostic> {
        while let Some((event, span)) = self.events.next().transpose()? {
            let anchor = event.anchor_id();
            let content = match &event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => break,
                Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, &span, depth).map(Some),
                Event::Scalar { value, style, tag, .. } => self.scalar(value, *style, tag.as_deref(), &span)?,
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth >= MAX_DEPTH => {
                    return Err(self.error(&span, format!("nested more than {MAX_DEPTH} levels deep")));
                }
                Event::SequenceStart { .. } => {
                    Content::List(std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_, _>>()?)
                }
                Event::MappingStart { .. } => self.map(depth + 1)?,
                _ => continue,
            };
            let node = Node { span, content };
            if let Some(anchor) = anchor {
                self.charge(&node, &node.span, depth)?;
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn charge(&mut self, node: &Node, span: &Range<usize>, depth: usize) -> Result<(), Diagnostic> {
        let (weight, below) = node.measure();
        self.alias_weight += weight;
        if self.alias_weight > self.allowance {
            return Err(self.error(span, format!("aliases expand to more than {} MiB", self.allowance >> 20)));
        }
        if depth + below > MAX_DEPTH {
            return Err(self.error(span, format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, span: &Range<usize>, depth: usize) -> Result<Node, Diagnostic> {
        let node = self
            .anchors
            .get(&anchor)
            .cloned()
            .ok_or_else(|| self.error(span, "this alias is inside its own anchor"))?;
        self.charge(&node, span, depth)?;
        Ok(node)
    }

    fn scalar(
        &self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        span: &Range<usize>,
    ) -> Result<Content, Diagnostic> {
        let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
        let resolve = match tag.map(|tag| (tag, tag.core_suffix())) {
            None => plain,
            Some((_, Some("str"))) => false,
            Some((_, Some("int" | "float" | "bool" | "null"))) => true,
            Some((tag, _)) => {
                let error = self.error(span, format!("YAML reads the `{}` before this as a tag", tag.original()));
                return Err(error.hint("to negate an expression write `not`; otherwise quote the value"));
            }
        };
        let value = if resolve { scalar::resolve(text) } else { Ok(Value::from(text)) };
        Ok(Content::Scalar { value: value.map_err(|why| self.error(span, why).hint("quote the value"))?, plain })
    }

    fn map(&mut self, depth: usize) -> Result<Content, Diagnostic> {
        let (mut entries, mut written, mut first_key) = (BTreeMap::<String, Entry>::new(), HashSet::new(), None);
        while let Some(key) = self.node(depth)? {
            let Some(value) = self.node(depth)? else { break };
            let text = match key.content {
                Content::Scalar { value: Value::String(text), plain: true } if text == "<<" => {
                    for (key, merged) in self.merge_sources(value)? {
                        match entries.get_mut(&key) {
                            Some(earlier) => {
                                earlier.is_disputed = merged.is_disputed || !earlier.value.has_value_of(&merged.value)
                            }
                            None => _ = entries.insert(key, merged),
                        }
                    }
                    continue;
                }
                Content::Scalar { value: Value::String(text), .. } => text,
                Content::Scalar { value, .. } => value.to_string(),
                _ if self.source.text.get(key.span.clone()).is_some_and(|text| text.starts_with('{')) => {
                    return Err(self.error(&key.span, "YAML reads `{{ … }}` as a map inside a map").hint(HELM_HINT));
                }
                _ => return Err(self.error(&key.span, "a key must be a string")),
            };
            if !written.insert(text.clone()) {
                let hint = "keep one of the two; if they belong to separate documents, put a `---` line between them";
                return Err(self.error(&key.span, format!("the key `{text}` appears twice in this map")).hint(hint));
            }
            first_key.get_or_insert_with(|| key.span.clone());
            entries.insert(text.clone(), Entry { key: text, key_span: key.span, value, is_disputed: false });
        }
        let first_key = first_key.or_else(|| entries.values().next().map(|entry| entry.key_span.clone()));
        Ok(Content::Map { entries: entries.into_values().collect(), first_key })
    }

    /// Of a list of maps, the first to have a key wins.
    fn merge_sources(&self, node: Node) -> Result<BTreeMap<String, Entry>, Diagnostic> {
        match node.content {
            Content::Map { entries, .. } => Ok(entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect()),
            Content::List(maps) => {
                let sources = maps.into_iter().map(|map| self.merge_sources(map)).collect::<Result<Vec<_>, _>>()?;
                Ok(sources.into_iter().rev().flatten().collect())
            }
            Content::Scalar { .. } => Err(self.error(&node.span, "`<<` takes a map or a list of maps")),
        }
    }
}

pub const HELM_HINT: &str = "an expression is written `${{ parent.spec.x }}`, with a dollar sign";

/// Whether the line seems to be in the short notation for schemas, whose brackets and colons YAML takes for its own.
fn is_short_field(line: &str) -> bool {
    let has_marker = line.split_once('|').and_then(|(_, rest)| rest.trim_start().split_once('='));
    let is_list = line.split(": []").skip(1).any(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '['));
    let has_marker = has_marker.is_some_and(|(name, _)| crate::model::names::is_identifier(name));
    !line.contains("${{") && (is_list || has_marker || line.contains("map[string]"))
}

fn syntax_error(source: &Arc<Source>, error: &ScanError) -> Diagnostic {
    let text = &source.text;
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let line_start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let indent = &line[..line.len() - line.trim_start().len()];
    let diagnostic = |message: String| Diagnostic::error(source, Some(at..text.ceil_char_boundary(at + 1)), message);
    if indent.contains('\t') {
        return diagnostic("this line is indented with a tab".into()).hint("YAML indents with spaces only");
    }
    let diagnostic = diagnostic(format!("invalid YAML: {}", error.info()));
    // The parser may notice such a space only on the line after it.
    let line_before = text[..line_start].lines().next_back().unwrap_or_default();
    if [line_before, line].concat().contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        diagnostic.hint("this line or the one before has a non-breaking space; type a plain one")
    } else if line.starts_with("```") {
        diagnostic.hint("remove the Markdown fence around the YAML")
    } else if line.starts_with("<<<<<<<") || text.contains("\n=======\n") {
        diagnostic.hint("the file holds merge conflict markers")
    } else if is_short_field(line) {
        diagnostic.hint("put the whole field in single quotes, as in `tags: '[]string | default=[\"a\"]'`")
    } else if line.contains("${{") || line.contains("$.") {
        diagnostic.hint(
            "quote the whole value: YAML gives `: `, and inside `[…]` or `{…}` also brackets, a meaning of its own",
        )
    } else if line.contains("{{") {
        diagnostic.hint(HELM_HINT)
    } else if line.contains(['\'', '"', '*', '&', '!', '@']) {
        diagnostic.hint("quote the whole value if it starts with a quote or a symbol, or holds `: `")
    } else {
        diagnostic
    }
}
