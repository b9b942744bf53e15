//! Template trees. They are YAML trees, never YAML text, so a value cannot add keys or be evaluated twice.

use std::sync::Arc;

use minijinja::{Value, value::ValueKind};
use serde_json::{Map, Value as Json};

use super::{
    Compiled, Compiler, Expr, Fault, MAX_OBJECTS, Scope, Signature,
    convert::{MAP_BYTES, Scale},
    from_json, loop_items,
    map_builder::MapBuilder,
    price::SLOT_BYTES,
    round::Round,
    scalar_text,
    text::{self, Parsed, Piece},
    work::KEPT_BYTES_PER_STEP,
};
use crate::{
    definition::{Finding, Level, Place, did_you_mean},
    model::{FieldPath, Nulls, names},
};

const DIRECTIVES: [&str; 6] = ["$if", "$then", "$else", "$for", "$do", "$merge"];
/// Anywhere but beside `$for`, it is an ordinary key.
const ON_ERROR: &str = "$onError";

pub(super) type Visit<'a, 'v> = dyn FnMut(&'a Template, &Scope<'a>) -> Result<(), Fault> + 'v;

/// What the rounds of a `$for` give.
#[derive(Clone, Copy)]
pub(super) enum Output {
    Items,
    Entries,
}

#[derive(Debug)]
pub enum Template {
    Literal(Json),
    /// A string that is exactly one `${{ }}`, which keeps the value's type.
    Value(Expr),
    Text(Vec<Piece>),
    List(Vec<Template>),
    /// `bases` are the maps from `$merge`, `$for` and `$if`. The written entries win over them.
    Map {
        bases: Vec<Template>,
        entries: Vec<Entry>,
    },
    Call(Box<Call>),
    If {
        test: Expr,
        then: Box<Template>,
        otherwise: Box<Template>,
    },
    For {
        names: Vec<String>,
        list: Expr,
        body: Box<Template>,
        skips_errors: bool,
    },
}

#[derive(Debug)]
pub struct Entry {
    pub written_key: String,
    pub key: Template,
    pub value: Template,
}

/// A library's template, with the arguments of one use.
#[derive(Debug)]
pub struct Call {
    /// Those that the body reads.
    pub(super) arguments: Vec<Argument>,
    pub body: Template,
    pub body_at: FieldPath,
}

#[derive(Debug)]
pub(super) struct Argument {
    pub name: String,
    pub given: Template,
    pub signature: Arc<Signature>,
    /// What a message starts with.
    pub label: String,
}

impl Compiler {
    pub fn template(&mut self, value: &Json, at: &FieldPath) -> Compiled<Template> {
        let template = self.node(value, at);
        self.finish(template)
    }

    pub(super) fn node(&mut self, value: &Json, at: &FieldPath) -> Template {
        match value {
            Json::String(text) => self.string(text, &Place::value(at)),
            Json::Array(list) => {
                Template::List(list.iter().enumerate().map(|(index, item)| self.node(item, &at.join(index))).collect())
            }
            Json::Object(map) => self.map(map, at),
            other => Template::Literal(other.clone()),
        }
    }

    fn string(&mut self, text: &str, place: &Place) -> Template {
        match self.text(text, place) {
            Parsed::Plain => Template::Literal(text.into()),
            Parsed::Lone(expr) => Template::Value(expr),
            Parsed::Pieces(pieces) => Template::Text(pieces),
        }
    }

