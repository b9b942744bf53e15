//! Finds what a `$use` names, and puts a template in its place.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value};

use super::{
    libraries::Libraries,
    origins::{Origin, Origins, Spot, Traced},
    parsed::{Library, Piece, Sort},
};
use crate::{
    definition::{Finding, Place},
    model::{FieldPath, Shape},
    template::call::{BODY, NAME, PARAMS, WITH},
};

/// What libraries and files may add to one definition. A cluster stores no object that is much larger.
pub(super) const MAX_ADDED_BYTES: usize = 1 << 20;
/// Of calls within calls, and of libraries that list each other.
pub(super) const MAX_DEPTH: usize = 16;
/// A linked definition must stay within what the YAML reader takes, also as an item of a `List`.
const MAX_NESTING: usize = 60;

pub(super) struct Linker<'a> {
    libraries: &'a Libraries,
    pub findings: Vec<Traced>,
    /// A piece may be called thousands of times, and each of its mistakes is told once.
    reported: HashSet<(Option<String>, Finding)>,
    pub origins: Origins,
    /// The bytes that may still be added. It is 0 once the limit is reported.
    pub allowance: usize,
    /// The linked `spec.calls`.
    pub calls: Vec<Value>,
    /// Of all entries and calls of groups so far.
    pub ids: BTreeSet<String>,
}

/// The document that is being read, and the way there.
#[derive(Clone, Default)]
pub(super) struct Context<'a> {
    library: Option<&'a Library>,
    listed: &'a [String],
    pub calls: Vec<Spot>,
    /// Those that are being put in, the outermost first.
    pieces: Vec<(&'a Library, &'a Piece)>,
    is_argument: bool,
    /// What the calls of groups put before each id.
    pub prefix: String,
    /// The position in `spec.calls` of the group that is being put in.
    pub group: Option<usize>,
}

impl<'a> Context<'a> {
    pub fn of_definition(listed: &'a [String]) -> Self {
        Self { listed, ..Self::default() }
    }

    pub fn of_library(library: &'a Library) -> Self {
        Self { library: Some(library), listed: &library.listed, ..Self::default() }
    }

    /// For a piece of the library that is being read.
    pub fn within(&self, piece: &'a Piece) -> Self {
        let mut inner = self.clone();
        inner.pieces.extend(self.library.map(|library| (library, piece)));
        inner
    }

    fn entering(&self, library: &'a Library, call: &FieldPath) -> Self {
        let mut inner = Self { library: Some(library), listed: &library.listed, ..self.clone() };
        inner.calls.push(self.spot(call));
        inner
    }

    pub fn is_library(&self) -> bool {
        self.library.is_some()
    }

    fn spot(&self, path: &FieldPath) -> Spot {
        Spot { library: self.library.map(|library| library.name.clone()), path: path.clone() }
    }

    pub fn origin(&self, path: &FieldPath) -> Origin {
        Origin { spot: self.spot(path), calls: self.calls.clone() }
    }
}

impl<'a> Linker<'a> {
    pub fn new(libraries: &'a Libraries) -> Self {
        Self {
            libraries,
            findings: vec![],
            reported: HashSet::new(),
            origins: Origins::default(),
            allowance: MAX_ADDED_BYTES,
            calls: vec![],
            ids: BTreeSet::new(),
        }
    }

    pub fn report(&mut self, finding: Finding, context: &Context<'_>) {
        let library = context.library.map(|library| library.name.clone());
        if self.reported.insert((library.clone(), finding.clone())) {
            self.findings.push(Traced { finding, library, calls: context.calls.clone() });
        }
    }

    /// Whether so many more bytes may be added.
    pub fn spend(&mut self, bytes: usize, at: &FieldPath, context: &Context<'_>) -> bool {
        let fits = bytes < self.allowance;
        if !fits && self.allowance > 0 {
            let message = format!("libraries and files add more than the limit of {} MiB", MAX_ADDED_BYTES >> 20);
            self.report(Finding::error(at, message).hint("each call adds a copy of what it names"), context);
        }
        self.allowance = self.allowance.saturating_sub(bytes);
        fits
    }

