//! One library, read and checked as far as its own text allows.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::lint;
use crate::{
    definition::{self, Finding, Level, Place, schema},
    model::{FieldPath, Step::Key, names},
    template::Signature,
};

#[derive(Debug)]
pub struct Library {
    pub name: String,
    /// The other libraries that it uses.
    pub(super) listed: Vec<String>,
    pub(super) templates: BTreeMap<String, Piece>,
    pub(super) groups: BTreeMap<String, Piece>,
    /// Those of its pieces included.
    pub(super) findings: Vec<Finding>,
    /// The errors that belong to no piece, and so make all of it unusable.
    pub(super) errors: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    Template,
    Group,
}

/// A template or a group.
#[derive(Debug)]
pub(super) struct Piece {
    pub name: String,
    /// Where the library has it.
    pub at: FieldPath,
    pub params: Map<String, Value>,
    pub signature: Signature,
    /// The template, or the list of entries.
    pub body: Value,
    /// What each call adds to a definition.
    pub bytes: usize,
    /// The ids that a group reads as `children.<id>`. Only linking tells which it has.
    pub siblings: Vec<(String, Place)>,
    pub errors: Vec<Finding>,
}

impl Sort {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Template => "template",
            Self::Group => "group",
        }
    }
}

impl Library {
    /// From the whole document, whatever it holds. A mistake is reported when the library is linked or checked.
    pub fn read(document: &Value) -> Self {
        let mut typed = definition::typed::<definition::Library>(document, &schema::LIBRARY);
        let spec = typed.value.take().map(|library| library.spec).unwrap_or_default();
        let (name, mut findings) = (document["metadata"]["name"].as_str().unwrap_or_default().to_owned(), vec![]);
        if !names::is_subdomain(&name) {
            let finding =
                Finding::error(&FieldPath::keys(&["metadata", "name"]), "the library needs a valid `metadata.name`");
            findings.push(finding.hint("use lower-case letters, digits, `-` and `.`"));
        }
        let mut piece = |sort, name: String, params, body| {
            let piece = Piece::read(sort, &name, params, body, &mut findings);
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
                let finding = Finding::error(Place::key(&piece.at), format!("`{name}` cannot be named in `$use`"));
                findings.push(finding.hint("use letters, digits, `_` and `-`"));
            }
            (name, piece)
        };
        let templates = spec.templates.into_iter();
        let mut templates: BTreeMap<_, _> =
            templates.map(|(name, it)| piece(Sort::Template, name, it.params, it.template)).collect();
        let groups = spec.groups.into_iter();
        let mut groups: BTreeMap<_, _> =
            groups.map(|(name, it)| piece(Sort::Group, name, it.params, it.children.into())).collect();
        typed.extend(findings);

        let mut errors = vec![];
        for error in typed.findings.iter().filter(|finding| finding.level == Level::Error) {
            let piece = match &error.place.path.0[..] {
                [_, Key(list), Key(name), ..] if list == "templates" => templates.get_mut(name),
                [_, Key(list), Key(name), ..] if list == "groups" => groups.get_mut(name),
                _ => None,
            };
            piece.map_or(&mut errors, |piece| &mut piece.errors).push(error.clone());
        }
        Self { name, listed: spec.libraries, templates, groups, findings: typed.findings, errors }
    }

    pub(super) fn pieces(&self, sort: Sort) -> &BTreeMap<String, Piece> {
        match sort {
            Sort::Template => &self.templates,
            Sort::Group => &self.groups,
        }
    }
}

impl Piece {
    fn read(sort: Sort, name: &str, params: Map<String, Value>, body: Value, findings: &mut Vec<Finding>) -> Self {
        /// For the keys of the call itself, so that calls of an empty piece count too.
        const CALL_BYTES: usize = 64;
        let at = FieldPath::keys(&["spec", &format!("{}s", sort.noun()), name]);
        let signature = Signature::parse(&params, &at.join("params"), findings);
        let siblings = match sort {
            Sort::Template => lint::template(&body, &signature, &at.join("template"), findings),
            Sort::Group => lint::group(&body, &signature, &at.join("children"), findings),
        };
        let bytes = CALL_BYTES + serde_json::to_vec(&(&params, &body)).map_or(0, |json| json.len());
        Self { name: name.to_owned(), at, params, signature, body, bytes, siblings, errors: vec![] }
    }
}