    fn map(&mut self, map: &Map<String, Json>, at: &FieldPath) -> Template {
        for (key, needs) in [("$if", "$then"), ("$then", "$if"), ("$else", "$if"), ("$for", "$do"), ("$do", "$for")] {
            if map.contains_key(key) && !map.contains_key(needs) {
                let finding = Finding::error(Place::key(&at.join(key)), format!("`{key}` needs `{needs}` beside it"));
                self.findings.push(finding.hint(format!("add `{needs}:` at the same indentation")));
            }
        }
        let mut bases = Vec::from_iter(self.call(map, at));
        bases.extend(map.get("$merge").map(|merged| match merged {
            Json::Object(_) => self.node(merged, &at.join("$merge")),
            _ => Template::Value(self.directive(merged, &at.join("$merge"))),
        }));
        bases.extend(map.get("$for").map(|header| self.repetition(header, map, at)));
        bases.extend(map.get("$if").map(|test| Template::If {
            test: self.directive(test, &at.join("$if")),
            then: self.branch(map, "$then", at),
            otherwise: self.branch(map, "$else", at),
        }));
        let mut entries = vec![];
        let is_directive = |key: &str| {
            DIRECTIVES.contains(&key) || key == ON_ERROR && map.contains_key("$for") || Self::is_key_of_call(map, key)
        };
        for (key, value) in map.iter().filter(|(key, _)| !is_directive(key)) {
            let at = at.join(key);
            // `$ref`, `$schema` and `$id` are real keys in JSON Schemas.
            if let Some(meant) = did_you_mean(key, &DIRECTIVES).filter(|_| key.starts_with('$') && key != "$id") {
                self.findings
                    .push(Finding::error(Place::key(&at), format!("unknown directive `{key}`")).suggest(key, [meant]));
            }
            entries.push(Entry {
                written_key: key.clone(),
                key: self.string(key, &Place::key(&at)),
                value: self.node(value, &at),
            });
        }
        // Linking repeats an object's kind beside the call that gives it.
        let repeats = |entry: &Entry| match (&bases[..], entry.value.literal_text()) {
            ([call @ Template::Call(_)], Some(text)) if matches!(&*entry.written_key, "apiVersion" | "kind") => {
                call.entry(&entry.written_key).and_then(Template::literal_text) == Some(text)
            }
            _ => false,
        };
        let stands_alone = entries.iter().all(repeats) && bases.len() == 1 && !map.contains_key("$merge");
        bases.pop_if(|_| stands_alone).unwrap_or(Template::Map { bases, entries })
    }

    fn branch(&mut self, map: &Map<String, Json>, key: &str, at: &FieldPath) -> Box<Template> {
        Box::new(self.node(map.get(key).unwrap_or(&Json::Null), &at.join(key)))
    }

    fn directive(&mut self, value: &Json, at: &FieldPath) -> Expr {
        match value {
            Json::String(text) => self.bare(text, 0, &Place::value(at)),
            Json::Bool(constant) => self.bare(&constant.to_string(), 0, &Place::value(at)),
            _ => {
                self.findings
                    .push(Finding::error(at, "expected an expression").hint("quote one that starts with `[` or `{`"));
                Self::broken(&Place::value(at))
            }
        }
    }

    fn repetition(&mut self, header: &Json, map: &Map<String, Json>, at: &FieldPath) -> Template {
        let (header, place) = (header.as_str().unwrap_or_default(), Place::value(&at.join("$for")));
        let targets = header.split_once(" in ").map_or("", |(targets, _)| targets);
        let names: Vec<_> = targets.split(',').map(|name| name.trim().to_owned()).collect();
        if !names.iter().all(|name| names::is_identifier(name)) {
            let finding = Finding::error(place.clone(), "expected `name in expression`");
            self.findings
                .push(finding.hint("for example `port in parent.spec.ports` or `k, v in parent.spec.env | items`"));
            return Template::Value(Self::broken(&place));
        }
        let list = self.bare(header, targets.len() + " in ".len(), &place);
        let body = self.block(|compiler| {
            names.iter().map(String::as_str).chain(["loop"]).for_each(|name| compiler.bind(name));
            compiler.branch(map, "$do", at)
        });
        Template::For { names, list, body, skips_errors: self.skips_errors(map, at) }
    }

    fn skips_errors(&mut self, map: &Map<String, Json>, at: &FieldPath) -> bool {
        let is_near_miss = |key: &&String| *key != ON_ERROR && did_you_mean(key, &[ON_ERROR]).is_some();
        for key in map.keys().filter(is_near_miss).filter(|key| map[*key] == "Skip") {
            let finding = Finding::error(Place::key(&at.join(key)), format!("`{key}` is an ordinary key here"));
            self.findings.push(finding.level(Level::Warning).suggest(key, [ON_ERROR]));
        }
        let written = map.get(ON_ERROR);
        if written.is_some_and(|value| value != "Skip" && value != "Fail") {
            self.findings.push(Finding::error(&at.join(ON_ERROR), "expected `Skip` or `Fail`"));
        }
        let skips = written.is_some_and(|value| value == "Skip");
        self.can_skip |= skips;
        skips
    }
}

