//! Picks this engine's definitions from files that may hold those of other classes too.

use std::collections::BTreeMap;

use super::{Definitions, custody::Stance};
use crate::model::EngineClass;

pub struct Sorter {
    own: EngineClass,
    /// Of each definition, as of its last valid version.
    classes: BTreeMap<String, EngineClass>,
}

impl Sorter {
    pub fn new(own: EngineClass) -> Self {
        Self { own, classes: BTreeMap::new() }
    }

    pub fn sort(&mut self, mut definitions: Definitions) -> Definitions {
        let mut earlier = std::mem::take(&mut self.classes);
        for (name, written) in &mut definitions {
            let (before, now) = (earlier.remove(name), EngineClass::of_spec(&written.spec).unwrap_or_default());
            // An edit that is cut short may have lost its class, so an invalid one moves nothing.
            let class = before.clone().filter(|_| written.program.is_none()).unwrap_or(now);
            if let Some(before) = before.filter(|before| *before != class && [before, &class].contains(&&self.own)) {
                tracing::warn!(
                    definition = name,
                    "it moves from the class {before} to {class}; its rollout, its brake, its anchor and the kinds \
                     that it has dropped follow only if both engines have the same --namespace"
                );
            }
            if class != self.own {
                written.stance = Stance::Foreign { is_recorded_elsewhere: false };
            }
            self.classes.insert(name.clone(), class);
        }
        if !self.classes.is_empty() && self.classes.values().all(|class| *class != self.own) {
            tracing::warn!("none of the definitions has the class {}, so none runs; see --class", self.own);
        }
        definitions
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::engine::source::{Written, compile};

    #[test]
    fn a_definition_stays_with_the_class_of_its_last_valid_version() {
        let mut sorter = Sorter::new("canary".parse().unwrap());
        let mut runs = |class: Value, kind: Value| {
            let spec = json!({"class": class, "parent": {"apiVersion": "v1", "kind": kind}});
            let written = Written { program: compile("d", &spec), spec: spec.into(), ..Written::default() };
            sorter.sort([("d".to_owned(), written)].into())["d"].stance == Stance::Runs
        };
        assert!(runs(json!("canary"), json!("Secret")));
        assert!(runs(json!(null), json!(null)));
        assert!(runs(json!("No Class"), json!("Secret")));
        assert!(!runs(json!(null), json!("Secret")));
        assert!(!runs(json!("canary"), json!(null)));
        assert!(runs(json!("canary"), json!("Secret")));
    }
}
