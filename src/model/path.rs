use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<&String> for Step {
    fn from(key: &String) -> Self {
        Self::Key(key.clone())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl Step {
    pub fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(index),
        }
    }

    pub fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Index(index) => value.get_mut(index),
        }
    }
}

/// One place in a JSON tree. It prints as `spec.ports[0]` or `metadata.labels['a.b/c']`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    pub fn keys(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::from(*key)).collect())
    }

    pub fn join(&self, step: impl Into<Step>) -> Self {
        Self(self.0.iter().cloned().chain([step.into()]).collect())
    }

    /// A key as it stands between quotes.
    pub fn escape(key: &str) -> String {
        key.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n")
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| step.get(value))
    }

    /// Stores a value, making the maps on the way. An index past the end of its list appends.
    pub fn set(&self, root: &mut Value, new: Value) {
        let mut node = root;
        for step in &self.0 {
            if node.is_null() {
                *node =
                    if matches!(step, Step::Key(_)) { Value::Object(Default::default()) } else { Value::Array(vec![]) };
            }
            node = match (node, step) {
                (Value::Object(map), Step::Key(key)) => map.entry(key).or_insert(Value::Null),
                (Value::Array(list), Step::Index(index)) => {
                    let index = (*index).min(list.len());
                    if index == list.len() {
                        list.push(Value::Null);
                    }
                    &mut list[index]
                }
                _ => return,
            };
        }
        *node = new;
    }

    pub fn remove(&self, root: &mut Value) -> Option<Value> {
        let (last, above) = self.0.split_last()?;
        match (above.iter().try_fold(root, |value, step| step.get_mut(value))?, last) {
            (Value::Object(map), Step::Key(key)) => map.remove(key),
            (Value::Array(list), Step::Index(index)) if *index < list.len() => Some(list.remove(*index)),
            _ => None,
        }
    }

    /// Removes several places, last first, so that no removal shifts an index that is still to come.
    pub fn remove_all(mut paths: Vec<Self>, root: &mut Value) {
        paths.sort();
        paths.dedup();
        for path in paths.iter().rev() {
            path.remove(root);
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) if !super::syntax::is_identifier(key) => {
                    write!(f, "['{}']", Self::escape(key))?;
                }
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}