impl Template {
    pub fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Value, Fault> {
        scope.run.charge(1)?;
        let _level = scope.run.descend()?;
        match self {
            Self::Literal(json) => scope.run.hold(json.as_str().map_or(0, str::len)).map(|()| from_json(json)),
            Self::Value(expr) => expr.evaluate(scope),
            Self::Text(pieces) => text::render(pieces, scope).map(Value::from),
            Self::If { test, then, otherwise } => if test.test(scope)? { then } else { otherwise }.evaluate(scope),
            Self::Call(call) => call.body.evaluate(&call.enter(scope)),
            // On its own, a `$for` gives a map if its body is one.
            Self::For { .. } if self.gives_entries() => self.merged(scope),
            Self::List(_) | Self::For { .. } => {
                let mut list = vec![];
                self.each_item(scope, &mut |item, inner| {
                    scope.run.hold(SLOT_BYTES)?;
                    list.extend(Some(item.evaluate(inner)?).filter(|item| !item.is_none()));
                    Ok(())
                })?;
                Ok(list.into())
            }
            Self::Map { bases, .. } if !bases.is_empty() => self.merged(scope),
            Self::Map { entries, .. } => {
                scope.run.hold(MAP_BYTES + entries.len() * 2 * SLOT_BYTES)?;
                let mut map = MapBuilder::default();
                for entry in entries {
                    if let Some(key) = entry.name(scope)? {
                        scope.run.hold(key.len())?;
                        match entry.evaluate(scope)? {
                            Some(value) => map.set(key, value),
                            None => map.leave_out(key),
                        }
                    }
                }
                Ok(map.finish())
            }
        }
    }

