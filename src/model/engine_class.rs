//! Which of a cluster's engines runs a definition.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::{self, Slug};

const DEFAULT: &str = "default";

/// The name of an engine, which definitions choose with `spec.class`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct EngineClass(String);

impl Default for EngineClass {
    fn default() -> Self {
        Self(DEFAULT.to_owned())
    }
}

impl EngineClass {
    /// The class in a spec that may not be valid. `None` if what is written there cannot be one.
    pub fn of_spec(spec: &Value) -> Option<Self> {
        match &spec["class"] {
            Value::Null => Some(Self::default()),
            written => written.as_str()?.parse().ok(),
        }
    }

    pub fn is_default(&self) -> bool {
        self.0 == DEFAULT
    }

    /// This class's variant of a Lease's name. It is short enough to be a label's value too.
    pub fn qualify(&self, lease: &str) -> String {
        // The last part keeps it apart from the names of registers and shards, whatever the class is called.
        if self.is_default() { lease.to_owned() } else { Slug::new(&format!("{lease}.{self}.class")).as_str().into() }
    }

    /// The chart's aggregated role collects the roles with this label.
    pub fn aggregation_label(&self) -> String {
        if self.is_default() {
            "evenkeel.dev/aggregate-to-engine".to_owned()
        } else {
            format!("class.evenkeel.dev/{self}")
        }
    }
}

impl FromStr for EngineClass {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Ok(Self::default()),
            _ if text.len() <= 63 && !text.contains('.') && names::is_subdomain(text) => Ok(Self(text.to_owned())),
            _ => Err("a class has up to 63 lower-case letters, digits and `-`, with no `-` at either end"),
        }
    }
}

impl fmt::Display for EngineClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_name_is_a_class_and_none_is_the_default() {
        let of = |class: Value| EngineClass::of_spec(&json!({"class": class}));
        for class in [json!(null), json!(""), json!("default")] {
            assert_eq!(of(class), Some(EngineClass::default()));
        }
        for class in [json!("Canary"), json!("a.b"), json!("-a"), json!("a".repeat(64)), json!(7), json!(["a"])] {
            assert_eq!(of(class), None);
        }
    }

    #[test]
    fn no_two_classes_share_a_lease() {
        let long = "a".repeat(62);
        let classes = ["default", "a", "a-0-of-2", "register", "reconcilers", &format!("{long}b"), &format!("{long}c")];
        let mut taken = BTreeSet::new();
        for class in classes.map(|class| class.parse::<EngineClass>().unwrap()) {
            let (lease, unelected) = (class.qualify("evenkeel"), class.qualify("evenkeel.reconcilers"));
            assert!(lease.len() <= 63);
            for name in [format!("{lease}-0-of-2"), format!("{lease}.register"), format!("{unelected}.register"), lease]
            {
                assert!(names::is_subdomain(&name) && taken.insert(name.clone()), "{name}");
            }
        }
        assert!(
            ["evenkeel", "evenkeel.reconcilers.register", "evenkeel.a.class"].iter().all(|name| taken.contains(*name))
        );
    }
}
