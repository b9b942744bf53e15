//! Compiles the kind of a child: the literal one of its `object`, or those of `kinds`.

use std::sync::Arc;

use serde_json::Value;

use super::Builder;
use crate::{
    definition::{self as written, Finding},
    model::{FieldPath, Kind, KindName},
    program::Kinds,
};

/// Each is a watch, and a list that every plan goes through.
const MAX_KINDS: usize = 64;

impl Builder {
    /// With the facts of those that the catalog has.
    pub(super) fn kinds(&mut self, child: &written::Child, object: &Value, at: &FieldPath) -> (Kinds, Vec<Arc<Kind>>) {
        let (object_at, at) = (at.join("object"), at.join("kinds"));
        let Some(allowed) = &child.kinds else {
            let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
            let name = KindName::new(api_version, kind);
            if api_version.contains("${") || kind.contains("${") || kind.is_empty() && !object["$merge"].is_null() {
                let finding =
                    Finding::error(&object_at.join("apiVersion"), "expected a literal `apiVersion` and `kind`");
                self.report(finding.hint("or list what they may be, as in `kinds: [{apiVersion: v1, kind: Service}]`"));
                return (Kinds::Written(name), vec![]);
            }
            let known = self.kind(&name, &object_at);
            return (Kinds::Written(name), Vec::from_iter(known));
        };
        if !(1..=MAX_KINDS).contains(&allowed.len()) {
            self.report(Finding::error(&at, format!("expected from 1 to {MAX_KINDS} kinds")));
        }
        let (mut names, mut known) = (Vec::<KindName>::new(), vec![]);
        for (index, one) in allowed.iter().take(MAX_KINDS).enumerate() {
            let (name, at) = (KindName::new(&one.api_version, &one.kind), at.join(index));
            if names.iter().any(|earlier| earlier.id == name.id) {
                let finding = Finding::error(&at.join("kind"), format!("{} is listed twice", name.id));
                self.report(finding.hint("an entry uses each kind in one version"));
            }
            known.extend(self.kind(&name, &at));
            names.push(name);
        }
        self.check_choice(object, allowed, &object_at);
        (Kinds::Listed(names), known)
    }

    fn check_choice(&mut self, object: &Value, allowed: &[written::AllowedKind], at: &FieldPath) {
        let has_directive = object.as_object().is_some_and(|map| map.keys().any(|key| key.starts_with('$')));
        let literal = |key: &str| object[key].as_str().filter(|text| !text.contains("${"));
        let fits = |one: &written::AllowedKind| {
            literal("apiVersion").is_none_or(|text| text == one.api_version)
                && literal("kind").is_none_or(|text| text == one.kind)
        };
        if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| object[key].is_null() && !has_directive) {
            self.report(Finding::error(at, format!("the object needs `{key}`")).hint("it may be a template"));
        } else if !allowed.is_empty() && !allowed.iter().any(fits) {
            let key = if literal("kind").is_some() { "kind" } else { "apiVersion" };
            self.report(Finding::error(&at.join(key), "this is not among the entry's `kinds`"));
        }
    }
}