    pub fn text<'a>(&'a self, scope: &Scope<'a>) -> Result<String, Fault> {
        let _scratch = scope.run.scratch();
        self.printed(&self.evaluate(scope)?, scope)
    }

    /// The text, unless the value is `none`.
    pub fn optional_text<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<String>, Fault> {
        let _scratch = scope.run.scratch();
        let value = Some(self.evaluate(scope)?).filter(|value| !value.is_none());
        value.map(|value| self.printed(&value, scope)).transpose()
    }

    fn printed(&self, value: &Value, scope: &Scope<'_>) -> Result<String, Fault> {
        scope.run.steps(value.as_str().map_or(0, str::len) / KEPT_BYTES_PER_STEP)?;
        scalar_text(value).map_err(|fault| self.blame(fault))
    }

    pub(super) fn blame(&self, fault: Fault) -> Fault {
        match self {
            Self::Value(expr) => expr.blame(fault),
            Self::Call(call) => call.body.blame(fault),
            _ => fault,
        }
    }

    /// The JSON, without the keys and items that are `none`.
    pub fn render<'a>(&'a self, scope: &Scope<'a>) -> Result<Json, Fault> {
        self.render_with_nulls(scope).map(without_nulls)
    }

    /// As [`Self::render`], but data that is passed on whole keeps its nulls.
    pub fn render_with_nulls<'a>(&'a self, scope: &Scope<'a>) -> Result<Json, Fault> {
        self.build(scope, 0, &mut Scale::new(scope.run))
    }

    /// Gives what [`Self::evaluate`] would, without making template values of the written maps and lists first.
    fn build<'a>(&'a self, scope: &Scope<'a>, depth: usize, scale: &mut Scale<'_>) -> Result<Json, Fault> {
        let (_level, _scratch) = (scope.run.descend()?, scope.run.scratch());
        match self {
            Self::Literal(Json::String(text)) => scale.add(text.len(), depth).map(|()| text.as_str().into()),
            Self::If { test, then, otherwise } => {
                if test.test(scope)? { then } else { otherwise }.build(scope, depth, scale)
            }
            Self::Call(call) => call.body.build(&call.enter(scope), depth, scale),
            Self::List(_) => {
                scale.add(0, depth)?;
                let mut list = vec![];
                self.each_item(scope, &mut |item, inner| {
                    list.extend(Some(item.build(inner, depth + 1, scale)?).filter(|item| !item.is_null()));
                    Ok(())
                })?;
                Ok(list.into())
            }
            Self::Map { bases, entries } if bases.is_empty() => {
                scale.add_map(depth)?;
                let mut map = Map::new();
                for entry in entries {
                    let Some(key) = entry.name(scope)? else { continue };
                    scale.add_key(&key)?;
                    match entry.value.build(scope, depth + 1, scale)? {
                        Json::Null => map.remove(&key),
                        value => map.insert(key, value),
                    };
                }
                Ok(map.into())
            }
            other => scale.convert(&other.evaluate(scope)?, depth),
        }
    }

    /// As [`Self::render`], for one of a map's `bases`.
    pub fn render_as_map<'a>(&'a self, scope: &Scope<'a>) -> Result<Json, Fault> {
        let _scratch = scope.run.scratch();
        Scale::new(scope.run).convert(&self.merged(scope)?, 0).map(without_nulls)
    }

    /// Whether a loop's body has a computed key, so that its rounds add entries to one map rather than items to a list.
    pub fn gives_entries(&self) -> bool {
        match self {
            Self::Map { entries, .. } => entries.iter().any(|entry| !matches!(entry.key, Self::Literal(_))),
            Self::For { body, .. } => body.gives_entries(),
            Self::Call(call) => call.body.gives_entries(),
            Self::If { then, otherwise, .. } => then.gives_entries() || otherwise.gives_entries(),
            _ => false,
        }
    }

    /// The template of a written key. One from within a call can be evaluated only after [`Self::opened`].
    pub fn entry(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map { entries, .. } => {
                entries.iter().find(|entry| entry.written_key == key).map(|entry| &entry.value)
            }
            Self::Call(call) => call.body.entry(key),
            _ => None,
        }
    }

    /// The template at these written keys. Where a call has other keys beside it, its own count unless those may win.
    pub fn written_at(&self, path: &[&str]) -> Option<&Self> {
        let [key, rest @ ..] = path else { return Some(self) };
        match self {
            Self::Call(call) => call.body.written_at(path),
            Self::Map { bases, .. } => self.entry(key).and_then(|inner| inner.written_at(rest)).or_else(|| {
                let [call @ Self::Call(_)] = &bases[..] else { return None };
                call.written_at(path).filter(|_| self.entries_leave_alone(path))
            }),
            _ => None,
        }
    }

    fn entries_leave_alone(&self, path: &[&str]) -> bool {
        let (Self::Map { entries, .. }, [key, rest @ ..]) = (self, path) else { return false };
        entries.iter().all(|Entry { key: name, value, .. }| {
            name.literal_text()
                .is_some_and(|name| name != *key || value.is_written_out() && value.entries_leave_alone(rest))
        })
    }

    pub fn literal_text(&self) -> Option<&str> {
        match self {
            Self::Literal(json) => json.as_str(),
            Self::Call(call) => call.body.literal_text(),
            _ => None,
        }
    }

    /// Visits the items of a list, or of a `$for` that gives one.
    pub(super) fn each_item<'a>(&'a self, scope: &Scope<'a>, visit: &mut Visit<'a, '_>) -> Result<(), Fault> {
        match self {
            Self::List(items) => items.iter().try_for_each(|item| item.splice(scope, visit)),
            Self::Call(call) => call.body.each_item(&call.enter(scope), visit),
            single => single.splice(scope, visit),
        }
    }

    fn splice<'a>(&'a self, scope: &Scope<'a>, visit: &mut Visit<'a, '_>) -> Result<(), Fault> {
        let _level = scope.run.descend()?;
        match self {
            Self::For { .. } => self.rounds(scope, Output::Items, |body, inner| body.each_item(inner, visit)),
            Self::If { test, then, otherwise } => if test.test(scope)? { then } else { otherwise }.splice(scope, visit),
            Self::Call(call) => call.body.splice(&call.enter(scope), visit),
            item => visit(item, scope),
        }
    }

    fn merged<'a>(&'a self, scope: &Scope<'a>) -> Result<Value, Fault> {
        let mut map = MapBuilder::default();
        self.merge_into(scope, &mut map)?;
        Ok(map.finish())
    }

    fn merge_into<'a>(&'a self, scope: &Scope<'a>, map: &mut MapBuilder) -> Result<(), Fault> {
        let _level = scope.run.descend()?;
        match self {
            Self::For { .. } => self.rounds(scope, Output::Entries, |body, inner| body.merge_into(inner, map)),
            Self::If { test, then, otherwise } => {
                if test.test(scope)? { then } else { otherwise }.merge_into(scope, map)
            }
            Self::Call(call) => call.body.merge_into(&call.enter(scope), map),
            Self::Map { bases, entries } => {
                bases.iter().try_for_each(|base| base.merge_into(scope, map))?;
                for entry in entries {
                    if let Some(key) = entry.name(scope)? {
                        scope.run.hold(2 * SLOT_BYTES + key.len())?;
                        match entry.evaluate(scope)? {
                            Some(value) => map.merge_key(key, value, scope.run)?,
                            None => map.leave_out(key),
                        }
                    }
                }
                Ok(())
            }
            other => {
                let value = other.evaluate(scope)?;
                match value.kind() {
                    ValueKind::None => Ok(()),
                    ValueKind::Map => map.merge(&value, scope.run),
                    kind => {
                        Err(other.blame(Fault::Invalid(format!("only a map can be merged into a map, not {kind}"))))
                    }
                }
            }
        }
    }
}

