//! The typed params of a library's template or group.

use std::collections::BTreeMap;

use minijinja::Value;
use serde_json::{Map, Value as Json, json};

use super::{Fault, Run, convert::Scale, from_json, measure};
use crate::{
    definition::{
        Finding, Place,
        notation::{Field, Mismatch, Purpose, Reader},
    },
    model::{FieldPath, Shape, names},
};

const MAX_PARAMS: usize = 100;

#[derive(Debug)]
pub struct Signature {
    all: Field,
    /// Each as a map of just that param, since one argument can be right while another is missing.
    each: BTreeMap<String, Field>,
}

impl Signature {
    pub fn parse(params: &Map<String, Json>, at: &FieldPath, findings: &mut Vec<Finding>) -> Self {
        if params.len() > MAX_PARAMS {
            findings.push(Finding::error(at, format!("more than the limit of {MAX_PARAMS} params")));
            return Self::parse(&Map::new(), at, findings);
        }
        for name in params.keys().filter(|name| !names::is_identifier(name)) {
            let finding = Finding::error(Place::key(&at.join(name)), format!("`{name}` is not an identifier"));
            findings.push(finding.hint("use letters, digits and `_`, as in `maxPods`"));
        }
        let mut reader = Reader::new(Purpose::Params);
        let all = reader.fields(params, at);
        findings.append(&mut reader.findings);
        let each = params.iter().map(|(name, written)| {
            (name.clone(), reader.fields(&Map::from_iter([(name.clone(), written.clone())]), at))
        });
        Self { all, each: each.collect() }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.each.keys()
    }

    pub fn shape(&self) -> Shape {
        Shape::from_schema(&self.all.to_openapi())
    }

    /// Finds unknown and missing arguments, and checks those that are literal. The call of `piece` is written `at`.
    pub fn check_call(
        &self,
        piece: &str,
        with: &Map<String, Json>,
        at: &FieldPath,
        with_at: &FieldPath,
    ) -> Vec<Finding> {
        let mut findings = vec![];
        for (name, given) in with.iter().filter(|(_, given)| !given.is_null()) {
            let at = with_at.join(name);
            match self.each.get(name) {
                None => findings.push(
                    Finding::error(Place::key(&at), format!("{piece} has no param `{name}`"))
                        .suggest(name, self.names()),
                ),
                Some(param) if is_literal(given) => {
                    findings.extend(param.conform(&mut json!({name: given})).err().map(|mismatch| {
                        let place = FieldPath([&with_at.0[..], &mismatch.path.0[..]].concat());
                        Finding::error(&place, format!("this does not fit {piece}: {mismatch}"))
                    }));
                }
                Some(_) => {}
            }
        }
        let is_given = |name: &String| with.get(name).is_some_and(|given| !given.is_null());
        for (name, _) in self.all.fields().filter(|(name, param)| param.must_be_given() && !is_given(name)) {
            let finding = Finding::error(at, format!("{piece} needs the param `{name}`"));
            findings.push(finding.hint("give it under `$with`"));
        }
        findings
    }

    /// The argument with its defaults, or `None` for an optional param that has no value.
    pub(super) fn conform(
        &self,
        name: &str,
        given: Value,
        run: &Run,
    ) -> Result<Result<Option<Value>, Mismatch>, Fault> {
        let Some(param) = self.each.get(name) else { return Ok(Ok(None)) };
        let before = Scale::new(run).convert(&given, 0)?;
        let mut after = json!({name: before});
        if let Err(mismatch) = param.conform(&mut after) {
            return Ok(Err(mismatch));
        }
        Ok(Ok(match &after[name] {
            Json::Null => None,
            // It still knows which of its keys are left out.
            same if *same == before => Some(given),
            completed => {
                let value = from_json(completed);
                run.hold(measure(&value, run)?)?;
                Some(value)
            }
        }))
    }
}

/// Whether a template certainly gives just what is written.
pub fn is_literal(template: &Json) -> bool {
    let is_plain = |text: &str| !super::is_template(text);
    match template {
        Json::String(text) => is_plain(text),
        Json::Array(list) => list.iter().all(|item| !item.is_null() && is_literal(item)),
        Json::Object(map) => map.iter().all(|(key, inner)| !key.starts_with('$') && is_plain(key) && is_literal(inner)),
        _ => true,
    }
}