    /// Whether all the libraries that a document lists, and that those list, can be used.
    pub fn require_listed(&mut self, context: &Context<'a>) -> bool {
        self.visit_listed(context, &mut BTreeSet::new())
    }

    fn visit_listed(&mut self, context: &Context<'a>, visited: &mut BTreeSet<&'a str>) -> bool {
        let own = context.library.map(|library| library.name.as_str());
        let way: Vec<_> = context.calls.iter().filter_map(|call| call.library.as_deref()).chain(own).collect();
        let (libraries, mut is_sound) = (self.libraries, true);
        for (index, name) in context.listed.iter().enumerate().filter(|(_, name)| Some(name.as_str()) != own) {
            let at = FieldPath::keys(&["spec", "libraries"]).join(index);
            let finding = match (libraries.named(name), way.iter().position(|earlier| earlier == name)) {
                (_, Some(start)) => Finding::error(&at, format!("a cycle: {} -> {name}", way[start..].join(" -> ")))
                    .hint("move what both need to a library of its own"),
                ([], _) => Finding::error(&at, format!("there is no library `{name}`"))
                    .hint("it must be among the RULES, or be a Library object beside a Reconciler object")
                    .suggest(name, libraries.names()),
                ([_, _, ..], _) => Finding::error(&at, format!("the library `{name}` is defined more than once")),
                _ if way.len() >= MAX_DEPTH => {
                    Finding::error(&at, format!("libraries list each other more than {MAX_DEPTH} levels deep"))
                }
                ([library], None) => {
                    if visited.insert(name) {
                        let inner = context.entering(library, &at);
                        library.errors.iter().for_each(|error| self.report(error.clone(), &inner));
                        is_sound &= self.visit_listed(&inner, visited) && library.errors.is_empty();
                    }
                    continue;
                }
            };
            self.report(finding, context);
            is_sound = false;
        }
        is_sound
    }

    /// The piece that the call `at` names, and the context in which to read it, if the call can be made.
    pub fn resolve(
        &mut self,
        name: &str,
        with: &Map<String, Value>,
        sort: Sort,
        at: &FieldPath,
        context: &Context<'a>,
    ) -> Option<(&'a Piece, Context<'a>)> {
        let place = at.join("$use");
        let (library, piece) =
            self.find(name, sort, &place, context).map_err(|finding| self.report(finding, context)).ok()?;
        let inner = context.entering(library, &place).within(piece);
        piece.errors.iter().for_each(|error| self.report(error.clone(), &inner));
        if !piece.errors.is_empty() || !self.spend(piece.bytes, &place, context) {
            return None;
        }
        for finding in piece.signature.check_call(name, with, &place, &at.join(WITH)) {
            self.report(finding, context);
        }
        Some((piece, inner))
    }

    fn find(
        &self,
        name: &str,
        sort: Sort,
        at: &FieldPath,
        context: &Context<'a>,
    ) -> Result<(&'a Library, &'a Piece), Finding> {
        let Some((library, short)) = name.rsplit_once('.').filter(|_| !name.contains('$')) else {
            return Err(Finding::error(at, "expected a literal `LIBRARY.NAME`").hint("for example `platform.labels`"));
        };
        let is_listed = context.listed.iter().any(|listed| listed == library);
        let listed = self.libraries.named(library).first().filter(|_| is_listed).map(|found| &**found);
        let Some(library) = context.library.filter(|own| own.name == library).or(listed) else {
            let finding = Finding::error(at, format!("`libraries` does not list `{library}`"));
            return Err(match self.libraries.named(library) {
                [] => finding.suggest(library, context.listed),
                _ => finding.hint("add it there"),
            });
        };
        let Some(piece) = library.pieces(sort).get(short) else {
            let finding = Finding::error(at, format!("the library {} has no {} `{short}`", library.name, sort.noun()));
            return Err(match sort {
                Sort::Template if library.groups.contains_key(short) => {
                    finding.hint("it is a group, which stands for entries of `children` or `beforeDelete`")
                }
                Sort::Group if library.templates.contains_key(short) => {
                    finding.hint("it is a template, which can stand for an entry's `object` or a part of it")
                }
                _ => finding.suggest(short, library.pieces(sort).keys()),
            });
        };
        if let Some(start) = context.pieces.iter().position(|(_, outer)| std::ptr::eq(*outer, piece)) {
            let names =
                context.pieces[start..].iter().map(|(library, piece)| format!("{}.{}", library.name, piece.name));
            return Err(Finding::error(at, format!("a cycle: {} -> {name}", names.collect::<Vec<_>>().join(" -> "))));
        }
        if context.pieces.len() >= MAX_DEPTH {
            return Err(Finding::error(at, format!("calls are nested more than {MAX_DEPTH} levels deep")));
        }
        Ok((library, piece))
    }