impl<'a> Scope<'a> {
    /// One scope for each item of a `forEach`, or just this one without it. A map's items have `key` and `value`.
    pub fn for_each(&self, list: Option<&'a Template>) -> Result<Vec<Self>, Fault> {
        let Some(list) = list else { return Ok(vec![self.clone()]) };
        let scratch = self.run.scratch();
        let value = list.evaluate(self)?;
        // The items stay for as long as the plan.
        self.run.steps(scratch.made() / KEPT_BYTES_PER_STEP)?;
        let mut items = loop_items(&value, self.run).map_err(|fault| list.blame(fault))?;
        if items.len() > MAX_OBJECTS {
            return Err(
                list.blame(Fault::Invalid(format!("more than the limit of {MAX_OBJECTS} objects for one parent")))
            );
        }
        if value.kind() == ValueKind::Map {
            let entry =
                |key: Value| Value::from_pairs([("value", value.get_item(&key).unwrap_or_default()), ("key", key)]);
            items = items.into_iter().map(entry).collect();
        }
        let items: Arc<[_]> = items.into();
        Ok(items
            .iter()
            .enumerate()
            .map(|(index, item)| self.in_loop(index, &items).with("item", item.clone()))
            .collect())
    }

    /// Names the item in a fault, for a scope that [`Self::for_each`] has made from this list.
    pub fn blame_item(&self, fault: Fault, list: Option<&Template>, may_be_skipped: bool) -> Fault {
        let index = self.local("loop").and_then(|round| round.get_attr("index0").ok()?.as_usize());
        let (Some(list), Some(index), Some(item)) = (list, index, self.local("item")) else { return fault };
        let list = if let Template::Value(expr) = list { Some(expr) } else { None };
        Round { list, index, item: &item, may_be_skipped }.blame(fault, self)
    }
}

impl Entry {
    /// `None` drops the entry.
    pub fn name<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<String>, Fault> {
        let written = |key: &str| scope.run.scan(key.len()).map(|()| Some(key.to_owned()));
        self.key.literal_text().map_or_else(|| self.key.optional_text(scope), written)
    }

    /// `None` if an expression or a directive gives `none`. A written null is a value.
    fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<Value>, Fault> {
        let is_written = matches!(self.value, Template::Literal(_));
        Ok(Some(self.value.evaluate(scope)?).filter(|value| is_written || !value.is_none()))
    }
}

fn without_nulls(mut json: Json) -> Json {
    Nulls::Nowhere.drop_others(&mut json);
    json
}
