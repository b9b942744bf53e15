//! A library's template in the place of its use: `{$call: NAME, $params: {…}, $with: {…}, $in: TEMPLATE}`.
//!
//! Alone, `$in` is refused as a misspelt `$if`, so this form takes no key away from any definition.

use std::{borrow::Cow, sync::Arc};

use minijinja::Value;
use serde_json::{Map, Value as Json, json};

use super::{
    Compiler, Exposure, Fault, Scope, Signature, Template,
    arguments::{ARGUMENTS, Arguments},
    loops::IN_ARGUMENT,
    tree::{Argument, Call},
};
use crate::{definition::Finding, model::FieldPath};

pub const NAME: &str = "$call";
pub const PARAMS: &str = "$params";
pub const WITH: &str = "$with";
pub const BODY: &str = "$in";

fn is_call(map: &Map<String, Json>) -> bool {
    map.contains_key(NAME) && map.contains_key(BODY)
}

/// The same template with only the written keys on the way to one field, and the calls that lie on that way.
pub fn part(template: &Json, path: &[&str]) -> Json {
    let [key, rest @ ..] = path else { return template.clone() };
    let Some(map) = template.as_object() else { return Json::Null };
    let mut kept = json!({*key: part(&template[key], rest)});
    if is_call(map) {
        [NAME, PARAMS, WITH].into_iter().for_each(|key| kept[key] = template[key].clone());
        kept[BODY] = part(&template[BODY], path);
    }
    kept
}

impl Compiler {
    pub(super) fn is_key_of_call(map: &Map<String, Json>, key: &str) -> bool {
        [NAME, PARAMS, WITH, BODY].contains(&key) && is_call(map)
    }

    /// The call that a map holds, if it holds one.
    pub(super) fn call(&mut self, map: &Map<String, Json>, at: &FieldPath) -> Option<Template> {
        if !is_call(map) {
            return None;
        }
        let name = map[NAME].as_str().unwrap_or_default();
        let [params, with] = [PARAMS, WITH].map(|key| match map.get(key) {
            Some(Json::Object(inner)) => Cow::Borrowed(inner),
            None | Some(Json::Null) => Cow::default(),
            Some(_) => {
                self.findings.push(Finding::error(&at.join(key), "expected a map"));
                Cow::default()
            }
        });
        let (signature, with_at, body_at) = (self.signature(&params, &at.join(PARAMS)), at.join(WITH), at.join(BODY));
        self.findings.extend(signature.check_call(name, &with, &at.join(NAME), &with_at));
        let (body, read) = self.in_call(name, &signature, at, |compiler| compiler.node(&map[BODY], &body_at));
        // One that is never read is never worked out, and so holds nothing up.
        for (key, given) in with.iter().filter(|(key, _)| !read.contains(*key)) {
            let mut aside = Self::default();
            aside.node(given, &with_at.join(key));
            self.findings.append(&mut aside.findings);
        }
        let arguments = read.iter().map(|key| self.argument(name, &signature, key, &with, &with_at)).collect();
        Some(Template::Call(Box::new(Call { arguments, body, body_at })))
    }

    pub(super) fn argument(
        &mut self,
        piece: &str,
        signature: &Arc<Signature>,
        name: &str,
        with: &Map<String, Json>,
        with_at: &FieldPath,
    ) -> Argument {
        let at = with_at.join(name);
        Argument {
            name: name.to_owned(),
            given: self.node(with.get(name).unwrap_or(&Json::Null), &at),
            signature: signature.clone(),
            label: format!("{}: this does not fit {piece}", self.label(&at)),
        }
    }
}

impl Call {
    /// Works each argument out once. A fault stands in for its value, and is raised by each expression that reads it.
    pub fn enter<'a>(&'a self, scope: &Scope<'a>) -> Scope<'a> {
        let values = self.arguments.iter().map(|argument| (argument.name.clone(), argument.evaluate(scope)));
        scope.with(ARGUMENTS, Value::from_object(Arguments(values.collect())))
    }

    /// The templates of the arguments.
    pub fn given(&self) -> impl Iterator<Item = &Template> {
        self.arguments.iter().map(|argument| &argument.given)
    }
}

impl Argument {
    fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<Value>, Fault> {
        scope.run.steps(20 + scope.len() / 4)?;
        let _level = scope.run.descend()?;
        let given = match self.given {
            Template::Literal(_) | Template::Value(_) | Template::Text(_) => self.given.evaluate(scope)?,
            _ => self.given.evaluate(&scope.with(IN_ARGUMENT, true.into()))?,
        };
        let conformed = self.signature.conform(&self.name, given, scope.run)?;
        conformed.map_err(|mismatch| match scope.names.exposure() {
            // The keys may have been parsed from a Secret's value.
            Exposure::BesideParent | Exposure::Anywhere if mismatch.quotes_own_key => {
                Fault::Invalid(format!("{}: one of its keys, which is not quoted near a Secret", self.label))
            }
            _ => Fault::Invalid(format!("{}: {mismatch}", self.label)),
        })
    }
}

impl Template {
    /// What a call stands for, with the scope in which its parts can be evaluated one by one.
    pub fn opened<'a, 's>(&'a self, scope: &'s Scope<'a>) -> (&'a Self, Cow<'s, Scope<'a>>) {
        let (mut template, mut scope) = (self, Cow::Borrowed(scope));
        while let Self::Call(call) = template {
            (template, scope) = (&call.body, Cow::Owned(call.enter(&scope)));
        }
        (template, scope)
    }

    /// Whether it is a map that merges nothing in, so that it has no keys but those that are written.
    pub fn is_written_out(&self) -> bool {
        match self {
            Self::Map { bases, .. } => bases.is_empty(),
            Self::Call(call) => call.body.is_written_out(),
            _ => false,
        }
    }

    /// What a call stands for, and where that is written, given where this is.
    pub fn unwrapped<'a>(&'a self, at: &'a FieldPath) -> (&'a Self, &'a FieldPath) {
        match self {
            Self::Call(call) => call.body.unwrapped(&call.body_at),
            other => (other, at),
        }
    }
}