    /// Links the template that is written `at` and will stand at `to`.
    pub fn node(&mut self, node: &Value, at: &FieldPath, to: &FieldPath, context: &Context<'a>) -> Value {
        let is_added = context.is_library() || context.is_argument;
        match node {
            Value::Array(_) | Value::Object(_) if is_added && to.0.len() >= MAX_NESTING => {
                let message =
                    format!("with its libraries, the definition is nested more than {MAX_NESTING} levels deep");
                self.report(Finding::error(at, message), context);
                Value::Null
            }
            Value::Array(list) => {
                let list = list.iter().enumerate();
                list.map(|(index, item)| self.node(item, &at.join(index), &to.join(index), context)).collect()
            }
            Value::Object(map) => {
                let is_call = map.contains_key("$use");
                let mut linked = if is_call { self.call(map, at, to, context) } else { Map::new() };
                for (key, inner) in map.iter().filter(|(key, _)| !(is_call && ["$use", WITH].contains(&key.as_str()))) {
                    let inner = match inner {
                        // `kubectl apply` would drop the key, which may be there to take a merged one away.
                        Value::Null if is_added || is_call => "${{ none }}".into(),
                        _ => self.node(inner, &at.join(key), &to.join(key), context),
                    };
                    linked.entry(key).or_insert(inner);
                }
                if map.contains_key(WITH) && !is_call && !map.contains_key(NAME) {
                    let finding = Finding::error(Place::key(&at.join(WITH)), "`$with` needs `$use` beside it");
                    self.report(finding.hint("add `$use:` at the same indentation"), context);
                }
                linked.into()
            }
            scalar => scalar.clone(),
        }
    }

    fn call(
        &mut self,
        call: &Map<String, Value>,
        at: &FieldPath,
        to: &FieldPath,
        context: &Context<'a>,
    ) -> Map<String, Value> {
        let (name, none, mut linked) = (call["$use"].as_str().unwrap_or_default(), Map::new(), Map::new());
        let with = match call.get(WITH) {
            None | Some(Value::Null) => &none,
            Some(Value::Object(with)) => with,
            Some(other) => {
                let message = format!("expected a map, found {}", Shape::describe_value(other));
                self.report(Finding::error(&at.join(WITH), message).hint("write each param's name out"), context);
                return linked;
            }
        };
        let arguments = self.arguments(with, &at.join(WITH), &to.join(WITH), context);
        let Some((piece, inner)) = self.resolve(name, with, Sort::Template, at, context) else { return linked };
        let (body_at, body_to) = (piece.at.join("template"), to.join(BODY));
        self.origins.insert(to.join(NAME), context.origin(&at.join("$use")));
        self.origins.insert(to.join(PARAMS), inner.origin(&piece.at.join("params")));
        self.origins.insert(body_to.clone(), inner.origin(&body_at));
        linked.insert(NAME.into(), name.into());
        linked.insert(BODY.into(), self.node(&piece.body, &body_at, &body_to, &inner));
        let maps = [(PARAMS, piece.params.clone()), (WITH, arguments)].into_iter().filter(|(_, map)| !map.is_empty());
        linked.extend(maps.map(|(key, map)| (key.to_owned(), map.into())));
        linked
    }

    /// One that is written as null is not given, as after `kubectl apply`.
    pub fn arguments(
        &mut self,
        with: &Map<String, Value>,
        at: &FieldPath,
        to: &FieldPath,
        context: &Context<'a>,
    ) -> Map<String, Value> {
        let context = Context { is_argument: true, ..context.clone() };
        let given = with.iter().filter(|(_, value)| !value.is_null());
        given.map(|(key, value)| (key.clone(), self.node(value, &at.join(key), &to.join(key), &context))).collect()
    }
}
